//! Getting files into the cache: a package from the first place that has it, and a user's own URL.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::HumanBytes;
use sha2::Sha256;
use sha2::digest::{Digest as _, DynDigest};

use super::pace::OutOfPatience;
use super::{Archives, is_not_found, snapshot};
use peakrig_base::cache::{Cache, Entry, EntryKind};
use peakrig_base::input::BadInput;
use peakrig_base::secret_url::SecretUrl;
use peakrig_base::{files, pool, progress};
use peakrig_model::release::{Origin, Package};

/// How long a busy mirror is waited for, before the snapshot archive is tried.
const BRIEF_PATIENCE: Duration = Duration::from_secs(10);
/// Of a file whose size nothing gives.
const MOST_BYTES: u64 = 16 << 30;

/// A verified file in the cache.
pub struct Download {
    pub path: PathBuf,
    _entry: Entry,
}

#[derive(Debug, thiserror::Error)]
#[error("the checksum is {found}, and should be {expected}")]
struct WrongFile {
    found: String,
    expected: String,
}

impl Download {
    fn of(entry: Entry) -> Download {
        Download { path: entry.dir.join("file"), _entry: entry }
    }
}

impl Archives {
    /// Fetches the packages of `what`, and says so in one line if the cache lacks any.
    pub fn fetch_all(&self, cache: &Cache, what: &str, packages: &[&Package]) -> Result<Vec<Download>> {
        let lacking: Vec<_> =
            packages.iter().filter(|it| !cache.contains(EntryKind::Downloads, it.digest.hex())).collect();
        if lacking.iter().any(|package| is_debians(package)) {
            self.suggest_a_mirror();
        }
        if !lacking.is_empty() {
            let size = lacking.iter().map(|package| package.size).try_fold(0u64, |sum, size| sum.checked_add(size?));
            let size = size.map(|bytes| format!(", {}", HumanBytes(bytes))).unwrap_or_default();
            progress::note(format!(
                "fetching {what}: {} package{}{size}",
                lacking.len(),
                if lacking.len() > 1 { "s" } else { "" }
            ));
        }
        pool::map(packages, 4, |package| self.fetch(cache, package)).into_iter().collect()
    }

    /// The file and its SHA-256. Only with that known can the cache answer.
    pub fn fetch_url(&self, cache: &Cache, url: &SecretUrl, sha256: Option<&str>) -> Result<(Download, String)> {
        if let Some((entry, hex)) = sha256.and_then(|hex| cache.find(EntryKind::Downloads, hex)).zip(sha256) {
            return Ok((Download::of(entry), hex.to_owned()));
        }
        let (mut file, found) = self.get(&url.clone().with_login_from(&self.logins), |body| {
            let mut file = files::temporary()?;
            let found = copy_and_hash(&mut body.take(MOST_BYTES + 1), &mut file, Box::new(Sha256::new()))?;
            Ok((file, found))
        })?;
        ensure!(file.stream_position()? <= MOST_BYTES, "it is larger than {} GiB", MOST_BYTES >> 30);
        let wanted = sha256.unwrap_or(&found);
        ensure!(found == wanted, "the checksum is {found}, and should be {wanted}; `kernels update` moves a pin");
        file.rewind()?;
        let keep = |dir: &Path| Ok(io::copy(&mut file, &mut File::create(dir.join("file"))?).map(drop)?);
        Ok((Download::of(cache.get(EntryKind::Downloads, &found, keep)?), found))
    }

    pub fn fetch(&self, cache: &Cache, package: &Package) -> Result<Download> {
        let key = package.digest.hex();
        ensure!(key.len() >= 40 && hex::decode(key).is_ok(), "{} has the malformed checksum `{key}`", package.path);
        let entry: Entry = cache.get(EntryKind::Downloads, key, |dir| {
            self.try_each_place(package, &dir.join("file")).map_err(|failures| {
                let lines: String = failures.iter().map(|error| format!("\n  {error:#}")).collect();
                let hint = if is_debians(package) { "; --mirror names another Debian mirror" } else { "" };
                let message = format!("cannot fetch {}{hint}{lines}", package.file_name());
                if failures.iter().any(|error| error.is::<BadInput>()) {
                    BadInput(message).into()
                } else {
                    anyhow!(message)
                }
            })
        })?;
        Ok(Download::of(entry))
    }

    fn try_each_place(&self, package: &Package, to: &Path) -> Result<(), Vec<anyhow::Error>> {
        let mut addresses = self.addresses(package).into_iter();
        let in_archive = addresses.next();
        let has_snapshot = is_debians(package) && self.snapshot_archive.is_some();
        let mut failures: Vec<anyhow::Error> = Vec::new();
        let mut worth_waiting_for: Option<&SecretUrl> = None;
        if let Some(url) = &in_archive {
            let patience = if has_snapshot { self.patience.min(BRIEF_PATIENCE) } else { self.patience };
            match (Archives { patience, ..self.clone() }).download(url, package, to) {
                Ok(()) => return Ok(()),
                Err(error) if patience < self.patience && error.is::<OutOfPatience>() => worth_waiting_for = Some(url),
                Err(error) if error.is::<BadInput>() => return Err(vec![error]),
                Err(error) => failures.push(error),
            }
        }
        let mut succeeds = |result: Result<()>| result.map_err(|error| failures.push(error)).is_ok();
        let found = addresses.any(|url| succeeds(self.download(&url, package, to)))
            || has_snapshot && succeeds(self.download_from_snapshot(package, to))
            || worth_waiting_for.is_some_and(|url| succeeds(self.download(url, package, to)));
        if found { Ok(()) } else { Err(failures) }
    }

    /// The time in a pin is only a guess at when the snapshot archive had the file. Its hash always finds it.
    fn download_from_snapshot(&self, package: &Package, to: &Path) -> Result<()> {
        self.suggest_a_mirror();
        let mut missed = String::new();
        if let Some(base) = package.seen.as_ref().and_then(|time| self.snapshot_at(package.archive, time)) {
            match self.download(&base.below(&package.path), package, to) {
                Err(error) if is_not_found(&error) || error.is::<WrongFile>() => missed = format!("{error:#}\n  "),
                other => return other,
            }
        }
        let by_hash = snapshot::address_by_hash(self, package).and_then(|url| self.download(&url, package, to));
        by_hash.with_context(|| format!("{missed}by its hash"))
    }

    fn download(&self, url: &SecretUrl, package: &Package, to: &Path) -> Result<()> {
        let bar = progress::bytes(package.file_name(), package.size);
        self.get(url, |body| {
            bar.reset();
            let mut body = bar.wrap_read(body.take(package.size.unwrap_or(MOST_BYTES).saturating_add(1)));
            let found = copy_and_hash(&mut body, &mut File::create(to)?, super::hasher(&package.digest))?;
            let expected = package.digest.hex().to_owned();
            ensure!(found.eq_ignore_ascii_case(&expected), WrongFile { found, expected });
            Ok(())
        })
    }
}

fn copy_and_hash(body: &mut dyn Read, file: &mut File, mut hasher: Box<dyn DynDigest>) -> Result<String> {
    let mut buffer = vec![0; 128 << 10];
    while let length @ 1.. = body.read(&mut buffer).context("the download broke off")? {
        hasher.update(&buffer[..length]);
        file.write_all(&buffer[..length]).context("writing the download to disk")?;
    }
    Ok(hex::encode(hasher.finalize()))
}

fn is_debians(package: &Package) -> bool {
    matches!(package.archive, Origin::Debian | Origin::DebianSecurity)
}
