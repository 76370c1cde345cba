//! Bisection over real kernels.

mod upgrade;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use crate::support::archive::{Debian, deb, listing};
use crate::support::{BOOT_SETS, Place, column, kernel_folder, release};

const IS_7_1: &str = "--swap none -- sh -c 'uname -r | grep -q ^7.1'";

#[test]
fn a_new_key_is_traced_to_its_series() {
    let found = listing(&["6.12", "6.16", "6.18", "6.19", "7.0", "7.1", "7.2", "7.3"], Place::new())
        .run("bisect --json --old 6.12 --new 7.3 -- grep -q sock_throttled /sys/fs/cgroup/rig/memory.events")
        .exits(0)
        .json();
    let step = &found["transitions"][0];
    assert_eq!(json!([step["last_old"], step["first_new"]]), json!([release("6.18"), release("6.19")]));
    assert!(step["repo_command"].as_str().unwrap().starts_with("peakrig bisect --repo linux --old v6.18 --new v6.19."));
    assert!(found["boots"].as_f64().unwrap() <= found["candidates"].as_f64().unwrap().log2() + 3.0);
}

/// The pinned 6.19, 7.0 and 7.1 have no package of modules, and Debian builds overlayfs as a module.
#[test]
fn a_kernel_without_its_modules_is_not_blamed_for_that() {
    let script = "cd /tmp; mkdir a b m; mount -t overlay -o lowerdir=a:b overlay m; echo mounted; uname -r | grep ^7.3";
    let matrix = format!(
        "kernels: {{k: debian:6.12}}\nprobes:\n  mine: {{command: 'set -e; {script}'}}\n  \
         by-name: {{command: modprobe dummy}}\n  by-node: {{command: ': < /dev/net/tun'}}\n  plain: {{command: 'true'}}"
    );
    let place = listing(&["6.18", "6.19", "7.2", "7.3"], Place::with_matrix(&matrix));
    let found =
        place.run(&format!("bisect --json --old 6.18 --new 7.3 --swap none -- sh -ec '{script}'")).exits(0).json();
    let step = &found["transitions"][0];
    assert_eq!(json!([step["last_old"], step["first_new"]]), json!([release("7.2"), release("7.3")]));
    assert_eq!(
        json!([step["old_output"], step["new_output"]]),
        json!(["mounted", format!("mounted\n{}", release("7.3"))])
    );
    assert_eq!(column(&found["skipped"], "kernel"), [release("6.19")]);

    let lacks = "asked for a module, and no archive has linux-modules-6.19";
    place.run("bisect --old 6.19 --new 7.3 --swap none --probe mine").exits(3).says(lacks);
    let difference = place.run("diff 6.19 7.2 --swap none --probe 'by-*' --probe plain --json").exits(3).json();
    assert_eq!(Vec::from_iter(difference["untested"].as_object().unwrap().keys()), ["by-name", "by-node"]);
    assert_eq!(difference["behaviour"], json!({}));
}

#[test]
fn kernels_that_cannot_host_the_cell_are_not_compared() {
    let outcome = Place::new().run("diff 6.1 6.12 --swap zswap --probe parity").exits(3).says("lacks zswap");
    assert!(!outcome.stdout.contains("the same"));
}

#[test]
fn each_name_must_select_something_before_anything_boots() {
    let place = Place::new().own_cache(&[]);
    for (line, message) in [
        (
            "run --profile nightly 7.3/partition/root/proactive --probe cgroup-memory --probe cgroup-cpu",
            "the probe `cgroup-cpu` runs in no cell that a filter matches; its nearest is `7.3/none/root/proactive`",
        ),
        ("diff 6.1 6.12 --probe cgroup-kill --probe parity --check kills-all", "unknown check of parity `kills-all`"),
        ("diff 6.1 6.12 --check kills-al", "did you mean `kills-all`?"),
        ("bisect --old 6.1 --new 6.12 --probe cgroup-kill --check '{a,b}'", "unknown check of cgroup-kill `{a,b}`"),
        ("bisect --old 6.1 --new 6.12 --probe 'cgroup-cpu*'", "these fit: cgroup-cpu, cgroup-cpuset"),
    ] {
        place.run(line).exits(2).says(message);
    }
    place.write("matrix.yaml", "kernels: {a: debian:6.1, b: {source: debian:6.12, append: nosmp}}");
    place.run("bisect --old a --new b").exits(2).says("different `append`");
}

#[test]
fn a_backport_a_gap_and_a_broken_release() {
    let mut debian = Debian::start();
    let place = debian.serve(Place::new());
    for (version, kernel) in [("8.0.1", "7.0"), ("8.0.2", "7.1"), ("8.0.10", "7.1"), ("8.1.1", "7.0"), ("8.4.1", "7.1")]
    {
        debian.publish_kernel(version, kernel);
    }
    let line = format!("--json --old debian:8.0.1 --new debian:8.4.1 {IS_7_1}");
    let found = place.run(&format!("bisect {line}")).exits(0).json();
    let step = &found["transitions"][0];
    assert_eq!(
        json!([step["last_old"], step["first_new"], step["missing_series"]]),
        json!(["8.1.1-cloud-amd64", "8.4.1-cloud-amd64", ["8.2", "8.3"]])
    );

    debian.publish("linux-image-8.4-rc1-cloud-amd64", "8.4~rc1-1", deb(&[]), "");
    let found = place.run(&format!("bisect --all {line}")).exits(3).json();
    assert_eq!(column(&found["transitions"], "first_new"), ["8.0.2-cloud-amd64", "8.4.1-cloud-amd64"]);
    assert_eq!(found["transitions"][1]["untested"], json!(["8.4-rc1-cloud-amd64"]));
}

