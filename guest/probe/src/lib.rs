//! The probe: finds out what kind of host it is on, and carries out the checks there.
//!
//! It observes and is never told what to expect; `peakrig_report` decides.

mod cgroup;
pub mod cli;
pub mod families;
mod interrupt;
mod kernel;
pub mod runner;
mod surface;
mod survey;
mod workload;
mod workspace;

use std::path::Path;

use anyhow::Result;
use peakrig_report::Observation;
use peakrig_report::environment::Environment;
use peakrig_report::observation::Change;
use peakrig_report::protocol::{File, Reclaim};

use kernel::Kernel;

/// Surveys the host, and measures whatever can be measured on it.
fn observe(given: Option<&Path>, reclaim: Reclaim) -> Result<Observation> {
    let (environment, workspace) = survey::own(given)?;
    let mut observation =
        Observation { environment: Environment { reclaim: Some(reclaim), ..environment }, ..Observation::default() };
    let (Some(workspace), Some(scale)) = (workspace, observation.environment.scale()) else {
        return Ok(observation);
    };
    cgroup::write(workspace.dir(), "memory.max", &scale.memory_bound().to_string())?;
    let oom_kills = || -> Option<u64> { cgroup::keyed(&workspace.dir().join("memory.events"), "oom_kill") };
    let before = oom_kills();
    for file in File::BOTH {
        if observation.environment.can_measure(file) {
            let mut kernel = Kernel::new(workspace.dir(), scale, reclaim)?;
            runner::run(&mut kernel, file, &mut observation);
            interrupt::check()?;
            if file == File::Swap {
                observation.swap_evidence = kernel.take_evidence();
            }
        }
    }
    observation.oom_kills = before.zip(oom_kills()).map(|(before, after)| Change { before, after });
    Ok(observation)
}
