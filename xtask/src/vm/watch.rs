//! Watches a QEMU's console, its messages and the clock.
//!
//! Whatever goes wrong, the answer is to kill QEMU. That closes its sockets, so every wait of the
//! rig ends at once and none needs a timeout of its own. What was seen here then explains it.

use std::collections::VecDeque;
use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::{lock, output};

const KEPT_CONSOLE: usize = 1 << 20;
const KEPT_TEXT: usize = 16 << 10;
/// How long a dying kernel gets to finish its trace.
const LAST_WORDS: Duration = Duration::from_secs(2);

const FATAL: [&str; 3] = ["Kernel panic", "Oops", "kernel BUG at"];
/// How a boot with too little memory ends.
const TOO_SMALL: [&str; 2] = ["Initramfs unpacking failed", "System is deadlocked on memory"];
/// These start a trace. The kernel may live on after it.
const TRACES: [&str; 5] =
    ["------------[ cut here ]", "WARNING: CPU", "BUG: ", "watchdog: BUG: ", "general protection fault"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// A panic, oops or WARN after the guest was ready.
    KernelFault,
    Timeout,
    Rig,
}

/// A stage that did not end well.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Failure {
    pub trouble: Trouble,
    pub stage: &'static str,
    pub cause: String,
    pub trace: Option<String>,
    pub console: String,
    pub qemu_said: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "in the stage `{}`, {}", self.stage, self.cause)?;
        let console: (&str, String) = match &self.trace {
            Some(trace) => ("the kernel's trace", output::head(trace, 70)),
            None => ("the end of the console", output::tail(&self.console, 20)),
        };
        for (heading, text) in [console, ("QEMU said", output::tail(&self.qemu_said, 30))] {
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
    trace: Option<String>,
    /// The first thing that doomed the guest.
    doom: Option<(Trouble, String)>,
    deadline: Option<(Instant, Duration)>,
    ready: bool,
    awaited: Option<String>,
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

    fn doom(&mut self, trouble: Trouble, cause: String, grace: Duration) {
        if self.doom.is_none() {
            (self.doom, self.deadline) = (Some((trouble, cause)), Some((Instant::now() + grace, grace)));
        }
    }

    fn console_line(&mut self, bytes: &[u8]) {
        self.console.extend(bytes);
        self.console.drain(..self.console.len().saturating_sub(KEPT_CONSOLE));
        let line: String = String::from_utf8_lossy(bytes).replace('\r', "");
        if let Some((_, cause)) = line.split_once(peakrig_wire::FATAL) {
            self.doom(Trouble::Rig, format!("the guest's init gave up: {}", cause.trim()), Duration::ZERO);
        }
        self.awaited.take_if(|mark| line.contains(mark.as_str()));
        // After the time stamp, and after the caller's id where the kernel prints one.
        let message: &str = line
            .split_once("] ")
            .filter(|(stamp, _)| stamp.contains('[') && stamp.ends_with(|c: char| c.is_ascii_digit()))
            .map_or("", |(_, message)| message);
        if !self.ready && TOO_SMALL.iter().any(|sign| message.contains(sign)) {
            let cause: String = format!("the kernel and its root do not fit; raise --memory ({})", message.trim());
            self.doom(Trouble::Rig, cause, Duration::ZERO);
        }
        let fatal: bool = FATAL.iter().any(|start| message.starts_with(start));
        if fatal {
            self.doom(
                if self.ready { Trouble::KernelFault } else { Trouble::Rig },
                format!("the kernel died: {}", message.trim()),
                LAST_WORDS,
            );
        }
        if fatal || TRACES.iter().any(|start| message.starts_with(start)) {
            self.trace.get_or_insert_default();
        }
        if let Some(trace) = self.trace.as_mut().filter(|trace| trace.len() < KEPT_TEXT) {
            *trace += &line;
        }
    }

    fn qemu_line(&mut self, bytes: &[u8]) {
        let line: String = String::from_utf8_lossy(bytes).into_owned();
        // After either, QEMU stays alive for ever with its guest stopped.
        if line.starts_with("KVM internal error") || line.starts_with("KVM: entry failed") {
            self.doom(Trouble::Rig, line.trim().to_owned(), Duration::from_millis(50));
        }
        if self.qemu_said.len() < KEPT_TEXT {
            self.qemu_said += &line;
        }
    }
}

