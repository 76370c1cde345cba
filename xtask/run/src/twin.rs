//! The cell that is most like a host that someone else has probed.

use std::path::Path;

use anyhow::Result;
use peakrig_peaks::environment::{Cgroup, Environment};
use peakrig_peaks::reason::{Cause, Code, Reason, Verdict};
use peakrig_wire::axes::{Delegation, Swap};
use serde::Deserialize;

use super::project::Project;
use peakrig_base::files;
use peakrig_base::input::bad_input;
use peakrig_model::arch::Arch;
use peakrig_model::cell::Cell;
use peakrig_model::family::{Family, Parity};
use peakrig_model::release::Series;
use peakrig_model::source::Source;
use peakrig_model::source::host::source_of;

/// What `doctor --json` and `probe --json` have in common.
#[derive(Deserialize)]
struct ReportedHost {
    reasons: Vec<Reason>,
    environment: Environment,
}

pub struct Twin {
    pub cell: Cell,
    /// What the cell does not reproduce.
    pub unmatched: Vec<String>,
}

/// With `fixed`, the host as it would be after the doctor's fixes.
pub fn twin(project: &Project, report: &Path, fixed: bool) -> Result<Twin> {
    let host: ReportedHost = files::read_json(report)
        .map_err(|error| bad_input!("--like takes the output of `doctor --json` or `probe --json`: {error:#}"))?;
    let (swap, delegation) = (host.swap(fixed), host.delegation(fixed));
    let cell = |(name, source): &(&String, &Source)| -> Cell {
        Cell {
            kernel: (*name).clone(),
            source: (*source).clone(),
            settings: project.matrix.settings(name),
            swap,
            delegation,
            reclaim: host.environment.reclaim.unwrap_or_default(),
        }
    };
    let mut cells: Vec<Cell> = project.kernels_by_age().iter().map(cell).collect();
    let release = host.environment.kernel.as_deref().unwrap_or("an unknown release");
    let series = |cell: &Cell| -> Series {
        Series::of(&project.version(&cell.source).map(|version| version.to_string()).unwrap_or_default())
    };
    let rank = |Series(major, minor): Series| -> u32 { major.saturating_mul(20).saturating_add(minor) };
    // Which kernels can answer is taken from the matrix's expectations, not from their versions.
    let passes = |cell: &Cell| -> bool {
        project
            .matrix
            .expected(
                &Cell { swap: Swap::Partition, delegation: Delegation::Root, ..cell.clone() }.to_string(),
                Parity.name(),
            )
            .contains(&Verdict::Pass)
    };
    let environment = &host.environment;
    let machine = |cell: &Cell| (cell.source.variant().arch().machine(), cell.source.variant().page_size());
    let wanted = (environment.architecture.as_deref().unwrap_or(Arch::HOST.machine()), environment.page_size);
    // No kernel of the matrix may be of the host's kind, and then the plainest stands in.
    let is_known = cells.iter().any(|cell| machine(cell).0 == wanted.0);
    let distance = |cell: &Cell| match machine(cell) {
        (name, _) if name != if is_known { wanted.0 } else { Arch::X86_64.machine() } => u64::MAX,
        (_, page_size) => page_size.abs_diff(wanted.1.unwrap_or_default()),
    };
    cells.reverse();
    cells.sort_by_key(|cell| {
        (fixed && !passes(cell), distance(cell), rank(series(cell)).abs_diff(rank(Series::of(release))))
    });
    // The host's own distribution comes first, unless the fix is another kernel.
    let lacks = [Cause::MemcgNotBuilt, Cause::NoPeakFile, Cause::NoSwapPeakFile, Cause::PeakReadOnly];
    let own = project.kernel_of_distribution(release).filter(|_| !(fixed && lacks.iter().any(|it| host.has(*it))));
    let cell = own.as_ref().map(cell).or(cells.into_iter().next());
    let cell = cell.ok_or_else(|| bad_input!("--like needs a matrix with kernels from an archive"))?;

    let mut unmatched: Vec<String> = Vec::new();
    if project.pin(&cell.source).is_none_or(|pin| pin.release != release) {
        let exact = source_of(release).map(|source| format!("; its own is --kernel '{source}'")).unwrap_or_default();
        let nearest = &cell.kernel;
        unmatched
            .push(format!("the kernel: the host runs {release}, and the nearest in the matrix is {nearest}{exact}"));
    }
    let made_by_a_set_up = |code: Code| -> bool {
        host.has_delegation_fault(delegation, code)
            || matches!(code, Code::Cause(cause) if (Cause::NoSwap..=Cause::NoSwapOut).contains(&cause))
    };
    unmatched.extend(
        host.reasons
            .iter()
            .filter(|reason| !fixed && !made_by_a_set_up(reason.code))
            .map(|reason| format!("{}: this cell does not have that fault", reason.code)),
    );
    let (architecture, page_size) = machine(&cell);
    unmatched.extend(
        environment
            .architecture
            .iter()
            .filter(|name| *name != architecture)
            .map(|name| format!("the architecture: {name}")),
    );
    unmatched.extend(
        environment.page_size.iter().filter(|size| **size != page_size).map(|size| format!("the page size: {size}")),
    );
    unmatched.extend(
        environment
            .cpus
            .iter()
            .filter(|count| **count != 1)
            .map(|count| format!("the number of CPUs: {count} (see --cpus)")),
    );
    unmatched.extend(
        environment.systemd.iter().filter(|_| !delegation.needs_systemd()).map(|version| format!("systemd {version}")),
    );
    Ok(Twin { cell, unmatched })
}

