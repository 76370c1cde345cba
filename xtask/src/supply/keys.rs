//! This user's SSH key, and the host key of this user's guests.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use openssl::rsa::Rsa;
use ssh_key::private::Ed25519Keypair;
use ssh_key::public::RsaPublicKey;
use ssh_key::{Mpint, PrivateKey, PublicKey};

use crate::base::cache::{Cache, Entry, Kind};
use crate::base::{files, random};

/// The name under which `known_hosts` lists the host key.
pub const HOST_ALIAS: &str = "peakrig-guest";

#[derive(Clone)]
pub struct Keys {
    entry: Entry,
    pub client: String,
    pub client_public: String,
    /// In dropbear's own format.
    pub host: Vec<u8>,
    /// As the server presents it.
    pub host_public: Vec<u8>,
}

fn make(dir: &Path) -> Result<()> {
    make_client_key(dir).and_then(|()| make_host_key(dir))
}

/// RSA, because the guest only verifies it, which under emulation takes a fraction of Ed25519's time.
fn make_client_key(dir: &Path) -> Result<()> {
    let key = Rsa::generate(2048)?;
    fs::write(dir.join("client"), key.private_key_to_pem()?)?;
    fs::set_permissions(dir.join("client"), fs::Permissions::from_mode(0o600))?;
    // The modulus has its top bit set, so a zero byte keeps it positive.
    let modulus = Mpint::from_bytes(&[vec![0], key.n().to_vec()].concat())?;
    let public: PublicKey = RsaPublicKey::new(Mpint::from_bytes(&key.e().to_vec())?, modulus)?.into();
    Ok(fs::write(dir.join("client.pub"), public.to_openssh()? + "\n")?)
}

fn make_host_key(dir: &Path) -> Result<()> {
    let pair = Ed25519Keypair::from_seed(&random::bytes()?);
    // dropbear's format: the algorithm's name and the key pair, each after its length.
    fs::write(dir.join("host"), [&b"\0\0\0\x0bssh-ed25519\0\0\0\x40"[..], &pair.to_bytes()].concat())?;
    let host: PrivateKey = pair.into();
    fs::write(dir.join("host.pub"), host.public_key().to_bytes()?)?;
    Ok(fs::write(dir.join("known_hosts"), format!("{HOST_ALIAS} {}\n", host.public_key().to_openssh()?))?)
}

impl Keys {
    pub fn load(cache: &Cache) -> Result<Keys> {
        let entry = cache.get(Kind::Keys, "ssh", make)?;
        Ok(Keys {
            client: files::read_text(&entry.dir.join("client"))?,
            client_public: files::read_text(&entry.dir.join("client.pub"))?,
            host: files::read(&entry.dir.join("host"))?,
            host_public: files::read(&entry.dir.join("host.pub"))?,
            entry,
        })
    }

    pub fn identity_file(&self) -> PathBuf {
        self.entry.dir.join("client")
    }

    pub fn known_hosts_file(&self) -> PathBuf {
        self.entry.dir.join("known_hosts")
    }
}
