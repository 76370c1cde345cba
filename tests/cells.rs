//! One test for each cell and probe of a profile, against the snapshots that `run` uses.
//!
//! `PEAKRIG_PROFILE=nightly cargo test --test cells` takes another profile than `default`.

use std::sync::Arc;

use clap::Parser;
use libtest_mimic::{Arguments, Failed, Trial};
use peakrig::matrix::Task;
use peakrig::matrix::select::Selection;
use peakrig::run::Status;
use peakrig::vm::Options;
use peakrig::{Rig, Settings};

#[derive(Parser)]
struct Defaults {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    options: Options,
}

fn main() {
    let Defaults { settings, options } = Defaults::parse_from(["cells"]);
    let rig = Arc::new(Rig::new(&settings).unwrap());
    let selection =
        Selection { profiles: std::env::var("PEAKRIG_PROFILE").into_iter().collect(), ..Selection::default() };
    let trials = rig.project.matrix.select(&selection).unwrap().into_iter().map(|task| {
        let (rig, options) = (rig.clone(), options.clone());
        Trial::test(task.snapshot_name(), move || test(&rig, &task, &options))
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

fn test(rig: &Rig, task: &Task, options: &Options) -> Result<(), Failed> {
    let record = peakrig::run::one(rig, task, options);
    // insta never sees what a review must not be able to accept.
    if record.status != Status::Match && !record.can_be_blessed() {
        return Err(format!("{}: {}\n{}", record.status, record.message.unwrap_or_default(), record.reproduce).into());
    }
    insta::with_settings!({ snapshot_path => "../snapshots", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(record.snapshot_name, record.snapshot.unwrap());
    });
    Ok(())
}
