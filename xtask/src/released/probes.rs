use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use peakrig_report::Report;
use peakrig_report::doctor::Diagnosis;
use peakrig_report::surface::Surface;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::matrix::Task;
use super::rig::Rig;
use super::vm::{Extras, Failure, Guest, Options, Timing, Trouble};
use crate::machine::start::{NoGuest, Obstacle};
pub use crate::model::answer::Output;
use crate::model::command::Command;
use crate::model::family::{self, Family, Scope};
use crate::model::spec::GuestSpec;
use crate::model::transfer::Transfer;
use crate::model::{answer, probe};
pub use crate::probe::outcome::UNDER_TEST;
use crate::probe::{ask, outcome};

#[derive(Clone, Debug)]
pub enum Probe {
    Parity,
    Surface,
    User(Arc<UserProbe>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Answer {
    Parity(Box<Report>),
    Surface(Surface),
    Command(Output),
}

pub struct Attempt {
    pub answer: Result<Answer>,
    pub console: String,
    pub timings: Vec<Timing>,
}

#[derive(Debug)]
pub struct UserProbe {
    pub name: String,
    pub argv: Vec<String>,
    pub files: Vec<Transfer>,
    pub redactions: Vec<(Regex, String)>,
    pub timeout: Option<Duration>,
}

impl Answer {
    pub(super) fn of(answer: answer::Answer) -> Option<Answer> {
        match answer {
            answer::Answer::Parity(report) => Some(Answer::Parity(report)),
            answer::Answer::Surface(surface) => Some(Answer::Surface(surface)),
            answer::Answer::Command(output) => Some(Answer::Command(output)),
            answer::Answer::Suite(answer) => Some(Answer::Command(answer.output)),
            answer::Answer::Cgroup(_) => None,
        }
    }

    pub(super) fn current(&self) -> answer::Answer {
        match self.clone() {
            Answer::Parity(report) => answer::Answer::Parity(report),
            Answer::Surface(surface) => answer::Answer::Surface(surface),
            Answer::Command(output) => answer::Answer::Command(output),
        }
    }

    pub fn report(&self) -> Option<&Report> {
        if let Answer::Parity(report) = self { Some(report) } else { None }
    }
}

impl Probe {
    pub(super) fn of(probe: &probe::Probe) -> Option<Probe> {
        match probe {
            probe::Probe::User(probe) => Some(Probe::User(Arc::new(UserProbe {
                name: probe.name.clone(),
                argv: probe.command.argv.iter().map(|word| word.display().to_string()).collect(),
                files: probe.command.files.clone(),
                redactions: probe.redactions.clone(),
                timeout: probe.timeout,
            }))),
            family => [Probe::Parity, Probe::Surface].into_iter().find(|old| old.name() == family.name()),
        }
    }

    pub(super) fn current(&self) -> probe::Probe {
        match self {
            Probe::Parity => probe::Probe::Family(&family::Parity),
            Probe::Surface => probe::Probe::Family(&family::Surface),
            Probe::User(probe) => probe::Probe::User(Arc::new(probe::UserProbe {
                name: probe.name.clone(),
                command: Command {
                    argv: probe.argv.iter().map(Into::into).collect(),
                    files: probe.files.clone(),
                    ..Command::default()
                },
                redactions: probe.redactions.clone(),
                timeout: probe.timeout,
                ..probe::UserProbe::default()
            })),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Probe::Parity => family::Parity.name(),
            Probe::Surface => family::Surface.name(),
            Probe::User(probe) => &probe.name,
        }
    }

    pub fn is_per_kernel(&self) -> bool {
        self.current().scope() == Scope::Kernel
    }

    pub fn check(&self) -> Result<()> {
        self.current().files().iter().try_for_each(|file| file.check_source())
    }

    pub fn snapshot(&self, answer: &Answer) -> String {
        self.current().snapshot(&answer.current())
    }
}

pub fn attempt(rig: &Rig, task: &Task, options: &Options, extras: &Extras) -> Attempt {
    let probe = rig.project.matrix.whole(&task.probe);
    let spec = probe.guest(&GuestSpec::new(&task.cell, &options.current(extras)));
    match outcome::start(rig, &spec) {
        Ok(vm) => {
            let mut guest = Guest::of(vm);
            let answer = guest.checked(|vm| ask::ask(vm, &spec, &probe, None));
            let answer = answer.and_then(|answer| {
                Answer::of(answer).ok_or_else(|| anyhow::anyhow!("a released probe gave a newer answer"))
            });
            Attempt { answer, console: guest.console(), timings: std::mem::take(&mut guest.timings) }
        }
        Err(no_guest) => Attempt {
            console: no_guest.trail.console.clone(),
            timings: Vec::new(),
            answer: match *no_guest {
                NoGuest { obstacle: Obstacle::NotHosted(lacks), faults, .. } if faults.is_empty() => {
                    Ok(Answer::Parity(Box::new(Report::kernel_lacks(&lacks.feature, lacks.environment))))
                }
                _ => Err(super::vm::no_guest_error(no_guest)),
            },
        },
    }
}

pub fn doctor(guest: &mut Guest, options: &Options) -> Result<Diagnosis> {
    guest.checked(|vm| ask::doctor(vm, options.stage_limit()))
}

pub fn trouble_under_test(error: &anyhow::Error) -> Option<Trouble> {
    error.downcast_ref::<Failure>().filter(|failure| failure.stage == UNDER_TEST).map(|failure| failure.trouble)
}

pub fn is_kernel_fault(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Failure>().is_some_and(|failure| failure.trouble == Trouble::KernelFault)
}
