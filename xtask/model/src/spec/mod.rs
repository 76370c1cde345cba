//! The one value that says what guest is wanted.
//!
//! Flags, a probe's needs and the library's builder all make it. [`GuestSpec::bare`] and
//! [`GuestOptions::flags`] each name every field, so a new option does not compile until it has a
//! place in the key of a saved state and in the line that reproduces a cell.

mod files;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use humantime::format_duration;
use peakrig_wire::axes::Delegation;

use super::cell::Cell;
pub use files::{Drive, Root, Share};
use peakrig_base::input::{size, unknown};

const MEMORY: u64 = 512 << 20;
const MEMORY_OF_NODE: u64 = 256 << 20;
const MOST_NODES: u8 = 16;
const STAGE_LIMIT: Duration = Duration::from_secs(180);
/// A short `--timeout` is meant for the command, and must not fail a boot that would have worked.
const LEAST_STAGE_LIMIT: Duration = Duration::from_secs(30);
/// Has systemd start its journal, and send there what it and its units say.
const WITH_JOURNAL: &str = "systemd.unit=journal.target systemd.default_standard_output=journal \
                            systemd.log_target=journal systemd.log_level=info";

/// What runs a guest's code.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, strum::Display, strum::EnumString, strum::IntoStaticStr, serde::Serialize,
)]
#[strum(serialize_all = "lowercase")]
pub enum Accel {
    /// KVM if a guest really runs under it, and else emulation.
    #[default]
    Auto,
    /// KVM.
    Kvm,
    /// QEMU's software emulation.
    Tcg,
}

/// The instructions that an emulated guest has. Under KVM it has the host's.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames, serde::Serialize)]
pub enum CpuLevel {
    #[strum(serialize = "x86-64-v2")]
    V2,
    #[strum(serialize = "x86-64-v3")]
    V3,
}

/// What starts a disk image's boot loader.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames, serde::Serialize)]
#[strum(serialize_all = "lowercase")]
pub enum Firmware {
    /// SeaBIOS.
    Bios,
    /// EDK II.
    Uefi,
}

#[derive(Clone, Debug)]
pub struct GuestSpec {
    pub cell: Cell,
    pub options: GuestOptions,
}

/// All that is wanted besides the cell. What is `None` is left to the probe's needs, or the default.
#[derive(Clone, Debug, Default)]
pub struct GuestOptions {
    pub append: Vec<String>,
    /// Globs over the signatures of faults that do not count.
    pub known_faults: Vec<String>,
    pub cpus: Option<u8>,
    pub cpu: Option<CpuLevel>,
    /// Whether the guest gets a `/dev/kvm` of its own.
    pub nested: bool,
    pub memory: Option<u64>,
    /// Memory nodes.
    pub numa: Option<u8>,
    /// As many nodes, unless `numa` is given. A kernel that sees only one of them still hosts the cell.
    pub offered_numa: Option<u8>,
    pub drives: Vec<Drive>,
    pub qemu_args: Vec<String>,
    pub firmware: Option<Firmware>,
    /// Where the guest's memory goes at a panic or a hang.
    pub dump: Option<PathBuf>,
    /// Whether a run is to set `dump`, so that it is an artifact of the cell.
    pub wants_dump: bool,
    /// Bytes a second, for each disk.
    pub disk_speed: Option<u64>,
    pub accel: Accel,
    pub qemu: Option<PathBuf>,
    pub cold: bool,
    pub timeout: Option<Duration>,
    pub boot_timeout: Option<Duration>,
    pub shares: Vec<Share>,
    pub host_root: bool,
    pub root: Option<Root>,
    pub network: bool,
    /// Whether the guest may reach the host's loopback. It implies `network`.
    pub host_loopback: bool,
    pub disk: bool,
    pub gdb: bool,
    /// The kernel with its debug information, for `gdb`.
    pub symbols: Option<PathBuf>,
    /// Host folders that `host_root` must show even where it mounts a tmpfs above them.
    pub keep_visible: Vec<OsString>,
    /// Whether the command is a program of the host's, whose profiles and coverage data go back to its caller.
    pub returns_test_outputs: bool,
    /// Whether one thread emulates all the CPUs in turn. They then never spin for one that the host has put aside.
    pub cpus_take_turns: bool,
    /// Handed down to the cell besides memory: names, or `all`.
    pub controllers: Vec<String>,
    /// Handed down too, where the kernel has them.
    pub offered_controllers: Vec<String>,
}

/// What of a [`GuestSpec`] a guest has before it is saved. The rest is plugged in afterwards.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Bare {
    pub kernel_arguments: Vec<String>,
    pub systemd: bool,
    pub cpus: u8,
    pub cpu: Option<CpuLevel>,
    pub nested: bool,
    pub memory: u64,
    pub nodes: u8,
    pub qemu_args: Vec<String>,
    pub firmware: Option<Firmware>,
    /// Whether the kernel can tell QEMU what a reader of its dump needs.
    pub vmcoreinfo: bool,
    pub cpus_take_turns: bool,
    /// Whether virtiofsd must be able to map the guest's memory.
    pub shared_memory: bool,
    pub accel: Accel,
    /// A state's key has the program's identity instead.
    #[serde(skip)]
    pub qemu: Option<PathBuf>,
}

