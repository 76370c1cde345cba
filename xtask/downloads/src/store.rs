//! What the layer works with, and what it remembers for the length of a run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, anyhow};

use super::archive::Archives;
use super::disk_image::DiskImage;
use super::kernel_image::Platform;
use super::pins::{PackagePins, Pins};
use peakrig_base::cache::{Cache, Entry};
use peakrig_base::files;
use peakrig_base::input::{BadInput, bad_input};
use peakrig_model::arch::Arch;
use peakrig_model::catalog::Catalog;
use peakrig_model::remote::Remote;
use peakrig_model::source::Source;

/// Where files come from and where they are kept.
pub struct Store {
    pub cache: Cache,
    pub archives: Archives,
    pub builds: Builds,
    pub pins: Pins,
    /// The project's own `images/`, if it has a matrix file.
    pub images: Option<PathBuf>,
    /// By architecture.
    pub(crate) catalogs: [OnceLock<Result<Catalog>>; 2],
    arm64_pins: OnceLock<Result<PackagePins>>,
    /// The init and the probe of the other architecture.
    pub(crate) foreign: OnceLock<Result<[Vec<u8>; 2]>>,
    pub(crate) kernels: Mutex<BTreeMap<Source, Arc<OnceLock<Result<Kernel>>>>>,
    pub(crate) digests: Mutex<BTreeMap<Remote, String>>,
}

/// How kernels are built.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Building kernels", about = None, long_about = None)]
pub struct Builds {
    /// The git repository that git:REV and commit bisection refer to
    #[arg(long, global = true, value_name = "DIR", hide_short_help = true)]
    pub repo: Option<PathBuf>,
    /// Lay over the config: one option (CONFIG_X=y), a file, or `debug`, `kasan`, `ubsan`, `kmemleak`, `containers`, `bpf`, `16k-pages` or `64k-pages` (repeatable)
    #[arg(long, global = true, value_name = "FRAGMENT", hide_short_help = true)]
    pub config: Vec<PathBuf>,
    /// Start from this in place of the small config: a file, `defconfig`, or a kernel such as debian:6.12
    #[arg(long, global = true, value_name = "CONFIG", hide_short_help = true)]
    pub base_config: Option<String>,
    /// A shell command to run in place of make. It leaves a kernel at $PEAKRIG_KERNEL_OUT
    #[arg(long, global = true, value_name = "COMMAND", hide_short_help = true)]
    pub build_command: Option<String>,
    /// Build, list or pack for x86-64 or arm64 [default: this host's]
    #[arg(long, global = true, value_parser = Arch::parse, hide_short_help = true)]
    pub arch: Option<Arch>,
    /// Download Debian's debug package when a trace or --gdb needs a kernel's symbols
    #[arg(long, global = true, env = "PEAKRIG_FETCH_SYMBOLS", hide_short_help = true)]
    #[arg(value_parser = clap::builder::FalseyValueParser::new())]
    pub fetch_symbols: bool,
}

impl Store {
    pub fn new(cache: Cache, archives: Archives, builds: Builds, pins: Pins, images: Option<PathBuf>) -> Store {
        Store {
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

    pub fn package_pins(&self, arch: Arch) -> Result<&PackagePins> {
        match arch {
            Arch::X86_64 => Ok(&self.pins.packages),
            Arch::Arm64 => self
                .arm64_pins
                .get_or_init(|| PackagePins::load(self.images.as_deref(), arch))
                .as_ref()
                .map_err(clone_error),
        }
    }
}

/// A copy of a remembered error.
pub(crate) fn clone_error(error: &anyhow::Error) -> anyhow::Error {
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
    pub missing: Vec<String>,
    pub platform: Platform,
    /// The disk that it boots from. Its files are then in there, and not in [`Self::folder`].
    pub disk: Option<DiskImage>,
    /// Those of the rig's drivers that it is known to have, built in or as modules.
    pub(crate) drivers: Vec<String>,
    pub(crate) entry: Entry,
}

impl Kernel {
    pub(crate) fn open(entry: Entry) -> Result<Kernel> {
        Ok(Kernel {
            release: files::read_text(&entry.dir.join("release"))?,
            exact_source: None,
            missing: Vec::new(),
            platform: Platform::of(&entry.dir.join("vmlinuz"))?,
            disk: None,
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

    /// Copies [`Self::folder`] into a folder of the user's.
    pub fn export(&self, dir: &Path) -> Result<()> {
        self.entry.export(dir)
    }

    pub fn config(&self) -> Option<String> {
        files::read_text(&self.entry.dir.join("config")).ok()
    }

    /// False also where neither a config nor a list of modules says.
    pub fn is_known_to_have(&self, driver: &str) -> bool {
        self.drivers.iter().any(|known| known == driver)
    }

    /// The modules that the init may need, with their index.
    pub fn modules(&self) -> PathBuf {
        self.entry.dir.join("modules")
    }
}
