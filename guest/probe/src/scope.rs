//! `--scope`: starting again in a systemd scope with memory delegated.

use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::SystemTime;

use nix::unistd::geteuid;

use crate::{interrupt, process};

const RUNTIME_DIR: &str = "XDG_RUNTIME_DIR";

/// Whether `systemd-run` finds this user's service manager. After `su`, the environment names none, or another user's.
pub fn is_bus_named() -> bool {
    let is_ours = |dir| std::fs::metadata(dir).is_ok_and(|found| found.uid() == geteuid().as_raw());
    geteuid().is_root() || std::env::var_os(RUNTIME_DIR).is_some_and(is_ours)
}

fn systemd_run(controllers: &str) -> Command {
    let mut command = Command::new("systemd-run");
    if !is_bus_named() {
        command.env(RUNTIME_DIR, format!("/run/user/{}", geteuid())).env_remove("DBUS_SESSION_BUS_ADDRESS");
    }
    command.args((!geteuid().is_root()).then_some("--user"));
    // The default name is made from the pid, and is taken if `systemd-run` started this process too.
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    command.arg(format!("--unit=peakrig-probe-{}-{}", std::process::id(), time.as_micros()));
    command.args(["--quiet", "--collect", "--scope", "-p", &format!("Delegate={controllers}"), "--"]);
    command
}

/// Starts again in a scope that has these controllers. Returns only if there is none to be had.
pub fn restart(controllers: &str) -> std::io::Error {
    // Once `systemd-run` has taken this process's place, its failure would look like the verdict `fail`.
    let mut trial = systemd_run(controllers);
    trial.args(["/bin/sh", "-c", ":"]);
    let ready = process::output(trial).and_then(|_| interrupt::check().map_err(std::io::Error::other));
    match ready.and_then(|()| std::env::current_exe()) {
        Ok(program) => systemd_run(controllers)
            .arg(program)
            .args(std::env::args_os().skip(1).filter(|word| word != "--scope"))
            .exec(),
        Err(error) => error,
    }
}
