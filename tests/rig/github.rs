//! `init --github`, and the scripts that the action and the workflows share. `scripts/action.py` runs the action.

use crate::support::{CHECKOUT, Place};

const WORKFLOW: &str = ".github/workflows/peakrig.yml";

#[test]
fn the_workflow_goes_to_the_repositorys_root_and_fits_the_matrix() {
    let place = Place::new();
    let matrix = "kernels: {k: debian:6.12}\nprofiles: {nightly: {swap: none}}";
    place.write("kernel: tests/matrix.yaml", matrix);
    let init = "git init -q; cd 'kernel: tests'; \"$PEAKRIG\" init --github --action us/rig@v1";
    place.shell(init).exits(0);
    let workflow = place.read(WORKFLOW);
    for line in ["- uses: us/rig@v1", "matrix: \"kernel: tests/matrix.yaml\"", "profile: nightly"] {
        assert!(workflow.lines().any(|found| found.trim() == line), "no {line} in\n{workflow}");
    }
    assert_eq!(place.read("kernel: tests/matrix.yaml"), matrix);
    place.shell(init).exits(2).says("peakrig.yml exists already");
}

#[test]
fn a_new_project_gets_both_files_or_neither() {
    let place = Place::new();
    place.shell("git init -q").exits(0);
    place.run("init --github --action 'us/rig@v1 #'").exits(2).says("OWNER/REPO@REF");
    place.run("init --github --matrix ../elsewhere.yaml").exits(2).says("a workflow cannot name");
    place.run("init --github --matrix '${{ github.token }}'").exits(2).says("a workflow cannot name");
    assert_eq!(place.list(""), [".git"]);
    place.run("init --github").exits(0);
    assert_eq!(place.list(""), [".git", ".github", "matrix.yaml"]);
    assert!(place.read(WORKFLOW).contains("matrix: \"matrix.yaml\"\n          profile: default\n"));
}

#[test]
fn a_pull_requests_body_fits_githubs_limit() {
    let place = Place::new().env("GITHUB_SERVER_URL", "https://hub.test").env("GITHUB_REPOSITORY", "us/project");
    let place = place.env("GITHUB_RUN_ID", "7").env("SCRIPT", format!("{CHECKOUT}/.github/scripts/body.sh"));
    place.write("out/summary.md", "# peakrig: ✓\n");
    assert!(place.shell("\"$SCRIPT\" out pins").exits(0).stdout.ends_with("here.\n\n# peakrig: ✓\n"));
    place.write("out/summary.md", "✓✓✓✓✓✓\n".repeat(20_000));
    place.write("pins", "\n".repeat(20_000));
    let body = place.shell("\"$SCRIPT\" out pins").exits(0).says("https://hub.test/us/project/actions/runs/7").stdout;
    assert!(body.len() <= 65_536 && body.ends_with("\n✓✓✓✓✓✓\n"), "{} bytes", body.len());
}

/// The build itself takes too long for a test. `scripts/bare-root.sh` runs what it makes.
#[test]
fn in_a_checkout_dist_packs_what_cargo_builds_and_nothing_else() {
    let place = Place::new().env("CARGO", "cargo");
    place.write("xtask/Cargo.toml", "[package]\nname = \"peakrig\"\n");
    place.script("bin/cargo", "exit 101");
    place.run("dist --out out").exits(4).says("did not build");
    assert!(place.list("out").is_empty());
    place.script("built", "echo \"built: $*\"");
    place.script("bin/cargo", "echo \"$*\" >&2; echo '{\"executable\":null}{\"executable\":\"./built\"}'");
    place.run("dist --out out").exits(0).says("--release").says("+crt-static").says("built: dist --no-build --out out");
}
