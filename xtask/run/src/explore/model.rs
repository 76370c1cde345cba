//! What the generator believes to exist, and which steps it expects the kernel to take.

use std::collections::{BTreeMap, BTreeSet};

use super::files::{self, ReadingKind, THREADED, USUAL};
use super::sequence::{Action, FileWrite, ROOT_CGROUP, Sequence, is_within, split_path, switched};

#[derive(Clone, Default)]
pub struct ModelCgroup {
    pub enabled: BTreeSet<String>,
    threaded: bool,
    /// The last value that each file was given.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Life {
    Awake,
    Stopped,
    Zombie,
    Gone,
}

#[derive(Clone)]
pub struct ModelTask {
    pub name: String,
    /// The name of its process's first thread.
    pub process: String,
    pub cgroup: String,
    pub life: Life,
}

#[derive(Clone)]
pub struct Model {
    /// The actions so far.
    pub sequence: Sequence,
    pub cgroups: BTreeMap<String, ModelCgroup>,
    pub tasks: Vec<ModelTask>,
}

impl ModelTask {
    pub fn is_alive(&self) -> bool {
        matches!(self.life, Life::Awake | Life::Stopped)
    }
}

impl Model {
    /// Before the first action of a sequence.
    pub fn new(sequence: &Sequence) -> Model {
        let top = ModelCgroup { enabled: sequence.controllers.iter().cloned().collect(), ..ModelCgroup::default() };
        Model { sequence: sequence.first(0), cgroups: [(sequence.top.to_owned(), top)].into(), tasks: Vec::new() }
    }

    /// Whether the kernel should accept each action.
    pub fn foresee(sequence: &Sequence) -> Vec<bool> {
        let mut model = Model::new(sequence);
        let take = |(index, action): (usize, &Action)| {
            model.sequence.actions.push(action.clone());
            let is_accepted = model.accepts(index);
            if is_accepted {
                model.apply(index);
            }
            is_accepted
        };
        sequence.actions.iter().enumerate().map(take).collect()
    }

    pub fn task(&self, name: &str) -> Option<&ModelTask> {
        self.tasks.iter().find(|task| task.name == name.trim_start_matches('$'))
    }

    pub fn children(&self, parent: &str) -> impl Iterator<Item = &String> {
        self.cgroups.keys().filter(move |path| *path != parent && split_path(path).0 == parent)
    }

    /// A cgroup and its ancestors.
    fn chain(&self, path: &str) -> impl Iterator<Item = (&String, &ModelCgroup)> {
        self.cgroups.iter().filter(move |(above, _)| is_within(path, above))
    }

    pub fn living_within(&self, path: &str) -> impl Iterator<Item = &ModelTask> {
        self.tasks.iter().filter(move |task| task.is_alive() && is_within(&task.cgroup, path))
    }

    /// Whether it is awake, and not frozen.
    pub fn takes_steps(&self, task: &ModelTask) -> bool {
        let freezes = |cgroup: &ModelCgroup| cgroup.settings.get("cgroup.freeze").is_some_and(|value| value == "1");
        task.life == Life::Awake && !self.chain(&task.cgroup).any(|(_, cgroup)| freezes(cgroup))
    }

    pub fn has_controller(&self, path: &str, name: &str) -> bool {
        let Some(cgroup) = self.cgroups.get(path) else { return false };
        if name == "cgroup" || path == self.sequence.top {
            return path != ROOT_CGROUP;
        }
        self.cgroups[split_path(path).0].enabled.contains(name) && (!cgroup.threaded || THREADED.contains(&name))
    }

    fn is_thread_root(&self, path: &str) -> bool {
        let has_own_tasks = || self.living_within(path).any(|task| task.cgroup == path);
        let hands_down_threaded = self.cgroups[path].enabled.iter().any(|name| THREADED.contains(&name.as_str()));
        let has_threaded_child = self.children(path).any(|child| self.cgroups[child].threaded);
        path != ROOT_CGROUP && (has_threaded_child || (hands_down_threaded && has_own_tasks()))
    }

