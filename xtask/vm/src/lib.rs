//! QEMU, saved states, devices, SSH and daemons. Nothing here knows what will run in a guest.
//!
//! A guest is booted or restored bare; then the rig plugs in what the cell needs and has the init
//! apply the cell's set-up.

mod accel;
pub mod board;
mod copy;
mod cpu;
pub mod daemon;
mod devices;
mod direct;
mod drives;
mod dump;
pub mod elf;
mod hardware;
mod image;
mod jobs;
mod log;
mod memory;
mod modules;
mod monitor;
mod network;
mod port;
mod process;
mod qemu;
mod root_watch;
mod shares;
pub mod ssh;
pub mod start;
mod starvation;
mod state;
pub mod vm;
pub mod watch;

pub use hardware::Preinstalled;
