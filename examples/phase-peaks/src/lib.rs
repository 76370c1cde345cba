//! Measures the peak memory of each phase of a job, as a build system or a judge would.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

pub struct Meter {
    peak: File,
}

impl Meter {
    pub fn open(cgroup: &Path) -> io::Result<Meter> {
        Ok(Meter { peak: File::options().read(true).write(true).open(cgroup.join("memory.peak"))? })
    }

    /// The cgroup's highest usage while `phase` ran, in bytes.
    pub fn measure(&mut self, phase: impl FnOnce()) -> io::Result<u64> {
        self.peak.write_all(b"reset")?;
        phase();
        let mut text: [u8; 32] = [0; 32];
        let length: usize = self.peak.read_at(&mut text, 0)?;
        String::from_utf8_lossy(&text[..length]).trim().parse().map_err(io::Error::other)
    }
}
