//! Turns an observation into a report.

use std::collections::{BTreeMap, BTreeSet};

use super::script::{Check, Role, Step, Variables};
use super::{CheckOutcome, Error, Observation, Obstacle, Outcome, Reading, Reason, Report, StepResult};
use super::{SwitchedOff, Trace, Why};
use crate::Schema;
use crate::Verdict;

/// It is an error if the observation was made with other steps.
pub fn judge_by(checks: &[Check], observation: Observation) -> Result<Report, Error> {
    let checks = if observation.obstacle.is_some() { &[] } else { checks };
    if !checks.iter().map(|check| &check.id).eq(observation.traces.iter().map(|trace| &trace.check)) {
        return Err(Error(format!("the observation holds other checks than this version of {}", observation.family)));
    }
    let (mut outcomes, mut steps) = (Vec::new(), Vec::new());
    for (check, trace) in checks.iter().zip(&observation.traces) {
        let (results, stop) =
            replay(check, trace, &observation.variables).map_err(|error| Error(format!("{}: {error}", check.id)))?;
        let stop = stop.map(|obstacle| by_switch(check, trace, &observation.switched_off, obstacle));
        let decision = decide(&results, stop, trace);
        if decision.is_ok() {
            steps.extend(results);
        }
        outcomes.push(CheckOutcome { id: check.id.clone(), outcome: decision.clone().ok(), reason: decision.err() });
    }
    Ok(sum_up(observation, outcomes, steps))
}

/// The results of the judged and observed steps, and what stopped the check before its end.
fn replay(check: &Check, trace: &Trace, host: &Variables) -> Result<(Vec<StepResult>, Option<Obstacle>), String> {
    let mut variables = host.clone();
    let mut results = Vec::new();
    let mut repeats = BTreeMap::new();
    let mut records = trace.records.iter();
    for step in &check.steps {
        let Some(record) = records.next() else {
            let obstacle = trace.obstacle.clone().ok_or_else(|| format!("`{}` has no record", step.text))?;
            return Ok((results, Some(obstacle)));
        };
        if record.step != step.text {
            return Err(format!("the observation has `{}` where this version has `{}`", record.step, step.text));
        }
        if matches!(step.role, Role::Judged | Role::Observed) {
            let count = repeats.entry(&step.text).and_modify(|count| *count += 1).or_insert(1);
            results.push(result_of(check, step, *count, &record.reading, &variables));
        }
        if let Some(obstacle) = step.obstacle(&record.reading, &variables) {
            return Ok((results, Some(Obstacle { code: cause(obstacle.code, &record.reading), ..obstacle })));
        }
        step.remember(&record.reading, &mut variables);
    }
    match records.next() {
        Some(extra) => Err(format!("this version has no step `{}`", extra.step)),
        None => Ok((results, trace.obstacle.clone())),
    }
}

/// A set-up step that the kernel was built without would be refused on every run, so it is not inconclusive.
fn cause(code: Why, reading: &Reading) -> Why {
    match (code, reading) {
        (Why::SetUpRefused, Reading::Errno(errno)) if errno == "ENOSYS" => Why::AbsentSyscall,
        (Why::SetUpRefused, Reading::Errno(errno)) if errno == "EAFNOSUPPORT" => Why::LacksFeature,
        _ => code,
    }
}

/// Names the switch, if what a check found to be missing is only switched off.
fn by_switch(check: &Check, trace: &Trace, switched_off: &[SwitchedOff], obstacle: Obstacle) -> Obstacle {
    // A step that the probe could not carry out has no record.
    let step = check.steps.get(trace.records.len() - usize::from(trace.obstacle.is_none()));
    let path = step.into_iter().flat_map(|step| &step.words).find(|word| word.contains(['.', '/']));
    let path = path.map_or("", String::as_str);
    let is_its_file = |feature: &str| match feature {
        "psi" => path.contains("pressure"),
        "pressure" => path.ends_with(".pressure"),
        _ => {
            !path.ends_with(".pressure")
                && path.rsplit('/').next().and_then(|name| name.split('.').next()) == Some(feature)
        }
    };
    let explains = |off: &&SwitchedOff| match obstacle.code {
        Why::AbsentController | Why::ControllerWithheld => obstacle.detail == off.feature,
        Why::AbsentFile | Why::LacksFeature => is_its_file(&off.feature),
        _ => false,
    };
    switched_off.iter().find(explains).map(|off| Obstacle::new(Why::SwitchedOff, off.to_string())).unwrap_or(obstacle)
}

