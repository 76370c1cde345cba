//! The rounds of an exploration.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use peakrig_language::Verdict;
use peakrig_language::explore::Interface;

use super::causes::Causes;
use super::coverage::Coverage;
use super::finding::Evidence;
use super::guest::{ExploredGuest, Pace};
use super::sequence::Sequence;
use super::state::text_of;
use super::tester::{Tested, Tester};
use super::triage::{self, Candidate, Noise, Shrunk};
use super::{Exploration, ExploreOptions, Interrupted, folder, generate};
use peakrig_base::files::owned;
use peakrig_base::pool::{self, lock};
use peakrig_base::progress;
use peakrig_base::text::{count, head};
use peakrig_downloads::store::Store;
use peakrig_model::outcome::Outcome;
use peakrig_model::spec::GuestSpec;

const PROGRAMS_IN_A_ROUND: usize = 32;
/// How many programs are mutants, once there is something to mutate.
const MUTANTS: f32 = 0.4;
/// A partition, one inside it and the root cgroup need a CPU each.
const CPUS: u8 = 3;
/// This many programs in a row that the rig cannot run end the exploration.
const MOST_FAILURES: usize = 8;
/// More would often be variants of each other.
const CANDIDATES_AT_ONCE: usize = 4;
const PROGRESS_EVERY: Duration = Duration::from_secs(30);
const UNCONFIRMED: &str = "unconfirmed";

struct Search<'a> {
    store: &'a Store,
    /// The guests as the user asked for them, in which a finding's check brings its own needs.
    plain: &'a [GuestSpec],
    cpus: u8,
    options: &'a ExploreOptions,
    interface: &'a Interface,
    testers: Mutex<Vec<Tester<'a>>>,
    causes: Causes,
    coverage: Coverage,
    failures: usize,
    result: Exploration,
}

/// Explores one kernel, or the differences of two.
pub fn explore(store: &Store, plain: &[GuestSpec], options: &ExploreOptions) -> Result<Exploration> {
    owned::claim(&options.out, &[])?;
    let known = options.known.iter().map(|dir| folder::read(dir)).collect::<Result<Vec<_>>>()?.concat();
    let mut specs = plain.to_vec();
    for spec in &mut specs {
        spec.options.cpus.get_or_insert(CPUS);
        (spec.options.disk, spec.options.cpus_take_turns) = (true, true);
        spec.options.offered_controllers =
            peakrig_language::CONTROLLERS.iter().map(|name| (*name).to_owned()).collect();
    }
    let interfaces = pool::map(&specs, specs.len(), |spec| ExploredGuest::new(store, spec).interface());
    let interface = &interfaces.into_iter().collect::<Result<Vec<_>>>()?.into_iter().reduce(common).unwrap_or_default();
    let kernels = plain.iter().map(|spec| spec.cell.kernel.clone()).collect();
    let mut search = Search {
        store,
        plain,
        cpus: specs[0].options.cpus(),
        options,
        interface,
        testers: Mutex::new((0..options.jobs).map(|_| Tester::new(store, &specs, interface)).collect()),
        causes: Causes::default(),
        coverage: Coverage::default(),
        failures: 0,
        result: Exploration { kernels, seed: options.seed, ..Exploration::default() },
    };
    search.result.error = search.run(&known).err().map(|error| format!("{error:#}"));
    Ok(search.result)
}

/// What one kernel lacks is neither used nor read, so that it hides nothing else.
fn common(mut old: Interface, new: Interface) -> Interface {
    old.controllers.retain(|name| new.controllers.contains(name));
    old.mount_options.retain(|name| new.mount_options.contains(name));
    old.variables.retain(|name| new.variables.contains(name));
    old.files.retain(|name, access| {
        let other = new.files.get(name);
        other
            .inspect(|other| (access.read, access.write) = (access.read & other.read, access.write & other.write))
            .is_some()
    });
    old
}

