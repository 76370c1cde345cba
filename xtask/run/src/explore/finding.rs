//! A shrunk program as a check that a stranger can read, with a name and a summary.

use anyhow::{Context, Result};
use peakrig_language::explore::{AFFINITY, Effect, RESPONSIVE, STATE};
use peakrig_language::script::parse;
use peakrig_language::{Check, Reading};

use super::anomaly::{Anomaly, Grounds, Oracle};
use super::sequence::{ROOT_CGROUP, Sequence, join};
use super::state::{Effects, Subject, is_task, text_of};

/// How many of a program's steps its name tells of.
const SHAPES_IN_A_NAME: usize = 3;

/// A shrunk program, with what it did on each kernel.
pub struct Evidence {
    pub sequence: Sequence,
    pub anomaly: Anomaly,
    pub effects: Vec<Effects>,
    /// The kernels' names, the old one first. A fault has only the one that showed it.
    pub kernels: Vec<String>,
    pub cpus: u8,
}

fn shown(expectation: &str) -> &str {
    match expectation {
        "\"\"" => "empty",
        "has pri" => "pri",
        _ => expectation.strip_prefix("words ").unwrap_or(expectation),
    }
}

/// Adds the steps that read the grounds, and gives the expectation if it refers to them.
fn read_grounds(grounds: &Grounds, steps: &mut Vec<String>) -> Option<String> {
    match grounds {
        Grounds::Given(readings) => {
            steps.extend(readings.iter().filter_map(|(it, value)| Some(format!("given {} => {value}", it.step()?))));
            None
        }
        Grounds::Sum { terms, slack } => {
            let named = || terms.iter().filter_map(Subject::step).zip((1..).map(|number| format!("part{number}")));
            steps.extend(named().map(|(step, name)| format!("{step} as {name}")));
            let sum = named().map(|(_, name)| format!("${name}")).collect::<Vec<_>>().join("+");
            Some(if *slack == 0 { format!(">= {sum}") } else { format!(">= {sum}-{slack}") })
        }
    }
}

impl Evidence {
    pub fn name(&self) -> String {
        let Evidence { sequence, anomaly, .. } = self;
        let mut shapes = sequence.essentials();
        let last = sequence.actions.len().checked_sub(1).map(|last| sequence.shape(last));
        shapes.retain(|shape| Some(shape) != last.as_ref());
        shapes.extend(last);
        let what = match &anomaly.subject {
            Subject::Result => shapes.pop().unwrap_or_default() + "-result",
            Subject::Item { owner, item, .. } if is_task(owner) => item.clone(),
            Subject::Item { item, key, .. } => format!("{item} {}", key.as_deref().unwrap_or_default()),
            Subject::Presence { file, .. } => format!("{file}-presence"),
            Subject::Notification { file, .. } => format!("{file}-notification"),
            Subject::KernelLog => anomaly.found.split(' ').next().unwrap_or_default().to_owned(),
        };
        shapes.retain(|shape| shape != what.trim_end());
        let recent = shapes[shapes.len().saturating_sub(SHAPES_IN_A_NAME)..].join(" ");
        let name = if recent.is_empty() { what } else { format!("{what} after {recent}") }.to_lowercase();
        name.split(|letter: char| !letter.is_ascii_alphanumeric())
            .filter(|it| !it.is_empty())
            .collect::<Vec<_>>()
            .join("-")
    }

    /// Whether the kernel goes on working after an action has returned.
    fn leaves_work(&self, index: usize) -> bool {
        let newborn = self.sequence.actions[index].newborn().map(|name| format!("${name}"));
        let stirs_a_task = |effect: &Effect| {
            effect.changes.iter().filter(|(_, item, _)| item == STATE || item == RESPONSIVE).any(|(task, _, now)| {
                let is_plain_birth = matches!(now.as_ref().and_then(text_of), Some("S" | "yes"));
                !(Some(task) == newborn.as_ref() && is_plain_birth)
            })
        };
        let shape = self.sequence.shape(index);
        let is_undone = |effects: &Effects| {
            effects.get(index + 1).is_some_and(|it| it.result == Some(Reading::Errno("ENOMEM".into())))
        };
        matches!(&*shape, "rmdir" | "disable" | "threaded")
            || self.effects.iter().any(is_undone)
            || (shape != "reap" && self.effects.iter().filter_map(|effects| effects.get(index + 1)).any(stirs_a_task))
    }

    /// An action, with the result that it had everywhere.
    fn set_up(&self, index: usize) -> String {
        let action = &self.sequence.actions[index];
        let results: Vec<_> = self.effects.iter().map(|effects| effects.get(index + 1)?.result.as_ref()).collect();
        match results[0] {
            _ if results.iter().all(|result| result.and_then(text_of).is_some()) => action.to_string(),
            Some(Reading::Errno(errno)) if errno.starts_with('E') && results.iter().all(|it| *it == results[0]) => {
                format!("given {action} => {errno}")
            }
            _ => format!("maybe {action}"),
        }
    }

