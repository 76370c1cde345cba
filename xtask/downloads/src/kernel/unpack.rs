//! Fills a kernel's cache entry from packages, a tarball, an image or files on this machine.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::parts::{Parts, files_below, image_in, is_part};
use crate::archive::Download;
use crate::remote::untar;
use crate::store::{Kernel, Store};
use peakrig_base::cache::{self, EntryKind};
use peakrig_base::input::bad_input;
use peakrig_base::{packed, progress};
use peakrig_model::arch::Arch;
use peakrig_model::release::Release;
use peakrig_model::remote::Remote;
use peakrig_model::source::Source;

fn release_key(release: &Release) -> String {
    match release.remote_digest() {
        Some(sha256) => cache::key(&sha256),
        None => cache::key(&release.packages.iter().map(|package| package.digest.hex()).collect::<Vec<&str>>()),
    }
}

pub fn is_cached(store: &Store, release: &Release) -> bool {
    match release.remote_digest().filter(|_| release.exact_source().is_some_and(|it| it.is_disk_image())) {
        Some(sha256) => store.cache.contains(EntryKind::Downloads, &sha256),
        None => store.cache.contains(EntryKind::Kernels, &release_key(release)),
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

pub fn fetch_release(store: &Store, release: &Release) -> Result<Vec<Download>> {
    store.archives.fetch_all(&store.cache, &format!("Linux {}", release.release), &Vec::from_iter(&release.packages))
}

pub fn from_release(store: &Store, release: &Release) -> Result<Kernel> {
    let mut spent: Vec<&str> = Vec::new();
    let kernel = from_layout(store, &release_key(release), |tree| {
        spent.extend(release.packages.iter().map(|package| package.digest.hex()));
        let downloads = fetch_release(store, release)?;
        progress::note(format!("unpacking Linux {}", release.release));
        downloads
            .iter()
            .try_for_each(|download| packed::unpack(&download.path, tree, is_part))
            .with_context(|| format!("unpacking Linux {}", release.release))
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

pub fn from_local_debs(store: &Store, debs: &[PathBuf]) -> Result<Kernel> {
    let digest = |path: &PathBuf| {
        File::open(path).and_then(cache::digest_of).with_context(|| format!("reading {}", path.display()))
    };
    let digests = debs.iter().map(digest).collect::<Result<Vec<_>>>()?;
    from_layout(store, &cache::key(&digests), |tree| {
        debs.iter().try_for_each(|path| packed::unpack(path, tree, is_part)).map_err(|error| bad_input!("{error:#}"))
    })
    .with_context(|| Source::Debs(debs.to_vec()).to_string())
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
    let debs: Vec<PathBuf> = files_below(&path, 1)
        .into_iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "deb"))
        .collect();
    if !debs.is_empty() && image_in(&path).is_none() {
        return from_local_debs(store, &debs);
    }
    let parts = Parts::at(&path)?;
    let fill = |dir: &Path| parts.store(store, dir).with_context(|| path.display().to_string());
    Kernel::open(store.cache.get(EntryKind::Kernels, &parts.key()?, fill)?)
}