    fn is_invalid(&self, path: &str) -> bool {
        let is_in_the_way =
            |(above, cgroup): (&String, &ModelCgroup)| above != path && (cgroup.threaded || self.is_thread_root(above));
        !self.cgroups[path].threaded && self.chain(path).any(is_in_the_way)
    }

    fn can_be_thread_root(&self, path: &str) -> bool {
        let is_populated = |child: &String| !self.cgroups[child].threaded && self.living_within(child).count() > 0;
        self.cgroups[path].enabled.iter().all(|name| THREADED.contains(&name.as_str()))
            && !self.children(path).any(is_populated)
    }

    fn domain_of<'a>(&'a self, path: &'a str) -> &'a str {
        if self.cgroups[path].threaded { self.domain_of(split_path(path).0) } else { path }
    }

    fn takes_tasks(&self, path: &str) -> bool {
        self.cgroups.get(path).is_some_and(|cgroup| {
            !self.is_invalid(path) && (cgroup.threaded || cgroup.enabled.is_empty() || self.can_be_thread_root(path))
        })
    }

    fn is_below_limit(&self, path: &str, file: &str, count: impl Fn(&str) -> usize) -> bool {
        let limit = |cgroup: &ModelCgroup| cgroup.settings.get(file)?.parse::<usize>().ok();
        self.chain(path).all(|(above, cgroup)| limit(cgroup).is_none_or(|limit| count(above) < limit))
    }

    fn has_room_for_a_task(&self, path: &str) -> bool {
        let counts = |task: &&ModelTask| task.life != Life::Gone;
        self.is_below_limit(path, "pids.max", |above| {
            self.tasks.iter().filter(counts).filter(|task| is_within(&task.cgroup, above)).count()
        })
    }

    fn accepts_write(&self, FileWrite { cgroup: path, file, value }: FileWrite<'_>) -> bool {
        if !self.has_controller(path, files::controller_of(file)) {
            return false;
        }
        let task = self.task(value).filter(|task| task.life != Life::Gone);
        match file {
            "cgroup.procs" => task.is_some() && self.takes_tasks(path),
            "cgroup.threads" => task.is_some_and(|task| {
                task.is_alive() && self.takes_tasks(path) && self.domain_of(&task.cgroup) == self.domain_of(path)
            }),
            "cgroup.subtree_control" => {
                let is_mixed = self.cgroups[path].threaded
                    || self.is_thread_root(path)
                    || self.living_within(path).any(|task| task.cgroup == path);
                let fits = |name: &str| !is_mixed || (THREADED.contains(&name) && self.can_be_thread_root(path));
                let is_in_use =
                    |name: &str| self.children(path).any(|child| self.cgroups[child].enabled.contains(name));
                switched(value, '+').all(|name| self.has_controller(path, name) && !self.is_invalid(path) && fits(name))
                    && !switched(value, '-').any(is_in_use)
            }
            "cgroup.type" if value == "threaded" && path != self.sequence.top => {
                let domain = self.domain_of(split_path(path).0);
                self.living_within(path).count() == 0
                    && self.can_be_thread_root(path)
                    && (domain == ROOT_CGROUP || (self.can_be_thread_root(domain) && !self.is_invalid(domain)))
            }
            "cgroup.type" => false,
            "cgroup.kill" => !self.cgroups[path].threaded,
            _ => true,
        }
    }

    /// Where the task that an action makes or moves will be.
    fn destination(&self, index: usize) -> Option<&str> {
        let action = &self.sequence.actions[index];
        match self.sequence.write(index) {
            Some(write) => write.value.starts_with('$').then_some(write.cgroup),
            None if action.word(1) == "in" => Some(self.sequence.path(index, action.word(2))),
            None => action.newborn().and(self.task(action.worker.as_ref()?)).map(|maker| &*maker.cgroup),
        }
    }

