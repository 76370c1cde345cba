//! On an awkward host the doctor and the probe agree, name what is in the way, and print a fix that works.

use peakrig_peaks::{Report, judge};
use serde_json::{Value, json};

use crate::support::guest::{Kept, Shell};
use crate::support::{Outcome, Place, codes};

const RIG: &str = "/sys/fs/cgroup/rig";
const CELL: &str = "/sys/fs/cgroup/rig/cell";
const ENTER: &str = "echo $$ > /sys/fs/cgroup/rig/cell/cgroup.procs";
const CONTROLLERS: &str = "echo +pids +cpu > /sys/fs/cgroup/cgroup.subtree_control";
const LIMIT: &str = "cgroup-limit-reached";

/// The words before a command that make it take the place of a shell which has run `script`.
fn after(script: &str) -> String {
    format!("sh -c {}", shell_words::quote(&format!("{script} && exec \"$0\" \"$@\"")))
}

fn as_user(script: &str) -> String {
    format!("su user -c {} --", shell_words::quote(&format!("{script} && exec \"$0\" \"$@\"")))
}

/// Checks what every report must satisfy, whatever the host.
#[track_caller]
fn report(outcome: Outcome, status: i32) -> Value {
    let value = outcome.exits(status).json();
    let report: Report = serde_json::from_value(value.clone()).unwrap();
    assert_eq!(judge(report.observation.clone()), report);
    for check in value["checks"].as_array().unwrap().iter().filter(|check| check["id"] != "peer-reset") {
        assert!(check["memory"] != "fail" && check["swap"] != "fail", "{check}");
    }
    value
}

/// `ask` runs `peakrig-probe` with the arguments that it is given.
#[track_caller]
fn both_answer(mut ask: impl FnMut(&str) -> Outcome) {
    ask("doctor").exits(0).says("This host qualifies");
    assert_eq!(report(ask("probe --json"), 0)["deviations"], json!(["peer-reset"]));
}

/// Gives the diagnosis.
#[track_caller]
fn both_refuse(mut ask: impl FnMut(&str) -> Outcome, code: &str, words: &[&str]) -> Value {
    let diagnosis = ask("doctor --json").exits(3).json();
    for answer in [&diagnosis, &report(ask("probe --json"), 3)] {
        assert_eq!(codes(answer), [code], "{}", answer["reasons"]);
        let detail = answer["reasons"][0]["detail"].as_str().unwrap();
        assert!(words.iter().all(|word| detail.contains(word)), "no {words:?} in {detail}");
    }
    diagnosis
}

fn through<'a>(shell: &'a mut Shell, wrapper: &'a str, flags: &'a str) -> impl FnMut(&str) -> Outcome + 'a {
    move |arguments| shell.run(&format!("{wrapper} peakrig-probe {arguments} {flags}"))
}

fn inside<'a>(guest: &'a Kept<'_>, wrapper: &'a str) -> impl FnMut(&str) -> Outcome + 'a {
    move |arguments| guest.inside(&format!("exec {wrapper} peakrig-probe {arguments}"))
}

#[track_caller]
fn passes(mut ask: impl FnMut(&str) -> Outcome) {
    ask("probe").exits(0).says("verdict: pass (deviation: peer-reset)");
}

/// Runs `fault` as root, and after both commands have named it, the printed fix.
#[track_caller]
fn cured(shell: &mut Shell, fault: &str, wrapper: &str, flags: &str, code: &str, words: &[&str]) {
    shell.run(fault).exits(0);
    let before = shell.cgroup_tree();
    let diagnosis = both_refuse(through(shell, wrapper, flags), code, words);
    assert_eq!(shell.cgroup_tree(), before);
    shell.apply_fixes(&diagnosis);
    let then = diagnosis["reasons"][0]["then_cgroup"].as_str().map(|dir| format!("--cgroup {dir}"));
    passes(through(shell, wrapper, then.as_deref().unwrap_or(flags)));
}

