//! `probe` and `doctor`: in a cell, on this host, or over SSH.

use std::path::PathBuf;

use anyhow::Result;
use peakrig_probe::cli::{Place, Question, answer};
use peakrig_report::doctor::Diagnosis;
use peakrig_report::{Report, text};

use super::Format;
use super::cell::{Choice, ONLY_FOR_CELLS};
use crate::input::bad_input;
use crate::matrix::Task;
use crate::output::plain;
use crate::probes::{self, Answer};
use crate::ssh::remote;
use crate::vm::{self, Extras, Options, Unhostable};
use crate::{Rig, Settings, progress};

const STATUSES: &str = "Exit status: 0 pass, or the host qualifies; 1 fail or a kernel fault; 2 bad usage or input;\n3 no answer: unsupported, blocked or inconclusive; 4 the rig failed.";

#[derive(clap::Args)]
#[command(next_help_heading = "An existing host")]
struct Host {
    /// This host
    #[arg(long, group = "host", conflicts_with_all = ONLY_FOR_CELLS)]
    local: bool,
    /// A host that the system's ssh can reach
    #[arg(long, value_name = "DEST", group = "host", conflicts_with_all = ONLY_FOR_CELLS)]
    ssh: Option<String>,
    /// Work below this cgroup instead of the probe's own
    #[arg(long, value_name = "DIR", conflicts_with_all = ONLY_FOR_CELLS)]
    cgroup: Option<PathBuf>,
    /// Run in a systemd scope of its own, with memory delegated
    #[arg(long, conflicts_with = "cgroup", conflicts_with_all = ONLY_FOR_CELLS)]
    scope: bool,
}

impl Host {
    fn place(&self, format: Format) -> Place {
        Place { cgroup: self.cgroup.clone(), scope: self.scope, json: format.json }
    }

    fn ask(&self, question: &Question) -> Result<u8> {
        match &self.ssh {
            Some(destination) => remote::run(destination, &question.arguments()),
            None => Ok(answer(question, "probe --local")),
        }
    }
}

/// A kernel fault is a result, not a failure of the rig.
fn fault_is_failure(result: Result<u8>) -> Result<u8> {
    match result {
        Err(error) if probes::is_kernel_fault(&error) => {
            progress::note(format!("kernel fault: {error:#}"));
            Ok(1)
        }
        other => other,
    }
}

#[derive(clap::Args)]
#[command(after_help = format!("Examples:\n  peakrig probe --kernel 7.0 --swap none --delegation withheld\n  peakrig probe --ssh build-host --scope --json\n  peakrig probe --like report.json --fixed\n\n{STATUSES}"))]
pub struct Probe {
    /// Which probe: parity, surface, or one of the matrix's own
    #[arg(long, value_name = "NAME", default_value = "parity")]
    probe: String,
    /// Exit 1 on a deviation
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    host: Host,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    extras: Extras,
}

impl Probe {
    pub fn run(&self, settings: &Settings) -> Result<u8> {
        let place: Place = self.host.place(self.format);
        if self.host.local || self.host.ssh.is_some() {
            return self.host.ask(&match self.probe.as_str() {
                "parity" => Question::Probe {
                    place,
                    reclaim: self.choice.set_up.reclaim.unwrap_or_default(),
                    strict: self.strict,
                },
                "surface" => Question::Surface { place },
                other => return Err(bad_input!("only parity and surface can run on an existing host, not `{other}`")),
            });
        }
        if place.cgroup.is_some() || place.scope {
            return Err(bad_input!("--cgroup and --scope go with --local or --ssh"));
        }
        fault_is_failure(self.in_cell(&Rig::new(settings)?))
    }

    fn in_cell(&self, rig: &Rig) -> Result<u8> {
        let task: Task =
            Task { cell: self.choice.cell(&rig.project)?, probe: rig.project.matrix.probe(&self.probe)?.clone() };
        task.probe.check()?;
        let answer: Answer = probes::attempt(rig, &task, &self.options, &self.extras).answer?;
        self.format.print(&answer, |answer| {
            plain(&answer.report().map_or_else(|| task.probe.snapshot(answer), text::report))
        })?;
        Ok(match answer {
            Answer::Parity(report) => report.exit_code(self.strict),
            Answer::Surface(_) => 0,
            Answer::Command(output) => u8::from(output.exit_status != Some(0)),
        })
    }
}

#[derive(clap::Args)]
#[command(after_help = format!("Examples:\n  peakrig doctor\n  peakrig doctor --pid 4242\n  peakrig doctor --ssh build-host --json > report.json\n  peakrig doctor --delegation nspawn\n\n{STATUSES}"))]
pub struct Doctor {
    /// Ask about another process, such as a container's, by reading only
    #[arg(long, value_name = "N", conflicts_with_all = ["cgroup", "scope"], conflicts_with_all = ONLY_FOR_CELLS)]
    pid: Option<i32>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    host: Host,
    #[command(flatten)]
    options: Options,
}

impl Doctor {
    pub fn run(&self, settings: &Settings) -> Result<u8> {
        match self.choice.is_given() {
            true => fault_is_failure(self.in_cell(&Rig::new(settings)?)),
            false => self.host.ask(&Question::Doctor { place: self.host.place(self.format), pid: self.pid }),
        }
    }

    fn in_cell(&self, rig: &Rig) -> Result<u8> {
        let diagnosis: Diagnosis =
            match vm::start(rig, &self.choice.cell(&rig.project)?, &self.options, &Extras::default()) {
                Ok(mut guest) => probes::doctor(&mut guest, &self.options)?,
                Err(error) => {
                    let Unhostable { feature, environment, .. } = error.downcast()?;
                    Diagnosis::new(Report::kernel_lacks(&feature, environment.clone()).reasons, environment)
                }
            };
        self.format.print(&diagnosis, |diagnosis| plain(&text::diagnosis(diagnosis)))?;
        Ok(diagnosis.exit_code())
    }
}
