//! Releases that have left Debian's pool, through the snapshot archive's `/mr/` interface.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;

use super::Archives;
use super::http::status;
use peakrig_base::secret_url::SecretUrl;
use peakrig_model::arch::Arch;
use peakrig_model::release::{Digest, Listed, Origin, Package};

#[derive(Deserialize)]
struct SnapshotListing<T> {
    result: Vec<T>,
    #[serde(default)]
    fileinfo: BTreeMap<String, Vec<FileInfo>>,
}

#[derive(Deserialize)]
struct SourceVersion {
    version: String,
}

#[derive(Deserialize)]
struct Binary {
    name: String,
    version: String,
}

#[derive(Deserialize)]
struct Built {
    binary_version: String,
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

fn base(archives: &Archives) -> Result<&SecretUrl> {
    archives.snapshot_archive.as_ref().context("the snapshot archive is turned off")
}

fn ask<T: DeserializeOwned>(archives: &Archives, path: &str) -> Result<SnapshotListing<T>> {
    let url = base(archives)?.below(&format!("mr/{path}"));
    serde_json::from_str(&archives.text(&url)?).with_context(|| url)
}

/// Every version of Debian's `linux` source package.
pub fn versions(archives: &Archives) -> Result<Vec<String>> {
    Ok(ask::<SourceVersion>(archives, "package/linux/")?.result.into_iter().map(|source| source.version).collect())
}

/// The packages built from one version whose names `wanted` takes.
pub fn packages(archives: &Archives, version: &str, arch: Arch, wanted: impl Fn(&str) -> bool) -> Result<Vec<Listed>> {
    let mut listed: Vec<Listed> = Vec::new();
    for Binary { name, version } in ask(archives, &format!("package/linux/{version}/binpackages"))?.result {
        if wanted(&name) {
            let found = binary(archives, &name, &version, arch.debian())?;
            listed.extend(found.map(|package| Listed { name, version, depends: Vec::new(), package }));
        }
    }
    Ok(listed)
}

/// One version of one package; `None` if the archive never had it.
pub fn binary(archives: &Archives, name: &str, version: &str, architecture: &str) -> Result<Option<Package>> {
    let listing: SnapshotListing<BinaryFile> =
        match ask(archives, &format!("binary/{name}/{version}/binfiles?fileinfo=1")) {
            Err(error) if status(&error) == Some(404) => return Ok(None),
            other => other?,
        };
    let package = |file: &BinaryFile| -> Option<Package> {
        listing.fileinfo.get(&file.hash)?.iter().find_map(|info| {
            let archive = [Origin::Debian, Origin::DebianSecurity]
                .into_iter()
                .find(|origin| origin.to_string() == info.archive_name)?;
            Some(Package {
                archive,
                path: format!("{}/{}", info.path.trim_matches('/'), info.name),
                digest: Digest::Sha1(file.hash.clone()),
                size: Some(info.size),
                seen: Some(info.first_seen.clone()),
            })
        })
    };
    Ok(listing.result.iter().filter(|file| file.architecture == architecture).find_map(package))
}

/// Where the archive keeps a file, whenever it was seen. It goes by SHA-1, which a pin may have to look up.
pub(super) fn address_by_hash(archives: &Archives, package: &Package) -> Result<SecretUrl> {
    let digest = match &package.digest {
        Digest::Sha1(_) => package.digest.clone(),
        Digest::Sha256(_) | Digest::Sha512(_) => {
            by_file_name(archives, package.file_name())?.context("the archive lists no such file")?.digest
        }
    };
    Ok(base(archives)?.below(&format!("file/{}", digest.hex())))
}

fn by_file_name(archives: &Archives, file_name: &str) -> Result<Option<Package>> {
    let parts: Vec<&str> = file_name.strip_suffix(".deb").unwrap_or_default().split('_').collect();
    let [name, version, architecture] = parts[..] else { return Ok(None) };
    if let Some(package) = binary(archives, name, version, architecture)? {
        return Ok(Some(package));
    }
    // A file's name leaves out the epoch, which QEMU's and busybox's versions have.
    let known =
        ask::<Built>(archives, &format!("binary/{name}/"))?.result.into_iter().map(|built| built.binary_version);
    let fitting = known.filter(|whole| whole.split_once(':').is_some_and(|(_, rest)| rest == version));
    fitting.map(|whole| binary(archives, name, &whole, architecture)).find_map(Result::transpose).transpose()
}
