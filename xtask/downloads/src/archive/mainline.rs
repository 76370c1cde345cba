//! Ubuntu's mainline builds: a folder for each tag, with a `CHECKSUMS` file that doubles as its listing.

use anyhow::{Context, Result};
use regex::Regex;

use super::http::status;
use super::{Archives, is_not_found, links};
use peakrig_model::release::{Digest, Origin, Package, Release, tag_version};

/// Every tag, oldest first. Whether its build succeeded shows only when it is asked for.
pub fn tags(archives: &Archives) -> Result<Vec<String>> {
    let plain = Regex::new(r"^v\d+\.\d+(\.\d+)?(-rc\d+)?$")?;
    let mut tags: Vec<String> = links(&archives.text(&archives.mainline_archive.below(""))?)
        .into_iter()
        .filter(|tag| plain.is_match(tag))
        .collect();
    tags.sort_by_cached_key(|tag| tag_version(tag));
    tags.dedup();
    Ok(tags)
}

/// The tag's newest whole build; `None` if it has none.
pub fn release(archives: &Archives, tag: &str) -> Result<Option<Release>> {
    // A refusal is no proof that the build is missing. Taken as one, it would turn `latest` into an older tag.
    let mut refusal: Option<anyhow::Error> = None;
    // Up to 5.6 the files sit in the tag's own folder.
    for folder in [format!("{tag}/amd64"), tag.to_owned()] {
        match archives.text(&archives.mainline_archive.below(&format!("{folder}/CHECKSUMS"))) {
            Ok(sums) => return newest_build(tag, &folder, &sums),
            Err(error) if status(&error) == Some(404) => {}
            Err(error) if is_not_found(&error) => refusal = refusal.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    refusal.map_or(Ok(None), Err)
}

fn newest_build(tag: &str, folder: &str, sums: &str) -> Result<Option<Release>> {
    let line = Regex::new(
        r"(?m)^([0-9a-f]{64}) [ *](linux-(image-unsigned|image|modules)-(\d[^_/\s]*-generic)_([^_/\s]+)_amd64\.deb)\s*$",
    )?;
    let rows: Vec<[&str; 5]> = line.captures_iter(sums).map(|found| found.extract().1).collect();
    let package = |[sum, file, ..]: &[&str; 5]| -> Package {
        Package {
            archive: Origin::Mainline,
            path: format!("{folder}/{file}"),
            digest: Digest::Sha256((*sum).to_owned()),
            size: None,
            seen: None,
        }
    };
    let builds = rows
        .iter()
        .filter(|row| row[2] != "modules")
        .map(|image| (image, rows.iter().find(|row| row[2] == "modules" && row[3..] == image[3..])));
    let Some((image, modules)) = builds.max_by_key(|(image, modules)| (modules.is_some(), image[4])) else {
        return Ok(None);
    };
    Ok(Some(Release {
        release: image[3].to_owned(),
        version: tag_version(tag).with_context(|| format!("{tag} is not a version"))?.to_string(),
        epoch: None,
        source: format!("mainline:{tag}"),
        packages: [image].into_iter().chain(modules).map(package).collect(),
        missing: Vec::new(),
    }))
}
