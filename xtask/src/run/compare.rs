//! From a measurement to a status, by `expect` and the stored snapshot.

use anyhow::Result;
use peakrig_report::reason::Verdict;
use peakrig_report::text::list;

use super::measure::{Measured, Outcome};
use super::record::{Record, Status};
use super::snapshots::Snapshots;
use crate::kernel::{Kernel, Source};
use crate::matrix::{Cell, Task};
use crate::probes::{Answer, Probe};
use crate::vm::Options;
use crate::{Rig, output};

/// Takes everything from `measured` but its console.
pub fn record(rig: &Rig, task: &Task, kernel: Option<&Kernel>, options: &Options, measured: Measured) -> Record {
    let source: Option<String> = kernel.and_then(|kernel| kernel.exact_source.clone());
    let mut record: Record = Record {
        id: task.cell.to_string(),
        probe: task.probe.name().to_owned(),
        status: Status::Error,
        headline: None,
        release: kernel.map(|kernel| kernel.release.clone()),
        last_matched: rig
            .project
            .pins
            .kernels
            .kernels
            .get(&task.cell.source.to_string())
            .and_then(|pin| pin.previous.clone()),
        snapshot_name: task.snapshot_name(),
        snapshot: None,
        diff: None,
        compared_with: None,
        blessed: false,
        message: None,
        retried: measured.retried,
        reproduce: reproduce(task, source.as_deref(), options),
        timings: measured.timings,
        report: None,
        source,
    };
    match measured.outcome {
        Outcome::Error(message) => record.message = Some(message),
        Outcome::KernelFault(message) => (record.status, record.message) = (Status::KernelFault, Some(message)),
        Outcome::Answer(answer) => {
            if let Err(error) = compare(rig, task, &answer, &mut record) {
                record.message = Some(format!("{error:#}"));
            }
            record.report = Some(answer);
        }
    }
    record
}

fn compare(rig: &Rig, task: &Task, answer: &Answer, record: &mut Record) -> Result<()> {
    record.headline = match answer {
        Answer::Parity(report) => Some(report.headline()),
        Answer::Surface(_) => None,
        Answer::Command(output) => {
            Some(output.exit_status.map_or("timed out".to_owned(), |status| format!("exit {status}")))
        }
    };
    let verdict: Option<Verdict> =
        answer.report().filter(|_| matches!(task.probe, Probe::Parity)).map(|report| report.verdict);
    let expected: Vec<Verdict> = rig.project.matrix.expected(&record.id);
    if verdict == Some(Verdict::Inconclusive) && !expected.contains(&Verdict::Inconclusive) {
        let details: Vec<&str> =
            answer.report().iter().flat_map(|report| &report.reasons).map(|reason| reason.detail.as_str()).collect();
        anyhow::bail!("inconclusive, and no `expect` says so. {}", details.join(" "));
    }

    let snapshots: Snapshots = Snapshots::of(&rig.project);
    let measured: &String = record.snapshot.insert(task.probe.snapshot(answer));
    record.status = match snapshots.read(&record.snapshot_name)? {
        Some(stored) if stored == *measured => Status::Match,
        Some(stored) => {
            record.diff = Some(output::diff(&stored, measured));
            Status::Drift
        }
        None => {
            if let Some((name, older)) = predecessor(rig, task, record.release.as_deref(), &snapshots) {
                (record.diff, record.compared_with) = (Some(output::diff(&older, measured)), Some(name));
            }
            Status::New
        }
    };
    if record.status == Status::Match {
        record.last_matched.clone_from(&record.source);
    }
    if let Some(verdict) = verdict.filter(|verdict| expected.iter().any(|expected| expected != verdict)) {
        (record.status, record.message) =
            (Status::Unexpected, Some(format!("`expect` says {}, and the verdict is {verdict}", list(&expected))));
    }
    Ok(())
}

/// The newest kernel that is no newer than `release` and has a snapshot of the same set-up.
fn predecessor(rig: &Rig, task: &Task, release: Option<&str>, snapshots: &Snapshots) -> Option<(String, String)> {
    let series: crate::kernel::Series = crate::kernel::Series::of(release?);
    let older = |(_, source): &&(&String, &Source)| -> bool {
        rig.project.version(source).is_some_and(|version| crate::kernel::Series::of(&version.to_string()) <= series)
    };
    rig.project.kernels_by_age().iter().rev().filter(older).find_map(|(name, _)| {
        let twin: Task =
            Task { cell: Cell { kernel: (*name).clone(), ..task.cell.clone() }, probe: task.probe.clone() };
        Some(((*name).clone(), snapshots.read(&twin.snapshot_name()).ok()??))
    })
}

fn reproduce(task: &Task, exact_source: Option<&str>, options: &Options) -> String {
    // A floating kernel may have moved on by the time that someone runs this.
    let kernel: &str = exact_source.filter(|_| !task.cell.source.can_be_pinned()).unwrap_or(&task.cell.kernel);
    let probe: String =
        if matches!(task.probe, Probe::Parity) { String::new() } else { format!(" --probe {}", task.probe.name()) };
    format!(
        "{} probe --kernel {} {}{probe}{}",
        output::program(),
        shell_words::quote(kernel),
        task.cell.set_up_flags(),
        options.flags()
    )
}
