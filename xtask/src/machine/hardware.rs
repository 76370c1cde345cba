//! The virtual machine of a bare guest, as QEMU arguments.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use peakrig_wire::{CONTROL_PORT, MODULE_PORT};

use super::cpu;
use crate::base::cache;
use crate::model::spec::{Accel, Bare, GuestSpec};
use crate::supply::keys::Keys;
use crate::supply::store::{Kernel, Supply};
use crate::supply::tools::Tools;

/// None of these touches memory management, cgroups or swap.
const COMMAND_LINE: &[&str] = &[
    // Warnings and worse.
    "console=ttyS0 loglevel=5 printk.time=1",
    // An oops ends the guest, and QEMU with it, as soon as the trace is out.
    "oops=panic panic=-1 reboot=t",
    // Waits, self-tests and probes for hardware that is not there.
    "no_timer_check tsc=reliable nmi_watchdog=0 cryptomgr.notests 8250.nr_uarts=1 i8042.nokbd i8042.noaux pci=lastbus=0 audit=0",
    "pty.legacy_count=0 mitigations=off noreplace-smp rcupdate.rcu_expedited=1",
];

#[derive(Clone)]
pub enum Program {
    Pinned(Tools),
    Given(PathBuf),
}

/// A program that is copied in over SSH once a guest has booted, and so is part of a saved state.
pub struct Preinstalled {
    pub path: &'static str,
    pub bytes: &'static [u8],
}

/// A [`Bare`] guest, with the files that it is made of.
#[derive(Clone)]
pub struct Hardware {
    pub bare: Bare,
    pub kernel: Kernel,
    pub keys: Keys,
    pub program: Program,
    pub preinstalled: &'static [Preinstalled],
    pub stage_limit: Duration,
}

impl Hardware {
    pub fn new(supply: &Supply, spec: &GuestSpec, preinstalled: &'static [Preinstalled]) -> Result<Hardware> {
        let mut bare = spec.bare();
        bare.cpu = bare.cpu.or_else(|| spec.options.host_root.then(cpu::needed_by_host).flatten());
        Ok(Hardware {
            kernel: supply.kernel(&spec.cell.source)?,
            keys: Keys::load(&supply.cache)?,
            program: match &bare.qemu {
                None => Program::Pinned(supply.tools("qemu")?),
                Some(path) => Program::Given(path.clone()),
            },
            preinstalled,
            stage_limit: spec.options.stage_limit(),
            bare,
        })
    }

    /// Everything but memory, the initramfs and the descriptors, which differ from start to start.
    pub fn command(&self) -> Command {
        let mut command = match &self.program {
            Program::Given(path) => Command::new(path),
            Program::Pinned(tools) => {
                let mut command = tools.command("usr/bin/qemu-system-x86_64");
                command.arg("-L").arg(tools.path("usr/share/qemu")).arg("-L").arg(tools.path("usr/share/seabios"));
                command
            }
        };
        command.args(self.arguments()).arg("-kernel").arg(self.kernel.image());
        command
    }

    pub fn arguments(&self) -> Vec<String> {
        let (accel, cpu) = match self.bare.accel {
            Accel::Kvm => ("kvm", "host".to_owned()),
            Accel::Tcg | Accel::Auto => ("tcg,tb-size=256", cpu::emulated(&self.bare)),
        };
        let given = self.bare.kernel_arguments.iter().map(String::as_str);
        let command_line = COMMAND_LINE.iter().copied().chain(given).collect::<Vec<_>>().join(" ");
        let cpus = self.bare.cpus.to_string();
        let memory = format!("{}M", self.bare.memory >> 20);
        [
            &["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"][..],
            &[
                "-machine",
                "pc,memory-backend=ram,usb=off,vmport=off,smm=off",
                "-accel",
                accel,
                "-cpu",
                &cpu,
                "-smp",
                &cpus,
                "-m",
                &memory,
            ],
            &["-serial", "chardev:console", "-mon", "chardev=monitor,mode=control"],
            &["-device", "virtio-serial-pci,max_ports=3"],
            &["-device", &format!("virtserialport,chardev=port,nr={CONTROL_PORT}")],
            &["-device", &format!("virtserialport,chardev=module-port,nr={MODULE_PORT}")],
            &["-append", &command_line],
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
                let file = crate::base::files::find_program(path).and_then(|path| path.metadata().ok());
                cache::key(&(path, file.map(|file| (file.len(), file.modified().ok()))))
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
