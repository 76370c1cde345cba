//! One point of the matrix, and what is run there.

use std::fmt;

use globset::{Glob, GlobSet, GlobSetBuilder};
use peakrig_report::protocol::Reclaim;
use peakrig_wire::axes::{Delegation, Swap};

use crate::input::{BadInput, variant};
use crate::kernel::Source;
use crate::probes::Probe;
use crate::project::Project;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cell {
    /// The kernel's name.
    pub kernel: String,
    pub source: Source,
    pub swap: Swap,
    pub delegation: Delegation,
    pub reclaim: Reclaim,
}

impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}/{}/{}", self.kernel, self.swap, self.delegation, self.reclaim)
    }
}

impl Cell {
    /// The cell that an id names; `None` if the text is not shaped like an id.
    pub fn parse(id: &str, project: &Project) -> anyhow::Result<Option<Cell>> {
        let [reclaim, delegation, swap, kernel] = id.rsplitn(4, '/').collect::<Vec<&str>>()[..] else {
            return Ok(None);
        };
        let Ok(reclaim) = reclaim.parse() else { return Ok(None) };
        let (swap, delegation): (Swap, Delegation) =
            (variant(swap).map_err(BadInput)?, variant(delegation).map_err(BadInput)?);
        Ok(Some(Cell { kernel: kernel.to_owned(), source: project.source(kernel)?, swap, delegation, reclaim }))
    }

    /// The same set-up on another kernel.
    pub fn on(&self, source: &Source) -> Cell {
        Cell { kernel: source.to_string(), source: source.clone(), ..self.clone() }
    }

    /// The same kernel in the set-up that hides nothing of it.
    pub fn made_plain(&self) -> Cell {
        Cell { swap: Swap::None, delegation: Delegation::Root, reclaim: Reclaim::Proactive, ..self.clone() }
    }

    /// What the set-up needs on the kernel command line.
    pub fn kernel_arguments(&self) -> [Option<&'static str>; 2] {
        [self.swap.kernel_argument(), self.delegation.kernel_argument()]
    }

    /// The flags that choose this cell's set-up.
    pub fn set_up_flags(&self) -> String {
        format!("--swap {} --delegation {} --reclaim {}", self.swap, self.delegation, self.reclaim)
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
        let place: String =
            if self.probe.is_per_kernel() { self.cell.kernel.clone() } else { self.cell.to_string().replace('/', "@") };
        format!("{}@{place}", self.probe.name())
    }
}

/// Matches the cell ids that `pattern` matches, or whose leading parts it matches.
pub fn matcher(pattern: &str) -> Result<GlobSet, globset::Error> {
    GlobSetBuilder::new()
        .add(Glob::new(pattern)?)
        .add(Glob::new(&format!("{}/*", pattern.trim_end_matches('/')))?)
        .build()
}
