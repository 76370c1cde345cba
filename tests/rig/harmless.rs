//! On an existing host, the probe leaves everything as it found it.

use crate::support::guest::{Kept, Shell};
use crate::support::{PEAKRIG, Place, codes};

const CELL: &str = "/sys/fs/cgroup/rig/cell";

/// Starts a probe as the only process of a cgroup, and signals it while its workload runs.
fn interrupt(shell: &mut Shell, signal: &str) -> Option<i32> {
    shell.run(&format!("sh -c 'echo $$ > {CELL}/cgroup.procs; exec peakrig-probe probe' & pid=$!"));
    shell.run(&format!("until grep -q . {CELL}/peakrig-*/parent/work/cgroup.procs; do :; done 2>/dev/null; kill -{signal} $pid; wait $pid")).code
}

#[test]
fn the_tree_is_restored_after_success_and_after_signals() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    let before = shell.cgroup_tree();
    shell.run(&format!("sh -c 'echo $$ > {CELL}/cgroup.procs; exec peakrig-probe probe'")).exits(0);
    assert_eq!(shell.cgroup_tree(), before);
    shell.run("peakrig-probe surface").exits(0);
    assert_eq!(shell.cgroup_tree(), before);
    for (signal, status) in [("INT", 130), ("TERM", 143)] {
        assert_eq!(interrupt(&mut shell, signal), Some(status));
        assert_eq!(shell.cgroup_tree(), before, "{signal}");
    }

    assert_eq!(interrupt(&mut shell, "KILL"), Some(137));
    assert_ne!(shell.cgroup_tree(), before);
    shell.run(&format!("peakrig-probe doctor --cgroup {CELL}")).exits(0);
    assert_eq!(shell.cgroup_tree(), before);
}

#[test]
fn probes_at_once_do_not_disturb_each_other() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    let before = shell.cgroup_tree();
    let three = format!(
        "peakrig-probe probe --cgroup {CELL} & a=$!; peakrig-probe probe --cgroup {CELL} & b=$!; peakrig-probe probe && wait $a && wait $b"
    );
    assert_eq!(shell.run(&three).exits(0).stdout.matches("verdict: pass (deviation: peer-reset)").count(), 3);
    assert_eq!(shell.cgroup_tree(), before);
}

#[test]
fn local_probes_the_host_that_it_runs_on() {
    let inside = |command: &str| {
        Place::new().run(&format!("exec --kernel 6.12 --delegation user --host-root --copy-in '{PEAKRIG}:/run/rig' --workdir / -- /run/rig {command}"))
    };
    inside("probe --local").exits(0).says("uid 1000").says("verdict: pass");
    inside("doctor").exits(0).says("This host qualifies");
    inside("doctor --cgroup /etc").exits(2).says("--cgroup /etc is not a folder of a cgroup2 mount");
}

#[test]
fn ssh_copies_the_probe_runs_it_and_removes_it() {
    let place = Place::new();
    let guest = Kept::up(&place, "--kernel 6.12 --delegation user");
    let mut outside = guest.outside();
    outside.run("rm /run/peakrig/bin/peakrig-probe").exits(0);
    let before = outside.cgroup_tree();
    let report = place.run(&format!("probe --json --ssh {}", guest.name)).exits(0).json();
    assert_eq!(report["environment"]["uid"], 1000);
    let diagnosis = place.run(&format!("doctor --json --ssh {} --cgroup /sys/fs/cgroup", guest.name)).exits(3).json();
    assert_eq!(codes(&diagnosis), ["cgroup-not-writable"]);
    assert_eq!(outside.run("find /tmp /work -mindepth 1").exits(0).stdout, "");
    assert_eq!(outside.cgroup_tree(), before);
}
