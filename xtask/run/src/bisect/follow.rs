//! Tests a kernel for one fault, which may show only in some runs, and passes over all others.

use std::collections::BTreeSet;

use anyhow::Result;

use super::attempt::{KernelAttempt, fault_lines};
use super::flaky::Sample;
use super::trial::{BisectTest, Trial, TrialResult};
use peakrig_base::progress;
use peakrig_downloads::store::Store;
use peakrig_model::fault::{Fault, known};
use peakrig_model::outcome::Outcome;
use peakrig_model::spec::GuestSpec;

/// A kernel is skipped once other faults have spoilt so many runs in a row.
const MOST_SPOILT: u32 = 8;

/// The fault that a bisection follows.
#[derive(Clone)]
pub struct Follow {
    /// A signature, or a glob over signatures.
    pub fault: String,
    /// In percent.
    pub confidence: f64,
    /// An end is taken to lack the fault after so many runs in a row without it.
    pub max_runs: u32,
}

/// What the end that has the fault showed.
#[derive(Clone)]
pub struct BadEnd {
    pub sample: Sample,
    pub runs_for_good: u32,
    pub fault: Fault,
}

impl Follow {
    pub const CONFIDENCE: f64 = 99.0;
    pub const MAX_RUNS: u32 = 100;

    pub fn flags(&self) -> String {
        let Follow { fault, confidence, max_runs } = self;
        format!("--fault {} --confidence {confidence} --max-runs {max_runs}", shell_words::quote(fault))
    }

    /// Until there is a `bad_end`, this kernel may be it.
    pub(super) fn trial(
        &self,
        store: &Store,
        mut spec: GuestSpec,
        test: &BisectTest,
        bad_end: Option<&BadEnd>,
        boots: &mut u32,
    ) -> Result<Trial> {
        let cold = spec.options.cold;
        let (mut fault, mut passed_over) = (None, BTreeSet::new());
        // An error is what stands in place of this kernel's result.
        let mut run = |cold| -> Result<bool, Result<Trial>> {
            spec.options.cold = cold;
            for _ in 0..MOST_SPOILT {
                *boots += 1;
                let attempt = test.attempt(store, &spec).map_err(Err)?;
                let (followed, others): (Vec<&Fault>, Vec<&Fault>) = (attempt.outcome.faults().iter())
                    .partition(|fault| fault.signature() == self.fault || known::matches(&self.fault, fault));
                for signature in others.iter().map(|fault| fault.signature()) {
                    if passed_over.insert(signature.clone()) {
                        progress::note(format!("  passing over: {signature}"));
                    }
                }
                if let Some(found) = followed.first() {
                    fault.get_or_insert_with(|| (*found).clone());
                    return Ok(true);
                }
                match without_faults(attempt, bad_end).map(|attempt| test.conclude(attempt)) {
                    Some(Ok(Trial::Observed(_))) => return Ok(false),
                    Some(untestable) => return Err(untestable),
                    None => {}
                }
            }
            let others = Vec::from_iter(passed_over.iter().cloned()).join("; ");
            Err(Ok(Trial::Skipped(format!("other faults kept the test from showing this one: {others}"))))
        };
        let sample = match bad_end {
            Some(end) => Sample::take(1, end.runs_for_good, end.sample.cold, &mut run),
            None => Sample::rate(self.max_runs, cold, &mut run),
        };
        let sample = match sample {
            Ok(sample) => sample,
            Err(instead) => return instead,
        };
        let behaviour =
            fault.as_ref().map_or("no such fault".to_owned(), |_| fault_lines(std::slice::from_ref(&self.fault)));
        Ok(Trial::Observed(Box::new(TrialResult { behaviour, fault, sample: Some(sample), passed_over, output: None })))
    }
}

/// The attempt as if its faults had not been; `None` if they may have hidden the followed one.
fn without_faults(mut attempt: KernelAttempt, bad_end: Option<&BadEnd>) -> Option<KernelAttempt> {
    if attempt.is_lockdep_off && bad_end.is_some_and(|end| end.fault.kind.is_lockdeps()) {
        return None;
    }
    if let Outcome::KernelFault { faults, answer } = attempt.outcome {
        attempt.outcome = Outcome::Ended(answer.filter(|_| !faults.iter().any(Fault::is_fatal))?);
    }
    Some(attempt)
}
