//! `reproducer`.

use anyhow::Result;

use super::explain::{CheckName, NamedCheck};
use super::rig::Rig;
use peakrig_base::progress;
use peakrig_report::terminal;

const AFTER_HELP: &str = "\
Examples:
  peakrig reproducer cgroup-kill/dead-leader > repro.c
  cc -Wall -static -o repro repro.c
  peakrig exec --kernel 7.2 --probe cgroup-kill --copy-in repro -- ./repro

Exit status: 0 printed; 2 bad usage or input; 3 a step has no C form.
The program exits 0 if the promise holds, 1 if not, and 4 if it could not tell.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Reproducer {
    #[command(flatten)]
    check: CheckName,
}

impl Reproducer {
    pub fn run(&self, rig: &Rig) -> Result<u8> {
        let NamedCheck { name, probe, check } = self.check.find(&rig.project)?;
        match peakrig_explain::reproducer(&name, &check, probe.controllers()) {
            Ok(source) => terminal::print(source.trim_end()).map(|()| 0),
            Err(error) => {
                progress::note(format!("{name} has no reproducer: {error}"));
                Ok(3)
            }
        }
    }
}
