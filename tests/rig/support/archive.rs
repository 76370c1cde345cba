//! Packages made of real kernels, and a signed Debian archive on loopback that serves them.

use std::fs;

use sha2::{Digest, Sha256};

use super::server::Server;
use super::{Place, kernel_folder, tool};

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// A package of these files. The paths are written as they stand, however wrong.
pub fn deb(files: &[(String, Vec<u8>)]) -> Vec<u8> {
    let mut data = tar::Builder::new(Vec::new());
    for (path, bytes) in files {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        match bytes.strip_prefix(b"-> ") {
            Some(target) => {
                header.set_entry_type(tar::EntryType::Symlink);
                header.set_link_name_literal(target).unwrap();
                header.set_size(0);
            }
            None => header.set_size(bytes.len() as u64),
        }
        header.set_mode(0o644);
        header.set_cksum();
        data.append(&header, &bytes[..header.size().unwrap() as usize]).unwrap();
    }
    let data = zstd::encode_all(&data.into_inner().unwrap()[..], 1).unwrap();
    let mut package = ar::Builder::new(Vec::new());
    for (name, bytes) in [("debian-binary", &b"2.0\n"[..]), ("data.tar.zst", &data)] {
        package.append(&ar::Header::new(name.into(), bytes.len() as u64), bytes).unwrap();
    }
    package.into_inner().unwrap()
}

pub fn image_of(kernel: &str, release: &str) -> Vec<(String, Vec<u8>)> {
    vec![(format!("./boot/vmlinuz-{release}"), fs::read(kernel_folder(kernel).join("vmlinuz")).unwrap())]
}

pub fn modules_of(kernel: &str, release: &str) -> Vec<(String, Vec<u8>)> {
    let modules = fs::read_dir(kernel_folder(kernel).join("modules")).unwrap().flatten();
    let packed = |path| zstd::encode_all(&fs::read(path).unwrap()[..], 1).unwrap();
    modules
        .map(|module| {
            (format!("./usr/lib/modules/{release}/{}.zst", module.file_name().display()), packed(module.path()))
        })
        .collect()
}

/// The pinned kernel `kernel`, packed under another release's name.
pub fn kernel_deb(kernel: &str, release: &str) -> Vec<u8> {
    deb(&[image_of(kernel, release), modules_of(kernel, release)].concat())
}

pub fn stanza(name: &str, version: &str, path: &str, bytes: &[u8], depends: &str) -> String {
    format!(
        "Package: {name}\nVersion: {version}\nDepends: {depends}\nFilename: {path}\nSize: {}\nSHA256: {}\n\n",
        bytes.len(),
        sha256(bytes)
    )
}

pub fn release_file(index: &str) -> String {
    format!(
        "Date: Thu, 24 Dec 2026 02:13:43 UTC\nSHA256:\n {} {} main/binary-amd64/Packages\n",
        sha256(index.as_bytes()),
        index.len()
    )
}

/// Has the suite `sid`.
pub struct Debian {
    pub server: Server,
    keys: Place,
    index: String,
}

impl Debian {
    pub fn start() -> Debian {
        let keys = Place::new();
        keys.shell(&format!(
            "{0} generate-key archive > secret; {0} extract-cert < secret > public",
            tool("signatures", "usr/bin/sqop")
        ))
        .exits(0);
        Debian { server: Server::start(), keys, index: String::new() }
    }

    /// Points a place at this archive, with a cache of its own.
    pub fn serve(&self, place: Place) -> Place {
        place
            .own_cache(&["qemu", "guest", "signatures"])
            .env("PEAKRIG_MIRROR", format!("{}/debian", self.server.url))
            .env("PEAKRIG_KEYRING", self.keys.path("public"))
    }

    /// Lists a package, and gives its path on the server.
    pub fn publish(&mut self, name: &str, version: &str, bytes: Vec<u8>, depends: &str) -> String {
        let path = format!("pool/{name}_{version}.deb");
        self.index += &stanza(name, version, &path, &bytes, depends);
        self.server.put(&format!("/debian/{path}"), bytes);
        self.server.put("/debian/dists/sid/main/binary-amd64/Packages", self.index.clone());
        self.keys.write("Release", release_file(&self.index));
        let signed = self
            .keys
            .shell(&format!("{} inline-sign --as=clearsigned secret < Release", tool("signatures", "usr/bin/sqop")))
            .exits(0)
            .stdout;
        self.server.put("/debian/dists/sid/InRelease", signed);
        format!("/debian/{path}")
    }

    /// Lists the pinned kernel `kernel` as the upstream release `version`.
    pub fn publish_kernel(&mut self, version: &str, kernel: &str) -> String {
        let release = format!("{version}-cloud-amd64");
        self.publish(&format!("linux-image-{release}"), &format!("{version}-1"), kernel_deb(kernel, &release), "kmod")
    }
}
