//! The morning after: many cells with one diff are one finding.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{Record, Run, Status};
use crate::bisect::{self, Bisection, Question, Test};
use crate::matrix::Cell;
use crate::vm::{Extras, Options};
use crate::{Rig, cache, progress};

/// In the order in which they are shown. The last two say nothing about a kernel's behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Kind {
    KernelFault,
    Unexpected,
    Drift,
    New,
    /// The kernel can no longer host a set-up that it could.
    LostCoverage,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The same for the same change in any run.
    pub fingerprint: String,
    pub kind: Kind,
    pub probe: String,
    /// Ids. The first cell stands for all of them.
    pub cells: Vec<String>,
    /// Whether the previous run had it; null if none was given.
    pub already_seen: Option<bool>,
    pub bisection: Option<Bisection>,
    pub not_bisected: Option<String>,
}

impl Finding {
    pub fn example<'a>(&self, run: &'a Run) -> Option<&'a Record> {
        run.cells.iter().find(|record| record.probe == self.probe && self.cells.first() == Some(&record.id))
    }

    pub fn is_behaviour(&self) -> bool {
        self.kind < Kind::LostCoverage
    }

    pub fn title(&self) -> String {
        let seen: &str =
            self.already_seen.map_or("", |seen| if seen { " (already seen)" } else { " (first seen in this run)" });
        format!(
            "{} in {} {} of {}{seen}",
            self.kind,
            self.cells.len(),
            if self.cells.len() == 1 { "cell" } else { "cells" },
            self.probe
        )
    }
}

pub fn group(records: &[Record]) -> Vec<Finding> {
    let mut findings: IndexMap<String, Finding> = IndexMap::new();
    for record in records {
        let changes: Vec<&str> =
            record.diff.iter().flat_map(|diff| diff.lines()).filter(|line| line.starts_with(['+', '-'])).collect();
        let kind: Kind = match record.status {
            Status::Match => continue,
            Status::Error => Kind::Error,
            Status::KernelFault => Kind::KernelFault,
            Status::New => Kind::New,
            _ if changes.contains(&"+reasons: [kernel-lacks-feature]") => Kind::LostCoverage,
            Status::Unexpected => Kind::Unexpected,
            Status::Drift => Kind::Drift,
        };
        // Addresses, times and process ids differ between occurrences of one fault.
        let gist: String = record
            .message
            .iter()
            .flat_map(|message| message.lines().next())
            .flat_map(str::split_whitespace)
            .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
            .collect();
        let fingerprint: String =
            cache::digest(format!("{kind} {} {changes:?} {gist}", record.probe).as_bytes())[..12].to_owned();
        let blank: Finding = Finding {
            fingerprint: fingerprint.clone(),
            kind,
            probe: record.probe.clone(),
            cells: Vec::new(),
            already_seen: None,
            bisection: None,
            not_bisected: None,
        };
        findings.entry(fingerprint).or_insert(blank).cells.push(record.id.clone());
    }
    findings.sort_by(|_, a, _, b| a.kind.cmp(&b.kind));
    findings.into_values().collect()
}

/// Marks what the previous run already had, and takes over what it knew.
pub fn follow(run: &mut Run, previous: &Run) {
    let matched: BTreeMap<String, &String> =
        previous.cells.iter().filter_map(|record| Some((record.task(), record.last_matched.as_ref()?))).collect();
    for record in run.cells.iter_mut().filter(|record| record.status != Status::Match) {
        record.last_matched =
            matched.get(&record.task()).map(|source| (*source).clone()).or(record.last_matched.take());
    }
    for finding in &mut run.findings {
        let earlier: Option<&Finding> =
            previous.findings.iter().find(|earlier| earlier.fingerprint == finding.fingerprint);
        finding.already_seen = Some(earlier.is_some());
        finding.bisection = finding
            .bisection
            .take()
            .or(earlier.and_then(|earlier| earlier.bisection.clone()).filter(|found| found.exit_code() == 0));
    }
}

/// Bisects each change of behaviour once, from the last release that matched.
pub fn bisect_all(rig: &Rig, run: &mut Run, options: &Options) {
    for index in 0..run.findings.len() {
        let finding: &Finding = &run.findings[index];
        if finding.kind <= Kind::Drift && finding.bisection.is_none() {
            progress::note(format!("bisecting: {}", finding.title()));
            let result: Result<Bisection> = bisect_one(rig, run, finding, options);
            run.findings[index].not_bisected = result.as_ref().err().map(|error| format!("{error:#}"));
            run.findings[index].bisection = result.ok();
        }
    }
}

fn bisect_one(rig: &Rig, run: &Run, finding: &Finding, options: &Options) -> Result<Bisection> {
    let members = run.cells.iter().filter(|record| record.probe == finding.probe && finding.cells.contains(&record.id));
    let mut moved = members
        .filter_map(|record| Some((record, record.last_matched.as_ref()?, record.source.as_ref()?)))
        .filter(|(_, old, new)| old != new);
    let (record, old, new): (&Record, &String, &String) =
        moved.next().context("no other release is known to have matched the snapshot")?;
    let cell: Cell = Cell::parse(&format!("{new}/{}", record.kernel_and_set_up().1), &rig.project)?
        .context("the cell's id is malformed")?;
    let test: Test = Test::Probe(rig.project.matrix.probe(&record.probe)?.clone());
    let question: Question = Question {
        cell,
        test,
        options: options.clone(),
        extras: Extras::default(),
        repeat: 1,
        all: false,
        restart: false,
    };
    bisect::releases::run(rig, &question, &rig.project.source(old)?, &rig.project.source(new)?, false)
}
