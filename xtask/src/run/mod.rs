//! Runs tasks in parallel and compares each with its snapshot.

mod compare;
pub mod findings;
mod measure;
pub mod merge;
mod record;
pub mod snapshots;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::ProgressBar;
use peakrig_report::report::Schema;

use crate::input::{BadInput, bad_input};
use crate::kernel::{self, Kernel, Source};
use crate::matrix::Task;
use crate::matrix::select::Selection;
use crate::vm::Options;
use crate::{Rig, output, pool, progress};
use measure::{Journal, Measured, Outcome};
pub use record::{Record, Run, Status};
use snapshots::Snapshots;

/// What a QEMU needs besides its guest's memory, mostly for translated code.
const QEMU_OVERHEAD: u64 = 200 << 20;

#[derive(Clone, Debug, clap::Args)]
pub struct Request {
    #[command(flatten)]
    pub selection: Selection,
    /// Guests at a time [default: what the cores and the free memory allow]
    #[arg(long, short, value_parser = clap::value_parser!(u16).range(1..))]
    pub jobs: Option<u16>,
    /// Write run.json, reports, console logs, junit.xml, summary.md and index.html here
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Store what was measured as the snapshots of drifted and new cells
    #[arg(long)]
    pub bless: bool,
    /// Keep the cells that an interrupted run with the same arguments finished
    #[arg(long)]
    pub resume: bool,
    /// Print run.json
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub options: Options,
}

pub fn run(rig: &Rig, request: &Request) -> Result<Run> {
    let started: String = format!("{:.0}", jiff::Timestamp::now());
    let planned: Vec<Task> = rig.project.matrix.select(&request.selection)?;
    let tasks: Vec<Task> = request.selection.shard.map_or_else(|| planned.clone(), |shard| shard.take(&planned));
    check(rig, request, &tasks)?;

    let journal: Journal = Journal::open(rig, &tasks, &request.options, request.resume);
    let bar: ProgressBar = progress::items(tasks.len());
    let jobs: usize = request.jobs.map_or_else(|| default_jobs(&request.options), usize::from);
    let mut cells: Vec<(usize, Record)> = pool::map(&schedule(&tasks), jobs, |(index, task)| {
        bar.set_message(task.to_string());
        let record: Record = finish(rig, request, task, &journal);
        bar.inc(1);
        if bar.is_hidden() || !record.is_green() {
            progress::note(format!("[{}/{}] {}", bar.position(), tasks.len(), output::terminal::line(&record)));
        }
        (*index, record)
    });
    cells.sort_by_key(|(index, _)| *index);
    let cells: Vec<Record> = cells.into_iter().map(|(_, record)| record).collect();
    let run: Run = Run {
        schema: Schema::first(Run::SCHEMA),
        started,
        criteria: peakrig_report::criteria::hash(),
        shard: request.selection.shard,
        planned: planned.iter().map(Task::to_string).collect(),
        missing: Vec::new(),
        orphans: Snapshots::of(&rig.project).orphans(&rig.project.matrix.all_tasks()),
        findings: findings::group(&cells),
        cells,
    };
    request.out.iter().try_for_each(|out| output::write_all(&run, out))?;
    journal.close();
    Ok(run)
}

/// Measures and compares one task, and writes nothing.
pub fn one(rig: &Rig, task: &Task, options: &Options) -> Record {
    compare::record(
        rig,
        task,
        rig.kernel(&task.cell.source).ok().as_ref(),
        options,
        measure::measure(rig, task, options),
    )
}

