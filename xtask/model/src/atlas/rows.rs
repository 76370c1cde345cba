//! Compares each check and test across kernels, in each set-up.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use peakrig_language::Check;

use super::reading::{self, AtlasReading, WHOLE_SUITE};
use super::{
    AtlasCell, AtlasInput, AtlasKernel, Column, ProbeSnapshots, Row, RowKind, RowVariant, SetUpSnapshots, feature,
    fragment, words,
};
use crate::snapshot::{Form, Item, ItemOutcome};
use crate::upgrade::feature::Part;

/// One check or test in one set-up.
pub struct Behaviour<'a> {
    pub probe: &'a ProbeSnapshots,
    pub set_up: &'a SetUpSnapshots,
    pub form: Form,
    pub name: &'a str,
    /// For each kernel.
    pub readings: Vec<AtlasReading<'a>>,
    /// The set-ups that show the same.
    pub set_ups: Vec<String>,
}

pub fn of(evidence: &AtlasInput) -> Vec<Row> {
    let set_ups = evidence.probes.iter().map(|probe| probe.set_ups.iter());
    let read: Vec<Vec<_>> =
        set_ups.map(|all| all.map(|it| (it, reading::snapshots(&it.snapshots))).collect()).collect();
    let (mut rows, mut features) = (Vec::new(), Vec::new());
    for (probe, set_ups) in evidence.probes.iter().zip(&read) {
        let mut by_name: IndexMap<&str, Vec<Behaviour<'_>>> = IndexMap::new();
        for (set_up, snapshots) in set_ups {
            let items = snapshots.iter().rev().flatten().flat_map(|it| it.items.keys().map(|name| (*name, it.form)));
            for (name, form) in IndexMap::<_, _>::from_iter(items) {
                let readings = snapshots.iter().map(|snapshot| AtlasReading::of(snapshot.as_ref(), name)).collect();
                let behaviour = Behaviour { probe, set_up, form, name, readings, set_ups: vec![set_up.name()] };
                behaviour.join(by_name.entry(name).or_default());
            }
        }
        for behaviours in by_name.into_values() {
            for (index, behaviour) in behaviours.into_iter().enumerate() {
                let is_folded = behaviour.needs_a_feature();
                if !is_folded || behaviour.kind() < RowKind::Feature {
                    rows.push(behaviour.row(evidence, index > 0));
                }
                features.extend(is_folded.then_some(behaviour));
            }
        }
    }
    rows.extend(feature::rows(evidence, &features));
    rows
}

impl<'a> Behaviour<'a> {
    fn measured(&self) -> impl Iterator<Item = &'a Item<'a>> {
        self.readings.iter().filter_map(AtlasReading::item)
    }

    pub fn lacked(&self) -> impl Iterator<Item = &Part> {
        self.readings
            .iter()
            .filter_map(|reading| if let AtlasReading::Lacks(part) = reading { Some(part) } else { None })
    }

    /// A suite's tests are named by their authors, so nothing tells which of them belong together.
    fn needs_a_feature(&self) -> bool {
        self.form != Form::Suite && self.lacked().next().is_some()
    }

    fn kind(&self) -> RowKind {
        let fails = |item: &Item<'_>| matches!(item.outcome, ItemOutcome::Fail | ItemOutcome::ExpectedFailure);
        let ends_in_a_gap =
            |reading: &AtlasReading<'_>| !matches!(reading, AtlasReading::Measured(_) | AtlasReading::NoSnapshot);
        match self.measured().next() {
            None => RowKind::Unmeasured,
            Some(_) if self.measured().all(fails) => RowKind::Failing,
            Some(first) if self.measured().any(|item| item != first) => RowKind::Changed,
            // A suite skips a test for what the kernel lacks.
            Some(_) if self.form == Form::Suite && self.readings.iter().any(ends_in_a_gap) => RowKind::Feature,
            Some(_) => RowKind::Unchanged,
        }
    }

