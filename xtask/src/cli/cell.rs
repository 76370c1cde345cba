//! The flags that choose one cell.

use std::path::PathBuf;

use anyhow::{Context, Result};
use peakrig_report::protocol::Reclaim;
use peakrig_wire::axes::{Delegation, Swap};

use crate::base::input::variant;
use crate::base::progress;
use crate::campaign::project::Project;
use crate::campaign::twin::{self, Twin};
use crate::model::cell::Cell;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "The cell")]
pub struct SetUp {
    /// none, partition, file, zram, zswap, capped or unaccounted [default: partition]
    #[arg(long, value_parser = variant::<Swap>)]
    pub swap: Option<Swap>,
    /// root, user, namespace, withheld, read-only, disabled, v1, systemd-service, systemd-user, nspawn or nspawn-delegated [default: root]
    #[arg(long, value_parser = variant::<Delegation>)]
    pub delegation: Option<Delegation>,
    /// proactive or natural [default: proactive]
    #[arg(long, value_parser = variant::<Reclaim>)]
    pub reclaim: Option<Reclaim>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "The cell")]
pub struct Choice {
    /// A name from matrix.yaml, a path, or SOURCE:VERSION [default: the matrix's newest]
    #[arg(long)]
    pub kernel: Option<String>,
    #[command(flatten)]
    pub set_up: SetUp,
    /// The cell nearest to the host in a report from `doctor --json` or `probe --json`
    #[arg(long, value_name = "REPORT.json")]
    like: Option<PathBuf>,
    /// That host with the doctor's fixes applied
    #[arg(long, requires = "like")]
    fixed: bool,
}

/// The flags of [`Choice`] that make no sense on an existing host.
pub const ONLY_FOR_CELLS: [&str; 4] = ["kernel", "swap", "delegation", "like"];

impl SetUp {
    /// On the matrix's newest kernel, unless another is named.
    pub fn on(&self, project: &Project, kernel: Option<&str>) -> Result<Cell> {
        let kernel =
            kernel.or(project.matrix.newest_kernel().map(String::as_str)).context("the matrix has no kernels")?;
        Ok(Cell {
            kernel: kernel.to_owned(),
            source: project.source(kernel)?,
            swap: self.swap.unwrap_or_default(),
            delegation: self.delegation.unwrap_or_default(),
            reclaim: self.reclaim.unwrap_or_default(),
        })
    }
}

impl Choice {
    pub fn is_given(&self) -> bool {
        self.kernel.is_some() || self.like.is_some() || self.set_up.swap.is_some() || self.set_up.delegation.is_some()
    }

    /// Flags win over what `--like` would choose.
    pub fn cell(&self, project: &Project) -> Result<Cell> {
        let Some(report) = &self.like else { return self.set_up.on(project, self.kernel.as_deref()) };
        let Twin { cell: twin, unmatched } = twin::twin(project, report, self.fixed)?;
        let SetUp { swap, delegation, reclaim } = self.set_up;
        let set_up = SetUp {
            swap: swap.or(Some(twin.swap)),
            delegation: delegation.or(Some(twin.delegation)),
            reclaim: reclaim.or(Some(twin.reclaim)),
        };
        let cell = set_up.on(project, Some(self.kernel.as_ref().unwrap_or(&twin.kernel)))?;
        progress::note(format!("like {}: {cell}", report.display()));
        unmatched.iter().for_each(|difference| progress::note(format!("  not matched: {difference}")));
        Ok(cell)
    }
}
