//! The host side of peakrig. Data goes one way:
//!
//! `matrix → cells → kernel and image → vm → ssh → probe's report → snapshot → output`

pub mod archive;
pub mod bisect;
mod builtin;
pub mod cache;
mod child;
pub mod cli;
pub mod command;
mod files;
pub mod image;
pub mod input;
pub mod kept;
pub mod kernel;
pub mod like;
pub mod matrix;
pub mod output;
pub mod pins;
mod pool;
pub mod probes;
mod progress;
pub mod project;
pub mod run;
pub mod ssh;
pub mod vm;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Result, anyhow};

use archive::Archives;
use cache::Cache;
use image::Tools;
use kernel::build::Builds;
use kernel::{Catalog, Kernel, Source};
use project::Project;

/// The options that every command takes.
#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The matrix file [default: the nearest matrix.yaml, else the built-in one]
    #[arg(long, global = true, env = "PEAKRIG_MATRIX", value_name = "FILE")]
    pub matrix: Option<PathBuf>,
    #[command(flatten)]
    pub archives: Archives,
    #[command(flatten)]
    pub builds: Builds,
}

/// What one run of peakrig works with.
pub struct Rig {
    pub project: Project,
    pub cache: Cache,
    pub archives: Archives,
    pub builds: Builds,
    catalog: OnceLock<Result<Catalog>>,
    kernels: Mutex<BTreeMap<Source, Arc<OnceLock<Result<Kernel>>>>>,
}

impl Rig {
    pub fn new(settings: &Settings) -> Result<Rig> {
        Ok(Rig {
            project: Project::find(settings.matrix.as_deref())?,
            cache: Cache::from_environment()?,
            archives: settings.archives.clone(),
            builds: settings.builds.clone(),
            catalog: OnceLock::new(),
            kernels: Mutex::default(),
        })
    }

    pub fn tools(&self, set: &str) -> Result<Tools> {
        Tools::unpack(self, set)
    }

    /// Debian's kernels, as the mirror listed them when first asked.
    pub fn catalog(&self) -> Result<&Catalog> {
        self.catalog.get_or_init(|| Catalog::load(self)).as_ref().map_err(again)
    }

    /// Prepares a kernel once, so that a floating source means one release throughout a run.
    pub fn kernel(&self, source: &Source) -> Result<Kernel> {
        let slot: Arc<OnceLock<Result<Kernel>>> = lock(&self.kernels).entry(source.clone()).or_default().clone();
        slot.get_or_init(|| kernel::prepare(self, source)).as_ref().cloned().map_err(again)
    }
}

/// A copy of a remembered error.
fn again(error: &anyhow::Error) -> anyhow::Error {
    if error.is::<input::BadInput>() { input::bad_input!("{error:#}") } else { anyhow!("{error:#}") }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
