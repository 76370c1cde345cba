use std::path::{Path, PathBuf};

use anyhow::Result;
use peakrig_report::report::Schema;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::matrix::Task;
use super::matrix::select::{Selection, Shard};
use super::probes::Answer;
use super::rig::Rig;
use super::vm::Options;
use crate::base::files;
use crate::base::shelf::Shelved;
use crate::campaign::folder;
use crate::campaign::run::Plan;
pub use crate::model::run::Status;
use crate::model::run::{self as current, Finding, Timing};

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

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub schema: Schema,
    pub started: String,
    pub criteria: String,
    pub shard: Option<Shard>,
    pub planned: Vec<String>,
    pub missing: Vec<String>,
    pub orphans: Vec<String>,
    pub findings: Vec<Finding>,
    pub cells: Vec<Record>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub id: String,
    pub probe: String,
    pub status: Status,
    pub headline: Option<String>,
    pub release: Option<String>,
    pub source: Option<String>,
    pub last_matched: Option<String>,
    pub snapshot_name: String,
    pub snapshot: Option<String>,
    pub diff: Option<String>,
    pub compared_with: Option<String>,
    pub blessed: bool,
    pub message: Option<String>,
    pub retried: Option<String>,
    pub reproduce: String,
    pub timings: Vec<Timing>,
    #[serde(default, deserialize_with = "expressible")]
    pub report: Option<Answer>,
}

fn expressible<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Answer>, D::Error> {
    Ok(Option::deserialize(deserializer)?.and_then(Answer::of))
}

impl Record {
    fn of(record: current::Record) -> Record {
        Record {
            report: record.answer().ok().flatten().and_then(Answer::of),
            id: record.id,
            probe: record.probe,
            status: record.status,
            headline: record.headline,
            release: record.release,
            source: record.source,
            last_matched: record.last_matched,
            snapshot_name: record.snapshot_name,
            snapshot: record.snapshot,
            diff: record.diff,
            compared_with: record.compared_with,
            blessed: record.blessed,
            message: record.message,
            retried: record.retried,
            reproduce: record.reproduce,
            timings: record.timings,
        }
    }

    pub(super) fn current(&self) -> current::Record {
        let (old, answer) = (self.clone(), self.report.as_ref().map(Answer::current));
        let mut record = current::Record {
            id: old.id,
            probe: old.probe,
            status: old.status,
            headline: old.headline,
            release: old.release,
            source: old.source,
            last_matched: old.last_matched,
            snapshot_name: old.snapshot_name,
            snapshot: old.snapshot,
            diff: old.diff,
            compared_with: old.compared_with,
            blessed: old.blessed,
            message: old.message,
            retried: old.retried,
            reproduce: old.reproduce,
            timings: old.timings,
            report: answer.as_ref().map(Shelved::new),
            outcome: None,
            verdict: None,
            exit_status: None,
            deviations: Vec::new(),
            signatures: Vec::new(),
        };
        record.summarise(answer.as_ref());
        record
    }

    pub fn task(&self) -> String {
        format!("{} {}", self.id, self.probe)
    }

    pub fn kernel_and_set_up(&self) -> (&str, &str) {
        self.id.split_once('/').unwrap_or((&self.id, ""))
    }

    pub fn is_green(&self) -> bool {
        self.status == Status::Match || self.blessed
    }

    pub fn can_be_blessed(&self) -> bool {
        matches!(self.status, Status::Drift | Status::New)
    }

    pub fn folder(&self, out: &Path) -> PathBuf {
        folder::of_cell(out, &self.snapshot_name)
    }

    pub fn console(&self, out: &Path) -> String {
        files::read_text(&self.folder(out).join(folder::CONSOLE)).unwrap_or_default()
    }

    pub fn write_files(&self, out: &Path, console: &str) -> Result<()> {
        folder::write_cell(out, &self.current(), &[(folder::CONSOLE, console)])
    }
}

impl Run {
    pub const SCHEMA: &str = current::Run::SCHEMA;

    fn of(run: current::Run) -> Run {
        let current::Run { schema, started, criteria, shard, planned, missing, orphans, findings, cells } = run;
        Run {
            schema,
            started,
            criteria,
            shard,
            planned,
            missing,
            orphans,
            findings,
            cells: cells.into_iter().map(Record::of).collect(),
        }
    }

    pub(super) fn current(&self) -> current::Run {
        let Run { schema, started, criteria, shard, planned, missing, orphans, findings, cells } = self.clone();
        current::Run {
            schema,
            started,
            criteria,
            shard,
            planned,
            missing,
            orphans,
            findings,
            cells: cells.iter().map(Record::current).collect(),
        }
    }

    pub fn load(path: &Path) -> Result<(Run, PathBuf)> {
        folder::load(path).map(|(run, dir)| (Run::of(run), dir))
    }

    pub fn exit_code(&self) -> u8 {
        self.current().exit_code()
    }
}

pub fn run(rig: &Rig, request: &Request) -> Result<Run> {
    let Request { selection, jobs, out, bless, resume, json, options } = request.clone();
    let keep_reports = json || out.is_some();
    let plan = Plan { selection: selection.current(), options: options.alone(), jobs, out, bless, resume };
    let mut run = crate::cli::run::carry_out(&rig.project.current(), rig, &plan)?;
    // Here they would all be in memory.
    run.cells.iter_mut().filter(|_| !keep_reports).for_each(|record| record.report = None);
    Ok(Run::of(run))
}

pub fn one(rig: &Rig, task: &Task, options: &Options) -> Record {
    let task = crate::model::probe::Task { cell: task.cell.clone(), probe: rig.project.matrix.whole(&task.probe) };
    Record::of(crate::campaign::run::one(&rig.project.current(), rig, &task, &options.alone()))
}

pub mod findings {
    use super::{Options, Record, Rig, Run};
    use crate::model::finding;
    pub use crate::model::run::{Finding, Kind};

    impl Finding {
        pub fn example<'a>(&self, run: &'a Run) -> Option<&'a Record> {
            run.cells.iter().find(|record| record.probe == self.probe && self.cells.first() == Some(&record.id))
        }
    }

    pub fn group(records: &[Record]) -> Vec<Finding> {
        finding::group(&records.iter().map(Record::current).collect::<Vec<_>>())
    }

    pub fn follow(run: &mut Run, previous: &Run) {
        let mut current = run.current();
        finding::follow(&mut current, &previous.current());
        *run = Run::of(current);
    }

    pub fn bisect_all(rig: &Rig, run: &mut Run, options: &Options) {
        let mut current = run.current();
        crate::campaign::triage::bisect_all(&rig.project.current(), rig, &mut current, &options.alone());
        run.findings = current.findings;
    }
}

pub mod merge {
    use super::{Path, PathBuf, Result, Run};

    pub fn merge(shards: &[PathBuf], out: &Path) -> Result<Run> {
        let run = crate::campaign::merge::merge(shards, out)?;
        crate::show::files::write_all(&run, out).map(|()| Run::of(run))
    }
}

pub mod snapshots {
    use super::Task;
    pub use crate::campaign::snapshots::Snapshots;
    use crate::released::project::Project;

    impl Snapshots {
        pub fn of(project: &Project) -> Snapshots {
            Snapshots::beside(&project.current())
        }

        pub fn orphans(&self, owners: &[Task]) -> Vec<String> {
            self.unowned(owners.iter().map(Task::snapshot_name))
        }
    }
}
