//! What a guest gets of the host's files: shares, drives and roots.

use std::path::{Component, Path, PathBuf};

use crate::remote::Remote;
use crate::transfer::split;

#[derive(Clone, Debug)]
pub struct Share {
    pub host: PathBuf,
    pub guest: PathBuf,
    pub writable: bool,
}

/// A root for the guest that is not the host's.
#[derive(Clone, Debug)]
pub enum Root {
    /// A folder or a tarball.
    Path(PathBuf),
    Remote(Remote),
}

/// A file of the user's, as a disk. Unless it is `writable`, the guest's writes are thrown away.
#[derive(Clone, Debug)]
pub struct Drive {
    pub file: PathBuf,
    pub writable: bool,
}

impl Drive {
    /// From `FILE[:rw]`. A relative path starts at `base`.
    pub fn parse(text: &str, base: &Path) -> Drive {
        let (file, writable) = without_mode(text);
        let file = base.join(file);
        Drive { file: std::path::absolute(&file).unwrap_or(file), writable }
    }
}

/// The text without `:rw` or `:ro` at its end, and whether that was `:rw`.
fn without_mode(text: &str) -> (&str, bool) {
    (text.strip_suffix(":rw").or(text.strip_suffix(":ro")).unwrap_or(text), text.ends_with(":rw"))
}

impl Share {
    /// From `HOST[:GUEST][:rw]`. A relative path on the host starts at `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Share, String> {
        let (paths, writable) = without_mode(text);
        let (host, guest) = split(paths, base);
        Share::new(&base.join(host), guest.map(Path::new), writable)
    }

    /// In the guest it has the host's path, unless another is given.
    pub fn new(host: &Path, guest: Option<&Path>, writable: bool) -> Result<Share, String> {
        let has_dots = |path: &Path| path.components().any(|part| part == Component::ParentDir);
        let typed = Some(host).filter(|path| path.is_absolute() && !has_dots(path));
        let host = host
            .canonicalize()
            .ok()
            .filter(|dir| dir.is_dir())
            .ok_or_else(|| format!("{} is not a folder", host.display()))?;
        let guest = guest.or(typed).unwrap_or(&host).components().fold(PathBuf::new(), |mut path, part| {
            if part == Component::ParentDir {
                path.pop();
            } else {
                path.push(part);
            }
            path
        });
        if !guest.is_absolute() || guest.parent().is_none() {
            return Err("the guest's path must be absolute, and not / (see --host-root)".to_owned());
        }
        Ok(Share { host, guest, writable })
    }
}

impl Root {
    /// A relative path starts at `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Root, String> {
        match Remote::parse(text) {
            Some(remote) => remote.map(Root::Remote),
            None => base.join(text).canonicalize().map(Root::Path).map_err(|error| format!("{text}: {error}")),
        }
    }
}

impl std::fmt::Display for Root {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Root::Path(path) => path.display().fmt(formatter),
            Root::Remote(remote) => remote.fmt(formatter),
        }
    }
}
