//! Spare workers for the kernel, so that it starts none while a partition changes.
//!
//! A worker that is born just then may lose its binding to its CPU, and the kernel later warns. The race is the
//! kernel's (`docs/findings.md`). It starts a worker only when a CPU has no idle one, and keeps idle ones for
//! five minutes. An asynchronous fsync occupies a worker of the caller's CPU until the disk is done.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;

use anyhow::Result;
use nix::errno::Errno;
use nix::libc;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::cgroup;

/// Twice as many as the removal of cgroups has been seen to keep busy.
const WANTED: usize = 10;
const AT_ONCE: usize = 2 * WANTED;
const ROUNDS: usize = 20;

/// Counts a CPU's workers of normal priority, whose names are like `kworker/2:1-events`.
fn count(cpu: usize) -> usize {
    let prefix = format!("kworker/{cpu}:");
    let names = cgroup::children(Path::new("/proc")).into_iter().filter_map(|dir| cgroup::text(dir.join("comm")));
    names.filter_map(|name| name.strip_prefix(&prefix)?.split(['-', '+']).next()?.parse::<u32>().ok()).count()
}

/// Dirties a file, and has it synced many times at once.
fn occupy(mut file: &File, context: libc::c_ulong) -> Result<()> {
    const FSYNC: u64 = 2;
    file.write_all(&vec![1; 2 << 20])?;
    // `struct iocb`, of which only the operation and the descriptor are set.
    let mut request = [0_u64; 8];
    request[2] = FSYNC | (file.as_raw_fd() as u64) << 32;
    let (requests, mut events) = ([request.as_ptr(); AT_ONCE], [[0_u64; 4]; AT_ONCE]);
    // SAFETY: the kernel copies the requests, and writes at most as many events as there is room for.
    Errno::result(unsafe {
        let taken = Errno::result(libc::syscall(libc::SYS_io_submit, context, AT_ONCE, requests.as_ptr()))?;
        libc::syscall(libc::SYS_io_getevents, context, taken, AT_ONCE, events.as_mut_ptr(), 0_usize)
    })?;
    Ok(())
}

/// Makes the spares, with a file at `path` on a disk. A kernel without asynchronous I/O goes without them.
pub fn make_spares(cpus: &[usize], path: &Path) -> Result<()> {
    let mut context: libc::c_ulong = 0;
    // SAFETY: the kernel writes one word.
    match Errno::result(unsafe { libc::syscall(libc::SYS_io_setup, AT_ONCE, &raw mut context) }) {
        Err(Errno::ENOSYS) => return Ok(()),
        made => made?,
    };
    let (own, file) = (Pid::from_raw(0), File::create(path)?);
    fs::remove_file(path)?;
    let allowed = sched_getaffinity(own)?;
    for cpu in cpus {
        let mut only = CpuSet::new();
        only.set(*cpu)?;
        sched_setaffinity(own, &only)?;
        (0..ROUNDS).take_while(|_| count(*cpu) < WANTED).try_for_each(|_| occupy(&file, context))?;
    }
    // SAFETY: the context has no request left, and is not used again.
    Errno::result(unsafe { libc::syscall(libc::SYS_io_destroy, context) })?;
    Ok(sched_setaffinity(own, &allowed)?)
}
