//! The stored form of a family's result, and its texts.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{Observation, Obstacle};
use crate::Schema;
use crate::Verdict;
use crate::list;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FamilyReport")]
pub struct Report {
    pub schema: Schema,
    pub family: String,
    pub verdict: Verdict,
    /// Why the verdict is not `pass`.
    pub reasons: Vec<Reason>,
    pub checks: Vec<CheckOutcome>,
    /// The judged and observed steps of the checks that have an outcome.
    pub steps: Vec<StepResult>,
    pub observation: Observation,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FamilyReason")]
pub struct Reason {
    /// The id of a check that failed, or the code of an obstacle.
    pub code: String,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CheckOutcome {
    pub id: String,
    pub outcome: Option<Outcome>,
    /// Why the outcome is null.
    pub reason: Option<Obstacle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[schemars(rename = "FamilyOutcome")]
pub enum Outcome {
    Pass,
    Fail,
    /// The documentation is silent, so only a snapshot judges.
    Observed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepResult {
    pub check: String,
    /// Unique in its check: a repeat ends in ` #2`, ` #3` and so on.
    pub step: String,
    /// What happened, without pids, times or amounts.
    pub result: String,
    /// Null for a step that is only observed.
    pub expected: Option<String>,
    pub outcome: Outcome,
}

impl StepResult {
    pub(crate) fn complaint(&self) -> Option<String> {
        let expected = self.expected.as_ref().filter(|_| self.outcome == Outcome::Fail)?;
        Some(format!("{} => {}, expected {expected}", self.step, self.result))
    }
}

impl CheckOutcome {
    /// Why the check is null, if that reason may pass.
    pub(crate) fn undecided(&self) -> Option<Reason> {
        let reason = self.reason.as_ref().filter(|reason| reason.code.verdict() == Verdict::Inconclusive)?;
        Some(Reason { code: reason.code.to_string(), detail: format!("{}: {}.", self.id, reason.detail) })
    }

    fn line(&self) -> String {
        match (self.outcome, &self.reason) {
            (Some(outcome), _) => format!("{}: {outcome}", self.id),
            (None, Some(reason)) => format!("{}: null ({reason})", self.id),
            (None, None) => format!("{}: null", self.id),
        }
    }
}

fn first_few(names: &[&str]) -> String {
    match names.split_at_checked(4) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", list(first), rest.len()),
        _ => list(names),
    }
}

impl Report {
    /// Whether a check is null for a reason that may pass. The verdict hides that if another one failed.
    pub fn is_undecided(&self) -> bool {
        self.checks.iter().any(|check| check.undecided().is_some())
    }

    /// Why the cell did not pass. Undecided checks make it inconclusive whatever failed, so they displace the failures.
    pub fn explanations(&self) -> Vec<String> {
        let undecided: Vec<Reason> = self.checks.iter().filter_map(CheckOutcome::undecided).collect();
        let reasons = if undecided.is_empty() { &self.reasons } else { &undecided };
        reasons.iter().map(|reason| reason.detail.clone()).collect()
    }

    /// Behaviour without numbers. Each line stands alone in a diff.
    pub fn snapshot(&self) -> String {
        let mut lines = vec![format!("verdict: {}", self.verdict)];
        lines.extend(self.observation.obstacle.iter().map(|obstacle| format!("reasons: [{}]", obstacle.code)));
        lines.extend(self.checks.iter().flat_map(|check| self.lines_of(check)));
        lines.join("\n")
    }

    /// One check's lines of the snapshot, or `None` if the report has no such check.
    pub fn snapshot_of(&self, id: &str) -> Option<String> {
        Some(self.lines_of(self.checks.iter().find(|check| check.id == id)?).join("\n"))
    }

    fn steps_of(&self, check: &CheckOutcome) -> impl Iterator<Item = &StepResult> {
        self.steps.iter().filter(move |step| step.check == check.id)
    }

    fn lines_of(&self, check: &CheckOutcome) -> Vec<String> {
        let steps = self.steps_of(check).map(|step| format!("{}: {} => {}", check.id, step.step, step.result));
        std::iter::once(check.line()).chain(steps).collect()
    }

    /// The verdict with its first reasons, on one line.
    pub fn headline(&self) -> String {
        let mut codes: Vec<&str> = self.reasons.iter().map(|reason| reason.code.as_str()).collect();
        let mut seen = BTreeSet::new();
        codes.retain(|code| seen.insert(*code));
        if codes.is_empty() { self.verdict.to_string() } else { format!("{}: {}", self.verdict, first_few(&codes)) }
    }

    /// For people: the counts, and every check that failed, and why others were not measured.
    pub fn text(&self) -> String {
        let mut lines = vec![format!("{}: {}", self.family, self.headline())];
        if let Some(obstacle) = &self.observation.obstacle {
            lines.push(format!("  {}", obstacle.detail));
            return lines.join("\n");
        }
        let with = |outcome| self.checks.iter().filter(move |check| check.outcome == outcome);
        let [pass, fail, observed, null] =
            [Some(Outcome::Pass), Some(Outcome::Fail), Some(Outcome::Observed), None].map(|kind| with(kind).count());
        lines.push(format!("  {pass} pass, {fail} fail, {observed} observed, {null} not measured"));
        lines.extend(self.observation.switched_off.iter().map(|off| format!("  switched off: {off}")));
        for check in with(Some(Outcome::Fail)) {
            lines.push(format!("  {}", check.line()));
            lines.extend(self.steps_of(check).filter_map(StepResult::complaint).map(|line| format!("    {line}")));
        }
        let mut unmeasured: BTreeMap<&Obstacle, Vec<&str>> = BTreeMap::new();
        for (reason, id) in self.checks.iter().filter_map(|check| Some((check.reason.as_ref()?, &check.id))) {
            unmeasured.entry(reason).or_default().push(id);
        }
        lines.extend(unmeasured.iter().map(|(reason, ids)| format!("  not measured ({reason}): {}", first_few(ids))));
        lines.join("\n")
    }

    pub fn exit_code(&self) -> u8 {
        match self.verdict {
            Verdict::Pass => 0,
            Verdict::Fail => 1,
            Verdict::Unsupported | Verdict::Blocked | Verdict::Inconclusive => 3,
        }
    }
}
