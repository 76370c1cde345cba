//! Keeps the cache within its size limit.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::Serialize;
use serde::de::IgnoredAny;
use strum::VariantArray;
use walkdir::WalkDir;

use super::manifest::{self, disk_usage};
use super::{Cache, EntryKind, is_hex, is_key, try_lock};
use crate::files;

pub(super) const TREE_SIZE: &str = ".size.json";

#[derive(Debug, Default, Serialize)]
pub struct Trimmed {
    pub freed_bytes: u64,
    pub kept_bytes: u64,
}

fn folders(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|found| found.path()).filter(|path| !path.is_symlink())
}

fn name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn is_entry(kind: EntryKind, dir: &Path) -> bool {
    // An older rig's build tree has no manifest until it is used again.
    let is_older_tree = kind == EntryKind::Trees && dir.join("build.log").is_file() && dir.join("source").is_dir();
    is_key(name(dir)) && (dir.join(manifest::NAME).is_file() || is_older_tree)
}

/// Whether a folder in `partial/` is an unfinished or a removed entry.
fn is_leftover(dir: &Path) -> bool {
    match name(dir).split_once('-') {
        Some(("removed", random)) => random.len() >= 15 && is_hex(random),
        Some((kind, key)) => EntryKind::VARIANTS.iter().any(|known| known.to_string() == kind) && is_key(key),
        None => false,
    }
}

/// A kernel tree takes seconds to walk, so the size of one that is not in use is kept until its next use.
fn tree_size(dir: &Path, used: SystemTime) -> u64 {
    let record = dir.join(TREE_SIZE);
    files::read_json(&record).unwrap_or_else(|_| {
        let (lock, size) = (try_lock(dir), disk_usage(dir));
        let _ = lock.map(|lock| files::write_json(&record, &size).map(|()| lock.set_modified(used)));
        size
    })
}

impl Cache {
    /// Clears what killed rigs left, then removes the entries used longest ago until `limit` holds.
    /// Entries in use stay, and so do the keys, which kept guests depend on.
    pub fn trim(&self, limit: u64) -> Result<Trimmed> {
        for dir in folders(&self.root.join("partial")).filter(|dir| is_leftover(dir)) {
            if let Some(_lock) = try_lock(&dir) {
                let _ = fs::remove_dir_all(&dir);
            }
        }
        let mut entries: Vec<(SystemTime, u64, PathBuf)> = EntryKind::VARIANTS
            .iter()
            .filter(|kind| **kind != EntryKind::Keys)
            .flat_map(|kind| folders(&self.root.join(kind.to_string())).map(move |dir| (*kind, dir)))
            .filter(|(kind, dir)| is_entry(*kind, dir))
            .filter_map(|(kind, dir)| {
                let used = dir.metadata().ok()?.modified().ok()?;
                Some((used, if kind == EntryKind::Trees { tree_size(&dir, used) } else { disk_usage(&dir) }, dir))
            })
            .collect();
        entries.sort();
        let mut trimmed = Trimmed { freed_bytes: 0, kept_bytes: entries.iter().map(|(_, size, _)| size).sum() };
        for (_, size, dir) in entries {
            if trimmed.kept_bytes > limit
                && let Some(_lock) = try_lock(&dir)
            {
                tracing::info!("removing {} to bring the cache down to {limit} bytes", dir.display());
                self.remove(&dir)?;
                trimmed.kept_bytes -= size;
                trimmed.freed_bytes += size;
            }
        }
        Ok(trimmed)
    }

    /// Removes the small records that are no entries: JSON files whose whole path in their folder is made of keys.
    pub fn clear_records(&self) {
        let is_ours = |path: &Path| name(path).split('-').all(|part| part.len() == 32 && is_hex(part));
        for folder in ["accelerators", "journals", "releases"].map(|name| self.root.join(name)) {
            let walk = WalkDir::new(folder).min_depth(1).into_iter().filter_entry(|found| is_ours(found.path()));
            for found in walk.flatten().collect::<Vec<_>>().into_iter().rev() {
                let is_record = found.file_type().is_file() && files::read_json::<IgnoredAny>(found.path()).is_ok();
                let _ = if is_record { fs::remove_file(found.path()) } else { fs::remove_dir(found.path()) };
            }
        }
    }
}
