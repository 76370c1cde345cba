//! Watches a QEMU's console, its messages and the clock.
//!
//! Whatever goes wrong, the answer is to kill QEMU. That closes its sockets, so every wait of the
//! rig ends at once and none needs a timeout of its own. What was seen here then explains it.
//!
//! Only a command that runs out of time is spared that: its connection is cut, and the guest then
//! has to show that it still answers.

use std::collections::VecDeque;
use std::fmt;
use std::io::{BufReader, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use super::starvation::{self, Starvation};
use peakrig_base::pool::lock;
use peakrig_base::text;
use peakrig_model::error::ErrorKind;
use peakrig_model::fault::{self, Fault};

const KEPT_CONSOLE: usize = 1 << 20;
const KEPT_TEXT: usize = 16 << 10;
/// How long a dying kernel gets to finish its trace.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// How long the init gets to refute a console line that says that the kernel is dying.
const TO_REFUTE: Duration = Duration::from_secs(20);
/// How long the rig gets to notice that an overdue command's connection was cut.
const TO_NOTICE: Duration = Duration::from_secs(30);

/// How often a deadline is looked at. Waking later than twice this means that the host was suspended.
const TICK: Duration = Duration::from_millis(200);

/// How a boot with too little memory ends.
const TOO_SMALL: [&str; 2] = ["Initramfs unpacking failed", "System is deadlocked on memory"];

pub const STARVED: &str = "the host gave QEMU next to no CPU time for several seconds";

/// A stage that did not end well.
#[derive(Clone, Debug, thiserror::Error)]
pub struct StageError {
    pub kind: ErrorKind,
    pub stage: &'static str,
    pub cause: String,
    /// Those on the console, unless the rig knows of a cause that is not the kernel's.
    pub faults: Vec<Fault>,
    pub console: String,
    pub qemu_said: String,
}

impl fmt::Display for StageError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "in the stage `{}`, {}", self.stage, self.cause)?;
        let console = match self.faults.last() {
            Some(fault) => ("the kernel's trace", text::head(&fault.trace, 70)),
            None => ("the end of the console", text::tail(&self.console, 20)),
        };
        for (heading, text) in [console, ("QEMU said", text::tail(&self.qemu_said, 30))] {
            if !text.trim().is_empty() {
                write!(formatter, "\n--- {heading} ---\n{text}")?;
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Seen {
    console: VecDeque<u8>,
    qemu_said: String,
    /// The first thing that doomed the guest.
    doom: Option<(ErrorKind, String)>,
    deadline: Option<(Instant, Duration)>,
    /// What to cut at the deadline, in place of killing QEMU.
    connection: Option<UnixStream>,
    /// Whether that has happened in this stage.
    overdue: bool,
    was_stopped: bool,
    /// Whether the host has ever kept QEMU off its CPUs for seconds.
    was_starved: bool,
    /// A console line that says that the kernel is dying or has halted, and when it will be believed. Any
    /// program in the guest could have written it.
    suspicion: Option<(Instant, String)>,
    ping: Option<Arc<dyn Fn() + Send + Sync>>,
    /// Saves the guest's memory, if that is wanted.
    dump: Option<Arc<dyn Fn() + Send + Sync>>,
    /// Bytes on the console since the guest was ready; `None` until it is.
    since_ready: Option<usize>,
    closed_streams: usize,
}

#[derive(Default)]
pub struct Watch {
    seen: Mutex<Seen>,
    changed: Condvar,
}

impl Seen {
    fn has_ended(&self) -> bool {
        self.closed_streams == 2
    }

    fn is_the_hosts(&self, fault: &Fault) -> bool {
        self.was_starved && fault.kind.is_stall()
    }

    fn doom(&mut self, kind: ErrorKind, cause: String, grace: Duration) {
        if self.doom.is_none() {
            (self.doom, self.deadline) = (Some((kind, cause)), Some((Instant::now() + grace, grace)));
        }
    }

    fn console_line(&mut self, bytes: &[u8]) {
        self.console.extend(bytes);
        self.console.drain(..self.console.len().saturating_sub(KEPT_CONSOLE));
        let line = String::from_utf8_lossy(bytes).replace('\r', "");
        tracing::debug!("console: {}", text::plain(line.trim_end()));
        if let Some((_, cause)) = line.split_once(peakrig_wire::FATAL) {
            self.doom(ErrorKind::Rig, format!("the guest's init gave up: {}", cause.trim()), Duration::ZERO);
        }
        let message = fault::console_message(line.trim_end());
        let death = || format!("the kernel died: {}", message.trim());
        match &mut self.since_ready {
            None if TOO_SMALL.iter().any(|sign| message.contains(sign)) => {
                let cause = format!("the kernel and its root do not fit; raise --memory ({})", message.trim());
                self.doom(ErrorKind::Rig, cause, Duration::ZERO);
            }
            None if fault::is_fatal(message) => self.doom(ErrorKind::KernelFault, death(), LAST_WORDS),
            None => {}
            Some(count) => {
                *count += bytes.len();
                // QEMU has no event for a halt.
                let has_halted = message.starts_with("reboot: ") && message.contains("System halted");
                if self.suspicion.is_none() && (has_halted || fault::is_fatal(message)) {
                    let (grace, cause) =
                        if has_halted { (LAST_WORDS, "the guest halted".to_owned()) } else { (TO_REFUTE, death()) };
                    self.suspicion = Some((Instant::now() + grace, cause));
                    // Writing to the port of a dead guest can block.
                    self.ping.clone().map(|ping| std::thread::spawn(move || ping()));
                }
            }
        }
    }

    /// The faults on the console since the guest was ready, or until then those of its boot.
    fn last_words(&mut self) -> Vec<Fault> {
        let start = self.since_ready.map_or(0, |count| self.console.len().saturating_sub(count));
        let console = String::from_utf8_lossy(&self.console.make_contiguous()[start..]);
        fault::find(console.lines().map(fault::console_message))
    }

    /// Deals with what has come due, and says how long nothing else will. `None` asks for QEMU's end.
    fn tick(&mut self) -> Option<Duration> {
        let now = Instant::now();
        if let Some((_, cause)) = self.suspicion.clone().filter(|(due, _)| *due <= now) {
            self.doom(ErrorKind::KernelFault, cause, Duration::ZERO);
            return None;
        }
        if let Some((_, limit)) = self.deadline.filter(|(due, _)| *due <= now) {
            let Some(connection) = self.connection.take().filter(|_| self.doom.is_none()) else {
                self.doom(ErrorKind::TimedOut, ran_out(limit), Duration::ZERO);
                return None;
            };
            let _ = connection.shutdown(Shutdown::Both);
            (self.overdue, self.deadline) = (true, Some((now + TO_NOTICE, limit)));
        }
        let times = self.deadline.iter().map(|(due, _)| due).chain(self.suspicion.iter().map(|(due, _)| due));
        Some(times.min().map_or(starvation::INTERVAL, |due| due.saturating_duration_since(now).min(TICK)))
    }

    /// Time in which the rig itself did not run counts against nothing.
    fn postpone(&mut self, pause: Duration) {
        let times = self.deadline.iter_mut().map(|(due, _)| due).chain(self.suspicion.iter_mut().map(|(due, _)| due));
        times.for_each(|due| *due = due.checked_add(pause).unwrap_or(*due));
    }

    fn qemu_line(&mut self, bytes: &[u8]) {
        let line = String::from_utf8_lossy(bytes).into_owned();
        // After either, QEMU stays alive for ever with its guest stopped.
        if line.starts_with("KVM internal error") || line.starts_with("KVM: entry failed") {
            self.doom(ErrorKind::Rig, line.trim().to_owned(), Duration::from_millis(50));
        }
        if self.qemu_said.len() < KEPT_TEXT {
            self.qemu_said += &line;
        }
    }
}

impl Watch {
    fn update<T>(&self, change: impl FnOnce(&mut Seen) -> T) -> T {
        let result = change(&mut lock(&self.seen));
        self.changed.notify_all();
        result
    }

    fn follow(&self, stream: impl Read, on_line: fn(&mut Seen, &[u8])) {
        let mut line = Vec::new();
        for byte in BufReader::new(stream).bytes().map_while(Result::ok) {
            line.push(byte);
            // A prompt has no end of line.
            if byte == b'\n' || line.len() == 4096 || line.ends_with(b" login: ") {
                self.update(|seen| on_line(seen, &line));
                line.clear();
            }
        }
        self.update(|seen| {
            on_line(seen, &line);
            seen.closed_streams += 1;
        });
    }

    pub fn follow_console(&self, console: impl Read) {
        self.follow(console, Seen::console_line);
    }

    pub fn follow_qemu(&self, messages: impl Read) {
        self.follow(messages, Seen::qemu_line);
    }

    /// Kills QEMU when a deadline passes. The caller must not reap it before this returns.
    pub fn enforce_deadlines(&self, qemu: Pid) {
        let (mut seen, mut starvation) = (lock(&self.seen), Starvation::new());
        while !seen.has_ended() {
            let Some(left) = seen.tick() else {
                let is_guests =
                    seen.doom.as_ref().is_some_and(|(kind, _)| *kind != ErrorKind::Rig) && !seen.was_stopped;
                drop(seen);
                if is_guests {
                    self.dump();
                }
                let _ = killpg(qemu, Signal::SIGKILL);
                return;
            };
            let asleep = Instant::now();
            seen = self.changed.wait_timeout(seen, left).unwrap_or_else(PoisonError::into_inner).0;
            let slept = asleep.elapsed();
            let state = waitid(Id::Pid(qemu), WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT);
            let (has_overslept, is_stopped) = (slept > left + TICK, matches!(state, Ok(WaitStatus::Stopped(..))));
            if has_overslept {
                seen.postpone(slept);
            } else {
                seen.was_stopped |= is_stopped;
            }
            seen.was_starved |= starvation.look(qemu, if has_overslept || is_stopped { slept } else { Duration::ZERO });
        }
    }

    /// Starts a stage. If it has a `connection`, the limit ends only that.
    pub fn begin(&self, limit: Option<Duration>, connection: Option<UnixStream>) {
        self.update(|seen| (seen.connection, seen.was_stopped) = (connection, false));
        self.set_limit(limit);
    }

    /// Gives the present stage this long from now.
    pub fn set_limit(&self, limit: Option<Duration>) {
        self.update(|seen| {
            if seen.doom.is_none() {
                seen.deadline = limit.and_then(|limit| Some((Instant::now().checked_add(limit)?, limit)));
            }
        });
    }

    /// Whether QEMU was stopped by a signal in this stage, so that the guest did not have all its time.
    pub fn was_stopped(&self) -> bool {
        lock(&self.seen).was_stopped
    }

    /// Whether the fault may be the host's doing, and so says nothing about the kernel.
    pub fn is_the_hosts(&self, fault: &Fault) -> bool {
        lock(&self.seen).is_the_hosts(fault)
    }

    /// Ends a stage, and says whether its connection was cut.
    pub fn end(&self) -> bool {
        self.begin(None, None);
        self.update(|seen| std::mem::take(&mut seen.overdue))
    }

    /// From here on, a program can write to the console too, so its lines alone prove nothing.
    pub fn set_ready(&self) {
        self.update(|seen| seen.since_ready = Some(0));
    }

    /// `ping` asks the init for a sign of life, which is to arrive at [`Self::set_alive`].
    pub fn set_ping(&self, ping: impl Fn() + Send + Sync + 'static) {
        self.update(|seen| seen.ping = Some(Arc::new(ping)));
    }

    pub fn set_dump(&self, dump: impl Fn() + Send + Sync + 'static) {
        self.update(|seen| seen.dump = Some(Arc::new(dump)));
    }

    /// Saves the guest's memory, if that is wanted.
    pub fn dump(&self) {
        let dump = lock(&self.seen).dump.clone();
        dump.inspect(|dump| dump());
    }

    /// Whether the console says that the kernel is dying.
    pub fn is_dying(&self) -> bool {
        let seen = lock(&self.seen);
        seen.suspicion.is_some() || matches!(seen.doom, Some((ErrorKind::KernelFault, _)))
    }

    pub fn set_alive(&self) {
        self.update(|seen| seen.suspicion = None);
    }

    /// Whether QEMU has ended by `patience` from now, or by the end of a doomed guest's last words.
    pub fn ends_within(&self, patience: Duration) -> bool {
        let seen = lock(&self.seen);
        let patience = if seen.doom.is_some() { patience + LAST_WORDS } else { patience };
        self.changed
            .wait_timeout_while(seen, patience, |seen| !seen.has_ended())
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .has_ended()
    }

    /// The faults on the console since the guest was ready.
    pub fn last_words(&self) -> Vec<Fault> {
        let mut seen = lock(&self.seen);
        if seen.since_ready.is_some() { seen.last_words() } else { Vec::new() }
    }

    pub fn console(&self) -> String {
        String::from_utf8_lossy(lock(&self.seen).console.make_contiguous()).replace('\r', "")
    }

    /// Explains a stage's end. `symptom` serves if nothing better was seen.
    pub fn failure(&self, stage: &'static str, symptom: String) -> StageError {
        let console = self.console();
        let mut seen = lock(&self.seen);
        let death = seen.suspicion.clone().map(|(_, cause)| (ErrorKind::KernelFault, cause));
        let (kind, mut cause) = death.or(seen.doom.clone()).unwrap_or((ErrorKind::Rig, symptom));
        if seen.was_starved {
            cause += &format!("; {STARVED}");
        }
        // The kernel panics when its init gives up, or its root does not fit.
        let is_rigs = seen.doom.as_ref().is_some_and(|(kind, _)| *kind == ErrorKind::Rig);
        let mut faults = if is_rigs { Vec::new() } else { seen.last_words() };
        faults.retain(|fault| !seen.is_the_hosts(fault));
        StageError { kind, stage, cause, faults, console, qemu_said: seen.qemu_said.clone() }
    }
}

pub fn ran_out(limit: Duration) -> String {
    format!("the time limit of {} ran out", humantime::format_duration(limit))
}