/// Finds every mistake that can be found before anything boots.
fn check(rig: &Rig, request: &Request, tasks: &[Task]) -> Result<()> {
    request.options.check()?;
    if request.bless {
        Snapshots::of(&rig.project).writable_dir()?;
    }
    tasks.iter().try_for_each(|task| task.probe.check())?;
    let kernels: BTreeMap<&String, &Source> = tasks.iter().map(|task| (&task.cell.kernel, &task.cell.source)).collect();
    for (name, source) in kernels {
        let mistake: Option<String> = match source {
            // An archive that cannot be reached is no mistake, and fails only this kernel's cells.
            Source::Debian { .. } => {
                kernel::resolve(rig, source).err().filter(|error| error.is::<BadInput>()).map(|error| error.to_string())
            }
            _ => source.missing_path().map(|path| {
                format!(
                    "the kernel `{name}` is {}, which does not exist; one from an archive is written like debian:6.12",
                    path.display()
                )
            }),
        };
        if let Some(mistake) = mistake {
            return Err(bad_input!("{}: {mistake}", rig.project.place_of_kernel(name)));
        }
    }
    for pattern in rig.project.matrix.idle_expectations() {
        progress::note(format!("warning: `expect` has `{pattern}`, which matches no cell of any profile"));
    }
    request.out.iter().try_for_each(|out| {
        std::fs::create_dir_all(out).map_err(|error| bad_input!("--out {}: {error}", out.display()))
    })
}

fn finish(rig: &Rig, request: &Request, task: &Task, journal: &Journal) -> Record {
    let kernel: Result<Kernel> = rig.kernel(&task.cell.source);
    let mut measured: Measured = match &kernel {
        Err(error) => Measured {
            outcome: Outcome::Error(format!("{error:#}")),
            retried: None,
            console: String::new(),
            timings: Vec::new(),
        },
        Ok(kernel) => journal
            .recall(task, kernel)
            .inspect(|_| progress::note(format!("kept from the interrupted run: {task}")))
            .unwrap_or_else(|| {
                let measured: Measured = measure::measure(rig, task, &request.options);
                journal.keep(task, kernel, &measured);
                measured
            }),
    };
    let console: String = std::mem::take(&mut measured.console);
    let mut record: Record = compare::record(rig, task, kernel.ok().as_ref(), &request.options, measured);
    if let Err(error) = store(rig, request, &mut record, &console) {
        (record.status, record.blessed, record.message) = (Status::Error, false, Some(format!("{error:#}")));
    }
    if request.out.is_none() && !request.json {
        // Nothing will show it, and it is most of a record's size.
        record.report = None;
    }
    record
}

fn store(rig: &Rig, request: &Request, record: &mut Record, console: &str) -> Result<()> {
    let snapshots: Snapshots = Snapshots::of(&rig.project);
    match record.snapshot.as_deref().filter(|_| record.can_be_blessed()) {
        Some(snapshot) if request.bless => {
            record.blessed = snapshots.bless(&record.snapshot_name, snapshot).map(|()| true)?
        }
        proposal => snapshots
            .propose(&record.snapshot_name, proposal)
            .unwrap_or_else(|error| progress::note(format!("nothing is left for review: {error:#}"))),
    }
    request.out.iter().try_for_each(|out| record.write_files(out, console))
}

/// Takes tasks from each saved state in turn, so that no core waits while another makes a state.
fn schedule(tasks: &[Task]) -> Vec<(usize, &Task)> {
    let mut taken: BTreeMap<(&str, bool, [Option<&str>; 2]), usize> = BTreeMap::new();
    let mut order: Vec<(usize, &Task)> = tasks.iter().enumerate().collect();
    order.sort_by_cached_key(|(_, Task { cell, .. })| {
        let turn: &mut usize =
            taken.entry((&cell.kernel, cell.delegation.needs_systemd(), cell.kernel_arguments())).or_default();
        *turn += 1;
        // The slow cells go first, so that none is left running alone at the end.
        (*turn, !cell.delegation.needs_systemd(), cell.swap, cell.delegation)
    });
    order
}

/// One guest more than the cores can run, since each spends part of its time waiting for its disk.
fn default_jobs(options: &Options) -> usize {
    let mut system: sysinfo::System = sysinfo::System::new();
    system.refresh_memory();
    let free: u64 = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss))
        .min(system.available_memory());
    (pool::cores() / usize::from(options.cpus) + 1).min((free / (options.memory + QEMU_OVERHEAD)) as usize).max(1)
}
