//! How people name a kernel.

pub mod host;
pub mod rpm;

use std::fmt;
use std::path::{Path, PathBuf};

use super::arch::Arch;
use super::release::{Release, Series, tag_version};
use super::remote::Remote;
use super::variant::{Flavour, Variant};
use peakrig_base::input::unknown;
use peakrig_base::secret_url::{SecretUrl, looks_like_url, redact_malformed};
use rpm::{Distribution, RpmRepository, RpmSource};

pub const PACKAGE_ENDINGS: [&str; 2] = [".deb", ".rpm"];
const SCHEMES: [&str; 8] = ["debian", "mainline", "ubuntu", "git", "oci", "https", "image", "rpm"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Debian {
        /// `latest`, a series, an upstream version, a package version, or a release as `uname -r` prints it.
        version: String,
        variant: Variant,
    },
    /// A tag, `latest` or `latest-rc`.
    Mainline(String),
    /// A release as `uname -r` prints it, or a series with its flavour, which floats if it ends in `-latest`.
    Ubuntu(String),
    Rpm(RpmSource),
    Git(String),
    /// `.deb` or `.rpm` files.
    Debs(Vec<PathBuf>),
    /// A kernel image, a build tree, a folder of packages or a tarball.
    Path(PathBuf),
    Remote(Remote),
    DiskImage(DiskImageSource),
}

/// Where a whole disk image is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DiskImageSource {
    File(PathBuf),
    Url(Remote),
}

impl DiskImageSource {
    pub fn file_name(&self) -> String {
        let path = match self {
            DiskImageSource::File(path) => path.as_path(),
            DiskImageSource::Url(remote) => Path::new(remote.url().map_or("", |url| url.public().path())),
        };
        path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The one in the file's name. Every distribution puts it there.
    pub fn arch(&self) -> Option<Arch> {
        Arch::named_in(&self.file_name())
    }
}

impl fmt::Display for DiskImageSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            DiskImageSource::File(path) => path.display().fmt(formatter),
            DiskImageSource::Url(remote) => remote.fmt(formatter),
        }
    }
}

impl Source {
    /// Relative paths start at `base`. Whether a path exists shows when it is used.
    pub fn parse(text: &str, base: &Path) -> Result<Source, String> {
        let path = |text: &str| -> PathBuf {
            text.strip_prefix("~/")
                .zip(std::env::home_dir())
                .map_or_else(|| base.join(text), |(rest, home)| home.join(rest))
        };
        if let Some(remote) = Remote::parse(text.trim()) {
            return remote.map(Source::Remote);
        }
        if let Some(rest) = text.trim().strip_prefix("image:") {
            return Ok(Source::DiskImage(match Remote::parse(rest).filter(|_| looks_like_url(rest)) {
                Some(remote) => DiskImageSource::Url(remote?),
                None if rest.is_empty() => return Err("`image:` needs a file or a URL after the colon".to_owned()),
                None => DiskImageSource::File(path(rest)),
            }));
        }
        let Some((scheme, rest)) =
            text.split_once(':').filter(|(scheme, _)| !scheme.contains('/') && !path(text).exists())
        else {
            return Ok(match PACKAGE_ENDINGS.iter().find_map(|ending| Some((text.strip_suffix(ending)?, ending))) {
                Some(_) if path(text).exists() => Source::Debs(vec![path(text)]),
                Some((stems, ending)) => Source::Debs(
                    stems.split(&format!("{ending},")).map(|stem| path(&format!("{stem}{ending}"))).collect(),
                ),
                None => Source::Path(path(text)),
            });
        };
        if let Some(source) = RpmSource::parse(text) {
            return source.map(Source::Rpm);
        }
        let rest = rest.trim();
        if rest.is_empty()
            || (scheme != "git" && !rest.chars().all(|c| c.is_ascii_alphanumeric() || ".+-~".contains(c)))
        {
            return Err(format!("`{}` needs a version after the colon, as in debian:6.12", redact_malformed(text)));
        }
        Ok(match scheme {
            "debian" => {
                let (version, variant) = Variant::split(rest);
                Source::debian(version, variant)
            }
            "mainline" if rest.starts_with(|c: char| c.is_ascii_digit()) => Source::Mainline(format!("v{rest}")),
            "mainline" if rest.starts_with('v') || ["latest", "latest-rc"].contains(&rest) => {
                Source::Mainline(rest.to_owned())
            }
            "mainline" => return Err(unknown("tag", rest, ["latest", "latest-rc", "v6.12"])),
            "ubuntu" => Source::Ubuntu(rest.to_owned()),
            "git" => Source::Git(rest.to_owned()),
            _ => {
                return Err(unknown(
                    "kernel source",
                    scheme,
                    SCHEMES.iter().chain(<Distribution as strum::VariantNames>::VARIANTS),
                ));
            }
        })
    }

