use std::path::PathBuf;

use anyhow::Result;

use crate::base::cache::Cache;
use crate::model::arch::Arch;
pub use crate::model::release::{Digest, Origin, Package};
use crate::supply::archive as current;
pub use crate::supply::archive::{Download, is_not_found, links};

/// Where the archives are.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Archives")]
pub struct Archives {
    /// A Debian mirror [default: the one in this host's apt configuration]
    #[arg(long, global = true, env = "PEAKRIG_MIRROR", value_name = "URL")]
    pub mirror: Option<String>,
    /// Debian's security archive [default: the mirror's address with "-security" added]
    #[arg(long, global = true, env = "PEAKRIG_SECURITY_MIRROR", value_name = "URL", hide_short_help = true)]
    pub security_mirror: Option<String>,
    /// Debian's snapshot archive, or "none"
    #[arg(
        long,
        global = true,
        env = "PEAKRIG_SNAPSHOT_ARCHIVE",
        value_name = "URL",
        default_value = "https://snapshot.debian.org",
        hide_short_help = true
    )]
    pub snapshot_archive: String,
    /// Ubuntu's mainline builds
    #[arg(
        long,
        global = true,
        env = "PEAKRIG_MAINLINE_ARCHIVE",
        value_name = "URL",
        default_value = "https://kernel.ubuntu.com/mainline",
        hide_short_help = true
    )]
    pub mainline_archive: String,
    /// Ubuntu's package archive
    #[arg(
        long,
        global = true,
        env = "PEAKRIG_UBUNTU_ARCHIVE",
        value_name = "URL",
        default_value = "https://archive.ubuntu.com/ubuntu",
        hide_short_help = true
    )]
    pub ubuntu_archive: String,
    /// The OpenPGP keys that sign the mirror's indexes [default: Debian's]
    #[arg(long, global = true, env = "PEAKRIG_KEYRING", value_name = "FILE", hide_short_help = true)]
    pub keyring: Option<PathBuf>,
    /// Give up on a download that is silent for this long
    #[arg(
        long,
        global = true,
        env = "PEAKRIG_STALL_LIMIT",
        value_name = "TIME",
        default_value = "30s",
        hide_short_help = true
    )]
    pub stall_limit: humantime::Duration,
}

impl Archives {
    pub(super) fn current(&self) -> current::Archives {
        let Archives {
            mirror,
            security_mirror,
            snapshot_archive,
            mainline_archive,
            ubuntu_archive,
            keyring,
            stall_limit,
        } = self.clone();
        current::Archives {
            mirror,
            security_mirror,
            snapshot_archive,
            mainline_archive,
            ubuntu_archive,
            keyring,
            stall_limit: *stall_limit,
            // The released flags have no place for these, and an adapter never fails.
            patience: current::patience_from_environment().unwrap_or_default(),
            allow_expired: current::allow_expired_from_environment().unwrap_or_default(),
        }
    }

    pub fn base(&self, origin: Origin) -> Option<String> {
        self.current().base(origin)
    }

    pub fn snapshot_base(&self) -> Option<&str> {
        self.current().snapshot_base().map(|base| &self.snapshot_archive[..base.len()])
    }

    pub fn fetch(&self, cache: &Cache, package: &Package) -> Result<Download> {
        self.current().fetch(cache, package)
    }
}

pub mod deb {
    pub use crate::base::packed::{decompress, unpack, untar};
}

pub mod index {
    pub use crate::model::release::Listed;
    pub use crate::supply::index::Selection;
    use crate::supply::store::Supply;

    pub fn debian(supply: &Supply, suite: &str, selection: Selection) -> super::Result<Option<Vec<Listed>>> {
        crate::supply::index::debian(supply, suite, selection, super::Arch::X86_64)
    }
}

pub mod mainline {
    use super::{Archives, Result, current};
    use crate::model::release::Release;
    pub use crate::model::release::tag_version as version;

    pub fn tags(archives: &Archives) -> Result<Vec<String>> {
        current::mainline::tags(&archives.current())
    }

    pub fn release(archives: &Archives, tag: &str) -> Result<Option<Release>> {
        current::mainline::release(&archives.current(), tag)
    }
}

pub mod snapshot {
    use super::{Archives, Result, current};
    use crate::model::release::Listed;

    pub fn versions(archives: &Archives) -> Result<Vec<String>> {
        current::snapshot::versions(&archives.current())
    }

    pub fn packages(archives: &Archives, version: &str, wanted: impl Fn(&str) -> bool) -> Result<Vec<Listed>> {
        current::snapshot::packages(&archives.current(), version, super::Arch::X86_64, wanted)
    }
}

pub mod ubuntu {
    pub use crate::supply::ubuntu::release;
}
