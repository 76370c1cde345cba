//! Picks the modules that a guest may need. Each names its dependencies itself, so no `depmod` is run.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use object::{Object, ObjectSection};
use peakrig_wire::MODULE_INDEX;

use crate::base::files;
use crate::base::packed::decompress;

/// What the init may ask for.
const WANTED: [&str; 11] = [
    "virtio_pci",
    "virtio_console",
    "nvme",
    "ext4",
    "zram",
    "lzo",
    "lzo_rle",
    "zsmalloc",
    "zbud",
    "virtiofs",
    "overlay",
];

/// The module's name, if this is a module's file.
pub fn name_of(path: &Path) -> Option<String> {
    let (stem, ending) = path.file_name()?.to_str()?.rsplit_once(".ko")?;
    ["", ".xz", ".zst", ".gz"].contains(&ending).then(|| stem.replace('-', "_"))
}

/// Copies the wanted ones among `paths` into `into`, unpacked, and writes their index.
pub fn select(paths: &[PathBuf], into: &Path) -> Result<()> {
    let available: BTreeMap<String, &PathBuf> = paths.iter().filter_map(|path| Some((name_of(path)?, path))).collect();
    let in_guest = Path::new(MODULE_INDEX);
    fs::create_dir_all(into)?;
    let mut index: BTreeMap<&str, Vec<PathBuf>> = BTreeMap::new();
    for name in WANTED {
        let mut order: Vec<String> = Vec::new();
        visit(name, &available, into, &mut Vec::new(), &mut order)?;
        index.insert(name, order.iter().map(|name| in_guest.with_file_name(format!("{name}.ko"))).collect());
    }
    files::write_json(&into.join(in_guest.file_name().unwrap_or_default()), &index)
}

/// Appends a module to `order`, after everything that it needs.
fn visit(
    name: &str,
    available: &BTreeMap<String, &PathBuf>,
    into: &Path,
    seen: &mut Vec<String>,
    order: &mut Vec<String>,
) -> Result<()> {
    let Some(path) = available.get(name).filter(|_| !seen.iter().any(|other| other == name)) else { return Ok(()) };
    seen.push(name.to_owned());
    let mut module: Vec<u8> = Vec::new();
    decompress(&path.to_string_lossy(), File::open(path)?)?
        .read_to_end(&mut module)
        .with_context(|| format!("unpacking {}", path.display()))?;
    for needed in needs(&module).with_context(|| format!("reading {}", path.display()))? {
        // A soft dependency may name an algorithm, such as `crypto-crc32c`, and not its module.
        let needed = if available.contains_key(&needed) { &needed } else { needed.trim_start_matches("crypto_") };
        visit(&format!("{needed}_generic"), available, into, seen, order)?;
        visit(needed, available, into, seen, order)?;
    }
    fs::write(into.join(format!("{name}.ko")), module)?;
    order.push(name.to_owned());
    Ok(())
}

fn needs(module: &[u8]) -> Result<Vec<String>> {
    let elf: object::File<'_> = object::File::parse(module)?;
    let info = String::from_utf8_lossy(elf.section_by_name(".modinfo").context("no .modinfo section")?.data()?)
        .replace('-', "_");
    let lists = info
        .split('\0')
        .filter_map(|field| field.strip_prefix("depends=").or_else(|| field.strip_prefix("softdep=pre:")));
    Ok(lists.flat_map(|list| list.split([',', ' '])).filter(|name| !name.is_empty()).map(str::to_owned).collect())
}
