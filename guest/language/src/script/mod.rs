//! The language of the checks.

mod expand;
mod expectation;
mod number;
mod parse;
mod verbs;
mod words;

use std::collections::{BTreeMap, BTreeSet};

pub use expectation::{Expectation, Side, Test, is_like};
pub use number::evaluate;
pub use parse::parse;
pub(crate) use parse::{GuestLines, parse_with_guest};
pub use verbs::{VERBS, VerbForm};
pub use words::{fill, split, variable, variables_in};

use super::{Obstacle, Reading, Why};

pub type Variables = BTreeMap<String, String>;

/// The variables that the host gives, if it can.
pub const HOST_VARIABLES: &[&str] = &[
    "page", "probe", "uid", "path", "top", "cpu0", "cpu1", "cpu2", "cpu3", "cpus", "user", "user2", "root", "scratch",
    "dev",
];

/// One promise of the kernel, and the steps that test it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Check {
    pub id: String,
    pub promise: String,
    /// A heading of `cgroup-v2.rst`, or `FILE: HEADING` for another text.
    pub section: String,
    pub controllers: Vec<String>,
    pub needs: Vec<Need>,
    /// Those of [`HOST_VARIABLES`] that the steps use.
    pub host_variables: BTreeSet<String>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Throwaway,
    Disk,
    Swap,
    Root,
    Users,
    /// Bytes of room below the host's limits.
    Memory(u64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    SetUp,
    Judged,
    Observed,
    Require,
    Given,
    Maybe,
    Undo,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The worker, verb and words, as a snapshot shows them.
    pub text: String,
    pub role: Role,
    pub until: bool,
    pub start: bool,
    pub worker: Option<String>,
    pub verb: String,
    /// As written, for [`fill`].
    pub words: Vec<String>,
    pub name: Option<String>,
    pub expectation: Option<Expectation>,
    pub unless: Option<Expectation>,
}

impl Step {
    /// The worker that this step makes.
    pub fn newborn(&self) -> Option<&str> {
        self.words.first().filter(|_| matches!(&*self.verb, "spawn" | "thread" | "vfork")).map(String::as_str)
    }

    /// Whether an empty value is an answer, and not just the lack of an errno.
    pub fn reads(&self) -> bool {
        matches!(&*self.verb, "read" | "set" | "keys" | "list" | "value")
    }

    pub fn holds(&self, reading: &Reading, variables: &Variables) -> bool {
        self.expectation.as_ref().is_some_and(|expected| expected.compare(reading, variables).is_ok())
    }

    /// Whether the step need not be repeated after this reading.
    pub fn is_settled(&self, reading: &Reading, variables: &Variables) -> bool {
        !self.until
            || self.holds(reading, variables)
            || matches!(reading, Reading::Errno(errno) if errno == "DEAD" || errno == "SILENT")
            || self.unless.as_ref().is_some_and(|unless| unless.compare(reading, variables).is_ok())
    }

    /// Why the check cannot go on after this reading.
    pub fn obstacle(&self, reading: &Reading, variables: &Variables) -> Option<Obstacle> {
        let errno = match reading {
            Reading::Errno(errno) => Some(errno.as_str()),
            Reading::Value(_) => None,
        };
        let missed = || !self.holds(reading, variables);
        let why = match self.role {
            Role::SetUp if errno.is_some() => Why::SetUpRefused,
            Role::Require if missed() => Why::LacksFeature,
            Role::Given if missed() => Why::PreconditionMissed,
            Role::Judged if (self.until || errno == Some("SILENT")) && missed() => Why::PreconditionMissed,
            _ => return None,
        };
        let detail = match (errno, &self.expectation) {
            (None, Some(expected)) => format!("{} is not {expected}", self.text),
            (errno, _) => format!("{} gave {}", self.text, errno.unwrap_or_default()),
        };
        Some(Obstacle::new(why, detail))
    }

    /// Sets the variables that this step gives a value.
    pub fn remember(&self, reading: &Reading, variables: &mut Variables) {
        if let Reading::Value(value) = reading {
            for name in self.name.as_deref().into_iter().chain(self.newborn()) {
                variables.insert(name.to_owned(), value.clone());
            }
        }
    }
}
