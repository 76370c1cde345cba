use std::fmt;
use std::path::Path;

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

    fn all_of(tasks: Vec<probe::Task>) -> Vec<Task> {
        tasks.into_iter().filter_map(|task| Some(Task { probe: Probe::of(&task.probe)?, cell: task.cell })).collect()
    }

    pub fn snapshot_name(&self) -> String {
        self.current().snapshot_name()
    }
}

impl Matrix {
    pub(super) fn of(parsed: current::Matrix) -> Matrix {
        let probes = parsed.probes.iter().filter_map(|(name, probe)| Some((name.clone(), Probe::of(probe)?))).collect();
        Matrix { kernels: parsed.kernels.clone(), kernel_lines: parsed.kernel_lines.clone(), probes, parsed }
    }

    pub(super) fn current(&self) -> current::Matrix {
        let mut matrix = self.parsed.clone();
        (matrix.kernels, matrix.kernel_lines) = (self.kernels.clone(), self.kernel_lines.clone());
        matrix.probes.retain(|name, probe| self.probes.contains_key(name) || Probe::of(probe).is_none());
        matrix.probes.extend(self.probes.iter().map(|(name, probe)| (name.clone(), probe.current())));
        matrix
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
        Task::all_of(self.current().all_tasks())
    }

    pub fn select(&self, selection: &select::Selection) -> Result<Vec<Task>> {
        self.current().select(&selection.current()).map(Task::all_of)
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
            current::select::Selection { filters, profiles, probes, shard }
        }
    }

    impl Shard {
        pub fn take(self, tasks: &[Task]) -> Vec<Task> {
            self.part(tasks, |task| &task.cell)
        }
    }
}
