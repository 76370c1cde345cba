//! Runs tasks in parallel and compares each with its snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use peakrig_peaks::report::Schema;
use serde::{Deserialize, Serialize};

use super::definition::Definition;
use super::journal::{Inputs, Journal};
use super::project::Project;
use super::snapshots::Snapshots;
use super::{compare, folder};
use crate::probe::ask::{self, ProbeOptions};
use peakrig_base::files::{self, owned};
use peakrig_base::input::{BadInput, bad_input};
use peakrig_base::{pool, progress};
use peakrig_downloads::releases;
use peakrig_downloads::store::{Kernel, Store};
use peakrig_model::cell::Cell;
use peakrig_model::error::RigError;
use peakrig_model::finding;
use peakrig_model::layout;
use peakrig_model::matrix::select::{Selection, Shard};
use peakrig_model::outcome::Outcome;
use peakrig_model::probe::{Probe, Task};
use peakrig_model::run::{Record, Run, ShardPlan, Status};
use peakrig_model::source::Source;
use peakrig_model::spec::{GuestOptions, GuestSpec};
use peakrig_vm::start;
use peakrig_vm::vm::GuestLogs;

/// The name of a guest's memory among its cell's artifacts.
const DUMP: &str = "vmcore";
/// What a QEMU needs besides its guest's memory, mostly for translated code.
const QEMU_OVERHEAD: u64 = 200 << 20;

/// A run that is asked for.
pub struct Plan {
    pub selection: Selection,
    pub options: GuestOptions,
    pub jobs: Option<u16>,
    /// Where the cells' own files go.
    pub out: Option<PathBuf>,
    pub bless: bool,
    pub resume: bool,
}

#[derive(Serialize, Deserialize)]
struct Measurement {
    outcome: Outcome,
    retried: Option<String>,
    logs: GuestLogs,
}

/// What the tasks of a run share.
struct Runner<'a> {
    project: &'a Project,
    store: &'a Store,
    plan: &'a Plan,
    journal: Journal,
    snapshots: Snapshots,
    /// By the probe's name.
    definitions: BTreeMap<&'a str, Definition>,
    /// Whether some cell's files could not be written. The journal then stays, for `--resume`.
    lacked_room: AtomicBool,
}

/// `describe` puts a finished task into words, for the progress lines. `write` stores the run in its folder.
pub fn run(
    project: &Project,
    store: &Store,
    plan: &Plan,
    describe: fn(&Record) -> String,
    write: fn(&Run, &Path) -> Result<()>,
) -> Result<Run> {
    let started = format!("{:.0}", jiff::Timestamp::now());
    let planned = project.matrix.select(&plan.selection)?;
    let tasks = plan.selection.shard.map_or_else(|| planned.clone(), |shard| shard.part(&planned, |task| &task.cell));
    let snapshots = Snapshots::beside(project);
    check(project, store, plan, &tasks)?;
    make_room(plan, &snapshots, &tasks)?;

    let probes: BTreeMap<_, _> = tasks.iter().map(|task| (task.probe.name(), &task.probe)).collect();
    let definitions = probes.into_iter().map(|(name, probe)| (name, Definition::of(project, probe))).collect();
    let names: Vec<_> = tasks.iter().map(Task::to_string).collect();
    let journal = Journal::open(store, &(&project.file, names), plan.resume);
    let runner = Runner { project, store, plan, journal, snapshots, definitions, lacked_room: AtomicBool::new(false) };
    let bar = progress::items(tasks.len());
    let jobs = plan.jobs.map_or_else(|| default_jobs(&tasks, &plan.options), usize::from);
    let mut cells = pool::map(&schedule(&tasks, &plan.options), jobs, |(index, task)| {
        bar.set_message(task.to_string());
        let record = runner.run(task);
        bar.inc(1);
        if bar.is_hidden() || !record.is_green() {
            progress::note(format!("[{}/{}] {}", bar.position(), tasks.len(), describe(&record)));
        }
        (*index, record)
    });
    cells.sort_by_key(|(index, _)| *index);
    let cells: Vec<_> = cells.into_iter().map(|(_, record)| record).collect();
    let run = Run {
        schema: Schema::first(Run::SCHEMA),
        started,
        criteria: peakrig_peaks::criteria::hash(),
        guest_options: Some(plan.options.flags().trim().to_owned()),
        kernel_options: planned.iter().filter_map(|task| kernel_options(&task.cell)).collect(),
        shard: plan.selection.shard,
        planned: planned.iter().map(Task::to_string).collect(),
        shards: shard_plans(project, plan, &planned),
        missing: Vec::new(),
        orphans: runner.snapshots.orphans(project.matrix.all_tasks().iter().map(Task::snapshot_name)),
        findings: finding::group(&cells),
        cells,
    };
    if let Some(out) = &plan.out {
        let written = owned::claim(out, &layout::RUN_FILES).and_then(|()| write(&run, out));
        written.context("the run was not stored; add --resume to keep the cells that have finished")?;
    }
    if !runner.lacked_room.into_inner() {
        runner.journal.close();
    }
    Ok(run)
}

