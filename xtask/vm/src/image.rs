//! Guests that boot a whole disk image.
//!
//! The rig gets in through a seed disk, which has its own root, and through a script that starts the init from there
//! as a service. cloud-init runs that script, or systemd does as a unit from a credential. From then on the guest is
//! like any other.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use peakrig_wire::axes::{Delegation, Swap};
use peakrig_wire::{IMAGE_AGENT, INIT, OWN_ROOT};
use qapi::qmp;
use serde_json::json;

use super::board;
use super::hardware::Hardware;
use super::qemu::Launch;
use super::vm::Vm;
use super::watch::StageError;
use peakrig_base::cache::{self, Entry, EntryKind};
use peakrig_base::files;
use peakrig_base::input::bad_input;
use peakrig_downloads::disk_image::DiskImage;
use peakrig_downloads::initramfs::Initramfs;
use peakrig_downloads::store::Store;
use peakrig_downloads::tools::Tools;
use peakrig_model::arch::Arch;
use peakrig_model::error::ErrorKind;
use peakrig_model::spec::{Bare, CpuLevel, Firmware, GuestSpec};

/// In a saved state, what the boot has written to the disk.
pub const OVERLAY: &str = "overlay.qcow2";
const LEAST_MEMORY: u64 = 1 << 30;
/// That of the FAT disk which QEMU makes of a folder.
const SEED_SIZE: u64 = 504 << 20;
/// How long a guest may idle after its login prompt before the init starts.
const AFTER_LOGIN: Duration = Duration::from_secs(10);
/// How long a boot may idle without printing or reading its disks. A wait for the network takes two minutes.
const LONGEST_SILENCE: Duration = Duration::from_secs(150);
const WAY_IN: &str = "An image needs systemd, virtio's disk and console drivers and the FAT file system, and then \
                      cloud-init with its NoCloud source, or systemd 256 or newer";

