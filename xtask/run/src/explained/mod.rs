//! The checks of a cell that fail or have changed, in sentences. A run stores them, so that it can be shown
//! without its `.checks` files.

pub(crate) mod peaks;

use peakrig_explain::{ExplainedStep, Explanation, StepStatus};
use peakrig_language::script::Step;
use peakrig_language::{Check, Outcome, Report};

use peakrig_base::text::plain;
use peakrig_model::answer::Answer;
use peakrig_model::change;
use peakrig_model::explained::{ExplainedCheck, StepSentence, StepState};
use peakrig_model::family::ChecksOrigin;
use peakrig_model::probe::Probe;
use peakrig_model::run::Record;
use peakrig_model::snapshot::{Item, ItemOutcome, Snapshot};

/// What was expected and what came is left out of a headline if it is longer than this.
const LONGEST_GIST: usize = 60;

/// Those that have changed come first. `command` gives the line that starts one of the rig's commands.
pub fn checks(
    record: &Record,
    answer: &Answer,
    probe: Option<&Probe>,
    command: impl Fn(&str) -> String,
) -> Vec<ExplainedCheck> {
    let find = |id: &str| probe.zip(probe?.program()?.checks.iter().find(|check| check.id == id));
    let texts = record.snapshot.as_deref().zip(record.diff.as_deref());
    let before = texts.and_then(|(after, diff)| change::before(after, diff));
    let [old, new] = [&before, &record.snapshot].map(|text| Snapshot::read(text.as_deref().unwrap_or_default()));
    let (was, is) = (old.measured(), new.measured());
    // Where a whole set-up comes or goes, no single check is to blame.
    let has_changed = |id: &str| !was.is_empty() && !is.is_empty() && was.get(id) != is.get(id);
    let mut checks: Vec<_> = match answer {
        Answer::Parity(report) => peaks::checks(report, has_changed),
        Answer::Cgroup(report) => (report.checks.iter())
            .filter(|it| it.outcome == Some(Outcome::Fail) || has_changed(&it.id))
            .map(|it| {
                let changed = has_changed(&it.id);
                let mut explained = match find(&it.id) {
                    Some((probe, check)) => ExplainedCheck {
                        commands: commands(probe, check, &command),
                        ..in_sentences(check, report, old.items.get(&*it.id).filter(|_| changed))
                    },
                    None => ExplainedCheck { id: it.id.clone(), ..ExplainedCheck::default() },
                };
                if it.outcome.is_some() && explained.steps.is_empty() {
                    explained.steps = as_stored(report, &it.id);
                }
                ExplainedCheck { fails: it.outcome == Some(Outcome::Fail), changed, ..explained }
            })
            .collect(),
        Answer::Surface(_) | Answer::Suite(_) | Answer::Command(_) => Vec::new(),
    };
    checks.sort_by_key(|check| (!check.changed, !check.fails));
    checks
}

fn commands(probe: &Probe, check: &Check, command: impl Fn(&str) -> String) -> Vec<String> {
    let name = format!("{}/{}", probe.name(), check.id);
    let line = |verb| match probe {
        Probe::Family(family) if matches!(family.origin(), Some(ChecksOrigin::Flag(_))) => {
            format!("{} {} {}", command(verb), shell_words::quote(&check.id), probe.flags())
        }
        _ => format!("{} {}", command(verb), shell_words::quote(&name)),
    };
    let in_c = peakrig_explain::reproducer(&name, check, probe.controllers()).is_ok();
    [line("explain")].into_iter().chain(in_c.then(|| line("reproducer") + " > repro.c")).collect()
}

fn in_sentences(check: &Check, report: &Report, old: Option<&Item<'_>>) -> ExplainedCheck {
    let (mut now, old) = (Explanation::with_report(check, report), old.map(|item| of_item(check, item)));
    // A headline stands for many cells, so it has none of one run's pids and amounts.
    let outcome = report.checks.iter().find(|outcome| outcome.id == check.id);
    let stable = outcome.map(|outcome| Explanation::with_results(check, outcome, &report.steps));
    let summary = now.summary();
    now.steps.retain(|_| now.outcome.is_some() && now.note.is_none());
    let sentence = |step: &ExplainedStep| StepSentence {
        text: step.to_string(),
        state: match step.status {
            StepStatus::Failed => StepState::Failed,
            StepStatus::NeverRan => StepState::NeverRan,
            _ => StepState::Ran,
        },
    };
    ExplainedCheck {
        id: check.id.clone(),
        gist: stable.and_then(|stable| gist(check, &stable, old.as_ref())),
        before: old.map(|old| old.summary()).filter(|before| !before.is_empty()),
        setting: format!("From {}. {}", now.section, now.setting.join(" ")),
        steps: now.steps.iter().map(sentence).collect(),
        promise: now.promise,
        summary,
        ..ExplainedCheck::default()
    }
}

fn of_item(check: &Check, item: &Item<'_>) -> Explanation {
    let outcome = match item.outcome {
        ItemOutcome::Pass => Some(Outcome::Pass),
        ItemOutcome::Fail => Some(Outcome::Fail),
        ItemOutcome::Observed => Some(Outcome::Observed),
        _ => None,
    };
    let results: Vec<_> = item.steps.iter().map(|line| (line.step, line.result)).collect();
    Explanation::with_snapshot(check, outcome, item.reason, &results)
}

/// The first step that differs from before, or else that fails: its file, and what it gave.
fn gist(check: &Check, now: &Explanation, old: Option<&Explanation>) -> Option<String> {
    let earlier = |index: usize| old?.steps[index].got.as_ref();
    let differs = |index: &usize| earlier(*index).zip(now.steps[*index].got.as_ref()).is_some_and(|(a, b)| a != b);
    let fails = |index: &usize| now.steps[*index].status == StepStatus::Failed;
    let all = 0..now.steps.len();
    let index = (all.clone().find(|index| fails(index) && differs(index)))
        .or_else(|| all.clone().find(fails))
        .or_else(|| all.clone().find(differs))?;
    let (step, got) = (&now.steps[index], now.steps[index].got.as_ref()?);
    let written = check.steps[..index].iter().rev().filter(|step| step.verb == "write").find_map(file);
    let place = file(&check.steps[index]).map(|file| format!("on {file}"));
    let place = place.or(written.map(|file| format!("after a write to {file}")));
    let how = match step.expected.as_ref().filter(|_| fails(&index)) {
        Some(expected) => format!("(expected {expected}, got {got})"),
        None => format!("(was {}, is {got})", earlier(index)?),
    };
    let parts: Vec<String> = place.into_iter().chain((how.len() <= LONGEST_GIST).then_some(how)).collect();
    (!parts.is_empty()).then(|| plain(&parts.join(" ")))
}

/// The interface file that a step names.
fn file(step: &Step) -> Option<&str> {
    let mut names = step.words.iter().filter_map(|word| word.rsplit('/').next());
    names.find(|name| name.contains('.') && name.starts_with(char::is_alphabetic))
}

/// The results of a check that has since been rewritten or dropped, in the words of its snapshot.
fn as_stored(report: &Report, id: &str) -> Vec<StepSentence> {
    let own = report.steps.iter().filter(|step| step.check == id);
    own.map(|step| match step.expected.as_ref().filter(|_| step.outcome == Outcome::Fail) {
        Some(expected) => StepSentence {
            text: format!("{} FAILED: expected {expected}, got {}.", step.step, step.result),
            state: StepState::Failed,
        },
        None => StepSentence { text: format!("{} => {}", step.step, step.result), state: StepState::Ran },
    })
    .collect()
}
