//! Workers that outlive a probe that was killed.
//!
//! A worker asks to die with its parent, but one that is frozen before it first runs never gets to ask.
//! It has copies of the probe's descriptors, and so keeps the probe's locks.

use std::fs::File;
use std::path::Path;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getppid};

use crate::cgroup;

/// Nothing else in the probe may open this file of its workspace: any close ends a record lock.
const MARKED: &str = "cgroup.threads";

/// Two locks on one file. A fork shares the `flock`, and the record lock ends with the probe itself.
pub struct Mark {
    _file: File,
}

fn whole_file(kind: libc::c_int) -> libc::flock {
    libc::flock { l_type: kind as libc::c_short, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 }
}

impl Mark {
    pub fn set(workspace: &Path) -> std::io::Result<Mark> {
        let file = File::open(workspace.join(MARKED))?;
        fcntl(&file, FcntlArg::F_SETLK(&whole_file(libc::F_RDLCK)))?;
        file.lock()?;
        Ok(Mark { _file: file })
    }
}

/// Kills what is in another probe's workspace, if that probe is dead and its workers are not.
pub fn end(workspace: &Path) {
    let Ok(file) = File::open(workspace.join(MARKED)) else { return };
    let mut record = whole_file(libc::F_WRLCK);
    if matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock))
        && fcntl(&file, FcntlArg::F_GETLK(&mut record)).is_ok()
        && record.l_type == libc::F_UNLCK as libc::c_short
    {
        kill_below(workspace);
    }
}

/// Not through `cgroup.kill`, which old kernels lack. A process of another PID namespace is listed as 0.
fn kill_below(dir: &Path) {
    let members = cgroup::words(&dir.join("cgroup.procs"));
    for id in members.iter().filter_map(|word| word.parse().ok()).filter(|id| *id > 0) {
        let _ = kill(Pid::from_raw(id), Signal::SIGKILL);
    }
    cgroup::children(dir).iter().for_each(|child| kill_below(child));
}

/// Has this process die with `parent`, and at once if that is already dead.
pub fn die_with(parent: Pid) -> nix::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // From inside a new PID namespace, every parent is 0.
    if ![parent, Pid::from_raw(0)].contains(&getppid()) {
        // SAFETY: `_exit` has no preconditions. It skips the drops, which belong to the probe.
        unsafe { libc::_exit(1) }
    }
    Ok(())
}