/// What a disk lies under.
#[derive(Clone, Copy)]
pub enum Overlay<'a> {
    /// Writes are thrown away.
    Cold,
    /// Writes go to this file.
    Saving(&'a Path),
    /// This file has those of the boot, and new ones are thrown away.
    Restored(&'a Path),
}

/// Mounts the seed, and runs its script. The second of the two ways in finds the folder there.
const ENTER: &str = "mkdir /run/peakrig || exit 0; mount -t tmpfs -o mode=755 peakrig /run/peakrig && \
                     mkdir /run/peakrig/seed && mount -t vfat -r LABEL=CIDATA /run/peakrig/seed && \
                     exec sh /run/peakrig/seed/start";

/// The seed's files besides the rig's root. With its own source and no network, cloud-init asks no metadata service.
pub fn seed_texts() -> [(&'static str, String); 4] {
    // A shell is what SELinux lets a service start unconfined.
    let service =
        ["systemd-run", "--no-block", "--unit=peakrig", "--property=TasksMax=infinity", "/bin/sh", "-c", ENTER];
    let start = format!(
        "exec >/dev/console 2>&1\nset -e\nmkdir {OWN_ROOT}\ncd {OWN_ROOT}\n../seed/busybox cpio -id <../seed/root\n\
         cd /\numount -l /run/peakrig/seed\nexec {OWN_ROOT}{INIT} {IMAGE_AGENT}\n"
    );
    [
        ("meta-data", json!({"instance-id": "peakrig", "local-hostname": "peakrig", "dsmode": "local"}).to_string()),
        ("network-config", json!({"config": "disabled"}).to_string()),
        // An RSA key takes long under emulation.
        ("user-data", format!("#cloud-config\n{}", json!({"bootcmd": [service], "ssh_genkeytypes": ["ed25519"]}))),
        ("start", start),
    ]
}

/// Why an image cannot host the cell, if that is known before it boots.
pub fn cannot_host(spec: &GuestSpec) -> Option<String> {
    let cell = &spec.cell;
    let set_up = match (cell.swap, cell.delegation) {
        _ if !cell.source.is_disk_image() => return None,
        (Swap::Unaccounted, _) => cell.swap.to_string(),
        (_, Delegation::Disabled | Delegation::V1) => cell.delegation.to_string(),
        _ => return None,
    };
    Some(format!("A disk image boots as it is, and `{set_up}` needs another boot."))
}

/// Fits a bare guest to an image, and gives its UEFI firmware if it is to have that.
pub fn fit(store: &Store, spec: &GuestSpec, image: &DiskImage, arch: Arch, bare: &mut Bare) -> Result<Option<Tools>> {
    if let Some(arguments) = spec.cell.settings.append.iter().chain(&spec.options.append).next() {
        return Err(bad_input!("a disk image has its own command line, so `{arguments}` cannot be appended"));
    }
    let firmware = match (bare.firmware, arch) {
        (Some(Firmware::Bios), Arch::Arm64) => return Err(bad_input!("--firmware bios cannot work on {arch}")),
        // The BIOS would run the empty sector for ever.
        (Some(Firmware::Bios), _) if !has_boot_code(store, image)? => {
            return Err(bad_input!("the image has no boot code for the BIOS; try --firmware uefi"));
        }
        (Some(given), _) => given,
        (None, Arch::X86_64) if has_boot_code(store, image)? => Firmware::Bios,
        (None, _) => Firmware::Uefi,
    };
    (bare.firmware, bare.systemd, bare.kernel_arguments) = (Some(firmware), false, Vec::new());
    bare.memory = spec.options.memory.unwrap_or(bare.memory.max(LEAST_MEMORY));
    // The programs of RHEL 10 need it.
    bare.cpu.get_or_insert(CpuLevel::V3);
    (firmware == Firmware::Uefi).then(|| store.tools(board::of(arch).uefi.0)).transpose()
}

/// Whether the master boot record has code before its partition table.
fn has_boot_code(store: &Store, image: &DiskImage) -> Result<bool> {
    let dir = files::private_temp_dir()?;
    let arguments = ["dd", "-f", &image.format.to_string(), "bs=512", "count=1", "if=/proc/self/fd/0", "of=sector"];
    qemu_img(store, &arguments, File::open(&image.path)?, dir.path())?;
    Ok(files::read(&dir.path().join("sector"))?.iter().take(440).any(|byte| *byte != 0))
}

fn qemu_img(store: &Store, arguments: &[&str], input: File, dir: &Path) -> Result<()> {
    let tools = store.tools("qemu-img")?;
    let output = tools.command("usr/bin/qemu-img").args(arguments).stdin(input).current_dir(dir).output()?;
    ensure!(output.status.success(), "qemu-img: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// What the machine has besides.
pub fn arguments(arch: Arch) -> Vec<String> {
    let unit = format!("[Service]\nTasksMax=infinity\nExecStart=/bin/sh -c '{ENTER}'\n");
    let credentials = [
        ("extra-unit.peakrig-entry.service", unit.as_str()),
        ("unit-dropin.multi-user.target", "[Unit]\nWants=peakrig-entry.service\n"),
    ];
    let smbios = credentials
        .map(|(name, text)| format!("type=11,value=io.systemd.credential:systemd.{name}={}", text.replace(',', ",,")));
    let fixed = [
        ["-device", "virtio-blk-pci,drive=image,bootindex=0"],
        ["-device", "virtio-blk-pci,drive=seed"],
        // With nothing to boot, the BIOS resets, which ends QEMU.
        ["-boot", "strict=on,reboot-timeout=0"],
        ["-smbios", "type=1,serial=ds=nocloud"],
    ];
    let credentials = smbios.iter().map(|credential| ["-smbios", credential]);
    let words = fixed.into_iter().chain(credentials).flatten().chain(board::of(arch).for_images.iter().copied());
    words.map(str::to_owned).collect()
}

/// Gives QEMU the image and the seed. The seed's folder must be held for as long as the guest lives.
pub fn attach(
    store: &Store,
    launch: &mut Launch,
    hardware: &Hardware,
    image: &DiskImage,
    overlay: Overlay<'_>,
) -> Result<Option<Entry>> {
    let file = File::open(&image.path).with_context(|| format!("opening {}", image.path.display()))?;
    let (format, base) = (image.format, launch.inherit_file(file));
    let mut above = |path: &Path, is_written: bool| -> Result<String> {
        let top = launch.inherit_file(File::options().read(true).write(is_written).open(path)?);
        Ok(format!("driver=qcow2,file.filename={top},backing.driver={format},backing.file.filename={base}"))
    };
    let disk = match overlay {
        Overlay::Cold => format!("driver={format},file.filename={base},snapshot=on"),
        Overlay::Saving(path) => {
            let arguments = ["create", "-f", "qcow2", "/proc/self/fd/0", &image.size.to_string()];
            qemu_img(store, &arguments, File::create_new(path)?, Path::new("/"))?;
            above(path, true)? + ",cache=unsafe"
        }
        Overlay::Restored(path) => above(path, false)? + ",snapshot=on",
    };
    let seed = (!matches!(overlay, Overlay::Restored(_))).then(|| seed(store, hardware)).transpose()?;
    let seed_disk = match &seed {
        Some(entry) => {
            format!("driver=vvfat,label=CIDATA,dir={}", launch.inherit_file(File::open(entry.dir.join("seed"))?))
        }
        // A saved guest is done with it.
        None => format!("driver=null-co,read-zeroes=on,size={SEED_SIZE}"),
    };
    launch.command.args(["-drive", &format!("if=none,id=image,{disk}")]);
    launch.command.args(["-drive", &format!("if=none,id=seed,readonly=on,{seed_disk}")]);
    Ok(seed)
}

fn seed(store: &Store, Hardware { kernel, .. }: &Hardware) -> Result<Entry> {
    store.cache.get(EntryKind::Images, &cache::key(&(Initramfs::key(store, kernel, false)?, seed_texts())), |dir| {
        let dir = dir.join("seed");
        seed_texts().iter().try_for_each(|(name, text)| files::replace(&dir.join(name), text))?;
        fs::copy(Initramfs::build(store, kernel, false)?.path(), dir.join("root"))?;
        fs::copy(Tools::unpack(store, kernel.platform.arch, "guest")?.path("usr/bin/busybox"), dir.join("busybox"))?;
        Ok(())
    })
}

/// Adds to the error of a boot that never got to the init what may be wrong.
pub fn explain(error: StageError, hardware: &Hardware) -> StageError {
    let hint = match error.kind {
        ErrorKind::TimedOut => WAY_IN,
        ErrorKind::Rig if hardware.uefi.is_none() && error.console.is_empty() && error.qemu_said.is_empty() => {
            "If the image has no boot loader for the BIOS, try --firmware uefi"
        }
        _ => return error,
    };
    StageError { cause: format!("{}. {hint}", error.cause), ..error }
}

/// A point in time, from which only the guest's sleep counts. So a slow or busy host gives no false alarm.
#[derive(Clone, Copy)]
struct Moment {
    at: Instant,
    /// For how long the guest's CPUs have run, or waited for one of the host's.
    busy: Duration,
}

impl Moment {
    fn now(cpu_threads: &[i64]) -> Moment {
        let stats = cpu_threads.iter().filter_map(|id| fs::read_to_string(format!("/proc/{id}/schedstat")).ok());
        let busy = stats.map(|text| text.split(' ').take(2).filter_map(|time| time.parse::<u64>().ok()).sum::<u64>());
        Moment { at: Instant::now(), busy: Duration::from_nanos(busy.sum()) }
    }

    fn sleep_since(self, earlier: Moment) -> Duration {
        (self.at - earlier.at).saturating_sub(self.busy.saturating_sub(earlier.busy))
    }
}

impl Vm {
    /// Waits for the init to open its port, for as long as the image shows signs of getting there.
    pub(crate) fn await_agent(&mut self) -> Result<()> {
        let cpus = serde_json::to_value(self.monitor()?.call(qmp::query_cpus_fast {})?)?;
        let threads: Vec<i64> =
            cpus.as_array().into_iter().flatten().filter_map(|cpu| cpu["thread-id"].as_i64()).collect();
        let (mut login, mut activity) = (None, (Moment::now(&threads), (0, 0)));
        while !self.port.is_listening(Duration::from_millis(500)) {
            let (now, console) = (Moment::now(&threads), self.console());
            let disks = self.monitor()?.call(qmp::query_blockstats { query_nodes: None })?;
            let signs = (console.len(), disks.iter().map(|disk| disk.stats.rd_bytes).sum());
            if signs != activity.1 {
                activity = (now, signs);
            }
            if console.contains("No bootable option or device") || console.contains("EFI Internal Shell") {
                bail!("UEFI found no boot loader in the image; it may need --firmware bios");
            }
            ensure!(!console.contains("You are in emergency mode"), "the image's boot has ended in emergency mode");
            ensure!(!console.contains("!!!! X64 Exception Type"), "the image's boot loader has crashed");
            if console.contains(" login: ") && now.sleep_since(*login.get_or_insert(now)) > AFTER_LOGIN {
                bail!("the image has booted, and has no way in. {WAY_IN}");
            }
            if now.sleep_since(activity.0) > LONGEST_SILENCE {
                bail!("the image has gone quiet, and has shown no way in. {WAY_IN}");
            }
        }
        Ok(())
    }
}
