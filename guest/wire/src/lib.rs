//! What the rig and a guest's init say to each other, over virtio serial ports.

pub mod axes;
pub mod direct;
pub mod mounts;
pub mod mux;

use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use axes::{Delegation, Swap};

/// The SSH user whose commands run inside the cell. `root` stays outside it.
pub const CELL_USER: &str = "cell";
/// The init's path in the guest. It is also the login shell of [`CELL_USER`].
pub const INIT: &str = "/usr/sbin/peakrig-init";
/// In a disk image, where the rig's own root is unpacked, and the argument that has its init serve there.
pub const OWN_ROOT: &str = "/run/peakrig/root";
pub const IMAGE_AGENT: &str = "peakrig.image";
/// Where the rig puts the probe.
pub const PROBE: &str = "/run/peakrig/bin/peakrig-probe";
/// An SSH command of this word and a number runs a [`Job`].
pub const RUN_JOB: &str = "peakrig-job";
/// Jobs whose program has one of these names are carried out by the init itself, so they need nothing
/// of the guest's root. `PACK DIR NAME` and `PACK_MATCHES GLOB...` write a tar stream to standard output,
/// and `UNPACK DIR NAME UID` reads one from standard input.
pub const PACK: &str = "peakrig.pack";
pub const PACK_MATCHES: &str = "peakrig.pack-matches";
pub const UNPACK: &str = "peakrig.unpack";
/// The job stored under this number lends its environment and folder to plain SSH logins.
pub const LOGIN_JOB: u32 = 0;
/// The init starts a console line with this when it cannot go on.
pub const FATAL: &str = "peakrig-init: fatal:";
/// Hands over what has been written, like `sync`.
pub const SYNC: &str = "peakrig.sync";
/// Beside [`MODULE_INDEX`]: `depmod`'s list of the device nodes that load a module when they are opened.
pub const MODULE_NODES: &str = "modules.devname";
/// A JSON map from a module's name to the files to load for it, in order.
pub const MODULE_INDEX: &str = "/usr/lib/modules/index.json";
/// Serial numbers of the hot-plugged disks.
pub const SWAP_DISK: &str = "swap";
pub const SCRATCH_DISK: &str = "scratch";
/// The tag of the share that is the cell's root: the host's own, or another.
pub const HOST_ROOT: &str = "host";
/// The tag of the share with the kernel's modules, for a kernel without FUSE.
pub const MODULE_SHARE: &str = "modules";
/// The numbers of the virtio serial ports. The second carries FUSE requests for the kernel's modules, and the
/// third runs jobs [directly](direct).
pub const CONTROL_PORT: u8 = 1;
pub const MODULE_PORT: u8 = 2;
pub const DIRECT_PORT: u8 = 3;
/// The fixed addresses of QEMU's user networking.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 2);
pub const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(10, 0, 2, 3);

/// The serial number of one of the user's drives, and its name in `/dev`.
pub fn drive_name(index: usize) -> String {
    format!("drive{index}")
}

/// A size of memory or swap for a kernel with such pages. The probes count in pages, and `bytes` has room for
/// pages of up to 16 KiB.
pub fn for_pages(bytes: u64, page_size: u64) -> u64 {
    bytes * page_size.div_ceil(16 << 10)
}

/// From the rig to the init. Each gets one [`Event`] in reply, unless it says otherwise.
#[derive(Debug, Serialize, Deserialize)]
pub enum InitRequest {
    /// The first request after a boot. Its reply, [`Event::Started`], says that SSH is up.
    Start { clock_and_entropy: ClockAndEntropy, host_key: Vec<u8>, authorized_key: String },
    /// Starts an SSH server, and makes the cgroups and loads the drivers that most cells need, before the guest is saved.
    Preload,
    /// From here on, the init also sends the kernel's log as it grows.
    SetUp { clock_and_entropy: ClockAndEntropy, setup: Setup },
    /// Stores a job under a number.
    Job(u32, Job),
    /// Sends what the kernel has logged so far, and its taint flags.
    ReadLog,
    /// Has the kernel log the stack of each blocked task, if it can.
    LogBlockedTasks,
    /// Has kmemleak scan, and gets [`Event::Leaks`].
    ScanForLeaks,
    /// Has the guest see what the host has changed in its root. No reply.
    Refresh(RootChanges),
    /// Does nothing. Its reply says that all earlier requests have been dealt with.
    Barrier,
    /// Asks for [`Event::Alive`], which is no reply.
    Ping,
    /// For a kernel without modules. The first one starts the watch, and each gets [`Event::ModuleWanted`].
    WatchModules,
}

