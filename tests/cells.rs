//! One test for each cell and probe of a profile, against the snapshots that `run` uses.
//!
//! `PEAKRIG_PROFILE=nightly cargo test --test cells` takes another profile than `default`.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use libtest_mimic::{Arguments, Failed, Trial};
use serde_json::Value;

fn peakrig(command: &str, arguments: &[&str]) -> Result<Value, Failed> {
    let profile = std::env::var("PEAKRIG_PROFILE").unwrap_or_else(|_| "default".to_owned());
    // Under CI the rig leaves no pending snapshot, which is insta's to write here.
    let output = Command::new(env!("CARGO_BIN_EXE_xtask"))
        .args([command, "--json", "--profile", &profile])
        .args(arguments)
        .env("CI", "1")
        .output()?;
    serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8_lossy(&output.stderr).into())
}

fn text(record: &Value, key: &str) -> String {
    record[key].as_str().unwrap_or_default().to_owned()
}

/// `cargo insta test --unreferenced=delete` deletes each snapshot that this file does not name. So it gets
/// those of every profile and of the other projects in the checkout, and lacks only what no cell owns.
fn reference_all_profiles(file: &Path) {
    // A shard without cells boots nothing.
    let run = peakrig("run", &["--shard", "1000/1000"]).unwrap();
    let orphans = run["orphans"].as_array().unwrap();
    let mut references = String::new();
    for folder in ["snapshots", "tests/data", "examples"] {
        let walk = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).into_iter();
        for found in walk.filter_entry(|found| found.file_name() != "target").map(Result::unwrap) {
            let name = found.file_name().to_string_lossy();
            if name.ends_with(".snap") && !(folder == "snapshots" && orphans.contains(&name.as_ref().into())) {
                references += &format!("{}\n", found.path().display());
            }
        }
    }
    File::options().append(true).create(true).open(file).unwrap().write_all(references.as_bytes()).unwrap();
}

fn main() {
    if let Some(file) = std::env::var_os("INSTA_SNAPSHOT_REFERENCES_FILE") {
        reference_all_profiles(Path::new(&file));
    }
    let Ok(Value::Array(tasks)) = peakrig("list", &[]).map_err(|error| panic!("{error:?}")) else { unreachable!() };
    let trials = tasks.into_iter().map(|task| Trial::test(text(&task, "snapshot_name"), move || test(&task)));
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

fn test(task: &Value) -> Result<(), Failed> {
    let record = &peakrig("run", &[&text(task, "id"), "--probe", &text(task, "probe")])?["cells"][0];
    // insta never sees what a review must not be able to accept.
    if !["match", "drift", "new"].contains(&text(record, "status").as_str()) {
        return Err(["status", "message", "reproduce"].map(|key| text(record, key)).join("\n").into());
    }
    insta::with_settings!({ snapshot_path => "../snapshots", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(text(record, "snapshot_name"), text(record, "snapshot"));
    });
    Ok(())
}
