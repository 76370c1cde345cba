//! `run`, `list`, `merge`, `triage` and `report`.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::format::Format;
use super::guest::GuestFlags;
use super::probe::ChecksFlags;
use super::rig::Rig;
use peakrig_model::finding;
use peakrig_model::matrix::select::{Selection, Shard};
use peakrig_model::run::Run;
use peakrig_model::spec::GuestOptions;
use peakrig_report::{files, terminal};
use peakrig_run::project::Project;
use peakrig_run::run::Plan;
use peakrig_run::{self, folder, merge, triage};

pub const EXAMPLES: &str = "\
Examples:
  peakrig run '6.12/*/root/*'
  peakrig run --profile nightly --shard 1/3 --out results/1
  peakrig run --probe surface --bless

Exit status: 0 every cell matches; 1 drift, a missing snapshot, a broken expect or a kernel fault;
2 bad usage or input; 4 the rig failed on some cell.";

fn show(run: &Run, format: Format) -> Result<u8> {
    format.print(run, terminal::render).map(|()| run.exit_code())
}

#[derive(Clone, Debug, Default, clap::Args)]
struct SelectionFlags {
    /// Globs over cell ids, such as '6.12/*/root/*'; any may match
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
    /// A profile of the matrix (repeatable) [default: default]
    #[arg(long = "profile", value_name = "NAME")]
    profiles: Vec<String>,
    /// Only this probe (repeatable): a name, or a glob such as 'cgroup-*'
    #[arg(long = "probe", value_name = "NAME")]
    probes: Vec<String>,
    #[command(flatten)]
    checks: ChecksFlags,
    /// Run the profile's set-ups on this kernel alone, which need not be in the matrix
    #[arg(long)]
    kernel: Option<String>,
    /// Only the I-th of N parts, counted from 1
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

impl SelectionFlags {
    /// The project that it gives has the probe of `--checks`.
    fn selection(&self, project: &Project) -> Result<(Project, Selection)> {
        let SelectionFlags { filters, profiles, mut probes, checks, kernel, shard } = self.clone();
        let (project, own) = checks.add_to(project)?;
        probes.extend(own);
        let kernel = kernel.map(|text| project.named_source(&text)).transpose()?;
        Ok((project, Selection { filters, profiles, probes, shard, kernel }))
    }
}

#[derive(Clone, Debug, clap::Args)]
pub struct RunFlags {
    #[command(flatten)]
    selection: SelectionFlags,
    /// Guests at a time [default: what the cores and the free memory allow]
    #[arg(long, short, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// Write run.json, reports, kernel logs, junit.xml, summary.md and index.html here
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Keep the memory of each guest that panics or hangs, as its cell's artifacts/vmcore
    #[arg(long, requires = "out")]
    dump: bool,
    /// Store what was measured as the snapshots of drifted and new cells, and of those whose checks peakrig changed
    #[arg(long)]
    bless: bool,
    /// Keep the cells that an interrupted run with the same arguments finished
    #[arg(long)]
    resume: bool,
    /// Print run.json
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    guest: GuestFlags,
}

impl RunFlags {
    pub fn run(self, rig: &Rig) -> Result<u8> {
        let RunFlags { selection, jobs, out, dump, bless, resume, json, guest } = self;
        let (project, selection) = selection.selection(&rig.project)?;
        let options = GuestOptions { wants_dump: dump, ..guest.options() };
        let plan = Plan { selection, options, jobs, out, bless, resume };
        let run = peakrig_run::run::run(&project, &rig.store, &plan, terminal::line, files::write_all)?;
        show(&run, Format { json })
    }
}

#[derive(clap::Args)]
pub struct ListFlags {
    #[command(flatten)]
    selection: SelectionFlags,
    #[command(flatten)]
    format: Format,
}

impl ListFlags {
    pub fn run(&self, rig: &Rig) -> Result<u8> {
        let (project, selection) = self.selection.selection(&rig.project)?;
        let all = project.matrix.select(&selection)?;
        let tasks = self.selection.shard.map(|shard| shard.part(&all, |task| &task.cell)).unwrap_or(all);
        let rows: Vec<Value> =
            tasks.iter().map(|task| json!({ "id": task.cell.to_string(), "probe": task.probe.name(), "snapshot_name": task.snapshot_name() })).collect();
        let ids: IndexSet<String> = tasks.iter().map(|task| task.cell.to_string()).collect();
        if self.format.json || !ids.is_empty() {
            self.format.print(&rows, |_| Vec::from_iter(ids).join("\n"))?;
        }
        Ok(0)
    }
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  peakrig merge results/1 results/2 results/3 --out results/all")]
pub struct Merge {
    /// The folders that the shards' --out named
    #[arg(required = true, value_name = "DIR")]
    shards: Vec<PathBuf>,
    /// Where the joined run goes
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    format: Format,
}

impl Merge {
    pub fn run(&self) -> Result<u8> {
        let run = merge::merge(&self.shards, &self.out)?;
        files::write_all(&run, &self.out)?;
        show(&run, self.format)
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  peakrig triage tonight --previous last-night --bisect\n\nThe exit status is the run's."
)]
pub struct Triage {
    /// A run's folder, which is updated
    #[arg(value_name = "DIR")]
    run: PathBuf,
    /// The run before it
    #[arg(long, value_name = "DIR")]
    previous: Option<PathBuf>,
    /// Bisect each change of behaviour, from the last release that matched
    #[arg(long)]
    bisect: bool,
    /// Store the run's drifted and new snapshots, for a review
    #[arg(long)]
    bless: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    guest: GuestFlags,
}

impl Triage {
    pub fn run(&self, rig: &Rig) -> Result<u8> {
        let (mut run, dir) = folder::load_to_update(&self.run)?;
        if self.bless {
            triage::claim_snapshots(&rig.project, &run)?;
        }
        if let Some(previous) = &self.previous {
            finding::follow(&mut run, &folder::load(previous)?.0);
        }
        if self.bisect {
            triage::bisect_all(&rig.project, &rig.store, &mut run, &self.guest.options());
        }
        files::write_all(&run, &dir)?;
        if self.bless {
            triage::bless(&rig.project, &run)?;
        }
        show(&run, self.format)
    }
}

#[derive(clap::Args)]
pub struct Render {
    /// A run's folder, or its run.json
    #[arg(value_name = "DIR")]
    run: PathBuf,
    /// Write the files here and not beside run.json
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Render {
    pub fn run(&self) -> Result<u8> {
        let (run, dir) = if self.out.is_some() { folder::load(&self.run) } else { folder::load_to_update(&self.run) }?;
        if let Some(out) = &self.out {
            folder::copy_cells(&Vec::from_iter(run.cells.iter().map(|record| (record, dir.as_path()))), out)?;
        }
        files::write_all(&run, self.out.as_ref().unwrap_or(&dir))?;
        show(&run, self.format).map(|_| 0)
    }
}
