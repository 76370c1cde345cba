//! What a result means: no failure can be blessed, hidden or invented.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use serde_json::{Value, json};

use crate::support::archive::listing;
use crate::support::{Outcome, Place, column};

const WARN: &str = "echo '<4>------------[ cut here ]------------' > /dev/kmsg";

fn matrix(command: &str, more: &str) -> String {
    let probe = format!("probes:\n  mine:\n    command: {}\n", json!(command));
    format!("kernels: {{k: debian:6.12}}\nprofiles: {{default: {{swap: none, probes: mine}}}}\n{probe}{more}")
}

fn warning_in(file: &str, pid: u32) -> String {
    format!("{WARN}; echo '<4>WARNING: CPU: 0 PID: {pid} at {file}:{pid} f+0x{pid}/0x90' > /dev/kmsg")
}

/// Runs with `--bless`, which must store nothing, and gives the one record.
#[track_caller]
fn unblessable(place: &Place, flags: &str, status: &str) -> Value {
    let run = place.run(&format!("run --bless --json {flags}")).exits(if status == "error" { 4 } else { 1 }).json();
    let record = &run["cells"][0];
    assert_eq!(
        json!([record["status"], record["retried"], record["blessed"]]),
        json!([status, null, false]),
        "{record}"
    );
    assert!(place.list("snapshots").is_empty());
    record.clone()
}

/// Starts a command, and kills it once it has printed a line with `text`.
fn interrupt(place: &Place, line: &str, text: &str) {
    let mut rig = place.command(line).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(rig.stderr.take().unwrap()).lines();
    lines.find(|line| line.as_ref().unwrap().contains(text)).unwrap().unwrap();
    rig.kill().and_then(|()| rig.wait()).unwrap();
}

fn junit(place: &Place) -> Vec<String> {
    let text = place.read("out/junit.xml");
    let document = roxmltree::Document::parse(&text).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    cases.map(|case| case.first_element_child().map_or("passed", |child| child.tag_name().name()).to_owned()).collect()
}

#[test]
fn a_fault_wins_over_a_timeout() {
    let place = Place::with_matrix(&matrix(&format!("{WARN}; sleep 1000"), "    timeout: 5s\n"));
    assert_eq!(unblessable(&place, "", "kernel-fault")["outcome"], "kernel-fault");
}

#[test]
fn nothing_about_the_console_or_the_buffer_hides_a_warning() {
    let flood = "yes $(printf %900s x | tr ' ' x) | head -400 | while read line; do echo $line > /dev/kmsg; done";
    for (command, flags) in [
        (WARN.to_owned(), "--append quiet"),
        (format!("dmesg -n 1; {WARN}; dmesg -c > /dev/null"), ""),
        (format!("{WARN}; dmesg -n 1; {flood}"), ""),
        ("echo 512 > /proc/sys/kernel/tainted".to_owned(), ""),
    ] {
        let place = Place::with_matrix(&matrix(&command, ""));
        unblessable(&place, &format!("{flags} --out out"), "kernel-fault");
        let log = place.read("out/cells/mine@k@none@root@proactive/kernel.log");
        assert!(log.contains("] Linux version 6.12") && log.contains("cut here") == command.contains("cut here"));
    }
}

#[test]
fn a_panic_needs_no_time_stamps_and_no_reset() {
    let place = Place::with_matrix(&matrix("echo c > /proc/sysrq-trigger", ""));
    for flags in ["--append printk.time=0", "--append panic=0"] {
        let record = unblessable(&place, &format!("--cold {flags}"), "kernel-fault");
        assert!(record["signatures"][0].as_str().unwrap().starts_with("panic"), "{record}");
    }
}

#[test]
fn text_on_the_console_invents_no_fault() {
    let forged =
        "printf '[ 1.0] %s\\n' '------------[ cut here ]------------' 'Kernel panic - not syncing: x' > /dev/console";
    Place::with_matrix(&matrix(&format!("{forged}; sleep 1"), "")).run("run --bless").exits(0);
}

#[test]
fn a_hung_task_is_a_fault() {
    let hang = "echo 1 > /proc/sys/kernel/hung_task_timeout_secs; fsfreeze --freeze /scratch; touch /scratch/x >/dev/null 2>&1 & \
                until dmesg | grep -q 'blocked for more'; do usleep 200000; done";
    let place = Place::with_matrix(&matrix(hang, ""));
    place.run("probe --probe mine --swap none --disk").exits(1).says("kernel fault: hung-task");
}

#[test]
fn a_fault_is_known_by_its_place() {
    let place = Place::new();
    let night = |name: &str, command: &str, previous: &str| {
        place.write("matrix.yaml", matrix(command, ""));
        place.run(&format!("run --out {name}")).exits(1);
        let run = place.run(&format!("triage {name} --previous {previous} --json")).exits(1).json();
        run["findings"].as_array().unwrap().iter().map(|finding| finding["already_seen"] == true).collect::<Vec<_>>()
    };
    night("one", &warning_in("mm/a.c", 11), "one");
    assert_eq!(night("two", &warning_in("fs/b.c", 11), "one"), [false]);
    assert_eq!(night("three", &[warning_in("mm/a.c", 22), warning_in("fs/b.c", 33)].join(";"), "two"), [false, true]);
}

