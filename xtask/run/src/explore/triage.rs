//! From an anomaly to a finding: shows that it comes again, shrinks it, and tries its check in fresh guests.

use std::time::{Duration, Instant};

use anyhow::Result;
use peakrig_language::Verdict;

use super::anomaly::Anomaly;
use super::causes::Causes;
use super::finding::Evidence;
use super::guest::Pace;
use super::model::Model;
use super::sequence::Sequence;
use super::shrink::{guesses, renamed, shrink};
use super::tester::{Tested, Tester};
use super::{Interrupted, Limits};
use crate::probe::ask::{self, ProbeOptions};
use peakrig_base::{files, pool};
use peakrig_downloads::store::Store;
use peakrig_model::family::{ChecksFamily, ChecksOrigin};
use peakrig_model::outcome::Outcome;
use peakrig_model::probe::Probe;
use peakrig_model::spec::GuestSpec;

/// This long after the deadline, a program is taken as it is by then.
const LAST_SHRINKING: Duration = Duration::from_secs(30);
/// How often a shrunk program must show its anomaly in a guest that settles after every step.
const CAREFUL_RUNS: usize = 2;
/// How often a finding's check runs on each kernel, each time in a fresh guest.
const CONFIRMATIONS: usize = 2;

/// A program with an anomaly that nothing known explains.
#[derive(Clone)]
pub struct TriageCandidate {
    pub sequence: Sequence,
    pub anomaly: Anomaly,
}

pub struct Shrunk {
    pub sequence: Sequence,
    pub anomaly: Anomaly,
    pub tested: Tested,
}

/// Why an anomaly is no finding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Noise {
    /// It did not come again.
    Once,
    /// It came again, but not in a guest that is fresh or has settled.
    Race,
}

/// What a candidate has come to.
pub enum Triaged {
    Noise(Noise),
    /// It has the cause of an earlier finding.
    Known(Shrunk),
    New {
        shrunk: Shrunk,
        is_confirmed: bool,
    },
}

/// Where a finding's check is tried.
pub struct Confirmer<'a> {
    pub store: &'a Store,
    /// The guests as the user asked for them, in which a finding's check brings its own needs.
    pub plain: &'a [GuestSpec],
    /// How many CPUs the explored guests have.
    pub cpus: u8,
}

impl TriageCandidate {
    pub fn symptom(&self) -> String {
        self.anomaly.symptom(&self.sequence)
    }

    /// Candidates with one topic often have one cause, so they are triaged in turn.
    pub fn topic(&self) -> String {
        self.anomaly.area(&self.sequence)
    }

    pub fn triage(
        &self,
        tester: &mut Tester<'_>,
        confirmer: &Confirmer<'_>,
        causes: &Causes,
        limits: &Limits,
    ) -> Result<Triaged> {
        let began = Instant::now();
        let shrunk = match self.shrink(tester, causes, limits)? {
            Ok(shrunk) => shrunk,
            Err(noise) => return Ok(Triaged::Noise(noise)),
        };
        let (from, to) = (self.anomaly.after, shrunk.anomaly.after);
        tracing::debug!("shrinking `{}` from {from} to {to} steps took {:.1?}", self.symptom(), began.elapsed());
        if causes.cause_of(&shrunk.sequence, &shrunk.tested.anomalies, &shrunk.anomaly).is_some() {
            return Ok(Triaged::Known(shrunk));
        }
        let began = Instant::now();
        let is_confirmed = confirmer.confirm(&confirmer.evidence(&shrunk))?;
        tracing::debug!("confirming `{}` took {:.1?}", self.symptom(), began.elapsed());
        Ok(Triaged::New { shrunk, is_confirmed })
    }

