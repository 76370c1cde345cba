//! Carries out one check, and undoes what it did.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::unistd::Pid;
use peakrig_language::script::{Role, Step, Variables, fill};
use peakrig_language::{Check, Obstacle, Reading, Record, Trace, Why};

use super::Patience;
use super::executor::{Executor, VerbCall};
use super::host::Host;
use super::settle::settle;
use super::verbs::{Failure, Reply, done, yes_or_no};
use super::workers::Workers;
use crate::{cgroup, interrupt};

pub fn check(host: &Host, check: &Check) -> Result<Trace> {
    let mut trace = Trace::new(&check.id);
    trace.obstacle = host.lacks(check);
    if trace.obstacle.is_some() {
        return Ok(trace);
    }
    let began = Instant::now();
    let hits = host.limits.hits();
    let mut run = CheckRun::new(host);
    let carried_out = run.carry_out(check, &mut trace.records);
    let undone = run.clear_up();
    trace.obstacle = carried_out?;
    undone?;
    trace.limit_hit = host.limits.hit_since(&hits);
    if host.trace {
        eprintln!("{}: took {} ms", check.id, began.elapsed().as_millis());
    }
    Ok(trace)
}

pub struct CheckRun<'a> {
    pub host: &'a Host,
    pub variables: Variables,
    executor: Executor,
    pub workers: Workers,
    undo: Vec<VerbCall>,
    /// The folders that did not exist before a `mkdir` named them.
    made: Vec<PathBuf>,
}

fn call(verb: &str, words: Vec<String>) -> VerbCall {
    VerbCall { verb: verb.to_owned(), words, channel: 0, started: false }
}

