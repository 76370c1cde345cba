//! A running guest, and the stages that it goes through.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use peakrig_report::environment::Environment;
use peakrig_wire::{Job, PROBE, RUN_JOB, Request, Setup};
use qapi::qmp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;

use super::devices::Devices;
use super::machine::Machine;
use super::monitor::Monitor;
use super::port::{Lacks, Port, freshness};
use super::qemu::{Launch, Qemu};
use super::state;
use super::{Extras, Failure};
use crate::image::Tools;
use crate::image::initramfs::Initramfs;
use crate::ssh::{Captured, Connection, Streams};
use crate::{Rig, builtin, files, progress};

/// The kernel cannot host the cell's set-up.
#[derive(Debug, thiserror::Error)]
#[error("kernel-lacks-feature: {feature}")]
pub struct Unhostable {
    pub feature: String,
    pub environment: Environment,
    pub console: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    pub stage: String,
    pub seconds: f64,
}

pub struct Guest {
    // Dropped first, so that nothing else waits for a guest that is still alive.
    qemu: Qemu,
    ssh: Option<Connection>,
    pub(super) port: Port,
    monitor: Option<Monitor>,
    monitor_socket: UnixStream,
    devices: Devices,
    machine: Machine,
    /// For a restored guest, what its console showed before it was saved.
    earlier_console: Option<String>,
    /// The folder of the debugger's socket. A guest under a debugger has no deadlines.
    debugger: Option<TempDir>,
    pub timings: Vec<Timing>,
}

impl Guest {
    pub(super) fn launch(mut launch: Launch, machine: &Machine, extras: &Extras, used_numbers: u32) -> Result<Guest> {
        let devices: Devices = Devices::prepare(&mut launch, extras)?;
        let (monitor_socket, port): (UnixStream, UnixStream) = (launch.socket("monitor")?, launch.socket("port")?);
        let debugger: Option<TempDir> = extras.gdb.then(|| await_debugger(&mut launch, machine)).transpose()?;
        Ok(Guest {
            qemu: launch.spawn()?,
            ssh: None,
            port: Port::open(port, used_numbers)?,
            monitor: None,
            monitor_socket,
            devices,
            machine: machine.clone(),
            earlier_console: None,
            debugger,
            timings: Vec::new(),
        })
    }

    /// Boots a bare guest from scratch. One that is to be saved is given a file for its `memory`.
    pub(super) fn boot(rig: &Rig, machine: &Machine, extras: &Extras, memory: Option<File>) -> Result<Guest> {
        let initramfs: Initramfs = Initramfs::build(rig, &machine.kernel, machine.systemd)?;
        let mut launch: Launch = Launch::new(machine.command());
        launch.command.arg("-initrd").arg(initramfs.path());
        match memory {
            Some(file) => state::back_memory(&mut launch, machine, file, true),
            None if machine.shared => state::back_memory(&mut launch, machine, state::blank_memory(machine)?, true),
            None => {
                launch.command.args(["-object", &format!("memory-backend-ram,id=ram,size={}", machine.memory)]);
            }
        }
        let mut guest: Guest = Guest::launch(launch, machine, extras, 0)?;
        let start: Request = Request::Start {
            freshness: freshness()?,
            host_key: machine.keys.host.clone(),
            authorized_key: machine.keys.client_public.clone(),
        };
        guest.stage("boot", |guest| guest.port.ask(&start))?;
        guest.qemu.watch.set_ready();
        Ok(guest)
    }

    pub(super) fn set_restored(&mut self, earlier_console: String) {
        self.earlier_console = Some(earlier_console);
        self.qemu.watch.set_ready();
    }

    /// Turns a bare guest into a cell. Booted and restored guests take the same path.
    pub(super) fn set_up(&mut self, rig: &Rig, setup: Setup) -> Result<()> {
        // Fetching a tool is no part of any stage's time.
        let _tools: Vec<Tools> = self.devices.tools(rig, &setup)?;
        if self.earlier_console.is_none() {
            self.install_probe()?;
        }
        let lacks: Option<Lacks> = self.stage("set-up", |guest| {
            guest.monitor()?;
            let monitor: &mut Monitor = guest.monitor.as_mut().context("QMP is not open")?;
            guest.devices.plug(rig, monitor, &setup)?;
            monitor.call::<qmp::cont>(json!({}))?;
            guest.port.ask(&Request::SetUp(freshness()?, setup)).err().map(anyhow::Error::downcast).transpose()
        })?;
        match lacks {
            None => Ok(()),
            Some(Lacks(feature)) => {
                let environment: Environment = self.describe(Environment {
                    kernel: Some(self.machine.kernel.release.clone()),
                    ..Environment::default()
                });
                Err(Unhostable { feature, environment, console: self.console() }.into())
            }
        }
    }

    pub(super) fn install_probe(&mut self) -> Result<()> {
        let job: Job = Job::new(["sh", "-c", "cat > \"$0\" && chmod 755 \"$0\"", PROBE]);
        self.helper("copy the probe", &job, Some(files::anonymous(builtin::PROBE)?), &mut std::io::sink())
    }

