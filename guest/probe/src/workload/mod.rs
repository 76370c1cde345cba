//! The process whose memory is measured, seen from the probe.
//!
//! It is a fork, so that the probe's own memory stays out of the measured cgroup. Between orders
//! it is blocked in `read`, which holds it still while the files are read.

mod high;
mod region;
mod worker;

use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use nix::time::ClockId;
use nix::unistd::getpid;
use peakrig_peaks::criteria::Scale;
use peakrig_peaks::problem::{Resource, Shortage};
use peakrig_peaks::protocol::{File, Reclaim};
use serde::{Deserialize, Serialize};

use crate::cgroup;
use crate::process::Fork;

const STEP_LIMIT: Duration = Duration::from_secs(60);
const STALL_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum WorkloadStep {
    Hold(File, u64),
    Rise(File, u64),
    Fall,
}

#[derive(Serialize, Deserialize)]
struct StepDone {
    /// Whether usage got where it was meant to.
    reached: bool,
    /// How long the workload's own `memory.high` held it up, which is none of the host's doing.
    self_throttled: Duration,
}

type WorkloadReply = Result<StepDone, Shortage>;

/// The deadline of a whole run. It counts only the time in which neither the probe nor the workload
/// had a CPU, so it ends a run that the host throttles, and not one on a slow processor.
#[derive(Clone)]
pub struct StallDeadline {
    start: Instant,
    workspace: PathBuf,
    self_throttled: Duration,
}

impl StallDeadline {
    pub fn new(workspace: &Path) -> StallDeadline {
        StallDeadline { start: Instant::now(), workspace: workspace.to_owned(), self_throttled: Duration::ZERO }
    }

    fn has_run_out(&self) -> bool {
        let ran = || {
            let workload = cgroup::keyed(&self.workspace.join("cpu.stat"), "usage_usec").unwrap_or_default();
            let probe = ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map(Duration::from).unwrap_or_default();
            Duration::from_micros(workload) + probe
        };
        let elapsed = self.start.elapsed().saturating_sub(self.self_throttled);
        elapsed > STALL_LIMIT && elapsed > STALL_LIMIT + ran()
    }
}

pub struct Workload(Fork);

impl Workload {
    pub fn start(dir: &Path, scale: Scale, reclaim: Reclaim) -> Result<Workload> {
        let probe = getpid();
        let fork = Fork::start(|line| worker::serve(line, probe, dir, scale, reclaim).map_or(1, |()| 0));
        let fork = fork.map_err(|error| {
            let resource = Resource::behind(&cgroup::errno(&error), true).unwrap_or(Resource::Unknown);
            Shortage::new(resource, format!("forking the workload: {error}"))
        })?;
        fork.line.set_read_timeout(Some(Duration::from_millis(100)))?;
        Ok(Workload(fork))
    }

    pub fn order(&mut self, order: WorkloadStep, deadline: &mut StallDeadline) -> Result<bool> {
        let mut line = &self.0.line;
        line.write_all((serde_json::to_string(&order)? + "\n").as_bytes())?;
        let start = Instant::now();
        let (mut reply, mut buffer) = (Vec::new(), [0; 512]);
        while !reply.ends_with(b"\n") {
            crate::interrupt::check()?;
            let late = |what| Shortage::new(Resource::Time, what);
            ensure!(start.elapsed() < STEP_LIMIT, late(format!("the workload did not answer within {STEP_LIMIT:?}")));
            ensure!(
                !deadline.has_run_out(),
                late(format!("the workload was kept from running for {STALL_LIMIT:?} in all"))
            );
            match line.read(&mut buffer) {
                Ok(0) => bail!("the workload died"),
                Ok(length) => reply.extend(&buffer[..length]),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let done = serde_json::from_slice::<WorkloadReply>(&reply)??;
        deadline.self_throttled += done.self_throttled;
        Ok(done.reached)
    }
}
