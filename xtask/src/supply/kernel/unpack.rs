//! Fills a kernel's cache entry from packages, a build tree or a single image.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::image::{self, Image};
use super::modules;
use crate::base::cache::{self, Kind};
use crate::base::input::bad_input;
use crate::base::{files, packed, pool, progress};
use crate::model::release::Release;
use crate::model::source::Source;
use crate::supply::store::{Kernel, Supply};

pub(super) const IMAGE_IN_TREE: &str = "arch/x86/boot/bzImage";

/// The files of one kernel, wherever they lie.
pub(super) struct Parts {
    image: PathBuf,
    config: Option<PathBuf>,
    modules: Vec<PathBuf>,
}

fn release_key(release: &Release) -> String {
    cache::key(&release.packages.iter().map(|package| package.digest.hex()).collect::<Vec<&str>>())
}

pub fn is_cached(supply: &Supply, release: &Release) -> bool {
    supply.cache.contains(Kind::Kernels, &release_key(release))
}

pub fn from_release(supply: &Supply, release: &Release) -> Result<Kernel> {
    Kernel::open(supply.cache.get(Kind::Kernels, &release_key(release), |dir| {
        let downloads = release
            .packages
            .iter()
            .map(|package| supply.archives.fetch(&supply.cache, package))
            .collect::<Result<Vec<_>>>()?;
        progress::note(format!("unpacking Linux {}", release.release));
        fill_from_debs(&downloads.iter().map(|download| download.path.clone()).collect::<Vec<PathBuf>>(), dir)
            .with_context(|| format!("unpacking Linux {}", release.release))
    })?)
}

pub fn from_local_debs(supply: &Supply, debs: &[PathBuf]) -> Result<Kernel> {
    let digests = debs.iter().map(|path| Ok(cache::digest(&files::read(path)?))).collect::<Result<Vec<_>>>()?;
    let fill = |dir: &Path| -> Result<()> {
        fill_from_debs(debs, dir).map_err(|error| bad_input!("{}: {error:#}", Source::Debs(debs.to_vec())))
    };
    Kernel::open(supply.cache.get(Kind::Kernels, &cache::key(&digests), fill)?)
}

pub fn from_path(supply: &Supply, path: &Path) -> Result<Kernel> {
    let path = path.canonicalize().map_err(|error| bad_input!("{}: {error}", path.display()))?;
    let debs: Vec<PathBuf> = files_below(&path, 1)
        .into_iter()
        .filter(|file| file.extension().is_some_and(|ending| ending == "deb"))
        .collect();
    if !debs.is_empty() && !path.join(IMAGE_IN_TREE).exists() {
        return from_local_debs(supply, &debs);
    }
    let parts = Parts::at(&path)?;
    let stamps: Vec<(&PathBuf, Option<SystemTime>)> = parts
        .modules
        .iter()
        .chain(&parts.config)
        .map(|file| (file, file.metadata().and_then(|found| found.modified()).ok()))
        .collect();
    let key = cache::key(&(cache::digest(&files::read(&parts.image)?), stamps));
    Kernel::open(
        supply.cache.get(Kind::Kernels, &key, |dir| parts.store(dir).with_context(|| path.display().to_string()))?,
    )
}

fn files_below(dir: &Path, depth: usize) -> Vec<PathBuf> {
    WalkDir::new(dir)
        .min_depth(1)
        .max_depth(depth)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|found| found.file_type().is_file())
        .map(walkdir::DirEntry::into_path)
        .collect()
}

fn is_named(path: &Path, stem: &str) -> bool {
    path.file_name()
        .and_then(|name| name.to_str()?.strip_prefix(stem))
        .is_some_and(|rest| ["", ".unsigned"].contains(&rest) || rest.starts_with('-'))
}

fn fill_from_debs(debs: &[PathBuf], dir: &Path) -> Result<()> {
    let tree = dir.join("tree");
    let wanted = |path: &Path| -> bool {
        !path.starts_with("usr/lib/debug")
            && (is_named(path, "vmlinuz") || is_named(path, "config") || modules::name_of(path).is_some())
    };
    debs.iter().try_for_each(|path| packed::unpack(path, &tree, wanted))?;
    Parts::installed(&tree)?.store(dir)?;
    Ok(fs::remove_dir_all(tree)?)
}

impl Parts {
    /// An image, a build tree, or a folder laid out like an installed kernel.
    pub fn at(path: &Path) -> Result<Parts> {
        let tree = match path {
            _ if path.is_dir() => Some(path),
            _ if path.ends_with(IMAGE_IN_TREE) => path.ancestors().nth(4),
            _ => path.parent().filter(|_| path.ends_with("vmlinux")),
        };
        let Some(tree) = tree.filter(|tree| tree.join(".config").exists() || tree.join(IMAGE_IN_TREE).exists()) else {
            return if path.is_dir() { Parts::installed(path) } else { Ok(Parts::beside(path)) };
        };
        let image = if path.is_dir() { tree.join(IMAGE_IN_TREE) } else { path.to_owned() };
        if !image.exists() {
            return Err(bad_input!("{} has no {IMAGE_IN_TREE}; build it first", tree.display()));
        }
        let order: String = fs::read_to_string(tree.join("modules.order")).unwrap_or_default();
        let modules: Vec<PathBuf> =
            order.lines().map(|line| tree.join(line).with_extension("ko")).filter(|module| module.exists()).collect();
        Ok(Parts { image, config: Some(tree.join(".config")).filter(|config| config.exists()), modules })
    }

    fn installed(root: &Path) -> Result<Parts> {
        let all = files_below(root, 16);
        let named = |stem: &str| -> Vec<PathBuf> { all.iter().filter(|path| is_named(path, stem)).cloned().collect() };
        match &named("vmlinuz")[..] {
            [image] => Ok(Parts { image: image.clone(), config: named("config").pop(), modules: all }),
            images => Err(bad_input!("expected one kernel image, and found {}", images.len())),
        }
    }

    /// `ROOT/boot/vmlinuz-R` has its modules in `ROOT/lib/modules/R`.
    fn beside(image: &Path) -> Parts {
        let release = image.file_name().and_then(|name| name.to_str()?.strip_prefix("vmlinuz-"));
        let folders = release.iter().flat_map(|release| {
            ["../lib", "../usr/lib"].map(|lib| image.with_file_name(format!("{lib}/modules/{release}/")))
        });
        let modules: Vec<PathBuf> = folders.flat_map(|dir| files_below(&dir, 16)).collect();
        Parts {
            image: image.to_owned(),
            config: release
                .map(|release| image.with_file_name(format!("config-{release}")))
                .filter(|config| config.exists()),
            modules,
        }
    }

    pub fn store(&self, dir: &Path) -> Result<()> {
        // An unpacked kernel is by far the largest thing that the rig ever holds in memory.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = pool::lock(&ONE_AT_A_TIME);
        let Image { bytes, release, config } = image::inspect(files::read(&self.image)?)?;
        files::replace(&dir.join("vmlinuz"), bytes)?;
        files::replace(&dir.join("release"), release)?;
        if let Some(config) = self.config.as_deref().map(files::read).transpose()?.or(config) {
            files::replace(&dir.join("config"), config)?;
        }
        modules::select(&self.modules, &dir.join("modules"))
    }
}
