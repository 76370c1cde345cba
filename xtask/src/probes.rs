//! The probes that the rig can run in a cell, and what each gives to a snapshot.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use peakrig_report::doctor::Diagnosis;
use peakrig_report::observation::Backend;
use peakrig_report::surface::Surface;
use peakrig_report::{Report, snapshot};
use peakrig_wire::axes::Swap;
use peakrig_wire::{Job, PROBE};
use regex::Regex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::matrix::{Cell, Task};
use crate::ssh::copy::Transfer;
use crate::ssh::{Captured, Streams};
use crate::vm::{self, Extras, Failure, Guest, Options, Timing, Trouble, Unhostable};
use crate::{Rig, output};

/// The name of the stage in which a probe or a command runs.
pub const UNDER_TEST: &str = "run";

#[derive(Clone, Debug)]
pub enum Probe {
    Parity,
    Surface,
    User(Arc<UserProbe>),
}

#[derive(Debug)]
pub struct UserProbe {
    pub name: String,
    pub argv: Vec<String>,
    pub files: Vec<Transfer>,
    pub redactions: Vec<(Regex, String)>,
    pub timeout: Option<Duration>,
}

/// What a probe gave. Any probe gives a `Parity` report where its cell cannot be made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Answer {
    Parity(Box<Report>),
    Surface(Surface),
    Command(Output),
}

/// The result of a user's probe, before redaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    /// Null if the time ran out.
    pub exit_status: Option<u8>,
    pub stdout: String,
    pub stderr: String,
}

/// An answer or an error, and what is known of the guest either way.
pub struct Attempt {
    pub answer: Result<Answer>,
    pub console: String,
    pub timings: Vec<Timing>,
}

impl Answer {
    pub fn report(&self) -> Option<&Report> {
        if let Answer::Parity(report) = self { Some(report) } else { None }
    }
}

impl Probe {
    pub fn name(&self) -> &str {
        match self {
            Probe::Parity => "parity",
            Probe::Surface => "surface",
            Probe::User(probe) => &probe.name,
        }
    }

    /// Whether it runs once for each kernel, not once for each cell.
    pub fn is_per_kernel(&self) -> bool {
        matches!(self, Probe::Surface)
    }

    pub fn check(&self) -> Result<()> {
        if let Probe::User(probe) = self { probe.files.iter().try_for_each(Transfer::check_source) } else { Ok(()) }
    }

    /// The answer as behaviour: the text of its snapshot.
    pub fn snapshot(&self, answer: &Answer) -> String {
        let output: &Output = match answer {
            Answer::Parity(report) => return snapshot::render(report),
            Answer::Surface(surface) => return surface.render(),
            Answer::Command(output) => output,
        };
        let redactions: &[(Regex, String)] = if let Probe::User(probe) = self { &probe.redactions } else { &[] };
        let section = |name: &str, text: &str| -> String {
            let redacted: String = redactions.iter().fold(text.to_owned(), |text, (pattern, replacement)| {
                pattern.replace_all(&text, replacement).into_owned()
            });
            let ending: &str =
                if redacted.is_empty() || redacted.ends_with('\n') { "" } else { "\n(no newline at the end)\n" };
            format!("--- {name} ---\n{}{ending}", output::plain(&redacted))
        };
        let status: String = output.exit_status.map_or("timed out".to_owned(), |status| status.to_string());
        format!("{}{}exit status: {status}", section("stdout", &output.stdout), section("stderr", &output.stderr))
    }
}

/// Makes the task's cell and runs its probe there, once.
pub fn attempt(rig: &Rig, task: &Task, options: &Options, extras: &Extras) -> Attempt {
    match vm::start(rig, &task.cell, options, extras) {
        Ok(mut guest) => {
            let answer: Result<Answer> = ask(&mut guest, task, options);
            Attempt { answer, console: guest.console(), timings: std::mem::take(&mut guest.timings) }
        }
        Err(error) => match error.downcast::<Unhostable>() {
            Ok(Unhostable { feature, environment, console }) => Attempt {
                answer: Ok(Answer::Parity(Box::new(Report::kernel_lacks(&feature, environment)))),
                console,
                timings: Vec::new(),
            },
            Err(error) => Attempt {
                console: error.downcast_ref::<Failure>().map(|failure| failure.console.clone()).unwrap_or_default(),
                answer: Err(error),
                timings: Vec::new(),
            },
        },
    }
}