/// Lets any one shard tell how to run those that are lost.
fn shard_plans(project: &Project, plan: &Plan, planned: &[Task]) -> Vec<ShardPlan> {
    let Selection { filters, profiles, probes, shard, kernel } = &plan.selection;
    let Some(Shard { count, .. }) = *shard else { return Vec::new() };
    let kernel =
        kernel.iter().map(
            |(name, source)| {
                if project.matrix.kernels.contains_key(name) { name.clone() } else { source.to_string() }
            },
        );
    let flag = |name: &str, value: &String| format!(" --{name} {}", shell_words::quote(value));
    let mut line = project.command("run");
    line.extend(filters.iter().map(|filter| format!(" {}", shell_words::quote(filter))));
    line.extend(profiles.iter().map(|name| flag("profile", name)));
    let probe_flags =
        |name: &String| project.matrix.probes.get(name).map_or(flag("probe", name), |it| format!(" {}", it.flags()));
    line.extend(probes.iter().map(probe_flags));
    line.extend(kernel.map(|name| flag("kernel", &name)));
    let plans = (1..=count).map(|index| {
        let shard = Shard { index, count };
        let kernels = BTreeSet::from_iter(shard.part(planned, |task| &task.cell).into_iter().map(|it| it.cell.kernel));
        let command = format!("{line}{} --shard {index}/{count} --out shard-{index}", plan.options.flags());
        ShardPlan { shard, kernels: kernels.into_iter().collect(), command }
    });
    plans.take_while(|plan| !plan.kernels.is_empty()).collect()
}

/// Finds every mistake that can be found before anything boots.
fn check(project: &Project, store: &Store, plan: &Plan, tasks: &[Task]) -> Result<()> {
    start::check(&plan.options)?;
    if plan.options.timeout.is_some_and(|limit| limit.is_zero()) {
        return Err(bad_input!("--timeout leaves the probes no time to run; write a time like 30s"));
    }
    project.matrix.check_expectations().map_err(|mistake| bad_input!("{}", project.place(mistake)))?;
    tasks.iter().try_for_each(|task| project.check(&task.probe))?;
    let kernels: BTreeMap<&String, &Source> = tasks.iter().map(|task| (&task.cell.kernel, &task.cell.source)).collect();
    for (name, source) in kernels {
        let mistake = match source {
            // An archive that cannot be reached is no mistake, and fails only this kernel's cells.
            Source::Debian { .. } | Source::Rpm(_) => releases::resolve(store, source)
                .err()
                .filter(|error| error.is::<BadInput>())
                .map(|error| error.to_string()),
            _ => source.missing_path().map(|path| {
                format!(
                    "the kernel `{name}` is {}, which does not exist; one from an archive is written like debian:6.12",
                    path.display()
                )
            }),
        };
        if let Some(mistake) = mistake {
            return Err(bad_input!("{}: {mistake}", project.place_of_kernel(name)));
        }
    }
    for pattern in project.matrix.idle_expectations() {
        progress::note(format!("warning: `expect` has `{pattern}`, which matches no cell of any profile"));
    }
    Ok(())
}

