//! Decides what the jobs do next, and takes in what they have done.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;
use peakrig_language::explore::Interface;

use super::anomaly::Anomaly;
use super::causes::Causes;
use super::coverage::Coverage;
use super::generate::{self, Tally};
use super::guest::{ExploredGuest, Pace};
use super::jobs::{ExploreTask, Jobs};
use super::sequence::Sequence;
use super::state::text_of;
use super::tester::{Tested, Tester, faults_in};
use super::triage::{Confirmer, Noise, Shrunk, TriageCandidate, Triaged};
use super::{Exploration, ExploreOptions, Interrupted, folder};
use peakrig_base::files::owned;
use peakrig_base::pool::{self, lock};
use peakrig_base::progress;
use peakrig_base::text::{count, head};
use peakrig_downloads::store::Store;
use peakrig_model::spec::GuestSpec;

/// A partition, one inside it and the root cgroup need a CPU each.
const CPUS: u8 = 3;
/// This many programs in a row that the rig cannot run end the exploration.
const MOST_FAILURES: usize = 8;
/// More would often be variants of each other.
const CANDIDATES_AT_ONCE: usize = 4;
/// For how long after the deadline the triage of what the last programs showed may start.
const LAST_TRIAGE: Duration = Duration::from_secs(10);
const PROGRESS_EVERY: Duration = Duration::from_secs(30);
const UNCONFIRMED: &str = "unconfirmed";

struct Search<'a> {
    confirmer: &'a Confirmer<'a>,
    options: &'a ExploreOptions,
    interface: &'a Interface,
    rng: Rng,
    tally: Tally,
    causes: Causes,
    coverage: Coverage,
    /// The programs that have anomalies which nothing has explained yet.
    backlog: Vec<(Sequence, Vec<Anomaly>)>,
    /// The [topics](TriageCandidate::topic) that are being triaged.
    in_triage: Vec<String>,
    programs_started: usize,
    failures: usize,
    result: Exploration,
}

enum Done {
    Learnt(Sequence, Result<Tested>),
    /// Nothing, if the time was over before its turn.
    Ran(Sequence, Option<Result<Tested>>),
    Triaged(Box<(TriageCandidate, Result<Triaged>)>),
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
    let guests_of_a_job = |_| specs.iter().map(|spec| Mutex::new(ExploredGuest::new(store, spec))).collect();
    let guests: Vec<Vec<Mutex<ExploredGuest<'_>>>> = (0..options.jobs).map(guests_of_a_job).collect();
    let interfaces = pool::map(&guests[0], specs.len(), |guest| lock(guest).interface());
    let interface = &interfaces.into_iter().collect::<Result<Vec<_>>>()?.into_iter().reduce(common).unwrap_or_default();
    let tester = |guests: Vec<Mutex<_>>| {
        Mutex::new(Tester { guests: guests.into_iter().flat_map(Mutex::into_inner).collect(), interface })
    };
    let testers: Vec<Mutex<Tester<'_>>> = guests.into_iter().map(tester).collect();
    let kernels = plain.iter().map(|spec| spec.cell.kernel.clone()).collect();
    let confirmer = &Confirmer { store, plain, cpus: specs[0].options.cpus() };
    let mut search = Search {
        confirmer,
        options,
        interface,
        rng: Rng::with_seed(options.seed),
        tally: Tally::default(),
        causes: Causes::default(),
        coverage: Coverage::default(),
        backlog: Vec::new(),
        in_triage: Vec::new(),
        programs_started: 0,
        failures: 0,
        result: Exploration { kernels, seed: options.seed, ..Exploration::default() },
    };
    let ended = std::thread::scope(|scope| {
        let mut jobs = Jobs::start(scope, &testers, options.limits.programs.is_some());
        search.learn(&mut jobs, known)?;
        search.run(&mut jobs)?;
        search.read_logs(&testers)?;
        search.run(&mut jobs)
    });
    search.result.error = ended.and(search.keep_backlog()).err().map(|error| format!("{error:#}"));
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
    /// Runs the known findings, and takes whatever they show as found.
    fn learn(&mut self, jobs: &mut Jobs<'a, Done>, known: Vec<Sequence>) -> Result<()> {
        let Interface { controllers, variables, .. } = self.interface;
        let can_run = |sequence: &Sequence| {
            sequence.controllers.iter().all(|name| controllers.contains(name))
                && sequence.top.strip_prefix('$').is_none_or(|top| variables.iter().any(|name| name == top))
        };
        for sequence in known.into_iter().filter(can_run) {
            jobs.add(Box::new(|tester| {
                let tested = tester.test(&sequence, Pace::Careful, None);
                Done::Learnt(sequence, tested)
            }));
        }
        std::iter::from_fn(|| jobs.next_result()).try_for_each(|done| self.take_in(done))
    }

