//! Builds kernels with `make`, incrementally, in a tree of the rig's own.

mod config;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::parts::{Parts, image_in_tree};
use crate::archive::Download;
use crate::cross::Compilers;
use crate::store::{Kernel, Store};
use config::{Base, KernelConfig, is_on};
use peakrig_base::cache::{self, Entry, EntryKind};
use peakrig_base::input::bad_input;
use peakrig_base::{child, files, packed, pool, progress, random, text};
use peakrig_model::arch::Arch;
use peakrig_model::variant::Variant;

/// The variables by which kbuild gives another kernel from the same source and config.
const VARIABLES: [&str; 6] = ["LLVM", "CROSS_COMPILE", "KCFLAGS", "KCPPFLAGS", "KAFLAGS", "LOCALVERSION"];

/// Everything but the source that decides what a build gives.
#[derive(serde::Serialize)]
pub(super) struct Recipe {
    config: KernelConfig,
    command: Option<String>,
    variables: [Option<String>; VARIABLES.len()],
    /// The config tells them apart already.
    #[serde(skip)]
    arch: Arch,
}

/// The compiler refused the source, and would again. A missing header or a full disk is a "fatal error" to it.
#[derive(Debug, thiserror::Error)]
#[error("the source does not compile: {0}")]
pub(super) struct CompileError(pub String);

impl Recipe {
    /// `asked` is what the source's own name asks for.
    pub fn of(store: &Store, asked: Option<Variant>) -> Result<Recipe> {
        let arch = asked.map(Variant::arch).or(store.builds.arch).unwrap_or(Arch::HOST);
        if let Some(other) = store.builds.arch.filter(|other| *other != arch) {
            return Err(bad_input!("the source is for {arch}, and --arch says {other}"));
        }
        Ok(Recipe {
            config: KernelConfig::of(store, arch, (asked == Some(Variant::Arm64With16KPages)).then_some("16k-pages"))?,
            command: store.builds.build_command.clone(),
            variables: VARIABLES.map(|name| std::env::var(name).ok()),
            arch,
        })
    }

    /// Builds `source`, keeps the objects in `work`, and fills the cache entry `into`.
    pub fn build(&self, store: &Store, source: &Path, work: &Path, into: &Path) -> Result<()> {
        let result = work.join("result");
        let _ = fs::remove_file(&result).or_else(|_| fs::remove_dir_all(&result));
        let Some(command) = &self.command else {
            keep_symbols(&self.make(store, source, work, into)?, into)?;
            return Parts::installed(&result)?.store(store, into);
        };
        self.run(Command::new("sh").arg("-c").arg(command).env("PEAKRIG_KERNEL_OUT", &result), source, work)?;
        let result = result.canonicalize().context("the build command left nothing at $PEAKRIG_KERNEL_OUT")?;
        Parts::at(&result)?.store(store, into)?;
        let config = files::read_text(&into.join("config")).unwrap_or_default();
        self.config.check(&config).context("--build-command makes its own config")?;
        keep_symbols(&result, into)
    }

