//! Tells whether an entry's files are as they were written.
//!
//! Hashing everything at each start would cost more than the start. So a file is hashed again only
//! when its inode's change time has moved, which no write can avoid and no program can set.

use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use xxhash_rust::xxh3::Xxh3;

use crate::files;

const NAME: &str = ".manifest.json";

#[derive(Serialize, Deserialize)]
struct Record {
    path: PathBuf,
    changed: (i64, i64),
    hash: u64,
}

fn changed(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

fn hash(path: &Path) -> io::Result<u64> {
    let mut hasher: Xxh3 = Xxh3::new();
    if path.is_symlink() {
        hasher.update(fs::read_link(path)?.as_os_str().as_encoded_bytes());
    } else {
        let (mut file, mut buffer): (File, Vec<u8>) = (File::open(path)?, vec![0; 256 << 10]);
        while let length @ 1.. = file.read(&mut buffer)? {
            hasher.update(&buffer[..length]);
        }
    }
    Ok(hasher.digest())
}

pub fn write(dir: &Path) -> Result<()> {
    let mut records: Vec<Record> = Vec::new();
    for found in WalkDir::new(dir) {
        let found: walkdir::DirEntry = found?;
        if !found.file_type().is_dir() {
            records.push(Record {
                path: found.path().strip_prefix(dir)?.to_owned(),
                changed: changed(&found.metadata()?),
                hash: hash(found.path())?,
            });
        }
    }
    files::write_json(&dir.join(NAME), &records)
}

pub fn verify(dir: &Path) -> bool {
    let Ok(mut records) = files::read_json::<Vec<Record>>(&dir.join(NAME)) else { return false };
    let mut copied: bool = false;
    for record in &mut records {
        let path: PathBuf = dir.join(&record.path);
        let Ok(now) = path.symlink_metadata().as_ref().map(changed) else { return false };
        if now != record.changed {
            if hash(&path).ok() != Some(record.hash) {
                return false;
            }
            (record.changed, copied) = (now, true);
        }
    }
    if copied {
        // This only saves hashing the next time.
        let _ = files::write_json(&dir.join(NAME), &records);
    }
    true
}

/// Bytes on disk, which for a saved guest's sparse memory is far less than its length.
pub fn disk_usage(dir: &Path) -> u64 {
    WalkDir::new(dir)
        .into_iter()
        .flatten()
        .filter_map(|found| found.metadata().ok())
        .map(|metadata| metadata.blocks() * 512)
        .sum()
}
