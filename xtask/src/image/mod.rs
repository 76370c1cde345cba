//! What is made from pinned packages: tools for the host, and the guests' root file systems.

mod cpio;
pub mod initramfs;
pub mod keys;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::archive::{Download, Package, deb};
use crate::cache::{self, Entry, Kind};
use crate::{Rig, pool};

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
const LOADER: &str = "ld-linux-x86-64.so.2";

/// Folders that only take up room.
const UNUSED: [&str; 6] = [
    "usr/share/doc",
    "usr/share/man",
    "usr/share/locale",
    "usr/share/lintian",
    "usr/share/info",
    "usr/lib/x86_64-linux-gnu/gconv",
];

/// A set of packages, unpacked into one tree.
#[derive(Clone, Debug)]
pub struct Tools {
    entry: Entry,
}

impl Tools {
    pub fn key_of(rig: &Rig, set: &str) -> Result<String> {
        Ok(cache::key(&rig.project.pins.set(set)?.iter().map(|package| &package.digest).collect::<Vec<_>>()))
    }

    pub fn unpack(rig: &Rig, set: &str) -> Result<Tools> {
        let entry: Entry = rig.cache.get(Kind::Packages, &Tools::key_of(rig, set)?, |dir| {
            let packages: Vec<&Package> = rig.project.pins.set(set)?;
            let downloads: Vec<Download> = pool::map(&packages, 4, |package| rig.archives.fetch(&rig.cache, package))
                .into_iter()
                .collect::<Result<_>>()?;
            for (package, download) in packages.iter().zip(downloads) {
                let wanted = |path: &Path| -> bool { !UNUSED.iter().any(|unused| path.starts_with(unused)) };
                deb::unpack(&download.path, dir, wanted)
                    .with_context(|| format!("unpacking {}", package.file_name()))?;
            }
            Ok(())
        })?;
        Ok(Tools { entry })
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.entry.dir.join(relative)
    }

    /// Runs a program with the tree's own loader and libraries, whatever the host has.
    pub fn command(&self, program: &str) -> Command {
        let libraries: PathBuf = self.path(LIBRARIES);
        let mut command: Command = Command::new(libraries.join(LOADER));
        command
            .args(["--inhibit-cache", "--library-path"])
            .arg(libraries)
            .arg(self.path(program))
            .env_remove("LD_PRELOAD");
        command
    }
}
