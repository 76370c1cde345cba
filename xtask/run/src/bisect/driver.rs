//! Drives a search: tests the candidates that it asks for, and keeps what they did.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::follow::BadEnd;
use super::search::{Boundary, Known, NextTest};
use super::trial::{BisectOptions, Trial, TrialResult};
use crate::journal::Journal;
use peakrig_base::input::bad_input;
use peakrig_base::{progress, text};
use peakrig_downloads::store::Store;
use peakrig_downloads::{kernel, releases};
use peakrig_model::bisection::{Bisection, FaultRate, Skipped, Transition, printed};
use peakrig_model::fault::Fault;
use peakrig_model::source::Source;

pub struct Candidate {
    /// A commit, or the release as far as it is known before it is fetched.
    pub name: String,
    pub source: Source,
}

type Search<'a> = &'a dyn Fn(&Known<String>) -> Result<Vec<Boundary>, NextTest>;

/// The first and the last candidate are its ends.
struct Bisector<'a> {
    store: &'a Store,
    options: &'a BisectOptions,
    candidates: &'a [Candidate],
    /// What the candidates that were fetched turned out to be called.
    releases: BTreeMap<usize, String>,
    results: BTreeMap<usize, Box<TrialResult>>,
    bad_end: Option<BadEnd>,
    journal: Journal,
    known: Known<String>,
    answer: Bisection,
}

/// Tests candidates until `plan` has its answer. `describe` adds what only the caller knows.
pub fn search(
    store: &Store,
    options: &BisectOptions,
    candidates: &[Candidate],
    plan: Search<'_>,
    describe: &dyn Fn(&Boundary, &mut Transition),
) -> Result<Bisection> {
    let ends: Vec<String> =
        [candidates.first(), candidates.last()].into_iter().flatten().map(|end| end.source.to_string()).collect();
    let journal = Journal::open(store, &(ends, options.flags()), !options.restart);
    match journal.count(options.inputs(store).as_ref()) {
        (0, 0) => {}
        (0, stale) => progress::note(format!(
            "dropping {} of an interrupted bisection: the test, its files or the rig have changed",
            text::count(stale, "result")
        )),
        (kept, _) => progress::note(format!(
            "resuming with {} of an interrupted bisection; --restart forgets them",
            text::count(kept, "result")
        )),
    }
    let answer = Bisection { candidates: candidates.len(), ..Bisection::default() };
    let mut bisector = Bisector {
        store,
        options,
        candidates,
        releases: BTreeMap::new(),
        results: BTreeMap::new(),
        bad_end: None,
        journal,
        known: Known::new(),
        answer,
    };
    let boundaries = bisector.narrow(plan);
    bisector.journal.close();
    for boundary in boundaries? {
        let mut transition = bisector.transition(&boundary);
        describe(&boundary, &mut transition);
        bisector.answer.transitions.push(transition);
    }
    bisector.answer.fault = bisector.fault_rate();
    bisector.answer.passed_over = bisector.passed_over();
    Ok(bisector.answer)
}

