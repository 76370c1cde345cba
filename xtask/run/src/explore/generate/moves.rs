//! The kinds of step that the generator takes.

use super::{Generator, has, is_setting, quoted, writable};
use crate::explore::files::{self, ReadingKind, USUAL};
use crate::explore::model::{Life, ModelTask};
use crate::explore::sequence::{Action, is_within, join, split_path};

/// Adds a step or a few. It gives `None` if what it needs does not exist.
pub(super) type Move = fn(&mut Generator<'_>) -> Option<()>;

/// Each kind of step, with its weight and the chance that a theme has it.
pub(super) const MOVES: &[(Move, u32, f32)] = &[
    (|it| it.make_cgroup(), 5, 1.0),
    (|it| it.remove_cgroup(), 3, 0.8),
    (|it| it.switch('+'), 6, 1.0),
    (|it| it.switch('-'), 2, 0.7),
    (|it| it.switch_off_and_on(), 3, 0.8),
    (|it| it.make_way_and_enable(), 2, 0.6),
    (|it| it.set(), 11, 1.0),
    (|it| it.set_relatives(), 3, 0.7),
    (|it| it.write_other(), 2, 0.6),
    (|it| it.configure(), 3, 0.8),
    (|it| it.set_again(), 5, 0.9),
    (|it| it.spawn(), 4, 1.0),
    (|it| it.fork("spawn"), 3, 0.7),
    (|it| it.fork("thread"), 3, 0.5),
    (|it| it.move_task("cgroup.procs"), 9, 1.0),
    (|it| it.use_threaded(), 8, 0.3),
    (|it| it.write_core("cgroup.freeze"), 9, 0.35),
    (|it| it.write_core("cgroup.kill"), 3, 0.35),
    (|it| it.end_task(), 3, 0.6),
    (|it| it.signal(), 3, 0.15),
    (|it| it.use_resources(), 8, 1.0),
    (|it| it.exceed_limit(), 2, 0.5),
    (|it| it.watch_peak(), 2, 0.12),
    (|it| it.use_descriptor(), 7, 0.2),
    (|it| it.delegate(), 7, 0.12),
    (|it| it.remount(), 2, 0.15),
    (|it| it.repeat(), 3, 0.8),
];

impl Generator<'_> {
    pub(super) fn make_cgroup(&mut self) -> Option<()> {
        let path = self.new_path()?;
        self.add(format!("mkdir {path}"))
    }

    /// Empties a subtree in one way or another, and removes it.
    pub(super) fn raze(&mut self, path: &str) {
        let inside: Vec<ModelTask> = self.model.living_within(path).cloned().collect();
        for ModelTask { name, process, .. } in inside {
            let refuge = self.cgroup().filter(|other| !is_within(other, path) && self.rng.bool());
            refuge.and_then(|refuge| self.add(format!("write {} ${name}", join(&refuge, "cgroup.procs"))));
            if self.model.living_within(path).any(|task| task.name == name) {
                self.add(format!("signal ${name} KILL"));
                self.rng.bool().then(|| self.add(format!("reap {process}")));
            }
        }
        let doomed: Vec<String> = self.model.cgroups.keys().filter(|it| is_within(it, path)).rev().cloned().collect();
        for cgroup in doomed {
            self.add(format!("rmdir {cgroup}"));
        }
    }

    fn remove_cgroup(&mut self) -> Option<()> {
        let path = self.cgroup().filter(|path| path != self.model.sequence.top)?;
        if self.model.children(&path).count() > 1 || self.rng.f32() < 0.3 {
            return self.add(format!("rmdir {path}"));
        }
        self.raze(&path);
        self.rng.bool().then(|| self.add(format!("mkdir {path}")))?
    }

    fn switch(&mut self, sign: char) -> Option<()> {
        let path = self.cgroup()?;
        let is_wanted = |name: &&String| self.model.cgroups[&path].enabled.contains(*name) == (sign == '-');
        let names: Vec<&String> = self.model.sequence.controllers.iter().filter(is_wanted).collect();
        let count = self.rng.choice(1..names.len() + 1)?;
        let words: Vec<String> =
            self.rng.choose_multiple(names, count).iter().map(|it| format!("{sign}{it}")).collect();
        self.add(format!("write {} {}", join(&path, "cgroup.subtree_control"), quoted(&words)))
    }

    fn switch_off_and_on(&mut self) -> Option<()> {
        let (path, name) = (self.cgroup()?, self.rng.choice(&self.model.sequence.controllers)?.clone());
        let users =
            self.model.cgroups.iter().filter(|(it, cgroup)| is_within(it, &path) && cgroup.enabled.contains(&name));
        let files: Vec<String> = users.map(|(it, _)| join(it, "cgroup.subtree_control")).collect();
        files.iter().rev().try_for_each(|file| self.add(format!("write {file} -{name}")))?;
        files.iter().try_for_each(|file| self.add(format!("write {file} +{name}")))
    }

    fn set(&mut self) -> Option<()> {
        let (path, file) = (self.cgroup()?, self.rng.choice(&self.files)?.clone());
        let value = self.value(&file)?;
        self.model.has_controller(&path, files::controller_of(&file)).then_some(())?;
        self.add(format!("write {} {value}", join(&path, &file)))
    }

    /// Writes to a file that keeps no setting.
    fn write_other(&mut self) -> Option<()> {
        let controllers = self.model.sequence.controllers.iter().map(String::as_str).chain(["cgroup"]);
        let controller = self.rng.choice(controllers.collect::<Vec<_>>())?;
        let others: Vec<&String> = writable(self.interface, controller).filter(|file| !is_setting(file)).collect();
        let (file, path) = (self.rng.choice(others)?, self.cgroup()?);
        let value = self.value(file)?;
        self.add(format!("write {} {value}", join(&path, file)))
    }

    /// Sets several files in one cgroup, so that whatever happens to it next tries them all.
    pub(super) fn configure(&mut self) -> Option<()> {
        let (path, mut files) = (self.cgroup()?, self.files.clone());
        files.retain(|file| self.model.has_controller(&path, files::controller_of(file)));
        self.rng.shuffle(&mut files);
        for file in files.iter().take(5) {
            let usual = files::facts(file).values.get(USUAL).and_then(|usual| usual.split_last());
            let value = usual.and_then(|(_, others)| self.value_in(others));
            value.and_then(|value| self.add(format!("write {} {value}", join(&path, file))));
        }
        Some(())
    }

    /// Gives a file that has been set another value, which it may well refuse.
    fn set_again(&mut self) -> Option<()> {
        let path = self.cgroup()?;
        let set = self.model.cgroups[&path].settings.keys().filter(|file| is_setting(file));
        let file = self.rng.choice(set.collect::<Vec<_>>())?.clone();
        let value = if self.rng.f32() < 0.2 { self.unusual_value(&file)? } else { self.value(&file)? };
        self.add(format!("write {} {value}", join(&path, &file)))
    }

    /// Sets a limit at or above a task's cgroup, and has the task ask for more.
    fn exceed_limit(&mut self) -> Option<()> {
        let task = self.actor()?;
        let above: Vec<&String> = self.model.cgroups.keys().filter(|it| is_within(&self.focus, it)).collect();
        let (path, controller) = (self.rng.choice(above)?.clone(), self.rng.choice(&self.model.sequence.controllers)?);
        let (limit, demand) = match &**controller {
            "pids" => {
                let tasks = self.model.living_within(&path).count().min(3);
                (format!("pids.max {tasks}"), format!("spawn {}", self.new_worker()?))
            }
            "memory" => {
                // Without swap, the OOM killer comes.
                self.rng.bool().then(|| self.add(format!("write {} 0", join(&path, "memory.swap.max"))));
                ("memory.max 7M".to_owned(), "alloc m 8M/$page".to_owned())
            }
            "hugetlb" if has(self.interface, "root") => {
                let file = self.pick(&["hugetlb.2MB.max", "hugetlb.2MB.rsvd.max"]);
                (format!("{file} 0"), "alloc m 2M/$page hugetlb".to_owned())
            }
            _ => return None,
        };
        self.add(format!("write {}", join(&path, &limit)));
        self.add(format!("{task}: {demand}"))
    }

    /// Resets a peak through a descriptor, which then sees only what comes later.
    fn watch_peak(&mut self) -> Option<()> {
        let file = "memory.peak";
        self.interface.files.get(file).filter(|access| access.write)?;
        self.model.sequence.controllers.iter().find(|name| *name == "memory")?;
        let (task, name) = (self.actor()?, self.pick(&["i", "j"]));
        let above: Vec<&String> = self.model.cgroups.keys().filter(|it| is_within(&self.focus, it)).collect();
        let path = self.rng.choice(above)?.clone();
        self.model.has_controller(&path, "memory").then_some(())?;
        if self.model.sequence.actions.iter().all(|action| action.verb != "open" || action.word(0) != name) {
            self.add(format!("open {name} {} rw", join(&path, file)))?;
        }
        self.add(format!("write &{name} reset"));
        let is_held = !self.model.is_idle(&Action::new(&format!("{task}: close m")));
        self.add(format!("{task}: {}", if is_held { "close m" } else { "alloc m 4M/$page" }));
        self.add(format!("read &{name}"))
    }

    /// Sets one file in a cgroup and in its parent or sibling, and then one of the two again.
    fn set_relatives(&mut self) -> Option<()> {
        let (path, file) = (self.cgroup()?, self.rng.choice(&self.files)?.clone());
        let parent = split_path(&path).0.to_owned();
        let relatives: Vec<&String> = self.model.children(&parent).chain([&parent]).filter(|it| **it != path).collect();
        let pair = [path.clone(), self.rng.choice(relatives)?.clone()];
        pair.iter().all(|it| self.model.has_controller(it, files::controller_of(&file))).then_some(())?;
        for cgroup in [&pair[0], &pair[1], &pair[self.rng.usize(..2)]] {
            let value = self.value(&file)?;
            self.add(format!("write {} {value}", join(cgroup, &file)));
        }
        Some(())
    }

    /// As a container's init does: it is refused a controller, moves its processes away, and asks again.
    fn make_way_and_enable(&mut self) -> Option<()> {
        let task = self.task(|_, task| task.is_alive())?;
        let (path, controllers) = (self.model.task(&task)?.cgroup.clone(), self.model.sequence.controllers.clone());
        let file = join(&path, "cgroup.subtree_control");
        let first = Action::new(&format!("write {file} +{}", self.rng.choice(&controllers)?));
        self.push_if(first, |_| true);
        let own = self.model.living_within(&path).filter(|task| task.cgroup == path).map(|task| task.name.clone());
        for name in own.collect::<Vec<String>>() {
            let refuge = self.cgroup().filter(|other| *other != path)?;
            self.add(format!("write {} ${name}", join(&refuge, "cgroup.procs")));
        }
        let second = self.rng.choice(&controllers)?;
        self.add(format!("write {file} +{second}"))
    }

    fn write_core(&mut self, file: &str) -> Option<()> {
        let (path, value) = (self.cgroup()?, self.rng.choice(&files::facts(file).values[USUAL])?);
        self.interface.files.get(file)?;
        self.add(format!("write {} {value}", join(&path, file)))
    }

    pub(super) fn spawn(&mut self) -> Option<()> {
        let (name, path) = (self.new_worker()?, self.cgroup()?);
        self.add(format!("spawn {name} in {path}"))
    }

    fn fork(&mut self, verb: &str) -> Option<()> {
        let (name, maker) = (self.new_worker()?, self.actor()?);
        match self.cgroup().filter(|_| verb == "spawn" && self.rng.f32() < 0.25) {
            Some(path) => self.add(format!("{maker}: spawn {name} in {path}")),
            None => self.add(format!("{maker}: {verb} {name}")),
        }
    }

    fn move_task(&mut self, file: &str) -> Option<()> {
        let (task, path) = (self.any_task()?, self.cgroup()?);
        self.add(format!("write {} ${task}", join(&path, file)))
    }

    fn use_threaded(&mut self) -> Option<()> {
        match self.rng.u8(..5) {
            0 => self.write_core("cgroup.type"),
            1 => self.make_cgroup().and_then(|()| self.add(format!("write {}/cgroup.type threaded", self.focus))),
            2 => self.fork("thread"),
            _ => self.move_task("cgroup.threads"),
        }
    }

    fn end_task(&mut self) -> Option<()> {
        let line = match self.rng.u8(..6) {
            0 => format!("{}: exit", self.actor()?),
            1 => format!("{}: exit-thread", self.actor()?),
            2 => format!("signal ${} KILL", self.any_task()?),
            _ => format!("reap {}", self.task(|_, task| task.life == Life::Zombie)?),
        };
        self.add(line)
    }

    fn signal(&mut self) -> Option<()> {
        let task = self.task(|_, task| task.is_alive())?;
        let signal = if self.model.task(&task)?.life == Life::Stopped { "CONT" } else { "STOP" };
        self.add(format!("signal ${task} {signal}"))
    }

    /// Has a task take what one of the theme's controllers hands out.
    fn use_resources(&mut self) -> Option<()> {
        let controller = self.rng.choice(&self.model.sequence.controllers)?.clone();
        let (task, name) = (self.actor()?, self.pick(&["m", "m", "n"]));
        let line = match (&*controller, self.rng.u8(..4)) {
            ("memory" | "hugetlb", 0 | 1) if !self.model.is_idle(&Action::new(&format!("{task}: close {name}"))) => {
                format!("{task}: close {name}")
            }
            ("memory", _) => {
                format!("{task}: alloc {name} {}", self.pick(&["4M/$page", "8M/$page", "4M/$page shared"]))
            }
            ("hugetlb", _) if has(self.interface, "root") => {
                format!("{task}: {} {name} 2M/$page hugetlb", self.pick(&["alloc", "alloc", "map"]))
            }
            ("cpuset", 0 | 1) => format!("pin ${task} {}", self.pick(&["0", "1", "2", "0-1", "1-2", "0-2"])),
            ("cpu", 0) => format!("policy ${task} {}", self.pick(&["other", "batch", "idle", "fifo"])),
            ("pids", _) => return self.fork("spawn"),
            _ => return None,
        };
        self.add(line)
    }

    /// Keeps a cgroup or one of its files open across other steps.
    fn use_descriptor(&mut self) -> Option<()> {
        let opened: Vec<&Action> = self.model.sequence.actions.iter().filter(|action| action.verb == "open").collect();
        let Some(open) = self.rng.choice(&opened).filter(|_| opened.len() > 1 || self.rng.bool()) else {
            let name = ["g", "h"].into_iter().find(|name| opened.iter().all(|open| open.word(0) != *name))?;
            let (path, own) = (self.cgroup()?, self.rng.choice(&self.files).cloned().unwrap_or_default());
            let file = self.pick(&["", "cgroup.procs", "cgroup.events", &own, &own]);
            return match self.interface.files.get(file) {
                Some(_) if files::facts(file).kind == ReadingKind::Presence => None,
                Some(access) if access.read => {
                    self.add(format!("open {name} {}{}", join(&path, file), if access.write { " rw" } else { "" }))
                }
                _ => self.add(format!("open {name} {path}")),
            };
        };
        let (name, file) = (open.word(0).to_owned(), split_path(open.word(1)).1.to_owned());
        let line = match self.interface.files.get(&file) {
            None => format!("spawn {} in &{name}", self.new_worker()?),
            Some(access) if !access.write || self.rng.f32() < 0.3 => format!("read &{name}"),
            Some(_) if file == "cgroup.procs" => format!("write &{name} ${}", self.any_task()?),
            Some(_) => format!("write &{name} {}", self.value(&file)?),
        };
        self.add(line)
    }

    /// Hands a subtree to a user or to a namespace, and has its tasks act in it.
    fn delegate(&mut self) -> Option<()> {
        let (actor, other, path) = (self.actor()?, self.any_task()?, self.cgroup()?);
        let is_alone = self.model.tasks.iter().filter(|task| task.process == actor).count() == 1;
        let line = match self.rng.u8(..9) {
            0 if has(self.interface, "user") => format!("delegate {path} $user"),
            1 if has(self.interface, "user") && is_alone => {
                // A user can move a task only within a subtree that is its own.
                let home = self.model.task(&actor)?.cgroup.clone();
                let top = self.model.children(self.model.sequence.top).find(|it| is_within(&home, it))?.clone();
                let own: Vec<String> = self.model.cgroups.keys().filter(|it| is_within(it, &top)).cloned().collect();
                own.iter().try_for_each(|cgroup| self.add(format!("delegate {cgroup} $user")))?;
                self.add(format!("{actor}: become $user"))?;
                format!("{actor}: write {} ${actor}", join(self.rng.choice(&own)?, "cgroup.procs"))
            }
            2 if has(self.interface, "user") && is_alone => format!("{actor}: become $user"),
            3 => format!("{actor}: unshare cgroup"),
            4 => format!("{actor}: cgroup ${other}"),
            5 => format!("{actor}: mkdir {}", self.new_path()?),
            6 => {
                let file = self.rng.choice(&self.files)?.clone();
                let is_harmless = !files::facts(&file).starves;
                format!("{actor}: write {} {}", join(&path, &file), self.value(&file).filter(|_| is_harmless)?)
            }
            _ => format!("{actor}: write {} ${other}", join(&path, "cgroup.procs")),
        };
        self.add(line)
    }

    fn remount(&mut self) -> Option<()> {
        let is_of_theme = |option: &&String| {
            let controller = option.split_once('_').map(|(controller, _)| controller);
            controller.is_none_or(|name| self.model.sequence.controllers.iter().any(|it| it == name))
        };
        let options: Vec<&String> = self.interface.mount_options.iter().filter(is_of_theme).collect();
        let (option, sign) = (self.rng.choice(options)?, self.pick(&['+', '+', '-']));
        self.add(format!("option {sign}{option}"))
    }

    /// Takes an earlier write again, or undoes it, now that things have changed.
    fn repeat(&mut self) -> Option<()> {
        let sequence = &self.model.sequence;
        let writes: Vec<usize> = (0..sequence.actions.len()).filter(|index| sequence.write(*index).is_some()).collect();
        let index = self.rng.choice(writes)?;
        let (mut action, file) = (sequence.actions[index].clone(), sequence.write(index)?.file);
        if let Some(usual) = files::facts(file).values.get(USUAL).filter(|_| self.rng.bool()) {
            action.words[1].clone_from(usual.last()?);
        }
        self.add(action.to_string())
    }
}
