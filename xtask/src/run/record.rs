//! `run.json`: the stored form of a run.

use std::path::{Path, PathBuf};

use anyhow::Result;
use peakrig_report::report::Schema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::findings::Finding;
use crate::files;
use crate::input::bad_input;
use crate::matrix::select::Shard;
use crate::probes::Answer;
use crate::vm::Timing;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub schema: Schema,
    pub started: String,
    /// The hash of the checks and tolerances that judged this run.
    pub criteria: String,
    pub shard: Option<Shard>,
    /// `ID PROBE` of every task, over all shards.
    pub planned: Vec<String>,
    /// Planned tasks that a merged run has no result for.
    pub missing: Vec<String>,
    /// Snapshots that no cell of any profile owns.
    pub orphans: Vec<String>,
    pub findings: Vec<Finding>,
    pub cells: Vec<Record>,
}

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    KernelFault,
    Unexpected,
    Drift,
    New,
    Error,
    Match,
}

/// One probe in one cell.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub id: String,
    pub probe: String,
    pub status: Status,
    /// The verdict with its reasons and deviations, or a user's probe's exit status.
    pub headline: Option<String>,
    /// The kernel's release.
    pub release: Option<String>,
    /// A source that names this very release.
    pub source: Option<String>,
    /// The source of the last release known to match the snapshot.
    pub last_matched: Option<String>,
    pub snapshot_name: String,
    /// The snapshot that this run measured.
    pub snapshot: Option<String>,
    /// From the stored snapshot to the measured one.
    pub diff: Option<String>,
    /// For a new cell, the older kernel whose snapshot `diff` starts from.
    pub compared_with: Option<String>,
    pub blessed: bool,
    /// The error, the kernel's trace, or the broken expectation.
    pub message: Option<String>,
    /// The failure of the rig that the first attempt ended in.
    pub retried: Option<String>,
    pub reproduce: String,
    pub timings: Vec<Timing>,
    pub report: Option<Answer>,
}

impl Record {
    pub fn task(&self) -> String {
        format!("{} {}", self.id, self.probe)
    }

    /// The kernel's name, and the rest of the id.
    pub fn kernel_and_set_up(&self) -> (&str, &str) {
        self.id.split_once('/').unwrap_or((&self.id, ""))
    }

    pub fn is_green(&self) -> bool {
        self.status == Status::Match || self.blessed
    }

    pub fn can_be_blessed(&self) -> bool {
        matches!(self.status, Status::Drift | Status::New)
    }

    /// Where a run's folder has this cell's report and console log.
    pub fn folder(&self, out: &Path) -> PathBuf {
        out.join("cells").join(&self.snapshot_name)
    }

    pub fn console(&self, out: &Path) -> String {
        files::read_text(&self.folder(out).join("console.log")).unwrap_or_default()
    }

    pub fn write_files(&self, out: &Path, console: &str) -> Result<()> {
        files::write_json(&self.folder(out).join("report.json"), &self.report)?;
        files::replace(&self.folder(out).join("console.log"), console)
    }
}

impl Run {
    pub const SCHEMA: &str = "peakrig-run";

    /// Reads a run's folder or its `run.json`. Gives the run and the folder.
    pub fn load(path: &Path) -> Result<(Run, PathBuf)> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: Schema,
        }
        let file: PathBuf = if path.is_file() { path.to_owned() } else { path.join("run.json") };
        let unusable = |error: anyhow::Error| -> anyhow::Error { bad_input!("{error:#}") };
        let Schema { name, version } = files::read_json::<Versioned>(&file).map_err(unusable)?.schema;
        if (name.as_str(), version) != (Run::SCHEMA, 1) {
            return Err(bad_input!(
                "{} is {name} version {version}; this peakrig reads {} version 1",
                file.display(),
                Run::SCHEMA
            ));
        }
        let run: Run = files::read_json(&file).map_err(unusable)?;
        match run.cells.iter().find(|record| record.snapshot_name.contains('/') || !record.snapshot_name.contains('@'))
        {
            Some(record) => {
                Err(bad_input!("{}: `{}` is not the name of a snapshot", file.display(), record.snapshot_name))
            }
            None => Ok((run, file.with_file_name(""))),
        }
    }

    pub fn exit_code(&self) -> u8 {
        if !self.missing.is_empty() || self.cells.iter().any(|record| record.status == Status::Error) {
            4
        } else {
            u8::from(!self.cells.iter().all(Record::is_green))
        }
    }
}