#[test]
fn a_swappiness_of_zero_holds_back_only_natural_reclaim() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    shell.run("sysctl -w vm.swappiness=0").exits(0);
    both_answer(through(&mut shell, "", ""));
    let natural = report(shell.run("peakrig-probe probe --json --reclaim natural"), 3);
    assert_eq!(codes(&natural), ["no-swap-out"]);
    assert!(natural["reasons"][0]["detail"].as_str().unwrap().contains("vm.swappiness is 0"));
    shell.apply_fixes(&natural);
    passes(through(&mut shell, "", "--reclaim natural"));
}

/// On 6.12 a neighbour's charge takes the workload's cached batch away, so that each page is a charge of its own.
#[test]
fn natural_reclaim_sees_that_nothing_swaps_beside_a_busy_neighbour() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    shell.run("sysctl -w vm.swappiness=0; mkdir /sys/fs/cgroup/neighbour").exits(0);
    shell.run("echo +memory > /sys/fs/cgroup/cgroup.subtree_control").exits(0);
    let neighbour = "echo 0 > /sys/fs/cgroup/neighbour/cgroup.procs; while sleep 0.1; do :; done";
    shell.run(&format!("sh -c '{neighbour}' > /dev/null 2>&1 &")).exits(0);
    assert_eq!(codes(&report(shell.run("peakrig-probe probe --json --reclaim natural"), 3)), ["no-swap-out"]);
    shell.run("kill $!").exits(0);
}

#[test]
fn pids_max_counts_where_the_probe_forks() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    let (fault, named) = (format!("{CONTROLLERS} && echo 2 > {RIG}/pids.max"), format!("pids.max of {RIG} is 2"));
    cured(&mut shell, &fault, &after(ENTER), "", LIMIT, &[&named, "2 more tasks"]);
    cured(&mut shell, &fault, &after(ENTER), "--cgroup /sys/fs/cgroup", LIMIT, &[&named]);
    shell.run(&format!("echo 0 > {RIG}/pids.max")).exits(0);
    both_answer(through(&mut shell, "", &format!("--cgroup {CELL}")));
}

#[test]
fn a_limit_of_an_ancestor_is_named_with_what_is_needed() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    shell.run(CONTROLLERS).exits(0);
    let (enter, given) = (after(ENTER), format!("--cgroup {CELL}"));
    for (file, value, wrapper, flags, code, need) in [
        ("memory.max", "10M", enter.as_str(), "", LIMIT, "needs 16 MiB"),
        ("memory.max", "0", "", &given, LIMIT, "needs 16 MiB"),
        ("memory.high", "10M", &enter, "", LIMIT, "needs 16 MiB"),
        ("memory.swap.high", "0", &enter, "", "swap-capped", "needs 9 MiB"),
        ("cpu.max", "1000 1000000", "", &given, LIMIT, "needs 20 thousandths of a CPU"),
        ("cgroup.freeze", "1", "", &given, LIMIT, "no process can run"),
    ] {
        let fault = format!("echo {value} > {RIG}/{file}");
        cured(&mut shell, &fault, wrapper, flags, code, &[&format!("{file} of {RIG}"), need]);
    }
    shell.run(&format!("grep -x 'oom_kill 0' {RIG}/memory.events")).exits(0);
}

#[test]
fn a_resource_limit_is_named_and_ulimit_cures_it() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    shell.run(&format!("chown -R user {CELL}")).exits(0);
    for (limit, name) in [
        ("-n 3", "RLIMIT_NOFILE"),
        ("-n 14", "RLIMIT_NOFILE"),
        ("-u 2", "RLIMIT_NPROC"),
        ("-v 12288", "RLIMIT_AS"),
        ("-d 8192", "RLIMIT_DATA"),
        ("-s 128", "RLIMIT_STACK"),
        ("-t 1", "RLIMIT_CPU"),
    ] {
        let under = |script: &str| format!("{} {}", after(ENTER), as_user(&format!("ulimit -S {limit} && {script}")));
        let diagnosis = both_refuse(through(&mut shell, &under(":"), ""), LIMIT, &[name, "needs"]);
        passes(through(&mut shell, &under(diagnosis["reasons"][0]["commands"][0].as_str().unwrap()), ""));
    }
}

