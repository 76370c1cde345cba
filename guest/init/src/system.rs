//! System calls with errors that say what was being done.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::mount::MsFlags;
use nix::sched::{CloneFlags, unshare};

/// This kernel cannot host the set-up.
#[derive(Debug)]
pub struct Lacks {
    pub feature: String,
    /// Whether a module could bring it.
    pub modular: bool,
}

impl fmt::Display for Lacks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "This kernel lacks {}{}.", self.feature, if self.modular { ", or its module" } else { "" })
    }
}

impl std::error::Error for Lacks {}

pub fn require(present: bool, feature: &str) -> Result<()> {
    ensure!(present, Lacks { feature: feature.to_owned(), modular: false });
    Ok(())
}

/// Like [`require`], for what can be built as a module.
pub fn require_loaded(present: bool, feature: &str) -> Result<()> {
    ensure!(present, Lacks { feature: feature.to_owned(), modular: true });
    Ok(())
}

pub fn exists(path: impl AsRef<Path>) -> bool {
    path.as_ref().exists()
}

/// Where `path` is, under another root.
pub fn below(root: &str, path: impl AsRef<Path>) -> PathBuf {
    Path::new(root).join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
}

pub fn read(path: impl AsRef<Path>) -> Result<String> {
    fs::read_to_string(&path).with_context(|| format!("reading {}", path.as_ref().display()))
}

pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::write(&path, contents).with_context(|| format!("writing {}", path.as_ref().display()))
}

pub fn make_dir(path: impl AsRef<Path>) -> Result<()> {
    fs::create_dir_all(&path).with_context(|| format!("making {}", path.as_ref().display()))
}

pub fn chown(path: impl AsRef<Path>, id: u32) -> Result<()> {
    std::os::unix::fs::chown(&path, Some(id), Some(id)).with_context(|| format!("chown {}", path.as_ref().display()))
}

pub fn mount(source: &str, target: impl AsRef<Path>, filesystem: &str, flags: MsFlags, options: &str) -> Result<()> {
    let target: &Path = target.as_ref();
    make_dir(target)?;
    let result = nix::mount::mount(
        Some(source),
        target,
        Some(filesystem),
        flags,
        Some(options).filter(|options| !options.is_empty()),
    );
    require_loaded(result != Err(Errno::ENODEV), &format!("the {filesystem} file system"))?;
    result.with_context(|| format!("mounting {filesystem} on {}", target.display()))
}

/// A mount call without a file system: a bind, a move or a change of flags.
pub fn remount(source: impl AsRef<Path>, target: impl AsRef<Path>, flags: MsFlags) -> Result<()> {
    let (source, target) = (source.as_ref(), target.as_ref());
    make_dir(target)?;
    nix::mount::mount(Some(source), target, None::<&str>, flags, None::<&str>)
        .with_context(|| format!("mounting {} on {} with {flags:?}", source.display(), target.display()))
}

pub fn bind(source: impl AsRef<Path>, target: impl AsRef<Path>) -> Result<()> {
    remount(source, target, MsFlags::MS_BIND | MsFlags::MS_REC)
}

/// Gives this process a mount namespace whose changes reach no other.
pub fn own_mounts() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNS).context("making a mount namespace")?;
    remount("/", "/", MsFlags::MS_REC | MsFlags::MS_SLAVE)
}

/// Makes the mount at `root` the root. Unlike a plain chroot, this leaves user namespaces usable.
pub fn switch_root(root: &str) -> Result<()> {
    std::env::set_current_dir(root)?;
    remount(".", "/", MsFlags::MS_MOVE)?;
    std::os::unix::fs::chroot(".")?;
    Ok(std::env::set_current_dir("/")?)
}

pub fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("starting {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Polls for something. The rig's own deadline for the stage is the one that normally ends a wait.
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return Ok(found);
        }
        ensure!(start.elapsed() < Duration::from_secs(900), "{what} did not appear");
        std::thread::sleep((start.elapsed() / 16).clamp(Duration::from_millis(2), Duration::from_millis(50)));
    }
}
