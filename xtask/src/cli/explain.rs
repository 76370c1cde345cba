//! `explain`, and how a check is named on the command line.

use std::path::{Path, PathBuf};

use anyhow::Result;
use indexmap::IndexMap;
use peakrig_explain::Explanation;
use peakrig_language::{Check, Outcome};
use peakrig_wire::axes::Swap;
use serde::Serialize;

use super::cell::CellFlags;
use super::format::Format;
use super::guest::GuestFlags;
use super::probe::{ChecksFlags, conclude};
use super::rig::Rig;
use peakrig_base::input::{bad_input, unknown};
use peakrig_downloads::pins::Pins;
use peakrig_model::answer::Answer;
use peakrig_model::matrix::Matrix;
use peakrig_model::probe::{Probe, Task};
use peakrig_model::snapshot::{ItemOutcome, Snapshot};
use peakrig_model::spec::GuestSpec;
use peakrig_run::probe::ask::{self, ProbeOptions};
use peakrig_run::probe::outcome;
use peakrig_run::project::Project;
use peakrig_run::snapshots::Snapshots;

const AFTER_HELP: &str = "\
Examples:
  peakrig explain dead-leader
  peakrig explain cgroup-pids/limit-binds --kernel 6.12
  peakrig explain my.checks

Exit status: 0; 2 bad usage or input. With --kernel also 1 the check failed, or a kernel fault;
3 it was not measured; 4 the rig failed.";

#[derive(clap::Args)]
pub struct CheckName {
    /// FAMILY/ID, an id that only one family has, or a .checks file that holds one check
    #[arg(value_name = "CHECK")]
    name: String,
    #[command(flatten)]
    checks: ChecksFlags,
}

pub struct NamedCheck {
    /// `FAMILY/ID`.
    pub name: String,
    pub probe: Probe,
    pub check: Check,
}

fn checks_of(probe: &Probe) -> Vec<NamedCheck> {
    let name = |check: &Check| format!("{}/{}", probe.name(), check.id);
    let found = |check: &Check| NamedCheck { name: name(check), probe: probe.clone(), check: check.clone() };
    probe.program().iter().flat_map(|program| &program.checks).map(found).collect()
}

impl CheckName {
    pub fn find(&self, project: &Project) -> Result<NamedCheck> {
        let (mut project, own) = self.checks.add_to(project)?;
        let name = self.name.as_str();
        if name.ends_with(".checks") {
            let probe = project.matrix.add_checks(&[PathBuf::from(name)]);
            project.check(&probe)?;
            return <[NamedCheck; 1]>::try_from(checks_of(&probe)).map(|[found]| found).map_err(|all| {
                let first = all.first().map_or("ID", |found| &found.check.id);
                bad_input!("{name} holds {} checks; name one, as in `{first} --checks {name}`", all.len())
            });
        }
        let (family, id) = name.split_once('/').map_or((own.as_deref(), name), |(family, id)| (Some(family), id));
        let probes = match family {
            Some(family) => vec![project.matrix.probe(family)?.clone()],
            None => project.matrix.matching("*")?,
        };
        let (mut fitting, others): (Vec<NamedCheck>, _) =
            probes.iter().flat_map(checks_of).partition(|found| found.check.id == id);
        if fitting.len() > 1 {
            let names: Vec<&str> = fitting.iter().map(|found| found.name.as_str()).collect();
            return Err(bad_input!("several families have a check `{id}`; name one: {}", names.join(", ")));
        }
        if let Some(found) = fitting.pop() {
            return Ok(found);
        }
        // The check may be in a file that has a mistake.
        let of_checks = |probe: &&Probe| matches!(probe, Probe::Family(family) if family.origin().is_some());
        probes.iter().filter(of_checks).try_for_each(|probe| project.check(probe))?;
        Err(match family {
            Some(family) if others.is_empty() => bad_input!("the probe {family} is not made of .checks files"),
            _ if name.contains('/') => bad_input!("{}", unknown("check", name, others.iter().map(|it| &it.name))),
            _ => bad_input!("{}", unknown("check", name, others.iter().map(|it| &it.check.id))),
        })
    }
}

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Explain {
    #[command(flatten)]
    check: CheckName,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    choice: CellFlags,
    #[command(flatten)]
    guest: GuestFlags,
}

#[derive(Serialize)]
struct Explained {
    name: String,
    #[serde(flatten)]
    explanation: Explanation,
    /// Whether `kernels` comes from the built-in snapshots, since the project has none of this check.
    built_in_snapshots: bool,
    kernels: Vec<KernelResult>,
}

#[derive(Serialize)]
struct KernelResult {
    kernel: String,
    /// Where it is not the kernel's plainest one.
    set_up: Option<String>,
    outcome: Option<Outcome>,
    summary: String,
}

