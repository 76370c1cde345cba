//! From a specification to a running cell.

use anyhow::Result;
use peakrig_peaks::environment::Environment;
use peakrig_wire::axes::Delegation;

use super::hardware::{Hardware, Preinstall};
use super::vm::{GuestLogs, Vm};
use super::watch::StageError;
use super::{accel, drives, image, shares, state};
use peakrig_base::input::bad_input;
use peakrig_base::progress;
use peakrig_downloads::store::Store;
use peakrig_model::fault::{Fault, known};
use peakrig_model::spec::{GuestOptions, GuestSpec};

/// The kernel cannot host the cell's set-up.
#[derive(Debug, thiserror::Error)]
#[error("kernel-lacks-feature: {feature}")]
pub struct Unhostable {
    pub feature: String,
    pub environment: Environment,
}

/// Why there is no guest, and what is known of the one that was tried.
pub struct NoGuest {
    /// [`Unhostable`], or a failure.
    pub error: anyhow::Error,
    /// Those that count.
    pub faults: Vec<Fault>,
    pub logs: GuestLogs,
}

/// Finds the mistakes in `options` that can be found before anything boots.
pub fn check(options: &GuestOptions) -> Result<()> {
    shares::check(&options.shares)?;
    drives::check(&options.drives)?;
    if let Some(path) = options.dump.as_ref().filter(|path| path.metadata().is_ok_and(|found| !found.is_file())) {
        return Err(bad_input!("--dump {} is not a file", path.display()));
    }
    match &options.qemu {
        Some(path) if path.components().count() > 1 && !path.is_file() => {
            Err(bad_input!("--qemu {} does not exist", path.display()))
        }
        _ if options.host_root && options.root.is_some() => {
            Err(bad_input!("a guest has the host's root or another one, and not both"))
        }
        _ => Ok(()),
    }
}

/// Makes a cell. Its QEMU ends with the [`Vm`], or with this process.
pub fn start(store: &Store, spec: &GuestSpec, preinstall: Preinstall) -> Result<Vm, Box<NoGuest>> {
    let bare = || {
        check(&spec.options)?;
        if let Some(feature) = image::cannot_host(spec) {
            return Err(Unhostable { feature, environment: Environment::default() }.into());
        }
        let mut hardware = Hardware::new(store, spec, preinstall)?;
        hardware.bare.accel = accel::choose(store, &hardware)?;
        // A set-up with a command line of its own would leave a large state for a single cell. So would `v1`,
        // since in a saved guest cgroup2 has the memory controller already.
        let is_alone =
            spec.cell.kernel_arguments().iter().any(Option::is_some) || spec.cell.delegation == Delegation::V1;
        let reasons = [(spec.options.cold, "--cold"), (spec.options.gdb, "--gdb"), (is_alone, "the cell's set-up")];
        let Some((_, reason)) = reasons.into_iter().find(|(applies, _)| *applies) else {
            let is_unsaved =
                |error: &anyhow::Error| error.downcast_ref().is_some_and(|it: &StageError| it.stage == "save");
            return match state::restore(store, &hardware, &spec.options) {
                Err(error) if is_unsaved(&error) && !spec.options.qemu_args.is_empty() => {
                    progress::note("QEMU cannot save a guest with these arguments; --cold spares the attempt");
                    Vm::boot(store, &hardware, &spec.options, None)
                }
                restored => restored,
            };
        };
        tracing::debug!("no saved state is used, because of {reason}");
        Vm::boot(store, &hardware, &spec.options, None)
    };
    let mut vm = bare().map_err(|error: anyhow::Error| {
        let (console, faults) = error
            .downcast_ref::<StageError>()
            .map(|stage| (stage.console.clone(), stage.faults.clone()))
            .unwrap_or_default();
        let (faults, _) = known::split(faults, &spec.known_faults(), true);
        NoGuest { error, faults, logs: GuestLogs { console, ..GuestLogs::default() } }
    })?;
    vm.known_faults = spec.known_faults();
    vm.allow_for_checkers(&spec.options);
    let error = match vm.set_up(store, spec) {
        Ok(None) => return Ok(vm),
        Ok(Some(feature)) => vm.read_log().err().unwrap_or_else(|| {
            let environment =
                vm.describe(Environment { kernel: Some(vm.release().to_owned()), ..Environment::default() });
            Unhostable { feature, environment }.into()
        }),
        Err(error) => error,
    };
    Err(Box::new(NoGuest { error, faults: vm.faults(), logs: vm.logs() }))
}
