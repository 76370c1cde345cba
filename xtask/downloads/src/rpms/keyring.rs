//! The keys that may sign a source's packages. The distributions' own come from Debian's pinned `distribution-gpg-keys`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use crate::archive::hash;
use crate::store::Store;
use crate::tools::Tools;
use peakrig_base::input::bad_input;
use peakrig_base::{cache, files};
use peakrig_model::release::Digest;
use peakrig_model::source::rpm::{Distribution, RpmRepository, RpmSource};

pub struct Keyring {
    files: Vec<PathBuf>,
    sqop: Tools,
    _keys: Option<Tools>,
}

/// The distribution's key, if it is known, and the tree that holds it.
fn own_key(store: &Store, source: &RpmSource) -> Result<Option<(PathBuf, Tools)>> {
    let RpmRepository::Named { distribution, major, .. } = source.repository else { return Ok(None) };
    let name = match distribution {
        Distribution::Alma => format!("alma/RPM-GPG-KEY-AlmaLinux-{major}"),
        Distribution::Amazon => format!("amazon-linux/RPM-GPG-KEY-amazon-linux-{major}"),
        // The same key as in the file without that ending, whose own signature is by SHA-1.
        Distribution::Centos => "centos/RPM-GPG-KEY-CentOS-Official-SHA256".to_owned(),
        Distribution::Fedora => format!("fedora/RPM-GPG-KEY-fedora-{major}-primary"),
        Distribution::Rocky => format!("rocky/RPM-GPG-KEY-Rocky-{major}"),
    };
    let keys = store.tools("rpm-keys")?;
    Ok(Some((keys.path("usr/share/distribution-gpg-keys").join(name), keys)).filter(|(file, _)| file.exists()))
}

/// The short id of the distribution's key, if it has a Koji, which files signed packages under that (RFC 9580, 5.5.4.2).
pub fn id_in_koji(store: &Store, source: &RpmSource) -> Result<Option<String>> {
    let has_koji = matches!(source.distribution(), Some(Distribution::Centos | Distribution::Fedora));
    let Some((file, _keys)) = has_koji.then(|| own_key(store, source)).transpose()?.flatten() else { return Ok(None) };
    let sqop = store.tools("signatures")?;
    let key = sqop.command("usr/bin/sqop").arg("dearmor").stdin(std::fs::File::open(file)?).output()?.stdout;
    let length = match key[..] {
        [0x99, high, low, 4, ..] => u16::from_be_bytes([high, low]),
        [0xc6, high @ 192..224, low, 4, ..] => u16::from_be_bytes([high - 192, low]) + 192,
        _ => return Ok(None),
    };
    let packet = [&[0x99], &length.to_be_bytes()[..], key.get(3..3 + usize::from(length)).unwrap_or_default()].concat();
    Ok(Some(hash(&Digest::Sha1(String::new()), &packet[..])?.split_off(32)))
}

impl Keyring {
    /// `None` if the source's packages need no signature.
    pub fn of(store: &Store, source: &RpmSource) -> Result<Option<Keyring>> {
        let given = store.archives.rpm.rpm_keyring.clone();
        if let Some(file) = given.as_ref().filter(|file| !file.is_file()) {
            return Err(bad_input!("--rpm-keyring {} does not exist", file.display()));
        }
        let (own, keys) = own_key(store, source)?.unzip();
        let files = Vec::from_iter(own.into_iter().chain(given));
        match source.distribution() {
            None if files.is_empty() => Ok(None),
            Some(_) if files.is_empty() => Err(bad_input!(
                "the pinned keys have none for {source}; `kernels update --packages` pins newer ones, or give --rpm-keyring"
            )),
            _ => Ok(Some(Keyring { files, sqop: store.tools("signatures")?, _keys: keys })),
        }
    }

    /// Differs wherever other keys are trusted, so that no kernel in the cache is taken on another source's word.
    pub fn identity(store: &Store, source: &RpmSource) -> String {
        let given = store.archives.rpm.rpm_keyring.as_ref().map(|file| std::fs::read(file).ok());
        cache::key(&(source.distribution().map(|it| it.to_string()), given))
    }

    /// One good signature will do: a package may also have some of kinds that are still new.
    pub fn verify(&self, signed: &[u8], signatures: &[impl AsRef<[u8]>]) -> Result<()> {
        ensure!(!signatures.is_empty(), "it is not signed");
        let (dir, mut why) = (files::private_temp_dir()?, String::new());
        for signature in signatures {
            std::fs::write(dir.path().join("signature"), signature)?;
            let mut sqop = self.sqop.command("usr/bin/sqop");
            sqop.arg("verify").arg(dir.path().join("signature")).arg("--").args(&self.files);
            let output = sqop.stdin(files::anonymous(signed)?).output()?;
            if output.status.success() {
                return Ok(());
            }
            why = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        }
        let names = self.files.iter().filter_map(|file| file.file_name()?.to_str());
        bail!("its signature is not good, or not by a key in {}: {why}", peakrig_peaks::text::list(names))
    }
}
