//! The flags that choose one cell.

use std::path::PathBuf;

use anyhow::{Context, Result};
use peakrig_peaks::protocol::Reclaim;
use peakrig_wire::axes::{Delegation, Swap};

use peakrig_base::input::{bad_input, variant};
use peakrig_base::progress;
use peakrig_model::cell::Cell;
use peakrig_run::project::Project;
use peakrig_run::twin::{self, Twin};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "The cell")]
pub struct SetUp {
    /// none, partition, file, zram, zswap, capped or unaccounted [default: partition]
    #[arg(long, value_parser = variant::<Swap>)]
    pub swap: Option<Swap>,
    /// root, user, namespace, withheld, read-only, disabled, v1, systemd-root, systemd-service, systemd-user, nspawn or nspawn-delegated [default: root]
    #[arg(long, value_parser = variant::<Delegation>)]
    pub delegation: Option<Delegation>,
    /// proactive or natural [default: proactive]
    #[arg(long, value_parser = variant::<Reclaim>)]
    pub reclaim: Option<Reclaim>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "The cell")]
pub struct CellFlags {
    /// A name from matrix.yaml, a path, SOURCE:VERSION, or a cell's whole id [default: the matrix's newest native one]
    #[arg(long, visible_alias = "cell")]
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

/// The flags of [`CellFlags`] that make no sense on an existing host.
pub const ONLY_FOR_CELLS: [&str; 5] = ["id", "kernel", "swap", "delegation", "like"];

impl SetUp {
    /// The cell with this id, or else this set-up on the kernel of this name.
    pub fn named(&self, project: &Project, name: &str) -> Result<Cell> {
        project.cell(name)?.map_or_else(|| self.on(project, Some(name)), Ok)
    }

    /// On the matrix's newest kernel, unless another is named.
    pub fn on(&self, project: &Project, kernel: Option<&str>) -> Result<Cell> {
        let kernel =
            kernel.or(project.matrix.newest_kernel().map(String::as_str)).context("the matrix has no kernels")?;
        Ok(Cell {
            kernel: kernel.to_owned(),
            source: project.source(kernel)?,
            settings: project.matrix.settings(kernel),
            swap: self.swap.unwrap_or_default(),
            delegation: self.delegation.unwrap_or_default(),
            reclaim: self.reclaim.unwrap_or_default(),
        })
    }
}

impl CellFlags {
    pub fn is_given(&self) -> bool {
        self.kernel.is_some() || self.like.is_some() || self.set_up.swap.is_some() || self.set_up.delegation.is_some()
    }

    /// Flags win over a cell's `id`, and over what `--like` would choose.
    pub fn cell(&self, project: &Project, id: Option<&str>) -> Result<Cell> {
        let by_id =
            match (id, self.kernel.as_deref()) {
                (Some(id), _) => Some(project.cell(id)?.ok_or_else(|| {
                    bad_input!("`{id}` is no cell's id; one looks like 6.12/partition/root/proactive")
                })?),
                (None, Some(kernel)) => project.cell(kernel)?,
                (None, None) => None,
            };
        let kernel = self.kernel.as_deref().filter(|_| id.is_some() || by_id.is_none());
        let over = |cell: Cell| {
            let SetUp { swap, delegation, reclaim } = self.set_up;
            let set_up = SetUp {
                swap: swap.or(Some(cell.swap)),
                delegation: delegation.or(Some(cell.delegation)),
                reclaim: reclaim.or(Some(cell.reclaim)),
            };
            set_up.on(project, Some(kernel.unwrap_or(&cell.kernel)))
        };
        match (by_id.clone(), &self.like) {
            (Some(cell), _) => over(cell),
            (None, None) => self.set_up.on(project, kernel),
            (None, Some(report)) => {
                let Twin { cell, unmatched } = twin::twin(project, report, self.fixed)?;
                let cell = over(cell)?;
                progress::note(format!("like {}: {cell}", report.display()));
                unmatched.iter().for_each(|difference| progress::note(format!("  not matched: {difference}")));
                Ok(cell)
            }
        }
    }
}