/// What the matrix adds to the guests of a cell's kernel, if anything.
fn kernel_options(cell: &Cell) -> Option<(String, String)> {
    let flags = GuestSpec::new(cell, &GuestOptions::default()).with_settings_as_options().options.flags();
    (!flags.is_empty()).then(|| (cell.kernel.clone(), flags.trim().to_owned()))
}

/// Refuses to write over other people's files, and then removes the run before.
fn make_room(plan: &Plan, snapshots: &Snapshots, tasks: &[Task]) -> Result<()> {
    let names: Vec<String> = tasks.iter().map(Task::snapshot_name).collect();
    for name in &names {
        if plan.bless { snapshots.claim(name).map(drop) } else { snapshots.claim_pending(name).map(drop) }?;
    }
    plan.out.iter().try_for_each(|out| folder::claim(out, &names).and_then(|()| folder::clear(out)))
}

impl Runner<'_> {
    fn run(&self, task: &Task) -> Record {
        let Runner { project, store, plan, snapshots, .. } = self;
        let definition = &self.definitions[task.probe.name()];
        let (kernel, staging) = (store.kernel(&task.cell.source), plan.out.as_deref().map(folder::staging).transpose());
        let Measurement { outcome, retried, logs } = match (&kernel, &staging) {
            (Ok(kernel), Ok(staging)) => {
                let artifacts = staging.as_ref().map(|dir| dir.path().join(layout::ARTIFACTS));
                self.recall_or_measure(task, kernel, artifacts.as_deref())
            }
            (Err(error), _) | (_, Err(error)) => {
                let outcome = Outcome::RigError(RigError::before_start(error));
                Measurement { outcome, retried: None, logs: GuestLogs::default() }
            }
        };
        let record =
            compare::record(project, snapshots, task, definition, kernel.as_ref().ok(), &plan.options, outcome);
        let mut record = Record { retried, excused: logs.excused, timings: logs.timings, ..record };
        let saved = self.save_snapshot(&mut record, definition).and_then(|()| {
            let (Some(out), Ok(Some(staging))) = (&plan.out, &staging) else { return Ok(()) };
            let dump = Path::new(layout::ARTIFACTS).join(DUMP);
            let kept = layout::of_cell(Path::new(""), &record.snapshot_name).join(&dump);
            let is_wanted = task.probe.guest(&GuestSpec::new(&task.cell, &plan.options)).options.wants_dump;
            record.dump = (is_wanted && staging.path().join(dump).exists()).then(|| kept.display().to_string());
            files::replace(&staging.path().join(layout::CONSOLE), &logs.console)?;
            files::replace(&staging.path().join(layout::KERNEL_LOG), &logs.kernel_log)?;
            folder::write_cell(out, &record, staging.path())
        });
        let is_unsaved = saved.is_err();
        if let Err(error) = saved {
            (record.status, record.blessed, record.message) = (Status::Error, false, Some(format!("{error:#}")));
        }
        self.lacked_room.fetch_or(staging.is_err() || is_unsaved, Ordering::Relaxed);
        record
    }

    fn recall_or_measure(&self, task: &Task, kernel: &Kernel, artifacts: Option<&Path>) -> Measurement {
        let mut spec = GuestSpec::new(&task.cell, &self.plan.options);
        if task.probe.guest(&spec).options.wants_dump {
            match &task.probe {
                Probe::User(own) if !own.redactions.is_empty() => {
                    progress::note(format!("{task}: no dump is kept, since memory cannot be redacted"));
                }
                _ => spec.options.dump = artifacts.map(|dir| dir.join(DUMP)),
            }
        }
        let dumps = spec.options.dump.is_some();
        let artifacts = artifacts.filter(|_| dumps || !task.probe.artifacts().is_empty());
        let test = format!("{task} {} {} {dumps}", self.definitions[task.probe.name()].digest, artifacts.is_some());
        let inputs = Inputs::of(self.store, &task.probe.guest(&spec), &test, task.probe.command());
        let kept = inputs.as_ref().map(|inputs| self.journal.artifacts(inputs, kernel));
        let copy = |from: Option<&Path>, to| from.zip(to).is_none_or(|(from, to)| files::copy_tree(from, to).is_ok());
        if let Some(found) = self.journal.recall(inputs.as_ref(), kernel).filter(|_| copy(kept.as_deref(), artifacts)) {
            progress::note(format!("kept from the interrupted run: {task}"));
            return found;
        }
        let measurement = measure(self.store, task, &spec, artifacts);
        if !matches!(measurement.outcome, Outcome::RigError(_)) && copy(artifacts, kept.as_deref()) {
            self.journal.keep(inputs.as_ref(), kernel, &measurement);
        }
        measurement
    }

    fn save_snapshot(&self, record: &mut Record, Definition { checks, .. }: &Definition) -> Result<()> {
        let name = &record.snapshot_name;
        let pending = match &record.snapshot {
            Some(body) if self.plan.bless && record.can_be_blessed() => {
                return self.snapshots.bless(name, body, checks).map(|()| record.blessed = true);
            }
            Some(body) if record.needs_review() => self.snapshots.propose(name, body, checks),
            _ => self.snapshots.withdraw(name),
        };
        pending.unwrap_or_else(|error| progress::note(format!("nothing is left for review: {error:#}")));
        Ok(())
    }
}

