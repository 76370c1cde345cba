//! Runs a command in the cell's cgroup and namespaces, for the direct port or as the cell's user's login shell.
//!
//! The command is a child. This process waits outside the cell, so the command is alone there.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{ErrorKind, PipeReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::mount::MsFlags;
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Gid, Pid, Uid, fork, geteuid, getuid, setgid, setgroups, setuid};
use peakrig_wire::axes::{Delegation, USER};
use peakrig_wire::{Job, LOGIN_JOB, RUN_JOB};
use serde::{Deserialize, Serialize};

use crate::delegation::CGROUP;
use crate::{copy, folders, image, system, systemd, view};

const ENTRY: &str = "/run/peakrig/entry";
const ENVIRONMENT: &str = "/run/peakrig/environment";
const ENTRY_ERROR: &str = "/run/peakrig/entry-error";
/// What dropbear starts for `scp` and `sftp`.
const SFTP_SERVER: &str = "/usr/lib/sftp-server";

/// How to get into the cell. Until there is a cell, commands run as plain root.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct CellEntry {
    pub delegation: Delegation,
    pub host_root: bool,
    pub lend_workdir: bool,
    pub cgroup: Option<String>,
    /// A process whose user namespace to join, and in a container all its namespaces.
    pub namespaces_of: Option<u32>,
    /// The property that has systemd hand down the controllers.
    pub delegate: String,
}

fn job_file(name: impl std::fmt::Display) -> PathBuf {
    PathBuf::from(format!("/run/peakrig/job-{name}"))
}

pub fn store(name: impl std::fmt::Display, job: &Job) -> Result<PathBuf> {
    let path = job_file(name);
    system::write(&path, serde_json::to_vec(job)?)?;
    Ok(path)
}

/// Gives every command these variables, unless its job sets them. The rig's programs stay on the path.
pub fn set_environment(variables: &[(String, String)]) -> Result<()> {
    let mut variables = variables.to_vec();
    for (_, path) in variables.iter_mut().filter(|(name, _)| name == "PATH") {
        path.push_str(":/run/peakrig/bin");
    }
    system::write(ENVIRONMENT, serde_json::to_vec(&variables)?)
}

fn load(path: &Path) -> Result<Job> {
    Ok(serde_json::from_str(&system::read(path)?)?)
}

pub fn login(command: Option<&OsString>) -> Result<u8> {
    let is_image = image::leave_own_root()?;
    let plain = |words: &[&OsStr]| Job {
        argv: words.iter().map(OsString::from).collect(),
        ..load(&job_file(LOGIN_JOB)).unwrap_or_default()
    };
    let job = match (command, command.and_then(|text| text.to_str())) {
        (None, _) => plain(&["/bin/sh", "-i"].map(OsStr::new)),
        (_, Some(text)) if text.starts_with(RUN_JOB) => load(&job_file(text[RUN_JOB.len()..].trim()))?,
        (_, Some(SFTP_SERVER)) if is_image || CellEntry::load()?.host_root => {
            plain(&view::OWN_SFTP_SERVER.map(OsStr::new))
        }
        (Some(command), _) => plain(&["/bin/sh".as_ref(), "-c".as_ref(), command]),
    };
    if is_image && std::env::var_os("USER").is_some_and(|user| user == "root") {
        return image::root_shell(&job.argv);
    }
    fork_into_cell(|| Ok(job))?.status(true)?.context("the command did not end")
}

/// A job's process.
pub struct Started {
    child: Pid,
    /// It closes when the command starts, so what comes through it is never the command's.
    entry_error: PipeReader,
}

/// Whether a child that was forked before the set-up can still go into the cell.
pub fn takes_earlier_children() -> Result<bool> {
    Ok(!CellEntry::load()?.delegation.is_container())
}

