//! The flags that every command takes, and what they open.

use std::path::PathBuf;

use anyhow::Result;

use super::secrets;
use peakrig_base::cache::Cache;
use peakrig_downloads::archive::Archives;
use peakrig_downloads::store::{Builds, Store};
use peakrig_model::arch::Arch;
use peakrig_run::project::Project;

/// What one run of peakrig works with.
pub struct Rig {
    pub project: Project,
    pub store: Store,
}

#[derive(clap::Args)]
pub struct RigFlags {
    /// The matrix file [default: the nearest matrix.yaml, else the built-in one]
    #[arg(long, global = true, env = "PEAKRIG_MATRIX", value_name = "FILE")]
    pub matrix: Option<PathBuf>,
    #[command(flatten)]
    archives: Archives,
    #[command(flatten)]
    builds: Builds,
}

impl RigFlags {
    pub fn arch(&self) -> Option<Arch> {
        self.builds.arch
    }

    pub fn open(&self) -> Result<Rig> {
        let project = Project::find(self.matrix.as_deref())?;
        let sources = project.matrix.kernels.keys().filter_map(|name| project.source(name).ok());
        let logins = sources.filter_map(|source| source.url().cloned()).chain(secrets::urls()).collect();
        let archives = Archives { logins, ..self.archives.clone() };
        let in_matrix = self.builds.base_config.as_ref().and_then(|name| project.matrix.kernels.get(name));
        let base_config = in_matrix.map(ToString::to_string).or(self.builds.base_config.clone());
        let store = project.store(Cache::from_environment()?, archives, Builds { base_config, ..self.builds.clone() });
        Ok(Rig { project, store })
    }
}