#[test]
fn asking_about_another_process_reads_its_limits() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    let start = format!("{} sleep 1000 >/dev/null & pid=$!", after(&format!("ulimit -n 12 && {ENTER}")));
    shell
        .run(&format!("{start}; until grep -q . {CELL}/cgroup.procs; do :; done; echo 10M > {RIG}/memory.max"))
        .exits(0);
    let diagnosis = shell.run("peakrig-probe doctor --json --pid $pid").exits(3);
    assert_eq!(codes(&diagnosis.says("RLIMIT_NOFILE is 12").says(&format!("memory.max of {RIG}")).json()), [LIMIT]);
}

#[test]
fn a_limit_outside_the_namespace_is_found_by_trying() {
    let place = Place::new();
    let guest = Kept::up(&place, "--kernel 6.12 --swap capped --delegation namespace");
    let mut outside = guest.outside();
    outside.run(CONTROLLERS).exits(0);
    for (file, value, code) in [
        ("memory.swap.max", "0", "no-swap-out"),
        ("memory.swap.max", "6M", "no-swap-out"),
        ("pids.max", "2", LIMIT),
        ("cgroup.max.descendants", "3", LIMIT),
        ("memory.max", "10M", "not-quiescent"),
    ] {
        outside.run(&format!("echo {value} > {RIG}/{file}")).exits(0);
        outside.apply_fixes(&both_refuse(inside(&guest, ""), code, &[file, "outside this cgroup namespace"]));
        passes(inside(&guest, ""));
    }
}

#[test]
fn a_throttled_workload_ends_at_its_deadline() {
    let place = Place::new();
    let guest = Kept::up(&place, "--kernel 6.12 --delegation namespace");
    guest.outside().run(&format!("echo 0 > {RIG}/memory.swap.high")).exits(0);
    let words = ["kept from running for 30s", "memory.swap.high"];
    guest.outside().apply_fixes(&both_refuse(inside(&guest, ""), "not-quiescent", &words));
    passes(inside(&guest, ""));
}

#[test]
fn the_wait_for_a_stopped_probe_ends_at_its_deadline() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    shell.run(&format!("peakrig-probe probe --cgroup {CELL} >/dev/null & pid=$!"));
    shell.run(&format!("until [ -d {CELL}/peakrig-*/parent ]; do :; done; kill -STOP $pid")).exits(0);
    let waiting = report(shell.run(&format!("peakrig-probe probe --json --cgroup {CELL}")), 3);
    assert_eq!(codes(&waiting), ["not-quiescent"]);
    assert!(waiting["reasons"][0]["detail"].as_str().unwrap().contains(&format!("for the lock on {CELL}")));
}

#[test]
fn a_proc_that_is_rewritten_or_hidden_changes_no_answer() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    shell
        .run("head -1 /proc/swaps > swaps && sed -E 's/^(Swap[A-Za-z]+:).*/\\1 0 kB/' /proc/meminfo > meminfo")
        .exits(0);
    for view in [
        "mount --bind swaps /proc/swaps && mount --bind meminfo /proc/meminfo",
        "for file in swaps meminfo vmstat cmdline cgroups; do mount --bind /dev/null /proc/$file; done",
        "mount -t proc -o subset=pid,ro proc /proc",
        "mount -t tmpfs none /proc",
    ] {
        both_answer(through(&mut shell, &format!("unshare -m {}", after(&format!("{view} && {ENTER}"))), ""));
    }
    // The other way round: swap is shown, and there is none.
    shell.run("cat /proc/swaps > swaps && cat /proc/meminfo > meminfo && swapoff /dev/nvme0n1").exits(0);
    shell.run("mount --bind swaps /proc/swaps && mount --bind meminfo /proc/meminfo").exits(0);
    both_refuse(through(&mut shell, "", ""), "no-swap", &[]);
}

