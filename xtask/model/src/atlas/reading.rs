//! What one snapshot says of one check or test, and why it says nothing.

use peakrig_language::list;

use super::{AtlasCell, AtlasKernel, CellState};
use crate::snapshot::{Form, Item, ItemOutcome, Snapshot};
use crate::upgrade::feature::Part;
use crate::upgrade::item::lacked;

/// The item that stands for a suite which goes wrong outside its tests.
pub const WHOLE_SUITE: &str = "(the whole suite)";
/// What a kernel lacks whose `memory.peak` is read-only. It names the file, so it is folded into its feature.
const NO_RESET: &str = "memory.peak cannot be reset";

#[derive(Clone, PartialEq)]
pub enum AtlasReading<'a> {
    Measured(&'a Item<'a>),
    Lacks(Part),
    /// With the reason.
    NotMeasured(String),
    NoSnapshot,
}

/// Reads one probe's snapshots, and gives each exit status that no test explains an item that fails.
pub fn snapshots(texts: &[Option<String>]) -> Vec<Option<Snapshot<'_>>> {
    let mut all: Vec<_> = texts.iter().map(|text| text.as_deref().map(Snapshot::read)).collect();
    let goes_wrong = |it: &Snapshot<'_>| {
        let is_explained = it.exit_status != Some("timed out") && it.items.values().any(Item::fails);
        it.unfinished.is_some() || (it.exit_status.is_some_and(|status| status != "0") && !is_explained)
    };
    let any_goes_wrong = all.iter().flatten().any(goes_wrong);
    for snapshot in all.iter_mut().flatten().filter(|_| any_goes_wrong) {
        let fails = goes_wrong(snapshot);
        match snapshot.form {
            Form::Output if fails => snapshot.items.values_mut().for_each(|item| item.outcome = ItemOutcome::Fail),
            Form::Suite => {
                let item = snapshot.items.entry(WHOLE_SUITE).or_default();
                item.outcome = if fails { ItemOutcome::Fail } else { ItemOutcome::Pass };
                item.lines =
                    Vec::from_iter(snapshot.exit_status.into_iter().chain(snapshot.unfinished).filter(|_| fails));
            }
            _ => {}
        }
    }
    all
}

impl<'a> AtlasReading<'a> {
    pub fn of(snapshot: Option<&'a Snapshot<'a>>, name: &str) -> AtlasReading<'a> {
        let Some(snapshot) = snapshot else { return AtlasReading::NoSnapshot };
        let why = match snapshot.items.get(name) {
            Some(item) if item.outcome == ItemOutcome::Skip => {
                return AtlasReading::NotMeasured("the test is skipped".into());
            }
            Some(item) if item.outcome != ItemOutcome::NotMeasured => return AtlasReading::Measured(item),
            Some(Item { reason: Some(reason), .. }) => (*reason).to_owned(),
            _ if !snapshot.reasons.is_empty() => list(&snapshot.reasons),
            Some(_) => "a check that it builds on did not pass".to_owned(),
            None if snapshot.form == Form::Suite => "the suite did not finish".to_owned(),
            None if snapshot.form == Form::Unknown => "the snapshot is damaged".to_owned(),
            None => "the snapshot does not have it".to_owned(),
        };
        let has = |reason: &str| snapshot.reasons.contains(&reason);
        match (lacked(snapshot, name), snapshot.form) {
            (Some(_), Form::Peaks) if has("no-peak-file") => AtlasReading::Lacks(Part::File("memory.peak".to_owned())),
            (Some(_), Form::Peaks) if has("peak-read-only") => AtlasReading::Lacks(Part::Checks(NO_RESET.to_owned())),
            (Some(part), _) => AtlasReading::Lacks(part),
            (None, _) => AtlasReading::NotMeasured(why),
        }
    }

    pub fn item(&self) -> Option<&'a Item<'a>> {
        if let AtlasReading::Measured(item) = self { Some(item) } else { None }
    }

    /// Its cell, unless it was measured.
    pub fn gap(&self, kernel: &AtlasKernel) -> Option<AtlasCell> {
        Some(match self {
            AtlasReading::Measured(_) => return None,
            AtlasReading::Lacks(part) => lacking(&[part], kernel),
            AtlasReading::NotMeasured(why) => AtlasCell::new(CellState::NotMeasured, format!("Not measured ({why}).")),
            AtlasReading::NoSnapshot => AtlasCell::new(CellState::NoSnapshot, "There is no snapshot."),
        })
    }
}

/// The cell of a kernel that has none of `parts`.
pub fn lacking(parts: &[&Part], kernel: &AtlasKernel) -> AtlasCell {
    match kernel.unset.iter().find(|option| parts.iter().all(|part| option.provides(part))) {
        Some(unset) => {
            let text = format!("Not built in ({} is unset): it lacks {}.", unset.option, describe(parts));
            AtlasCell::new(CellState::NotBuiltIn, text)
        }
        None => AtlasCell::new(CellState::Absent, format!("Absent: it lacks {}.", describe(parts))),
    }
}

/// Such as `the files a, b; the key c in d`.
pub fn describe(parts: &[&Part]) -> String {
    let mut groups: indexmap::IndexMap<(&str, String), Vec<&String>> = indexmap::IndexMap::new();
    let mut needs = Vec::new();
    for part in parts {
        match part {
            Part::File(file) => groups.entry(("file", String::new())).or_default().push(file),
            Part::Key { file, key } => groups.entry(("key", format!(" in {file}"))).or_default().push(key),
            Part::Named(what, name) => groups.entry((what, String::new())).or_default().push(name),
            Part::Checks(how) => needs.push(how),
            Part::Tests => return "this test".to_owned(),
        }
    }
    let phrase = |((noun, place), names): (&(&str, String), &Vec<&String>)| {
        format!("the {noun}{} {}{place}", if names.len() == 1 { "" } else { "s" }, list(names))
    };
    let needs = (!needs.is_empty()).then(|| format!("what some checks need ({})", list(needs)));
    Vec::from_iter(groups.iter().map(phrase).chain(needs)).join("; ")
}
