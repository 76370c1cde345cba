//! One row for each feature that some kernel lacks, with its files, its keys and the checks that need it.
//!
//! What belongs to one feature is decided as in the upgrade report.

use indexmap::{IndexMap, IndexSet};
use peakrig_language::list;

use super::reading::{AtlasReading, describe, lacking};
use super::rows::Behaviour;
use super::{AtlasCell, AtlasInput, CellState, Column, FEATURE, Row, RowKind, RowVariant, fragment, letter};
use crate::snapshot::{Form, ItemOutcome};
use crate::upgrade::feature::Part;

/// Each part, with what was not measured somewhere for the lack of it.
type Parts<'a> = IndexMap<&'a Part, Vec<&'a Behaviour<'a>>>;

/// What one kernel has of a feature.
#[derive(Default, PartialEq)]
struct Share<'a> {
    has: Vec<&'a Part>,
    lacks: Vec<&'a Part>,
    failing: Vec<String>,
}

pub fn rows<'a>(evidence: &AtlasInput, behaviours: &'a [Behaviour<'a>]) -> Vec<Row> {
    let mut parts = Parts::new();
    for behaviour in behaviours {
        for part in behaviour.lacked().collect::<IndexSet<_>>() {
            parts.entry(part).or_default().push(behaviour);
        }
    }
    let all = Vec::from_iter(parts.keys().copied());
    let names = Vec::from_iter(all.iter().map(|part| part.feature(&all, "")));
    let mut features: IndexMap<&str, Parts<'_>> = IndexMap::new();
    for (name, (part, behaviours)) in names.iter().zip(parts) {
        let whole = name.strip_prefix("checks of ").filter(|file| names.iter().any(|name| name == file));
        features.entry(whole.unwrap_or(name)).or_default().insert(part, behaviours);
    }
    let mut rows = Vec::from_iter(features.iter().map(|(name, parts)| row(evidence, &title(name, parts), parts)));
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    rows
}

/// A row that is called `cpu.stat` and says "absent" would be wrong, where only `cpu.stat.local` is.
fn title(name: &str, parts: &Parts<'_>) -> String {
    let mut paths = parts.values().flatten().flat_map(|behaviour| behaviour.files_and_terms().0);
    match (Vec::from_iter(parts.keys()).as_slice(), name.strip_prefix("checks of ")) {
        ([Part::File(file)], _) if file.contains('.') => file.clone(),
        ([Part::File(file)], _) => paths.find(|path| path.ends_with(&format!("/{file}"))).unwrap_or(file.clone()),
        (_, Some(what)) => {
            format!("what checks need of {}", what.split(' ').max_by_key(|word| word.len()).unwrap_or(what))
        }
        _ => name.to_owned(),
    }
}

fn label(behaviour: &Behaviour<'_>) -> String {
    format!("{}/{}", behaviour.probe.name, behaviour.name)
}

fn share<'a>(parts: &Parts<'a>, kernel: usize) -> Share<'a> {
    let (mut share, mut failing) = (Share::default(), IndexSet::new());
    for (part, behaviours) in parts {
        let readings = || behaviours.iter().map(|behaviour| &behaviour.readings[kernel]);
        if readings().any(|reading| matches!(reading, AtlasReading::Lacks(lacked) if lacked == *part)) {
            share.lacks.push(part);
        } else if readings().any(|reading| reading.item().is_some()) {
            share.has.push(part);
        }
        failing.extend(
            behaviours.iter().filter(|it| it.readings[kernel].item().is_some_and(|it| it.fails())).map(|it| label(it)),
        );
    }
    Share { failing: Vec::from_iter(failing), ..share }
}

