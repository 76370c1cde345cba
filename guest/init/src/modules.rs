//! The kernel's modules: the few that the init loads itself, and all of them for `modprobe`.
//!
//! The rig serves the whole folder as a FUSE file system. This side only passes the messages on, so
//! a module costs nothing until it is read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::kmod::{ModuleInitFlags, finit_module};
use nix::mount::MsFlags;
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use peakrig_wire::{MODULE_INDEX, MODULE_NODES, MODULE_PORT};

use crate::image::IS_IMAGE;
use crate::{devices, system};

/// FORGET, INTERRUPT and BATCH_FORGET of `linux/fuse.h`, which get no reply.
const UNANSWERED: [u8; 3] = [2, 36, 42];

/// Where `modprobe` looks.
pub fn folder() -> Result<PathBuf> {
    Ok(Path::new(MODULE_INDEX).with_file_name(nix::sys::utsname::uname()?.release()))
}

/// Whether the rig has a folder of modules for this kernel.
pub fn exist() -> bool {
    Path::new(MODULE_INDEX).with_file_name(MODULE_NODES).exists()
}

pub fn index() -> Result<BTreeMap<String, Vec<PathBuf>>> {
    Ok(serde_json::from_str(&system::read(MODULE_INDEX)?)?)
}

/// Loads a module and what it needs. One that is built in or missing is not in the index; whether
/// the feature is there is for the caller to observe.
pub fn load(name: &str) -> Result<()> {
    if *IS_IMAGE {
        probe(name);
        return Ok(());
    }
    for path in index()?.remove(name).unwrap_or_default() {
        // The file goes once it is loaded, which frees its memory and marks it as done.
        let Ok(file) = File::open(&path) else { continue };
        match finit_module(file, c"", ModuleInitFlags::empty()) {
            // ENODEV: a variant for another CPU.
            Ok(()) | Err(Errno::EEXIST | Errno::ENODEV) => fs::remove_file(&path)?,
            Err(error) => return Err(error).with_context(|| format!("loading {}", path.display())),
        }
    }
    Ok(())
}

/// Loads any of the kernel's modules. A failure shows as a feature that is still missing.
pub fn probe(name: &str) {
    let program = if *IS_IMAGE { "/sbin/modprobe" } else { "/usr/bin/modprobe" };
    let _ = system::run(std::process::Command::new(program).arg(name));
}

/// Mounts the folder, and says whether the kernel has FUSE for that.
pub fn mount() -> Result<bool> {
    load("fuse")?;
    let Ok(fuse) = File::options().read(true).write(true).open("/dev/fuse") else { return Ok(false) };
    let port = devices::port(MODULE_PORT)?;
    let options = format!("fd={},rootmode=40000,user_id=0,group_id=0,allow_other", fuse.as_raw_fd());
    system::mount("modules", folder()?, "fuse", MsFlags::MS_RDONLY, &options)?;
    std::thread::spawn(move || relay(fuse, port));
    Ok(true)
}

fn relay(mut fuse: File, mut port: File) -> io::Result<()> {
    let (mut request, mut reply) = (vec![0; 16 << 10], Vec::new());
    loop {
        let length = match fuse.read(&mut request) {
            // The process that asked has gone.
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::Interrupted) => continue,
            length => length?,
        };
        if UNANSWERED.contains(&request[4]) {
            continue;
        }
        port.write_all(&request[..length])?;
        let mut length = [0; 4];
        port.read_exact(&mut length)?;
        reply.resize(u32::from_le_bytes(length) as usize, 0);
        reply[..4].copy_from_slice(&length);
        port.read_exact(&mut reply[4..])?;
        let _ = fuse.write(&reply);
    }
}

/// From here on the kernel loads what it needs. A boot would only be slowed by its attempts.
pub fn load_on_demand() -> Result<()> {
    std::os::unix::fs::symlink("../bin/busybox", "/usr/sbin/modprobe")?;
    for line in system::read(Path::new(MODULE_INDEX).with_file_name(MODULE_NODES))?.lines() {
        // As in `tun net/tun c10:200`.
        let [_, name, numbers] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        let Some((major, minor)) = numbers[1..].split_once(':') else { continue };
        let kind = if numbers.starts_with('b') { SFlag::S_IFBLK } else { SFlag::S_IFCHR };
        let node = Path::new("/dev").join(name);
        node.parent().map_or(Ok(()), system::make_dir)?;
        match mknod(&node, kind, Mode::S_IRUSR | Mode::S_IWUSR, makedev(major.parse()?, minor.parse()?)) {
            Ok(()) | Err(Errno::EEXIST) => {}
            Err(error) => return Err(error).with_context(|| format!("making {}", node.display())),
        }
    }
    Ok(())
}
