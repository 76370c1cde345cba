//! Carries out a program of checks. `docs/writing-checks.md` describes the language.

mod channel;
mod executor;
pub mod explore;
mod host;
mod kworkers;
mod limits;
mod run;
mod settle;
mod verbs;
mod workers;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use peakrig_language::{Observation, Program};

use crate::{interrupt, survey};
use host::Host;

/// How long a condition or a worker is waited for.
static DEADLINE_SECONDS: AtomicU64 = AtomicU64::new(15);

/// Where a family runs, and what it may touch there.
#[derive(Debug, Default)]
pub struct Options {
    pub cgroup: Option<PathBuf>,
    /// Why `--scope` got no scope.
    pub no_scope: Option<String>,
    pub throwaway: bool,
    pub scratch: Option<PathBuf>,
    pub trace: bool,
}

pub fn observe(program: &Program, options: &Options) -> Result<Observation> {
    let mut observation = Observation::new(program.name(), survey::release());
    observation.switched_off = survey::switched_off();
    match Host::claim(&program.needs, options)? {
        Ok(host) => {
            for check in &program.checks {
                observation.traces.push(run::check(&host, check).with_context(|| format!("in {}", check.id))?);
            }
            observation.variables = host.variables.clone();
        }
        Err(obstacle) => observation.obstacle = Some(obstacle),
    }
    Ok(observation)
}

/// The time since a wait began. Most waits are short, so the pauses start small and grow.
struct Patience(Instant);

impl Patience {
    fn begin() -> Patience {
        Patience(Instant::now())
    }

    /// How long to sleep next, or `None` once the deadline has passed.
    fn pause(&self) -> Option<Duration> {
        let waited = self.0.elapsed();
        let is_in_time = waited.as_secs() < DEADLINE_SECONDS.load(Ordering::Relaxed);
        is_in_time.then(|| (waited / 4).clamp(Duration::from_micros(300), Duration::from_millis(20)))
    }

    /// Says whether the condition came in time. A signal does not end the wait.
    fn outlast(mut condition: impl FnMut() -> bool) -> bool {
        let patience = Patience::begin();
        loop {
            // Taken first, so that the last look comes after the deadline, however long the probe was held up.
            let pause = patience.pause();
            match (condition(), pause) {
                (false, Some(pause)) => std::thread::sleep(pause),
                (came, _) => return came,
            }
        }
    }

    /// As [`Self::outlast`], but a signal is an error.
    fn until(mut condition: impl FnMut() -> bool) -> Result<bool> {
        let came = Patience::outlast(|| condition() || interrupt::check().is_err());
        interrupt::check().map(|()| came)
    }
}
