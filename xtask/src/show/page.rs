//! `index.html`: one file that needs nothing else.
//!
//! The grid and the findings are HTML. Each cell's details travel as JSON, and the page's script
//! builds them from text nodes when the cell is opened.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;
use minijinja::value::Serde;
use minijinja::{Environment, context};
use peakrig_report::observation::{Action, Step};
use serde_json::{Value, json};

use super::grid::{Grid, details, deviations, label, totals};
use crate::base::text::{head, plain, tail};
use crate::campaign::folder;
use crate::model::answer::Answer;
use crate::model::run::{Finding, Record, Run};
use crate::model::suite::TestResult;

pub fn write(run: &Run, out: &Path, to: &mut dyn Write) -> Result<()> {
    let mut grid = Grid::of(run);
    grid.rows.sort_by_cached_key(|_, row| row.values().map(|index| run.cells[*index].status).min());
    let square = |index: &usize| -> Value {
        let record = &run.cells[*index];
        json!({ "index": index, "task": plain(&record.task()), "label": plain(&label(record)), "status": record.status, "green": record.is_green() })
    };
    let rows: Vec<Value> = grid.rows.iter().map(|(name, row)| json!({ "name": plain(name), "squares": grid.kernels.iter().map(|kernel| row.get(kernel).map(square)).collect::<Vec<_>>() })).collect();
    let finding = |finding: &Finding| -> Value {
        let cells: Vec<Value> =
            finding.records(run).map(|(index, record)| json!({ "index": index, "id": plain(&record.id) })).collect();
        json!({ "title": plain(&finding.title()), "behaviour": finding.is_behaviour(), "cells": cells, "details": details(finding, run, 40) })
    };

    let mut templates: Environment<'_> = Environment::new();
    templates.add_template("page.html", include_str!("page/page.html"))?;
    let page = templates.get_template("page.html")?.render(context! {
        totals => totals(run),
        started => plain(&run.started),
        criteria => plain(&run.criteria),
        deviations => deviations(run),
        kernels => Serde(grid.kernels.iter().map(|name| plain(name)).collect::<Vec<String>>()),
        rows => Serde(rows),
        findings => Serde(run.findings.iter().map(finding).collect::<Vec<Value>>()),
        suites => Serde(suites(run, &grid)),
        missing => Serde(&run.missing),
        orphans => Serde(&run.orphans),
        style => include_str!("page/page.css"),
    })?;
    writeln!(to, "{page}")?;
    for (index, record) in run.cells.iter().enumerate() {
        // With no `<` left in it, nothing in the JSON can end the element.
        writeln!(
            to,
            "<script type=\"application/json\" id=\"data-{index}\">{}</script>",
            cell(record, out).to_string().replace('<', "\\u003c")
        )?;
    }
    Ok(writeln!(to, "<script>\n{}</script>", include_str!("page/page.js"))?)
}

/// For each row of the grid that has single tests: those against the kernels, the ones that differ or fail first.
fn suites(run: &Run, grid: &Grid<'_>) -> Vec<Value> {
    let table = |(name, row): (&String, &IndexMap<&str, usize>)| {
        let mut tests: BTreeMap<&str, Vec<Option<TestResult>>> = BTreeMap::new();
        for (column, index) in row.values().enumerate() {
            for test in run.cells[*index].report.iter().filter_map(Answer::suite).flat_map(|suite| &suite.tests) {
                tests.entry(&test.name).or_insert_with(|| vec![None; row.len()])[column] = Some(test.result);
            }
        }
        let mut tests: Vec<_> = tests.into_iter().map(|(name, results)| (plain(name), results)).collect();
        tests.sort_by_key(|(_, results)| {
            results.iter().all(|result| *result == results[0] && *result != Some(TestResult::Fail))
        });
        let kernels: Vec<_> = row.keys().map(|name| plain(name)).collect();
        (!tests.is_empty()).then(|| json!({ "name": plain(name), "kernels": kernels, "tests": tests }))
    };
    grid.rows.iter().filter_map(table).collect()
}

fn cell(record: &Record, out: &Path) -> Value {
    let text = |text: &Option<String>| -> Option<String> { text.as_deref().map(|text| head(text, 2000)) };
    let report = record.report.as_ref().and_then(Answer::parity);
    let reasons: Option<Vec<String>> = report.map(|report| {
        report
            .reasons
            .iter()
            .map(|reason| plain(&format!("{}: {} {}", reason.code, reason.detail, reason.fix)))
            .collect()
    });
    json!({
        "task": plain(&record.task()),
        "status": record.status,
        "headline": text(&record.headline),
        "release": text(&record.release),
        "message": text(&record.message),
        "retried": text(&record.retried),
        "diff": text(&record.diff),
        "snapshot": text(&record.snapshot),
        "reproduce": plain(&record.reproduce),
        "console": tail(&folder::log(out, record, folder::CONSOLE), 300),
        "log": tail(&folder::log(out, record, folder::KERNEL_LOG), if record.is_green() { 0 } else { 300 }),
        "reasons": reasons,
        "checks": report.map(|report| &report.checks),
        "steps": report.map(|report| report.observation.steps.iter().map(step).collect::<Vec<Value>>()),
    })
}

/// A row and not a map, since a run has tens of thousands of them. `page.js` names the columns.
fn step(step: &Step) -> Value {
    let is_read = step.action == Action::Read;
    let charted = step.value().filter(|_| is_read && step.file == step.under_test);
    json!([
        step.under_test,
        step.check,
        plain(&step.describe()),
        step.bytes.as_ref().filter(|_| is_read).map(|bytes| format!("{bytes:?}")),
        step.result(),
        step.expected.filter(|expected| step.relation != Some(*expected)).map(|expected| expected.to_string()),
        step.usage[step.under_test],
        charted.and(step.descriptor),
        charted,
    ])
}
