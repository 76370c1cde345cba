//! A running guest, and the stages that it goes through.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Once;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use peakrig_peaks::environment::Environment;
use peakrig_wire::{Drivers, Event, InitRequest};
use qapi::qmp;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::devices::Devices;
use super::direct::Direct;
use super::dump::Dump;
use super::hardware::{Hardware, SLOWDOWN};
use super::image::{self, Overlay};
use super::log::KmsgLog;
use super::modules;
use super::monitor::Monitor;
use super::port::{Port, clock_and_entropy};
use super::qemu::{Launch, Qemu};
use super::root_watch::RootWatch;
use super::ssh::Connection;
use super::watch::{STARVED, StageError, ran_out};
use peakrig_base::cache::Entry;
use peakrig_base::pool::lock;
use peakrig_base::{files, progress};
use peakrig_downloads::initramfs::Initramfs;
use peakrig_downloads::store::Store;
use peakrig_model::error::ErrorKind;
use peakrig_model::fault::known::{self, Excused};
use peakrig_model::fault::{self, Fault};
use peakrig_model::run::Timing;
use peakrig_model::spec::{GuestOptions, GuestSpec};

/// What a guest leaves behind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GuestLogs {
    pub console: String,
    pub kernel_log: String,
    pub excused: Excused,
    pub timings: Vec<Timing>,
}

/// What a saved guest had shown, which each restored copy starts with.
#[derive(Serialize, Deserialize)]
pub(crate) struct StateMetadata {
    console: String,
    log: KmsgLog,
    drivers: Drivers,
    release: String,
}

pub struct Vm {
    // Dropped first, so that nothing else waits for a guest that is still alive.
    pub(crate) qemu: Qemu,
    pub(crate) ssh: Option<Connection>,
    pub(crate) direct: Direct,
    pub(crate) port: Port,
    monitor: Option<Monitor>,
    monitor_socket: UnixStream,
    pub(crate) devices: Devices,
    root_watch: Option<RootWatch>,
    /// The folder behind a disk image's seed.
    seed: Option<Entry>,
    /// Whether a job has run, and so may have looked at files.
    has_run: bool,
    drivers: Drivers,
    pub(crate) hardware: Hardware,
    /// For a restored guest, what its console showed before it was saved.
    earlier_console: Option<String>,
    /// The folder of the debugger's socket. A guest under a debugger has no deadlines.
    debugger: Option<TempDir>,
    /// Globs over the signatures of faults that do not count.
    pub(crate) known_faults: Vec<String>,
    /// The limit that was given for each probe and command.
    timeout: Option<Duration>,
    pub timings: Vec<Timing>,
}

impl Vm {
    pub(crate) fn launch(
        store: &Store,
        mut launch: Launch,
        hardware: &Hardware,
        options: &GuestOptions,
        used_numbers: u32,
    ) -> Result<Vm> {
        let devices = Devices::prepare(store, &mut launch, hardware, options)?;
        let (module_port, kernel) = (launch.socket("module-port")?, hardware.kernel.clone());
        std::thread::spawn(move || modules::serve(module_port, kernel));
        let (monitor_socket, port) = (launch.socket("monitor")?, launch.socket("port")?);
        let direct = Direct::new(launch.socket("direct-port")?)?;
        let debugger = options.gdb.then(|| await_debugger(&mut launch, hardware, options)).transpose()?;
        let dump = options
            .dump
            .as_ref()
            .map(|path| Dump::prepare(&mut launch, path, hardware, !options.wants_dump))
            .transpose()?;
        let qemu = launch.spawn()?;
        dump.into_iter().for_each(|dump| dump.arm(&qemu.watch));
        warm_up();
        Ok(Vm {
            port: Port::open(port, direct.socket()?, used_numbers, qemu.watch.clone())?,
            qemu,
            ssh: None,
            direct,
            monitor: None,
            monitor_socket,
            devices,
            root_watch: None,
            seed: None,
            has_run: false,
            drivers: Drivers::default(),
            hardware: hardware.clone(),
            earlier_console: None,
            debugger,
            known_faults: Vec::new(),
            timeout: options.timeout,
            timings: Vec::new(),
        })
    }

