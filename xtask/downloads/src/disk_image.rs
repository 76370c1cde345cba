//! Whole disk images, which bring their own kernel.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::archive::hash;
use super::kernel_image::Platform;
use super::store::{Kernel, Store};
use peakrig_base::cache::{self, Entry, EntryKind};
use peakrig_base::files;
use peakrig_base::input::bad_input;
use peakrig_model::arch::Arch;
use peakrig_model::release::Digest;
use peakrig_model::source::{DiskImageSource, Source};

#[derive(Clone, Debug)]
pub struct DiskImage {
    /// Absolute. It is the user's file or the cache's, so it is never written to.
    pub path: PathBuf,
    pub format: DiskFormat,
    pub sha256: String,
    /// As a guest sees it.
    pub size: u64,
    _download: Option<Entry>,
}

/// It is written as QEMU's driver is named.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DiskFormat {
    Qcow2,
    Raw,
}

impl std::fmt::Display for DiskFormat {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(if *self == DiskFormat::Qcow2 { "qcow2" } else { "raw" })
    }
}

/// An image as a [`Kernel`], whose release is the file's name: only a boot tells more.
pub(crate) fn open(store: &Store, source: &DiskImageSource) -> Result<Kernel> {
    let (path, sha256, download, exact) = match source {
        DiskImageSource::File(path) => {
            let path = path.canonicalize().map_err(|error| bad_input!("{}: {error}", path.display()))?;
            ensure!(path.is_file(), bad_input!("{} is not a regular file", path.display()));
            // A file that is refused is not hashed first.
            inspect(&path).with_context(|| path.display().to_string())?;
            (path.clone(), sha256_of(store, &path)?, None, None)
        }
        DiskImageSource::Url(remote) => {
            let exact = store.exact(remote)?;
            let url = exact.url().context("a disk image needs a URL")?;
            let fetched = store.archives.fetch_url(&store.cache, url, exact.sha256.as_deref());
            let (download, sha256) = fetched.with_context(|| remote.to_string())?;
            (download.path.clone(), sha256.clone(), store.cache.find(EntryKind::Downloads, &sha256), Some(exact))
        }
    };
    let (format, size) = inspect(&path).with_context(|| source.to_string())?;
    let arch = source.arch().or(store.builds.arch).unwrap_or(Arch::HOST);
    let entry = store.cache.get(EntryKind::Kernels, &cache::key(&("disk image", &sha256, arch)), |_| Ok(()))?;
    Ok(Kernel {
        release: source.file_name(),
        exact_source: exact.map(|exact| Source::DiskImage(DiskImageSource::Url(exact)).to_string()),
        missing: Vec::new(),
        platform: Platform { arch, page_size: 4 << 10 },
        disk: Some(DiskImage { path, format, sha256, size, _download: download }),
        drivers: Vec::new(),
        entry,
    })
}

/// It is worked out again only once the inode's change time has moved, which no write can avoid.
fn sha256_of(store: &Store, path: &Path) -> Result<String> {
    let file = File::open(path)?;
    let found = file.metadata()?;
    let key = cache::key(&(path, found.ino(), found.len(), found.ctime(), found.ctime_nsec()));
    let fill = |dir: &Path| files::replace(&dir.join("sha256"), hash(&Digest::Sha256(String::new()), file)?);
    files::read_text(&store.cache.get(EntryKind::Indexes, &key, fill)?.dir.join("sha256"))
}

fn inspect(path: &Path) -> Result<(DiskFormat, u64)> {
    let (file, mut sector) = (File::open(path)?, Vec::new());
    let length = file.metadata()?.len();
    file.take(512).read_to_end(&mut sector)?;
    sector.resize(512, 0);
    describe(&sector, length).map_err(|why| bad_input!("{why}"))
}

/// The format and the disk's size, from the first sector. The offsets are those of QEMU's docs/interop/qcow2.rst.
fn describe(sector: &[u8], length: u64) -> Result<(DiskFormat, u64), &'static str> {
    const EXTERNAL_DATA_FILE: u64 = 1 << 2;
    let number = |at: usize, width: usize| sector[at..at + width].iter().fold(0, |sum, it| sum << 8 | u64::from(*it));
    match (sector.starts_with(b"QFI\xfb"), number(4, 4)) {
        (false, _) if sector.ends_with(&[0x55, 0xaa]) => Ok((DiskFormat::Raw, length)),
        (false, _) => Err("it is neither a qcow2 image nor a raw disk with a partition table; \
                           unpack it if it is compressed, or use `qemu-img convert -O qcow2`"),
        (true, 0 | 1 | 4..) => Err("it is no qcow2 image of version 2 or 3; use `qemu-img convert -O qcow2`"),
        // QEMU would open whatever file of this host the image names, and the digest would not cover it.
        _ if number(8, 8) != 0 => Err("it names a backing file; `qemu-img convert -O qcow2` makes one whole image"),
        (true, 3) if number(72, 8) & EXTERNAL_DATA_FILE != 0 => {
            Err("it names an external data file; `qemu-img convert -O qcow2` makes one whole image")
        }
        _ if number(32, 4) != 0 => Err("it is encrypted"),
        _ => Ok((DiskFormat::Qcow2, number(24, 8))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_image_that_is_whole_by_itself_is_taken() {
        let with = |changes: &[(usize, &[u8])]| {
            let mut sector = [0; 512];
            changes.iter().for_each(|(at, bytes)| sector[*at..][..bytes.len()].copy_from_slice(bytes));
            describe(&sector, 4096).map_err(|why| why.split(';').next().unwrap())
        };
        let qcow2 = |at: usize, bytes: &[u8]| with(&[(0, b"QFI\xfb\0\0\0\x03"), (27, &[2]), (at, bytes)]);
        assert_eq!(qcow2(79, &[8]), Ok((DiskFormat::Qcow2, 8 << 30)));
        assert_eq!(qcow2(510, &[0x55, 0xaa]), Ok((DiskFormat::Qcow2, 8 << 30)));
        assert_eq!(qcow2(14, &[2]), Err("it names a backing file"));
        assert_eq!(qcow2(79, &[4]), Err("it names an external data file"));
        assert_eq!(qcow2(35, &[2]), Err("it is encrypted"));
        assert_eq!(qcow2(7, &[1]), Err("it is no qcow2 image of version 2 or 3"));
        assert_eq!(with(&[(510, &[0x55, 0xaa])]), Ok((DiskFormat::Raw, 4096)));
        assert_eq!(with(&[(0, b"KDMV")]), Err("it is neither a qcow2 image nor a raw disk with a partition table"));
    }
}
