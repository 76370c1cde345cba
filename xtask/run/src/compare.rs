//! From an outcome to a status, by `expect` and the stored snapshot.

use peakrig_peaks::reason::Verdict;
use peakrig_peaks::text::list;

use super::definition::Definition;
use super::explained;
use super::project::Project;
use super::snapshots::{Baseline, Measured, Snapshots};
use peakrig_base::spool::Spooled;
use peakrig_base::text;
use peakrig_downloads::store::Kernel;
use peakrig_model::answer::Answer;
use peakrig_model::arch::Arch;
use peakrig_model::cell::Cell;
use peakrig_model::family::{Family, Parity};
use peakrig_model::outcome::{Outcome, OutcomeKind};
use peakrig_model::probe::{Probe, Task};
use peakrig_model::release::Series;
use peakrig_model::run::{Record, Status};
use peakrig_model::snapshot::Snapshot;
use peakrig_model::source::Source;
use peakrig_model::spec::{GuestOptions, GuestSpec};

pub fn record(
    project: &Project,
    snapshots: &Snapshots,
    task: &Task,
    definition: &Definition,
    kernel: Option<&Kernel>,
    options: &GuestOptions,
    outcome: Outcome,
) -> Record {
    let source = kernel.and_then(|kernel| kernel.exact_source.clone());
    let pin = project.pins.kernels.kernels.get(&task.cell.source.to_string());
    let mut record = Record {
        id: task.cell.to_string(),
        probe: task.probe.name().to_owned(),
        status: Status::Error,
        outcome: Some(outcome.kind()),
        verdict: None,
        exit_status: None,
        deviations: Vec::new(),
        signatures: outcome.signatures(),
        traces: outcome.faults().iter().filter_map(|fault| Some((fault.signature(), fault.source.clone()?))).collect(),
        dump: None,
        excused: Default::default(),
        headline: None,
        release: kernel.and_then(|kernel| release(kernel, &outcome)),
        last_matched: pin.and_then(|pin| pin.previous.clone()),
        definition: Some(definition.digest.clone()),
        last_matched_definition: None,
        snapshot_name: task.snapshot_name(),
        snapshot: None,
        diff: None,
        compared_with: None,
        rig_changes: Vec::new(),
        checks: Vec::new(),
        blessed: false,
        message: outcome.explanation(),
        retried: None,
        reproduce: reproduce(project, task, source.as_deref(), options),
        timings: Vec::new(),
        report: None,
        source,
    };
    let expected = project.matrix.expected(&record.id, &record.probe);
    let counts = match outcome.kind() {
        OutcomeKind::Answer | OutcomeKind::TimedOut | OutcomeKind::NotHosted => true,
        OutcomeKind::Inconclusive => expected.contains(&Verdict::Inconclusive),
        OutcomeKind::NotStarted => expected.contains(&Verdict::Fail),
        OutcomeKind::KernelFault | OutcomeKind::RigError => false,
    };
    let explain = |record: &Record, answer: &Answer| {
        explained::checks(record, answer, Some(&task.probe), |name| project.command(name))
    };
    match outcome {
        Outcome::RigError(_) => {}
        Outcome::KernelFault { answer, .. } => {
            record.checks = answer.iter().flat_map(|answer| explain(&record, answer)).collect();
            (record.status, record.report) = (Status::KernelFault, answer.as_ref().map(Spooled::new));
        }
        Outcome::Ended(answer) => {
            record.headline = answer.headline();
            let text = answer.snapshot();
            let measured = Measured { probe: &task.probe, checks: &definition.checks, answer: &answer, text: &text };
            let broken_check = project.matrix.broken_checks(&record.id, &record.probe, &text);
            match snapshots.baseline(&record.snapshot_name, &measured) {
                Ok(Some(baseline)) if counts || baseline.excuses(&text) => {
                    compare(&measured, baseline, &expected, counts, &mut record);
                    record.snapshot = Some(text);
                }
                _ if !counts => {
                    if let (Probe::User(probe), Some(message)) = (&task.probe, &mut record.message) {
                        *message += &format!("\nThe command is: {}", probe.redact(&probe.command.line()));
                    }
                }
                Ok(_) => {
                    if let Some((name, older)) = predecessor(project, task, &record, &measured, snapshots) {
                        (record.diff, record.compared_with) = (Some(text::diff(&older, &text)), Some(name));
                    }
                    (record.message, record.snapshot) = (broken(&expected, &answer), Some(text));
                    record.status = if record.message.is_some() { Status::Unexpected } else { Status::New };
                }
                Err(error) => record.message = Some(format!("{error:#}")),
            }
            if broken_check.is_some() && record.snapshot.is_some() && record.status != Status::Unexpected {
                (record.status, record.message) = (Status::Unexpected, broken_check);
            }
            record.checks = explain(&record, &answer);
            record.report = Some(Spooled::new(&answer));
            record.summarise(Some(&answer));
        }
    }
    record
}