fn ask(guest: &mut Guest, task: &Task, options: &Options) -> Result<Answer> {
    let limit: Duration = options.timeout.map_or(options.stage_limit(), Duration::from);
    Ok(match &task.probe {
        Probe::Surface => Answer::Surface(built_in(guest, &["surface"], limit)?),
        Probe::Parity => {
            let mut report: Report = built_in(guest, &["probe", "--reclaim", &task.cell.reclaim.to_string()], limit)?;
            report.observation.environment = guest.describe(report.observation.environment);
            check_backend(&task.cell, &report)?;
            Answer::Parity(Box::new(report))
        }
        Probe::User(probe) => {
            probe.files.iter().try_for_each(|file| file.copy_in(guest, task.cell.delegation, None))?;
            Answer::Command(
                capture(
                    guest,
                    &Job::new(&probe.argv),
                    options.timeout.map(Duration::from).or(probe.timeout).unwrap_or(limit),
                )?
                .0,
            )
        }
    })
}

pub fn doctor(guest: &mut Guest, options: &Options) -> Result<Diagnosis> {
    let diagnosis: Diagnosis = built_in(guest, &["doctor"], options.stage_limit())?;
    Ok(Diagnosis { environment: guest.describe(diagnosis.environment), ..diagnosis })
}

/// A timeout is an output without a status; it comes with the failure that describes it.
fn capture(guest: &mut Guest, job: &Job, limit: Duration) -> Result<(Output, Option<anyhow::Error>)> {
    let (mut output, mut errors): (Captured, Captured) = Default::default();
    let (exit_status, timeout): (Option<u8>, Option<anyhow::Error>) = match guest.run(
        UNDER_TEST,
        job,
        Some(limit),
        Streams { input: None, output: &mut output, errors: &mut errors, terminal: false },
    ) {
        Ok(status) => guest.check_health().map(|()| (Some(status), None))?,
        Err(error) if trouble_under_test(&error) == Some(Trouble::Timeout) => (None, Some(error)),
        Err(error) => return Err(error),
    };
    Ok((Output { exit_status, stdout: output.text(), stderr: errors.text() }, timeout))
}

fn built_in<T: DeserializeOwned>(guest: &mut Guest, arguments: &[&str], limit: Duration) -> Result<T> {
    match capture(guest, &Job::new([&[PROBE], arguments, &["--json"]].concat()), limit)? {
        (_, Some(timeout)) => Err(timeout),
        (Output { exit_status, stdout, stderr }, None) => serde_json::from_str(&stdout).with_context(|| {
            format!(
                "the probe gave no report (exit status {}):\n{}",
                exit_status.unwrap_or_default(),
                output::tail(&(stdout.clone() + &stderr), 10)
            )
        }),
    }
}

/// What went wrong while the probe or command itself ran, as opposed to in the rig's own stages.
pub fn trouble_under_test(error: &anyhow::Error) -> Option<Trouble> {
    error.downcast_ref::<Failure>().filter(|failure| failure.stage == UNDER_TEST).map(|failure| failure.trouble)
}

pub fn is_kernel_fault(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Failure>().is_some_and(|failure| failure.trouble == Trouble::KernelFault)
}

/// The probe is never told the back end, so its evidence shows whether the cell is what its name says.
fn check_backend(cell: &Cell, report: &Report) -> Result<()> {
    let named: Backend = match cell.swap {
        Swap::File => Backend::File,
        Swap::Zram => Backend::Zram,
        Swap::Zswap => Backend::Zswap,
        Swap::None | Swap::Partition | Swap::Capped | Swap::Unaccounted => Backend::Partition,
    };
    ensure!(
        report.swap_backend.is_none_or(|found| found == named),
        "the pages went to {:?}, and this cell is about {named}",
        report.swap_backend
    );
    Ok(())
}
