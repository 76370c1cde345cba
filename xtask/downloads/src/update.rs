//! Moves pins to the newest releases.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use super::disk_image;
use super::index::{self, IndexFilter};
use super::kernel;
use super::pins::{KERNELS, KernelPin, KernelPins, PackagePins, check_is_generated, packages_file, save};
use super::releases::{completed, look_up};
use super::rpms;
use super::store::{Kernel, Store};
use peakrig_base::input::BadInput;
use peakrig_model::arch::Arch;
use peakrig_model::release::{Listed, Release, Series};
use peakrig_model::source::Source;
use peakrig_model::variant::{Flavour, Variant};

#[derive(Debug, Default, Serialize)]
pub struct Update {
    pub moved: Vec<PinChange>,
    /// Series that are newer than any that the matrix names.
    pub new_series: Vec<String>,
    /// Sources that no suite has a release for any more. Their pins stay.
    pub ended: Vec<String>,
    /// Releases that are listed but lack a package, or cannot be fetched.
    pub incomplete: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct PinChange {
    pub source: String,
    pub from: Option<String>,
    pub to: String,
}

pub fn kernels<'a>(store: &Store, sources: impl Iterator<Item = &'a Source>, images: &Path) -> Result<Update> {
    check_is_generated(&images.join(KERNELS))?;
    let mut update = Update::default();
    let mut pins = KernelPins { kernels: BTreeMap::new(), ..store.pins.kernels.clone() };
    let mut newest_named: Option<Series> = None;
    for source in sources.filter(|source| source.can_be_pinned()) {
        let name = source.to_string();
        if pins.kernels.contains_key(&name) {
            continue;
        }
        let old = store.pins.kernels.kernels.get(&name);
        let pin = match newer(store, source, old.map(|pin| &pin.release), &mut update)? {
            None => old.cloned().map(|pin| KernelPin { release: completed(store, pin.release), ..pin }),
            Some(release) => {
                update.moved.push(PinChange {
                    source: name.clone(),
                    from: old.map(|pin| pin.release.release.clone()),
                    to: release.release.clone(),
                });
                Some(KernelPin { release, previous: old.map(|pin| pin.release.source.clone()) })
            }
        };
        if matches!(source, Source::Debian { .. }) {
            newest_named = newest_named.max(pin.as_ref().map(|pin| Series::of(&pin.release.version)));
        }
        pins.kernels.extend(pin.map(|pin| (name, pin)));
    }
    if let Some(newest) = newest_named {
        let releases = store.catalog(Arch::X86_64)?.releases_of(Variant::Amd64(Flavour::Cloud));
        let series: BTreeSet<Series> = releases.iter().map(|release| Series::of(&release.version)).collect();
        update.new_series = series.iter().filter(|series| **series > newest).map(Series::to_string).collect();
    }
    save(&images.join(KERNELS), &pins)?;
    Ok(update)
}

/// The newest release after `old` that can be had, and that is no less complete than it.
fn newer(store: &Store, source: &Source, old: Option<&Release>, update: &mut Update) -> Result<Option<Release>> {
    if let Some(remote) = source.remote() {
        let present = match source {
            Source::DiskImage(image) => disk_image::open(store, image),
            _ => kernel::from_remote(store, remote),
        };
        return match (present, old) {
            (Ok(kernel), _) => {
                Ok(Some(release_of(kernel)).filter(|new| old.is_none_or(|old| old.source != new.source)))
            }
            (Err(error), None) => Err(error),
            (Err(error), Some(_)) => {
                update.incomplete.push(format!("{source}: {error:#}"));
                Ok(None)
            }
        };
    }
    let listed = match (source, source.in_debian()) {
        (_, Some((name, variant))) => {
            let mut all = store.catalog(variant.arch())?.releases_of(variant);
            all.retain(|release| {
                release.answers_to(name) || source.to_string() == format!("debian:{}", release.release)
            });
            Ok(all)
        }
        (Source::Rpm(rpm), _) => rpms::candidates(store, rpm),
        _ if source.is_distribution() => look_up(store, source).map(|release| vec![release]),
        _ => Ok(Vec::new()),
    };
    let candidates = match (listed, old) {
        (Ok(all), _) if !all.is_empty() => all,
        (Ok(_), None) => vec![look_up(store, source)?],
        (Err(error), None) => return Err(error),
        // One distribution's outage does not hold up the others' pins.
        (Err(error), Some(_)) if !error.is::<BadInput>() => {
            update.incomplete.push(format!("{source}: {error:#}"));
            return Ok(None);
        }
        (_, Some(_)) => {
            update.ended.extend((source.in_debian().is_some() || source.is_distribution()).then(|| source.to_string()));
            return Ok(None);
        }
    };
    let is_rpm = matches!(source, Source::Rpm(_));
    let is_newer = |release: &Release| {
        old.is_none_or(
            |old| if is_rpm { rpms::order(release) > rpms::order(old) } else { release.order() > old.order() },
        )
    };
    for release in candidates.into_iter().rev().take_while(is_newer) {
        let release = completed(store, release);
        if !release.missing.is_empty() {
            update.incomplete.push(format!("{}: no suite has {}", release.release, release.missing.join(" or ")));
            if release.packages.is_empty() || old.is_some_and(|old| old.missing.is_empty()) {
                continue;
            }
        }
        // An RPM's signature shows only once it is opened.
        let tried = match is_rpm {
            true => kernel::from_release(store, source, &release).map(drop),
            false => kernel::fetch_release(store, source, &release).map(drop),
        };
        match tried {
            Ok(()) => return Ok(Some(release)),
            Err(error) => update.incomplete.push(format!("{}: {error:#}", release.release)),
        }
    }
    Ok(None)
}

/// The pin of a kernel from an image or a URL. Its source has the digest.
fn release_of(kernel: Kernel) -> Release {
    let version = kernel.release.split(|c: char| !c.is_ascii_digit() && c != '.').next();
    let version = version.filter(|_| kernel.disk.is_none()).unwrap_or_default().to_owned();
    let source = kernel.exact_source.unwrap_or_default();
    Release { release: kernel.release, version, source, ..Release::default() }
}

/// Pins each set's packages anew, with the libraries that they depend on.
pub fn packages(store: &Store, images: &Path, arch: Arch) -> Result<()> {
    let mut pins = PackagePins { packages: BTreeMap::new(), ..store.package_pins(arch)?.clone() };
    let mut listed = index::debian(store, &pins.suite, IndexFilter::Everything, arch)?
        .with_context(|| format!("the mirror has no suite {}", pins.suite))?;
    listed.sort_by_cached_key(|found| found.version.parse::<debversion::Version>().ok());
    let newest: BTreeMap<&str, &Listed> = listed.iter().map(|found| (found.name.as_str(), found)).collect();
    for set in pins.sets.values_mut() {
        let mut libraries: BTreeSet<String> = BTreeSet::new();
        let mut pending = set.wanted.clone();
        while let Some(name) = pending.pop() {
            let found = newest.get(name.as_str()).with_context(|| format!("{} has no package {name}", pins.suite))?;
            let is_library = |name: &&String| -> bool {
                (name.starts_with("lib") || name.starts_with("zlib")) && newest.contains_key(name.as_str())
            };
            pending.extend(
                found.depends.iter().filter(is_library).filter(|name| libraries.insert((*name).clone())).cloned(),
            );
            pins.packages.insert(name, found.package.clone());
        }
        set.libraries = libraries.into_iter().collect();
    }
    save(&images.join(packages_file(arch)), &pins)
}
