//! The kernels that Ubuntu ships.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::archive::{is_not_found, links};
use super::index::{self, Expired, IndexFilter};
use super::store::Store;
use peakrig_base::input::{bad_input, unknown};
use peakrig_base::progress;
use peakrig_model::arch::Arch;
use peakrig_model::release::{Listed, Origin, Release};

const POCKETS: [&str; 3] = ["-updates", "-security", ""];

fn code_names(store: &Store) -> Result<Vec<String>> {
    let suites = links(&store.archives.text(&store.archives.ubuntu_archive.below("dists/"))?);
    let mut names = Vec::from_iter(suites.iter().filter_map(|suite| suite.split('-').next()).map(str::to_owned));
    names.dedup();
    Ok(names)
}

/// `None` if the archive lacks the suite.
fn release_file(store: &Store, suite: &str) -> Result<Option<String>> {
    match store.archives.text(&store.archives.ubuntu_archive.below(&format!("dists/{suite}/Release"))) {
        Err(error) if is_not_found(&error) => Ok(None),
        other => other.map(Some),
    }
}

fn listed_in(store: &Store, suite: &str) -> Result<Vec<Listed>> {
    let Some(text) = release_file(store, suite)? else { return Ok(Vec::new()) };
    match index::packages(store, Origin::Ubuntu, suite, &text, IndexFilter::Kernels, Arch::X86_64) {
        Err(error) if error.is::<Expired>() => {
            progress::note(error);
            Ok(Vec::new())
        }
        other => other.with_context(|| format!("reading Ubuntu's {suite}")),
    }
}

fn assemble(listed: &[Listed], release: &str) -> Option<Release> {
    let find = |part: &str| listed.iter().find(|found| found.name == format!("linux-{part}-{release}"));
    let image = find("image-unsigned").or_else(|| find("image"))?;
    // Where there is a `modules-extra` package, it has virtiofs and zram.
    let parts = [Some(image), find("modules"), find("modules-extra")];
    Some(Release {
        release: release.to_owned(),
        version: image.version.clone(),
        epoch: None,
        source: format!("ubuntu:{release}"),
        packages: parts.iter().flatten().map(|found| found.package.clone()).collect(),
        missing: parts[1].is_none().then(|| format!("linux-modules-{release}")).into_iter().collect(),
    })
}

/// Looks through the suites for a release such as `7.0.0-39-generic`.
pub fn release(store: &Store, release: &str) -> Result<Option<Release>> {
    let names = code_names(store)?;
    let suites = POCKETS.iter().flat_map(|pocket| names.iter().map(move |name| format!("{name}{pocket}")));
    suites.map(|suite| Ok(assemble(&listed_in(store, &suite)?, release))).find_map(Result::transpose).transpose()
}

/// What each metapackage installs now, by a name such as `24.04` or `24.04-hwe`; of all of Ubuntu's series, or of one.
pub fn present(store: &Store, only: Option<&str>) -> Result<BTreeMap<String, Release>> {
    let mut kernels = BTreeMap::new();
    for name in code_names(store)?.iter().filter(|name| *name != "devel") {
        let text = release_file(store, name)?.unwrap_or_default();
        let series = text.lines().find_map(|line| line.strip_prefix("Version:")).map(str::trim);
        let Some(series) = series.filter(|series| only.is_none_or(|only| only == *series)) else { continue };
        let pockets = POCKETS.iter().map(|pocket| listed_in(store, &format!("{name}{pocket}")));
        let mut listed = pockets.collect::<Result<Vec<_>>>()?.concat();
        listed.sort_by_cached_key(|found| std::cmp::Reverse(found.version.parse::<debversion::Version>().ok()));
        let is_release = |rest: &&str| rest.starts_with(|c: char| c.is_ascii_digit());
        for meta in &listed {
            let flavour = meta.name.strip_prefix("linux-image-").filter(|rest| !is_release(rest));
            let release = meta.depends.iter().find_map(|name| name.strip_prefix("linux-image-").filter(is_release));
            if let Some((flavour, release)) = flavour.zip(release.and_then(|release| assemble(&listed, release))) {
                // As in `linux-image-generic-hwe-24.04-edge`.
                let words = flavour.strip_prefix("generic").unwrap_or(flavour).split('-');
                let words = words.filter(|word| !word.is_empty() && *word != series);
                kernels.entry(Vec::from_iter([series].into_iter().chain(words)).join("-")).or_insert(release);
            }
        }
    }
    Ok(kernels)
}

/// The present kernel of a name such as `24.04-aws`, whose series is `series`.
pub fn of_series(store: &Store, series: &str, name: &str) -> Result<Release> {
    let mut kernels = present(store, Some(series))?;
    kernels.remove(name).ok_or_else(|| match kernels.is_empty() {
        true => bad_input!("Ubuntu's archive has no {series}; for one that has ended, give --ubuntu-archive"),
        false => bad_input!("{}", unknown("Ubuntu kernel", name, kernels.keys())),
    })
}
