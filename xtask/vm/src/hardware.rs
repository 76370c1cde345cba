//! The virtual machine of a bare guest, as QEMU arguments.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use peakrig_wire::{CONTROL_PORT, DIRECT_PORT, MODULE_PORT, for_pages};

use super::{board, cpu, elf, image, shares};
use peakrig_base::cache;
use peakrig_base::input::bad_input;
use peakrig_downloads::keys::Keys;
use peakrig_downloads::store::{Kernel, Store};
use peakrig_downloads::tools::Tools;
use peakrig_model::arch::Arch;
use peakrig_model::spec::{Accel, Bare, GuestSpec};

/// None of these touches memory management, cgroups or swap.
const COMMAND_LINE: &[&str] = &[
    // Warnings and worse.
    "loglevel=5 printk.time=1",
    // An oops ends the guest, and QEMU with it, as soon as the trace is out.
    "oops=panic panic=-1",
    // Waits and self-tests.
    "cryptomgr.notests audit=0 pty.legacy_count=0 mitigations=off rcupdate.rcu_expedited=1",
];

/// The options that make a kernel several times slower.
const CHECKERS: [&str; 5] = ["KASAN", "KCSAN", "KMSAN", "PROVE_LOCKING", "DEBUG_KMEMLEAK"];
/// How many times longer the default time limits are for such a kernel.
pub const SLOWDOWN: u32 = 5;
const LEAST_MEMORY_OF_NODE: u64 = 32 << 20;

#[derive(Clone)]
pub enum QemuBinary {
    Pinned(Tools),
    Given(PathBuf),
}

/// A program that is copied in over SSH once a guest has booted, and so is part of a saved state.
#[derive(Clone)]
pub struct Preinstalled {
    pub path: &'static str,
    pub bytes: Arc<[u8]>,
}

/// The virtiofs device that a guest has from its boot, so that its driver is ready in a saved state.
#[derive(Clone)]
pub struct BootShare {
    pub tag: String,
    pub cell_uid: u32,
}

/// Gives the programs for a guest of some architecture.
pub type Preinstall = fn(&Store, Arch) -> Result<Vec<Preinstalled>>;

/// A [`Bare`] guest, with the files that it is made of.
#[derive(Clone)]
pub struct Hardware {
    pub bare: Bare,
    pub kernel: Kernel,
    pub keys: Keys,
    pub program: QemuBinary,
    /// The firmware of a disk image, unless that is the BIOS.
    pub uefi: Option<Tools>,
    pub preinstalled: Vec<Preinstalled>,
    pub boot_share: Option<BootShare>,
    pub stage_limit: Duration,
    /// Which of the [`CHECKERS`] the kernel has, if it has a config to say so.
    pub checkers: Option<Vec<&'static str>>,
}

impl Hardware {
    pub fn new(store: &Store, spec: &GuestSpec, preinstall: Preinstall) -> Result<Hardware> {
        // Before anything is fetched, where the source's name tells.
        spec.cell.source.arch().map_or(Ok(()), |arch| check_host(spec, arch))?;
        let (mut bare, kernel) = (spec.bare(), store.kernel(&spec.cell.source)?);
        let arch = kernel.platform.arch;
        check_host(spec, arch)?;
        if arch != Arch::HOST {
            bare.accel = Accel::Tcg;
        }
        bare.memory = spec.options.memory.unwrap_or(for_pages(bare.memory, kernel.platform.page_size));
        bare.cpu = bare.cpu.or_else(|| spec.options.host_root.then(elf::cpu_level_of_host).flatten());
        // Or the symbols would not fit.
        bare.kernel_arguments.extend(spec.options.gdb.then(|| "nokaslr".to_owned()));
        bare.firmware = bare.firmware.filter(|_| kernel.disk.is_some());
        let uefi = kernel.disk.as_ref().map_or(Ok(None), |disk| image::fit(store, spec, disk, arch, &mut bare))?;
        // Another QEMU may be too old to save the device.
        let can_have_boot_share = bare.qemu.is_none() && kernel.is_known_to_have("virtiofs");
        let boot_share = shares::first_tag(&spec.options).filter(|_| can_have_boot_share);
        if bare.memory / u64::from(bare.nodes) < LEAST_MEMORY_OF_NODE {
            return Err(bad_input!("each of {} memory nodes needs at least 32M; raise --memory", bare.nodes));
        }
        let checkers = kernel.config().map(|config| {
            let has = |name: &&str| memchr::memmem::find(config.as_bytes(), format!("\nCONFIG_{name}=y").as_bytes());
            CHECKERS.into_iter().filter(|name| has(name).is_some()).collect::<Vec<_>>()
        });
        let is_slow = kernel.disk.is_some() || checkers.as_ref().is_some_and(|found| !found.is_empty());
        Ok(Hardware {
            checkers,
            uefi,
            boot_share: boot_share.map(|tag| BootShare { tag, cell_uid: spec.cell.delegation.uid() }),
            kernel,
            keys: Keys::load(&store.cache)?,
            program: match &bare.qemu {
                None => QemuBinary::Pinned(store.tools(board::of(arch).qemu)?),
                Some(path) => QemuBinary::Given(path.clone()),
            },
            preinstalled: preinstall(store, arch)?,
            stage_limit: spec.options.stage_limit_at(if is_slow { SLOWDOWN } else { 1 }),
            bare,
        })
    }

