//! Runs a probe or a command once, and tells whether what came of it is the kernel's behaviour.

use std::collections::VecDeque;
use std::io::Write;

use anyhow::Result;

use crate::probe::ask::{self, ProbeOptions, RunProbe};
use crate::probe::{self, outcome};
use peakrig_base::text;
use peakrig_downloads::store::Store;
use peakrig_model::answer::{Answer, Output};
use peakrig_model::command::Command;
use peakrig_model::matrix::select::Pattern;
use peakrig_model::outcome::{Outcome, OutcomeKind};
use peakrig_model::probe::Probe;
use peakrig_model::spec::GuestSpec;
use peakrig_vm::ssh::Streams;
use peakrig_vm::vm::{GuestLogs, Vm};

/// How much is kept of each stream of a command.
const KEPT_BYTES: usize = 4096;

pub struct KernelAttempt {
    pub outcome: Outcome,
    /// The package of modules that the kernel came without, if a module was asked for.
    missing_package: Option<String>,
    pub is_lockdep_off: bool,
}

impl KernelAttempt {
    /// A family runs only the checks that `check` selects, and says by itself what a kernel lacks.
    pub fn of_probe(store: &Store, spec: &GuestSpec, probe: &Probe, check: Option<&Pattern>) -> KernelAttempt {
        let (wanted, mut missing) = (ProbeOptions { checks: check.map(Pattern::as_str), artifacts: None }, None);
        let measured = ask::measure_within(store, spec, probe, wanted, |vm, run| watch(vm, run, &mut missing));
        KernelAttempt::new(spec, measured, missing)
    }

    /// Only the end of its output is kept, so that may be of any size.
    pub fn of_command(store: &Store, spec: &GuestSpec, command: &Command) -> Result<KernelAttempt> {
        let (spec, mut missing) = (GuestSpec::new(&spec.cell, &probe::command::equip(command, &spec.options)?), None);
        let mut run = |vm: &mut Vm| {
            let (mut output, mut errors) = (Tail::default(), Tail::default());
            let streams = Streams { input: None, output: &mut output, errors: &mut errors, terminal: false };
            let exit_status = probe::command::run(command, vm, &spec, Some(vm.probe_limit(None)), streams)?;
            Ok(Answer::Command(Output { exit_status, stdout: output.text(), stderr: errors.text() }))
        };
        let measured = outcome::of_probe(store, &spec, |vm| watch(vm, &mut run, &mut missing));
        Ok(KernelAttempt::new(&spec, measured, missing))
    }

    fn new(spec: &GuestSpec, (outcome, logs): (Outcome, GuestLogs), missing_package: Option<String>) -> KernelAttempt {
        outcome::print_excused(spec, &logs.excused);
        KernelAttempt { outcome, missing_package, is_lockdep_off: !logs.excused.checkers_off.is_empty() }
    }

    /// Why the outcome says nothing of how the kernel behaves, if that is so.
    pub fn why_untestable(&self) -> Option<String> {
        match (self.outcome.kind(), &self.missing_package) {
            (OutcomeKind::KernelFault, _) | (OutcomeKind::Answer | OutcomeKind::TimedOut, None) => None,
            (_, Some(package)) => Some(format!("the command asked for a module, and no archive has {package}")),
            _ => Some(self.outcome.explanation().unwrap_or_default()),
        }
    }
}

fn watch(vm: &mut Vm, run: RunProbe<'_>, missing_package: &mut Option<String>) -> Result<Answer> {
    let answer;
    (answer, *missing_package) = vm.watching_modules(run)?;
    Ok(answer)
}

/// A kernel fault as a behaviour.
pub fn fault_lines(signatures: &[String]) -> String {
    signatures.iter().map(|signature| format!("kernel fault: {signature}")).collect::<Vec<_>>().join("\n")
}

#[derive(Default)]
struct Tail(VecDeque<u8>);

impl Tail {
    fn text(mut self) -> String {
        text::decode(self.0.make_contiguous())
    }
}

impl Write for Tail {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.extend(bytes);
        self.0.drain(..self.0.len().saturating_sub(KEPT_BYTES));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
