//! What changes from one kernel to another: what breaks, what is fixed, and what is new or gone.
//!
//! It needs only snapshots, so it serves a measurement, a stored run and a project's blessed snapshots alike.

pub(crate) mod feature;
pub(crate) mod item;
#[cfg(test)]
mod tests;

use indexmap::{IndexMap, IndexSet};
use peakrig_language::{Program, list};
use serde::Serialize;
use strum::Display;

use crate::matrix::select::Pattern;
use crate::snapshot::{Form, Snapshot};
use feature::Features;

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ChangeKind {
    Regression,
    Fix,
    Changed,
    Added,
    Removed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub kind: ChangeKind,
    pub probe: String,
    /// The check or single test; null for a whole probe or a feature.
    pub check: Option<String>,
    /// One sentence, which names both releases.
    pub summary: String,
    /// What each side gave; null where it has no such thing.
    pub old: Option<String>,
    pub new: Option<String>,
    pub promise: Option<String>,
    /// In words, with what the side that fails gave, or else the new one.
    pub steps: Vec<String>,
    /// For a feature, the checks or tests that it brings or takes away.
    pub covers: Vec<String>,
    /// The command that shows it again.
    pub command: Option<String>,
    /// For a regression, a C program that shows it without peakrig.
    pub reproducer: Option<String>,
    /// Why there is no such program.
    pub no_reproducer: Option<String>,
}

