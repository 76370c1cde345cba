//! On an existing host, the families leave everything as they found it, and take no limit of the host for a fault.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::Place;
use crate::support::guest::Shell;

const RIG: &str = "/sys/fs/cgroup/rig";
const CELL: &str = "/sys/fs/cgroup/rig/cell";
const FAMILIES: &str = "cgroup-core,cgroup-freezer,cgroup-kill,cgroup-pids";

/// A guest in which the cell has every controller.
fn host(place: &Place) -> Shell {
    let mut shell = Shell::in_cell(place, "--kernel 7.3");
    let hand_down = "for name in $(cat cgroup.controllers); do echo +$name > cgroup.subtree_control; done";
    shell.run(&format!("(cd /sys/fs/cgroup; {hand_down}; cd rig; {hand_down})")).exits(0);
    shell
}

/// A command that runs the probe as the only process of the cell.
fn probe(prepare: &str, arguments: &str) -> String {
    format!("sh -c 'echo $$ > {CELL}/cgroup.procs; {prepare}; exec peakrig-probe probe {arguments}'")
}

fn state(shell: &mut Shell) -> String {
    let rest = "grep cgroup /proc/mounts; cat /sys/kernel/rcu_expedited; pidof peakrig-probe";
    shell.cgroup_tree() + &shell.run(rest).stdout
}

#[test]
fn the_host_is_restored_after_success_and_after_signals() {
    let place = Place::new();
    let mut shell = host(&place);
    let before = state(&mut shell);
    shell.run(&probe(":", "--probe \"cgroup-*\"")).says("needs-throwaway");
    assert_eq!(state(&mut shell), before);

    for (signal, status) in [("INT", 130), ("TERM", 143), ("KILL", 137)] {
        shell.run(&format!("{} & pid=$!", probe(":", "--probe cgroup-freezer")));
        let frozen = format!("grep -q 'frozen 1' {CELL}/peakrig-*/parent/a/cgroup.events");
        shell.run(&format!("until {frozen}; do :; done 2>/dev/null; kill -{signal} $pid; wait $pid")).exits(status);
        if signal == "KILL" {
            shell.run(&format!("peakrig-probe probe --probe cgroup-kill --check empty --cgroup {CELL}")).exits(0);
        }
        assert_eq!(state(&mut shell), before, "{signal}");
    }
}

#[test]
fn a_worker_that_never_ran_is_cleared_up_once_its_probe_is_dead() {
    let place = Place::new();
    let mut shell = host(&place);
    let before = state(&mut shell);
    let steps = ["mkdir a", "write a/cgroup.freeze 1", "spawn p", "p: spawn q in a", "until has-run q => yes"];
    let steps = steps.join("' '  ");
    shell.run(&format!("printf '%s\\n' 'section Any' '# It waits.' 'check stuck' '  {steps}' > /tmp/stuck"));
    shell.run(&format!("{} & first=$!", probe(":", "--probe cgroup-freezer --file /tmp/stuck")));
    let worker = format!("grep . {CELL}/peakrig-*/parent/a/cgroup.procs");
    shell.run(&format!("until {worker}; do :; done 2>/dev/null; kill -STOP $first")).exits(0);

    let next = format!("peakrig-probe probe --probe cgroup-kill --check empty --cgroup {CELL}");
    shell.run(&format!("timeout 3 {next}; {worker}")).exits(0);
    shell.run("kill -KILL $first; wait $first").exits(137);
    shell.run(&worker).exits(0);
    shell.run(&next).exits(0);
    assert_eq!(state(&mut shell), before);
}

/// The checks that fail or are undecided, and how many things were put down to a limit of the host.
fn outcomes(reports: &str) -> (BTreeSet<String>, usize) {
    let mut bad = BTreeSet::new();
    assert_eq!(reports.lines().count(), FAMILIES.split(',').count(), "{reports}");
    for report in reports.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        for check in report["checks"].as_array().unwrap() {
            let undecided = matches!(check["reason"]["code"].as_str(), Some("set-up-refused" | "precondition-missed"));
            if undecided || check["outcome"] == "fail" {
                bad.insert(format!("{} {}", report["family"], check["id"]));
            }
        }
    }
    (bad, reports.matches("\"host-limit\"").count())
}

#[test]
fn a_tight_limit_gives_null_and_never_fail() {
    let place = Place::new();
    let mut shell = host(&place);
    let arguments = format!("--probe {FAMILIES} --json");
    let (kernel_bugs, limited) = outcomes(&shell.run(&probe(":", &arguments)).stdout);
    assert_eq!(limited, 0);

    let before = state(&mut shell);
    let files = [("pids.max", "3"), ("memory.max", "6M"), ("cgroup.max.depth", "4"), ("cgroup.max.descendants", "7")];
    let limits =
        files.map(|(file, tight)| (format!("echo {tight} > {RIG}/{file}"), format!("echo max > {RIG}/{file}")));
    for (tighten, loosen) in limits.into_iter().chain([("ulimit -n 12".to_owned(), ":".to_owned())]) {
        let (bad, limited) = outcomes(&shell.run(&probe(&tighten, &arguments)).stdout);
        assert!(bad.is_subset(&kernel_bugs) && limited > 0, "{tighten}: {bad:?}");
        shell.run(&loosen).exits(0);
        assert_eq!(state(&mut shell), before, "{tighten}");
    }
}
