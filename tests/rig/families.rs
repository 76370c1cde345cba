//! The cgroup families, wherever `parity` works, and the atlas of their snapshots.

use serde_json::{Value, json};

use crate::support::guest::{Kept, Shell};
use crate::support::{CHECKOUT, Place, RIG, column};

#[test]
fn they_run_only_where_they_are_named_and_a_users_own_probe_wins() {
    let kernels = "kernels: {k: debian:6.12}\n";
    let place = Place::with_matrix(&format!(
        "{kernels}profiles: {{default: {{swap: [none, zram], delegation: [root, user]}}}}"
    ));
    let listed = |flags: &str| column(&place.run(&format!("list --json {flags}")).exits(0).json(), "snapshot_name");
    assert!(listed("").iter().all(|name| !name.starts_with("cgroup")));
    assert_eq!(listed("--probe 'cgroup-k*'"), ["cgroup-kill@k@root", "cgroup-kill@k@user"]);
    assert_eq!(listed("--probe cgroup-memory '*/root'"), ["cgroup-memory@k@none@root", "cgroup-memory@k@zram@root"]);
    assert_eq!(listed("--probe 'cgroup-*' k/none/root").len(), 14);
    place.run("list --probe 'cgrop-*'").exits(2).says("unknown probe");

    place.write(
        "matrix.yaml",
        format!(
            "{kernels}profiles: {{default: {{probes: parity, include: {{delegation: user, probes: cgroup-pids}}}}}}"
        ),
    );
    assert_eq!(listed(""), ["parity@k@partition@root@proactive", "cgroup-pids@k@user"]);
    assert_eq!(listed("--probe cgroup-pids"), ["cgroup-pids@k@user"]);
    place.write("matrix.yaml", format!("{kernels}probes: {{cgroup-kill: {{command: echo my own}}}}"));
    place.run("probe --probe cgroup-kill").exits(0).says("my own");
}

#[test]
fn a_report_can_be_judged_again_and_an_expect_keeps_a_failing_check_red() {
    let place = Place::with_matrix("kernels: {k: debian:7.0}\nprofiles: {default: {probes: cgroup-kill}}");
    let run = place.run("run --bless --json").exits(0).json();
    let report: peakrig_language::Report = serde_json::from_value(run["cells"][0]["report"].clone()).unwrap();
    assert_eq!(run["cells"][0]["verdict"], "fail");
    let program = RIG.project.matrix.probe("cgroup-kill").unwrap().program().unwrap();
    assert_eq!(program.judge(report.observation.clone()).unwrap(), report);
    place.write("matrix.yaml", place.read("matrix.yaml") + "\nexpect: {cells: k, probe: 'cgroup-*', verdict: pass}");
    assert_eq!(column(&place.run("run --bless --json --out out").exits(1).json()["cells"], "status"), ["unexpected"]);
}

#[test]
fn diff_says_what_it_compared_and_the_atlass_command_shows_the_change() {
    let place = Place::new();
    place.run("diff 7.1 7.2").says("Only these probes were compared: parity, surface.");
    let atlas = place.run("atlas --json cgroup.kill --probe cgroup-kill").exits(0).json();
    let rows = atlas["rows"].as_array().unwrap();
    let row = rows.iter().find(|row| row["name"] == KILLED).unwrap();
    let fails =
        |column: &Value| column["variant"].as_u64().map(|index| row["variants"][index as usize]["fails"] == true);
    let kernels = atlas["kernels"].as_array().unwrap().iter().zip(row["columns"].as_array().unwrap());
    let failing: Vec<_> = kernels.filter(|(_, column)| fails(column) == Some(true)).map(|(kernel, _)| kernel).collect();
    assert_eq!(json!(failing), json!(["6.16", "6.18", "6.19", "7.0", "7.1"]));
    let command = row["command"].as_str().unwrap().strip_prefix("peakrig ").unwrap();
    place.run(command).exits(1).says(&format!("-{KILLED}: pass\n")).says(&format!("+{KILLED}: fail\n"));
}

const KILLED: &str = "clone-into-after-kill";

#[test]
fn the_published_atlas_is_that_of_the_snapshots() {
    let published = std::fs::read_to_string(format!("{CHECKOUT}/docs/atlas.md")).unwrap();
    assert!(Place::new().run("atlas").exits(0).stdout == published, "run: peakrig atlas > docs/atlas.md");
}

#[test]
fn a_family_runs_on_an_existing_host_locally_and_over_ssh() {
    let place = Place::new();
    let guest = Kept::up(&place, "--kernel 7.3 --delegation user --controllers pids --swap none");
    let mut outside = guest.outside();
    let before = outside.cgroup_tree();
    let report = place.run(&format!("probe --json --ssh {} --probe cgroup-pids", guest.name)).exits(1).json();
    // A bug of every kernel that has `pids.peak`: see docs/findings.md.
    assert_eq!(column(&report["reasons"], "code"), ["peak-not-by-inner-move"]);
    assert!(column(&report["checks"], "outcome").contains(&"pass".to_owned()));
    place.write("mine.checks", EXAMPLE);
    place.run(&format!("probe --ssh {} --checks mine.checks", guest.name)).exits(0).says("mine: pass");
    let some = "peakrig-probe probe --probe cgroup-pids --check limit-zero --check";
    guest.inside(&format!("exec {some} '{{peak,defaults}}'")).exits(0).says("3 pass");
    guest.inside(&format!("exec {some} peek")).exits(2).says("did you mean `peak`?");
    assert_eq!(outside.cgroup_tree(), before);
    let local = format!(
        "exec --kernel 7.3 --swap none --host-root -- '{}' probe --local --probe 'cgroup-k*'",
        crate::support::PEAKRIG
    );
    place.run(&local).exits(0).says("cgroup-kill: pass");
}

