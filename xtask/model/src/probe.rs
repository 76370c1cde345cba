//! What is run in a cell.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use peakrig_language::Program;
use peakrig_peaks::protocol::Reclaim;
use peakrig_wire::axes::Swap;
use regex::Regex;

use super::cell::Cell;
use super::command::Command;
use super::family::{ChecksOrigin, Family, Scope};
use super::spec::{GuestOptions, GuestSpec};
use super::suite::Dialect;
use super::transfer::Transfer;
use peakrig_base::input::BadInput;

#[derive(Clone, Debug)]
pub enum Probe {
    Family(Arc<dyn Family>),
    User(Arc<UserProbe>),
}

#[derive(Debug, Default)]
pub struct UserProbe {
    pub name: String,
    pub command: Command,
    pub redactions: Vec<(Regex, String)>,
    pub timeout: Option<Duration>,
    /// What it asks of its guests.
    pub guest: GuestOptions,
    /// How to read single tests from its output.
    pub tests: Option<Dialect>,
    /// Globs in the guest.
    pub artifacts: Vec<String>,
}

impl Probe {
    pub fn name(&self) -> &str {
        match self {
            Probe::Family(family) => family.name(),
            Probe::User(probe) => &probe.name,
        }
    }

    pub fn scope(&self) -> Scope {
        if let Probe::Family(family) = self { family.scope() } else { Scope::Cell }
    }

    pub fn runs_unasked(&self) -> bool {
        let Probe::Family(family) = self else { return true };
        family.runs_unasked() || matches!(family.origin(), Some(ChecksOrigin::Matrix { .. }))
    }

    /// Its checks, if it is made of `.checks` files and they have no [mistake](Self::check).
    pub fn program(&self) -> Option<&Program> {
        if let Probe::Family(family) = self { family.program() } else { None }
    }

    /// Those that its checks need.
    pub fn controllers(&self) -> &[&str] {
        self.program().map_or(&[], |program| &program.needs.controllers)
    }

    /// Finds the mistakes in its `.checks` files.
    pub fn check(&self) -> Result<(), BadInput> {
        let mistake = if let Probe::Family(family) = self { family.mistake() } else { None };
        mistake.map_or(Ok(()), |mistake| Err(BadInput(mistake.to_owned())))
    }

    /// The flags that name it on a command line.
    pub fn flags(&self) -> String {
        if let Probe::Family(family) = self
            && let Some(ChecksOrigin::Flag(paths)) = family.origin()
        {
            return shell_words::join(paths.iter().flat_map(|path| ["--checks".into(), path.to_string_lossy()]));
        }
        format!("--probe {}", self.name())
    }

    pub fn check_ids(&self) -> Vec<String> {
        if let Probe::Family(family) = self {
            family.checks().into_iter().map(|check| check.id).collect()
        } else {
            Vec::new()
        }
    }

    /// The files of the user's that it needs in a guest.
    pub fn files(&self) -> &[Transfer] {
        match self {
            Probe::Family(family) => family.files(),
            Probe::User(probe) => &probe.command.files,
        }
    }

    pub fn command(&self) -> Option<&Command> {
        if let Probe::User(probe) = self { Some(&probe.command) } else { None }
    }

    pub fn artifacts(&self) -> &[String] {
        if let Probe::User(probe) = self { &probe.artifacts } else { &[] }
    }

    /// The cell that stands for all those that differ from `cell` in nothing that this probe depends on.
    pub fn home(&self, cell: &Cell) -> Cell {
        match self.scope() {
            Scope::Kernel => cell.made_plain(),
            Scope::Delegation => Cell { swap: Swap::None, reclaim: Reclaim::Proactive, ..cell.clone() },
            Scope::DelegationAndSwap => Cell { reclaim: Reclaim::Proactive, ..cell.clone() },
            Scope::Cell => cell.clone(),
        }
    }

    /// The guest that it runs in: `spec`, with what it needs added.
    pub fn guest(&self, spec: &GuestSpec) -> GuestSpec {
        let mut spec = spec.clone();
        match self {
            Probe::Family(family) => family.equip(&mut spec),
            Probe::User(probe) => spec.options.fill_from(&probe.guest),
        }
        spec
    }
}

/// A probe in a cell: what has one snapshot and one status.
#[derive(Clone, Debug)]
pub struct Task {
    pub cell: Cell,
    pub probe: Probe,
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.cell, self.probe.name())
    }
}

impl Task {
    /// The snapshot's file name without `.snap`.
    pub fn snapshot_name(&self) -> String {
        let Cell { kernel, swap, delegation, reclaim, .. } = &self.cell;
        let probe = self.probe.name();
        match self.probe.scope() {
            Scope::Kernel => format!("{probe}@{kernel}"),
            Scope::Delegation => format!("{probe}@{kernel}@{delegation}"),
            Scope::DelegationAndSwap => format!("{probe}@{kernel}@{swap}@{delegation}"),
            Scope::Cell => format!("{probe}@{}@{swap}@{delegation}@{reclaim}", kernel.replace('/', "@")),
        }
    }
}
