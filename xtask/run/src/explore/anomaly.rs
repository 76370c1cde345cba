//! What an oracle reports, and how far its consequences can reach.

use std::sync::LazyLock;

use peakrig_language::explore::AFFINITY;
use regex::Regex;
use serde::Serialize;

use super::files::{self, USUAL};
use super::sequence::{Sequence, split_path};
use super::state::{Subject, is_task};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Oracle {
    TwoKernels,
    Invariant,
    History,
    Fault,
}

/// A statement of `cgroup-v2.rst`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Promise {
    pub section: &'static str,
    pub text: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Anomaly {
    pub oracle: Oracle,
    /// After how many actions it shows.
    pub after: usize,
    pub subject: Subject,
    /// An expectation of the language.
    pub expected: String,
    /// What was read in its place, or a fault's signature.
    pub found: String,
    pub promise: Option<Promise>,
    /// Whether it is the value that a file starts with.
    pub is_default: bool,
    /// Only a fault has one.
    pub origin: Option<FaultOrigin>,
    pub grounds: Option<Grounds>,
}

/// The other readings from which an invariant has worked out what it expects. One of them may be the wrong one, so a
/// check that took them for granted would still fail on a mended kernel.
#[derive(Clone, Debug, PartialEq)]
pub enum Grounds {
    /// Each reading, with the expectation that it met.
    Given(Vec<(Subject, String)>),
    /// The subject is at least their sum, less the slack.
    Sum { terms: Vec<Subject>, slack: u64 },
}

#[derive(Clone, Debug, PartialEq)]
pub struct FaultOrigin {
    /// The index of the kernel that logged it.
    pub kernel: usize,
    /// Whether the probe notices it by itself, so that the log need not be read to rule it out.
    pub taints: bool,
    /// The other programs that may have caused it.
    pub suspects: Vec<Sequence>,
}

/// Text with every amount, list of numbers and name of a task or cgroup made the same.
pub fn blurred(text: &str) -> String {
    static PARTICULAR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(words )?(\$[a-z]+[/a-f]* ?)+|(/[a-f.]+)+|[0-9][-,.0-9]*([KM]$)?").expect("a constant")
    });
    PARTICULAR.replace_all(text, "N").into_owned()
}

impl Anomaly {
    pub fn new(oracle: Oracle, after: usize, subject: Subject, expected: String, found: String) -> Anomaly {
        Anomaly {
            oracle,
            after,
            subject,
            expected,
            found,
            promise: None,
            is_default: false,
            origin: None,
            grounds: None,
        }
    }

    pub fn is_fault(&self) -> bool {
        self.oracle == Oracle::Fault
    }

    /// The file that it is about, or for a task and the core's steps a name of the same form.
    pub fn area(&self, sequence: &Sequence) -> String {
        match &self.subject {
            Subject::Item { item, .. } if item == AFFINITY => "cpuset.affinity".to_owned(),
            Subject::Item { owner, item, .. } if is_task(owner) => format!("task.{item}"),
            Subject::Item { item: file, .. } | Subject::Presence { file, .. } | Subject::Notification { file, .. } => {
                file.clone()
            }
            Subject::Result => match (sequence.write(self.after - 1), &*sequence.actions[self.after - 1].verb) {
                (Some(write), _) => write.file.to_owned(),
                (None, "read") => {
                    let index = self.after - 1;
                    split_path(sequence.path(index, sequence.actions[index].word(0))).1.to_owned()
                }
                (None, "pin") => "cpuset.pin".to_owned(),
                (None, verb) => format!("task.{verb}"),
            },
            Subject::KernelLog => "kernel".to_owned(),
        }
    }

    /// How the areas begin in which later anomalies may only follow from this one.
    pub fn reach(&self, sequence: &Sequence) -> String {
        let area = self.area(sequence);
        let is_inert = match &self.subject {
            Subject::Item { item, .. } if item.ends_with("current") => false,
            Subject::Item { item, .. } => self.is_default || files::facts(item).is_cumulative || item == "cgroup.stat",
            Subject::Result if sequence.actions[self.after - 1].verb == "read" => true,
            Subject::Result => matches!(&*area, "task.cgroup" | "memory.peak"),
            Subject::Presence { .. } => false,
            Subject::Notification { .. } | Subject::KernelLog => true,
        };
        match files::controller_of(&area) {
            _ if is_inert => area,
            "cgroup" | "task" => String::new(),
            controller => format!("{controller}."),
        }
    }

    /// What is equal for the same misbehaviour in another program.
    pub fn symptom(&self, sequence: &Sequence) -> String {
        let area = self.area(sequence);
        let last = self.after.checked_sub(1);
        let written = last.and_then(|index| sequence.write(index)).filter(|write| write.file == area);
        let is_dead = |state: &str| state.contains('Z') || state.contains("gone");
        let contrast = match (self.expected.parse::<u64>(), self.found.parse::<u64>()) {
            _ if matches!(&*area, "cpuset.affinity" | "cpuset.cpus.effective") => "other CPUs".to_owned(),
            _ if self.subject != Subject::Result
                && matches!(&*area, "cgroup.subtree_control" | "cgroup.controllers") =>
            {
                "other controllers".to_owned()
            }
            _ if area == "task.state" && is_dead(&self.found) != is_dead(&self.expected) => {
                if is_dead(&self.found) { "dead" } else { "alive" }.to_owned()
            }
            (Ok(expected), Ok(found)) => if found < expected { "less" } else { "more" }.to_owned(),
            _ => format!("{} for {}", blurred(&self.found), blurred(&self.expected)),
        };
        let what = match (&self.subject, written) {
            (Subject::KernelLog, _) => return self.found.clone(),
            // Several files share the code that reads such a value.
            (_, Some(write)) if files::facts(write.file).row_of(write.value) != USUAL && self.promise.is_none() => {
                return format!("{} {}", self.oracle, sequence.shape(self.after - 1));
            }
            (Subject::Result, _) => format!("{} result", sequence.shape(self.after - 1)),
            (Subject::Item { key: None, .. }, _) if self.is_default => {
                format!("{} default", files::controller_of(&area))
            }
            (Subject::Item { key, .. }, _) => format!("{area} {}", key.as_deref().unwrap_or_default()),
            (Subject::Presence { file, .. }, _) => format!("{} files", files::controller_of(file)),
            (Subject::Notification { .. }, _) => format!("{area} notification"),
        };
        format!("{} {}: {contrast} {}", self.oracle, blurred(&what), self.promise.map_or("", |promise| promise.text))
    }
}
