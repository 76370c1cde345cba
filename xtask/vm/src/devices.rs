//! What is plugged into a bare guest: disks, shared folders and the network.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Result, ensure};
use peakrig_wire::axes::{Swap, USER};
use peakrig_wire::{
    Controllers, Drivers, HOST_ROOT, MODULE_SHARE, SCRATCH_DISK, SWAP_DISK, Setup, SharedRoot, drive_name, for_pages,
};
use qapi::qmp;
use serde_json::json;

use super::board::{self, Board};
use super::drives;
use super::hardware::Hardware;
use super::monitor::Monitor;
use super::network;
use super::port::Sender;
use super::qemu::Launch;
use super::root_watch::RootWatch;
use super::shares::{self, FolderKind, SharedFolder, Virtiofsd, tag};
use peakrig_base::cache::Entry;
use peakrig_base::files;
use peakrig_downloads::root::RootFolder;
use peakrig_downloads::store::Store;
use peakrig_downloads::tools::Tools;
use peakrig_model::spec::{GuestOptions, GuestSpec};

const SWAP_DISK_SIZE: u64 = 256 << 20;
const SCRATCH_DISK_SIZE: u64 = 2 << 30;

/// The host's side of a guest's devices. QEMU inherits it at its start, and uses it when plugging.
pub struct Devices {
    /// Serial number, contents in memory, and QEMU's path to them.
    disks: Vec<(&'static str, File, String)>,
    folders: Vec<SharedFolder>,
    servers: Vec<Virtiofsd>,
    /// Keeps the files of the boot share's virtiofsd in the cache while it starts.
    _virtiofsd: Option<Tools>,
    root: Option<RootFolder>,
    /// The modules as files, for a kernel that may have no FUSE.
    modules: Option<Entry>,
    disk_speed: Option<u64>,
    /// If the host's root is shared with a kernel that may have no overlayfs.
    host_mounts: Option<Vec<String>>,
    page_size: u64,
    board: &'static Board,
}

impl Devices {
    pub fn prepare(store: &Store, launch: &mut Launch, hardware: &Hardware, options: &GuestOptions) -> Result<Devices> {
        let Hardware { kernel, boot_share, .. } = hardware;
        let (mut disks, page_size) = (Vec::new(), kernel.platform.page_size);
        for (serial, size) in [(SWAP_DISK, for_pages(SWAP_DISK_SIZE, page_size)), (SCRATCH_DISK, SCRATCH_DISK_SIZE)] {
            let disk = files::blank(size)?;
            let path = launch.inherit_file(disk.try_clone()?);
            disks.push((serial, disk, path));
        }
        drives::offer(launch, &options.drives)?;
        let root = options.root.as_ref().map(|root| store.root(root, kernel.platform.arch)).transpose()?;
        let needs_files = !kernel.is_known_to_have("fuse") && kernel.has_modules();
        let modules = needs_files.then(|| store.unpacked_modules(kernel)).transpose()?;
        let shares = options.shares.iter().enumerate();
        let mut wanted: Vec<_> = shares
            .map(|(index, share)| (tag(index), share.host.clone(), FolderKind::Share { writable: share.writable }))
            .collect();
        wanted.extend(options.host_root.then(|| (HOST_ROOT.to_owned(), "/".into(), FolderKind::Root)));
        wanted.extend(root.iter().map(|root| {
            (
                HOST_ROOT.to_owned(),
                root.path.clone(),
                if root.entry.is_some() { FolderKind::UnpackedRoot } else { FolderKind::Root },
            )
        }));
        wanted
            .extend(modules.iter().map(|entry| (MODULE_SHARE.to_owned(), entry.dir.join("modules"), FolderKind::Root)));
        let may_need_fuse = options.host_root && !kernel.is_known_to_have("overlay");
        let host_mounts = may_need_fuse.then(shares::host_mounts).transpose()?;
        let (mut servers, _virtiofsd) =
            (Vec::new(), boot_share.as_ref().map(|_| store.tools("virtiofsd")).transpose()?);
        if let Some(boot_share) = boot_share {
            // A guest that is only to be saved has no folder yet, and mounts nothing.
            let stand_in = || (boot_share.tag.clone(), kernel.folder().to_owned(), FolderKind::Root);
            let (tag, host, kind) =
                wanted.extract_if(.., |(tag, ..)| *tag == boot_share.tag).next().unwrap_or_else(stand_in);
            // This server starts before the kernel can say what it has.
            let is_for_fuse = may_need_fuse && kernel.config().is_some();
            let folder = SharedFolder::offer(launch, &tag, host, kind, false)?;
            servers.push(folder.serve(store, boot_share.cell_uid, is_for_fuse)?);
        }
        let by_9p_too = !kernel.is_known_to_have("virtiofs");
        let folders =
            wanted.into_iter().map(|(tag, host, kind)| SharedFolder::offer(launch, &tag, host, kind, by_9p_too));
        let folders = folders.collect::<Result<_>>()?;
        if options.has_network() {
            network::offer(launch, options.host_loopback)?;
        }
        let board = board::of(kernel.platform.arch);
        Ok(Devices {
            board,
            disks,
            folders,
            servers,
            _virtiofsd,
            root,
            modules,
            disk_speed: options.disk_speed,
            host_mounts,
            page_size,
        })
    }

