use std::path::{Path, PathBuf};

use anyhow::Result;
use debversion::Version;

use super::matrix::Matrix;
use crate::campaign::project as current;
use crate::model::cell::Cell;
use crate::model::source::Source;
use crate::supply::pins::Pins;

pub struct Project {
    pub file: Option<PathBuf>,
    pub matrix: Matrix,
    pub pins: Pins,
}

impl Project {
    pub(super) fn current(&self) -> current::Project {
        current::Project { file: self.file.clone(), matrix: self.matrix.current(), pins: self.pins.clone() }
    }

    pub fn find(given: Option<&Path>) -> Result<Project> {
        let current::Project { file, matrix, pins } = current::Project::find(given)?;
        Ok(Project { file, matrix: Matrix::of(matrix), pins })
    }

    pub fn images(&self) -> Option<PathBuf> {
        self.current().images()
    }

    pub fn snapshots(&self) -> Option<PathBuf> {
        self.current().snapshots()
    }

    pub fn place_of_kernel(&self, name: &str) -> String {
        self.current().place_of_kernel(name)
    }

    pub fn source(&self, text: &str) -> Result<Source> {
        self.current().source(text)
    }

    pub fn version(&self, source: &Source) -> Option<Version> {
        self.current().version(source)
    }

    pub fn kernels_by_age(&self) -> Vec<(&String, &Source)> {
        self.current()
            .kernels_by_age()
            .iter()
            .filter_map(|(name, _)| self.matrix.kernels.get_key_value(*name))
            .collect()
    }
}

impl Cell {
    pub fn parse(id: &str, project: &Project) -> Result<Option<Cell>> {
        project.current().cell(id)
    }
}