/// Starts a child, which runs the job that `prepare` gives it. This process must have only one thread.
pub fn fork_into_cell(prepare: impl FnOnce() -> Result<Job>) -> Result<Started> {
    if !takes_earlier_children()? {
        CellEntry::load()?.join("pid", CloneFlags::CLONE_NEWPID)?;
    }
    // The terminal's signals are meant for the command, and go to this process too.
    (Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTSTP).thread_block()?;
    let (entry_error, mut error_pipe) = std::io::pipe()?;
    // SAFETY: this process has one thread.
    if let ForkResult::Parent { child } = unsafe { fork() }? {
        return Ok(Started { child, entry_error });
    }
    let enter = || {
        let (job, entry) = (&prepare()?, CellEntry::load()?);
        job.workdir.iter().filter(|_| entry.lend_workdir).for_each(|dir| view::lend(dir.as_ref()));
        SigSet::all().thread_unblock()?;
        let is_launched = systemd::launches(entry.delegation) && !job.as_root;
        let stored = is_launched.then(|| store(format!("of-{}", std::process::id()), job)).transpose()?;
        entry.go_in(job.as_root)?;
        match stored.and_then(|path| systemd::launcher(&entry, &path)) {
            Some(mut launcher) => Err(launcher.exec()).context("starting systemd-run"),
            None => execute(job),
        }
    };
    let status = enter().unwrap_or_else(|error: anyhow::Error| {
        let _ = write!(error_pipe, "{error:#}");
        eprintln!("peakrig-init: {error:#}");
        125
    });
    std::process::exit(status.into())
}

impl Started {
    pub fn dismiss(self) -> Result<()> {
        kill(self.child, Signal::SIGKILL)?;
        Ok(waitpid(self.child, None).map(drop)?)
    }

    /// Its exit status, as a shell would give it. `None` while it runs, unless that is waited out.
    pub fn status(&mut self, wait: bool) -> Result<Option<u8>> {
        let status = match waitpid(self.child, (!wait).then_some(WaitPidFlag::WNOHANG))? {
            WaitStatus::StillAlive => return Ok(None),
            WaitStatus::Signaled(_, signal, _) => 128 + signal as u8,
            WaitStatus::Exited(_, status) => status as u8,
            _ => 125,
        };
        let entry_error = std::io::read_to_string(&mut self.entry_error)?;
        if !entry_error.is_empty() {
            system::write(ENTRY_ERROR, entry_error)?;
        }
        Ok(Some(status))
    }
}

/// Why a job did not get into the cell, if one did not since the last call.
pub fn take_entry_error() -> Option<String> {
    fs::read_to_string(ENTRY_ERROR).ok().filter(|_| fs::remove_file(ENTRY_ERROR).is_ok())
}

/// Runs a stored job, for a launcher that has brought this process into the cell.
pub fn start(path: &Path) -> Result<u8> {
    // Only the launcher's copy for the host's root is set-user-ID.
    if geteuid() != getuid() {
        view::enter()?;
        setuid(getuid()).context("giving up root")?;
    }
    execute(&load(path)?)
}

/// Returns only if the command cannot be run, with the status that a shell would give.
fn execute(job: &Job) -> Result<u8> {
    let (program, arguments) = job.argv.split_first().context("the command is empty")?;
    let workdir = job
        .workdir
        .as_ref()
        .map(Path::new)
        .or(Some(Path::new(folders::HOME)).filter(|home| home.exists()))
        .unwrap_or(Path::new("/"));
    std::env::set_current_dir(workdir).with_context(|| format!("entering {}", workdir.display()))?;
    if let Some(result) = copy::carry_out(&job.argv) {
        return Ok(result.map_err(|error| eprintln!("{error:#}")).is_err().into());
    }
    let user = if geteuid().is_root() { "root" } else { "user" };
    let defaults = [
        ("PATH", "/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin:/run/peakrig/bin"),
        ("HOME", folders::HOME),
        ("SHELL", "/bin/sh"),
        ("USER", user),
        ("LOGNAME", user),
    ];
    let of_root: Vec<(String, String)> =
        fs::read(ENVIRONMENT).map_or_else(|_| Ok(Vec::new()), |bytes| serde_json::from_slice(&bytes))?;
    let error = Command::new(program).args(arguments).envs(defaults).envs(of_root).envs(job.env.iter().cloned()).exec();
    eprintln!("peakrig: {}: {error}", program.display());
    Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 })
}

