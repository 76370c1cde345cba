//! The files that show a run.

use std::path::Path;

use anyhow::Result;

use super::{junit, page, summary};
use crate::base::files;
use crate::campaign::folder;
use crate::model::run::Run;

/// Writes everything in a run's folder but the cells' own files.
pub fn write_all(run: &Run, out: &Path) -> Result<()> {
    files::write_json(&out.join(folder::RUN), run)?;
    files::replace_with(&out.join(folder::JUNIT), |file| junit::write(run, file))?;
    files::replace(&out.join(folder::SUMMARY), summary::render(run))?;
    files::replace_with(&out.join(folder::PAGE), |file| page::write(run, out, file))
}