    pub fn debian(version: &str, variant: Variant) -> Source {
        Source::Debian { version: version.to_owned(), variant }
    }

    /// One source for a list of packages; `None` if the list has anything else, or nothing.
    pub fn of_packages(sources: &[Source]) -> Option<Source> {
        let paths = sources.iter().map(|source| if let Source::Debs(paths) = source { Some(&paths[..]) } else { None });
        Some(paths.collect::<Option<Vec<_>>>()?.concat()).filter(|paths| !paths.is_empty()).map(Source::Debs)
    }

    /// The file on a server, or the image in a registry, that it names.
    pub fn remote(&self) -> Option<&Remote> {
        match self {
            Source::Remote(remote) | Source::DiskImage(DiskImageSource::Url(remote)) => Some(remote),
            _ => None,
        }
    }

    /// The URL in it, which may have a login.
    pub fn url(&self) -> Option<&SecretUrl> {
        match self {
            Source::Rpm(RpmSource { repository: RpmRepository::Url(url), .. }) => Some(url),
            _ => self.remote()?.url(),
        }
    }

    /// For `ubuntu:24.04-hwe` and the like, `24.04` and `24.04-hwe`.
    pub fn ubuntu_series(&self) -> Option<(&str, &str)> {
        let Source::Ubuntu(text) = self else { return None };
        let name = text.trim_end_matches("-latest").trim_end_matches("-generic");
        let series = name.split('-').next()?;
        (series.len() == 5 && series.find('.') == Some(2)).then_some((series, name))
    }

    /// Whether it stands for a distribution's kernel, of which a version says too little to sort it among others.
    pub fn is_distribution(&self) -> bool {
        matches!(self, Source::Rpm(_) | Source::DiskImage(_)) || self.ubuntu_series().is_some()
    }

    /// Whether it names a release that an archive lists.
    pub fn is_in_archive(&self) -> bool {
        matches!(self, Source::Debian { .. } | Source::Mainline(_) | Source::Ubuntu(_) | Source::Rpm(_))
    }

    pub fn is_disk_image(&self) -> bool {
        matches!(self, Source::DiskImage(_))
    }

    /// For one of Debian's kernels, its version and its variant.
    pub fn in_debian(&self) -> Option<(&str, Variant)> {
        let Source::Debian { version, variant } = self else { return None };
        Some((version.trim_end_matches("-cloud-arm64"), *variant))
    }

    /// Among kernels of one version, the plainest has the least.
    pub fn variant(&self) -> Variant {
        match self {
            Source::Debian { variant, .. } => *variant,
            Source::Rpm(_) | Source::DiskImage(_) if self.arch() == Some(Arch::Arm64) => {
                Variant::Arm64(Flavour::Generic)
            }
            _ => Variant::Amd64(Flavour::Cloud),
        }
    }

    /// `None` if only the kernel's file can tell.
    pub fn arch(&self) -> Option<Arch> {
        match self {
            Source::Debian { .. } | Source::Mainline(_) | Source::Ubuntu(_) => Some(self.variant().arch()),
            Source::DiskImage(image) => image.arch(),
            Source::Rpm(source) => source.arch(),
            _ => None,
        }
    }

    /// False for what floats, and for what is on this machine.
    pub fn can_be_pinned(&self) -> bool {
        self.remote().is_some() || self.is_in_archive() && !self.floats()
    }

