//! Which refusals leave a check undecided, and how a report names such checks.

use peakrig_language::script::parse;
use peakrig_language::{Observation, Obstacle, Reading, Record, Report, SwitchedOff, Trace, Verdict, Why, judge_by};

/// A report of checks that each have a set-up step and a judged one. Each is its id, and the errno of its set-up if any.
/// The judged step never holds.
fn report(checks: &[(&str, Option<&str>)]) -> Report {
    let mut text = "section S\n".to_owned();
    let mut observation = Observation::new("made-up", None);
    for (id, errno) in checks {
        text += &format!("# Promise.\ncheck {id}\nread a\nread b => 1\n");
        let records = match errno {
            Some(errno) => vec![Record::new("read a", Reading::Errno((*errno).to_owned()))],
            None => ["read a", "read b"].map(|step| Record::new(step, Reading::Value("2".to_owned()))).to_vec(),
        };
        observation.traces.push(Trace { records, ..Trace::new(id) });
    }
    judge_by(&parse(&[("t", &text)]).unwrap(), observation).unwrap()
}

#[test]
fn an_inconclusive_report_names_the_checks_that_made_it_so_and_no_others() {
    let wanted = ["one: read a gave EIO.", "two: read a gave EIO."];
    let alone = report(&[("one", Some("EIO")), ("two", Some("EIO"))]);
    assert_eq!(alone.headline(), "inconclusive: set-up-refused");
    assert_eq!(alone.reasons.iter().map(|reason| &reason.detail).collect::<Vec<_>>(), wanted);
    let beside_a_failure = report(&[("fails", None), ("one", Some("EIO")), ("two", Some("EIO"))]);
    assert!(beside_a_failure.is_undecided());
    assert_eq!(beside_a_failure.explanations(), wanted);
    assert_eq!(report(&[("fails", None)]).explanations(), ["read b => 2, expected 1"]);
}

#[test]
fn a_set_up_that_the_kernel_was_built_without_is_not_inconclusive() {
    for (errno, code) in [("ENOSYS", "absent-syscall"), ("EAFNOSUPPORT", "lacks-feature")] {
        let report = report(&[("one", Some(errno))]);
        assert_eq!((report.verdict, &*report.reasons[0].code), (Verdict::Unsupported, code));
        assert!(!report.is_undecided());
    }
}

#[test]
fn a_null_names_the_switch_only_if_that_is_what_took_the_file_or_the_controller() {
    for (feature, step, code, detail, wanted) in [
        ("psi", "read a/cpu.pressure", Why::AbsentFile, "cpu.pressure", "switched-off: psi (so)"),
        ("psi", "open f /proc/pressure/io", Why::AbsentFile, "io", "switched-off: psi (so)"),
        ("pressure", "read /proc/pressure/irq", Why::AbsentFile, "irq", "absent-file: irq"),
        ("cpu", "read a/cpu.pressure", Why::AbsentFile, "cpu.pressure", "absent-file: cpu.pressure"),
        ("cpu", "read cpuset.cpus", Why::AbsentFile, "cpuset.cpus", "absent-file: cpuset.cpus"),
        ("cpu", "read cpu.max", Why::AbsentFile, "cpu.max", "switched-off: cpu (so)"),
        ("io", "read a", Why::AbsentController, "io", "switched-off: io (so)"),
        ("io", "read io.max", Why::AbsentController, "misc", "absent-controller: misc"),
    ] {
        let mut observation = Observation::new("made-up", None);
        observation.switched_off.push(SwitchedOff { feature: feature.to_owned(), remedy: "so".to_owned() });
        observation.traces.push(Trace { obstacle: Some(Obstacle::new(code, detail)), ..Trace::new("one") });
        let checks = parse(&[("t", &format!("section S\n# Promise.\ncheck one\n{step} => ok"))]).unwrap();
        assert_eq!(
            judge_by(&checks, observation).unwrap().snapshot(),
            format!("verdict: unsupported\none: null ({wanted})")
        );
    }
}
