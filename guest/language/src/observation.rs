//! What a probe saw while it carried out a family's steps, with no opinion about it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::Verdict;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "FamilyObservation")]
pub struct Observation {
    pub family: String,
    /// The release, as `uname -r` prints it.
    pub kernel: Option<String>,
    /// What the kernel has, but booted with switched off.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub switched_off: Vec<SwitchedOff>,
    /// Why no check could start.
    pub obstacle: Option<Obstacle>,
    /// The values that this host gave to `$page`, `$dev` and the like.
    pub variables: BTreeMap<String, String>,
    /// Whether only some of the checks were asked for.
    pub partial: bool,
    pub traces: Vec<Trace>,
}

impl Observation {
    pub fn new(family: &str, kernel: Option<String>) -> Self {
        Observation { family: family.to_owned(), kernel, ..Observation::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SwitchedOff {
    /// A controller, `psi`, or `pressure` for the cgroups' part of that.
    pub feature: String,
    /// What switches it on.
    pub remedy: String,
}

impl std::fmt::Display for SwitchedOff {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} ({})", self.feature, self.remedy)
    }
}

/// One check's steps, as far as they went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Trace {
    pub check: String,
    pub records: Vec<Record>,
    /// What kept the next step from giving a reading.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub obstacle: Option<Obstacle>,
    /// A limit of the host that was hit while the check ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_hit: Option<String>,
}

impl Trace {
    pub fn new(check: &str) -> Self {
        Trace { check: check.to_owned(), ..Trace::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    pub step: String,
    #[serde(flatten)]
    pub reading: Reading,
}

impl Record {
    pub fn new(step: &str, reading: Reading) -> Self {
        Record { step: step.to_owned(), reading }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "FamilyReading")]
pub enum Reading {
    Value(String),
    /// An errno's name, or `DEAD` or `SILENT` for a worker that gave no answer.
    Errno(String),
}

/// Why something was not measured.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Obstacle {
    pub code: Why,
    pub detail: String,
}

impl Obstacle {
    pub fn new(code: Why, detail: impl Into<String>) -> Self {
        Obstacle { code, detail: detail.into() }
    }
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.code, self.detail)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Why {
    KernelLacksFeature,
    AbsentController,
    AbsentFile,
    AbsentKey,
    AbsentSyscall,
    SwitchedOff,
    LacksFeature,
    #[strum(serialize = "no-cgroup2")]
    NoCgroup2,
    CgroupUnusable,
    ControllerWithheld,
    NeedsThrowaway,
    NeedsDisk,
    NeedsSwap,
    NeedsCpus,
    NeedsPrivilege,
    HostLimit,
    SetUpRefused,
    PreconditionMissed,
}

impl Why {
    /// The verdict of a family that measured nothing for this reason.
    pub fn verdict(self) -> Verdict {
        match self {
            _ if self <= Why::LacksFeature => Verdict::Unsupported,
            _ if self <= Why::HostLimit => Verdict::Blocked,
            _ => Verdict::Inconclusive,
        }
    }
}
