//! Which distribution a host's kernel is from, by the marks in `uname -r`.

use super::Source;
use super::rpm::{Distribution, RpmRepository, RpmSource, USUAL_NAME};
use crate::arch::Arch;
use crate::release::Series;

const UBUNTU_FLAVOURS: [&str; 11] =
    ["generic", "aws", "azure", "gcp", "gke", "ibm", "kvm", "lowlatency", "nvidia", "oem", "oracle"];
/// The kernel that each long-term release of Ubuntu came with, for a source that no pin says it of.
const UBUNTU_KERNELS: [(&str, Series); 4] =
    [("20.04", Series(5, 4)), ("22.04", Series(5, 15)), ("24.04", Series(6, 8)), ("26.04", Series(7, 0))];

/// The source of a host's very kernel.
pub fn source_of(release: &str) -> Option<Source> {
    let ubuntu = || ubuntu_flavour(release).map(|_| Source::Ubuntu(release.to_owned()));
    in_rpm(release).map(Source::Rpm).or_else(ubuntu)
}

fn ubuntu_flavour(release: &str) -> Option<&str> {
    let [_, abi, flavour] = release.splitn(3, '-').collect::<Vec<_>>()[..] else { return None };
    // Mainline builds have six digits there.
    (abi.len() < 6 && abi.parse::<u32>().is_ok() && UBUNTU_FLAVOURS.contains(&flavour)).then_some(flavour)
}

/// RHEL's is taken from Alma, since a rebuild leaves no mark of its own.
fn in_rpm(release: &str) -> Option<RpmSource> {
    let (build, flavour) = release.split_once('+').map_or((release, None), |(build, it)| (build, Some(it)));
    let arch = Arch::parse(build.rsplit('.').next()?).ok()?;
    let (distribution, major) = build.rsplit('.').find_map(|part| {
        let (mark, numbers) = part.split_at(part.find(|c: char| c.is_ascii_digit())?);
        let distribution = match (mark, numbers.contains('_')) {
            ("fc", _) => Distribution::Fedora,
            ("amzn", _) => Distribution::Amazon,
            ("el", true) => Distribution::Alma,
            ("el", false) => Distribution::Centos,
            _ => return None,
        };
        Some((distribution, numbers.split('_').next()?.parse().ok()?))
    })?;
    let name = match (flavour, Series::of(build)) {
        (Some(flavour), _) => format!("{USUAL_NAME}-{flavour}"),
        (_, series) if distribution == Distribution::Amazon && series > Series(6, 1) => format!("{USUAL_NAME}{series}"),
        _ => USUAL_NAME.to_owned(),
    };
    let repository = RpmRepository::Named { distribution, major, minor: None, arch };
    Some(RpmSource { repository, name, version: Some(build.to_owned()) })
}

/// How well `source`, with its `pinned` release, stands for a host's `own` kernel. `None` if it is another distribution's.
pub fn likeness(own: &Source, source: &Source, pinned: Option<&str>) -> Option<[bool; 2]> {
    match (own, source) {
        (Source::Ubuntu(release), Source::Ubuntu(name)) => {
            let known = source.ubuntu_series().map_or(Some(name.as_str()), |_| pinned);
            let first = UBUNTU_KERNELS.iter().find(|(series, _)| source.ubuntu_series() == Some((series, series)));
            let series = known.map(Series::of).or(first.map(|(_, series)| *series))?;
            let flavour = known.map_or(Some("generic"), ubuntu_flavour);
            (series == Series::of(release)).then_some([flavour == ubuntu_flavour(release), true])
        }
        (Source::Rpm(own), Source::Rpm(source)) => {
            let source = source.distribution().map(|_| source.clone()).or_else(|| in_rpm(pinned?))?;
            // The rebuilds of RHEL share their kernels, and CentOS Stream is a little ahead of them.
            let line = |it: &RpmSource| match it.repository {
                RpmRepository::Named { distribution: Distribution::Rocky, major, arch, .. } => {
                    Some((Distribution::Alma, major, arch))
                }
                RpmRepository::Named { distribution, major, arch, .. } => Some((distribution, major, arch)),
                RpmRepository::Url(_) => None,
            };
            let (ours, theirs) = (line(own)?, line(&source)?);
            let is_el = |distribution| matches!(distribution, Distribution::Alma | Distribution::Centos);
            let fits =
                (ours.1, ours.2) == (theirs.1, theirs.2) && (ours.0 == theirs.0 || is_el(ours.0) && is_el(theirs.0));
            fits.then_some([own.name == source.name, ours.0 == theirs.0])
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hosts_release_names_its_distribution() {
        for (release, source) in [
            ("5.14.0-570.12.1.el9_6.x86_64", Some("alma:9#kernel-5.14.0-570.12.1.el9_6.x86_64")),
            ("6.12.0-271.el10.aarch64+64k", Some("centos:10-arm64#kernel-64k-6.12.0-271.el10.aarch64")),
            ("6.17.4-300.fc43.x86_64", Some("fedora:43#kernel-6.17.4-300.fc43.x86_64")),
            ("6.12.40-63.114.amzn2023.x86_64", Some("amazon:2023#kernel6.12-6.12.40-63.114.amzn2023.x86_64")),
            ("5.15.0-300.163.18.el9uek.x86_64", None),
            ("6.8.0-1021-aws", Some("ubuntu:6.8.0-1021-aws")),
            ("6.12.0-061200-generic", None),
            ("6.1.0-59-amd64", None),
        ] {
            assert_eq!(source_of(release).map(|it| it.to_string()).as_deref(), source);
        }
    }

    #[test]
    fn only_the_same_release_of_a_distribution_stands_for_a_host() {
        let rhel = "5.14.0-570.12.1.el9_6.x86_64";
        for (host, source, pinned, expected) in [
            (rhel, "rocky:9#latest", None, Some([true, true])),
            (rhel, "centos:9", None, Some([true, false])),
            (rhel, "rpm:https://own.test/r", Some("5.14.0-503.1.1.el9_5.x86_64"), Some([true, true])),
            (rhel, "alma:10", None, None),
            (rhel, "alma:9-arm64", None, None),
            (rhel, "fedora:9", None, None),
            ("6.8.0-50-generic", "ubuntu:24.04-latest", None, Some([true, true])),
            ("6.8.0-1021-aws", "ubuntu:22.04-hwe", Some("6.8.0-60-generic"), Some([false, true])),
            ("6.8.0-50-generic", "ubuntu:24.04-hwe", None, None),
            ("6.8.0-50-generic", "debian:6.8", None, None),
        ] {
            let source = Source::parse(source, "/".as_ref()).unwrap();
            assert_eq!(likeness(&source_of(host).unwrap(), &source, pinned), expected, "{source}");
        }
    }
}
