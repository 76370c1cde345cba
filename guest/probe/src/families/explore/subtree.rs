//! Reads a program's cgroups and tasks, and tells what has changed since the last time.
//!
//! The files stay open, since a look-up costs several times as much as a read.

use std::fs::File;
use std::os::fd::AsFd;
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag, openat};
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::sys::stat::Mode;
use nix::sys::uio::pread;
use nix::unistd::{AccessFlags, Pid, faccessat};
use peakrig_language::explore::{AFFINITY, CGROUP, Effect, RESPONSIVE, Request, STATE};
use peakrig_language::script::{Step, Variables, fill};
use peakrig_language::{Reading, cpu_list};

use crate::cgroup;
use crate::families::run::CheckRun;
use crate::families::settle;
use crate::families::verbs::Failure;

/// The kernel holds a notification back for 10 ms after the last one.
const NOTIFICATION_MILLISECONDS: u16 = 250;
const LOOKS: usize = 250;
/// A write to one of these can make files come and go.
const STRUCTURAL: [&str; 3] = ["cgroup.subtree_control", "cgroup.type", "cgroup.pressure"];

pub struct Subtree<'a> {
    request: &'a Request,
    cgroups: Vec<WatchedCgroup<'a>>,
    tasks: Vec<WatchedTask>,
    /// While it has, the counts of the controllers in `cgroup.stat` are left out.
    has_pending_removals: bool,
}

struct WatchedCgroup<'a> {
    /// As the steps spell it.
    name: String,
    dir: Option<File>,
    /// Each file's name, and whether it promises notifications.
    read: Vec<(&'a str, bool, WatchedFile)>,
    /// Each file's name, and whether it was there.
    present: Vec<(&'a str, bool)>,
}

#[derive(Default)]
struct WatchedFile {
    file: Option<File>,
    last: Option<Result<Vec<u8>, Errno>>,
}

struct WatchedTask {
    name: String,
    id: Pid,
    cgroup: WatchedFile,
    allowed: Option<CpuSet>,
    last: [Option<String>; 4],
}

impl WatchedFile {
    fn contents<'b>(&self, buffer: &'b mut [u8]) -> Option<Result<&'b [u8], Errno>> {
        Some(pread(self.file.as_ref()?, buffer, 0).map(|length| buffer[..length].trim_ascii_end()))
    }

    fn is_notified(&self, milliseconds: u16) -> bool {
        self.file.iter().any(|file| poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLPRI)], milliseconds) == Ok(1))
    }

    /// Takes a new reading, and says whether it differs from the last.
    fn update(&mut self, now: Option<Result<&[u8], Errno>>) -> bool {
        let differs = now != self.last.as_ref().map(|last| last.as_deref().map_err(|errno| *errno));
        if differs {
            self.last = now.map(|now| now.map(<[u8]>::to_vec));
        }
        differs
    }

    /// Reads the file again. It is opened with `open` if it has gone, or `may_be_new`.
    fn refresh(&mut self, buffer: &mut [u8], may_be_new: bool, open: impl FnOnce() -> Option<File>) -> bool {
        match self.contents(buffer) {
            None if !may_be_new => false,
            None | Some(Err(Errno::ENODEV)) => {
                self.file = open();
                self.update(self.contents(buffer))
            }
            now => self.update(now),
        }
    }
}

impl<'a> Subtree<'a> {
    pub fn new(request: &'a Request) -> Self {
        Subtree { request, cgroups: Vec::new(), tasks: Vec::new(), has_pending_removals: false }
    }

