//! Which release a source means.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use debversion::Version;

use super::archive::{mainline, snapshot};
use super::index::{self, Expired, IndexFilter};
use super::rpms;
use super::store::{Store, clone_error};
use super::ubuntu;
use peakrig_base::input::{bad_input, unknown};
use peakrig_base::{cache, files, pool, progress};
use peakrig_model::arch::Arch;
use peakrig_model::catalog::{Catalog, assemble, is_part};
use peakrig_model::release::{Listed, Release, version_answers_to};
use peakrig_model::source::Source;
use peakrig_model::source::rpm::RpmSource;
use peakrig_model::variant::Variant;

impl Store {
    /// Debian's kernels, as the mirror listed them when first asked.
    pub fn catalog(&self, arch: Arch) -> Result<&Catalog> {
        self.catalogs[arch as usize].get_or_init(|| self.load_catalog(arch)).as_ref().map_err(clone_error)
    }

    fn load_catalog(&self, arch: Arch) -> Result<Catalog> {
        let suites: &[String] = &self.pins.kernels.suites;
        let found = pool::map(suites, 4, |suite| index::debian(self, suite, IndexFilter::Kernels, arch));
        let mut listed: Vec<Listed> = Vec::new();
        for suite in found {
            match suite {
                Err(error) if error.is::<Expired>() => progress::note(error),
                other => listed.extend(other?.into_iter().flatten()),
            }
        }
        ensure!(!listed.is_empty(), "the mirror has no kernels in any of the suites {}", suites.join(", "));
        Ok(Catalog { listed })
    }

    /// The newest release that answers to `version`, from the pool or else from the snapshot archive.
    fn find_release(&self, version: &str, variant: Variant) -> Result<Release> {
        let (catalog, whole) = (self.catalog(variant.arch())?, &*variant.join(version));
        let name = version.trim_end_matches("-cloud-arm64");
        // `6.1.0-59-arm64` is a generic kernel's release, and `6.1.195-1-arm64` a version of the cloud one.
        let variants: Vec<_> = [variant].into_iter().chain(Variant::of_release(whole)).collect();
        let bootable = |listed: &[Listed]| -> Vec<Release> {
            let all = variants.iter().flat_map(|variant| assemble(listed, *variant));
            all.filter(|release| !release.packages.is_empty()).collect()
        };
        let answers = |release: &Release| {
            release.release == whole
                || (Variant::of_release(&release.release) == Some(variant) && release.answers_to(name))
        };
        let releases = bootable(&catalog.listed);
        if let Some(release) = releases.iter().rfind(|release| answers(release)) {
            return Ok(completed(self, release.clone()));
        }
        // A release such as `6.9.7+bpo-cloud-amd64` starts with its upstream version.
        let upstream = Variant::of_release(whole).and(name.split(['+', '-']).next()).unwrap_or(name);
        let mut former = former_versions(self);
        let wanted = if former.iter().any(|version| version_answers_to(version, name)) { name } else { upstream };
        former.retain(|version| version_answers_to(version, wanted));
        for version in former.iter().rev().take(8) {
            let is_wanted = |package: &str| variants.iter().any(|variant| is_part(package, *variant));
            let listed = snapshot::packages(&self.archives, version, variant.arch(), is_wanted)?;
            if let Some(release) = bootable(&listed).into_iter().rfind(answers) {
                return Ok(release);
            }
        }
        Err(bad_input!(
            "{}",
            unknown("Debian kernel", name, releases.iter().filter_map(|release| release.version.split('-').next()))
        ))
    }
}

