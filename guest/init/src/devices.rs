//! Drivers, and the devices that the rig plugs in.

use std::fs::{self, File, Permissions};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use nix::mount::MsFlags;
use nix::poll::{PollFd, PollFlags, poll};
use peakrig_wire::{CONTROL_PORT, Drivers, HOST_ROOT, MODULE_SHARE, Setup, drive_name};

use crate::image::IS_IMAGE;
use crate::modules;
use crate::system::{self, exists, require_loaded, wait_for};

const BRIDGE: &str = "/sys/class/pci_bus/0000:01/device/config";
const KVM: &str = "/dev/kvm";
const NVME: &str = "/sys/bus/pci/drivers/nvme";

static DRIVERS: OnceLock<Drivers> = OnceLock::new();

/// Finds out what this kernel has to do without.
pub fn survey(modules_unmounted: bool) -> Result<Drivers> {
    let index = (!*IS_IMAGE).then(modules::index).transpose()?;
    let has = |module: &str, driver: &str| match &index {
        Some(index) => index.get(module).is_some_and(|files| !files.is_empty()) || exists(driver),
        None => modules::load(module).is_ok() && exists(driver),
    };
    let has_9p = || has("9pnet_virtio", "/sys/bus/virtio/drivers/9pnet_virtio");
    let mut drivers = Drivers::default();
    drivers.shares_by_9p = !has("virtiofs", "/sys/bus/virtio/drivers/virtiofs") && has_9p();
    drivers.disks_by_virtio = !has("nvme", NVME) && has("virtio_blk", "/sys/bus/virtio/drivers/virtio_blk");
    drivers.modules_by_share = modules_unmounted && drivers.shares_by_9p;
    drivers.overlay_by_fuse = !*IS_IMAGE && !has("overlay", "/sys/module/overlay");
    Ok(*DRIVERS.get_or_init(|| drivers))
}

pub fn drivers() -> Drivers {
    DRIVERS.get().copied().unwrap_or_default()
}

pub fn names_in(dir: &str) -> impl Iterator<Item = String> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.file_name().display().to_string())
}

pub fn control_port() -> Result<File> {
    modules::load("virtio_pci")?;
    modules::load("virtio_console")?;
    require_loaded(exists("/sys/bus/pci/drivers/virtio-pci"), "CONFIG_VIRTIO_PCI")?;
    require_loaded(exists("/sys/class/virtio-ports"), "CONFIG_VIRTIO_CONSOLE")?;
    open_port(CONTROL_PORT)
}

/// A port whose other end is known to be open. Until then, a read gives end of file.
pub fn open_port(number: u8) -> Result<File> {
    let port = port(number)?;
    let look = || {
        let mut watched = [PollFd::new(port.as_fd(), PollFlags::POLLIN)];
        poll(&mut watched, 0u16)
            .ok()
            .filter(|_| watched[0].revents().is_some_and(|it| !it.contains(PollFlags::POLLHUP)))
    };
    wait_for("the rig", look)?;
    Ok(port)
}

pub fn port(number: u8) -> Result<File> {
    wait_for(&format!("virtio serial port {number}"), || {
        let name = names_in("/sys/class/virtio-ports").find(|name| name.ends_with(&format!("p{number}")))?;
        File::options().read(true).write(true).open(Path::new("/dev").join(name)).ok()
    })
}

/// Finds the plugged devices without the help of a hot-plug driver.
pub fn rescan() -> Result<()> {
    if cfg!(target_arch = "aarch64") {
        open_bridge()?;
    }
    system::write("/sys/bus/pci/rescan", "1")
}

/// The kernel opens a bridge for the first driver behind it. A second one that starts meanwhile finds no device.
fn open_bridge() -> Result<()> {
    const COMMAND_REGISTER: u64 = 4;
    const MEMORY_AND_MASTER: u16 = 0b110;
    let config = File::options().write(true).open(BRIDGE).context(BRIDGE)?;
    Ok(config.write_all_at(&MEMORY_AND_MASTER.to_le_bytes(), COMMAND_REGISTER)?)
}

pub fn disk(serial: &str) -> Result<String> {
    let attribute = if drivers().disks_by_virtio {
        modules::load("virtio_blk")?;
        "serial"
    } else {
        modules::load("nvme")?;
        require_loaded(exists(NVME), "a disk driver (CONFIG_BLK_DEV_NVME or CONFIG_VIRTIO_BLK)")?;
        "device/serial"
    };
    wait_for(&format!("the {serial} disk"), || {
        // The node is made a moment before the disk can be opened.
        names_in("/sys/block")
            .filter(|name| {
                system::read(format!("/sys/block/{name}/{attribute}")).is_ok_and(|found| found.trim() == serial)
            })
            .map(|name| format!("/dev/{name}"))
            .find(|node| File::open(node).is_ok())
    })
}

/// Gives the user's drives their names, whatever the driver calls them, and lets the cell's user have them.
pub fn name_drives(setup: &Setup) -> Result<()> {
    (0..setup.drives).map(drive_name).try_for_each(|name| {
        let node = disk(&name)?;
        system::chown(&node, setup.delegation.uid())?;
        Ok(std::os::unix::fs::symlink(node, format!("/dev/{name}"))?)
    })
}

/// Gives `/dev/kvm` to everyone.
pub fn kvm() -> Result<()> {
    ["kvm_amd", "kvm_intel"].into_iter().filter(|_| !exists(KVM)).for_each(modules::probe);
    require_loaded(
        exists(KVM),
        "KVM for this CPU (CONFIG_KVM_AMD or CONFIG_KVM_INTEL; under KVM, the host must allow nesting)",
    )?;
    Ok(fs::set_permissions(KVM, Permissions::from_mode(0o666))?)
}

pub fn mount_share(tag: &str, target: impl AsRef<Path>, writable: bool) -> Result<()> {
    let flags = if writable { MsFlags::empty() } else { MsFlags::MS_RDONLY };
    if !drivers().shares_by_9p {
        modules::load("virtiofs")?;
        return system::mount(tag, target, "virtiofs", flags, "");
    }
    ["9pnet_virtio", "9p"].into_iter().try_for_each(modules::load)?;
    let cache = if [HOST_ROOT, MODULE_SHARE].contains(&tag) { "loose" } else { "mmap" };
    system::mount(tag, target, "9p", flags, &format!("trans=virtio,version=9p2000.L,msize=512000,cache={cache}"))
}