    /// Everything but memory, the initramfs and the descriptors, which differ from start to start.
    pub fn command(&self, is_restore: bool) -> Command {
        let mut command = match &self.program {
            QemuBinary::Given(path) => Command::new(path),
            QemuBinary::Pinned(tools) => {
                let mut command =
                    tools.command(&format!("usr/bin/qemu-system-{}", self.kernel.platform.arch.machine()));
                command.arg("-L").arg(tools.path("usr/share/qemu")).arg("-L").arg(tools.path("usr/share/seabios"));
                command
            }
        };
        command.args(self.arguments());
        let board = board::of(self.kernel.platform.arch);
        if let Some(uefi) = &self.uefi {
            command.arg("-bios").arg(uefi.path(board.uefi.1));
        } else if self.kernel.disk.is_none() && (!is_restore || board.restores_with_kernel) {
            command.arg("-append").arg(self.command_line()).arg("-kernel").arg(self.kernel.image());
        }
        command
    }

    pub fn command_line(&self) -> String {
        let own = board::of(self.kernel.platform.arch).command_line.iter().chain(COMMAND_LINE).copied();
        // Otherwise KASAN reports once, and is silent from then on. Without a value it would be the init's argument.
        let may_have_kasan = self.checkers.as_ref().is_none_or(|found| found.contains(&"KASAN"));
        let own = own.chain(may_have_kasan.then_some("kasan_multi_shot=1"));
        own.chain(self.bare.kernel_arguments.iter().map(String::as_str)).collect::<Vec<_>>().join(" ")
    }

    pub fn arguments(&self) -> Vec<String> {
        let arch = self.kernel.platform.arch;
        let board = board::of(arch);
        let (accel, cpu) = match self.bare.accel {
            Accel::Kvm => ("kvm", "host".to_owned()),
            _ if self.bare.cpus_take_turns => ("tcg,tb-size=256,thread=single", cpu::emulated(arch, &self.bare)),
            Accel::Tcg | Accel::Auto => ("tcg,tb-size=256", cpu::emulated(arch, &self.bare)),
        };
        let nesting = if self.bare.nested { board.nesting } else { "" };
        let Bare { cpus, nodes, .. } = self.bare;
        // Linux warns of CPUs that share a cache and not a node.
        let (backend, cpus) = if nodes == 1 {
            (",memory-backend=ram0", cpus.to_string())
        } else {
            ("", format!("{cpus},sockets={cpus}"))
        };
        let memory = format!("{}M", self.bare.memory >> 20);
        let boot_share =
            self.boot_share.iter().map(|BootShare { tag, .. }| format!("vhost-user-fs-pci,chardev={tag},tag={tag}"));
        [
            &["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none", "-nic", "none"][..],
            &["-machine", &format!("{}{backend}{nesting}", board.machine), "-accel", accel],
            &["-cpu", &cpu, "-smp", &cpus, "-m", &memory],
            board.devices,
            if self.bare.vmcoreinfo { &["-device", "vmcoreinfo"] } else { &[] },
            &["-serial", "chardev:console", "-mon", "chardev=monitor,mode=control"],
            &["-device", "virtio-serial-pci,max_ports=4"],
            &["-device", &format!("virtserialport,chardev=port,nr={CONTROL_PORT}")],
            &["-device", &format!("virtserialport,chardev=module-port,nr={MODULE_PORT}")],
            &["-device", &format!("virtserialport,chardev=direct-port,nr={DIRECT_PORT}")],
        ]
        .concat()
        .into_iter()
        .map(str::to_owned)
        .chain(boot_share.flat_map(|device| ["-device".to_owned(), device]))
        .chain(self.numa_nodes().flat_map(|node| ["-numa".to_owned(), node]))
        .chain(self.kernel.disk.iter().flat_map(|_| image::arguments(arch)))
        .chain(self.bare.qemu_args.iter().cloned())
        .collect()
    }

