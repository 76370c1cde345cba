//! Builds kernels with `make`, incrementally, in a tree of the rig's own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::Kernel;
use super::unpack::{IMAGE_IN_TREE, Parts};
use crate::archive::{Download, Package, deb};
use crate::cache::{self, Entry, Kind};
use crate::input::bad_input;
use crate::{Rig, builtin, child, files, output, pool, progress};

/// How kernels are built.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Building kernels")]
pub struct Builds {
    /// The git repository that git:REV and commit bisection refer to
    #[arg(long, global = true, value_name = "DIR", hide_short_help = true)]
    pub repo: Option<PathBuf>,
    /// A config fragment to lay over images/config/small.config (repeatable)
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub config: Vec<PathBuf>,
    /// A shell command to run in place of make. It leaves a kernel at $PEAKRIG_KERNEL_OUT
    #[arg(long, global = true, value_name = "COMMAND", hide_short_help = true)]
    pub build_command: Option<String>,
}

/// Everything but the source that decides what a build gives.
#[derive(serde::Serialize)]
pub(super) struct Recipe {
    fragment: String,
    command: Option<String>,
}

impl Recipe {
    pub fn of(rig: &Rig) -> Result<Recipe> {
        const SMALL: &str = "config/small.config";
        let own: Option<PathBuf> = rig.project.images().map(|images| images.join(SMALL)).filter(|path| path.exists());
        let mut fragment: String =
            builtin::text(&builtin::IMAGES, SMALL).filter(|_| own.is_none()).unwrap_or_default().to_owned();
        for path in own.iter().chain(&rig.builds.config) {
            fragment += &(files::read_text(path).map_err(|error| bad_input!("{error:#}"))? + "\n");
        }
        Ok(Recipe { fragment, command: rig.builds.build_command.clone() })
    }

    /// Builds `source`, keeps the objects in `work`, and fills the cache entry `into`.
    pub fn build(&self, source: &Path, work: &Path, into: &Path) -> Result<()> {
        let log: PathBuf = work.join("build.log");
        let run = |command: &mut Command| -> Result<()> {
            let file: File = File::create(&log)?;
            let status: ExitStatus =
                child::run_group(command.current_dir(source).stdout(file.try_clone()?).stderr(file))?;
            ensure!(
                status.success(),
                "the build failed ({status}). It needs gcc, make, flex, bison, bc and libelf.\n{}",
                output::tail(&String::from_utf8_lossy(&files::read(&log)?), 20)
            );
            Ok(())
        };
        if let Some(command) = &self.command {
            let result: PathBuf = work.join("result");
            let _ = fs::remove_file(&result).or_else(|_| fs::remove_dir_all(&result));
            run(Command::new("sh").arg("-c").arg(command).env("PEAKRIG_KERNEL_OUT", &result))?;
            return Parts::at(
                &result.canonicalize().context("the build command left nothing at $PEAKRIG_KERNEL_OUT")?,
            )?
            .store(into);
        }
        let objects: PathBuf = work.join("objects");
        let make = |target: &str| -> Result<()> {
            run(Command::new("make").args(["-s", "O=../objects", &format!("-j{}", pool::cores()), target]))
        };
        // Kconfig rewrites only the headers whose options changed, so this keeps builds incremental.
        make("tinyconfig")?;
        let config: PathBuf = objects.join(".config");
        fs::write(&config, files::read_text(&config)? + &self.fragment)?;
        make("olddefconfig")?;
        make("bzImage")?;
        if files::read_text(&config)?.contains("\nCONFIG_MODULES=y") {
            make("modules")?;
        }
        // For other tools, which take no vmlinux.
        fs::copy(objects.join(IMAGE_IN_TREE), into.join("bzImage"))?;
        Parts::at(&objects)?.store(into)
    }
}

