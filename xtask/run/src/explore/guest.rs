//! A guest that carries out one program after another, and is replaced only when it is dirty.

use std::fs::File;
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write, pipe};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use peakrig_language::explore::{Greeting, Interface, Request, Response};
use peakrig_wire::{Job, PROBE};
use serde::de::DeserializeOwned;

use super::files::{self, ReadingKind};
use super::sequence::Sequence;
use super::state::Effects;
use crate::probe::outcome::{self, UNDER_TEST};
use peakrig_base::text::tail;
use peakrig_downloads::store::Store;
use peakrig_model::fault::Fault;
use peakrig_model::outcome::Outcome;
use peakrig_model::spec::GuestSpec;
use peakrig_vm::ssh::{Captured, Streams};
use peakrig_vm::vm::Vm;
use peakrig_vm::watch::Watch;

/// How long the probe serves before the kernel's log is read.
const TURN: Duration = Duration::from_secs(60);
const PROGRAM_LIMIT: Duration = Duration::from_secs(60);
/// Removed memory cgroups linger, and slow a guest down.
const MOST_PROGRAMS: usize = 1000;

/// A kernel cannot be explored in this cell.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Untestable(String);

/// How a program is run.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    Quick,
    /// The guest settles after every step.
    Careful,
    /// The kernel's log is read afterwards.
    Logged,
}

#[derive(Default)]
pub struct Execution {
    /// Fewer than the program has actions, if it got stuck.
    pub effects: Effects,
    pub faults: Vec<Fault>,
    /// The earlier programs that ran since the log was last read, if there are faults.
    pub suspects: Vec<Sequence>,
}

/// The probe, running in a guest that its thread holds.
struct Server {
    requests: PipeWriter,
    responses: BufReader<PipeReader>,
    thread: JoinHandle<(Vm, Result<()>)>,
    watch: Arc<Watch>,
    began: Instant,
    served: Vec<Sequence>,
}

pub struct ExploredGuest<'a> {
    store: &'a Store,
    spec: &'a GuestSpec,
    idle: Option<Vm>,
    server: Option<Server>,
    programs: usize,
}

impl Server {
    fn start(mut vm: Vm) -> Result<Server> {
        let ((input, requests), (responses, mut output)) = (pipe()?, pipe()?);
        let watch = vm.watch();
        let thread = std::thread::spawn(move || {
            let job = Job::new([PROBE, "explore", "--throwaway", "--scratch=/scratch"]);
            let (input, mut errors) = (Some(File::from(OwnedFd::from(input))), Captured::default());
            let streams = Streams { input, output: &mut output, errors: &mut errors, terminal: false };
            let ended = vm.run(UNDER_TEST, &job, Some(PROGRAM_LIMIT), streams).and_then(|status| {
                ensure!(status.context("a step did not return")? == 0, "the probe failed: {}", tail(&errors.text(), 5));
                Ok(())
            });
            (vm, ended)
        });
        Ok(Server {
            requests,
            responses: BufReader::new(responses),
            thread,
            watch,
            began: Instant::now(),
            served: Vec::new(),
        })
    }

    /// `None` if the probe has ended.
    fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = String::new();
        self.watch.set_limit(Some(PROGRAM_LIMIT));
        let read = self.responses.read_line(&mut line);
        self.watch.set_limit(None);
        read.ok().and_then(|_| serde_json::from_str(&line).ok())
    }
}

impl<'a> ExploredGuest<'a> {
    pub fn new(store: &'a Store, spec: &'a GuestSpec) -> Self {
        ExploredGuest { store, spec, idle: None, server: None, programs: 0 }
    }

    fn untestable(&self, outcome: Outcome) -> anyhow::Error {
        match outcome {
            Outcome::RigError(error) => error.into_error(),
            _ => Untestable(format!("{}: {}", self.spec.cell, outcome.explanation().unwrap_or_default())).into(),
        }
    }

