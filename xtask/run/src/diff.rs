//! How two cells differ, as measured or as their snapshots have it, and how two stored runs do.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use crate::bisect::attempt::{KernelAttempt, fault_lines};
use crate::project::Project;
use crate::snapshots::Snapshots;
use peakrig_base::input::{bad_input, unknown};
use peakrig_base::{pool, text};
use peakrig_downloads::store::Store;
use peakrig_model::answer::Answer;
use peakrig_model::cell::Cell;
use peakrig_model::family::Scope;
use peakrig_model::matrix::select::Pattern;
use peakrig_model::outcome::{Outcome, OutcomeKind};
use peakrig_model::probe::{Probe, Task};
use peakrig_model::run::{Record, Run, Status};
use peakrig_model::snapshot::{Form, Snapshot};
use peakrig_model::spec::{GuestOptions, GuestSpec};
use peakrig_model::upgrade::{self, Pair, SideResult, Upgrade};

/// Each option's value on either side; null where it is not set.
type ConfigChanges = BTreeMap<String, [Option<String>; 2]>;

#[derive(Default, Serialize)]
pub struct Difference {
    /// The exact releases; null for stored runs, which may have several.
    pub releases: Option<[String; 2]>,
    /// The probes that were compared.
    pub probes: BTreeSet<String>,
    /// A diff for each snapshot that differs, by probe, or by cell and probe.
    pub behaviour: BTreeMap<String, String>,
    /// What says nothing of a kernel's behaviour on some side, and why.
    pub untested: BTreeMap<String, String>,
    #[serde(flatten)]
    pub upgrade: Upgrade,
    /// Null unless both configs are known.
    pub config: Option<ConfigChanges>,
}

impl Difference {
    pub fn exit_code(&self) -> u8 {
        if self.untested.is_empty() { u8::from(!self.behaviour.is_empty()) } else { 3 }
    }
}

/// One probe on both sides.
#[derive(Default)]
struct DiffRow {
    probe: String,
    sides: [DiffSide; 2],
    command: Option<String>,
}

#[derive(Clone, Default)]
struct DiffSide {
    release: String,
    found: Option<SideResult>,
    /// Why it is not known how the kernel behaves. What was `found` then holds for some checks only.
    untested: Option<String>,
}

/// With no `patterns`, all probes are compared.
pub fn of_runs(project: &Project, runs: [Run; 2], patterns: &[Pattern], check: Option<&Pattern>) -> Result<Difference> {
    let probes: BTreeSet<&String> = runs.iter().flat_map(|run| &run.cells).map(|record| &record.probe).collect();
    if let Some(idle) = patterns.iter().find(|pattern| !probes.iter().any(|probe| pattern.matches(probe))) {
        return Err(bad_input!("neither run has such a probe: {}", unknown("probe", idle.as_str(), &probes)));
    }
    let is_wanted = |record: &&Record| patterns.is_empty() || patterns.iter().any(|it| it.matches(&record.probe));
    let mut rows: IndexMap<String, DiffRow> = IndexMap::new();
    for (index, run) in runs.iter().enumerate() {
        // Among other cells, one that cannot be hosted has that as its snapshot.
        let nothing_ran = run.cells.iter().filter(is_wanted).all(|it| it.outcome == Some(OutcomeKind::NotHosted));
        for record in run.cells.iter().filter(is_wanted) {
            let (found, untested) = match &record.snapshot {
                _ if nothing_ran => (None, Some("the kernel cannot host the cell".to_owned())),
                _ if record.status == Status::KernelFault => {
                    (Some(SideResult::Faults(record.signatures.clone())), None)
                }
                Some(snapshot) => (Some(SideResult::Snapshot(snapshot.clone())), None),
                None => (None, Some(record.message.clone().unwrap_or_else(|| record.status.to_string()))),
            };
            let release = record.release.clone().unwrap_or_else(|| record.kernel_and_set_up().0.to_owned());
            let row = rows.entry(record.task()).or_default();
            (row.probe, row.sides[index]) = (record.probe.clone(), DiffSide { release, found, untested });
        }
    }
    compare(project, rows, check)
}

