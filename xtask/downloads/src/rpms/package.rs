//! Checks an `.rpm` file, and takes files out of it. No script of the package is run.

use std::fs::{self, File};
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rpm::{FileType, IndexTag, PackageMetadata, PackageReader};

use super::keyring::Keyring;
use crate::archive::hash;
use peakrig_base::packed;
use peakrig_model::release::Digest;

/// The limit that rpm itself sets.
const LARGEST_HEADER: usize = 256 << 20;

/// A package whose digests are right.
pub struct CheckedRpm {
    /// At the start of the payload.
    file: File,
    head: Vec<u8>,
    metadata: PackageMetadata,
    has_payload_digest: bool,
}

impl CheckedRpm {
    pub fn open(path: &Path) -> Result<CheckedRpm> {
        let mut file = File::open(path)?;
        let head = head(&mut file)?;
        let metadata = PackageMetadata::parse(&mut &head[..]).context("its header is damaged")?;
        metadata.verify_digests().context("its header is damaged")?;
        let digests = metadata.header.get_entry_data_as_string_array(IndexTag::RPMTAG_PAYLOADSHA256);
        let expected = digests.unwrap_or_default().first().map(|hex| Digest::Sha256((*hex).to_owned()));
        if let Some(expected) = &expected {
            let (found, expected) = (hash(expected, &file)?, expected.hex());
            ensure!(
                found == expected,
                "it is cut off or altered: its payload's checksum is {found}, and should be {expected}"
            );
            file.seek(SeekFrom::Start(head.len() as u64))?;
        }
        Ok(CheckedRpm { file, head, metadata, has_payload_digest: expected.is_some() })
    }

    /// `VERSION-RELEASE`.
    pub fn version(&self) -> Result<String> {
        Ok(format!("{}-{}", self.metadata.get_version()?, self.metadata.get_release()?))
    }

    /// A signature is of the header, which has the payload's digest.
    pub fn verify(&self, keyring: &Keyring) -> Result<()> {
        keyring.verify(&self.metadata.header_bytes()?, &self.metadata.raw_signatures()?)?;
        ensure!(self.has_payload_digest, "its signature does not cover its payload; rpm has done that since 4.14");
        Ok(())
    }

    /// Unpacks the regular files that `wanted` takes. It makes no links, so none can lead out of `into`.
    pub fn unpack(self, into: &Path, wanted: impl Fn(&Path) -> bool) -> Result<()> {
        fs::create_dir_all(into)?;
        let paths = self.metadata.get_file_paths()?.iter().map(|path| inside(path)).collect::<Result<Vec<_>>>()?;
        if self.metadata.is_source_package() || !paths.iter().any(|path| wanted(path)) {
            return Ok(());
        }
        // The crate's own decompressors would be second copies of ours.
        let payload = packed::sniff(BufReader::new(self.file))?;
        let mut reader = PackageReader::parse(BufReader::new(Cursor::new(self.head).chain(payload)))?;
        while let Some(mut file) = reader.next_file().context("its payload is damaged")? {
            let path = inside(&file.metadata.path())?;
            if file.has_payload() && file.metadata.file_type() == FileType::Regular && wanted(&path) {
                let to = into.join(&path);
                to.parent().map_or(Ok(()), fs::create_dir_all)?;
                let length = io::copy(&mut file, &mut File::create(to)?)?;
                ensure!(length == file.metadata.size() as u64, "it is cut off in {}", path.display());
            }
            file.finish()?;
        }
        Ok(())
    }
}

fn inside(path: &Path) -> Result<PathBuf> {
    ensure!(
        !path.components().any(|part| part == Component::ParentDir),
        "the path {} leaves its folder",
        path.display()
    );
    Ok(path.components().filter(|part| matches!(part, Component::Normal(_))).collect())
}

/// The lead, the signature and the header. The crate trusts their sizes and offsets, so those are checked here.
fn head(input: &mut impl Read) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    let mut more = |head: &mut Vec<u8>, length: usize| -> Result<usize> {
        ensure!(input.take(length as u64).read_to_end(head)? == length, "it is cut off in its header");
        Ok(head.len() - length)
    };
    let number = |bytes: &[u8]| bytes[..4].iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte));
    ensure!(more(&mut head, 96).is_ok() && head.starts_with(&[0xed, 0xab, 0xee, 0xdb]), "this is not an RPM package");
    for alignment in [8, 1] {
        let at = more(&mut head, 16)?;
        let (index, data) = (number(&head[at + 8..]) * 16, number(&head[at + 12..]));
        ensure!(index + data <= LARGEST_HEADER, "its header is damaged");
        let at = more(&mut head, index + data.next_multiple_of(alignment))?;
        let fits = |entry: &[u8]| number(&entry[8..]) + number(&entry[12..]) <= data;
        ensure!(head[at..at + index].chunks(16).all(fits), "its header is damaged");
    }
    Ok(head)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only the lead and the room that is kept for signatures are covered by no digest.
    #[test]
    fn no_damage_gives_other_files_or_a_panic() {
        let mut builder = rpm::PackageBuilder::new("kernel", "6.12", "GPL-2.0", "x86_64", "");
        builder.using_config(rpm::BuildConfig::v4().reserved_space(None));
        builder.with_file_contents("image", rpm::FileOptions::new("/boot/vmlinuz")).unwrap();
        let mut whole = Vec::new();
        builder.build().unwrap().write(&mut whole).unwrap();
        let dir = tempfile::tempdir().unwrap();
        let unpack = |bytes: &[u8]| -> Result<Vec<u8>> {
            fs::write(dir.path().join("rpm"), bytes)?;
            CheckedRpm::open(&dir.path().join("rpm"))?.unpack(dir.path(), |_| true)?;
            let image = fs::read(dir.path().join("boot/vmlinuz")).expect("a package that passes has its file");
            Ok(fs::remove_dir_all(dir.path().join("boot")).map(|()| image)?)
        };
        assert_eq!(unpack(&whole).unwrap(), b"image");
        for at in 0..whole.len() {
            assert!(unpack(&whole[..at]).is_err(), "cut at {at}");
            for flip in [0x01, 0x80] {
                let mut altered = whole.clone();
                altered[at] ^= flip;
                assert!(unpack(&altered).ok().is_none_or(|image| image == b"image"), "altered at {at}");
            }
        }
    }
}
