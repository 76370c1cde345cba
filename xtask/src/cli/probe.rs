//! `probe` and `doctor`: in a cell, on this host, or over SSH.

use std::path::PathBuf;

use anyhow::{Context, Result};
use peakrig_language::{ProgramSource, pack};
use peakrig_peaks::doctor::Diagnosis;
use peakrig_peaks::text;
use peakrig_probe::selection;

use super::cell::{CellFlags, ONLY_FOR_CELLS};
use super::format::Format;
use super::guest::{DeviceFlags, GuestFlags};
use super::rig::{Rig, RigFlags};
use peakrig_base::input::bad_input;
use peakrig_base::progress;
use peakrig_base::text::plain;
use peakrig_downloads::programs::Programs;
use peakrig_model::answer::Answer;
use peakrig_model::family::{self, Family, Parity};
use peakrig_model::fault::describe;
use peakrig_model::outcome::Outcome;
use peakrig_model::probe::Probe;
use peakrig_model::spec::GuestSpec;
use peakrig_run::probe::ask::{self, ProbeOptions};
use peakrig_run::probe::{outcome, remote};
use peakrig_run::project::Project;

const STATUSES: &str = "Exit status: 0 pass, or the host qualifies; 1 fail or a kernel fault; 2 bad usage or input;\n3 no answer: unsupported, blocked or inconclusive; 4 the rig failed.";

/// `--checks`, which goes wherever `--probe` does.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct ChecksFlags {
    /// A file of your own checks (repeatable). Together the files are one probe, named after the first
    #[arg(id = "checks", long, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl ChecksFlags {
    /// The project with the probe that the files stand for, and its name, if any files were given.
    pub fn add_to(&self, project: &Project) -> Result<(Project, Option<String>)> {
        let mut project = project.clone();
        let probe = (!self.files.is_empty()).then(|| project.matrix.add_checks(&self.files));
        probe.iter().try_for_each(|probe| project.check(probe))?;
        Ok((project, probe.map(|probe| probe.name().to_owned())))
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "An existing host")]
struct HostFlags {
    /// This host
    #[arg(long, group = "host", conflicts_with_all = ONLY_FOR_CELLS)]
    local: bool,
    /// A host that the system's ssh can reach
    #[arg(long, value_name = "DEST", group = "host", conflicts_with_all = ONLY_FOR_CELLS)]
    ssh: Option<String>,
    /// Work below this cgroup instead of the probe's own
    #[arg(long, value_name = "DIR", conflicts_with_all = ONLY_FOR_CELLS)]
    cgroup: Option<PathBuf>,
    /// Run in a systemd scope of its own, with memory delegated
    #[arg(long, conflicts_with = "cgroup", conflicts_with_all = ONLY_FOR_CELLS)]
    scope: bool,
}

impl HostFlags {
    /// Has `peakrig-probe`, here or there, do as `arguments` say. They may name `families`.
    fn ask(
        &self,
        flags: &RigFlags,
        mut arguments: Vec<String>,
        families: Vec<ProgramSource>,
        format: Format,
    ) -> Result<u8> {
        arguments.extend(self.cgroup.iter().map(|dir| format!("--cgroup={}", dir.display())));
        arguments.extend(self.scope.then(|| "--scope".to_owned()));
        arguments.extend(format.json.then(|| "--json".to_owned()));
        match &self.ssh {
            Some(destination) => remote::run(destination, &arguments, |arch| match Programs::built_in(arch) {
                Some(programs) => Ok(pack::append(programs.probe, &families)),
                None => Ok(pack::append(flags.open()?.store.programs(arch)?.probe, &families)),
            }),
            None => Ok(peakrig_probe::cli::run(arguments, "probe --local", || Ok(families))),
        }
    }
}

/// The exit status of an outcome, whose answer `print` shows. A kernel fault is a result, not a failure of the rig.
pub(super) fn conclude(outcome: Outcome, print: impl FnOnce(Answer) -> Result<u8>) -> Result<u8> {
    match outcome {
        Outcome::Ended(answer) => print(answer),
        Outcome::RigError(error) => Err(error.into_error()),
        Outcome::KernelFault { faults, answer } => {
            answer.map(print).transpose()?;
            progress::note(format!("kernel fault: {}", describe(&faults)));
            Ok(1)
        }
    }
}

