//! The `memory.high` that the workload sets on itself for natural reclaim.
//!
//! Above it, a charge that reclaim cannot make up for sleeps for up to 2 s. That can be every page: a charge of
//! another cgroup on the same CPU takes the workload's cached batch away. So the limit is in force for one
//! allocation at a time.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

pub struct MemoryHigh {
    /// It stays open, since opening a file is a charge too.
    file: fs::File,
    bytes: String,
}

impl MemoryHigh {
    pub fn open(dir: &Path, bytes: u64) -> Result<MemoryHigh> {
        let file = fs::File::options().write(true).open(dir.join("memory.high")).context("opening memory.high")?;
        Ok(MemoryHigh { file, bytes: bytes.to_string() })
    }

    /// Sets the limit, which reclaims what is above it and throttles nobody. Then calls `allocate`, lifts the limit,
    /// and gives the time that `allocate` took.
    pub fn during(&self, allocate: impl FnOnce() -> Result<()>) -> Result<Duration> {
        (&self.file).write_all(self.bytes.as_bytes()).context("setting memory.high")?;
        let start = Instant::now();
        let allocated = allocate().map(|()| start.elapsed());
        (&self.file).write_all(b"max").context("lifting memory.high")?;
        allocated
    }

    pub fn reclaim(&self) -> Result<()> {
        self.during(|| Ok(())).map(drop)
    }
}
