//! The virtual machine of a bare guest, as QEMU arguments.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use super::{Accel, Extras, Options};
use crate::image::Tools;
use crate::image::keys::Keys;
use crate::kernel::Kernel;
use crate::matrix::Cell;
use crate::{Rig, cache};

/// None of these touches memory management, cgroups or swap.
const COMMAND_LINE: &[&str] = &[
    // Warnings and worse, with the time stamps by which kernel lines are told from others.
    "console=ttyS0 loglevel=5 printk.time=1",
    // An oops ends the guest, and QEMU with it, as soon as the trace is out.
    "oops=panic panic=-1 reboot=t",
    // Waits, self-tests and probes for hardware that is not there.
    "no_timer_check tsc=reliable nowatchdog cryptomgr.notests 8250.nr_uarts=1 i8042.nokbd i8042.noaux pci=lastbus=0 audit=0",
    "pty.legacy_count=0 mitigations=off noreplace-smp rcupdate.rcu_expedited=1",
];

#[derive(Clone)]
pub enum Program {
    Pinned(Tools),
    Given(PathBuf),
}

#[derive(Clone)]
pub struct Machine {
    pub kernel: Kernel,
    pub systemd: bool,
    pub keys: Keys,
    pub accel: Accel,
    pub memory: u64,
    /// Whether virtiofsd must be able to map the guest's memory.
    pub shared: bool,
    pub stage_limit: Duration,
    pub program: Program,
    pub cpus: u8,
    pub command_line: String,
}

impl Machine {
    pub fn new(rig: &Rig, cell: &Cell, options: &Options, extras: &Extras) -> Result<Machine> {
        let for_cell = cell.kernel_arguments().into_iter().flatten();
        let words: Vec<&str> =
            COMMAND_LINE.iter().copied().chain(for_cell).chain(options.append.iter().map(String::as_str)).collect();
        Ok(Machine {
            kernel: rig.kernel(&cell.source)?,
            systemd: cell.delegation.needs_systemd(),
            keys: Keys::load(&rig.cache)?,
            accel: options.accel,
            memory: options.memory,
            shared: extras.host_root || !extras.shares.is_empty(),
            stage_limit: options.stage_limit(),
            program: options
                .qemu
                .clone()
                .map_or_else(|| rig.tools("qemu").map(Program::Pinned), |path| Ok(Program::Given(path)))?,
            cpus: options.cpus,
            command_line: words.join(" "),
        })
    }

    /// Everything but memory, the initramfs and the descriptors, which differ from start to start.
    pub fn command(&self) -> Command {
        let mut command: Command = match &self.program {
            Program::Given(path) => Command::new(path),
            Program::Pinned(tools) => {
                let mut command: Command = tools.command("usr/bin/qemu-system-x86_64");
                command.arg("-L").arg(tools.path("usr/share/qemu")).arg("-L").arg(tools.path("usr/share/seabios"));
                command
            }
        };
        command.args(self.arguments()).arg("-kernel").arg(self.kernel.image());
        command
    }

    pub fn arguments(&self) -> Vec<String> {
        let (accel, cpu): (&str, &str) = match self.accel {
            Accel::Kvm => ("kvm", "host"),
            // x86-64-v2 runs the programs of current distributions, and is quicker to emulate than `max`.
            Accel::Tcg | Accel::Auto => ("tcg,tb-size=256", "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt"),
        };
        let cpus: String = self.cpus.to_string();
        let memory: String = format!("{}M", self.memory >> 20);
        [
            &["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"][..],
            &[
                "-machine",
                "pc,memory-backend=ram,usb=off,vmport=off,smm=off",
                "-accel",
                accel,
                "-cpu",
                cpu,
                "-smp",
                &cpus,
                "-m",
                &memory,
            ],
            &["-serial", "chardev:console", "-mon", "chardev=monitor,mode=control"],
            &["-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=port"],
            &["-append", &self.command_line],
        ]
        .concat()
        .into_iter()
        .map(str::to_owned)
        .collect()
    }

    /// Changes whenever QEMU does.
    pub fn qemu_identity(&self) -> String {
        match &self.program {
            Program::Pinned(tools) => cache::key(&tools.path("").file_name()),
            Program::Given(path) => {
                let places: Vec<PathBuf> =
                    std::env::var_os("PATH").iter().flat_map(std::env::split_paths).map(|dir| dir.join(path)).collect();
                let found = places
                    .iter()
                    .map(PathBuf::as_path)
                    .chain([Path::new(path)])
                    .filter_map(|place| place.metadata().ok());
                cache::key(&(path, found.map(|file| (file.len(), file.modified().ok())).collect::<Vec<_>>()))
            }
        }
    }
}

/// What a guest under KVM can tell of this host's CPU, and the kernel that provides KVM.
pub fn host_identity() -> String {
    let info: String = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let lasting = |line: &&str| -> bool {
        ["vendor_id", "cpu family", "model", "stepping", "microcode", "flags"].iter().any(|key| line.starts_with(key))
    };
    let first_cpu: Vec<&str> = info.lines().take_while(|line| !line.is_empty()).filter(lasting).collect();
    cache::key(&(first_cpu, std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()))
}
