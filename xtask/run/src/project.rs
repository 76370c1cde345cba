//! A `matrix.yaml` with the `images/` and `snapshots/` beside it, or the built-in ones.

use std::path::{Path, PathBuf};

use anyhow::Result;
use debversion::Version;

use peakrig_base::cache::Cache;
use peakrig_base::files;
use peakrig_base::input::{BadInput, bad_input, unknown, variant};
use peakrig_downloads::archive::Archives;
use peakrig_downloads::pins::Pins;
use peakrig_downloads::store::{Builds, Store};
use peakrig_model::cell::Cell;
use peakrig_model::matrix::{self, Matrix};
use peakrig_model::probe::Probe;
use peakrig_model::release::Release;
use peakrig_model::source::Source;
use peakrig_model::source::host;
use peakrig_model::variant::{Flavour, Variant};

#[derive(Clone)]
pub struct Project {
    /// The matrix file; `None` for the built-in matrix.
    pub file: Option<PathBuf>,
    pub matrix: Matrix,
    pub pins: Pins,
}

impl Project {
    pub fn find(given: Option<&Path>) -> Result<Project> {
        let here = std::env::current_dir()?;
        let file = given.map(|path| here.join(path)).or_else(nearest_matrix);
        // Every command waits for both, and they take about as long.
        let images = file.as_ref().map(|file| file.with_file_name("images"));
        let pins = std::thread::spawn(move || Pins::load(images.as_deref()));
        let matrix: Matrix = match &file {
            None => built_in_matrix()?,
            Some(path) if path.metadata().is_ok_and(|found| !found.is_file() || found.len() > matrix::LARGEST_FILE) => {
                return Err(bad_input!(
                    "{}: a matrix is a regular file of at most {} bytes",
                    path.display(),
                    matrix::LARGEST_FILE
                ));
            }
            Some(path) => {
                let text = files::read_text(path).map_err(|error| bad_input!("{error:#}"))?;
                Matrix::parse(&text, path.parent().unwrap_or(&here))
                    .map_err(|error| bad_input!("{}:{error}", path.display()))?
            }
        };
        let pins = pins.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        Ok(Project { file, matrix, pins })
    }

    pub fn images(&self) -> Option<PathBuf> {
        self.file.as_ref().map(|file| file.with_file_name("images"))
    }

    pub fn snapshots(&self) -> Option<PathBuf> {
        self.file.as_ref().map(|file| file.with_file_name("snapshots"))
    }

    /// The file and line that name a kernel.
    pub fn place_of_kernel(&self, name: &str) -> String {
        self.place(self.matrix.kernel_lines.get(name).unwrap_or(&1))
    }

    /// Puts the file's name before something that starts with a line.
    pub fn place(&self, line: impl std::fmt::Display) -> String {
        format!("{}:{line}", self.file.as_deref().unwrap_or(Path::new("matrix.yaml")).display())
    }

    pub fn store(&self, cache: Cache, archives: Archives, builds: Builds) -> Store {
        Store::new(cache, archives, builds, self.pins.clone(), self.images())
    }

    /// Finds the mistakes in a probe that is about to run.
    pub fn check(&self, probe: &Probe) -> Result<()> {
        match self.matrix.mistake_in(probe.name()) {
            Some(mistake) => Err(bad_input!("{}", self.place(mistake))),
            None => probe
                .check()
                .map_err(Into::into)
                .and_then(|()| probe.files().iter().try_for_each(|file| file.check_source())),
        }
    }

    /// How to start one of the rig's commands on this project, from the present folder.
    pub fn command(&self, name: &str) -> String {
        let elsewhere = self.file.iter().filter(|_| self.file != nearest_matrix());
        let flag = elsewhere.map(|file| format!(" --matrix {}", shell_words::quote(&file.to_string_lossy())));
        format!("{} {name}{}", program(), flag.collect::<String>())
    }

    /// The cell that an id names; `None` if the text is not shaped like an id.
    pub fn cell(&self, id: &str) -> Result<Option<Cell>> {
        let [reclaim, delegation, swap, kernel] = id.rsplitn(4, '/').collect::<Vec<&str>>()[..] else {
            return Ok(None);
        };
        let Ok(reclaim) = reclaim.parse() else { return Ok(None) };
        let (swap, delegation) = (variant(swap).map_err(BadInput)?, variant(delegation).map_err(BadInput)?);
        let (source, settings) = (self.source(kernel)?, self.matrix.settings(kernel));
        Ok(Some(Cell { kernel: kernel.to_owned(), source, settings, swap, delegation, reclaim }))
    }