#[derive(clap::Args)]
#[command(after_help = format!("Examples:\n  peakrig probe --kernel 7.0 --swap none --delegation withheld\n  peakrig probe --kernel 6.12 --probe cgroup-kill\n  peakrig probe --kernel 7.3 --checks mine.checks\n  peakrig probe --ssh build-host --scope --json\n  peakrig probe --like report.json --fixed\n\n{STATUSES}"))]
pub struct ProbeFlags {
    /// A cell's id, such as 6.12/partition/root/proactive
    #[arg(value_name = "CELL")]
    id: Option<String>,
    /// Which probe (repeatable): parity, surface, a cgroup family, one of the matrix's own, or a glob [default: parity]
    #[arg(long = "probe", value_name = "NAME")]
    probes: Vec<String>,
    #[command(flatten)]
    files: ChecksFlags,
    /// Only these checks of a family (repeatable): an id or a glob
    #[arg(long, value_name = "GLOB")]
    check: Vec<String>,
    /// Exit 1 on a deviation
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    choice: CellFlags,
    #[command(flatten)]
    host: HostFlags,
    #[command(flatten)]
    guest: GuestFlags,
    #[command(flatten)]
    devices: DeviceFlags,
}

impl ProbeFlags {
    pub fn run(&self, flags: &RigFlags) -> Result<u8> {
        if self.host.local || self.host.ssh.is_some() {
            return self.on_host(flags);
        }
        if self.host.cgroup.is_some() || self.host.scope {
            return Err(bad_input!("--cgroup and --scope go with --local or --ssh"));
        }
        let rig = flags.open()?;
        let spec = GuestSpec {
            cell: self.choice.cell(&rig.project, self.id.as_deref())?,
            options: self.guest.with(&self.devices),
        };
        let chosen = self.with_checks(self.probes(&rig.project)?)?;
        let statuses = chosen.iter().map(|(probe, checks)| self.in_cell(&rig, &spec, probe, checks.as_deref()));
        // A failure says more than a missing answer.
        Ok(statuses.collect::<Result<Vec<_>>>()?.into_iter().filter(|status| *status != 0).min().unwrap_or(0))
    }

    fn patterns(&self) -> Vec<String> {
        let is_default = self.probes.is_empty() && self.files.files.is_empty();
        if is_default { vec![Parity.name().to_owned()] } else { self.probes.clone() }
    }

    fn probes(&self, project: &Project) -> Result<Vec<Probe>> {
        let (project, own) = self.files.add_to(project)?;
        let probes = project.matrix.matching_any(&[self.patterns(), Vec::from_iter(own)].concat())?;
        probes.iter().try_for_each(|probe| project.check(probe)).map(|()| probes)
    }

    /// The probes that have a check which `--check` names, each with a glob of those checks.
    fn with_checks(&self, probes: Vec<Probe>) -> Result<Vec<(Probe, Option<String>)>> {
        if self.check.is_empty() {
            return Ok(probes.into_iter().map(|probe| (probe, None)).collect());
        }
        fn ids(probe: &Probe) -> impl Iterator<Item = &str> {
            probe.program().into_iter().flat_map(|it| &it.checks).map(|check| check.id.as_str())
        }
        let all: Vec<&str> = probes.iter().flat_map(ids).collect();
        if all.is_empty() {
            return Err(bad_input!("--check goes with a family of checks; {} runs as a whole", probes[0].name()));
        }
        let named = selection::matching("check", &self.check, &all).map_err(|error| bad_input!("{error}"))?;
        let with_glob = |probe: &Probe| match ids(probe).filter(|id| named.contains(id)).collect::<Vec<_>>()[..] {
            [] => None,
            [id] => Some((probe.clone(), Some(id.to_owned()))),
            ref ids => Some((probe.clone(), Some(format!("{{{}}}", ids.join(","))))),
        };
        Ok(probes.iter().filter_map(with_glob).collect())
    }

