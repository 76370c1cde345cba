//! Guests from `up`. Each has a daemon: a rig in the background that owns the guest's QEMU.
//!
//! ```text
//! CACHE/guests/NAME/   locked while the daemon lives
//!   record.json        the daemon's pid, and the cell
//!   ssh                each connection is carried to the guest's SSH server
//!   control            a connection that sends a byte ends the guest
//! ```

mod guard;

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use serde::{Deserialize, Serialize};

use super::vm::Vm;
pub use guard::LoginRefusal;
use guard::PrivateFolder;
use peakrig_base::cache::{Cache, make_private};
use peakrig_base::files;
use peakrig_base::input::{bad_input, unknown};
use peakrig_downloads::keys::{HOST_ALIAS, Keys};
use peakrig_model::spec::GuestSpec;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct DaemonRecord {
    pid: i32,
    cell: String,
}

#[derive(Serialize)]
pub struct GuestListing {
    pub name: String,
    pub cell: Option<String>,
    /// `running`, `starting`, `stale`, or a refusal.
    pub state: String,
}

pub struct Daemon {
    name: String,
    dir: PathBuf,
    folder: PrivateFolder,
}

pub fn name(text: &str) -> Result<String, &'static str> {
    let fits = text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    fits.then(|| text.to_owned()).ok_or("a name is letters, digits and `._-`, and starts with a letter or a digit")
}