    /// A kernel as the command line gives it: a name, a path or `SOURCE:VERSION`.
    pub fn source(&self, text: &str) -> Result<Source> {
        if let Some(source) = self.matrix.kernels.get(text) {
            return Ok(source.clone());
        }
        let source: Source = Source::parse(text, &std::env::current_dir()?).map_err(BadInput)?;
        match source.missing_path() {
            None => Ok(source),
            Some(path) if text.contains(['/', ':']) || !matches!(source, Source::Path(_)) => {
                Err(bad_input!("the kernel {} does not exist", path.display()))
            }
            Some(_) => built_in_matrix()?
                .kernels
                .swap_remove(text)
                .ok_or_else(|| bad_input!("{}", unknown("kernel", text, self.matrix.kernels.keys()))),
        }
    }

    /// Like [`Self::source`], with a name for it: the matrix's, or else one that fits an id and a file.
    pub fn named_source(&self, text: &str) -> Result<(String, Source)> {
        let source = self.source(text)?;
        let is_plain = |name: &str| self.matrix.settings(name).append.is_empty();
        let named = self.matrix.kernels.iter().find(|(name, other)| **other == source && is_plain(name));
        if let Some((name, _)) = self.matrix.kernels.get_key_value(text).or(named) {
            return Ok((name.clone(), source));
        }
        let words = text
            .split(|c: char| !c.is_alphanumeric() && !"._+-~".contains(c))
            .filter(|word| !word.trim_matches('.').is_empty());
        let name = words.collect::<Vec<_>>().join("-");
        // A name that the matrix has would take over another kernel's snapshots.
        let mut name =
            name[name.ceil_char_boundary(name.len().saturating_sub(60))..].trim_start_matches(['.', '-']).to_owned();
        while name.is_empty() || self.matrix.kernels.contains_key(&name) {
            name.push('~');
        }
        Ok((name, source))
    }

    pub fn pin(&self, source: &Source) -> Option<&Release> {
        self.pins.kernels.kernels.get(&source.to_string()).map(|pin| &pin.release)
    }

    /// The version of a source, where that is known without asking an archive, and says how old the kernel is.
    pub fn version(&self, source: &Source) -> Option<Version> {
        self.pin(source).and_then(Release::order).or_else(|| source.version()).filter(|_| !source.is_distribution())
    }

    /// The matrix's kernel from the distribution of a host whose `uname -r` prints `release`; of several, the nearest.
    pub fn kernel_of_distribution(&self, release: &str) -> Option<(&String, &Source)> {
        let own = host::source_of(release)?;
        let nearness = |source: &Source| {
            let pinned = self.pin(source).map(|pin| &*pin.release);
            Some((pinned == Some(release), host::likeness(&own, source, pinned)?))
        };
        let fitting = self.matrix.kernels.iter().rev().filter(|(_, source)| nearness(source).is_some());
        fitting.max_by_key(|(_, source)| nearness(source))
    }

    /// The matrix's kernels that have a version, oldest first.
    pub fn kernels_by_age(&self) -> Vec<(&String, &Source)> {
        let mut kernels: Vec<(&String, &Source)> =
            self.matrix.kernels.iter().filter(|(_, source)| self.version(source).is_some()).collect();
        kernels.sort_by_cached_key(|(_, source)| {
            let is_generic = source.variant() == Variant::Amd64(Flavour::Generic);
            (self.version(source), !is_generic, source.variant())
        });
        kernels
    }
}

/// How the user starts this program.
pub fn program() -> &'static str {
    if std::env::var("CARGO_PKG_NAME").is_ok_and(|name| name == "peakrig") { "cargo xtask" } else { "peakrig" }
}

fn nearest_matrix() -> Option<PathBuf> {
    std::env::current_dir().ok()?.ancestors().map(|dir| dir.join("matrix.yaml")).find(|path| path.exists())
}

fn built_in_matrix() -> Result<Matrix> {
    Ok(Matrix::parse(peakrig_embedded::MATRIX, Path::new("/"))?)
}
