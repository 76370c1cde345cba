//! The public paths of version 0.1.0, hidden from the docs. Nothing else imports this folder.
//!
//! A type that has not had to change is re-exported from its layer. One that has, keeps its old shape
//! here and is converted at each call, leaving out what it cannot express. The clap structs keep the
//! flags that they had.

pub mod archive;
pub mod bisect;
pub mod command;
pub mod kernel;
pub mod matrix;
pub mod output;
pub mod probes;
pub mod project;
pub mod rig;
pub mod run;
pub mod vm;

pub mod cache {
    pub use crate::base::cache::{Cache, Entry, Kind, digest, key, make_private};
}

pub mod image {
    pub use crate::supply::tools::Tools;

    pub mod initramfs {
        pub use crate::supply::initramfs::Initramfs;
    }

    pub mod keys {
        pub use crate::supply::keys::{HOST_ALIAS, Keys};
    }
}

pub mod input {
    pub use crate::base::input::{BadInput, size, unknown, variant};
}

pub mod kept {
    pub use crate::machine::keeper::{Kept, Listing, Refusal, list, name, ssh_config};
}

pub mod like {
    pub use crate::campaign::twin::Twin;

    pub fn twin(project: &super::project::Project, report: &std::path::Path, fixed: bool) -> anyhow::Result<Twin> {
        crate::campaign::twin::twin(&project.current(), report, fixed)
    }
}

pub mod pins {
    pub use crate::supply::pins::{KernelPin, KernelPins, PackagePins, Pins};

    pub mod update {
        pub use crate::supply::update::{Move, Update, packages};

        pub fn kernels(rig: &crate::Rig, images: &std::path::Path) -> anyhow::Result<Update> {
            crate::supply::update::kernels(rig, rig.project.matrix.kernels.values(), images)
        }
    }
}

pub mod ssh {
    pub use crate::machine::ssh::{Captured, Connection, READER_GONE, Streams};

    pub mod copy {
        pub use crate::model::transfer::{Transfer, split};
    }

    pub mod remote {
        pub use crate::probe::remote::run;
    }
}