    /// Whether `other` shows each failure and each difference between kernels that this does.
    fn is_shown_by(&self, other: &Behaviour<'_>) -> bool {
        let both = self.readings.iter().zip(&other.readings).filter_map(|(own, its)| Some((own.item()?, its.item())));
        let both = Vec::from_iter(both);
        both.iter().all(|(own, its)| {
            its.is_some_and(|its| its.outcome == own.outcome)
                && both.iter().all(|(own_2, its_2)| own == own_2 || its != its_2)
        })
    }

    /// Takes its place among the `earlier` set-ups of the same check, if it adds anything to them.
    fn join(self, earlier: &mut Vec<Behaviour<'a>>) {
        let kind = self.kind();
        if earlier.first().is_none_or(|first| first.kind() == RowKind::Unmeasured && kind != RowKind::Unmeasured) {
            *earlier = vec![self];
        } else if let Some(other) = earlier.iter_mut().find(|other| self.is_shown_by(other)) {
            let repeats =
                |(own, its): (&AtlasReading<'_>, &AtlasReading<'_>)| *own == AtlasReading::NoSnapshot || own == its;
            other.set_ups.extend(self.readings.iter().zip(&other.readings).all(repeats).then(|| self.set_up.name()));
        } else if kind < RowKind::Feature {
            earlier.retain(|other| other.kind() != RowKind::Unchanged);
            earlier.push(self);
        }
    }

