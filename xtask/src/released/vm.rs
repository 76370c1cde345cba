use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use peakrig_report::environment::Environment;
use peakrig_wire::Job;
use peakrig_wire::axes::Delegation;

use super::rig::Rig;
use crate::machine::keeper::Kept;
use crate::machine::ssh::Streams;
use crate::machine::start::NoGuest;
pub use crate::machine::start::Unhostable;
use crate::machine::vm::Vm;
pub use crate::machine::watch::{Failure, Trouble};
use crate::model::cell::Cell;
use crate::model::fault::Fault;
pub use crate::model::run::Timing;
pub use crate::model::spec::{Accel, Share};
use crate::model::spec::{GuestOptions, GuestSpec, memory};
use crate::model::transfer::Transfer;
use crate::probe::outcome;

/// What every command that boots a guest takes.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Guests")]
pub struct Options {
    /// More for the kernel command line
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    pub append: Vec<String>,
    /// Virtual CPUs
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=128))]
    pub cpus: u8,
    /// Memory, such as 512M or 2G
    #[arg(long, default_value = "512M", value_name = "SIZE", value_parser = memory)]
    pub memory: u64,
    /// With auto, KVM is used only if a guest really runs under it
    #[arg(long, value_enum, env = "PEAKRIG_ACCEL", default_value_t = Accel::Auto)]
    pub accel: Accel,
    /// Another QEMU than the pinned one
    #[arg(long, value_name = "PATH")]
    pub qemu: Option<PathBuf>,
    /// Boot from scratch, and neither use nor save a state
    #[arg(long)]
    pub cold: bool,
    /// The limit for the probe or command, such as 5s
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<humantime::Duration>,
    /// The limit for each of the rig's own stages [default: 3m, or --timeout but at least 30s]
    #[arg(long, value_name = "TIME")]
    pub boot_timeout: Option<humantime::Duration>,
}

/// What a guest can have besides its cell.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Files and debugging")]
pub struct Extras {
    /// Share a folder, read-only unless it ends in :rw (repeatable)
    #[arg(long = "share", value_name = "HOST[:GUEST][:rw]")]
    pub shares: Vec<Share>,
    /// Show the host's own files, with changes thrown away
    #[arg(long)]
    pub host_root: bool,
    /// Mount an empty ext4 disk of 2 GiB at /scratch
    #[arg(long)]
    pub disk: bool,
    /// Wait for a debugger before the kernel's first instruction
    #[arg(long)]
    pub gdb: bool,
    /// Host folders that `host_root` must show even where it mounts a tmpfs above them.
    #[arg(skip)]
    pub keep_visible: Vec<OsString>,
}

impl Options {
    pub(super) fn current(&self, extras: &Extras) -> GuestOptions {
        let (options, defaults) = (self.clone(), GuestOptions::default());
        GuestOptions {
            append: options.append,
            cpus: Some(options.cpus).filter(|count| *count != defaults.cpus()),
            memory: Some(options.memory).filter(|bytes| *bytes != defaults.memory()),
            accel: options.accel,
            qemu: options.qemu,
            cold: options.cold,
            timeout: options.timeout.map(Into::into),
            boot_timeout: options.boot_timeout.map(Into::into),
            ..extras.current()
        }
    }

    pub(super) fn alone(&self) -> GuestOptions {
        self.current(&Extras::default())
    }

    pub fn stage_limit(&self) -> Duration {
        self.alone().stage_limit()
    }

    pub fn check(&self) -> Result<()> {
        crate::machine::start::check(&self.alone())
    }

    pub fn flags(&self) -> String {
        GuestOptions { boot_timeout: None, ..self.alone() }.flags()
    }
}

impl Extras {
    pub(super) fn current(&self) -> GuestOptions {
        let Extras { shares, host_root, disk, gdb, keep_visible } = self.clone();
        GuestOptions { shares, host_root, disk, gdb, keep_visible, ..GuestOptions::default() }
    }

    pub fn flags(&self) -> String {
        GuestOptions { gdb: false, ..self.current() }.flags()
    }

    pub fn writes_to_host(&self) -> bool {
        self.current().writes_to_host()
    }
}

