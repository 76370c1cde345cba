//! `bisect`.

use anyhow::Result;
use peakrig_report::protocol::CheckId;

use super::Format;
use super::cell::SetUp;
use crate::Rig;
use crate::bisect::{self, Bisection, Question, Test};
use crate::command::Command;
use crate::input::variant;
use crate::output::terminal::coloured;
use crate::vm::{Extras, Options};

const AFTER_HELP: &str = "\
Examples:
  peakrig bisect --old 5.10 --new 7.3 --all
  peakrig bisect --old 6.12 --new 7.3 -- grep -q sock_throttled /sys/fs/cgroup/rig/memory.events
  peakrig bisect --repo ../linux --old v6.11 --new v6.12 --check reset-literal

Exit status: 0 found; 2 bad usage, or the ends behave the same; 3 skips leave a range, or the
behaviour is flaky; 4 the rig failed.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Bisect {
    /// The older kernel, or with --repo the older revision
    #[arg(long)]
    old: String,
    /// The newer one
    #[arg(long)]
    new: String,
    /// The behaviour is this probe's snapshot
    #[arg(long, value_name = "NAME", default_value = "parity", conflicts_with_all = ["check", "argv"])]
    probe: String,
    /// The behaviour is one check's outcome
    #[arg(long, value_name = "ID", value_parser = variant::<CheckId>, conflicts_with = "argv")]
    check: Option<CheckId>,
    /// Find every transition, not only the first
    #[arg(long)]
    all: bool,
    /// Test each kernel N times, and stop if the results differ
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Also try Ubuntu's mainline builds, which fill the gaps between Debian's series
    #[arg(long)]
    mainline: bool,
    /// Do not resume an interrupted bisection
    #[arg(long)]
    restart: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    set_up: SetUp,
    #[command(flatten)]
    command: Command,
    #[command(flatten)]
    extras: Extras,
    #[command(flatten)]
    options: Options,
}

impl Bisect {
    pub fn run(self, rig: &Rig) -> Result<u8> {
        let test: Test = match self.check {
            Some(id) => Test::Check(id),
            None if self.command.argv.is_empty() => Test::Probe(rig.project.matrix.probe(&self.probe)?.clone()),
            None => Test::Command(self.command),
        };
        let question: Question = Question {
            cell: self.set_up.on(&rig.project, None)?,
            test,
            options: self.options,
            extras: self.extras,
            repeat: self.repeat,
            all: self.all,
            restart: self.restart,
        };
        let found: Bisection = match &rig.builds.repo {
            Some(dir) => bisect::commits::run(rig, &question, dir, &self.old, &self.new)?,
            None => bisect::releases::run(
                rig,
                &question,
                &rig.project.source(&self.old)?,
                &rig.project.source(&self.new)?,
                self.mainline,
            )?,
        };
        self.format.print(&found, |found| coloured(&found.render(true)))?;
        Ok(found.exit_code())
    }
}