    fn shrink(&self, tester: &mut Tester<'_>, causes: &Causes, limits: &Limits) -> Result<Result<Shrunk, Noise>> {
        let symptom = self.symptom();
        let mut attempt = |sequence: &Sequence, pace: Pace| -> Result<Option<Shrunk>> {
            anyhow::ensure!(!limits.is_interrupted(), Interrupted);
            let tested = match &self.anomaly.origin {
                Some(origin) if origin.taints && pace == Pace::Quick => {
                    tester.faults_of(origin.kernel, sequence, pace)?
                }
                Some(origin) => tester.faults_of(origin.kernel, sequence, Pace::Logged)?,
                None => tester.test(sequence, pace, Some(self.anomaly.oracle))?,
            };
            let anomaly = causes.sift(sequence, &tested.anomalies, Some(&symptom)).new.cloned();
            Ok(anomaly.map(|anomaly| Shrunk { sequence: sequence.first(anomaly.after), anomaly, tested }))
        };
        let suspects = self.anomaly.origin.iter().flat_map(|origin| origin.suspects.iter().rev());
        let own = self.sequence.first(self.anomaly.after);
        let mut again = [&own].into_iter().chain(suspects).map(|sequence| attempt(sequence, Pace::Quick));
        let Some(first) = again.find_map(Result::transpose).transpose()? else { return Ok(Err(Noise::Once)) };

        let guesses = guesses(&first.sequence, &first.tested.effects, &first.anomaly.area(&first.sequence));
        let mut guessed = guesses.iter().filter(|it| **it != first.sequence).map(|it| attempt(it, Pace::Quick));
        let start = guessed.find_map(Result::transpose).transpose()?.unwrap_or(first).sequence;

        // The model spares the runs of programs that cannot get as far as their last step.
        let gets_there = |it: &Sequence| Model::foresee(it).last() == Some(&true);
        let (is_whole, got_there) = (!start.names_an_unmade_cgroup(), gets_there(&start));
        let last = start.actions.last().map(|action| action.verb.clone());
        let small = shrink(start, |sequence| {
            let is_hopeless = limits.is_late_by(LAST_SHRINKING)
                || (is_whole && sequence.names_an_unmade_cgroup())
                || (got_there && sequence.actions.last().map(|it| &it.verb) == last.as_ref() && !gets_there(sequence));
            if is_hopeless { Ok(None) } else { attempt(sequence, Pace::Quick).map(|it| it.map(|it| it.anomaly.after)) }
        })?;
        let settled = (0..CAREFUL_RUNS).map(|_| attempt(&renamed(&small), Pace::Careful));
        Ok(settled.collect::<Result<Option<Vec<Shrunk>>>>()?.and_then(|mut runs| runs.pop()).ok_or(Noise::Race))
    }
}

impl Confirmer<'_> {
    pub fn evidence(&self, Shrunk { sequence, anomaly, tested }: &Shrunk) -> Evidence {
        Evidence {
            sequence: sequence.clone(),
            anomaly: anomaly.clone(),
            effects: tested.effects.clone(),
            kernels: self.guests_for(anomaly).iter().map(|spec| spec.cell.kernel.clone()).collect(),
            cpus: self.cpus,
        }
    }

    fn guests_for(&self, anomaly: &Anomaly) -> &[GuestSpec] {
        anomaly.origin.as_ref().map_or(self.plain, |origin| &self.plain[origin.kernel..=origin.kernel])
    }

    /// Runs a finding's file as a user would. It must fail on the last kernel, and pass on the one before.
    fn confirm(&self, evidence: &Evidence) -> Result<bool> {
        let dir = files::private_temp_dir()?;
        let path = dir.path().join("finding.checks");
        files::replace(&path, evidence.text("finding")?)?;
        let probe = Probe::Family(ChecksFamily::shared("finding", ChecksOrigin::Flag(vec![path])));
        let is_right = |spec: &GuestSpec, wanted: Verdict| {
            let outcome = ask::measure(self.store, spec, &probe, ProbeOptions::default()).0;
            match evidence.anomaly.is_fault() {
                true => outcome.signatures().contains(&evidence.anomaly.found),
                false => verdict(&outcome) == Some(wanted),
            }
        };
        let mut sides = self.guests_for(&evidence.anomaly).iter().rev().zip([Verdict::Fail, Verdict::Pass]);
        Ok(sides.all(|(spec, wanted)| {
            // A check that fails may first wait in vain for some seconds.
            pool::map(&[(); CONFIRMATIONS], CONFIRMATIONS, |()| is_right(spec, wanted)).into_iter().all(|it| it)
        }))
    }
}

/// The check's verdict, even if the kernel has logged a fault too.
fn verdict(outcome: &Outcome) -> Option<Verdict> {
    match outcome {
        Outcome::Ended(answer) | Outcome::KernelFault { answer: Some(answer), .. } => Some(answer.verdict()),
        _ => None,
    }
}
