//! `diff`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::Format;
use super::cell::SetUp;
use crate::input::bad_input;
use crate::matrix::{Cell, Task};
use crate::output::{self, terminal::coloured};
use crate::probes::{self, Probe};
use crate::run::Run;
use crate::vm::{Extras, Options};
use crate::{Rig, pool};

const AFTER_HELP: &str = "\
Examples:
  peakrig diff 6.18 6.19
  peakrig diff 7.0/none/root/proactive 7.0/none/withheld/proactive
  peakrig diff last-night tonight

Exit status: 0 the behaviour is the same; 1 it differs; 2 bad usage or input; 4 the rig failed.";

/// Options shown without `--all-options`: those of cgroups, memory management and swap.
const RELEVANT: [&str; 9] = ["CGROUP", "MEMCG", "SWAP", "ZRAM", "ZSMALLOC", "HUGE", "LRU_GEN", "PSI", "USER_NS"];

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Diff {
    /// A kernel, a cell's id, or a stored run
    a: String,
    /// The one to compare it with
    b: String,
    /// The probes to compare (repeatable) [default: parity and surface]
    #[arg(long = "probe", value_name = "NAME")]
    probes: Vec<String>,
    /// List every config option that differs, not only those of cgroups, memory and swap
    #[arg(long)]
    all_options: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    set_up: SetUp,
    #[command(flatten)]
    options: Options,
}

/// Snapshots by probe, or by cell and probe.
type Behaviour = BTreeMap<String, String>;
/// Each option's value on either side; null where it is not set.
type Changes = BTreeMap<String, [Option<String>; 2]>;

#[derive(Serialize)]
struct Difference {
    /// A diff for each snapshot that differs.
    behaviour: BTreeMap<String, String>,
    /// Null unless both configs are known.
    config: Option<Changes>,
}

impl Diff {
    pub fn run(&self, rig: &Rig) -> Result<u8> {
        let is_run = |text: &str| -> bool { text.ends_with(".json") || Path::new(text).join("run.json").exists() };
        let difference: Difference = match (is_run(&self.a), is_run(&self.b)) {
            (true, true) => {
                Difference { behaviour: compare(&self.stored(&self.a)?, &self.stored(&self.b)?), config: None }
            }
            (false, false) => self.measured(rig)?,
            _ => return Err(bad_input!("a stored run can be compared only with another stored run")),
        };
        self.format.print(&difference, |difference| coloured(&self.render(difference)))?;
        Ok(u8::from(!difference.behaviour.is_empty()))
    }

    fn stored(&self, path: &str) -> Result<Behaviour> {
        let records = Run::load(path.as_ref())?
            .0
            .cells
            .into_iter()
            .filter(|record| self.probes.is_empty() || self.probes.contains(&record.probe));
        Ok(records
            .map(|record| (record.task(), record.snapshot.unwrap_or_else(|| record.status.to_string())))
            .collect())
    }

    fn measured(&self, rig: &Rig) -> Result<Difference> {
        let cell = |text: &str| -> Result<Cell> {
            Cell::parse(text, &rig.project)?.map_or_else(|| self.set_up.on(&rig.project, Some(text)), Ok)
        };
        let cells: [Cell; 2] = [cell(&self.a)?, cell(&self.b)?];
        let probes: Vec<Probe> = match self.probes.is_empty() {
            true => vec![Probe::Parity, Probe::Surface],
            false => self.probes.iter().map(|name| rig.project.matrix.probe(name).cloned()).collect::<Result<_>>()?,
        };
        let measure = |cell: &Cell, probe: &Probe| -> Result<(String, String)> {
            let task: Task = Task {
                cell: if probe.is_per_kernel() { cell.made_plain() } else { cell.clone() },
                probe: probe.clone(),
            };
            let snapshot: String = match probes::attempt(rig, &task, &self.options, &Extras::default()).answer {
                Err(error) if probes::is_kernel_fault(&error) => "kernel fault".to_owned(),
                answer => probe.snapshot(&answer?),
            };
            Ok((probe.name().to_owned(), snapshot))
        };
        let sides: Vec<Behaviour> =
            pool::map(&cells, 2, |cell| probes.iter().map(|probe| measure(cell, probe)).collect())
                .into_iter()
                .collect::<Result<_>>()?;
        let configs: Option<(String, String)> =
            rig.kernel(&cells[0].source)?.config().zip(rig.kernel(&cells[1].source)?.config());
        Ok(Difference {
            behaviour: compare(&sides[0], &sides[1]),
            config: configs.map(|(a, b)| changed_options(&a, &b)),
        })
    }

    fn render(&self, difference: &Difference) -> String {
        let mut blocks: Vec<String> = vec![format!("From {} (-) to {} (+)", self.a, self.b)];
        blocks.extend(difference.behaviour.iter().map(|(name, diff)| format!("{name}:\n{diff}")));
        blocks.extend(difference.behaviour.is_empty().then(|| "The behaviour is the same.".to_owned()));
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
                let remark: &str = if self.all_options || changes.is_empty() {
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

/// The keys at which two maps differ, with the value on either side.
fn differing<'a, K: Ord, V: PartialEq>(
    a: &'a BTreeMap<K, V>,
    b: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, [Option<&'a V>; 2])> {
    a.keys()
        .chain(b.keys())
        .collect::<BTreeSet<&K>>()
        .into_iter()
        .map(|key| (key, [a.get(key), b.get(key)]))
        .filter(|(_, [a, b])| a != b)
}

fn compare(a: &Behaviour, b: &Behaviour) -> BTreeMap<String, String> {
    let diff = |sides: [Option<&String>; 2]| -> String {
        match sides {
            [Some(a), Some(b)] => output::diff(a, b),
            [Some(_), None] => "-only in the first".to_owned(),
            _ => "+only in the second".to_owned(),
        }
    };
    differing(a, b).map(|(name, sides)| (name.clone(), diff(sides))).collect()
}

fn changed_options(a: &str, b: &str) -> Changes {
    let [a, b]: [BTreeMap<&str, &str>; 2] = [a, b].map(|config| {
        config.lines().filter(|line| line.starts_with("CONFIG_")).filter_map(|line| line.split_once('=')).collect()
    });
    differing(&a, &b)
        .map(|(name, values)| (name.to_string(), values.map(|value| value.map(|value| value.to_string()))))
        .collect()
}
