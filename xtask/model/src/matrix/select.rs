//! Which tasks a run has: profiles, filters, probes and shards.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::Result;
use globset::GlobSet;
use indexmap::IndexMap;
use peakrig_wire::axes::{Delegation, Swap};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Matrix;
use super::profile::Batch;
use crate::cell::{self, Cell};
use crate::family::Scope;
use crate::probe::{Probe, Task};
use crate::source::Source;
use peakrig_base::input::{BadInput, bad_input, unknown};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Globs over cell ids; any may match.
    pub filters: Vec<String>,
    pub profiles: Vec<String>,
    /// Names or globs.
    pub probes: Vec<String>,
    pub shard: Option<Shard>,
    /// A kernel to run the set-ups on, in place of their own: its name and its source.
    pub kernel: Option<(String, Source)>,
}

/// A name, or a glob over names. A test's name may look like a glob, as `test[a]` does, and still means that test.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    glob: GlobSet,
}

impl Pattern {
    pub fn new(text: &str) -> Pattern {
        Pattern { text: text.to_owned(), glob: crate::glob::compile(text).unwrap_or_default() }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn matches(&self, name: &str) -> bool {
        name == self.text || self.glob.is_match(name)
    }

    /// The name itself if it is among `names`, and else those that it matches as a glob.
    pub fn select<'a>(&self, names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let matched: Vec<&str> = names.filter(|name| self.matches(name)).collect();
        matched.iter().find(|name| **name == self.text).map(|name| vec![*name]).unwrap_or(matched)
    }

    /// Those of `probes` that have a check of this name, or single tests, whose names only a run can tell. At least one.
    pub fn owners(&self, probes: &[Probe]) -> Result<Vec<Probe>, BadInput> {
        probes.iter().try_for_each(Probe::check)?;
        let may_have = |probe: &&Probe| {
            matches!(probe, Probe::User(own) if own.tests.is_some())
                || probe.check_ids().iter().any(|id| self.matches(id))
        };
        let owners: Vec<Probe> = probes.iter().filter(may_have).cloned().collect();
        if owners.is_empty() {
            let what = if let [only] = probes { format!("check of {}", only.name()) } else { "check".to_owned() };
            return Err(BadInput(unknown(&what, &self.text, probes.iter().flat_map(Probe::check_ids))));
        }
        Ok(owners)
    }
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
    pub fn part<T: Clone>(self, tasks: &[T], cell: impl Fn(&T) -> &Cell) -> Vec<T> {
        let mut sizes: IndexMap<&str, usize> = IndexMap::new();
        tasks.iter().for_each(|task| *sizes.entry(&cell(task).kernel).or_default() += 1);
        sizes.sort_by(|_, a, _, b| b.cmp(a));
        let mut loads: Vec<usize> = vec![0; self.count.min(sizes.len())];
        sizes.retain(|_, size| {
            let lightest: usize = (0..loads.len()).min_by_key(|shard| loads[*shard]).unwrap_or_default();
            loads[lightest] += *size;
            lightest + 1 == self.index
        });
        tasks.iter().filter(|task| sizes.contains_key(cell(task).kernel.as_str())).cloned().collect()
    }
}

impl Matrix {
    /// The tasks of every profile with every probe: whatever may own a snapshot.
    pub fn all_tasks(&self) -> Vec<Task> {
        let probes: Vec<Probe> = self.probes.values().cloned().collect();
        let of_profile =
            |batches: &Vec<Batch>| probes.iter().flat_map(|probe| asked_for(batches, probe)).collect::<Vec<_>>();
        self.profiles.values().flat_map(of_profile).collect()
    }

    /// The probes that some profile runs.
    pub fn probes_in_profiles(&self) -> Vec<Probe> {
        let names: BTreeSet<&str> =
            self.profiles.values().flatten().flat_map(|it| &it.probes).map(Probe::name).collect();
        self.probes.values().filter(|probe| names.contains(probe.name())).cloned().collect()
    }

