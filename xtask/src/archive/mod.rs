//! Package archives: where they are, what they list, and getting files from them.

pub mod deb;
mod http;
pub mod index;
pub mod mainline;
mod mirror;
pub mod snapshot;
pub mod ubuntu;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::Sha256;
use sha2::digest::{Digest as _, DynDigest};

use crate::cache::{Cache, Entry, Kind};
use crate::progress;
pub use http::{is_not_found, links};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Origin {
    Debian,
    DebianSecurity,
    Mainline,
    Ubuntu,
}

/// A file in an archive, and what it must hash to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub archive: Origin,
    pub path: String,
    #[serde(flatten)]
    pub digest: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    /// A time at which Debian's snapshot archive has the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
}

/// SHA-1 is all that the snapshot archive's own listings give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Digest {
    Sha256(String),
    Sha1(String),
}

impl Digest {
    pub fn hex(&self) -> &str {
        let (Digest::Sha256(hex) | Digest::Sha1(hex)) = self;
        hex
    }
}

impl Package {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// A verified file in the cache.
pub struct Download {
    pub path: PathBuf,
    _entry: Entry,
}

impl Archives {
    /// The address of an archive, without a slash at its end.
    pub fn base(&self, origin: Origin) -> Option<String> {
        let tidy = |url: &String| -> String { url.trim_end_matches('/').to_owned() };
        let given: Option<String> = self.mirror.as_ref().filter(|url| !url.is_empty()).map(tidy);
        match origin {
            Origin::Debian => given.or_else(|| mirror::from_apt(false)),
            Origin::DebianSecurity => self
                .security_mirror
                .as_ref()
                .map(tidy)
                .or_else(|| given.map(|url| url + "-security").or_else(|| mirror::from_apt(true))),
            Origin::Mainline => Some(tidy(&self.mainline_archive)),
            Origin::Ubuntu => Some(tidy(&self.ubuntu_archive)),
        }
    }

    pub fn snapshot_base(&self) -> Option<&str> {
        Some(self.snapshot_archive.trim_end_matches('/')).filter(|url| *url != "none")
    }

    /// The archive as the snapshot archive had it at a time.
    fn snapshot_at(&self, origin: Origin, time: &str) -> Option<String> {
        Some(format!("{}/archive/{origin}/{time}", self.snapshot_base()?))
    }

    pub fn fetch(&self, cache: &Cache, package: &Package) -> Result<Download> {
        let key: &str = package.digest.hex();
        ensure!(key.len() >= 40 && hex::decode(key).is_ok(), "{} has the malformed checksum `{key}`", package.path);
        let entry: Entry = cache.get(Kind::Downloads, key, |dir| {
            let snapshot: Option<String> =
                package.seen.as_ref().and_then(|time| self.snapshot_at(package.archive, time));
            let mut failures: Vec<String> = Vec::new();
            for base in self.base(package.archive).into_iter().chain(snapshot) {
                match self.download(&format!("{base}/{}", package.path), package, &dir.join("file")) {
                    Ok(()) => return Ok(()),
                    Err(error) => failures.push(format!("\n  {error:#}")),
                }
            }
            bail!("cannot fetch {}; --mirror names another Debian mirror{}", package.file_name(), failures.concat())
        })?;
        Ok(Download { path: entry.dir.join("file"), _entry: entry })
    }

    fn download(&self, url: &str, package: &Package, to: &Path) -> Result<()> {
        let bar: ProgressBar = progress::bytes(package.file_name(), package.size);
        self.get(url, |body| {
            bar.reset();
            let mut hasher: Box<dyn DynDigest> = match package.digest {
                Digest::Sha256(_) => Box::new(Sha256::new()),
                Digest::Sha1(_) => Box::new(Sha1::new()),
            };
            let (mut file, mut buffer): (File, Vec<u8>) = (File::create(to)?, vec![0; 128 << 10]);
            let mut body = bar.wrap_read(body.take(package.size.unwrap_or(4 << 30).saturating_add(1)));
            while let length @ 1.. = body.read(&mut buffer).context("the download broke off")? {
                hasher.update(&buffer[..length]);
                file.write_all(&buffer[..length]).with_context(|| format!("writing {}", to.display()))?;
            }
            let found: String = hex::encode(hasher.finalize());
            ensure!(
                found.eq_ignore_ascii_case(package.digest.hex()),
                "the checksum is {found}, and should be {}",
                package.digest.hex()
            );
            Ok(())
        })
    }
}
