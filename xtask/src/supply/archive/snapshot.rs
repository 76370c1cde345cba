//! Releases that have left Debian's pool, through the snapshot archive's `/mr/` interface.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;

use super::Archives;
use crate::model::release::{Digest, Listed, Origin, Package};

#[derive(Deserialize)]
struct Answer<T> {
    result: Vec<T>,
    #[serde(default)]
    fileinfo: BTreeMap<String, Vec<FileInfo>>,
}

#[derive(Deserialize)]
struct Source {
    version: String,
}

#[derive(Deserialize)]
struct Binary {
    name: String,
    version: String,
}

#[derive(Deserialize)]
struct BinaryFile {
    hash: String,
    architecture: String,
}

#[derive(Deserialize)]
struct FileInfo {
    archive_name: String,
    path: String,
    name: String,
    size: u64,
    first_seen: String,
}

fn ask<T: DeserializeOwned>(archives: &Archives, path: &str) -> Result<Answer<T>> {
    let url = format!("{}/mr/{path}", archives.snapshot_base().context("the snapshot archive is turned off")?);
    serde_json::from_str(&archives.text(&url)?).with_context(|| url)
}

/// Every version of Debian's `linux` source package.
pub fn versions(archives: &Archives) -> Result<Vec<String>> {
    Ok(ask::<Source>(archives, "package/linux/")?.result.into_iter().map(|source| source.version).collect())
}

/// The packages built from one version whose names `wanted` takes.
pub fn packages(archives: &Archives, version: &str, wanted: impl Fn(&str) -> bool) -> Result<Vec<Listed>> {
    let mut listed: Vec<Listed> = Vec::new();
    for Binary { name, version } in ask(archives, &format!("package/linux/{version}/binpackages"))?.result {
        if !wanted(&name) {
            continue;
        }
        let answer: Answer<BinaryFile> = ask(archives, &format!("binary/{name}/{version}/binfiles?fileinfo=1"))?;
        let package = |file: &BinaryFile| -> Option<Package> {
            answer.fileinfo.get(&file.hash)?.iter().find_map(|info| {
                let archive = [Origin::Debian, Origin::DebianSecurity]
                    .into_iter()
                    .find(|origin| origin.to_string() == info.archive_name)?;
                let path = format!("{}/{}", info.path.trim_matches('/'), info.name);
                Some(Package {
                    archive,
                    path,
                    digest: Digest::Sha1(file.hash.clone()),
                    size: Some(info.size),
                    seen: Some(info.first_seen.clone()),
                })
            })
        };
        let found = answer.result.iter().filter(|file| file.architecture == "amd64").find_map(package);
        listed.extend(found.map(|package| Listed { name, version, depends: Vec::new(), package }));
    }
    Ok(listed)
}
