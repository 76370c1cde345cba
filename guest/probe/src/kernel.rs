//! The running kernel as a [`System`].

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use peakrig_peaks::criteria::Scale;
use peakrig_peaks::environment::SwapDevice;
use peakrig_peaks::observation::{Change, DeviceUse, SwapEvidence, Usage};
use peakrig_peaks::protocol::{Access, File, Group, Pair, Reclaim};

use crate::runner::System;
use crate::workload::{StallDeadline, Workload, WorkloadStep};
use crate::{cgroup, survey};

pub struct LiveKernel {
    parent: PathBuf,
    scale: Scale,
    reclaim: Reclaim,
    deadline: StallDeadline,
    /// Each group's open usage files.
    counters: BTreeMap<Group, Pair<Option<fs::File>>>,
    workload: Option<Workload>,
    swap_at_start: SwapState,
    evidence: Option<SwapEvidence>,
}

impl LiveKernel {
    pub fn new(workspace: &Path, scale: Scale, reclaim: Reclaim, deadline: StallDeadline) -> Result<LiveKernel> {
        let mut kernel = LiveKernel {
            parent: workspace.join("parent"),
            scale,
            reclaim,
            deadline,
            counters: BTreeMap::new(),
            workload: None,
            swap_at_start: SwapState::now(),
            evidence: None,
        };
        kernel.create(Group::Parent)?;
        cgroup::write(&kernel.parent, "cgroup.subtree_control", "+memory")?;
        Ok(kernel)
    }

    pub fn take_evidence(&mut self) -> Option<SwapEvidence> {
        self.evidence.take()
    }

    fn path(&self, group: Group) -> PathBuf {
        match group {
            Group::Parent => self.parent.clone(),
            child => self.parent.join(child.to_string()),
        }
    }

    fn order(&mut self, order: WorkloadStep) -> Result<bool> {
        self.workload.as_mut().context("no workload is running")?.order(order, &mut self.deadline)
    }
}

impl Drop for LiveKernel {
    fn drop(&mut self) {
        self.workload = None;
        // If this fails, the workspace tries again and reports it.
        let _ = cgroup::remove(&self.parent);
    }
}

impl System for LiveKernel {
    type Handle = fs::File;

    fn create(&mut self, group: Group) -> Result<()> {
        if group == Group::Work {
            // A removed cgroup's cached charges go back some time later, which would move the parent's usage
            // during the next check. Whatever stays beyond the wait, the judge sees.
            let is_drained = || self.usage(Group::Parent).memory.unwrap_or_default() <= self.scale.batches(1) / 2;
            crate::interrupt::wait_for(Duration::from_millis(500), || Ok(is_drained()))?;
        }
        let dir = self.path(group);
        fs::create_dir(&dir).with_context(|| format!("making {}", dir.display()))?;
        self.counters.insert(group, cgroup::counters(&dir)?);
        Ok(())
    }

    fn remove(&mut self, group: Group) -> Result<()> {
        if group == Group::Work {
            self.workload = None;
        }
        self.counters.remove(&group);
        cgroup::remove(&self.path(group))
    }

    fn hold(&mut self, file: File, bytes: u64) -> Result<bool> {
        self.workload = Some(Workload::start(&self.path(Group::Work), self.scale, self.reclaim)?);
        self.order(WorkloadStep::Hold(file, bytes))
    }

    fn rise(&mut self, file: File, bytes: u64) -> Result<()> {
        self.order(WorkloadStep::Rise(file, bytes))?;
        if file == File::Swap && self.evidence.is_none() {
            self.evidence = Some(SwapState::now().since(&self.swap_at_start));
        }
        Ok(())
    }

    fn fall(&mut self) -> Result<()> {
        self.order(WorkloadStep::Fall).map(drop)
    }

    fn usage(&self, group: Group) -> Usage {
        Pair::from_fn(|file| cgroup::counter(self.counters.get(&group)?[file].as_ref()?))
    }

    fn open(&mut self, group: Group, file: File, access: Access) -> io::Result<fs::File> {
        fs::File::options().read(true).write(access == Access::ReadWrite).open(self.path(group).join(file.to_string()))
    }

    fn dup(&mut self, handle: &fs::File) -> io::Result<fs::File> {
        handle.try_clone()
    }

    fn close(&mut self, _: fs::File) {}

    fn read(&mut self, handle: &fs::File) -> io::Result<String> {
        cgroup::reread(handle)
    }

    fn write(&mut self, mut handle: &fs::File, bytes: &[u8]) -> io::Result<usize> {
        handle.write(bytes)
    }

    fn write_in_fork(&mut self, mut handle: &fs::File, bytes: &[u8]) -> io::Result<usize> {
        crate::process::in_a_fork(|| handle.write_all(bytes)).map(|()| bytes.len())
    }
}

/// The system-wide counters that show where swapped pages go.
struct SwapState {
    vmstat: String,
    devices: Vec<SwapDevice>,
}

impl SwapState {
    fn now() -> SwapState {
        SwapState {
            vmstat: cgroup::text("/proc/vmstat").unwrap_or_default(),
            devices: survey::swap_devices().unwrap_or_default(),
        }
    }

    fn since(self, earlier: &SwapState) -> SwapEvidence {
        let change = |key: &str| -> Option<Change> {
            Some(Change {
                before: cgroup::value_of(&earlier.vmstat, key)?,
                after: cgroup::value_of(&self.vmstat, key)?,
            })
        };
        let usage = |device: &SwapDevice| -> Option<DeviceUse> {
            let before = earlier.devices.iter().find(|old| old.name == device.name)?.used_bytes;
            Some(DeviceUse {
                name: device.name.clone(),
                kind: device.kind.clone(),
                used_bytes: Change { before, after: device.used_bytes },
            })
        };
        SwapEvidence {
            pages_written: change("pswpout"),
            pages_compressed: change("zswpout"),
            devices: self.devices.iter().filter_map(usage).collect(),
        }
    }
}
