//! Waits for the work that the kernel does after a step has returned.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use super::Patience;
use super::verbs::{Failure, Reply, done};
use super::workers::Workers;
use crate::cgroup;

/// A grace period takes several, so a quicker look would only cost time.
const TICK: Duration = Duration::from_millis(4);

/// The verb `settle`. `top` is the check's cgroup.
pub fn settle(workers: &Workers, top: &Path) -> Reply {
    workers.states_at_rest()?;
    await_removals(top)?;
    workers.states_at_rest().and_then(|_| done())
}

/// A removed cgroup or a disabled controller goes offline after a grace period, in a work queue. So does a marker
/// that is removed now, and its end can be seen.
pub fn await_removals(top: &Path) -> Reply {
    let beside = top.with_file_name("probe");
    let stat = File::open(beside.join("cgroup.stat"))?;
    let is_gone = || {
        std::thread::sleep(TICK);
        cgroup::reread(&stat).is_ok_and(|text| cgroup::value_of(&text, "nr_dying_descendants") == Some(0))
    };
    // The first marker may overtake what another CPU has queued for the same grace period.
    for _ in 0..2 {
        fs::create_dir(beside.join("marker"))?;
        fs::remove_dir(beside.join("marker"))?;
        Patience::outlast(is_gone).then_some(()).ok_or(Failure::Silent)?;
    }
    done()
}
