//! Gets the files of an image or of a tarball on a server.

use std::path::Path;

use anyhow::{Context, Result};

use super::registry::Image;
use super::store::Supply;
use crate::base::input::bad_input;
use crate::base::pool::lock;
use crate::base::{layer, packed, progress};
use crate::model::arch::Arch;
use crate::model::remote::{Place, Remote};

impl Remote {
    /// The same with its digest. A tag or a URL is looked up once, and means the same throughout a run.
    pub fn exact(&self, supply: &Supply) -> Result<Remote> {
        if self.sha256.is_some() {
            return Ok(self.clone());
        }
        let mut known = lock(&supply.digests);
        if !known.contains_key(self) {
            let sha256 = match &self.place {
                Place::Image { host, name, tag } => Image::in_registry(host, &format!("{name}:{tag}")).digest(supply),
                Place::Tarball { url } => supply.archives.fetch_url(&supply.cache, url, None).map(|(_, found)| found),
            };
            known.insert(self.clone(), sha256.with_context(|| format!("looking up {self}"))?);
        }
        Ok(Remote { sha256: known.get(self).cloned(), ..self.clone() })
    }

    /// Unpacks it into `root`, and gives an image's environment. Of an image's platforms, the first of `archs`
    /// that it has is taken.
    pub fn unpack(&self, supply: &Supply, root: &Path, archs: &[Arch]) -> Result<Vec<String>> {
        let sha256 = self.exact(supply)?.sha256.unwrap_or_default();
        progress::note(format!("fetching {self}"));
        match &self.place {
            Place::Image { host, name, .. } => {
                Image::in_registry(host, &format!("{name}@sha256:{sha256}")).unpack(supply, root, archs)
            }
            Place::Tarball { url } => supply
                .archives
                .fetch_url(&supply.cache, url, Some(&sha256))
                .and_then(|(download, _)| untar(&download.path, root).map(|()| Vec::new())),
        }
        .with_context(|| self.to_string())
    }
}

/// Unpacks a user's tarball, however it is compressed.
pub fn untar(tarball: &Path, root: &Path) -> Result<()> {
    packed::open(tarball).and_then(|input| layer::apply(input, root)).map_err(|error| {
        let is_full =
            error.downcast_ref::<std::io::Error>().is_some_and(|it| it.kind() == std::io::ErrorKind::StorageFull);
        if is_full { error } else { bad_input!("{error:#}") }
    })
}
