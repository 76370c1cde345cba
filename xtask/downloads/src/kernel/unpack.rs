//! Fills a kernel's cache entry from packages, a tarball, an image or files on this machine.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::parts::{Parts, files_below, image_in, is_part};
use crate::archive::Download;
use crate::remote::untar;
use crate::rpms::keyring::Keyring;
use crate::rpms::package::CheckedRpm;
use crate::store::{Kernel, Store};
use peakrig_base::cache::{self, EntryKind};
use peakrig_base::input::bad_input;
use peakrig_base::{packed, progress};
use peakrig_model::arch::Arch;
use peakrig_model::release::{Origin, Package, Release};
use peakrig_model::remote::Remote;
use peakrig_model::source::{PACKAGE_ENDINGS, Source};

fn release_key(store: &Store, release: &Release) -> String {
    let digests = Vec::from_iter(release.packages.iter().map(|package| package.digest.hex()));
    match (release.remote_digest(), release.exact_source()) {
        (Some(sha256), _) => cache::key(&sha256),
        (None, Some(Source::Rpm(source))) => cache::key(&(digests, Keyring::identity(store, &source))),
        (None, _) => cache::key(&digests),
    }
}

pub fn is_cached(store: &Store, release: &Release) -> bool {
    match release.remote_digest().filter(|_| release.exact_source().is_some_and(|it| it.is_disk_image())) {
        Some(sha256) => store.cache.contains(EntryKind::Downloads, &sha256),
        None => store.cache.contains(EntryKind::Kernels, &release_key(store, release)),
    }
}

/// The kernel in the installed layout that `unpack` makes.
fn from_layout(store: &Store, key: &str, unpack: impl FnOnce(&Path) -> Result<()>) -> Result<Kernel> {
    Kernel::open(store.cache.get(EntryKind::Kernels, key, |dir| {
        let tree = dir.join("tree");
        unpack(&tree)?;
        Parts::installed(&tree)?.store(store, dir)?;
        Ok(fs::remove_dir_all(tree)?)
    })?)
}

/// `source` may have a login for the release's packages.
pub fn fetch_release(store: &Store, source: &Source, release: &Release) -> Result<Vec<Download>> {
    let (what, packages) = (format!("Linux {}", release.release), Vec::from_iter(&release.packages));
    store.archives.with_login(source.url()).fetch_all(&store.cache, &what, &packages)
}

pub fn from_release(store: &Store, source: &Source, release: &Release) -> Result<Kernel> {
    let mut spent: Vec<&str> = Vec::new();
    let kernel = from_layout(store, &release_key(store, release), |tree| {
        spent.extend(release.packages.iter().map(|package| package.digest.hex()));
        let keyring = if let Source::Rpm(source) = source { Keyring::of(store, source)? } else { None };
        let downloads = fetch_release(store, source, release)?;
        progress::note(format!("unpacking Linux {}", release.release));
        let unpack = |package: &Package, path: &Path| -> Result<()> {
            if package.archive != Origin::Rpm {
                return packed::unpack(path, tree, is_part);
            }
            let rpm = CheckedRpm::open(path)?;
            keyring.iter().try_for_each(|keyring| rpm.verify(keyring))?;
            // The list is not signed, and could pass off one signed release as another.
            let version = rpm.version()?;
            ensure!(version == release.version, "it is listed as {}, and is {version}", release.version);
            rpm.unpack(tree, is_part)
        };
        release.packages.iter().zip(&downloads).try_for_each(|(package, download)| {
            unpack(package, &download.path).with_context(|| format!("unpacking {}", package.file_name()))
        })
    })?;
    spent.into_iter().for_each(|key| store.cache.forget(EntryKind::Downloads, key));
    Ok(kernel)
}

/// What the image or the URL holds now, unless it has a digest.
pub fn from_remote(store: &Store, remote: &Remote) -> Result<Kernel> {
    let exact = store.exact(remote)?;
    let mut kernel = from_layout(store, &cache::key(&exact.sha256), |tree| {
        store.unpack(&exact, tree, &[Arch::HOST, Arch::FOREIGN])?;
        Parts::installed(tree).map(drop).with_context(|| remote.to_string())
    })?;
    exact.sha256.iter().for_each(|key| store.cache.forget(EntryKind::Downloads, key));
    kernel.exact_source = Some(exact.to_string());
    Ok(kernel)
}

/// Unpacks the files that `wanted` takes from an `.rpm` file, or else from a Debian package.
pub fn unpack_package(path: &Path, into: &Path, wanted: impl Fn(&Path) -> bool) -> Result<()> {
    match path.extension().is_some_and(|ending| ending == "rpm") {
        true => CheckedRpm::open(path)?.unpack(into, wanted),
        false => packed::unpack(path, into, wanted),
    }
}

pub fn from_local_packages(store: &Store, packages: &[PathBuf]) -> Result<Kernel> {
    let digest = |path: &PathBuf| {
        File::open(path).and_then(cache::digest_of).with_context(|| format!("reading {}", path.display()))
    };
    let digests = packages.iter().map(digest).collect::<Result<Vec<_>>>()?;
    let unpack = |path: &PathBuf, tree: &Path| {
        let name = path.file_name().unwrap_or_default().display();
        unpack_package(path, tree, is_part).map_err(|error| bad_input!("{name}: {error:#}"))
    };
    from_layout(store, &cache::key(&digests), |tree| packages.iter().try_for_each(|path| unpack(path, tree)))
        .with_context(|| Source::Debs(packages.to_vec()).to_string())
}

fn is_tarball(path: &Path) -> bool {
    let is_tar = |name: &Path| {
        name.extension().is_some_and(|end| ["tar", "tgz", "txz", "tzst"].map(Some).contains(&end.to_str()))
    };
    path.is_file() && (is_tar(path) || is_tar(&path.with_extension("")))
}

pub fn from_path(store: &Store, path: &Path) -> Result<Kernel> {
    let path = path.canonicalize().map_err(|error| bad_input!("{}: {error}", path.display()))?;
    if is_tarball(&path) {
        let key = cache::key(&cache::digest_of(File::open(&path)?)?);
        return from_layout(store, &key, |tree| untar(&path, tree)).with_context(|| path.display().to_string());
    }
    let mut packages = files_below(&path, 1);
    packages.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let has_symbols = name.contains("-dbg_") || name.contains("-debuginfo-");
        PACKAGE_ENDINGS.iter().any(|ending| name.ends_with(ending)) && !has_symbols
    });
    if !packages.is_empty() && image_in(&path).is_none() {
        return from_local_packages(store, &packages);
    }
    let parts = Parts::at(&path)?;
    let fill = |dir: &Path| parts.store(store, dir).with_context(|| path.display().to_string());
    Kernel::open(store.cache.get(EntryKind::Kernels, &parts.key()?, fill)?)
}