impl ReportedHost {
    fn has(&self, cause: Cause) -> bool {
        self.reasons.iter().any(|reason| reason.code == Code::Cause(cause))
    }

    fn swap(&self, fixed: bool) -> Swap {
        let device = self.environment.swap_devices.iter().flatten().next();
        match device {
            _ if !fixed && self.has(Cause::NoSwap) => Swap::None,
            _ if !fixed && self.has(Cause::NoSwapAccounting) => Swap::Unaccounted,
            _ if !fixed && (self.has(Cause::SwapCapped) || self.has(Cause::NoSwapOut)) => Swap::Capped,
            Some(_) if self.environment.zswap == Some(true) => Swap::Zswap,
            Some(device) if device.name.contains("/zram") => Swap::Zram,
            Some(device) if device.kind == "file" => Swap::File,
            _ => Swap::Partition,
        }
    }

    const FAULTS: [(Cause, Delegation); 5] = [
        (Cause::MemcgDisabled, Delegation::Disabled),
        (Cause::MemcgOnV1, Delegation::V1),
        (Cause::ControllerWithheld, Delegation::Withheld),
        (Cause::ControllerWithheld, Delegation::Nspawn),
        (Cause::CgroupReadOnly, Delegation::ReadOnly),
    ];

    fn has_delegation_fault(&self, delegation: Delegation, code: Code) -> bool {
        ReportedHost::FAULTS.iter().any(|(cause, with)| (Code::Cause(*cause), *with) == (code, delegation))
    }

    fn delegation(&self, fixed: bool) -> Delegation {
        let environment = &self.environment;
        let in_nspawn = environment.virtualisation.as_deref() == Some("systemd-nspawn");
        let cgroup: Option<&Cgroup> = environment.cgroup.as_ref();
        let in_service =
            cgroup.and_then(|cgroup| cgroup.chain.last()?.unit.as_ref()).is_some_and(|unit| unit.ends_with(".service"));
        match ReportedHost::FAULTS.into_iter().find(|(cause, _)| !fixed && self.has(*cause)) {
            Some((Cause::ControllerWithheld, _)) if in_nspawn => Delegation::Nspawn,
            Some((_, delegation)) => delegation,
            None if in_nspawn => Delegation::NspawnDelegated,
            None if cgroup.is_some_and(Cgroup::is_namespaced) => Delegation::Namespace,
            None if environment.uid.is_none_or(|uid| uid == 0) => Delegation::Root,
            None if environment.systemd.is_none() => Delegation::User,
            None if in_service => Delegation::SystemdService,
            None => Delegation::SystemdUser,
        }
    }
}
