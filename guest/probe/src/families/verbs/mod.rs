//! What a step can do. The same function serves the probe and its workers.

mod cpu;
mod devices;
mod disk;
mod files;
mod kernel_memory;
mod kernel_workers;
mod memory;
mod mounts;
mod notices;
mod pressure;
mod ratio;
mod rdma;
mod stalls;
mod tasks;
mod values;

use std::io;

use nix::errno::Errno;
use peakrig_language::Obstacle;
pub use peakrig_language::Why;
use peakrig_language::script::{Variables, evaluate};
use serde::{Deserialize, Serialize};
pub use tasks::{cgroup_of, clone_process, state_in, task_state};

pub use super::executor::Executor;

const GROUPS: &[&[Verb]] = &[
    // One row for each file.
    cpu::VERBS,
    devices::VERBS,
    disk::VERBS,
    files::VERBS,
    kernel_memory::VERBS,
    kernel_workers::VERBS,
    memory::VERBS,
    mounts::VERBS,
    notices::VERBS,
    pressure::VERBS,
    ratio::VERBS,
    rdma::VERBS,
    stalls::VERBS,
    tasks::VERBS,
    values::VERBS,
];

pub struct Verb {
    name: &'static str,
    pub(super) run: fn(&mut Executor, &[String]) -> Reply,
}

impl Verb {
    pub const fn new(name: &'static str, run: fn(&mut Executor, &[String]) -> Reply) -> Verb {
        Verb { name, run }
    }
}

pub fn find(name: &str) -> Option<&'static Verb> {
    GROUPS.iter().copied().flatten().find(|verb| verb.name == name)
}

pub type Reply = Result<String, Failure>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Failure {
    Errno(i32),
    /// The worker died before it answered.
    Dead,
    /// The worker did not answer in time.
    Silent,
    /// The check cannot be measured here.
    Null(Obstacle),
    /// The check is wrong.
    Mistake(String),
}

impl Failure {
    pub fn null(why: Why, detail: impl Into<String>) -> Failure {
        Failure::Null(Obstacle::new(why, detail))
    }

    pub fn mistake(text: impl Into<String>) -> Failure {
        Failure::Mistake(text.into())
    }
}

impl From<Errno> for Failure {
    fn from(errno: Errno) -> Failure {
        Failure::Errno(errno as i32)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        error.raw_os_error().map_or_else(|| Failure::mistake(error.to_string()), Failure::Errno)
    }
}

/// Success, with no value.
pub fn done() -> Reply {
    Ok(String::new())
}

pub fn yes_or_no(yes: bool) -> Reply {
    Ok(if yes { "yes" } else { "no" }.to_owned())
}

/// The value of a word such as `4M` or `2*4096`.
pub fn amount<T: TryFrom<i128>>(word: &str) -> Result<T, Failure> {
    let number = evaluate(word, &Variables::new()).map_err(Failure::Mistake)?;
    number.try_into().map_err(|_| Failure::mistake(format!("{word} is out of range")))
}

/// What a word means, by a table.
pub fn choice<T: Copy>(word: &str, table: &[(&str, T)]) -> Result<T, Failure> {
    let meaning = table.iter().find(|(name, _)| *name == word).map(|(_, meaning)| *meaning);
    let names = || table.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    meaning.ok_or_else(|| Failure::mistake(format!("{word} is none of {}", names())))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_verbs_share_a_name() {
        let mut names = std::collections::BTreeSet::new();
        super::GROUPS.iter().copied().flatten().for_each(|verb| assert!(names.insert(verb.name), "{}", verb.name));
    }
}
