//! PID 1 of a guest, and the way into its cell.

mod agent;
mod boot;
mod copy;
mod delegation;
mod devices;
mod enter;
mod folders;
mod image;
mod log;
mod module_watch;
mod modules;
mod network;
mod runner;
mod ssh;
mod swap;
mod system;
mod systemd;
mod view;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::anyhow;

/// The kernel hands unknown words of its command line to init, but never one with a dot.
const HOLD: &str = "peakrig.hold";

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let result = match (arguments.first().and_then(|first| first.to_str()), arguments.get(1)) {
        (Some(HOLD), None) => loop {
            // Keeps a namespace or a container alive.
            std::thread::park();
        },
        _ if std::process::id() == 1 => boot::run(boot::start),
        (Some(peakrig_wire::IMAGE_AGENT), None) => boot::run(boot::start_in_image),
        (Some(runner::ARGUMENT), None) => runner::serve(),
        (None, _) => enter::login(None),
        (Some("-c"), Some(command)) => enter::login(Some(command)),
        (Some("start"), Some(file)) => enter::start(file.as_ref()),
        _ => Err(anyhow!("unknown arguments {arguments:?}")),
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        eprintln!("peakrig-init: {error:#}");
        125
    }))
}
