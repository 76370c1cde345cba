//! Packages in archives, and the kernel releases that they make up.

use std::fmt;

use debversion::Version;
use serde::{Deserialize, Serialize};

use super::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Origin {
    Debian,
    DebianSecurity,
    Mainline,
    Ubuntu,
    /// A path is a whole URL, or starts with the name of a distribution's server.
    Rpm,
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
    /// What an archive of old files has it under: for Debian's a time, and for Koji the id of the key that signed it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen: Option<String>,
}

/// SHA-1 is all that the snapshot archive's own listings give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Digest {
    Sha256(String),
    Sha1(String),
    Sha512(String),
}

impl Digest {
    pub fn hex(&self) -> &str {
        let (Digest::Sha256(hex) | Digest::Sha1(hex) | Digest::Sha512(hex)) = self;
        hex
    }
}

impl Package {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

/// A package as an index lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    pub version: String,
    /// Of each dependency with alternatives, the first.
    pub depends: Vec<String>,
    pub package: Package,
}

/// One build of a kernel in an archive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// As `uname -r` prints it.
    pub release: String,
    /// Sorts by Debian's rules, in which `7.3~rc7` comes before `7.3`. Of an RPM, its `VERSION-RELEASE`.
    pub version: String,
    /// An RPM's, unless it is 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch: Option<u32>,
    /// A source that names this very release.
    pub source: String,
    /// Empty if the archive lacks the kernel itself.
    pub packages: Vec<Package>,
    /// Packages that belong to it and that the archive lacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
}

impl Release {
    pub fn order(&self) -> Option<Version> {
        // Only rpm allows an underscore, and a disk image has no version.
        self.version.replace('_', ".").parse().ok().filter(|_| !self.version.is_empty())
    }

    /// Its [`Self::source`], as a value.
    pub fn exact_source(&self) -> Option<Source> {
        Source::parse(&self.source, "/".as_ref()).ok()
    }

    /// For a tarball or an image, the SHA-256 that it is pinned by.
    pub fn remote_digest(&self) -> Option<String> {
        self.exact_source()?.remote()?.sha256.clone()
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.release == name || version_answers_to(&self.version, name)
    }
}

pub fn version_answers_to(version: &str, name: &str) -> bool {
    let upstream: &str = version.split('-').next().unwrap_or_default();
    ["latest", version, upstream, &upstream.replace('~', "-"), &Series::of(version).to_string()].contains(&name)
}

/// The first two numbers of a version: one stable branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Series(pub u32, pub u32);

impl Series {
    pub fn of(version: &str) -> Series {
        let mut numbers = version.split(|c: char| !c.is_ascii_digit()).map(|number| number.parse().unwrap_or(0));
        Series(numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }

    /// Linux 3 to 6 each ended at 19 or 20.
    pub fn next(self) -> Series {
        match self {
            Series(3 | 5 | 6, 19..) | Series(_, 20..) => Series(self.0 + 1, 0),
            Series(major, minor) => Series(major, minor + 1),
        }
    }
}

impl fmt::Display for Series {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

/// A tag as a version that sorts a release candidate before its release.
pub fn tag_version(tag: &str) -> Option<Version> {
    tag.trim_start_matches('v').replace("-rc", "~rc").parse().ok()
}
