//! Checks as data: the text of `.checks` files, the [`Program`] that it parses to, what a probe saw when it
//! carried that out, and the judge. Nothing here does I/O, or knows any one family.
//!
//! `docs/writing-checks.md` describes the language.

pub mod edits;
pub mod explore;
mod judge;
mod observation;
pub mod pack;
mod program;
mod report;
pub mod script;
mod verdict;

use std::fmt;

pub use judge::judge_by;
pub use observation::{Observation, Obstacle, Reading, Record, SwitchedOff, Trace, Why};
pub use program::{CONTROLLERS, LARGEST_FILE, Needs, Program, ProgramSource, SourceFile};
pub use report::{CheckOutcome, Outcome, Reason, Report, StepResult};
pub use script::Check;
pub use verdict::{Schema, Verdict};

pub fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<String>>().join(", ")
}

/// Sorted CPUs as the kernel lists them, such as `0-2,5`.
pub fn cpu_list(cpus: &[usize]) -> String {
    let ranges = cpus.chunk_by(|cpu, next| cpu + 1 == *next).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

/// Says that `name` is unknown, and which of `known` is nearest to it.
pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let name: String = name.chars().take(80).collect();
    let distance = |other: &&str| {
        (strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase()), other.len().abs_diff(name.len()))
    };
    match known.into_iter().min_by_key(distance) {
        Some(nearest) => format!("unknown {what} `{name}`; did you mean `{nearest}`?"),
        None => format!("unknown {what} `{name}`; none is defined"),
    }
}

/// A mistake in a file of checks, or an observation that does not fit them.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