const EXAMPLE: &str = include_str!("../../xtask/src/cli/starter.checks");

#[test]
fn mistakes_in_own_checks_and_in_their_selection_are_found_before_anything_boots() {
    let place = Place::new();
    place.write("checks/good.checks", EXAMPLE);
    place.write("checks/.#lock.checks", "an editor's");
    place.write("more/bad.checks", EXAMPLE.replace("fork-limit", "other").replace("write", "wirte"));
    let typo = "more/bad.checks:9: unknown verb `wirte`; did you mean `write`?";
    for (entry, command, message) in [
        ("checks: '*/*.checks'", "run", typo),
        ("checks: '**/bad.checks'", "diff 6.1 6.12 --probe mine --check other", typo),
        ("checks: more/bad.checks", "bisect --old 6.1 --new 6.12 --probe mine", typo),
        ("checks: checks/*", "probe --checks more/bad.checks", typo),
        ("checks: checks/*", "probe --checks absent.checks", "reading absent.checks"),
        ("checks: checks/*", "probe --checks checks", "checks are regular files"),
        ("checks: [checks/*, '*.checks']", "run", "`*.checks`, which matches no file"),
        ("checks: checks/*, command: ls", "list", "matrix.yaml:2: the probe `mine` has both `checks` and `command`"),
        ("cpus: 2", "list", "give it `command` or `checks`"),
        ("checks: checks/*", "probe --probe mine --check fork-limit --check '{a,b}'", "unknown check `{a,b}`"),
        ("checks: checks/*", "probe --probe mine --probe cgroup-kil", "did you mean `cgroup-kill`?"),
        ("checks: checks/*", "probe --check fd-local", "parity runs as a whole"),
    ] {
        place.write("matrix.yaml", format!("kernels: {{k: debian:6.12}}\nprobes: {{mine: {{{entry}}}}}"));
        place.run(command).exits(2).says(message);
    }
    let listed = column(&place.run("list --json").exits(0).json(), "snapshot_name");
    assert_eq!(listed, ["parity@k@partition@root@proactive", "surface@k", "mine@k@root"]);
}

#[test]
fn a_runtimes_own_checks_go_red_on_one_kernel_and_the_result_outlives_the_files() {
    let place = crate::support::archive::listing(&["6.12", "6.16"], Place::new());
    let place = place.env("EXAMPLE", format!("{CHECKOUT}/examples/runtime-checks"));
    place.shell("cp -r \"$EXAMPLE\"/* .").exits(0);
    let run = place.run("run --json --out out").exits(1).json();
    assert_eq!(column(&run["cells"], "status"), ["match", "unexpected", "match"]);
    assert_eq!(column(&run["cells"][1]["report"]["reasons"], "code"), ["restart-after-kill"]);
    place.run("diff 6.12 6.16 --probe runtime --check restart-after-kill").exits(1).says("again: ping => DEAD");
    let bisect = "bisect --old 6.12 --new 6.16 --probe runtime --check restart-after-kill";
    place.run(bisect).exits(0).says("first new: 6.16");
    place.run("explain runtime/restart-after-kill").exits(0).says("cgroup.kill");
    place
        .shell(
            "\"$PEAKRIG\" reproducer runtime/restart-after-kill > repro.c; cc -Wall -Werror -static -o repro repro.c",
        )
        .exits(0);
    for (kernel, status) in [("6.12", 0), ("6.16", 1)] {
        place.run(&format!("exec --kernel {kernel} --copy-in repro -- ./repro")).exits(status);
    }
    place.run("atlas --probe runtime").exits(0).says("restart-after-kill");

    let some = "--checks checks/lifecycle.checks --check start --check '{stop*,pause-*}'";
    let report = place.run(&format!("probe --kernel 6.16 --json {some}")).exits(0).json();
    assert_eq!(report["family"], "lifecycle");
    assert_eq!(column(&report["checks"], "id"), ["start", "pause-and-resume", "stop-and-remove"]);

    place.shell("rm -r checks matrix.yaml snapshots").exits(0);
    place.run("report out --out again").exits(0).says("again: ping => DEAD, expected ok");
    assert!(place.read("again/junit.xml").contains("restart-after-kill"));
    assert!(place.read("again/index.html") == place.read("out/index.html"));
}

#[test]
fn the_kernel_has_spare_workers_before_a_partition_is_made() {
    let place = Place::new();
    let mut shell = Shell::in_cell(&place, "--kernel 6.12 --cpus 3 --disk");
    let fewest = |shell: &mut Shell| {
        let counts =
            shell.run("for cpu in 0 1 2; do cat /proc/[0-9]*/comm | grep -cE \"^kworker/$cpu:[0-9]+([-+]|$)\"; done");
        counts.stdout.lines().map(|count| count.parse::<u32>().unwrap()).min().unwrap()
    };
    assert!(fewest(&mut shell) < 10);
    shell.run("peakrig-probe probe --probe cgroup-cpuset --throwaway --scratch /scratch --check 'default*'").exits(0);
    assert!(fewest(&mut shell) >= 10);
}
