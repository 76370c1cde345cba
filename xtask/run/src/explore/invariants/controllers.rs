//! The invariants of the controllers.

use std::collections::BTreeSet;

use peakrig_language::explore::{AFFINITY, STATE};

use super::{Invariant, Moment, Place, invariant};
use crate::explore::compare::MARGIN;
use crate::explore::files::{self, ReadingKind};
use crate::explore::sequence::ROOT_CGROUP;
use crate::explore::state::{State, fields, word};

const PIDS: &str = "PID Interface Files";
const MEMORY: &str = "Memory Interface Files";
const CPUSET: &str = "Cpuset Interface Files";
const PARTITION: &str = "cpuset.cpus.partition";
const EFFECTIVE: &str = "cpuset.cpus.effective";

pub(super) const INVARIANTS: &[Invariant] = &[
    invariant(PIDS, "pids.current counts the subtree's tasks, and its zombies at most.", pids_current),
    invariant(PIDS, "A fork is refused at the pids.max of a cgroup or an ancestor, and only there.", pids_limit),
    invariant(MEMORY, "A peak is never below the present usage.", peaks),
    invariant(MEMORY, "A cgroup's usage includes that of its children.", usage_adds_up),
    invariant(MEMORY, "A cgroup's events include its local ones and those of its children.", events_add_up),
    invariant(MEMORY, "Usage stays within memory.max.", within_limit),
    invariant("HugeTLB Interface Files", "No huge page is charged once no task is left.", huge_pages_go),
    invariant("CPU Interface Files", "cpu.max.burst is at most the quota of cpu.max.", burst),
    invariant("CPU Interface Files", "cpu.weight.nice is the nice value nearest to cpu.weight.", nice),
    invariant(CPUSET, "A member has the CPUs that it asks for and its parent has, or else all of those.", member_cpus),
    invariant(CPUSET, "No cgroup outside a partition has its CPUs.", partition_is_exclusive),
    invariant(CPUSET, "Every CPU is the root's or a partition's.", no_cpu_is_lost),
    invariant(CPUSET, "cpuset.cpus.isolated lists the CPUs of the isolated partitions.", isolated),
    invariant(CPUSET, "A task may run only on its cgroup's effective CPUs.", affinity),
];

fn pids_current(moment: &mut Moment<'_>) -> Option<()> {
    let state = moment.state;
    // A zombie stays charged where it died, even if that cgroup is gone.
    let zombies = state.tasks().filter(|task| state.text(task, STATE) == Some("Z")).count() as u64;
    for cgroup in moment.cgroups() {
        let living = state.living_within(cgroup).count() as u64;
        moment.expect_at_least((cgroup, "pids.current", None), living);
        moment.expect_at_most((cgroup, "pids.current", None), living + zombies);
    }
    None
}

fn pids_limit(moment: &mut Moment<'_>) -> Option<()> {
    let action = moment.action.filter(|action| action.newborn().is_some() && !action.word(2).starts_with('&'))?;
    let makers = || moment.before.home(&format!("${}", action.worker.as_ref()?));
    let cgroup = Some(action.word(2)).filter(|named| !named.is_empty()).or_else(makers)?;
    let is_full = |above: &&str| {
        let number = |file: &str| moment.before.number(above, file, None);
        number("pids.current").zip(number("pids.max")).is_some_and(|(current, max)| current >= max)
    };
    moment.expect_refusal(moment.chain(cgroup).iter().any(is_full), "EAGAIN");
    None
}

/// Each cgroup's files that end so, with the rest of their names.
fn ending<'a>(moment: &Moment<'a>, end: &'a str) -> Vec<(&'a str, &'a str, &'a str)> {
    let of = |cgroup: &'a str| moment.state.0[cgroup].keys().map(move |file| (cgroup, file.as_str()));
    let files = moment.cgroups().into_iter().flat_map(of);
    files.filter_map(|(cgroup, file)| Some((cgroup, file, file.strip_suffix(end)?))).collect()
}

/// What the kernel frees between two readings must not count.
fn slack(file: &str) -> u64 {
    if files::facts(file).kind == ReadingKind::Amount { MARGIN } else { 0 }
}

