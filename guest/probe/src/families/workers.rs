//! The probe's side of a check's workers. Every worker process is the probe's child.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid, waitpid};
use nix::unistd::Pid;

use super::Patience;
use super::channel::{self, Channel, ChannelState};
use super::executor::VerbCall;
use super::verbs::{Failure, Reply, done, state_in, task_state, yes_or_no};
use crate::{cgroup, interrupt};

struct Worker {
    channel: &'static Channel,
    id: Pid,
    /// The process that it is, or is a thread of.
    process: Pid,
}

impl Worker {
    fn is_dead(&self) -> bool {
        matches!(&*task_state(self.id.as_raw()), "Z" | "X" | "gone")
    }

    /// Waits for one of these states.
    fn reach(&self, wanted: &[ChannelState]) -> Result<Result<(), Failure>> {
        // Most answers come at once, and a look into /proc costs more than they do.
        const GRACE: Duration = Duration::from_millis(4);
        let patience = Patience::begin();
        loop {
            let pause = patience.pause();
            let dead = patience.0.elapsed() >= GRACE && !wanted.contains(&self.channel.state()) && self.is_dead();
            let state = self.channel.state();
            interrupt::check()?;
            match pause {
                _ if wanted.contains(&state) => return Ok(Ok(())),
                _ if dead => return Ok(Err(Failure::Dead)),
                None => return Ok(Err(Failure::Silent)),
                Some(pause) => self.channel.wait(state, Some(pause.max(GRACE))),
            }
        }
    }
}

#[derive(Default)]
pub struct Workers {
    workers: BTreeMap<String, Worker>,
    /// In the order of their birth, each with its `stat` file once that has been read.
    ids: Vec<(Pid, OnceCell<Option<File>>)>,
    /// The processes that have not been reaped.
    unreaped: Vec<Pid>,
    fates: BTreeMap<Pid, String>,
    channels: usize,
}

impl Workers {
    /// A channel for a worker that is about to be made.
    pub fn free_channel(&mut self) -> Result<usize> {
        channel::all().get(self.channels).context("a check can make at most 64 workers")?.reset();
        self.channels += 1;
        Ok(self.channels - 1)
    }

    pub fn add(&mut self, name: &str, channel: usize, id: Pid, thread_of: Option<&str>) {
        let process = thread_of.and_then(|maker| self.workers.get(maker)).map_or(id, |maker| maker.process);
        self.unreaped.extend(thread_of.is_none().then_some(id));
        self.ids.push((id, OnceCell::new()));
        self.workers.insert(name.to_owned(), Worker { channel: &channel::all()[channel], id, process });
    }

    pub fn has(&self, id: i32) -> bool {
        self.ids.iter().any(|(own, _)| own.as_raw() == id)
    }

    /// Runs `action` on a worker. One that could not be made counts as dead.
    fn with(&self, name: &str, action: impl FnOnce(&Worker) -> Result<Reply>) -> Result<Reply> {
        self.workers.get(name).map_or(Ok(Err(Failure::Dead)), action)
    }

    /// Hands over a call, and waits as long as its kind asks.
    pub fn call(&self, name: &str, call: &VerbCall) -> Result<Reply> {
        self.with(name, |worker| {
            if let Err(failure) = worker.reach(&[ChannelState::Idle, ChannelState::Answered])? {
                return Ok(Err(failure));
            }
            worker.channel.put(call).context("the call is longer than 64 KiB")?;
            worker.channel.set(ChannelState::Sent);
            worker.channel.wake();
            match &*call.verb {
                _ if call.started => {
                    Ok(worker.reach(&[ChannelState::Taken, ChannelState::Answered])?.and_then(|()| done()))
                }
                "vfork" => {
                    let child = || channel::all()[call.channel].id.load(Ordering::SeqCst);
                    Patience::until(|| {
                        child() != 0 || worker.channel.state() == ChannelState::Answered || worker.is_dead()
                    })?;
                    if child() == 0 { self.finish(name) } else { Ok(Ok(child().to_string())) }
                }
                "exit" | "exit-thread" => {
                    let ended = || worker.is_dead() && (call.verb != "exit" || self.peek(worker.process).is_some());
                    Ok(match (Patience::until(ended)?, worker.channel.state()) {
                        (false, _) => Err(Failure::Silent),
                        (true, ChannelState::Sent) => Err(Failure::Dead),
                        (true, _) => done(),
                    })
                }
                _ => self.finish(name),
            }
        })
    }

