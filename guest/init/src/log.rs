//! Sends the kernel's log to the rig, as records, whatever the console shows.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use peakrig_wire::Event;
use peakrig_wire::mux::Mux;

use crate::system;

const LONGEST_RECORD: usize = 8192;
const BATCH: usize = 64 << 10;
/// More than the kernel's buffer holds. A writer that never stops must not keep the reader for ever.
const MOST_BATCHES: usize = 512;

pub struct Log {
    kmsg: File,
    mux: Mux,
    /// Keeps the records in order between the two threads that send them.
    turn: Mutex<()>,
    followed: OnceLock<()>,
}

pub fn send(mux: &Mux, event: &Event) -> std::io::Result<()> {
    mux.send_message(&serde_json::to_vec(event)?)
}

/// kmemleak reports an object once it is five seconds old, and two scans have found it unchanged.
pub fn leaks() -> Result<String> {
    const KMEMLEAK: &str = "/sys/kernel/debug/kmemleak";
    system::write(KMEMLEAK, "scan")?;
    std::thread::sleep(std::time::Duration::from_millis(5100));
    system::write(KMEMLEAK, "scan")?;
    let found = String::from_utf8_lossy(&std::fs::read(KMEMLEAK)?).into_owned();
    system::write(KMEMLEAK, "clear").map(|()| found)
}

impl Log {
    pub fn open(mux: Mux) -> Result<Arc<Log>> {
        let kmsg = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg").context(
            "opening /dev/kmsg, where kernel faults are looked for; it needs CONFIG_PRINTK, and no printk.devkmsg=off",
        )?;
        let log = Arc::new(Log { kmsg, mux, turn: Mutex::new(()), followed: OnceLock::new() });
        // Started before the guest is saved, so that no restored copy pays for it.
        let shared = log.clone();
        std::thread::spawn(move || shared.follower());
        Ok(log)
    }

    /// From now on sends each record as it comes, so that none is overwritten or dies with the guest.
    pub fn follow(&self) {
        self.followed.get_or_init(|| ());
    }

    fn follower(&self) -> Result<()> {
        // SAFETY: the call takes only numbers. On Linux it applies to this thread alone.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, -20) };
        self.followed.wait();
        loop {
            let _ = poll(&mut [PollFd::new(self.kmsg.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE);
            self.send_records()?;
        }
    }

    /// The flags are read first, so the records that go with them are among those sent.
    pub fn send_all(&self) -> Result<()> {
        let taint = system::read("/proc/sys/kernel/tainted").ok().and_then(|flags| flags.trim().parse().ok());
        self.send_records()?;
        Ok(taint.into_iter().try_for_each(|flags| send(&self.mux, &Event::Taint(flags)))?)
    }

    fn send_records(&self) -> Result<()> {
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        let mut record = [0; LONGEST_RECORD];
        for _ in 0..MOST_BATCHES {
            let mut batch = Vec::new();
            while batch.len() < BATCH {
                match (&self.kmsg).read(&mut record) {
                    Ok(length) => batch.extend(&record[..length]),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    // Records were overwritten, which the rig sees from their numbers.
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                    Err(error) => return Err(error).context("reading /dev/kmsg"),
                }
            }
            if batch.is_empty() {
                break;
            }
            send(&self.mux, &Event::Log(String::from_utf8_lossy(&batch).into_owned()))?;
        }
        Ok(())
    }
}