#[test]
fn a_timeout_is_behaviour_only_if_the_guest_still_answers() {
    let place = Place::with_matrix(&matrix("echo started > /dev/kmsg; sleep 1000", "    timeout: 8s\n"));
    place.run("exec --swap none -- true").exits(0);
    let mut command = place.command("run -v --bless --json --boot-timeout 15s");
    let mut rig = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(rig.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.contains("console:") && line.ends_with("] started")));
    kill(place.processes("qemu-system")[0], Signal::SIGSTOP).unwrap();
    let record = &Outcome::from(rig.wait_with_output().unwrap()).exits(4).json()["cells"][0];
    assert_eq!(json!([record["status"], record["outcome"], record["retried"]]), json!(["error", "rig-error", null]));
    assert!(record["message"].as_str().unwrap().contains("the guest no longer answers"), "{record}");
    assert!(place.list("snapshots").is_empty());
    place.leaves_nothing_running();

    assert_eq!(
        column(&place.run("run --bless --json --timeout 1s").exits(0).json()["cells"], "outcome"),
        ["timed-out"]
    );
}

#[test]
fn a_program_that_does_not_start_is_an_error_unless_expected() {
    for (command, name) in [("no-such-program", "no-such-program"), ("/etc/passwd", "/etc/passwd")] {
        let place = Place::with_matrix(&matrix(command, ""));
        let record = unblessable(&place, "", "error");
        assert!(record["outcome"] == "not-started" && record["message"].as_str().unwrap().contains(name));
        place.write("matrix.yaml", matrix(command, "expect: {cells: k, probe: mine, verdict: fail}"));
        place.run("run --bless").exits(0);
    }
}

#[test]
fn expect_covers_a_users_probe_and_a_cell_that_is_not_hosted() {
    let pass = "expect: {cells: '*', probe: 'm*', verdict: pass}";
    unblessable(&Place::with_matrix(&matrix("exit 1", pass)), "", "unexpected");
    Place::with_matrix(&matrix("exit 1", "expect: {cells: '*', verdict: pass}")).run("run --bless").exits(0);

    let place = Place::with_matrix(&matrix("true", pass).replace("none", "zswap"));
    assert_eq!(unblessable(&place, "--out out", "unexpected")["outcome"], "not-hosted");
    assert_eq!(junit(&place), ["failure"]);
    place.write("matrix.yaml", matrix("true", "").replace("none", "[zswap, none]"));
    place.run("run --out out").exits(1);
    assert_eq!(junit(&place), ["failure", "failure"]);
    place.run("run --bless --out out").exits(0);
    assert_eq!(junit(&place), ["skipped", "passed"]);
}

#[test]
fn what_can_never_work_is_refused_by_run_and_by_nothing_else() {
    let place = Place::new().own_cache(&[]);
    for (text, message) in [
        (
            matrix("true", "expect: {cells: k/nnoe/*, verdict: pass}"),
            "matrix.yaml:6: `expect` has `k/nnoe/*`, which no cell could match: unknown swap set-up `nnoe`; did you mean `none`?",
        ),
        (matrix("true", "expect: {cells: kk, verdict: pass}"), "unknown kernel `kk`; did you mean `k`?"),
        (
            matrix("true", "expect: {cells: k, probe: mien, verdict: pass}"),
            "matrix.yaml:6: unknown probe `mien`; did you mean `mine`?",
        ),
        (matrix("true", "    timeout: 0s"), "matrix.yaml:6: the probe `mine` has no time to run"),
        (matrix("", ""), "matrix.yaml:5: the probe `mine` has an empty command"),
        (matrix(" ", ""), "matrix.yaml:5: the probe `mine` has an empty command"),
    ] {
        place.write("matrix.yaml", text);
        place.run("run --bless").exits(2).says(message);
        place.run("list").exits(0);
    }
    place.write("matrix.yaml", matrix("true", ""));
    place.run("run --timeout 0s").exits(2).says("--timeout");
    place.write("taken/junit.xml/file", "");
    for out in ["/proc/self", "matrix.yaml/out", "taken"] {
        place.run(&format!("run --out {out}")).exits(2).says("cannot be written");
    }
    assert_eq!(place.list("cache"), ["packages"]);
}

#[test]
fn a_resumed_run_drops_the_answers_of_an_edited_script() {
    let text =
        matrix("cat in/text; sleep 1", "    files: in\n").replace("swap: none", "swap: none, delegation: [root, user]");
    let place = Place::with_matrix(&text);
    place.write("in/text", "old\n");
    interrupt(&place, "run --jobs 1", "[1/2]");
    place.write("in/text", "new\n");
    let run = place.run("run --jobs 1 --resume --json").exits(1).json();
    assert!(column(&run["cells"], "snapshot").iter().all(|snapshot| snapshot.contains("\nnew\n")), "{run}");
}

