//! Folders of the host in a guest: through virtiofsd, or through QEMU's own 9p server.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::unistd::{getegid, geteuid};
use peakrig_wire::axes::{MAPPED_IDS, MAPPED_ROOT, USER};
use peakrig_wire::{HOST_ROOT, ShareMount};
use rustix::thread::{CapabilitySet, capabilities};

use super::process::BoundChild;
use super::qemu::Launch;
use peakrig_base::files;
use peakrig_base::input::bad_input;
use peakrig_downloads::store::Store;
use peakrig_model::spec::{GuestOptions, Share};

/// Each takes one of the PCI bus's 32 slots.
const MOST_SHARES: usize = 16;
/// Run by root, virtiofsd keeps these. It does not start where a container lacks one, unless it is told to do without.
const KEPT_CAPABILITIES: CapabilitySet = CapabilitySet::CHOWN
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::MKNOD)
    .union(CapabilitySet::SETFCAP);

pub fn tag(index: usize) -> String {
    format!("share{index}")
}

/// Of the root, or else of the first share.
pub fn first_tag(options: &GuestOptions) -> Option<String> {
    let root = (options.host_root || options.root.is_some()).then(|| HOST_ROOT.to_owned());
    root.or(options.shares.first().map(|_| tag(0)))
}

/// The host's mounts that a guest can enter as it starts: not those that it covers, nor any that a server could hang.
pub fn host_mounts() -> Result<Vec<String>> {
    let table = String::from_utf8_lossy(&files::read("/proc/self/mounts".as_ref())?).into_owned();
    let is_covered = |dir: &str| ["/proc", "/sys", "/dev"].iter().any(|top| std::path::Path::new(dir).starts_with(top));
    let has_server =
        |kind: &str| ["autofs", "nfs", "cifs", "smb", "ceph", "fuse"].iter().any(|it| kind.starts_with(it));
    let local = peakrig_wire::mounts::parse(&table).filter(|(dir, kind)| !is_covered(dir) && !has_server(kind));
    Ok(local.map(|(dir, _)| dir).collect())
}

/// The shares in the order of mounting. Of two at one path, the later covers the earlier.
pub fn mounts(shares: &[Share]) -> Vec<ShareMount> {
    let mut shares: Vec<_> = shares.iter().enumerate().collect();
    shares.sort_by_key(|(_, share)| &share.guest);
    let mount = |(index, share): (usize, &Share)| ShareMount {
        tag: tag(index),
        path: share.guest.clone().into(),
        writable: share.writable,
    };
    shares.into_iter().map(mount).collect()
}

pub fn check(shares: &[Share]) -> Result<()> {
    if shares.len() > MOST_SHARES {
        return Err(bad_input!("a guest can have at most {MOST_SHARES} shares"));
    }
    for inner in shares {
        let around = shares.iter().filter(|outer| outer.guest != inner.guest && inner.guest.starts_with(&outer.guest));
        let Some(outer) = around.max_by_key(|outer| &outer.guest).filter(|outer| !outer.writable) else { continue };
        let mount_point = outer.host.join(inner.guest.strip_prefix(&outer.guest)?);
        if !mount_point.is_dir() {
            let (inner, outer, folder) = (inner.guest.display(), outer.guest.display(), mount_point.display());
            return Err(bad_input!(
                "the share at {inner} lies in the read-only one at {outer}, so it needs the folder {folder}"
            ));
        }
    }
    Ok(())
}

/// What a folder is to the guest, which decides who owns its files there.
#[derive(Clone, Copy, PartialEq)]
pub enum FolderKind {
    /// What the rig's user owns, the cell's user owns.
    Share { writable: bool },
    /// Owners are as on the host.
    Root,
    /// The rig has unpacked it, and what its user owns was root's.
    UnpackedRoot,
}

pub struct SharedFolder {
    pub tag: String,
    host: PathBuf,
    kind: FolderKind,
    listener: UnixListener,
}

impl SharedFolder {
    /// Gives QEMU what it needs at its start. Which server is used shows only once the kernel runs.
    pub fn offer(
        launch: &mut Launch,
        tag: &str,
        host: PathBuf,
        kind: FolderKind,
        by_9p_too: bool,
    ) -> Result<SharedFolder> {
        // virtiofsd wants a listening socket. Its name is needed only for this one connection.
        let private = files::private_temp_dir()?;
        let dir = File::open(private.path())?;
        let socket = files::short_path(&dir, "s");
        let listener = UnixListener::bind(&socket).context("making a socket for virtiofsd")?;
        launch.chardev(tag, UnixStream::connect(&socket)?);
        let folder = SharedFolder { tag: tag.to_owned(), host, kind, listener };
        if by_9p_too {
            let read_only = if folder.is_writable() { "off" } else { "on" };
            let options = format!("local,id={tag},security_model=none,multidevs=remap,readonly={read_only},path=");
            // In QEMU's options, two commas stand for one.
            let path =
                folder.host.as_os_str().as_bytes().split(|byte| *byte == b',').collect::<Vec<_>>().join(&b",,"[..]);
            launch.command.arg("-fsdev").arg(OsString::from_vec([options.into_bytes(), path].concat()));
        }
        Ok(folder)
    }

