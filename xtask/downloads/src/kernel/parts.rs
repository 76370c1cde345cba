//! Finds the files of a kernel in a build tree, in an installed layout or beside an image.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::Result;
use walkdir::WalkDir;

use super::{modules, pack};
use crate::kernel_image::{self, Image};
use crate::store::Store;
use peakrig_base::input::bad_input;
use peakrig_base::{cache, files, pool, sparse};
use peakrig_model::arch::Arch;

/// Where a build leaves its kernel.
pub fn image_in_tree(arch: Arch) -> &'static str {
    match arch {
        Arch::X86_64 => "arch/x86/boot/bzImage",
        Arch::Arm64 => "arch/arm64/boot/Image",
    }
}

/// The kernel that a build tree holds; the later one, if it has been built for both architectures.
pub fn image_in(tree: &Path) -> Option<PathBuf> {
    let images = [Arch::HOST, Arch::FOREIGN].map(|arch| tree.join(image_in_tree(arch)));
    images
        .into_iter()
        .filter_map(|image| Some((image.metadata().ok()?.modified().ok(), image)))
        .max()
        .map(|(_, image)| image)
}

/// The files of one kernel, wherever they lie.
pub struct Parts {
    image: PathBuf,
    config: Option<PathBuf>,
    /// Each with its path in the folder that `modprobe` reads, or in the kernel's entry if they are `ready`.
    modules: Vec<(PathBuf, PathBuf)>,
    /// It is a kernel's folder that the rig has made.
    ready: bool,
}

