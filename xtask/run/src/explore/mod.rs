//! `explore`: random programs, and the oracles that judge them.

mod anomaly;
mod causes;
mod compare;
mod coverage;
mod files;
mod finding;
mod folder;
mod generate;
mod guest;
mod history;
mod invariants;
mod jobs;
mod model;
mod search;
mod sequence;
mod shrink;
mod state;
mod tester;
#[cfg(test)]
mod tests;
mod triage;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::Serialize;

pub use anomaly::Oracle;
pub use guest::Untestable;
pub use search::explore;

pub struct ExploreOptions {
    pub limits: Limits,
    pub seed: u64,
    pub jobs: usize,
    pub out: PathBuf,
    /// Folders of findings to leave out.
    pub known: Vec<PathBuf>,
    /// Where the programs go that reached new states.
    pub keep_programs: Option<PathBuf>,
}

/// When to stop.
pub struct Limits {
    pub deadline: Option<Instant>,
    pub programs: Option<usize>,
    pub interrupted: &'static AtomicBool,
}

#[derive(Debug, Default, Serialize)]
pub struct Exploration {
    pub kernels: Vec<String>,
    pub seed: u64,
    pub programs: usize,
    pub steps: usize,
    /// The steps that the kernel took without an errno.
    pub accepted_steps: usize,
    pub states: usize,
    pub findings: Vec<Finding>,
    /// Anomalies that did not come again.
    pub noise: usize,
    /// The programs that got stuck, or whose anomaly there was no time to confirm.
    pub unconfirmed: Vec<PathBuf>,
    /// What ended the exploration early.
    pub error: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub name: String,
    pub summary: String,
    pub oracle: Oracle,
    pub steps: usize,
    pub checks_file: PathBuf,
    pub c_file: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

impl Limits {
    fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    fn is_out_of_time(&self) -> bool {
        self.is_late_by(Duration::ZERO)
    }

    fn is_late_by(&self, grace: Duration) -> bool {
        self.is_interrupted() || self.deadline.is_some_and(|deadline| deadline.elapsed() > grace)
    }
}

impl Exploration {
    pub fn exit_code(&self) -> u8 {
        if self.error.is_some() { 4 } else { u8::from(!self.findings.is_empty()) }
    }
}
