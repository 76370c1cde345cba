//! Saved guests. A state is [the guest's memory](memory), and the rest as a small migration stream.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::Result;
use peakrig_wire::InitRequest;
use qapi::qmp;
use serde::Serialize;

use super::hardware::{Hardware, host_identity};
use super::image::{self, Overlay};
use super::memory::{self, Saved};
use super::qemu::Launch;
use super::vm::Vm;
use peakrig_base::cache::{self, Entry, EntryKind};
use peakrig_base::{files, progress};
use peakrig_downloads::initramfs::Initramfs;
use peakrig_downloads::store::Store;
use peakrig_downloads::tools::Tools;
use peakrig_model::spec::{Accel, Bare, GuestOptions};

/// More than a guest uses before it is saved.
const USED_NUMBERS: u32 = 100;

/// All that a saved state depends on.
#[derive(Serialize)]
struct StateInputs<'a> {
    layout: &'static str,
    bare: &'a Bare,
    arguments: Vec<String>,
    command_line: String,
    initramfs: String,
    /// Of a disk image: the seed's files, and the UEFI firmware.
    image: Option<(String, Option<String>)>,
    qemu: String,
    virtiofsd: Option<String>,
    kvm_host: Option<String>,
    ssh_keys: String,
    preinstalled: Vec<(&'static str, String)>,
}

fn inputs<'a>(store: &Store, hardware: &'a Hardware) -> Result<StateInputs<'a>> {
    let Hardware { bare, kernel, keys, boot_share, preinstalled, .. } = hardware;
    Ok(StateInputs {
        layout: memory::PACKED,
        bare,
        arguments: hardware.arguments(),
        command_line: hardware.command_line(),
        initramfs: Initramfs::key(store, kernel, bare.systemd)?,
        image: kernel.disk.as_ref().map(|_| {
            (
                cache::key(&image::seed_texts()),
                hardware.uefi.as_ref().map(|uefi| cache::key(&uefi.path("").file_name())),
            )
        }),
        qemu: hardware.qemu_identity(),
        virtiofsd: boot_share.as_ref().map(|_| Tools::key_of(store, "virtiofsd")).transpose()?,
        kvm_host: (bare.accel == Accel::Kvm).then(|| host_identity(Path::new("/"))),
        ssh_keys: cache::key(&(&keys.client_public, &keys.host_public)),
        preinstalled: preinstalled.iter().map(|program| (program.path, cache::digest(&program.bytes))).collect(),
    })
}

/// A paused guest from the saved state, which is made first if need be.
pub fn restore(store: &Store, hardware: &Hardware, options: &GuestOptions) -> Result<Vm> {
    let inputs = inputs(store, hardware)?;
    let key = cache::key(&inputs);
    let found = store.cache.find(EntryKind::States, &key);
    tracing::debug!(
        "saved state {key}: {} for {}",
        if found.is_some() { "hit" } else { "miss, since none was saved" },
        serde_json::to_string(&inputs).unwrap_or_default()
    );
    if let Some(entry) = found {
        match load(store, &entry, hardware, options) {
            Ok(vm) => return Ok(vm),
            // What goes wrong before QEMU has the state is not the state's fault.
            Err(error) if !error.is::<super::watch::StageError>() => return Err(error),
            Err(error) => store.cache.discard(
                &entry,
                &format!("cannot be restored ({})", error.to_string().lines().next().unwrap_or_default()),
            ),
        }
    }
    load(
        store,
        &store.cache.get(EntryKind::States, &key, |dir| save(store, hardware, options, dir))?,
        hardware,
        options,
    )
}

fn save(store: &Store, hardware: &Hardware, options: &GuestOptions, dir: &Path) -> Result<()> {
    progress::note(format!(
        "booting {}{}{} to save it",
        if hardware.kernel.disk.is_some() { "" } else { "Linux " },
        hardware.kernel.release,
        if hardware.bare.systemd { " with systemd" } else { "" }
    ));
    let memory = files::blank(hardware.bare.memory)?;
    let options =
        GuestOptions { dump: options.dump.clone(), wants_dump: options.wants_dump, ..GuestOptions::default() };
    let mut vm: Vm = Vm::boot(store, hardware, &options, Some((memory.try_clone()?, &dir.join(image::OVERLAY))))?;
    vm.preinstall()?;
    vm.stage("save", |vm| {
        vm.ssh = None;
        vm.port.tell(&InitRequest::Preload)?;
        // Whatever the guest is still busy with now, every restored copy would have to finish.
        std::thread::sleep(std::time::Duration::from_millis(150));
        vm.monitor()?.call(qmp::stop {})?;
        // `exec:` is the one target that every QEMU since 7.2 has and that needs no named socket.
        let uri = Some(format!("exec:cat > {}", shell_words::quote(&dir.join("devices").to_string_lossy())));
        vm.monitor()?.migrate(qmp::migrate { uri, channels: None, detach: None, resume: None })?;
        vm.quit()
    })?;
    // Every restored copy would start with the stall in its log.
    vm.rule_out_starvation()?;
    files::write_json(&dir.join("metadata.json"), &vm.metadata())?;
    // Nothing else needs it, unless a cold boot does.
    store.cache.forget(EntryKind::Images, &Initramfs::key(store, &hardware.kernel, hardware.bare.systemd)?);
    memory::store(&memory, dir)
}

fn load(store: &Store, entry: &Entry, hardware: &Hardware, options: &GuestOptions) -> Result<Vm> {
    let mut launch = Launch::new(hardware.command(true));
    let Bare { memory: size, shared_memory, .. } = hardware.bare;
    let (memory, filling) = match Saved::open(&store.cache, entry, size)? {
        Saved::Unpacked(file) if !shared_memory => (file, None),
        // QEMU starts meanwhile. It looks at the memory only once it loads the devices.
        saved => {
            let blank = files::blank(size)?;
            (blank.try_clone()?, Some(std::thread::spawn(move || saved.fill(&blank))))
        }
    };
    launch.back_memory(&hardware.bare, Some((memory, filling.is_some())));
    if let Some(disk) = &hardware.kernel.disk {
        image::attach(store, &mut launch, hardware, disk, Overlay::Restored(&entry.dir.join(image::OVERLAY)))?;
    }
    let (stream, mut writer) = io::pipe()?;
    let fd = launch.inherit(stream);
    launch.command.args(["-incoming", "defer", "-S"]);
    let mut devices = File::open(entry.dir.join("devices"))?;
    std::thread::spawn(move || io::copy(&mut devices, &mut writer));
    let mut vm = Vm::launch(store, launch, hardware, options, USED_NUMBERS)?;
    let incoming = qmp::migrate_incoming { uri: Some(format!("fd:{fd}")), channels: None, exit_on_error: None };
    if let Some(thread) = filling {
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    }
    vm.stage("restore", |vm| vm.monitor()?.migrate(incoming))?;
    vm.set_restored(files::read_json(&entry.dir.join("metadata.json"))?);
    Ok(vm)
}