impl Explain {
    pub fn run(&self, rig: &Rig) -> Result<u8> {
        let found = self.check.find(&rig.project)?;
        if self.choice.is_given() {
            return self.on_a_kernel(rig, &found);
        }
        let mut kernels = blessed_results(&rig.project, &found)?;
        let is_built_in = peakrig_model::definition::is_built_in(&found.probe);
        let built_in_snapshots = is_built_in && (kernels.is_empty() || rig.project.file.is_none());
        if is_built_in && kernels.is_empty() {
            let matrix = Matrix::parse(peakrig_embedded::MATRIX, Path::new("/"))?;
            kernels = blessed_results(&Project { file: None, matrix, pins: Pins::load(None)? }, &found)?;
        }
        let explanation = Explanation::of(&found.check);
        self.format.print(&Explained { name: found.name, explanation, built_in_snapshots, kernels }, text).map(|()| 0)
    }

    fn on_a_kernel(&self, rig: &Rig, NamedCheck { name, probe, check }: &NamedCheck) -> Result<u8> {
        let spec = GuestSpec { cell: self.choice.cell(&rig.project, None)?, options: self.guest.options() };
        let (outcome, logs) =
            ask::measure(&rig.store, &spec, probe, ProbeOptions { checks: Some(&check.id), artifacts: None });
        outcome::print_excused(&spec, &logs.excused);
        conclude(outcome, |answer| {
            let (explanation, release) = match &answer {
                Answer::Cgroup(report) => (Explanation::with_report(check, report), report.observation.kernel.clone()),
                _ => {
                    let note = Some(format!("Not measured: this kernel cannot host the cell {}.", spec.cell));
                    (Explanation { note, ..Explanation::of(check) }, None)
                }
            };
            let (outcome, summary) = (explanation.outcome, explanation.summary());
            let kernel = release.unwrap_or_else(|| spec.cell.kernel.clone());
            let kernels = vec![KernelResult { kernel, set_up: None, outcome, summary }];
            let explained = Explained { name: name.clone(), explanation, built_in_snapshots: false, kernels };
            self.format.print(&explained, |it| text_under("In this run:", it))?;
            Ok(outcome.map_or(3, |outcome| u8::from(outcome == Outcome::Fail)))
        })
    }
}

/// What each kernel did in its plainest set-up, oldest first, and in others where it measured something else.
fn blessed_results(project: &Project, NamedCheck { probe, check, .. }: &NamedCheck) -> Result<Vec<KernelResult>> {
    let snapshots = Snapshots::beside(project);
    let by_age: Vec<&String> = project.kernels_by_age().into_iter().map(|(name, _)| name).collect();
    let mut tasks = project.matrix.all_tasks();
    tasks.retain(|task| task.probe.name() == probe.name());
    tasks.sort_by_cached_key(|Task { cell, .. }| {
        let age = by_age.iter().position(|name| **name == cell.kernel).unwrap_or(usize::MAX);
        (age, cell.kernel.clone(), cell.delegation, cell.swap != Swap::Partition)
    });
    let mut results: Vec<KernelResult> = Vec::new();
    for task in tasks {
        let Some(text) = snapshots.read(&task.snapshot_name())? else { continue };
        let snapshot = Snapshot::read(&text);
        let Some(item) = snapshot.items.get(check.id.as_str()) else { continue };
        let outcome = match item.outcome {
            ItemOutcome::Pass => Some(Outcome::Pass),
            ItemOutcome::Fail => Some(Outcome::Fail),
            ItemOutcome::Observed => Some(Outcome::Observed),
            _ => None,
        };
        let lines: Vec<_> = item.steps.iter().map(|line| (line.step, line.result)).collect();
        let summary = Explanation::with_snapshot(check, outcome, item.reason, &lines).summary();
        let Task { cell, .. } = task;
        let earlier: Vec<_> = results.iter().filter(|earlier| earlier.kernel == cell.kernel).collect();
        if earlier.is_empty() || (outcome.is_some() && earlier.iter().all(|earlier| earlier.summary != summary)) {
            let set_up = (!earlier.is_empty()).then(|| format!("{}/{}", cell.swap, cell.delegation));
            results.push(KernelResult { kernel: cell.kernel, set_up, outcome, summary });
        }
    }
    Ok(results)
}

fn text(explained: &Explained) -> String {
    let heading = match explained.built_in_snapshots {
        _ if explained.kernels.is_empty() => "No snapshot has this check. `--kernel K` runs it.",
        true => "In the built-in snapshots:",
        false => "In the project's snapshots:",
    };
    text_under(heading, explained)
}

/// Kernels that did the same share an entry.
fn text_under(heading: &str, Explained { name, explanation, kernels, .. }: &Explained) -> String {
    let mut groups: IndexMap<(String, &str), Vec<String>> = IndexMap::new();
    for KernelResult { kernel, set_up, outcome, summary } in kernels {
        let outcome = outcome.map_or_else(|| "no result".to_owned(), |outcome| outcome.to_string());
        let kernel = set_up.as_ref().map_or_else(|| kernel.clone(), |set_up| format!("{kernel}/{set_up}"));
        groups.entry((outcome, summary)).or_default().push(kernel);
    }
    let entries = groups.iter().map(|((outcome, summary), names)| {
        format!("\n  {outcome} on {}\n    {summary}", peakrig_base::text::plain(&names.join(", ")))
    });
    format!("{name}: {explanation}\n\n{heading}{}", entries.collect::<String>())
}