/// Making the guest is tried once more. A probe that has started is never run again.
fn measure(store: &Store, task: &Task, spec: &GuestSpec, artifacts: Option<&Path>) -> Measurement {
    let attempt = |retried| {
        let (outcome, logs) = ask::measure(store, spec, &task.probe, ProbeOptions { checks: None, artifacts });
        Measurement { outcome, retried, logs }
    };
    match attempt(None) {
        Measurement { outcome: Outcome::RigError(RigError { message, can_retry: true, .. }), .. } => {
            attempt(Some(message))
        }
        first => first,
    }
}

/// Takes tasks from each saved state in turn, so that no core waits while another makes a state.
fn schedule<'a>(tasks: &'a [Task], options: &GuestOptions) -> Vec<(usize, &'a Task)> {
    let mut taken: BTreeMap<_, usize> = BTreeMap::new();
    let mut order: Vec<_> = tasks.iter().enumerate().collect();
    order.sort_by_cached_key(|(_, Task { cell, probe })| {
        let bare = probe.guest(&GuestSpec::new(cell, options)).bare();
        let turn = taken.entry((&cell.kernel, format!("{bare:?}"))).or_default();
        *turn += 1;
        // The slow cells go first, so that none is left running alone at the end.
        (*turn, !bare.systemd, cell.swap, cell.delegation)
    });
    order
}

/// One guest more than the cores can run, since each spends part of its time waiting for its disk.
fn default_jobs(tasks: &[Task], options: &GuestOptions) -> usize {
    let sizes = tasks.iter().map(|task| task.probe.guest(&GuestSpec::new(&task.cell, options)).options.memory());
    let largest = sizes.max().unwrap_or_default();
    let mut system: sysinfo::System = sysinfo::System::new();
    system.refresh_memory();
    let free = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss))
        .min(system.available_memory());
    (pool::cores() / usize::from(options.cpus()) + 1).min((free / (largest + QEMU_OVERHEAD)) as usize).max(1)
}