impl GuestSpec {
    pub fn new(cell: &Cell, options: &GuestOptions) -> GuestSpec {
        GuestSpec { cell: cell.clone(), options: options.clone() }
    }

    pub fn bare(&self) -> Bare {
        let GuestOptions {
            append,
            cpus: _,
            cpus_take_turns,
            cpu,
            nested,
            memory: _,
            accel,
            qemu,
            shares,
            host_root,
            root,
            numa: _,
            offered_numa: _,
            qemu_args,
            firmware,
            dump,
            // Not in a saved state:
            drives: _,
            wants_dump: _,
            known_faults: _,
            network: _,
            disk_speed: _,
            host_loopback: _,
            cold: _,
            timeout: _,
            boot_timeout: _,
            disk: _,
            gdb: _,
            symbols: _,
            keep_visible: _,
            returns_test_outputs: _,
            controllers: _,
            offered_controllers: _,
        } = &self.options;
        let journal = (self.cell.delegation == Delegation::SystemdRoot).then_some(WITH_JOURNAL);
        let for_cell = self.cell.kernel_arguments().into_iter().chain([journal]).flatten().map(str::to_owned);
        Bare {
            kernel_arguments: for_cell.chain(self.cell.settings.append.iter().chain(append).cloned()).collect(),
            systemd: self.cell.delegation.needs_systemd(),
            cpus: self.options.cpus(),
            cpus_take_turns: *cpus_take_turns,
            cpu: *cpu,
            nested: *nested,
            memory: self.options.memory(),
            nodes: self.options.nodes(),
            qemu_args: qemu_args.clone(),
            firmware: *firmware,
            vmcoreinfo: dump.is_some(),
            shared_memory: *host_root || root.is_some() || !shares.is_empty(),
            accel: *accel,
            qemu: qemu.clone(),
        }
    }

    pub fn known_faults(&self) -> Vec<String> {
        [&self.cell.settings.known_faults[..], &self.options.known_faults].concat()
    }

    /// The same guest, for a kernel that goes by its source and so has no settings of its own.
    pub fn with_settings_as_options(mut self) -> GuestSpec {
        self.options.known_faults = self.known_faults();
        self.options.append.splice(..0, std::mem::take(&mut self.cell.settings).append);
        self
    }

    /// The flags that make the same guest again, on whichever kernel.
    pub fn flags(&self) -> String {
        self.cell.set_up_flags() + &self.options.flags()
    }
}

impl GuestOptions {
    pub fn cpus(&self) -> u8 {
        self.cpus.unwrap_or(self.nodes())
    }

    pub fn nodes(&self) -> u8 {
        self.numa.or(self.offered_numa).unwrap_or(1)
    }

    pub fn memory(&self) -> u64 {
        self.memory.unwrap_or(MEMORY.max(MEMORY_OF_NODE * u64::from(self.nodes())))
    }

    /// The limit for one of the rig's own stages.
    pub fn stage_limit(&self) -> Duration {
        self.boot_timeout.or(self.timeout.map(|limit| LEAST_STAGE_LIMIT.max(limit))).unwrap_or(STAGE_LIMIT)
    }

    /// [`Self::stage_limit`], for a kernel that is so many times slower. A limit that was given stays as it is.
    pub fn stage_limit_at(&self, slowdown: u32) -> Duration {
        self.stage_limit() * if self.boot_timeout.or(self.timeout).is_some() { 1 } else { slowdown }
    }

    pub fn has_network(&self) -> bool {
        self.network || self.host_loopback
    }

    pub fn writes_to_host(&self) -> bool {
        self.shares.iter().any(|share| share.writable) || self.drives.iter().any(|drive| drive.writable)
    }

    /// Takes from what a probe asks for whatever these options leave open.
    pub fn fill_from(&mut self, probe: &GuestOptions) {
        self.cpus = self.cpus.or(probe.cpus);
        self.memory = self.memory.or(probe.memory);
        // On the kernel's command line and among mounts, the later one wins.
        self.append.splice(..0, probe.append.iter().cloned());
        self.shares.splice(..0, probe.shares.iter().cloned());
        self.drives.splice(..0, probe.drives.iter().cloned());
        self.qemu_args.splice(..0, probe.qemu_args.iter().cloned());
        self.numa = self.numa.or(probe.numa);
        self.firmware = self.firmware.or(probe.firmware);
        self.wants_dump |= probe.wants_dump;
        if !self.host_root && self.root.is_none() {
            (self.host_root, self.root) = (probe.host_root, probe.root.clone());
        }
        self.cpu = self.cpu.or(probe.cpu);
        self.nested |= probe.nested;
        self.network |= probe.network;
        self.host_loopback |= probe.host_loopback;
        self.disk |= probe.disk;
        self.keep_visible.extend_from_slice(&probe.keep_visible);
        if self.controllers.is_empty() {
            self.controllers.clone_from(&probe.controllers);
        }
    }

