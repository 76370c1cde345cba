//! Kernels packed and split as Enterprise Linux does it, and repositories on loopback that serve them.

use std::io::Write;

use rpm::{FileOptions, Header, HeaderEntry, IndexData, IndexSignatureTag, IndexTag, PackageBuilder};

use crate::support::archive::sha256;
use crate::support::server::Server;
use crate::support::{Place, tool};

pub type Files = Vec<(String, Vec<u8>)>;

/// The least that passes for a bzImage.
pub fn unbootable(release: &str) -> Files {
    let mut image = vec![0; 0x300];
    image[0x202..0x206].copy_from_slice(b"HdrS");
    image[0x20f] = 1;
    image.extend(release.bytes().chain([0; 0x100]));
    vec![(format!("/lib/modules/{release}/vmlinuz"), image)]
}

pub struct Signer(pub Place);

impl Signer {
    /// Its public key is the file `public`.
    pub fn new() -> Signer {
        let (place, sqop) = (Place::new(), tool("signatures", "usr/bin/sqop"));
        place.shell(&format!("{sqop} generate-key packages > secret; {sqop} extract-cert < secret > public")).exits(0);
        Signer(place)
    }

    fn sign(&self, header: &[u8]) -> Vec<u8> {
        self.0.write("header", header);
        let sqop = tool("signatures", "usr/bin/sqop");
        self.0.shell(&format!("{sqop} sign --no-armor secret < header > signature")).exits(0);
        std::fs::read(self.0.path("signature")).unwrap()
    }
}

/// `version` is `VERSION-RELEASE`. The builder would tidy a wrong path, so `UP` in one is made `..` afterwards.
pub fn package(name: &str, version: &str, files: &Files, signer: Option<&Signer>) -> Vec<u8> {
    let (version, release) = version.split_once('-').unwrap();
    let mut builder = PackageBuilder::new(name, version, "GPL-2.0", "x86_64", "");
    builder.release(release).with_ghost(FileOptions::ghost("/boot/vmlinuz-ghost")).unwrap();
    for (path, bytes) in files {
        builder.with_file_contents(bytes.clone(), FileOptions::new(path.trim_start_matches('.'))).unwrap();
    }
    let mut package = builder.build().unwrap();
    package.payload = zstd::encode_all(&package.payload[..], 1).unwrap();
    let entries =
        package.metadata.header.get_all_entries().unwrap().into_iter().skip(1).map(|(tag, data)| match data {
            _ if tag == IndexTag::RPMTAG_PAYLOADSHA256 as u32 => {
                (tag, IndexData::StringArray(vec![sha256(&package.payload)]))
            }
            IndexData::StringArray(all) => {
                (tag, IndexData::StringArray(all.iter().map(|it| it.replace("/UP", "/..")).collect()))
            }
            data => (tag, data),
        });
    let entries = Vec::from_iter(entries.map(|(tag, data)| HeaderEntry::new(tag, data)));
    package.metadata.header = Header::from_entries(entries, IndexTag::RPMTAG_HEADERIMMUTABLE);
    let header = package.header_bytes().unwrap();
    let digest = HeaderEntry::new(IndexSignatureTag::RPMSIGTAG_SHA256 as u32, IndexData::StringTag(sha256(&header)));
    let signature =
        signer.map(|it| HeaderEntry::new(IndexSignatureTag::RPMSIGTAG_RSA as u32, IndexData::Bin(it.sign(&header))));
    package.metadata.signature =
        Header::from_entries(signature.into_iter().chain([digest]), IndexSignatureTag::HEADER_SIGNATURES);
    let mut bytes = Vec::new();
    package.write(&mut bytes).unwrap();
    bytes
}

pub struct Repository<'a> {
    server: &'a Server,
    folder: String,
    entries: String,
}

impl<'a> Repository<'a> {
    /// It starts empty, whatever the folder had.
    pub fn new(server: &'a Server, folder: &str) -> Repository<'a> {
        let repository = Repository { server, folder: folder.to_owned(), entries: String::new() };
        repository.index();
        repository
    }

    /// Lists a package of `[EPOCH:]VERSION-RELEASE`, and gives its path on the server.
    pub fn publish(&mut self, name: &str, evr: &str, bytes: Vec<u8>) -> String {
        let (epoch, version) = evr.split_once(':').unwrap_or(("0", evr));
        let href = format!("Packages/{name}-{version}.x86_64.rpm");
        let (ver, rel) = version.split_once('-').unwrap();
        let requires = if name == "kernel" { "<rpm:entry name='kernel-modules-core-uname-r'/>" } else { "" };
        self.entries += &format!(
            "<package type='rpm'><name>{name}</name><arch>x86_64</arch><version epoch='{epoch}' ver='{ver}' rel='{rel}'/>\
             <checksum type='sha256'>{}</checksum><size package='{}'/><location href='{href}'/>\
             <format><rpm:requires>{requires}</rpm:requires></format></package>\n",
            sha256(&bytes),
            bytes.len()
        );
        let path = format!("{}/{href}", self.folder);
        self.server.put(&path, bytes);
        self.index();
        path
    }

    /// A whole release, with the paths and contents of its image's and its modules' package.
    pub fn publish_kernel(&mut self, evr: &str, parts: [&Files; 2], signer: Option<&Signer>) -> [(String, Vec<u8>); 2] {
        let version = evr.rsplit(':').next().unwrap();
        self.publish("kernel", evr, Vec::new());
        [("kernel-core", parts[0]), ("kernel-modules-core", parts[1])].map(|(name, files)| {
            let bytes = package(name, version, files, signer);
            (self.publish(name, evr, bytes.clone()), bytes)
        })
    }

    pub fn publish_unbootable(&mut self, evr: &str, signer: Option<&Signer>) -> [(String, Vec<u8>); 2] {
        let image = unbootable(&format!("{}.x86_64", evr.rsplit(':').next().unwrap()));
        self.publish_kernel(evr, [&image, &Vec::new()], signer)
    }

    fn index(&self) {
        let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        write!(packer, "<metadata xmlns='common'>\n{}</metadata>\n", self.entries).unwrap();
        let primary = packer.finish().unwrap();
        let data = |kind: &str, digest: &str| {
            format!(
                "<data type='{kind}'><checksum type='sha256'>{digest}</checksum><location href='repodata/{kind}.xml.gz'/></data>"
            )
        };
        let repomd =
            format!("<repomd xmlns='repo'>{}{}</repomd>", data("primary", &sha256(&primary)), data("other", "0"));
        self.server.put(&format!("{}/repodata/primary.xml.gz", self.folder), primary);
        self.server.put(&format!("{}/repodata/repomd.xml", self.folder), repomd);
    }
}
