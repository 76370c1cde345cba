//! What each kernel does: a row for each check, test and feature, and a column for each kernel, from snapshots.

mod feature;
pub mod names;
mod reading;
mod rows;
pub mod search;
#[cfg(test)]
mod tests;
mod words;

use std::collections::BTreeSet;

use peakrig_language::Program;
use peakrig_peaks::protocol::Reclaim;
use peakrig_wire::axes::{Delegation, Swap};
use serde::Serialize;

use crate::family::{Outline, Scope};
use crate::snapshot::{Form, Snapshot};
use crate::upgrade::{self, Pair, SideResult, Upgrade};
pub use words::letter;

#[derive(Debug, Serialize)]
pub struct Atlas {
    /// Oldest first, and then distributions' kernels as the matrix lists them.
    pub kernels: Vec<String>,
    /// For each kernel, as `uname -r` prints it; null unless it is pinned.
    pub releases: Vec<Option<String>>,
    /// What differs between kernels, or fails.
    pub rows: Vec<Row>,
    /// What is the same on every kernel that measured it, and what none has measured.
    pub other_rows: Vec<Row>,
}

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum RowKind {
    /// It fails on every kernel that measured it.
    Failing,
    Changed,
    /// Some kernels lack it.
    Feature,
    Unmeasured,
    #[default]
    Unchanged,
}

#[derive(Debug, Default, Serialize)]
pub struct Row {
    /// The fragment of its link.
    pub id: String,
    pub kind: RowKind,
    pub probe: String,
    /// A check's id, a test's name, a feature, or an item of the surface.
    pub name: String,
    pub promise: Option<String>,
    /// Those that its steps touch.
    pub files: BTreeSet<String>,
    /// What systemd, Docker and Kubernetes call those.
    pub names: BTreeSet<&'static str>,
    /// Those in which the kernels differ in just this way, as `swap/delegation/reclaim`.
    pub set_ups: Vec<String>,
    /// For each kernel.
    pub columns: Vec<Column>,
    /// For each kernel.
    pub cells: Vec<AtlasCell>,
    pub variants: Vec<RowVariant>,
    /// The lines that are the same wherever it was measured.
    pub shared: Vec<String>,
    /// The steps in words, of a check that fails or differs.
    pub steps: Vec<String>,
    /// For a feature, the checks that need it, as `FAMILY/ID`.
    pub covers: Vec<String>,
    pub command: String,
    /// The verbs of its steps, and the keys and other parts of a feature.
    #[serde(skip)]
    pub terms: BTreeSet<String>,
}

/// How the id of a feature's row starts. No probe's name starts with a dash.
const FEATURE: &str = "-feature/";

