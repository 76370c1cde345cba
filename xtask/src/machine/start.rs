//! From a specification to a running cell.

use anyhow::Result;
use peakrig_report::environment::Environment;
use peakrig_wire::Controllers;
use peakrig_wire::axes::Delegation;

use super::hardware::{Hardware, Preinstall};
use super::vm::{Trail, Vm};
use super::watch::Failure;
use super::{accel, devices, state};
use crate::base::input::bad_input;
use crate::model::fault::Fault;
use crate::model::spec::{GuestOptions, GuestSpec};
use crate::supply::store::Supply;

/// The kernel cannot host the cell's set-up.
#[derive(Debug, thiserror::Error)]
#[error("kernel-lacks-feature: {feature}")]
pub struct Unhostable {
    pub feature: String,
    pub environment: Environment,
    pub console: String,
}

/// Why there is no guest, and what is known of the one that was tried.
pub struct NoGuest {
    pub obstacle: Obstacle,
    pub faults: Vec<Fault>,
    pub trail: Trail,
}

pub enum Obstacle {
    NotHosted(Box<Unhostable>),
    Failed(anyhow::Error),
}

impl NoGuest {
    pub fn into_error(self) -> anyhow::Error {
        match self.obstacle {
            Obstacle::NotHosted(unhostable) => (*unhostable).into(),
            Obstacle::Failed(error) => error,
        }
    }
}

/// Finds the mistakes in `options` that can be found before anything boots.
pub fn check(options: &GuestOptions) -> Result<()> {
    match &options.qemu {
        Some(path) if path.components().count() > 1 && !path.is_file() => {
            Err(bad_input!("--qemu {} does not exist", path.display()))
        }
        _ => Ok(()),
    }
}

/// Makes a cell. Its QEMU ends with the [`Vm`], or with this process.
pub fn start(supply: &Supply, spec: &GuestSpec, preinstall: Preinstall) -> Result<Vm, Box<NoGuest>> {
    let bare = || {
        check(&spec.options)?;
        let setup = devices::set_up(spec)?;
        let mut hardware = Hardware::new(supply, spec, preinstall)?;
        hardware.bare.accel = accel::choose(supply, &hardware)?;
        // A set-up with a command line of its own would leave a large state for a single cell. So would `v1`,
        // since in a saved guest cgroup2 has the memory controller already.
        let is_alone =
            spec.cell.kernel_arguments().iter().any(Option::is_some) || spec.cell.delegation == Delegation::V1;
        match spec.options.cold || spec.options.gdb || is_alone {
            true => Ok((Vm::boot(supply, &hardware, &spec.options, None)?, setup)),
            false => Ok((state::restore(supply, &hardware, &spec.options)?, setup)),
        }
    };
    let (mut vm, setup) = bare().map_err(|error: anyhow::Error| {
        let console = error.downcast_ref::<Failure>().map(|failure| failure.console.clone()).unwrap_or_default();
        NoGuest { obstacle: Obstacle::Failed(error), faults: Vec::new(), trail: Trail { console, ..Trail::default() } }
    })?;
    let mut controllers = Controllers::default();
    (controllers.wanted, controllers.needed) = spec.options.controllers.iter().cloned().partition(|name| name == "all");
    controllers.wanted.extend_from_slice(&spec.options.offered_controllers);
    let obstacle = match vm.set_up(supply, setup, controllers) {
        Ok(None) => return Ok(vm),
        Ok(Some(feature)) => vm.read_log().map_or_else(Obstacle::Failed, |()| {
            let environment =
                vm.describe(Environment { kernel: Some(vm.release().to_owned()), ..Environment::default() });
            Obstacle::NotHosted(Box::new(Unhostable { feature, environment, console: vm.console() }))
        }),
        Err(error) => Obstacle::Failed(error),
    };
    Err(Box::new(NoGuest { obstacle, faults: vm.faults(), trail: vm.trail() }))
}
