//! Whether KVM works here. `/dev/kvm` can open and still run no guest, so only a boot tells.

use std::fs::File;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;

use super::hardware::{Hardware, host_identity};
use super::vm::Vm;
use crate::base::pool::lock;
use crate::base::{cache, files, progress};
use crate::model::spec::{Accel, Bare, GuestOptions};
use crate::supply::store::Supply;

/// Several times what a boot under KVM takes.
const TRIAL_LIMIT: Duration = Duration::from_secs(10);

pub fn choose(supply: &Supply, hardware: &Hardware) -> Result<Accel> {
    static ONE_TRIAL: Mutex<()> = Mutex::new(());
    if hardware.bare.accel != Accel::Auto {
        return Ok(hardware.bare.accel);
    }
    let device = File::options().read(true).write(true).open("/dev/kvm");
    let memo = supply.cache.path("accelerators").join(cache::key(&(
        hardware.qemu_identity(),
        host_identity(),
        device.is_ok(),
    )));
    let _turn = lock(&ONE_TRIAL);
    match files::read_text(&memo).as_deref() {
        Ok("kvm") => return Ok(Accel::Kvm),
        Ok("tcg") => return Ok(Accel::Tcg),
        _ => {}
    }
    let boot = |accel: Accel, stage_limit: Duration| -> Result<()> {
        Vm::boot(
            supply,
            &Hardware {
                bare: Bare { accel, systemd: false, shared_memory: false, ..hardware.bare.clone() },
                stage_limit,
                ..hardware.clone()
            },
            &GuestOptions::default(),
            None,
        )
        .map(drop)
    };
    let why_not = match device {
        Err(error) => Some(format!("/dev/kvm: {error}")),
        Ok(_) => match boot(Accel::Kvm, TRIAL_LIMIT.min(hardware.stage_limit)) {
            Ok(()) => None,
            // The fault is KVM's only if the same guest runs without it.
            Err(error) => {
                boot(Accel::Tcg, hardware.stage_limit).map(|()| error.to_string().lines().next().map(str::to_owned))?
            }
        },
    };
    let accel = if why_not.is_some() { Accel::Tcg } else { Accel::Kvm };
    if let Some(why) = why_not {
        progress::note(format!(
            "KVM is not usable here ({why}), so guests run under software emulation. This is remembered until `peakrig clean --all`."
        ));
    }
    files::replace(&memo, accel.to_string())?;
    Ok(accel)
}