    /// Installs the kernel in `work/result`, and gives the folder with the objects.
    fn make(&self, store: &Store, source: &Path, work: &Path, into: &Path) -> Result<PathBuf> {
        let (folder, name) = if self.arch == Arch::Arm64 { ("objects-arm64", "arm64") } else { ("objects", "x86_64") };
        let (objects, image) = (work.join(folder), Path::new(image_in_tree(self.arch)));
        let image_name = image.file_name().unwrap_or_default().to_string_lossy();
        let cross = (self.arch != Arch::HOST).then(|| Compilers::for_c(store, &work.join("bin"))).transpose()?;
        let make = |words: &[&str]| -> Result<()> {
            let mut make = Command::new("make");
            // These would have Kconfig overwrite files outside the rig's tree.
            for name in ["KCONFIG_CONFIG", "KCONFIG_AUTOCONFIG", "KCONFIG_AUTOHEADER"] {
                make.env_remove(name);
            }
            make.args(
                cross.iter().flat_map(|cross| [format!("ARCH={name}"), format!("CROSS_COMPILE={}", cross.prefix())]),
            );
            make.args(["-s", &format!("O=../{folder}"), &format!("-j{}", pool::cores())]);
            self.run(make.args(words), source, work)
        };
        // Kconfig rewrites only the headers whose options changed, so this keeps builds incremental.
        let config_file = objects.join(".config");
        let base = match &self.config.base {
            Base::Target(target) => make(&[target]).and_then(|()| files::read_text(&config_file))?,
            Base::Text(text) => text.clone(),
        };
        files::replace(&config_file, self.config.over(&base, source))?;
        make(&["olddefconfig"])?;
        let config = files::read_text(&config_file)?;
        let lost = self.config.check(&config)?.join(", ");
        if !lost.is_empty() {
            progress::note(format!("this source does not know these options, or what they depend on is off: {lost}"));
        }
        make(&[&image_name])?;
        if is_on(&config, "MODULES") {
            make(&["modules"])?;
            // This also signs them, if the config says so. The rig runs a depmod of its own.
            make(&["modules_install", "INSTALL_MOD_PATH=../result", "INSTALL_MOD_STRIP=1", "DEPMOD=true"])?;
        }
        files::replace(&work.join("result/config"), config)?;
        fs::copy(objects.join(image), work.join("result/vmlinuz"))?;
        // For other tools, which take no vmlinux.
        fs::copy(objects.join(image), into.join(&*image_name))?;
        Ok(objects)
    }

    fn run(&self, command: &mut Command, source: &Path, work: &Path) -> Result<()> {
        let log = work.join("build.log");
        let file = File::create(&log)?;
        let status = child::run_group(command.current_dir(source).stdout(file.try_clone()?).stderr(file))?;
        if status.success() {
            return Ok(());
        }
        let log = String::from_utf8_lossy(&files::read(&log)?).into_owned();
        let in_source = regex::Regex::new(r"(?m)^\S+:\d+:\d+: error: .*")?;
        let errors: Vec<&str> = in_source.find_iter(&log).map(|line| line.as_str()).take(20).collect();
        ensure!(errors.is_empty() || self.command.is_some(), CompileError(errors.join("\n")));
        // A bisection shows only the first line.
        let why = log.lines().find_map(|line| line.split_once(": *** ")).map_or(status.to_string(), |it| it.1.into());
        anyhow::bail!(
            "the build failed ({why}). It needs gcc, make, flex, bison, bc and libelf.\n{}",
            text::tail(&log, 20)
        )
    }
}

/// Copies the unstripped vmlinux and modules of a build tree that has debug information to `into/debug`.
fn keep_symbols(tree: &Path, into: &Path) -> Result<()> {
    let config = files::read_text(&tree.join(".config")).unwrap_or_default();
    if !is_on(&config, "DEBUG_INFO") {
        return Ok(());
    }
    // The list of an earlier build stays in a tree whose config has no modules now.
    let order = files::read_text(&tree.join("modules.order")).ok().filter(|_| is_on(&config, "MODULES"));
    let modules = order.iter().flat_map(|order| order.lines()).map(|line| Path::new(line).with_extension("ko"));
    let is_in_tree = |file: &PathBuf| file.is_relative() && !file.iter().any(|part| part == "..");
    for file in modules.chain(["vmlinux".into()]).filter(|file| is_in_tree(file) && tree.join(file).exists()) {
        let to = into.join("debug").join(&file);
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::copy(tree.join(file), to)?;
    }
    Ok(())
}