    /// What the init is to do with them.
    pub fn setup(&self, GuestSpec { cell, options }: &GuestSpec) -> Setup {
        let variable = |setting: &String| setting.split_once('=').map(|(name, value)| (name.into(), value.into()));
        let other_root = |root: &RootFolder| SharedRoot::Other { env: root.env.iter().filter_map(variable).collect() };
        let host_root = options.host_root.then(|| SharedRoot::Host {
            keep_visible: options.keep_visible.clone(),
            lend_workdir: cell.delegation.uid() == USER && nix::unistd::geteuid().is_root(),
            submounts: self.host_mounts.clone().unwrap_or_default(),
        });
        let (mut wanted, needed): (Vec<_>, _) = options.controllers.iter().cloned().partition(|name| name == "all");
        wanted.extend_from_slice(&options.offered_controllers);
        Setup {
            swap: cell.swap,
            delegation: cell.delegation,
            controllers: Controllers { needed, wanted },
            shares: shares::mounts(&options.shares),
            root: host_root.or(self.root.as_ref().map(other_root)),
            scratch_disk: options.disk,
            drives: options.drives.len(),
            nodes: options.numa.unwrap_or(1),
            vmcoreinfo: options.dump.is_some(),
            network: options.has_network(),
            nested: options.nested,
            plugged: false,
        }
    }

    /// Starts to watch the guest's shared root, unless the rig has unpacked it and so nothing changes it.
    pub fn watch_root(&self, guest: &Sender) -> Result<Option<RootWatch>> {
        let path = match &self.root {
            Some(root) if root.entry.is_some() => return Ok(None),
            Some(root) => root.path.clone(),
            None => "/".into(),
        };
        let server = self.servers.iter().find(|server| server.tag == HOST_ROOT);
        RootWatch::start(path, server.map(|server| server.process.0.id()), guest.clone()).map(Some)
    }

    pub fn check_shares(&self) -> Result<()> {
        self.servers.iter().try_for_each(Virtiofsd::check)
    }

    /// The tools that [`Self::plug`] will run.
    pub fn tools(&self, store: &Store, setup: &Setup, drivers: Drivers) -> Result<Vec<Tools>> {
        let shares = self.folders.len() > usize::from(self.modules.is_some()) && !drivers.shares_by_9p;
        let sets = [("mke2fs", setup.scratch_disk || setup.swap == Swap::File), ("virtiofsd", shares)];
        sets.into_iter().filter(|(_, needed)| *needed).map(|(set, _)| store.tools(set)).collect()
    }