    /// Waits for the guest to come to rest after a step, and fills in what the step changed.
    pub fn read_after(
        &mut self,
        step: &Step,
        is_last: bool,
        run: &CheckRun<'_>,
        effect: &mut Effect,
    ) -> Result<(), Failure> {
        let is_done = matches!(effect.result, Some(Reading::Value(_)));
        let target = step.words.first().map_or("", String::as_str);
        let is_write_to = |file: &&str| step.verb == "write" && (target.ends_with(file) || target.starts_with('&'));
        let changed = match &*step.verb {
            _ if self.cgroups.is_empty() => Some(self.request.top.as_str()),
            "mkdir" | "rmdir" => Some(target),
            _ if STRUCTURAL.iter().any(is_write_to) => Some(target.rsplit_once('/').map_or("", |(cgroup, _)| cgroup)),
            _ => None,
        };
        if let Some(name) = changed.filter(|_| self.cgroups.is_empty() || (is_done && step.verb == "mkdir")) {
            self.add_cgroup(name, &run.variables);
        }
        if let (Some(name), Some(Reading::Value(id))) = (step.newborn(), &mut effect.result) {
            let id = Pid::from_raw(std::mem::take(id).parse().or(Err(Errno::ESRCH))?);
            let cgroup = WatchedFile { file: File::open(format!("/proc/{id}/cgroup")).ok(), last: None };
            self.tasks.push(WatchedTask { name: name.to_owned(), id, cgroup, allowed: None, last: Default::default() });
        }

        // A refused write may have made controllers' states, and takes them back.
        let removes = match is_write_to(&STRUCTURAL[0]) {
            true => !is_done || step.words[1].contains('-'),
            false => is_done && (step.verb == "rmdir" || is_write_to(&STRUCTURAL[1])),
        };
        let states = self.come_to_rest(removes, is_last, run)?;
        self.read_cgroups(changed, &run.variables, effect);
        self.read_tasks(states, run, effect);
        if let Some(Reading::Value(value)) = &mut effect.result {
            *value = spell(&self.tasks, value, &run.variables);
        }
        Ok(())
    }

    /// Gives the tasks' states. Removals take several grace periods, so they are waited for only where more than a
    /// count depends on them.
    fn come_to_rest(&mut self, has_removed: bool, is_last: bool, run: &CheckRun<'_>) -> Result<Vec<String>, Failure> {
        let mut states = run.workers.states_at_rest()?;
        let has_died = |(task, state): (&WatchedTask, &String)| {
            let is_dead = |state: &str| matches!(state, "Z" | "gone");
            is_dead(state) && !task.last[0].as_deref().is_some_and(is_dead)
        };
        let is_frozen = |(task, state): (&WatchedTask, &String)| state == "S" && !run.workers.is_responsive(&task.name);
        let (was_pending, has_deaths) = (self.has_pending_removals, self.tasks.iter().zip(&states).any(has_died));
        self.has_pending_removals |= has_removed;
        let may_have_partitions = self.request.top == "$root";
        if self.request.careful || (self.has_pending_removals && (is_last || may_have_partitions)) {
            settle::await_removals(&run.host.top)?;
            (self.has_pending_removals, states) = (false, run.workers.states_at_rest()?);
        } else if has_deaths || self.tasks.iter().zip(&states).any(is_frozen) {
            await_last_switch();
        }
        let files = self.cgroups.iter_mut().flat_map(|cgroup| &mut cgroup.read);
        for (.., watched) in
            files.filter(|(name, ..)| was_pending != self.has_pending_removals && *name == "cgroup.stat")
        {
            watched.last = Some(Err(Errno::ESTALE));
        }
        Ok(states)
    }

    fn add_cgroup(&mut self, name: &str, variables: &Variables) {
        let Request { read, present, .. } = self.request;
        // The root has the guest's own tasks and counts too.
        let is_read = |file: &&String| name != "$root" || file.starts_with("cpuset.") || *file == STRUCTURAL[0];
        let watch = |file: &'a String| (file.as_str(), file.contains(".events"), WatchedFile::default());
        self.cgroups.push(WatchedCgroup {
            name: name.to_owned(),
            dir: fill(name, variables).ok().and_then(|path| File::open(path).ok()),
            read: read.iter().filter(is_read).map(watch).collect(),
            present: present.iter().filter(is_read).map(|file| (file.as_str(), false)).collect(),
        });
    }

