//! The kernel releases in Debian's archive, put together from their packages.

use std::collections::BTreeMap;

use anyhow::Result;
use debversion::Version;

use super::release::{Listed, Release, version_answers_to};
use super::source::Source;
use super::variant::Variant;
use peakrig_base::input::bad_input;

/// The `linux-*` packages of every suite, for one architecture.
pub struct Catalog {
    pub listed: Vec<Listed>,
}

impl Catalog {
    /// Oldest first.
    pub fn releases_of(&self, variant: Variant) -> Vec<Release> {
        assemble(&self.listed, variant)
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

/// Splits a package's name into the part of a kernel that it holds, and the release.
fn part_of(name: &str) -> Option<(&str, &str)> {
    let (part, rest) = name.strip_prefix("linux-")?.split_once('-')?;
    let release = rest.trim_start_matches("unsigned-").trim_end_matches("-unsigned");
    (["image", "binary", "modules", "base"].contains(&part) && release.starts_with(|c: char| c.is_ascii_digit()))
        .then_some((part, release))
}

/// Whether a package holds a part of a kernel of this variant.
pub fn is_part(package: &str, variant: Variant) -> bool {
    part_of(package).is_some_and(|(_, release)| Variant::of_release(release) == Some(variant))
}

/// Up to 6.18 `linux-image` holds everything; later it only depends on `binary`, `modules` and `base`.
pub fn assemble(listed: &[Listed], variant: Variant) -> Vec<Release> {
    let mut builds: BTreeMap<(&str, &str), BTreeMap<&str, &Listed>> = BTreeMap::new();
    for found in listed {
        if let Some((part, release)) =
            part_of(&found.name).filter(|(_, release)| Variant::of_release(release) == Some(variant))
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
        let is_split = parts.contains_key("binary") || image_needs("linux-binary-") || !parts.contains_key("image");
        let needed: &[&str] = if is_split { &["binary", "modules", "base"] } else { &["image"] };
        let present = needed.iter().filter_map(|part| parts.get(part)).filter(|_| parts.contains_key(needed[0]));
        releases.push(Release {
            release: release.to_owned(),
            version: version.to_owned(),
            epoch: None,
            source: Source::debian(version, variant).to_string(),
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
