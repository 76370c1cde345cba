//! `run.json`: the stored form of a run.

use std::collections::BTreeMap;

use anyhow::Context;
use peakrig_peaks::reason::Verdict;
use peakrig_peaks::report::Schema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::answer::Answer;
use super::bisection::Bisection;
use super::definition::RigChange;
use super::explained::ExplainedCheck;
use super::fault::frames::SourceTrace;
use super::fault::known::Excused;
use super::matrix::select::Shard;
use super::outcome::OutcomeKind;
use peakrig_base::spool::Spooled;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub schema: Schema,
    pub started: String,
    /// The hash of the checks and tolerances that judged this run.
    pub criteria: String,
    /// The flags that changed every guest, such as `--memory=1024M`.
    pub guest_options: Option<String>,
    /// The same for what the matrix adds to a kernel, by its name.
    #[serde(default)]
    pub kernel_options: BTreeMap<String, String>,
    pub shard: Option<Shard>,
    /// `ID PROBE` of every task, over all shards.
    pub planned: Vec<String>,
    /// What each shard has to run. A merged run keeps those that have missing cells.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<ShardPlan>,
    /// Planned tasks that a merged run has no result for.
    pub missing: Vec<String>,
    /// Snapshots that no cell of any profile owns.
    pub orphans: Vec<String>,
    pub findings: Vec<Finding>,
    pub cells: Vec<Record>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ShardPlan {
    pub shard: Shard,
    /// It has all the cells of these.
    pub kernels: Vec<String>,
    pub command: String,
}

impl ShardPlan {
    /// `task` is `ID PROBE`.
    pub fn has(&self, task: &str) -> bool {
        self.kernels.iter().any(|kernel| task.strip_prefix(kernel).is_some_and(|rest| rest.starts_with('/')))
    }
}

/// In the order in which they are shown. The last two say nothing about a kernel's behaviour.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[schemars(rename = "Kind")]
pub enum FindingKind {
    KernelFault,
    Unexpected,
    Drift,
    New,
    /// The kernel can no longer host a set-up that it could.
    LostCoverage,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The same for the same change in any run.
    pub fingerprint: String,
    pub kind: FindingKind,
    pub probe: String,
    /// Ids. The first cell stands for all of them.
    pub cells: Vec<String>,
    /// Whether the previous run had it; null if none was given.
    pub already_seen: Option<bool>,
    pub bisection: Option<Bisection>,
    pub not_bisected: Option<String>,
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
    /// What came of the probe. Where a stored run lacks it and the four keys after it, they are derived.
    pub outcome: Option<OutcomeKind>,
    /// What `expect` is compared with; null if there was no answer.
    pub verdict: Option<Verdict>,
    /// The exit status of a user's probe.
    pub exit_status: Option<u8>,
    #[serde(default)]
    pub deviations: Vec<String>,
    /// The kind and place of each kernel fault.
    #[serde(default)]
    pub signatures: Vec<String>,
    /// By signature, the files and lines of each fault that the kernel's symbols explain.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub traces: BTreeMap<String, SourceTrace>,
    /// The guest's memory at its panic or hang, as a path in the run's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dump: Option<String>,
    /// What the kernel's log showed, and does not count against the cell.
    #[serde(default, skip_serializing_if = "Excused::is_empty")]
    pub excused: Excused,
    /// The verdict with its reasons and deviations, or a user's probe's exit status.
    pub headline: Option<String>,
    /// The kernel's release.
    pub release: Option<String>,
    /// A source that names this very release.
    pub source: Option<String>,
    /// The source of the last release known to match the snapshot.
    pub last_matched: Option<String>,
    /// A digest of the probe: its checks, or its command, settings and files.
    pub definition: Option<String>,
    /// The `definition` with which the snapshot was last known to match.
    pub last_matched_definition: Option<String>,
    pub snapshot_name: String,
    /// The snapshot that this run measured.
    pub snapshot: Option<String>,
    /// From the stored snapshot to the measured one.
    pub diff: Option<String>,
    /// For a new cell, the older kernel whose snapshot `diff` starts from.
    pub compared_with: Option<String>,
    /// The built-in checks that peakrig has changed since the snapshot was blessed. `diff` leaves them out.
    #[serde(default)]
    pub rig_changes: Vec<RigChange>,
    /// The checks that fail or have changed, in sentences. Where a stored run lacks them, they are derived.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<ExplainedCheck>,
    pub blessed: bool,
    /// The error, the kernel's trace, or the broken expectation.
    pub message: Option<String>,
    /// The failure of the rig that the first attempt ended in.
    pub retried: Option<String>,
    pub reproduce: String,
    pub timings: Vec<Timing>,
    pub report: Option<Spooled<Answer>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    pub stage: String,
    pub seconds: f64,
}

impl Record {
    pub fn answer(&self) -> anyhow::Result<Option<Answer>> {
        self.report.as_ref().map(Spooled::get).transpose().with_context(|| format!("the report of {}", self.task()))
    }

    /// Whether a user's probe gave it.
    pub fn is_users(&self) -> bool {
        self.exit_status.is_some() || self.outcome == Some(OutcomeKind::TimedOut)
    }

    /// Fills in what follows from its answer and the status.
    pub fn summarise(&mut self, answer: Option<&Answer>) {
        let Some(answer) = answer else {
            self.outcome = Some(match self.status {
                Status::KernelFault => OutcomeKind::KernelFault,
                Status::Error => OutcomeKind::RigError,
                _ => OutcomeKind::Answer,
            });
            return;
        };
        self.outcome = Some(OutcomeKind::of(answer));
        self.verdict = Some(answer.verdict());
        self.exit_status = answer.output().and_then(|output| output.exit_status);
        self.deviations =
            answer.parity().iter().flat_map(|report| &report.deviations).map(ToString::to_string).collect();
    }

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

    pub fn needs_review(&self) -> bool {
        matches!(self.status, Status::Drift | Status::New)
    }

    /// A match is blessed for the checks that peakrig changed, unless that would break an `expect`, which
    /// its message then says.
    pub fn can_be_blessed(&self) -> bool {
        self.needs_review() || (self.status == Status::Match && !self.rig_changes.is_empty() && self.message.is_none())
    }
}

impl Run {
    pub const SCHEMA: &str = "peakrig-run";

    pub fn exit_code(&self) -> u8 {
        if !self.missing.is_empty() || self.cells.iter().any(|record| record.status == Status::Error) {
            4
        } else {
            u8::from(!self.cells.iter().all(Record::is_green))
        }
    }
}
