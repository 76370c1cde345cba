//! A guest's root file system. It is not compressed: under emulation, unpacking costs more than copying.

mod cpio;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::read::elf::{Dyn, ElfFile64};
use peakrig_wire::{INIT, MODULE_INDEX, PROBE};
use xshell::{Shell, cmd};

use super::store::{Kernel, Store};
use super::tools::{self, Tools};
use cpio::{Node, Tree};
use peakrig_base::cache::{self, Entry, EntryKind};
use peakrig_base::files;
use peakrig_model::arch::Arch;

/// One layer of the root: a set of packages, the files taken from it, and a folder of `images/` if there is one.
struct Layer {
    set: &'static str,
    /// The libraries that these need come along.
    files: &'static [&'static str],
    overlay: &'static str,
}

const BASE: Layer = Layer {
    set: "guest",
    files: &["usr/bin/busybox", "usr/sbin/dropbear", "usr/lib/openssh/sftp-server"],
    overlay: "root",
};

const SYSTEMD: Layer = Layer {
    set: "systemd",
    files: &[
        "usr/lib/systemd/systemd",
        "usr/lib/systemd/systemd-executor",
        "usr/lib/systemd/systemd-journald",
        "usr/bin/journalctl",
        "usr/bin/systemd-cat",
        "usr/bin/systemctl",
        "usr/bin/systemd-run",
        "usr/bin/systemd-nspawn",
        "usr/bin/dbus-daemon",
        "usr/share/dbus-1/system.conf",
        "usr/share/dbus-1/session.conf",
        "usr/share/dbus-1/system.d/org.freedesktop.systemd1.conf",
    ],
    overlay: "systemd",
};

/// What stands in for overlayfs.
const FUSE_OVERLAY: Layer = Layer { set: "fuse-overlayfs", files: &["usr/bin/fuse-overlayfs"], overlay: "fuse" };

const LINKS: [(&str, &str); 7] = [
    ("init", INIT),
    ("bin", "usr/bin"),
    ("sbin", "usr/sbin"),
    ("lib", "usr/lib"),
    ("usr/bin/peakrig-probe", PROBE),
    ("usr/lib/sftp-server", "openssh/sftp-server"),
    ("var/run", "../run"),
];

const FOLDERS: [(&str, u32); 9] = [
    ("proc", 0o755),
    ("sys", 0o755),
    ("run", 0o755),
    ("tmp", 0o1777),
    ("var/tmp", 0o1777),
    ("mnt", 0o755),
    ("work", 0o755),
    ("root", 0o700),
    ("root/.ssh", 0o700),
];

pub struct Initramfs {
    entry: Entry,
}

fn layers(kernel: &Kernel, systemd: bool) -> impl Iterator<Item = &'static Layer> {
    let wanted = [(&BASE, true), (&SYSTEMD, systemd), (&FUSE_OVERLAY, !kernel.is_known_to_have("overlay"))];
    wanted.into_iter().filter_map(|(layer, wanted)| wanted.then_some(layer))
}

impl Initramfs {
    /// Known without building anything, so a saved guest can be found without its initramfs.
    pub fn key(store: &Store, kernel: &Kernel, systemd: bool) -> Result<String> {
        let arch = kernel.platform.arch;
        let layout = cache::key(&(LINKS, FOLDERS, loader_link(arch), spare_libraries(arch)));
        let mut inputs = vec![kernel.key().to_owned(), cache::digest(store.programs(arch)?.init), layout];
        for layer in layers(kernel, systemd) {
            inputs.extend([tools::key(&store.package_pins(arch)?.set(layer.set)?), layer.files.concat()]);
            inputs.extend(overlay(layer).map(|(path, bytes)| format!("{} {}", path.display(), cache::digest(bytes))));
        }
        Ok(cache::key(&inputs))
    }

