//! The generator, the shrinker and the oracles, without a guest.

use std::collections::BTreeSet;

use fastrand::Rng;
use peakrig_language::Reading;
use peakrig_language::explore::{Access, Effect, Interface};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::anomaly::{Anomaly, Oracle};
use super::causes::Causes;
use super::finding::{Evidence, parsed};
use super::generate::{Steering, Tally, program};
use super::model::Model;
use super::sequence::{Action, OWN_CGROUP, ROOT_CGROUP, Sequence};
use super::shrink::{renamed, shrink};
use super::state::Subject;
use super::{compare, files, history, invariants};

/// That of the pinned 7.3, and a file that no kernel has yet.
fn interface() -> Interface {
    let surface = peakrig_builtin::SNAPSHOTS.get_file("surface@7.3.snap").unwrap().contents_utf8().unwrap();
    let listed = |key: &'static str| surface.lines().filter_map(move |line| line.strip_prefix(key));
    let file = |line: &str| {
        let (name, mode) = line.split_once(' ').unwrap();
        (name.replace("SIZE", "2MB"), Access { read: mode != "0200", write: mode != "0444" })
    };
    Interface {
        controllers: listed("controller: ").map(str::to_owned).collect(),
        files: listed("file: ").chain(["pids.future 0644"]).map(file).collect(),
        mount_options: vec!["nsdelegate".to_owned()],
        variables: ["root", "user", "dev"].map(str::to_owned).to_vec(),
    }
}

fn programs(seed: u64, count: usize, steering: &Steering) -> Vec<Sequence> {
    let (mut rng, interface, mut tally, mut programs) =
        (Rng::with_seed(seed), interface(), Tally::default(), Vec::new());
    for _ in 0..count {
        programs.push(program(&mut rng, &interface, steering, &mut tally, &programs));
    }
    programs
}

