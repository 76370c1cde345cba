//! Makes a program smaller and plainer for as long as it keeps its anomaly.

use indexmap::IndexSet;

use super::files::{self, DRIVEN, USUAL};
use super::sequence::{Action, OWN_CGROUP, ROOT_CGROUP, Sequence, is_within, join, split_path};
use super::state::{Effects, text_of};

/// Gives the candidates that are worth a try, the boldest first.
type Pass = fn(&Sequence) -> Vec<Sequence>;

/// Each candidate is smaller than its origin, or as long and earlier in a fixed order, so shrinking ends.
const PASSES: &[Pass] =
    &[without_groups, fewer_controllers, without_one, merged_cgroups, shortcuts, lower_limits, without_one, plainer];

/// `keeps` says after how many of a candidate's actions the anomaly shows, if it does. No single action of the
/// result can be left out.
pub fn shrink<E>(
    mut best: Sequence,
    mut keeps: impl FnMut(&Sequence) -> Result<Option<usize>, E>,
) -> Result<Sequence, E> {
    let mut refused = std::collections::HashSet::new();
    loop {
        let before = best.clone();
        for pass in PASSES {
            // The candidates before one that is kept have had their turn.
            let mut turn = 0;
            while let Some(candidate) = pass(&best).into_iter().nth(turn) {
                let is_untried = candidate != best && !refused.contains(&candidate);
                match if is_untried { keeps(&candidate)? } else { None } {
                    Some(after) => best = candidate.first(after),
                    None => {
                        refused.insert(candidate);
                        turn += 1;
                    }
                }
            }
        }
        if best == before {
            return Ok(best);
        }
    }
}

/// Guesses at what an anomaly in the file `area` needs, the boldest first. `effects` are those on each kernel.
pub fn guesses(sequence: &Sequence, effects: &[Effects], area: &str) -> Vec<Sequence> {
    let last = sequence.actions.len().saturating_sub(1);
    let effects_of = |index: usize| effects.iter().filter_map(move |effects| effects.get(index + 1));
    let is_refused = |index: usize| effects_of(index).all(|effect| effect.result.as_ref().and_then(text_of).is_none());
    let is_unrelated = |index: usize| {
        let touches_it = effects_of(index).flat_map(|effect| &effect.changes).any(|(_, item, _)| area.ends_with(item));
        let file = sequence.write(index).map(|write| write.file).filter(|file| !DRIVEN.contains(file));
        let is_of_its_controller = file.is_some_and(|file| files::controller_of(file) == files::controller_of(area));
        let is_structural = matches!(&*sequence.occasion(index), "mkdir" | "rmdir" | "birth" | "migration");
        !touches_it && !is_of_its_controller && !is_structural && sequence.shape(index) != sequence.shape(last)
    };
    let without_any = |goes: &dyn Fn(usize) -> bool| without(sequence, |index, _| index < last && goes(index));
    vec![without_any(&|index| is_refused(index) || is_unrelated(index)), without_any(&is_refused)]
}

fn without(sequence: &Sequence, goes: impl Fn(usize, &Action) -> bool) -> Sequence {
    let kept = sequence.actions.iter().enumerate().filter(|(index, action)| !goes(*index, action));
    sequence.with(kept.map(|(_, action)| action.clone())).tidied()
}

fn cgroups(sequence: &Sequence) -> IndexSet<&str> {
    sequence.actions.iter().filter(|action| action.verb == "mkdir").map(|action| action.word(0)).collect()
}

/// All that has to do with a cgroup, a worker or a kind of step, but for the last action.
fn without_groups(sequence: &Sequence) -> Vec<Sequence> {
    let Some(last) = sequence.actions.last() else { return Vec::new() };
    let names = |action: &Action, cgroup: &str| action.words.iter().any(|word| is_within(word, cgroup));
    let subtrees = cgroups(sequence).into_iter().filter(|cgroup| !names(last, cgroup));
    let mut candidates: Vec<Sequence> = subtrees.map(|cgroup| without(sequence, |_, it| names(it, cgroup))).collect();
    // A cgroup that is removed may be made again.
    for (removal, action) in sequence.actions.iter().enumerate().filter(|(_, action)| action.verb == "rmdir") {
        candidates.push(without(sequence, |index, it| index <= removal && names(it, action.word(0))));
    }
    let workers = sequence.actions.iter().filter_map(Action::newborn).filter(|it| last.workers().all(|own| own != *it));
    candidates.extend(workers.map(|name| without(sequence, |_, action| action.newborn() == Some(name))));
    let end = sequence.actions.len() - 1;
    let of_shape = |shape: &String| without(sequence, |index, _| index < end && sequence.shape(index) == *shape);
    candidates.extend(sequence.essentials().iter().map(of_shape));
    candidates.retain(|candidate| candidate.actions.last() == Some(last) && candidate.actions.len() < end);
    candidates.sort_by_key(|candidate| candidate.actions.len());
    candidates
}

