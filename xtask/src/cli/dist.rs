//! `dist`: a tarball with a binary that needs nothing from its host.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap_complete::Shell;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::linkage;
use super::rig::RigFlags;
use crate::base::{files, progress};
use crate::model::arch::Arch;
use crate::show::terminal;
use crate::supply::builtin;
use crate::supply::programs::Programs;

#[derive(clap::Args)]
pub struct Dist {
    /// The folder for the tarball
    #[arg(long, value_name = "DIR", default_value = "target/dist")]
    out: PathBuf,
    /// Pack this very binary and build none, as happens anyway outside peakrig's checkout
    #[arg(long)]
    no_build: bool,
}

impl Dist {
    /// `cli` is what the man pages and completions describe.
    pub fn run(&self, rig: &RigFlags, cli: clap::Command) -> Result<u8> {
        let here = std::env::current_dir()?;
        let Some(checkout) = here.ancestors().find(|dir| is_checkout(dir)).filter(|_| !self.no_build) else {
            if !linkage::is_static() {
                progress::note(
                    "this binary needs its host's C library; in peakrig's checkout, `dist` builds one that does not",
                );
            }
            return terminal::print(&self.pack(cli)?.display().to_string()).map(|()| 0);
        };
        // It packs itself, so the man pages are its own.
        let binary = build(checkout, &rig.open()?.supply.foreign_programs()?.dir)?;
        let status = Command::new(&binary).args(["dist", "--no-build", "--out"]).arg(&self.out).status()?;
        ensure!(status.success(), "{} could not pack itself ({status})", binary.display());
        Ok(0)
    }

    fn pack(&self, mut cli: clap::Command) -> Result<PathBuf> {
        let mut contents = vec![
            ("bin/peakrig".to_owned(), files::read(&std::env::current_exe()?)?),
            ("bin/peakrig-probe".to_owned(), builtin::PROBE.to_vec()),
            ("LICENSE-MIT".to_owned(), include_bytes!("../../../LICENSE-MIT").to_vec()),
            ("LICENSE-APACHE".to_owned(), include_bytes!("../../../LICENSE-APACHE").to_vec()),
        ];
        let foreign = format!("bin/peakrig-probe-{}", Arch::FOREIGN.machine());
        contents.extend(Programs::built_in(Arch::FOREIGN).map(|programs| (foreign, programs.probe.to_vec())));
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
        Ok(tarball)
    }
}

fn is_checkout(dir: &Path) -> bool {
    files::read_text(&dir.join("xtask/Cargo.toml")).is_ok_and(|text| text.contains("\nname = \"peakrig\"\n"))
}

/// Builds an optimised, static binary that carries the guest programs in `foreign` too, and gives its path.
fn build(checkout: &Path, foreign: &Path) -> Result<PathBuf> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .args(["rustc", "--locked", "--release", "--package=peakrig", "--bin=peakrig"])
        .arg("--message-format=json-render-diagnostics")
        // For the last link only. From RUSTFLAGS it would reach OpenSSL's build as `-static`, which turns off threads.
        .args(["--", "-Ctarget-feature=+crt-static"])
        .env("LIBZ_SYS_STATIC", "1")
        .env("PEAKRIG_FOREIGN_PROGRAMS", foreign)
        .current_dir(checkout)
        .stderr(Stdio::inherit())
        .output()
        .context("starting cargo")?;
    ensure!(output.status.success(), "the static binary did not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map_while(Result::ok);
    let binaries = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    binaries.last().context("cargo names no binary that it built")
}
