//! Finds a kernel's debug information, and with it the files and lines of its faults.

mod elf;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use memchr::memmem;
use object::{Object, ObjectSection};
use walkdir::WalkDir;

use elf::Elf;
use peakrig_base::cache::{self, Entry, EntryKind};
use peakrig_base::progress;
use peakrig_downloads::kernel;
use peakrig_downloads::store::{Kernel, Store};
use peakrig_model::fault::Fault;
use peakrig_model::fault::frames::{CodeAddress, Frame};
use peakrig_model::source::Source;

/// A kernel's files with DWARF.
pub struct SymbolFiles {
    pub vmlinux: PathBuf,
    /// The modules are somewhere below this.
    modules: PathBuf,
    /// Keeps an unpacked package in the cache.
    _package: Option<Entry>,
}

/// Only a vmlinux of this very build is taken.
pub fn find(store: &Store, source: &Source) -> Result<Option<SymbolFiles>> {
    if matches!(source, Source::DiskImage(_)) {
        return Ok(None);
    }
    let kernel = store.kernel(source)?;
    let image = elf::map(&kernel.image())?;
    let below = |dir: &Path, package: Option<&Entry>| {
        let (vmlinux, modules) =
            layouts(dir, &kernel.release).into_iter().find(|(file, _)| belongs_to(file, &image))?;
        Some(SymbolFiles { vmlinux, modules, _package: package.cloned() })
    };
    let given: Vec<PathBuf> = match source {
        Source::Path(path) => vec![path.canonicalize()?],
        Source::Debs(paths) => paths.iter().map(|path| path.canonicalize()).collect::<Result<_, _>>()?,
        _ => Vec::new(),
    };
    // An image is four folders below the top of its build tree.
    let around = given.iter().flat_map(|path| path.ancestors().take(5));
    if let Some(found) = [kernel.folder()].into_iter().chain(around).find_map(|dir| below(dir, None)) {
        return Ok(Some(found));
    }
    let beside = given.first().map(|path| packages_beside(path, &kernel)).unwrap_or_default();
    let unpacked = beside.iter().map(|package| unpack(store, package));
    for entry in unpacked.chain(std::iter::once_with(|| kernel::debug_package(store, source).transpose()).flatten()) {
        let entry = entry?;
        if let Some(found) = below(&entry.dir, Some(&entry)) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// Where a vmlinux and its modules can be: in the rig's own build, a build tree, a root, or the file itself.
fn layouts(dir: &Path, release: &str) -> [(PathBuf, PathBuf); 6] {
    let installed = dir.join(format!("usr/lib/debug/lib/modules/{release}"));
    let parent = dir.parent().unwrap_or(dir);
    [
        (dir.join("debug/vmlinux"), dir.join("debug")),
        (dir.join("vmlinux"), dir.to_owned()),
        (dir.join(format!("vmlinux-{release}")), dir.to_owned()),
        (dir.join(format!("usr/lib/debug/boot/vmlinux-{release}")), installed.clone()),
        (installed.join("vmlinux"), installed),
        (dir.to_owned(), parent.to_owned()),
    ]
}

/// Whether `file` has DWARF, and is of the build that gave the bootable `image`.
fn belongs_to(file: &Path, image: &[u8]) -> bool {
    let check = || {
        let bytes = elf::map(file).ok()?;
        let elf = Elf::parse(&*bytes).ok().filter(Object::has_debug_symbols)?;
        if image.get(0x202..0x206)? != b"HdrS" {
            return memmem::find(image, elf.build_id().ok()??);
        }
        // A bzImage that is still packed shows only its build's number and time: Documentation/arch/x86/boot.rst.
        let version = image.get(0x200 + usize::from(u16::from_le_bytes(*image.get(0x20e..)?.first_chunk()?))..)?;
        let version = version.split(|byte| *byte == 0).next()?;
        memmem::find(elf.section_by_name(".rodata")?.data().ok()?, &version[memchr::memchr(b'#', version)?..])
    };
    check().is_some()
}

/// The debug packages for this release in the folder that `path` is, or is in.
fn packages_beside(path: &Path, kernel: &Kernel) -> Vec<PathBuf> {
    let dir = if path.is_dir() { Some(path) } else { path.parent() };
    // The release of a flavour ends in `+debug` or `+64k`, which its RPM has in another place.
    let release = kernel.release.split('+').next().unwrap_or_default();
    let is_wanted = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_debug = ["-dbg_", "-dbgsym_", "-debuginfo-"].iter().any(|mark| name.contains(mark));
        let is_package = [".deb", ".ddeb", ".rpm"].iter().any(|ending| name.ends_with(ending));
        is_debug && is_package && name.contains(release) && !name.contains("-common-")
    };
    dir.into_iter().flat_map(std::fs::read_dir).flatten().flatten().map(|it| it.path()).filter(is_wanted).collect()
}

fn unpack(store: &Store, package: &Path) -> Result<Entry> {
    let found = package.metadata()?;
    let key = cache::key(&("debug", package.as_os_str(), found.len(), found.modified()?));
    let fill = |dir: &Path| {
        progress::note(format!("unpacking {}", package.display()));
        kernel::unpack_package(package, dir, |path| path.starts_with("usr/lib/debug"))
    };
    store.cache.get(EntryKind::Packages, &key, fill).with_context(|| package.display().to_string())
}

/// How to get the symbols that [`find`] did not find.
pub fn advice(source: &Source) -> String {
    let how = match source {
        Source::Debian { .. } => "pass --fetch-symbols, which downloads Debian's debug package",
        Source::Git(_) => "add --config debug",
        Source::Path(_) | Source::Debs(_) => {
            "build it with CONFIG_DEBUG_INFO (`kernels build --config debug`), or put the vmlinux or the debug package \
             of the same build beside it"
        }
        _ => "download its packages and its debug package into one folder, and give that as the kernel",
    };
    format!("This kernel has no symbols here. For files and lines, {how}.")
}

/// Puts files and lines into the traces, or else says why not. A fault is never lost over that.
pub fn resolve(store: &Store, source: &Source, faults: &mut [Fault]) {
    if faults.iter().all(|fault| fault.code_addresses().is_empty()) {
        return;
    }
    let decoded = find(store, source).and_then(|files| files.map(|files| files.decode(faults)).transpose());
    let why_not = match decoded {
        Ok(Some(())) => return,
        Ok(None) => advice(source),
        Err(error) => format!("The kernel's symbols cannot be read: {error:#}"),
    };
    faults.iter_mut().for_each(|fault| fault.no_symbols = Some(why_not.clone()));
}

impl SymbolFiles {
    fn decode(&self, faults: &mut [Fault]) -> Result<()> {
        // Its file shows where the top of the tree was.
        let landmark = CodeAddress { symbol: "start_kernel".to_owned(), offset: 0, size: u64::MAX, module: None };
        let addresses: Vec<CodeAddress> = faults.iter().flat_map(Fault::code_addresses).collect();
        let mut by_module: BTreeMap<Option<&str>, Vec<&CodeAddress>> = BTreeMap::new();
        for address in addresses.iter().chain([&landmark]) {
            by_module.entry(address.module.as_deref()).or_default().push(address);
        }
        let mut found: BTreeMap<&CodeAddress, Vec<Frame>> = BTreeMap::new();
        for (module, addresses) in by_module {
            let Some(file) = module.map_or(Some(self.vmlinux.clone()), |name| self.module(name)) else { continue };
            let frames = elf::frames(&elf::map(&file)?, &addresses).with_context(|| file.display().to_string())?;
            found.extend(addresses.into_iter().zip(frames));
        }
        let top = found[&landmark].last().and_then(|frame| frame.file.strip_suffix("init/main.c")).unwrap_or_default();
        let from_top =
            |frame: &Frame| Frame { file: frame.file.strip_prefix(top).unwrap_or(&frame.file).into(), ..frame.clone() };
        for fault in faults {
            fault.decode(|address| found.get(address).into_iter().flatten().map(from_top).collect());
        }
        Ok(())
    }

    /// The kernel writes `_` for a `-` in a module's name.
    fn module(&self, name: &str) -> Option<PathBuf> {
        let names = [format!("{name}.ko"), format!("{name}.ko.debug")];
        let files = WalkDir::new(&self.modules).same_file_system(true).sort_by_file_name().into_iter().flatten();
        let named = files.filter(|file| names.contains(&file.file_name().to_string_lossy().replace('-', "_")));
        named
            .map(walkdir::DirEntry::into_path)
            .find(|file| elf::map(file).is_ok_and(|bytes| Elf::parse(&*bytes).is_ok_and(|elf| elf.has_debug_symbols())))
    }
}
