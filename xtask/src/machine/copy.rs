//! Copies files and folders into and out of a guest, as tar streams.

use std::ffi::{OsStr, OsString};
use std::fs::{self};
use std::io::Seek;
use std::path::Path;

use anyhow::{Context, Result};
use peakrig_wire::Job;
use peakrig_wire::axes::Delegation;

use super::vm::Vm;
use crate::base::input::bad_input;
use crate::base::packed::untar;
use crate::model::transfer::Transfer;

impl Transfer {
    pub fn check_source(&self) -> Result<()> {
        self.host.metadata().map(drop).map_err(|error| bad_input!("cannot copy in {}: {error}", self.host.display()))
    }

    /// A job that runs `script` with the guest's folder as `$0` and the name in it as `$1`.
    fn job(&self, script: &str, workdir: Option<&OsStr>) -> Result<(Job, OsString)> {
        let path = Path::new(workdir.unwrap_or(".".as_ref())).join(&self.guest);
        let (dir, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or_else(|| bad_input!("{} needs a file name", self.guest.display()))?;
        let dir = Path::new(".").join(dir);
        Ok((
            Job { as_root: true, ..Job::new([OsStr::new("sh"), "-c".as_ref(), script.as_ref(), dir.as_ref(), name]) },
            name.to_owned(),
        ))
    }

    /// The copy belongs to the cell's user.
    pub(crate) fn send(&self, vm: &mut Vm, delegation: Delegation, workdir: Option<&OsStr>) -> Result<()> {
        let owner = if delegation.is_container() { 0 } else { delegation.uid() };
        let (job, name) = self.job(
            &format!("mkdir -p \"$0\" && cd \"$0\" && tar -xf - && chown -hR {owner}:{owner} \"./$1\""),
            workdir,
        )?;
        let mut builder = tar::Builder::new(tempfile::tempfile()?);
        builder.follow_symlinks(!self.host.is_dir());
        builder.sparse(false);
        builder.mode(tar::HeaderMode::Deterministic);
        let packed = if self.host.is_dir() {
            builder.append_dir_all(name, &self.host)
        } else {
            builder.append_path_with_name(&self.host, name)
        };
        let mut stream =
            packed.and_then(|()| builder.into_inner()).with_context(|| format!("packing {}", self.host.display()))?;
        stream.rewind()?;
        vm.helper("copy in", &job, Some(stream), &mut std::io::sink())
    }

    /// Nothing that the guest sends can land outside the destination.
    pub(crate) fn fetch(&self, vm: &mut Vm, workdir: Option<&OsStr>) -> Result<()> {
        let (job, name) = self.job("cd \"$0\" && tar -cf - \"./$1\"", workdir)?;
        let mut stream = tempfile::tempfile()?;
        vm.helper("copy out", &job, None, &mut stream)?;
        stream.rewind()?;
        let host = std::path::absolute(&self.host)?;
        let dir = host.parent().context("the destination has no folder")?;
        fs::create_dir_all(dir)?;
        let staging = tempfile::tempdir_in(dir).with_context(|| format!("writing to {}", dir.display()))?;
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