fn names(cache: &Cache) -> Vec<String> {
    let mut names: Vec<String> = fs::read_dir(cache.path("guests"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|found| found.file_name().to_string_lossy().into_owned())
        .collect();
    names.sort();
    names
}

pub fn list(cache: &Cache) -> Vec<GuestListing> {
    let describe = |name: String| -> GuestListing {
        let daemon = Daemon::open(cache, &name);
        let cell = daemon.as_ref().ok().and_then(|daemon| daemon.record().ok()).map(|record| record.cell);
        let state = match daemon.and_then(|daemon| daemon.connect("control")) {
            Ok(_) => "running".to_owned(),
            Err(error) if error.is::<LoginRefusal>() => error.root_cause().to_string(),
            Err(_) if cell.is_none() => "starting".to_owned(),
            Err(_) => "stale".to_owned(),
        };
        GuestListing { name, cell, state }
    };
    names(cache).into_iter().map(describe).collect()
}

impl Daemon {
    pub fn open(cache: &Cache, name: &str) -> Result<Daemon> {
        let dir = cache.path("guests").join(name);
        if dir.symlink_metadata().is_err() {
            return Err(bad_input!("{}", unknown("guest", name, names(cache))));
        }
        let folder =
            PrivateFolder::open(&dir, geteuid().as_raw()).with_context(|| format!("refusing {}", dir.display()))?;
        Ok(Daemon { name: name.to_owned(), dir, folder })
    }

    /// Takes the name for this process, as the daemon of a guest that is still to start.
    pub fn claim(cache: &Cache, name: &str) -> Result<Daemon> {
        make_private(&cache.path("guests").join(name))?;
        let daemon = Daemon::open(cache, name)?;
        if daemon.is_running() {
            return Err(bad_input!("a guest named {name} is already up; `peakrig down {name}` ends it"));
        }
        daemon.refuse_foreign_files()?;
        daemon.remove_own_files().map(|()| daemon)
    }

    /// Whether a daemon made this file. The cache may be a folder that the user has files in too.
    fn is_own(&self, file: &fs::DirEntry) -> bool {
        match file.file_name().to_str() {
            Some("ssh" | "control") => file.file_type().is_ok_and(|kind| kind.is_socket()),
            name => name == Some("record.json") && self.record().is_ok(),
        }
    }

    fn refuse_foreign_files(&self) -> Result<()> {
        match fs::read_dir(self.folder.path(""))?.flatten().find(|file| !self.is_own(file)) {
            Some(file) => Err(bad_input!(
                "{} is not a file of the rig's; move it, or give the guest another name",
                self.dir.join(file.file_name()).display()
            )),
            None => Ok(()),
        }
    }

    fn remove_own_files(&self) -> Result<()> {
        for file in fs::read_dir(self.folder.path(""))?.flatten().filter(|file| self.is_own(file)) {
            fs::remove_file(file.path())
                .with_context(|| format!("removing {}", self.dir.join(file.file_name()).display()))?;
        }
        Ok(())
    }

    /// If there is none, this value holds the lock from then on.
    fn is_running(&self) -> bool {
        self.folder.handle.try_lock().is_err()
    }

    fn record(&self) -> Result<DaemonRecord> {
        files::read_json(&self.folder.path("record.json"))
    }

    fn connect(&self, socket: &str) -> Result<UnixStream> {
        let pid = self.record().with_context(|| format!("the guest {} is not ready", self.name))?.pid;
        self.folder.connect(socket, geteuid().as_raw(), pid).map_err(|error| match error.is::<LoginRefusal>() {
            true => error.context(format!("refusing {}", self.dir.join(socket).display())),
            false => error.context(format!("the guest {0} is gone; `peakrig down {0}` clears its record", self.name)),
        })
    }

    pub fn ssh(&self) -> Result<UnixStream> {
        self.connect("ssh")
    }

    /// Serves the guest until it ends or is asked to. `announce` is called once it can be reached.
    pub fn serve(self, mut vm: Vm, spec: &GuestSpec, announce: impl FnOnce() -> Result<()>) -> Result<()> {
        let listen = |name: &str| -> Result<UnixListener> {
            let listener = UnixListener::bind(self.folder.path(name))?;
            fs::set_permissions(self.folder.path(name), Permissions::from_mode(0o600))?;
            Ok(listener)
        };
        let (ssh, control) = (listen("ssh")?, listen("control")?);
        files::write_json(
            &self.folder.path("record.json"),
            &DaemonRecord { pid: std::process::id() as i32, cell: spec.cell.to_string() },
        )?;
        announce()?;
        // Whoever asked for the end waits for this connection to close.
        let mut asker: Option<UnixStream> = None;
        while asker.is_none() && !vm.has_ended() && self.dir.exists() {
            let mut watched = [&ssh, &control].map(|listener| PollFd::new(listener.as_fd(), PollFlags::POLLIN));
            let _ = poll(&mut watched, 250u16);
            if watched[0].any() == Some(true) {
                vm.attach(ssh.accept()?.0)?;
            }
            if watched[1].any() == Some(true) {
                let mut stream = control.accept()?.0;
                stream.set_read_timeout(Some(Duration::from_secs(1)))?;
                asker = stream.read_exact(&mut [0]).is_ok().then_some(stream);
            }
        }
        let synced = if vm.has_ended() { Ok(()) } else { vm.sync_shares(&spec.options) };
        drop(vm);
        self.forget().and(synced)
    }

    /// Removes the daemon's files, and its folder unless that has others.
    pub fn forget(self) -> Result<()> {
        if !self.dir.exists() {
            return Ok(());
        }
        self.remove_own_files()?;
        match fs::remove_dir(&self.dir) {
            Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) => {
                Err(error).with_context(|| format!("removing {}", self.dir.display()))
            }
            _ => Ok(()),
        }
    }

    /// The recorded pid is signalled only if the kernel has just named it as the socket's listener,
    /// and it does not answer.
    pub fn down(self) -> Result<()> {
        if self.is_running() {
            let (pid, mut control) =
                (self.record().context("the guest is still starting")?.pid, self.connect("control")?);
            control.write_all(b"!")?;
            control.set_read_timeout(Some(Duration::from_secs(10)))?;
            if control.read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                kill(Pid::from_raw(pid), Signal::SIGKILL)?;
            }
        } else if self.record().is_err() {
            self.refuse_foreign_files()?;
        }
        self.forget()
    }
}

/// A block for `~/.ssh/config`, or a whole file for `ssh -F`.
pub fn ssh_config(cache: &Cache, name: &str) -> Result<String> {
    let keys = Keys::load(cache)?;
    let program = std::env::current_exe()?.display().to_string();
    let cache_setting = format!("PEAKRIG_CACHE={}", cache.path("").display());
    let path = |path: PathBuf| -> String {
        format!("\"{}\"", path.display().to_string().replace('\\', "\\\\").replace('"', "\\\""))
    };
    let lines = [
        format!("Host {name}"),
        format!("User {}", peakrig_wire::CELL_USER),
        format!("ProxyCommand {}", shell_words::join(["env", &cache_setting, &program, "proxy", name])),
        format!("IdentityFile {}", path(keys.identity_file())),
        "IdentitiesOnly yes".to_owned(),
        format!("UserKnownHostsFile {}", path(keys.known_hosts_file())),
        format!("HostKeyAlias {HOST_ALIAS}"),
        "StrictHostKeyChecking yes".to_owned(),
    ];
    Ok(lines.join("\n  ").replace('%', "%%"))
}
