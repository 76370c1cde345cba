//! QEMU's user networking. Its addresses are fixed, so no DHCP is needed.

use std::process::Command;

use anyhow::Result;
use peakrig_wire::{GATEWAY, NAME_SERVER};

use crate::devices::names_in;
use crate::image::{IS_IMAGE, own};
use crate::system::{self, exists, require_loaded, wait_for};

/// The path and the text of the resolver's configuration.
pub fn resolver() -> (&'static str, String) {
    ("/etc/resolv.conf", format!("nameserver {NAME_SERVER}\n"))
}

pub fn configure() -> Result<()> {
    const DRIVER: &str = "/sys/bus/virtio/drivers/virtio_net";
    if !exists(DRIVER) {
        crate::modules::probe("virtio_net");
    }
    require_loaded(exists(DRIVER), "the virtio network driver (CONFIG_VIRTIO_NET)")?;
    if *IS_IMAGE {
        // Its udev, if it has one, renames the device. Its resolver's file may be a link to that of a service.
        let _ = Command::new("udevadm").arg("settle").output();
        let _ = std::fs::remove_file(resolver().0);
    }
    let name = wait_for("the network device", || {
        names_in("/sys/class/net").find(|name| exists(format!("/sys/class/net/{name}/device")))
    })?;
    for words in [
        &["address", "add", "10.0.2.15/24", "dev", &name][..],
        &["link", "set", &name, "up"],
        &["route", "add", "default", "via", &GATEWAY.to_string()],
    ] {
        system::run(Command::new(own("/usr/bin/ip")).args(words))?;
    }
    let (path, text) = resolver();
    system::write(path, text)
}
