//! The agent in a disk image, where it is one of systemd's services.
//!
//! The rig's own root is unpacked beside the image's, so that busybox and dropbear need nothing of the image.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use nix::mount::MsFlags;
use nix::sched::{CloneFlags, setns};
use peakrig_wire::axes::USER;
use peakrig_wire::{INIT, OWN_ROOT};

use crate::folders::HOME;
use crate::system::{self, below, exists};

/// At the top of [`OWN_ROOT`], so only dropbear's children see it here.
const MARK: &str = "/peakrig.own-root";

pub static IS_IMAGE: LazyLock<bool> = LazyLock::new(|| exists(OWN_ROOT));

/// Where a file of the rig's own root is.
pub fn own(path: impl AsRef<Path>) -> PathBuf {
    below(if *IS_IMAGE { OWN_ROOT } else { "/" }, path)
}

/// Gives the image what any other guest has from its boot.
pub fn prepare() -> Result<()> {
    system::make_dir("/run/peakrig/bin")?;
    system::mount("tmpfs", HOME, "tmpfs", MsFlags::empty(), "mode=755")?;
    ["/proc", "/dev"].into_iter().try_for_each(|dir| system::bind(dir, own(dir)))?;
    system::bind(own("/usr/lib"), "/run/peakrig/lib")?;
    system::write(own(MARK), "")?;
    // Root's login too has to leave this root.
    system::write(own("/etc/passwd"), system::read(own("/etc/passwd"))?.replacen("/bin/sh", INIT, 1))?;
    // As `oops=panic panic=-1` does elsewhere.
    system::write("/proc/sys/kernel/panic_on_oops", "1")?;
    system::write("/proc/sys/kernel/panic", "-1")
}

/// Waits for the end of the boot, whether or not some unit has failed.
pub fn wait_until_ready() -> Result<()> {
    Command::new("systemctl").args(["is-system-running", "--wait"]).output().context("starting systemctl")?;
    // The clock of a restored guest jumps, and they would all fire in the middle of a measurement.
    system::run(Command::new("systemctl").args(["stop", "*.timer"]))
}

/// Has the image know the cell's user, as systemd wants.
pub fn add_user() -> Result<()> {
    let users = system::read("/etc/passwd")?;
    if users.lines().all(|line| line.split(':').nth(2) != Some(&USER.to_string())) {
        system::write("/etc/passwd", format!("{users}peakrig:*:{USER}:{USER}::{HOME}:/bin/sh\n"))?;
    }
    Ok(())
}

/// Takes an SSH login from the rig's own root to the image's, and says whether this was one.
pub fn leave_own_root() -> Result<bool> {
    if !exists(MARK) {
        return Ok(false);
    }
    setns(File::open("/proc/1/ns/mnt")?, CloneFlags::CLONE_NEWNS).context("entering the image's root")?;
    Ok(true)
}

/// Root's own login, outside the cell.
pub fn root_shell(argv: &[OsString]) -> Result<u8> {
    std::env::set_current_dir(fs::canonicalize("/root").unwrap_or("/".into()))?;
    let path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:/run/peakrig/bin";
    Err(Command::new(&argv[0]).args(&argv[1..]).envs([("PATH", path), ("SHELL", "/bin/sh")]).exec())
        .context("starting root's shell")
}
