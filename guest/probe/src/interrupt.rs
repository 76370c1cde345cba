//! Turns a signal into an error, so that everything is undone before the signal takes effect.

use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nix::sys::signal::{self, SaFlags, SigAction, SigHandler, SigSet, Signal};

static RECEIVED: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(number: i32) {
    RECEIVED.store(number, Ordering::Relaxed);
}

fn handle(signal: Signal, handler: SigHandler) -> nix::Result<SigAction> {
    // SAFETY: the only handler that is ever installed stores to an atomic.
    unsafe { signal::sigaction(signal, &SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty())) }
}

pub fn watch() -> Result<()> {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT] {
        handle(signal, SigHandler::Handler(note))?;
    }
    // If it is inherited as ignored, no child can be waited for.
    handle(Signal::SIGCHLD, SigHandler::SigDfl)?;
    Ok(())
}

pub fn check() -> Result<()> {
    ensure!(RECEIVED.load(Ordering::Relaxed) == 0, "interrupted");
    Ok(())
}

/// Dies of the signal that arrived, if one did.
pub fn deliver() {
    if let Ok(signal) = Signal::try_from(RECEIVED.load(Ordering::Relaxed)) {
        let _ = handle(signal, SigHandler::SigDfl).and_then(|_| signal::raise(signal));
    }
}

/// Waits for a condition, and says whether it came within the limit.
pub fn wait_for(limit: Duration, mut condition: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !condition()? {
        if start.elapsed() > limit {
            return Ok(false);
        }
        std::thread::sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
    Ok(true)
}
