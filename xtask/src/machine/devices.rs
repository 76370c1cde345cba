//! What is plugged into a bare guest: disks and shared folders.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::unistd::{getegid, geteuid};
use peakrig_wire::axes::Swap;
use peakrig_wire::{HOST_ROOT, SCRATCH_DISK, SWAP_DISK, Setup};
use qapi::qmp;

use super::monitor::Monitor;
use super::qemu::Launch;
use crate::base::child::Bound;
use crate::base::files;
use crate::base::input::bad_input;
use crate::model::spec::{GuestOptions, GuestSpec, Share};
use crate::supply::store::Supply;
use crate::supply::tools::Tools;

const SWAP_DISK_SIZE: u64 = 256 << 20;
const SCRATCH_DISK_SIZE: u64 = 2 << 30;
/// Each takes one of the PCI bus's 32 slots.
const MOST_SHARES: usize = 16;

/// What the init is to do with the devices.
pub fn set_up(GuestSpec { cell, options }: &GuestSpec) -> Result<Setup> {
    if options.shares.len() > MOST_SHARES {
        return Err(bad_input!("a guest can have at most {MOST_SHARES} shares"));
    }
    let share = |(index, share): (usize, &Share)| peakrig_wire::Share {
        tag: tag(index),
        path: share.guest.clone().into(),
        writable: share.writable,
    };
    Ok(Setup {
        swap: cell.swap,
        delegation: cell.delegation,
        shares: options.shares.iter().enumerate().map(share).collect(),
        scratch_disk: options.disk,
        host_root: options.host_root.then(|| options.keep_visible.clone()),
    })
}

fn tag(index: usize) -> String {
    format!("share{index}")
}

/// The host's side of a guest's devices. QEMU inherits it at its start, and uses it when plugging.
pub struct Devices {
    /// Serial number, contents in memory, and QEMU's path to them.
    disks: Vec<(&'static str, File, String)>,
    folders: Vec<Folder>,
    daemons: Vec<Bound>,
}

struct Folder {
    tag: String,
    share: Share,
    listener: UnixListener,
}

impl Devices {
    pub fn prepare(launch: &mut Launch, options: &GuestOptions) -> Result<Devices> {
        let mut devices = Devices { disks: Vec::new(), folders: Vec::new(), daemons: Vec::new() };
        for (serial, size) in [(SWAP_DISK, SWAP_DISK_SIZE), (SCRATCH_DISK, SCRATCH_DISK_SIZE)] {
            let disk = files::blank(size)?;
            let path = launch.inherit_file(disk.try_clone()?);
            devices.disks.push((serial, disk, path));
        }
        let root: Option<(String, Share)> = options
            .host_root
            .then(|| (HOST_ROOT.to_owned(), Share { host: "/".into(), guest: "/".into(), writable: false }));
        for (tag, share) in
            options.shares.iter().cloned().enumerate().map(|(index, share)| (self::tag(index), share)).chain(root)
        {
            // virtiofsd wants a listening socket. Its name is needed only for this one connection.
            let private = files::private_temp_dir()?;
            let dir = File::open(private.path())?;
            let socket = files::short_path(&dir, "s");
            let listener = UnixListener::bind(&socket).context("making a socket for virtiofsd")?;
            launch.chardev(&tag, UnixStream::connect(&socket)?);
            devices.folders.push(Folder { tag, share, listener });
        }
        Ok(devices)
    }

    /// The tools that [`Self::plug`] will run.
    pub fn tools(&self, supply: &Supply, setup: &Setup) -> Result<Vec<Tools>> {
        let sets =
            [("mke2fs", setup.scratch_disk || setup.swap == Swap::File), ("virtiofsd", !self.folders.is_empty())];
        sets.into_iter().filter(|(_, needed)| *needed).map(|(set, _)| supply.tools(set)).collect()
    }

    pub fn plug(&mut self, supply: &Supply, monitor: &mut Monitor, setup: &Setup) -> Result<()> {
        for folder in &self.folders {
            self.daemons.push(serve(supply, folder, setup.delegation.uid())?);
        }
        for (serial, disk, path) in &self.disks {
            let (wanted, formatted) = if *serial == SWAP_DISK {
                (setup.swap.needs_disk(), setup.swap == Swap::File)
            } else {
                (setup.scratch_disk, true)
            };
            if wanted {
                if formatted {
                    format(supply, disk)?;
                }
                monitor.call(drive(serial, path))?;
                monitor.call(device("nvme", [("serial", serial), ("drive", serial)]))?;
            }
        }
        for Folder { tag, .. } in std::mem::take(&mut self.folders) {
            monitor.call(device("vhost-user-fs-pci", [("chardev", &tag), ("tag", &tag)]))?;
        }
        Ok(())
    }
}

fn device(driver: &str, properties: [(&str, &str); 2]) -> qmp::device_add {
    qmp::device_add::new(driver, None, None, properties.map(|(name, value)| (name.to_owned(), value.into())))
}

fn drive(name: &str, path: &str) -> qmp::blockdev_add {
    let base = qmp::BlockdevOptionsBase {
        node_name: Some(name.to_owned()),
        cache: Some(qmp::BlockdevCacheOptions { no_flush: Some(true), direct: None }),
        auto_read_only: None,
        detect_zeroes: None,
        discard: None,
        force_share: None,
        read_only: None,
    };
    let file = qmp::BlockdevOptionsFile {
        filename: path.to_owned(),
        locking: Some(qmp::OnOffAuto::off),
        aio: None,
        aio_max_batch: None,
        drop_cache: None,
        pr_manager: None,
        x_check_cache_dropped: None,
    };
    qmp::blockdev_add(qmp::BlockdevOptions::file { base, file })
}

/// Formats on the host, which is many times quicker than under emulation.
fn format(supply: &Supply, disk: &File) -> Result<()> {
    let tools = supply.tools("mke2fs")?;
    let mut command = tools.command("usr/sbin/mke2fs");
    command.env("MKE2FS_CONFIG", tools.path("etc/mke2fs.conf")).stdin(disk.try_clone()?);
    let output = command
        .args([
            "-q",
            "-F",
            "-t",
            "ext4",
            "-b",
            "4096",
            "-m",
            "0",
            "-O",
            "^has_journal,^orphan_file,^resize_inode",
            "/proc/self/fd/0",
        ])
        .output()?;
    ensure!(output.status.success(), "mke2fs: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// The cell's user owns what the rig's user owns, and whatever the guest creates is the rig's user's.
fn serve(supply: &Supply, folder: &Folder, cell_uid: u32) -> Result<Bound> {
    let mut command = supply.tools("virtiofsd")?.command("usr/libexec/virtiofsd");
    command.arg("--shared-dir").arg(&folder.share.host).arg(format!("--fd={}", folder.listener.as_raw_fd()));
    // overlayfs refuses to look into an announced submount.
    command
        .args(["--sandbox=none", "--inode-file-handles=never", "--no-announce-submounts", "--log-level=error"])
        .args((!folder.share.writable).then_some("--readonly"));
    // Under the host's root, overlayfs would ask for its own attributes at every look-up.
    command.args(if folder.tag == HOST_ROOT { &["--cache=always"][..] } else { &["--cache=auto", "--xattr"] });
    for (kind, ours) in [("uid", geteuid().as_raw()), ("gid", getegid().as_raw())] {
        command.args([
            format!("--translate-{kind}=squash-guest:0:{ours}:{}", u32::MAX),
            format!("--translate-{kind}=host:{ours}:{cell_uid}:1"),
        ]);
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Bound::spawn(command, vec![folder.listener.as_raw_fd()])
}