    /// Whether it means whatever an archive has newest.
    pub fn floats(&self) -> bool {
        match self {
            Source::Debian { version, .. } | Source::Mainline(version) => version.starts_with("latest"),
            Source::Ubuntu(name) => name.ends_with("latest"),
            Source::Rpm(source) => source.floats(),
            _ => false,
        }
    }

    /// The version that the source itself spells out.
    pub fn version(&self) -> Option<debversion::Version> {
        match self {
            Source::Debian { version, .. } | Source::Mainline(version) | Source::Ubuntu(version)
                if self.can_be_pinned() && !self.is_distribution() =>
            {
                tag_version(self.in_debian().map_or(version, |(name, _)| name))
            }
            _ => None,
        }
    }

    /// Whether this source will always mean `release`.
    pub fn is_exact(&self, release: &Release) -> bool {
        match (self, self.in_debian()) {
            (Source::Rpm(source), _) => source.is_exact(),
            (_, Some((name, _))) => !self.floats() && name != Series::of(&release.version).to_string(),
            _ => self.can_be_pinned() && !self.is_distribution(),
        }
    }

    /// A path that this source names and that is not there.
    pub fn missing_path(&self) -> Option<&PathBuf> {
        match self {
            Source::Path(path) | Source::DiskImage(DiskImageSource::File(path)) => {
                Some(path).filter(|path| !path.exists())
            }
            Source::Debs(paths) => paths.iter().find(|path| !path.exists()),
            _ => None,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Debian { version, variant } => write!(formatter, "debian:{}", variant.join(version)),
            Source::Mainline(tag) => write!(formatter, "mainline:{tag}"),
            Source::Ubuntu(release) => write!(formatter, "ubuntu:{release}"),
            Source::Rpm(source) => source.fmt(formatter),
            Source::Git(revision) => write!(formatter, "git:{revision}"),
            Source::Debs(paths) => write!(
                formatter,
                "{}",
                paths.iter().map(|path| path.display().to_string()).collect::<Vec<String>>().join(",")
            ),
            Source::Path(path) => write!(formatter, "{}", path.display()),
            Source::Remote(remote) => remote.fmt(formatter),
            Source::DiskImage(image) => write!(formatter, "image:{image}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_its_variant_and_is_read_back_from_its_own_text() {
        use Flavour::{Cloud, Generic};
        for (text, name, variant) in [
            ("7.3", "7.3", Variant::Amd64(Cloud)),
            ("7.3-generic", "7.3", Variant::Amd64(Generic)),
            ("7.3-arm64", "7.3", Variant::Arm64(Cloud)),
            ("7.3-cloud-arm64", "7.3", Variant::Arm64(Cloud)),
            ("7.3-arm64-generic", "7.3", Variant::Arm64(Generic)),
            ("7.3-generic-arm64", "7.3", Variant::Arm64(Generic)),
            ("7.3.8-1~bpo13+1-arm64-16k", "7.3.8-1~bpo13+1", Variant::Arm64With16KPages),
            ("latest-arm64", "latest", Variant::Arm64(Cloud)),
        ] {
            let source = Source::parse(&format!("debian:{text}"), "/".as_ref()).unwrap();
            assert_eq!(source.in_debian(), Some((name, variant)), "{text}");
            assert_eq!(Source::parse(&source.to_string(), "/".as_ref()).unwrap(), source);
            assert_eq!(Source::debian(name, variant).in_debian(), Some((name, variant)));
        }
    }

    /// Pins are filed under this text.
    #[test]
    fn a_source_is_written_as_pins_have_it() {
        let same = ["6.12-generic", "6.1.0-9-amd64", "6.1.0-9-cloud-amd64", "6.1.0-9-cloud-arm64", "7.3-arm64-16k"];
        let others = [("7.3-cloud", "7.3"), ("7.3-generic-arm64", "7.3-arm64-generic")];
        for (typed, written) in same.map(|text| (text, text)).into_iter().chain(others) {
            let source = Source::parse(&format!("debian:{typed}"), "/".as_ref()).unwrap();
            assert_eq!(source.to_string(), format!("debian:{written}"));
        }
    }
}
