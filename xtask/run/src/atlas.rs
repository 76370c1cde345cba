//! Gathers a project's snapshots, and the built-in ones, for an atlas. Nothing boots.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use indexmap::IndexMap;
use peakrig_peaks::protocol::CheckId;
use peakrig_wire::axes::Swap;

use super::explained::peaks::promise;
use super::project::Project;
use super::snapshots::Snapshots;
use peakrig_downloads::pins::Pins;
use peakrig_model::atlas::names::{Alias, KernelOption};
use peakrig_model::atlas::{AtlasInput, AtlasKernel, ProbeSnapshots, SetUpSnapshots};
use peakrig_model::definition::is_built_in;
use peakrig_model::family::{Family, Outline, Parity};
use peakrig_model::matrix::Matrix;
use peakrig_model::probe::{Probe, Task};
use peakrig_model::release::Release;
use peakrig_model::source::Source;
use peakrig_model::variant::{Flavour, Variant};

pub static ALIASES: LazyLock<Vec<Alias>> =
    LazyLock::new(|| serde_yaml::from_str(include_str!("../../../checks/aliases.yaml")).expect("a test reads it"));
pub static OPTIONS: LazyLock<Vec<KernelOption>> =
    LazyLock::new(|| serde_yaml::from_str(include_str!("../../../checks/options.yaml")).expect("a test reads it"));

/// A column, and the project whose pins say what it is.
struct Column<'a> {
    source: &'a Source,
    project: &'a Project,
}

impl Column<'_> {
    fn pin(&self) -> Option<&Release> {
        self.project.pin(self.source)
    }
}

/// A kernel that floats has no place among the others, unless it stands for a distribution.
fn has_column(source: &Source) -> bool {
    !source.floats() || source.is_distribution()
}

/// The columns are oldest first. Distributions' kernels come after those, as the matrix lists them.
pub fn read(project: &Project, probes: &[Probe]) -> Result<AtlasInput> {
    let matrix = Matrix::parse(peakrig_embedded::MATRIX, Path::new("/"))?;
    let built_in = Project { file: None, matrix, pins: Pins::load(None)? };
    let mut columns: IndexMap<String, Column<'_>> = IndexMap::new();
    columns.extend(project.matrix.kernels.iter().map(|(name, source)| (name.clone(), Column { source, project })));
    let mut column_of = IndexMap::new();
    for (name, source) in built_in.matrix.kernels.iter().filter(|(_, source)| has_column(source)) {
        column_of.insert(name, place(name, Column { source, project: &built_in }, project, &mut columns));
    }

    // By probe, set-up and column. The project's own snapshots come first, and win.
    let mut stored = vec![IndexMap::<_, IndexMap<String, String>>::new(); probes.len()];
    for from in [project, &built_in] {
        let (snapshots, tasks) = (Snapshots::beside(from), from.matrix.all_tasks());
        let is_own = std::ptr::eq(from, project);
        for (probe, stored) in probes.iter().zip(&mut stored).filter(|(probe, _)| is_own || is_built_in(probe)) {
            for task @ Task { cell, .. } in tasks.iter().filter(|task| task.probe.name() == probe.name()) {
                let column = if is_own { Some(&cell.kernel) } else { column_of.get(&cell.kernel) };
                let home = probe.home(cell);
                let found = stored.entry((home.swap, home.delegation, home.reclaim)).or_default();
                let Some(column) = column.filter(|name| has_column(&cell.source) && !found.contains_key(*name)) else {
                    continue;
                };
                let text = snapshots.read_comparable(&task.snapshot_name(), probe)?;
                found.extend(text.map(|text| (column.clone(), text)));
            }
        }
    }
    // Without its checks, a probe's rows would lose their files, and a search would say that nothing checks those.
    probes.iter().try_for_each(Probe::check)?;
    columns.retain(|name, _| stored.iter().flat_map(IndexMap::values).any(|found| found.contains_key(name)));
    columns.sort_by_cached_key(|_, Column { source, project }| {
        let (version, variant) = (project.version(source), source.variant());
        (version.is_none(), version.map(|version| (version, variant != Variant::Amd64(Flavour::Generic), variant)))
    });

    let of_probe = |(probe, mut stored): (&Probe, IndexMap<_, IndexMap<String, String>>)| {
        stored.retain(|_, found| !found.is_empty());
        stored.sort_by_key(|&(swap, delegation, reclaim), _| {
            (delegation, swap != Swap::Partition, reclaim != Default::default())
        });
        let set_up = |(axes, mut found): (_, IndexMap<String, String>)| SetUpSnapshots {
            axes,
            snapshots: columns.keys().map(|name| found.swap_remove(name)).collect(),
        };
        (!stored.is_empty()).then(|| ProbeSnapshots {
            name: probe.name().to_owned(),
            flags: probe.flags(),
            scope: probe.scope(),
            program: probe.program().cloned(),
            outlines: outlines(probe),
            set_ups: stored.into_iter().map(set_up).collect(),
        })
    };
    let kernel = |(name, column): (&String, &Column<'_>)| AtlasKernel {
        name: name.clone(),
        release: column.pin().map(|pin| pin.release.clone()),
        is_plain: column.source.variant() == Variant::Amd64(Flavour::Cloud) && !column.source.is_distribution(),
        unset: OPTIONS.iter().filter(|option| option.unset_in.contains(&column.source.to_string())).collect(),
    };
    Ok(AtlasInput {
        kernels: columns.iter().map(kernel).collect(),
        probes: probes.iter().zip(stored).filter_map(of_probe).collect(),
        diff: project.command("diff"),
        probe: project.command("probe"),
    })
}

/// The name of the column for a built-in kernel: that of the project's kernel which is the very same, or else of a
/// new one. The project's commands take that name for this release.
fn place<'a>(name: &str, new: Column<'a>, project: &Project, columns: &mut IndexMap<String, Column<'a>>) -> String {
    let exact = |column: &Column<'_>| column.pin().map_or_else(|| column.source.to_string(), |pin| pin.source.clone());
    let is_same = |(name, column): &(&String, &Column<'_>)| {
        exact(column) == exact(&new) && has_column(column.source) && project.matrix.settings(name).append.is_empty()
    };
    let same = columns.iter().filter(is_same).min_by_key(|(other, _)| *other != name);
    if let Some((name, _)) = same {
        return name.clone();
    }
    let is_free = !columns.contains_key(name) && exact(&Column { project, ..new }) == exact(&new);
    let name = if is_free { name.to_owned() } else { exact(&new) };
    columns.insert(name.clone(), new);
    name
}

fn outlines(probe: &Probe) -> Vec<Outline> {
    let of_peaks =
        |id: &CheckId| Outline { id: id.to_string(), promise: Some(promise(*id).to_owned()), ..Outline::default() };
    match probe {
        Probe::Family(family) if family.name() == Parity.name() => CheckId::ALL.iter().map(of_peaks).collect(),
        Probe::Family(family) => family.checks(),
        Probe::User(_) => Vec::new(),
    }
}
