//! Runs a probe in a guest, and has its output judged.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use peakrig_peaks::doctor::Diagnosis;
use peakrig_wire::{Job, PROBE};

use super::outcome::{UNDER_TEST, of_probe};
use peakrig_base::text::{head, tail};
use peakrig_base::{files, progress};
use peakrig_downloads::store::Store;
use peakrig_model::answer::{Answer, Output, SuiteOutput};
use peakrig_model::error::RigError;
use peakrig_model::family::{Invocation, Observed};
use peakrig_model::fault::Fault;
use peakrig_model::outcome::Outcome;
use peakrig_model::probe::{Probe, UserProbe};
use peakrig_model::spec::GuestSpec;
use peakrig_model::suite::{Dialect, Naming, Suite};
use peakrig_vm::ssh::{Captured, Streams};
use peakrig_vm::vm::{GuestLogs, Vm};

/// The most that is kept of each stream of a probe that has `tests`.
const MOST_SUITE_OUTPUT: usize = 64 << 20;

/// What else is asked of a probe's run.
#[derive(Clone, Copy, Default)]
pub struct ProbeOptions<'a> {
    /// A family need not run more than the checks that this glob matches.
    pub checks: Option<&'a str>,
    /// Where a probe's artifacts go.
    pub artifacts: Option<&'a Path>,
}

/// Makes the guest that the probe needs, and runs it there, once. All that it gives is redacted.
pub fn measure(store: &Store, spec: &GuestSpec, probe: &Probe, wanted: ProbeOptions<'_>) -> (Outcome, GuestLogs) {
    measure_within(store, spec, probe, wanted, |vm, run| run(vm))
}

/// What runs a user's probe in a guest.
pub(crate) type RunProbe<'a> = &'a mut dyn FnMut(&mut Vm) -> Result<Answer>;

