//! The SSH servers: one dropbear for each connection, on a socket pair.

use std::io::{self, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use crate::image::IS_IMAGE;

/// A dropbear that waits for its host key. It seeds its random generator only once it has the key,
/// so the copies of a saved one share no secret of a connection.
struct WaitingServer {
    socket: UnixStream,
    key: PipeWriter,
}

#[derive(Default)]
pub struct Servers {
    pub host_key: Vec<u8>,
    standby: Option<WaitingServer>,
    processes: Vec<Child>,
}

impl Servers {
    /// Starts the next connection's server ahead of time.
    pub fn stand_by(&mut self) -> io::Result<()> {
        self.standby = Some(self.start()?);
        Ok(())
    }

    pub fn connect(&mut self) -> io::Result<UnixStream> {
        let mut server = self.standby.take().map_or_else(|| self.start(), Ok)?;
        server.key.write_all(&self.host_key)?;
        Ok(server.socket)
    }

    fn start(&mut self) -> io::Result<WaitingServer> {
        self.processes.retain_mut(|process| matches!(process.try_wait(), Ok(None)));
        let (socket, theirs) = UnixStream::pair()?;
        let (key_source, key) = io::pipe()?;
        // With -i, dropbear talks on descriptor 0 alone, which leaves descriptor 1 for the key.
        let mut command = Command::new("/usr/sbin/dropbear");
        if *IS_IMAGE {
            // SAFETY: the closure makes one system call, and neither allocates nor locks.
            unsafe { command.pre_exec(|| Ok(nix::unistd::chroot(peakrig_wire::OWN_ROOT)?)) };
        }
        let process = command
            .args(["-i", "-r", "/proc/self/fd/1", "-s", "-m", "-W", "1048576", "-z"])
            .stdin(OwnedFd::from(theirs))
            .stdout(key_source)
            .stderr(Stdio::null())
            .spawn()?;
        self.processes.push(process);
        Ok(WaitingServer { socket, key })
    }
}
