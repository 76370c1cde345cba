//! The one place where what happened in a guest becomes an [`Outcome`].

use anyhow::Result;
use peakrig_peaks::Report;
use peakrig_wire::PROBE;

use super::symbols;
use peakrig_base::progress;
use peakrig_downloads::store::Store;
use peakrig_model::answer::Answer;
use peakrig_model::error::RigError;
use peakrig_model::fault::known::Excused;
use peakrig_model::outcome::Outcome;
use peakrig_model::spec::GuestSpec;
use peakrig_vm::Preinstalled;
use peakrig_vm::start::{self, NoGuest, Unhostable};
use peakrig_vm::vm::{GuestLogs, Vm};

/// The name of the stage in which a probe or a command runs.
pub const UNDER_TEST: &str = "run";

/// Makes a cell that has `peakrig-probe`.
pub fn start(store: &Store, spec: &GuestSpec) -> Result<Vm, Box<NoGuest>> {
    start::start(store, spec, |store, arch| {
        Ok(vec![Preinstalled { path: PROBE, bytes: store.programs(arch)?.probe.into() }])
    })
}

/// Has a probe answer in a fresh guest. A kernel fault keeps what the probe had given by then.
pub fn of_probe(store: &Store, spec: &GuestSpec, ask: impl FnOnce(&mut Vm) -> Result<Answer>) -> (Outcome, GuestLogs) {
    let mut kept = None;
    let (result, logs) = in_guest(store, spec, |vm| ask(vm).map(|answer| kept = Some(answer)));
    let outcome = match (result, kept) {
        (Err(Outcome::KernelFault { faults, .. }), answer) => Outcome::KernelFault { faults, answer },
        (Err(outcome), _) => outcome,
        (Ok(()), answer) => Outcome::Ended(answer.expect("the probe has answered")),
    };
    (outcome, logs)
}

/// Does `work` in a fresh guest. Gives its result, or the outcome that stands in its place.
pub fn in_guest<T>(
    store: &Store,
    spec: &GuestSpec,
    work: impl FnOnce(&mut Vm) -> Result<T>,
) -> (Result<T, Outcome>, GuestLogs) {
    let (mut result, logs) = match start(store, spec) {
        Ok(mut vm) => {
            let result = work(&mut vm);
            let scanned = vm.scan_for_leaks();
            let result = result.and_then(|value| scanned.map(|()| value));
            (vouch(&mut vm, result, &[]), vm.logs())
        }
        Err(no_guest) => {
            let logs = no_guest.logs.clone();
            (Err(without_guest(*no_guest)), logs)
        }
    };
    if let Err(outcome) = &mut result {
        symbols::resolve(store, &spec.cell.source, outcome.faults_mut());
    }
    (result, logs)
}

pub fn without_guest(NoGuest { error, faults, .. }: NoGuest) -> Outcome {
    match error.downcast::<Unhostable>() {
        _ if !faults.is_empty() => Outcome::KernelFault { faults, answer: None },
        Err(error) => Outcome::RigError(RigError::before_start(&error)),
        Ok(lacks) => Outcome::Ended(Answer::Parity(Box::new(Report::kernel_lacks(&lacks.feature, lacks.environment)))),
    }
}

/// A result counts only if the guest still answers and its whole log has only known faults. Any other fault
/// wins over all else, unless its signature has been `reported` already.
pub fn vouch<T>(vm: &mut Vm, result: Result<T>, reported: &[String]) -> Result<T, Outcome> {
    let log = vm.read_log();
    let mut faults = vm.faults();
    faults.retain(|fault| !reported.contains(&fault.signature()));
    if !faults.is_empty() {
        return Err(Outcome::KernelFault { faults, answer: None });
    }
    result.and_then(|value| log.map(|()| value)).map_err(|error| Outcome::RigError(RigError::new(&error)))
}

/// For commands that store no results.
pub fn print_excused(spec: &GuestSpec, excused: &Excused) {
    excused.lines().for_each(|line| progress::note(format!("{}: {line}", spec.cell.kernel)));
}
