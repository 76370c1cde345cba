//! From `matrix.yaml` to cells. The whole file is checked before anything boots.

mod cell;
mod file;
pub mod select;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::GlobSet;
use indexmap::{IndexMap, IndexSet};
use peakrig_report::protocol::Reclaim;
use peakrig_report::reason::Verdict;
use peakrig_wire::axes::{Delegation, Swap};

use crate::input::unknown;
use crate::kernel::Source;
use crate::probes::{Probe, UserProbe};
use crate::ssh::copy::Transfer;
pub use cell::{Cell, Task};
pub use file::MatrixFile;
use file::{Axes, List, Text};
use yaml::{Error, Located};

pub const LARGEST_FILE: u64 = 1 << 20;
/// In one profile, before `exclude`; ten times as many in all profiles together.
const MOST_CELLS: usize = 10_000;

pub struct Matrix {
    pub kernels: IndexMap<String, Source>,
    pub kernel_lines: IndexMap<String, usize>,
    pub probes: IndexMap<String, Probe>,
    profiles: IndexMap<String, Profile>,
    expectations: Vec<Expectation>,
}

struct Expectation {
    pattern: String,
    cells: GlobSet,
    verdict: Verdict,
}

struct Profile {
    cells: Vec<Cell>,
    probes: Vec<Probe>,
}

impl Matrix {
    /// Relative paths start at `base`. An error starts with its line.
    pub fn parse(text: &str, base: &Path) -> Result<Matrix, Error> {
        let mut file: MatrixFile = yaml::read(text)?;
        if let Some(Located(line, version)) = file.version.as_ref().filter(|version| version.1 != "1") {
            return Err(Error::at(*line, format!("this file has version {version}; this peakrig reads version 1")));
        }
        let probes: IndexMap<String, Probe> =
            [Probe::Parity, Probe::Surface].map(|probe| (probe.name().to_owned(), probe)).into();
        let kernel_lines: IndexMap<String, usize> =
            file.kernels.keys().map(|Located(line, name)| (name.clone(), *line)).collect();
        let mut matrix: Matrix = Matrix {
            kernels: IndexMap::new(),
            kernel_lines,
            probes,
            profiles: IndexMap::new(),
            expectations: Vec::new(),
        };
        for (name, sources) in &file.kernels {
            matrix.kernels.insert(checked_name(name)?, source(name, &sources.0, base)?);
        }
        let newest: String = matrix.newest_kernel().ok_or_else(|| Error::at(1, "`kernels` is empty"))?.clone();
        for (name, probe) in &file.probes {
            if matrix.probes.insert(checked_name(name)?, user_probe(name, probe, base)?).is_some() {
                return Err(Error::at(name.0, format!("`{}` is the name of a built-in probe", name.1)));
            }
        }
        if file.profiles.is_empty() {
            file.profiles.insert(Located(1, "default".to_owned()), file::Profile::default());
        }
        let mut room: usize = 10 * MOST_CELLS;
        for (name, profile) in file.profiles {
            let profile: Profile = matrix.profile(&name, profile, &newest, &mut room)?;
            matrix.profiles.insert(name.1, profile);
        }
        for expectation in &file.expect.0 {
            for Located(line, pattern) in &expectation.cells.0 {
                let cells: GlobSet = cell::matcher(pattern).map_err(|error| Error::at(*line, error))?;
                matrix.expectations.push(Expectation { pattern: pattern.clone(), cells, verdict: expectation.verdict });
            }
        }
        Ok(matrix)
    }

    /// By the version in its source. If no source has one, the last kernel listed.
    pub fn newest_kernel(&self) -> Option<&String> {
        let is_generic = |source: &Source| -> bool {
            matches!(source, Source::Debian { flavour: crate::kernel::Flavour::Generic, .. })
        };
        self.kernels.iter().max_by_key(|(_, source)| (source.version(), !is_generic(source))).map(|(name, _)| name)
    }

    /// The verdicts that `expect` demands of a cell.
    pub fn expected(&self, id: &str) -> Vec<Verdict> {
        self.expectations.iter().filter(|each| each.cells.is_match(id)).map(|each| each.verdict).collect()
    }