/// A Debian release with the packages that the pool lacks, as far as the snapshot archive can deliver them.
///
/// A pin is completed only when it is updated. Otherwise its snapshots would depend on what can be reached.
pub(crate) fn completed(store: &Store, release: Release) -> Release {
    let is_bootable_debian = release.source.starts_with("debian:") && !release.packages.is_empty();
    if !is_bootable_debian || store.archives.snapshot_archive.is_none() {
        return release;
    }
    let arch = Variant::of_release(&release.release).map_or(Arch::X86_64, Variant::arch);
    let mut whole = release.clone();
    let mut add = |name: &String| -> Result<()> {
        if let Some(package) = snapshot::binary(&store.archives, name, &release.version, arch.debian())? {
            store.archives.fetch(&store.cache, &package)?;
            progress::note(format!("the snapshot archive supplies {name}"));
            whole.packages.push(package);
            whole.missing.retain(|missing| missing != name);
        }
        Ok(())
    };
    if let Err(error) = release.missing.iter().try_for_each(&mut add) {
        progress::note(format!("{} stays incomplete: {error:#}", release.release));
    }
    whole
}

/// The versions that the snapshot archive knows, oldest first; none if it cannot be asked.
pub fn former_versions(store: &Store) -> Vec<String> {
    if store.archives.snapshot_archive.is_none() {
        return Vec::new();
    }
    let mut versions = snapshot::versions(&store.archives).unwrap_or_else(|error| {
        progress::note(format!("releases that have left Debian's pool are not considered: {error:#}"));
        Vec::new()
    });
    versions.sort_by_cached_key(|version| version.parse::<Version>().ok());
    versions
}

/// Which release an archive source means: the pinned one, or else what the archive has now.
pub fn resolve(store: &Store, source: &Source) -> Result<Release> {
    let name = source.to_string();
    let pins = &store.pins.kernels.kernels;
    if let Some(pin) = pins.get(&name).or_else(|| pins.values().find(|pin| pin.release.source == name)) {
        return Ok(pin.release.clone());
    }
    // What names one release never changes its meaning, so it needs the network only once.
    let mirror = store.archives.mirror.as_ref().map(ToString::to_string);
    let note = |source: &str| -> PathBuf { store.cache.path("releases").join(cache::key(&(source, &mirror))) };
    if let Ok(release) = files::read_json(&note(&name)) {
        tracing::debug!("cache hit: {name} has no pin, and was looked up before");
        return Ok(release);
    }
    tracing::info!("cache miss: {name} has no pin, so the archive is asked");
    let release = look_up(store, source)?;
    files::write_json(&note(&release.source), &release)?;
    if source.is_exact(&release) {
        files::write_json(&note(&name), &release)?;
    }
    Ok(release)
}

/// Asks the archive, whatever is pinned.
pub fn look_up(store: &Store, source: &Source) -> Result<Release> {
    let absent = || -> anyhow::Error {
        let archive = match source {
            Source::Rpm(rpm) => Source::Rpm(RpmSource { version: None, ..rpm.clone() }).to_string(),
            Source::Mainline(_) => "mainline".to_owned(),
            _ => "ubuntu".to_owned(),
        };
        bad_input!(
            "the archive has no packages for {source}; `peakrig kernels list --available {archive}` shows what it has"
        )
    };
    match source {
        Source::Debian { version, variant } => store.find_release(version, *variant),
        Source::Ubuntu(release) => match source.ubuntu_series() {
            Some((series, name)) => ubuntu::of_series(store, series, name),
            None => ubuntu::release(store, release)?.ok_or_else(absent),
        },
        Source::Rpm(rpm) => {
            let newest = rpms::candidates(store, rpm)?.into_iter().rfind(|release| !release.packages.is_empty());
            newest.ok_or_else(absent)
        }
        Source::Mainline(tag) if tag.starts_with("latest") => {
            let tags = mainline::tags(&store.archives)?;
            let fitting = tags.iter().rev().filter(|found| found.contains("-rc") == tag.ends_with("-rc"));
            fitting
                .map(|tag| mainline::release(&store.archives, tag))
                .find_map(Result::transpose)
                .context("no mainline build has packages")?
        }
        Source::Mainline(tag) => mainline::release(&store.archives, tag)?.ok_or_else(absent),
        Source::Path(_) | Source::Debs(_) | Source::Git(_) | Source::Remote(_) | Source::DiskImage(_) => {
            Err(bad_input!("{source} is not a release in an archive"))
        }
    }
}