fn shapes(sequence: &Sequence) -> Vec<String> {
    (0..sequence.actions.len()).map(|index| sequence.shape(index)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn programs_follow_from_their_seed_parse_and_have_a_c_form(seed: u64) {
        let made = programs(seed, 4, &Steering::default());
        prop_assert_eq!(&made, &programs(seed, 4, &Steering::default()));
        for sequence in made.iter().flat_map(|it| [it.clone(), renamed(it)]) {
            let check = parsed(&sequence.check("program")).unwrap();
            peakrig_explain::reproducer("program", &check, &check.controllers).unwrap();
            prop_assert_eq!(&Sequence::of(&check).actions[1..], &sequence.actions[..]);
        }
    }

    #[test]
    fn a_shrunk_program_keeps_its_anomaly_and_loses_it_without_any_step(seed: u64, picks: [prop::sample::Index; 3]) {
        let sequence = programs(seed, 1, &Steering::default()).remove(0);
        let mut picks = picks.map(|pick| pick.index(sequence.actions.len()));
        picks.sort();
        let needed: Vec<String> = BTreeSet::from(picks).into_iter().map(|index| sequence.shape(index)).collect();
        let shows_after = |sequence: &Sequence| {
            let mut shapes = shapes(sequence).into_iter().enumerate();
            needed.iter().try_fold(0, |_, wanted| Some(shapes.find(|(_, shape)| shape == wanted)?.0 + 1))
        };
        let small = shrink(sequence.clone(), |candidate| parsed(&candidate.check("it")).map(|_| shows_after(candidate))).unwrap();
        prop_assert_eq!(shows_after(&small), Some(small.actions.len()));
        for gone in 0..small.actions.len() {
            let mut smaller = small.clone();
            smaller.actions.remove(gone);
            prop_assert_eq!(shows_after(&smaller.tidied()), None);
        }
    }
}

#[test]
fn every_writable_file_and_kind_of_step_is_used_and_most_steps_should_succeed() {
    let programs = programs(1, 200, &Steering::default());
    let writes = || programs.iter().flat_map(|it| (0..it.actions.len()).filter_map(|index| it.write(index)));
    let written: BTreeSet<&str> = writes().map(|write| write.file).collect();
    for (file, _) in interface().files.iter().filter(|(_, access)| access.write) {
        assert!(written.contains(file.as_str()), "{file}");
    }
    let used: BTreeSet<String> = programs.iter().flat_map(shapes).collect();
    let wanted = "freeze thaw kill threaded move-thread disable sigstop sigcont reap exit-thread become unshare delegate \
                  open nsdelegate alloc pin overflowing-memory";
    assert_eq!(wanted.split(' ').filter(|shape| !used.contains(*shape)).collect::<Vec<_>>(), [""; 0]);
    assert!(writes().any(|write| write.cgroup.split('/').count() == 3));

    let mut accepted = Vec::new();
    for sequence in &programs {
        let mut model = Model::new(sequence);
        for action in &sequence.actions {
            let record = |is_accepted, _: &Model, _| (accepted.push(is_accepted), true).1;
            assert!(model.push_if(action.clone(), record), "`{action}` starves a task");
        }
    }
    let share = accepted.iter().filter(|it| **it).count() * 100 / accepted.len();
    assert!((80..97).contains(&share), "{share}");
}

#[test]
fn the_generator_steers_around_a_trigger() {
    let kills = |steering| programs(2, 20, &steering).iter().flat_map(shapes).filter(|shape| shape == "kill").count();
    assert!(kills(Steering::default()) > 0);
    assert_eq!(kills(Steering { odds: [("kill 1".to_owned(), 1.0)].into(), ..Steering::default() }), 0);
}

#[test]
fn the_table_tells_amounts_and_counts_from_settings() {
    let facts = ["memory.current", "memory.events", "pids.events", "cgroup.events", "pids.current", "cpu.pressure"];
    let facts = facts.map(files::facts).map(|it| format!("{:?} {}", it.kind, it.is_cumulative));
    assert_eq!(
        facts,
        ["Amount true", "Occurrences true", "Keyed true", "Keyed false", "Exact false", "Presence false"]
    );
}

/// A program from lines such as `write a/pids.max 1 => EINVAL; a pids.max 1`. The first tells only of the start.
fn run(lines: &[&str]) -> (Sequence, Vec<Effect>) {
    let (mut actions, mut effects) = (Vec::new(), Vec::new());
    for line in lines {
        let mut parts = line.split("; ");
        let step = parts.next().unwrap();
        let (step, errno) = step.split_once(" => ").map_or((step, None), |(step, errno)| (step, Some(errno)));
        actions.push(Action::new(step));
        let change = |part: &str| {
            let mut words = part.splitn(3, ' ').map(str::to_owned);
            (words.next().unwrap(), words.next().unwrap(), words.next().map(Reading::Value))
        };
        let result = Some(errno.map_or(Reading::Value(String::new()), |errno| Reading::Errno(errno.to_owned())));
        effects.push(Effect { result, changes: parts.map(change).collect(), unannounced: Vec::new() });
    }
    (Sequence { top: OWN_CGROUP, controllers: Vec::new(), actions: actions.split_off(1) }, effects)
}

fn told(anomalies: &[Anomaly]) -> Vec<String> {
    let tell = |it: &Anomaly| format!("{}: {} is {}, not {}", it.after, it.subject.in_words(), it.found, it.expected);
    anomalies.iter().map(tell).collect()
}

#[test]
fn kernels_differ_in_results_keys_that_both_have_and_amounts_beyond_the_margin() {
    let (sequence, old) = run(&[
        "start; . memory.events max 0; . memory.current 100000",
        "mkdir a; . memory.events max 0\nhigh 0; . memory.current 4300000",
        "rmdir a => EBUSY; . memory.events max 3",
        "rmdir a; . memory.events max 9",
    ]);
    let (_, new) = run(&[
        "start; . memory.events max 0\nnewer 1; . memory.current 900000",
        "mkdir a; . memory.current 200000",
        "rmdir a",
        "rmdir a; . memory.events max 1",
    ]);
    let expected = [
        "1: memory.current is < 2M, not > 2M",
        "2: the last step's result is ok, not EBUSY",
        "2: max in memory.events is 0, not > 0",
    ];
    assert_eq!(told(&compare::differences(&sequence, &old, &new)), expected);
    assert_eq!(compare::differences(&sequence, &old, &old), []);
}

#[test]
fn a_refused_reclaim_differs_from_a_short_one_and_explains_the_events_after_it() {
    let (sequence, short) = run(&["start", "write memory.reclaim 4M => EAGAIN"]);
    let against = |step: &str| compare::differences(&sequence, &run(&["start", step]).1, &short);
    assert_eq!(against("write memory.reclaim 4M"), []);
    let refused = against("write memory.reclaim 4M => EINVAL");
    assert_eq!(told(&refused), ["1: the last step's result is EAGAIN, not EINVAL"]);
    assert_eq!(refused[0].reach(&sequence), "memory.");
}

#[test]
fn the_victim_of_the_oom_killer_is_compared_only_if_it_had_no_choice() {
    let differences = |second: &str| {
        let side = |last: &str| {
            let born = "spawn p in .; $p state S; . memory.events oom 0";
            run(&["start", born, "spawn q in .; $q state S", "p: alloc m 4M/$page", second, last])
        };
        let (sequence, old) = side("write memory.max 7M; . memory.events oom 1; $p state Z");
        let (_, new) = side("write memory.max 7M; . memory.events oom 1; $q state Z");
        compare::differences(&sequence, &old, &new).len()
    };
    assert_eq!([differences("mkdir a"), differences("q: alloc m 4M/$page")], [2, 0]);
}

#[test]
fn a_count_that_stays_after_a_move_and_a_refused_write_that_sticks_break_invariants() {
    let (sequence, effects) = run(&[
        "start; . pids.current 0",
        "mkdir a; a pids.current 0; a pids.max max",
        "spawn p in a; $p state S; $p cgroup $path/a; a pids.current 1; . pids.current 1",
        "write cgroup.procs $p; $p cgroup $path",
        "write a/pids.max 1x => EINVAL; a pids.max 1",
    ]);
    let expected = ["3: a/pids.current is 1, not <= 0", "4: a/pids.max is 1, not max"];
    assert_eq!(told(&invariants::breaches(&sequence, &effects)), expected);
}

#[test]
fn a_setting_that_outlives_its_controller_differs_from_the_direct_build() {
    let (sequence, effects) = run(&[
        "start; . cgroup.type domain",
        "mkdir a; a cgroup.type domain; a pids.max max; a pids.peak 0",
        "write a/pids.max 3; a pids.max 3",
        "write cgroup.subtree_control -pids; a pids.max; a pids.peak",
        "write cgroup.subtree_control +pids; a pids.max 3; a pids.peak 1",
        "write a/cgroup.max.depth 0x2; a cgroup.max.depth 2",
    ]);
    let (direct, built) = run(&[
        "start; . cgroup.type domain",
        "mkdir a; a cgroup.type domain; a pids.max max; a pids.peak 0",
        "write a/cgroup.max.depth 2; a cgroup.max.depth 2",
    ]);
    assert_eq!(history::direct(&sequence, &effects).as_ref(), Some(&direct));
    assert_eq!(told(&history::differences(&sequence, &effects, &direct, &built)), ["5: a/pids.max is 3, not max"]);
}

fn difference(after: usize, file: &str, old: &str, new: &str) -> Anomaly {
    Anomaly::new(Oracle::TwoKernels, after, Subject::item("a", file, None), old.to_owned(), new.to_owned())
}

#[test]
fn a_known_difference_hides_its_own_controller_and_no_other() {
    let (known, _) = run(&["start", "mkdir a", "write a/memory.max 16E"]);
    let mut causes = Causes::default();
    causes.add(&known, &difference(2, "memory.max", "0", "max"));
    let (sequence, _) =
        run(&["start", "write a/memory.low 18446744073709551616", "write a/memory.max 7M", "write a/pids.max 1"]);
    let anomalies = [
        difference(1, "memory.low", "0", "max"),
        difference(2, "memory.max", "1", "2"),
        difference(3, "pids.max", "1", "2"),
    ];
    assert_eq!(causes.sift(&sequence, &anomalies, None).new, Some(&anomalies[2]));
    assert_eq!(Causes::default().sift(&sequence, &anomalies, None).new, Some(&anomalies[0]));
    causes.note(&sequence, &anomalies);
    assert_eq!(causes.steering().odds.into_keys().collect::<Vec<_>>(), ["overflowing-memory 16E"]);
}

#[test]
fn programs_are_shorter_where_comparisons_are_often_cut_short() {
    let longest = |actions_to_a_spoiler| {
        let programs = programs(3, 10, &Steering { actions_to_a_spoiler, ..Steering::default() });
        programs.iter().map(|it| it.actions.len()).max().unwrap()
    };
    assert!(longest(Some(10)) < 70 && longest(None) > 80, "{} {}", longest(Some(10)), longest(None));
}

/// Whether the second of two shrunk programs, each with the difference that it ends in, joins the first.
fn are_merged(programs: [(&str, &str, Subject, &str, &str); 2]) -> bool {
    let [(first, known), (second, new)] = programs.map(|(set_up, last, subject, old, new)| {
        let lines: Vec<&str> = ["start"].into_iter().chain(set_up.split(", ")).chain([last]).collect();
        (run(&lines).0, Anomaly::new(Oracle::TwoKernels, lines.len() - 1, subject, old.to_owned(), new.to_owned()))
    });
    let mut causes = Causes::default();
    causes.add(&first, &known);
    let is_hidden = causes.sift(&second, std::slice::from_ref(&new), None).new.is_none();
    is_hidden || causes.merge(&second, &[], &new)
}

#[test]
fn one_symptom_at_another_kind_of_step_is_another_cause() {
    let confined = "mkdir a, write a/cpuset.cpus 1, spawn p in a";
    let stays = |last| (confined, last, Subject::item("$p", "affinity", None), "0-2", "1");
    assert!(!are_merged([stays("write a/cpuset.cpus 0-2"), stays("write cgroup.subtree_control -cpuset")]));
    assert!(are_merged([stays("write cgroup.procs $p"), stays("write cgroup.subtree_control -cpuset")]));
}

#[test]
fn one_errno_after_the_same_step_is_one_cause() {
    let moved = "mkdir a, mkdir a/b, spawn p in a/b, write cgroup.procs $p";
    let refused = |set_up, last, errno| (set_up, last, Subject::Result, "ok", errno);
    let first = || refused(moved, "spawn q in a", "EBUSY");
    assert!(are_merged([first(), refused(moved, "write a/cgroup.subtree_control +pids", "EBUSY")]));
    assert!(!are_merged([first(), refused(moved, "mkdir a/c", "EAGAIN")]));
    assert!(!are_merged([first(), refused("mkdir a", "rmdir a", "EBUSY")]));
}

#[test]
fn shrinking_drops_a_cgroup_that_is_removed_and_made_again() {
    let (sequence, _) = run(&["start", "mkdir a", "rmdir a", "write cgroup.freeze 1", "mkdir a"]);
    let shows_after = |it: &Sequence| {
        let is_sound = Model::foresee(it).into_iter().all(|is_accepted| is_accepted);
        Ok::<_, ()>((is_sound && shapes(it).ends_with(&["freeze".into(), "mkdir".into()])).then_some(it.actions.len()))
    };
    assert_eq!(shapes(&shrink(sequence, shows_after).unwrap()), ["freeze", "mkdir"]);
}

#[test]
fn a_program_below_the_root_keeps_the_controllers_that_it_uses() {
    let (sequence, _) = run(&["start", "mkdir $root/a", "write $root/a/cpuset.cpus 1"]);
    let sequence = Sequence { top: ROOT_CGROUP, controllers: vec!["cpuset".into(), "cpu".into()], ..sequence };
    let shows_after =
        |it: &Sequence| Ok::<_, ()>((it.top == ROOT_CGROUP && it.actions == sequence.actions).then_some(2));
    assert_eq!(shrink(sequence.clone(), shows_after).unwrap().controllers, ["cpuset"]);
}

#[test]
fn a_finding_waits_where_the_kernel_goes_on_working_and_says_what_differs() {
    let lines = |state| ["start", "mkdir a", "rmdir b => ENOENT", "write a/cgroup.kill 1", state];
    let ((sequence, old), (_, new)) =
        (run(&lines("spawn p in a; $p state S")), run(&lines("spawn p in a; $p state Z")));
    let anomaly = compare::differences(&sequence, &old, &new).remove(0);
    let kernels = vec!["old".to_owned(), "new\n  rmdir .".to_owned()];
    let evidence = Evidence { sequence, anomaly, effects: vec![old, new], kernels, cpus: 3 };
    assert_eq!(evidence.name(), "state-after-rmdir-kill-spawn");
    let text = evidence.text("it").unwrap();
    let (comment, steps) = text.split_once("check it\n").unwrap();
    assert!(
        comment.ends_with(
            "then clone the process p into a: the state of p is \"S\" on old, and \"Z\" on new   rmdir ..\n"
        )
    );
    let expected = [
        "mkdir a",
        "given rmdir b => ENOENT",
        "settle",
        "write a/cgroup.kill 1",
        "spawn p in a",
        "settle",
        "state $p => \"S\"",
    ];
    assert_eq!(steps.lines().map(str::trim).collect::<Vec<_>>(), expected);
}

#[test]
fn the_check_of_an_invariant_reads_whatever_else_may_be_the_wrong_one() {
    let last_steps = |lines: &[&str], unannounced: &[(&str, &str)], count: usize| {
        let (sequence, mut effects) = run(lines);
        effects[lines.len() - 1].unannounced = unannounced.iter().map(|&(it, file)| (it.into(), file.into())).collect();
        let anomaly = invariants::breaches(&sequence, &effects).remove(0);
        let evidence = Evidence { sequence, anomaly, effects: vec![effects], kernels: vec!["k".to_owned()], cpus: 3 };
        let text = evidence.text("it").unwrap();
        text.lines().skip(text.lines().count() - count).map(str::trim).collect::<Vec<_>>().join("; ")
    };
    let file = "hugetlb.2MB.rsvd.current";
    let (start, spawn) = (format!("start; . {file} 0"), "spawn p in .; $p state S; $p cgroup $path");
    assert_eq!(
        last_steps(&[&start, spawn, &format!("mkdir a; a {file} 0"), &format!("mkdir b; b {file} 2097152")], &[], 3),
        format!("read a/{file} as part1; read b/{file} as part2; read {file} => >= $part1+$part2")
    );
    assert_eq!(
        last_steps(
            &["start; . cpuset.cpus.effective 0", "mkdir a; a cpuset.cpus 1; a cpuset.cpus.effective 1"],
            &[],
            2
        ),
        "given read cpuset.cpus.effective => 0; read a/cpuset.cpus.effective => 0"
    );
    assert_eq!(
        last_steps(&["start; . pids.events max 0", "mkdir a; . pids.events max 1"], &[(".", "pids.events")], 4),
        "read &events as before; mkdir a; given read pids.events => not $before; until poll &events => has pri"
    );
}
