//! Notices when the host keeps QEMU off its CPUs. The guest's clock runs on, so its watchdogs blame its kernel.

use std::fs;
use std::time::{Duration, Instant};

use nix::unistd::Pid;

/// How often QEMU's threads are looked at.
pub const INTERVAL: Duration = Duration::from_secs(1);
/// By default the kernel's most impatient watchdog, that of calls between CPUs, waits this long.
const LONG_ENOUGH: Duration = Duration::from_secs(5);
/// A QEMU is hungry while it waits for a CPU this many times as long as it has one.
const WAITS_PER_RUN: u32 = 9;

/// How long threads have run, and have waited in a run queue.
#[derive(Clone, Copy, Default)]
struct SchedStat {
    ran: Duration,
    waited: Duration,
}

pub struct Starvation {
    looked: Instant,
    before: SchedStat,
    /// For how much of the time since then QEMU was stopped, or may have been.
    stopped: Duration,
    /// For how long it has been hungry without a break.
    hungry: Duration,
}

impl SchedStat {
    fn of(process: Pid) -> SchedStat {
        let threads = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
        let texts = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        texts.fold(SchedStat::default(), |sum, text| {
            let time =
                |field| Duration::from_nanos(text.split(' ').nth(field).and_then(|it| it.parse().ok()).unwrap_or(0));
            SchedStat { ran: sum.ran + time(0), waited: sum.waited + time(1) }
        })
    }
}

impl Starvation {
    pub fn new() -> Starvation {
        Starvation {
            looked: Instant::now(),
            before: SchedStat::default(),
            stopped: Duration::ZERO,
            hungry: Duration::ZERO,
        }
    }

    /// Takes in how long QEMU was `stopped` since the last call, and says whether it is starved by now.
    pub fn look(&mut self, qemu: Pid, stopped: Duration) -> bool {
        self.stopped += stopped;
        let elapsed = self.looked.elapsed();
        if elapsed < INTERVAL {
            return false;
        }
        self.looked += elapsed;
        self.add(elapsed, SchedStat::of(qemu))
    }

    fn add(&mut self, elapsed: Duration, now: SchedStat) -> bool {
        let before = std::mem::replace(&mut self.before, now);
        let ran = now.ran.saturating_sub(before.ran);
        let waited = now.waited.saturating_sub(before.waited) + std::mem::take(&mut self.stopped);
        let is_hungry = waited > elapsed / 2 && waited > ran * WAITS_PER_RUN;
        // The kernel adds a wait only when it is over, so one look can find that of several.
        self.hungry = if is_hungry { self.hungry + elapsed } else { Duration::ZERO };
        self.hungry >= LONG_ENOUGH || (is_hungry && waited >= LONG_ENOUGH)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each second, the milliseconds run and waited.
    fn is_starved(seconds: &[(u64, u64)]) -> bool {
        let (mut starvation, mut sum) = (Starvation::new(), SchedStat::default());
        seconds.iter().any(|(ran, waited)| {
            sum.ran += Duration::from_millis(*ran);
            sum.waited += Duration::from_millis(*waited);
            starvation.add(INTERVAL, sum)
        })
    }

    #[test]
    fn a_guest_is_starved_by_seconds_in_a_row_with_next_to_no_cpu() {
        assert!(is_starved(&[(15, 985); 5]));
        assert!(is_starved(&[(0, 0), (0, 0), (0, 0), (0, 0), (0, 0), (4, 5900)]));
        assert!(!is_starved(&[[(15, 985); 4], [(900, 100); 4], [(15, 985); 4]].concat()));
    }

    #[test]
    fn neither_an_idle_guest_nor_one_that_shares_a_core_is_starved() {
        assert!(!is_starved(&[(1, 40); 600]));
        assert!(!is_starved(&[(250, 750); 600]));
    }
}
