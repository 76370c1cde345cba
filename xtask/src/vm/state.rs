//! Saved guests.
//!
//! A state is the guest's memory as a sparse file, and the rest as a small migration stream. A
//! restored guest maps the file privately: nothing is read until it is touched, and no write is
//! seen by the file or by any other guest.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Seek, SeekFrom};
use std::os::fd::RawFd;
use std::path::Path;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};
use peakrig_wire::Request;
use qapi::qmp;
use serde_json::json;

use super::guest::Guest;
use super::machine::{Machine, host_identity};
use super::qemu::Launch;
use super::{Accel, Extras};
use crate::cache::{self, Entry, Kind};
use crate::image::initramfs::Initramfs;
use crate::{Rig, builtin, files, progress};

/// More than a guest uses before it is saved.
const USED_NUMBERS: u32 = 100;

fn key(rig: &Rig, machine: &Machine) -> Result<String> {
    Ok(cache::key(&(
        Initramfs::key(rig, &machine.kernel, machine.systemd)?,
        machine.arguments(),
        machine.shared,
        machine.qemu_identity(),
        (machine.accel == Accel::Kvm).then(host_identity),
        (&machine.keys.client_public, &machine.keys.host_public),
        cache::digest(builtin::PROBE),
    )))
}

/// A paused guest from the saved state, which is made first if need be.
pub fn restore(rig: &Rig, machine: &Machine, extras: &Extras) -> Result<Guest> {
    let key: String = key(rig, machine)?;
    if let Some(entry) = rig.cache.find(Kind::States, &key) {
        match load(&entry, machine, extras) {
            Ok(guest) => return Ok(guest),
            Err(error) => rig.cache.discard(
                &entry,
                &format!("cannot be restored ({})", error.to_string().lines().next().unwrap_or_default()),
            ),
        }
    }
    load(&rig.cache.get(Kind::States, &key, |dir| save(rig, machine, dir))?, machine, extras)
}

/// Makes the guest's memory a file.
pub fn back_memory(launch: &mut Launch, machine: &Machine, file: File, shared: bool) {
    let path: String = launch.inherit_file(file);
    launch.command.args([
        "-object",
        &format!(
            "memory-backend-file,id=ram,size={},mem-path={path},share={}",
            machine.memory,
            if shared { "on" } else { "off" }
        ),
    ]);
}

pub fn blank_memory(machine: &Machine) -> Result<File> {
    let file: File = files::anonymous(&[])?;
    file.set_len(machine.memory)?;
    Ok(file)
}

fn save(rig: &Rig, machine: &Machine, dir: &Path) -> Result<()> {
    progress::note(format!(
        "booting Linux {}{} to save it",
        machine.kernel.release,
        if machine.systemd { " with systemd" } else { "" }
    ));
    let memory: File = blank_memory(machine)?;
    let mut guest: Guest = Guest::boot(rig, machine, &Extras::default(), Some(memory.try_clone()?))?;
    guest.install_probe()?;
    guest.stage("save", |guest| {
        guest.disconnect();
        guest.port.ask(&Request::Preload)?;
        // Whatever the guest is still busy with now, every restored copy would have to finish.
        std::thread::sleep(std::time::Duration::from_millis(150));
        guest.monitor()?.call::<qmp::stop>(json!({}))?;
        // `exec:` is the one target that every QEMU since 7.2 has and that needs no named socket.
        guest.monitor()?.migrate::<qmp::migrate>(&format!(
            "exec:cat > {}",
            shell_words::quote(&dir.join("devices").to_string_lossy())
        ))?;
        guest.quit()
    })?;
    files::replace(&dir.join("console"), guest.console())?;
    copy_data(&memory, &File::create(dir.join("memory"))?)
        .with_context(|| format!("writing {}", dir.join("memory").display()))
}

fn load(entry: &Entry, machine: &Machine, extras: &Extras) -> Result<Guest> {
    let mut launch: Launch = Launch::new(machine.command());
    let mut memory: File = File::open(entry.dir.join("memory"))?;
    if machine.shared {
        let copy: File = blank_memory(machine)?;
        copy_data(&memory, &copy)?;
        memory = copy;
    }
    back_memory(&mut launch, machine, memory, machine.shared);
    let (stream, mut writer): (PipeReader, PipeWriter) = io::pipe()?;
    let fd: RawFd = launch.inherit(stream);
    launch.command.args(["-incoming", "defer", "-S"]);
    let mut devices: File = File::open(entry.dir.join("devices"))?;
    std::thread::spawn(move || io::copy(&mut devices, &mut writer));
    let mut guest: Guest = Guest::launch(launch, machine, extras, USED_NUMBERS)?;
    guest.stage("restore", |guest| guest.monitor()?.migrate::<qmp::migrate_incoming>(&format!("fd:{fd}")))?;
    guest.set_restored(files::read_text(&entry.dir.join("console"))?);
    Ok(guest)
}

/// Copies a sparse file without filling its holes.
fn copy_data(mut from: &File, mut to: &File) -> Result<()> {
    to.set_len(from.metadata()?.len())?;
    let mut end: i64 = 0;
    loop {
        let start: i64 = match lseek(from, end, Whence::SeekData) {
            Err(Errno::ENXIO) => return Ok(()),
            found => found?,
        };
        end = lseek(from, start, Whence::SeekHole)?;
        from.seek(SeekFrom::Start(start as u64))?;
        to.seek(SeekFrom::Start(start as u64))?;
        io::copy(&mut from.take((end - start) as u64), &mut to)?;
    }
}
