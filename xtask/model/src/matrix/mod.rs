//! From `matrix.yaml` to cells. The whole file is checked before anything boots.

mod expect;
mod file;
mod profile;
pub mod select;
#[cfg(test)]
mod tests;
mod user_probe;
mod yaml;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::arch::Arch;
use super::cell::KernelSettings;
use super::family::{self, ChecksFamily, ChecksOrigin};
use super::fault::known;
use super::probe::Probe;
use super::source::Source;
use expect::ExpectedVerdict;
pub use file::MatrixFile;
use file::Text;
use peakrig_base::input::{BadInput, unknown};
use profile::{Batch, MOST_CELLS_IN_ALL};
pub use yaml::Error;
use yaml::Located;

pub const LARGEST_FILE: u64 = 1 << 20;

#[derive(Clone)]
pub struct Matrix {
    pub kernels: IndexMap<String, Source>,
    pub kernel_lines: IndexMap<String, usize>,
    settings: BTreeMap<String, KernelSettings>,
    pub probes: IndexMap<String, Probe>,
    profiles: IndexMap<String, Vec<Batch>>,
    expectations: Vec<ExpectedVerdict>,
    /// By probe.
    mistakes: BTreeMap<String, Error>,
}

impl Matrix {
    /// Relative paths start at `base`. An error starts with its line.
    pub fn parse(text: &str, base: &Path) -> Result<Matrix, Error> {
        let mut file: MatrixFile = yaml::read(text)?;
        if let Some(Located(line, version)) = file.version.as_ref().filter(|version| version.1 != "1") {
            return Err(Error::at(*line, format!("this file has version {version}; this peakrig reads version 1")));
        }
        let probes: IndexMap<String, Probe> =
            family::all().map(|family| (family.name().to_owned(), Probe::Family(family))).collect();
        let kernel_lines: IndexMap<String, usize> =
            file.kernels.keys().map(|Located(line, name)| (name.clone(), *line)).collect();
        let mut matrix = Matrix {
            kernels: IndexMap::new(),
            kernel_lines,
            settings: BTreeMap::new(),
            probes,
            profiles: IndexMap::new(),
            expectations: Vec::new(),
            mistakes: BTreeMap::new(),
        };
        for (name, kernel) in &file.kernels {
            matrix.kernels.insert(checked_name(name)?, source(name, &kernel.source.0, base)?);
            let glob = |Located(line, text): &Text| known::glob(text).map_err(|error| Error::at(*line, error));
            let known_faults = kernel.known_faults.0.iter().map(glob).collect::<Result<_, _>>()?;
            let append = kernel.append.0.iter().map(|text| text.1.clone()).collect();
            matrix.settings.insert(name.1.clone(), KernelSettings { append, known_faults });
        }
        let newest = matrix.newest_kernel().ok_or_else(|| Error::at(1, "`kernels` is empty"))?.clone();
        for (name, probe) in &file.probes {
            if matrix.probes.shift_remove(&name.1).is_some_and(|built_in| built_in.runs_unasked()) {
                return Err(Error::at(name.0, format!("`{}` is the name of a built-in probe", name.1)));
            }
            let (own, mistake) = user_probe::read(name, probe, base)?;
            matrix.mistakes.extend(mistake.map(|mistake| (name.1.clone(), mistake)));
            matrix.probes.insert(checked_name(name)?, own);
        }
        if file.profiles.is_empty() {
            file.profiles.insert(Located(1, "default".to_owned()), file::Profile::default());
        }
        let mut room = MOST_CELLS_IN_ALL;
        for (name, profile) in file.profiles {
            let profile = matrix.profile(&name, profile, &newest, &mut room)?;
            matrix.profiles.insert(name.1, profile);
        }
        for expectation in &file.expect.0 {
            for cells in &expectation.cells.0 {
                matrix.expectations.push(ExpectedVerdict::new(cells, expectation)?);
            }
        }
        Ok(matrix)
    }

