//! Debian's `docker-registry` on loopback, and images to push to it.

use std::fs::{self, File};
use std::io::Write;
use std::process::Child;

use serde_json::{Value, json};

use super::archive::{sha256, tarball};
use super::{Place, eventually, tool};

pub type Files = Vec<(String, Vec<u8>)>;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

pub struct Registry {
    pub host: String,
    place: Place,
    child: Child,
}

impl Registry {
    /// `auth` is that section of its configuration. Its files are in `place`.
    pub fn start(place: Place, auth: Value) -> Registry {
        let storage = json!({"filesystem": {"rootdirectory": place.path("storage")}});
        let mut config = json!({"version": "0.1", "storage": storage, "http": {"addr": "127.0.0.1:0"}});
        if !auth.is_null() {
            config["auth"] = auth;
        }
        place.write("config.yml", config.to_string());
        let log = File::create(place.path("log")).unwrap();
        let line = format!("exec {} serve config.yml", tool("registry", "usr/bin/docker-registry"));
        let child = place.program("sh").args(["-c", &line]).stdout(log.try_clone().unwrap()).stderr(log).spawn();
        let mut registry = Registry { host: String::new(), child: child.unwrap(), place };
        eventually("the registry listens", || {
            let log = registry.place.read("log");
            assert!(registry.child.try_wait().unwrap().is_none(), "{log}");
            let address = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once('"'));
            address.map(|(host, _)| registry.host = host.to_owned()).is_some()
        });
        registry
    }

    /// Pushes an index whose `linux/amd64` image has these layers, by turns as gzip and zstd, and whose
    /// first image is an empty one for arm64. Gives the index's digest.
    pub fn push(&self, name: &str, layers: &[Files], env: &[&str]) -> String {
        let layout = Place::new();
        let blob = |kind: &str, bytes: &[u8]| {
            layout.write(&format!("blobs/sha256/{}", sha256(bytes)), bytes);
            json!({"mediaType": kind, "digest": format!("sha256:{}", sha256(bytes)), "size": bytes.len()})
        };
        let image = |architecture: &str, layers: &[Files]| {
            let tars: Vec<_> = layers.iter().map(|files| tarball(files)).collect();
            let packed = tars.iter().enumerate().map(|(index, tar)| match index % 2 {
                0 => blob("application/vnd.oci.image.layer.v1.tar+gzip", &gzip(tar)),
                _ => blob("application/vnd.oci.image.layer.v1.tar+zstd", &zstd::encode_all(&tar[..], 1).unwrap()),
            });
            let ids: Vec<_> = tars.iter().map(|tar| format!("sha256:{}", sha256(tar))).collect();
            let rootfs = json!({"type": "layers", "diff_ids": ids});
            let config = json!({"architecture": architecture, "os": "linux", "config": {"Env": env}, "rootfs": rootfs});
            let config = blob("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes());
            let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": packed.collect::<Vec<_>>()});
            let mut entry = blob(MANIFEST, manifest.to_string().as_bytes());
            entry["platform"] = json!({"architecture": architecture, "os": "linux"});
            if layers.len() > 1 {
                // skopeo would add this, and so change the index.
                entry["annotations"] = json!({"io.github.containers.compression.zstd": "true"});
            }
            entry
        };
        let images = [image("arm64", &[Vec::new()]), image("amd64", layers)];
        let index =
            blob(INDEX, json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": images}).to_string().as_bytes());
        layout.write("index.json", json!({"schemaVersion": 2, "manifests": [index]}).to_string());
        layout.write("oci-layout", r#"{"imageLayoutVersion": "1.0.0"}"#);
        let flags = "--all --preserve-digests --dest-tls-verify=false --dest-creds=me:secret";
        let skopeo = tool("skopeo", "usr/bin/skopeo");
        layout.shell(&format!("{skopeo} --insecure-policy copy {flags} oci:. docker://{}/{name}", self.host)).exits(0);
        index["digest"].as_str().unwrap().to_owned()
    }

    /// Changes one byte of the largest blob that it stores.
    pub fn damage(&self) {
        let found = walkdir::WalkDir::new(self.place.path("storage")).into_iter().flatten();
        let blobs = found.filter(|found| found.file_name() == "data");
        let path = blobs.max_by_key(|found| found.metadata().unwrap().len()).unwrap().into_path();
        let mut bytes = fs::read(&path).unwrap();
        // In a gzip stream this is the time, which no checksum of its own covers.
        bytes[5] ^= 1;
        fs::write(path, bytes).unwrap();
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}