    /// The tasks of all shards. Each profile, probe and filter that is named must select one.
    pub fn select(&self, selection: &Selection) -> Result<Vec<Task>> {
        let probes = self.matching_any(&selection.probes)?;
        let names: &[String] =
            if selection.profiles.is_empty() { &["default".to_owned()] } else { &selection.profiles };
        let of_profile = |name: &String| self.profile_tasks(name, &probes, selection.kernel.as_ref());
        let by_profile: Vec<Vec<Task>> = names.iter().map(of_profile).collect::<Result<_>>()?;
        let mut chosen = by_profile.concat();

        let mut filters: Vec<GlobSet> = Vec::new();
        for filter in &selection.filters {
            let matcher = cell::matcher(filter).map_err(|error| bad_input!("{error}"))?;
            if !chosen.iter().any(|task| matcher.is_match(task.cell.to_string())) {
                return Err(bad_input!(
                    "the filter `{filter}` matches no cell of the profile {}; the nearest is `{}`",
                    names.join(" with "),
                    nearest(filter, &chosen)
                ));
            }
            filters.push(matcher);
        }
        let passes =
            |task: &Task| filters.is_empty() || filters.iter().any(|filter| filter.is_match(task.cell.to_string()));
        let require = |what: String, tasks: &[Task]| match &selection.filters[..] {
            [first, ..] if !tasks.iter().any(passes) => Err(bad_input!(
                "{what} runs in no cell that a filter matches; its nearest is `{}`",
                nearest(first, tasks)
            )),
            _ => Ok(()),
        };
        for (name, tasks) in names.iter().zip(&by_profile) {
            require(format!("the profile `{name}`"), tasks)?;
        }
        for text in &selection.probes {
            let pattern = Pattern::new(text);
            let tasks: Vec<Task> = chosen.iter().filter(|task| pattern.matches(task.probe.name())).cloned().collect();
            if tasks.is_empty() {
                return Err(bad_input!("the profile {} has no cells for the probe `{text}`", names.join(" with ")));
            }
            require(format!("the probe `{text}`"), &tasks)?;
        }
        let mut snapshots: BTreeSet<String> = BTreeSet::new();
        chosen.retain(|task| passes(task) && snapshots.insert(task.snapshot_name()));
        Ok(chosen)
    }

    /// With no `probes`, those of the profile.
    fn profile_tasks(&self, name: &str, probes: &[Probe], kernel: Option<&(String, Source)>) -> Result<Vec<Task>> {
        let batches =
            self.profiles.get(name).ok_or_else(|| bad_input!("{}", unknown("profile", name, self.profiles.keys())))?;
        let mut chosen: Vec<Task> = probes.iter().flat_map(|probe| asked_for(batches, probe)).collect();
        for batch in batches.iter().filter(|_| probes.is_empty()) {
            chosen.extend(batch.probes.iter().flat_map(|probe| tasks(&batch.cells, probe)));
        }
        if let Some((name, source)) = kernel {
            for Task { cell, .. } in &mut chosen {
                (cell.kernel, cell.source, cell.settings) = (name.clone(), source.clone(), self.settings(name));
            }
        }
        if chosen.is_empty() { Err(bad_input!("the profile {name} has no cells to run")) } else { Ok(chosen) }
    }

    /// The probes that `diff` or `bisect` runs: those that are `named` and have the check. Each name must give one.
    ///
    /// If none is named, the check may be any family's, and without a check they are those that run unasked.
    pub fn probes_with(&self, named: &[String], check: Option<&Pattern>) -> Result<Vec<Probe>, BadInput> {
        let families = self.probes.values().filter(|probe| probe.command().is_none()).cloned();
        match (named, check) {
            ([], None) => {
                Ok(families.filter(|probe| matches!(probe, Probe::Family(family) if family.runs_unasked())).collect())
            }
            ([], Some(check)) => check.owners(&families.filter(|probe| probe.check().is_ok()).collect::<Vec<_>>()),
            (_, None) => self.matching_any(named),
            (_, Some(check)) => {
                named.iter().try_for_each(|name| check.owners(&self.matching(name)?).map(drop))?;
                check.owners(&self.matching_any(named)?)
            }
        }
    }
}

/// The id that is most like a filter.
fn nearest(filter: &str, tasks: &[Task]) -> String {
    let ids = tasks.iter().map(|task| task.cell.to_string());
    ids.min_by_key(|id| strsim::levenshtein(filter, id)).unwrap_or_default()
}

/// A probe that is asked for by name runs where its profile has it, or else in the profile's own cells.
fn asked_for(batches: &[Batch], probe: &Probe) -> Vec<Task> {
    let has_it = |batch: &&Batch| batch.probes.iter().any(|other| other.name() == probe.name());
    let homes: Vec<&Batch> = batches.iter().filter(has_it).collect();
    if homes.is_empty() {
        return tasks(&batches[0].cells, probe);
    }
    homes.iter().flat_map(|batch| tasks(&batch.cells, probe)).collect()
}

pub(super) fn tasks(cells: &[Cell], probe: &Probe) -> Vec<Task> {
    let mut homes = match probe.scope() {
        Scope::Kernel => one_for_each_kernel(cells),
        _ => cells.iter().map(|cell| probe.home(cell)).collect(),
    };
    let mut seen = BTreeSet::new();
    homes.retain(|cell| seen.insert(cell.clone()));
    homes.into_iter().map(|cell| Task { cell, probe: probe.clone() }).collect()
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

#[cfg(test)]
#[path = "select_tests.rs"]
mod tests;