    /// Boots a bare guest from scratch. One that is to be `saved` is given files for its memory and its disk.
    pub(crate) fn boot(
        store: &Store,
        hardware: &Hardware,
        options: &GuestOptions,
        saved: Option<(File, &Path)>,
    ) -> Result<Vm> {
        let (mut launch, (memory, overlay)) = (Launch::new(hardware.command(false)), saved.unzip());
        let (_initramfs, seed) = match &hardware.kernel.disk {
            Some(disk) => (
                None,
                image::attach(store, &mut launch, hardware, disk, overlay.map_or(Overlay::Cold, Overlay::Saving))?,
            ),
            None => {
                let initramfs = Initramfs::build(store, &hardware.kernel, hardware.bare.systemd)?;
                launch.command.arg("-initrd").arg(initramfs.path());
                (Some(initramfs), None)
            }
        };
        let blank = || hardware.bare.shared_memory.then(|| files::blank(hardware.bare.memory));
        let memory = memory.map(Ok).or_else(blank).transpose()?;
        launch.back_memory(&hardware.bare, memory.map(|file| (file, true)));
        let mut vm = Vm::launch(store, launch, hardware, options, 0)?;
        if seed.is_some() {
            vm.seed = seed;
            vm.stage("boot the image", Vm::await_agent).map_err(|error| image::explain(error, hardware))?;
        }
        let start = InitRequest::Start {
            clock_and_entropy: clock_and_entropy()?,
            host_key: hardware.keys.host.clone(),
            authorized_key: hardware.keys.client_public.clone(),
        };
        vm.stage("boot", |vm| {
            if let Event::Started { drivers, release } = vm.port.demand(&start)? {
                (vm.drivers, vm.hardware.kernel.release) = (drivers, release);
            }
            vm.port.tell(&InitRequest::ReadLog)
        })?;
        vm.qemu.watch.set_ready();
        Ok(vm)
    }

    pub(crate) fn metadata(&self) -> StateMetadata {
        StateMetadata {
            console: self.console(),
            log: lock(&self.port.log).clone(),
            drivers: self.drivers,
            release: self.release().to_owned(),
        }
    }

    pub(crate) fn set_restored(&mut self, metadata: StateMetadata) {
        (self.earlier_console, self.drivers) = (Some(metadata.console), metadata.drivers);
        self.hardware.kernel.release = metadata.release;
        *lock(&self.port.log) = metadata.log;
        self.qemu.watch.set_ready();
    }

    /// Turns a bare guest into a cell, or says why the kernel cannot host it. Booted and restored
    /// guests take the same path.
    pub(crate) fn set_up(&mut self, store: &Store, spec: &GuestSpec) -> Result<Option<String>> {
        let mut setup = self.devices.setup(spec);
        let has_root = setup.root.is_some();
        // Fetching a tool is no part of any stage's time.
        let _tools = self.devices.tools(store, &setup, self.drivers)?;
        if self.earlier_console.is_none() {
            self.preinstall()?;
        }
        let reply = self.stage("set-up", |vm| {
            vm.monitor()?;
            let monitor = vm.monitor.as_mut().context("QMP is not open")?;
            setup.plugged = vm.devices.plug(store, monitor, &setup, vm.drivers)?;
            monitor.call(qmp::cont {})?;
            vm.port.ask(&InitRequest::SetUp { clock_and_entropy: clock_and_entropy()?, setup })
        })?;
        let Event::Lacks { feature, modular } = reply else {
            if has_root {
                self.root_watch = self.devices.watch_root(&self.port.sender)?;
            }
            return Ok(None);
        };
        let package = self.hardware.kernel.missing.iter().find(|name| name.starts_with("linux-modules-"));
        Ok(Some(match package {
            Some(name) if modular => {
                format!(
                    "This kernel's modules package is missing: no archive has {name}. So {feature} cannot be loaded."
                )
            }
            _ => format!("This kernel lacks {feature}{}.", if modular { ", or its module" } else { "" }),
        }))
    }

