//! What the page's script draws when a cell or a finding is opened. `cell.js` has the types.

use std::path::Path;

use anyhow::Result;
use peakrig_peaks::Report;
use peakrig_peaks::observation::{Action, Step};
use serde_json::{Value, json};

use super::log;
use super::pool::Pool;
use crate::{details, words};
use peakrig_base::text::{head, plain};
use peakrig_model::answer::Answer;
use peakrig_model::explained::{ExplainedCheck, has_failed};
use peakrig_model::layout;
use peakrig_model::run::Record;

/// Further tests of a cell are shown with one line of their message.
const TESTS_IN_FULL: usize = 200;

/// Gives its number in the pool. The logs open at the first of `signatures`.
pub fn store(
    pool: &mut Pool<'_>,
    record: &Record,
    answer: Option<&Answer>,
    out: &Path,
    signatures: &[String],
) -> Result<usize> {
    let text = |text: &Option<String>| text.as_deref().map(|text| head(text, 2000));
    let mut shared =
        |text: Option<String>| text.filter(|text| !text.is_empty()).map(|text| pool.add(&text)).transpose();
    let mut cell = json!({
        "status": record.status,
        "green": record.is_green(),
        "verdict": record.verdict.filter(|_| !record.is_users()),
        "blessed": record.blessed,
        "hasLines": !record.traces.is_empty(),
        "headline": text(&record.headline),
        "release": text(&record.release),
        "changes": words::changes(record).iter().take(40).map(|it| plain(it)).collect::<Vec<_>>(),
        "notes": notes(record),
        "sides": sides(record),
        "dump": text(&record.dump),
        "retried": text(&record.retried),
        "reproduce": plain(&record.reproduce),
        "message": shared(text(&record.message))?,
        "diff": shared(text(&record.diff))?,
        "snapshot": shared(text(&record.snapshot))?,
        "kept": shared(details::kept_output(record, answer, 300))?,
    });
    let signatures = if signatures.is_empty() { &record.excused.known_faults } else { signatures };
    let excerpt = |name| log::excerpt(out, record, name, signatures);
    let kernel_log = (!record.is_green() || !signatures.is_empty()).then(|| excerpt(layout::KERNEL_LOG)).flatten();
    for (key, excerpt) in [("log", kernel_log), ("console", excerpt(layout::CONSOLE))] {
        cell[key] = excerpt.map(|excerpt| pool.add(&excerpt)).transpose()?.into();
    }
    cell["checks"] = record.checks.iter().map(|it| pool.add(&check(record, it))).collect::<Result<_>>()?;
    if let Some(suite) = answer.and_then(Answer::suite) {
        let is_known = details::known_failures(record);
        let mut failures = Vec::from_iter(suite.failures());
        failures.sort_by_cached_key(|test| is_known(test));
        let tests = failures.iter().enumerate().map(|(index, test)| {
            let message = head(&test.message, if index < TESTS_IN_FULL { 100 } else { 1 });
            json!({ "name": plain(&test.name), "message": message, "known": is_known(test) })
        });
        cell["tests"] = pool.add(&Vec::from_iter(tests))?.into();
    }
    if let Some(report) = answer.and_then(Answer::parity) {
        cell["parity"] = parity(pool, report)?;
    }
    pool.add(&cell)
}

fn check(record: &Record, check: &ExplainedCheck) -> Value {
    json!({
        "title": plain(&details::title(record, check)),
        "known": record.is_green() || !details::checks(record).any(|it| it.id == check.id),
        "facts": Vec::from_iter(details::facts(check).map(|(label, text)| (label, plain(text)))),
        "steps": Vec::from_iter(check.steps.iter().map(|step| (plain(&step.text), step.state))),
        "commands": Vec::from_iter(check.commands.iter().map(|line| plain(line))),
    })
}

/// What does not count against the cell.
fn notes(record: &Record) -> Vec<String> {
    let changes = record.rig_changes.iter().map(|it| format!("peakrig has {} the check {}", it.kind, it.check));
    record.excused.lines().chain(changes).map(|line| plain(&line)).collect()
}

/// The headings of a diff's two sides.
fn sides(record: &Record) -> [String; 2] {
    let before = match &record.compared_with {
        Some(older) => format!("Before: the snapshot of {older}"),
        None => "Before: the stored snapshot".to_owned(),
    };
    let on = record.release.as_ref().map(|release| format!(", on {release}")).unwrap_or_default();
    [before, format!("After: this run{on}")].map(|text| plain(&text))
}

/// The steps' words are the same in many cells, and only their numbers are not. A run has a million of
/// them, so they are rows and not maps.
fn parity(pool: &mut Pool<'_>, report: &Report) -> Result<Value> {
    let steps = &report.observation.steps;
    let reading = |step: &Step| step.value().filter(|_| step.action == Action::Read);
    let words = steps.iter().map(|step| {
        let garbled = step.bytes.as_ref().filter(|_| step.action == Action::Read && step.value().is_none());
        json!([
            step.under_test,
            step.check,
            plain(&step.describe()),
            step.descriptor.filter(|_| step.file == step.under_test),
            garbled.map(|bytes| format!("{bytes:?}")),
            step.result().map(|result| plain(&result)),
            step.expected.map(|expected| expected.to_string()),
            has_failed(report, step),
        ])
    });
    let reasons =
        report.reasons.iter().map(|reason| plain(&format!("{}: {} {}", reason.code, reason.detail, reason.fix)));
    let expected = report.observation.expected_values();
    let numbers =
        steps.iter().zip(expected).map(|(step, expected)| [step.usage[step.under_test], reading(step), expected]);
    Ok(json!({
        "reasons": reasons.collect::<Vec<_>>(),
        "checks": pool.add(&report.checks)?,
        "words": pool.add(&words.collect::<Vec<_>>())?,
        "numbers": numbers.collect::<Vec<_>>(),
    }))
}