    /// Each has a run of CPUs. If there are too few, the last nodes have only memory.
    fn numa_nodes(&self) -> impl Iterator<Item = String> {
        let (cpus, nodes) = (u32::from(self.bare.cpus), u32::from(self.bare.nodes));
        (0..nodes).filter(move |_| nodes > 1).map(move |node| {
            let own = (0..cpus).filter(|cpu| cpu * nodes.min(cpus) / cpus == node);
            own.fold(format!("node,memdev=ram{node}"), |text, cpu| format!("{text},cpus={cpu}"))
        })
    }

    /// Changes whenever QEMU does.
    pub fn qemu_identity(&self) -> String {
        match &self.program {
            QemuBinary::Pinned(tools) => cache::key(&tools.path("").file_name()),
            QemuBinary::Given(path) => {
                let file = which::which(path).ok().and_then(|path| path.metadata().ok());
                cache::key(&(path.as_os_str(), file.map(|file| (file.len(), file.modified().ok()))))
            }
        }
    }
}

/// Refuses what only a guest of the host's own architecture can have.
fn check_host(spec: &GuestSpec, arch: Arch) -> Result<()> {
    let mismatch = format!("this kernel is for {arch} and this host is {}", Arch::HOST);
    match &spec.options {
        _ if arch == Arch::HOST => Ok(()),
        options if options.host_root => {
            Err(bad_input!("--host-root cannot work: {mismatch}. Give an {arch} image, tarball or folder with --root"))
        }
        options if options.accel == Accel::Kvm => Err(bad_input!("--accel kvm cannot work: {mismatch}")),
        _ => Ok(()),
    }
}

/// What a guest under KVM can tell of this host's CPU, and the kernel that provides KVM. `root` has its
/// `/proc` and `/sys`.
pub fn host_identity(root: &Path) -> String {
    let read = |path: &str| std::fs::read_to_string(root.join(path)).ok();
    let info = read("proc/cpuinfo").unwrap_or_default();
    let lasting = |line: &&str| -> bool {
        ["vendor_id", "cpu family", "model", "stepping", "microcode", "flags", "CPU ", "Features"]
            .iter()
            .any(|key| line.starts_with(key))
    };
    let first_cpu: Vec<&str> = info.lines().take_while(|line| !line.is_empty()).filter(lasting).collect();
    // `nested` decides whether the guest's CPU has VMX or SVM, and `ept`, `pmu` and others shape it too.
    let folders = ["kvm", "kvm_amd", "kvm_intel"].map(|module| root.join("sys/module").join(module).join("parameters"));
    let files = folders.iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.path());
    let parameters: BTreeMap<_, _> = files.map(|path| (path.display().to_string(), std::fs::read(path).ok())).collect();
    cache::key(&(first_cpu, read("proc/sys/kernel/osrelease"), parameters))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_another_once_a_parameter_of_kvm_changes() {
        let root = tempfile::tempdir().unwrap();
        let with = |parameter: &str, value: &str| {
            peakrig_base::files::replace(&root.path().join("sys/module").join(parameter), value).unwrap();
            host_identity(root.path())
        };
        for parameter in ["kvm_intel/parameters/nested", "kvm_amd/parameters/nested", "kvm/parameters/enable_pmu"] {
            let before = with(parameter, "N");
            assert_ne!(with(parameter, "Y"), before);
            assert_eq!(with(parameter, "N"), before);
        }
    }
}
