//! Images in OCI registries. The pinned `skopeo` talks to them: it picks the platform, gets tokens, and
//! verifies every digest.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::docker_login;
use super::store::Store;
use peakrig_base::input::bad_input;
use peakrig_base::secret_url::redact_malformed;
use peakrig_base::{files, layer, packed};
use peakrig_model::arch::Arch;
use peakrig_model::remote::is_loopback;

#[derive(Deserialize)]
struct Manifest {
    config: Blob,
    layers: Vec<Blob>,
}

#[derive(Deserialize)]
struct Blob {
    digest: String,
}

/// An image, as skopeo names it.
pub struct OciImage {
    reference: String,
    host: String,
}

impl OciImage {
    /// `name` ends in its tag or digest.
    pub fn in_registry(host: &str, name: &str) -> OciImage {
        OciImage { reference: format!("docker://{host}/{name}"), host: host.to_owned() }
    }

    /// The SHA-256 of its manifest, or of its index if it has several platforms.
    pub fn digest(&self, store: &Store) -> Result<String> {
        Ok(hex::encode(Sha256::digest(self.skopeo(store, &["inspect", "--raw"], "--", None)?)))
    }

    /// Unpacks its layers into `root`, and gives its environment as `NAME=VALUE`.
    pub fn unpack(&self, store: &Store, root: &Path, archs: &[Arch]) -> Result<Vec<String>> {
        let index: Value = serde_json::from_slice(&self.skopeo(store, &["inspect", "--raw"], "--", None)?)?;
        let platforms = index["manifests"].as_array().into_iter().flatten().map(|it| &it["platform"]["architecture"]);
        let is_listed = |arch: &&Arch| platforms.clone().any(|name| name == arch.debian());
        let arch = archs.iter().find(is_listed).or(archs.first()).context("no architecture is wanted")?;
        let blobs = tempfile::tempdir_in(root.parent().context("the root has no folder")?)?;
        let mut destination = OsString::from("dir:");
        destination.push(blobs.path());
        self.skopeo(store, &["--override-arch", arch.debian(), "copy", "--quiet"], "--src-", Some(destination))?;
        let manifest: Manifest = files::read_json(&blobs.path().join("manifest.json"))?;
        let file = |blob: &Blob| blobs.path().join(blob.digest.rsplit([':', '/']).next().unwrap_or_default());
        let config: Value = files::read_json(&file(&manifest.config))?;
        if let (Some(found), [only]) = (config["architecture"].as_str(), archs) {
            ensure!(found == only.debian(), bad_input!("this image is for {found}, and the guest's kernel for {only}"));
        }
        for blob in &manifest.layers {
            packed::open(&file(blob))
                .and_then(|tarball| layer::apply(tarball, root))
                .with_context(|| format!("the layer {}", blob.digest))?;
        }
        Ok(serde_json::from_value(config["config"]["Env"].clone()).unwrap_or_default())
    }

    /// The flags for the source start with `side`.
    fn skopeo(&self, store: &Store, words: &[&str], side: &str, destination: Option<OsString>) -> Result<Vec<u8>> {
        let tools = store.tools("skopeo")?;
        let mut command = tools.command("usr/bin/skopeo");
        // The digest is what an image is trusted by.
        command.args(["--insecure-policy", "--override-os=linux"]).args(words);
        command.args(["--retry-times=2".to_owned(), format!("{side}tls-verify={}", !is_loopback(&self.host))]);
        if let Some(credentials) = docker_login::auth_file(&self.host)? {
            command.stdin(files::anonymous(&credentials)?).arg(format!("{side}authfile=/proc/self/fd/0"));
        }
        let output = command.arg(&self.reference).args(destination).output().context("starting skopeo")?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        let last = complaint.lines().last().unwrap_or_default();
        let message = last.split_once(" msg=").map_or(last, |(_, message)| message.trim_matches('"'));
        // A registry sends a client on to addresses that have a signature in their query.
        let redact = |word: &str| if word.contains("://") { redact_malformed(word) } else { word.to_owned() };
        let message: Vec<_> = message.replace("\\\"", "\"").split(' ').map(redact).collect();
        ensure!(output.status.success(), "{}", message.join(" "));
        Ok(output.stdout)
    }
}
