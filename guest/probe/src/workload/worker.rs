//! Inside the workload: moves usage up and down, and answers once it has come to rest.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::sys::mman::MapFlags;
use nix::sys::prctl;
use nix::unistd::Pid;
use peakrig_peaks::criteria::Scale;
use peakrig_peaks::problem::{Resource, Shortage};
use peakrig_peaks::protocol::{File, Pair, Reclaim};

use super::high::MemoryHigh;
use super::region::Region;
use super::{StepDone, WorkloadReply, WorkloadStep};
use crate::cgroup;
use crate::interrupt::wait_for;
use crate::runner::shortage_behind;

const SETTLE_LIMIT: Duration = Duration::from_secs(20);

pub fn serve(mut line: &UnixStream, probe: Pid, dir: &Path, scale: Scale, reclaim: Reclaim) -> Result<()> {
    crate::orphans::die_with(probe)?;
    let shortage = |error: anyhow::Error| Shortage::new(shortage_behind(&error), format!("{error:#}"));
    let mut worker = MemoryWorker::enter(dir, scale, reclaim).map_err(shortage);
    for order in BufReader::new(line).lines() {
        let order = serde_json::from_str(&order?)?;
        let reply: WorkloadReply = match &mut worker {
            Ok(worker) => worker
                .obey(order)
                .map_err(shortage)
                .map(|reached| StepDone { reached, self_throttled: std::mem::take(&mut worker.self_throttled) }),
            Err(shortage) => Err(shortage.clone()),
        };
        line.write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?;
    }
    Ok(())
}

struct MemoryWorker<'a> {
    dir: &'a Path,
    scale: Scale,
    reclaim: Reclaim,
    counters: Pair<Option<fs::File>>,
    held: Pair<Option<Region>>,
    spike: Option<Spike>,
    /// Since the last reply.
    self_throttled: Duration,
}

struct Spike {
    region: Region,
    file: File,
    from: u64,
    /// Held memory that was given up for a swap spike, since reclaim would have taken it too.
    put_aside: Option<u64>,
}

fn stay_on_this_cpu() -> Result<()> {
    let mut one_cpu = CpuSet::new();
    one_cpu.set(sched_getcpu()?)?;
    sched_setaffinity(Pid::from_raw(0), &one_cpu).context("keeping the workload on one CPU")
}

impl<'a> MemoryWorker<'a> {
    fn enter(dir: &'a Path, scale: Scale, reclaim: Reclaim) -> Result<Self> {
        // Huge pages and the caches of further CPUs would each coarsen every figure.
        prctl::set_thp_disable(true)?;
        stay_on_this_cpu()?;
        // If the host runs out of memory, this is the process to kill. A container may hide the file.
        let _ = cgroup::try_write(Path::new("/proc/self"), "oom_score_adj", "1000");
        let counters = cgroup::counters(dir)?;
        cgroup::write(dir, "cgroup.procs", "0")?;
        // Entering a cpuset can widen the affinity again.
        stay_on_this_cpu()?;
        Ok(MemoryWorker {
            dir,
            scale,
            reclaim,
            counters,
            held: Pair::default(),
            spike: None,
            self_throttled: Duration::ZERO,
        })
    }

    fn usage(&self, file: File) -> Result<u64> {
        self.counters[file].as_ref().and_then(cgroup::counter).with_context(|| format!("reading {}", file.usage_file()))
    }

    fn obey(&mut self, order: WorkloadStep) -> Result<bool> {
        match order {
            WorkloadStep::Hold(file, bytes) => {
                self.held[file] = Some(self.charge(file, bytes)?);
                Ok(self.usage(file)? >= bytes / 2)
            }
            WorkloadStep::Rise(file, bytes) => {
                let put_aside = self
                    .held
                    .memory
                    .take_if(|_| file == File::Swap)
                    .map(|region| region.pages as u64 * self.scale.page_size);
                let from = self.usage(file)?;
                self.spike = Some(Spike { region: self.charge(file, bytes)?, file, from, put_aside });
                Ok(true)
            }
            WorkloadStep::Fall => {
                let Spike { region, file, from, put_aside } = self.spike.take().context("no spike to end")?;
                drop(region);
                if let Some(bytes) = put_aside {
                    self.held.memory = Some(self.charge(File::Memory, bytes)?);
                }
                let has_fallen = wait_for(SETTLE_LIMIT, || Ok(self.usage(file)? < from + self.scale.gap(file)))?;
                let resource = if file == File::Swap { Resource::Swap } else { Resource::Memory };
                let waited = || format!("waited {SETTLE_LIMIT:?} for {} to fall", file.usage_file());
                ensure!(has_fallen, Shortage::new(resource, waited()));
                Ok(true)
            }
        }
    }