#[test]
fn ends_that_agree_and_flaky_behaviour_stop_the_search() {
    let place = listing(&["7.0", "7.1"], Place::new());
    place.run("bisect --old 7.0 --new 7.1 --check peer-reset").exits(2).says("behave the same");
    place.run("bisect --old 7.1 --new 7.0").exits(2).says("which is older");
    place.write("state/count", "");
    let flaky = "--repeat 2 --share state:/state:rw -- sh -c 'echo >> /state/count; exit $(wc -l < /state/count)'";
    place
        .run(&format!("bisect --old 7.0 --new 7.1 {flaky}"))
        .exits(3)
        .says(&format!("The behaviour is flaky on {}", release("7.0")));
}

/// On the new kernel every second run warns. On both, every run gives another warning.
#[test]
fn one_flaky_fault_is_followed_to_its_commit_and_put_into_a_mail() {
    let place = Place::new().own_cache(BOOT_SETS).env("OLD", kernel_folder("7.0")).env("NEW", kernel_folder("7.1"));
    let history = r#"
        git init -q -b main repo; cd repo; git config user.name Ann; git config user.email ann@example.org
        commit() { git add -A; git commit -q --allow-empty -m "$1"; git tag "$1"; }
        echo '$OLD' > kernel; commit start; echo '$NEW' > kernel; commit culprit; commit end"#;
    place.shell(history).exits(0);
    place.write(
        "state/test",
        "warn() { echo \"WARNING: CPU: 0 PID: 1 at mm/a.c:1 $1+0x1/0x2\" > /dev/kmsg; }; warn other; echo >> /state/runs
         if uname -r | grep -q ^7.1 && [ $(($(wc -l < /state/runs) % 2)) = 0 ]; then warn wanted; fi",
    );
    let build = r#"--build-command 'eval ln -s "\"$(cat kernel)\"" "\"$PEAKRIG_KERNEL_OUT\""'"#;
    let line = |flags: &str| {
        format!(
            "bisect --repo repo --old start --new end {build} {flags} --swap none --share state:/state:rw -- sh /state/test"
        )
    };
    place.run(&line("--fault x --confidence 100")).exits(2).says("from 50 to 99.999");
    let commit = place.shell("git -C repo rev-parse culprit").stdout;
    // After 10 hits in 20 runs, the chances of one, two and three misses are 1/2, 6/23 and 13/92.
    let found = place
        .run(&line("--fault '* wanted' --known-fault '*' --confidence 50"))
        .exits(0)
        .says("The fault showed in 10 of 20 runs. A kernel counted as good after 3 runs without it,")
        .says("with a confidence of 71.7%")
        .says("Passed over: warning in mm/a.c other\n")
        .says("To: Ann <ann@example.org>\n")
        .says(&format!("Fixes: {:.12} (\"culprit\")\n\nWARNING: CPU: 0 PID: 1 at mm/a.c:1 wanted+0x1/0x2\n", commit));
    let reproducer = found.stdout.lines().last().unwrap().trim().strip_prefix("peakrig ").unwrap();
    place.write("state/runs", "\n");
    place.run(reproducer).exits(123).says("warning in mm/a.c wanted");
}

/// Each commit's file `kernel` names a pinned kernel, which the build command hands over.
#[test]
fn commits_are_bisected_through_a_merge_without_touching_the_checkout() {
    let place = Place::new().own_cache(BOOT_SETS).env("OLD", kernel_folder("7.0")).env("NEW", kernel_folder("7.1"));
    let history = r#"
        git init -q -b main repo; cd repo; git config user.name test; git config user.email test@example.org
        commit() { git add -A; git commit -q --allow-empty -m "$1"; git tag "$1"; }
        echo '$OLD' > kernel; commit start; commit a
        git checkout -q -b side; commit b; echo '$NEW' > kernel; commit culprit; commit c
        git checkout -q main; touch broken; commit does-not-build; rm broken; commit d
        git merge -q --no-ff -m merge side; commit end
        git bisect start; echo uncommitted > notes"#;
    place.shell(history).exits(0);
    let state =
        || place.shell("cd repo; git status; git bisect log; git for-each-ref; git worktree list").exits(0).stdout;
    let before = state();
    let build = r#"--build-command 'test ! -e broken && eval ln -s "\"$(cat kernel)\"" "\"$PEAKRIG_KERNEL_OUT\""'"#;
    let crash = "--swap none -- sh -c 'uname -r | grep -q ^7.0 || echo c > /proc/sysrq-trigger'";
    let line = format!("bisect --json --repo repo --old start --new end {build} {crash}");

    let mut interrupted = place.command(&line).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(interrupted.stderr.take().unwrap())
        .lines()
        .find(|line| line.as_ref().unwrap().contains("more after this"))
        .unwrap()
        .unwrap();
    interrupted.kill().and_then(|()| interrupted.wait()).unwrap();

    let found = place.run(&line).exits(0).says("resuming with 2 results").json();
    let step = &found["transitions"][0];
    assert_eq!(json!([step["subject"], step["untested"]]), json!(["culprit", []]));
    assert!(step["diff"].as_str().unwrap().contains("-exit status 0\n+kernel fault: panic"));
    assert_eq!(
        column(&found["skipped"], "kernel"),
        [place.shell("git -C repo rev-parse does-not-build").stdout.trim()]
    );
    assert_eq!(state(), before);
    assert_eq!(
        place.run(&format!("exec --cold --repo repo --kernel git:culprit {build} -- uname -r")).exits(0).stdout.trim(),
        release("7.1")
    );
}
