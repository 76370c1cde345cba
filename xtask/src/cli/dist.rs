//! `dist`: a tarball with a binary that needs nothing from its host.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap_complete::Shell;
use flate2::write::GzEncoder;
use serde_json::Value;

use super::linkage;
use super::rig::RigFlags;
use peakrig_base::input::bad_input;
use peakrig_base::{cache, files, packed, progress};
use peakrig_downloads::cross::Compilers;
use peakrig_downloads::programs::{NAMES, Programs};
use peakrig_downloads::store::Store;
use peakrig_model::arch::Arch;
use peakrig_report::terminal;

#[derive(clap::Args)]
#[command(after_help = "With --arch, the tarball is for hosts of that architecture. Either runs guests of both.")]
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
        let arch = rig.arch().unwrap_or(Arch::HOST);
        let Some(checkout) = here.ancestors().find(|dir| is_checkout(dir)).filter(|_| !self.no_build) else {
            ensure!(arch == Arch::HOST, bad_input!("a tarball for {arch} is built in peakrig's checkout"));
            if !linkage::is_static() {
                progress::note(
                    "this binary needs its host's C library; in peakrig's checkout, `dist` builds one that does not",
                );
            }
            let programs = [Arch::HOST, Arch::FOREIGN].map(|arch| Some((arch, Programs::built_in(arch)?)));
            return self.pack(cli, arch, &std::env::current_exe()?, programs.into_iter().flatten());
        };
        let store = rig.open()?.store;
        let binary = build(checkout, &store, arch)?;
        if arch == Arch::FOREIGN {
            return self.pack(
                cli,
                arch,
                &binary,
                [arch, Arch::HOST].map(|of| Ok((of, store.programs(of)?))).into_iter().collect::<Result<Vec<_>>>()?,
            );
        }
        // It packs itself, so the man pages are its own.
        let status = Command::new(&binary).args(["dist", "--no-build", "--out"]).arg(&self.out).status()?;
        ensure!(status.success(), "{} could not pack itself ({status})", binary.display());
        Ok(0)
    }

    /// Prints the tarball's path.
    fn pack<'a>(
        &self,
        mut cli: clap::Command,
        arch: Arch,
        binary: &Path,
        programs: impl IntoIterator<Item = (Arch, Programs<'a>)>,
    ) -> Result<u8> {
        let mut contents = vec![
            ("bin/peakrig".to_owned(), files::read(binary)?),
            ("LICENSE-MIT".to_owned(), include_bytes!("../../../LICENSE-MIT").to_vec()),
            ("LICENSE-APACHE".to_owned(), include_bytes!("../../../LICENSE-APACHE").to_vec()),
        ];
        for (of, Programs { probe, .. }) in programs {
            let ending = if of == arch { String::new() } else { format!("-{}", of.machine()) };
            contents.push((format!("bin/peakrig-probe{ending}"), probe.to_vec()));
        }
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

        let name = format!("peakrig-{}-{}-linux", env!("CARGO_PKG_VERSION"), arch.machine());
        let tarball = self.out.join(format!("{name}.tar.gz"));
        ensure!(
            tarball.symlink_metadata().is_err() || first_path(&tarball) == Some(format!("{name}/bin/peakrig").into()),
            bad_input!(
                "{} would be overwritten, and peakrig did not make it; move it, or give another --out",
                tarball.display()
            )
        );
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

fn first_path(tarball: &Path) -> Option<PathBuf> {
    let mut archive = tar::Archive::new(packed::open(tarball).ok()?);
    Some(archive.entries().ok()?.next()?.ok()?.path().ok()?.into_owned())
}

fn is_checkout(dir: &Path) -> bool {
    files::read_text(&dir.join("xtask/Cargo.toml")).is_ok_and(|text| text.contains("\nname = \"peakrig\"\n"))
}

/// Builds an optimised, static binary for hosts of `arch`, and gives its path.
fn build(checkout: &Path, store: &Store, arch: Arch) -> Result<PathBuf> {
    // Cargo builds the guest programs of `arch`, and is handed the others.
    let Programs { init, probe } = store.programs(if arch == Arch::HOST { Arch::FOREIGN } else { Arch::HOST })?;
    let others = checkout.join("target/other-programs").join(cache::key(&[init, probe].map(cache::digest)));
    for (name, bytes) in NAMES.into_iter().zip([init, probe]).filter(|(name, _)| !others.join(name).exists()) {
        files::replace(&others.join(name), bytes)?;
    }
    let cross =
        (arch != Arch::HOST).then(|| Compilers::for_rust(store, &checkout.join("target/cross/bin"))).transpose()?;
    let output = cross
        .as_ref()
        .map_or_else(|| Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into())), Compilers::cargo)
        .args(["rustc", "--locked", "--release", "--package=peakrig", "--bin=peakrig"])
        .args(
            cross
                .iter()
                .flat_map(|_| [format!("--target={}", arch.rust_target()), "--target-dir=target/cross".to_owned()]),
        )
        .arg("--message-format=json-render-diagnostics")
        // For the last link only. From RUSTFLAGS it would reach OpenSSL's build as `-static`, which turns off threads.
        .args(["--", "-Ctarget-feature=+crt-static"])
        .envs(["LIBZ_SYS_STATIC", "LZMA_API_STATIC", "OPENSSL_STATIC"].map(|name| (name, "1")))
        .env_remove("OPENSSL_NO_VENDOR")
        .env("PEAKRIG_FOREIGN_PROGRAMS", others)
        .current_dir(checkout)
        .stderr(Stdio::inherit())
        .output()
        .context("starting cargo")?;
    ensure!(output.status.success(), "the static binary did not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map_while(Result::ok);
    let binaries = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    binaries.last().context("cargo names no binary that it built")
}
