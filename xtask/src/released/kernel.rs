pub use crate::model::catalog::Catalog;
pub use crate::model::release::{Release, Series};
pub use crate::model::source::Source;
pub use crate::model::variant::Flavour;
pub use crate::supply::kernel::{download, is_cached, prepare};
pub use crate::supply::releases::{former_versions, look_up, resolve};
pub use crate::supply::store::Kernel;

pub mod git {
    pub use crate::supply::kernel::git::Repository;
}

pub mod build {
    use std::path::PathBuf;

    pub use crate::supply::kernel::build::from_source;

    /// How kernels are built.
    #[derive(Clone, Debug, Default, clap::Args)]
    #[command(next_help_heading = "Building kernels")]
    pub struct Builds {
        /// The git repository that git:REV and commit bisection refer to
        #[arg(long, global = true, value_name = "DIR", hide_short_help = true)]
        pub repo: Option<PathBuf>,
        /// A config fragment to lay over images/config/small.config (repeatable)
        #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
        pub config: Vec<PathBuf>,
        /// A shell command to run in place of make. It leaves a kernel at $PEAKRIG_KERNEL_OUT
        #[arg(long, global = true, value_name = "COMMAND", hide_short_help = true)]
        pub build_command: Option<String>,
    }
}