/// Builds a source tree, or Debian's source package for `debian:VERSION`, with patches on top.
pub fn from_source(rig: &Rig, source: &str, patches: &[PathBuf]) -> Result<Kernel> {
    let recipe: Recipe = Recipe::of(rig)?;
    let patches: Vec<String> = patches
        .iter()
        .map(|path| files::read_text(path).map_err(|error| bad_input!("{error:#}")))
        .collect::<Result<_>>()?;
    let build = |work: &Entry, into: &Path| -> Result<()> {
        progress::note(format!("building {source} in {}", work.dir.display()));
        set_patches(&work.dir, &patches)?;
        recipe.build(&work.dir.join("source"), &work.dir, into)
    };
    if let Some(version) = source.strip_prefix("debian:") {
        let package: &Package = &rig.catalog()?.source_package(version)?.package;
        return Kernel::open(rig.cache.get(
            Kind::Kernels,
            &cache::key(&(&package.digest, &recipe, &patches)),
            |into| {
                let work: Entry = rig.cache.tree(&cache::key(&package.digest))?;
                if !work.dir.join("source").exists() {
                    unpack_source(&rig.archives.fetch(&rig.cache, package)?, &work.dir)?;
                }
                build(&work, into)
            },
        )?);
    }
    let tree: PathBuf = Path::new(source)
        .canonicalize()
        .ok()
        .filter(|tree| tree.join("Kbuild").exists())
        .ok_or_else(|| bad_input!("{source} is neither debian:VERSION nor a kernel source tree"))?;
    let work: Entry = rig.cache.tree(&cache::key(&tree))?;
    set_patches(&work.dir, &[])?;
    mirror(&tree, &work.dir.join("source"))?;
    // A tree can change at any time, so its build is never looked up again.
    Kernel::open(rig.cache.get(Kind::Kernels, &cache::key(&getrandom::u64()?), |into| build(&work, into))?)
}

fn unpack_source(package: &Download, work: &Path) -> Result<()> {
    progress::note("unpacking the kernel source");
    let staging: PathBuf = work.join("staging");
    let _ = fs::remove_dir_all(&staging);
    let only = |dir: PathBuf| -> Result<PathBuf> {
        Ok(fs::read_dir(dir)?.next().context("the source package is empty")??.path())
    };
    deb::unpack(&package.path, &staging, |path| path.to_string_lossy().starts_with("usr/src/linux-source-"))?;
    let tarball: PathBuf = only(staging.join("usr/src"))?;
    deb::untar(deb::decompress(&tarball.to_string_lossy(), File::open(&tarball)?)?, &staging.join("tree"), |_| true)?;
    fs::rename(only(staging.join("tree"))?, work.join("source"))?;
    Ok(fs::remove_dir_all(staging)?)
}

/// Brings a copy of the user's tree up to date, so that neither patches nor objects touch theirs.
fn mirror(tree: &Path, copy: &Path) -> Result<()> {
    // kbuild refuses to build elsewhere while the source holds these.
    let built: [&str; 5] = [".git", ".config", "include/config", "include/generated", "arch/x86/include/generated"];
    for found in walkdir::WalkDir::new(copy).contents_first(true).into_iter().flatten() {
        if tree.join(found.path().strip_prefix(copy)?).symlink_metadata().is_err() {
            fs::remove_file(found.path()).or_else(|_| fs::remove_dir(found.path()))?;
        }
    }
    for found in walkdir::WalkDir::new(tree)
        .into_iter()
        .filter_entry(|found| !built.iter().any(|path| found.path() == tree.join(path)))
    {
        let found: walkdir::DirEntry = found?;
        let to: PathBuf = copy.join(found.path().strip_prefix(tree)?);
        if found.file_type().is_dir() {
            fs::create_dir_all(to)?;
        } else if found.path_is_symlink() {
            let _ = fs::remove_file(&to);
            std::os::unix::fs::symlink(fs::read_link(found.path())?, to)?;
        } else if found
            .path()
            .extension()
            .is_none_or(|ending| !["o", "a", "ko", "cmd"].map(std::ffi::OsStr::new).contains(&ending))
            && fs::read(&to).ok() != Some(files::read(found.path())?)
        {
            fs::copy(found.path(), to)?;
        }
    }
    Ok(())
}

/// Takes the last build's patches off the source and puts these on.
fn set_patches(work: &Path, patches: &[String]) -> Result<()> {
    let record: PathBuf = work.join("applied.json");
    let mut applied: Vec<String> = files::read_json(&record).unwrap_or_default();
    let shell: Shell = Shell::new()?;
    shell.change_dir(work.join("source"));
    let patch = |text: &str, direction: &str| -> Result<()> {
        for rehearsal in [Some("--dry-run"), None] {
            let output: std::process::Output =
                cmd!(shell, "patch -p1 --force --no-backup-if-mismatch {direction} {rehearsal...}")
                    .stdin(text)
                    .ignore_status()
                    .output()?;
            ensure!(
                output.status.success(),
                bad_input!(
                    "a patch does not apply: {}",
                    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim()
                )
            );
        }
        Ok(())
    };
    while let Some(last) = applied.pop() {
        patch(&last, "--reverse")?;
        files::write_json(&record, &applied)?;
    }
    for next in patches {
        patch(next, "--forward")?;
        applied.push(next.clone());
        files::write_json(&record, &applied)?;
    }
    Ok(())
}