impl Watch {
    fn update<T>(&self, change: impl FnOnce(&mut Seen) -> T) -> T {
        let result: T = change(&mut lock(&self.seen));
        self.changed.notify_all();
        result
    }

    fn follow(&self, stream: impl Read, on_line: fn(&mut Seen, &[u8])) {
        let (mut stream, mut line): (BufReader<_>, Vec<u8>) = (BufReader::new(stream), Vec::new());
        while let Ok(1..) = stream.by_ref().take(4096).read_until(b'\n', &mut line) {
            self.update(|seen| on_line(seen, &line));
            line.clear();
        }
        self.update(|seen| seen.closed_streams += 1);
    }

    pub fn follow_console(&self, console: impl Read) {
        self.follow(console, Seen::console_line);
    }

    pub fn follow_qemu(&self, messages: impl Read) {
        self.follow(messages, Seen::qemu_line);
    }

    /// Kills QEMU when a deadline passes. The caller must not reap it before this returns.
    pub fn enforce_deadlines(&self, qemu: Pid) {
        let mut seen: MutexGuard<'_, Seen> = lock(&self.seen);
        while !seen.has_ended() {
            let left: Duration = seen
                .deadline
                .map_or(Duration::from_secs(3600), |(deadline, _)| deadline.saturating_duration_since(Instant::now()));
            if let Some((_, limit)) = seen.deadline.filter(|_| left.is_zero()) {
                seen.doom(
                    Trouble::Timeout,
                    format!("the time limit of {} ran out", humantime::format_duration(limit)),
                    Duration::ZERO,
                );
                let _ = killpg(qemu, Signal::SIGKILL);
                return;
            }
            seen = self.changed.wait_timeout(seen, left).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    pub fn set_limit(&self, limit: Option<Duration>) {
        self.update(|seen| {
            if seen.doom.is_none() {
                seen.deadline = limit.and_then(|limit| Some((Instant::now().checked_add(limit)?, limit)));
            }
        });
    }

    /// From here on, a fault is the kernel's behaviour and not a failure to boot.
    pub fn set_ready(&self) {
        self.update(|seen| (seen.ready, seen.trace) = (true, None));
    }

    /// Runs `print`, and waits until `mark` has appeared on the console.
    pub fn await_mark(&self, mark: &str, print: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
        self.update(|seen| seen.awaited = Some(mark.to_owned()));
        print()?;
        let seen: MutexGuard<'_, Seen> = self
            .changed
            .wait_while(lock(&self.seen), |seen| seen.awaited.is_some() && !seen.has_ended())
            .unwrap_or_else(PoisonError::into_inner);
        anyhow::ensure!(seen.awaited.is_none(), "the console closed");
        Ok(())
    }

    /// Whether QEMU has ended by `patience` from now, or by the end of a doomed guest's last words.
    pub fn ends_within(&self, patience: Duration) -> bool {
        let seen: MutexGuard<'_, Seen> = lock(&self.seen);
        let patience: Duration = if seen.doom.is_some() { patience + LAST_WORDS } else { patience };
        self.changed
            .wait_timeout_while(seen, patience, |seen| !seen.has_ended())
            .unwrap_or_else(PoisonError::into_inner)
            .0
            .has_ended()
    }

    pub fn has_trace(&self) -> bool {
        lock(&self.seen).trace.is_some()
    }

    pub fn console(&self) -> String {
        String::from_utf8_lossy(lock(&self.seen).console.make_contiguous()).replace('\r', "")
    }

    /// Explains a stage's end. `symptom` serves if nothing better was seen.
    pub fn failure(&self, stage: &'static str, symptom: String) -> Failure {
        let console: String = self.console();
        let seen: MutexGuard<'_, Seen> = lock(&self.seen);
        let (trouble, cause): (Trouble, String) = seen.doom.clone().unwrap_or((Trouble::Rig, symptom));
        let trouble: Trouble =
            if seen.ready && seen.trace.is_some() && trouble == Trouble::Rig { Trouble::KernelFault } else { trouble };
        Failure { trouble, stage, cause, trace: seen.trace.clone(), console, qemu_said: seen.qemu_said.clone() }
    }
}
