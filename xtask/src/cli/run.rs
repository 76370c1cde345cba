//! `run`, `list`, `merge`, `triage` and `report`.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::Format;
use crate::matrix::Task;
use crate::matrix::select::Selection;
use crate::output::{self, terminal};
use crate::run::snapshots::Snapshots;
use crate::run::{Record, Request, Run, findings, merge};
use crate::vm::Options;
use crate::{Rig, progress};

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

pub fn run(rig: &Rig, request: &Request) -> Result<u8> {
    show(&crate::run::run(rig, request)?, Format { json: request.json })
}

#[derive(clap::Args)]
pub struct List {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    format: Format,
}

impl List {
    pub fn run(&self, rig: &Rig) -> Result<u8> {
        let all: Vec<Task> = rig.project.matrix.select(&self.selection)?;
        let tasks: Vec<Task> = self.selection.shard.map(|shard| shard.take(&all)).unwrap_or(all);
        let rows: Vec<Value> =
            tasks.iter().map(|task| json!({ "id": task.cell.to_string(), "probe": task.probe.name() })).collect();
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
        show(&merge::merge(&self.shards, &self.out)?, self.format)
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
    options: Options,
}

impl Triage {
    pub fn run(&self, rig: &Rig) -> Result<u8> {
        let (mut run, dir): (Run, PathBuf) = Run::load(&self.run)?;
        if let Some(previous) = &self.previous {
            findings::follow(&mut run, &Run::load(previous)?.0);
        }
        if self.bisect {
            findings::bisect_all(rig, &mut run, &self.options);
        }
        output::write_all(&run, &dir)?;
        let proposals = run.cells.iter().filter(|record| self.bless && record.can_be_blessed());
        for (Record { snapshot_name, .. }, snapshot) in
            proposals.filter_map(|record| Some((record, record.snapshot.as_ref()?)))
        {
            Snapshots::of(&rig.project).bless(snapshot_name, snapshot)?;
            progress::note(format!("stored {snapshot_name}.snap"));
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
        let (run, dir): (Run, PathBuf) = Run::load(&self.run)?;
        if let Some(out) = &self.out {
            run.cells.iter().try_for_each(|record| record.write_files(out, &record.console(&dir)))?;
        }
        output::write_all(&run, self.out.as_ref().unwrap_or(&dir))?;
        show(&run, self.format).map(|_| 0)
    }
}
