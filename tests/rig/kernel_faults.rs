//! The one rule for kernel faults, and what is kept of a probe that did not end well.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use peakrig::{ErrorKind, GuestBuilder, Swap};
use serde_json::json;

use crate::support::{Outcome, Place, eventually};

/// RCU refuses this value with a `WARN_ON`, and goes on.
const WARNS: &str = "rcutree.rcu_fanout_leaf=1";
const SIGNATURE: &str = "warning in kernel/rcu/tree.c rcu_init_geometry";

fn project(kernel: &str, probe: &str) -> Place {
    Place::with_matrix(&format!(
        "kernels: {{k: {kernel}}}\nprofiles: {{default: {{swap: none, probes: mine}}}}\nprobes:\n  mine: {probe}\n"
    ))
}

#[test]
fn a_warning_while_booting_is_a_fault_until_it_is_known() {
    let place = project(&format!("{{source: 'debian:6.12', append: {WARNS}}}"), "{command: 'true'}");
    let advice = format!("known_faults: [\"{SIGNATURE}\"]");
    for flags in ["--cold", "", ""] {
        let record = &place.run(&format!("run --bless --json {flags}")).exits(1).json()["cells"][0];
        assert_eq!(json!([record["status"], record["signatures"]]), json!(["kernel-fault", [SIGNATURE]]));
        assert!(record["message"].as_str().unwrap().ends_with(&advice));
    }
    assert!(place.list("snapshots").is_empty());
    place.run("exec --swap none -- true").exits(123).says(SIGNATURE);
    place.run("probe --swap none --probe mine").exits(1).says(SIGNATURE);
    place.run("exec --swap none --known-fault 'warning in mm/*' -- true").exits(123);
    let listed = format!("known fault: {SIGNATURE}");
    place.run("exec --swap none --known-fault 'warning in kernel/rcu/*' -- true").exits(0).says(&listed);

    place.write("matrix.yaml", place.read("matrix.yaml").replace(WARNS, &format!("{WARNS}, {advice}")));
    place.run("run --bless --out out").exits(0).says(&listed);
    assert!(place.read("out/summary.md").contains("known fault"));
    place.run("exec --swap none --known-fault '*' -- sh -c 'echo c > /proc/sysrq-trigger'").exits(123);
    place.run("exec --known-fault '[' -- true").exits(2).says("unclosed character class");

    let builder = GuestBuilder::new("debian:6.12").swap(Swap::None).append(WARNS);
    assert_eq!(builder.clone().start().unwrap_err().kind(), ErrorKind::KernelFault);
    let log = builder.known_fault(SIGNATURE).start().unwrap().kernel_log().unwrap();
    assert_eq!(log.faults[0].signature, SIGNATURE);
}

#[test]
fn a_checker_that_is_off_is_named() {
    let says =
        "echo Lock dependency validator: > /dev/kmsg; echo WARNING: possible recursive locking detected > /dev/kmsg";
    let place = project("{source: 'debian:6.12', known_faults: 'lock-misuse*'}", &format!("{{command: '{says}'}}"));
    place.run("run --bless").exits(0).says("On k, lockdep turned itself off");
}

#[test]
fn a_suite_keeps_its_finished_tests_when_the_kernel_panics() {
    let script = "echo 1..3; echo ok 1 a; echo not ok 2 b; sleep 1; echo c > /proc/sysrq-trigger";
    let place = project("debian:6.12", &format!("{{command: '{script}', tests: tap}}"));
    let record = &place.run("run --bless --json --out out").exits(1).json()["cells"][0];
    assert_eq!(json!([record["status"], record["outcome"]]), json!(["kernel-fault", "kernel-fault"]));
    assert_eq!(record["report"]["stdout"], "1..3\nok 1 a\nnot ok 2 b\n");
    assert!(place.read("out/junit.xml").contains("sysrq_handle_crash"));
    assert!(place.list("snapshots").is_empty());
}

#[test]
fn a_probe_that_hangs_leaves_the_blocked_tasks_stacks() {
    let probe = "{command: 'fsfreeze --freeze /scratch; touch /scratch/f', disk: true, timeout: 5s}";
    let place = project("debian:6.12", probe);
    assert_eq!(place.run("run --json --out out").exits(1).json()["cells"][0]["outcome"], "timed-out");
    assert!(place.read("out/cells/mine@k@none@root@proactive/kernel.log").contains("mnt_want_write"));
}

#[test]
fn a_pause_of_the_host_is_never_the_probes_time() {
    let place = Place::new();
    // The command ends when its input does, which is only after the pause.
    let paused = |with_rig: bool| {
        let mut command = place.command("exec --kernel 6.12 --swap none --timeout 6s -- sh -c 'echo started; cat'");
        let mut rig = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        BufReader::new(rig.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let mut pids = place.processes("qemu-system");
        pids.extend(with_rig.then_some(Pid::from_raw(rig.id() as i32)));
        pids.iter().for_each(|pid| kill(*pid, Signal::SIGSTOP).unwrap());
        std::thread::sleep(Duration::from_secs(7));
        pids.iter().for_each(|pid| _ = kill(*pid, Signal::SIGCONT));
        drop(rig.stdin.take());
        eventually("the rig ends", || rig.try_wait().unwrap().is_some());
        rig.wait().unwrap().code()
    };
    assert_eq!([paused(true), paused(false)], [Some(0), Some(125)]);
}

#[test]
fn a_stall_is_the_kernels_fault_only_if_the_host_let_it_run() {
    let place = Place::new();
    let stall = "echo 'watchdog: BUG: soft lockup - CPU#0 stuck for 22s! [sh:9]' > /dev/kmsg";
    place.run(&format!("exec --kernel 6.12 --swap none -- sh -c \"{stall}\"")).exits(123).says("soft-lockup");

    // A busy CPU's watchdog takes the pause for a lockup of more than four seconds.
    let busy =
        "echo 2 > /proc/sys/kernel/watchdog_thresh; yes > /dev/null & sleep 1; echo started; cat; sleep 1; kill $!";
    let mut command = place.command(&format!("exec --kernel 6.12 --swap none -- sh -c '{busy}'"));
    let mut rig = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(rig.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let qemu = place.processes("qemu-system")[0];
    kill(qemu, Signal::SIGSTOP).unwrap();
    std::thread::sleep(Duration::from_secs(9));
    kill(qemu, Signal::SIGCONT).unwrap();
    let ended = Outcome::from(rig.wait_with_output().unwrap());
    ended.exits(125).says("next to no CPU time for several seconds, so the kernel's `soft-lockup");
}
