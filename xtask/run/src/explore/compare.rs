//! The oracle of two kernels: the steps whose result, or the state after them, differs.

use std::collections::BTreeSet;

use peakrig_language::Reading;
use peakrig_language::explore::{Effect, STATE};

use super::anomaly::{Anomaly, Oracle};
use super::files::{self, ReadingKind};
use super::sequence::{FileWrite, Sequence, split_path};
use super::state::{State, Subject, exactly, fields, is_task, kind_of, text_of};

/// By how much two amounts may differ: less than a program allocates at once, and more than its tasks and the
/// per-CPU batches take.
pub const MARGIN: u64 = 3 << 20;

/// What a new cgroup has in these files depends on the tree around it.
const INHERITED: [&str; 3] = ["cgroup.events", "cgroup.type", "cgroup.controllers"];

/// A subject, the expectation that the first side meets, and what the second has.
pub type Contrast = (Subject, String, String);

fn contrast_of_amounts(old: &str, new: &str) -> Option<(String, String)> {
    let (old, new) = (old.parse::<u64>().ok()?, new.parse::<u64>().ok()?);
    let (relation, opposite) = if old < new { ('<', '>') } else { ('>', '<') };
    let middle = old.midpoint(new) >> 20;
    (old.abs_diff(new) > MARGIN).then(|| (format!("{relation} {middle}M"), format!("{opposite} {middle}M")))
}

/// The keys in which two readings differ, each with the first side's expectation and the second's value.
fn contrast(item: &str, kind: ReadingKind, old: &Reading, new: &Reading) -> Vec<(Option<String>, String, String)> {
    let Some((before, after)) = text_of(old).zip(text_of(new)).filter(|_| kind != ReadingKind::Exact) else {
        return (old != new).then(|| (None, exactly(item, old), exactly(item, new))).into_iter().collect();
    };
    if kind == ReadingKind::Amount {
        return contrast_of_amounts(before, after).map(|(old, new)| (None, old, new)).into_iter().collect();
    }
    let shown = |value: &str| if kind == ReadingKind::Occurrences && value != "0" { "> 0" } else { value }.to_owned();
    let differing = fields(before).filter_map(|(key, old)| {
        let new = fields(after).find(|(other, _)| *other == key)?.1;
        (shown(old) != shown(new)).then(|| (Some(key.to_owned()), shown(old), shown(new)))
    });
    differing.collect()
}

/// How two states differ in one item. What is gone on one side with its task or cgroup shows elsewhere.
pub fn contrast_item(states: [&State; 2], owner: &str, item: &str) -> Vec<Contrast> {
    match states.map(|state| state.reading(owner, item)) {
        [Some(old), Some(new)] if old != new => {
            let differing = contrast(item, kind_of(owner, item), old, new).into_iter();
            differing.map(|(key, old, new)| (Subject::item(owner, item, key.as_deref()), old, new)).collect()
        }
        [old, new] if old.is_some() != new.is_some() && !is_task(owner) => {
            let [old, new] = [old, new].map(|side| if side.is_some() { "yes" } else { "no" }.to_owned());
            vec![(Subject::Presence { cgroup: owner.to_owned(), file: item.to_owned() }, old, new)]
        }
        _ => Vec::new(),
    }
}

fn contrast_results(sequence: &Sequence, index: usize, old: &Reading, new: &Reading) -> Option<Contrast> {
    let action = &sequence.actions[index];
    if action.verb == "read" {
        let file = split_path(sequence.path(index, action.word(0))).1;
        // The whole of a keyed file differs as soon as one kernel has a key more.
        let (_, old, new) =
            contrast(file, files::facts(file).kind, old, new).pop().filter(|(key, ..)| key.is_none())?;
        return Some((Subject::Result, old, new));
    }
    // How much can be reclaimed differs from run to run.
    let has_tried = |reading: &Reading| matches!(&*result(reading), "ok" | "EAGAIN");
    let is_luck = action.word(0).ends_with("memory.reclaim") && has_tried(old) && has_tried(new);
    (old != new && !is_luck).then(|| (Subject::Result, result(old), result(new)))
}

/// Whether the last action may start reclaim, with more than one holder of memory to take from.
fn has_a_choice_of_victims(sequence: &Sequence) -> bool {
    let Some(last) = sequence.actions.len().checked_sub(1) else { return false };
    let squeezes = |write: FileWrite<'_>| matches!(write.file, "memory.max" | "memory.high" | "memory.reclaim");
    let since_the_first = sequence.actions.iter().skip_while(|action| action.verb != "alloc");
    let holders = since_the_first.filter(|it| it.verb == "alloc" || (it.verb == "spawn" && it.worker.is_some()));
    (matches!(&*sequence.occasion(last), "charge" | "birth") || sequence.write(last).is_some_and(squeezes))
        && holders.count() > 1
}

