//! Whether KVM works here. `/dev/kvm` can open and still run no guest, so only a boot tells.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;

use super::machine::{Machine, host_identity};
use super::{Accel, Extras, Guest};
use crate::{Rig, cache, files, lock, progress};

/// Several times what a boot under KVM takes.
const TRIAL_LIMIT: Duration = Duration::from_secs(10);

pub fn choose(rig: &Rig, machine: &Machine, asked: Accel) -> Result<Accel> {
    static ONE_TRIAL: Mutex<()> = Mutex::new(());
    if asked != Accel::Auto {
        return Ok(asked);
    }
    let device: std::io::Result<File> = File::options().read(true).write(true).open("/dev/kvm");
    let memo: PathBuf =
        rig.cache.path("accelerators").join(cache::key(&(machine.qemu_identity(), host_identity(), device.is_ok())));
    let _turn: MutexGuard<'_, ()> = lock(&ONE_TRIAL);
    match files::read_text(&memo).as_deref() {
        Ok("kvm") => return Ok(Accel::Kvm),
        Ok("tcg") => return Ok(Accel::Tcg),
        _ => {}
    }
    let boot = |accel: Accel, stage_limit: Duration| -> Result<()> {
        Guest::boot(
            rig,
            &Machine { accel, stage_limit, systemd: false, shared: false, ..machine.clone() },
            &Extras::default(),
            None,
        )
        .map(drop)
    };
    let why_not: Option<String> = match device {
        Err(error) => Some(format!("/dev/kvm: {error}")),
        Ok(_) => match boot(Accel::Kvm, TRIAL_LIMIT.min(machine.stage_limit)) {
            Ok(()) => None,
            // The fault is KVM's only if the same guest runs without it.
            Err(error) => {
                boot(Accel::Tcg, machine.stage_limit).map(|()| error.to_string().lines().next().map(str::to_owned))?
            }
        },
    };
    let accel: Accel = if why_not.is_some() { Accel::Tcg } else { Accel::Kvm };
    if let Some(why) = why_not {
        progress::note(format!(
            "KVM is not usable here ({why}), so guests run under software emulation. This is remembered until `peakrig clean --all`."
        ));
    }
    files::replace(&memo, accel.to_string())?;
    Ok(accel)
}
