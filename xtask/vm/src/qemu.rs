//! A QEMU process. It is reached through inherited descriptors only, so it leaves no files behind.

use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use nix::unistd::Pid;

use super::process::BoundChild;
use super::watch::{StageError, Watch};
use peakrig_base::files;
use peakrig_model::spec::Bare;

/// A QEMU command being put together.
pub struct Launch {
    pub command: Command,
    inherited: Vec<OwnedFd>,
}

impl Launch {
    pub fn new(command: Command) -> Launch {
        Launch { command, inherited: Vec::new() }
    }

    /// Gives QEMU a descriptor, under the number that is returned.
    pub fn inherit(&mut self, fd: impl Into<OwnedFd>) -> RawFd {
        self.inherited.push_mut(fd.into()).as_raw_fd()
    }

    /// Gives QEMU a file, under the path that is returned.
    pub fn inherit_file(&mut self, file: impl Into<OwnedFd>) -> String {
        files::inherited_path(&self.inherit(file))
    }

    pub fn chardev(&mut self, id: &str, socket: UnixStream) {
        let fd = self.inherit(socket);
        self.command.args(["-chardev", &format!("socket,id={id},fd={fd}")]);
    }

    /// A chardev, and the rig's end of it.
    pub fn socket(&mut self, id: &str) -> Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        self.chardev(id, theirs);
        Ok(ours)
    }

    /// Gives the guest its memory: a file, and whether writes reach it, or else QEMU's own.
    pub fn back_memory(&mut self, bare: &Bare, file: Option<(File, bool)>) {
        let file = file.map(|(file, shared)| (self.inherit_file(file), if shared { "on" } else { "off" }));
        let nodes = u64::from(bare.nodes);
        let start = |node: u64| ((bare.memory >> 20) * node / nodes) << 20;
        for node in 0..nodes {
            let kind = match &file {
                None => "ram".to_owned(),
                Some((path, share)) if node == 0 => format!("file,mem-path={path},share={share}"),
                // A QEMU before 8.1 knows no offset.
                Some((path, share)) => format!("file,mem-path={path},share={share},offset={}", start(node)),
            };
            let size = start(node + 1) - start(node);
            self.command.args(["-object", &format!("memory-backend-{kind},id=ram{node},size={size}")]);
        }
    }

    pub fn spawn(mut self) -> Result<Qemu> {
        let console = self.socket("console")?;
        let (messages, message_pipe) = std::io::pipe()?;
        self.command.stdin(Stdio::null()).stdout(message_pipe.try_clone()?).stderr(message_pipe);
        let process = BoundChild::spawn(self.command, self.inherited)?;
        let (watch, pid): (Arc<Watch>, Pid) = (Arc::default(), Pid::from_raw(process.0.id() as i32));
        let [for_console, for_messages, for_clock]: [Arc<Watch>; 3] = std::array::from_fn(|_| watch.clone());
        std::thread::spawn(move || for_console.follow_console(console));
        std::thread::spawn(move || for_messages.follow_qemu(messages));
        Ok(Qemu { process, watch, clock: Some(std::thread::spawn(move || for_clock.enforce_deadlines(pid))) })
    }
}

pub struct Qemu {
    process: BoundChild,
    pub watch: Arc<Watch>,
    clock: Option<JoinHandle<()>>,
}

impl Qemu {
    /// Ends QEMU, and explains why a stage gave `error`.
    pub fn explain(&mut self, stage: &'static str, error: &anyhow::Error) -> StageError {
        let ended_by_itself = self.watch.ends_within(Duration::from_millis(300));
        self.stop();
        let symptom = match self.process.0.wait() {
            Ok(status) if ended_by_itself && status.success() => "the guest reset or powered off".to_owned(),
            Ok(status) if ended_by_itself => format!("QEMU ended ({status})"),
            _ => format!("{error:#}"),
        };
        self.watch.failure(stage, symptom)
    }

    pub fn stop(&mut self) {
        if let Some(clock) = self.clock.take() {
            // The whole group, since `--qemu` may name a script that starts QEMU.
            let _ =
                nix::sys::signal::killpg(Pid::from_raw(self.process.0.id() as i32), nix::sys::signal::Signal::SIGKILL);
            let _ = clock.join();
        }
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        self.stop();
    }
}
