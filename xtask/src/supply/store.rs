//! What the layer works with, and what it remembers for the length of a run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, anyhow};

use super::archive::Archives;
use super::kernel_image::Platform;
use super::pins::{PackagePins, Pins};
use crate::base::cache::{Cache, Entry};
use crate::base::files;
use crate::base::input::{BadInput, bad_input};
use crate::model::arch::Arch;
use crate::model::catalog::Catalog;
use crate::model::remote::Remote;
use crate::model::source::Source;

/// Where files come from and where they are kept.
pub struct Supply {
    pub(crate) cache: Cache,
    pub(crate) archives: Archives,
    pub(crate) builds: Builds,
    pub(crate) pins: Pins,
    /// The project's own `images/`, if it has a matrix file.
    pub(crate) images: Option<PathBuf>,
    /// By architecture.
    pub(super) catalogs: [OnceLock<Result<Catalog>>; 2],
    arm64_pins: OnceLock<Result<PackagePins>>,
    /// The init and the probe of the other architecture.
    pub(super) foreign: OnceLock<Result<[Vec<u8>; 2]>>,
    pub(super) kernels: Mutex<BTreeMap<Source, Arc<OnceLock<Result<Kernel>>>>>,
    pub(super) digests: Mutex<BTreeMap<Remote, String>>,
}

/// How kernels are built.
#[derive(Clone, Debug, Default)]
pub struct Builds {
    pub repo: Option<PathBuf>,
    pub config: Vec<PathBuf>,
    pub build_command: Option<String>,
    /// The host's, unless this or the source says otherwise.
    pub arch: Option<Arch>,
}

impl Supply {
    pub(crate) fn new(cache: Cache, archives: Archives, builds: Builds, pins: Pins, images: Option<PathBuf>) -> Supply {
        Supply {
            cache,
            archives,
            builds,
            pins,
            images,
            catalogs: Default::default(),
            arm64_pins: OnceLock::new(),
            foreign: OnceLock::new(),
            kernels: Mutex::default(),
            digests: Mutex::default(),
        }
    }

    pub(crate) fn package_pins(&self, arch: Arch) -> Result<&PackagePins> {
        match arch {
            Arch::X86_64 => Ok(&self.pins.packages),
            Arch::Arm64 => {
                self.arm64_pins.get_or_init(|| PackagePins::load(self.images.as_deref(), arch)).as_ref().map_err(again)
            }
        }
    }
}

/// A copy of a remembered error.
pub(super) fn again(error: &anyhow::Error) -> anyhow::Error {
    if error.is::<BadInput>() { bad_input!("{error:#}") } else { anyhow!("{error:#}") }
}

/// A kernel that is ready in the cache.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// As `uname -r` prints it.
    pub release: String,
    /// A source that names this very release, if it came from an archive.
    pub exact_source: Option<String>,
    /// Packages that belong to it and that the archive lacks.
    pub(crate) missing: Vec<String>,
    pub(crate) platform: Platform,
    /// Those of the rig's drivers that it is known to have, built in or as modules.
    drivers: Vec<String>,
    entry: Entry,
}

impl Kernel {
    pub(super) fn open(entry: Entry) -> Result<Kernel> {
        Ok(Kernel {
            release: files::read_text(&entry.dir.join("release"))?,
            exact_source: None,
            missing: Vec::new(),
            platform: Platform::of(&entry.dir.join("vmlinuz"))?,
            drivers: files::read_json(&entry.dir.join("drivers.json"))?,
            entry,
        })
    }

    pub fn key(&self) -> &str {
        &self.entry.key
    }

    pub fn image(&self) -> PathBuf {
        self.entry.dir.join("vmlinuz")
    }

    /// Holds `vmlinuz`, `config`, `modules/` and `modules.tar`, and can itself be given as a kernel.
    pub fn folder(&self) -> &Path {
        &self.entry.dir
    }

    pub fn config(&self) -> Option<String> {
        files::read_text(&self.entry.dir.join("config")).ok()
    }

    /// False also where neither a config nor a list of modules says.
    pub(crate) fn is_known_to_have(&self, driver: &str) -> bool {
        self.drivers.iter().any(|known| known == driver)
    }

    /// The modules that the init may need, with their index.
    pub fn modules(&self) -> PathBuf {
        self.entry.dir.join("modules")
    }
}
