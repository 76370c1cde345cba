//! The cache: folders that are made once, checked at each use, and shared between rigs.
//!
//! An entry is built in `partial/` and renamed into place. Its folder is its lock: exclusive while
//! it is built or removed, shared while it is used. The kernel releases the locks of a killed rig.
//!
//! The cache's folder may hold other people's files too. An entry is the rig's if it has a key for its name and a
//! manifest inside, and nothing else is ever removed.

mod export;
mod manifest;
mod trim;

use std::fs::{self, File};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use strum::{Display, VariantArray};
use tracing::{debug, info};

use crate::input::{bad_input, size};
use crate::{files, progress, random};
pub use manifest::digest_of;

/// Part of every key. Raise it when the same inputs start to give different contents.
const GENERATION: u32 = 2;
const DEFAULT_LIMIT: u64 = 10 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum EntryKind {
    Downloads,
    Indexes,
    Packages,
    Kernels,
    Images,
    States,
    Keys,
    /// Trees that change in place, such as the work tree of a kernel build.
    Trees,
}

#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
    pub limit: u64,
}

/// An entry that stays for as long as this value lives.
#[derive(Clone, Debug)]
pub struct Entry {
    pub dir: PathBuf,
    pub key: String,
    _lock: Arc<File>,
}

/// A name for whatever `inputs` determine.
pub fn key(inputs: &impl Serialize) -> String {
    digest(&serde_json::to_vec(&(GENERATION, inputs)).expect("inputs that are plain data"))
}

pub fn digest(bytes: &[u8]) -> String {
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(bytes))
}