impl Row {
    /// Whether it folds the files, keys and checks of one feature.
    pub fn is_feature(&self) -> bool {
        self.id.starts_with(FEATURE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Column {
    /// An index into the row's variants.
    Variant(usize),
    /// It was not measured there. The kernel's [`AtlasCell`] says why.
    Absent,
    NoSnapshot,
}

/// What one kernel does in one row.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AtlasCell {
    pub state: CellState,
    /// In sentences.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CellState {
    Holds,
    Fails,
    /// A test fails, as its suite said that it would.
    ExpectedFailure,
    /// It is there, and nothing says how it should be.
    Observed,
    /// The kernel has some parts of a feature.
    Partial,
    Absent,
    /// It is absent, and the kernel's config leaves out the option for it.
    NotBuiltIn,
    /// The kernel may well have it.
    NotMeasured,
    NoSnapshot,
}

impl AtlasCell {
    fn new(state: CellState, text: impl Into<String>) -> AtlasCell {
        AtlasCell { state, text: text.into() }
    }
}

/// One way of behaving.
#[derive(Debug, PartialEq, Serialize)]
pub struct RowVariant {
    pub fails: bool,
    /// Its lines, but for the shared ones.
    pub lines: Vec<String>,
}

/// All that an atlas is made from.
pub struct AtlasInput {
    /// In the order of [`Atlas::kernels`].
    pub kernels: Vec<AtlasKernel>,
    pub probes: Vec<ProbeSnapshots>,
    /// How the commands `diff` and `probe` start in this project.
    pub diff: String,
    pub probe: String,
}

pub struct AtlasKernel {
    pub name: String,
    pub release: Option<String>,
    /// Whether it is of the usual architecture and flavour, and so the first choice for a command.
    pub is_plain: bool,
    /// The options that its config is known to leave out.
    pub unset: Vec<&'static names::KernelOption>,
}

pub struct ProbeSnapshots {
    pub name: String,
    /// Those that name it on a command line.
    pub flags: String,
    pub scope: Scope,
    pub program: Option<Program>,
    pub outlines: Vec<Outline>,
    /// The plainest comes first, and stands for those that repeat it.
    pub set_ups: Vec<SetUpSnapshots>,
}

pub struct SetUpSnapshots {
    pub axes: (Swap, Delegation, Reclaim),
    /// For each kernel.
    pub snapshots: Vec<Option<String>>,
}

impl SetUpSnapshots {
    fn name(&self) -> String {
        let (swap, delegation, reclaim) = self.axes;
        format!("{swap}/{delegation}/{reclaim}")
    }

    /// The flags that ask for it.
    fn flags(&self, scope: Scope) -> String {
        let (swap, delegation, reclaim) = self.axes;
        let by_swap = matches!(scope, Scope::DelegationAndSwap | Scope::Cell);
        let flags = [
            (by_swap && swap != Swap::default()).then(|| format!(" --swap {swap}")),
            (delegation != Delegation::default()).then(|| format!(" --delegation {delegation}")),
            (reclaim != Reclaim::default()).then(|| format!(" --reclaim {reclaim}")),
        ];
        flags.into_iter().flatten().collect()
    }
}

impl AtlasKernel {
    /// The exact release, or else the name.
    pub fn label(&self) -> &str {
        self.release.as_ref().unwrap_or(&self.name)
    }
}

impl AtlasInput {
    pub fn atlas(&self, aliases: &'static [names::Alias]) -> Atlas {
        let mut all = rows::of(self);
        for row in &mut all {
            let applies = |alias: &&names::Alias| row.files.iter().chain(&row.terms).any(|term| alias.stands_for(term));
            row.names = aliases.iter().filter(applies).flat_map(names::Alias::names).collect();
        }
        all.sort_by_key(|row| row.kind);
        let (rows, other_rows) = all.into_iter().partition(|row| row.kind <= RowKind::Feature);
        let (kernels, releases) = self.kernels.iter().map(|it| (it.name.clone(), it.release.clone())).unzip();
        Atlas { kernels, releases, rows, other_rows }
    }

    /// What changes from the first of these kernels to the second, and why some probes could not be compared.
    /// Each probe is compared in the first set-up in which it ran on both.
    pub fn upgrade(&self, kernels: [usize; 2]) -> (Upgrade, Vec<(String, String)>) {
        let (mut found, mut untested) = (Vec::new(), Vec::new());
        let sides = kernels.map(|index| &self.kernels[index]);
        for probe in &self.probes {
            let ran = |set_up: &SetUpSnapshots, kernel: usize| {
                set_up.snapshots[kernel].clone().filter(|text| !nothing_ran(text)).map(SideResult::Snapshot)
            };
            let both = |set_up| Some((set_up, [ran(set_up, kernels[0])?, ran(set_up, kernels[1])?]));
            match probe.set_ups.iter().find_map(both) {
                Some((set_up, texts)) => found.push((probe, texts, self.diff_command(probe, set_up, kernels))),
                None => {
                    let why = format!("in no set-up has it a result on both {} and {}", sides[0].name, sides[1].name);
                    untested.push((probe.name.clone(), why));
                }
            }
        }
        let pairs = found.iter().map(|(probe, texts, command)| Pair {
            probe: &probe.name,
            program: probe.program.as_ref(),
            releases: sides.map(AtlasKernel::label),
            found: texts.each_ref(),
            command: Some(command),
        });
        (upgrade::classify(&Vec::from_iter(pairs), None), untested)
    }

    fn diff_command(&self, probe: &ProbeSnapshots, set_up: &SetUpSnapshots, kernels: [usize; 2]) -> String {
        let names = shell_words::join(kernels.map(|index| &self.kernels[index].name));
        format!("{} {names} {}{}", self.diff, probe.flags, set_up.flags(probe.scope))
    }
}

/// Whether the kernel could not host the cell. Such a snapshot is short, and this spares reading the others.
fn nothing_ran(text: &str) -> bool {
    let is_empty = |snapshot: Snapshot<'_>| snapshot.form == Form::Peaks && snapshot.items.is_empty();
    text.lines().nth(16).is_none() && is_empty(Snapshot::read(text))
}

/// Escapes what a link's fragment cannot hold.
fn fragment(text: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._/".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(escape).collect()
}
