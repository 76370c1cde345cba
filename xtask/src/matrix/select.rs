//! Which tasks a run has: profiles, filters, probes and shards.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::Result;
use globset::GlobSet;
use indexmap::IndexMap;
use peakrig_wire::axes::{Delegation, Swap};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Cell, Matrix, Task, cell};
use crate::input::{bad_input, unknown};
use crate::probes::Probe;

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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, Self::Err> {
        let shard: Option<Shard> = text
            .split_once('/')
            .and_then(|(index, count)| Some(Shard { index: index.parse().ok()?, count: count.parse().ok()? }));
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.index))
            .ok_or("write I/N with I from 1 to N, such as 2/3")
    }
}

impl Shard {
    /// Whole kernels go to the shard with the fewest tasks so far, the largest kernel first.
    pub fn take(self, tasks: &[Task]) -> Vec<Task> {
        let mut sizes: IndexMap<&str, usize> = IndexMap::new();
        tasks.iter().for_each(|task| *sizes.entry(&task.cell.kernel).or_default() += 1);
        sizes.sort_by(|_, a, _, b| b.cmp(a));
        let mut loads: Vec<usize> = vec![0; self.count.min(sizes.len())];
        sizes.retain(|_, size| {
            let lightest: usize = (0..loads.len()).min_by_key(|shard| loads[*shard]).unwrap_or_default();
            loads[lightest] += *size;
            lightest + 1 == self.index
        });
        tasks.iter().filter(|task| sizes.contains_key(task.cell.kernel.as_str())).cloned().collect()
    }
}

impl Matrix {
    pub fn probe(&self, name: &str) -> Result<&Probe> {
        self.probes.get(name).ok_or_else(|| bad_input!("{}", unknown("probe", name, self.probes.keys())))
    }

    /// The tasks of every profile with every probe: whatever may own a snapshot.
    pub fn all_tasks(&self) -> Vec<Task> {
        let probes: Vec<Probe> = self.probes.values().cloned().collect();
        self.profiles.values().flat_map(|profile| tasks(&profile.cells, &probes)).collect()
    }

    /// The tasks of all shards.
    pub fn select(&self, selection: &Selection) -> Result<Vec<Task>> {
        let probes: Vec<Probe> =
            selection.probes.iter().map(|name| self.probe(name).cloned()).collect::<Result<_>>()?;
        let names: &[String] =
            if selection.profiles.is_empty() { &["default".to_owned()] } else { &selection.profiles };
        let mut chosen: Vec<Task> = Vec::new();
        for name in names {
            let profile: &super::Profile = self
                .profiles
                .get(name)
                .ok_or_else(|| bad_input!("{}", unknown("profile", name, self.profiles.keys())))?;
            chosen.extend(tasks(&profile.cells, if probes.is_empty() { &profile.probes } else { &probes }));
        }
        if chosen.is_empty() {
            return Err(bad_input!("the profile {} has no cells to run", names.join(" with ")));
        }
        let ids: Vec<String> = chosen.iter().map(|task| task.cell.to_string()).collect();
        let mut filters: Vec<GlobSet> = Vec::new();
        for filter in &selection.filters {
            let matcher: GlobSet = cell::matcher(filter).map_err(|error| bad_input!("{error}"))?;
            if !ids.iter().any(|id| matcher.is_match(id)) {
                let nearest: &String = ids.iter().min_by_key(|id| strsim::levenshtein(filter, id)).unwrap_or(filter);
                return Err(bad_input!(
                    "the filter `{filter}` matches no cell of the profile {}; the nearest is `{nearest}`",
                    names.join(" with ")
                ));
            }
            filters.push(matcher);
        }
        let mut snapshots: BTreeSet<String> = BTreeSet::new();
        chosen.retain(|task| {
            (filters.is_empty() || filters.iter().any(|filter| filter.is_match(task.cell.to_string())))
                && snapshots.insert(task.snapshot_name())
        });
        Ok(chosen)
    }
}

fn tasks(cells: &[Cell], probes: &[Probe]) -> Vec<Task> {
    let mut tasks: Vec<Task> = Vec::new();
    for probe in probes {
        let places: Vec<Cell> = if probe.is_per_kernel() { one_for_each_kernel(cells) } else { cells.to_vec() };
        tasks.extend(places.into_iter().map(|cell| Task { cell, probe: probe.clone() }));
    }
    tasks
}

/// For each kernel a cell that hides nothing: one of the profile's if it has one.
fn one_for_each_kernel(cells: &[Cell]) -> Vec<Cell> {
    let is_plain = |cell: &&Cell| -> bool {
        cell.delegation == Delegation::Root && matches!(cell.swap, Swap::None | Swap::Partition)
    };
    let mut kernels: BTreeSet<String> = BTreeSet::new();
    cells
        .iter()
        .filter(is_plain)
        .cloned()
        .chain(cells.iter().map(Cell::made_plain))
        .filter(|cell| kernels.insert(cell.kernel.clone()))
        .collect()
}
