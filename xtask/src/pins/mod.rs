//! The pins in `images/`: exactly which files guests and host tools are made of.

pub mod update;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::archive::Package;
use crate::input::bad_input;
use crate::kernel::Release;
use crate::{builtin, files};

const KERNELS: &str = "kernels.yaml";
const PACKAGES: &str = "packages.yaml";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KernelPins {
    version: u32,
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
    version: u32,
    suite: String,
    sets: BTreeMap<String, Set>,
    packages: BTreeMap<String, Package>,
}

/// Packages that are unpacked into one tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Set {
    wanted: Vec<String>,
    /// The libraries that those depend on.
    #[serde(default)]
    libraries: Vec<String>,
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
            kernels.kernels.extend(own.kernels);
        }
        let mut packages: PackagePins = built_in(PACKAGES)?;
        if let Some(own) = own::<PackagePins>(images, PACKAGES)? {
            packages.suite = own.suite;
            packages.sets.extend(own.sets);
            packages.packages.extend(own.packages);
        }
        Ok(Pins { kernels, packages })
    }

    pub fn set(&self, name: &str) -> Result<Vec<&Package>> {
        let set: &Set =
            self.packages.sets.get(name).with_context(|| format!("images/{PACKAGES} has no set `{name}`"))?;
        let pin = |name: &String| -> Result<&Package> {
            self.packages.packages.get(name).ok_or_else(|| bad_input!("images/{PACKAGES} has no pin for `{name}`"))
        };
        set.wanted.iter().chain(&set.libraries).map(pin).collect()
    }
}

fn built_in<T: DeserializeOwned>(name: &str) -> Result<T> {
    Ok(serde_yaml::from_str(builtin::text(&builtin::IMAGES, name).context("a built-in pin file is missing")?)?)
}

fn own<T: DeserializeOwned>(images: Option<&Path>, name: &str) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Some(path): Option<PathBuf> = images.map(|dir| dir.join(name)).filter(|path| path.exists()) else {
        return Ok(None);
    };
    let text: String = files::read_text(&path).map_err(|error| bad_input!("{error:#}"))?;
    if builtin::text(&builtin::IMAGES, name) == Some(&text) {
        return Ok(None);
    }
    let malformed = |error: serde_yaml::Error| -> anyhow::Error { bad_input!("{}: {error}", path.display()) };
    match serde_yaml::from_str::<Versioned>(&text).map_err(malformed)?.version {
        1 => serde_yaml::from_str(&text).map(Some).map_err(malformed),
        version => Err(bad_input!("{} has version {version}; this peakrig reads version 1", path.display())),
    }
}

fn save(images: &Path, name: &str, pins: &impl Serialize) -> Result<()> {
    files::replace(
        &images.join(name),
        format!("# Written by `peakrig kernels update`.\n{}", serde_yaml::to_string(pins)?),
    )
}
