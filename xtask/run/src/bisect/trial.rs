//! What one kernel does under the test.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::attempt::{self, KernelAttempt};
use super::flaky::Sample;
use super::follow::{BadEnd, Follow};
use crate::journal::Inputs;
use peakrig_base::input::unknown;
use peakrig_base::text;
use peakrig_downloads::store::Store;
use peakrig_model::answer::Answer;
use peakrig_model::command::Command;
use peakrig_model::definition::check_digests;
use peakrig_model::error::ErrorKind;
use peakrig_model::fault::Fault;
use peakrig_model::matrix::select::Pattern;
use peakrig_model::outcome::Outcome;
use peakrig_model::probe::Probe;
use peakrig_model::source::Source;
use peakrig_model::spec::GuestSpec;

/// As with `git bisect run`.
const SKIP: u8 = 125;
/// How much of each stream is shown for a kernel at the boundary.
const SHOWN_LINES: usize = 10;

pub struct BisectOptions {
    /// Its kernel is not used.
    pub spec: GuestSpec,
    pub test: BisectTest,
    /// With this, the behaviour is only whether the test sets off one fault.
    pub follow: Option<Follow>,
    pub repeat: u32,
    /// Find every transition, not only the first.
    pub all: bool,
    /// Forget what an interrupted bisection found.
    pub restart: bool,
}

/// What counts as a kernel's behaviour.
pub enum BisectTest {
    Probe(Probe),
    /// Some of a probe's checks or single tests.
    Check(Probe, Pattern),
    /// Its exit status.
    Command(Command),
}

#[derive(Default, Serialize, Deserialize)]
pub struct TrialResult {
    /// What the search compares.
    pub behaviour: String,
    /// The end of what a command printed, which is only shown.
    pub output: Option<String>,
    /// The followed fault, or else the first.
    pub fault: Option<Fault>,
    /// The runs that looked for a followed fault, and the signatures of the other faults in them.
    pub sample: Option<Sample>,
    pub passed_over: BTreeSet<String>,
}

pub enum Trial {
    Observed(Box<TrialResult>),
    Skipped(String),
    /// The suite ran to its end, and has no such test. At an end of the range, that is a mistake in the name.
    NoSuchTest(String),
    /// Holds the diff between two runs.
    Flaky(String),
}

impl BisectTest {
    pub fn flags(&self) -> String {
        match self {
            BisectTest::Probe(probe) => probe.flags(),
            BisectTest::Check(probe, check) => {
                format!("{} --check {}", probe.flags(), shell_words::quote(check.as_str()))
            }
            BisectTest::Command(command) => command.flags(),
        }
    }

    pub(super) fn attempt(&self, store: &Store, spec: &GuestSpec) -> Result<KernelAttempt> {
        match self {
            BisectTest::Probe(probe) => Ok(KernelAttempt::of_probe(store, spec, probe, None)),
            BisectTest::Check(probe, check) => Ok(KernelAttempt::of_probe(store, spec, probe, Some(check))),
            BisectTest::Command(command) => KernelAttempt::of_command(store, spec, command),
        }
    }

    pub(super) fn conclude(&self, attempt: KernelAttempt) -> Result<Trial> {
        Ok(match (attempt.why_untestable(), attempt.outcome) {
            (_, Outcome::RigError(error)) if error.kind == ErrorKind::BadInput => return Err(error.into_error()),
            (Some(reason), _) => Trial::Skipped(reason),
            (None, Outcome::Ended(answer)) => self.judge(&answer),
            (None, outcome) => Trial::Observed(Box::new(TrialResult {
                behaviour: attempt::fault_lines(&outcome.signatures()),
                fault: outcome.faults().first().cloned(),
                ..TrialResult::default()
            })),
        })
    }

