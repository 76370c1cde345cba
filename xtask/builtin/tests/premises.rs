//! A `require` makes a check null, so it may only ask what the host or the kernel's build offers. If it asked about
//! the behaviour under test, a kernel that changed that behaviour would go unmeasured, and stay green.

use peakrig_language::script::{Check, Role, Step, is_like, parse};

/// Each premise, and the steps that may ask for it. Before you add one, ask whether a kernel that breaks the
/// check's promise could miss it. If so, the step must be judged.
const PREMISES: &[(&str, &[&str])] = &[
    ("the kernel's command line", &["read /proc/cmdline => *", "read *.pressure => not EOPNOTSUPP"]),
    ("the mount options", &["options => *"]),
    ("a setting of the machine", &["read /proc/sys/* => *", "read /sys/* => *", "set /sys/* => *"]),
    (
        "the kernel's build",
        &["exists /sys/* => yes", "exists a/cpu.max => yes", "handle a => not ENOSYS and not EPERM"],
    ),
    (
        "the controllers that are on offer",
        &["read *cgroup.controllers => has *", "read $root/cgroup.subtree_control => lacks *"],
    ),
    (
        "the machine's CPUs and nodes",
        &["value $cpus => *", "domain 1 => 0-2", "read cpuset.mems.effective => like \"0*"],
    ),
    ("the machine's devices", &["read misc.max => \"\"", "read $root/*.capacity => \"\"", "p: trim * => > 0"]),
    ("the initial pid namespace", &["read /proc/2/comm => kthreadd"]),
    ("what the probe inherited", &["clamped $probe => *", "read /proc/$q/sched prio => *"]),
    ("leave to make namespaces", &["?: unshare user* => ok"]),
    ("leave to trace", &["trace seize * => ok", "trace attach * => ok"]),
    ("leave to schedule", &["policy * fifo => ok", "clamp $p 0 1024 => ok"]),
    ("leave to handle devices", &["deny-devices * => ok", "p: mknod-null * => ok"]),
    ("room under the resource limits", &["p: advise x lock => ok", "p: hoard * => ok"]),
    ("a free huge page", &["read /proc/$p/smaps_rollup AnonHugePages => *"]),
    // `memory.reclaim-swappiness` and `-swappiness-max` judge these, and `partition-without-cpus` the next.
    ("a newer argument, for checks of its effect", &["write *memory.reclaim \"0 swappiness=*\" => ok"]),
    ("a kernel on which partitions are safe to make", &["write cpuset.cpus.partition root => ok"]),
];

fn line(step: &Step) -> String {
    format!("{} => {}", step.text, step.expectation.as_ref().expect("a `require` has one"))
}

fn requires(check: &Check) -> impl Iterator<Item = &Step> {
    check.steps.iter().filter(|step| step.role == Role::Require)
}

/// The `require` steps that ask for no known premise, or that come once the check has put its subject under a limit,
/// frozen it or made it a partition, so that the answer may depend on that.
fn guards(check: &Check) -> Vec<String> {
    const STIMULI: &[&str] = &["*/cpu.max *", "*/cpu.uclamp.* *", "*/cgroup.freeze *", "*/cpuset.cpus.partition *"];
    let fits = |patterns: &[&str], text: &str| patterns.iter().any(|pattern| is_like(pattern, text));
    let is_stimulus = |step: &Step| matches!(&*step.verb, "write" | "set") && fits(STIMULI, &step.text);
    let first = check.steps.iter().position(|step| step.role != Role::Undo && is_stimulus(step));
    let before = &check.steps[..first.unwrap_or(check.steps.len())];
    let is_premise =
        |step: &Step| before.contains(step) && PREMISES.iter().any(|(_, patterns)| fits(patterns, &line(step)));
    requires(check).filter(|step| !is_premise(step)).map(|step| format!("{}: {}", check.id, line(step))).collect()
}

fn built_in() -> Vec<Check> {
    peakrig_builtin::families().iter().flat_map(|family| family.parse().unwrap().checks).collect()
}

#[test]
fn a_require_only_establishes_a_premise() {
    assert_eq!(built_in().iter().flat_map(guards).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn each_listed_premise_is_in_use() {
    let lines: Vec<String> = built_in().iter().flat_map(requires).map(line).collect();
    for (premise, patterns) in PREMISES {
        for pattern in *patterns {
            assert!(lines.iter().any(|line| is_like(pattern, line)), "{premise}: {pattern}");
        }
    }
}

#[test]
fn a_require_on_the_behaviour_under_test_is_found() {
    for (steps, found) in [
        ("require weight-on $cpu1 $path/a => <= 125", 1),
        ("require set a/cpuset.cpus.partition root => root", 1),
        ("write a/cgroup.freeze 1\nrequire trace seize $p => ok", 1),
        ("require trace seize $p => ok\nwrite a/cgroup.freeze 1", 0),
    ] {
        let text = format!("section S\n# Promise.\ncheck c\nspawn p\n{steps}\nread a => 1");
        assert_eq!(guards(&parse(&[("t", &text)]).unwrap()[0]).len(), found, "{steps}");
    }
}