fn without_one(sequence: &Sequence) -> Vec<Sequence> {
    (0..sequence.actions.len()).rev().map(|gone| without(sequence, |index, _| index == gone)).collect()
}

fn with_words(sequence: &Sequence, replace: impl Fn(&str) -> Option<String>) -> Sequence {
    let reword = |action: &Action| Action {
        words: action.words.iter().map(|word| replace(word).unwrap_or_else(|| word.clone())).collect(),
        ..action.clone()
    };
    sequence.with(sequence.actions.iter().map(reword))
}

/// The subtree at `from` is at `to` instead.
fn moved(sequence: &Sequence, from: &str, to: &str) -> Sequence {
    with_words(sequence, |word| {
        let rest = word.strip_prefix(from).filter(|_| is_within(word, from))?;
        Some(rest.strip_prefix('/').map_or(to.to_owned(), |rest| join(to, rest)))
    })
}

/// One cgroup stands for two, or its children take its place.
fn merged_cgroups(sequence: &Sequence) -> Vec<Sequence> {
    let mut candidates = Vec::new();
    for cgroup in cgroups(sequence) {
        let parent = split_path(cgroup).0;
        let unmade = without(sequence, |_, action| action.verb == "mkdir" && action.word(0) == cgroup);
        let is_its_own = |word: &String| word == cgroup || (split_path(word).0 == cgroup && word.contains('.'));
        candidates.push(moved(&without(sequence, |_, action| action.words.iter().any(is_its_own)), cgroup, parent));
        let others = cgroups(sequence).into_iter().filter(|other| *other != cgroup && !is_within(other, cgroup));
        candidates.extend(others.map(|other| moved(&unmade, cgroup, other)));
    }
    candidates
}

fn replaced(sequence: &Sequence, index: usize, line: &str) -> Sequence {
    let mut candidate = sequence.clone();
    candidate.actions[index] = Action::new(line);
    candidate
}

/// A task is born where it would have been moved or forked.
fn shortcuts(sequence: &Sequence) -> Vec<Sequence> {
    let mut candidates = Vec::new();
    for (birth, action) in sequence.actions.iter().enumerate().filter(|(_, action)| action.newborn().is_some()) {
        let name = action.word(0);
        let moves = (birth..sequence.actions.len()).filter_map(|index| Some((index, sequence.write(index)?)));
        for (index, write) in moves.filter(|(_, write)| write.value.strip_prefix('$') == Some(name)) {
            let in_place = replaced(sequence, index, &format!("spawn {name} in {}", write.cgroup));
            candidates.push(without(&in_place, |other, _| other == birth));
        }
        if action.worker.is_some() {
            let born_in = |cgroup: &str| replaced(sequence, birth, &format!("spawn {name} in {cgroup}"));
            candidates.extend(cgroups(sequence).into_iter().map(born_in));
        }
    }
    candidates
}

/// A limit is reached with one task or cgroup less.
fn lower_limits(sequence: &Sequence) -> Vec<Sequence> {
    let mut candidates = Vec::new();
    for (index, write) in (0..sequence.actions.len()).filter_map(|index| Some((index, sequence.write(index)?))) {
        let Some(limit @ 1..=3) = write.value.parse::<u8>().ok().filter(|_| write.file.contains(".max")) else {
            continue;
        };
        let mut lowered = sequence.clone();
        lowered.actions[index].words[1] = (limit - 1).to_string();
        let counts = |action: &Action| {
            if write.file == "pids.max" { action.newborn().is_some() } else { action.verb == "mkdir" }
        };
        let counted = sequence.actions.iter().enumerate().filter(|(_, action)| counts(action));
        candidates.extend(counted.map(|(gone, _)| without(&lowered, |other, _| other == gone)));
    }
    candidates
}

