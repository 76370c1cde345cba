//! `expect`: verdicts that no blessing can override.

use std::sync::OnceLock;

use globset::{Glob, GlobSet};
use peakrig_peaks::protocol::Reclaim;
use peakrig_peaks::reason::Verdict;
use peakrig_wire::axes::{Delegation, Swap};
use strum::VariantNames;

use super::Matrix;
use super::file::{self, Text};
use super::select::{Pattern, tasks};
use super::yaml::{Error, Located};
use crate::cell::{Cell, matcher};
use crate::family::{Family, Parity};
use crate::probe::Probe;
use crate::snapshot::{ItemOutcome, Snapshot};
use peakrig_base::input::unknown;

#[derive(Clone)]
pub struct ExpectedVerdict {
    pattern: Text,
    probe: Text,
    /// If there is one, the verdict is that of this check or test alone.
    check: Option<Text>,
    /// Of cells and of probes. Compiled when first asked for, since most commands never ask.
    matchers: OnceLock<(GlobSet, GlobSet)>,
    verdict: Verdict,
}

impl ExpectedVerdict {
    pub fn new(pattern: &Text, written: &file::Expectation) -> Result<ExpectedVerdict, Error> {
        let probe = written.probe.clone().unwrap_or_else(|| Located(pattern.0, Parity.name().to_owned()));
        for Located(line, glob) in [pattern, &probe] {
            Glob::new(glob).map_err(|error| Error::at(*line, error))?;
        }
        Ok(ExpectedVerdict {
            pattern: pattern.clone(),
            probe,
            check: written.check.clone(),
            matchers: OnceLock::new(),
            verdict: written.verdict,
        })
    }

    /// A glob that is too large to compile matches nothing, which [`Matrix::check_expectations`] refuses.
    fn matchers(&self) -> &(GlobSet, GlobSet) {
        self.matchers.get_or_init(|| {
            let probes = crate::glob::compile(&self.probe.1);
            (matcher(&self.pattern.1).unwrap_or_default(), probes.unwrap_or_default())
        })
    }

    fn applies(&self, id: &str, probe: &str) -> bool {
        let (cells, probes) = self.matchers();
        probes.is_match(probe) && cells.is_match(id)
    }
}

impl Matrix {
    /// The verdicts that `expect` demands of a probe in a cell.
    pub fn expected(&self, id: &str, probe: &str) -> Vec<Verdict> {
        let applies = |each: &&ExpectedVerdict| each.check.is_none() && each.applies(id, probe);
        self.expectations.iter().filter(applies).map(|each| each.verdict).collect()
    }

    /// How a probe's snapshot in a cell breaks what `expect` demands of its checks or tests, if it does.
    pub fn broken_checks(&self, id: &str, probe: &str, snapshot: &str) -> Option<String> {
        let mut complaints = Vec::new();
        for each in self.expectations.iter().filter(|each| each.check.is_some() && each.applies(id, probe)) {
            let (pattern, verdict) = (Pattern::new(&each.check.as_ref()?.1), each.verdict);
            // A glob over probes also takes in those that have no such check.
            if self.probes.get(probe).is_some_and(|probe| pattern.owners(std::slice::from_ref(probe)).is_err()) {
                continue;
            }
            let snapshot = Snapshot::read(snapshot);
            let names = pattern.select(snapshot.items.keys().copied());
            if names.is_empty() && snapshot.verdict != Some(verdict) {
                complaints.push(format!("`expect` says {verdict} for `{}`, which was not reported", pattern.as_str()));
            }
            for name in names {
                let (holds, outcome) = match snapshot.items[name].outcome {
                    ItemOutcome::Pass | ItemOutcome::Observed => (verdict == Verdict::Pass, "passed"),
                    ItemOutcome::Fail | ItemOutcome::ExpectedFailure => (verdict == Verdict::Fail, "failed"),
                    ItemOutcome::Skip | ItemOutcome::NotMeasured => {
                        (!matches!(verdict, Verdict::Pass | Verdict::Fail), "did not run")
                    }
                };
                complaints.extend((!holds).then(|| format!("`expect` says {verdict} for `{name}`, which {outcome}")));
            }
        }
        (!complaints.is_empty()).then(|| complaints.join("\n"))
    }

