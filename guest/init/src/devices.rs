//! Drivers, and the devices that the rig plugs in.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::kmod::{ModuleInitFlags, finit_module};
use peakrig_wire::{MODULE_INDEX, Setup};

use crate::system::{self, exists, require_loaded, wait_for};

/// Loads a module and what it needs. One that is built in or missing is not in the index; whether
/// the feature is there is for the caller to observe.
pub fn load_module(name: &str) -> Result<()> {
    let mut index: BTreeMap<String, Vec<PathBuf>> = serde_json::from_str(&system::read(MODULE_INDEX)?)?;
    for path in index.remove(name).unwrap_or_default() {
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

fn names_in(dir: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| PathBuf::from(entry.file_name()))
}

pub fn control_port() -> Result<File> {
    load_module("virtio_pci")?;
    load_module("virtio_console")?;
    require_loaded(exists("/sys/bus/pci/drivers/virtio-pci"), "CONFIG_VIRTIO_PCI")?;
    require_loaded(exists("/sys/class/virtio-ports"), "CONFIG_VIRTIO_CONSOLE")?;
    wait_for("the control port", || {
        File::options()
            .read(true)
            .write(true)
            .open(Path::new("/dev").join(names_in("/sys/class/virtio-ports").next()?))
            .ok()
    })
}

/// Finds the plugged devices without the help of a hot-plug driver.
pub fn rescan(setup: &Setup) -> Result<()> {
    if setup.swap.needs_disk() || setup.scratch_disk || setup.host_root.is_some() || !setup.shares.is_empty() {
        system::write("/sys/bus/pci/rescan", "1")?;
    }
    Ok(())
}

pub fn disk(serial: &str) -> Result<String> {
    load_module("nvme")?;
    require_loaded(exists("/sys/bus/pci/drivers/nvme"), "the NVMe driver (CONFIG_BLK_DEV_NVME)")?;
    wait_for(&format!("the {serial} disk"), || {
        let is_it = |name: &PathBuf| -> bool {
            system::read(Path::new("/sys/block").join(name).join("device/serial"))
                .is_ok_and(|found| found.trim() == serial)
        };
        // The node is made a moment before the disk can be opened.
        names_in("/sys/block")
            .filter(is_it)
            .map(|name| format!("/dev/{}", name.display()))
            .find(|node| File::open(node).is_ok())
    })
}
