//! Package archives: where they are, what they list, and getting files from them.

mod http;
pub mod mainline;
mod mirror;
pub mod snapshot;

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use sha1::Sha1;
use sha2::Sha256;
use sha2::digest::{Digest as _, DynDigest};

use crate::base::cache::{Cache, Entry, Kind};
use crate::base::input::bad_input;
use crate::base::progress;
use crate::model::release::{Digest, Origin, Package};
pub use http::{is_not_found, links};

pub const SNAPSHOT_ARCHIVE: &str = "https://snapshot.debian.org";
pub const MAINLINE_ARCHIVE: &str = "https://kernel.ubuntu.com/mainline";
pub const UBUNTU_ARCHIVE: &str = "https://archive.ubuntu.com/ubuntu";
pub const STALL_LIMIT: &str = "30s";

/// Where the archives are.
#[derive(Clone, Debug)]
pub struct Archives {
    pub mirror: Option<String>,
    pub security_mirror: Option<String>,
    /// Or `none`.
    pub snapshot_archive: String,
    pub mainline_archive: String,
    pub ubuntu_archive: String,
    pub keyring: Option<PathBuf>,
    pub stall_limit: Duration,
}

/// A verified file in the cache.
pub struct Download {
    pub path: PathBuf,
    _entry: Entry,
}

impl Archives {
    /// What the `PEAKRIG_` variables say, for callers that have no command line.
    pub fn from_environment() -> Result<Archives> {
        let variable = |name: &str| std::env::var(format!("PEAKRIG_{name}")).ok();
        let or = |name: &str, default: &str| variable(name).unwrap_or_else(|| default.to_owned());
        Ok(Archives {
            mirror: variable("MIRROR"),
            security_mirror: variable("SECURITY_MIRROR"),
            snapshot_archive: or("SNAPSHOT_ARCHIVE", SNAPSHOT_ARCHIVE),
            mainline_archive: or("MAINLINE_ARCHIVE", MAINLINE_ARCHIVE),
            ubuntu_archive: or("UBUNTU_ARCHIVE", UBUNTU_ARCHIVE),
            keyring: variable("KEYRING").map(PathBuf::from),
            stall_limit: humantime::parse_duration(&or("STALL_LIMIT", STALL_LIMIT))
                .map_err(|error| bad_input!("PEAKRIG_STALL_LIMIT: {error}"))?,
        })
    }

    /// The address of an archive, without a slash at its end.
    pub fn base(&self, origin: Origin) -> Option<String> {
        let tidy = |url: &String| -> String { url.trim_end_matches('/').to_owned() };
        let given = self.mirror.as_ref().filter(|url| !url.is_empty()).map(tidy);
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
    pub(super) fn snapshot_at(&self, origin: Origin, time: &str) -> Option<String> {
        Some(format!("{}/archive/{origin}/{time}", self.snapshot_base()?))
    }

    pub fn fetch(&self, cache: &Cache, package: &Package) -> Result<Download> {
        let key = package.digest.hex();
        ensure!(key.len() >= 40 && hex::decode(key).is_ok(), "{} has the malformed checksum `{key}`", package.path);
        let entry: Entry = cache.get(Kind::Downloads, key, |dir| {
            let snapshot = package.seen.as_ref().and_then(|time| self.snapshot_at(package.archive, time));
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
        let bar = progress::bytes(package.file_name(), package.size);
        self.get(url, |body| {
            bar.reset();
            let mut hasher: Box<dyn DynDigest> = match package.digest {
                Digest::Sha256(_) => Box::new(Sha256::new()),
                Digest::Sha1(_) => Box::new(Sha1::new()),
            };
            let (mut file, mut buffer) = (File::create(to)?, vec![0; 128 << 10]);
            let mut body = bar.wrap_read(body.take(package.size.unwrap_or(4 << 30).saturating_add(1)));
            while let length @ 1.. = body.read(&mut buffer).context("the download broke off")? {
                hasher.update(&buffer[..length]);
                file.write_all(&buffer[..length]).with_context(|| format!("writing {}", to.display()))?;
            }
            let found = hex::encode(hasher.finalize());
            ensure!(
                found.eq_ignore_ascii_case(package.digest.hex()),
                "the checksum is {found}, and should be {}",
                package.digest.hex()
            );
            Ok(())
        })
    }
}