    /// Has the next job see the host's files as they are now.
    pub(crate) fn refresh_root(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_run, true) && self.root_watch.is_some() {
            self.stage("refresh", |vm| {
                vm.root_watch.iter().try_for_each(RootWatch::scan)?;
                vm.port.tell(&InitRequest::Barrier)
            })?;
        }
        Ok(())
    }

    pub fn stage_limit(&self) -> Duration {
        self.hardware.stage_limit
    }

    /// The limit for a probe, whose own is `asked`.
    pub fn probe_limit(&self, asked: Option<Duration>) -> Duration {
        self.timeout.or(asked).unwrap_or(self.stage_limit())
    }

    /// A kernel without a config tells only in its log that it is slow. Of a disk image, only the boot is.
    pub(crate) fn allow_for_checkers(&mut self, options: &GuestOptions) {
        if lock(&self.port.log).is_slow() {
            self.hardware.stage_limit = options.stage_limit_at(SLOWDOWN);
        } else if self.hardware.kernel.disk.is_some() {
            self.hardware.stage_limit = options.stage_limit();
        }
    }

    /// Runs one of the rig's own stages under its deadline. An error ends the guest.
    pub(crate) fn stage<T>(
        &mut self,
        name: &'static str,
        work: impl FnOnce(&mut Vm) -> Result<T>,
    ) -> Result<T, StageError> {
        let start = self.begin(Some(self.stage_limit()), None);
        let result = work(self);
        self.end(name, start);
        result.map_err(|error| self.abandon(name, &error))
    }

    /// At `limit`, the `connection` is cut, or without one the guest is ended.
    pub fn begin(&self, limit: Option<Duration>, connection: Option<UnixStream>) -> Instant {
        self.qemu.watch.begin(limit.filter(|_| self.debugger.is_none()), connection);
        Instant::now()
    }

    /// For another thread to move the deadline of a job that is running.
    pub fn watch(&self) -> std::sync::Arc<super::watch::Watch> {
        self.qemu.watch.clone()
    }

    /// Says whether the connection was cut.
    pub fn end(&mut self, name: &'static str, start: Instant) -> bool {
        let seconds = start.elapsed().as_secs_f64();
        tracing::info!("the stage `{name}` took {seconds:.3} s");
        self.timings.push(Timing { stage: name.to_owned(), seconds });
        self.qemu.watch.end()
    }

    /// Ends the guest, and explains why a stage gave `error`.
    pub fn abandon(&mut self, name: &'static str, error: &anyhow::Error) -> StageError {
        let failure = self.qemu.explain(name, error);
        StageError { console: self.console(), ..failure }
    }

    pub(crate) fn monitor(&mut self) -> Result<&mut Monitor> {
        let monitor = self.monitor.take().map_or_else(|| Monitor::open(self.monitor_socket.try_clone()?), Ok)?;
        Ok(self.monitor.insert(monitor))
    }

    /// Lets QEMU finish what it is writing, and end.
    pub(crate) fn quit(&mut self) -> Result<()> {
        // QEMU may close the connection before it answers.
        let _ = self.monitor()?.call(qmp::quit {});
        ensure!(self.qemu.watch.ends_within(self.stage_limit()), "QEMU did not quit");
        Ok(())
    }

    /// Connects a socket to the guest's SSH server.
    pub fn attach(&mut self, socket: UnixStream) -> Result<()> {
        self.root_watch.iter().try_for_each(RootWatch::scan)?;
        self.port.attach(socket)
    }

    /// A stage's running out of time, where that is an error.
    pub fn overdue(&self, name: &'static str, limit: Duration) -> StageError {
        let failure = self.qemu.watch.failure(name, ran_out(limit));
        StageError { kind: ErrorKind::TimedOut, faults: Vec::new(), console: self.console(), ..failure }
    }

    /// Brings the kernel's log up to date, so that [`Self::faults`] misses nothing. Fails if that cannot be
    /// done, or if a command's status was really the init's.
    pub fn read_log(&mut self) -> Result<()> {
        if let Event::NotEntered(cause) = self.stage("health", |vm| vm.port.ask(&InitRequest::ReadLog))? {
            anyhow::bail!("the command did not get into the cell: {cause}");
        }
        let lost = lock(&self.port.log).lost();
        ensure!(
            lost == 0,
            "{lost} records of the kernel's log were overwritten before they were read, and may have held a fault; \
             `--append log_buf_len=16M` makes room"
        );
        self.rule_out_starvation()
    }

    /// Fails if the kernel has reported a stall that may be the host's doing.
    pub(crate) fn rule_out_starvation(&self) -> Result<()> {
        let mut stalls = self.all_faults();
        stalls.retain(|fault| self.qemu.watch.is_the_hosts(fault));
        let (unknown, _) = known::split(stalls, &self.known_faults, false);
        let Some(stall) = unknown.first() else { return Ok(()) };
        anyhow::bail!("{STARVED}, so the kernel's `{}` proves nothing", stall.signature())
    }

    /// Has kmemleak scan, and adds what it finds to the kernel's log. It costs nothing where there is no kmemleak.
    pub fn scan_for_leaks(&mut self) -> Result<()> {
        if lock(&self.port.log).has_kmemleak
            && !self.has_ended()
            && let Event::Leaks(report) = self.stage("kmemleak", |vm| vm.port.ask(&InitRequest::ScanForLeaks))?
        {
            lock(&self.port.log).add_report(&report);
        }
        Ok(())
    }

    /// The faults that count: all but the known ones and the host's.
    pub fn faults(&self) -> Vec<Fault> {
        self.judge_log().0
    }

    /// The faults that count, and what does not.
    pub fn judge_log(&self) -> (Vec<Fault>, Excused) {
        let faults = self.all_faults();
        let checkers_off =
            lock(&self.port.log).is_lockdep_off(&faults).then(|| "lockdep".to_owned()).into_iter().collect();
        let (mut counted, known) = known::split(faults, &self.known_faults, self.has_ended());
        counted.retain(|fault| !self.qemu.watch.is_the_hosts(fault));
        (counted, Excused { known_faults: known.iter().map(Fault::signature).collect(), checkers_off })
    }

    /// The faults from the first line of the boot on. The console counts only once the guest has ended.
    pub fn all_faults(&self) -> Vec<Fault> {
        let last_words = if self.has_ended() { self.qemu.watch.last_words() } else { Vec::new() };
        lock(&self.port.log).faults(last_words)
    }

    pub fn logs(&self) -> GuestLogs {
        let kernel_log = lock(&self.port.log).text().to_owned();
        GuestLogs { console: self.console(), kernel_log, excused: self.judge_log().1, timings: self.timings.clone() }
    }

    pub fn release(&self) -> &str {
        &self.hardware.kernel.release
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
            accelerator: Some(self.hardware.bare.accel.to_string()),
            qemu: self.monitor.as_ref().map(|monitor| monitor.qemu_version.clone()),
            ..environment
        }
    }
}

/// Compiles the patterns of faults while the first guest starts.
fn warm_up() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        std::thread::spawn(|| fault::find(["an ordinary message"]));
    });
}

fn await_debugger(launch: &mut Launch, hardware: &Hardware, options: &GuestOptions) -> Result<TempDir> {
    let private = files::private_temp_dir()?;
    let socket = private.path().join("gdb");
    let fd = launch.inherit(std::os::unix::net::UnixListener::bind(&socket)?);
    let chardev = format!("socket,id=gdb,fd={fd},server=on,wait=off");
    launch.command.args(["-S", "-chardev", &chardev, "-gdb", "chardev:gdb"]);
    let target = format!("target remote {}", socket.display());
    let file = options.symbols.clone().or(hardware.kernel.disk.is_none().then(|| hardware.kernel.image()));
    let attach =
        shell_words::join(["gdb", "-ex", &target].into_iter().chain(file.iter().filter_map(|file| file.to_str())));
    progress::note(format!("The guest waits for a debugger. Attach with this, then `continue`:\n  {attach}"));
    Ok(private)
}