    /// Starts the probe, in a fresh guest unless a clean one is there.
    fn serve(&mut self) -> Result<(Server, Interface)> {
        let fresh = || {
            let mut vm = outcome::start(self.store, self.spec).map_err(|no_guest| outcome::without_guest(*no_guest))?;
            outcome::vouch(&mut vm, Ok(()), &[]).map(|()| vm)
        };
        let vm = self.idle.take().map_or_else(fresh, Ok).map_err(|outcome| self.untestable(outcome))?;
        let mut server = Server::start(vm)?;
        match server.receive::<Greeting>() {
            Some(Ok(interface)) => Ok((server, interface)),
            Some(Err(obstacle)) => Err(Untestable(format!("{}: {obstacle}", self.spec.cell)).into()),
            None => {
                Err(self.end(server, true).err().map_or(anyhow!("the probe said nothing"), |it| self.untestable(it)))
            }
        }
    }

    /// Ends the probe and reads the kernel's log. The guest stays if nothing is wrong with it.
    fn end(
        &mut self,
        Server { requests, responses, thread, watch, .. }: Server,
        is_dirty: bool,
    ) -> Result<(), Outcome> {
        watch.set_limit(Some(PROGRAM_LIMIT));
        drop(requests);
        let (mut vm, ended) = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        drop(responses);
        let result = outcome::vouch(&mut vm, ended, &[]);
        self.idle = Some(vm).filter(|_| result.is_ok() && !is_dirty && self.programs < MOST_PROGRAMS);
        self.programs *= usize::from(self.idle.is_some());
        result
    }

    pub fn interface(&mut self) -> Result<Interface> {
        let (server, interface) = self.serve()?;
        self.server = Some(server);
        Ok(interface)
    }

    /// Reads the log of the programs that have run since it was last read, and gives the guest up if `is_dirty`.
    pub fn pause(&mut self, is_dirty: bool) -> Result<Execution> {
        let Some(mut server) = self.server.take() else { return Ok(Execution::default()) };
        let suspects = std::mem::take(&mut server.served);
        match self.end(server, is_dirty) {
            Ok(()) => Ok(Execution::default()),
            Err(Outcome::KernelFault { faults, .. }) => Ok(Execution { faults, suspects, effects: Vec::new() }),
            Err(outcome) => Err(self.untestable(outcome)),
        }
    }

    /// Only the files of `interface` are read.
    pub fn run(&mut self, sequence: &Sequence, interface: &Interface, pace: Pace) -> Result<Execution> {
        let mut server = self.server.take().map_or_else(|| self.serve().map(|(server, _)| server), Ok)?;
        let line = serde_json::to_string(&request(sequence, interface, pace))? + "\n";
        let response = server.requests.write_all(line.as_bytes()).ok().and_then(|()| server.receive());
        let Response { mut steps, dirty } = response.unwrap_or(Response { steps: Vec::new(), dirty: true });
        self.programs += 1;
        let is_over = dirty || pace == Pace::Logged || server.began.elapsed() > TURN;
        server.served.extend((!is_over).then(|| sequence.clone()));
        self.server = Some(server);
        // The preparation belongs to the start.
        let prepared: Vec<_> =
            steps.drain(steps.len().min(1)..steps.len().min(1 + sequence.preparation().len())).collect();
        prepared.into_iter().for_each(|effect| steps[0].changes.extend(effect.changes));
        Ok(Execution { effects: steps, ..if is_over { self.pause(dirty)? } else { Execution::default() } })
    }
}

fn request(sequence: &Sequence, interface: &Interface, pace: Pace) -> Request {
    let is_wanted = |file: &&String| {
        let controller = files::controller_of(file);
        controller == "cgroup" || sequence.controllers.iter().any(|name| name == controller)
    };
    let wanted =
        interface.files.iter().filter(|(file, access)| access.read && is_wanted(file)).map(|(file, _)| file.clone());
    let (present, read) = wanted.partition(|file| files::facts(file).kind == ReadingKind::Presence);
    Request {
        text: sequence.check("program"),
        top: sequence.top.to_owned(),
        controllers: sequence.controllers.clone(),
        read,
        present,
        careful: pace == Pace::Careful,
    }
}
