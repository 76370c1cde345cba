//! `kernels build`.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::format::Format;
use super::rig::Rig;
use peakrig_base::progress;
use peakrig_downloads::kernel;

const EXAMPLES: &str = "\
Examples:
  peakrig kernels build debian:7.3 --patch fix.patch --out fixed
  peakrig kernels build ../linux --config debug --config kasan --config CONFIG_ZRAM=y
  peakrig kernels build ../linux --base-config debian:6.12
  peakrig kernels build debian:7.3-arm64 --config 64k-pages";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Build {
    /// A source tree, debian:VERSION, or git:REV with --repo
    source: String,
    /// A patch to apply with `patch -p1` (repeatable)
    #[arg(long = "patch", value_name = "FILE")]
    patches: Vec<PathBuf>,
    /// Copy the kernel out of the cache, into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

impl Build {
    pub fn run(self, rig: &Rig) -> Result<u8> {
        let kernel = match self.source.starts_with("git:") && self.patches.is_empty() {
            true => rig.store.kernel(&rig.project.source(&self.source)?)?,
            false => kernel::build::from_source(&rig.store, &self.source, &self.patches)?,
        };
        if let Some(dir) = &self.out {
            kernel.export(dir)?;
            progress::note(format!("built Linux {}", kernel.release));
        }
        let path = self.out.as_deref().unwrap_or(kernel.folder());
        let built = json!({ "release": kernel.release, "path": path });
        self.format.print(&built, |_| path.display().to_string()).map(|()| 0)
    }
}
