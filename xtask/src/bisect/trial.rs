//! What one kernel does under the test.

use anyhow::{Context, Result, bail, ensure};
use peakrig_report::protocol::CheckId;
use peakrig_report::reason::{Cause, Verdict as Judged};
use peakrig_report::{Report, snapshot};
use serde::{Deserialize, Serialize};

use super::Question;
use crate::command::Command;
use crate::kernel::{Kernel, Source};
use crate::matrix::{Cell, Task};
use crate::probes::{self, Answer, Probe};
use crate::ssh::Streams;
use crate::vm::{self, Guest, Options, Trouble};
use crate::{Rig, output};

/// What counts as a kernel's behaviour.
#[derive(Debug)]
pub enum Test {
    Probe(Probe),
    Check(CheckId),
    /// Its exit status. As with `git bisect run`, 125 skips the kernel.
    Command(Command),
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Verdict {
    Behaves(String),
    Skipped(String),
    /// Holds the diff between two runs.
    Flaky(String),
}

#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub release: Option<String>,
    pub verdict: Verdict,
    pub boots: u32,
}

pub fn run(rig: &Rig, question: &Question, source: &Source) -> Result<Trial> {
    let kernel: Kernel = match rig.kernel(source) {
        Ok(kernel) => kernel,
        Err(error) => return Ok(Trial { release: None, verdict: Verdict::Skipped(format!("{error:#}")), boots: 0 }),
    };
    let release: String = crate::kernel::resolve(rig, source).map_or(kernel.release, |listed| listed.release);
    // A state pays off only from its second use.
    let options: Options = Options { cold: question.options.cold || question.repeat == 1, ..question.options.clone() };
    let mut trial: Trial = Trial { release: Some(release), verdict: Verdict::Skipped(String::new()), boots: 0 };
    while trial.boots < question.repeat {
        trial.boots += 1;
        let behaviour: String = match observe(rig, question, &question.cell.on(source), &options) {
            Ok(behaviour) => behaviour,
            Err(error) if probes::is_kernel_fault(&error) => "kernel fault".to_owned(),
            Err(error) if probes::trouble_under_test(&error) == Some(Trouble::Timeout) => "timed out".to_owned(),
            Err(error) if error.is::<crate::input::BadInput>() => return Err(error),
            Err(error) => return Ok(Trial { verdict: Verdict::Skipped(format!("{error:#}")), ..trial }),
        };
        match &trial.verdict {
            Verdict::Behaves(earlier) if *earlier != behaviour => {
                return Ok(Trial { verdict: Verdict::Flaky(output::diff(earlier, &behaviour)), ..trial });
            }
            _ => trial.verdict = Verdict::Behaves(behaviour),
        }
    }
    Ok(trial)
}

fn observe(rig: &Rig, question: &Question, cell: &Cell, options: &Options) -> Result<String> {
    let ask = |probe: &Probe| -> Result<Answer> {
        let answer: Answer =
            probes::attempt(rig, &Task { cell: cell.clone(), probe: probe.clone() }, options, &question.extras)
                .answer?;
        match answer.report().filter(|report| report.verdict == Judged::Inconclusive) {
            Some(report) => bail!("{}", report.headline()),
            None => Ok(answer),
        }
    };
    match &question.test {
        Test::Probe(probe) => Ok(probe.snapshot(&ask(probe)?)),
        Test::Check(id) => {
            let answer: Answer = ask(&Probe::Parity)?;
            let report: &Report = answer.report().context("the probe gave no report")?;
            ensure!(
                report.reasons.iter().all(|reason| reason.code != Cause::KernelLacksFeature.into()),
                "{}",
                report.headline()
            );
            snapshot::render_check(report, *id).context("the report lacks the check")
        }
        Test::Command(command) => {
            let mut guest: Guest = vm::start(rig, cell, options, &command.extras(&question.extras)?)?;
            let streams: Streams<'_> =
                Streams { input: None, output: &mut std::io::sink(), errors: &mut std::io::sink(), terminal: false };
            let limit: std::time::Duration = options.timeout.map_or(options.stage_limit(), Into::into);
            let status: u8 = command.run(&mut guest, cell, &question.extras, Some(limit), streams)?;
            guest.check_health()?;
            ensure!(status != 125, "the command exited with 125");
            Ok(format!("exit status {status}"))
        }
    }
}