    fn charge(&mut self, file: File, bytes: u64) -> Result<Region> {
        let populated = || -> Result<Region> { Region::map(bytes, self.scale.page_size, MapFlags::MAP_POPULATE) };
        if file == File::Memory {
            // Reclaim during the charge would leave a peak that no step has seen.
            let swapped = || self.usage(File::Swap).unwrap_or_default();
            let (before, region) = (swapped(), populated()?);
            let is_whole = swapped() <= before + self.scale.batches(1);
            ensure!(is_whole, Shortage::new(Resource::Memory, "the kernel pushed the workload's memory out to swap"));
            return Ok(region);
        }
        let from = self.usage(File::Swap)?;
        let region = match self.reclaim {
            Reclaim::Proactive => {
                let mut region = populated()?;
                region.write(0..region.pages);
                region.page_out()?;
                region
            }
            Reclaim::Natural => self.overflow(bytes)?,
        };
        if self.usage(File::Swap)? >= from + bytes / 2 {
            self.empty_swap_cache(&region, from + bytes)?;
        }
        Ok(region)
    }

    /// Allocates past `memory.high` until `bytes` have gone to swap, or reclaim shows that it cannot.
    fn overflow(&mut self, bytes: u64) -> Result<Region> {
        let window = self.scale.reclaim_window();
        let (goal, high) = (self.usage(File::Swap)? + bytes, self.usage(File::Memory)? + window);
        let mut region = Region::map(bytes + 3 * window, self.scale.page_size, MapFlags::empty())?;
        let stride = (self.scale.batches(1) / self.scale.page_size / 2) as usize;
        let limit = MemoryHigh::open(self.dir, high)?;
        for page in (0..region.pages).step_by(stride) {
            if self.usage(File::Swap)? >= goal || !self.comes_down(&limit, high + window)? {
                break;
            }
            // One page charges a whole batch, and makes the kernel reclaim as much. If reclaim is behind already,
            // it would only be throttled.
            let throttled = limit.during(|| {
                if self.usage(File::Memory)? <= high {
                    region.write(page..page + 1);
                }
                Ok(())
            })?;
            self.self_throttled += throttled;
            region.write(page..page + stride);
        }
        region.free_present()?;
        Ok(region)
    }

    /// Whether memory is at most `most`, or gets there once the disk has caught up with reclaim.
    fn comes_down(&self, limit: &MemoryHigh, most: u64) -> Result<bool> {
        let is_down = || Ok::<_, anyhow::Error>(self.usage(File::Memory)? <= most);
        let being_written = || cgroup::keyed(&self.dir.join("memory.stat"), "swapcached").unwrap_or_default();
        wait_for(SETTLE_LIMIT, || {
            // Setting the limit again reclaims what has been written meanwhile.
            Ok(is_down()? || {
                limit.reclaim()?;
                is_down()? || being_written() <= self.scale.batches(1) / 4
            })
        })?;
        is_down()
    }

    /// A page that is still being written out counts as memory too, and would keep its swap charge
    /// after `munmap`. So the spike is not over until none is left in the swap cache.
    ///
    /// On 7.0 with zswap, reclaim has been seen to pass over a handful of pages for ever. Once the
    /// writes have had their time, a quarter of a batch may stay; the judge sees the usage either way.
    fn empty_swap_cache(&self, region: &Region, goal: u64) -> Result<()> {
        let reclaim_down_to = |allowed: u64| -> Result<bool> {
            let resident = region.resident()?;
            if resident > allowed {
                self.reclaim(resident);
            }
            Ok(resident <= allowed || region.resident()? <= allowed)
        };
        let allowed = self.scale.batches(1) / 4;
        let or_refused = || {
            let refusals = cgroup::keyed(&self.dir.join("memory.swap.events"), "fail").unwrap_or_default();
            let is_refused = refusals > 0 && self.usage(File::Swap)? + allowed < goal;
            ensure!(!is_refused, Shortage::new(Resource::Swap, "the kernel gave the workload only a part of its swap"));
            reclaim_down_to(allowed)
        };
        let is_empty =
            wait_for(Duration::from_millis(250), || reclaim_down_to(0))? || wait_for(SETTLE_LIMIT, or_refused)?;
        let waited = || format!("waited {SETTLE_LIMIT:?} for the workload's pages to be written to swap");
        ensure!(is_empty, Shortage::new(Resource::Swap, waited()));
        Ok(())
    }

    /// Asks with a swappiness of its own, since at a `vm.swappiness` of 0 reclaim passes over these
    /// pages. EAGAIN says that less was reclaimed than asked for, which the caller sees for itself.
    fn reclaim(&self, bytes: u64) {
        let ask = |request: String| cgroup::try_write(self.dir, "memory.reclaim", &request);
        if ask(format!("{bytes} swappiness=200")).is_err_and(|error| error.kind() == ErrorKind::InvalidInput) {
            let _ = ask(bytes.to_string());
        }
    }
}
