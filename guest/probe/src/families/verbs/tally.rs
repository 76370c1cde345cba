//! Verbs that compare how fast two counters grow.

use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use super::{Actor, Failure, Reply, Verb, amount, done, files};

pub const VERBS: &[Verb] = &[
    Verb::new("tally", 2..=4, tally),
    Verb::new("ratio", 3..=3, ratio),
    Verb::new("last-tick", 0..=0, |_, _| Ok(microseconds(ClockId::CLOCK_MONOTONIC_COARSE)?.to_string())),
];

#[derive(Clone)]
struct Tally {
    /// `clock`, `task PID`, `FILE KEY`, or an io.stat with a device and a key.
    counter: Vec<String>,
    start: u64,
}

fn microseconds(clock: ClockId) -> Result<u64, Failure> {
    Ok(Duration::from(clock_gettime(clock)?).as_micros() as u64)
}

fn present(actor: &mut Actor, counter: &[String]) -> Result<u64, Failure> {
    match counter {
        [name] if name == "clock" => microseconds(ClockId::CLOCK_MONOTONIC),
        [name, task] if name == "task" => super::cpu::cpu_time(task),
        [_, _, _] => amount(&super::disk::counted(actor, counter)?),
        _ => amount(&files::field(&files::read(actor, &counter[0])?, &counter[0], &counter[1..])?),
    }
}

fn tally(actor: &mut Actor, words: &[String]) -> Reply {
    let start = present(actor, &words[1..])?;
    actor.keep(&words[0], Tally { counter: words[1..].to_vec(), start });
    done()
}

fn growth(actor: &mut Actor, name: &str) -> Result<u64, Failure> {
    let tally = actor.kept::<Tally>(name)?.clone();
    Ok(present(actor, &tally.counter)?.saturating_sub(tally.start))
}

/// The first tally's growth in percent of the second's, or `early` until the second has grown this much.
fn ratio(actor: &mut Actor, words: &[String]) -> Reply {
    let whole = growth(actor, &words[1])?;
    if whole < amount::<u64>(&words[2])?.max(1) {
        return Ok("early".to_owned());
    }
    Ok((growth(actor, &words[0])? * 100 / whole).to_string())
}