    fn judge(&self, answer: &Answer) -> Trial {
        let behaviour = match (self, answer.output().and_then(|output| output.exit_status)) {
            (BisectTest::Command(_), Some(SKIP)) => return Trial::Skipped(format!("the command exited with {SKIP}")),
            (BisectTest::Command(_), Some(status)) => format!("exit status {status}"),
            (BisectTest::Command(_), None) => "timed out".to_owned(),
            (BisectTest::Probe(_), _) => answer.snapshot(),
            (BisectTest::Check(probe, check), _) => {
                let ids = probe.check_ids();
                let names = answer
                    .suite()
                    .map_or_else(|| check.select(ids.iter().map(String::as_str)), |_| vec![check.as_str()]);
                let lines: Vec<String> = names.iter().filter_map(|name| answer.snapshot_of(name)).collect();
                if lines.is_empty() {
                    return not_reported(answer, check);
                }
                lines.join("\n")
            }
        };
        Trial::Observed(Box::new(TrialResult { behaviour, output: self.output(answer), ..TrialResult::default() }))
    }

    /// What the suite said about the selected tests, or else the last lines of both streams.
    fn output(&self, answer: &Answer) -> Option<String> {
        let output = answer.output()?;
        let parts: Vec<&String> = match (self, answer.suite()) {
            (BisectTest::Check(_, check), Some(suite)) => {
                suite.select(check.as_str()).into_iter().map(|test| &test.message).collect()
            }
            _ => vec![&output.stdout, &output.stderr],
        };
        let tails = parts.iter().filter(|part| !part.trim().is_empty()).map(|part| text::tail(part, SHOWN_LINES));
        Some(tails.collect::<Vec<_>>().join("\n"))
    }
}

fn not_reported(answer: &Answer, check: &Pattern) -> Trial {
    let ended = answer.output().is_some_and(|output| output.exit_status.is_some());
    match answer.suite().filter(|suite| ended && suite.unfinished.is_none()) {
        Some(suite) => Trial::NoSuchTest(unknown("test", check.as_str(), suite.tests.iter().map(|test| &test.name))),
        None => Trial::Skipped(format!("the probe did not get as far as `{}`", check.as_str())),
    }
}

impl BisectOptions {
    /// What asks for the same search again, between any ends.
    pub fn flags(&self) -> String {
        let follow = self.follow.iter().map(|follow| follow.flags() + " ");
        format!("{} {}{}", self.spec.flags(), String::from_iter(follow), self.test.flags())
    }

    /// A followed fault may well be a known one, and all others are passed over anyway.
    pub(super) fn guest(&self) -> GuestSpec {
        let mut spec = self.spec.clone();
        if self.follow.is_some() {
            (spec.cell.settings.known_faults, spec.options.known_faults) = Default::default();
        }
        spec
    }

    pub(super) fn inputs(&self, store: &Store) -> Option<Inputs> {
        let asked = format!("{} --repeat {}", self.flags(), self.repeat);
        match &self.test {
            BisectTest::Command(command) => Inputs::of(store, &self.spec, &asked, Some(command)),
            BisectTest::Probe(probe) | BisectTest::Check(probe, _) => {
                let reading = if let Probe::User(own) = probe {
                    let redactions = Vec::from_iter(own.redactions.iter().map(|(from, to)| (from.as_str(), to)));
                    json!([redactions, own.timeout, own.tests.map(|dialect| dialect.to_string())])
                } else {
                    json!(check_digests(probe))
                };
                Inputs::of(store, &probe.guest(&self.spec), &format!("{asked} {reading}"), probe.command())
            }
        }
    }

    /// Tests a kernel `repeat` times, or until that is of no use, and counts the `boots`.
    pub(super) fn trial(
        &self,
        store: &Store,
        source: &Source,
        bad_end: Option<&BadEnd>,
        boots: &mut u32,
    ) -> Result<Trial> {
        let mut spec = self.guest();
        spec.cell = spec.cell.on(source);
        if let Some(follow) = &self.follow {
            return follow.trial(store, spec, &self.test, bad_end, boots);
        }
        // A state pays off only from its second use.
        spec.options.cold |= self.repeat == 1;
        let mut once = || {
            *boots += 1;
            self.test.conclude(self.test.attempt(store, &spec)?)
        };
        let first = once()?;
        let Trial::Observed(earlier) = &first else { return Ok(first) };
        for _ in 1..self.repeat {
            match once()? {
                Trial::Observed(later) if later.behaviour == earlier.behaviour => {}
                Trial::Observed(later) => return Ok(Trial::Flaky(text::diff(&earlier.behaviour, &later.behaviour))),
                other => return Ok(other),
            }
        }
        Ok(first)
    }
}
