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
enum Judgement {
    Pass,
    Fail(String),
    /// The workload was not in the state that the check needs.
    Unsound(Cause, String),
}

type Judgements = BTreeMap<(CheckId, File), Judgement>;

/// Judges an observation. A stored report's `observation` can be judged again.
pub fn judge(mut observation: Observation) -> Report {
    let mut reasons = crate::doctor::reasons(&observation.environment);
    let mut judgements = find(&mut observation);
    let killed = observation.oom_kills.is_some_and(|kills| kills.rise() > 0);
    if killed {
        judgements.clear();
        reasons.push(Reason::new(
            Cause::OomKilled,
            "The OOM killer ended the workload.",
            "Raise memory.max on the cgroup and its ancestors, or free memory.",
        ));
    }

    let checks = CheckId::ALL
        .map(|id| Check { id, core: id.is_core(), outcome: Pair::from_fn(|file| outcome(&judgements, id, file)) })
        .to_vec();
    let mut deviations = Vec::new();
    for check in &checks {
        let count = |outcome: Outcome| -> usize {
            File::BOTH.iter().filter(|file| check.outcome[**file] == Some(outcome)).count()
        };
        if count(Outcome::Fail) > 0 && (check.core || count(Outcome::Pass) > 0) {
            reasons.push(failure(&judgements, check));
        } else if count(Outcome::Fail) == 2 {
            deviations.push(check.id);
        }
    }

    for ((id, file), judgement) in &judgements {
        if let Judgement::Unsound(cause, detail) = judgement
            && is_founded(&judgements, *id, *file)
        {
            reasons.push(unsound(*cause, format!("{id} on {file}: {detail}.")));
        }
    }
    let complete = checks.iter().all(|check| check.outcome.memory.is_some() && check.outcome.swap.is_some());
    if !killed && (!observation.workload_errors.is_empty() || (reasons.is_empty() && !complete)) {
        let detail = format!("Not every check ran to its end. {}", observation.workload_errors.join(" "));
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
fn find(observation: &mut Observation) -> Judgements {
    let mut judgements = Judgements::new();
    let Some(scale) = observation.environment.scale() else {
        return judgements;
    };
    for file in File::BOTH {
        let mut levels = Levels::new(scale, file);
        for id in CheckId::in_running_order() {
            let steps: Vec<&mut Step> =
                observation.steps.iter_mut().filter(|step| (step.check, step.under_test) == (id, file)).collect();
            let judgement = walk(&mut levels, id, steps);
            let judged = observation.environment.is_writable(file) || !id.writes();
            judgements.extend(judgement.filter(|_| judged).map(|judgement| ((id, file), judgement)));
        }
    }
    judgements
}

/// The first thing that went wrong decides. A check that was cut off before that has no judgement.
fn walk(levels: &mut Levels, id: CheckId, steps: Vec<&mut Step>) -> Option<Judgement> {
    let protocol = id.protocol();
    let whole = steps.len() == protocol.len();
    let mut first = None;
    levels.begin_check();
    for (op, step) in protocol.into_iter().zip(steps) {
        let sound = levels.advance(op, step);
        step.expected = op.expected();
        step.relation = levels.relate(op, step);
        let wrong = match step.expected {
            Some(expected) => step.relation != Some(expected),
            None => matches!(op, Op::Open(..) | Op::Dup { .. }) && step.errno.is_some(),
        };
        let judgement = match sound {
            Err((cause, detail)) => Some(Judgement::Unsound(cause, detail)),
            Ok(()) => wrong.then(|| Judgement::Fail(complaint(step))),
        };
        first = first.or(judgement);
    }
    first.or(whole.then_some(Judgement::Pass))
}

fn complaint(step: &Step) -> String {
    let expected = step.expected.unwrap_or(Relation::Accepted);
    let found = step.result().unwrap_or_else(|| "not tried".to_owned());
    let value = step.value().map(|value| format!(" ({value})")).unwrap_or_default();
    format!("{}: expected \"{expected}\", found \"{found}\"{value}", step.describe())
}

/// Whether every check that this one builds on passed. `independence` reads both files.
fn is_founded(judgements: &Judgements, id: CheckId, file: File) -> bool {
    let files: &[File] = if id == CheckId::Independence { &File::BOTH } else { &[file] };
    files.iter().all(|file| id.builds_on().iter().all(|base| outcome(judgements, *base, *file) == Some(Outcome::Pass)))
}

fn outcome(judgements: &Judgements, id: CheckId, file: File) -> Option<Outcome> {
    match judgements.get(&(id, file)).filter(|_| is_founded(judgements, id, file))? {
        Judgement::Pass => Some(Outcome::Pass),
        Judgement::Fail(_) => Some(Outcome::Fail),
        Judgement::Unsound(..) => None,
    }
}

fn failure(judgements: &Judgements, check: &Check) -> Reason {
    let details: Vec<String> = File::BOTH
        .into_iter()
        .filter(|file| check.outcome[*file] == Some(Outcome::Fail))
        .filter_map(|file| match judgements.get(&(check.id, file))? {
            Judgement::Fail(detail) => Some(format!("On {file}, {detail}.")),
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
    let fix = match cause {
        Cause::NoSwapOut => {
            "Check that swap has free space, and memory.swap.max on the ancestors outside this cgroup namespace."
        }
        _ => "Probe again when nothing else limits or reclaims this cgroup's memory.",
    };
    Reason::new(cause, detail, fix)
}