    fn accepts(&self, index: usize) -> bool {
        let action = &self.sequence.actions[index];
        let actor = action.worker.as_ref().map(|name| self.task(name));
        if actor.is_some_and(|task| task.is_none_or(|task| !self.takes_steps(task))) {
            return false;
        }
        let path = action.word(0);
        match (&*action.verb, self.sequence.write(index)) {
            (_, Some(write)) => self.accepts_write(write),
            ("mkdir", _) => {
                let parent = split_path(path).0;
                let descendants = |above: &str| self.cgroups.keys().filter(|it| is_within(it, above)).count() - 1;
                let depth = |above: &str| self.chain(parent).filter(|(it, _)| is_within(it, above)).count() - 1;
                self.cgroups.contains_key(parent)
                    && !self.cgroups.contains_key(path)
                    && self.is_below_limit(parent, "cgroup.max.descendants", descendants)
                    && self.is_below_limit(parent, "cgroup.max.depth", depth)
            }
            ("rmdir", _) => {
                self.cgroups.contains_key(path) && self.children(path).count() + self.living_within(path).count() == 0
            }
            ("spawn" | "thread", _) => self.destination(index).is_some_and(|path| {
                self.cgroups.contains_key(path)
                    && (action.word(1) != "in" || self.takes_tasks(path))
                    && self.has_room_for_a_task(path)
            }),
            ("reap", _) => self.task(path).is_some_and(|task| task.life == Life::Zombie),
            ("open", _) if action.word(1).contains('.') && action.word(1) != "." => {
                let (cgroup, file) = split_path(action.word(1));
                self.has_controller(cgroup, files::controller_of(file))
            }
            _ => action.workers().all(|name| self.task(name).is_some_and(ModelTask::is_alive)),
        }
    }

    /// Whether an action would leave all as it is.
    pub fn is_idle(&self, action: &Action) -> bool {
        let (path, file) = split_path(action.word(0));
        match (&*action.verb, self.task(action.word(1)).filter(|_| action.word(1).starts_with('$'))) {
            ("write", Some(task)) => !task.is_alive() || task.cgroup == path,
            ("write", None) if files::facts(file).kind == ReadingKind::Exact && file != "cgroup.kill" => {
                let usual = files::facts(file).values.get(USUAL).filter(|usual| usual.len() > 1);
                let set = self.cgroups.get(path).and_then(|cgroup| cgroup.settings.get(file));
                set.or(usual.and_then(|usual| usual.last())).is_some_and(|present| present == action.word(1))
            }
            ("close", _) => !self.sequence.actions.iter().any(|it| it.worker == action.worker && it.word(0) == file),
            _ => false,
        }
    }

    /// Whether a task would be below a limit that may keep it from running.
    fn starves(&self, index: usize) -> bool {
        let is_tight =
            |file: &str, value: &str| files::facts(file).starves && files::facts(file).row_of(value) != USUAL;
        let is_starved = |path: &str| {
            self.chain(path).any(|(_, cgroup)| cgroup.settings.iter().any(|(file, value)| is_tight(file, value)))
        };
        let tightens =
            |write: FileWrite<'_>| is_tight(write.file, write.value) && self.living_within(write.cgroup).count() > 0;
        self.destination(index).is_some_and(is_starved) || self.sequence.write(index).is_some_and(tightens)
    }

    /// Adds an action, unless it would starve a task or `wanted` says no. That is told whether the kernel should
    /// accept the action, and its index.
    pub fn push_if(&mut self, action: Action, wanted: impl FnOnce(bool, &Model, usize) -> bool) -> bool {
        let index = self.sequence.actions.len();
        self.sequence.actions.push(action);
        let is_accepted = self.accepts(index);
        let is_taken = !self.starves(index) && wanted(is_accepted, self, index);
        match (is_taken, is_accepted) {
            (true, true) => self.apply(index),
            (true, false) => {}
            (false, _) => self.sequence.actions.truncate(index),
        }
        is_taken
    }

    fn end(&mut self, is_hit: impl Fn(&ModelTask) -> bool) {
        let processes: Vec<String> =
            self.tasks.iter().filter(|task| task.is_alive() && is_hit(task)).map(|task| task.process.clone()).collect();
        for task in self.tasks.iter_mut().filter(|task| processes.contains(&task.process)) {
            task.life = if task.name == task.process { Life::Zombie } else { Life::Gone };
        }
    }

