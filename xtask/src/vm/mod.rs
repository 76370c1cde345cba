//! Guests. Nothing here knows what is going to run in them.
//!
//! A guest is booted or restored bare; then the rig plugs in what the cell needs and has the init
//! apply the cell's set-up.

mod accel;
mod devices;
mod guest;
mod machine;
mod monitor;
mod port;
mod qemu;
mod state;
mod watch;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use peakrig_wire::Setup;

use crate::Rig;
use crate::input::{bad_input, size};
use crate::matrix::Cell;
pub use devices::{Extras, Share};
pub use guest::{Guest, Timing, Unhostable};
use machine::Machine;
pub use watch::{Failure, Trouble};

const STAGE_LIMIT: Duration = Duration::from_secs(180);
/// A short `--timeout` is meant for the command, and must not fail a boot that would have worked.
const LEAST_STAGE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, strum::Display, serde::Serialize)]
#[strum(serialize_all = "lowercase")]
pub enum Accel {
    Auto,
    Kvm,
    Tcg,
}

/// What every command that boots a guest takes.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Guests")]
pub struct Options {
    /// More for the kernel command line
    #[arg(long, value_name = "ARGS", allow_hyphen_values = true)]
    pub append: Vec<String>,
    /// Virtual CPUs
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=128))]
    pub cpus: u8,
    /// Memory, such as 512M or 2G
    #[arg(long, default_value = "512M", value_name = "SIZE", value_parser = memory)]
    pub memory: u64,
    /// With auto, KVM is used only if a guest really runs under it
    #[arg(long, value_enum, env = "PEAKRIG_ACCEL", default_value_t = Accel::Auto)]
    pub accel: Accel,
    /// Another QEMU than the pinned one
    #[arg(long, value_name = "PATH")]
    pub qemu: Option<PathBuf>,
    /// Boot from scratch, and neither use nor save a state
    #[arg(long)]
    pub cold: bool,
    /// The limit for the probe or command, such as 5s
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<humantime::Duration>,
    /// The limit for each of the rig's own stages [default: 3m, or --timeout but at least 30s]
    #[arg(long, value_name = "TIME")]
    pub boot_timeout: Option<humantime::Duration>,
}

fn memory(text: &str) -> Result<u64, String> {
    let bytes: u64 = size(text)?;
    if bytes < 64 << 20 {
        Err("a guest needs at least 64M; write the unit, as in 512M".to_owned())
    } else {
        Ok(bytes.next_multiple_of(1 << 20))
    }
}

impl Options {
    /// The limit for one of the rig's own stages.
    pub fn stage_limit(&self) -> Duration {
        self.boot_timeout
            .map(Duration::from)
            .or(self.timeout.map(|limit| LEAST_STAGE_LIMIT.max(*limit)))
            .unwrap_or(STAGE_LIMIT)
    }

    pub fn check(&self) -> Result<()> {
        match &self.qemu {
            Some(path) if path.components().count() > 1 && !path.is_file() => {
                Err(bad_input!("--qemu {} does not exist", path.display()))
            }
            _ => Ok(()),
        }
    }

    /// The flags that make the same guest again.
    pub fn flags(&self) -> String {
        let mut words: Vec<String> = self.append.iter().map(|arguments| format!("--append={arguments}")).collect();
        words.extend((self.cpus != 1).then(|| format!("--cpus={}", self.cpus)));
        words.extend((self.memory != 512 << 20).then(|| format!("--memory={}M", self.memory >> 20)));
        words.extend((self.accel != Accel::Auto).then(|| format!("--accel={}", self.accel)));
        words.extend(self.qemu.iter().map(|path| format!("--qemu={}", path.display())));
        words.extend(self.cold.then(|| "--cold".to_owned()));
        words.extend(self.timeout.map(|limit| format!("--timeout={limit}")));
        words.iter().map(|word| format!(" {}", shell_words::quote(word))).collect()
    }
}

/// Makes a cell. Its QEMU ends with the [`Guest`], or with the calling thread.
///
/// The error is an [`Unhostable`] if the kernel cannot host the set-up.
pub fn start(rig: &Rig, cell: &Cell, options: &Options, extras: &Extras) -> Result<Guest> {
    options.check()?;
    extras.check()?;
    let mut machine: Machine = Machine::new(rig, cell, options, extras)?;
    machine.accel = accel::choose(rig, &machine, options.accel)?;
    let mut guest: Guest = match options.cold || extras.gdb {
        true => Guest::boot(rig, &machine, extras, None)?,
        false => state::restore(rig, &machine, extras)?,
    };
    guest.set_up(rig, Setup { swap: cell.swap, delegation: cell.delegation, ..extras.set_up() })?;
    Ok(guest)
}
