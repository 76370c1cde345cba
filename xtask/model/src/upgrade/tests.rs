use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn upgrade(probes: &[(&str, [SideResult; 2])]) -> Upgrade {
    let pairs = probes.iter().map(|(probe, [old, new])| Pair {
        probe,
        program: None,
        releases: ["OLD", "NEW"],
        found: [old, new],
        command: None,
    });
    classify(&Vec::from_iter(pairs), None)
}

fn texts(old: &str, new: &str) -> [SideResult; 2] {
    [old, new].map(|text| SideResult::Snapshot(text.to_owned()))
}

fn lines(upgrade: &Upgrade) -> Vec<String> {
    upgrade.changes.iter().map(|change| format!("{}: {}", change.kind, change.summary)).collect()
}

#[test]
fn regressions_come_first_and_a_feature_is_one_entry() {
    let old = "verdict: fail\nfixed: fail\nbroken: pass\nbroken: read f => 1\nsame: pass\nbad: fail\n\
        flaky: pass\nz: null (absent-file: memory.zswap.max)\nk: observed\nk: keys memory.stat => \"anon old\"";
    let new = "verdict: fail\nfixed: pass\nbroken: fail\nbroken: read f => 2\nsame: pass\nbad: fail\n\
        flaky: null (precondition-unmet: x)\nz: fail\nk: observed\nk: keys memory.stat => \"anon zswpin\"";
    let surface = "file: a 0644\nfile: memory.zswap.current 0444\nfile: memory.zswap.max 0644\nmemory.stat: zswpin";
    let found = upgrade(&[("surface", texts("file: a 0444", surface)), ("f", texts(old, new))]);
    assert_eq!(
        lines(&found),
        [
            "regression: The check f/broken passes on OLD and fails on NEW: the step “read f” gave 1, and now gives 2.",
            "fix: The check f/fixed fails on OLD and passes on NEW.",
            "changed: The file a has the mode 0444 on OLD and has the mode 0644 on NEW.",
            "added: The kernel NEW has what OLD lacks: the files memory.zswap.current, memory.zswap.max; \
             the key zswpin in memory.stat.",
            "removed: The kernel OLD has what NEW lacks: the key old in memory.stat.",
        ]
    );
    assert_eq!(found.changes[3].covers, ["f/z (fails)"]);
    let Unchanged { same, failing, not_measured } = &found.unchanged["f"];
    assert_eq!([same, failing, not_measured].map(list), ["same", "bad", "flaky"]);
}

#[test]
fn a_users_probe_regresses_by_a_test_a_status_a_crash_or_a_fault() {
    let good = "test a: pass\ntest b: pass\nexit status: 0";
    let output = |status: &str| format!("--- stdout ---\n--- stderr ---\nexit status: {status}");
    for (found, expected) in [
        (texts(good, "test a: pass\ntest b: fail\nexit status: 1"), "The test b of p passes on OLD and fails on NEW."),
        (
            texts(good, "test a: pass\nunfinished: cut\nexit status: 0"),
            "The probe p exits with 0 on OLD, and does not finish (cut) on NEW.",
        ),
        (texts(&output("0"), &output("timed out")), "The probe p exits with 0 on OLD, and times out on NEW."),
        (
            [SideResult::Snapshot(good.to_owned()), SideResult::Faults(vec!["panic".to_owned()])],
            "Under the probe p, NEW has a kernel fault that OLD has not: panic.",
        ),
    ] {
        assert_eq!(lines(&upgrade(&[("p", found.clone())])), [format!("regression: {expected}")]);
        let [old, new] = found;
        assert_eq!(upgrade(&[("p", [new, old])]).changes[0].kind, ChangeKind::Fix);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn each_test_is_in_the_report_exactly_once(results in vec([0..5usize, 0..5usize], 0..8)) {
        const RESULTS: [&str; 4] = ["pass", "fail", "skip", "xfail"];
        let text = |side: usize| {
            let line = |(index, both): (usize, &[usize; 2])| Some(format!("test t{index}: {}\n", RESULTS.get(both[side])?));
            String::from_iter(results.iter().enumerate().filter_map(line)) + "exit status: 0"
        };
        let found = upgrade(&[("p", texts(&text(0), &text(1)))]);
        let Unchanged { same, failing, not_measured } = &found.unchanged["p"];
        let changed = found.changes.iter().flat_map(|change| change.check.iter().chain(&change.covers));
        let mut named: Vec<_> = changed.chain(same).chain(failing).chain(not_measured).map(|name| &name[..2]).collect();
        named.sort();
        let tests = results.iter().enumerate().filter(|(_, both)| **both != [4, 4]);
        prop_assert_eq!(named, Vec::from_iter(tests.map(|(index, _)| format!("t{index}"))));
        let regressions = found.changes.iter().filter(|change| change.kind == ChangeKind::Regression).count();
        prop_assert_eq!(regressions, results.iter().filter(|both| matches!(both, [0, 1 | 3] | [2, 1])).count());
    }
}