    /// The patterns that match no cell of any profile, and so guard nothing for now.
    pub fn idle_expectations(&self) -> Vec<&str> {
        let tasks = self.all_tasks();
        let guards =
            |each: &ExpectedVerdict| tasks.iter().any(|task| each.applies(&task.cell.to_string(), task.probe.name()));
        self.expectations.iter().filter(|each| !guards(each)).map(|each| each.pattern.1.as_str()).collect()
    }

    /// Refuses an expectation that could never guard anything, as after a typing mistake.
    pub fn check_expectations(&self) -> Result<(), Error> {
        let kernels: Vec<&str> = self.kernels.keys().map(String::as_str).collect();
        let axes = [
            ("kernel", &kernels[..]),
            ("swap set-up", Swap::VARIANTS),
            ("delegation set-up", Delegation::VARIANTS),
            ("reclaim mode", Reclaim::VARIANTS),
        ];
        let extend = |ids: Vec<String>, (_, values): &(&str, &[&str])| {
            ids.iter().flat_map(|id| values.iter().map(move |value| format!("{id}/{value}"))).collect()
        };
        let set_ups = axes[1..].iter().fold(vec![String::new()], extend);
        for each @ ExpectedVerdict { pattern: Located(line, pattern), probe, .. } in &self.expectations {
            let (cells, _) = each.matchers();
            let probes = self.matching(&probe.1).map_err(|error| Error::at(probe.0, error))?;
            let owners = each.check.as_ref().map(|Located(line, check)| {
                Pattern::new(check).owners(&probes).map_err(|error| Error::at(*line, error))
            });
            let probes = owners.unwrap_or(Ok(probes))?;
            if !kernels.iter().any(|kernel| set_ups.iter().any(|rest| cells.is_match(format!("{kernel}{rest}")))) {
                let misspelt = |(part, (axis, values)): (&str, (&str, &[&str]))| {
                    let glob = crate::glob::compile(part).ok()?;
                    (!values.iter().any(|value| glob.is_match(value))).then(|| unknown(axis, part, values))
                };
                let hint = pattern.split('/').zip(axes).find_map(misspelt);
                let hint = hint.unwrap_or_else(|| "an id is KERNEL/SWAP/DELEGATION/RECLAIM".to_owned());
                return Err(Error::at(*line, format!("`expect` has `{pattern}`, which no cell could match: {hint}")));
            }
            if let Some(home) = self.home_elsewhere(each, &probes, &set_ups) {
                let message = format!("`expect` has `{pattern}`, where `{}` never runs; it runs in `{home}`", probe.1);
                return Err(Error::at(*line, message));
            }
        }
        Ok(())
    }

    /// A probe that does not depend on an axis runs at only one of its values. If an expectation misses that for all
    /// its probes, this gives the cell that it should have named.
    fn home_elsewhere(&self, expectation: &ExpectedVerdict, probes: &[Probe], set_ups: &[String]) -> Option<Cell> {
        let template = self.profiles.values().flatten().find_map(|batch| batch.cells.first())?;
        let cell = |kernel: &String, set_up: &String| {
            let [_, swap, delegation, reclaim] = set_up.split('/').collect::<Vec<_>>()[..] else { return None };
            let (swap, delegation, reclaim) = (swap.parse().ok()?, delegation.parse().ok()?, reclaim.parse().ok()?);
            Some(Cell { kernel: kernel.clone(), swap, delegation, reclaim, ..template.clone() })
        };
        let is_named = |cell: &Cell| expectation.matchers().0.is_match(cell.to_string());
        let named = self.kernels.keys().flat_map(|kernel| set_ups.iter().filter_map(|set_up| cell(kernel, set_up)));
        let homes = |cell: Cell| probes.iter().flat_map(move |probe| tasks(std::slice::from_ref(&cell), probe));
        let mut homes = named.filter(is_named).flat_map(homes).map(|task| task.cell).peekable();
        let first = homes.peek().cloned();
        first.filter(|_| !homes.any(|home| is_named(&home)))
    }
}