    /// Each flag comes after a space.
    pub fn flags(&self) -> String {
        let GuestOptions {
            append,
            known_faults,
            cpus,
            cpu,
            nested,
            memory,
            disk_speed,
            accel,
            qemu,
            cold,
            timeout,
            boot_timeout,
            shares,
            host_root,
            root,
            network,
            host_loopback,
            disk,
            gdb,
            controllers,
            numa,
            drives,
            qemu_args,
            firmware,
            // It changes no result, and another run must not write over it.
            dump: _,
            // These follow from the command or the probe:
            cpus_take_turns: _,
            symbols: _,
            wants_dump: _,
            offered_numa: _,
            keep_visible: _,
            returns_test_outputs: _,
            offered_controllers: _,
        } = self;
        let mut words: Vec<String> = append.iter().map(|arguments| format!("--append={arguments}")).collect();
        words.extend(known_faults.iter().map(|glob| format!("--known-fault={glob}")));
        words.extend(cpus.map(|count| format!("--cpus={count}")));
        words.extend(cpu.map(|level| format!("--cpu={level}")));
        words.extend(nested.then(|| "--nested".to_owned()));
        words.extend(disk_speed.map(|bytes| format!("--disk-speed={bytes}")));
        words.extend(memory.map(|bytes| format!("--memory={}M", bytes >> 20)));
        words.extend((*accel != Accel::Auto).then(|| format!("--accel={accel}")));
        words.extend(qemu.iter().map(|path| format!("--qemu={}", path.display())));
        words.extend(cold.then(|| "--cold".to_owned()));
        words.extend(timeout.map(|limit| format!("--timeout={}", format_duration(limit))));
        words.extend(boot_timeout.map(|limit| format!("--boot-timeout={}", format_duration(limit))));
        words.extend(shares.iter().map(|Share { host, guest, writable }| {
            format!("--share={}:{}{}", host.display(), guest.display(), if *writable { ":rw" } else { "" })
        }));
        words.extend((!controllers.is_empty()).then(|| format!("--controllers={}", controllers.join(","))));
        words.extend(numa.map(|count| format!("--numa={count}")));
        words.extend(drives.iter().map(|Drive { file, writable }| {
            format!("--drive={}{}", file.display(), if *writable { ":rw" } else { "" })
        }));
        words.extend(qemu_args.iter().map(|argument| format!("--qemu-arg={argument}")));
        words.extend(firmware.map(|firmware| format!("--firmware={firmware}")));
        words.extend(root.iter().map(|root| format!("--root={root}")));
        for (on, flag) in [
            (host_root, "--host-root"),
            (network, "--network"),
            (host_loopback, "--host-loopback"),
            (disk, "--disk"),
            (gdb, "--gdb"),
        ] {
            words.extend(on.then(|| flag.to_owned()));
        }
        words.iter().map(|word| format!(" {}", shell_words::quote(word))).collect()
    }
}

pub fn controller(name: &str) -> Result<String, String> {
    const KNOWN: [&str; 10] = ["all", "cpu", "cpuset", "dmem", "hugetlb", "io", "memory", "misc", "pids", "rdma"];
    if KNOWN.contains(&name) { Ok(name.to_owned()) } else { Err(unknown("controller", name, KNOWN)) }
}

pub fn cpu_level(name: &str) -> Result<CpuLevel, String> {
    name.parse().map_err(|_| unknown("CPU", name, <CpuLevel as strum::VariantNames>::VARIANTS.iter().copied()))
}

pub fn firmware(name: &str) -> Result<Firmware, String> {
    name.parse().map_err(|_| unknown("firmware", name, <Firmware as strum::VariantNames>::VARIANTS.iter().copied()))
}

pub fn numa(text: &str) -> Result<u8, String> {
    let count = text.parse().ok().filter(|count| (1..=MOST_NODES).contains(count));
    count.ok_or_else(|| format!("a guest has 1 to {MOST_NODES} memory nodes"))
}

pub fn disk_speed(text: &str) -> Result<u64, String> {
    let is_usable = |bytes: &u64| (4 << 10..=1 << 40).contains(bytes);
    Some(size(text)?)
        .filter(is_usable)
        .ok_or_else(|| "a disk moves 4K to 1T a second; write the unit, as in 2M".to_owned())
}

pub fn memory(text: &str) -> Result<u64, String> {
    checked_memory(size(text)?)
}

/// A guest's memory in whole MiB, if it is enough.
pub fn checked_memory(bytes: u64) -> Result<u64, String> {
    match bytes.checked_next_multiple_of(1 << 20) {
        Some(whole) if bytes >= 64 << 20 => Ok(whole),
        _ => Err("a guest needs at least 64M; write the unit, as in 512M".to_owned()),
    }
}