pub fn files_below(dir: &Path, depth: usize) -> Vec<PathBuf> {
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

/// Whether a file of an installed layout can be a part.
pub fn is_part(path: &Path) -> bool {
    // Debug symbols, headers, and the unified image that Fedora packs beside the plain one.
    !(path.starts_with("usr/lib/debug") || path.starts_with("usr/src") || path.ends_with("vmlinuz-virt.efi"))
        && (is_named(path, "vmlinuz") || is_named(path, "config") || modules::belongs(path))
}

/// What comes after `lib/modules/RELEASE`, or else all of it.
fn in_module_folder(path: &Path) -> PathBuf {
    let folder = path.ancestors().find(|above| above.parent().is_some_and(|dir| dir.ends_with("lib/modules")));
    folder.and_then(|dir| path.strip_prefix(dir).ok()).filter(|rest| *rest != Path::new("")).unwrap_or(path).to_owned()
}

fn relative(root: &Path, depth: usize) -> impl Iterator<Item = (PathBuf, PathBuf)> {
    files_below(root, depth)
        .into_iter()
        .filter_map(move |file| Some((file.clone(), file.strip_prefix(root).ok()?.into())))
}

impl Parts {
    /// An image, a build tree, or a folder laid out like an installed kernel.
    pub fn at(path: &Path) -> Result<Parts> {
        let tree = match path {
            _ if path.is_dir() => Some(path),
            _ if path.ends_with(image_in_tree(Arch::X86_64))
                || path.parent().is_some_and(|dir| dir.ends_with("arch/arm64/boot")) =>
            {
                path.ancestors().nth(4)
            }
            _ => path.parent().filter(|_| path.ends_with("vmlinux")),
        };
        let Some(tree) = tree.filter(|tree| tree.join(".config").exists() || image_in(tree).is_some()) else {
            return if path.is_dir() { Parts::installed(path) } else { Ok(Parts::beside(path)) };
        };
        let image = if path.is_dir() { image_in(tree) } else { Some(path.to_owned()) }
            .ok_or_else(|| bad_input!("{} has no {}; build it first", tree.display(), image_in_tree(Arch::HOST)))?;
        let order = fs::read_to_string(tree.join("modules.order")).unwrap_or_default();
        let built = order.lines().map(|line| Path::new(line).with_extension("ko"));
        let built = built.filter(|module| module.is_relative() && !module.iter().any(|part| part == ".."));
        let lists = modules::LISTS[1..].iter().map(|list| (tree.join(list), list.into()));
        let modules = built.map(|module| (tree.join(&module), Path::new("kernel").join(module))).chain(lists);
        Ok(Parts {
            image,
            config: Some(tree.join(".config")).filter(|config| config.exists()),
            modules: modules.filter(|(file, _)| file.exists()).collect(),
            ready: false,
        })
    }

    pub fn installed(root: &Path) -> Result<Parts> {
        let all: Vec<_> = relative(root, 24).collect();
        let named = |stem: &'static str| {
            all.iter().filter(move |(_, path)| is_part(path) && is_named(path, stem)).map(|(file, _)| file.clone())
        };
        let mut images: Vec<_> = named("vmlinuz").collect();
        // Some packages have it both in /boot and beside the modules.
        images.dedup_by(|one, other| fs::read(one).ok() == fs::read(other).ok());
        let [image] = &images[..] else {
            return Err(bad_input!("expected one kernel image named vmlinuz, and found {}", images.len()));
        };
        let ready = root.join(pack::NAME).is_file() && root.join("drivers.json").is_file();
        let modules = all.iter().filter_map(|(file, path)| match ready {
            true => ["modules", pack::NAME, "drivers.json"]
                .iter()
                .any(|name| path.starts_with(name))
                .then(|| (file.clone(), path.clone())),
            false => (is_part(path) && modules::belongs(path)).then(|| (file.clone(), in_module_folder(path))),
        });
        // A whole root has other files of that name.
        let config = named("config").rfind(|file| files::read_text(file).is_ok_and(|text| text.contains("CONFIG_")));
        Ok(Parts { image: image.clone(), config, modules: modules.collect(), ready })
    }

    /// `ROOT/boot/vmlinuz-R` has its modules in `ROOT/lib/modules/R`.
    fn beside(image: &Path) -> Parts {
        let release = image.file_name().and_then(|name| name.to_str()?.strip_prefix("vmlinuz-"));
        let mut folders = release.iter().flat_map(|release| {
            ["../lib", "../usr/lib"].map(|lib| image.with_file_name(format!("{lib}/modules/{release}/")))
        });
        let folder = folders.find(|dir| dir.is_dir());
        Parts {
            image: image.to_owned(),
            config: release
                .map(|release| image.with_file_name(format!("config-{release}")))
                .filter(|config| config.exists()),
            modules: folder
                .iter()
                .flat_map(|dir| relative(dir, 16))
                .filter(|(file, _)| modules::belongs(file))
                .collect(),
            ready: false,
        }
    }

    /// Changes whenever one of the files does.
    pub fn key(&self) -> Result<String> {
        let others = self.modules.iter().map(|(file, _)| file).chain(&self.config);
        let stamps: Vec<(&PathBuf, Option<SystemTime>)> =
            others.map(|file| (file, file.metadata().and_then(|found| found.modified()).ok())).collect();
        Ok(cache::key(&(cache::digest(&files::read(&self.image)?), stamps)))
    }

    pub fn store(&self, store: &Store, dir: &Path) -> Result<()> {
        // An unpacked kernel is by far the largest thing that the rig ever holds in memory.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let turn = pool::lock(&ONE_AT_A_TIME);
        let Image { bytes, release, config } = kernel_image::inspect(files::read(&self.image)?)?;
        let file = fs::File::create(dir.join("vmlinuz"))?;
        file.set_len(bytes.len() as u64).and_then(|()| sparse::write_at(&file, &bytes, 0))?;
        drop((bytes, turn));
        files::replace(&dir.join("release"), &release)?;
        let config = self.config.as_deref().map(files::read).transpose()?.or(config);
        config.iter().try_for_each(|config| files::replace(&dir.join("config"), config))?;
        if !self.ready {
            let config = config.unwrap_or_default();
            return modules::store(store, &self.modules, &release, &String::from_utf8_lossy(&config), dir);
        }
        fs::create_dir_all(dir.join("modules"))?;
        self.modules.iter().try_for_each(|(file, path)| Ok(fs::copy(file, dir.join(path)).map(drop)?))
    }
}