impl CheckRun<'_> {
    pub fn new(host: &Host) -> CheckRun<'_> {
        CheckRun {
            host,
            variables: host.variables.clone(),
            executor: Executor::new(host.bounds.clone()),
            workers: Workers::default(),
            undo: Vec::new(),
            made: Vec::new(),
        }
    }

    /// Makes the check's cgroup, and goes there.
    pub fn enter(&self, check: &Check) -> Result<Option<Obstacle>> {
        match fs::create_dir(&self.host.top) {
            Err(error) if error.raw_os_error() == Some(Errno::EAGAIN as i32) => {
                return Ok(Some(Obstacle::new(Why::HostLimit, "cgroup.max.depth or cgroup.max.descendants")));
            }
            made => made.and_then(|()| std::env::set_current_dir(&self.host.top)).context("making its cgroup")?,
        }
        if let Some(scratch) = self.host.scratch.as_ref().filter(|_| check.host_variables.contains("scratch")) {
            fs::create_dir(scratch).with_context(|| format!("making {}", scratch.display()))?;
        }
        if !check.controllers.is_empty() {
            let wanted: Vec<String> = check.controllers.iter().map(|name| format!("+{name}")).collect();
            if let Err(error) = cgroup::try_write(Path::new("."), "cgroup.subtree_control", &wanted.join(" ")) {
                let detail = format!("enabling {} gave {}", check.controllers.join(" "), cgroup::errno(&error));
                return Ok(Some(Obstacle::new(Why::SetUpRefused, detail)));
            }
        }
        Ok(None)
    }

    fn carry_out(&mut self, check: &Check, records: &mut Vec<Record>) -> Result<Option<Obstacle>> {
        if let Some(obstacle) = self.enter(check)? {
            return Ok(Some(obstacle));
        }
        for step in &check.steps {
            let began = Instant::now();
            let reading = self.take(step).with_context(|| format!("at `{}`", step.text))?;
            if self.host.trace {
                eprintln!("{}: {} => {reading:?} ({} us)", check.id, step.text, began.elapsed().as_micros());
            }
            let reading = match reading {
                Ok(reading) => reading,
                Err(obstacle) => return Ok(Some(obstacle)),
            };
            let stops = step.obstacle(&reading, &self.variables).is_some();
            step.remember(&reading, &mut self.variables);
            records.push(Record::new(&step.text, reading));
            if stops {
                break;
            }
        }
        Ok(None)
    }

    /// Does a step, as often as it takes.
    pub fn take(&mut self, step: &Step) -> Result<Result<Reading, Obstacle>> {
        interrupt::check()?;
        // A variable has no value if the step that should have set it was refused.
        let words = match step.words.iter().map(|word| fill(word, &self.variables)).collect::<Result<Vec<_>, _>>() {
            Ok(words) => words,
            Err(mistake) => return Ok(Err(Obstacle::new(Why::PreconditionMissed, mistake))),
        };
        let patience = Patience::begin();
        loop {
            let pause = patience.pause();
            let reply = self.attempt(step, &words)?;
            match (self.reading(step, &words, reply)?, pause) {
                (Ok(reading), Some(pause)) if !step.is_settled(&reading, &self.variables) => std::thread::sleep(pause),
                (reading, _) => return Ok(reading),
            }
            interrupt::check()?;
        }
    }

    fn attempt(&mut self, step: &Step, words: &[String]) -> Result<Reply> {
        let mut call = VerbCall { started: step.start, ..call(&step.verb, words.to_vec()) };
        if step.role == Role::Undo {
            self.undo.push(call);
            return Ok(done());
        }
        if let Some(refusal) = self.stranger(&call) {
            return Ok(Err(refusal));
        }
        match &*step.verb {
            "fate" => return self.workers.fate(&words[0]),
            "reap" => return self.workers.reap(&words[0]),
            "finish" => return self.workers.finish(&words[0]),
            "finished" => return self.workers.finished(&words[0]),
            "has-run" => return self.workers.has_run(&words[0]),
            "responsive" => return Ok(yes_or_no(self.workers.is_responsive(&words[0]))),
            "settle" => return Ok(settle(&self.workers, &self.host.top)),
            "restore" => return Ok(self.restore_later(&words[0])),
            "mkdir" => {
                let is_new = |path: &PathBuf| path.is_relative() || !path.exists();
                self.made.extend(words.iter().map(PathBuf::from).filter(is_new));
            }
            _ => {}
        }
        if step.newborn().is_some() {
            call.channel = self.workers.free_channel()?;
        }
        let reply = match &step.worker {
            Some(worker) => self.workers.call(worker, &call)?,
            None => self.executor.execute(&call),
        };
        if let (Some(name), Ok(id)) = (step.newborn(), &reply) {
            let thread_of = step.worker.as_deref().filter(|_| step.verb == "thread");
            self.workers.add(name, call.channel, Pid::from_raw(id.parse()?), thread_of);
        }
        Ok(reply)
    }

    /// On a real host, refuses to move, signal or trace a task that is not the check's own.
    fn stranger(&self, call: &VerbCall) -> Option<Failure> {
        let id = match (&*call.verb, &call.words[..]) {
            _ if self.host.bounds.throwaway => return None,
            ("signal", [id, _]) | ("trace", [_, id]) => id,
            ("write" | "set", [file, id, ..]) if file.ends_with(".procs") || file.ends_with(".threads") => id,
            _ => return None,
        };
        let id: i32 = id.trim().parse().ok()?;
        (!self.workers.has(id) && Path::new(&format!("/proc/{id}")).exists())
            .then(|| Failure::null(Why::NeedsThrowaway, "it names a task that is not its own"))
    }

    fn restore_later(&mut self, path: &str) -> Reply {
        self.executor.may_change(path)?;
        let before = self.executor.execute(&call("read", vec![path.to_owned()]))?;
        self.undo.push(call("write", vec![path.to_owned(), before + "\n"]));
        done()
    }

    fn reading(&self, step: &Step, words: &[String], reply: Reply) -> Result<Result<Reading, Obstacle>> {
        let foreseen = || step.role == Role::Maybe || step.expectation.as_ref().is_some_and(|it| it.names("ENOENT"));
        let errno = |name: &str| Ok(Reading::Errno(name.to_owned()));
        Ok(match reply {
            Ok(value) => Ok(Reading::Value(value)),
            Err(Failure::Errno(number)) => {
                let number = Errno::from_raw(number);
                self.host.limits.explain(&step.verb, words, number).map_or(errno(&format!("{number:?}")), Err)
            }
            Err(Failure::Dead) => errno("DEAD"),
            Err(Failure::Silent) => errno("SILENT"),
            Err(Failure::Null(obstacle)) if obstacle.code == Why::AbsentFile && foreseen() => errno("ENOENT"),
            Err(Failure::Null(obstacle)) if obstacle.code == Why::AbsentKey && step.role == Role::Maybe => {
                errno("ENOKEY")
            }
            Err(Failure::Null(obstacle)) => Err(obstacle),
            Err(Failure::Mistake(mistake)) => bail!(mistake),
        })
    }

    pub fn clear_up(mut self) -> Result<()> {
        // An `undo` may be what lets a worker die, or may succeed only once the workers are gone.
        self.workers.kill();
        let refused: Vec<&VerbCall> =
            self.undo.iter().rev().filter(|call| self.executor.execute(call).is_err()).collect();
        let reaped = self.workers.kill_and_reap();
        for call in refused {
            match self.executor.execute(call) {
                // The check ended before it made what there would be to restore.
                Ok(_) | Err(Failure::Errno(nix::libc::ENOENT)) => {}
                Err(failure) => eprintln!("warning: `undo {} {}` gave {failure:?}", call.verb, call.words.join(" ")),
            }
        }
        self.executor.forget_all();
        // Listing a cgroup costs more than removing it, so the known ones go first.
        for path in self.made.iter().rev().filter(|path| self.executor.may_change(&path.to_string_lossy()).is_ok()) {
            let is_cgroup = || path.is_absolute() && path.join("cgroup.procs").exists();
            if fs::remove_dir(path).is_err() && is_cgroup() {
                cgroup::remove(path)?;
            }
        }
        std::env::set_current_dir("/")?;
        if fs::remove_dir(&self.host.top).is_err() && self.host.top.exists() {
            cgroup::remove(&self.host.top)?;
        }
        if let Some(scratch) = self.host.scratch.as_ref().filter(|scratch| scratch.exists()) {
            fs::remove_dir_all(scratch).with_context(|| format!("removing {}", scratch.display()))?;
        }
        reaped
    }
}

#[cfg(test)]
mod tests {
    use peakrig_language::script::VERBS;

    #[test]
    fn every_verb_of_the_language_can_be_carried_out() {
        let own = ["fate", "reap", "finish", "finished", "has-run", "responsive", "settle", "restore"];
        for form in VERBS {
            assert!(own.contains(&form.name) || crate::families::verbs::find(form.name).is_some(), "{}", form.name);
        }
    }
}
