//! `init`, `clean`, `schema` and `dist`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;
use clap_complete::Shell;
use flate2::write::GzEncoder;
use indicatif::HumanBytes;
use schemars::schema_for;

use super::format::Format;
use crate::base::cache::Cache;
use crate::base::input::{bad_input, size};
use crate::base::{files, progress};
use crate::model::matrix::MatrixFile;
use crate::model::run::Run;
use crate::show::terminal;
use crate::supply::builtin;

pub fn init(given: Option<&Path>) -> Result<u8> {
    let path = given.unwrap_or(Path::new("matrix.yaml"));
    if path.symlink_metadata().is_ok() {
        return Err(bad_input!("{} exists already, and is left as it is", path.display()));
    }
    files::replace(path, include_str!("starter.yaml"))?;
    let flag =
        given.map(|path| format!(" --matrix {}", shell_words::quote(&path.to_string_lossy()))).unwrap_or_default();
    progress::note(format!("wrote {}; `peakrig run{flag} --bless` takes its first snapshots", path.display()));
    Ok(0)
}

#[derive(clap::Args)]
pub struct Clean {
    /// Trim to this size [default: PEAKRIG_CACHE_LIMIT, or 10G]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    limit: Option<u64>,
    /// Remove everything that is not in use, but the SSH keys
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    #[command(flatten)]
    format: Format,
}

impl Clean {
    pub fn run(&self, cache: &Cache) -> Result<u8> {
        if self.all {
            for notes in ["accelerators", "journals", "releases"] {
                let _ = fs::remove_dir_all(cache.path(notes));
            }
        }
        let limit = if self.all { 0 } else { self.limit.unwrap_or(cache.limit) };
        self.format.print(&cache.trim(limit)?, |trimmed| {
            format!("Freed {}; the cache holds {}.", HumanBytes(trimmed.freed_bytes), HumanBytes(trimmed.kept_bytes))
        })?;
        Ok(0)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Published {
    Matrix,
    Report,
    Doctor,
    Family,
    Run,
}

#[derive(clap::Args)]
pub struct Schema {
    format: Published,
}

impl Schema {
    pub fn run(&self) -> Result<u8> {
        terminal::print_json(&match self.format {
            Published::Matrix => schema_for!(MatrixFile),
            Published::Report => schema_for!(peakrig_report::Report),
            Published::Doctor => schema_for!(peakrig_report::doctor::Diagnosis),
            Published::Family => schema_for!(peakrig_report::families::Report),
            Published::Run => schema_for!(Run),
        })?;
        Ok(0)
    }
}

#[derive(clap::Args)]
pub struct Dist {
    /// The folder for the tarball
    #[arg(long, value_name = "DIR", default_value = "target/dist")]
    out: PathBuf,
}

impl Dist {
    /// `cli` is what the man pages and completions describe.
    pub fn run(&self, mut cli: clap::Command) -> Result<u8> {
        let mut contents = vec![
            ("bin/peakrig".to_owned(), files::read(&std::env::current_exe()?)?),
            ("bin/peakrig-probe".to_owned(), builtin::PROBE.to_vec()),
            ("LICENSE-MIT".to_owned(), include_bytes!("../../../LICENSE-MIT").to_vec()),
            ("LICENSE-APACHE".to_owned(), include_bytes!("../../../LICENSE-APACHE").to_vec()),
        ];
        let pages = tempfile::tempdir()?;
        clap_mangen::generate_to(cli.clone(), &pages)?;
        for page in walkdir::WalkDir::new(&pages).min_depth(1).sort_by_file_name().into_iter().flatten() {
            contents.push((format!("share/man/man1/{}", page.file_name().display()), files::read(page.path())?));
        }
        for (shell, path) in [
            (Shell::Bash, "bash-completion/completions/peakrig"),
            (Shell::Zsh, "zsh/site-functions/_peakrig"),
            (Shell::Fish, "fish/vendor_completions.d/peakrig.fish"),
        ] {
            let mut script: Vec<u8> = Vec::new();
            clap_complete::generate(shell, &mut cli, "peakrig", &mut script);
            contents.push((format!("share/{path}"), script));
        }

        let name = format!("peakrig-{}-{}-linux", env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
        let tarball = self.out.join(format!("{name}.tar.gz"));
        files::replace_with(&tarball, |file| {
            let mut builder: tar::Builder<GzEncoder<_>> =
                tar::Builder::new(GzEncoder::new(file, flate2::Compression::default()));
            for (path, bytes) in &contents {
                let mut header = tar::Header::new_gnu();
                header.set_size(bytes.len() as u64);
                header.set_mode(if path.starts_with("bin/") { 0o755 } else { 0o644 });
                header.set_mtime(std::time::UNIX_EPOCH.elapsed()?.as_secs());
                builder.append_data(&mut header, format!("{name}/{path}"), &bytes[..])?;
            }
            Ok(builder.into_inner()?.try_finish()?)
        })?;
        terminal::print(&tarball.display().to_string()).map(|()| 0)
    }
}