    /// The patterns in `expect` that guard nothing, as after a typing mistake.
    pub fn idle_expectations(&self) -> Vec<&str> {
        let ids: Vec<String> = self.profiles.values().flat_map(|profile| &profile.cells).map(Cell::to_string).collect();
        let idle = self.expectations.iter().filter(|each| !ids.iter().any(|id| each.cells.is_match(id)));
        idle.map(|each| each.pattern.as_str()).collect()
    }

    fn profile(&self, name: &Text, profile: file::Profile, newest: &str, room: &mut usize) -> Result<Profile, Error> {
        let file::Profile { kernel, swap, delegation, reclaim, exclude, include, probes } = profile;
        let main: Choice<'_> = self.choice(&Axes { kernel, swap, delegation, reclaim })?.or_defaults(self, newest);
        let exclude: Vec<Choice<'_>> = exclude.0.iter().map(|axes| self.choice(axes)).collect::<Result<_, _>>()?;
        let include: Vec<Choice<'_>> = include
            .0
            .iter()
            .map(|axes| Ok(self.choice(axes)?.or_defaults(self, newest)))
            .collect::<Result<_, Error>>()?;
        let count: usize = main.count() + include.iter().map(Choice::count).sum::<usize>();
        if count > MOST_CELLS.min(*room) {
            return Err(Error::at(
                name.0,
                format!(
                    "the profile `{}` has {count} cells; the limit is {MOST_CELLS} in one profile, and {} in all",
                    name.1,
                    10 * MOST_CELLS
                ),
            ));
        }
        *room -= count;
        let kept = main.cells(self).into_iter().filter(|cell| !exclude.iter().any(|choice| choice.covers(cell)));
        let mut seen: BTreeSet<Cell> = BTreeSet::new();
        let cells: Vec<Cell> = kept
            .chain(include.iter().flat_map(|choice| choice.cells(self)))
            .filter(|cell| seen.insert(cell.clone()))
            .collect();
        let probe = |Located(line, name): &Text| -> Result<Probe, Error> {
            self.probes.get(name).cloned().ok_or_else(|| Error::at(*line, unknown("probe", name, self.probes.keys())))
        };
        let probes: Vec<Probe> = probes
            .map_or_else(|| Ok(self.probes.values().cloned().collect()), |names| names.0.iter().map(probe).collect())?;
        Ok(Profile { cells, probes })
    }

    fn choice(&self, axes: &Axes) -> Result<Choice<'_>, Error> {
        fn set<T: Copy + Eq + std::hash::Hash>(list: &Option<List<T>>) -> Option<IndexSet<T>> {
            list.as_ref().map(|list| list.0.iter().copied().collect())
        }
        let known = |Located(line, name): &Text| -> Result<&str, Error> {
            self.kernels
                .get_key_value(name)
                .map(|(name, _)| name.as_str())
                .ok_or_else(|| Error::at(*line, unknown("kernel", name, self.kernels.keys())))
        };
        let kernel: Option<IndexSet<&str>> =
            axes.kernel.as_ref().map(|names| names.0.iter().map(known).collect()).transpose()?;
        Ok(Choice { kernel, swap: set(&axes.swap), delegation: set(&axes.delegation), reclaim: set(&axes.reclaim) })
    }
}

/// Values for some of the axes.
struct Choice<'a> {
    kernel: Option<IndexSet<&'a str>>,
    swap: Option<IndexSet<Swap>>,
    delegation: Option<IndexSet<Delegation>>,
    reclaim: Option<IndexSet<Reclaim>>,
}

impl<'a> Choice<'a> {
    fn or_defaults(self, matrix: &'a Matrix, newest: &str) -> Self {
        fn or_default<T: Default + Eq + std::hash::Hash>(values: Option<IndexSet<T>>) -> Option<IndexSet<T>> {
            values.or_else(|| Some([T::default()].into()))
        }
        let kernel: Option<IndexSet<&str>> =
            self.kernel.or_else(|| Some([matrix.kernels.get_key_value(newest)?.0.as_str()].into()));
        Choice {
            kernel,
            swap: or_default(self.swap),
            delegation: or_default(self.delegation),
            reclaim: or_default(self.reclaim),
        }
    }