    /// Files can have come only at or below `changed`.
    fn read_cgroups(&mut self, changed: Option<&str>, variables: &Variables, effect: &mut Effect) {
        let mut buffer = [0; 4096];
        for WatchedCgroup { name: cgroup, dir, read, present } in &mut self.cgroups {
            let may_be_new = changed.is_some_and(|top| cgroup.starts_with(top));
            for (name, announces, watched) in read {
                let is_silent = *announces && watched.file.is_some() && !watched.is_notified(0);
                let open = || openat(dir.as_ref()?, *name, OFlag::O_RDONLY, Mode::empty()).ok().map(File::from);
                if !watched.refresh(&mut buffer, may_be_new, open) {
                    continue;
                }
                if is_silent && watched.file.is_some() && !watched.is_notified(NOTIFICATION_MILLISECONDS) {
                    effect.unannounced.push((cgroup.clone(), (*name).to_owned()));
                }
                let reading = watched.last.as_ref().map(|now| match now {
                    Ok(bytes) => {
                        let text = String::from_utf8_lossy(bytes);
                        let is_own = |word: &&str| self.request.controllers.iter().any(|name| name == word);
                        Reading::Value(match *name {
                            "cgroup.controllers" | "cgroup.subtree_control" => {
                                text.split(' ').filter(is_own).collect::<Vec<_>>().join(" ")
                            }
                            "cgroup.stat" if self.has_pending_removals => {
                                text.lines().filter(|line| !line.contains("subsys")).collect::<Vec<_>>().join("\n")
                            }
                            "cgroup.procs" | "cgroup.threads" => spell(&self.tasks, &text, variables),
                            _ => spell(&[], &text, variables),
                        })
                    }
                    Err(errno) => Reading::Errno(format!("{errno:?}")),
                });
                effect.changes.push((cgroup.clone(), (*name).to_owned(), reading));
            }
            for (name, was_there) in present.iter_mut().filter(|_| may_be_new) {
                let is_there = dir.iter().any(|dir| faccessat(dir, *name, AccessFlags::F_OK, AtFlags::empty()).is_ok());
                if std::mem::replace(was_there, is_there) != is_there {
                    let reading = is_there.then(|| Reading::Value(String::new()));
                    effect.changes.push((cgroup.clone(), (*name).to_owned(), reading));
                }
            }
        }
        self.cgroups.retain(|cgroup| cgroup.read.iter().any(|(.., watched)| watched.last.is_some()));
    }

    fn read_tasks(&mut self, states: Vec<String>, run: &CheckRun<'_>, effect: &mut Effect) {
        let mut buffer = [0; 4096];
        for (task, state) in self.tasks.iter_mut().zip(states) {
            let is_alive = !matches!(&*state, "Z" | "gone");
            let cgroup = match (task.cgroup.refresh(&mut buffer, false, || None), &task.cgroup.last) {
                (false, _) => task.last[1].clone(),
                (true, Some(Ok(bytes))) => String::from_utf8_lossy(bytes)
                    .lines()
                    .find_map(|line| Some(spell(&[], line.strip_prefix("0::")?, &run.variables))),
                (true, _) => None,
            };
            let allowed = (is_alive && self.request.places_tasks()).then(|| sched_getaffinity(task.id).ok()).flatten();
            let affinity = match std::mem::replace(&mut task.allowed, allowed) {
                before if before == allowed => task.last[2].clone(),
                _ => allowed.map(|set| {
                    cpu_list(&(0..CpuSet::count()).filter(|cpu| set.is_set(*cpu) == Ok(true)).collect::<Vec<_>>())
                }),
            };
            let responsive = is_alive.then(|| if run.workers.is_responsive(&task.name) { "yes" } else { "no" }.into());
            let now = [Some(state), cgroup, affinity, responsive];
            for ((item, now), last) in [STATE, CGROUP, AFFINITY, RESPONSIVE].into_iter().zip(&now).zip(&task.last) {
                if now != last {
                    effect.changes.push((format!("${}", task.name), item.to_owned(), now.clone().map(Reading::Value)));
                }
            }
            task.last = now;
        }
    }
}

/// A task shows as dead or asleep just before its cgroup counts it as gone or frozen. It has left its CPU once the
/// probe runs alone. If something else keeps running, a careful run tells.
fn await_last_switch() {
    let is_alone = || cgroup::text("/proc/loadavg").is_some_and(|text| text.contains(" 1/"));
    (0..LOOKS).take_while(|_| !is_alone()).for_each(|_| std::thread::sleep(Duration::from_millis(1)));
    // SAFETY: the call takes no pointer. It returns once every CPU has finished the switch that it is in.
    unsafe { libc::syscall(libc::SYS_membarrier, libc::MEMBARRIER_CMD_GLOBAL, 0, 0) };
}

/// Puts variables in place of what differs from run to run. A list of tasks is sorted.
fn spell(tasks: &[WatchedTask], text: &str, variables: &Variables) -> String {
    let name_of = |id: &str| Some(format!("${}", tasks.iter().find(|task| id.parse() == Ok(task.id.as_raw()))?.name));
    if let Some(mut names) = text.lines().map(name_of).collect::<Option<Vec<String>>>() {
        names.sort();
        return names.join(" ");
    }
    let put = |text: String, name: &str| match variables.get(name) {
        Some(value) if text.contains(value) => text.replace(value, &format!("${name}")),
        _ => text,
    };
    ["path", "dev"].into_iter().fold(text.to_owned(), put)
}