/// Whether a name ends in a key or a longer digest, after a `-` or by itself.
fn is_key(name: &str) -> bool {
    name.rsplit('-').next().is_some_and(|end| end.len() >= 32 && is_hex(end))
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Cache {
    /// `$PEAKRIG_CACHE`, or else `peakrig` in the XDG cache folder.
    pub fn from_environment() -> Result<Cache> {
        let variable = |name: &str| -> Option<PathBuf> {
            std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
        };
        let root = variable("PEAKRIG_CACHE")
            .or_else(|| {
                Some(variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("peakrig"))
            })
            .ok_or_else(|| bad_input!("there is no home folder; set PEAKRIG_CACHE"))?;
        let limit = match std::env::var("PEAKRIG_CACHE_LIMIT") {
            Ok(text) => size(&text).map_err(|error| bad_input!("PEAKRIG_CACHE_LIMIT: {error}"))?,
            Err(_) => DEFAULT_LIMIT,
        };
        let root = std::path::absolute(root)?;
        // The dynamic loader would split the library path of the unpacked QEMU there.
        if root.to_string_lossy().contains([':', ';']) {
            return Err(bad_input!(
                "the cache's path {} has a colon or a semicolon; set PEAKRIG_CACHE to another",
                root.display()
            ));
        }
        Ok(Cache { root, limit })
    }

    /// A place for a small file that is no entry.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn place(&self, kind: EntryKind, key: &str) -> PathBuf {
        self.root.join(kind.to_string()).join(key)
    }

    pub fn contains(&self, kind: EntryKind, key: &str) -> bool {
        self.place(kind, key).exists()
    }

    /// The entry, if it is there and whole. A damaged one is removed.
    pub fn find(&self, kind: EntryKind, key: &str) -> Option<Entry> {
        let dir = self.place(kind, key);
        let Some(lock) = File::open(&dir).ok().filter(|lock| lock.lock_shared().is_ok() && is_at(lock, &dir)) else {
            debug!("cache miss: {kind}/{key}: there is no entry for these inputs");
            return None;
        };
        let entry = Entry { dir, key: key.to_owned(), _lock: Arc::new(lock) };
        if !manifest::verify(&entry.dir) {
            info!("cache miss: {kind}/{key}: its files are not as they were written");
            if may_replace(&entry.dir, key) {
                self.discard(&entry, "is damaged");
            }
            return None;
        }
        debug!("cache hit: {kind}/{key}");
        // Trimming goes by this time.
        let _ = entry._lock.set_modified(SystemTime::now());
        Some(entry)
    }

    pub fn discard(&self, entry: &Entry, why: &str) {
        if is_at(&entry._lock, &entry.dir) {
            progress::note(format!("{} {why}, and is made again", entry.dir.display()));
            let _ = self.remove(&entry.dir);
        }
    }

    /// Removes an entry that has served its purpose, unless it is in use.
    pub fn forget(&self, kind: EntryKind, key: &str) {
        let dir = self.place(kind, key);
        if let Some(_lock) = try_lock(&dir).filter(|_| may_replace(&dir, key)) {
            let _ = self.remove(&dir);
        }
    }

    /// The entry, which `fill` makes in an empty folder if no rig has made it yet.
    pub fn get(&self, kind: EntryKind, key: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<Entry> {
        let partial = self.root.join("partial").join(format!("{kind}-{key}"));
        let dir = self.place(kind, key);
        let lock = loop {
            if let Some(entry) = self.find(kind, key) {
                return Ok(entry);
            }
            // The second look is for an entry that another rig has removed in between.
            ensure!(
                !dir.exists() || may_replace(&dir, key) || !dir.exists(),
                bad_input!(
                    "{} is in the cache's way, and peakrig did not make it; move it, or set PEAKRIG_CACHE to another folder",
                    dir.display()
                )
            );
            match try_claim(&partial)? {
                Some(lock) if !self.contains(kind, key) => break lock,
                Some(_) => fs::remove_dir_all(&partial)?,
                None => {
                    debug!("waiting for another thread or rig to make {kind}/{key}");
                    drop(File::open(&partial).and_then(|other| other.lock_shared()));
                }
            }
            std::thread::sleep(Duration::from_millis(25));
        };
        let start = Instant::now();
        let build = || -> Result<()> {
            for left in fs::read_dir(&partial)? {
                let left = left?.path();
                fs::remove_dir_all(&left).or_else(|_| fs::remove_file(&left))?;
            }
            fill(&partial)?;
            manifest::write(&partial)?;
            make_private(&self.root.join(kind.to_string()))?;
            fs::rename(&partial, &dir).with_context(|| format!("moving {} into place", dir.display()))
        };
        build().inspect_err(|_| drop(fs::remove_dir_all(&partial)))?;
        info!("cache miss: made {kind}/{key} in {:.2?}", start.elapsed());
        lock.lock_shared()?;
        if kind != EntryKind::Downloads {
            self.trim(self.limit)?;
        }
        Ok(Entry { dir, key: key.to_owned(), _lock: Arc::new(lock) })
    }

    /// A folder that one rig at a time changes in place, and that nothing checks.
    pub fn tree(&self, key: &str) -> Result<Entry> {
        let (dir, told) = (self.place(EntryKind::Trees, key), Once::new());
        loop {
            if let Some(lock) = try_claim(&dir)? {
                files::replace(&dir.join(manifest::NAME), "[]")?;
                files::remove(&dir.join(trim::TREE_SIZE))?;
                lock.set_modified(SystemTime::now())?;
                return Ok(Entry { dir, key: key.to_owned(), _lock: Arc::new(lock) });
            }
            told.call_once(|| progress::note(format!("waiting for another build in {}", dir.display())));
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Takes the folder out of sight in one step, then deletes it.
    fn remove(&self, dir: &Path) -> Result<()> {
        make_private(&self.root.join("partial"))?;
        let grave = self.root.join("partial").join(format!("removed-{}", digest(&random::bytes::<16>()?)));
        match fs::rename(dir, &grave) {
            // overlayfs moves no folder of a lower layer, as in a container whose image holds the cache.
            Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices => fs::remove_dir_all(dir),
            other => other,
        }
        .with_context(|| format!("removing {}", dir.display()))?;
        // Another rig's trim may be at it too.
        let _ = fs::remove_dir_all(grave);
        Ok(())
    }
}

/// Whether what has an entry's place is the rig's. Nobody else arrives at a name from [`key`], but a folder such as
/// `keys/ssh`, or one named after a file's SHA-256, could be anybody's.
fn may_replace(dir: &Path, key: &str) -> bool {
    dir.join(manifest::NAME).is_file() || key.rsplit('-').next().is_some_and(|end| end.len() == 32 && is_hex(end))
}

/// Saved states hold keys, so nothing here is for other users.
pub fn make_private(dir: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).with_context(|| format!("making {}", dir.display()))
}

fn try_claim(dir: &Path) -> Result<Option<File>> {
    make_private(dir)?;
    Ok(try_lock(dir))
}

fn try_lock(dir: &Path) -> Option<File> {
    File::open(dir).ok().filter(|lock| lock.try_lock().is_ok() && is_at(lock, dir))
}

/// Whether the open folder is still the one at `path`.
fn is_at(open: &File, path: &Path) -> bool {
    matches!((open.metadata(), path.metadata()), (Ok(ours), Ok(there)) if ours.ino() == there.ino())
}
