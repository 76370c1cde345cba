//! The file systems that a cell sees besides the initramfs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::mount::MsFlags;
use peakrig_wire::{HOST_ROOT, SCRATCH_DISK, Setup};

use crate::devices::{disk, load_module};
use crate::system::{self, Lacks};

/// The cell user's home, and where commands start.
pub const HOME: &str = "/work";
const SCRATCH: &str = "/scratch";
/// With the host's root shown, what becomes the cell's root.
const VIEW: &str = "/host/view";
const LOWER: &str = "/host/lower";
/// The guest's own server, with its own libraries, as it is reached from the host's root.
pub const OWN_SFTP_SERVER: [&str; 4] = [
    "/run/peakrig/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2",
    "--library-path",
    "/run/peakrig/lib/x86_64-linux-gnu",
    "/run/peakrig/lib/openssh/sftp-server",
];
const OWN_HOSTS: &str = "/run/peakrig/hosts";
const FROM_THE_GUEST: [&str; 7] = ["/proc", "/sys", "/dev", "/run/peakrig", "/run/systemd", "/run/dbus", "/run/user"];

pub fn mount(setup: &Setup) -> Result<()> {
    system::chown(HOME, setup.delegation.uid())?;
    let mut root = "/";
    let mut scratch = SCRATCH;
    if let Some(keep) = &setup.host_root {
        root = VIEW;
        if !show_host(keep)? {
            scratch = "/run/scratch";
        }
    }
    if setup.scratch_disk {
        mount_ext4(SCRATCH_DISK, below(root, scratch))?;
        system::chown(below(root, scratch), setup.delegation.uid())?;
    }
    setup.shares.iter().try_for_each(|share| mount_share(&share.tag, below(root, &share.path), share.writable))
}

/// The folders that a container has to be given.
pub fn of_cell(setup: &Setup) -> Vec<OsString> {
    if setup.host_root.is_some() {
        return vec![VIEW.into()];
    }
    let fixed = [HOME].into_iter().chain(setup.scratch_disk.then_some(SCRATCH)).map(OsString::from);
    fixed.chain(setup.shares.iter().map(|share| share.path.clone())).collect()
}

fn below(root: &str, path: impl AsRef<Path>) -> PathBuf {
    Path::new(root).join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
}

pub fn mount_ext4(serial: &str, target: impl AsRef<Path>) -> Result<()> {
    load_module("ext4")?;
    system::mount(&disk(serial)?, target, "ext4", MsFlags::empty(), "")
}

fn mount_share(tag: &str, target: impl AsRef<Path>, writable: bool) -> Result<()> {
    load_module("virtiofs")?;
    system::mount(tag, target, "virtiofs", if writable { MsFlags::empty() } else { MsFlags::MS_RDONLY }, "")
}

/// Builds [`VIEW`], and says whether it can be written.
fn show_host(keep: &[OsString]) -> Result<bool> {
    mount_share(HOST_ROOT, LOWER, false)?;
    load_module("overlay")?;
    system::mount("tmpfs", "/host/changes", "tmpfs", MsFlags::empty(), "")?;
    ["/host/changes/upper", "/host/changes/work"].into_iter().try_for_each(system::make_dir)?;
    let layers = format!("lowerdir={LOWER},upperdir=/host/changes/upper,workdir=/host/changes/work");
    let mut covered = vec!["/run"];
    let writable = match system::mount("overlay", VIEW, "overlay", MsFlags::empty(), &layers) {
        Err(error) if error.is::<Lacks>() => {
            // systemd shares mounts, so each tmpfs in the view would also cover the folders to keep.
            system::remount(LOWER, LOWER, MsFlags::MS_PRIVATE)?;
            system::bind(LOWER, VIEW)?;
            covered.extend(["/tmp", "/var/tmp"].into_iter().filter(|dir| below(VIEW, dir).is_dir()));
            false
        }
        other => other.map(|()| true)?,
    };
    for dir in &covered {
        system::mount("tmpfs", below(VIEW, dir), "tmpfs", MsFlags::empty(), "")?;
    }
    for dir in keep
        .iter()
        .map(Path::new)
        .filter(|dir| covered.iter().any(|top| dir.starts_with(top) && *dir != Path::new(top)))
    {
        system::bind(below(LOWER, dir), below(VIEW, dir))?;
    }
    system::bind("/usr/lib", "/run/peakrig/lib")?;
    know_own_name()?;
    Ok(writable)
}

/// Covers the host's `/etc/hosts` with one that has the guest's name too.
fn know_own_name() -> Result<()> {
    let hosts = below(VIEW, "/etc/hosts");
    // A link would be followed in the guest's own root.
    if !hosts.symlink_metadata().is_ok_and(|found| found.is_file()) {
        return Ok(());
    }
    system::write(OWN_HOSTS, [std::fs::read(&hosts).unwrap_or_default(), b"\n127.0.1.1 peakrig\n".to_vec()].concat())?;
    nix::mount::mount(Some(OWN_HOSTS), &hosts, None::<&str>, MsFlags::MS_BIND, None::<&str>)
        .context("covering /etc/hosts")
}

/// Moves this process into a mount namespace of its own, with [`VIEW`] as its root.
pub fn enter_view() -> Result<()> {
    system::own_mounts()?;
    for dir in FROM_THE_GUEST.into_iter().filter(|dir| system::exists(dir)) {
        system::bind(dir, below(VIEW, dir))?;
    }
    // A mount that came from a container is locked in its place, and a bind of it is not.
    system::bind(VIEW, VIEW)?;
    system::switch_root(VIEW)
}
