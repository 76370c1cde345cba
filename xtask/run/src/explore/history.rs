//! The oracle of history: a state must be that of the same configuration, built directly.
//!
//! Once a program has removed its subtree, that configuration is the empty one, so whatever is left behind shows too.

use std::collections::BTreeMap;

use peakrig_language::explore::{AFFINITY, Effect, STATE};

use super::anomaly::{Anomaly, Oracle};
use super::compare::{contrast_item, rank};
use super::files::{self, ReadingKind};
use super::sequence::{Action, FileWrite, ROOT_CGROUP, Sequence, join};
use super::state::{State, is_task, text_of, word};

/// These are set by the steps that build the tree and put tasks into it.
const STRUCTURE: [&str; 4] = ["cgroup.procs", "cgroup.threads", "cgroup.subtree_control", "cgroup.type"];

fn is_done(effect: &Effect) -> bool {
    effect.result.as_ref().and_then(text_of).is_some()
}

/// Which of two rival partitions is valid rightly depends on which came first.
fn has_invalid_partition(state: &State) -> bool {
    state.cgroups().any(|cgroup| state.text(cgroup, "cpuset.cpus.partition").is_some_and(|it| it.contains("invalid")))
}

/// The files that were written since they last appeared, in the order of their last writes.
fn settings<'a>(sequence: &'a Sequence, effects: &[Effect]) -> Vec<FileWrite<'a>> {
    let mut written: Vec<FileWrite<'_>> = Vec::new();
    for (index, effect) in effects.iter().skip(1).enumerate() {
        let is_gone = |write: &FileWrite<'_>| {
            effect
                .changes
                .iter()
                .any(|(cgroup, file, now)| now.is_none() && cgroup == write.cgroup && file == write.file)
        };
        written.retain(|write| !is_gone(write));
        if let Some(write) = sequence.write(index).filter(|_| is_done(effect)) {
            written.retain(|earlier| (earlier.cgroup, earlier.file) != (write.cgroup, write.file));
            written.push(write);
        }
    }
    written.retain(|write| !STRUCTURE.contains(&write.file) && files::facts(write.file).kind == ReadingKind::Exact);
    // A partition takes the CPUs that are set by then, from a parent that is one by then.
    written.sort_by_key(|write| (write.file == "cpuset.cpus.partition").then_some(write.cgroup));
    written
}

/// The shortest way to the configuration in which a program ended, if there is one.
pub fn direct(sequence: &Sequence, effects: &[Effect]) -> Option<Sequence> {
    let state = State::after(effects);
    let has_zombie = state.tasks().any(|task| state.text(task, STATE) == Some("Z"));
    if effects.len() <= sequence.actions.len() || has_zombie || has_invalid_partition(&state) {
        return None;
    }
    let mut lines = Vec::new();
    let handed_down = state.words(sequence.top, "cgroup.subtree_control");
    let disabled = sequence.controllers.iter().filter(|name| !handed_down.contains(&name.as_str()));
    lines.extend(disabled.map(|name| format!("write cgroup.subtree_control -{name}")));
    for cgroup in state.cgroups().filter(|cgroup| *cgroup != sequence.top) {
        lines.push(format!("mkdir {cgroup}"));
        if state.text(cgroup, "cgroup.type") == Some("threaded") {
            lines.push(format!("write {cgroup}/cgroup.type threaded"));
        }
        let enabled = state.words(cgroup, "cgroup.subtree_control").into_iter();
        lines.extend(enabled.map(|name| format!("write {cgroup}/cgroup.subtree_control +{name}")));
    }
    let mut processes: BTreeMap<&str, &str> = BTreeMap::new();
    for (action, name) in sequence.actions.iter().filter_map(|action| Some((action, action.newborn()?))) {
        let maker = action.worker.as_deref().filter(|_| action.verb == "thread");
        let process = maker.and_then(|maker| processes.get(maker).copied());
        processes.insert(name, process.unwrap_or(name));
        let task = format!("${name}");
        match (state.home(&task).filter(|_| state.is_alive(&task)), process) {
            (None, _) => {}
            (Some(home), None) => lines.push(format!("spawn {name} in {home}")),
            (Some(home), Some(process)) => lines.extend([
                format!("{process}: thread {name}"),
                format!("write {} {task}", join(home, "cgroup.threads")),
            ]),
        }
    }
    let stopped = state.tasks().filter(|task| state.text(task, STATE) == Some("T"));
    lines.extend(stopped.map(|task| format!("signal {task} STOP")));
    for FileWrite { cgroup, file, .. } in settings(sequence, effects) {
        let values = state.text(cgroup, file).into_iter().flat_map(str::lines);
        lines.extend(values.map(|value| format!("write {} {}", join(cgroup, file), word(value))));
    }
    Some(sequence.with(lines.iter().map(|line| Action::new(line))).tidied())
}

/// How the end of a program differs from that of its [`direct`] form.
pub fn differences(sequence: &Sequence, effects: &[Effect], direct: &Sequence, built: &[Effect]) -> Vec<Anomaly> {
    let (reached, wanted) = (State::after(effects), State::after(built));
    if built.len() <= direct.actions.len() || !built.iter().all(is_done) || has_invalid_partition(&wanted) {
        return Vec::new();
    }
    let has_pinned = sequence.actions.iter().any(|action| action.verb == "pin");
    let is_compared = |owner: &str, item: &str| match is_task(owner) {
        true => reached.is_alive(owner) && !(has_pinned && item == AFFINITY),
        false => !files::facts(item).is_cumulative && (owner != ROOT_CGROUP || item != "cgroup.subtree_control"),
    };
    let places = wanted.0.iter().flat_map(|(owner, items)| items.keys().map(move |item| (owner, item)));
    let places = places.filter(|(owner, item)| is_compared(owner, item));
    let mut contrasts: Vec<_> =
        places.flat_map(|(owner, item)| contrast_item([&wanted, &reached], owner, item)).collect();
    contrasts.sort_by_key(|(subject, ..)| rank(subject, None));
    let after = sequence.actions.len();
    contrasts.into_iter().map(|(subject, old, new)| Anomaly::new(Oracle::History, after, subject, old, new)).collect()
}
