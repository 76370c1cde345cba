//! What is done with a stored run: bisecting its findings, and blessing its snapshots.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::bisect::{self, BisectOptions, BisectTest, Follow};
use super::definition::Definition;
use super::project::Project;
use super::snapshots::{Measured, Snapshots};
use peakrig_base::{progress, text};
use peakrig_downloads::store::Store;
use peakrig_model::bisection::Bisection;
use peakrig_model::definition::unrecorded_digests;
use peakrig_model::fault::known;
use peakrig_model::outcome::OutcomeKind;
use peakrig_model::run::{Finding, FindingKind, Record, Run, Status};
use peakrig_model::spec::{GuestOptions, GuestSpec};

/// Bisects each change of behaviour once, from the last release that matched.
pub fn bisect_all(project: &Project, store: &Store, run: &mut Run, options: &GuestOptions) {
    for index in 0..run.findings.len() {
        let finding = &run.findings[index];
        if finding.kind <= FindingKind::Drift && finding.bisection.is_none() {
            progress::note(format!("bisecting: {}", finding.title()));
            let result = bisect_one(project, store, run, finding, options);
            run.findings[index].not_bisected = result.as_ref().err().map(|error| format!("{error:#}"));
            run.findings[index].bisection = result.ok();
        }
    }
}

fn bisect_one(
    project: &Project,
    store: &Store,
    run: &Run,
    finding: &Finding,
    options: &GuestOptions,
) -> Result<Bisection> {
    let (record, old, new) = finding
        .records(run)
        .filter_map(|(_, record)| Some((record, record.last_matched.as_ref()?, record.source.as_ref()?)))
        .find(|(_, old, new)| old != new)
        .with_context(|| why_not_the_kernel(finding.records(run).map(|(_, record)| record)))?;
    let cell =
        project.cell(&format!("{new}/{}", record.kernel_and_set_up().1))?.context("the cell's id is malformed")?;
    let probe = project.matrix.probe(&record.probe)?.clone();
    project.check(&probe)?;
    let search = BisectOptions {
        spec: GuestSpec::new(&cell, options),
        test: BisectTest::Probe(probe),
        follow: finding.signature(run).map(|signature| Follow {
            fault: known::escape(signature),
            confidence: Follow::CONFIDENCE,
            max_runs: Follow::MAX_RUNS,
        }),
        repeat: 1,
        all: false,
        restart: false,
    };
    bisect::releases::run(store, &search, &project.source(old)?, &project.source(new)?, false)
}

/// For cells that no other release than their own is known to have matched on.
fn why_not_the_kernel<'a>(mut records: impl Iterator<Item = &'a Record>) -> String {
    let Some(record) = records.find(|record| record.last_matched.is_some() || record.last_matched_definition.is_some())
    else {
        return "no release is known to have matched the snapshot; --previous names a run that may tell".to_owned();
    };
    let is_edited =
        record.last_matched_definition.as_ref().zip(record.definition.as_ref()).map(|(old, new)| old != new);
    match (record.source.as_ref().filter(|_| record.source == record.last_matched), is_edited) {
        (Some(source), Some(true)) => format!(
            "the kernel is the same as when the snapshot last matched ({source}), and the probe's files, command or settings are not"
        ),
        (Some(source), _) => format!(
            "the kernel is the same as when the snapshot last matched ({source}), so the cause is elsewhere: \
             in the files that the probe uses, in the guest's options, or in chance"
        ),
        (None, Some(true)) => {
            "the probe's files, command or settings have changed since the snapshot last matched".to_owned()
        }
        (None, _) => "the kernel is not a release of an archive, so there are no others to try".to_owned(),
    }
}

/// Refuses if [`bless`] would lose someone's file.
pub fn claim_snapshots(project: &Project, run: &Run) -> Result<()> {
    let snapshots = Snapshots::beside(project);
    run.cells.iter().filter(|it| it.can_be_blessed()).try_for_each(|it| snapshots.claim(&it.snapshot_name).map(drop))
}

/// Stores the drifted and new snapshots, but for those that someone has changed since the run.
pub fn bless(project: &Project, run: &Run) -> Result<()> {
    let (snapshots, mut definitions) = (Snapshots::beside(project), BTreeMap::new());
    for record in run.cells.iter().filter(|record| record.can_be_blessed()) {
        let (name, Some(measured), Some(answer)) = (&record.snapshot_name, &record.snapshot, record.answer()?) else {
            continue;
        };
        let Ok(probe) = project.matrix.probe(&record.probe) else {
            progress::note(format!("{name}.snap is left as it is, since the matrix no longer has its probe"));
            continue;
        };
        let now = definitions.entry(&record.probe).or_insert_with(|| Definition::of(project, probe));
        // A snapshot is stored with the digests of the checks that gave it.
        let checks = match &record.definition {
            _ if now.checks.is_empty() => now.checks.clone(),
            None => unrecorded_digests(&record.probe),
            Some(digest) if *digest == now.digest => now.checks.clone(),
            Some(_) => {
                progress::note(format!(
                    "{name}.snap is left as it is, since this peakrig has other checks than the run's"
                ));
                continue;
            }
        };
        // The diff and the measured text together say what the run had found stored.
        let is_as_it_was =
            match snapshots.baseline(name, &Measured { probe, checks: &checks, answer: &answer, text: measured })? {
                None => record.status == Status::New && !record.blessed,
                Some(baseline) if baseline.text == *measured => true,
                Some(baseline) => {
                    let diff = text::diff(&baseline.text, measured);
                    record.status == Status::Drift && !record.blessed && record.diff == Some(diff)
                }
            };
        let expected = project.matrix.expected(&record.id, &record.probe);
        if !is_as_it_was {
            progress::note(format!("{name}.snap has changed since the run, and is left as it is"));
        } else if record.outcome == Some(OutcomeKind::NotStarted) && expected.is_empty() {
            progress::note(format!("{name}.snap is left as it is, since the probe's program did not start"));
        } else if expected.iter().any(|verdict| record.verdict != Some(*verdict))
            || project.matrix.broken_checks(&record.id, &record.probe, measured).is_some()
        {
            progress::note(format!("{name}.snap is left as it is, since the run's verdict breaks an `expect`"));
        } else {
            snapshots.bless(name, measured, &checks)?;
            progress::note(format!("stored {name}.snap"));
        }
    }
    Ok(())
}
