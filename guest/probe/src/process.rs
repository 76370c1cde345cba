//! Child processes, none of which is waited for without a deadline.

use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::panic::AssertUnwindSafe;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};

/// For a child that has next to nothing to do.
const LIMIT: Duration = Duration::from_secs(10);

/// A copy of the probe, which is killed when this is dropped.
pub struct Fork {
    /// Until it has been reaped.
    pid: Option<Pid>,
    pub line: UnixStream,
}

impl Fork {
    /// `body` gets the other end of the line, and gives the exit status.
    pub fn start(body: impl FnOnce(&UnixStream) -> i32) -> io::Result<Fork> {
        let (ours, theirs) = UnixStream::pair()?;
        // SAFETY: the probe has one thread, so the child may do whatever the parent may.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => Ok(Fork { pid: Some(child), line: ours }),
            ForkResult::Child => {
                drop(ours);
                let status = std::panic::catch_unwind(AssertUnwindSafe(|| body(&theirs))).unwrap_or(Errno::EIO as i32);
                // SAFETY: `_exit` has no preconditions. It skips the drops, which belong to the parent.
                unsafe { nix::libc::_exit(status) }
            }
        }
    }

    fn wait(&mut self) -> io::Result<WaitStatus> {
        read_until_closed(&self.line)?;
        Ok(waitpid(self.pid.take().ok_or(Errno::ECHILD)?, None)?)
    }
}

impl Drop for Fork {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            let _ = kill(pid, Signal::SIGKILL);
            let _ = self.wait();
        }
    }
}

/// A process closes its end of the line as one of the last things that it does.
fn read_until_closed(mut line: &UnixStream) -> io::Result<Vec<u8>> {
    line.set_read_timeout(Some(LIMIT))?;
    let mut bytes = Vec::new();
    match line.read_to_end(&mut bytes) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Errno::ETIMEDOUT.into()),
        _ => Ok(bytes),
    }
}

/// Runs `action` in a child process, and gives its errno: EINTR if it was killed, and ETIMEDOUT if it did not end.
pub fn in_a_fork(action: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let errno = |error: io::Error| error.raw_os_error().unwrap_or(Errno::EIO as i32);
    match Fork::start(|_| action().map_or_else(errno, |()| 0))?.wait()? {
        WaitStatus::Exited(_, 0) => Ok(()),
        WaitStatus::Exited(_, errno) => Err(io::Error::from_raw_os_error(errno)),
        _ => Err(Errno::EINTR.into()),
    }
}

/// What a program prints on both streams. If it fails, that is the error.
pub fn output(mut command: Command) -> io::Result<String> {
    let (ours, theirs) = UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs);
    let mut child = command.stdin(Stdio::null()).stdout(theirs.try_clone()?).stderr(theirs).spawn()?;
    drop(command);
    let bytes = read_until_closed(&ours).inspect_err(|_| drop(child.kill()));
    let status = child.wait()?;
    let text = String::from_utf8_lossy(&bytes?).trim_end().to_owned();
    if status.success() { Ok(text) } else { Err(io::Error::other(text)) }
}