fn result_of(check: &Check, step: &Step, count: u32, reading: &Reading, variables: &Variables) -> StepResult {
    let plainly = || without_particulars(check, step, reading, variables);
    let (held, result) = match step.expectation.as_ref().map(|expected| expected.compare(reading, variables)) {
        Some(Ok(side)) => (true, side.to_owned()),
        Some(Err(relation)) => (false, relation.unwrap_or_else(plainly)),
        None => (false, plainly()),
    };
    let judged = step.role == Role::Judged;
    StepResult {
        check: check.id.clone(),
        step: if count == 1 { step.text.clone() } else { format!("{} #{count}", step.text) },
        result,
        expected: step.expectation.as_ref().filter(|_| judged).map(ToString::to_string),
        outcome: match (judged, held) {
            (false, _) => Outcome::Observed,
            (true, true) => Outcome::Pass,
            (true, false) => Outcome::Fail,
        },
    }
}

/// A reading in which what differs from run to run has its variable's name.
fn without_particulars(check: &Check, step: &Step, reading: &Reading, variables: &Variables) -> String {
    let mut value = match reading {
        Reading::Errno(errno) => return errno.clone(),
        Reading::Value(value) if step.newborn().is_some() || (value.is_empty() && !step.reads()) => return "ok".into(),
        Reading::Value(value) => value.clone(),
    };
    if step.verb == "read" && [".procs", ".threads"].iter().any(|name| step.text.contains(name)) {
        let name_of = |id: &str| {
            let mut names = check.steps.iter().filter_map(Step::newborn);
            let known = names.find(|name| variables.get(*name).is_some_and(|known| known == id));
            known.map_or_else(|| if id == "0" { id } else { "PID" }.to_owned(), |name| format!("${name}"))
        };
        let mut names: Vec<String> = value.lines().map(name_of).collect();
        names.sort();
        value = names.join(" ");
    }
    for name in ["top", "path", "scratch", "dev"] {
        if let Some(text) = variables.get(name) {
            value = value.replace(text, &format!("${name}"));
        }
    }
    if let Some(workspace) = variables.get("top").and_then(|top| top.rsplit('/').nth(1)) {
        value = value.replace(workspace, "WORKSPACE");
    }
    let bare = |letter: char| letter.is_ascii_graphic() && letter != '"';
    if !value.is_empty() && value.chars().all(bare) { value } else { format!("{value:?}") }
}

fn decide(results: &[StepResult], stop: Option<Obstacle>, trace: &Trace) -> Result<Outcome, Obstacle> {
    let any = |outcome| results.iter().any(|result| result.outcome == outcome);
    let decision = match stop {
        Some(obstacle) if obstacle.code == Why::HostLimit => return Err(obstacle),
        _ if any(Outcome::Fail) => Ok(Outcome::Fail),
        Some(obstacle) if obstacle.code.verdict() != Verdict::Inconclusive => return Err(obstacle),
        Some(obstacle) => Err(obstacle),
        None if any(Outcome::Pass) => return Ok(Outcome::Pass),
        None => Ok(Outcome::Observed),
    };
    trace.limit_hit.as_ref().map_or(decision, |limit| Err(Obstacle::new(Why::HostLimit, limit)))
}

fn sum_up(observation: Observation, checks: Vec<CheckOutcome>, steps: Vec<StepResult>) -> Report {
    let mut failures: Vec<Reason> =
        steps.iter().filter_map(|step| Some(Reason { code: step.check.clone(), detail: step.complaint()? })).collect();
    failures.dedup_by(|next, first| next.code == first.code);
    let obstacles: BTreeSet<&Obstacle> =
        checks.iter().filter_map(|check| check.reason.as_ref()).chain(&observation.obstacle).collect();
    let behind = |verdict| -> Vec<Reason> {
        let causes = obstacles.iter().filter(|obstacle| obstacle.code.verdict() == verdict);
        causes.map(|obstacle| Reason { code: obstacle.code.to_string(), detail: obstacle.detail.clone() }).collect()
    };
    let undecided: Vec<Reason> = checks.iter().filter_map(CheckOutcome::undecided).collect();
    let (verdict, reasons) = if !failures.is_empty() {
        (Verdict::Fail, failures)
    } else if !undecided.is_empty() {
        (Verdict::Inconclusive, undecided)
    } else if checks.iter().any(|check| check.outcome.is_some()) {
        (Verdict::Pass, Vec::new())
    } else if behind(Verdict::Unsupported).is_empty() && !obstacles.is_empty() {
        (Verdict::Blocked, behind(Verdict::Blocked))
    } else {
        (Verdict::Unsupported, behind(Verdict::Unsupported))
    };
    let family = observation.family.clone();
    Report { schema: Schema::first("peakrig-family"), family, verdict, reasons, checks, steps, observation }
}
