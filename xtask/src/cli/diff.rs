//! `diff`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use peakrig_peaks::text::list;

use super::cell::SetUp;
use super::format::Format;
use super::guest::GuestFlags;
use super::probe::ChecksFlags;
use super::rig::Rig;
use peakrig_base::files::owned;
use peakrig_base::input::bad_input;
use peakrig_base::text::head;
use peakrig_model::layout;
use peakrig_model::matrix::select::Pattern;
use peakrig_model::probe::Probe;
use peakrig_report::terminal::coloured;
use peakrig_report::upgrade::{self, UpgradeReport};
use peakrig_run::diff::{self, Difference};
use peakrig_run::folder;
use peakrig_run::project::Project;

const AFTER_HELP: &str = "\
Examples:
  peakrig diff 6.12 7.3 --out upgrade
  peakrig diff 6.18 6.19 --probe 'cgroup-*'
  peakrig diff 7.0/none/root/proactive 7.0/none/withheld/proactive
  peakrig diff last-night tonight

Exit status: 0 the behaviour is the same; 1 it differs; 2 bad usage or input; 3 a probe could not be
tested on some side; 4 the rig failed.";

/// Options shown without `--all-options`: those of cgroups, memory management and swap.
const RELEVANT: [&str; 9] = ["CGROUP", "MEMCG", "SWAP", "ZRAM", "ZSMALLOC", "HUGE", "LRU_GEN", "PSI", "USER_NS"];

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Diff {
    /// A kernel, a cell's id, or a stored run
    a: String,
    /// The one to compare it with
    b: String,
    /// The probes to compare, as names or globs (repeatable) [default: parity and surface, or with --out all]
    #[arg(long = "probe", value_name = "NAME")]
    probes: Vec<String>,
    #[command(flatten)]
    checks: ChecksFlags,
    /// Only this check, or this test of the probe's suite: a name or a glob
    #[arg(long, value_name = "ID")]
    check: Option<String>,
    /// Write the upgrade report here, as changes.md and changes.html
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Compare the project's snapshots of the two kernels, and boot nothing
    #[arg(long)]
    snapshots: bool,
    /// List every config option that differs, not only those of cgroups, memory and swap
    #[arg(long)]
    all_options: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    set_up: SetUp,
    #[command(flatten)]
    guest: GuestFlags,
}

impl Diff {
    pub fn run(&self, Rig { project, store }: &Rig) -> Result<u8> {
        let (project, own) = &self.checks.add_to(project)?;
        let (named, check) = ([&self.probes, own.as_slice()].concat(), self.check.as_deref().map(Pattern::new));
        let claim = || self.out.iter().try_for_each(|out| owned::claim(out, &upgrade::FILES));
        let is_run = |text: &str| text.ends_with(".json") || Path::new(text).join(layout::RUN).exists();
        let difference = match (is_run(&self.a), is_run(&self.b)) {
            (true, true) if self.snapshots => return Err(bad_input!("--snapshots goes with kernels or cells")),
            (true, true) => {
                let runs = [folder::load(self.a.as_ref())?.0, folder::load(self.b.as_ref())?.0];
                let patterns: Vec<Pattern> = named.iter().map(|text| Pattern::new(text)).collect();
                claim().and_then(|()| diff::of_runs(project, runs, &patterns, check.as_ref()))?
            }
            (false, false) => {
                let cell = |text: &str| self.set_up.named(project, text);
                let (cells, probes) = ([cell(&self.a)?, cell(&self.b)?], self.probes(project, &named, check.as_ref())?);
                claim()?;
                match self.snapshots {
                    true => diff::of_snapshots(project, &cells, &probes, check.as_ref())?,
                    false => diff::of_cells(project, store, &cells, &probes, check.as_ref(), &self.guest.options())?,
                }
            }
            _ => return Err(bad_input!("a stored run can be compared only with another stored run")),
        };
        let sides = difference.releases.as_ref().map_or([&*self.a, &self.b], |[old, new]| [old, new]);
        let report = UpgradeReport { sides, upgrade: &difference.upgrade, untested: &difference.untested };
        self.out.iter().try_for_each(|out| report.write(out))?;
        self.format.print(&difference, |difference| match &self.out {
            Some(out) => report.terminal(out),
            None => coloured(&self.render(difference)),
        })?;
        Ok(difference.exit_code())
    }

    fn probes(&self, project: &Project, named: &[String], check: Option<&Pattern>) -> Result<Vec<Probe>> {
        let matrix = &project.matrix;
        let probes = match (named, check, &self.out) {
            // A project has snapshots only of what its profiles run.
            ([], None, Some(_)) if self.snapshots => matrix.probes_in_profiles(),
            ([], None, Some(_)) => matrix.probes.values().cloned().collect(),
            _ => matrix.probes_with(named, check)?,
        };
        probes.iter().filter(|_| !self.snapshots).try_for_each(|probe| project.check(probe))?;
        Ok(probes)
    }

    fn render(&self, difference: &Difference) -> String {
        let mut blocks = vec![format!("From {} (-) to {} (+)", self.a, self.b)];
        blocks.extend(difference.behaviour.iter().map(|(name, diff)| format!("{name}:\n{diff}")));
        blocks
            .extend(difference.untested.iter().map(|(name, why)| format!("{name} was not compared: {}", head(why, 5))));
        blocks.extend((difference.exit_code() == 0).then(|| "The behaviour is the same.".to_owned()));
        if self.probes.is_empty() && self.check.is_none() && difference.releases.is_some() {
            let probes = list(&difference.probes);
            blocks.push(format!(
                "Only these probes were compared: {probes}. `--probe 'cgroup-*'` compares the rest of cgroup v2."
            ));
        }
        blocks.push(difference.config.as_ref().map_or(
            "The kernel configs are not both known.".to_owned(),
            |changes| {
                let shown = changes
                    .iter()
                    .filter(|(name, _)| self.all_options || RELEVANT.iter().any(|part| name.contains(part)));
                let lines: String = shown
                    .map(|(name, [a, b])| {
                        format!("\n  {name}: {} -> {}", a.as_deref().unwrap_or("n"), b.as_deref().unwrap_or("n"))
                    })
                    .collect();
                let remark = if self.all_options || changes.is_empty() {
                    ""
                } else {
                    "; --all-options lists more than those of cgroups, memory and swap"
                };
                format!("{} config options differ{remark}.{lines}", changes.len())
            },
        ));
        blocks.join("\n\n")
    }
}