pub fn of_cells(
    project: &Project,
    store: &Store,
    cells: &[Cell; 2],
    probes: &[Probe],
    check: Option<&Pattern>,
    options: &GuestOptions,
) -> Result<Difference> {
    let measure = |cell: &Cell, probe: &Probe| {
        let cell = if probe.scope() == Scope::Kernel { probe.home(cell) } else { cell.clone() };
        let attempt = KernelAttempt::of_probe(store, &GuestSpec::new(&cell, options), probe, check);
        let untested = attempt.why_untestable().map(|reason| format!("{cell}: {reason}"));
        let found = match attempt.outcome {
            Outcome::RigError(error) => return Err(error.into_error()),
            Outcome::Ended(answer) => (untested.is_none() || matches!(answer, Answer::Cgroup(_)))
                .then(|| SideResult::Snapshot(answer.snapshot())),
            fault => Some(SideResult::Faults(fault.signatures())),
        };
        Ok(DiffSide { release: store.kernel(&cell.source)?.release, found, untested })
    };
    let side = |cell: &Cell| probes.iter().map(|probe| measure(cell, probe)).collect();
    let sides: Vec<Vec<DiffSide>> = pool::map(cells, 2, side).into_iter().collect::<Result<_>>()?;
    let rows = probes.iter().enumerate().map(|(index, probe)| {
        row(probe, cells, [&sides[0], &sides[1]].map(|side| side[index].clone()), &options.flags())
    });
    let [old, new] = [store.kernel(&cells[0].source)?, store.kernel(&cells[1].source)?];
    Ok(Difference {
        config: old.config().zip(new.config()).map(|(old, new)| changed_options(&old, &new)),
        releases: Some([old.release, new.release]),
        ..compare(project, rows.collect(), check)?
    })
}

/// From the project's snapshots, so nothing boots. Where a probe has none in the default set-up, the first set-up
/// with both stands in.
pub fn of_snapshots(
    project: &Project,
    cells: &[Cell; 2],
    probes: &[Probe],
    check: Option<&Pattern>,
) -> Result<Difference> {
    let (snapshots, tasks) = (Snapshots::beside(project), project.matrix.all_tasks());
    let releases =
        cells.each_ref().map(|cell| project.pin(&cell.source).map_or(&cell.kernel, |pin| &pin.release).clone());
    let read = |probe: &Probe, cells: &[Cell; 2]| -> Result<[DiffSide; 2]> {
        let [old, new] = [0, 1].map(|index| -> Result<DiffSide> {
            let name = Task { cell: probe.home(&cells[index]), probe: probe.clone() }.snapshot_name();
            let text = snapshots.read(&name)?;
            let untested = match text.as_deref().map(Snapshot::read) {
                None => Some(format!("there is no snapshot {name}")),
                Some(it) if it.form == Form::Peaks && it.items.is_empty() => Some(format!("nothing ran for {name}")),
                Some(_) => None,
            };
            let found = text.filter(|_| untested.is_none()).map(SideResult::Snapshot);
            Ok(DiffSide { release: releases[index].clone(), found, untested })
        });
        Ok([old?, new?])
    };
    let mut rows = IndexMap::new();
    for probe in probes {
        let others = tasks.iter().filter(|task| task.probe.name() == probe.name() && cells.iter().all(is_default));
        let in_set_up_of = |task: &Task| {
            let Cell { swap, delegation, reclaim, .. } = task.cell;
            cells.clone().map(|cell| Cell { swap, delegation, reclaim, ..cell })
        };
        let has_both =
            |cells: &[Cell; 2]| read(probe, cells).is_ok_and(|it| it.iter().all(|side| side.found.is_some()));
        let cells = [cells.clone()].into_iter().chain(others.map(in_set_up_of)).find(has_both).unwrap_or(cells.clone());
        rows.extend([row(probe, &cells, read(probe, &cells)?, "")]);
    }
    Ok(Difference { releases: Some(releases), ..compare(project, rows, check)? })
}