/// What the kernels with the share at `index` have, by how it differs from the share before.
fn sentences(ways: &[Share<'_>], index: usize) -> String {
    // What a check needs cannot be listed as a file or a key can.
    let in_both = |a: &[&Part], b: &[&Part]| {
        describe(&Vec::from_iter(a.iter().copied().filter(|part| b.contains(part) && !matches!(part, Part::Checks(_)))))
    };
    let share = &ways[index];
    let earlier = index.checked_sub(1).map(|earlier| &ways[earlier]);
    let changes = earlier
        .iter()
        .flat_map(|it| [("plus", in_both(&share.has, &it.lacks)), ("without", in_both(&share.lacks, &it.has))]);
    let changes: String =
        changes.filter(|(_, what)| !what.is_empty()).map(|(how, what)| format!(", {how} {what}")).collect();
    let has = match in_both(&share.has, &share.has) {
        _ if !changes.is_empty() => format!("As in {}{changes}.", letter(index - 1)),
        _ if share.lacks.is_empty() && index > 0 => "It has all of it.".to_owned(),
        what if what.is_empty() => "It has what the checks need.".to_owned(),
        what => format!("It has {what}."),
    };
    let needs = Vec::from_iter(share.lacks.iter().copied().filter(|part| matches!(part, Part::Checks(_))));
    let lacks = (!needs.is_empty()).then(|| format!(" It lacks {}.", describe(&needs)));
    let failing = (!share.failing.is_empty()).then(|| format!(" Failing: {}.", list(&share.failing)));
    [Some(has), lacks, failing].into_iter().flatten().collect()
}

fn row(evidence: &AtlasInput, name: &str, parts: &Parts<'_>) -> Row {
    let members = IndexMap::<_, _>::from_iter(parts.values().flatten().map(|behaviour| (label(behaviour), *behaviour)));
    let is_measured = members.values().flat_map(|it| &it.readings).any(|reading| reading.item().is_some());
    let (mut ways, mut columns, mut cells) = (Vec::new(), Vec::new(), Vec::new());
    for (index, kernel) in evidence.kernels.iter().enumerate() {
        let share = share(parts, index);
        let readings = || members.values().map(|behaviour| &behaviour.readings[index]);
        if share.has.is_empty() && share.failing.is_empty() {
            let gap =
                readings().find(|reading| **reading != AtlasReading::NoSnapshot).unwrap_or(&AtlasReading::NoSnapshot);
            columns.push(if *gap == AtlasReading::NoSnapshot { Column::NoSnapshot } else { Column::Absent });
            cells.push(match share.lacks[..] {
                // What no kernel meets may as well be the guest's lack.
                [Part::Checks(how), ..] if !is_measured => {
                    AtlasCell::new(CellState::NotMeasured, format!("Not measured ({how})."))
                }
                [] => gap.gap(kernel).unwrap_or_else(|| lacking(&share.lacks, kernel)),
                _ => lacking(&share.lacks, kernel),
            });
            continue;
        }
        let state = match () {
            _ if !share.failing.is_empty() => CellState::Fails,
            _ if !share.lacks.is_empty() => CellState::Partial,
            _ if readings().filter_map(AtlasReading::item).any(|item| item.outcome == ItemOutcome::Pass) => {
                CellState::Holds
            }
            _ => CellState::Observed,
        };
        let way = ways.iter().position(|other| *other == share).unwrap_or_else(|| {
            ways.push(share);
            ways.len() - 1
        });
        columns.push(Column::Variant(way));
        cells.push(AtlasCell::new(state, sentences(&ways, way)));
    }
    let first = members[0];
    let covers =
        Vec::from_iter(members.iter().filter(|(_, it)| it.form != Form::Surface).map(|(label, _)| label.clone()));
    let variant = |way: &Share<'_>| RowVariant {
        fails: !way.failing.is_empty(),
        lines: way.has.iter().map(|part| describe(&[part])).collect(),
    };
    let mut row = Row {
        id: format!("{FEATURE}{}", fragment(name)),
        kind: if is_measured { RowKind::Feature } else { RowKind::Unmeasured },
        probe: first.probe.name.clone(),
        name: name.to_owned(),
        set_ups: first.set_ups.clone(),
        variants: ways.iter().map(variant).collect(),
        command: first.command(evidence, true),
        columns,
        cells,
        covers,
        ..Row::default()
    };
    for (files, terms) in members.values().map(|behaviour| behaviour.files_and_terms()) {
        row.files.extend(files);
        row.terms.extend(terms);
    }
    for part in parts.keys() {
        match part {
            Part::File(file) => row.files.extend([file.clone()]),
            Part::Key { key: name, .. } | Part::Named(_, name) => row.terms.extend([name.clone()]),
            Part::Checks(_) | Part::Tests => {}
        }
    }
    row
}