    /// Goes on until no task is left. After an error it starts none, and keeps what the others find.
    fn run(&mut self, jobs: &mut Jobs<'a, Done>) -> Result<()> {
        let (bar, mut told, mut ended) = (progress::spinner(), Instant::now(), Ok(()));
        loop {
            while ended.is_ok()
                && jobs.has_room()
                && let Some(task) = self.next_triage().or_else(|| self.next_program())
            {
                jobs.add(task);
            }
            let Some(done) = jobs.next_result() else { return ended };
            ended = ended.and(self.take_in(done));
            bar.set_message(self.result.progress());
            if bar.is_hidden() && told.elapsed() > PROGRESS_EVERY {
                progress::note(self.result.progress());
                told = Instant::now();
            }
        }
    }

    fn next_triage(&mut self) -> Option<ExploreTask<'a, Done>> {
        let (confirmer, limits) = (self.confirmer, &self.options.limits);
        (self.in_triage.len() < CANDIDATES_AT_ONCE && !limits.is_late_by(LAST_TRIAGE)).then_some(())?;
        let candidate = self.candidates().into_iter().find(|it| !self.in_triage.contains(&it.topic()))?;
        self.in_triage.push(candidate.topic());
        let causes = self.causes.clone();
        Some(Box::new(move |tester| {
            let triaged = candidate.triage(tester, confirmer, &causes, limits);
            Done::Triaged(Box::new((candidate, triaged)))
        }))
    }

    fn next_program(&mut self) -> Option<ExploreTask<'a, Done>> {
        let limits = &self.options.limits;
        (!limits.is_out_of_time() && limits.programs != Some(self.programs_started)).then_some(())?;
        self.programs_started += 1;
        let (steering, corpus) = (self.causes.steering(), &self.coverage.corpus);
        let sequence = generate::program(&mut self.rng, self.interface, &steering, &mut self.tally, corpus);
        Some(Box::new(|tester| {
            let tested = (!limits.is_out_of_time()).then(|| tester.test(&sequence, Pace::Quick, None));
            Done::Ran(sequence, tested)
        }))
    }

    fn take_in(&mut self, done: Done) -> Result<()> {
        match done {
            Done::Learnt(sequence, tested) => {
                tested?.anomalies.iter().for_each(|anomaly| self.causes.add(&sequence, anomaly));
                Ok(())
            }
            Done::Ran(sequence, tested) => tested.map_or(Ok(()), |tested| self.count(&sequence, tested)),
            Done::Triaged(done) => self.conclude(&done.0, done.1),
        }
    }

    fn count(&mut self, sequence: &Sequence, result: Result<Tested>) -> Result<()> {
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
        self.backlog.push((sequence.clone(), tested.anomalies.clone()));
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
    fn read_logs(&mut self, testers: &[Mutex<Tester<'_>>]) -> Result<()> {
        for tester in testers {
            for (kernel, guest) in lock(tester).guests.iter_mut().enumerate() {
                let mut execution = guest.pause(false)?;
                if let Some(last) = execution.suspects.pop() {
                    let faults = faults_in(&execution, kernel, last.actions.len()).collect();
                    self.backlog.push((last, faults));
                }
            }
        }
        Ok(())
    }

    /// The shortest program for each symptom that nothing explains. The backlog keeps only programs with such a one.
    fn candidates(&mut self) -> Vec<TriageCandidate> {
        let mut shortest: BTreeMap<String, TriageCandidate> = BTreeMap::new();
        self.backlog.retain(|(sequence, anomalies)| {
            let Some(anomaly) = self.causes.sift(sequence, anomalies, None).new else { return false };
            let symptom = anomaly.symptom(sequence);
            if shortest.get(&symptom).is_none_or(|other| anomaly.after < other.anomaly.after) {
                shortest.insert(symptom, TriageCandidate { sequence: sequence.clone(), anomaly: anomaly.clone() });
            }
            true
        });
        let mut candidates: Vec<TriageCandidate> = shortest.into_values().collect();
        // What is unlike all findings so far is the least likely to be a variant of one.
        candidates.sort_by_cached_key(|it| (self.causes.times_seen(&it.symptom()), it.anomaly.after));
        candidates
    }

    fn conclude(&mut self, candidate: &TriageCandidate, triaged: Result<Triaged>) -> Result<()> {
        self.in_triage.retain(|topic| *topic != candidate.topic());
        if triaged.as_ref().is_err_and(|error| error.is::<Interrupted>()) {
            return Ok(());
        }
        // What a variant does not explain in its own origin would come up for ever.
        for (_, anomalies) in self.backlog.iter_mut().filter(|(sequence, _)| *sequence == candidate.sequence) {
            anomalies.truncate(anomalies.iter().position(|anomaly| *anomaly == candidate.anomaly).unwrap_or(0));
        }
        match triaged {
            Ok(Triaged::Noise(noise)) => self.dismiss(candidate, noise),
            Ok(Triaged::Known(it) | Triaged::New { shrunk: it, .. })
                if self.causes.merge(&it.sequence, &it.tested.anomalies, &it.anomaly) =>
            {
                Ok(())
            }
            Ok(Triaged::New { shrunk, is_confirmed }) if is_confirmed || shrunk.anomaly.is_fault() => {
                self.write(&shrunk, is_confirmed)
            }
            Ok(Triaged::Known(it) | Triaged::New { shrunk: it, .. }) => {
                tracing::debug!("not confirmed:\n{}", self.confirmer.evidence(&it).text("finding")?);
                self.dismiss(candidate, Noise::Race)
            }
            Err(error) => {
                self.causes.doubt(&candidate.symptom());
                self.keep_unconfirmed(candidate, &head(&format!("{error:#}"), 3))
            }
        }
    }

    fn write(&mut self, shrunk: &Shrunk, is_confirmed: bool) -> Result<()> {
        let remark = if is_confirmed { "" } else { " Fresh guests have not confirmed it." };
        let finding = folder::write(&self.options.out, &self.confirmer.evidence(shrunk), remark)?;
        progress::note(format!("found {}", finding.name));
        self.causes.add(&shrunk.sequence, &shrunk.anomaly);
        // One broken state may trip several of the kernel's own checks.
        let faults = shrunk.tested.anomalies.iter().filter(|other| other.is_fault() && shrunk.anomaly.is_fault());
        faults.for_each(|fault| self.causes.add(&shrunk.sequence, fault));
        self.result.findings.push(finding);
        Ok(())
    }

    /// A kernel fault is a finding even if it comes only once.
    fn write_as_it_is(&mut self, TriageCandidate { sequence, anomaly }: &TriageCandidate) -> Result<()> {
        let tested = Tested { effects: vec![Vec::new()], ..Tested::default() };
        self.write(&Shrunk { sequence: sequence.clone(), anomaly: anomaly.clone(), tested }, false)
    }

    fn dismiss(&mut self, candidate: &TriageCandidate, noise: Noise) -> Result<()> {
        if candidate.anomaly.is_fault() {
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

    fn keep_backlog(&mut self) -> Result<()> {
        self.candidates().iter().try_for_each(|candidate| self.keep_unconfirmed(candidate, "the search has ended"))
    }

    fn keep_unconfirmed(&mut self, candidate: &TriageCandidate, why: &str) -> Result<()> {
        let TriageCandidate { sequence, anomaly } = candidate;
        if anomaly.is_fault() {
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
