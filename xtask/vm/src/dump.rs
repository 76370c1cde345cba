//! Saves the memory of a guest that has panicked or hangs, as the ELF core file that drgn and `crash` read.
//!
//! It has a QMP connection of its own, since the rig may be waiting on the other.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

use anyhow::{Context, Result};
use qapi::qmp::{self, RunState};

use super::hardware::Hardware;
use super::monitor::Monitor;
use super::qemu::Launch;
use super::watch::Watch;
use peakrig_base::progress;

/// How often QEMU is asked whether the guest has stopped.
const POLL: Duration = Duration::from_millis(100);
/// How long a dump may keep a QEMU alive that is to be killed.
const LIMIT: Duration = Duration::from_secs(600);

pub struct Dump {
    socket: UnixStream,
    path: PathBuf,
    /// A run tells of the dump in its results, and moves it first.
    is_announced: bool,
    lacks_vmcoreinfo: bool,
}

impl Dump {
    pub fn prepare(launch: &mut Launch, path: &Path, hardware: &Hardware, is_announced: bool) -> Result<Dump> {
        let socket = launch.socket("dump")?;
        launch.command.args(["-no-shutdown", "-mon", "chardev=dump,mode=control"]);
        let lacks_vmcoreinfo =
            hardware.kernel.config().is_some_and(|config| !config.contains("\nCONFIG_FW_CFG_SYSFS="));
        Ok(Dump { socket, path: std::path::absolute(path)?, is_announced, lacks_vmcoreinfo })
    }

    pub fn arm(self, watch: &Arc<Watch>) {
        let (sender, requests) = channel();
        watch.set_dump(move || {
            // Its end is the answer.
            let (done, wait) = channel();
            drop(sender.send(done));
            let _ = wait.recv_timeout(LIMIT);
        });
        let watch = watch.clone();
        std::thread::spawn(move || self.serve(&requests, &watch));
    }

    /// Ends with QEMU.
    fn serve(&self, requests: &Receiver<Sender<()>>, watch: &Watch) -> Result<()> {
        let mut monitor = Monitor::open(self.socket.try_clone()?)?;
        loop {
            let has_stopped = monitor.call(qmp::query_status {})?.status == RunState::shutdown;
            // Meanwhile the last lines of the console arrive.
            let request = requests.recv_timeout(POLL);
            if !matches!(request, Err(RecvTimeoutError::Timeout)) || has_stopped && watch.is_dying() {
                self.save(&mut monitor).unwrap_or_else(|error| progress::note(format!("no dump was saved: {error:#}")));
            }
            if has_stopped {
                return monitor.call(qmp::quit {}).map(drop);
            }
        }
    }

    fn save(&self, monitor: &mut Monitor) -> Result<()> {
        let (dir, shown) = (self.path.parent().context("it has no folder")?, self.path.display());
        std::fs::create_dir_all(dir).with_context(|| format!("making {}", dir.display()))?;
        let file = tempfile::NamedTempFile::new_in(dir).with_context(|| format!("writing {shown}"))?;
        let protocol = format!("file:{}", file.path().display());
        let (detach, begin, length, format) = Default::default();
        monitor.call(qmp::dump_guest_memory { paging: false, protocol, detach, begin, length, format })?;
        file.persist(&self.path).with_context(|| format!("writing {shown}"))?;
        if self.is_announced {
            progress::note(format!(
                "the guest's memory is in {shown}; open it with `drgn -c` or `crash`, and the vmlinux"
            ));
        }
        if self.lacks_vmcoreinfo {
            progress::note("drgn cannot open this dump: the kernel lacks CONFIG_FW_CFG_SYSFS");
        }
        Ok(())
    }
}
