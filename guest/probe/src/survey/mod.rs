//! Finds out what kind of host this is.

mod chain;
mod limits;
mod machine;
mod switches;

use std::collections::BTreeMap;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::unistd::{AccessFlags, eaccess, geteuid, getppid};
use peakrig_peaks::criteria::Scale;
use peakrig_peaks::environment::{Cgroup, Environment};
use peakrig_peaks::problem::{HostProblem, Limit, Resource, Setting, Shortage};

use crate::cgroup;
use crate::workspace::Workspace;
pub use chain::{CgroupLocation, locate};
use limits::Subject;
pub use machine::{release, swap_devices};
pub use switches::switched_off;

pub struct Survey {
    pub environment: Environment,
    /// Why the workload should not be tried.
    pub problems: Vec<HostProblem>,
    /// There if it can hold the checks.
    pub workspace: Option<Workspace>,
}

/// A mistake in the arguments.
#[derive(Debug)]
pub struct BadArgument(String);

impl fmt::Display for BadArgument {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for BadArgument {}

fn as_own(environment: Environment) -> Environment {
    Environment { uid: Some(geteuid().as_raw()), pid: Some(getppid().as_raw()), ..environment }
}

/// The machine, with no look at its cgroups.
pub fn without_cgroups() -> Environment {
    Environment { mounts: None, ..as_own(machine::survey("self")) }
}

fn scale() -> Result<Scale> {
    machine::at_a_glance().scale().context("the page size is unknown")
}

fn too_low(limits: Vec<Limit>, scale: Scale) -> Vec<HostProblem> {
    limits.into_iter().filter(|limit| limit.is_short(scale)).map(HostProblem::Limit).collect()
}

/// Surveys by trying, wherever the limits make it safe to try.
pub fn own(given: Option<&Path>) -> Result<Survey> {
    let scale = scale()?;
    let mut problems = match limits::of_process(Subject::Own) {
        Ok(limits) => too_low(limits, scale),
        Err(error) => {
            vec![HostProblem::Shortage(Shortage::new(Resource::Descriptors, format!("Opening a file: {error}.")))]
        }
    };
    if !problems.is_empty() {
        return Ok(Survey { environment: as_own(machine::at_a_glance()), problems, workspace: None });
    }
    let environment = as_own(machine::survey("self"));
    let Some(location) = locate("self", given)? else {
        return Ok(Survey { environment, problems, workspace: None });
    };
    let mut limits = cgroup_limits(&location, given, scale)?;
    limits.extend(limits::of_memory());
    problems = too_low(limits, scale);
    // Under any other, a new cgroup could wake the OOM killer, or a process that enters it might never leave.
    let is_harmless = |problem: &HostProblem| {
        matches!(problem, HostProblem::Limit(Limit { setting: Setting::PidsMax | Setting::SwapHigh, .. }))
    };
    let claim = match problems.iter().all(is_harmless).then(|| Workspace::claim(&location.dir)).transpose() {
        Ok(claim) => claim,
        Err(error) => {
            problems.push(HostProblem::Shortage(error.downcast()?));
            None
        }
    };

    let mut cgroup = Cgroup {
        chain: location.chain(environment.systemd.is_some()),
        read_only: location.read_only,
        writable: delegated_paths(&location.dir)
            .iter()
            .all(|path| eaccess(path, AccessFlags::W_OK) != Err(Errno::EACCES)),
        other_processes: others_in(&location.dir, std::process::id()),
        refusal: None,
        files: None,
    };
    let Some((workspace, room)) = claim else {
        cgroup.files = sample_files(&location);
        return Ok(Survey { environment: with_cgroup(environment, cgroup), problems, workspace: None });
    };
    let own_cgroups = workspace.size();
    for link in &mut cgroup.chain {
        link.descendants = link.descendants.map(|count| count.saturating_sub(own_cgroups));
    }
    cgroup.refusal = room.and_then(|()| workspace.enable("memory")).and_then(|()| workspace.rehearse()).err();
    let workspace = cgroup.refusal.is_none().then_some(workspace);
    cgroup.files = workspace.as_ref().map(|workspace| chain::file_modes(workspace.dir()));
    let workspace = workspace.filter(|_| problems.is_empty());
    Ok(Survey { environment: with_cgroup(environment, cgroup), problems, workspace })
}

fn cgroup_limits(location: &CgroupLocation, given: Option<&Path>, scale: Scale) -> Result<Vec<Limit>> {
    let elsewhere = given.map(|_| locate("self", None)).transpose()?;
    Ok(limits::of_cgroups(location, elsewhere.as_ref().map_or(Some(location), Option::as_ref), scale))
}

/// Every limit that can account for a workload that was held back.
pub fn suspects(given: Option<&Path>) -> Result<Vec<Limit>> {
    let scale = scale()?;
    let mut limits = limits::of_process(Subject::Own).unwrap_or_default();
    // The probe is still alive, so it did not run into these.
    limits.retain(|limit| !matches!(limit.setting, Setting::Stack | Setting::CpuTime));
    limits.extend(limits::of_machine(Subject::Own, scale));
    if let Some(location) = locate("self", given)? {
        limits.extend(cgroup_limits(&location, given, scale)?);
    }
    Ok(limits)
}

/// The files of a cgroup that has memory already.
fn sample_files(location: &CgroupLocation) -> Option<BTreeMap<String, String>> {
    let mut dirs = std::iter::once(location.dir.clone()).chain(cgroup::children(&location.dir));
    dirs.find(|dir| dir.join("memory.max").exists()).as_deref().map(chain::file_modes)
}

/// Surveys for another process by reading only, from this process's side of any namespace.
pub fn other(pid: i32) -> Result<Survey> {
    let (subject, scale) = (Subject::Other(pid), scale()?);
    let process = subject.name();
    let uid = cgroup::keyed(Path::new(&format!("/proc/{pid}/status")), "Uid:")
        .ok_or_else(|| BadArgument(format!("there is no process {pid}")))? as u32;
    let environment = Environment { uid: Some(uid), pid: Some(pid), ..machine::survey(&process) };
    let mut limits = [limits::of_process(subject)?, limits::of_machine(subject, scale)].concat();
    let views: Vec<bool> = chain::mounts(&process)
        .iter()
        .filter(|found| found.is_cgroup2())
        .map(chain::FoundCgroup::is_read_only)
        .collect();
    let Some(location) = locate(&process, None)?.filter(|_| !views.is_empty()) else {
        return Ok(Survey { environment, problems: too_low(limits, scale), workspace: None });
    };
    limits.extend(limits::of_cgroups(&location, Some(&location), scale));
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
    let cgroup = Cgroup {
        chain: location.chain(environment.systemd.is_some()),
        read_only: views.iter().all(|read_only| *read_only),
        writable: delegated_paths(&location.dir)
            .iter()
            .all(|path| path.metadata().is_ok_and(|found| may_write(found.uid()))),
        other_processes: others_in(&location.dir, pid as u32),
        refusal: None,
        files: sample_files(&location),
    };
    Ok(Survey { environment: with_cgroup(environment, cgroup), problems: too_low(limits, scale), workspace: None })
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
