//! Kernels: from a source, such as `debian:6.12` or a path, to files that QEMU can boot.

pub mod build;
mod debug;
pub mod git;
mod modules;
pub mod pack;
mod parts;
mod unpack;

use anyhow::Result;

use super::disk_image;
use super::releases::resolve;
use super::store::{Kernel, Store, clone_error};
pub use debug::debug_package;
use peakrig_base::input::bad_input;
use peakrig_base::pool::lock;
use peakrig_model::remote::Remote;
use peakrig_model::source::{DiskImageSource, Source};
pub(crate) use unpack::{fetch_release, from_release, from_remote};
pub use unpack::{is_cached, unpack_package};

impl Store {
    /// Prepares a kernel once, so that a floating source means one release throughout a run.
    pub fn kernel(&self, source: &Source) -> Result<Kernel> {
        let slot = lock(&self.kernels).entry(source.clone()).or_default().clone();
        slot.get_or_init(|| prepare(self, source)).as_ref().cloned().map_err(clone_error)
    }
}

fn prepare(store: &Store, source: &Source) -> Result<Kernel> {
    // Only the digest comes from the pin, which has no login.
    let pinned = |remote: &Remote| {
        let pin = store.pins.kernels.kernels.get(&source.to_string());
        Remote { sha256: pin.and_then(|pin| pin.release.remote_digest()).or(remote.sha256.clone()), ..remote.clone() }
    };
    match source {
        Source::Remote(remote) => from_remote(store, &pinned(remote)),
        Source::DiskImage(DiskImageSource::Url(remote)) => {
            disk_image::open(store, &DiskImageSource::Url(pinned(remote)))
        }
        Source::DiskImage(file) => disk_image::open(store, file),
        Source::Path(path) => unpack::from_path(store, path),
        Source::Debs(paths) => unpack::from_local_packages(store, paths),
        Source::Git(revision) => {
            git::Repository::open(&store.builds.repo.clone().ok_or_else(|| bad_input!("{source} needs --repo DIR"))?)?
                .kernel(store, revision)
        }
        _ => {
            let release = resolve(store, source)?;
            let mut kernel = from_release(store, source, &release)?;
            (kernel.exact_source, kernel.missing) = (Some(release.source), release.missing);
            Ok(kernel)
        }
    }
}

/// Gets an archive source's packages into the cache, without the work of unpacking them.
pub fn download(store: &Store, source: &Source) -> Result<()> {
    if source.remote().is_some() {
        return store.kernel(source).map(drop);
    }
    let release = resolve(store, source)?;
    if is_cached(store, &release) { Ok(()) } else { fetch_release(store, source, &release).map(drop) }
}