/// From the init to the rig.
#[derive(Debug, Serialize, Deserialize)]
pub enum Event {
    Done,
    /// No reply: the init of a disk image has the port, which the firmware may have had before.
    Listening,
    Started {
        drivers: Drivers,
        /// As `uname -r` prints it.
        release: String,
    },
    /// The running kernel has no such feature. A module could bring it if it is `modular`.
    Lacks {
        feature: String,
        modular: bool,
    },
    Failed(String),
    /// In reply to [`InitRequest::ReadLog`]: why a job did not get into the cell.
    NotEntered(String),
    /// No reply: records as `/dev/kmsg` gives them.
    Log(String),
    /// No reply: the taint flags.
    Taint(u64),
    Alive,
    /// What kmemleak has found since it was last asked.
    Leaks(String),
    /// Whether anything has run `modprobe` since the last [`InitRequest::WatchModules`].
    ModuleWanted(bool),
    /// No reply: nothing serves the direct port any more.
    DirectClosed,
}

/// The controllers that a delegation set-up hands down besides memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Controllers {
    /// A kernel that lacks one of these cannot host the cell.
    pub needed: Vec<String>,
    /// These too, where the kernel has them. `all` stands for every one.
    pub wanted: Vec<String>,
}

/// What the running kernel does without. The rig plugs in the devices that suit it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Drivers {
    /// It has 9p, and no virtiofs.
    pub shares_by_9p: bool,
    /// It has virtio-blk, and no NVMe.
    pub disks_by_virtio: bool,
    /// It has modules and 9p, and no FUSE.
    pub modules_by_share: bool,
    /// It has no overlayfs.
    pub overlay_by_fuse: bool,
}

/// What keeps guests that start from one saved state apart.
#[derive(Debug, Serialize, Deserialize)]
pub struct ClockAndEntropy {
    pub since_epoch: Duration,
    pub entropy: [u8; 32],
}

/// What turns a bare guest into a cell.
#[derive(Debug, Serialize, Deserialize)]
pub struct Setup {
    pub swap: Swap,
    pub delegation: Delegation,
    pub controllers: Controllers,
    /// Each comes after those that it lies in.
    pub shares: Vec<ShareMount>,
    pub root: Option<SharedRoot>,
    pub scratch_disk: bool,
    /// How many drives the user has given.
    pub drives: usize,
    /// How many memory nodes the kernel must see.
    pub nodes: u8,
    /// The kernel is to tell QEMU what a reader of its dump needs.
    pub vmcoreinfo: bool,
    pub network: bool,
    /// The guest is to have a `/dev/kvm`.
    pub nested: bool,
    /// There are devices that the guest has not seen yet.
    pub plugged: bool,
}

/// The share [`HOST_ROOT`], as the cell's root.
#[derive(Debug, Serialize, Deserialize)]
pub enum SharedRoot {
    Host {
        /// The folders that must stay visible under any tmpfs.
        keep_visible: Vec<OsString>,
        /// The cell's user owns none of the host's files, and is lent the folder that a command starts in.
        lend_workdir: bool,
        /// The host's mounts, if virtiofsd may announce them.
        submounts: Vec<String>,
    },
    /// A folder, a tarball or an image, whose commands get these variables.
    Other { env: Vec<(String, String)> },
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RootChanges {
    /// The files and folders that have changed, from the root.
    pub paths: Vec<OsString>,
    /// Whether the guest is to forget every file that is not in use.
    pub evict: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShareMount {
    pub tag: String,
    pub path: OsString,
    pub writable: bool,
}

/// A command. It travels here, since an SSH command line is short and passes through a shell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub argv: Vec<OsString>,
    pub env: Vec<(OsString, OsString)>,
    pub workdir: Option<OsString>,
    /// Sees the cell's files as root, without joining its cgroup.
    pub as_root: bool,
}

impl Job {
    pub fn new<T: Into<OsString>>(argv: impl IntoIterator<Item = T>) -> Job {
        Job { argv: argv.into_iter().map(Into::into).collect(), ..Job::default() }
    }
}