    fn count(&self) -> usize {
        fn size<T>(values: &Option<IndexSet<T>>) -> usize {
            values.as_ref().map_or(0, IndexSet::len)
        }
        size(&self.kernel) * size(&self.swap) * size(&self.delegation) * size(&self.reclaim)
    }

    fn cells(&self, matrix: &Matrix) -> Vec<Cell> {
        let mut cells: Vec<Cell> = Vec::new();
        for &kernel in self.kernel.iter().flatten() {
            for &swap in self.swap.iter().flatten() {
                for &delegation in self.delegation.iter().flatten() {
                    cells.extend(self.reclaim.iter().flatten().map(|&reclaim| Cell {
                        kernel: kernel.to_owned(),
                        source: matrix.kernels[kernel].clone(),
                        swap,
                        delegation,
                        reclaim,
                    }));
                }
            }
        }
        cells
    }

    fn covers(&self, cell: &Cell) -> bool {
        self.swap.as_ref().is_none_or(|values| values.contains(&cell.swap))
            && self.delegation.as_ref().is_none_or(|values| values.contains(&cell.delegation))
            && self.reclaim.as_ref().is_none_or(|values| values.contains(&cell.reclaim))
            && self.kernel.as_ref().is_none_or(|values| values.contains(cell.kernel.as_str()))
    }
}

/// Names become parts of cell ids and of file names.
fn checked_name(Located(line, name): &Text) -> Result<String, Error> {
    let fits: bool = (1..=64).contains(&name.len())
        && !name.starts_with(['.', '-'])
        && name.chars().all(|c| c.is_alphanumeric() || "._+-~".contains(c));
    fits.then(|| name.clone()).ok_or_else(|| {
        Error::at(
            *line,
            format!("the name `{name}` must be 1 to 64 letters, digits and `._+-~`, and not start with `.` or `-`"),
        )
    })
}

fn source(name: &Text, texts: &[Text], base: &Path) -> Result<Source, Error> {
    let sources: Vec<Source> = texts
        .iter()
        .map(|Located(line, text)| Source::parse(text, base).map_err(|message| Error::at(*line, message)))
        .collect::<Result<_, _>>()?;
    let debs: Option<Vec<&Vec<PathBuf>>> =
        sources.iter().map(|source| if let Source::Debs(paths) = source { Some(paths) } else { None }).collect();
    match (&sources[..], debs) {
        ([only], _) => Ok(only.clone()),
        ([_, ..], Some(debs)) => Ok(Source::Debs(debs.into_iter().flatten().cloned().collect())),
        _ => Err(Error::at(
            name.0,
            format!("the kernel `{}` needs one source, such as debian:6.12, or a list of .deb files", name.1),
        )),
    }
}

fn user_probe(name: &Text, probe: &file::Probe, base: &Path) -> Result<Probe, Error> {
    let argv: Vec<String> = match &probe.command.0[..] {
        [] => return Err(Error::at(name.0, format!("the probe `{}` has an empty command", name.1))),
        [line] => vec!["sh".to_owned(), "-c".to_owned(), line.1.clone()],
        words => words.iter().map(|word| word.1.clone()).collect(),
    };
    let redaction = |redaction: &file::Redaction| -> Result<(regex::Regex, String), Error> {
        let pattern: regex::Regex = regex::RegexBuilder::new(&redaction.pattern.1)
            .multi_line(true)
            .build()
            .map_err(|error| Error::at(redaction.pattern.0, error))?;
        Ok((pattern, redaction.replace.as_ref().map_or("[redacted]".to_owned(), |text| text.1.clone())))
    };
    Ok(Probe::User(Arc::new(UserProbe {
        name: name.1.clone(),
        argv,
        files: probe.files.0.iter().map(|text| Transfer::inward(&text.1, base)).collect(),
        redactions: probe.redactions.0.iter().map(redaction).collect::<Result<_, _>>()?,
        timeout: probe
            .timeout
            .as_ref()
            .map(|Located(line, text)| {
                humantime::parse_duration(text)
                    .map_err(|error| Error::at(*line, format!("{error}; write a time like 30s")))
            })
            .transpose()?,
    })))
}
