//! From the kernel's hand-over to a bare guest.

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::mount::MsFlags;
use nix::sys::wait::wait;
use nix::unistd::{ForkResult, fork};

use crate::system::{self, exists};
use crate::systemd;

/// File system, mount point and options.
const MOUNTS: [(&str, &str, &str); 9] = [
    ("proc", "/proc", ""),
    ("sysfs", "/sys", ""),
    ("devtmpfs", "/dev", ""),
    ("devpts", "/dev/pts", "ptmxmode=666"),
    ("tmpfs", "/dev/shm", ""),
    ("tmpfs", "/run", "mode=755"),
    ("tmpfs", "/tmp", ""),
    // The initial root has no size limit, so filling it would use up all memory.
    ("tmpfs", "/var/tmp", "size=25%"),
    ("tmpfs", "/work", "mode=755"),
];

/// File systems that a kernel need not have, and their mount points.
const OPTIONAL_MOUNTS: [(&str, &str); 4] = [
    ("debugfs", "/sys/kernel/debug"),
    ("tracefs", "/sys/kernel/tracing"),
    ("securityfs", "/sys/kernel/security"),
    ("bpf", "/sys/fs/bpf"),
];

pub fn run(start: fn() -> Result<Infallible>) -> ! {
    let Err(error) = start();
    eprintln!("{} {error:#}", peakrig_wire::FATAL);
    // If PID 1 ended, the panic would bury the message.
    loop {
        std::thread::park();
    }
}

pub fn start_in_image() -> Result<Infallible> {
    crate::image::prepare()?;
    crate::agent::serve()
}

/// The agent is a child, so that PID 1 is free to reap orphans or to become systemd.
pub fn start() -> Result<Infallible> {
    // pivot_root, which container managers call, refuses the initial root.
    system::bind("/", "/run")?;
    system::switch_root("/run")?;
    for (filesystem, target, options) in MOUNTS {
        system::mount(filesystem, target, filesystem, MsFlags::empty(), options)?;
    }
    for (filesystem, target) in OPTIONAL_MOUNTS {
        // Its folder may be missing, or the command line may have turned it off.
        let _ = system::mount(filesystem, target, filesystem, MsFlags::empty(), "");
    }
    for (target, name) in [("", "fd"), ("/0", "stdin"), ("/1", "stdout"), ("/2", "stderr")] {
        std::os::unix::fs::symlink(format!("/proc/self/fd{target}"), format!("/dev/{name}"))?;
    }
    system::make_dir("/run/peakrig/bin")?;
    nix::unistd::sethostname("peakrig")?;
    // SAFETY: no thread has been started yet.
    match unsafe { fork() }? {
        ForkResult::Child => crate::agent::serve(),
        ForkResult::Parent { .. } if exists(systemd::PROGRAM) => {
            Err(Command::new(systemd::PROGRAM).exec()).context("starting systemd")
        }
        ForkResult::Parent { child } => loop {
            ensure!(wait()?.pid() != Some(child), "the agent has died");
        },
    }
}
