//! When a server may be asked next. All threads share this, so one refusal holds them all back.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use humantime::format_duration;

use peakrig_base::pool::lock;
use peakrig_base::progress;

const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
/// Between the starts of two requests to a server that limits its rate: at first, and at most.
const GAPS: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(1));

/// Waiting longer might have helped.
#[derive(Debug, thiserror::Error)]
#[error("{0}; --patience allows a longer wait")]
pub struct OutOfPatience(pub String);

/// The pause after so many failures in a row.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(125 << failures.min(16)).min(LONGEST_BACKOFF)
}

pub struct ServerPace {
    name: String,
    turn: Mutex<()>,
    state: Mutex<State>,
}

struct State {
    /// Zero for a server that has not shown a limit.
    gap: Duration,
    next: Instant,
    has_answered: bool,
    busy: Option<BusyPeriod>,
}

/// Refusals with no success between them.
struct BusyPeriod {
    since: Instant,
    until: Instant,
    refusals: u32,
    reason: String,
}

impl ServerPace {
    /// `limited` says that the server is known to limit its clients.
    pub fn of(name: String, limited: bool) -> Arc<ServerPace> {
        static SERVERS: Mutex<BTreeMap<(String, bool), Arc<ServerPace>>> = Mutex::new(BTreeMap::new());
        let gap = if limited { GAPS.0 } else { Duration::ZERO };
        let state = Mutex::new(State { gap, next: Instant::now(), has_answered: false, busy: None });
        let key = (name.clone(), limited);
        lock(&SERVERS).entry(key).or_insert_with(|| Arc::new(ServerPace { name, turn: Mutex::new(()), state })).clone()
    }

    /// A server with a limit serves one download at a time, for as long as this is held.
    pub fn turn(&self) -> Option<MutexGuard<'_, ()>> {
        let limited = !lock(&self.state).gap.is_zero();
        limited.then(|| lock(&self.turn))
    }

    /// Sleeps until a request may start. Fails at once if the server would by then have been busy for too long.
    pub fn wait(&self, patience: Duration) -> Result<(), OutOfPatience> {
        loop {
            let (mut state, now) = (lock(&self.state), Instant::now());
            // A period that nobody has put to the test for a while says nothing about the present.
            state.busy.take_if(|period| now > period.until + LONGEST_BACKOFF);
            let mut start = state.next;
            if let Some(period) = state.busy.as_ref().filter(|period| now < period.until) {
                let left = format_duration(Duration::from_secs((period.until - now).as_secs_f64().round() as u64));
                if period.until - period.since > patience {
                    return Err(OutOfPatience(format!("{}, and the next try is not due for {left}", period.reason)));
                }
                if period.until - now > Duration::from_millis(750) {
                    progress::note(format!("{} is busy ({}); trying again in {left}", self.name, period.reason));
                }
                start = start.max(period.until);
            }
            if now >= start {
                state.next = now + state.gap;
                return Ok(());
            }
            drop(state);
            std::thread::sleep(start - now);
        }
    }

    pub fn has_answered(&self) -> bool {
        lock(&self.state).has_answered
    }

    pub fn answered(&self) {
        let mut state = lock(&self.state);
        state.has_answered = true;
        // An answer to an earlier request does not cut short a pause that the server has asked for since.
        state.busy.take_if(|period| Instant::now() >= period.until);
    }

    /// Leaves more room between requests from now on.
    pub fn slow_down(&self) {
        let mut state = lock(&self.state);
        state.gap = (state.gap * 3 / 2).clamp(GAPS.0, GAPS.1);
    }

    /// Starts a pause: as long as the server `asked` for, and longer with each refusal in a row.
    pub fn refused(&self, reason: String, asked: Option<Duration>) {
        let (mut state, now) = (lock(&self.state), Instant::now());
        state.has_answered = true;
        let period =
            state.busy.get_or_insert(BusyPeriod { since: now, until: now, refusals: 0, reason: String::new() });
        // Requests that were under way together count once.
        period.refusals += u32::from(now >= period.until);
        period.until = period.until.max(now + backoff(period.refusals + 1).max(asked.unwrap_or_default()));
        period.reason = reason;
    }
}