/// The expectation that a step's result meets.
pub fn result(reading: &Reading) -> String {
    if text_of(reading) == Some("") { "ok".to_owned() } else { exactly("", reading) }
}

/// Puts first what is most likely the cause of the rest.
pub fn rank(subject: &Subject, written: Option<&str>) -> (u8, isize) {
    // Counts go up the tree, and all else comes down.
    let depth = match subject {
        Subject::Item { owner, item, .. } if files::facts(item).is_cumulative || item == "pids.current" => {
            -(owner.split('/').filter(|name| *name != ".").count() as isize)
        }
        _ => 0,
    };
    let kind = match subject {
        Subject::Result => 0,
        Subject::Item { item, .. } if item == STATE => 1,
        Subject::Item { item, .. } if Some(&**item) == written => 2,
        Subject::Item { item, .. } if matches!(&**item, "cgroup.type" | "cpuset.cpus.partition") => 3,
        Subject::Item { owner, .. } if is_task(owner) => 6,
        Subject::Item { item, .. } if files::facts(item).is_cumulative => 7,
        Subject::Item { .. } => 4,
        _ => 8,
    };
    (kind, depth)
}

/// In the order of the steps.
pub fn differences(sequence: &Sequence, old: &[Effect], new: &[Effect]) -> Vec<Anomaly> {
    let (mut states, mut anomalies, mut has_reclaimed) = ([State::default(), State::default()], Vec::new(), false);
    for (after, effects) in old.iter().zip(new).map(<[&Effect; 2]>::from).enumerate() {
        let touched: BTreeSet<(&str, &str)> =
            effects.iter().flat_map(|effect| &effect.changes).map(|(owner, item, _)| (&**owner, &**item)).collect();
        let is_new = |(owner, item): &&(&str, &str)| states.iter().all(|state| state.reading(owner, item).is_none());
        let appeared: Vec<&(&str, &str)> = touched.iter().filter(is_new).collect();
        let peaks =
            touched.iter().filter(|(_, item)| item.ends_with(".peak") && kind_of("", item) == ReadingKind::Amount);
        let peaks: Vec<_> =
            peaks.map(|it @ (owner, item)| (it, states.each_ref().map(|it| it.number(owner, item, None)))).collect();
        states.iter_mut().zip(effects).for_each(|(state, effect)| state.apply(effect));
        let write = after.checked_sub(1).and_then(|index| sequence.write(index));
        has_reclaimed |= write.is_some_and(|write| write.file == "memory.reclaim");
        has_reclaimed |= states.iter().any(State::has_reclaimed);

        let mut found: Vec<(Contrast, bool)> = Vec::new();
        match effects.map(|effect| effect.result.as_ref()) {
            [Some(old), Some(new)] if after > 0 => {
                found.extend(contrast_results(sequence, after - 1, old, new).map(|contrast| (contrast, false)));
            }
            [Some(_), None] | [None, Some(_)] => break,
            _ => {}
        }
        for place @ (owner, item) in &touched {
            if !has_reclaimed || kind_of(owner, item) != ReadingKind::Amount {
                let is_default = appeared.contains(&place) && !is_task(owner) && !INHERITED.contains(item);
                found.extend(contrast_item(states.each_ref(), owner, item).into_iter().map(|it| (it, is_default)));
            }
        }
        // A peak that falls differs from one that stays, by however little.
        for ((owner, item), before) in peaks {
            let now = states.each_ref().map(|state| state.number(owner, item, None));
            if let ([Some(old), Some(new)], Some(was)) = (now, before[1])
                && new + MARGIN / 3 < was.min(old)
                && before[0] <= Some(old)
            {
                let middle = new.midpoint(old) >> 10;
                found.push(((Subject::item(owner, item, None), format!("> {middle}K"), format!("< {middle}K")), false));
            }
        }
        for (silent, [old, new]) in [(1, ["has pri", "none"]), (0, ["none", "pri err"])] {
            let other = effects[1 - silent];
            for place @ (cgroup, file) in &effects[silent].unannounced {
                if !other.unannounced.contains(place) && other.changes.iter().any(|it| (&it.0, &it.1) == (cgroup, file))
                {
                    let subject = Subject::Notification { cgroup: cgroup.clone(), file: file.clone() };
                    found.push(((subject, old.to_owned(), new.to_owned()), false));
                }
            }
        }
        let counts_events = |(_, item): &(&str, &str)| item.starts_with("memory.") && item.contains(".events");
        if !found.is_empty() && touched.iter().any(counts_events) && has_a_choice_of_victims(&sequence.first(after)) {
            break;
        }
        found.sort_by_key(|((subject, ..), _)| rank(subject, write.map(|write| write.file)));
        anomalies.extend(found.into_iter().map(|((subject, expected, found), is_default)| Anomaly {
            is_default,
            ..Anomaly::new(Oracle::TwoKernels, after, subject, expected, found)
        }));
    }
    anomalies
}