impl Bisector<'_> {
    /// No boundaries, if the ends cannot be tested or the behaviour is flaky.
    fn narrow(&mut self, plan: Search<'_>) -> Result<Vec<Boundary>> {
        let ends = [0, self.candidates.len() - 1];
        // The rate of a fault says how long to look for it at the other end.
        let order = if self.options.follow.is_some() { [ends[1], 0] } else { ends };
        for end in order {
            self.test(end, "an end", &order[1..])?;
            if self.known[&end].is_none() {
                return Ok(Vec::new());
            }
        }
        let [old, new] = ends.map(|end| self.known[&end].clone());
        while self.answer.flaky.is_none() {
            let next: NextTest = match plan(&self.known) {
                Err(next) if old != new || self.options.all => next,
                Ok(boundaries) if !boundaries.is_empty() => return Ok(boundaries),
                _ => {
                    let output = self.results[&ends[1]].output.as_ref().filter(|output| !output.is_empty());
                    let others = self.passed_over().into_iter().map(|signature| format!("passed over: {signature}"));
                    let lines = [text::head(&old.unwrap_or_default(), 4)].into_iter();
                    return Err(bad_input!(
                        "the ends {} and {} behave the same, so there is nothing to find:\n{}",
                        self.name(ends[0]),
                        self.name(ends[1]),
                        Vec::from_iter(lines.chain(printed(&self.name(ends[1]), output)).chain(others)).join("\n")
                    ));
                }
            };
            let after = |behaviour: &Option<String>| -> Option<usize> {
                plan(&self.known.clone().into_iter().chain([(next.candidate, behaviour.clone())]).collect())
                    .err()
                    .map(|later| later.candidate)
            };
            let upcoming: Vec<usize> = [&old, &new].into_iter().filter_map(after).collect();
            self.test(next.candidate, &format!("about {} more after this", next.steps - 1), &upcoming)?;
        }
        Ok(Vec::new())
    }

    /// Fetches the `upcoming` candidates meanwhile. Commits are left out: they share one work tree.
    fn test(&mut self, index: usize, remark: &str, upcoming: &[usize]) -> Result<()> {
        let (store, candidates) = (self.store, self.candidates);
        progress::note(format!("testing {} ({remark})", candidates[index].name));
        let trial = std::thread::scope(|scope| {
            let sources = upcoming.iter().map(|next| &candidates[*next].source);
            for source in sources.filter(|source| !matches!(source, Source::Git(_))) {
                // A failure shows if the candidate's turn comes.
                scope.spawn(move || kernel::download(store, source));
            }
            self.trial(index)
        })?;
        let kernel = self.name(index);
        let behaviour = match trial {
            Trial::Observed(observed) => {
                let runs = observed.sample.iter().map(|it| format!(" ({} of {} runs had it)", it.hits, it.runs));
                progress::note(format!(
                    "  {kernel}: {}{}",
                    self.side(index, &observed.behaviour),
                    String::from_iter(runs)
                ));
                self.note_bad_end(&observed);
                Some(self.results.entry(index).or_insert(observed).behaviour.clone())
            }
            Trial::NoSuchTest(reason) if [0, candidates.len() - 1].contains(&index) => {
                return Err(bad_input!("on {kernel}: {reason}"));
            }
            Trial::Skipped(reason) | Trial::NoSuchTest(reason) => {
                progress::note(format!("  {kernel}: skipped, {}", reason.lines().next().unwrap_or_default()));
                self.answer.skipped.push(Skipped { kernel, reason });
                None
            }
            Trial::Flaky(diff) => {
                self.answer.flaky = Some(Skipped { kernel, reason: diff });
                None
            }
        };
        self.known.insert(index, behaviour);
        Ok(())
    }

    fn trial(&mut self, index: usize) -> Result<Trial> {
        let source = &self.candidates[index].source;
        let kernel = match self.store.kernel(source) {
            Ok(kernel) => kernel,
            Err(error) => return Ok(Trial::Skipped(format!("{error:#}"))),
        };
        if !matches!(source, Source::Git(_)) {
            let listed = releases::resolve(self.store, source).map(|listed| listed.release);
            self.releases.insert(index, listed.unwrap_or_else(|_| kernel.release.clone()));
        }
        let inputs = self.options.inputs(self.store);
        let needed = self.bad_end.as_ref().map_or(0, |end| end.runs_for_good);
        let recalled: Option<Box<TrialResult>> = self.journal.recall(inputs.as_ref(), &kernel);
        if let Some(observed) = recalled.filter(|it| it.sample.is_none_or(|it| it.hits > 0 || it.runs >= needed)) {
            return Ok(Trial::Observed(observed));
        }
        let trial = self.options.trial(self.store, source, self.bad_end.as_ref(), &mut self.answer.boots)?;
        // What was skipped may have been the interruption itself.
        if let Trial::Observed(observed) = &trial {
            self.journal.keep(inputs.as_ref(), &kernel, observed);
        }
        Ok(trial)
    }

    fn note_bad_end(&mut self, result: &TrialResult) {
        if let (None, Some(follow), Some(sample), Some(fault)) =
            (&self.bad_end, &self.options.follow, result.sample, &result.fault)
        {
            let runs_for_good = sample.runs_for_good(self.candidates.len(), follow.confidence / 100.0);
            progress::note(format!(
                "  a kernel is good after {} without the fault",
                text::count(runs_for_good as usize, "run")
            ));
            self.bad_end = Some(BadEnd { sample, runs_for_good, fault: fault.clone() });
        }
    }

    fn fault_rate(&self) -> Option<FaultRate> {
        let BadEnd { sample, runs_for_good, fault } = self.bad_end.as_ref()?;
        let goods = self.results.values().filter_map(|result| result.sample).filter(|sample| sample.hits == 0);
        let runs_for_good = goods.map(|sample| sample.runs).min().unwrap_or(*runs_for_good);
        let confidence = sample.confidence(self.results.len() - 1, runs_for_good);
        Some(FaultRate {
            signature: fault.signature(),
            hits: sample.hits,
            runs: sample.runs,
            runs_for_good,
            confidence,
        })
    }

    fn passed_over(&self) -> BTreeSet<String> {
        self.results.values().flat_map(|result| result.passed_over.clone()).collect()
    }

    /// Which end a candidate behaves like, and the behaviour too if it is short.
    fn side(&self, index: usize, behaviour: &str) -> String {
        let last = self.candidates.len() - 1;
        let is_like = |end: usize| self.known.get(&end).is_some_and(|known| known.as_deref() == Some(behaviour));
        let side = match index {
            0 => "the old behaviour",
            _ if is_like(0) => "like the old end",
            _ if index == last => "the new behaviour",
            _ if is_like(last) => "like the new end",
            _ => "like neither end",
        };
        if behaviour.contains('\n') { side.to_owned() } else { format!("{side}: {behaviour}") }
    }

    fn name(&self, index: usize) -> String {
        self.releases.get(&index).unwrap_or(&self.candidates[index].name).clone()
    }

    fn transition(&self, boundary: &Boundary) -> Transition {
        let (old, new) = (&self.results[&boundary.last_old], &self.results[&boundary.first_new]);
        let is_brought = |fault: &&Fault| old.fault.as_ref().is_none_or(|old| old.signature() != fault.signature());
        let fault = new.fault.as_ref().filter(is_brought);
        Transition {
            last_old: self.name(boundary.last_old),
            first_new: self.name(boundary.first_new),
            untested: boundary.untested.iter().map(|index| self.name(*index)).collect(),
            diff: text::diff(&old.behaviour, &new.behaviour),
            old_output: old.output.clone(),
            new_output: new.output.clone(),
            signature: fault.map(Fault::signature),
            trace: fault.map(|fault| fault.trace.clone()),
            ends_fault: old.fault.is_some() && new.fault.is_none(),
            ..Transition::default()
        }
    }
}
