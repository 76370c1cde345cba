//! Reads files and lines from the DWARF of a vmlinux or a module.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use addr2line::gimli::{DwarfSections, EndianSlice, LittleEndian};
use anyhow::{Context, Result};
use memmap2::Mmap;
use object::read::elf::{ElfFile64, ElfSymbol64};
use object::{
    CompressionFormat, Object, ObjectKind, ObjectSection, ObjectSymbol, RelocationKind, RelocationTarget, SectionKind,
    SymbolKind,
};

use peakrig_base::packed::decompress;
use peakrig_model::fault::frames::{CodeAddress, Frame};

pub type Elf<'a> = ElfFile64<'a>;

pub fn map(path: &Path) -> Result<Mmap> {
    let file = File::open(path).with_context(|| format!("reading {}", path.display()))?;
    // SAFETY: linkers and package managers replace such a file, and never write into it.
    Ok(unsafe { Mmap::map(&file) }?)
}

/// The frames of each address, from the inside out; none where the file cannot tell for certain.
pub fn frames(file: &[u8], addresses: &[&CodeAddress]) -> Result<Vec<Vec<Frame>>> {
    let elf = Elf::parse(file)?;
    let sections = DwarfSections::load(|id| section(&elf, id.name()))?;
    let dwarf = addr2line::Context::from_dwarf(sections.borrow(|bytes| EndianSlice::new(bytes, LittleEndian)))?;
    let at = |address: u64| -> Option<Vec<Frame>> {
        let (mut found, mut frames) = (dwarf.find_frames(address).skip_all_loads().ok()?, Vec::new());
        while let Some(addr2line::Frame { function, location, .. }) = found.next().ok()? {
            let (file, line) = location.and_then(|location| location.file.zip(location.line))?;
            let function = function.and_then(|name| Some(name.raw_name().ok()?.into_owned())).unwrap_or_default();
            frames.push(Frame { function, file: without_dots(file), line, inlined: true });
        }
        frames.last_mut()?.inlined = false;
        Some(frames)
    };
    let mut code: Vec<(u64, u64, &str)> = elf
        .symbols()
        .filter(|symbol| symbol.is_definition() && matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Unknown))
        .filter_map(|symbol| Some((address_of(&elf, &symbol), symbol.size(), symbol.name().ok()?)))
        // arm64 marks code and data with `$x` and `$d`, which the kernel's own table leaves out.
        .filter(|(.., name)| !name.starts_with(['$', '.']))
        .collect();
    code.sort_unstable();
    let one = |wanted: &&CodeAddress| -> Option<Vec<Frame>> {
        let mut namesakes: Vec<u64> = code
            .iter()
            .filter(|(_, size, name)| *name == wanted.symbol && *size <= wanted.size)
            .map(|it| it.0)
            .collect();
        // Static functions can share a name.
        if namesakes.len() > 1 {
            let next = |start: u64| code.get(code.partition_point(|it| it.0 <= start)).map(|it| it.0);
            namesakes.retain(|start| next(*start) == start.checked_add(wanted.size));
        }
        let mut answers = namesakes.into_iter().map(|start| at(start.checked_add(wanted.offset)?));
        let mut first = answers.next()?.filter(|first| answers.all(|other| other.as_ref() == Some(first)))?;
        // Assembly has lines and no functions.
        first.iter_mut().filter(|it| it.function.is_empty()).for_each(|it| it.function = wanted.symbol.to_owned());
        Some(first)
    };
    Ok(addresses.iter().map(|address| one(address).unwrap_or_default()).collect())
}

/// Every section of a module starts at 0 until it is loaded, so each one of code is given a place of its own here.
fn address_of(elf: &Elf<'_>, symbol: &ElfSymbol64<'_, '_>) -> u64 {
    let is_code = |index: &_| elf.section_by_index(*index).is_ok_and(|section| section.kind() == SectionKind::Text);
    let section = symbol.section_index().filter(|_| elf.kind() == ObjectKind::Relocatable).filter(is_code);
    symbol.address().wrapping_add(section.map_or(0, |index| (index.0 as u64) << 32))
}

/// Unpacked, and for a module linked.
fn section<'a>(elf: &Elf<'a>, name: &str) -> Result<Cow<'a, [u8]>> {
    let Some(section) = elf.section_by_name(name) else { return Ok(Cow::default()) };
    let packed = section.compressed_data()?;
    let mut bytes = Cow::Borrowed(packed.data);
    if packed.format != CompressionFormat::None {
        let mut unpacked = Vec::new();
        match packed.format {
            CompressionFormat::Zstandard => decompress("zst", packed.data)?.read_to_end(&mut unpacked),
            _ => flate2::read::ZlibDecoder::new(packed.data).read_to_end(&mut unpacked),
        }?;
        bytes = unpacked.into();
    }
    // A relocatable vmlinux keeps relocations that the linker has applied already.
    if elf.kind() == ObjectKind::Relocatable {
        for (offset, relocation) in section.relocations().filter(|(_, it)| it.kind() == RelocationKind::Absolute) {
            let RelocationTarget::Symbol(index) = relocation.target() else { continue };
            let value = address_of(elf, &elf.symbol_by_index(index)?).wrapping_add_signed(relocation.addend());
            let width = usize::from(relocation.size() / 8);
            let place = bytes.to_mut().get_mut(offset as usize..).and_then(|rest| rest.get_mut(..width));
            place.context("a relocation is outside its section")?.copy_from_slice(&value.to_le_bytes()[..width]);
        }
    }
    Ok(bytes)
}

/// The folders may be on another machine, so links cannot be followed.
fn without_dots(file: &str) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(file).components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && path.file_name().is_some() {
            path.pop();
        } else {
            path.push(part);
        }
    }
    path.display().to_string()
}
