//! Finds out what kind of host this is.

mod chain;
mod machine;

use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nix::errno::Errno;
use nix::unistd::{AccessFlags, eaccess, geteuid, getppid};
use peakrig_report::environment::{Cgroup, Environment};

use crate::cgroup;
use crate::workspace::Workspace;
pub use chain::locate;
pub use machine::{release, swap_devices};

/// A mistake in the arguments.
#[derive(Debug)]
pub struct BadInput(String);

impl fmt::Display for BadInput {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for BadInput {}

/// Surveys by trying: the workspace comes back if it can hold the checks.
pub fn own(given: Option<&Path>) -> Result<(Environment, Option<Workspace>)> {
    let environment =
        Environment { uid: Some(geteuid().as_raw()), pid: Some(getppid().as_raw()), ..machine::survey("self") };
    let Some(location) = locate("self", given)? else {
        return Ok((environment, None));
    };
    let (workspace, room) = Workspace::claim(&location.dir)?;
    let mut chain = location.chain(environment.systemd.is_some());
    for link in &mut chain {
        link.descendants = link.descendants.map(|count| count.saturating_sub(workspace.size()));
    }
    let writable =
        delegated_paths(&location.dir).iter().all(|path| eaccess(path, AccessFlags::W_OK) != Err(Errno::EACCES));
    let other_processes = others_in(&location.dir, std::process::id());
    let refusal = room.and_then(|()| workspace.enable("memory")).and_then(|()| workspace.rehearse()).err();
    let workspace = refusal.is_none().then_some(workspace);
    let files = workspace.as_ref().map(|workspace| chain::file_modes(workspace.dir()));
    Ok((
        with_cgroup(
            environment,
            Cgroup { chain, read_only: location.read_only, writable, other_processes, refusal, files },
        ),
        workspace,
    ))
}

/// Surveys for another process by reading only, from this process's side of any namespace.
pub fn other(pid: i32) -> Result<Environment> {
    let process = pid.to_string();
    let uid = cgroup::keyed(Path::new(&format!("/proc/{pid}/status")), "Uid:")
        .ok_or_else(|| BadInput(format!("there is no process {pid}")))? as u32;
    let environment = Environment { uid: Some(uid), pid: Some(pid), ..machine::survey(&process) };
    let views: Vec<bool> =
        chain::mounts(&process).iter().filter(|found| found.is_cgroup2()).map(chain::Found::is_read_only).collect();
    let Some(location) = locate(&process, None)?.filter(|_| !views.is_empty()) else {
        return Ok(environment);
    };
    // Root of a user namespace may write what any uid of its map owns.
    let map = environment.uid_map.as_deref().unwrap_or_default();
    let is_root = map.iter().any(|[inside, outside, _]| (*inside, *outside) == (0, uid));
    let may_write = |owner: u32| {
        owner == uid
            || (is_root
                && map
                    .iter()
                    .any(|[_, outside, count]| owner.checked_sub(*outside).is_some_and(|offset| offset < *count)))
    };
    let sample = std::iter::once(location.dir.clone())
        .chain(cgroup::children(&location.dir))
        .find(|dir| dir.join("memory.max").exists());
    let cgroup = Cgroup {
        chain: location.chain(environment.systemd.is_some()),
        read_only: views.iter().all(|read_only| *read_only),
        writable: delegated_paths(&location.dir)
            .iter()
            .all(|path| path.metadata().is_ok_and(|found| may_write(found.uid()))),
        other_processes: others_in(&location.dir, pid as u32),
        refusal: None,
        files: sample.as_deref().map(chain::file_modes),
    };
    Ok(with_cgroup(environment, cgroup))
}

/// What a user has to own for a cgroup to be theirs (cgroup-v2.rst, "Model of Delegation").
fn delegated_paths(dir: &Path) -> [PathBuf; 3] {
    [dir.to_owned(), dir.join("cgroup.procs"), dir.join("cgroup.subtree_control")]
}

fn others_in(dir: &Path, pid: u32) -> usize {
    cgroup::words(&dir.join("cgroup.procs")).iter().filter(|other| **other != pid.to_string()).count()
}

fn with_cgroup(environment: Environment, cgroup: Cgroup) -> Environment {
    Environment {
        controllers: cgroup.chain.last().map(|link| link.controllers.clone()),
        subtree_control: cgroup.chain.last().map(|link| link.subtree_control.clone()),
        cgroup: Some(cgroup),
        ..environment
    }
}
