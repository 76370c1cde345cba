use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use regex::Captures;

use super::report::{LONGEST_TRACE, MOST_FAULTS};
use super::*;

/// Consoles of real guests with `loglevel=8`, and the signatures that each must give. An `oom` log is a
/// cgroup's OOM kill and a sysrq backtrace. A `hung-task` waits for a frozen file system.
const RECORDED: &[(&str, &[&str])] = &[
    (include_str!("logs/5.10-boot.txt"), &[]),
    (include_str!("logs/6.12-boot.txt"), &[]),
    (include_str!("logs/7.3-boot.txt"), &[]),
    (include_str!("logs/5.10-oom.txt"), &[]),
    (include_str!("logs/6.12-oom.txt"), &[]),
    (include_str!("logs/7.3-oom.txt"), &[]),
    (include_str!("logs/5.10-hung-task.txt"), &["hung-task in mnt_want_write"]),
    (include_str!("logs/6.12-hung-task.txt"), &["hung-task in mnt_want_write"]),
    (include_str!("logs/7.3-hung-task.txt"), &["hung-task in mnt_want_write"]),
    (include_str!("logs/5.10-panic.txt"), &["panic in sysrq_handle_crash"]),
    (include_str!("logs/6.12-panic.txt"), &["panic in sysrq_handle_crash"]),
    (include_str!("logs/7.3-panic.txt"), &["panic in sysrq_handle_crash"]),
    // From the kernel that scripts/planted-bugs.py builds.
    (include_str!("logs/planted-use-after-free.txt"), &["kasan in pids_max_write"]),
    (include_str!("logs/planted-leak.txt"), &["memory-leak in pids_request_new"]),
    (include_str!("logs/planted-shift.txt"), &["ubsan in kernel/cgroup/pids.c pids_max_write"]),
    (
        include_str!("logs/planted-module-warning.txt"),
        &["warning in kernel/cgroup/peakrig_module.c peakrig_module_start"],
    ),
    // From the kernel that scripts/real-faults.py builds.
    (include_str!("logs/lkdtm-warning.txt"), &["warning in drivers/misc/lkdtm/bugs.c lkdtm_WARNING"]),
    (include_str!("logs/lkdtm-bug.txt"), &["bug in drivers/misc/lkdtm/bugs.c lkdtm_BUG"]),
    (include_str!("logs/lkdtm-oops.txt"), &["oops in lkdtm_EXCEPTION"]),
    (include_str!("logs/lkdtm-stack-overflow.txt"), &["oops in recursive_loop"]),
    (include_str!("logs/lkdtm-panic.txt"), &["panic in lkdtm_PANIC"]),
    (include_str!("logs/lkdtm-hung-task.txt"), &["hung-task in lkdtm_HUNG_TASK"]),
    (include_str!("logs/lkdtm-soft-lockup.txt"), &["soft-lockup in lkdtm_SOFTLOCKUP"]),
    (include_str!("logs/lkdtm-lock-inversion.txt"), &["lock-inversion in first, second"]),
    (
        include_str!("logs/lkdtm-corruption.txt"),
        &[
            "refcount in lib/refcount.c lkdtm_REFCOUNT_DEC_NEGATIVE",
            "list-corruption in lib/list_debug.c lkdtm_CORRUPT_LIST_ADD",
            "slab-corruption in mm/slub.c lkdtm_do_action",
            "atomic-sleep in __fput",
            "atomic-sleep in do_task_dead",
        ],
    ),
];

/// Every log here as messages, with its signatures.
fn cases() -> Vec<(Vec<&'static str>, Vec<&'static str>)> {
    let recorded = RECORDED.iter().map(|(log, found)| (log.lines().map(console_message).collect(), found.to_vec()));
    let written = include_str!("logs/written.txt").split("\n=> ").skip(1).map(|case| {
        let (found, log) = case.split_once('\n').unwrap();
        (log.lines().collect(), found.split("; ").filter(|signature| *signature != "nothing").collect())
    });
    recorded.chain(written).collect()
}

fn signatures(messages: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    find(messages).iter().map(Fault::signature).collect()
}

#[test]
fn each_log_gives_its_signatures() {
    let wrong: Vec<_> = cases()
        .into_iter()
        .map(|(messages, expected)| (signatures(&messages), expected))
        .filter(|(found, expected)| found != expected)
        .collect();
    assert!(wrong.is_empty(), "found and expected: {wrong:#?}");
}

