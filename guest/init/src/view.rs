//! The cell's root, where that is the host's or another shared folder under a throw-away overlay.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nix::mount::MsFlags;
use nix::sched::{CloneFlags, unshare};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::{NixPath, libc};
use peakrig_wire::axes::USER;
use peakrig_wire::{HOST_ROOT, RootChanges, SharedRoot};

use crate::devices::mount_share;
use crate::image::own;
use crate::system::{self, Lacks, below, exists};
use crate::{modules, network};

/// What becomes the cell's root.
pub const VIEW: &str = "/host/view";
const LOWER: &str = "/host/lower";
const UPPER: &str = "/host/changes/upper";
const WORK: &str = "/host/changes/work";
/// The rig brings it for a kernel that may have no overlayfs.
const FUSE_OVERLAY: &str = "/usr/bin/fuse-overlayfs";
#[cfg(target_arch = "x86_64")]
const LOADER: [&str; 2] =
    ["/run/peakrig/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2", "/run/peakrig/lib/x86_64-linux-gnu"];
#[cfg(target_arch = "aarch64")]
const LOADER: [&str; 2] = ["/run/peakrig/lib/ld-linux-aarch64.so.1", "/run/peakrig/lib/aarch64-linux-gnu"];
/// The guest's own server, with its own libraries, as it is reached from the view.
pub const OWN_SFTP_SERVER: [&str; 4] = [LOADER[0], "--library-path", LOADER[1], "/run/peakrig/lib/openssh/sftp-server"];
const NONE: Option<&str> = None;
const FROM_THE_GUEST: [&str; 7] = ["/proc", "/sys", "/dev", "/run/peakrig", "/run/systemd", "/run/dbus", "/run/user"];

/// Builds [`VIEW`], and says whether it can be written.
pub fn build(root: &SharedRoot, has_network: bool) -> Result<bool> {
    let (keep, lend_workdir, submounts) = match root {
        SharedRoot::Host { keep_visible, lend_workdir, submounts } => {
            (&keep_visible[..], *lend_workdir, &submounts[..])
        }
        SharedRoot::Other { .. } => (&[][..], false, &[][..]),
    };
    mount_share(HOST_ROOT, LOWER, false)?;
    // A submount has a device number of its own only once it has been entered. One that is closed to us needs none.
    submounts.iter().for_each(|dir| drop(below(LOWER, dir).join(".").metadata()));
    system::mount("tmpfs", "/host/changes", "tmpfs", MsFlags::empty(), "")?;
    system::make_dir(WORK)?;
    // Laid out before the overlay is mounted, which saves a copy-up for each folder.
    let own_files = own_files(has_network)?;
    // On the host these are roots of file systems, and often all inode 1. fuse-overlayfs would take them for one
    // folder, and the kernel would then drop what is mounted on them.
    ["/proc", "/sys", "/dev", "/run"].map(Path::new).into_iter().try_for_each(upper_dir)?;
    let writable = overlay()?;
    let mut covered = vec!["/run"];
    if !writable {
        // systemd shares mounts, so each tmpfs in the view would also cover the folders to keep.
        system::remount(LOWER, LOWER, MsFlags::MS_PRIVATE)?;
        system::bind(LOWER, VIEW)?;
        covered.extend(["/tmp", "/var/tmp"].into_iter().filter(|dir| below(VIEW, dir).is_dir()));
        for path in own_files.iter().filter(|path| below(VIEW, path).symlink_metadata().is_ok_and(|it| it.is_file())) {
            nix::mount::mount(Some(&below(UPPER, path)), &below(VIEW, path), NONE, MsFlags::MS_BIND, NONE)
                .with_context(|| format!("covering {}", path.display()))?;
        }
    } else if matches!(root, SharedRoot::Other { .. }) && !exists(below(VIEW, "/tmp")) {
        covered.push("/tmp");
    }
    for dir in &covered {
        system::mount("tmpfs", below(VIEW, dir), "tmpfs", MsFlags::empty(), "")?;
    }
    for dir in keep.iter().map(Path::new) {
        if covered.iter().any(|top| dir.starts_with(top) && dir != Path::new(top)) {
            system::bind(below(LOWER, dir), below(VIEW, dir))?;
        } else if writable && lend_workdir {
            open_way_to(dir);
        }
    }
    system::bind(own("/usr/lib"), "/run/peakrig/lib")?;
    let modules = modules::folder()?;
    if writable && exists(&modules) {
        // An absolute link would be followed in the guest's own root.
        let lib = fs::read_link(below(LOWER, "/lib")).unwrap_or("/lib".into());
        system::bind(&modules, below(VIEW, lib).join(modules.strip_prefix("/usr/lib")?))?;
    }
    Ok(writable)
}

/// Says whether the kernel has a way to mount one.
fn overlay() -> Result<bool> {
    modules::load("overlay")?;
    let layers = format!("lowerdir={LOWER},upperdir={UPPER},workdir={WORK}");
    match system::mount("overlay", VIEW, "overlay", MsFlags::empty(), &layers) {
        Err(error) if error.is::<Lacks>() => {
            if !exists(FUSE_OVERLAY) || fs::File::open("/dev/fuse").is_err() {
                return Ok(false);
            }
            // Without `static_nlink` it reads every folder that a path goes through.
            let options = format!("{layers},allow_other,suid,dev,static_nlink,noacl");
            system::run(Command::new(FUSE_OVERLAY).args(["-o", &options, VIEW])).map(|()| true)
        }
        other => other.map(|()| true),
    }
}

