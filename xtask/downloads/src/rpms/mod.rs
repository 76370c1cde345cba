//! Kernels in RPM repositories: which releases there are, and which packages make up each.

pub(crate) mod keyring;
pub(crate) mod package;
mod repodata;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use rpm_version::EvrSortKey;

use crate::archive::is_not_found;
use crate::archive::rpm_sites::MINOR_RELEASES;
use crate::store::Store;
use peakrig_base::input::{bad_input, unknown};
use peakrig_base::{pool, progress};
use peakrig_model::arch::Arch;
use peakrig_model::release::{Package, Release};
use peakrig_model::source::Source;
use peakrig_model::source::rpm::{Distribution, RpmRepository, RpmSource};
use repodata::{ListedRpm, PackageListing};

/// What follows a kernel's name in those of its packages. The first that there is of the first two has the image.
const PARTS: [&str; 6] = ["-core", "", "-modules-core", "-modules", "-modules-extra", "-extra"];

/// Where a release stands in rpm's order of versions.
pub fn order(release: &Release) -> EvrSortKey {
    EvrSortKey::parse(&format!("{}:{}", release.epoch.unwrap_or(0), release.version))
}

/// The repositories that a host would be set up with, and those that keep what has left them.
fn folders(repository: &RpmRepository) -> (Vec<String>, Vec<String>) {
    let (distribution, major, minor, arch) = match repository {
        RpmRepository::Url(url) => return (vec![url.trimmed().to_owned()], Vec::new()),
        RpmRepository::Named { distribution, major, minor, arch } => (distribution, major, minor, arch.machine()),
    };
    match distribution {
        Distribution::Amazon => (vec![format!("amazon/al{major}/core/mirrors/latest/{arch}/mirror.list")], Vec::new()),
        Distribution::Centos => (vec![format!("centos/{major}-stream/BaseOS/{arch}/os")], Vec::new()),
        Distribution::Fedora => {
            let on = |site: &str| {
                vec![
                    format!("{site}/releases/{major}/Everything/{arch}/os"),
                    format!("{site}/updates/{major}/Everything/{arch}"),
                ]
            };
            (on("fedora"), [on("fedora-archive"), vec![format!("fedora-updates-archive/{major}/{arch}")]].concat())
        }
        Distribution::Alma | Distribution::Rocky => {
            let version = minor.map_or(major.to_string(), |minor| format!("{major}.{minor}"));
            let minors = MINOR_RELEASES.filter(|other| minor.is_none_or(|minor| minor == *other));
            let vaults = minors.map(|minor| format!("{distribution}-vault/{major}.{minor}/BaseOS/{arch}/os"));
            (vec![format!("{distribution}/{version}/BaseOS/{arch}/os")], vaults.collect())
        }
    }
}

fn listings(store: &Store, source: &RpmSource, with_former: bool) -> Result<Vec<PackageListing>> {
    let archives = store.archives.with_login(Source::Rpm(source.clone()).url());
    let (present, former) = folders(&source.repository);
    // What is there, and why the rest is not.
    let read = |folders: &[String]| -> Result<(Vec<PackageListing>, Vec<anyhow::Error>)> {
        let (mut found, mut absent) = (Vec::new(), Vec::new());
        for result in pool::map(folders, 4, |folder| repodata::read(store, &archives, folder, &source.name)) {
            match result {
                Ok(listing) => found.push(listing),
                Err(error) if is_not_found(&error) => absent.push(error),
                Err(error) => return Err(error),
            }
        }
        Ok((found, absent))
    };
    let (mut found, absent) = read(&present)?;
    let no_repository = |why: &anyhow::Error| bad_input!("{source} names no RPM repository: {why:#}");
    // Without one of several, an old release would pass for the newest.
    if let Some(why) = absent.first().filter(|_| !found.is_empty()) {
        return Err(no_repository(why));
    }
    if with_former || found.is_empty() {
        found.extend(read(&former)?.0);
    }
    if let Some(why) = absent.first() {
        ensure!(!found.is_empty(), no_repository(why));
        progress::note(format!("{source} has left its distribution's mirrors, so it is taken from the archive"));
    }
    Ok(found)
}

/// All releases under the source's name, whatever its version, oldest first.
pub fn releases(store: &Store, source: &RpmSource, with_former: bool) -> Result<Vec<Release>> {
    let listings = listings(store, source, with_former)?;
    let listed = || listings.iter().flat_map(|listing| &listing.packages);
    let has = |arch: &Arch| listed().any(|found| found.arch == arch.machine());
    let arch = source.arch().or(store.builds.arch).or([Arch::HOST, Arch::FOREIGN].into_iter().find(has));
    let Some(arch) = arch.filter(has) else {
        let names: BTreeSet<&String> = listings.iter().flat_map(|listing| &listing.kernels).collect();
        let why = match arch {
            Some(arch) if listed().next().is_some() => format!("it has no `{}` for {arch}", source.name),
            _ => unknown("kernel package", &source.name, names),
        };
        return Err(bad_input!("{source}: {why}"));
    };
    let mut builds: BTreeMap<_, BTreeMap<&str, &ListedRpm>> = BTreeMap::new();
    for found in listed().filter(|found| found.arch == arch.machine()) {
        let part = found.name.strip_prefix(&source.name).unwrap_or_default();
        builds.entry((found.epoch, &found.version)).or_default().entry(part).or_insert(found);
    }
    let key_id = keyring::id_in_koji(store, source)?;
    let mut releases = Vec::from_iter(builds.values().filter_map(|parts| assemble(source, parts, &key_id)));
    releases.sort_by_cached_key(order);
    Ok(releases)
}

/// `parts` has one build's packages, by what follows the source's name in theirs.
fn assemble(source: &RpmSource, parts: &BTreeMap<&str, &ListedRpm>, key_id: &Option<String>) -> Option<Release> {
    let image = PARTS[..2].iter().find_map(|part| parts.get(part))?;
    let is_required = |name: &String| {
        let mut requirements = parts.values().flat_map(|found| &found.requires);
        requirements.any(|required| required.strip_suffix("-uname-r").unwrap_or(required) == name)
    };
    // `kernel-uname-r` is provided by whichever package has the image.
    let absent = PARTS.iter().filter(|part| !part.is_empty() && !parts.contains_key(*part));
    let missing: Vec<String> = absent.map(|part| format!("{}{part}", source.name)).filter(is_required).collect();
    let packages = [image].into_iter().chain(PARTS[2..].iter().filter_map(|part| parts.get(part)));
    let has_image = !missing.contains(&format!("{}{}", source.name, PARTS[0]));
    let build = format!("{}.{}", image.version, image.arch);
    Some(Release {
        release: image.uname.clone().unwrap_or_else(|| build.clone()),
        version: image.version.clone(),
        epoch: Some(image.epoch).filter(|epoch| *epoch > 0),
        source: RpmSource { version: Some(build), ..source.clone() }.to_string(),
        packages: packages
            .filter(|_| has_image)
            .map(|it| Package { seen: key_id.clone(), ..it.package.clone() })
            .collect(),
        missing,
    })
}

/// The releases that a source can mean, oldest first. The archives of old ones are read only where they can matter.
pub fn candidates(store: &Store, source: &RpmSource) -> Result<Vec<Release>> {
    let present = source.select(releases(store, source, false)?);
    let is_settled = source.wanted_version().is_none() || source.is_exact() && !present.is_empty();
    if is_settled { Ok(present) } else { Ok(source.select(releases(store, source, true)?)) }
}
