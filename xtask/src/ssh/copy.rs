//! Copies files and folders into and out of a guest, as tar streams.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Seek;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use peakrig_wire::Job;
use peakrig_wire::axes::Delegation;

use crate::archive::deb::untar;
use crate::input::bad_input;
use crate::vm::Guest;

/// A relative path in the guest starts where the command does.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub host: PathBuf,
    guest: PathBuf,
}

/// Splits `FROM[:TO]` at its last colon, unless the whole is a path below `base`.
pub fn split<'a>(text: &'a str, base: &Path) -> (&'a str, Option<&'a str>) {
    text.rsplit_once(':').filter(|_| !base.join(text).exists()).map_or((text, None), |(from, to)| (from, Some(to)))
}

/// `to`, with the name of `from` added if it is left out or ends in a slash.
fn destination(from: &Path, to: Option<&str>) -> PathBuf {
    match to.unwrap_or_default() {
        to if to.is_empty() || to == "." || to.ends_with('/') => {
            Path::new(to).join(from.file_name().unwrap_or_default())
        }
        to => to.into(),
    }
}

impl Transfer {
    /// From `HOST[:GUEST]`.
    pub fn inward(text: &str, base: &Path) -> Transfer {
        let (host, guest): (&str, Option<&str>) = split(text, base);
        let host: PathBuf = base.join(host);
        Transfer { guest: destination(&host, guest), host }
    }

    /// From `GUEST[:HOST]`.
    pub fn outward(text: &str) -> Transfer {
        let (guest, host): (&str, Option<&str>) =
            text.split_once(':').map_or((text, None), |(guest, host)| (guest, Some(host)));
        let host: PathBuf = match host {
            Some(dir) if Path::new(dir).is_dir() => destination(Path::new(guest), Some(&format!("{dir}/"))),
            other => destination(Path::new(guest), other),
        };
        Transfer { host, guest: guest.into() }
    }

    pub fn check_source(&self) -> Result<()> {
        self.host.metadata().map(drop).map_err(|error| bad_input!("cannot copy in {}: {error}", self.host.display()))
    }

    /// A job that runs `script` with the guest's folder as `$0` and the name in it as `$1`.
    fn job(&self, script: &str, workdir: Option<&OsStr>) -> Result<(Job, OsString)> {
        let path: PathBuf = Path::new(workdir.unwrap_or(".".as_ref())).join(&self.guest);
        let (dir, name): (&Path, &OsStr) = path
            .parent()
            .zip(path.file_name())
            .ok_or_else(|| bad_input!("{} needs a file name", self.guest.display()))?;
        let dir: PathBuf = Path::new(".").join(dir);
        Ok((
            Job { as_root: true, ..Job::new([OsStr::new("sh"), "-c".as_ref(), script.as_ref(), dir.as_ref(), name]) },
            name.to_owned(),
        ))
    }

    /// The copy belongs to the cell's user.
    pub fn copy_in(&self, guest: &mut Guest, delegation: Delegation, workdir: Option<&OsStr>) -> Result<()> {
        let owner: u32 = if delegation.is_container() { 0 } else { delegation.uid() };
        let (job, name): (Job, OsString) = self.job(
            &format!("mkdir -p \"$0\" && cd \"$0\" && tar -xf - && chown -hR {owner}:{owner} \"./$1\""),
            workdir,
        )?;
        let mut builder: tar::Builder<File> = tar::Builder::new(tempfile::tempfile()?);
        builder.follow_symlinks(!self.host.is_dir());
        builder.sparse(false);
        builder.mode(tar::HeaderMode::Deterministic);
        let packed: std::io::Result<()> = if self.host.is_dir() {
            builder.append_dir_all(name, &self.host)
        } else {
            builder.append_path_with_name(&self.host, name)
        };
        let mut stream: File =
            packed.and_then(|()| builder.into_inner()).with_context(|| format!("packing {}", self.host.display()))?;
        stream.rewind()?;
        guest.helper("copy in", &job, Some(stream), &mut std::io::sink())
    }

    /// Nothing that the guest sends can land outside the destination.
    pub fn copy_out(&self, guest: &mut Guest, workdir: Option<&OsStr>) -> Result<()> {
        let (job, name): (Job, OsString) = self.job("cd \"$0\" && tar -cf - \"./$1\"", workdir)?;
        let mut stream: File = tempfile::tempfile()?;
        guest.helper("copy out", &job, None, &mut stream)?;
        stream.rewind()?;
        let host: PathBuf = std::path::absolute(&self.host)?;
        let dir: &Path = host.parent().context("the destination has no folder")?;
        fs::create_dir_all(dir)?;
        let staging: tempfile::TempDir =
            tempfile::tempdir_in(dir).with_context(|| format!("writing to {}", dir.display()))?;
        untar(stream, staging.path(), |_| true)?;
        move_over(&staging.path().join(name), &host).with_context(|| format!("writing {}", host.display()))
    }
}

/// Like `rename`, but a folder is merged into one that is already there.
fn move_over(from: &Path, to: &Path) -> std::io::Result<()> {
    if !(from.symlink_metadata()?.is_dir() && to.symlink_metadata().is_ok_and(|found| found.is_dir())) {
        return fs::rename(from, to);
    }
    fs::read_dir(from)?.try_for_each(|item| item.and_then(|item| move_over(&item.path(), &to.join(item.file_name()))))
}