    fn is_writable(&self) -> bool {
        self.kind == FolderKind::Share { writable: true }
    }

    /// Starts virtiofsd. Whatever the guest creates is the rig's user's.
    pub fn serve(&self, store: &Store, cell_uid: u32, is_for_fuse: bool) -> Result<Virtiofsd> {
        let mut command = store.tools("virtiofsd")?.command("usr/libexec/virtiofsd");
        let listener = OwnedFd::from(self.listener.try_clone()?);
        command.arg("--shared-dir").arg(&self.host).arg(format!("--fd={}", listener.as_raw_fd()));
        let capabilities = capabilities(None)?.effective;
        let lacking: Vec<_> =
            KEPT_CAPABILITIES.difference(capabilities).iter_names().map(|(name, _)| format!("-{name}")).collect();
        command.args((geteuid().is_root() && !lacking.is_empty()).then(|| format!("--modcaps={}", lacking.join(":"))));
        // Without handles, each file that the guest knows takes a descriptor. Asked for them by a root that lacks
        // the capability, as in a container, virtiofsd does not start. A root is watched through its descriptors.
        if self.kind != FolderKind::Root && capabilities.contains(CapabilitySet::DAC_READ_SEARCH) {
            command.arg("--inode-file-handles=prefer");
        } else {
            // With READDIRPLUS a mere listing takes descriptors, and ends early in silence when there are none.
            command.args(["--inode-file-handles=never", "--no-readdirplus"]);
        }
        // overlayfs refuses to look into an announced submount. fuse-overlayfs needs them, or it takes two folders of
        // different file systems for one if they have the same inode number.
        let announces = is_for_fuse && self.tag == HOST_ROOT;
        command
            .arg(if announces { "--announce-submounts" } else { "--no-announce-submounts" })
            .args(["--sandbox=none", "--log-level=error"])
            .args([
                "--xattr",
                if matches!(self.kind, FolderKind::Share { .. }) { "--cache=auto" } else { "--cache=always" },
            ])
            .args((!self.is_writable()).then_some("--readonly"));
        for (id, ours) in [("uid", geteuid().as_raw()), ("gid", getegid().as_raw())] {
            command.arg(format!("--translate-{id}=squash-guest:0:{ours}:{}", u32::MAX));
            for (host, guest, count) in owners(self.kind, ours, cell_uid) {
                command.arg(format!("--translate-{id}=host:{host}:{guest}:{count}"));
            }
        }
        let log = files::anonymous(&[])?;
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log.try_clone()?);
        Ok(Virtiofsd {
            tag: self.tag.clone(),
            process: BoundChild::spawn(command, vec![listener])?,
            log,
            host: self.host.clone(),
        })
    }
}

/// A running virtiofsd.
pub struct Virtiofsd {
    pub tag: String,
    pub process: BoundChild,
    log: File,
    host: PathBuf,
}

impl Virtiofsd {
    /// Fails if the guest was denied a file, which a program there may have taken for a missing one.
    pub fn check(&self) -> Result<()> {
        let log = std::fs::read(files::inherited_path(&self.log))?;
        ensure!(
            !String::from_utf8_lossy(&log).contains("No more file descriptors"),
            "the guest looked at more files of {} than the limit on open files allows, and did not get the rest; \
             raise `ulimit -Hn`",
            self.host.display()
        );
        Ok(())
    }
}

/// The ranges of ids that differ in the guest: the first on the host, the first in the guest, how many.
fn owners(kind: FolderKind, ours: u32, cell_uid: u32) -> Vec<(u32, u32, u32)> {
    match (kind, cell_uid) {
        (FolderKind::Share { .. }, _) => vec![(ours, cell_uid, 1)],
        (FolderKind::UnpackedRoot, _) if ours != 0 => vec![(ours, if cell_uid == USER { 0 } else { cell_uid }, 1)],
        // Seen from inside the user namespace, they are as on the host.
        (_, MAPPED_ROOT) => [(0, MAPPED_ROOT, MAPPED_IDS)]
            .into_iter()
            .chain((ours >= MAPPED_IDS).then_some((ours, MAPPED_ROOT, 1)))
            .collect(),
        (_, USER) if ours != 0 => vec![(ours, USER, 1)],
        _ => Vec::new(),
    }
}
