//! Saved guests.
//!
//! A state is the guest's memory, compressed, and the rest as a small migration stream. The few that were used
//! last also have their memory as a sparse file. A restored guest maps that privately: nothing is read until it is
//! touched, and no write is seen by the file or by any other guest.

use std::fs::File;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use peakrig_wire::Order;
use qapi::qmp;

use super::hardware::{Hardware, host_identity};
use super::qemu::Launch;
use super::vm::Vm;
use crate::base::cache::{self, Cache, Entry, Kind};
use crate::base::{files, progress, random, sparse};
use crate::model::spec::{Accel, GuestOptions};
use crate::supply::initramfs::Initramfs;
use crate::supply::store::Supply;
use crate::supply::tools::Tools;

/// More than a guest uses before it is saved.
const USED_NUMBERS: u32 = 100;
const PACKED: &str = "memory.zst";
/// Starts the name of an entry with a state's memory unpacked, which is four times as large.
const UNPACKED: &str = "unpacked-";
const MOST_UNPACKED: usize = 4;

fn key(supply: &Supply, hardware: &Hardware) -> Result<String> {
    Ok(cache::key(&(
        PACKED,
        Initramfs::key(supply, &hardware.kernel, hardware.bare.systemd)?,
        (hardware.arguments(), hardware.command_line()),
        format!("{:?}", hardware.bare),
        hardware.qemu_identity(),
        hardware.fitted.as_ref().map(|_| Tools::key_of(supply, "virtiofsd")).transpose()?,
        (hardware.bare.accel == Accel::Kvm).then(host_identity),
        (&hardware.keys.client_public, &hardware.keys.host_public),
        hardware.preinstalled.iter().map(|program| (program.path, cache::digest(&program.bytes))).collect::<Vec<_>>(),
    )))
}

/// A paused guest from the saved state, which is made first if need be.
pub fn restore(supply: &Supply, hardware: &Hardware, options: &GuestOptions) -> Result<Vm> {
    let key = key(supply, hardware)?;
    if let Some(entry) = supply.cache.find(Kind::States, &key) {
        match load(supply, &entry, hardware, options) {
            Ok(vm) => return Ok(vm),
            // What goes wrong before QEMU has the state is not the state's fault.
            Err(error) if !error.is::<super::watch::Failure>() => return Err(error),
            Err(error) => supply.cache.discard(
                &entry,
                &format!("cannot be restored ({})", error.to_string().lines().next().unwrap_or_default()),
            ),
        }
    }
    load(supply, &supply.cache.get(Kind::States, &key, |dir| save(supply, hardware, dir))?, hardware, options)
}

fn save(supply: &Supply, hardware: &Hardware, dir: &Path) -> Result<()> {
    progress::note(format!(
        "booting Linux {}{} to save it",
        hardware.kernel.release,
        if hardware.bare.systemd { " with systemd" } else { "" }
    ));
    let memory = files::blank(hardware.bare.memory)?;
    let mut vm: Vm = Vm::boot(supply, hardware, &GuestOptions::default(), Some(memory.try_clone()?))?;
    vm.preinstall()?;
    vm.stage("save", |vm| {
        vm.disconnect();
        vm.port.tell(&Order::Preload)?;
        // Whatever the guest is still busy with now, every restored copy would have to finish.
        std::thread::sleep(std::time::Duration::from_millis(150));
        vm.monitor()?.call(qmp::stop {})?;
        // `exec:` is the one target that every QEMU since 7.2 has and that needs no named socket.
        let uri = Some(format!("exec:cat > {}", shell_words::quote(&dir.join("devices").to_string_lossy())));
        vm.monitor()?.migrate(qmp::migrate { uri, channels: None, detach: None, resume: None })?;
        vm.quit()
    })?;
    files::write_json(&dir.join("past.json"), &vm.past())?;
    // Nothing else needs it, unless a cold boot does.
    supply.cache.forget(Kind::Images, &Initramfs::key(supply, &hardware.kernel, hardware.bare.systemd)?);
    // A state that is made again has the same key, and must not get its forerunner's memory.
    files::write_json(&dir.join("id.json"), &hex::encode(random::bytes::<16>()?))?;
    sparse::pack(&memory, File::create(dir.join(PACKED))?)
        .with_context(|| format!("writing {}", dir.join(PACKED).display()))
}

fn unpacked_memory(cache: &Cache, state: &Entry, size: u64) -> Result<File> {
    let id: String = files::read_json(&state.dir.join("id.json"))?;
    let entry = cache.get(Kind::States, &format!("{UNPACKED}{id}"), |dir| {
        cache.keep_latest(Kind::States, UNPACKED, MOST_UNPACKED - 1);
        let (packed, memory) = (File::open(state.dir.join(PACKED))?, File::create(dir.join("memory"))?);
        memory
            .set_len(size)
            .and_then(|()| sparse::unpack(packed, &memory))
            .with_context(|| format!("unpacking {}", state.dir.join(PACKED).display()))
    })?;
    Ok(File::open(entry.dir.join("memory"))?)
}

fn load(supply: &Supply, entry: &Entry, hardware: &Hardware, options: &GuestOptions) -> Result<Vm> {
    let mut launch = Launch::new(hardware.command(true));
    let saved = unpacked_memory(&supply.cache, entry, hardware.bare.memory)?;
    let is_copied = hardware.bare.shared_memory;
    let memory = if is_copied { files::blank(hardware.bare.memory)? } else { saved.try_clone()? };
    launch.back_memory(hardware.bare.memory, memory.try_clone()?, is_copied);
    // QEMU starts meanwhile. It looks at the memory only once it loads the devices.
    let copying = is_copied.then(|| std::thread::spawn(move || sparse::copy(&saved, &memory)));
    let (stream, mut writer) = io::pipe()?;
    let fd = launch.inherit(stream);
    launch.command.args(["-incoming", "defer", "-S"]);
    let mut devices = File::open(entry.dir.join("devices"))?;
    std::thread::spawn(move || io::copy(&mut devices, &mut writer));
    let mut vm = Vm::launch(supply, launch, hardware, options, USED_NUMBERS)?;
    let incoming = qmp::migrate_incoming { uri: Some(format!("fd:{fd}")), channels: None, exit_on_error: None };
    if let Some(thread) = copying {
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context("copying the guest's memory")?;
    }
    vm.stage("restore", |vm| vm.monitor()?.migrate(incoming))?;
    vm.set_restored(files::read_json(&entry.dir.join("past.json"))?);
    Ok(vm)
}
