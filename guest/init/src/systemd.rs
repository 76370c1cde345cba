//! The set-ups that real systemd and systemd-nspawn make.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use peakrig_wire::axes::{Delegation, MAPPED_IDS, MAPPED_ROOT, USER};
use peakrig_wire::{INIT, Setup};

use crate::HOLD;
use crate::delegation::enable;
use crate::enter::CellEntry;
use crate::folders;
use crate::image::{IS_IMAGE, own};
use crate::system::{self, exists, wait_for};

pub const PROGRAM: &str = "/usr/lib/systemd/systemd";
/// A set-user-ID copy, since a unit runs as the cell's user and only root can show it the host's root.
const PRIVILEGED_INIT: &str = "/run/peakrig/init";
/// The controllers that systemd can delegate.
pub const MANAGED: [&str; 5] = ["cpuset", "cpu", "io", "memory", "pids"];
const NSPAWN: &str = "/usr/bin/systemd-nspawn";
const MACHINE: &str = "/var/lib/machines/box";
const UNIT: &str = "/sys/fs/cgroup/system.slice/container.service";

/// `ready.service` in `images/` makes this folder.
pub fn wait_until_ready() -> Result<()> {
    wait_for("systemd's default target", || exists("/run/ready").then_some(()))
}

pub fn set_property(unit: &str, property: &str) -> Result<()> {
    system::run(Command::new("/usr/bin/systemctl").args(["set-property", "--runtime", unit, property]))
}

/// Whether it is systemd-run that brings a command into the cell.
pub fn launches(delegation: Delegation) -> bool {
    matches!(delegation, Delegation::SystemdService | Delegation::SystemdUser)
}

pub fn prepare_launches(setup: &Setup) -> Result<()> {
    if *IS_IMAGE && setup.delegation == Delegation::SystemdUser {
        system::run(Command::new("/usr/bin/systemctl").args(["start", &format!("user@{USER}.service")]))?;
    }
    if setup.root.is_some() {
        fs::copy(own(INIT), PRIVILEGED_INIT)?;
        fs::set_permissions(PRIVILEGED_INIT, Permissions::from_mode(0o4755))?;
    }
    Ok(())
}

/// A command that runs the stored job in a unit with memory delegated, if the set-up has one.
pub fn launcher(entry: &CellEntry, job: &Path) -> Option<Command> {
    let mut command = Command::new("/usr/bin/systemd-run");
    match entry.delegation {
        Delegation::SystemdService => command.args(["--pty", "--pipe", "--wait", &format!("--uid={USER}")]),
        Delegation::SystemdUser => {
            command.args(["--user", "--scope"]).env("XDG_RUNTIME_DIR", format!("/run/user/{USER}"))
        }
        _ => return None,
    };
    let init = if entry.host_root { PRIVILEGED_INIT.into() } else { own(INIT) };
    command.args(["--quiet", "--collect", "-p", &entry.delegate]).arg(init).arg("start").arg(job);
    Some(command)
}

/// Starts a container with a sandbox's cgroup in it. Gives the container's PID 1 and that cgroup.
pub fn start_container(setup: &Setup, delegate: &str, controllers: &[&str]) -> Result<(u32, String)> {
    system::require(exists(NSPAWN), "systemd-nspawn in its image")?;
    system::make_dir(format!("{MACHINE}/usr"))?;
    for name in ["bin", "sbin", "lib", "lib64"] {
        std::os::unix::fs::symlink(format!("usr/{name}"), format!("{MACHINE}/{name}"))?;
    }
    system::chown(MACHINE, MAPPED_ROOT)?;
    let delegated = setup.delegation == Delegation::NspawnDelegated;
    let mut command = Command::new("/usr/bin/systemd-run");
    command
        .args(["--quiet", "--unit=container", "-p", "Type=notify", "-p", "StandardError=kmsg"])
        .args(delegated.then(|| format!("--property={delegate}")))
        .args([NSPAWN, "--quiet", "--keep-unit", "--register=no", "--console=passive", "--directory", MACHINE])
        .args(["--resolv-conf=off", "--timezone=off", "--link-journal=no", "--private-users-ownership=off"])
        .arg(format!("--private-users={MAPPED_ROOT}:{MAPPED_IDS}"))
        .args(["--bind-ro=/usr", "--bind-ro=/etc", "--bind-ro=/run/peakrig"])
        .args(folders::of_cell(setup).iter().map(|dir| {
            format!("--bind={}", dir.to_string_lossy().replace('\\', "\\\\").replace(':', "\\:").replace('$', "$$"))
        }))
        .arg(own(INIT))
        .arg(HOLD);
    system::run(&mut command)?;

    // From here on, this is what a sandbox runner in the container would do.
    let payload = format!("{UNIT}/payload");
    let leader: u32 = wait_for("the container's first process", || {
        system::read(format!("{payload}/cgroup.procs")).ok()?.lines().next()?.parse().ok()
    })?;
    let sandbox = format!("{payload}/sandbox");
    system::make_dir(&sandbox)?;
    system::make_dir(format!("{payload}/runner"))?;
    system::write(format!("{payload}/runner/cgroup.procs"), leader.to_string())?;
    if delegated {
        enable(UNIT, controllers)?;
        enable(&payload, controllers)?;
    }
    Ok((leader, sandbox))
}
