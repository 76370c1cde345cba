//! The kernel releases in Debian's archive, put together from their packages.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use debversion::Version;
use serde::{Deserialize, Serialize};

use super::{Flavour, Source};
use crate::archive::index::{self, Listed, Selection};
use crate::archive::{Package, snapshot};
use crate::input::{bad_input, unknown};
use crate::{Rig, progress};

/// One build of a kernel in an archive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    /// As `uname -r` prints it.
    pub release: String,
    /// Sorts by Debian's rules, in which `7.3~rc7` comes before `7.3`.
    pub version: String,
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
        self.version.parse().ok()
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.release == name || version_answers_to(&self.version, name)
    }
}

fn version_answers_to(version: &str, name: &str) -> bool {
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

/// The `linux-*` packages of every suite.
pub struct Catalog {
    listed: Vec<Listed>,
}

impl Catalog {
    pub fn load(rig: &Rig) -> Result<Catalog> {
        let suites: &[String] = &rig.project.pins.kernels.suites;
        let found: Vec<Result<Option<Vec<Listed>>>> =
            crate::pool::map(suites, 4, |suite| index::debian(rig, suite, Selection::Kernels));
        let listed: Vec<Listed> =
            found.into_iter().collect::<Result<Vec<Option<Vec<Listed>>>>>()?.into_iter().flatten().flatten().collect();
        ensure!(!listed.is_empty(), "the mirror has no kernels in any of the suites {}", suites.join(", "));
        Ok(Catalog { listed })
    }

    /// Oldest first.
    pub fn releases(&self, flavour: Flavour) -> Vec<Release> {
        assemble(&self.listed, flavour)
    }

    /// The newest release that answers to `name`, from the pool or else from the snapshot archive.
    pub fn find(&self, rig: &Rig, name: &str, flavour: Flavour) -> Result<Release> {
        let releases: Vec<Release> =
            self.releases(flavour).into_iter().filter(|release| !release.packages.is_empty()).collect();
        if let Some(release) = releases.iter().rev().find(|release| release.answers_to(name)) {
            return Ok(release.clone());
        }
        // A release such as `6.9.7+bpo-cloud-amd64` starts with its upstream version.
        let upstream: &str =
            if name.ends_with("-amd64") { name.split(['+', '-']).next().unwrap_or_default() } else { name };
        for version in former_versions(rig).iter().rev().filter(|version| version_answers_to(version, upstream)).take(8)
        {
            let wanted = |package: &str| -> bool {
                part_of(package).is_some_and(|(_, release)| flavour_of(release) == Some(flavour))
            };
            let listed: Vec<Listed> = snapshot::packages(&rig.archives, version, wanted)?;
            if let Some(release) = assemble(&listed, flavour)
                .into_iter()
                .rfind(|release| !release.packages.is_empty() && release.answers_to(name))
            {
                return Ok(release);
            }
        }
        Err(bad_input!(
            "{}",
            unknown("Debian kernel", name, releases.iter().filter_map(|release| release.version.split('-').next()))
        ))
    }

    /// The newest `linux-source` package that answers to `name`.
    pub fn source_package(&self, name: &str) -> Result<&Listed> {
        let sources = self
            .listed
            .iter()
            .filter(|found| found.name.starts_with("linux-source-") && version_answers_to(&found.version, name));
        sources
            .max_by_key(|found| found.version.parse::<Version>().ok())
            .ok_or_else(|| bad_input!("Debian has no kernel source for {name}"))
    }
}

/// The versions that the snapshot archive knows, oldest first; none if it cannot be asked.
pub fn former_versions(rig: &Rig) -> Vec<String> {
    if rig.archives.snapshot_base().is_none() {
        return Vec::new();
    }
    let mut versions: Vec<String> = snapshot::versions(&rig.archives).unwrap_or_else(|error| {
        progress::note(format!("releases that have left Debian's pool are not considered: {error:#}"));
        Vec::new()
    });
    versions.sort_by_cached_key(|version| version.parse::<Version>().ok());
    versions
}

/// Splits a package's name into the part of a kernel that it holds, and the release.
fn part_of(name: &str) -> Option<(&str, &str)> {
    let (part, rest): (&str, &str) = name.strip_prefix("linux-")?.split_once('-')?;
    let release: &str = rest.trim_start_matches("unsigned-").trim_end_matches("-unsigned");
    (["image", "binary", "modules", "base"].contains(&part) && release.starts_with(|c: char| c.is_ascii_digit()))
        .then_some((part, release))
}

fn flavour_of(release: &str) -> Option<Flavour> {
    match release.strip_suffix("-amd64")? {
        rest if rest.ends_with("-cloud") => Some(Flavour::Cloud),
        rest if rest.ends_with("-rt") => None,
        _ => Some(Flavour::Generic),
    }
}

/// Up to 6.18 `linux-image` holds everything; later it only depends on `binary`, `modules` and `base`.
fn assemble(listed: &[Listed], flavour: Flavour) -> Vec<Release> {
    let mut builds: BTreeMap<(&str, &str), BTreeMap<&str, &Listed>> = BTreeMap::new();
    for found in listed {
        if let Some((part, release)) = part_of(&found.name).filter(|(_, release)| flavour_of(release) == Some(flavour))
        {
            builds.entry((release, &found.version)).or_default().insert(part, found);
        }
    }
    let mut releases: Vec<Release> = Vec::new();
    for ((release, version), parts) in builds {
        let image_needs = |prefix: &str| -> bool {
            parts.get("image").is_some_and(|image| image.depends.iter().any(|name| name.starts_with(prefix)))
        };
        if image_needs("linux-image-") {
            continue;
        }
        let is_split: bool =
            parts.contains_key("binary") || image_needs("linux-binary-") || !parts.contains_key("image");
        let needed: &[&str] = if is_split { &["binary", "modules", "base"] } else { &["image"] };
        let present = needed.iter().filter_map(|part| parts.get(part)).filter(|_| parts.contains_key(needed[0]));
        releases.push(Release {
            release: release.to_owned(),
            version: version.to_owned(),
            source: Source::Debian { version: version.to_owned(), flavour }.to_string(),
            packages: present.map(|found| found.package.clone()).collect(),
            missing: needed
                .iter()
                .filter(|part| !parts.contains_key(*part))
                .map(|part| format!("linux-{part}-{release}"))
                .collect(),
        });
    }
    releases.sort_by_cached_key(Release::order);
    releases
}
