//! The oracle of invariants: the statements of `cgroup-v2.rst` that relate two readings.

mod controllers;
mod core;

use peakrig_language::Reading;
use peakrig_language::explore::Effect;

use super::anomaly::{Anomaly, Grounds, Oracle, Promise};
use super::compare::{self, Contrast};
use super::sequence::{Action, FileWrite, ROOT_CGROUP, Sequence, is_within};
use super::state::{State, Subject, exactly, text_of, word};

struct Invariant {
    promise: Promise,
    breaches: fn(&mut Moment<'_>) -> Option<()>,
}

const fn invariant(
    section: &'static str,
    text: &'static str,
    breaches: fn(&mut Moment<'_>) -> Option<()>,
) -> Invariant {
    Invariant { promise: Promise { section, text }, breaches }
}

/// One step, the states around it, and what has been found wrong with them.
struct Moment<'a> {
    sequence: &'a Sequence,
    /// Null at the start.
    action: Option<&'a Action>,
    write: Option<FileWrite<'a>>,
    effect: &'a Effect,
    before: &'a State,
    state: &'a State,
    breaches: Vec<Breach>,
}

struct Breach {
    contrast: Contrast,
    /// The other readings that the expectation follows from.
    grounds: Option<Grounds>,
}

impl<'a> Moment<'a> {
    /// The root is left out, since the rest of the guest lives there too.
    fn cgroups(&self) -> Vec<&'a str> {
        self.state.cgroups().filter(|cgroup| *cgroup != ROOT_CGROUP).collect()
    }

    /// Each cgroup that has a parent, with it.
    fn pairs(&self) -> Vec<(&'a str, &'a str)> {
        self.state.cgroups().filter_map(|cgroup| Some((cgroup, self.state.parent(cgroup)?))).collect()
    }

    /// A cgroup and its ancestors.
    fn chain(&self, cgroup: &str) -> Vec<&'a str> {
        self.cgroups().into_iter().filter(|above| is_within(cgroup, above)).collect()
    }

    fn is_done(&self) -> bool {
        self.effect.result.as_ref().and_then(text_of).is_some()
    }

    fn errno(&self) -> Option<&'a str> {
        if let Some(Reading::Errno(errno)) = &self.effect.result { Some(errno) } else { None }
    }

    fn report(&mut self, contrasts: impl IntoIterator<Item = Contrast>) {
        self.breaches.extend(contrasts.into_iter().map(|contrast| Breach { contrast, grounds: None }));
    }

    /// An item that is there must pass `holds`, which `expected` says in the language. Gives the breach if it does not.
    fn expect(
        &mut self,
        place: Place<'_>,
        holds: impl Fn(&str) -> bool,
        expected: impl Fn() -> String,
    ) -> Option<&mut Breach> {
        let (owner, item, key) = place;
        let text = self.state.field(owner, item, key).filter(|text| !holds(text))?;
        self.report([(subject(place), expected(), exactly(item, &Reading::Value(text.to_owned())))]);
        self.breaches.last_mut()
    }

    fn expect_text(&mut self, place: Place<'_>, wanted: &str) -> Option<&mut Breach> {
        self.expect(place, |text| text == wanted, || word(wanted))
    }

    fn expect_words(&mut self, place: Place<'_>, wanted: &[&str]) {
        let holds = |text: &str| {
            text.split_whitespace().count() == wanted.len() && text.split_whitespace().all(|it| wanted.contains(&it))
        };
        self.expect(place, holds, || if wanted.is_empty() { word("") } else { format!("words {}", wanted.join(" ")) });
    }

    fn expect_at_least(&mut self, place: Place<'_>, least: u64) -> Option<&mut Breach> {
        self.expect(place, |text| text.parse().ok().is_none_or(|number: u64| number >= least), || format!(">= {least}"))
    }

    /// Those of the `terms` count that are numbers.
    fn expect_at_least_sum(&mut self, place: Place<'_>, terms: Vec<Place<'_>>, slack: u64) {
        let state = self.state;
        let numbers = || {
            terms.iter().filter_map(|&(owner, item, key)| Some((state.number(owner, item, key)?, (owner, item, key))))
        };
        let least = numbers().map(|(number, _)| number).sum::<u64>().saturating_sub(slack);
        if let Some(breach) = self.expect_at_least(place, least) {
            breach.grounds = Some(Grounds::Sum { terms: numbers().map(|(_, it)| subject(it)).collect(), slack });
        }
    }

    /// `wanted` follows from what the `given` items read.
    fn expect_text_given(&mut self, place: Place<'_>, wanted: &str, given: &[Place<'_>]) {
        let state = self.state;
        if let Some(breach) = self.expect_text(place, wanted) {
            let read = |&(owner, item, key): &Place<'_>| {
                Some((subject((owner, item, key)), word(state.field(owner, item, key)?)))
            };
            breach.grounds = Some(Grounds::Given(given.iter().filter_map(read).collect()));
        }
    }

    fn expect_at_most(&mut self, place: Place<'_>, most: u64) {
        self.expect(place, |text| text.parse().ok().is_none_or(|number: u64| number <= most), || format!("<= {most}"));
    }

    /// The step must give `errno` if a limit `is_hit`, and only then.
    fn expect_refusal(&mut self, is_hit: bool, errno: &str) {
        if let Some(result) = &self.effect.result
            && if is_hit { self.is_done() } else { self.errno() == Some(errno) }
        {
            self.report([(Subject::Result, if is_hit { errno } else { "ok" }.to_owned(), compare::result(result))]);
        }
    }
}

/// A cgroup or a task, one of its items, and perhaps a key.
type Place<'a> = (&'a str, &'a str, Option<&'a str>);

fn subject((owner, item, key): Place<'_>) -> Subject {
    Subject::item(owner, item, key)
}

/// In the order of the steps. A breach that lasts is given once.
pub fn breaches(sequence: &Sequence, effects: &[Effect]) -> Vec<Anomaly> {
    let (mut state, mut anomalies) = (State::default(), Vec::<Anomaly>::new());
    for (after, effect) in effects.iter().enumerate() {
        let before = state.clone();
        state.apply(effect);
        let index = after.checked_sub(1);
        let (action, write) = (index.map(|it| &sequence.actions[it]), index.and_then(|it| sequence.write(it)));
        let mut moment =
            Moment { sequence, action, write, effect, before: &before, state: &state, breaches: Vec::new() };
        for Invariant { promise, breaches } in core::INVARIANTS.iter().chain(controllers::INVARIANTS) {
            breaches(&mut moment);
            for Breach { contrast: (subject, expected, found), grounds } in moment.breaches.drain(..) {
                let promise = Some(*promise);
                if !anomalies.iter().any(|earlier| earlier.subject == subject && earlier.promise == promise) {
                    let plain = Anomaly::new(Oracle::Invariant, after, subject, expected, found);
                    anomalies.push(Anomaly { promise, grounds, ..plain });
                }
            }
        }
    }
    anomalies
}
