//! QEMU's user networking. Its addresses are fixed, so no DHCP is needed.

use std::process::Command;

use anyhow::Result;

use crate::devices::names_in;
use crate::system::{self, exists, require_loaded, wait_for};

pub const RESOLVER: (&str, &str) = ("/etc/resolv.conf", "nameserver 10.0.2.3\n");

pub fn configure() -> Result<()> {
    const DRIVER: &str = "/sys/bus/virtio/drivers/virtio_net";
    if !exists(DRIVER) {
        crate::modules::probe("virtio_net");
    }
    require_loaded(exists(DRIVER), "the virtio network driver (CONFIG_VIRTIO_NET)")?;
    let name = wait_for("the network device", || {
        names_in("/sys/class/net").find(|name| exists(format!("/sys/class/net/{name}/device")))
    })?;
    for words in [
        &["address", "add", "10.0.2.15/24", "dev", &name][..],
        &["link", "set", &name, "up"],
        &["route", "add", "default", "via", "10.0.2.2"],
    ] {
        system::run(Command::new("/usr/bin/ip").args(words))?;
    }
    system::write(RESOLVER.0, RESOLVER.1)
}
