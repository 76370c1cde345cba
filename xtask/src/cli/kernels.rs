//! `kernels list`, `fetch` and `update`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::build::Build;
use super::format::Format;
use super::rig::Rig;
use peakrig_base::input::{bad_input, unknown};
use peakrig_base::pool;
use peakrig_base::text::columns;
use peakrig_downloads::archive::mainline;
use peakrig_downloads::tools::Tools;
use peakrig_downloads::update::{self, Update};
use peakrig_downloads::{kernel, releases, rpms, ubuntu};
use peakrig_model::arch::Arch;
use peakrig_model::release::Release;
use peakrig_model::source::Source;
use peakrig_model::variant::Variant;
use peakrig_vm::board;

const ARCHIVES: [&str; 6] = ["debian", "snapshot", "mainline", "ubuntu", "alma:9", "rpm:URL"];

#[derive(clap::Subcommand)]
pub enum Kernels {
    /// The matrix's kernels, or what the archives have
    List {
        /// What an archive has: debian, snapshot (Debian's of all time), mainline, ubuntu, or a source such as alma:9 or rpm:URL
        #[arg(long, value_name = "ARCHIVE", num_args = 0..=1, default_missing_value = "debian")]
        available: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Get kernels and QEMU into the cache
    Fetch {
        /// Names or sources [default: the matrix's pinned kernels for this host's architecture]
        #[arg(value_name = "KERNEL")]
        kernels: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Move the pins in images/ to each name's newest release
    Update {
        /// Pin QEMU, busybox, systemd and the other packages anew as well
        #[arg(long)]
        packages: bool,
        #[command(flatten)]
        format: Format,
    },
    /// Build a small kernel, and print the path to give to --kernel
    Build(Build),
}

#[derive(Serialize)]
struct KernelRow {
    name: Option<String>,
    source: String,
    release: Option<String>,
    cached: bool,
    missing: Vec<String>,
    /// The file that QEMU boots, once it has been fetched by this command.
    image: Option<PathBuf>,
}

impl KernelRow {
    fn new(rig: &Rig, name: Option<&str>, source: String, release: Option<&Release>) -> KernelRow {
        KernelRow {
            name: name.map(str::to_owned),
            source,
            release: release.map(|release| release.release.clone()),
            cached: release.is_some_and(|release| kernel::is_cached(&rig.store, release)),
            missing: release.map(|release| release.missing.clone()).unwrap_or_default(),
            image: None,
        }
    }
}

fn print(rows: &Vec<KernelRow>, format: Format) -> Result<u8> {
    let line = |row: &KernelRow| -> Vec<String> {
        let lacking = peakrig_peaks::text::list(
            row.missing
                .iter()
                .map(|name| name.strip_prefix("linux-").and_then(|rest| rest.split('-').next()).unwrap_or(name)),
        );
        let remarks = [
            if row.cached { "cached".to_owned() } else { String::new() },
            if lacking.is_empty() { lacking } else { format!("no package for: {lacking}") },
        ];
        row.name
            .iter()
            .cloned()
            .chain([row.source.clone(), row.release.clone().unwrap_or_default()])
            .chain(remarks)
            .collect()
    };
    format.print(rows, |rows| columns(&rows.iter().map(line).collect::<Vec<Vec<String>>>())).map(|()| 0)
}

impl Kernels {
    pub fn run(self, rig: &Rig) -> Result<u8> {
        match self {
            Kernels::List { available, format } => print(&list(rig, available.as_deref())?, format),
            Kernels::Fetch { kernels, format } => print(&fetch(rig, kernels)?, format),
            Kernels::Update { packages, format } => {
                let images = rig.project.images().ok_or_else(|| {
                    bad_input!("the built-in pins cannot be changed; `peakrig init` starts a matrix.yaml of your own")
                })?;
                if packages {
                    let named = rig.project.matrix.kernels.values().filter_map(Source::arch);
                    let used: BTreeSet<Arch> = named.chain([Arch::HOST]).collect();
                    used.into_iter().try_for_each(|arch| update::packages(&rig.store, &images, arch))?;
                }
                format
                    .print(&update::kernels(&rig.store, rig.project.matrix.kernels.values(), &images)?, describe)
                    .map(|()| 0)
            }
            Kernels::Build(build) => build.run(rig),
        }
    }
}

fn list(rig: &Rig, available: Option<&str>) -> Result<Vec<KernelRow>> {
    let bare = |source: String| -> KernelRow { KernelRow::new(rig, None, source, None) };
    let listed = |release: &Release| KernelRow::new(rig, None, release.source.clone(), Some(release));
    let of_ubuntu = |series: Option<&str>| -> Result<Vec<KernelRow>> {
        let row = |(name, release)| KernelRow::new(rig, None, format!("ubuntu:{name}"), Some(release));
        Ok(ubuntu::present(&rig.store, series)?.iter().map(row).collect())
    };
    Ok(match available {
        None => {
            let row = |(name, source): (&String, &Source)| {
                KernelRow::new(rig, Some(name), source.to_string(), rig.project.pin(source))
            };
            rig.project.matrix.kernels.iter().map(row).collect()
        }
        Some("debian") => {
            let arch = rig.store.builds.arch.unwrap_or(Arch::HOST);
            let catalog = rig.store.catalog(arch)?;
            let releases = Variant::all_for(arch).into_iter().flat_map(|variant| catalog.releases_of(variant));
            releases.map(|release| listed(&release)).collect()
        }
        Some("snapshot") => {
            releases::former_versions(&rig.store).into_iter().map(|version| bare(format!("debian:{version}"))).collect()
        }
        Some("mainline") => {
            mainline::tags(&rig.store.archives)?.into_iter().map(|tag| bare(format!("mainline:{tag}"))).collect()
        }
        Some("ubuntu") => of_ubuntu(None)?,
        Some(other) if !other.contains(':') && !rig.project.matrix.kernels.contains_key(other) => {
            return Err(bad_input!("{}", unknown("archive", other, ARCHIVES)));
        }
        Some(other) => match rig.project.source(other)? {
            Source::Rpm(rpm) => rpm.select(rpms::releases(&rig.store, &rpm, true)?).iter().map(listed).collect(),
            source => {
                let (series, _) =
                    source.ubuntu_series().ok_or_else(|| bad_input!("{}", unknown("archive", other, ARCHIVES)))?;
                of_ubuntu(Some(series))?
            }
        },
    })
}

fn fetch(rig: &Rig, mut names: Vec<String>) -> Result<Vec<KernelRow>> {
    let everything = names.is_empty();
    if everything {
        names.extend(
            rig.project
                .matrix
                .kernels
                .iter()
                .filter(|(_, source)| source.can_be_pinned() && source.arch() != Some(Arch::FOREIGN))
                .map(|(name, _)| name.clone()),
        );
    }
    let sources = names.iter().map(|name| Ok((name, rig.project.source(name)?))).collect::<Result<Vec<_>>>()?;
    let rows = pool::map(&sources, pool::cores(), |(name, source)| {
        let kernel = rig.store.kernel(source)?;
        Ok(KernelRow {
            release: Some(kernel.release.clone()),
            cached: true,
            image: Some(kernel.disk.as_ref().map_or_else(|| kernel.image(), |disk| disk.path.clone())),
            ..KernelRow::new(rig, Some(name), source.to_string(), None)
        })
    });
    let rows = rows.into_iter().collect::<Result<Vec<_>>>()?;
    let archs = sources.iter().map(|(_, source)| Ok(rig.store.kernel(source)?.platform.arch));
    for arch in archs.collect::<Result<BTreeSet<Arch>>>()? {
        let host = Arch::HOST;
        let always = [(host, board::of(arch).qemu), (host, "guest"), (arch, "guest"), (arch, "fuse-overlayfs")];
        let more = [(host, "mke2fs"), (arch, "systemd"), (host, "virtiofsd")].into_iter().filter(|_| everything);
        for (arch, set) in always.into_iter().chain(more) {
            Tools::unpack(&rig.store, arch, set)?;
        }
        rig.store.programs(arch)?;
    }
    Ok(rows)
}

fn describe(update: &Update) -> String {
    let mut lines: Vec<String> = update
        .moved
        .iter()
        .map(|moved| {
            format!("moved: {} from {} to {}", moved.source, moved.from.as_deref().unwrap_or("no pin"), moved.to)
        })
        .collect();
    if lines.is_empty() {
        lines.push("Every pin is at its newest release.".to_owned());
    }
    lines.extend(
        update
            .new_series
            .iter()
            .map(|series| format!("new series: {series}; add \"{series}\": debian:{series} to the matrix")),
    );
    lines.extend(update.ended.iter().map(|source| format!("ended: no suite has {source} any more; its pin stays")));
    lines.extend(update.incomplete.iter().map(|remark| format!("incomplete: {remark}")));
    lines.join("\n")
}
