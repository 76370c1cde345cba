//! How often a fault shows, and so how many runs without it clear a kernel. These are pure functions of the runs.

use serde::{Deserialize, Serialize};

/// How often the fault is to be seen at the end that has it. With fewer, each "good" would need many more runs.
const HITS: u32 = 10;

/// The runs of one kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub runs: u32,
    /// Those that showed the fault.
    pub hits: u32,
    /// Whether each run booted afresh.
    pub cold: bool,
}

impl Sample {
    /// Runs until there are so many `hits`, or so many `misses` in a row. `run` is told whether to boot afresh.
    pub fn take<E>(
        hits: u32,
        misses: u32,
        cold: bool,
        run: &mut impl FnMut(bool) -> Result<bool, E>,
    ) -> Result<Sample, E> {
        let (mut sample, mut in_a_row) = (Sample { cold, ..Sample::default() }, 0);
        while sample.hits < hits && in_a_row < misses {
            let is_hit = run(cold)?;
            (sample.runs, sample.hits) = (sample.runs + 1, sample.hits + u32::from(is_hit));
            in_a_row = if is_hit { 0 } else { in_a_row + 1 };
        }
        Ok(sample)
    }

    /// Measures how often a fault shows.
    ///
    /// Guests that are restored from one state share one boot, so they all have a fault of the boot, or all lack it.
    /// They are trusted only if they differ.
    pub fn rate<E>(misses: u32, cold: bool, run: &mut impl FnMut(bool) -> Result<bool, E>) -> Result<Sample, E> {
        let sample = Sample::take(HITS, misses, cold, run)?;
        if cold || (1..sample.runs).contains(&sample.hits) { Ok(sample) } else { Sample::take(HITS, misses, true, run) }
    }

    /// The chance that a kernel like the sampled one goes 0, 1, 2 and more runs without the fault.
    ///
    /// The rate is only estimated, so this is Laplace's rule of succession and not a power of `1 - hits / runs`.
    fn chances_to_miss(self) -> impl Iterator<Item = f64> {
        (self.runs..).scan(1.0, move |chance, runs| {
            Some(std::mem::replace(chance, *chance * f64::from(runs - self.hits + 1) / f64::from(runs + 2)))
        })
    }

    /// How many runs clear a kernel, if a search of so many `candidates` is to be right with this `confidence`.
    pub fn runs_for_good(self, candidates: usize, confidence: f64) -> u32 {
        let tests = candidates.next_power_of_two().ilog2() + 1;
        let risk = (1.0 - confidence) / f64::from(tests);
        self.chances_to_miss().take_while(|chance| *chance > risk).count() as u32
    }

    /// The least chance that none of so many `tests`, of so many `runs` each, cleared a kernel that has the fault.
    pub fn confidence(self, tests: usize, runs: u32) -> f64 {
        (1.0 - tests as f64 * self.chances_to_miss().nth(runs as usize).unwrap_or(1.0)).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use proptest::prelude::*;
    use proptest::test_runner::{RngSeed, TestRunner};

    use super::super::search::{self, Known};
    use super::*;

    fn config() -> ProptestConfig {
        ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
    }

    /// The share of searches of 16 commits that end at the wrong one, if a fault shows once in so many runs.
    fn share_of_wrong_answers(once_in: u32, is_of_boot: bool, confidence: f64) -> f64 {
        const SEARCHES: usize = 800;
        let mut runner = TestRunner::new(config());
        let parents: Vec<Vec<usize>> = (0..17usize).map(|commit| commit.checked_sub(1).into_iter().collect()).collect();
        let is_wrong = |number: &usize| {
            let culprit = 1 + number % 16;
            let mut saved_boots = [None; 17];
            let mut run = |commit: usize, cold: bool| {
                let chance = runner.rng().next_u32().is_multiple_of(once_in);
                let shows = if is_of_boot && !cold { *saved_boots[commit].get_or_insert(chance) } else { chance };
                Ok::<_, Infallible>(commit >= culprit && shows)
            };
            let Ok(rate) = Sample::rate(200, false, &mut |cold| run(16, cold));
            let runs = rate.runs_for_good(17, confidence);
            let mut known: Known<bool> = [(0, Some(false)), (16, Some(true))].into();
            loop {
                let next = match search::commits(&parents, 16, &known, false) {
                    Ok(found) => break found[0].first_new != culprit,
                    Err(next) => next.candidate,
                };
                let Ok(sample) = Sample::take(1, runs, rate.cold, &mut |cold| run(next, cold));
                known.insert(next, Some(sample.hits > 0));
                assert!(rate.confidence(known.len() - 1, runs) >= confidence);
            }
        };
        (0..SEARCHES).filter(is_wrong).count() as f64 / SEARCHES as f64
    }

    #[test]
    fn a_flaky_fault_is_traced_as_often_as_is_promised() {
        for (once_in, is_of_boot) in [(2, false), (4, false), (20, false), (4, true)] {
            for confidence in [0.9, 0.99] {
                let wrong = share_of_wrong_answers(once_in, is_of_boot, confidence);
                assert!(wrong <= 1.0 - confidence, "{wrong} are wrong at one run in {once_in} and {confidence}");
            }
        }
        assert_eq!(share_of_wrong_answers(1, false, 0.5), 0.0);
    }

    #[test]
    fn a_fault_that_always_shows_needs_few_runs() {
        // The chances are 1/12, 1/78, 1/364 and 1/1365, and each of six tests may risk 1/600.
        assert_eq!(Sample { runs: 10, hits: 10, cold: true }.runs_for_good(17, 0.99), 4);
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn doubt_about_the_rate_never_saves_runs(hits in 2..=HITS, misses in 0..300u32, confidence in 0.5..0.999) {
            let sample = Sample { runs: hits + misses, hits, cold: false };
            let runs = sample.runs_for_good(17, confidence);
            prop_assert!(runs > 0 && sample.confidence(6, runs) >= confidence && sample.confidence(6, runs - 1) < confidence);
            let rarer = Sample { runs: sample.runs + 1, ..sample };
            prop_assert!(rarer.runs_for_good(17, confidence) >= runs);
            let mean_rate = f64::from(hits + 1) / f64::from(sample.runs + 2);
            prop_assert!(1.0 - sample.confidence(1, runs) >= (1.0 - mean_rate).powi(runs as i32) - 1e-12);
        }
    }
}
