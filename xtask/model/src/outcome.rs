//! The one typed outcome of a cell. Statuses, findings, JUnit and bisection are all derived from it.

use indexmap::IndexSet;
use peakrig_peaks::reason::Cause;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::answer::Answer;
use super::error::RigError;
use super::fault::{Fault, describe};
use peakrig_base::text::tail;

#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    /// The kernel's log has only known faults, and the guest still answers.
    Ended(Answer),
    /// The log shows faults that are not known, whatever else happened. `answer` is as far as the probe got.
    KernelFault {
        faults: Vec<Fault>,
        answer: Option<Answer>,
    },
    RigError(RigError),
}

/// What came of a probe in a cell.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "CellOutcome")]
pub enum OutcomeKind {
    /// The probe ended, and the kernel's log is clean.
    Answer,
    /// A built-in probe could not decide.
    Inconclusive,
    /// A user's probe ran out of time, the guest still answers, and the log is clean.
    TimedOut,
    /// The kernel cannot host the set-up, so nothing ran.
    NotHosted,
    /// A user's probe gave 126 or 127.
    NotStarted,
    /// The log shows a fault that is not known, whatever else happened.
    KernelFault,
    /// The rig failed, a built-in probe ran out of time, or the guest stopped answering.
    RigError,
}

impl OutcomeKind {
    pub fn of(answer: &Answer) -> OutcomeKind {
        let reasons = answer.parity().into_iter().flat_map(|report| &report.reasons);
        match answer.output() {
            Some(output) if output.exit_status.is_none() => OutcomeKind::TimedOut,
            Some(output) if output.did_not_start() => OutcomeKind::NotStarted,
            _ if reasons.map(|reason| reason.code).eq([Cause::KernelLacksFeature.into()]) => OutcomeKind::NotHosted,
            _ if answer.is_undecided() => OutcomeKind::Inconclusive,
            _ => OutcomeKind::Answer,
        }
    }
}

impl Outcome {
    pub fn kind(&self) -> OutcomeKind {
        match self {
            Outcome::Ended(answer) => OutcomeKind::of(answer),
            Outcome::KernelFault { .. } => OutcomeKind::KernelFault,
            Outcome::RigError(_) => OutcomeKind::RigError,
        }
    }

    pub fn faults(&self) -> &[Fault] {
        if let Outcome::KernelFault { faults, .. } = self { faults } else { &[] }
    }

    pub fn faults_mut(&mut self) -> &mut [Fault] {
        if let Outcome::KernelFault { faults, .. } = self { faults } else { &mut [] }
    }

    /// Each different fault's signature, in the order of the log.
    pub fn signatures(&self) -> Vec<String> {
        self.faults().iter().map(Fault::signature).collect::<IndexSet<_>>().into_iter().collect()
    }

    /// Why this is not simply a probe's answer. Of a fault, the first line is a signature.
    pub fn explanation(&self) -> Option<String> {
        match (self, self.kind()) {
            (Outcome::KernelFault { faults, .. }, _) => Some(describe(faults)),
            (Outcome::RigError(error), _) => Some(error.message.clone()),
            (Outcome::Ended(Answer::Command(output)), OutcomeKind::NotStarted) => {
                let said = tail(output.stderr.trim(), 5);
                Some(format!("the program did not start ({}): {said}", output.headline()))
            }
            (Outcome::Ended(answer), OutcomeKind::Inconclusive) => {
                Some(format!("inconclusive, and no `expect` says so. {}", answer.reasons().join(" ")))
            }
            (Outcome::Ended(answer), OutcomeKind::NotHosted) => {
                Some(format!("the kernel cannot host the cell: {}", answer.reasons().join(" ")))
            }
            (Outcome::Ended(_), _) => None,
        }
    }
}