    fn check(&self) -> Option<&'a Check> {
        self.probe.program.as_ref()?.checks.iter().find(|check| check.id == self.name)
    }

    /// The files that it touches, and the other words that it is found by.
    pub fn files_and_terms(&self) -> (BTreeSet<String>, BTreeSet<String>) {
        let outline = self.probe.outlines.iter().find(|outline| outline.id == self.name);
        let mut files = outline.map(|outline| outline.files.clone()).unwrap_or_default();
        let steps = || self.check().into_iter().flat_map(|check| &check.steps);
        files.extend(steps().flat_map(|step| &step.words).filter(|word| word.starts_with('/')).cloned());
        let mut terms = BTreeSet::from_iter(steps().map(|step| step.verb.clone()));
        // Keys are among the other words, and among what a step lists.
        let is_key = |word: &&str| word.len() > 2 && word.chars().all(|c| c.is_ascii_lowercase() || c == '_');
        let results = self.measured().last().into_iter().flat_map(|item| &item.steps).map(|line| line.result);
        let words = steps().flat_map(|step| &step.words).map(String::as_str).chain(results);
        terms.extend(words.flat_map(|text| text.split([' ', '"', '+'])).filter(is_key).map(str::to_owned));
        match (self.form, Part::of_surface(self.name)) {
            (Form::Peaks, _) => files.extend(["memory.peak", "memory.swap.peak"].map(str::to_owned)),
            (Form::Surface, Part::File(file) | Part::Key { file, .. }) => files.extend([file]),
            (Form::Output, _) => {
                let lines = self.measured().flat_map(|item| &item.lines);
                terms.extend(lines.flat_map(|line| line.split_whitespace()).map(str::to_owned));
            }
            _ => {}
        }
        (files, terms)
    }

    /// Compares the first two neighbours that differ, or else runs it on the newest kernel that has a snapshot.
    pub fn command(&self, evidence: &AtlasInput, is_about_gaps: bool) -> String {
        let matters = |(_, reading): &(usize, &AtlasReading<'_>)| match reading {
            AtlasReading::Measured(_) => true,
            AtlasReading::NoSnapshot => false,
            _ => is_about_gaps,
        };
        let kernels = Vec::from_iter(self.readings.iter().enumerate().filter(matters));
        let selects = matches!(self.form, Form::Family | Form::Peaks | Form::Suite) && self.name != WHOLE_SUITE;
        let check = if selects { format!(" --check {}", shell_words::quote(self.name)) } else { String::new() };
        if let Some(pair) = kernels.windows(2).find(|pair| pair[0].1.item() != pair[1].1.item()) {
            return evidence.diff_command(self.probe, self.set_up, [pair[0].0, pair[1].0]) + &check;
        }
        let rank = |(reading, kernel): &(&AtlasReading<'_>, &AtlasKernel)| {
            (reading.item().is_some(), **reading != AtlasReading::NoSnapshot, kernel.is_plain)
        };
        let kernel = self.readings.iter().zip(&evidence.kernels).max_by_key(rank).map_or("", |(_, it)| &it.name);
        let (kernel, set_up) = (shell_words::quote(kernel), self.set_up.flags(self.probe.scope));
        // Only the checks of a family run one at a time.
        let check = if self.form == Form::Family { &check } else { "" };
        format!("{} --kernel {kernel} {}{set_up}{check}", evidence.probe, self.probe.flags)
    }

    /// Where an earlier set-up has a row too, the id names this one.
    fn row(&self, evidence: &AtlasInput, names_set_up: bool) -> Row {
        let mut ways: Vec<&Item<'_>> = Vec::new();
        let mut column = |reading: &AtlasReading<'a>| match reading {
            AtlasReading::Measured(item) => {
                Column::Variant(ways.iter().position(|way| way == item).unwrap_or_else(|| {
                    ways.push(item);
                    ways.len() - 1
                }))
            }
            AtlasReading::NoSnapshot => Column::NoSnapshot,
            _ => Column::Absent,
        };
        let columns: Vec<Column> = self.readings.iter().map(&mut column).collect();
        let (shared, own_lines) = split_lines(&ways);
        let (kind, check) = (self.kind(), self.check());
        let described = words::cells(self.form, self.name, check, &ways, &own_lines);
        let cell = |((column, reading), kernel)| -> Option<AtlasCell> {
            if let &Column::Variant(way) = column {
                described.get(way).cloned()
            } else {
                AtlasReading::gap(reading, kernel)
            }
        };
        let (files, terms) = self.files_and_terms();
        let set_up = if names_set_up { format!("@{}", self.set_up.name()) } else { String::new() };
        let outline = self.probe.outlines.iter().find(|outline| outline.id == self.name);
        Row {
            id: fragment(&format!("{}/{}", self.probe.name, self.name)) + &set_up,
            kind,
            probe: self.probe.name.clone(),
            name: self.name.to_owned(),
            promise: outline.and_then(|outline| outline.promise.clone()),
            set_ups: self.set_ups.clone(),
            cells: columns.iter().zip(&self.readings).zip(&evidence.kernels).filter_map(cell).collect(),
            variants: ways.iter().zip(own_lines).map(|(way, lines)| RowVariant { fails: way.fails(), lines }).collect(),
            steps: check.filter(|_| kind < RowKind::Feature).map(|it| words::steps(it, &ways)).unwrap_or_default(),
            command: self.command(evidence, kind == RowKind::Feature),
            columns,
            shared,
            files,
            terms,
            ..Row::default()
        }
    }
}

/// The lines that all have, and the rest of each. A step can stand twice in a check, so a line is shared only if it
/// does so equally often.
fn split_lines(ways: &[&Item<'_>]) -> (Vec<String>, Vec<Vec<String>>) {
    let mut counts: IndexMap<&str, Vec<usize>> = IndexMap::new();
    for (index, way) in ways.iter().enumerate() {
        way.lines.iter().for_each(|line| counts.entry(line).or_insert_with(|| vec![0; ways.len()])[index] += 1);
    }
    let is_even = |(_, counts): &(&&str, &Vec<usize>)| counts.iter().all(|count| *count == counts[0]);
    let shared: IndexSet<&str> = counts.iter().filter(is_even).map(|(line, _)| *line).collect();
    let lines = |way: &Item<'_>, wanted: bool| {
        way.lines.iter().filter(|line| shared.contains(**line) == wanted).map(|line| (*line).to_owned()).collect()
    };
    (ways.first().map(|way| lines(way, true)).unwrap_or_default(), ways.iter().map(|way| lines(way, false)).collect())
}
