//! The invariants of the tree, its tasks and the files in general.

use peakrig_language::Reading;
use peakrig_language::explore::{RESPONSIVE, STATE};

use super::{Invariant, Moment, invariant};
use crate::explore::compare::contrast_item;
use crate::explore::files::{self, THREADED};
use crate::explore::sequence::{ROOT_CGROUP, is_within, split_path};
use crate::explore::state::{Subject, fields, is_task};

const CORE: &str = "Core Interface Files";

pub(super) const INVARIANTS: &[Invariant] = &[
    invariant("Interface Files", "A refused step changes nothing but counts of events.", refusal_changes_nothing),
    invariant("Interface Files", "A write changes no setting of another cgroup.", write_stays_in_its_cgroup),
    invariant("Interface Files", "A count of events or a peak never falls.", counts_never_fall),
    invariant("Processes", "A task that is moved is in the cgroup that it was written to.", move_arrives),
    invariant("Processes", "A task is born in its maker's cgroup, or in the one that is named.", birth_place),
    invariant("Processes", "A task ends only if it exits or is killed.", no_death_without_cause),
    invariant(CORE, "cgroup.kill ends every process of the subtree.", kill_ends_all),
    invariant(CORE, "cgroup.threads lists the live tasks that /proc places in the cgroup.", threads_are_listed),
    invariant(CORE, "populated is 1 if the subtree has a live task, and else 0.", populated),
    invariant(CORE, "A cgroup is frozen if it or an ancestor has 1 in cgroup.freeze, and else not.", frozen),
    invariant(CORE, "A task runs unless it is stopped or its cgroup is frozen.", frozen_tasks),
    invariant(CORE, "cgroup.stat counts the descendants, and the cgroups that have each controller.", descendants),
    invariant(CORE, "mkdir is refused at cgroup.max.depth or cgroup.max.descendants, and only there.", tree_limits),
    invariant("Top-down Constraint", "A cgroup has the controllers that its parent hands down.", controllers),
    invariant("Enabling and Disabling", "A cgroup has the files of its controllers, and of no other.", files_follow),
    invariant("No Internal Process Constraint", "A cgroup that hands a domain controller down has no task.", leaves),
    invariant("Threads", "A cgroup's type follows from those of its parent and its children.", types),
    invariant("Conventions", "A change of an events file is notified.", notified),
];

fn refusal_changes_nothing(moment: &mut Moment<'_>) -> Option<()> {
    // A charge that is refused may have called the OOM killer first.
    moment.errno().filter(|errno| !matches!(*errno, "DEAD" | "ENOMEM"))?;
    for (owner, item, _) in moment.effect.changes.iter().filter(|(_, item, _)| !files::facts(item).is_cumulative) {
        moment.report(contrast_item([moment.before, moment.state], owner, item));
    }
    None
}

fn write_stays_in_its_cgroup(moment: &mut Moment<'_>) -> Option<()> {
    let write =
        moment.write.filter(|write| !matches!(write.file, "cgroup.procs" | "cgroup.threads" | "cgroup.type"))?;
    for (owner, item, _) in &moment.effect.changes {
        if item == write.file && owner != write.cgroup && item != "cpuset.cpus.partition" {
            moment.report(contrast_item([moment.before, moment.state], owner, item));
        }
    }
    None
}

fn counts_never_fall(moment: &mut Moment<'_>) -> Option<()> {
    // These options switch the files between two sets of counts.
    moment.sequence.actions.iter().all(|action| action.verb != "option").then_some(())?;
    for (owner, item, _) in &moment.effect.changes {
        let before = moment.before.text(owner, item).filter(|_| files::facts(item).is_cumulative);
        let Some(before) = before.filter(|_| !item.ends_with("current")) else { continue };
        let keyed = fields(before).map(|(key, value)| (Some(key), value));
        for (key, value) in keyed.chain([(None, before)]) {
            if let Ok(least) = value.parse() {
                moment.expect_at_least((owner, item, key), least);
            }
        }
    }
    None
}

fn expect_home(moment: &mut Moment<'_>, task: &str, cgroup: &str) {
    let shown = cgroup.strip_prefix(ROOT_CGROUP).map_or(format!("$path/{cgroup}").replace("/.", ""), str::to_owned);
    if moment.state.is_alive(task) {
        moment.expect_text((task, "cgroup", None), &shown);
    }
}