    fn apply(&mut self, index: usize) {
        let destination = self.destination(index).map(str::to_owned);
        let sequence = Sequence { actions: std::mem::take(&mut self.sequence.actions), ..self.sequence.clone() };
        let action = &sequence.actions[index];
        let first = action.word(0);
        let actor = action.worker.as_deref().and_then(|name| self.task(name)).cloned();
        let named = sequence.write(index).map_or(first, |write| write.value);
        let subject = actor.filter(|_| action.verb != "write").or(self.task(named).cloned());
        let is_of_its_process = |task: &ModelTask| subject.as_ref().is_some_and(|it| it.process == task.process);
        let is_it = |task: &ModelTask| subject.as_ref().is_some_and(|it| it.name == task.name);
        match (&*action.verb, action.word(1), destination) {
            ("mkdir", ..) => drop(self.cgroups.insert(first.to_owned(), ModelCgroup::default())),
            ("rmdir", ..) => drop(self.cgroups.remove(first)),
            ("spawn" | "thread", _, Some(cgroup)) => {
                let maker = subject.as_ref().filter(|_| action.verb == "thread");
                let process = maker.map_or(first, |maker| &maker.process).to_owned();
                self.tasks.push(ModelTask { name: first.to_owned(), process, cgroup, life: Life::Awake });
            }
            ("write", _, Some(cgroup)) => {
                let moves_one = sequence.write(index).is_some_and(|write| write.file == "cgroup.threads");
                let moves =
                    |task: &ModelTask| task.is_alive() && if moves_one { is_it(task) } else { is_of_its_process(task) };
                self.tasks.iter_mut().filter(|task| moves(task)).for_each(|task| task.cgroup.clone_from(&cgroup));
            }
            ("write", ..) => sequence.write(index).into_iter().for_each(|write| self.apply_write(write)),
            ("exit", ..) | ("signal", "KILL", _) => self.end(is_of_its_process),
            ("exit-thread", ..) => {
                let life = |task: &ModelTask| if task.name == task.process { Life::Zombie } else { Life::Gone };
                self.tasks.iter_mut().filter(|task| is_it(task)).for_each(|task| task.life = life(task));
            }
            ("signal", signal, _) => {
                let life = if signal == "STOP" { Life::Stopped } else { Life::Awake };
                let living = self.tasks.iter_mut().filter(|task| task.is_alive() && is_of_its_process(task));
                living.for_each(|task| task.life = life);
            }
            ("reap", ..) if !self.tasks.iter().any(|task| task.is_alive() && is_of_its_process(task)) => {
                self.tasks.iter_mut().filter(|task| is_it(task)).for_each(|task| task.life = Life::Gone);
            }
            _ => {}
        }
        self.sequence = sequence;
    }

    fn apply_write(&mut self, FileWrite { cgroup: path, file, value }: FileWrite<'_>) {
        match file {
            "cgroup.kill" if value == "1" => self.end(|task| is_within(&task.cgroup, path)),
            "cgroup.subtree_control" if files::facts(file).row_of(value) == USUAL => {
                for (other, cgroup) in self.cgroups.iter_mut().filter(|(other, _)| is_within(other, path)) {
                    if other == path {
                        cgroup.enabled.extend(switched(value, '+').map(str::to_owned));
                        cgroup.enabled.retain(|name| !switched(value, '-').any(|off| off == name));
                    } else {
                        cgroup
                            .settings
                            .retain(|file, _| !switched(value, '-').any(|off| off == files::controller_of(file)));
                    }
                }
            }
            _ => {
                let cgroup = self.cgroups.entry(path.to_owned()).or_default();
                cgroup.threaded |= file == "cgroup.type";
                if files::facts(file).starves || files::facts(file).row_of(value) == USUAL {
                    cgroup.settings.insert(file.to_owned(), value.to_owned());
                }
            }
        }
    }
}