    /// Runs one of the rig's own stages under its deadline. An error ends the guest.
    pub fn stage<T>(&mut self, name: &'static str, work: impl FnOnce(&mut Guest) -> Result<T>) -> Result<T> {
        self.stage_within(name, Some(self.machine.stage_limit), work)
    }

    pub fn stage_within<T>(
        &mut self,
        name: &'static str,
        limit: Option<Duration>,
        work: impl FnOnce(&mut Guest) -> Result<T>,
    ) -> Result<T> {
        let start: Instant = Instant::now();
        self.qemu.watch.set_limit(limit.filter(|_| self.debugger.is_none()));
        let result: Result<T> = work(self);
        self.qemu.watch.set_limit(None);
        self.timings.push(Timing { stage: name.to_owned(), seconds: start.elapsed().as_secs_f64() });
        result.map_err(|error| {
            let failure: Failure = self.qemu.explain(name, &error);
            Failure { console: self.console(), ..failure }.into()
        })
    }

    pub(super) fn monitor(&mut self) -> Result<&mut Monitor> {
        let monitor: Monitor =
            self.monitor.take().map_or_else(|| Monitor::open(self.monitor_socket.try_clone()?), Ok)?;
        Ok(self.monitor.insert(monitor))
    }

    /// Lets QEMU finish what it is writing, and end.
    pub(super) fn quit(&mut self) -> Result<()> {
        // QEMU may close the connection before it answers.
        let _ = self.monitor()?.call::<qmp::quit>(json!({}));
        ensure!(self.qemu.watch.ends_within(self.machine.stage_limit), "QEMU did not quit");
        Ok(())
    }

    pub(super) fn disconnect(&mut self) {
        self.ssh = None;
    }

    /// Connects a socket to the guest's SSH server.
    pub fn attach(&mut self, socket: UnixStream) -> Result<()> {
        self.port.attach(socket)
    }

    /// Runs a job as the stage `name`, and gives its exit status.
    pub fn run(&mut self, name: &'static str, job: &Job, limit: Option<Duration>, streams: Streams<'_>) -> Result<u8> {
        if self.ssh.is_none() {
            self.ssh = Some(self.stage("ssh", |guest| {
                let (ours, theirs): (UnixStream, UnixStream) = UnixStream::pair()?;
                guest.attach(theirs)?;
                Connection::open(ours, &guest.machine.keys)
            })?);
        }
        self.stage_within(name, limit, |guest| {
            let number: u32 = guest.port.next_number();
            guest.port.ask(&Request::Job(number, job.clone()))?;
            guest.ssh.as_ref().context("SSH is not open")?.run(&format!("{RUN_JOB} {number}"), streams)
        })
    }

    /// Runs a job of the rig's own, which must succeed.
    pub fn helper(
        &mut self,
        name: &'static str,
        job: &Job,
        input: Option<File>,
        output: &mut dyn std::io::Write,
    ) -> Result<()> {
        let mut errors: Captured = Captured::default();
        let status: u8 = self.run(
            name,
            job,
            Some(self.machine.stage_limit),
            Streams { input, output, errors: &mut errors, terminal: false },
        )?;
        ensure!(status == 0, "in the stage `{name}`, {}", errors.text().trim());
        Ok(())
    }

    /// Fails if the kernel has printed a trace since it was ready, however lately.
    pub fn check_health(&mut self) -> Result<()> {
        self.stage("health", |guest| {
            let mark: String = format!("peakrig: mark {}", guest.port.next_number());
            guest.qemu.watch.await_mark(&mark, || guest.port.ask(&Request::Mark(mark.clone())))
        })?;
        ensure!(
            !self.qemu.watch.has_trace(),
            Failure { console: self.console(), ..self.qemu.watch.failure("health", "the kernel warned".to_owned()) }
        );
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.qemu.watch.ends_within(Duration::ZERO)
    }

    pub fn console(&self) -> String {
        self.earlier_console.clone().unwrap_or_default() + &self.qemu.watch.console()
    }

    /// Adds what only the host knows to what a probe found.
    pub fn describe(&self, environment: Environment) -> Environment {
        Environment {
            accelerator: Some(self.machine.accel.to_string()),
            qemu: self.monitor.as_ref().map(|monitor| monitor.qemu_version.clone()),
            ..environment
        }
    }
}

fn await_debugger(launch: &mut Launch, machine: &Machine) -> Result<TempDir> {
    let private: TempDir = files::private_temp_dir()?;
    let socket: PathBuf = private.path().join("gdb");
    let fd: i32 = launch.inherit(std::os::unix::net::UnixListener::bind(&socket)?);
    launch.command.args([
        "-S",
        "-chardev",
        &format!("socket,id=gdb,fd={fd},server=on,wait=off"),
        "-gdb",
        "chardev:gdb",
    ]);
    let attach: String = shell_words::join([
        "gdb",
        "-ex",
        &format!("target remote {}", socket.display()),
        &machine.kernel.image().to_string_lossy(),
    ]);
    progress::note(format!("The guest waits for a debugger. Attach with this, then `continue`:\n  {attach}"));
    Ok(private)
}