    /// Says whether there was anything to plug in.
    pub fn plug(&mut self, store: &Store, monitor: &mut Monitor, setup: &Setup, drivers: Drivers) -> Result<bool> {
        let (board, mut count) = (self.board, 0);
        let mut device = |driver: &str, properties: [(&str, &str); 2]| {
            let slot = (board.slot)(count).map(|slot| ("addr".to_owned(), format!("{slot:x}").into()));
            count += 1;
            let properties = properties.map(|(name, value)| (name.to_owned(), value.into()));
            qmp::device_add::new(driver, None, board.bus.map(str::to_owned), properties.into_iter().chain(slot))
        };
        self.folders.retain(|folder| folder.tag != MODULE_SHARE || drivers.modules_by_share);
        for folder in self.folders.iter().filter(|_| !drivers.shares_by_9p) {
            self.servers.push(folder.serve(
                store,
                setup.delegation.uid(),
                self.host_mounts.is_some() && drivers.overlay_by_fuse,
            )?);
        }
        let mut serials = Vec::new();
        for (serial, disk, path) in &self.disks {
            let (wanted, formatted) = if *serial == SWAP_DISK {
                (setup.swap.needs_disk(), setup.swap == Swap::File)
            } else {
                (setup.scratch_disk, true)
            };
            if wanted {
                if formatted {
                    format(store, disk)?;
                } else {
                    make_swap(disk, self.page_size)?;
                }
                // These types have many fields, and no default.
                let drive = json!({"driver": "file", "node-name": serial, "filename": path, "locking": "off", "cache": {"no-flush": true}});
                monitor.call(qmp::blockdev_add(serde_json::from_value(drive)?))?;
                serials.push((*serial).to_owned());
            }
        }
        for serial in &serials.into_iter().chain((0..setup.drives).map(drive_name)).collect::<Vec<_>>() {
            let driver = if drivers.disks_by_virtio { "virtio-blk-pci" } else { "nvme" };
            let id = format!("{serial}-disk");
            monitor.call(qmp::device_add {
                id: Some(id.clone()),
                ..device(driver, [("serial", serial), ("drive", serial)])
            })?;
            if let Some(bytes) = self.disk_speed {
                let limits =
                    json!({"id": id, "bps": bytes, "bps_rd": 0, "bps_wr": 0, "iops": 0, "iops_rd": 0, "iops_wr": 0});
                monitor.call(qmp::block_set_io_throttle(serde_json::from_value(limits)?))?;
            }
        }
        for SharedFolder { tag, .. } in std::mem::take(&mut self.folders) {
            monitor.call(match drivers.shares_by_9p {
                true => device("virtio-9p-pci", [("fsdev", &tag), ("mount_tag", &tag)]),
                false => device("vhost-user-fs-pci", [("chardev", &tag), ("tag", &tag)]),
            })?;
        }
        if setup.network {
            monitor.call(device("virtio-net-pci", [("netdev", network::NETDEV), ("romfile", "")]))?;
        }
        Ok(count > 0)
    }
}

/// Writes the `swap_header` of `linux/swap.h`: its version and last page, and the magic at the end of the page.
fn make_swap(disk: &File, page_size: u64) -> Result<()> {
    let last_page = u32::try_from(disk.metadata()?.len() / page_size - 1)?;
    disk.write_all_at([1, last_page].map(u32::to_le_bytes).as_flattened(), 1024)?;
    Ok(disk.write_all_at(b"SWAPSPACE2", page_size - 10)?)
}

/// Formats on the host, which is many times quicker than under emulation.
fn format(store: &Store, disk: &File) -> Result<()> {
    let tools = store.tools("mke2fs")?;
    let mut command = tools.command("usr/sbin/mke2fs");
    command.env("MKE2FS_CONFIG", tools.path("etc/mke2fs.conf")).stdin(disk.try_clone()?);
    command.args(["-q", "-F", "-t", "ext4", "-b", "4096", "-m", "0"]);
    let output = command.args(["-O", "^has_journal,^orphan_file,^resize_inode", "/proc/self/fd/0"]).output()?;
    ensure!(output.status.success(), "mke2fs: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
