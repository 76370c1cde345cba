//! The pins in `images/`: exactly which files guests and host tools are made of.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use peakrig_base::files;
use peakrig_base::input::bad_input;
use peakrig_model::arch::Arch;
use peakrig_model::release::{Package, Release};
use peakrig_model::source::Source;

pub const KERNELS: &str = "kernels.yaml";
const HEADER: &str = "# Written by `peakrig kernels update`.";

/// The file that pins the packages built for `arch`.
pub(crate) fn packages_file(arch: Arch) -> &'static str {
    match arch {
        Arch::X86_64 => "packages.yaml",
        Arch::Arm64 => "packages-arm64.yaml",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KernelPins {
    pub(crate) version: u32,
    /// Where Debian's kernels are looked for.
    pub suites: Vec<String>,
    /// By source, as `matrix.yaml` spells it.
    pub kernels: BTreeMap<String, KernelPin>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelPin {
    #[serde(flatten)]
    pub release: Release,
    /// The source of the release that was pinned before this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackagePins {
    pub(crate) version: u32,
    pub(crate) suite: String,
    pub(crate) sets: BTreeMap<String, Set>,
    pub(crate) packages: BTreeMap<String, Package>,
}

/// Packages that are unpacked into one tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Set {
    pub(crate) wanted: Vec<String>,
    /// The libraries that those depend on.
    #[serde(default)]
    pub(crate) libraries: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Pins {
    pub kernels: KernelPins,
    pub packages: PackagePins,
}

impl Pins {
    /// The pins in a project's `images/`. The built-in ones serve for whatever it does not pin.
    pub fn load(images: Option<&Path>) -> Result<Pins> {
        let mut kernels: KernelPins = built_in(KERNELS)?;
        if let Some(own) = own::<KernelPins>(images, KERNELS)? {
            kernels.suites = own.suites;
            for (source, mut pin) in own.kernels {
                pin.release.source = canonical(pin.release.source);
                pin.previous = pin.previous.map(canonical);
                kernels.kernels.insert(canonical(source), pin);
            }
        }
        Ok(Pins { kernels, packages: PackagePins::load(images, Arch::X86_64)? })
    }
}

impl PackagePins {
    pub(crate) fn load(images: Option<&Path>, arch: Arch) -> Result<PackagePins> {
        let mut packages: PackagePins = built_in(packages_file(arch))?;
        if let Some(own) = own::<PackagePins>(images, packages_file(arch))? {
            packages.suite = own.suite;
            packages.sets.extend(own.sets);
            packages.packages.extend(own.packages);
        }
        Ok(packages)
    }

    pub(crate) fn set(&self, name: &str) -> Result<Vec<&Package>> {
        let set = self.sets.get(name).with_context(|| format!("the pins in images/ have no set `{name}`"))?;
        set.wanted.iter().chain(&set.libraries).map(|name| self.package(name)).collect()
    }

    pub(crate) fn package(&self, name: &str) -> Result<&Package> {
        self.packages.get(name).ok_or_else(|| bad_input!("the packages in images/ have no pin for `{name}`"))
    }
}

/// A URL as the rig writes it, which is without the login that an older pin may have.
fn canonical(source: String) -> String {
    Source::parse(&source, "/".as_ref()).ok().filter(|it| it.url().is_some()).map_or(source, |it| it.to_string())
}

fn built_in<T: DeserializeOwned>(name: &str) -> Result<T> {
    Ok(serde_yaml::from_str(
        peakrig_embedded::text(&peakrig_embedded::IMAGES, name).context("a built-in pin file is missing")?,
    )?)
}

fn own<T: DeserializeOwned>(images: Option<&Path>, name: &str) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct PinsVersion {
        version: u32,
    }
    let Some(path): Option<PathBuf> = images.map(|dir| dir.join(name)).filter(|path| path.exists()) else {
        return Ok(None);
    };
    let text = files::read_text(&path).map_err(|error| bad_input!("{error:#}"))?;
    if peakrig_embedded::text(&peakrig_embedded::IMAGES, name) == Some(&text) {
        return Ok(None);
    }
    let malformed = |error: serde_yaml::Error| -> anyhow::Error { bad_input!("{}: {error}", path.display()) };
    match serde_yaml::from_str::<PinsVersion>(&text).map_err(malformed)?.version {
        1 => serde_yaml::from_str(&text).map(Some).map_err(malformed),
        version => Err(bad_input!("{} has version {version}; this peakrig reads version 1", path.display())),
    }
}

/// Refuses a file that someone else has written, whose comments and other pins would be lost.
pub(crate) fn check_is_generated(path: &Path) -> Result<()> {
    ensure!(
        !path.exists() || files::read_text(path)?.lines().any(|line| line == HEADER),
        bad_input!(
            "{} would be overwritten, and peakrig did not write it; to allow that, add the line: {HEADER}",
            path.display()
        )
    );
    Ok(())
}

pub(crate) fn save(path: &Path, pins: &impl Serialize) -> Result<()> {
    check_is_generated(path)?;
    files::replace(path, format!("{HEADER}\n{}", serde_yaml::to_string(pins)?))
}
