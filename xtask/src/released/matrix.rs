use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use peakrig_report::reason::Verdict;

use super::probes::Probe;
use crate::base::input::{bad_input, unknown};
pub use crate::model::cell::Cell;
pub use crate::model::matrix::{LARGEST_FILE, MatrixFile};
use crate::model::source::Source;
use crate::model::{matrix as current, probe};

pub struct Matrix {
    pub kernels: IndexMap<String, Source>,
    pub kernel_lines: IndexMap<String, usize>,
    pub probes: IndexMap<String, Probe>,
    parsed: current::Matrix,
    /// What `probes` was at first.
    given: IndexMap<String, Probe>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub cell: Cell,
    pub probe: Probe,
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.current().fmt(formatter)
    }
}

impl Task {
    pub(super) fn current(&self) -> probe::Task {
        probe::Task { cell: self.cell.clone(), probe: self.probe.current() }
    }

    pub fn snapshot_name(&self) -> String {
        self.current().snapshot_name()
    }
}

impl Matrix {
    pub(super) fn of(parsed: current::Matrix) -> Matrix {
        let probes: IndexMap<_, _> =
            parsed.probes.iter().filter_map(|(name, probe)| Some((name.clone(), Probe::of(probe)?))).collect();
        Matrix {
            kernels: parsed.kernels.clone(),
            kernel_lines: parsed.kernel_lines.clone(),
            given: probes.clone(),
            probes,
            parsed,
        }
    }

    pub(super) fn current(&self) -> current::Matrix {
        let mut matrix = self.parsed.clone();
        (matrix.kernels, matrix.kernel_lines) = (self.kernels.clone(), self.kernel_lines.clone());
        matrix.probes.retain(|name, probe| self.probes.contains_key(name) || Probe::of(probe).is_none());
        matrix.probes.extend(self.probes.iter().map(|(name, probe)| (name.clone(), self.whole(probe))));
        matrix
    }

    /// A probe that came from the file gets back the keys that its released type cannot hold.
    pub(super) fn whole(&self, probe: &Probe) -> probe::Probe {
        match (probe, self.given.get(probe.name())) {
            (Probe::User(ours), Some(Probe::User(given))) if Arc::ptr_eq(ours, given) => {
                self.parsed.probes[probe.name()].clone()
            }
            _ => probe.current(),
        }
    }

    fn tasks(&self, tasks: Vec<probe::Task>) -> Vec<Task> {
        let task =
            |task: probe::Task| Some(Task { probe: self.probes.get(task.probe.name())?.clone(), cell: task.cell });
        tasks.into_iter().filter_map(task).collect()
    }

    pub fn parse(text: &str, base: &Path) -> Result<Matrix, current::Error> {
        current::Matrix::parse(text, base).map(Matrix::of)
    }

    pub fn newest_kernel(&self) -> Option<&String> {
        Some(self.kernels.get_key_value(self.current().newest_kernel()?)?.0)
    }

    pub fn expected(&self, id: &str) -> Vec<Verdict> {
        self.parsed.expected(id, Probe::Parity.name())
    }

    pub fn idle_expectations(&self) -> Vec<&str> {
        self.parsed.idle_expectations()
    }

    pub fn probe(&self, name: &str) -> Result<&Probe> {
        self.probes.get(name).ok_or_else(|| bad_input!("{}", unknown("probe", name, self.probes.keys())))
    }

    pub fn all_tasks(&self) -> Vec<Task> {
        self.tasks(self.current().all_tasks())
    }

    pub fn select(&self, selection: &select::Selection) -> Result<Vec<Task>> {
        self.current().select(&selection.current()).map(|tasks| self.tasks(tasks))
    }
}

pub mod select {
    use super::{Task, current};
    pub use crate::model::matrix::select::Shard;

    #[derive(Clone, Debug, Default, clap::Args)]
    pub struct Selection {
        /// Globs over cell ids, such as '6.12/*/root/*'; any may match
        #[arg(value_name = "FILTER")]
        pub filters: Vec<String>,
        /// A profile of the matrix (repeatable) [default: default]
        #[arg(long = "profile", value_name = "NAME")]
        pub profiles: Vec<String>,
        /// Only this probe (repeatable): parity, surface, or one of the matrix's own
        #[arg(long = "probe", value_name = "NAME")]
        pub probes: Vec<String>,
        /// Only the I-th of N parts, counted from 1
        #[arg(long, value_name = "I/N")]
        pub shard: Option<Shard>,
    }

    impl Selection {
        pub(crate) fn current(&self) -> current::select::Selection {
            let Selection { filters, profiles, probes, shard } = self.clone();
            current::select::Selection { filters, profiles, probes, shard, kernel: None }
        }
    }

    impl Shard {
        pub fn take(self, tasks: &[Task]) -> Vec<Task> {
            self.part(tasks, |task| &task.cell)
        }
    }
}
