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

#[doc(hidden)]
pub mod cli;
mod library;

pub use library::builder::GuestBuilder;
pub use library::error::{Error, ErrorKind, Result};
pub use library::guest::{Command, Guest, KernelFault, KernelLog, Output, ProbeReport};
pub use peakrig_language::Verdict;
pub use peakrig_model::spec::{Accel, Firmware};
pub use peakrig_peaks::protocol::Reclaim;
pub use peakrig_wire::axes::{Delegation, Swap};
