//! Someone's own suite in the matrix, and the way from a red cell to a shell.

use serde_json::json;

use crate::support::{Outcome, Place, column, release};

const CELL: &str = "k/none/root/proactive";
const SNAPSHOT: &str = "snapshots/mine@k@none@root@proactive.snap";

fn with_keys(keys: &str) -> Place {
    Place::with_matrix(&format!(
        "kernels: {{k: debian:6.12}}\nprofiles: {{default: {{swap: none, probes: mine}}}}\nprobes:\n  mine: {{{keys}}}\n"
    ))
}

fn piped(place: &Place, input: &str, line: &str) -> Outcome {
    place.shell(&format!("printf '{input}' | \"$PEAKRIG\" {line}"))
}

#[test]
fn each_test_is_a_line_a_case_and_a_row() {
    let place = with_keys("command: cat tap, files: tap, tests: tap");
    place.write("tap", "1..3\nok 1 b # time=3ms\n# because\nnot ok 2 <a>\nok 3 c # SKIP no zswap\n");
    place.run("run --bless --out out").exits(0).says("1 pass, 1 fail, 1 skip");
    assert!(place.read(SNAPSHOT).ends_with("---\ntest <a>: fail\ntest b: pass\ntest c: skip\nexit status: 0\n"));
    let junit = place.read("out/junit.xml");
    let document = roxmltree::Document::parse(&junit).unwrap();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let cases: Vec<_> = cases
        .map(|case| (case.attribute("name").unwrap(), case.first_element_child().map(|child| child.tag_name().name())))
        .collect();
    assert_eq!(cases, [(CELL, None), ("b", None), ("<a>", Some("failure")), ("c", Some("skipped"))]);
    assert!(place.read("out/index.html").contains("3 tests, of which 1 fail or differ"));
    place.run("probe --probe mine --swap none").exits(1);

    place.write("tap", "1..3\nok 1 c # SKIP other words\nok 2 b # time=9ms\nnot ok 3 <a>\n");
    place.run("run").exits(0);
    place.write("tap", "1..2\nok 1 c # SKIP\nok 2 b # SKIP\n");
    place.run("run").exits(1).says("-test <a>: fail\n-test b: pass\n+test b: skip\n");
}

#[test]
fn a_suite_that_ends_early_has_failed_and_unreadable_output_is_an_error() {
    let place = with_keys("command: cat tap, files: tap, tests: tap");
    place.write("matrix.yaml", place.read("matrix.yaml") + "expect: {cells: k, probe: mine, verdict: pass}");
    place.write("tap", "1..2\nok 1\n");
    place.run("run --bless").exits(1).says("unexpected").says("2 tests were planned, and 1 reported");
    place.write("tap", "ok 1\n1..two\n");
    place.run("run --bless").exits(4).says("at line 2: 1..two");
    assert!(place.list("snapshots").is_empty());
}

#[test]
fn a_probe_says_what_guest_it_wants_and_a_flag_wins() {
    let look = "echo $(nproc) $X $PWD $(cat /in/file script /sys/fs/cgroup/cgroup.controllers) $(grep -o own.word /proc/cmdline); touch /scratch/x";
    let keys = "cpus: 2, append: own.word, env: X=y, workdir: /work/deep, share: 'in:/in', files: script, disk: yes, controllers: [cpu, pids]";
    let place = with_keys(&format!("command: {}, {keys}", json!(look)));
    place.write("in/file", "shared ");
    place.write("script", "copied ");
    let id = "k/none/namespace/proactive";
    let expected = "y /work/deep shared copied cpu memory pids own.word\n";
    place.run(&format!("probe {id} --probe mine --cold")).exits(0).says(&format!("\n2 {expected}"));
    place
        .run(&format!("probe {id} --probe mine --cold --cpus 1 --controllers io"))
        .exits(0)
        .says("\n1 y /work/deep shared copied io memory own.word\n");
    let shell =
        piped(&place, "echo $(nproc) $X $PWD $(cat /in/file script)", &format!("shell --cold --probe mine {id}"));
    assert_eq!(
        shell.exits(0).says(&format!("mine runs: {look}")).stdout,
        "2 y /work/deep shared copied \n".replace(" \n", "\n")
    );

    for (keys, message) in [
        ("share: gone", "matrix.yaml:4: "),
        ("cpus: 0", "matrix.yaml:4: a guest has 1 to 128 CPUs"),
        ("disk: maybe", "matrix.yaml:4: expected true or false"),
        ("controllers: 'cpu, pid'", "did you mean `pids`?"),
        ("tests: tpa", "did you mean `tap`?"),
    ] {
        with_keys(&format!("command: x, {keys}")).run("run").exits(2).says(message);
    }
}

