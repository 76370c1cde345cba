//! A running guest.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::time::Duration;

use peakrig_peaks::reason::Verdict;

use super::error::{Error, ErrorKind, Result};
use peakrig_base::{files, text};
use peakrig_downloads::store::Store;
use peakrig_model::command;
use peakrig_model::spec::GuestSpec;
use peakrig_model::transfer::Transfer;
use peakrig_run::probe::{ask, outcome, symbols};
use peakrig_run::project::Project;
use peakrig_vm::ssh::Streams;
use peakrig_vm::vm::Vm;
use peakrig_vm::watch::ran_out;

/// A running guest. Dropping it ends its QEMU.
///
/// After each call the kernel's log is read, and a new fault there that is not known is that call's error.
pub struct Guest {
    vm: Vm,
    spec: GuestSpec,
    project: Project,
    store: Store,
    /// The signatures of the faults that have been errors already.
    reported: Vec<String>,
}

/// A command that is being put together; see [`Guest::command`].
#[must_use = "nothing runs until `output` is called"]
pub struct Command<'a> {
    guest: &'a mut Guest,
    command: command::Command,
    input: Vec<u8>,
    timeout: Duration,
}

/// What a command gave.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Output {
    /// As a shell would give it: 128 plus the signal if one ended the command, 127 if there is no such program.
    pub status: u8,
    /// All of its standard output.
    pub stdout: Vec<u8>,
    /// All of its standard error.
    pub stderr: Vec<u8>,
}

/// What a probe found; see [`Guest::probe`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProbeReport {
    /// What `expect` in a matrix is compared with.
    pub verdict: Verdict,
    /// The behaviour without its numbers, fit for a snapshot test.
    pub snapshot: String,
    /// All of it, as `peakrig probe --json` prints it.
    pub json: String,
}

/// The kernel's log; see [`Guest::kernel_log`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelLog {
    /// As dmesg prints it. Of a very long log, at least the last MiB.
    pub text: String,
    /// Each different fault from the first line of the boot on, the known ones too.
    pub faults: Vec<KernelFault>,
    /// The kernel's own checkers that have turned themselves off, such as `lockdep`.
    pub checkers_off: Vec<String>,
}

/// A report that the kernel made about itself, such as a warning or an oops.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelFault {
    /// Its kind and place, and a warning's message. The same fault has the same signature in every run.
    pub signature: String,
    /// The report's own lines.
    pub trace: String,
}

impl Guest {
    pub(super) fn new(vm: Vm, spec: GuestSpec, project: Project, store: Store) -> Guest {
        Guest { vm, spec, project, store, reported: Vec::new() }
    }

    /// The kernel's release, as `uname -r` prints it.
    pub fn release(&self) -> &str {
        self.vm.release()
    }

    /// A command that runs as the cell's user, in `/work`. No shell sees its arguments.
    pub fn command(&mut self, program: impl AsRef<OsStr>) -> Command<'_> {
        let command = command::Command { argv: vec![program.as_ref().into()], ..command::Command::default() };
        Command { timeout: self.vm.probe_limit(None), guest: self, command, input: Vec::new() }
    }

    /// Copies a file or folder to the path `guest`, where the cell's user owns it. A relative path starts where commands do.
    pub fn copy_in(&mut self, host: impl AsRef<Path>, guest: impl AsRef<Path>) -> Result<()> {
        let transfer = Transfer { host: host.as_ref().into(), guest: guest.as_ref().into() };
        let workdir = self.workdir()?;
        self.checked(|vm, spec| {
            transfer.check_source().and_then(|()| vm.copy_in(&transfer, spec.cell.delegation, workdir.as_deref()))
        })
    }

    /// Copies a file or folder to the path `host`.
    pub fn copy_out(&mut self, guest: impl AsRef<Path>, host: impl AsRef<Path>) -> Result<()> {
        let transfer = Transfer { host: host.as_ref().into(), guest: guest.as_ref().into() };
        let workdir = self.workdir()?;
        self.checked(|vm, _| vm.copy_out(&transfer, workdir.as_deref()))
    }

    /// Runs `parity`, `surface`, a cgroup family or a probe of the nearest `matrix.yaml`.
    /// [`GuestBuilder::for_probe`](crate::GuestBuilder::for_probe) gives the guest what a family needs.
    pub fn probe(&mut self, name: &str) -> Result<ProbeReport> {
        let probe = self.project.matrix.probe(name).map_err(|error| Error::new(ErrorKind::BadInput, error))?.clone();
        self.project.check(&probe).map_err(Error::of_rig)?;
        self.checked(|vm, spec| {
            let answer = ask::ask(vm, spec, &probe, None)?;
            vm.scan_for_leaks()?;
            Ok(ProbeReport {
                verdict: answer.verdict(),
                snapshot: answer.snapshot(),
                json: serde_json::to_string(&answer)?,
            })
        })
    }

    /// The kernel's log up to now, or up to the guest's death.
    pub fn kernel_log(&mut self) -> Result<KernelLog> {
        if !self.vm.has_ended() {
            self.vm.read_log().map_err(Error::of_rig)?;
        }
        let mut faults = self.vm.all_faults();
        symbols::resolve(&self.store, &self.spec.cell.source, &mut faults);
        let faults = faults.into_iter().map(|fault| KernelFault { signature: fault.signature(), trace: fault.trace });
        let logs = self.vm.logs();
        Ok(KernelLog { text: logs.kernel_log, faults: faults.collect(), checkers_off: logs.excused.checkers_off })
    }

    fn workdir(&self) -> Result<Option<OsString>> {
        peakrig_run::probe::command::workdir(&command::Command::default(), &self.spec.options).map_err(Error::of_rig)
    }

    fn checked<T>(&mut self, work: impl FnOnce(&mut Vm, &GuestSpec) -> anyhow::Result<T>) -> Result<T> {
        let result = work(&mut self.vm, &self.spec);
        outcome::vouch(&mut self.vm, result, &self.reported).map_err(|mut outcome| {
            symbols::resolve(&self.store, &self.spec.cell.source, outcome.faults_mut());
            self.reported.extend(outcome.signatures());
            Error::of_outcome(outcome)
        })
    }
}

impl std::fmt::Debug for Guest {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Guest({})", self.spec.cell)
    }
}

impl Command<'_> {
    /// Adds an argument.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.argv.push(argument.as_ref().into());
        self
    }

    /// Adds arguments.
    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.command.env.push([name.as_ref(), value.as_ref()].join("=".as_ref()));
        self
    }

    /// Starts in this folder of the guest.
    pub fn current_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.command.workdir = Some(dir.as_ref().into());
        self
    }

    /// What it reads on standard input. The default is nothing.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// A limit in place of the guest's.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = limit;
        self
    }

    /// Runs it to its end. A status other than 0 is no error.
    pub fn output(self) -> Result<Output> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let status = self.guest.checked(|vm, spec| {
            let input = Some(files::anonymous(&self.input)?);
            let streams = Streams { input, output: &mut stdout, errors: &mut stderr, terminal: false };
            let status = peakrig_run::probe::command::run(&self.command, vm, spec, Some(self.timeout), streams)?;
            vm.sync_shares(&spec.options).map(|()| status)
        })?;
        let status = status.ok_or_else(|| Error::new(ErrorKind::TimedOut, ran_out(self.timeout)))?;
        Ok(Output { status, stdout, stderr })
    }
}

impl Output {
    /// Whether the status is 0.
    pub fn success(&self) -> bool {
        self.status == 0
    }

    /// Standard output as text.
    pub fn text(&self) -> String {
        text::decode(&self.stdout)
    }
}
