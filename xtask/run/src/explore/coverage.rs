//! Which states have been reached, and the programs that first reached them.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use peakrig_language::Reading;
use peakrig_language::explore::Effect;

use super::files::{self, ReadingKind};
use super::sequence::Sequence;
use super::state::{State, is_task, kind_of};

#[derive(Default)]
pub struct Coverage {
    states: HashSet<u64>,
    pub corpus: Vec<Sequence>,
}

/// A state is a step's shape and errno, the items that it changed, and the condition of the cgroup that it named.
fn fingerprint(sequence: &Sequence, index: usize, before: &State, effect: &Effect) -> u64 {
    let mut hasher = DefaultHasher::new();
    let errno = if let Some(Reading::Errno(errno)) = &effect.result { Some(errno) } else { None };
    (sequence.shape(index), errno).hash(&mut hasher);
    let is_steady = |owner: &str, item: &str| kind_of(owner, item) != ReadingKind::Amount && item != "cgroup.stat";
    let changed = effect.changes.iter().filter(|(owner, item, _)| is_steady(owner, item));
    let is_structural = |owner: &str, item: &str, now: &Option<Reading>| {
        !is_task(owner) && (now.is_none() || before.reading(owner, item).is_none())
    };
    let names = changed
        .map(|(owner, item, now)| if is_structural(owner, item, now) { files::controller_of(item) } else { item });
    names.collect::<std::collections::BTreeSet<&str>>().hash(&mut hasher);
    let action = &sequence.actions[index];
    let cgroup = sequence.write(index).map(|write| write.cgroup);
    let cgroup = cgroup.or_else(|| action.words.iter().map(String::as_str).find(|word| before.0.contains_key(*word)));
    let cgroup = cgroup.map(|owner| before.home(owner).unwrap_or(owner));
    let cgroup = cgroup.or_else(|| before.home(&format!("${}", action.worker.as_ref()?))).unwrap_or_default();
    ["cgroup.type", "cgroup.events", "cpuset.cpus.partition"].map(|file| before.text(cgroup, file)).hash(&mut hasher);
    hasher.finish()
}

impl Coverage {
    pub fn states(&self) -> usize {
        self.states.len()
    }

    /// Keeps a program up to the last new state that it reached, and says whether there was one.
    pub fn add(&mut self, sequence: &Sequence, effects: &[Effect]) -> bool {
        let (mut state, mut last_new) = (State::default(), None);
        for (after, effect) in effects.iter().enumerate().filter(|(_, effect)| effect.result.is_some()) {
            if after > 0 && self.states.insert(fingerprint(sequence, after - 1, &state, effect)) {
                last_new = Some(after);
            }
            state.apply(effect);
        }
        self.corpus.extend(last_new.map(|after| sequence.first(after)));
        last_new.is_some()
    }
}