#[test]
fn a_probe_among_the_hosts_files_starts_beside_its_matrix() {
    let place = with_keys("command: cat beside, host_root: true");
    place.write("beside", "found\n");
    place.write("below/.keep", "");
    place.shell("cd below; \"$PEAKRIG\" probe --probe mine --swap none").exits(0).says("\nfound\n");
}

#[test]
fn a_command_that_does_not_get_into_the_cell_gives_no_answer() {
    let place = with_keys("command: 'true', workdir: /nowhere");
    place.run("run --bless").exits(4).says("the command did not get into the cell: entering /nowhere");
    with_keys("command: 'echo peakrig-init: x >&2; exit 125'").run("run --bless").exits(0);
}

#[test]
fn controllers_reach_every_kind_of_cell_and_a_missing_one_is_named() {
    let own = "cat /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/cgroup.controllers";
    for delegation in ["user", "systemd-service", "systemd-user", "nspawn-delegated"] {
        let line = format!("exec --controllers cpu,io,pids 6.12/none/{delegation}/proactive -- sh -c '{own}'");
        assert_eq!(Place::new().run(&line).exits(0).stdout, "cpu io memory pids\n", "{delegation}");
    }
    Place::new()
        .run("exec --kernel 6.12 --controllers dmem -- true")
        .exits(125)
        .says("This kernel lacks the dmem controller");
}

#[test]
fn artifacts_are_kept_after_a_timeout_and_go_with_their_run() {
    let place = with_keys(
        "command: 'mkdir l; echo a > l/a.log; echo b > l/b.txt; sleep 1000', timeout: 3s, artifacts: [l/*.log, /proc/version, none]",
    );
    place.run("run --out out").exits(1).says("timed out");
    place.run("merge out --out merged").exits(1);
    let folder = "merged/cells/mine@k@none@root@proactive/artifacts";
    assert_eq!([place.list(folder), place.list(&format!("{folder}/l"))].concat(), ["l", "proc", "a.log"]);
    assert!(place.read(&format!("{folder}/proc/version")).contains(&release("6.12")));
    place.run("run --probe surface --out merged").exits(1);
    assert_eq!(place.list("merged/cells"), ["surface@k"]);
}

#[test]
fn run_tries_a_kernel_that_is_not_in_the_matrix_and_its_line_reproduces_it() {
    let place = with_keys("command: uname -r");
    place.shell("mkdir sub; mv matrix.yaml sub/m.yaml").exits(0);
    let run = place.run("run --matrix sub/m.yaml --kernel debian:7.0 --json").exits(1).json();
    assert_eq!(column(&run["cells"], "id"), ["debian-7.0/none/root/proactive"]);
    let line = run["cells"][0]["reproduce"].as_str().unwrap().strip_prefix("peakrig ").unwrap();
    place.run(line).exits(0).says(&release("7.0"));
}

#[test]
fn review_steps_through_the_pending_snapshots() {
    let place = with_keys("command: id -u");
    place.write(
        "matrix.yaml",
        place.read("matrix.yaml").replace("swap: none", "swap: none, delegation: [root, user, namespace]"),
    );
    place.run("run").exits(1);
    piped(&place, "r\\nwhat\\nA\\n", "review").exits(1).says("\n1000\n").says("1 accepted, 1 rejected, 1 left pending");
    assert_eq!(place.list("snapshots"), ["mine@k@none@root@proactive.snap", "mine@k@none@user@proactive.snap.new"]);
    place.run(&format!("run {CELL}")).exits(0);
}