fn is_default(cell: &Cell) -> bool {
    (cell.swap, cell.delegation, cell.reclaim) == Default::default()
}

fn row(probe: &Probe, cells: &[Cell; 2], sides: [DiffSide; 2], flags: &str) -> (String, DiffRow) {
    let names = cells.each_ref().map(|cell| if is_default(cell) { cell.kernel.clone() } else { cell.to_string() });
    let command = format!("peakrig diff {}{flags} {}", shell_words::join(names), probe.flags());
    (probe.name().to_owned(), DiffRow { probe: probe.name().to_owned(), sides, command: Some(command) })
}

/// What is compared as text: a whole snapshot, or its lines about the checks or tests that `check` selects.
fn behaviour(found: &SideResult, check: Option<&Pattern>) -> Option<String> {
    let (snapshot, check) = match (found, check) {
        (SideResult::Faults(signatures), _) => return Some(fault_lines(signatures)),
        (SideResult::Snapshot(text), None) => return Some(text.clone()),
        (SideResult::Snapshot(text), Some(check)) => (Snapshot::read(text), check),
    };
    let lines_of = |name: &str| {
        let start = if snapshot.form == Form::Peaks { String::new() } else { format!("{name}: ") };
        Vec::from_iter(snapshot.items[name].lines.iter().map(|line| format!("{start}{line}")))
    };
    let lines = match snapshot.verdict {
        Some(_) if snapshot.items.is_empty() => snapshot.lines.iter().map(ToString::to_string).collect(),
        _ => Vec::from_iter(check.select(snapshot.items.keys().copied()).into_iter().flat_map(lines_of)),
    };
    (!lines.is_empty()).then(|| lines.join("\n"))
}

fn compare(project: &Project, rows: IndexMap<String, DiffRow>, check: Option<&Pattern>) -> Result<Difference> {
    let (mut difference, mut pairs) = (Difference::default(), Vec::new());
    for (name, DiffRow { probe, sides: [old, new], command }) in &rows {
        let texts = [old, new].map(|side| behaviour(side.found.as_ref()?, check));
        let diff = match (old.untested.as_ref().or(new.untested.as_ref()), texts) {
            (Some(why), _) => {
                difference.untested.insert(name.clone(), why.clone());
                String::new()
            }
            (None, [Some(old), Some(new)]) => text::diff(&old, &new),
            (None, [Some(_), None]) => "-only in the first".to_owned(),
            (None, [None, Some(_)]) => "+only in the second".to_owned(),
            (None, [None, None]) => continue,
        };
        difference.probes.insert(probe.clone());
        difference.behaviour.extend((!diff.is_empty()).then(|| (name.clone(), diff)));
        pairs.extend(old.found.as_ref().zip(new.found.as_ref()).map(|found| Pair {
            probe,
            program: project.matrix.probes.get(probe).and_then(Probe::program),
            releases: [&old.release, &new.release],
            found: found.into(),
            command: command.as_deref(),
        }));
    }
    // A probe that was picked for the check must have it. Of a stored run's probes, one will do.
    let is_idle = |row: &&DiffRow| {
        !difference.probes.contains(&row.probe) && (row.command.is_some() || difference.probes.is_empty())
    };
    if let Some((row, check)) = rows.values().find(is_idle).zip(check) {
        return Err(bad_input!("`{}` has no check or test `{}` on either side", row.probe, check.as_str()));
    }
    Ok(Difference { upgrade: upgrade::classify(&pairs, check), ..difference })
}

fn changed_options(old: &str, new: &str) -> ConfigChanges {
    let configs: [BTreeMap<&str, &str>; 2] = [old, new].map(|config| {
        config.lines().filter(|line| line.starts_with("CONFIG_")).filter_map(|line| line.split_once('=')).collect()
    });
    let values = |name: &&str| (name.to_string(), configs.each_ref().map(|it| it.get(name).map(ToString::to_string)));
    configs.iter().flat_map(BTreeMap::keys).map(values).filter(|(_, [old, new])| old != new).collect()
}
