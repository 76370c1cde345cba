//! The servers of the RPM distributions, and where a package goes once its repository has dropped it.

use std::path::PathBuf;

use peakrig_base::input::unknown;
use peakrig_base::secret_url::SecretUrl;
use peakrig_model::release::Package;

/// A package's path starts with one of these names, so that a pin holds for any mirror.
const SITES: [(&str, &str); 11] = [
    ("alma", "https://repo.almalinux.org/almalinux"),
    ("alma-vault", "https://vault.almalinux.org"),
    ("amazon", "https://cdn.amazonlinux.com"),
    ("centos", "https://mirror.stream.centos.org"),
    ("centos-koji", "https://kojihub.stream.centos.org/kojifiles/packages"),
    ("fedora", "https://dl.fedoraproject.org/pub/fedora/linux"),
    ("fedora-archive", "https://archives.fedoraproject.org/pub/archive/fedora/linux"),
    ("fedora-koji", "https://kojipkgs.fedoraproject.org/packages"),
    ("fedora-updates-archive", "https://fedoraproject-updates-archive.fedoraproject.org/fedora"),
    ("rocky", "https://dl.rockylinux.org/pub/rocky"),
    ("rocky-vault", "https://dl.rockylinux.org/vault/rocky"),
];

/// Each major release of Enterprise Linux has these minor ones, in the end.
pub const MINOR_RELEASES: std::ops::RangeInclusive<u32> = 0..=10;

#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct RpmSettings {
    /// Another address for a server of an RPM distribution, as in alma=https://mirror.example/almalinux (repeatable)
    #[arg(long, global = true, env = "PEAKRIG_RPM_MIRROR", hide_env_values = true, value_name = "SITE=URL")]
    #[arg(value_parser = mirror, value_delimiter = ',', hide_short_help = true)]
    rpm_mirror: Vec<Option<(String, SecretUrl)>>,
    /// OpenPGP keys that may sign RPM packages, beside a distribution's own. Those of rpm:URL then need a signature too
    #[arg(long, global = true, env = "PEAKRIG_RPM_KEYRING", value_name = "FILE", hide_short_help = true)]
    pub rpm_keyring: Option<PathBuf>,
}

fn mirror(text: &str) -> Result<Option<(String, SecretUrl)>, String> {
    let names = SITES.map(|(name, _)| name);
    match text.split_once('=').filter(|(site, _)| !site.contains(':')) {
        Some((site, url)) if names.contains(&site) => Ok(Some((site.to_owned(), SecretUrl::parse(url)?))),
        Some((site, _)) => Err(unknown("site", site, names)),
        None if text.is_empty() => Ok(None),
        None => Err("write it as SITE=URL".to_owned()),
    }
}

impl RpmSettings {
    /// The address of a path that is a whole URL, or starts with a site's name.
    pub fn address(&self, path: &str) -> Option<SecretUrl> {
        let (site, rest) = path.split_once('/')?;
        let Some((_, public)) = SITES.iter().find(|(name, _)| *name == site) else {
            return SecretUrl::parse(path).ok();
        };
        let given = self.rpm_mirror.iter().flatten().rfind(|(name, _)| name == site).map(|(_, url)| url.clone());
        Some(given.or_else(|| SecretUrl::parse(public).ok())?.below(rest))
    }
}

/// Where else a package may be, the likeliest first.
pub fn former_paths(package: &Package) -> Vec<String> {
    let (file, parts) = (package.file_name(), Vec::from_iter(package.path.split('/')));
    // Koji keeps a copy for each key, and only that has the bytes that were published.
    let koji = |site: &str| -> Option<String> {
        let [arch, rest] = file.strip_suffix(".rpm")?.rsplitn(2, '.').collect::<Vec<_>>()[..] else { return None };
        let [release, version, _] = rest.rsplitn(3, '-').collect::<Vec<_>>()[..] else { return None };
        Some(format!("{site}-koji/kernel/{version}/{release}/data/signed/{}/{arch}/{file}", package.seen.as_ref()?))
    };
    match parts[..] {
        ["fedora", repository, number, _, arch, ..] => {
            let archived = format!("fedora-archive/{}", parts[1..].join("/"));
            let update = (repository == "updates").then(|| format!("fedora-updates-archive/{number}/{arch}/{file}"));
            [update, Some(archived), koji("fedora")].into_iter().flatten().collect()
        }
        ["fedora-archive" | "fedora-updates-archive", ..] => koji("fedora").into_iter().collect(),
        ["centos", ..] => koji("centos").into_iter().collect(),
        [site @ ("alma" | "rocky"), number, ref rest @ ..] => {
            let all = MINOR_RELEASES.rev().map(|minor| format!("{number}.{minor}"));
            // A release such as `570.12.1.el9_6` was made for 9.6.
            let is_named = |version: &String| file.contains(&format!(".el{}.", version.replace('.', "_")));
            let versions = match all.clone().find(is_named) {
                _ if number.contains('.') => vec![number.to_owned()],
                Some(version) => vec![version],
                None => all.collect(),
            };
            versions.iter().map(|version| format!("{site}-vault/{version}/{}", rest.join("/"))).collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use peakrig_model::release::{Digest, Origin};

    use super::*;

    #[test]
    fn a_dropped_package_is_looked_for_where_its_distribution_keeps_it() {
        let former = |path: &str, key: &str| -> Vec<String> {
            let (digest, seen) = (Digest::Sha256(String::new()), Some(key.to_owned()));
            let package = Package { archive: Origin::Rpm, path: path.to_owned(), digest, size: None, seen };
            let settings = RpmSettings { rpm_mirror: Vec::new(), rpm_keyring: None };
            former_paths(&package).iter().map(|path| settings.address(path).unwrap().to_string()).collect()
        };
        let file = "kernel-core-5.14.0-725.el9.x86_64.rpm";
        let koji = "https://kojihub.stream.centos.org/kojifiles/packages/kernel/5.14.0/725.el9/data/signed/8483c65d";
        assert_eq!(
            former(&format!("centos/9-stream/BaseOS/x86_64/os/Packages/{file}"), "8483c65d"),
            [format!("{koji}/x86_64/{file}")]
        );
        let rest = "BaseOS/x86_64/os/Packages/k/kernel-5.14.0-427.33.1.el9_4.x86_64.rpm";
        assert_eq!(
            former(&format!("rocky/9/{rest}"), ""),
            [format!("https://dl.rockylinux.org/vault/rocky/9.4/{rest}")]
        );
        assert_eq!(former(&format!("alma/9.5/{rest}"), ""), [format!("https://vault.almalinux.org/9.5/{rest}")]);
        assert_eq!(former("alma/8/BaseOS/x86_64/os/Packages/kernel-4.18.0-348.el8.x86_64.rpm", "").len(), 11);
        let file = "kernel-modules-core-6.17.4-300.fc43.aarch64.rpm";
        let rest = format!("updates/43/Everything/aarch64/Packages/k/{file}");
        let koji = "https://kojipkgs.fedoraproject.org/packages/kernel/6.17.4/300.fc43/data/signed/31645531";
        let expected = [
            format!("https://fedoraproject-updates-archive.fedoraproject.org/fedora/43/aarch64/{file}"),
            format!("https://archives.fedoraproject.org/pub/archive/fedora/linux/{rest}"),
            format!("{koji}/aarch64/{file}"),
        ];
        assert_eq!(former(&format!("fedora/{rest}"), "31645531"), expected);
        assert_eq!(former("https://own.test/alma/9/kernel-1-1.x86_64.rpm", ""), [""; 0]);
    }
}