pub fn start(rig: &Rig, cell: &Cell, options: &Options, extras: &Extras) -> Result<Guest> {
    outcome::start(rig, &GuestSpec::new(cell, &options.current(extras))).map(Guest::of).map_err(no_guest_error)
}

pub(super) fn no_guest_error(no_guest: Box<NoGuest>) -> anyhow::Error {
    fault_failure(&no_guest.faults, "set-up", &no_guest.trail.console).unwrap_or_else(|| no_guest.into_error())
}

/// A kernel fault is a [`Failure`] here.
fn fault_failure(faults: &[Fault], stage: &'static str, console: &str) -> Option<anyhow::Error> {
    let fault = faults.first()?;
    let (cause, trace) = (format!("the kernel reported a fault: {}", fault.signature()), Some(fault.trace.clone()));
    Some(
        Failure {
            trouble: Trouble::KernelFault,
            stage,
            cause,
            trace,
            console: console.to_owned(),
            qemu_said: String::new(),
        }
        .into(),
    )
}

pub struct Guest {
    vm: Vm,
    pub timings: Vec<Timing>,
}

impl Guest {
    pub(super) fn of(mut vm: Vm) -> Guest {
        Guest { timings: std::mem::take(&mut vm.timings), vm }
    }

    /// Keeps `timings` up to date, and blames a failed stage on a kernel fault if there is one.
    pub(super) fn with<T>(&mut self, work: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        let result = work(&mut self.vm);
        self.timings.append(&mut self.vm.timings);
        result.map_err(|error| {
            let stage = error.downcast_ref::<Failure>().map(|failure| failure.stage);
            stage.and_then(|stage| fault_failure(&self.vm.faults(), stage, &self.console())).unwrap_or(error)
        })
    }

    pub(super) fn checked<T>(&mut self, work: impl FnOnce(&mut Vm) -> Result<T>) -> Result<T> {
        let value = self.with(work)?;
        self.check_health().map(|()| value)
    }

    pub fn stage<T>(&mut self, name: &'static str, work: impl FnOnce(&mut Guest) -> Result<T>) -> Result<T> {
        self.stage_within(name, Some(self.vm.stage_limit()), work)
    }

    pub fn stage_within<T>(
        &mut self,
        name: &'static str,
        limit: Option<Duration>,
        work: impl FnOnce(&mut Guest) -> Result<T>,
    ) -> Result<T> {
        let start = self.vm.begin(limit, None);
        let result = work(self);
        self.with(|vm| {
            vm.end(name, start);
            result.map_err(|error| vm.abandon(name, &error).into())
        })
    }

    pub fn attach(&mut self, socket: UnixStream) -> Result<()> {
        self.vm.attach(socket)
    }

    pub fn run(&mut self, name: &'static str, job: &Job, limit: Option<Duration>, streams: Streams<'_>) -> Result<u8> {
        self.with(|vm| {
            vm.run(name, job, limit, streams)?.ok_or_else(|| vm.overdue(name, limit.unwrap_or_default()).into())
        })
    }

    pub fn helper(
        &mut self,
        name: &'static str,
        job: &Job,
        input: Option<File>,
        output: &mut dyn std::io::Write,
    ) -> Result<()> {
        self.with(|vm| vm.helper(name, job, input, output))
    }

    pub fn check_health(&mut self) -> Result<()> {
        self.with(Vm::read_log)?;
        fault_failure(&self.vm.faults(), "health", &self.console()).map_or(Ok(()), Err)
    }

    pub fn has_ended(&self) -> bool {
        self.vm.has_ended()
    }

    pub fn console(&self) -> String {
        self.vm.console()
    }

    pub fn describe(&self, environment: Environment) -> Environment {
        self.vm.describe(environment)
    }
}

impl Transfer {
    pub fn copy_in(&self, guest: &mut Guest, delegation: Delegation, workdir: Option<&OsStr>) -> Result<()> {
        guest.with(|vm| self.send(vm, delegation, workdir))
    }

    pub fn copy_out(&self, guest: &mut Guest, workdir: Option<&OsStr>) -> Result<()> {
        guest.with(|vm| self.fetch(vm, workdir))
    }
}

impl Kept {
    pub fn keep(self, guest: Guest, cell: String, announce: impl FnOnce() -> Result<()>) -> Result<()> {
        self.serve(guest.vm, cell, announce)
    }
}
