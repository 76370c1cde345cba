//! How people name a kernel in an RPM repository.

use std::fmt;

use crate::arch::Arch;
use crate::release::Release;
use peakrig_base::secret_url::{SecretUrl, redact_malformed};

pub(super) const USUAL_NAME: &str = "kernel";
const LATEST: &str = "latest";

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Distribution {
    Alma,
    Amazon,
    Centos,
    Fedora,
    Rocky,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RpmRepository {
    /// The folder that holds `repodata`, or a `mirror.list`.
    Url(SecretUrl),
    /// Only Alma and Rocky have minor releases.
    Named { distribution: Distribution, major: u32, minor: Option<u32>, arch: Arch },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RpmSource {
    pub repository: RpmRepository,
    /// That of the package which people install, such as `kernel` or `kernel-64k`.
    pub name: String,
    /// `latest`, or as many parts of `VERSION-RELEASE.ARCH` as were given.
    pub version: Option<String>,
}

impl RpmSource {
    /// `None` unless the text has one of the schemes.
    pub fn parse(text: &str) -> Option<Result<RpmSource, String>> {
        let (scheme, rest) = text.split_once(':')?;
        let (place, package) = rest.trim().split_once('#').unwrap_or((rest.trim(), USUAL_NAME));
        let repository = match scheme {
            "rpm" => {
                let folder = place.trim_end_matches('/').trim_end_matches("/repodata/repomd.xml");
                // A `#` in a password ends the address early, and the rest must not be quoted as if it were whole.
                SecretUrl::parse(if package.contains('@') { rest } else { folder }).map(RpmRepository::Url)
            }
            _ => named(scheme.parse().ok()?, place).ok_or_else(|| {
                format!("`{}` needs a release's number, as in alma:9 or fedora:43-arm64", redact_malformed(text))
            }),
        };
        let malformed = || format!("`{}` needs NAME or NAME-VERSION after the `#`", redact_malformed(text));
        Some(repository.and_then(|repository| {
            let (name, version) = split(package).ok_or_else(malformed)?;
            Ok(RpmSource { repository, name: name.to_owned(), version: version.map(str::to_owned) })
        }))
    }

    pub fn floats(&self) -> bool {
        self.version.as_deref() == Some(LATEST)
    }

    /// The version, unless any will do.
    pub fn wanted_version(&self) -> Option<&str> {
        self.version.as_deref().filter(|version| *version != LATEST)
    }

    /// Whether it names one build, which it does by ending in its architecture.
    pub fn is_exact(&self) -> bool {
        self.arch_in_version().is_some()
    }

    fn arch_in_version(&self) -> Option<Arch> {
        Arch::parse(self.version.as_ref()?.rsplit('.').next()?).ok()
    }

    /// `None` if only the repository can tell.
    pub fn arch(&self) -> Option<Arch> {
        match &self.repository {
            RpmRepository::Named { arch, .. } => Some(*arch),
            RpmRepository::Url(url) => self.arch_in_version().or_else(|| Arch::named_in(url.public().path())),
        }
    }

    pub fn distribution(&self) -> Option<Distribution> {
        if let RpmRepository::Named { distribution, .. } = self.repository { Some(distribution) } else { None }
    }

    /// Those of a repository's releases that it can mean. A whole `VERSION-RELEASE` does not also mean longer ones.
    pub fn select(&self, mut releases: Vec<Release>) -> Vec<Release> {
        let Some(wanted) = self.wanted_version() else { return releases };
        let (epoch, wanted) = wanted.split_once(':').map_or((None, wanted), |(epoch, rest)| (epoch.parse().ok(), rest));
        let wanted = if self.is_exact() { wanted.rsplit_once('.').map_or(wanted, |(rest, _)| rest) } else { wanted };
        let is_whole = self.is_exact() || releases.iter().any(|release| release.version == wanted);
        releases.retain(|release| {
            let rest = release.version.strip_prefix(wanted);
            rest.is_some_and(|rest| rest.is_empty() || !is_whole && rest.starts_with(['.', '-']))
                && epoch.is_none_or(|epoch: u32| epoch == release.epoch.unwrap_or(0))
        });
        releases
    }
}

fn named(distribution: Distribution, text: &str) -> Option<RpmRepository> {
    let (numbers, arch) = text.split_once('-').unwrap_or((text, Arch::X86_64.machine()));
    let has_minors = matches!(distribution, Distribution::Alma | Distribution::Rocky);
    let (major, minor) = match numbers.split_once('.').filter(|_| has_minors) {
        Some((major, minor)) => (major, Some(minor.parse().ok()?)),
        None => (numbers, None),
    };
    Some(RpmRepository::Named { distribution, major: major.parse().ok()?, minor, arch: Arch::parse(arch).ok()? })
}

/// A version starts with a number and a dot, which tells it from the end of a name such as `kernel-64k`.
fn split(package: &str) -> Option<(&str, Option<&str>)> {
    let is_version = |rest: &str| {
        let after_number = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        rest == LATEST || after_number != rest && after_number.starts_with(['.', ':'])
    };
    let (name, version) = match package.match_indices('-').find(|(at, _)| is_version(&package[at + 1..])) {
        _ if is_version(package) => (USUAL_NAME, Some(package)),
        Some((at, _)) => (&package[..at], Some(&package[at + 1..])),
        None => (package, None),
    };
    let name = name.trim_end_matches("-core");
    let fits = !name.is_empty() && package.chars().all(|c| c.is_ascii_alphanumeric() || "._+-~^:".contains(c));
    fits.then_some((name, version))
}

impl fmt::Display for RpmSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.repository {
            RpmRepository::Url(url) => write!(formatter, "rpm:{}", url.trimmed())?,
            RpmRepository::Named { distribution, major, minor, arch } => {
                let minor = minor.map(|minor| format!(".{minor}")).unwrap_or_default();
                write!(formatter, "{distribution}:{major}{minor}{}", if *arch == Arch::Arm64 { "-arm64" } else { "" })?;
            }
        }
        match &self.version {
            Some(version) => write!(formatter, "#{}-{version}", self.name),
            None if self.name == USUAL_NAME && self.distribution().is_some() => Ok(()),
            None => write!(formatter, "#{}", self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> Result<RpmSource, String> {
        RpmSource::parse(text).unwrap()
    }

    #[test]
    fn a_name_is_told_from_its_version() {
        for (package, name, version) in [
            ("kernel-64k", "kernel-64k", None),
            ("kernel6.12", "kernel6.12", None),
            ("kernel-core", "kernel", None),
            ("kernel-64k-core-5.14.0-70.el9", "kernel-64k", Some("5.14.0-70.el9")),
            ("kernel6.12-1:6.12.40", "kernel6.12", Some("1:6.12.40")),
            ("latest", "kernel", Some("latest")),
            ("6.12", "kernel", Some("6.12")),
        ] {
            let source = parse(&format!("alma:9#{package}")).unwrap();
            assert_eq!((&*source.name, source.version.as_deref()), (name, version));
        }
        for text in ["alma:", "fedora:43.1", "rocky:9-riscv", "centos:9#", "centos:9#a b", "rpm:", "rpm:/srv/repo#k"] {
            assert!(parse(text).is_err(), "{text}");
        }
        for text in ["rpm:http://me:SECRET#x@a.test/r#kernel", "rpm:http://me:1#SECRET@a.test", "rpm:me:SECRET@a.test"]
        {
            assert!(!parse(text).unwrap_err().contains("SECRET"), "{text}");
        }
    }

    #[test]
    fn a_version_means_its_own_builds_only() {
        let all = ["6.1.9-1.el9", "6.12.0-55.el9", "6.12.0-55.el9.0.1", "6.12.0-550.el9"];
        for (wanted, expected) in [
            ("6.1", &all[..1]),
            ("6.12", &all[1..]),
            ("6.12.0-55", &all[1..3]),
            ("6.12.0-55.el9", &all[1..2]),
            ("0:6.12.0-55.el9.x86_64", &all[1..2]),
            ("1:6.12", &[]),
            ("6.12.0-550.x86_64", &[]),
            ("latest", &all),
        ] {
            let releases = all.map(|version| Release { version: version.to_owned(), ..Release::default() });
            let selected = parse(&format!("alma:9#kernel-{wanted}")).unwrap().select(releases.into());
            assert_eq!(Vec::from_iter(selected.iter().map(|it| &it.version)), expected, "{wanted}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_source_is_written_as_it_was_read(text in "(rpm:https://a\\.org(/[a-z]{1,4}){0,2}|(alma:9\\.[0-9]|fedora:4[0-9])(-arm64)?)#kernel(-rt|6\\.12|-64k)(-latest|-[0-9]\\.[0-9a-z._~^-]{1,9})?") {
            prop_assert_eq!(parse(&text).unwrap().to_string(), text);
        }
    }
}
