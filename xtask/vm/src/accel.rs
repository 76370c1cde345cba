//! Whether KVM works here. `/dev/kvm` can open and still run no guest, so only a trial tells.

use std::fs::File;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use peakrig_wire::InitRequest;
use qapi::qmp;
use serde::{Deserialize, Serialize};

use super::hardware::{Hardware, host_identity};
use super::state;
use super::watch::StageError;
use peakrig_base::pool::lock;
use peakrig_base::{cache, files, progress};
use peakrig_downloads::store::Store;
use peakrig_model::spec::{Accel, Bare, GuestOptions};

/// Several times what a stage takes under KVM.
const TRIAL_LIMIT: Duration = Duration::from_secs(10);
const TRIAL_LIMIT_OF_IMAGE: Duration = Duration::from_secs(180);
/// How long a failure is believed that may not be KVM's: the host may have been busy, or the kernel at fault.
const IN_DOUBT: Duration = Duration::from_secs(3600);

/// What the trials have shown, as the cache stores it.
#[derive(Default, Serialize, Deserialize)]
struct KvmStatus {
    works: bool,
    until: Option<SystemTime>,
    /// The one kernel that has failed, if nothing points at KVM itself. Any other gets a trial of its own.
    only_for: Option<String>,
}

pub fn choose(store: &Store, hardware: &Hardware) -> Result<Accel> {
    static ONE_TRIAL: Mutex<()> = Mutex::new(());
    if hardware.bare.accel != Accel::Auto {
        return Ok(hardware.bare.accel);
    }
    let refusal = File::options().read(true).write(true).open("/dev/kvm").err();
    let host = (hardware.qemu_identity(), host_identity(Path::new("/")), refusal.as_ref().map(ToString::to_string));
    let path = store.cache.path("accelerators").join(cache::key(&host));
    let kernel = cache::key(&hardware.kernel.folder().as_os_str());
    let _turn = lock(&ONE_TRIAL);
    let is_current = |status: &KvmStatus| status.until.is_none_or(|until| SystemTime::now() < until);
    let status = match files::read_json::<KvmStatus>(&path).ok().filter(is_current) {
        Some(status) if status.only_for.as_ref().is_none_or(|failed| *failed == kernel) => status,
        of_other_kernel => {
            // Debian's kernels are known to run under KVM.
            let is_debians = hardware.kernel.exact_source.as_ref().is_some_and(|source| source.starts_with("debian:"));
            let suspect = (of_other_kernel.is_none() && !is_debians).then_some(kernel);
            let status = refusal.map_or_else(|| trial(store, hardware, suspect), |error| Ok(refused(&error)))?;
            files::write_json(&path, &status)?;
            status
        }
    };
    Ok(if status.works { Accel::Kvm } else { Accel::Tcg })
}

fn emulate(why: &str, fix: &str) -> KvmStatus {
    progress::note(format!("KVM is not usable here ({why}), so guests run under software emulation. {fix}"));
    KvmStatus::default()
}

fn refused(error: &std::io::Error) -> KvmStatus {
    let fix = match error.kind() {
        std::io::ErrorKind::PermissionDenied => "To use it, run `sudo usermod -aG kvm $USER` and log in again.",
        _ => {
            "To use it, turn on virtualisation in the firmware, and load kvm_intel or kvm_amd. \
             A virtual machine needs nested virtualisation, and a container `--device /dev/kvm`."
        }
    };
    emulate(&format!("/dev/kvm: {error}"), fix)
}

/// `suspect` is this kernel, unless another has failed before it.
fn trial(store: &Store, hardware: &Hardware, suspect: Option<String>) -> Result<KvmStatus> {
    let plain = |accel: Accel, stage_limit: Duration| Hardware {
        bare: Bare { accel, systemd: false, shared_memory: false, qemu_args: Vec::new(), ..hardware.bare.clone() },
        boot_share: None,
        stage_limit,
        ..hardware.clone()
    };
    let limit = if hardware.kernel.disk.is_some() { TRIAL_LIMIT_OF_IMAGE } else { TRIAL_LIMIT };
    let failure: StageError = match save_and_restore(store, &plain(Accel::Kvm, limit.min(hardware.stage_limit))) {
        Ok(()) => return Ok(KvmStatus { works: true, ..KvmStatus::default() }),
        // Any other error, such as a full disk, says nothing about KVM.
        Err(error) => error.downcast()?,
    };
    // Nor does a guest that fails without it too.
    save_and_restore(store, &plain(Accel::Tcg, hardware.stage_limit))?;
    let why = failure.to_string().lines().next().unwrap_or_default().to_owned();
    let blames_kvm = |line: &str| line.to_lowercase().contains("kvm") && !line.contains("warning:");
    if failure.qemu_said.lines().any(blames_kvm) {
        let fix = "Stop any other hypervisor, or in a virtual machine check nested virtualisation. \
                   `--accel kvm` shows the whole error, and `peakrig clean --all` has it tried again.";
        return Ok(emulate(&why, fix));
    }
    let sooner = if suspect.is_some() { ", or with another kernel" } else { "" };
    let fix = format!("It is tried again in an hour{sooner}; `--accel kvm` waits longer, and shows the whole error.");
    Ok(KvmStatus { until: Some(SystemTime::now() + IN_DOUBT), only_for: suspect, ..emulate(&why, &fix) })
}

/// Does what nearly every cell depends on.
fn save_and_restore(store: &Store, hardware: &Hardware) -> Result<()> {
    let mut vm = state::restore(store, hardware, &GuestOptions::default())?;
    vm.stage("restore", |vm| {
        vm.monitor()?.call(qmp::cont {})?;
        vm.port.tell(&InitRequest::ReadLog)
    })?;
    Ok(())
}
