use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;

use super::archive::Archives;
use super::kernel::build::Builds;
use super::project::Project;
use crate::base::cache::Cache;
use crate::model::catalog::Catalog;
use crate::model::source::Source;
use crate::supply::store::{self, Kernel, Supply};
use crate::supply::tools::Tools;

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

/// Dereferences to what the lower layers take, which is made from the fields when it is first needed.
pub struct Rig {
    pub project: Project,
    pub cache: Cache,
    pub archives: Archives,
    pub builds: Builds,
    supply: OnceLock<Supply>,
}

impl std::ops::Deref for Rig {
    type Target = Supply;

    fn deref(&self) -> &Supply {
        self.supply.get_or_init(|| {
            let Builds { repo, config, build_command } = self.builds.clone();
            let builds = store::Builds { repo, config, build_command, arch: None };
            self.project.current().supply(self.cache.clone(), self.archives.current(), builds)
        })
    }
}

impl Rig {
    pub fn new(settings: &Settings) -> Result<Rig> {
        Ok(Rig {
            project: Project::find(settings.matrix.as_deref())?,
            cache: Cache::from_environment()?,
            archives: settings.archives.clone(),
            builds: settings.builds.clone(),
            supply: OnceLock::new(),
        })
    }

    pub fn tools(&self, set: &str) -> Result<Tools> {
        Supply::tools(self, set)
    }

    pub fn catalog(&self) -> Result<&Catalog> {
        Supply::catalog(self)
    }

    pub fn kernel(&self, source: &Source) -> Result<Kernel> {
        Supply::kernel(self, source)
    }
}