impl CellEntry {
    fn load() -> Result<CellEntry> {
        Ok(fs::read(ENTRY).map_or_else(|_| Ok(CellEntry::default()), |bytes| serde_json::from_slice(&bytes))?)
    }

    pub fn save(&self) -> Result<()> {
        if *self == CellEntry::default() { Ok(()) } else { system::write(ENTRY, serde_json::to_vec(self)?) }
    }

    fn namespace(&self, name: &str) -> Result<File> {
        let pid = self.namespaces_of.context("this cell has no namespaces")?;
        File::open(format!("/proc/{pid}/ns/{name}")).with_context(|| format!("opening the {name} namespace"))
    }

    fn join(&self, name: &str, kind: CloneFlags) -> Result<()> {
        setns(self.namespace(name)?, kind).with_context(|| format!("joining the {name} namespace"))
    }

    fn go_in(&self, as_root: bool) -> Result<()> {
        if let Some(dir) = self.cgroup.as_ref().filter(|_| !as_root) {
            join_cgroup(dir)?;
        }
        // So that the command can open /dev/stdout and its terminal again.
        for fd in (0..3).filter(|_| self.delegation.uid() != 0) {
            system::chown(format!("/proc/self/fd/{fd}"), self.delegation.uid())?;
        }
        if self.delegation == Delegation::ReadOnly {
            system::own_mounts()?;
            system::remount(CGROUP, CGROUP, MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY)?;
        }
        // A container is entered by the guest's own /proc, so the way there is opened first.
        let user = self.namespaces_of.map(|_| self.namespace("user")).transpose()?;
        if self.delegation.is_container() {
            self.join("uts", CloneFlags::CLONE_NEWUTS)?;
            self.join("ipc", CloneFlags::CLONE_NEWIPC)?;
            self.join("mnt", CloneFlags::CLONE_NEWNS)?;
        }
        // systemd-run needs the guest's own root. What it starts enters the view by itself.
        if self.host_root && (as_root || !systemd::launches(self.delegation)) {
            view::enter()?;
        }
        match (self.delegation, user) {
            _ if as_root && !self.delegation.is_container() => Ok(()),
            (Delegation::User | Delegation::SystemdUser, _) => become_user(USER),
            (_, Some(user)) => go_into_sandbox(user),
            _ => Ok(()),
        }
    }
}

/// Ends as uid 0 of the user namespace, at the root of a new cgroup namespace.
fn go_into_sandbox(user: File) -> Result<()> {
    setns(user, CloneFlags::CLONE_NEWUSER).context("joining the user namespace")?;
    become_user(0)?;
    unshare(CloneFlags::CLONE_NEWCGROUP)?;
    system::own_mounts()?;
    // The inherited mount is locked, and cgroup2 cannot be mounted straight on top of itself.
    system::mount("tmpfs", CGROUP, "tmpfs", MsFlags::empty(), "")?;
    system::mount("cgroup2", CGROUP, "cgroup2", MsFlags::empty(), "")
}

/// Once an earlier command has enabled a controller in the cell's cgroup, only a leaf takes processes.
fn join_cgroup(dir: &str) -> Result<()> {
    system::write(format!("{dir}/cgroup.procs"), "0").or_else(|_| {
        system::make_dir(format!("{dir}/late"))?;
        system::write(format!("{dir}/late/cgroup.procs"), "0")
    })
}

fn become_user(id: u32) -> Result<()> {
    setgroups(&[])
        .and_then(|()| setgid(Gid::from_raw(id)))
        .and_then(|()| setuid(Uid::from_raw(id)))
        .with_context(|| format!("becoming uid {id}"))
}
