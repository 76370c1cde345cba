//! The folder of findings. Each is written as soon as it is confirmed, and no file is ever overwritten.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use peakrig_language::script::parse;

use super::Finding;
use super::finding::{Evidence, parsed};
use super::sequence::Sequence;
use peakrig_base::files;
use peakrig_base::input::bad_input;

fn create(path: &Path, text: &str) -> Result<()> {
    let written = File::create_new(path).and_then(|mut file| file.write_all(text.as_bytes()));
    written.with_context(|| format!("writing {}", path.display()))
}

/// `name`, or with a number after it, so that no file in `dir` has it yet.
fn free_name(dir: &Path, name: &str) -> String {
    let is_free = |name: &String| {
        ["checks", "c"].iter().all(|ending| dir.join(name).with_extension(ending).symlink_metadata().is_err())
    };
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    [name.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
}

pub fn write(dir: &Path, evidence: &Evidence, remark: &str) -> Result<Finding> {
    let name = free_name(dir, &evidence.name());
    let text = evidence.text(&name)?;
    let check = parsed(&text)?;
    let [checks_file, c_file] = ["checks", "c"].map(|ending| dir.join(&name).with_extension(ending));
    create(&checks_file, &text)?;
    create(&c_file, &peakrig_explain::reproducer(&name, &check, &check.controllers)?)?;
    let summary = check.promise + remark;
    Ok(Finding { name, summary, oracle: evidence.anomaly.oracle, steps: check.steps.len(), checks_file, c_file })
}

/// Keeps a program that is no finding.
pub fn keep(dir: &Path, name: &str, sequence: &Sequence) -> Result<PathBuf> {
    fs::create_dir_all(dir).with_context(|| format!("making {}", dir.display()))?;
    let name = free_name(dir, name);
    let path = dir.join(&name).with_extension("checks");
    create(&path, &sequence.check(&name)).map(|()| path)
}

/// The programs of the `.checks` files in a folder.
pub fn read(dir: &Path) -> Result<Vec<Sequence>> {
    let entries = fs::read_dir(dir).map_err(|error| bad_input!("--known {}: {error}", dir.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<PathBuf>>>()?;
    paths.retain(|path| path.extension().is_some_and(|ending| ending == "checks"));
    paths.sort();
    let mut sequences = Vec::new();
    for path in paths {
        let text = files::read_text(&path).map_err(|error| bad_input!("{error:#}"))?;
        let checks = parse(&[(&path.to_string_lossy(), &text)]).map_err(|error| bad_input!("{error}"))?;
        sequences.extend(checks.iter().map(Sequence::of));
    }
    Ok(sequences)
}
