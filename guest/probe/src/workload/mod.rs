//! The process whose memory is measured, seen from the probe.
//!
//! It is a fork, so that the probe's own memory stays out of the measured cgroup. Between orders
//! it is blocked in `read`, which holds it still while the files are read.

mod region;
mod worker;

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, getpid};
use peakrig_report::criteria::Scale;
use peakrig_report::protocol::{File, Reclaim};
use serde::{Deserialize, Serialize};

const ORDER_LIMIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Order {
    Hold(File, u64),
    Rise(File, u64),
    Fall,
}

/// Whether usage got where it was meant to, or what went wrong.
type Reply = Result<bool, String>;

pub struct Workload {
    pid: Pid,
    line: BufReader<UnixStream>,
}

impl Workload {
    pub fn start(dir: &Path, scale: Scale, reclaim: Reclaim) -> Result<Workload> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(Duration::from_millis(100)))?;
        let probe = getpid();
        // SAFETY: the probe has one thread, so the child may do whatever the parent may.
        match unsafe { fork() }.context("forking the workload")? {
            ForkResult::Parent { child } => Ok(Workload { pid: child, line: BufReader::new(ours) }),
            ForkResult::Child => {
                drop(ours);
                let _ = std::panic::catch_unwind(|| worker::serve(&theirs, probe, dir, scale, reclaim));
                // SAFETY: `_exit` has no preconditions. It skips the drops, which belong to the parent.
                unsafe { nix::libc::_exit(1) }
            }
        }
    }

    pub fn order(&mut self, order: Order) -> Result<bool> {
        self.line.get_ref().write_all((serde_json::to_string(&order)? + "\n").as_bytes())?;
        let start = Instant::now();
        let mut reply = String::new();
        while !reply.ends_with('\n') {
            crate::interrupt::check()?;
            ensure!(start.elapsed() < ORDER_LIMIT, "the workload did not answer within {ORDER_LIMIT:?}");
            match self.line.read_line(&mut reply) {
                Ok(0) => bail!("the workload died"),
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error.into()),
                _ => {}
            }
        }
        serde_json::from_str::<Reply>(&reply)?.map_err(|error| anyhow!(error))
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        let _ = kill(self.pid, Signal::SIGKILL);
        let _ = waitpid(self.pid, None);
    }
}
