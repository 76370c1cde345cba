//! Real Linux kernels in QEMU, for your own tests.
//!
//! ```no_run
//! use peakrig::{GuestBuilder, Swap};
//!
//! let mut guest = GuestBuilder::new("debian:6.12").swap(Swap::Zram).start()?;
//! let output = guest.command("cat").arg("/proc/swaps").output()?;
//! assert!(output.text().contains("/dev/zram0"));
//! # Ok::<(), peakrig::Error>(())
//! ```
//!
//! The first start fetches QEMU and the kernel into peakrig's cache, and needs no root. A [`Guest`]
//! lives as long as its value, on whichever thread, and never outlives the process. Every call
//! blocks until it is done, and works under `#[test]` and `#[tokio::test]` alike.

// The layers, from the bottom up. Imports point down: see docs/architecture.md.
mod base;

mod model;

mod supply;

mod machine;

mod probe;

mod campaign;

mod show;

#[doc(hidden)]
pub mod cli;
mod library;

mod released;

pub use library::builder::GuestBuilder;
pub use library::error::{Error, ErrorKind, Result};
pub use library::guest::{Command, Guest, KernelFault, KernelLog, Output, ProbeReport};
pub use model::spec::Accel;
pub use peakrig_report::protocol::Reclaim;
pub use peakrig_report::reason::Verdict;
pub use peakrig_wire::axes::{Delegation, Swap};
#[doc(hidden)]
pub use released::rig::{Rig, Settings};
#[doc(hidden)]
pub use released::{
    archive, bisect, cache, command, image, input, kept, kernel, like, matrix, output, pins, probes, project, run, ssh,
    vm,
};
