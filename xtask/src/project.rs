//! A `matrix.yaml` with the `images/` and `snapshots/` beside it, or the built-in ones.

use std::path::{Path, PathBuf};

use anyhow::Result;
use debversion::Version;

use crate::input::{BadInput, bad_input, unknown};
use crate::kernel::{Flavour, Source};
use crate::matrix::{self, Matrix};
use crate::pins::Pins;
use crate::{builtin, files};

pub struct Project {
    /// The matrix file; `None` for the built-in matrix.
    pub file: Option<PathBuf>,
    pub matrix: Matrix,
    pub pins: Pins,
}

impl Project {
    pub fn find(given: Option<&Path>) -> Result<Project> {
        let here: PathBuf = std::env::current_dir()?;
        let file: Option<PathBuf> = given
            .map(|path| here.join(path))
            .or_else(|| here.ancestors().map(|dir| dir.join("matrix.yaml")).find(|path| path.exists()));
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
                let text: String = files::read_text(path).map_err(|error| bad_input!("{error:#}"))?;
                Matrix::parse(&text, path.parent().unwrap_or(&here))
                    .map_err(|error| bad_input!("{}:{error}", path.display()))?
            }
        };
        let pins: Pins = Pins::load(file.as_ref().map(|file| file.with_file_name("images")).as_deref())?;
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
        format!(
            "{}:{}",
            self.file.as_deref().unwrap_or(Path::new("matrix.yaml")).display(),
            self.matrix.kernel_lines.get(name).unwrap_or(&1)
        )
    }

    /// A kernel as the command line gives it: a name, a path or `SOURCE:VERSION`.
    pub fn source(&self, text: &str) -> Result<Source> {
        if let Some(source) = self.matrix.kernels.get(text) {
            return Ok(source.clone());
        }
        let source: Source = Source::parse(text, &std::env::current_dir()?).map_err(BadInput)?;
        match source.missing_path() {
            None => Ok(source),
            Some(path) if text.contains('/') || text.ends_with(".deb") => {
                Err(bad_input!("the kernel {} does not exist", path.display()))
            }
            Some(_) => built_in_matrix()?
                .kernels
                .swap_remove(text)
                .ok_or_else(|| bad_input!("{}", unknown("kernel", text, self.matrix.kernels.keys()))),
        }
    }

    /// The version of a source, where that is known without asking an archive.
    pub fn version(&self, source: &Source) -> Option<Version> {
        self.pins
            .kernels
            .kernels
            .get(&source.to_string())
            .and_then(|pin| pin.release.order())
            .or_else(|| source.version())
    }

    /// The matrix's kernels that have a version, oldest first.
    pub fn kernels_by_age(&self) -> Vec<(&String, &Source)> {
        let mut kernels: Vec<(&String, &Source)> =
            self.matrix.kernels.iter().filter(|(_, source)| self.version(source).is_some()).collect();
        kernels.sort_by_cached_key(|(_, source)| {
            (self.version(source), !matches!(source, Source::Debian { flavour: Flavour::Generic, .. }))
        });
        kernels
    }
}

fn built_in_matrix() -> Result<Matrix> {
    Ok(Matrix::parse(builtin::MATRIX, Path::new("/"))?)
}