fn move_arrives(moment: &mut Moment<'_>) -> Option<()> {
    let write = moment.write.filter(|write| moment.is_done() && is_task(write.value))?;
    expect_home(moment, write.value, write.cgroup);
    None
}

fn birth_place(moment: &mut Moment<'_>) -> Option<()> {
    let action = moment.action.filter(|action| !action.word(2).starts_with('&'))?;
    let task = format!("${}", action.newborn().filter(|_| moment.is_done())?);
    let makers = || moment.before.home(&format!("${}", action.worker.as_ref()?));
    expect_home(moment, &task, Some(action.word(2)).filter(|named| !named.is_empty()).or_else(makers)?);
    None
}

fn no_death_without_cause(moment: &mut Moment<'_>) -> Option<()> {
    let has_memory = moment.sequence.controllers.iter().any(|name| name == "memory" || name == "hugetlb");
    let action = moment.action.filter(|action| !has_memory && !action.verb.starts_with("exit"))?;
    let kill = moment.write.filter(|write| write.file == "cgroup.kill");
    (action.word(1) != "KILL").then_some(())?;
    for task in moment.state.tasks().filter(|task| !moment.state.is_alive(task)) {
        let was_alive = moment.before.is_alive(task) || moment.before.text(task, STATE).is_none();
        let is_spared = kill.is_none_or(|kill| moment.before.living_within(kill.cgroup).all(|other| other != task));
        if was_alive && is_spared {
            moment.expect_text((task, STATE, None), "S");
        }
    }
    None
}

fn kill_ends_all(moment: &mut Moment<'_>) -> Option<()> {
    let write = moment.write.filter(|write| write.file == "cgroup.kill" && moment.is_done())?;
    for task in moment.state.living_within(write.cgroup) {
        moment.expect((task, STATE, None), |_| false, || "\"Z\" or \"gone\"".to_owned());
    }
    None
}

fn threads_are_listed(moment: &mut Moment<'_>) -> Option<()> {
    let state = moment.state;
    // A first thread that has exited stays listed for as long as its process lives.
    state.tasks().all(|task| state.text(task, STATE) != Some("Z") || moment.sequence.has_no_threads()).then_some(())?;
    for cgroup in moment.cgroups() {
        let own: Vec<&str> = state.living_within(cgroup).filter(|task| state.home(task) == Some(cgroup)).collect();
        moment.expect_words((cgroup, "cgroup.threads", None), &own);
    }
    None
}

fn bit(is_set: bool) -> &'static str {
    if is_set { "1" } else { "0" }
}

fn populated(moment: &mut Moment<'_>) -> Option<()> {
    for cgroup in moment.cgroups() {
        let has_task = moment.state.living_within(cgroup).next().is_some();
        moment.expect_text((cgroup, "cgroup.events", Some("populated")), bit(has_task));
    }
    None
}

fn is_to_freeze(moment: &Moment<'_>, cgroup: &str) -> bool {
    moment.chain(cgroup).iter().any(|above| moment.state.text(above, "cgroup.freeze") == Some("1"))
}

fn frozen(moment: &mut Moment<'_>) -> Option<()> {
    for cgroup in moment.cgroups() {
        moment.expect_text((cgroup, "cgroup.events", Some("frozen")), bit(is_to_freeze(moment, cgroup)));
    }
    None
}

fn frozen_tasks(moment: &mut Moment<'_>) -> Option<()> {
    for task in moment.state.tasks().filter(|task| moment.state.text(task, STATE) == Some("S")) {
        let runs = !is_to_freeze(moment, moment.state.home(task)?);
        moment.expect_text((task, RESPONSIVE, None), if runs { "yes" } else { "no" });
    }
    None
}

