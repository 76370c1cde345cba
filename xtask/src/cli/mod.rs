//! The command line: one module for each group of commands, and here only the dispatch.

mod atlas;
mod bisect;
mod build;
mod cell;
mod daemon;
mod diff;
mod dist;
mod exec;
mod explain;
mod explore;
mod format;
mod guest;
mod init;
mod kernels;
mod linkage;
mod probe;
mod reproducer;
mod review;
pub mod rig;
pub(crate) mod run;
mod secrets;
mod session;
mod upkeep;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::time::Uptime;
use tracing_subscriber::prelude::*;

use format::Format;
use peakrig_base::cache::Cache;
use peakrig_base::input::BadInput;
use peakrig_base::progress;
use rig::RigFlags;

const EXAMPLES: &str = "\
Examples:
  peakrig run                                  compare the default profile with its snapshots
  peakrig probe --kernel 6.12 --swap zram      one cell's report
  peakrig doctor                               why this host gives no answer, and the fix
  peakrig exec --kernel 7.0 -- uname -r        a command in a fresh guest
  peakrig bisect --old 6.1 --new 7.3           the release that changed the behaviour";

/// Boots real kernels in QEMU and snapshot-tests their cgroup behaviour.
#[derive(Parser)]
#[command(name = "peakrig", bin_name = "peakrig", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log QEMU's command line, each stage's time, and the cache's hits and misses. RUST_LOG chooses more finely
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(flatten)]
    rig: RigFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Run a profile of the matrix and compare with the snapshots
    #[command(after_help = run::EXAMPLES)]
    Run(run::RunFlags),
    /// Step through the pending snapshots, and accept or reject each
    #[command(after_help = review::AFTER_HELP)]
    Review,
    /// Print the cells that `run` would run
    List(run::ListFlags),
    /// Probe one cell or an existing host, and print the report
    Probe(probe::ProbeFlags),
    /// Say whether a host qualifies, why not, and the smallest fix
    Doctor(probe::Doctor),
    /// Run a command inside a cell
    Exec(exec::Exec),
    /// Open a shell inside a cell
    Shell(exec::Exec),
    /// Start a guest that stays, and print its SSH configuration
    Up(daemon::Up),
    /// Open a shell, or run a command, in a guest that is up
    Ssh(daemon::Ssh),
    /// End a guest that is up
    Down(daemon::GuestName),
    /// List the guests that are up
    Guests(Format),
    /// Carry standard input and output to a guest's SSH server
    #[command(hide = true)]
    Proxy(daemon::GuestName),
    /// Find the release or commit at which behaviour changed
    Bisect(bisect::Bisect),
    /// Show how two kernels, cells or stored runs differ
    Diff(diff::Diff),
    /// Search for differences between two kernels, or for contradictions in one
    Explore(explore::Explore),
    /// Show what changed between which kernels, from the snapshots
    Atlas(atlas::Atlas),
    /// Say in words what a check promises, what it does, and what each kernel did
    Explain(explain::Explain),
    /// Print a check as a C program that needs only libc
    Reproducer(reproducer::Reproducer),
    /// List, fetch, pin and build kernels
    #[command(subcommand)]
    Kernels(kernels::Kernels),
    /// Join the results of shards
    Merge(run::Merge),
    /// Mark a stored run's findings as new or seen, bisect them, or bless them
    Triage(run::Triage),
    /// Render a stored run again
    Report(run::Render),
    /// Write a starting matrix.yaml in the present folder, and with --github a nightly workflow
    Init(init::Init),
    /// Trim the cache
    Clean(upkeep::Clean),
    /// Print the JSON Schema of a format
    Schema(upkeep::SchemaFlags),
    /// Pack a static peakrig, the static probe, man pages and completions into a tarball
    Dist(dist::Dist),
}

pub fn main() -> ExitCode {
    linkage::keep_to_built_in_lookups();
    linkage::give_back_large_blocks();
    let Cli { command, verbose, rig } = secrets::parse();
    log_to_stderr(verbose);
    // These pass on their command's status, so their own failures need one that commands do not use.
    let failure = if matches!(command, Command::Exec(_) | Command::Shell(_) | Command::Ssh(_)) { 125 } else { 4 };
    ExitCode::from(dispatch(command, &rig).unwrap_or_else(|error| {
        progress::note(format!("error: {error:#}"));
        if error.is::<BadInput>() { 2 } else { failure }
    }))
}

fn log_to_stderr(verbose: bool) {
    let from_environment = || std::env::var("RUST_LOG").ok()?.parse::<Targets>().ok();
    if let Some(targets) =
        verbose.then(|| Targets::new().with_target("peakrig", Level::DEBUG)).or_else(from_environment)
    {
        let lines = tracing_subscriber::fmt::layer().with_timer(Uptime::default()).with_writer(std::io::stderr);
        tracing_subscriber::registry().with(lines).with(targets).init();
    }
}

fn dispatch(command: Command, flags: &RigFlags) -> Result<u8> {
    let rig = || flags.open();
    match command {
        Command::Run(run) => run.run(&rig()?),
        Command::Review => review::run(&rig()?),
        Command::List(list) => list.run(&rig()?),
        Command::Probe(probe) => probe.run(flags),
        Command::Doctor(doctor) => doctor.run(flags),
        Command::Exec(exec) => exec.run(&rig()?, false),
        Command::Shell(exec) => exec.run(&rig()?, true),
        Command::Up(up) => up.run(&rig()?),
        Command::Ssh(ssh) => ssh.run(&Cache::from_environment()?),
        Command::Down(named) => named.down(&Cache::from_environment()?),
        Command::Guests(format) => daemon::list(&Cache::from_environment()?, format),
        Command::Proxy(named) => named.proxy(&Cache::from_environment()?),
        Command::Bisect(bisect) => bisect.run(&rig()?),
        Command::Diff(diff) => diff.run(&rig()?),
        Command::Explore(explore) => explore.run(&rig()?),
        Command::Atlas(atlas) => atlas.run(&rig()?),
        Command::Explain(explain) => explain.run(&rig()?),
        Command::Reproducer(reproducer) => reproducer.run(&rig()?),
        Command::Kernels(kernels) => kernels.run(&rig()?),
        Command::Merge(merge) => merge.run(),
        Command::Triage(triage) => triage.run(&rig()?),
        Command::Report(render) => render.run(),
        Command::Init(init) => init.run(flags.matrix.as_deref()),
        Command::Clean(clean) => clean.run(&Cache::from_environment()?),
        Command::Schema(schema) => schema.run(),
        Command::Dist(dist) => dist.run(flags, Cli::command()),
    }
}