/// Sets the status of a cell that has a snapshot. `counts` is false for an answer that would be an error.
fn compare(measured: &Measured<'_>, baseline: Baseline, expected: &[Verdict], counts: bool, record: &mut Record) {
    let Measured { answer, text: measured, .. } = *measured;
    let held = |stored| expected.iter().all(|expected| Some(*expected) == stored);
    let is_excused = baseline.excuses(measured) && held(Snapshot::read(&baseline.stored).verdict);
    let complaint = broken(expected, answer).or(record.message.take().filter(|_| !counts));
    record.diff = (baseline.text != measured).then(|| text::diff(&baseline.text, measured));
    record.status = match (&complaint, &record.diff) {
        (Some(_), _) if !is_excused => Status::Unexpected,
        (_, Some(_)) => Status::Drift,
        (_, None) => Status::Match,
    };
    let cause =
        "This comes only from checks that peakrig has changed. The cell can be blessed once `expect` allows it:";
    record.message = complaint.map(|complaint| if is_excused { format!("{cause}\n{complaint}") } else { complaint });
    record.rig_changes = baseline.rig_changes;
    if record.diff.is_none() {
        (record.last_matched, record.last_matched_definition) = (record.source.clone(), record.definition.clone());
    }
}

/// The expectation that an answer breaks.
fn broken(expected: &[Verdict], answer: &Answer) -> Option<String> {
    let verdict = answer.verdict();
    expected.iter().any(|expected| *expected != verdict).then(|| {
        let reasons: String = answer.reasons().iter().map(|reason| format!("\n{reason}")).collect();
        format!("`expect` says {}, and the verdict is {verdict}{reasons}", list(expected))
    })
}

/// As `uname -r` prints it. Of a disk image, only a probe's report can tell.
fn release(kernel: &Kernel, outcome: &Outcome) -> Option<String> {
    match outcome {
        _ if kernel.disk.is_none() => Some(kernel.release.clone()),
        Outcome::Ended(Answer::Parity(report)) => report.observation.environment.kernel.clone(),
        Outcome::Ended(Answer::Cgroup(report)) => report.observation.kernel.clone(),
        Outcome::Ended(Answer::Surface(surface)) => surface.kernel.clone(),
        _ => None,
    }
}

/// The newest kernel that is no newer than the record's and has a snapshot of the same set-up. An x86-64 kernel
/// is never compared with an arm64 one.
fn predecessor(
    project: &Project,
    task: &Task,
    record: &Record,
    measured: &Measured<'_>,
    snapshots: &Snapshots,
) -> Option<(String, String)> {
    let series = Series::of(record.release.as_deref()?);
    let older = |(_, source): &&(&String, &Source)| -> bool {
        let is_comparable = source.arch() != Some(Arch::Arm64) || source.variant() <= task.cell.source.variant();
        is_comparable && project.version(source).is_some_and(|version| Series::of(&version.to_string()) <= series)
    };
    project.kernels_by_age().iter().rev().filter(older).find_map(|(name, _)| {
        let twin = Task { cell: Cell { kernel: (*name).clone(), ..task.cell.clone() }, probe: task.probe.clone() };
        let baseline = snapshots.baseline(&twin.snapshot_name(), measured).ok()??;
        Some(((*name).clone(), baseline.text))
    })
}

fn reproduce(project: &Project, task: &Task, exact_source: Option<&str>, options: &GuestOptions) -> String {
    // A floating kernel may have moved on by the time that someone runs this.
    let kernel = exact_source.filter(|_| !task.cell.source.can_be_pinned()).unwrap_or(&task.cell.kernel);
    let kernel = if project.matrix.kernels.contains_key(&task.cell.kernel) || exact_source == Some(kernel) {
        kernel
    } else {
        &task.cell.source.to_string()
    };
    let spec = GuestSpec::new(&task.cell, options);
    let spec = if project.matrix.kernels.contains_key(kernel) { spec } else { spec.with_settings_as_options() };
    let probe = if task.probe.name() == Parity.name() { String::new() } else { format!(" {}", task.probe.flags()) };
    format!("{} --kernel {} {}{probe}", project.command("probe"), shell_words::quote(kernel), spec.flags(),)
}