fn descendants(moment: &mut Moment<'_>) -> Option<()> {
    for cgroup in moment.cgroups() {
        let within: Vec<&str> = moment.cgroups().into_iter().filter(|other| is_within(other, cgroup)).collect();
        moment.expect_text((cgroup, "cgroup.stat", Some("nr_descendants")), &(within.len() - 1).to_string());
        // The io controller brings the memory controller along unseen.
        for name in moment.sequence.controllers.iter().filter(|name| *name != "memory") {
            let has_it = |other: &&&str| moment.state.words(other, "cgroup.controllers").contains(&name.as_str());
            let count = within.iter().filter(has_it).count();
            moment.expect_text((cgroup, "cgroup.stat", Some(&format!("nr_subsys_{name}"))), &count.to_string());
        }
    }
    None
}

fn tree_limits(moment: &mut Moment<'_>) -> Option<()> {
    let parent = split_path(moment.action.filter(|action| action.verb == "mkdir")?.word(0)).0;
    let is_hit = moment.chain(parent).iter().rev().enumerate().any(|(depth, above)| {
        let reaches =
            |file: &str, count: usize| moment.before.number(above, file, None).is_some_and(|it| count as u64 >= it);
        let descendants = moment.before.cgroups().filter(|other| is_within(other, above)).count() - 1;
        reaches("cgroup.max.depth", depth) || reaches("cgroup.max.descendants", descendants)
    });
    moment.expect_refusal(is_hit, "EAGAIN");
    None
}

fn controllers(moment: &mut Moment<'_>) -> Option<()> {
    for (cgroup, parent) in moment.pairs() {
        let mut handed_down = moment.state.words(parent, "cgroup.subtree_control");
        handed_down
            .retain(|name| moment.state.text(cgroup, "cgroup.type") != Some("threaded") || THREADED.contains(name));
        moment.expect_words((cgroup, "cgroup.controllers", None), &handed_down);
    }
    None
}

fn files_follow(moment: &mut Moment<'_>) -> Option<()> {
    for (cgroup, parent) in moment.pairs() {
        let handed_down = moment.state.words(parent, "cgroup.subtree_control");
        for name in &moment.sequence.controllers {
            let is_its = |file: &&String| files::controller_of(file) == name;
            let found = moment.state.0[cgroup].keys().find(is_its);
            let (file, expected, found) = match (handed_down.contains(&name.as_str()), found) {
                (false, Some(file)) => (file, "no", "yes"),
                (true, None) => (moment.state.0[parent].keys().rfind(is_its)?, "yes", "no"),
                _ => continue,
            };
            let subject = Subject::Presence { cgroup: cgroup.to_owned(), file: file.clone() };
            moment.report([(subject, expected.to_owned(), found.to_owned())]);
        }
    }
    None
}

fn leaves(moment: &mut Moment<'_>) -> Option<()> {
    for cgroup in moment.cgroups() {
        if moment.state.words(cgroup, "cgroup.subtree_control").iter().any(|name| !THREADED.contains(name)) {
            moment.expect_words((cgroup, "cgroup.threads", None), &[]);
        }
    }
    None
}

fn types(moment: &mut Moment<'_>) -> Option<()> {
    let state = moment.state;
    let type_of = |cgroup: &str| state.text(cgroup, "cgroup.type").unwrap_or("domain");
    for cgroup in moment.cgroups().into_iter().filter(|cgroup| type_of(cgroup) != "threaded") {
        let is_mixed = state.living_within(cgroup).any(|task| state.home(task) == Some(cgroup))
            && state.words(cgroup, "cgroup.subtree_control").iter().any(|name| THREADED.contains(name));
        let wanted = match state.parent(cgroup).map_or("domain", type_of) {
            "domain" if is_mixed || state.children(cgroup).any(|child| type_of(child) == "threaded") => {
                "domain threaded"
            }
            "domain" => "domain",
            _ => "domain invalid",
        };
        moment.expect_text((cgroup, "cgroup.type", None), wanted);
    }
    None
}

fn notified(moment: &mut Moment<'_>) -> Option<()> {
    moment.action.filter(|action| action.verb != "option")?;
    for (cgroup, file) in &moment.effect.unannounced {
        if matches!(moment.state.reading(cgroup, file), Some(Reading::Value(_))) {
            let subject = Subject::Notification { cgroup: cgroup.clone(), file: file.clone() };
            moment.report([(subject, "has pri".to_owned(), "none".to_owned())]);
        }
    }
    None
}