fn peaks(moment: &mut Moment<'_>) -> Option<()> {
    for (cgroup, file, stem) in ending(moment, "peak") {
        moment.expect_at_least_sum((cgroup, file, None), vec![(cgroup, &format!("{stem}current"), None)], slack(file));
    }
    None
}

fn usage_adds_up(moment: &mut Moment<'_>) -> Option<()> {
    for (cgroup, file, _) in ending(moment, "current") {
        let children = moment.state.children(cgroup).map(|child| (child, file, None)).collect();
        moment.expect_at_least_sum((cgroup, file, None), children, slack(file));
    }
    None
}

fn events_add_up(moment: &mut Moment<'_>) -> Option<()> {
    // With an option such as `memory_localevents`, they do not.
    moment.sequence.actions.iter().all(|action| action.verb != "option").then_some(())?;
    let state = moment.state;
    for (cgroup, local, _) in ending(moment, ".events.local") {
        let file = local.strip_suffix(".local")?;
        for (key, _) in fields(state.text(cgroup, local)?) {
            let below = state.children(cgroup).map(|child| (child, file, Some(key)));
            moment.expect_at_least_sum(
                (cgroup, file, Some(key)),
                below.chain([(cgroup, local, Some(key))]).collect(),
                0,
            );
        }
    }
    None
}

fn within_limit(moment: &mut Moment<'_>) -> Option<()> {
    // What cannot be reclaimed may stay above a limit that was lowered.
    moment.action.filter(|action| action.verb == "alloc" && moment.is_done())?;
    for cgroup in moment.cgroups() {
        let Some(limit) = moment.state.number(cgroup, "memory.max", None) else { continue };
        let before = moment.before.number(cgroup, "memory.current", None)?;
        moment.expect_at_most((cgroup, "memory.current", None), limit.max(before).saturating_add(MARGIN / 3));
    }
    None
}

fn huge_pages_go(moment: &mut Moment<'_>) -> Option<()> {
    moment.state.tasks().all(|task| !moment.state.is_alive(task)).then_some(())?;
    for (cgroup, file, _) in ending(moment, "current").into_iter().filter(|(_, file, _)| file.starts_with("hugetlb")) {
        moment.expect_at_most((cgroup, file, None), 0);
    }
    None
}

fn burst(moment: &mut Moment<'_>) -> Option<()> {
    for cgroup in moment.cgroups() {
        let quota = moment.state.words(cgroup, "cpu.max").first().and_then(|quota| quota.parse().ok());
        quota.into_iter().for_each(|quota| moment.expect_at_most((cgroup, "cpu.max.burst", None), quota));
    }
    None
}

fn nice(moment: &mut Moment<'_>) -> Option<()> {
    for cgroup in moment.cgroups() {
        let Some(weight) = moment.state.number(cgroup, "cpu.weight", None) else { continue };
        // Each step of nice is a factor of about 1.25.
        let wanted = (100.0 / weight.max(1) as f64).log(1.25).round().clamp(-20.0, 19.0) as i64;
        let is_near = |text: &str| text.parse().is_ok_and(|nice: i64| nice.abs_diff(wanted) <= 1);
        moment.expect((cgroup, "cpu.weight.nice", None), is_near, || format!("between {} {}", wanted - 1, wanted + 1));
    }
    None
}

type Cpus = BTreeSet<u32>;

fn cpus(list: &str) -> Cpus {
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.split(',').filter_map(range).flatten().collect()
}

fn list(cpus: &Cpus) -> String {
    peakrig_language::cpu_list(&cpus.iter().map(|cpu| *cpu as usize).collect::<Vec<_>>())
}

fn cpus_in(state: &State, cgroup: &str, file: &str) -> Option<Cpus> {
    state.text(cgroup, file).map(cpus)
}