/// The same, where `around` can do more in the guest of a user's probe.
pub(crate) fn measure_within(
    store: &Store,
    spec: &GuestSpec,
    probe: &Probe,
    wanted: ProbeOptions<'_>,
    around: impl FnOnce(&mut Vm, RunProbe<'_>) -> Result<Answer>,
) -> (Outcome, GuestLogs) {
    let spec = probe.guest(spec);
    let Probe::User(own) = probe else { return of_probe(store, &spec, |vm| ask(vm, &spec, probe, wanted.checks)) };
    let mut broke_off = None;
    let (mut outcome, mut logs) = of_probe(store, &spec, |vm| {
        let answer = around(vm, &mut |vm| run_command(vm, &spec, own, &mut broke_off));
        if let Some(dir) = wanted.artifacts.filter(|_| !own.artifacts.is_empty() && !vm.has_ended()) {
            let not_kept = vm
                .fetch_artifacts(own, super::command::workdir(&own.command, &spec.options)?, dir)
                .unwrap_or_else(|error| own.redact(&format!("{error:#}")));
            if !not_kept.is_empty() {
                progress::note(format!(
                    "{} {}: artifacts that were not kept:\n{}",
                    spec.cell,
                    own.name,
                    head(&not_kept, 5)
                ));
            }
        }
        answer
    });
    // Half an answer goes only with the fault that cut it short.
    if let Some(error) = broke_off.filter(|_| !matches!(outcome, Outcome::KernelFault { .. })) {
        outcome = Outcome::RigError(RigError::new(&error));
    }
    let mut texts = vec![&mut logs.console, &mut logs.kernel_log];
    texts.extend(&mut logs.excused.known_faults);
    match &mut outcome {
        Outcome::KernelFault { faults, .. } => texts.extend(faults.iter_mut().flat_map(Fault::texts_mut)),
        Outcome::RigError(error) => texts.push(&mut error.message),
        Outcome::Ended(_) => {}
    }
    texts.into_iter().for_each(|text| *text = own.redact(text));
    (outcome, logs)
}

/// If the guest dies, the answer is the output so far, and the error is left in `broke_off`.
fn run_command(
    vm: &mut Vm,
    spec: &GuestSpec,
    probe: &UserProbe,
    broke_off: &mut Option<anyhow::Error>,
) -> Result<Answer> {
    let job = super::command::bring(&probe.command, vm, spec)?;
    let [mut stdout, mut stderr] =
        [(); 2].map(|()| probe.tests.map_or_else(Captured::default, |_| Captured::up_to(MOST_SUITE_OUTPUT)));
    let streams = Streams { input: None, output: &mut stdout, errors: &mut stderr, terminal: false };
    let ran = vm.run(UNDER_TEST, &job, Some(vm.probe_limit(probe.timeout)), streams);
    let exit_status = ran.as_ref().ok().copied().flatten();
    *broke_off = ran.and_then(|_| vm.sync_shares(&spec.options)).err();
    let output = Output { exit_status, stdout: probe.redact(&stdout.text()), stderr: probe.redact(&stderr.text()) };
    let overflow = stdout.overflow().or(stderr.overflow());
    let Some(dialect) = probe.tests.filter(|_| !output.did_not_start()) else {
        if let Some(overflow) = overflow {
            bail!("{overflow}\n--- the end of what was read ---\n{}", tail(&(output.stdout + &output.stderr), 10));
        }
        return Ok(Answer::Command(output));
    };
    let mut suite = Suite::read(dialect, &output, Naming::Current).map_err(|error| {
        let error = overflow.as_ref().unwrap_or(&error);
        anyhow!("{error}\n--- the end of its standard error ({}) ---\n{}", output.headline(), tail(&output.stderr, 10))
    })?;
    if matches!(dialect, Dialect::Go | Dialect::Junit) {
        // JSON and XML escape these characters, which hid a secret that has one from the first pass.
        let texts = suite.tests.iter_mut().flat_map(|test| [&mut test.name, &mut test.message]);
        texts
            .filter(|text| text.contains(['<', '>', '&', '"', '\'', '\\']))
            .for_each(|text| *text = probe.redact(text));
    }
    let died = broke_off.as_ref().filter(|_| exit_status.is_none()).map(|_| "the guest died".to_owned());
    suite.unfinished = overflow.or(suite.unfinished).or(died);
    Ok(Answer::Suite(Box::new(SuiteOutput { output, suite })))
}

pub fn ask(vm: &mut Vm, spec: &GuestSpec, probe: &Probe, checks: Option<&str>) -> Result<Answer> {
    match probe {
        Probe::Family(family) => {
            let Invocation { arguments, input } = family.invocation(spec, checks);
            let input = input.as_deref().map(files::anonymous).transpose()?;
            let output = built_in(vm, &arguments, input, vm.probe_limit(None))?;
            let describe = |environment| vm.describe(environment);
            read(&output, |json| family.judge(&Observed { cell: &spec.cell, json, describe: &describe }))
        }
        Probe::User(probe) => {
            let mut broke_off = None;
            let answer = run_command(vm, spec, probe, &mut broke_off);
            broke_off.map_or(answer, Err)
        }
    }
}

pub fn doctor(vm: &mut Vm, limit: Duration) -> Result<Diagnosis> {
    let output = built_in(vm, &["doctor".to_owned(), "--json".to_owned()], None, limit)?;
    let diagnosis: Diagnosis = read(&output, |json| Ok(serde_json::from_str(json)?))?;
    Ok(Diagnosis { environment: vm.describe(diagnosis.environment), ..diagnosis })
}

/// A built-in probe always ends, so running out of time is no behaviour of its.
fn built_in(vm: &mut Vm, arguments: &[String], input: Option<File>, limit: Duration) -> Result<Output> {
    let job = Job::new([PROBE].into_iter().chain(arguments.iter().map(String::as_str)));
    let (mut output, mut errors) = (Captured::default(), Captured::default());
    let streams = Streams { input, output: &mut output, errors: &mut errors, terminal: false };
    let status = vm.run(UNDER_TEST, &job, Some(limit), streams)?.ok_or_else(|| vm.overdue(UNDER_TEST, limit))?;
    if let Some(overflow) = output.overflow().or(errors.overflow()) {
        bail!(overflow);
    }
    Ok(Output { exit_status: Some(status), stdout: output.text(), stderr: errors.text() })
}

fn read<T>(output: &Output, judge: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    judge(&output.stdout).with_context(|| {
        let said = tail(&format!("{}{}", output.stdout, output.stderr), 10);
        format!("the probe gave no report that can be used ({}):\n{said}", output.headline())
    })
}
