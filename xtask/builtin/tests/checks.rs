//! Every built-in check can pass, and each of its judged steps can make it fail.

use std::collections::BTreeSet;

use peakrig_language::Verdict;
use peakrig_language::edits::{steps_that_cannot_fail, suggestions};
use peakrig_language::script::{Check, HOST_VARIABLES, Role, Variables};
use peakrig_language::{Needs, Observation, Program, Reading, Record, Report, Trace};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{RngSeed, TestRunner};

fn programs() -> impl Iterator<Item = Program> {
    peakrig_builtin::families().iter().map(|family| family.parse().unwrap_or_else(|mistake| panic!("{mistake}")))
}

fn host() -> Variables {
    let mut variables: Variables =
        HOST_VARIABLES.iter().zip(2..).map(|(name, n)| ((*name).into(), format!("{n}"))).collect();
    variables.insert("page".to_owned(), "4096".to_owned());
    variables
}

/// A trace in which every expectation holds, with `free` giving the readings that none constrains.
fn passing(check: &Check, mut free: impl FnMut() -> u64) -> Option<Trace> {
    let (mut trace, mut variables) = (Trace::new(&check.id), host());
    for step in &check.steps {
        let any = Reading::Value(free().to_string());
        let reading = match step.role {
            Role::Observed if !step.until => any,
            _ if step.expectation.is_none() => any,
            _ => {
                let mut fitting = suggestions(step, &variables);
                fitting.insert(0, any);
                fitting.retain(|reading| step.holds(reading, &variables));
                fitting.get(free() as usize % fitting.len().max(1))?.clone()
            }
        };
        step.remember(&reading, &mut variables);
        trace.records.push(Record::new(&step.text, reading));
    }
    Some(trace)
}

#[test]
fn every_check_can_pass_and_each_judged_step_can_fail() {
    let mut runner = TestRunner::new(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() });
    let amounts = (8..40_u32).prop_flat_map(|bits| (1_u64 << bits)..(2 << bits));
    let mut problems = Vec::new();
    for family in programs() {
        let mut observation = Observation::new(family.name(), None);
        observation.variables = host();
        for check in &family.checks {
            let mut rising = (1_u64..).map(|count| (count * count) << 24);
            let first = passing(check, || rising.next().unwrap());
            let others = (0..500).filter_map(|_| passing(check, || amounts.new_tree(&mut runner).unwrap().current()));
            // Made-up amounts can leave a bound out of reach, so one trace in which a step can fail is enough.
            let mut traces = first.into_iter().chain(others);
            let trace = traces.next().unwrap_or_else(|| panic!("nothing makes {} of {} pass", check.id, family.name()));
            let mut steps = steps_that_cannot_fail(check, &trace, &host());
            while let Some(other) = (!steps.is_empty()).then(|| traces.next()).flatten() {
                let again = steps_that_cannot_fail(check, &other, &host());
                steps.retain(|step| again.contains(step));
            }
            problems.extend(steps.iter().map(|step| format!("{} {}: {step}", family.name(), check.id)));
            observation.traces.push(trace);
        }
        let report = family.judge(observation).unwrap();
        assert_eq!(report.verdict, Verdict::Pass, "{}", report.text());

        let stored: Report = serde_json::from_str(&serde_json::to_string(&report).unwrap()).unwrap();
        assert_eq!(family.judge(stored.observation).unwrap(), report);
        let snapshot = report.snapshot();
        let keys: BTreeSet<&str> = snapshot.lines().map(|line| line.split(" => ").next().unwrap()).collect();
        assert_eq!(keys.len(), snapshot.lines().count(), "{} has lines that a diff cannot tell apart", family.name());
    }
    assert!(problems.is_empty(), "these steps cannot fail:\n{}", problems.join("\n"));
}

/// Snapshots depend on the guest, so an edit that changes one of these must be meant.
#[test]
fn each_family_asks_for_the_guest_that_its_snapshots_were_taken_in() {
    let guests: Vec<(String, Needs)> = programs().map(|program| (program.source.name, program.needs)).collect();
    for (name, cpus, disk, swap, controllers) in [
        ("cgroup-core", 1, false, false, "memory pids"),
        ("cgroup-freezer", 1, false, false, ""),
        ("cgroup-kill", 1, false, false, ""),
        ("cgroup-pids", 1, false, false, "pids"),
        ("cgroup-memory", 1, true, true, "memory"),
        ("cgroup-cpu", 2, false, false, "cpu"),
        ("cgroup-cpuset", 3, true, false, "cpuset memory"),
        ("cgroup-io", 2, true, false, "io memory"),
        ("cgroup-pressure", 1, true, false, "cpu memory"),
        ("cgroup-values", 2, true, false, "cpu cpuset io memory pids hugetlb rdma misc dmem"),
        ("cgroup-workers", 2, true, false, "cpu cpuset io memory pids"),
        ("cgroup-metrics", 2, true, false, "cpu memory"),
        ("cgroup-hugetlb", 2, false, false, "hugetlb"),
        ("cgroup-rdma", 2, false, false, "rdma"),
    ] {
        let (_, needs) = guests.iter().find(|(other, _)| other == name).unwrap();
        let found = (needs.cpus, needs.disk, needs.swap, &*needs.controllers.join(" "));
        assert_eq!(found, (cpus, disk, swap, controllers), "{name}");
        assert_eq!(needs.numa, if name == "cgroup-cpuset" { 2 } else { 1 }, "{name}");
    }
}

#[test]
fn the_checks_run_in_the_order_of_the_snapshots() {
    let mut compared = 0;
    for program in programs() {
        let prefix = format!("{}@7.3@", program.name());
        let is_its = |path: &str| path.starts_with(&prefix) && path.ends_with("@root.snap");
        for file in peakrig_builtin::SNAPSHOTS.files().filter(|file| is_its(file.path().to_str().unwrap())) {
            let lines = file.contents_utf8().unwrap().lines();
            let place = |line: &str| program.checks.iter().position(|check| line.split(':').next() == Some(&check.id));
            assert!(lines.filter_map(place).is_sorted(), "{}", file.path().display());
            compared += 1;
        }
    }
    assert!(compared >= 10);
}
