use anyhow::Result;
use peakrig_report::protocol::CheckId;

use super::command::Command;
use super::probes::Probe;
use super::rig::Rig;
use super::vm::{Extras, Options};
use crate::campaign::bisect as current;
pub use crate::model::bisection::{Bisection, Skipped, Transition};
use crate::model::cell::Cell;
use crate::model::spec::GuestSpec;

pub struct Question {
    pub cell: Cell,
    pub test: Test,
    pub options: Options,
    pub extras: Extras,
    pub repeat: u32,
    pub all: bool,
    pub restart: bool,
}

#[derive(Debug)]
pub enum Test {
    Probe(Probe),
    Check(CheckId),
    Command(Command),
}

impl Question {
    fn current(&self, rig: &Rig) -> current::Inquiry {
        let test = match &self.test {
            Test::Probe(probe) => current::Test::Probe(rig.project.matrix.whole(probe)),
            Test::Check(id) => current::Test::Check(Probe::Parity.current(), id.to_string()),
            Test::Command(command) => current::Test::Command(command.current()),
        };
        let spec = GuestSpec::new(&self.cell, &self.options.current(&self.extras));
        current::Inquiry { spec, test, repeat: self.repeat, all: self.all, restart: self.restart }
    }
}

pub mod commits {
    use super::{Bisection, Question, Result, Rig, current};

    pub fn run(rig: &Rig, question: &Question, dir: &std::path::Path, old: &str, new: &str) -> Result<Bisection> {
        current::commits::run(rig, &question.current(rig), dir, old, new)
    }
}

pub mod releases {
    use super::{Bisection, Question, Result, Rig, current};
    use crate::model::source::Source;

    pub fn run(rig: &Rig, question: &Question, old: &Source, new: &Source, with_mainline: bool) -> Result<Bisection> {
        current::releases::run(rig, &question.current(rig), old, new, with_mainline)
    }
}