    /// The built-in probes need no matrix, so one that is broken does not stand in their way.
    fn probes_for_a_host(&self, flags: &RigFlags) -> Result<Vec<Probe>> {
        let families: Vec<Probe> = family::all().map(Probe::Family).collect();
        let names: Vec<&str> = families.iter().map(Probe::name).collect();
        match selection::matching("probe", &self.patterns(), &names) {
            Ok(named) if self.files.files.is_empty() => {
                Ok(families.iter().filter(|family| named.contains(family.name())).cloned().collect())
            }
            _ => self.probes(&Project::find(flags.matrix.as_deref())?),
        }
    }

    fn on_host(&self, flags: &RigFlags) -> Result<u8> {
        let probes = self.probes_for_a_host(flags)?;
        probes.iter().try_for_each(Probe::check)?;
        if let Some(probe) = probes.iter().find(|probe| probe.command().is_some()) {
            let name = probe.name();
            return Err(bad_input!(
                "only built-in probes and checks can run on an existing host; `{name}` is a command"
            ));
        }
        let families = probes.iter().filter_map(Probe::program).map(|program| program.source.clone()).collect();
        let mut arguments = vec!["probe".to_owned()];
        arguments.extend(self.with_checks(probes)?.iter().map(|(probe, _)| format!("--probe={}", probe.name())));
        arguments.extend(self.choice.set_up.reclaim.map(|reclaim| format!("--reclaim={reclaim}")));
        arguments.extend(self.check.iter().map(|glob| format!("--check={glob}")));
        arguments.extend(self.strict.then(|| "--strict".to_owned()));
        self.host.ask(flags, arguments, families, self.format)
    }

    fn in_cell(&self, rig: &Rig, spec: &GuestSpec, probe: &Probe, checks: Option<&str>) -> Result<u8> {
        let (outcome, logs) = ask::measure(&rig.store, spec, probe, ProbeOptions { checks, artifacts: None });
        outcome::print_excused(spec, &logs.excused);
        conclude(outcome, |answer| {
            self.format.print(&answer, |answer| plain(&answer.text().unwrap_or_else(|| answer.snapshot())))?;
            Ok(answer.exit_code(self.strict))
        })
    }
}

#[derive(clap::Args)]
#[command(after_help = format!("Examples:\n  peakrig doctor\n  peakrig doctor --pid 4242\n  peakrig doctor --ssh build-host --json > report.json\n  peakrig doctor --delegation nspawn\n\n{STATUSES}"))]
pub struct Doctor {
    /// A cell's id, such as 6.12/partition/root/proactive
    #[arg(value_name = "CELL")]
    id: Option<String>,
    /// Ask about another process, such as a container's, by reading only
    #[arg(long, value_name = "N", conflicts_with_all = ["cgroup", "scope"], conflicts_with_all = ONLY_FOR_CELLS)]
    pid: Option<i32>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    choice: CellFlags,
    #[command(flatten)]
    host: HostFlags,
    #[command(flatten)]
    guest: GuestFlags,
}

impl Doctor {
    pub fn run(&self, flags: &RigFlags) -> Result<u8> {
        if !self.choice.is_given() && self.id.is_none() {
            let pid = self.pid.map(|pid| format!("--pid={pid}"));
            return self.host.ask(
                flags,
                ["doctor".to_owned()].into_iter().chain(pid).collect(),
                Vec::new(),
                self.format,
            );
        }
        let rig = flags.open()?;
        let spec =
            GuestSpec { cell: self.choice.cell(&rig.project, self.id.as_deref())?, options: self.guest.options() };
        let print = |diagnosis: Diagnosis| {
            self.format.print(&diagnosis, |diagnosis| plain(&text::diagnosis(diagnosis)))?;
            Ok(diagnosis.exit_code())
        };
        let (result, logs) = outcome::in_guest(&rig.store, &spec, |vm| ask::doctor(vm, vm.stage_limit()));
        outcome::print_excused(&spec, &logs.excused);
        match result {
            Ok(diagnosis) => print(diagnosis),
            Err(outcome) => conclude(outcome, |not_hosted| {
                let report = not_hosted.parity().context("a cell that cannot be hosted has a report")?.clone();
                print(Diagnosis::new(report.reasons, report.observation.environment))
            }),
        }
    }
}