    /// By the version in its source, among those that are native here if any is. If no source has a version, the
    /// last kernel listed.
    pub fn newest_kernel(&self) -> Option<&String> {
        let rank =
            |source: &Source| (source.arch() != Some(Arch::FOREIGN), source.version(), Reverse(source.variant()));
        self.kernels.iter().max_by_key(|(_, source)| rank(source)).map(|(name, _)| name)
    }

    /// A kernel that is not the matrix's has none.
    pub fn settings(&self, kernel: &str) -> KernelSettings {
        self.settings.get(kernel).cloned().unwrap_or_default()
    }

    pub fn probe(&self, name: &str) -> Result<&Probe, BadInput> {
        self.probes.get(name).ok_or_else(|| BadInput(unknown("probe", name, self.probes.keys())))
    }

    /// The probes that a name or a glob means; at least one.
    pub fn matching(&self, pattern: &str) -> Result<Vec<Probe>, BadInput> {
        let glob = crate::glob::compile(pattern).map_err(|error| BadInput(error.to_string()))?;
        let found: Vec<Probe> = self.probes.values().filter(|probe| glob.is_match(probe.name())).cloned().collect();
        if found.is_empty() { self.probe(pattern).map(|probe| vec![probe.clone()]) } else { Ok(found) }
    }

    /// The probes that any of the patterns means, each once.
    pub fn matching_any(&self, patterns: &[String]) -> Result<Vec<Probe>, BadInput> {
        let mut found = patterns.iter().map(|pattern| self.matching(pattern)).collect::<Result<Vec<_>, _>>()?.concat();
        let mut names = BTreeSet::new();
        found.retain(|probe| names.insert(probe.name().to_owned()));
        Ok(found)
    }

    /// The probe that `--checks` stands for: the one that has these very files, or else a new one, which is named
    /// after the first.
    pub fn add_checks(&mut self, paths: &[PathBuf]) -> Probe {
        let wanted: Option<Vec<PathBuf>> = paths.iter().map(|path| path.canonicalize().ok()).collect();
        let has_them = |probe: &&Probe| {
            let is_checks =
                matches!(probe, Probe::Family(family) if matches!(family.origin(), Some(ChecksOrigin::Matrix { .. })));
            is_checks
                && wanted.is_some()
                && wanted == probe.files().iter().map(|file| file.host.canonicalize().ok()).collect()
        };
        if let Some(probe) = self.probes.values().find(has_them) {
            return probe.clone();
        }
        let stem = paths.first().and_then(|path| path.file_stem()).unwrap_or_default().to_string_lossy();
        let letters = stem.trim_start_matches(['.', '-']).chars().map(|c| if fits_a_name(c) { c } else { '-' });
        let mut name: String = letters.collect::<String>().trim_start_matches('-').to_owned();
        name.truncate(name.floor_char_boundary(60));
        // A name that is taken would take over another probe's snapshots.
        while name.is_empty() || self.probes.contains_key(&name) {
            name.push('~');
        }
        let probe = Probe::Family(ChecksFamily::shared(&name, ChecksOrigin::Flag(paths.to_vec())));
        self.probes.insert(name, probe.clone());
        probe
    }

    /// Why a probe cannot be run. Only running it is refused, so that other commands still open the file.
    pub fn mistake_in(&self, probe: &str) -> Option<&Error> {
        self.mistakes.get(probe)
    }
}

fn fits_a_name(letter: char) -> bool {
    letter.is_alphanumeric() || "._+-~".contains(letter)
}

/// Names become parts of cell ids and of file names.
fn checked_name(Located(line, name): &Text) -> Result<String, Error> {
    let fits = (1..=64).contains(&name.len()) && !name.starts_with(['.', '-']) && name.chars().all(fits_a_name);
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
    match (&sources[..], Source::of_packages(&sources)) {
        ([only], _) => Ok(only.clone()),
        (_, Some(packages)) => Ok(packages),
        _ => Err(Error::at(
            name.0,
            format!("the kernel `{}` needs one source, such as debian:6.12, or a list of .deb or .rpm files", name.1),
        )),
    }
}
