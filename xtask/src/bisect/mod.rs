//! Finds where behaviour changed, among releases or among commits.

mod answer;
pub mod commits;
pub mod releases;
mod search;
mod trial;

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;

use crate::input::bad_input;
use crate::kernel::Source;
use crate::matrix::Cell;
use crate::vm::{Extras, Options};
use crate::{Rig, builtin, cache, files, output, progress};
pub use answer::{Bisection, Skipped, Transition};
use search::{Known, Need, Step};
pub use trial::Test;
use trial::{Trial, Verdict};

pub struct Question {
    /// The set-up. Its kernel is not used.
    pub cell: Cell,
    pub test: Test,
    pub options: Options,
    pub extras: Extras,
    pub repeat: u32,
    /// Find every transition, not only the first.
    pub all: bool,
    /// Forget what an interrupted bisection found.
    pub restart: bool,
}

struct Candidate {
    /// A commit, or the release as far as it is known before it is fetched.
    name: String,
    source: Source,
}

type Plan<'a> = &'a dyn Fn(&Known<String>) -> Result<Vec<Step>, Need>;

/// One bisection under way. The first and the last candidate are its ends.
struct Session<'a> {
    rig: &'a Rig,
    question: &'a Question,
    candidates: &'a [Candidate],
    /// By source. Kept on disk until the bisection ends, so that an interrupted one resumes.
    trials: BTreeMap<String, Trial>,
    journal: PathBuf,
    known: Known<String>,
    answer: Bisection,
}

/// Tests candidates until `plan` has its answer. `describe` adds what only the caller knows.
fn search(
    rig: &Rig,
    question: &Question,
    candidates: &[Candidate],
    plan: Plan<'_>,
    describe: &dyn Fn(&Step, &mut Transition),
) -> Result<Bisection> {
    let ends: Vec<String> =
        [candidates.first(), candidates.last()].into_iter().flatten().map(|end| end.source.to_string()).collect();
    let asked: String = format!(
        "{} {:?} {} {:?} {} {:?}",
        question.cell.set_up_flags(),
        question.test,
        question.options.flags(),
        question.extras,
        question.repeat,
        rig.builds
    );
    let journal: PathBuf = rig.cache.path("journals").join(cache::key(&(ends, asked, cache::digest(builtin::PROBE))));
    let mut trials: BTreeMap<String, Trial> =
        files::read_json(&journal).ok().filter(|_| !question.restart).unwrap_or_default();
    // What was skipped may have been the interruption itself.
    trials.retain(|_, trial| matches!(trial.verdict, Verdict::Behaves(_)));
    if !trials.is_empty() {
        progress::note(format!(
            "resuming with {} results of an interrupted bisection; --restart forgets them",
            trials.len()
        ));
    }
    let answer: Bisection = Bisection { candidates: candidates.len(), ..Bisection::default() };
    let mut session: Session<'_> = Session { rig, question, candidates, trials, journal, known: Known::new(), answer };
    let steps: Result<Vec<Step>> = session.narrow(plan);
    let _ = std::fs::remove_file(&session.journal);
    for step in steps? {
        let mut transition: Transition = session.transition(&step);
        describe(&step, &mut transition);
        session.answer.transitions.push(transition);
    }
    Ok(session.answer)
}

impl Session<'_> {
    /// No steps, if the ends cannot be tested or the behaviour is flaky.
    fn narrow(&mut self, plan: Plan<'_>) -> Result<Vec<Step>> {
        let ends: [usize; 2] = [0, self.candidates.len() - 1];
        for end in ends {
            self.test(end, "an end", &ends[1..])?;
            if self.known[&end].is_none() {
                return Ok(Vec::new());
            }
        }
        let [old, new]: [Option<String>; 2] = ends.map(|end| self.known[&end].clone());
        while self.answer.flaky.is_none() {
            let need: Need = match plan(&self.known) {
                Err(need) if old != new || self.question.all => need,
                Ok(steps) if !steps.is_empty() => return Ok(steps),
                _ => {
                    return Err(bad_input!(
                        "the ends {} and {} behave the same, so there is nothing to find:\n{}",
                        self.name(ends[0]),
                        self.name(ends[1]),
                        output::head(&old.unwrap_or_default(), 4)
                    ));
                }
            };
            let after = |behaviour: &Option<String>| -> Option<usize> {
                plan(&self.known.clone().into_iter().chain([(need.candidate, behaviour.clone())]).collect())
                    .err()
                    .map(|next| next.candidate)
            };
            let upcoming: Vec<usize> = [&old, &new].into_iter().filter_map(after).collect();
            self.test(need.candidate, &format!("about {} more after this", need.steps - 1), &upcoming)?;
        }
        Ok(Vec::new())
    }

    /// Fetches the `upcoming` candidates meanwhile. Commits are left out: they share one work tree.
    fn test(&mut self, index: usize, remark: &str, upcoming: &[usize]) -> Result<()> {
        let (rig, candidates): (&Rig, &[Candidate]) = (self.rig, self.candidates);
        let key: String = candidates[index].source.to_string();
        if !self.trials.contains_key(&key) {
            progress::note(format!("testing {} ({remark})", candidates[index].name));
            let trial: Trial = std::thread::scope(|scope| {
                for source in upcoming
                    .iter()
                    .map(|next| &candidates[*next].source)
                    .filter(|source| !matches!(source, Source::Git(_)))
                {
                    // A failure shows if the candidate's turn comes.
                    scope.spawn(move || crate::kernel::download(rig, source));
                }
                trial::run(rig, self.question, &candidates[index].source)
            })?;
            self.answer.boots += trial.boots;
            self.trials.insert(key.clone(), trial);
            files::write_json(&self.journal, &self.trials)?;
        }
        let kernel: String = self.name(index);
        let behaviour: Option<String> = match self.trials[&key].verdict.clone() {
            Verdict::Behaves(behaviour) => {
                progress::note(format!("  {kernel}: {}", behaviour.lines().next().unwrap_or_default()));
                Some(behaviour)
            }
            Verdict::Skipped(reason) => {
                progress::note(format!("  {kernel}: skipped, {}", reason.lines().next().unwrap_or_default()));
                self.answer.skipped.push(Skipped { kernel, reason });
                None
            }
            Verdict::Flaky(diff) => {
                self.answer.flaky = Some(Skipped { kernel, reason: diff });
                None
            }
        };
        self.known.insert(index, behaviour);
        Ok(())
    }

    fn name(&self, index: usize) -> String {
        let Candidate { name, source } = &self.candidates[index];
        let release: Option<&String> = self.trials.get(&source.to_string()).and_then(|trial| trial.release.as_ref());
        release.filter(|_| !matches!(source, Source::Git(_))).unwrap_or(name).clone()
    }

    fn transition(&self, step: &Step) -> Transition {
        let behaviour = |index: usize| -> &str { self.known[&index].as_deref().unwrap_or_default() };
        Transition {
            last_old: self.name(step.last_old),
            first_new: self.name(step.first_new),
            untested: step.untested.iter().map(|index| self.name(*index)).collect(),
            diff: output::diff(behaviour(step.last_old), behaviour(step.first_new)),
            ..Transition::default()
        }
    }
}
