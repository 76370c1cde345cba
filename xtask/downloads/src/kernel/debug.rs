//! Debian's package of a kernel's debugging symbols.

use std::path::Path;

use anyhow::{Context, Result};

use crate::archive::snapshot;
use crate::releases::resolve;
use crate::store::Store;
use peakrig_base::cache::{self, Entry, EntryKind};
use peakrig_base::packed;
use peakrig_model::source::Source;

/// A tree with its `usr/lib/debug`. `None` for a source that is not Debian's, and without `--fetch-symbols` unless it is
/// in the cache: it is many times as large as the kernel.
pub fn debug_package(store: &Store, source: &Source) -> Result<Option<Entry>> {
    let Some((_, variant)) = source.in_debian() else { return Ok(None) };
    let key = cache::key(&("debug package", store.kernel(source)?.key()));
    if !store.builds.fetch_symbols {
        return Ok(store.cache.find(EntryKind::Packages, &key));
    }
    let mut spent = None;
    let entry = store.cache.get(EntryKind::Packages, &key, |dir| {
        let release = resolve(store, source)?;
        let (name, arch) = (format!("linux-image-{}-dbg", release.release), variant.arch());
        let listed = store.catalog(arch)?.listed.iter().find(|it| it.name == name && it.version == release.version);
        let package = match listed {
            None if store.archives.snapshot_archive.is_some() => {
                snapshot::binary(&store.archives, &name, &release.version, arch.debian())?
            }
            _ => listed.map(|found| found.package.clone()),
        };
        let package = spent.insert(package.with_context(|| format!("no archive has {name} {}", release.version))?);
        let downloads = store.archives.fetch_all(&store.cache, &name, &[package])?;
        packed::unpack(&downloads[0].path, dir, |path: &Path| path.starts_with("usr/lib/debug"))
    })?;
    spent.iter().for_each(|package| store.cache.forget(EntryKind::Downloads, package.digest.hex()));
    Ok(Some(entry))
}