/// A probe's checks or tests that give the same on both sides.
#[derive(Debug, Default, Serialize)]
pub struct Unchanged {
    pub same: IndexSet<String>,
    /// These are not among `same`.
    pub failing: IndexSet<String>,
    /// Nothing is known of these, on one side or on both.
    pub not_measured: IndexSet<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Upgrade {
    pub changes: Vec<Change>,
    /// By probe.
    pub unchanged: IndexMap<String, Unchanged>,
}

/// What a probe gave on one kernel.
#[derive(Clone, Debug, PartialEq)]
pub enum SideResult {
    Snapshot(String),
    /// The signatures of the kernel's faults.
    Faults(Vec<String>),
}

/// One probe on both kernels. Each array has the old one first.
pub struct Pair<'a> {
    pub probe: &'a str,
    /// Its checks, if they are known. They give the promises, the steps and the reproducers.
    pub program: Option<&'a Program>,
    pub releases: [&'a str; 2],
    pub found: [&'a SideResult; 2],
    /// The command that compares it again, if there is one.
    pub command: Option<&'a str>,
}

/// With `only`, other checks and tests are left out.
pub fn classify(pairs: &[Pair<'_>], only: Option<&Pattern>) -> Upgrade {
    let (mut upgrade, mut features) = (Upgrade::default(), Features::default());
    for pair in pairs {
        let unchanged = upgrade.unchanged.entry(pair.probe.to_owned()).or_default();
        let [SideResult::Snapshot(old), SideResult::Snapshot(new)] = pair.found else {
            let change = pair.faults();
            unchanged.failing.extend(change.is_none().then(|| "a kernel fault".to_owned()));
            upgrade.changes.extend(change);
            continue;
        };
        let sides = [Snapshot::read(old), Snapshot::read(new)];
        let has_items = |side: &Snapshot<'_>| side.form == Form::Suite || !side.items.is_empty();
        if sides[0].form != sides[1].form || sides[0].form == Form::Output || !sides.iter().all(has_items) {
            match sides[0].exit_status {
                _ if old != new => upgrade.changes.push(pair.whole(&sides, [old, new])),
                Some("0") => unchanged.same.extend(["its output".to_owned()]),
                Some(_) => unchanged.failing.extend(["its output".to_owned()]),
                None => unchanged.not_measured.extend(["all of it".to_owned()]),
            }
            continue;
        }
        let names: IndexSet<&str> = sides[1].items.keys().chain(sides[0].items.keys()).copied().collect();
        let names = only.map_or_else(|| Vec::from_iter(names.clone()), |only| only.select(names.iter().copied()));
        let changes: Vec<Change> =
            names.iter().filter_map(|name| item::compare(pair, &sides, name, unchanged, &mut features)).collect();
        // A test that fails explains its suite's exit status.
        let is_explained = changes.iter().any(|change| change.kind <= ChangeKind::Fix) || only.is_some();
        if sides[0].unfinished != sides[1].unfinished || (sides[0].exit_status != sides[1].exit_status && !is_explained)
        {
            let ends = sides.each_ref().map(ending);
            upgrade.changes.push(pair.whole(&sides, [&ends[0], &ends[1]]));
        }
        upgrade.changes.extend(changes);
    }
    upgrade.changes.extend(features.into_changes());
    // Several set-ups may show one change.
    let mut seen = IndexSet::new();
    upgrade.changes.retain(|change| seen.insert((change.probe.clone(), change.summary.clone())));
    upgrade.changes.sort_by_key(|change| change.kind);
    upgrade
}

/// How a probe ended as a whole.
fn ending(snapshot: &Snapshot<'_>) -> String {
    match (snapshot.unfinished, snapshot.exit_status, snapshot.verdict) {
        (Some(how), ..) => format!("does not finish ({how})"),
        (_, Some("timed out"), _) => "times out".to_owned(),
        (_, Some(status), _) => format!("exits with {status}"),
        (.., Some(verdict)) if snapshot.reasons.is_empty() => format!("has the verdict {verdict}"),
        (.., Some(verdict)) => format!("has the verdict {verdict} ({})", list(&snapshot.reasons)),
        _ => "gives a result".to_owned(),
    }
}

impl Pair<'_> {
    fn change(&self, kind: ChangeKind, summary: String, [old, new]: [Option<String>; 2]) -> Change {
        Change {
            kind,
            probe: self.probe.to_owned(),
            check: None,
            summary,
            old,
            new,
            promise: None,
            steps: Vec::new(),
            covers: Vec::new(),
            command: self.command.map(str::to_owned),
            reproducer: None,
            no_reproducer: None,
        }
    }

    fn faults(&self) -> Option<Change> {
        let [old, new] =
            self.found.map(|found| if let SideResult::Faults(signatures) = found { &signatures[..] } else { &[] });
        let only_in = |a: &[String], b: &[String]| list(a.iter().filter(|signature| !b.contains(signature)));
        let (kind, faults, [with, without]) = match (only_in(new, old), only_in(old, new)) {
            (gained, _) if !gained.is_empty() => (ChangeKind::Regression, gained, [1, 0]),
            (_, lost) if !lost.is_empty() => (ChangeKind::Fix, lost, [0, 1]),
            _ => return None,
        };
        let (probe, with, without) = (self.probe, self.releases[with], self.releases[without]);
        let summary = format!("Under the probe {probe}, {with} has a kernel fault that {without} has not: {faults}.");
        Some(self.change(kind, summary, [old, new].map(|side| (!side.is_empty()).then(|| side.join("\n")))))
    }

    /// A change that belongs to no check or test.
    fn whole(&self, sides: &[Snapshot<'_>; 2], texts: [&String; 2]) -> Change {
        let succeeds = |side: &Snapshot<'_>| Some(side.exit_status? == "0" && side.unfinished.is_none());
        let finishes = |side: &Snapshot<'_>| side.unfinished.is_none() && side.exit_status != Some("timed out");
        let kind = match (sides.each_ref().map(succeeds), sides.each_ref().map(finishes)) {
            ([Some(true), Some(false)], _) | ([Some(_), _], [true, false]) => ChangeKind::Regression,
            ([Some(false), Some(true)], _) | ([_, Some(_)], [false, true]) => ChangeKind::Fix,
            _ => ChangeKind::Changed,
        };
        let ([before, after], [old, new], probe) = (sides.each_ref().map(ending), self.releases, self.probe);
        let summary = if before == after {
            format!("The probe {probe} {after} on {old} and on {new}, with other output.")
        } else {
            format!("The probe {probe} {before} on {old}, and {after} on {new}.")
        };
        self.change(kind, summary, texts.map(|text| Some(text.clone())))
    }
}
