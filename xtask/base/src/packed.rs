//! Compressed files, tarballs and `.deb` files.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

/// Decompresses by the ending of a file's name.
pub fn decompress<'a>(name: &str, input: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    Ok(match name.rsplit('.').next() {
        Some("xz") => Box::new(liblzma::read::XzDecoder::new(input)),
        Some("zst") => Box::new(zstd::Decoder::new(input)?.single_frame()),
        Some("gz") => Box::new(flate2::read::GzDecoder::new(input)),
        Some("lz4") => Box::new(lz4_flex::frame::FrameDecoder::new(input)),
        _ => Box::new(input),
    })
}

/// A file, as [`sniff`] gives it.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    sniff(BufReader::new(File::open(path)?))
}

/// Decompresses by the first bytes, to the end of the last frame.
pub fn sniff(mut input: impl BufRead + 'static) -> Result<Box<dyn Read>> {
    Ok(match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(input)?),
        [0xfd, b'7', b'z', ..] => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
        [b'B', b'Z', b'h', ..] => bail!("bzip2 is not supported; pack it with gzip, xz or zstd"),
        _ => Box::new(input),
    })
}

/// Unpacks the files whose paths `wanted` takes. No maintainer script is run.
pub fn unpack(deb: &Path, into: &Path, wanted: impl Fn(&Path) -> bool) -> Result<()> {
    let mut members = ar::Archive::new(BufReader::new(File::open(deb)?));
    while let Some(member) = members.next_entry() {
        let member = member.context("this is not a Debian package")?;
        let name = String::from_utf8_lossy(member.header().identifier()).into_owned();
        if name.starts_with("data.tar") {
            return untar(decompress(&name, member)?, into, wanted);
        }
    }
    bail!("the package has no data.tar")
}

/// Refuses any path that leaves `into`, by itself or through a link.
pub fn untar(input: impl Read, into: &Path, wanted: impl Fn(&Path) -> bool) -> Result<()> {
    std::fs::create_dir_all(into)?;
    for file in tar::Archive::new(input).entries()? {
        let mut file = file?;
        let path: PathBuf = file.path()?.components().filter(|part| *part != Component::CurDir).collect();
        ensure!(
            path.components().all(|part| matches!(part, Component::Normal(_))),
            "the path {} leaves its folder",
            path.display()
        );
        if wanted(&path) {
            file.unpack_in(into).with_context(|| format!("unpacking {}", path.display()))?;
        }
    }
    Ok(())
}