/// Builds a source tree, or Debian's source package for `debian:VERSION`, with patches on top.
pub fn from_source(store: &Store, source: &str, patches: &[PathBuf]) -> Result<Kernel> {
    let in_debian = source.strip_prefix("debian:").map(Variant::split);
    let recipe = Recipe::of(store, in_debian.map(|(_, variant)| variant).filter(|it| it.arch() == Arch::Arm64))?;
    let patches = patches
        .iter()
        .map(|path| files::read_text(path).map_err(|error| bad_input!("{error:#}")))
        .collect::<Result<Vec<_>>>()?;
    let build = |work: &Entry, into: &Path| -> Result<()> {
        progress::note(format!("building {source} in {}", work.dir.display()));
        set_patches(&work.dir, &patches)?;
        recipe.build(store, &work.dir.join("source"), &work.dir, into)
    };
    if let Some((version, _)) = in_debian {
        let package = &store.catalog(Arch::X86_64)?.source_package(version.trim_end_matches("-cloud-arm64"))?.package;
        return Kernel::open(store.cache.get(
            EntryKind::Kernels,
            &cache::key(&(&package.digest, &recipe, &patches)),
            |into| {
                let work = store.cache.tree(&cache::key(&package.digest))?;
                if !work.dir.join("source").exists() {
                    unpack_source(&store.archives.fetch_all(&store.cache, source, &[package])?[0], &work.dir)?;
                }
                build(&work, into)
            },
        )?);
    }
    let tree = Path::new(source)
        .canonicalize()
        .ok()
        .filter(|tree| tree.join("Kbuild").exists())
        .ok_or_else(|| bad_input!("{source} is neither debian:VERSION nor a kernel source tree"))?;
    let work = store.cache.tree(&cache::key(&tree))?;
    set_patches(&work.dir, &[])?;
    mirror(&tree, &work.dir.join("source"), &store.cache.path("").canonicalize()?)?;
    // A tree can change at any time, so its build is never looked up again.
    Kernel::open(store.cache.get(EntryKind::Kernels, &cache::key(&random::bytes::<8>()?), |into| build(&work, into))?)
}

fn unpack_source(package: &Download, work: &Path) -> Result<()> {
    progress::note("unpacking the kernel source");
    let staging = work.join("staging");
    let _ = fs::remove_dir_all(&staging);
    let only = |dir: PathBuf| -> Result<PathBuf> {
        Ok(fs::read_dir(dir)?.next().context("the source package is empty")??.path())
    };
    packed::unpack(&package.path, &staging, |path| path.to_string_lossy().starts_with("usr/src/linux-source-"))?;
    let tarball = only(staging.join("usr/src"))?;
    packed::untar(
        packed::decompress(&tarball.to_string_lossy(), File::open(&tarball)?)?,
        &staging.join("tree"),
        |_| true,
    )?;
    fs::rename(only(staging.join("tree"))?, work.join("source"))?;
    Ok(fs::remove_dir_all(staging)?)
}

/// Brings a copy of the user's tree up to date, so that neither patches nor objects touch theirs.
fn mirror(tree: &Path, copy: &Path, cache: &Path) -> Result<()> {
    // kbuild refuses to build elsewhere while the source holds these.
    let built = [
        ".git",
        ".config",
        "include/config",
        "include/generated",
        "arch/x86/include/generated",
        "arch/arm64/include/generated",
    ];
    for found in walkdir::WalkDir::new(copy).contents_first(true).into_iter().flatten() {
        // Where a link has become a file or a folder, copying would write through the link.
        let original = tree.join(found.path().strip_prefix(copy)?).symlink_metadata();
        if !original.is_ok_and(|original| original.file_type() == found.file_type()) {
            fs::remove_file(found.path()).or_else(|_| fs::remove_dir_all(found.path()))?;
        }
    }
    for found in walkdir::WalkDir::new(tree)
        .into_iter()
        .filter_entry(|found| found.path() != cache && !built.iter().any(|path| found.path() == tree.join(path)))
    {
        let found = found?;
        let to = copy.join(found.path().strip_prefix(tree)?);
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
    let record = work.join("applied.json");
    let mut applied: Vec<String> = files::read_json(&record).unwrap_or_default();
    let shell = Shell::new()?;
    shell.change_dir(work.join("source"));
    let patch = |text: &str, direction: &str| -> Result<()> {
        for rehearsal in [Some("--dry-run"), None] {
            let output = cmd!(shell, "patch -p1 --force --no-backup-if-mismatch {direction} {rehearsal...}")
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