    fn steps(&self) -> Vec<String> {
        let Evidence { sequence, anomaly: Anomaly { oracle, subject, expected, grounds, .. }, .. } = self;
        let mut steps = Vec::new();
        let counts_cpus =
            matches!(subject, Subject::Item { item, .. } if item == AFFINITY || item.starts_with("cpuset"));
        if counts_cpus || sequence.controllers.iter().any(|name| name == "cpuset") {
            let online = peakrig_language::cpu_list(&(0..self.cpus.into()).collect::<Vec<usize>>());
            steps.push(format!("require read /sys/devices/system/cpu/online => {online}"));
        }
        steps.extend(sequence.preparation().iter().map(|step| (*step).to_owned()));
        if *subject == Subject::KernelLog {
            steps.extend(subject.step().map(|step| step + " as before"));
        }
        for (index, action) in sequence.actions.iter().enumerate() {
            let is_last = index + 1 == sequence.actions.len();
            if is_last && let Subject::Notification { cgroup, file } = subject {
                // An earlier notification may still be held back.
                steps.push("settle".to_owned());
                steps.extend([format!("open events {}", join(cgroup, file)), "read &events as before".to_owned()]);
            }
            if is_last && *subject == Subject::Result {
                steps.push(format!("{action} => {expected}"));
                return steps;
            }
            steps.push(self.set_up(index));
            let looks_at_a_task = matches!(subject, Subject::Item { item, .. } if item == STATE || item == RESPONSIVE);
            if self.leaves_work(index) || (is_last && (looks_at_a_task || *subject == Subject::KernelLog)) {
                steps.push("settle".to_owned());
            }
        }
        if let (Oracle::Invariant, Subject::Notification { cgroup, file }) = (oracle, subject) {
            steps.push(format!("given read {} => not $before", join(cgroup, file)));
        }
        let expected =
            grounds.as_ref().and_then(|grounds| read_grounds(grounds, &mut steps)).unwrap_or(expected.clone());
        // A notification may be held back for a moment.
        let until = if expected == "has pri" { "until " } else { "" };
        steps.extend(subject.step().map(|step| format!("{until}{step} => {expected}")));
        steps
    }

    fn text_with(&self, name: &str, comment: &str) -> String {
        let Evidence { sequence, anomaly, cpus, .. } = self;
        let section = anomaly.promise.map_or("Interface Files", |promise| promise.section);
        let mut lines = vec![format!("section {section}"), format!("guest cpus={cpus}")];
        lines.extend(
            (!sequence.controllers.is_empty()).then(|| format!("controllers {}", sequence.controllers.join(" "))),
        );
        if sequence.top == ROOT_CGROUP || anomaly.is_fault() || !sequence.preparation().is_empty() {
            lines.push("needs throwaway".to_owned());
        }
        let comment = comment.replace(['\n', '\r'], " ");
        format!("{}\n\n# {comment}\ncheck {name}\n  {}\n", lines.join("\n"), self.steps().join("\n  "))
    }

    /// The steps in words, and what they lead to.
    pub fn summary(&self) -> Result<String> {
        let Evidence { sequence, anomaly: Anomaly { oracle, subject, expected, found, promise, .. }, kernels, .. } =
            self;
        let check = parsed(&self.text_with("finding", "A finding."))?;
        let is_told = |index: &usize| {
            *index + 1 == sequence.actions.len() || !matches!(&*sequence.shape(*index), "mkdir" | "enable")
        };
        let told = (0..sequence.actions.len()).filter(is_told).filter_map(|index| {
            let step = check.steps.iter().find(|step| step.text == sequence.actions[index].to_string())?;
            Some(peakrig_explain::action(&check, step))
        });
        let story = Some(told.collect::<Vec<_>>().join(", then ")).filter(|it| !it.is_empty());
        let story = peakrig_explain::capitalised(&story.unwrap_or("make a cgroup".to_owned()));
        let (what, expected, found, kernel) = (subject.in_words(), shown(expected), shown(found), &kernels[0]);
        Ok(match (oracle, promise) {
            (Oracle::TwoKernels, _) => {
                format!("{story}: {what} is {expected} on {kernel}, and {found} on {}.", kernels[1])
            }
            (Oracle::Fault, _) => format!("{story}: {kernel} logs a {}.", self.anomaly.found),
            (_, Some(promise)) => {
                format!("{story}: on {kernel}, {what} is {found}, and not {expected}. {}", promise.text)
            }
            (_, None) => {
                format!("{story}: on {kernel}, {what} is {found}, and {expected} if the same is built directly.")
            }
        })
    }

    /// The `.checks` file.
    pub fn text(&self, name: &str) -> Result<String> {
        Ok(self.text_with(name, &self.summary()?))
    }
}

pub fn parsed(text: &str) -> Result<Check> {
    parse(&[("the finding", text)]).with_context(|| text.to_owned())?.pop().context("a finding has a check")
}