#[test]
fn a_threaded_controller_beside_processes_is_taken_out_again() {
    for flags in ["".to_owned(), format!("--cgroup {CELL}/child")] {
        let place = Place::new();
        let mut shell = Shell::in_cell(&place, "--kernel 6.12");
        let enable = format!("for dir in {RIG} {CELL}; do echo +pids > $dir/cgroup.subtree_control; done");
        let fault = format!("{CONTROLLERS} && mkdir {CELL}/child && {ENTER} && {enable}");
        cured(&mut shell, &fault, "", &flags, "threaded-subtree", &["has processes while it enables pids"]);
    }
}

/// busybox has neither `unshare -C` nor `env --ignore-signal`.
#[test]
fn what_the_probe_inherits_from_its_starter_changes_no_answer() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12 --host-root --workdir /");
    let unshared = format!("{} unshare -C", after(ENTER));
    both_answer(through(&mut shell, &unshared, ""));
    both_answer(through(&mut shell, "env --ignore-signal=CHLD", ""));
}

#[test]
fn a_mount_of_another_subtree_gets_a_mount_that_works_and_keeps_the_options() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    let fault = format!("mount --bind {CELL} /mnt && umount /sys/fs/cgroup && mount --move /mnt /sys/fs/cgroup");
    cured(&mut shell, &fault, "", "", "no-cgroup2", &[]);
    shell.run("grep /run/cgroup2 /proc/mounts").says("nsdelegate,memory_recursiveprot");
}

#[test]
fn the_kernel_outweighs_its_command_line() {
    let place = Place::new();
    let guest = Kept::up(&place, "--kernel 6.12 --delegation withheld");
    for line in ["cgroup_disable=memory cgroup_enable=memory", "cgroup_disable=memory"] {
        let view = after(&format!("echo {line} > /tmp/line && mount --bind /tmp/line /proc/cmdline"));
        let diagnosis = both_refuse(inside(&guest, &view), "controller-withheld", &[]);
        assert_eq!(diagnosis["environment"]["cmdline"], line);
    }
    let mut shell = Shell::in_cell(&place, "--kernel 6.12 --delegation disabled");
    shell.run("echo quiet > line && mount --bind line /proc/cmdline && mount --bind /dev/null /proc/cgroups").exits(0);
    shell.run("mkdir -p /boot && echo CONFIG_MEMCG=y > /boot/config-$(uname -r)").exits(0);
    both_refuse(through(&mut shell, "", ""), "memcg-disabled", &[]);
}

#[test]
fn scope_finds_the_users_bus_or_says_how_to_start_it() {
    let place = Place::new();
    let guest = Kept::up(&place, "--kernel 6.12 --delegation systemd-user");
    passes(|arguments| {
        guest.inside(&format!("env -u XDG_RUNTIME_DIR -u DBUS_SESSION_BUS_ADDRESS peakrig-probe {arguments} --scope"))
    });
    let mut root = guest.outside();
    let after_su = as_user("export XDG_RUNTIME_DIR=/run DBUS_SESSION_BUS_ADDRESS=unix:path=/run/none");
    let diagnosis = root.run(&format!("{after_su} peakrig-probe doctor --json")).exits(3).json();
    let printed = diagnosis["reasons"][0]["commands"][0].as_str().unwrap();
    root.run(&format!("{after_su} {printed}")).exits(0).says("verdict: pass");

    root.run("systemctl stop user@1000.service").exits(0);
    let diagnosis = both_refuse(through(&mut root, &after_su, "--scope"), "cgroup-not-writable", &["got no scope"]);
    root.apply_fixes(&diagnosis);
    passes(through(&mut root, &after_su, "--scope"));
}

#[test]
fn scope_without_systemd_is_no_answer() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12");
    let diagnosis = both_refuse(through(&mut shell, "", "--scope"), "cgroup-not-writable", &["got no scope"]);
    assert!(diagnosis["reasons"][0]["fix"].as_str().unwrap().contains("Leave out --scope"));
}