    pub fn finish(&self, name: &str) -> Result<Reply> {
        self.with(name, |worker| {
            ensure!(worker.channel.state() != ChannelState::Idle, "{name} was given no call");
            match worker.reach(&[ChannelState::Answered])? {
                Ok(()) => Ok(worker.channel.get()?),
                Err(failure) => Ok(Err(failure)),
            }
        })
    }

    pub fn finished(&self, name: &str) -> Result<Reply> {
        self.with(name, |worker| Ok(yes_or_no(worker.channel.state() == ChannelState::Answered)))
    }

    pub fn has_run(&self, name: &str) -> Result<Reply> {
        self.with(name, |worker| Ok(yes_or_no(worker.channel.id.load(Ordering::SeqCst) != 0)))
    }

    /// Whether a worker sleeps in wait for a call, as a frozen, stopped or dead one does not.
    pub fn is_responsive(&self, name: &str) -> bool {
        self.workers.get(name).is_some_and(|worker| worker.channel.has_sleeper())
    }

    /// Waits until every worker sleeps, is stopped or is dead. Gives their states, in the order of their birth.
    pub fn states_at_rest(&self) -> Result<Vec<String>, Failure> {
        let state = |(id, stat): &(Pid, OnceCell<Option<File>>)| {
            let stat = stat.get_or_init(|| File::open(format!("/proc/{id}/task/{id}/stat")).ok());
            state_in(stat.as_ref().and_then(|file| cgroup::reread(file).ok()))
        };
        let mut states = Vec::new();
        let are_at_rest = || {
            states = self.ids.iter().map(state).collect();
            // One that was seen asleep may have been woken by a later one, just before that one stopped or died.
            let may_have_woken = states.iter().rposition(|state| state != "S").unwrap_or(0);
            let mut earlier = self.ids.iter().zip(&states).take(may_have_woken).filter(|(_, seen)| *seen != "gone");
            !states.iter().any(|state| matches!(&**state, "R" | "D" | "X"))
                && earlier.all(|(id, seen)| state(id) == *seen)
        };
        if Patience::outlast(are_at_rest) { Ok(states) } else { Err(Failure::Silent) }
    }

    /// How a process ended, if it has.
    fn peek(&self, process: Pid) -> Option<String> {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        self.fates.get(&process).cloned().or_else(|| match waitid(Id::Pid(process), flags) {
            Ok(WaitStatus::Exited(_, status)) => Some(format!("exited {status}")),
            Ok(WaitStatus::Signaled(_, signal, _)) => Some(format!("killed {signal}")),
            _ => None,
        })
    }

    pub fn fate(&self, name: &str) -> Result<Reply> {
        self.with(name, |worker| Ok(Ok(self.peek(worker.process).unwrap_or_else(|| "alive".to_owned()))))
    }

    pub fn reap(&mut self, name: &str) -> Result<Reply> {
        let Some(process) = self.workers.get(name).map(|worker| worker.process) else {
            return Ok(Err(Failure::Dead));
        };
        Patience::until(|| self.peek(process).is_some())?;
        let Some(fate) = self.peek(process) else {
            return Ok(Err(Failure::Silent));
        };
        if self.fates.insert(process, fate.clone()).is_none() {
            waitpid(process, None)?;
            self.unreaped.retain(|other| *other != process);
        }
        Ok(Ok(fate))
    }

    pub fn kill(&self) {
        for process in &self.unreaped {
            let _ = kill(*process, Signal::SIGKILL);
        }
    }

    /// Kills and reaps every worker.
    pub fn kill_and_reap(&mut self) -> Result<()> {
        // A worker may have made another just as the probe stopped listening.
        let announced = channel::all()[..self.channels].iter().map(|channel| channel.id.load(Ordering::SeqCst));
        let unknown: Vec<Pid> = announced.filter(|id| *id > 1 && !self.has(*id)).map(Pid::from_raw).collect();
        self.unreaped.extend(unknown);
        let remains = |process: &Pid| match waitpid(*process, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(..) | WaitStatus::Signaled(..)) | Err(Errno::ECHILD) => false,
            _ => kill(*process, Signal::SIGKILL).is_ok(),
        };
        let all_gone = Patience::outlast(|| {
            self.unreaped.retain(remains);
            self.unreaped.is_empty()
        });
        ensure!(all_gone, "the processes {:?} outlive SIGKILL", self.unreaped);
        Ok(())
    }
}
