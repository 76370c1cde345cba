//! The flags that say what guest is wanted, and what is to run in it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use peakrig_model::command::Command;
use peakrig_model::spec::{self, Accel, CpuLevel, Drive, Firmware, GuestOptions, Root, Share};

/// What every command that boots a guest takes.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Guests")]
pub struct GuestFlags {
    /// More for the kernel command line
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    append: Vec<String>,
    /// A kernel fault that does not count, as a glob over signatures (repeatable)
    #[arg(long = "known-fault", value_name = "GLOB", value_parser = peakrig_model::fault::known::glob)]
    known_faults: Vec<String>,
    /// Virtual CPUs [default: 1, or what the probe needs]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=128))]
    cpus: Option<u8>,
    /// The emulated CPU: x86-64-v2 or x86-64-v3 [default: v2, or with --host-root what the host's programs need]
    #[arg(long, value_name = "LEVEL", value_parser = spec::cpu_level)]
    cpu: Option<CpuLevel>,
    /// Give the guest a /dev/kvm of its own
    #[arg(long)]
    nested: bool,
    /// Throttle each disk to this many bytes a second, such as 2M
    #[arg(long, value_name = "SIZE", value_parser = spec::disk_speed)]
    disk_speed: Option<u64>,
    /// Memory, such as 512M or 2G [default: 512M, or 2G with pages of 64 KiB]
    #[arg(long, value_name = "SIZE", value_parser = spec::memory)]
    memory: Option<u64>,
    /// Memory nodes, with the CPUs spread over them [default: 1]
    #[arg(long, value_name = "N", value_parser = spec::numa)]
    numa: Option<u8>,
    /// What starts a disk image: bios or uefi [default: bios if the image has boot code for it]
    #[arg(long, value_name = "KIND", value_parser = spec::firmware)]
    firmware: Option<Firmware>,
    /// What the delegation set-up hands down besides memory: `all`, or a list such as cpu,pids
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = spec::controller)]
    controllers: Vec<String>,
    /// With auto, KVM is used only if a guest really runs under it
    #[arg(long, value_parser = accel(), env = "PEAKRIG_ACCEL", default_value_t = Accel::Auto)]
    accel: Accel,
    /// Another QEMU than the pinned one
    #[arg(long, value_name = "PATH")]
    qemu: Option<PathBuf>,
    /// One more argument for QEMU, passed on as it is (repeatable)
    #[arg(long = "qemu-arg", value_name = "ARG", allow_hyphen_values = true)]
    qemu_args: Vec<String>,
    /// Boot from scratch, and neither use nor save a state
    #[arg(long)]
    cold: bool,
    /// The limit for the probe or command, such as 5s
    #[arg(long, value_name = "TIME")]
    timeout: Option<humantime::Duration>,
    /// The limit for each of the rig's own stages [default: 3m, or --timeout but at least 30s]
    #[arg(long, value_name = "TIME")]
    boot_timeout: Option<humantime::Duration>,
}

/// What a guest can have besides its cell.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Files, network and debugging")]
pub struct DeviceFlags {
    /// Share a folder, read-only unless it ends in :rw (repeatable)
    #[arg(long = "share", value_name = "HOST[:GUEST][:rw]", value_parser = |text: &str| Share::parse(text, Path::new("")))]
    shares: Vec<Share>,
    /// Show the host's own files, with changes thrown away
    #[arg(long)]
    host_root: bool,
    /// Another root, with changes thrown away: oci:HOST/NAME:TAG, a folder or a tarball
    #[arg(long, conflicts_with = "host_root", value_parser = |text: &str| Root::parse(text, Path::new("")))]
    root: Option<Root>,
    /// Connect the guest to the host's network, but not to its loopback
    #[arg(long)]
    network: bool,
    /// Like --network, and the host's loopback is 10.0.2.2
    #[arg(long)]
    host_loopback: bool,
    /// Mount an empty ext4 disk of 2 GiB at /scratch
    #[arg(long)]
    disk: bool,
    /// A file as the disk /dev/drive0, /dev/drive1 and so on. It changes only with :rw (repeatable)
    #[arg(long = "drive", value_name = "FILE[:rw]")]
    drives: Vec<String>,
    /// At a panic or a hang, save the guest's memory for drgn and crash
    #[arg(long, value_name = "FILE")]
    dump: Option<PathBuf>,
    /// Wait for a debugger before the kernel's first instruction
    #[arg(long)]
    gdb: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "The command")]
pub struct CommandFlags {
    /// Set a variable, or with no value pass on the host's (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<OsString>,
    /// Start here [default: /work, or with --host-root the present folder]
    #[arg(long, value_name = "DIR")]
    workdir: Option<OsString>,
    /// Copy a file or folder in first (repeatable)
    #[arg(long, value_name = "HOST[:GUEST]")]
    copy_in: Vec<String>,
    /// The program and its arguments, which no shell sees
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    argv: Vec<OsString>,
}

impl GuestFlags {
    pub fn options(&self) -> GuestOptions {
        self.with(&DeviceFlags::default())
    }

    pub fn with(&self, devices: &DeviceFlags) -> GuestOptions {
        GuestOptions {
            append: self.append.clone(),
            known_faults: self.known_faults.clone(),
            cpus: self.cpus,
            cpu: self.cpu,
            nested: self.nested,
            disk_speed: self.disk_speed,
            memory: self.memory,
            controllers: self.controllers.clone(),
            accel: self.accel,
            qemu: self.qemu.clone(),
            cold: self.cold,
            timeout: self.timeout.map(Into::into),
            boot_timeout: self.boot_timeout.map(Into::into),
            shares: devices.shares.clone(),
            host_root: devices.host_root,
            root: devices.root.clone(),
            network: devices.network || devices.host_loopback,
            host_loopback: devices.host_loopback,
            disk: devices.disk,
            gdb: devices.gdb,
            numa: self.numa,
            firmware: self.firmware,
            qemu_args: self.qemu_args.clone(),
            drives: devices.drives.iter().map(|text| Drive::parse(text, Path::new(""))).collect(),
            dump: devices.dump.clone(),
            ..GuestOptions::default()
        }
    }
}

impl CommandFlags {
    pub fn command(&self) -> Command {
        let CommandFlags { env, workdir, copy_in, argv } = self.clone();
        Command { env, workdir, copy_in, argv, files: Vec::new() }
    }
}

fn accel() -> impl TypedValueParser<Value = Accel> {
    PossibleValuesParser::new([Accel::Auto, Accel::Kvm, Accel::Tcg].map(<&str>::from))
        .try_map(|name| name.parse::<Accel>())
}
