//! Single tests, read from the output of someone's test suite.

mod go;
mod junit;
mod libtest;
mod nextest;
mod tap;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use peakrig_base::text::{head, plain};
use peakrig_peaks::reason::Verdict;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::answer::Output;

const MOST_TESTS: usize = 1_000_000;

/// How a suite reports its tests.
#[derive(Clone, Copy, Debug, Display, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Dialect {
    Tap,
    Libtest,
    Go,
    Junit,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Suite {
    /// In the order of the output. No two have the same name.
    pub tests: Vec<TestCase>,
    /// How the suite fell short of its plan; null if it did not.
    pub unfinished: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestCase {
    pub name: String,
    pub result: TestResult,
    /// What the suite said about it.
    pub message: String,
}

// `Xfail` is TAP's `ok # XFAIL`: the test failed, as its suite expects.
#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TestResult {
    Pass,
    Fail,
    Skip,
    Xfail,
}

/// By which rules tests get their names and results.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming {
    Current,
    /// Those of the snapshots that were blessed before `xfail` was a result. They excuse no failure.
    Former,
}

/// A line that cannot be read, counted from 0, and what is wrong with it.
type Unreadable = (usize, String);

impl TestCase {
    /// Its line of a snapshot.
    pub fn line(&self) -> String {
        plain(&format!("test {}: {}", self.name.replace('\n', " "), self.result))
    }

    /// One line about a test that failed.
    pub fn summary(&self) -> String {
        match self.message.lines().next() {
            Some(first) => head(&format!("{} failed: {first}", self.name.replace('\n', " ")), 1),
            None => plain(&format!("{} failed.", self.name)),
        }
    }
}

impl Suite {
    /// Output is unreadable only if the command ended by itself. Of any other, the whole lines count.
    pub fn read(dialect: Dialect, output: &Output, naming: Naming) -> Result<Suite, String> {
        let ended = output.exit_status.is_some();
        let [stdout, stderr] = [&output.stdout, &output.stderr]
            .map(|text| if ended { text } else { &text[..text.rfind('\n').map_or(0, |end| end + 1)] });
        let mut suite = Suite::default();
        let recognised = match dialect {
            Dialect::Tap => tap::read(stdout, naming, &mut suite),
            Dialect::Libtest => libtest::read(stdout, if naming == Naming::Current { stderr } else { "" }, &mut suite),
            Dialect::Go => go::read(stdout, &mut suite),
            Dialect::Junit => junit::read(stdout, naming, &mut suite),
        };
        let unreadable = match recognised {
            Ok(false) if ended => Some((0, "it has no tests and no plan".to_owned())),
            other => other.err(),
        };
        if let Some((index, why)) = unreadable {
            let line = head(stdout.lines().nth(index).unwrap_or_default(), 1);
            let message = format!("the output cannot be read as {dialect}: {why}, at line {}: {line}", index + 1);
            if ended {
                return Err(message);
            }
            suite.mark_unfinished(message);
        }
        suite.number_repeats();
        Ok(suite)
    }

    fn number_repeats(&mut self) {
        let mut counts: HashMap<String, usize> = HashMap::new();
        for test in &mut self.tests {
            test.message = test.message.trim().to_owned();
            // The numbered name may be another test's own.
            while let count @ 2.. = *counts.entry(test.name.clone()).and_modify(|count| *count += 1).or_insert(1) {
                test.name += &format!(" #{count}");
            }
        }
    }

    pub fn count(&self, result: TestResult) -> usize {
        self.tests.iter().filter(|test| test.result == result).count()
    }

    pub fn failures(&self) -> impl Iterator<Item = &TestCase> {
        self.tests.iter().filter(|test| test.result == TestResult::Fail)
    }

    pub fn has_failed(&self) -> bool {
        self.unfinished.is_some() || self.failures().next().is_some()
    }

    /// The test of that name, or else those that it matches as a glob.
    pub fn select(&self, pattern: &str) -> Vec<&TestCase> {
        if let Some(test) = self.tests.iter().find(|test| test.name == pattern) {
            return vec![test];
        }
        let Ok(glob) = crate::glob::compile(pattern) else { return Vec::new() };
        self.tests.iter().filter(|test| glob.is_match(&test.name)).collect()
    }

    /// The verdict on the selected tests alone; `None` if none of them ran.
    pub fn verdict_of(&self, pattern: &str) -> Option<Verdict> {
        let ran = self.select(pattern).into_iter().filter(|test| test.result != TestResult::Skip);
        let failed = ran.map(|test| test.result == TestResult::Fail).max()?;
        Some(if failed { Verdict::Fail } else { Verdict::Pass })
    }

    fn add(&mut self, name: &str, result: TestResult, message: &str) {
        if self.tests.len() == MOST_TESTS {
            self.unfinished.get_or_insert_with(|| format!("the suite passed the limit of {MOST_TESTS} tests"));
        } else {
            self.tests.push(TestCase { name: name.trim().to_owned(), result, message: message.to_owned() });
        }
    }

    /// The first cause stands.
    fn mark_unfinished(&mut self, cause: impl Into<String>) {
        self.unfinished.get_or_insert_with(|| cause.into());
    }

    /// Whether a test has failed since there were `first` of them.
    fn has_failure_since(&self, first: usize) -> bool {
        self.tests[first..].iter().any(|test| test.result == TestResult::Fail)
    }
}

fn shortfall(planned: usize, reported: usize) -> Option<String> {
    (planned != reported).then(|| format!("{planned} tests were planned, and {reported} reported"))
}

fn push_line(text: &mut String, line: &str) {
    text.extend([line, "\n"]);
}

fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("the patterns are constants")
}
