//! The user's own files as disks.

use std::fs::{File, TryLockError};
use std::io::{Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use anyhow::{Context, Result};
use peakrig_wire::drive_name;

use super::qemu::Launch;
use peakrig_base::input::bad_input;
use peakrig_base::progress;
use peakrig_model::spec::Drive;

const MOST_DRIVES: usize = 8;
const SECTOR: u64 = 512;

pub fn check(drives: &[Drive]) -> Result<()> {
    if drives.len() > MOST_DRIVES {
        return Err(bad_input!("a guest takes up to {MOST_DRIVES} drives"));
    }
    let mut seen = Vec::new();
    for drive in drives {
        let refuse = |why: &str| bad_input!("--drive {}: {why}", drive.file.display());
        let found = drive.file.metadata().map_err(|error| refuse(&error.to_string()))?;
        if !found.is_file() && !found.file_type().is_block_device() {
            return Err(refuse("it is neither a file nor a block device"));
        }
        let size =
            open(drive).and_then(|mut file| file.seek(SeekFrom::End(0))).map_err(|it| refuse(&it.to_string()))?;
        if size == 0 || size % SECTOR != 0 && !is_qcow2(drive) {
            return Err(refuse(&format!("it has {size} bytes, and a disk has whole sectors of {SECTOR}")));
        }
        let id = (found.dev(), found.ino());
        if seen.iter().any(|(other, writable)| *other == id && (*writable || drive.writable)) {
            return Err(refuse("it is given twice, and can be written"));
        }
        seen.push((id, drive.writable));
    }
    Ok(())
}

fn open(drive: &Drive) -> std::io::Result<File> {
    File::options().read(true).write(drive.writable).open(&drive.file)
}

/// By the name, since a guest can write any header into a raw file.
fn is_qcow2(drive: &Drive) -> bool {
    drive.file.extension().is_some_and(|extension| extension == "qcow2")
}

/// Has QEMU open each drive under its name. Guests take turns at a file that one of them writes.
pub fn offer(launch: &mut Launch, drives: &[Drive]) -> Result<()> {
    for (index, drive) in drives.iter().enumerate() {
        let file = open(drive).with_context(|| format!("opening {}", drive.file.display()))?;
        if let Err(TryLockError::WouldBlock) = if drive.writable { file.try_lock() } else { file.try_lock_shared() } {
            progress::note(format!("waiting for another guest to be done with {}", drive.file.display()));
            if drive.writable { file.lock() } else { file.lock_shared() }?;
        }
        let format = if is_qcow2(drive) { "qcow2" } else { "raw" };
        let writes = match drive.writable {
            false => "snapshot=on",
            // QEMU is killed in the end, and would take the tables that it has not written with it.
            true if is_qcow2(drive) => "cache=writethrough",
            true => "cache=writeback",
        };
        let (name, path) = (drive_name(index), launch.inherit_file(file));
        launch.command.args(["-drive", &format!("if=none,id={name},format={format},file={path},{writes}")]);
    }
    Ok(())
}