#[test]
fn a_trace_has_the_lines_of_its_report_and_no_others() {
    let report = [
        "INFO: task dd:91 blocked for more than 120 seconds.",
        "Call Trace:",
        " schedule+0x1/0x2",
        "another CPU speaks",
        " foo+0x1/0x2",
    ];
    let log = [&["before"][..], &report, &["after"; 5], &[" indented"]].concat();
    let trace = report.join("\n") + "\n";
    assert_eq!(find(log), [Fault::new(Kind::HungTask, Some("foo".into()), trace)]);
}

#[test]
fn a_flood_is_bounded() {
    assert_eq!(
        find((0..).map(|number| format!("WARNING: CPU: 0 PID: 1 at mm/a{number}.c:1 f+0x1/0x2"))).len(),
        MOST_FAULTS
    );
    let line = format!(" {}", "é".repeat(5000));
    let faults = find(std::iter::once("BUG: KASAN: wild").chain(std::iter::repeat_n(line.as_str(), 100)));
    assert!((LONGEST_TRACE / 2..=LONGEST_TRACE).contains(&faults[0].trace.len()));
}

#[test]
fn a_console_line_loses_only_its_prefix() {
    for prefix in ["", "<4>", "[    1.234567] ", "[123456.234567][ T1234] ", "[    C0] ", "<4>[    1.234567] "] {
        for message in ["Oops: 0002 [#1] SMP", " foo+0x1/0x2 [bar]", "[ BUG: Invalid wait context ]", ""] {
            assert_eq!(console_message(&format!("{prefix}{message}\r\n")), message);
        }
    }
    assert_eq!(console_message("login: [    1.234567] Kernel panic"), "Kernel panic");
}

#[test]
fn only_a_dying_kernel_is_fatal() {
    for (messages, expected) in cases() {
        let is_fatal = messages.iter().copied().any(is_fatal);
        let is_dead = expected.iter().any(|found| found.starts_with("oops") || found.starts_with("panic"))
            || messages.iter().any(|line| line.starts_with("Kernel panic") || line.starts_with("kernel BUG"));
        assert_eq!(is_fatal, is_dead, "{messages:#?}");
    }
}

#[test]
fn only_a_flag_of_a_fault_counts() {
    let signature = |flags| of_taint(flags).map(|fault| fault.signature());
    let faults: Vec<_> = (0..64).filter_map(|bit| Some(format!("{bit} {}", signature(1 << bit)?))).collect();
    assert_eq!(faults, ["4 machine-check", "5 bad-page", "7 oops", "9 warning", "14 soft-lockup"]);
    assert_eq!(signature(4096), None);
    assert_eq!(signature(512 | 128).as_deref(), Some("oops"));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn another_night_gives_the_same_signatures(
        (messages, expected) in select(cases()),
        number in 1..100_000u32,
        suffix in select(&["", ".cold", ".isra.0", ".part.3.constprop.0", ".llvm.8812"][..]),
    ) {
        static VARYING: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(\+0x[0-9a-f]+/0x[0-9a-f]+)|(\.[ch]:|PID: |CPU: |CPU#|more than |stuck for |\bffff)[0-9a-f]+")
        });
        let vary = |found: &Captures| match found.get(2) {
            Some(label) => format!("{}{number}", label.as_str()),
            None => format!("{suffix}+{number:#x}/{:#x}", number * 2),
        };
        prop_assert_eq!(signatures(messages.iter().map(|line| VARYING.replace_all(line, vary))), expected);
    }

    #[test]
    fn reports_apart_are_found_apart(logs in prop::collection::vec(select(cases()), 1..5)) {
        let messages = logs.iter().flat_map(|(messages, _)| messages.iter().copied().chain(["all is well"; 30]));
        let expected: Vec<_> = logs.iter().flat_map(|(_, expected)| expected.iter().copied()).collect();
        // A panic that kills the init is the sequel of any oops before it.
        prop_assume!(!expected[expected.len().min(1)..].contains(&"panic in Attempted to kill init!"));
        prop_assert_eq!(signatures(messages), expected);
    }

    #[test]
    fn no_jumble_hides_a_death_or_breaks_a_signature(
        pieces in prop::collection::vec(
            (select(cases().into_iter().flat_map(|(messages, _)| messages).collect::<Vec<_>>()), 0..200usize, ".{0,3}"),
            0..60,
        ),
    ) {
        let messages: Vec<_> =
            pieces.iter().map(|(line, end, junk)| format!("{}{junk}", &line[..line.floor_char_boundary(*end)])).collect();
        let faults = find(messages.iter().map(|line| console_message(line)));
        prop_assert!(!faults.is_empty() || !messages.iter().any(|line| is_fatal(console_message(line))));
        for signature in faults.iter().map(Fault::signature) {
            prop_assert!(signature.chars().all(|letter| letter == ' ' || letter.is_ascii_graphic()), "{signature:?}");
        }
    }
}
