//! What is plugged into a bare guest: disks and shared folders.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nix::unistd::{getegid, geteuid};
use peakrig_wire::axes::Swap;
use peakrig_wire::{HOST_ROOT, SCRATCH_DISK, SWAP_DISK, Setup};
use qapi::qmp;
use serde_json::json;
use tempfile::TempDir;

use super::monitor::Monitor;
use super::qemu::Launch;
use crate::child::Bound;
use crate::image::Tools;
use crate::input::bad_input;
use crate::{Rig, files};

const SWAP_DISK_SIZE: u64 = 256 << 20;
const SCRATCH_DISK_SIZE: u64 = 2 << 30;
/// Each takes one of the PCI bus's 32 slots.
const MOST_SHARES: usize = 16;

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

#[derive(Clone, Debug)]
pub struct Share {
    host: PathBuf,
    guest: PathBuf,
    writable: bool,
}

impl std::str::FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Share, String> {
        let writable: bool = text.ends_with(":rw");
        let text: &str = text.strip_suffix(":rw").or(text.strip_suffix(":ro")).unwrap_or(text);
        let (host, guest): (&str, Option<&str>) = crate::ssh::copy::split(text, Path::new(""));
        let host: PathBuf = Path::new(host)
            .canonicalize()
            .ok()
            .filter(|dir| dir.is_dir())
            .ok_or_else(|| format!("{host} is not a folder"))?;
        let guest: PathBuf = guest.map_or(host.clone(), PathBuf::from);
        if !guest.is_absolute() || guest.parent().is_none() {
            return Err("the guest's path must be absolute, and not / (see --host-root)".to_owned());
        }
        Ok(Share { host, guest, writable })
    }
}

impl Extras {
    /// The flags that give the same again.
    pub fn flags(&self) -> String {
        let share = |share: &Share| -> String {
            format!(
                "--share={}:{}{}",
                share.host.display(),
                share.guest.display(),
                if share.writable { ":rw" } else { "" }
            )
        };
        let switches = [(self.host_root, "--host-root"), (self.disk, "--disk")]
            .into_iter()
            .filter(|(on, _)| *on)
            .map(|(_, flag)| flag.to_owned());
        self.shares.iter().map(share).chain(switches).map(|word| format!(" {}", shell_words::quote(&word))).collect()
    }

    pub fn writes_to_host(&self) -> bool {
        self.shares.iter().any(|share| share.writable)
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.shares.len() > MOST_SHARES {
            return Err(bad_input!("a guest can have at most {MOST_SHARES} shares"));
        }
        Ok(())
    }

    pub(super) fn set_up(&self) -> Setup {
        let share = |(index, share): (usize, &Share)| -> peakrig_wire::Share {
            peakrig_wire::Share { tag: tag(index), path: share.guest.clone().into(), writable: share.writable }
        };
        Setup {
            shares: self.shares.iter().enumerate().map(share).collect(),
            scratch_disk: self.disk,
            host_root: self.host_root.then(|| self.keep_visible.clone()),
            ..Setup::default()
        }
    }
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
    pub fn prepare(launch: &mut Launch, extras: &Extras) -> Result<Devices> {
        let mut devices: Devices = Devices { disks: Vec::new(), folders: Vec::new(), daemons: Vec::new() };
        for (serial, size) in [(SWAP_DISK, SWAP_DISK_SIZE), (SCRATCH_DISK, SCRATCH_DISK_SIZE)] {
            let disk: File = files::anonymous(&[])?;
            disk.set_len(size)?;
            let path: String = launch.inherit_file(disk.try_clone()?);
            devices.disks.push((serial, disk, path));
        }
        let root: Option<(String, Share)> = extras
            .host_root
            .then(|| (HOST_ROOT.to_owned(), Share { host: "/".into(), guest: "/".into(), writable: false }));
        for (tag, share) in
            extras.shares.iter().cloned().enumerate().map(|(index, share)| (self::tag(index), share)).chain(root)
        {
            // virtiofsd wants a listening socket. Its name is needed only for this one connection.
            let private: TempDir = files::private_temp_dir()?;
            let listener: UnixListener =
                UnixListener::bind(private.path().join("s")).context("making a socket for virtiofsd")?;
            launch.chardev(&tag, UnixStream::connect(private.path().join("s"))?);
            devices.folders.push(Folder { tag, share, listener });
        }
        Ok(devices)
    }

    /// The tools that [`Self::plug`] will run.
    pub fn tools(&self, rig: &Rig, setup: &Setup) -> Result<Vec<Tools>> {
        let sets: [(&str, bool); 2] =
            [("mke2fs", setup.scratch_disk || setup.swap == Swap::File), ("virtiofsd", !self.folders.is_empty())];
        sets.into_iter().filter(|(_, needed)| *needed).map(|(set, _)| rig.tools(set)).collect()
    }

    pub fn plug(&mut self, rig: &Rig, monitor: &mut Monitor, setup: &Setup) -> Result<()> {
        for folder in &self.folders {
            self.daemons.push(serve(rig, folder, setup.delegation.uid())?);
        }
        for (serial, disk, path) in &self.disks {
            let (wanted, formatted): (bool, bool) = if *serial == SWAP_DISK {
                (setup.swap.needs_disk(), setup.swap == Swap::File)
            } else {
                (setup.scratch_disk, true)
            };
            if wanted {
                if formatted {
                    format(rig, disk)?;
                }
                monitor.call::<qmp::blockdev_add>(json!({ "driver": "file", "node-name": serial, "filename": path, "locking": "off", "cache": { "no-flush": true } }))?;
                monitor.call::<qmp::device_add>(json!({ "driver": "nvme", "serial": serial, "drive": serial }))?;
            }
        }
        for Folder { tag, .. } in std::mem::take(&mut self.folders) {
            monitor.call::<qmp::device_add>(json!({ "driver": "vhost-user-fs-pci", "chardev": tag, "tag": tag }))?;
        }
        Ok(())
    }
}

/// Formats on the host, which is many times quicker than under emulation.
fn format(rig: &Rig, disk: &File) -> Result<()> {
    let tools: Tools = rig.tools("mke2fs")?;
    let mut command: Command = tools.command("usr/sbin/mke2fs");
    command.env("MKE2FS_CONFIG", tools.path("etc/mke2fs.conf")).stdin(disk.try_clone()?);
    let output: std::process::Output = command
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
fn serve(rig: &Rig, folder: &Folder, cell_uid: u32) -> Result<Bound> {
    let mut command: Command = rig.tools("virtiofsd")?.command("usr/libexec/virtiofsd");
    command.arg("--shared-dir").arg(&folder.share.host).arg(format!("--fd={}", folder.listener.as_raw_fd()));
    // overlayfs refuses to look into an announced submount.
    command
        .args(["--sandbox=none", "--inode-file-handles=never", "--no-announce-submounts", "--log-level=error"])
        .args((!folder.share.writable).then_some("--readonly"));
    command.arg(if folder.tag == HOST_ROOT { "--cache=always" } else { "--cache=auto" });
    for (kind, ours) in [("uid", geteuid().as_raw()), ("gid", getegid().as_raw())] {
        command.args([
            format!("--translate-{kind}=squash-guest:0:{ours}:{}", u32::MAX),
            format!("--translate-{kind}=host:{ours}:{cell_uid}:1"),
        ]);
    }
    Bound::spawn(
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()),
        vec![folder.listener.as_raw_fd()],
    )
}
