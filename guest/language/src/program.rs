//! A program: the checks of one family, and the guest that they need.

use super::script::{self, Check, GuestLines, Need, Step};
use super::{Error, Observation, Report, judge_by, list};

/// The most bytes that one file of checks may have.
pub const LARGEST_FILE: u64 = 4 << 20;

/// The controllers that a check can name, in the order in which they are enabled.
pub const CONTROLLERS: &[&str] = &["cpu", "cpuset", "io", "memory", "pids", "hugetlb", "rdma", "misc", "dmem"];

/// A `.checks` file.
#[derive(Clone, Debug, PartialEq)]
pub struct SourceFile {
    /// What a mistake's message calls it.
    pub name: String,
    pub text: String,
}

/// A family's name and files. This is the form in which a program reaches the probe.
#[derive(Clone, Debug, PartialEq)]
pub struct ProgramSource {
    pub name: String,
    pub files: Vec<SourceFile>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub source: ProgramSource,
    /// In the order in which they run.
    pub checks: Vec<Check>,
    pub needs: Needs,
}

/// What a guest must have for every check of a program to be measured.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    pub cpus: u8,
    /// Memory nodes, each of which has a CPU.
    pub numa: u8,
    /// The most room, in bytes, that a check asks for.
    pub memory: u64,
    pub disk: bool,
    pub swap: bool,
    /// The checks make cpuset partitions, during which the kernel must start no worker. This takes a disk.
    pub spare_workers: bool,
    pub controllers: Vec<&'static str>,
}

impl ProgramSource {
    /// A mistake starts with its file and line.
    pub fn parse(&self) -> Result<Program, Error> {
        let files: Vec<_> = self.files.iter().map(|file| (file.name.as_str(), file.text.as_str())).collect();
        let (checks, guest) = script::parse_with_guest(&files)?;
        if checks.is_empty() {
            return Err(Error(format!("{}: there is no `check`", list(files.iter().map(|(name, _)| name)))));
        }
        Ok(Program { source: self.clone(), needs: Needs::of(&checks, guest), checks })
    }
}

impl Program {
    pub fn name(&self) -> &str {
        &self.source.name
    }

    /// Judges an observation of all the checks, or a partial one of some. It is an error if it has other steps.
    pub fn judge(&self, observation: Observation) -> Result<Report, Error> {
        if !observation.partial {
            return judge_by(&self.checks, observation);
        }
        let was_run = |check: &&Check| observation.traces.iter().any(|trace| trace.check == check.id);
        judge_by(&self.checks.iter().filter(was_run).cloned().collect::<Vec<_>>(), observation)
    }
}

impl Needs {
    fn of(checks: &[Check], guest: GuestLines) -> Needs {
        let needs = || checks.iter().flat_map(|check| check.needs.iter().copied());
        let uses = |variable: &str| checks.iter().any(|check| check.host_variables.contains(variable));
        let cpus = [("cpus", 2), ("cpu1", 2), ("cpu2", 3), ("cpu3", 4)].into_iter().filter(|(name, _)| uses(name));
        let makes_a_partition = |step: &Step| {
            let is_its_file = |word: &String| word.trim_end_matches('"').ends_with("cpuset.cpus.partition");
            matches!(&*step.verb, "write" | "set") && step.words.first().is_some_and(is_its_file)
        };
        let spare_workers = checks.iter().flat_map(|check| &check.steps).any(makes_a_partition);
        let is_named = |name: &&str| checks.iter().flat_map(|check| &check.controllers).any(|named| named == name);
        let numa = guest.numa.max(1);
        Needs {
            cpus: cpus.map(|(_, count)| count).fold(guest.cpus.max(numa), u8::max),
            numa,
            memory: needs().map(|need| if let Need::Memory(bytes) = need { bytes } else { 0 }).fold(0, u64::max),
            disk: spare_workers || uses("scratch") || uses("dev") || needs().any(|need| need == Need::Disk),
            swap: needs().any(|need| need == Need::Swap),
            spare_workers,
            controllers: CONTROLLERS.iter().copied().filter(is_named).collect(),
        }
    }
}
