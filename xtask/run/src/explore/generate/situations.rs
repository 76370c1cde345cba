//! Counts the situations in which steps have been taken, so that the generator can prefer rare ones.
//!
//! A situation is a step with one or two earlier steps, in their order, and how their cgroups or tasks are related:
//! "enable, after a disabling in the same cgroup, after a write to a child's `cpu.weight`".

use std::hash::{DefaultHasher, Hash, Hasher};

use indexmap::IndexSet;

use crate::explore::model::{Life, Model};
use crate::explore::sequence::{is_within, split_path};

/// Situations that share a slot only seem a little more common.
const SLOTS: usize = 1 << 24;
/// How many related steps before a step make its situations.
const MEMORY: usize = 16;

/// A step, as later ones see it.
#[derive(Clone)]
pub struct Footprint {
    /// Its shape, and whether the kernel should accept it.
    kind: u64,
    /// The same, with its value.
    detail: u64,
    /// The cgroup that it names, and then that of the task which it concerns.
    cgroups: [Option<String>; 2],
    process: Option<String>,
}

#[derive(Clone, Copy)]
enum Relation {
    Same,
    Parent,
    Above,
    Child,
    Below,
    Sibling,
    SameProcess,
    /// A task that is there now, whatever brought it.
    Present,
}

pub struct Tally(Vec<u8>);

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Joins two hashes, in their order.
fn then(first: u64, second: u64) -> u64 {
    (first.rotate_left(23) ^ second).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// What `other` is to `cgroup`.
fn relation(cgroup: &str, other: &str) -> Option<Relation> {
    let (parent, others_parent) = (split_path(cgroup).0, split_path(other).0);
    Some(match other {
        _ if other == cgroup => Relation::Same,
        _ if other == parent => Relation::Parent,
        _ if others_parent == cgroup => Relation::Child,
        _ if is_within(cgroup, other) => Relation::Above,
        _ if is_within(other, cgroup) => Relation::Below,
        _ if others_parent == parent => Relation::Sibling,
        _ => return None,
    })
}

impl Footprint {
    /// Of the last action of `model`, which has not yet taken effect.
    pub fn new(model: &Model, is_accepted: bool) -> Footprint {
        let (sequence, index) = (&model.sequence, model.sequence.actions.len() - 1);
        let (action, write) = (&sequence.actions[index], sequence.write(index));
        let task = action.workers().find_map(|name| model.task(name));
        let named = match (&*action.verb, write) {
            (_, Some(write)) => Some(write.cgroup),
            ("mkdir" | "rmdir" | "delegate", _) => Some(action.word(0)),
            ("spawn", _) if action.word(1) == "in" => Some(sequence.path(index, action.word(2))),
            ("open", _) => Some(split_path(action.word(1)).0),
            ("read", _) => Some(split_path(sequence.path(index, action.word(0))).0),
            ("option", _) => Some(sequence.top),
            _ => None,
        };
        let is_by_descriptor = action.words.iter().any(|word| word.starts_with('&'));
        let is_setting = write.filter(|write| !write.value.starts_with('$'));
        let what = is_setting.map_or("", |write| write.file);
        let kind = hash((sequence.shape(index), what, is_accepted, is_by_descriptor));
        Footprint {
            kind,
            detail: then(kind, hash(is_setting.map(|write| write.value))),
            cgroups: [named, task.map(|task| &*task.cgroup)].map(|cgroup| cgroup.map(str::to_owned)),
            process: action
                .newborn()
                .filter(|_| action.verb == "spawn")
                .or(task.map(|it| &*it.process))
                .map(Into::into),
        }
    }

    fn places(&self) -> impl Iterator<Item = (u64, &str)> {
        (0..).zip(&self.cgroups).filter_map(|(role, cgroup)| Some((role, cgroup.as_deref()?)))
    }

    /// The slots of its situations, after the steps of `trail`.
    pub fn situations(&self, model: &Model, trail: &[Footprint]) -> Vec<usize> {
        // The latest comes first.
        let mut before: IndexSet<(u64, u64)> = IndexSet::new();
        for (role, cgroup) in self.places() {
            for task in model.tasks.iter().filter(|task| task.life != Life::Gone) {
                let Some(relation) = relation(cgroup, &task.cgroup) else { continue };
                let fact = hash((Relation::Present as u8, role, relation as u8, task.life as u8));
                before.insert((fact, fact));
            }
        }
        for earlier in trail.iter().rev() {
            let pairs = self.places().flat_map(|own| earlier.places().map(move |other| (own, other)));
            let near = pairs.filter_map(|(own, other)| Some((relation(own.1, other.1)? as u64, own.0, other.0))).min();
            let is_same_process = self.process.is_some() && self.process == earlier.process;
            let how = if is_same_process { Some((Relation::SameProcess as u64, 0, 0)) } else { near };
            if let Some(how) = how.map(|(relation, own, other)| relation << 2 | own << 1 | other) {
                before.insert((then(earlier.kind, how), then(earlier.detail, how)));
            }
        }
        before.truncate(MEMORY);
        let before: Vec<(u64, u64)> = before.into_iter().collect();
        let mut situations = Vec::new();
        for (index, (kind, detail)) in before.iter().enumerate() {
            situations.push(then(*detail, self.detail));
            situations.extend(before[index + 1..].iter().map(|(first, _)| then(then(*first, *kind), self.kind)));
        }
        situations.into_iter().map(|hash| (hash >> 32) as usize % SLOTS).collect()
    }
}

impl Default for Tally {
    fn default() -> Tally {
        Tally(vec![0; SLOTS])
    }
}

impl Tally {
    /// The geometric mean of the rarity per step and per situation. The first alone would favour crowded cgroups, and
    /// the second empty ones.
    pub fn rarity(&self, situations: &[usize], steps: usize) -> f32 {
        let sum: f32 = situations.iter().map(|slot| 1.0 / (1.0 + f32::from(self.0[*slot]))).sum();
        sum / ((situations.len().max(1) * steps) as f32).sqrt()
    }

    pub fn count(&mut self, situations: &[usize]) {
        situations.iter().for_each(|slot| self.0[*slot] = self.0[*slot].saturating_add(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explore::sequence::{Action, OWN_CGROUP, Sequence};

    /// Those of the last line.
    fn situations(lines: &str) -> Vec<usize> {
        let sequence = Sequence { top: OWN_CGROUP, controllers: vec!["pids".to_owned()], actions: Vec::new() };
        let (mut model, mut trail, mut met) = (Model::new(&sequence), Vec::new(), Vec::new());
        for line in lines.split(", ") {
            model.push_if(Action::new(line), |is_accepted, model, _| {
                let footprint = Footprint::new(model, is_accepted);
                met = footprint.situations(model, &trail);
                trail.push(footprint);
                true
            });
        }
        met
    }

    #[test]
    fn a_situation_is_the_same_under_other_names_and_another_in_another_order() {
        let seen = situations("mkdir a, write a/pids.max 1, write a/cgroup.freeze 1, rmdir a");
        assert_eq!(seen, situations("mkdir b, write b/pids.max 1, write b/cgroup.freeze 1, rmdir b"));
        let swapped = situations("mkdir a, write a/cgroup.freeze 1, write a/pids.max 1, rmdir a");
        let mut tally = Tally::default();
        assert_eq!(tally.rarity(&seen, 1), tally.rarity(&swapped, 1));
        tally.count(&seen);
        assert!(tally.rarity(&seen, 1) < tally.rarity(&swapped, 1));
    }
}
