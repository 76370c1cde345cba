//! The file systems that a cell sees besides the initramfs.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use nix::mount::MsFlags;
use peakrig_wire::{SCRATCH_DISK, Setup, SharedRoot, drive_name};

use crate::devices::{disk, mount_share};
use crate::modules;
use crate::system::{self, below};
use crate::view::{self, VIEW};

/// The cell user's home, and where commands start.
pub const HOME: &str = "/work";
const SCRATCH: &str = "/scratch";

pub fn mount(setup: &Setup) -> Result<()> {
    if setup.delegation.uid() != 0 {
        system::chown(HOME, setup.delegation.uid())?;
    }
    let mut root = "/";
    let mut scratch = SCRATCH;
    if let Some(shared) = &setup.root {
        root = VIEW;
        if !view::build(shared, setup.network)? {
            scratch = "/run/scratch";
        }
        if let SharedRoot::Other { .. } = shared {
            system::bind(HOME, below(VIEW, HOME))?;
        }
    }
    if setup.scratch_disk {
        mount_ext4(SCRATCH_DISK, below(root, scratch))?;
        system::chown(below(root, scratch), setup.delegation.uid())?;
    }
    setup.shares.iter().try_for_each(|share| {
        let target = if root == VIEW { view::mount_point(share.path.as_ref())? } else { share.path.clone().into() };
        mount_share(&share.tag, target, share.writable)
    })
}

/// The folders and drives that a container has to be given.
pub fn of_cell(setup: &Setup) -> Vec<OsString> {
    let drives = (0..setup.drives).map(|index| format!("/dev/{}", drive_name(index)).into());
    if setup.root.is_some() {
        return drives.chain([VIEW.into()]).collect();
    }
    let fixed = [HOME].into_iter().chain(setup.scratch_disk.then_some(SCRATCH)).map(OsString::from);
    fixed.chain(drives).chain(setup.shares.iter().map(|share| share.path.clone())).collect()
}

pub fn mount_ext4(serial: &str, target: impl AsRef<Path>) -> Result<()> {
    modules::load("ext4")?;
    system::mount(&disk(serial)?, target, "ext4", MsFlags::empty(), "")
}