/// The valid partitions' cgroups and CPUs.
fn partitions<'a>(moment: &Moment<'a>) -> Vec<(&'a str, Cpus)> {
    let is_valid = |cgroup: &&str| matches!(moment.state.text(cgroup, PARTITION), Some("root" | "isolated"));
    let valid = moment.cgroups().into_iter().filter(is_valid);
    valid.filter_map(|cgroup| Some((cgroup, cpus_in(moment.state, cgroup, EFFECTIVE)?))).collect()
}

/// What shows that a partition holds its CPUs.
fn holding(partition: &str) -> [Place<'_>; 2] {
    [(partition, PARTITION, None), (partition, EFFECTIVE, None)]
}

fn member_cpus(moment: &mut Moment<'_>) -> Option<()> {
    let partitions = partitions(moment);
    for (cgroup, parent) in moment.pairs() {
        let Some(asked) = cpus_in(moment.state, cgroup, "cpuset.cpus") else { continue };
        if partitions.iter().all(|(partition, _)| *partition != cgroup) {
            let parents = cpus_in(moment.state, parent, EFFECTIVE)?;
            let granted = Some(&asked & &parents).filter(|both| !both.is_empty()).unwrap_or(parents);
            moment.expect_text_given((cgroup, EFFECTIVE, None), &list(&granted), &[(parent, EFFECTIVE, None)]);
        }
    }
    None
}

fn partition_is_exclusive(moment: &mut Moment<'_>) -> Option<()> {
    let partitions = partitions(moment);
    let root = cpus_in(moment.state, ROOT_CGROUP, EFFECTIVE).map(|cpus| (ROOT_CGROUP, cpus));
    for (other, theirs) in partitions.iter().chain(&root) {
        let rivals = || partitions.iter().filter(|(partition, cpus)| partition != other && !cpus.is_disjoint(theirs));
        let left = theirs - &rivals().flat_map(|(_, cpus)| cpus).copied().collect();
        let given: Vec<_> = rivals().flat_map(|(partition, _)| holding(partition)).collect();
        moment.expect_text_given((other, EFFECTIVE, None), &list(&left), &given);
    }
    None
}

fn no_cpu_is_lost(moment: &mut Moment<'_>) -> Option<()> {
    let held = |state: &State| -> Cpus {
        let holds = |it: &&str| *it == ROOT_CGROUP || matches!(state.text(it, PARTITION), Some("root" | "isolated"));
        state.cgroups().filter(holds).filter_map(|cgroup| cpus_in(state, cgroup, EFFECTIVE)).flatten().collect()
    };
    let lost = &held(moment.before) - &held(moment.state);
    moment
        .expect_text((ROOT_CGROUP, EFFECTIVE, None), &list(&(&cpus_in(moment.state, ROOT_CGROUP, EFFECTIVE)? | &lost)));
    None
}

fn isolated(moment: &mut Moment<'_>) -> Option<()> {
    let is_isolated = |(cgroup, _): &(&str, Cpus)| moment.state.text(cgroup, PARTITION) == Some("isolated");
    let isolated: Vec<_> = partitions(moment).into_iter().filter(is_isolated).collect();
    let given: Vec<_> = isolated.iter().flat_map(|(partition, _)| holding(partition)).collect();
    let all: Cpus = isolated.into_iter().flat_map(|(_, cpus)| cpus).collect();
    moment.expect_text_given((ROOT_CGROUP, "cpuset.cpus.isolated", None), &list(&all), &given);
    None
}

fn affinity(moment: &mut Moment<'_>) -> Option<()> {
    let has_pinned = moment.sequence.actions.iter().any(|action| action.verb == "pin");
    for task in moment.state.tasks().filter(|task| moment.state.is_alive(task)) {
        let chain = moment.chain(moment.state.home(task)?);
        let allowed = chain.iter().rev().find_map(|cgroup| cpus_in(moment.state, cgroup, EFFECTIVE))?;
        let own = moment.state.text(task, AFFINITY).map(cpus).filter(|_| has_pinned);
        let wanted = own.map(|own| &own & &allowed).filter(|both| !both.is_empty()).unwrap_or(allowed);
        moment.expect((task, AFFINITY, None), |text| cpus(text) == wanted, || word(&list(&wanted)));
    }
    None
}