    pub fn build(store: &Store, kernel: &Kernel, systemd: bool) -> Result<Initramfs> {
        let entry: Entry = store.cache.get(EntryKind::Images, &Initramfs::key(store, kernel, systemd)?, |dir| {
            let (mut tree, arch) = (Tree::default(), kernel.platform.arch);
            for (path, mode) in FOLDERS {
                tree.add(path, Node::Dir(mode));
            }
            for (path, target) in LINKS {
                tree.add(path, Node::Link(target.into()));
            }
            let (link, target) = loader_link(arch);
            tree.add(link, Node::Link(target.into()));
            tree.add("dev/console", Node::Console);
            tree.add(INIT, Node::Bytes(0o755, store.programs(arch)?.init.to_vec()));
            if kernel.disk.is_none() {
                add_kernel(&mut tree, kernel)?;
            }
            // Their files are read only when the tree is written, and until then no trim may take them.
            let sets: Vec<_> =
                layers(kernel, systemd).map(|layer| Tools::unpack(store, arch, layer.set)).collect::<Result<_>>()?;
            for (layer, tools) in layers(kernel, systemd).zip(&sets) {
                layer.files.iter().try_for_each(|path| add_program(&mut tree, tools, arch, Path::new(path)))?;
                for (path, bytes) in overlay(layer) {
                    tree.add(path, Node::Bytes(0o644, bytes.to_vec()));
                }
            }
            for name in spare_libraries(arch) {
                add_program(&mut tree, &sets[0], arch, &Path::new(&arch.libraries()).join(name))?;
            }
            // The host's own build has the same applets, and can be run.
            let (shell, busybox) = (Shell::new()?, store.tools(BASE.set)?.path(BASE.files[0]));
            for applet in cmd!(shell, "{busybox} --list").read()?.lines() {
                tree.add(format!("usr/bin/{applet}"), Node::Link("busybox".into()));
            }
            tree.write(&dir.join("initramfs"))
        })?;
        Ok(Initramfs { entry })
    }

    pub fn path(&self) -> PathBuf {
        self.entry.dir.join("initramfs")
    }
}

fn overlay(layer: &Layer) -> impl Iterator<Item = (&'static Path, &'static [u8])> {
    peakrig_embedded::IMAGES.get_dir(layer.overlay).into_iter().flat_map(peakrig_embedded::files)
}

/// A link, and its target, by which programs find the dynamic loader.
fn loader_link(arch: Arch) -> (String, String) {
    match arch {
        Arch::X86_64 => ("lib64".to_owned(), arch.libraries()),
        Arch::Arm64 => (format!("usr/lib/{}", arch.loader()), format!("{}/{}", arch.triplet(), arch.loader())),
    }
}

/// What a program from a cross compiler needs besides the C library. It cannot have them from the host's root.
fn spare_libraries(arch: Arch) -> &'static [&'static str] {
    if arch == Arch::HOST {
        &[]
    } else {
        &["libgcc_s.so.1", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"]
    }
}

fn add_kernel(tree: &mut Tree, kernel: &Kernel) -> Result<()> {
    for module in fs::read_dir(kernel.modules())? {
        let module = module?;
        tree.add(Path::new(MODULE_INDEX).with_file_name(module.file_name()), Node::Copy(module.path()));
    }
    if let Some(config) = kernel.config() {
        tree.add(format!("boot/config-{}", kernel.release), Node::Bytes(0o644, config.into_bytes()));
    }
    Ok(())
}

/// Adds a file and, if it is a program, every library that it needs.
fn add_program(tree: &mut Tree, tools: &Tools, arch: Arch, path: &Path) -> Result<()> {
    if !tree.add(path, Node::Copy(tools.path(path))) {
        return Ok(());
    }
    for name in needed_libraries(&files::read(&tools.path(path))?).unwrap_or_default() {
        let places = ["", "systemd"].map(|below| Path::new(&arch.libraries()).join(below).join(&name));
        let library = places
            .iter()
            .find(|place| tools.path(place).exists())
            .with_context(|| format!("{} needs {name}, which no pinned package has", path.display()))?;
        add_program(tree, tools, arch, library)?;
    }
    Ok(())
}

fn needed_libraries(bytes: &[u8]) -> Option<Vec<String>> {
    let elf: ElfFile64<'_> = ElfFile64::parse(bytes).ok()?;
    let (entries, link) = elf.elf_section_table().dynamic(elf.endian(), bytes).ok()??;
    let strings = elf.elf_section_table().strings(elf.endian(), bytes, link).ok()?;
    let needed = entries.iter().filter(|entry| entry.tag32(elf.endian()) == Some(object::elf::DT_NEEDED));
    needed.map(|entry| Some(String::from_utf8_lossy(entry.string(elf.endian(), strings).ok()?).into_owned())).collect()
}
