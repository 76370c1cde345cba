//! From an anomaly to a finding: shows that it comes again, shrinks it, and tries its check in fresh guests.

use anyhow::Result;
use peakrig_language::Verdict;
use peakrig_language::explore::Effect;

use super::anomaly::Anomaly;
use super::causes::Causes;
use super::guest::Pace;
use super::sequence::Sequence;
use super::shrink::{renamed, shrink};
use super::state::text_of;
use super::tester::{Tested, Tester};
use super::{Interrupted, Limits};
use crate::probe::ask::{self, ProbeOptions};
use peakrig_base::files;
use peakrig_downloads::store::Store;
use peakrig_model::family::{ChecksFamily, ChecksOrigin};
use peakrig_model::outcome::Outcome;
use peakrig_model::probe::Probe;
use peakrig_model::spec::GuestSpec;

/// How often a finding's check runs on each kernel, each time in a fresh guest.
const CONFIRMATIONS: usize = 3;

/// A program with an anomaly that nothing known explains.
#[derive(Clone)]
pub struct Candidate {
    pub sequence: Sequence,
    pub anomaly: Anomaly,
    /// For a fault: its kernel's index, and the other programs that may have caused it.
    pub fault: Option<(usize, Vec<Sequence>)>,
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

impl Candidate {
    pub fn symptom(&self) -> String {
        self.anomaly.symptom(&self.sequence)
    }

    pub fn shrink(&self, tester: &mut Tester<'_>, causes: &Causes, limits: &Limits) -> Result<Result<Shrunk, Noise>> {
        let symptom = self.symptom();
        let mut attempt = |sequence: &Sequence, pace: Pace| -> Result<Option<Shrunk>> {
            anyhow::ensure!(!limits.is_interrupted(), Interrupted);
            let tested = match &self.fault {
                Some((kernel, _)) => tester.faults_of(*kernel, sequence)?,
                None => tester.test(sequence, pace, Some(self.anomaly.oracle))?,
            };
            let anomaly = causes.sift(sequence, &tested.anomalies, Some(&symptom)).new.cloned();
            Ok(anomaly.map(|anomaly| Shrunk { sequence: sequence.first(anomaly.after), anomaly, tested }))
        };
        let suspects = self.fault.iter().flat_map(|(_, suspects)| suspects.iter().rev());
        let own = self.sequence.first(self.anomaly.after);
        let mut again = [&own].into_iter().chain(suspects).map(|sequence| attempt(sequence, Pace::Quick));
        let Some(first) = again.find_map(Result::transpose).transpose()? else { return Ok(Err(Noise::Once)) };

        // Most steps that were refused or left out have no part in it.
        let is_done = |effect: &Effect| effect.result.as_ref().and_then(text_of).is_some();
        let counts = |index: &usize| {
            index + 1 == first.sequence.actions.len()
                || first.tested.effects.iter().any(|effects| effects.get(index + 1).is_none_or(is_done))
        };
        let taken = (0..first.sequence.actions.len()).filter(counts).map(|index| first.sequence.actions[index].clone());
        let start =
            attempt(&first.sequence.with(taken).tidied(), Pace::Quick)?.map_or(first.sequence, |it| it.sequence);
        let is_whole = !start.names_an_unmade_cgroup();
        let small = shrink(start, |sequence| match is_whole && sequence.names_an_unmade_cgroup() {
            true => Ok(None),
            false => attempt(sequence, Pace::Quick).map(|shrunk| shrunk.map(|it| it.anomaly.after)),
        })?;
        Ok(attempt(&renamed(&small), Pace::Careful)?.ok_or(Noise::Race))
    }
}

/// Runs a finding's file as a user would, and says whether every run `meets` the expectation.
pub fn confirm(store: &Store, spec: &GuestSpec, text: &str, meets: impl Fn(&Outcome) -> bool) -> Result<bool> {
    let dir = files::private_temp_dir()?;
    let path = dir.path().join("finding.checks");
    files::replace(&path, text)?;
    let probe = Probe::Family(ChecksFamily::own("finding", ChecksOrigin::Flag(vec![path])));
    Ok((0..CONFIRMATIONS).all(|_| meets(&ask::measure(store, spec, &probe, ProbeOptions::default()).0)))
}

/// The check's verdict, even if the kernel has logged a fault too.
pub fn verdict(outcome: &Outcome) -> Option<Verdict> {
    match outcome {
        Outcome::Ended(answer) | Outcome::KernelFault { answer: Some(answer), .. } => Some(answer.verdict()),
        _ => None,
    }
}
