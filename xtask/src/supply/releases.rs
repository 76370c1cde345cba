//! Which release a source means.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use debversion::Version;

use super::archive::{mainline, snapshot};
use super::index::{self, Expired, Selection};
use super::store::{Supply, again};
use super::ubuntu;
use crate::base::input::{bad_input, unknown};
use crate::base::{cache, files, pool, progress};
use crate::model::arch::Arch;
use crate::model::catalog::{Catalog, assemble, is_part};
use crate::model::release::{Listed, Release, version_answers_to};
use crate::model::source::Source;
use crate::model::variant::{Flavour, Variant};

impl Supply {
    /// Debian's kernels for x86-64, as the mirror listed them when first asked.
    pub fn catalog(&self) -> Result<&Catalog> {
        self.catalog_for(Arch::X86_64)
    }

    pub(crate) fn catalog_for(&self, arch: Arch) -> Result<&Catalog> {
        self.catalogs[arch as usize].get_or_init(|| Catalog::load_for(self, arch)).as_ref().map_err(again)
    }
}

impl Catalog {
    pub fn load(supply: &Supply) -> Result<Catalog> {
        Catalog::load_for(supply, Arch::X86_64)
    }

    fn load_for(supply: &Supply, arch: Arch) -> Result<Catalog> {
        let suites: &[String] = &supply.pins.kernels.suites;
        let found = pool::map(suites, 4, |suite| index::debian(supply, suite, Selection::Kernels, arch));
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

    /// The newest release that answers to `name`, from the pool or else from the snapshot archive.
    pub fn find(&self, supply: &Supply, name: &str, flavour: Flavour) -> Result<Release> {
        let (whole, (name, variant)) = (name, Variant::split(name, flavour));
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
        let releases = bootable(&self.listed);
        if let Some(release) = releases.iter().rfind(|release| answers(release)) {
            return Ok(completed(supply, release.clone()));
        }
        // A release such as `6.9.7+bpo-cloud-amd64` starts with its upstream version.
        let upstream = Variant::of_release(whole).and(name.split(['+', '-']).next()).unwrap_or(name);
        let mut former = former_versions(supply);
        let wanted = if former.iter().any(|version| version_answers_to(version, name)) { name } else { upstream };
        former.retain(|version| version_answers_to(version, wanted));
        for version in former.iter().rev().take(8) {
            let is_wanted = |package: &str| variants.iter().any(|variant| is_part(package, *variant));
            let listed = snapshot::packages(&supply.archives, version, variant.arch(), is_wanted)?;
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
pub(super) fn completed(supply: &Supply, release: Release) -> Release {
    let is_bootable_debian = release.source.starts_with("debian:") && !release.packages.is_empty();
    if !is_bootable_debian || supply.archives.snapshot_base().is_none() {
        return release;
    }
    let arch = Variant::of_release(&release.release).map_or(Arch::X86_64, Variant::arch);
    let mut whole = release.clone();
    let mut add = |name: &String| -> Result<()> {
        if let Some(package) = snapshot::binary(&supply.archives, name, &release.version, arch.debian())? {
            supply.archives.fetch(&supply.cache, &package)?;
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
pub fn former_versions(supply: &Supply) -> Vec<String> {
    if supply.archives.snapshot_base().is_none() {
        return Vec::new();
    }
    let mut versions = snapshot::versions(&supply.archives).unwrap_or_else(|error| {
        progress::note(format!("releases that have left Debian's pool are not considered: {error:#}"));
        Vec::new()
    });
    versions.sort_by_cached_key(|version| version.parse::<Version>().ok());
    versions
}

/// Which release an archive source means: the pinned one, or else what the archive has now.
pub fn resolve(supply: &Supply, source: &Source) -> Result<Release> {
    let name = source.to_string();
    let pins = &supply.pins.kernels.kernels;
    if let Some(pin) = pins.get(&name).or_else(|| pins.values().find(|pin| pin.release.source == name)) {
        return Ok(pin.release.clone());
    }
    // What names one release never changes its meaning, so it needs the network only once.
    let note = |source: &str| -> PathBuf {
        supply.cache.path("releases").join(cache::key(&(source, &supply.archives.mirror)))
    };
    if let Ok(release) = files::read_json(&note(&name)) {
        return Ok(release);
    }
    let release = look_up(supply, source)?;
    files::write_json(&note(&release.source), &release)?;
    if source.is_exact(&release) {
        files::write_json(&note(&name), &release)?;
    }
    Ok(release)
}

/// Asks the archive, whatever is pinned.
pub fn look_up(supply: &Supply, source: &Source) -> Result<Release> {
    let absent = || -> anyhow::Error {
        bad_input!("the archive has no packages for {source}; `peakrig kernels list --available` shows what it has")
    };
    match source {
        Source::Debian { version, flavour } => {
            supply.catalog_for(source.variant().arch())?.find(supply, version, *flavour)
        }
        Source::Ubuntu(release) => ubuntu::release(supply, release)?.ok_or_else(absent),
        Source::Mainline(tag) if tag.starts_with("latest") => {
            let tags = mainline::tags(&supply.archives)?;
            let fitting = tags.iter().rev().filter(|found| found.contains("-rc") == tag.ends_with("-rc"));
            fitting
                .map(|tag| mainline::release(&supply.archives, tag))
                .find_map(Result::transpose)
                .context("no mainline build has packages")?
        }
        Source::Mainline(tag) => mainline::release(&supply.archives, tag)?.ok_or_else(absent),
        Source::Path(_) | Source::Debs(_) | Source::Git(_) => {
            Err(bad_input!("{source} is not a release in an archive"))
        }
    }
}