impl<'a> Search<'a> {
    /// Does `work` for each item, with a job's guests.
    fn in_parallel<T: Sync, R: Send>(&self, items: &[T], work: impl Fn(&mut Tester<'a>, &T) -> R + Sync) -> Vec<R> {
        pool::map(items, self.options.jobs, |item| {
            let mut tester = lock(&self.testers).pop().expect("each thread has one");
            let result = work(&mut tester, item);
            lock(&self.testers).push(tester);
            result
        })
    }

    fn run(&mut self, known: &[Sequence]) -> Result<()> {
        self.learn(known)?;
        let ExploreOptions { limits, seed, .. } = self.options;
        let (mut rng, bar, mut told) = (Rng::with_seed(*seed), progress::spinner(), Instant::now());
        loop {
            let left = limits.programs.map_or(usize::MAX, |most| most.saturating_sub(self.result.programs));
            if left == 0 || limits.is_out_of_time() {
                return self.read_logs();
            }
            let steering = self.causes.steering();
            let mut make = || match rng.choice(&self.coverage.corpus).filter(|_| rng.f32() < MUTANTS) {
                Some(parent) => generate::mutant(&mut rng, self.interface, &steering, parent),
                None => generate::fresh(&mut rng, self.interface, &steering),
            };
            let programs: Vec<Sequence> = (0..left.min(PROGRAMS_IN_A_ROUND)).map(|_| make()).collect();
            let results = self.in_parallel(&programs, |tester, sequence| {
                (!limits.is_out_of_time()).then(|| tester.test(sequence, Pace::Quick, None))
            });
            let (mut round, mut counted) = (Vec::new(), Ok(()));
            for (sequence, result) in programs.into_iter().zip(results).filter_map(|(it, result)| Some((it, result?))) {
                counted = counted.and(self.count(&sequence, &result));
                round.extend(result.ok().map(|tested| (sequence, tested)));
            }
            bar.set_message(self.result.progress());
            self.triage(round).and(counted)?;
            if bar.is_hidden() && told.elapsed() > PROGRESS_EVERY {
                progress::note(self.result.progress());
                told = Instant::now();
            }
        }
    }

    /// Runs the known findings, and takes whatever they show as found.
    fn learn(&mut self, known: &[Sequence]) -> Result<()> {
        let Interface { controllers, variables, .. } = self.interface;
        let can_run = |sequence: &&Sequence| {
            sequence.controllers.iter().all(|name| controllers.contains(name))
                && sequence.top.strip_prefix('$').is_none_or(|top| variables.iter().any(|name| name == top))
        };
        let runnable: Vec<&Sequence> = known.iter().filter(can_run).collect();
        let results = self.in_parallel(&runnable, |tester, sequence| tester.test(sequence, Pace::Careful, None));
        for (sequence, tested) in runnable.into_iter().zip(results) {
            tested?.anomalies.iter().for_each(|anomaly| self.causes.add(sequence, anomaly));
        }
        Ok(())
    }

    fn count(&mut self, sequence: &Sequence, result: &Result<Tested>) -> Result<()> {
        self.result.programs += 1;
        self.failures = if result.is_ok() { 0 } else { self.failures + 1 };
        let tested = match result {
            Ok(tested) => tested,
            Err(error) => {
                ensure!(self.failures < MOST_FAILURES, "{error:#}");
                return self.set_aside("stuck", sequence, &head(&format!("{error:#}"), 3));
            }
        };
        let effects = &tested.effects[tested.effects.len() - 1];
        let results = || effects.iter().skip(1).filter_map(|effect| effect.result.as_ref());
        self.result.steps += results().count();
        self.result.accepted_steps += results().filter_map(text_of).count();
        self.causes.note(sequence, &tested.anomalies);
        if self.coverage.add(sequence, effects)
            && let Some(dir) = &self.options.keep_programs
        {
            folder::keep(dir, &format!("program-{}", self.result.programs), sequence)?;
        }
        self.result.states = self.coverage.states();
        Ok(())
    }

    fn set_aside(&mut self, name: &str, sequence: &Sequence, why: &str) -> Result<()> {
        let path = folder::keep(&self.options.out.join(UNCONFIRMED), name, sequence)?;
        progress::note(format!("{}: {why}", path.display()));
        self.result.unconfirmed.push(path);
        Ok(())
    }

    /// A fault that taints no kernel shows only when the log is read.
    fn read_logs(&mut self) -> Result<()> {
        let mut round = Vec::new();
        for (kernel, guest) in lock(&self.testers).iter_mut().flat_map(|tester| tester.guests.iter_mut().enumerate()) {
            let (mut execution, mut tested) = (guest.pause(false)?, Tested::default());
            if let Some(last) = execution.suspects.pop() {
                tested.add_faults(kernel, last.actions.len(), &execution);
                round.push((last, tested));
            }
        }
        self.triage(round)
    }

    /// The shortest program for each symptom that nothing explains.
    fn candidates(&self, round: &[(Sequence, Tested)]) -> Vec<Candidate> {
        let mut shortest: BTreeMap<String, Candidate> = BTreeMap::new();
        for (sequence, tested) in round {
            let Some(anomaly) = self.causes.sift(sequence, &tested.anomalies, None).new else { continue };
            let fault = tested.anomalies.iter().zip(&tested.faults).find(|(other, _)| *other == anomaly);
            let new =
                Candidate { sequence: sequence.clone(), anomaly: anomaly.clone(), fault: fault.map(|it| it.1.clone()) };
            if shortest.get(&new.symptom()).is_none_or(|other| anomaly.after < other.anomaly.after) {
                shortest.insert(new.symptom(), new);
            }
        }
        let mut candidates: Vec<Candidate> = shortest.into_values().collect();
        candidates.sort_by_key(|candidate| candidate.anomaly.after);
        candidates
    }

    /// Goes on until every anomaly of a round is explained, or passed over as noise.
    fn triage(&mut self, mut round: Vec<(Sequence, Tested)>) -> Result<()> {
        loop {
            let mut candidates = self.candidates(&round);
            if candidates.is_empty() {
                return Ok(());
            }
            if self.options.limits.is_out_of_time() {
                return candidates
                    .iter()
                    .try_for_each(|candidate| self.keep_unconfirmed(candidate, "the time is over"));
            }
            candidates.truncate(CANDIDATES_AT_ONCE);
            let limits = &self.options.limits;
            let shrunk = self.in_parallel(&candidates, |tester, it| it.shrink(tester, &self.causes, limits));
            let mut new = Vec::new();
            for (candidate, shrunk) in candidates.iter().zip(shrunk) {
                match shrunk {
                    Err(error) if error.is::<Interrupted>() => continue,
                    Ok(Ok(it)) if self.causes.merge(&it.sequence, &it.tested.anomalies, &it.anomaly) => {}
                    Ok(Ok(shrunk)) => new.push((candidate, shrunk)),
                    Ok(Err(noise)) => self.dismiss(candidate, noise)?,
                    Err(error) => {
                        self.causes.doubt(&candidate.symptom());
                        self.keep_unconfirmed(candidate, &head(&format!("{error:#}"), 3))?;
                    }
                }
                // What a variant does not explain in its own origin would come up for ever.
                let is_done = |anomaly: &_| *anomaly == candidate.anomaly;
                round.iter_mut().filter(|(sequence, _)| *sequence == candidate.sequence).for_each(|(_, tested)| {
                    tested.anomalies.truncate(tested.anomalies.iter().position(is_done).unwrap_or(0));
                });
            }
            self.report(new)?;
        }
    }

    /// Confirms shrunk programs, and writes those that are findings.
    fn report(&mut self, new: Vec<(&Candidate, Shrunk)>) -> Result<()> {
        let evidence: Vec<(&Candidate, Evidence)> =
            new.iter().map(|(it, shrunk)| (*it, self.evidence(it, shrunk))).collect();
        let confirmed =
            pool::map(&evidence, self.options.jobs, |(candidate, evidence)| self.confirm(candidate, evidence));
        for (((candidate, evidence), (_, shrunk)), confirmed) in evidence.iter().zip(&new).zip(confirmed) {
            let Shrunk { sequence, anomaly, tested } = shrunk;
            match confirmed? {
                _ if self.causes.merge(sequence, &tested.anomalies, anomaly) => {}
                false if candidate.fault.is_none() => {
                    tracing::debug!("not confirmed:\n{}", evidence.text("finding")?);
                    self.dismiss(candidate, Noise::Race)?;
                }
                confirmed => self.write(evidence, confirmed)?,
            }
        }
        Ok(())
    }

    fn evidence(&self, candidate: &Candidate, Shrunk { sequence, anomaly, tested }: &Shrunk) -> Evidence {
        let kernels = &self.result.kernels;
        Evidence {
            sequence: sequence.clone(),
            anomaly: anomaly.clone(),
            effects: tested.effects.clone(),
            kernels: candidate.fault.as_ref().map_or(kernels.clone(), |(kernel, _)| vec![kernels[*kernel].clone()]),
            cpus: self.cpus,
        }
    }

    /// Whether the check fails on the last kernel, and passes on the one before.
    fn confirm(&self, candidate: &Candidate, evidence: &Evidence) -> Result<bool> {
        let text = evidence.text("finding")?;
        if let Some((kernel, _)) = candidate.fault {
            let has_it = |outcome: &Outcome| outcome.signatures().contains(&evidence.anomaly.found);
            return triage::confirm(self.store, &self.plain[kernel], &text, has_it);
        }
        for (spec, wanted) in self.plain.iter().rev().zip([Verdict::Fail, Verdict::Pass]) {
            if !triage::confirm(self.store, spec, &text, |outcome| triage::verdict(outcome) == Some(wanted))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn write(&mut self, evidence: &Evidence, is_confirmed: bool) -> Result<()> {
        let remark = if is_confirmed { "" } else { " Fresh guests have not confirmed it." };
        let finding = folder::write(&self.options.out, evidence, remark)?;
        progress::note(format!("found {}", finding.name));
        self.causes.add(&evidence.sequence, &evidence.anomaly);
        self.result.findings.push(finding);
        Ok(())
    }

    /// A kernel fault is a finding even if it comes only once.
    fn write_as_it_is(&mut self, candidate: &Candidate) -> Result<()> {
        let tested = Tested { effects: vec![Vec::new()], ..Tested::default() };
        let shrunk = Shrunk { sequence: candidate.sequence.clone(), anomaly: candidate.anomaly.clone(), tested };
        self.write(&self.evidence(candidate, &shrunk), false)
    }

    fn dismiss(&mut self, candidate: &Candidate, noise: Noise) -> Result<()> {
        if candidate.fault.is_some() {
            return self.write_as_it_is(candidate);
        }
        let program = candidate.sequence.first(candidate.anomaly.after).check("noise");
        tracing::debug!("noise ({noise:?}): {:?}\n{program}", candidate.anomaly);
        if noise == Noise::Race {
            self.causes.doubt(&candidate.symptom());
        }
        self.result.noise += 1;
        Ok(())
    }

    fn keep_unconfirmed(&mut self, candidate: &Candidate, why: &str) -> Result<()> {
        let Candidate { sequence, anomaly, fault } = candidate;
        if fault.is_some() {
            return self.write_as_it_is(candidate);
        }
        let seen = format!("{} was {}, and not {}", anomaly.subject.in_words(), anomaly.found, anomaly.expected);
        self.set_aside(
            &anomaly.oracle.to_string(),
            &sequence.first(anomaly.after),
            &format!("{seen}. That is not confirmed: {why}"),
        )
    }
}

impl Exploration {
    pub fn progress(&self) -> String {
        let counts = [
            (self.programs, "program"),
            (self.steps, "step"),
            (self.states, "state"),
            (self.findings.len(), "finding"),
        ];
        counts.map(|(number, noun)| count(number, noun)).join(", ")
    }
}
