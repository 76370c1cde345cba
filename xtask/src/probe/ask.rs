//! Runs a probe in a guest, and has its output judged.

use std::time::Duration;

use anyhow::{Context, Result};
use peakrig_report::doctor::Diagnosis;
use peakrig_wire::{Job, PROBE};

use super::outcome::{UNDER_TEST, in_guest};
use crate::base::text::tail;
use crate::machine::ssh::{Captured, Streams};
use crate::machine::vm::{Trail, Vm};
use crate::model::answer::{Answer, Output};
use crate::model::family::Observed;
use crate::model::outcome::Outcome;
use crate::model::probe::Probe;
use crate::model::spec::GuestSpec;
use crate::supply::store::Supply;

/// Makes the guest that the probe needs, and runs it there, once. It need not run more than `checks`.
pub fn measure(supply: &Supply, spec: &GuestSpec, probe: &Probe, checks: Option<&str>) -> (Outcome, Trail) {
    let spec = probe.guest(spec);
    let (answer, trail) = in_guest(supply, &spec, |vm| ask(vm, &spec, probe, checks));
    (answer.map_or_else(|outcome| outcome, Outcome::Ended), trail)
}

pub fn ask(vm: &mut Vm, spec: &GuestSpec, probe: &Probe, checks: Option<&str>) -> Result<Answer> {
    match probe {
        Probe::Family(family) => {
            let output = built_in(vm, &family.arguments(spec, checks), spec.options.probe_limit(None))?;
            let describe = |environment| vm.describe(environment);
            read(&output, |json| family.judge(&Observed { cell: &spec.cell, json, describe: &describe }))
        }
        Probe::User(probe) => {
            probe.files.iter().try_for_each(|file| file.send(vm, spec.cell.delegation, None))?;
            capture(vm, &Job::new(&probe.argv), spec.options.probe_limit(probe.timeout)).map(Answer::Command)
        }
    }
}

pub fn doctor(vm: &mut Vm, limit: Duration) -> Result<Diagnosis> {
    let output = built_in(vm, &["doctor".to_owned(), "--json".to_owned()], limit)?;
    let diagnosis: Diagnosis = read(&output, |json| Ok(serde_json::from_str(json)?))?;
    Ok(Diagnosis { environment: vm.describe(diagnosis.environment), ..diagnosis })
}

fn capture(vm: &mut Vm, job: &Job, limit: Duration) -> Result<Output> {
    let (mut output, mut errors) = (Captured::default(), Captured::default());
    let streams = Streams { input: None, output: &mut output, errors: &mut errors, terminal: false };
    let exit_status = vm.run(UNDER_TEST, job, Some(limit), streams)?;
    Ok(Output { exit_status, stdout: output.text(), stderr: errors.text() })
}

/// A built-in probe always ends, so running out of time is no behaviour of its.
fn built_in(vm: &mut Vm, arguments: &[String], limit: Duration) -> Result<Output> {
    let output = capture(vm, &Job::new([PROBE].into_iter().chain(arguments.iter().map(String::as_str))), limit)?;
    if output.exit_status.is_none() { Err(vm.overdue(UNDER_TEST, limit).into()) } else { Ok(output) }
}

fn read<T>(output: &Output, judge: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    judge(&output.stdout).with_context(|| {
        let said = tail(&format!("{}{}", output.stdout, output.stderr), 10);
        format!("the probe gave no report that can be used ({}):\n{said}", output.headline())
    })
}
