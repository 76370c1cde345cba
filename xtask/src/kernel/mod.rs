//! Kernels: from a source, such as `debian:6.12` or a path, to files that QEMU can boot.

pub mod build;
mod catalog;
pub mod git;
mod image;
mod modules;
mod source;
mod unpack;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::archive::{mainline, ubuntu};
use crate::cache::{self, Entry};
use crate::input::bad_input;
use crate::pins::KernelPin;
use crate::{Rig, files};
pub use catalog::{Catalog, Release, Series, former_versions};
pub use source::{Flavour, Source};
pub use unpack::is_cached;

/// A kernel that is ready in the cache.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// As `uname -r` prints it.
    pub release: String,
    /// A source that names this very release, if it came from an archive.
    pub exact_source: Option<String>,
    entry: Entry,
}

impl Kernel {
    fn open(entry: Entry) -> Result<Kernel> {
        Ok(Kernel { release: files::read_text(&entry.dir.join("release"))?, exact_source: None, entry })
    }

    pub fn key(&self) -> &str {
        &self.entry.key
    }

    pub fn image(&self) -> PathBuf {
        self.entry.dir.join("vmlinuz")
    }

    /// Holds `vmlinuz`, `config` and `modules/`, and can itself be given as a kernel.
    pub fn folder(&self) -> &Path {
        &self.entry.dir
    }

    pub fn config(&self) -> Option<String> {
        files::read_text(&self.entry.dir.join("config")).ok()
    }

    /// The modules that the init may need, with their index.
    pub fn modules(&self) -> PathBuf {
        self.entry.dir.join("modules")
    }
}

pub fn prepare(rig: &Rig, source: &Source) -> Result<Kernel> {
    match source {
        Source::Path(path) => unpack::from_path(rig, path),
        Source::Debs(paths) => unpack::from_local_debs(rig, paths),
        Source::Git(revision) => {
            git::Repository::open(&rig.builds.repo.clone().ok_or_else(|| bad_input!("{source} needs --repo DIR"))?)?
                .kernel(rig, revision)
        }
        _ => {
            let release: Release = resolve(rig, source)?;
            let kernel: Kernel = unpack::from_release(rig, &release)?;
            Ok(Kernel { exact_source: Some(release.source), ..kernel })
        }
    }
}

/// Gets an archive source's packages into the cache, without the work of unpacking them.
pub fn download(rig: &Rig, source: &Source) -> Result<()> {
    let release: Release = resolve(rig, source)?;
    release
        .packages
        .iter()
        .filter(|_| !is_cached(rig, &release))
        .try_for_each(|package| rig.archives.fetch(&rig.cache, package).map(drop))
}

/// Which release an archive source means: the pinned one, or else what the archive has now.
pub fn resolve(rig: &Rig, source: &Source) -> Result<Release> {
    let name: String = source.to_string();
    let pins: &BTreeMap<String, KernelPin> = &rig.project.pins.kernels.kernels;
    if let Some(pin) = pins.get(&name).or_else(|| pins.values().find(|pin| pin.release.source == name)) {
        return Ok(pin.release.clone());
    }
    // What names one release never changes its meaning, so it needs the network only once.
    let note =
        |source: &str| -> PathBuf { rig.cache.path("releases").join(cache::key(&(source, &rig.archives.mirror))) };
    if let Ok(release) = files::read_json(&note(&name)) {
        return Ok(release);
    }
    let release: Release = look_up(rig, source)?;
    files::write_json(&note(&release.source), &release)?;
    if source.is_exact(&release) {
        files::write_json(&note(&name), &release)?;
    }
    Ok(release)
}

/// Asks the archive, whatever is pinned.
pub fn look_up(rig: &Rig, source: &Source) -> Result<Release> {
    let absent = || -> anyhow::Error {
        bad_input!("the archive has no packages for {source}; `peakrig kernels list --available` shows what it has")
    };
    match source {
        Source::Debian { version, flavour } => rig.catalog()?.find(rig, version, *flavour),
        Source::Ubuntu(release) => ubuntu::release(rig, release)?.ok_or_else(absent),
        Source::Mainline(tag) if tag.starts_with("latest") => {
            let tags: Vec<String> = mainline::tags(&rig.archives)?;
            let fitting = tags.iter().rev().filter(|found| found.contains("-rc") == tag.ends_with("-rc"));
            fitting
                .map(|tag| mainline::release(&rig.archives, tag))
                .find_map(Result::transpose)
                .context("no mainline build has packages")?
        }
        Source::Mainline(tag) => mainline::release(&rig.archives, tag)?.ok_or_else(absent),
        Source::Path(_) | Source::Debs(_) | Source::Git(_) => {
            Err(bad_input!("{source} is not a release in an archive"))
        }
    }
}