#[test]
fn a_run_that_cannot_be_stored_is_resumed_with_its_cells_and_their_artifacts() {
    let text = matrix("cat /proc/sys/kernel/random/uuid | tee id", "    artifacts: id\n");
    let place = Place::with_matrix(&text.replace("swap: none", "swap: none, delegation: [root, user]"));
    let mut rig = place.command("run --jobs 1 --out out").stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(rig.stderr.take().unwrap()).lines().map(Result::unwrap);
    lines.find(|line| line.contains("[1/2]")).unwrap();
    place.write("out/run.json/in-the-way", "");
    assert!(lines.any(|line| line.contains("add --resume")) && !rig.wait().unwrap().success());
    let ids = |out: &str| {
        ["root", "user"].map(|it| place.read(&format!("{out}/cells/mine@k@none@{it}@proactive/artifacts/id")))
    };

    let run = place.run("run --resume --json --out elsewhere").exits(1).json();
    assert_eq!(ids("elsewhere"), ids("out"));
    assert!(column(&run["cells"], "snapshot").iter().zip(ids("out")).all(|(snapshot, id)| snapshot.contains(&id)));
}

#[test]
fn a_resumed_bisection_drops_the_answers_of_an_edited_script() {
    let place = listing(&["7.0", "7.1"], Place::with_matrix(&matrix("cat text", "    files: text\n")));
    let line = "bisect --old debian:7.0 --new debian:7.1 --swap none --probe mine";
    place.write("text", "old\n");
    interrupt(&place, line, "the old behaviour");
    place.write("text", "new\n");
    place.run(line).exits(2).says("dropping 1 result").says("like the old end").says("behave the same");
}

#[test]
fn bisection_does_not_take_a_kernel_that_cannot_host_the_cell_for_a_behaviour() {
    let place = listing(&["6.12", "7.0", "7.1", "7.3"], Place::new());
    for test in ["", "--check fd-local", "-- true"] {
        let outcome = place.run(&format!("bisect --old 6.12 --new 7.3 --swap zswap {test}")).exits(3);
        outcome.says("An end could not be tested").says("cannot host the cell: This kernel lacks zswap");
    }
    place
        .run("bisect --old 7.0 --new 7.1 --swap none -- no-such-program")
        .exits(3)
        .says("did not start (exit 127): peakrig: no-such-program: No such file");
}

#[test]
fn a_lack_needs_evidence_and_a_missing_package_is_named() {
    let place = Place::new();
    let outcome = place.run("probe --kernel 7.0 --swap zram").exits(3).says("modules package is missing");
    assert!(!outcome.stdout.contains("kernel lacks"));
    place.run("probe --kernel 6.12 --delegation v1").exits(3).says("This kernel lacks the v1 memory controller");
    place
        .run("probe --kernel 6.1 --delegation v1 --cold --append cgroup_no_v1=all")
        .exits(4)
        .says("Disabled controller");
    place.run("probe --kernel 6.12 --cold --append cgroup_disable=memory").exits(3).says("blocked: memcg-disabled");
}

#[test]
fn triage_leaves_alone_a_snapshot_that_changed_after_the_run() {
    let place = Place::with_matrix(
        &matrix("echo measured", "").replace("swap: none", "swap: none, delegation: [root, user, namespace]"),
    );
    let file = |delegation: &str| format!("snapshots/mine@k@none@{delegation}@proactive.snap");
    ["root", "user"].iter().for_each(|delegation| place.write(&file(delegation), "before"));
    place.run("run --out out").exits(1);
    ["user", "namespace"].iter().for_each(|delegation| place.write(&file(delegation), "reviewed since"));
    place.run("triage out --bless").exits(1).says("has changed since the run");
    assert!(place.read(&file("root")).contains("\nmeasured\n"));
    assert_eq!([place.read(&file("user")), place.read(&file("namespace"))], ["reviewed since"; 2]);
}

#[test]
fn a_reused_out_loses_the_earlier_run_and_nothing_else() {
    let place = Place::with_matrix(
        &matrix("true", "").replace("swap: none", "swap: none, delegation: [root, user, namespace]"),
    );
    place.run("run --out out").exits(1);
    for own in ["notes", "cells/mine/report.json", "cells/mine@k@none@user@proactive/notes"] {
        place.write(&format!("out/{own}"), "mine");
    }
    place.run("run k/none/root --out out").exits(1);
    assert_eq!(place.list("out"), ["cells", "index.html", "junit.xml", "notes", "run.json", "summary.md"]);
    assert_eq!(place.list("out/cells"), ["mine", "mine@k@none@root@proactive", "mine@k@none@user@proactive"]);
    assert_eq!(
        [place.list("out/cells/mine"), place.list("out/cells/mine@k@none@user@proactive")],
        [["report.json"], ["notes"]]
    );
}

#[test]
fn outputs_that_differ_only_in_invalid_utf8_differ() {
    let place = Place::with_matrix(&matrix("cat text", "    files: text\n"));
    place.write("text", b"\xff\n");
    place.run("run --bless").exits(0);
    for other in [&b"\xfe\n"[..], "\u{fffd}\n".as_bytes(), b"\\xff\n"] {
        place.write("text", other);
        assert_eq!(column(&place.run("run --json").exits(1).json()["cells"], "status"), ["drift"]);
    }
}