/// Puts what belongs to the guest, and not to the root's own machine, into the upper layer.
fn own_files(has_network: bool) -> Result<Vec<PathBuf>> {
    let hosts = fs::read(below(LOWER, "/etc/hosts")).unwrap_or_else(|_| b"127.0.0.1 localhost\n".to_vec());
    let mut files = vec![(PathBuf::from("/etc/hosts"), [hosts, b"\n127.0.1.1 peakrig\n".to_vec()].concat())];
    files.extend(has_network.then(network::resolver).map(|(path, text)| (path.into(), text.into())));
    let is_config = |file: &fs::DirEntry| file.file_name().as_encoded_bytes().starts_with(b"config-");
    for config in fs::read_dir("/boot").into_iter().flatten().flatten().filter(is_config) {
        files.push((config.path(), fs::read(config.path())?));
    }
    upper_dir(Path::new("/"))?;
    for (path, contents) in &files {
        path.parent().map_or(Ok(()), upper_dir)?;
        system::write(below(UPPER, path), contents)?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}

/// The overlay shows an upper folder's owner and mode, so they are the lower one's.
fn upper_dir(dir: &Path) -> Result<()> {
    let upper = below(UPPER, dir);
    system::make_dir(&upper)?;
    if let Ok(lower) = below(LOWER, dir).metadata() {
        std::os::unix::fs::chown(&upper, Some(lower.uid()), Some(lower.gid()))?;
        fs::set_permissions(&upper, lower.permissions())?;
    }
    Ok(())
}

/// Lets anyone pass through the folders that lead to `dir`. What cannot be changed stays as on the host.
fn open_way_to(dir: &Path) {
    for step in dir.ancestors().map(|step| below(VIEW, step)) {
        if let Some(closed) = step.metadata().ok().filter(|found| found.mode() & 1 == 0) {
            let _ = fs::set_permissions(&step, Permissions::from_mode(closed.mode() | 1));
        }
    }
}

/// Gives the cell's user the folder that a command starts in.
pub fn lend(dir: &Path) {
    open_way_to(dir);
    let in_overlay = |path: &Path| Some(path.metadata().ok()?.dev() == Path::new(VIEW).metadata().ok()?.dev());
    if dir.parent().is_some() && in_overlay(&below(VIEW, dir)) == Some(true) {
        let _ = system::chown(below(VIEW, dir), USER);
    }
}

/// Makes a folder that the cell will find at `path`, and gives the guest's own path to it.
pub fn mount_point(path: &Path) -> Result<PathBuf> {
    // Absolute links on the way have to be followed in the view, so a thread takes that for its root.
    let resolve = || -> Result<PathBuf> {
        unshare(CloneFlags::CLONE_FS)?;
        std::os::unix::fs::chroot(VIEW)?;
        let found = path.ancestors().find_map(|dir| Some(dir.canonicalize().ok()?.join(path.strip_prefix(dir).ok()?)));
        found.context("the root is gone")
    };
    let real = std::thread::scope(|scope| scope.spawn(resolve).join()).ok().context("resolving a share's path")??;
    let is_guests = FROM_THE_GUEST.iter().any(|dir| real.starts_with(dir));
    Ok(if is_guests { real } else { below(VIEW, real) })
}

/// Has the kernel look at the host's files again.
pub fn refresh(changes: &RootChanges) -> Result<()> {
    const AT_STATX_FORCE_SYNC: i32 = 0x2000;
    const STATX_BASIC_STATS: u32 = 0x7ff;
    // On seeing a new time or size, FUSE drops what it has read of a file or folder, even if that is open.
    for path in &changes.paths {
        let (flags, mut statx) = (libc::AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC, [0u64; 32]);
        // SAFETY: the path is a C string, and `statx` has the 256 bytes that the call writes.
        below(LOWER, path).with_nix_path(|path| unsafe {
            libc::syscall(libc::SYS_statx, libc::AT_FDCWD, path.as_ptr(), flags, STATX_BASIC_STATS, &raw mut statx)
        })?;
    }
    // A remount drops the unused names of that one file system. The overlay's include those that it did not find,
    // and only the lower layer's take the files' cached pages with them.
    let lower = if changes.evict { lower_mounts()? } else { Vec::new() };
    for dir in [VIEW].into_iter().chain(lower.iter().map(String::as_str)) {
        let mut flags = MsFlags::MS_REMOUNT;
        flags.set(MsFlags::MS_RDONLY, statvfs(dir)?.flags().contains(FsFlags::ST_RDONLY));
        nix::mount::mount(NONE, dir, NONE, flags, NONE).with_context(|| format!("refreshing {dir}"))?;
    }
    Ok(())
}

/// [`LOWER`], and the host's mounts below it, where virtiofsd announces them.
fn lower_mounts() -> Result<Vec<String>> {
    let table = system::read("/proc/self/mounts")?;
    Ok(peakrig_wire::mounts::parse(&table)
        .map(|(dir, _)| dir)
        .filter(|dir| Path::new(dir).starts_with(LOWER))
        .collect())
}

/// Moves this process into a mount namespace of its own, with [`VIEW`] as its root.
pub fn enter() -> Result<()> {
    system::own_mounts()?;
    for dir in FROM_THE_GUEST.into_iter().filter(|dir| exists(dir)) {
        system::bind(dir, below(VIEW, dir))?;
    }
    // A mount that came from a container is locked in its place, and a bind of it is not.
    system::bind(VIEW, VIEW)?;
    system::switch_root(VIEW)
}
