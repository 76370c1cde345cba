//! From an observation to a report.

mod levels;

use std::collections::BTreeMap;

use crate::observation::{Observation, Step};
use crate::protocol::{CheckId, File, Op, Pair, Relation};
use crate::reason::{Cause, Code, Reason, Verdict};
use crate::report::{Check, LiveMeasurements, Outcome, Report, Schema};
use levels::Levels;

/// What one check's steps show, before the checks that it builds on are considered.
#[derive(Clone, Debug)]
enum Finding {
    Pass,
    Fail(String),
    /// The workload was not in the state that the check needs.
    Unsound(Cause, String),
}

type Findings = BTreeMap<(CheckId, File), Finding>;

/// Judges an observation. A stored report's `observation` can be judged again.
pub fn judge(mut observation: Observation) -> Report {
    let mut reasons: Vec<Reason> = crate::doctor::reasons(&observation.environment);
    let mut findings: Findings = find(&mut observation);
    let killed: bool = observation.oom_kills.is_some_and(|kills| kills.rise() > 0);
    if killed {
        findings.clear();
        reasons.push(Reason::new(
            Cause::OomKilled,
            "The OOM killer ended the workload.",
            "Raise memory.max on the cgroup and its ancestors, or free memory.",
        ));
    }

    let checks: Vec<Check> = CheckId::ALL
        .map(|id| Check { id, core: id.is_core(), outcome: Pair::from_fn(|file| outcome(&findings, id, file)) })
        .to_vec();
    let mut deviations: Vec<CheckId> = Vec::new();
    for check in &checks {
        let count = |outcome: Outcome| -> usize {
            File::BOTH.iter().filter(|file| check.outcome[**file] == Some(outcome)).count()
        };
        if count(Outcome::Fail) > 0 && (check.core || count(Outcome::Pass) > 0) {
            reasons.push(failure(&findings, check));
        } else if count(Outcome::Fail) == 2 {
            deviations.push(check.id);
        }
    }

    for ((id, file), finding) in &findings {
        if let Finding::Unsound(cause, detail) = finding
            && is_founded(&findings, *id, *file)
        {
            reasons.push(unsound(*cause, format!("{id} on {file}: {detail}.")));
        }
    }
    let complete: bool = checks.iter().all(|check| check.outcome.memory.is_some() && check.outcome.swap.is_some());
    if !killed && (!observation.workload_errors.is_empty() || (reasons.is_empty() && !complete)) {
        let detail: String = format!("Not every check ran to its end. {}", observation.workload_errors.join(" "));
        reasons.push(unsound(Cause::NotQuiescent, detail.trim_end().to_owned()));
    }
    reasons.sort_by_key(|reason| reason.code);
    reasons.dedup_by_key(|reason| reason.code);

    Report {
        schema: Schema::first("peakrig-report"),
        verdict: reasons.iter().map(|reason| reason.code.verdict()).min().unwrap_or(Verdict::Pass),
        reasons,
        checks,
        deviations,
        live_measurements: LiveMeasurements::from_steps(&observation.steps),
        swap_backend: observation.swap_evidence.as_ref().and_then(|evidence| evidence.backend()),
        criteria: crate::criteria::hash(),
        observation,
    }
}

/// Walks each file's steps beside the protocols, and writes each step's relation into it.
fn find(observation: &mut Observation) -> Findings {
    let mut findings: Findings = Findings::new();
    let Some(scale) = observation.environment.scale() else {
        return findings;
    };
    for file in File::BOTH {
        let mut levels: Levels = Levels::new(scale, file);
        for id in CheckId::in_running_order() {
            let steps: Vec<&mut Step> =
                observation.steps.iter_mut().filter(|step| (step.check, step.under_test) == (id, file)).collect();
            let finding: Option<Finding> = walk(&mut levels, id, steps);
            let judged: bool = observation.environment.is_writable(file) || !id.writes();
            findings.extend(finding.filter(|_| judged).map(|finding| ((id, file), finding)));
        }
    }
    findings
}

/// The first thing that went wrong decides. A check that was cut off before that has no finding.
fn walk(levels: &mut Levels, id: CheckId, steps: Vec<&mut Step>) -> Option<Finding> {
    let protocol: Vec<Op> = id.protocol();
    let whole: bool = steps.len() == protocol.len();
    let mut first: Option<Finding> = None;
    levels.begin_check();
    for (op, step) in protocol.into_iter().zip(steps) {
        let sound: Result<(), (Cause, String)> = levels.advance(op, step);
        step.expected = op.expected();
        step.relation = levels.relate(op, step);
        let wrong: bool = match step.expected {
            Some(expected) => step.relation != Some(expected),
            None => matches!(op, Op::Open(..) | Op::Dup { .. }) && step.errno.is_some(),
        };
        let finding: Option<Finding> = match sound {
            Err((cause, detail)) => Some(Finding::Unsound(cause, detail)),
            Ok(()) => wrong.then(|| Finding::Fail(complaint(step))),
        };
        first = first.or(finding);
    }
    first.or(whole.then_some(Finding::Pass))
}

fn complaint(step: &Step) -> String {
    let expected: Relation = step.expected.unwrap_or(Relation::Accepted);
    let found: String = step.result().unwrap_or_else(|| "not tried".to_owned());
    let value: String = step.value().map(|value| format!(" ({value})")).unwrap_or_default();
    format!("{}: expected \"{expected}\", found \"{found}\"{value}", step.describe())
}

/// Whether every check that this one builds on passed. `independence` reads both files.
fn is_founded(findings: &Findings, id: CheckId, file: File) -> bool {
    let files: &[File] = if id == CheckId::Independence { &File::BOTH } else { &[file] };
    files.iter().all(|file| id.builds_on().iter().all(|base| outcome(findings, *base, *file) == Some(Outcome::Pass)))
}

fn outcome(findings: &Findings, id: CheckId, file: File) -> Option<Outcome> {
    match findings.get(&(id, file)).filter(|_| is_founded(findings, id, file))? {
        Finding::Pass => Some(Outcome::Pass),
        Finding::Fail(_) => Some(Outcome::Fail),
        Finding::Unsound(..) => None,
    }
}

fn failure(findings: &Findings, check: &Check) -> Reason {
    let details: Vec<String> = File::BOTH
        .into_iter()
        .filter(|file| check.outcome[*file] == Some(Outcome::Fail))
        .filter_map(|file| match findings.get(&(check.id, file))? {
            Finding::Fail(detail) => Some(format!("On {file}, {detail}.")),
            _ => None,
        })
        .collect();
    Reason::new(
        Code::Check(check.id),
        details.join(" "),
        "This is the kernel's behaviour. `peakrig bisect` finds the release or commit that brought it.",
    )
}

fn unsound(cause: Cause, detail: String) -> Reason {
    let fix: &str = match cause {
        Cause::NoSwapOut => {
            "Check that swap has free space, and memory.swap.max on the ancestors outside this cgroup namespace."
        }
        _ => "Probe again when nothing else limits or reclaims this cgroup's memory.",
    };
    Reason::new(cause, detail, fix)
}