/// The cgroups are `a`, `b` and so on, and the workers `p`, `q` and so on, in the order in which they are made.
pub fn renamed(sequence: &Sequence) -> Sequence {
    let folders: IndexSet<&str> = cgroups(sequence).into_iter().map(|path| split_path(path).1).collect();
    let workers: IndexSet<&str> = sequence.actions.iter().filter_map(Action::newborn).collect();
    let nth = |first: u8, names: &IndexSet<&str>, name: &str| {
        Some(char::from(first + names.get_index_of(name)? as u8).to_string())
    };
    let worker = |name: &str| nth(b'p', &workers, name);
    let part = |part: &str| match part.strip_prefix('$') {
        Some(name) => worker(name).map(|name| format!("${name}")),
        None => nth(b'a', &folders, part).or_else(|| worker(part)),
    };
    let word =
        |word: &str| Some(word.split('/').map(|it| part(it).unwrap_or(it.to_owned())).collect::<Vec<_>>().join("/"));
    let mut renamed = with_words(sequence, word);
    renamed.actions.iter_mut().for_each(|action| action.worker = action.worker.as_deref().and_then(worker));
    renamed
}

/// Without the root cgroup, or a controller. There is then less to read and to wait for.
fn fewer_controllers(sequence: &Sequence) -> Vec<Sequence> {
    let mut candidates = Vec::new();
    if sequence.top == ROOT_CGROUP {
        candidates.push(Sequence { top: OWN_CGROUP, ..moved(sequence, ROOT_CGROUP, OWN_CGROUP) });
    }
    for name in &sequence.controllers {
        let mut fewer = with_words(sequence, |word| {
            let kept: Vec<&str> = word.strip_prefix('"')?.trim_end_matches('"').split(' ').collect();
            let others: Vec<&str> =
                kept.iter().copied().filter(|it| it.trim_start_matches(['+', '-']) != name).collect();
            if let [only] = others[..] { (others != kept).then(|| only.to_owned()) } else { None }
        });
        fewer.controllers.retain(|other| other != name);
        // The root of an explored guest hands every controller down, and that of a fresh guest does not.
        let uses_it = |word: &String| word.contains(&format!("{name}.")) || word.ends_with(&format!("+{name}"));
        if fewer.top != ROOT_CGROUP || !fewer.actions.iter().flat_map(|action| &action.words).any(uses_it) {
            candidates.push(fewer);
        }
    }
    candidates
}

/// As many steps, with less in them, and with the first file and value that will do.
fn plainer(sequence: &Sequence) -> Vec<Sequence> {
    let mut candidates = Vec::new();
    for (index, action) in sequence.actions.iter().enumerate() {
        if action.worker.is_some() && matches!(&*action.verb, "write" | "mkdir") {
            candidates.push(replaced(sequence, index, &Action { worker: None, ..action.clone() }.to_string()));
        }
        if action.verb == "spawn" && action.word(2).starts_with('&') {
            let mut by_path = sequence.clone();
            by_path.actions[index].words[2] = sequence.path(index, action.word(2)).to_owned();
            candidates.push(by_path);
        }
        let Some(write) = sequence.write(index).filter(|_| action.worker.is_none()) else { continue };
        let facts = files::facts(write.file);
        let row = facts.row_of(write.value);
        let is_related = |peer: &&String| files::controller_of(peer) == files::controller_of(write.file);
        let peers = facts.peers.iter().take_while(|peer| *peer != write.file && row != USUAL).filter(is_related);
        let files = peers.map(String::as_str).filter(|peer| !peer.contains('*')).take(1);
        let files = files.chain(action.word(0).starts_with('&').then_some(write.file));
        let written =
            |file: &str, value: &str| replaced(sequence, index, &format!("write {} {value}", join(write.cgroup, file)));
        candidates.extend(files.map(|file| written(file, write.value)));
        let is_last = index + 1 == sequence.actions.len();
        let own_row = facts.values.get(row).filter(|_| row != USUAL || is_last);
        let first = own_row.and_then(|values| values.first());
        candidates.extend(first.filter(|_| !action.word(0).starts_with('&')).map(|value| written(write.file, value)));
    }
    candidates
}
