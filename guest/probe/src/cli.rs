//! The command line of `peakrig-probe`, which `peakrig probe --local` and `doctor` share.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, Parser};
use peakrig_language::{Program, ProgramSource};
use peakrig_peaks::environment::Environment;
use peakrig_peaks::protocol::Reclaim;
use peakrig_peaks::surface::Surface;
use peakrig_peaks::{Report, doctor, text};
use serde::Serialize;

use crate::selection::{self, ProbeSelection, ProbeTask};
use crate::survey::{self, BadArgument, Survey};
use crate::{families, interrupt, scope, trial};

/// Checks how cgroup v2 behaves on this host.
#[derive(Debug, Parser)]
#[command(name = "peakrig-probe", bin_name = "peakrig-probe", no_binary_name = true, version)]
#[command(after_help = "Exit status: 0 pass or qualifies, 1 fail, 2 bad usage, 3 no answer, 4 the probe failed.")]
enum Subcommand {
    /// Run the checks and print the report
    Probe(ProbeArguments),
    /// Say whether this host qualifies, why not, and the smallest fix
    Doctor {
        #[command(flatten)]
        place: PlaceFlags,
        /// Ask about another process, by reading only
        #[arg(long, conflicts_with_all = ["cgroup", "scope"])]
        pid: Option<i32>,
    },
    /// List the cgroup interface that this kernel offers
    Surface(PlaceFlags),
    /// Carry out the programs that `peakrig explore` sends. The machine must be disposable
    #[command(hide = true)]
    Explore {
        #[arg(long, required = true)]
        throwaway: bool,
        #[arg(long, value_parser = absolute_folder)]
        scratch: Option<PathBuf>,
    },
}

#[derive(Debug, Args)]
struct ProbeArguments {
    #[command(flatten)]
    selection: ProbeSelection,
    #[command(flatten)]
    place: PlaceFlags,
    /// How pages reach swap: proactive or natural
    #[arg(long, default_value_t)]
    reclaim: Reclaim,
    /// Exit 1 on a deviation
    #[arg(long)]
    strict: bool,
    /// Print a family's raw observation, as JSON
    #[arg(long, hide = true, requires = "named")]
    observation: bool,
    /// Print a family's snapshot
    #[arg(long, requires = "named", conflicts_with_all = ["observation", "json"])]
    snapshot: bool,
    /// Print each step of a family, with its raw result and time, on standard error
    #[arg(long)]
    trace: bool,
    /// This machine is disposable: a check may change anything on it
    #[arg(long, hide = true)]
    throwaway: bool,
    /// A folder on an ext4 disk that nothing else uses
    #[arg(long, hide = true, value_name = "DIR", requires = "throwaway", value_parser = absolute_folder)]
    scratch: Option<PathBuf>,
}

#[derive(Debug, Args)]
struct PlaceFlags {
    /// Work below this cgroup instead of the probe's own
    #[arg(long, value_name = "DIR")]
    cgroup: Option<PathBuf>,
    /// Run in a systemd scope of its own, with memory delegated
    #[arg(long, conflicts_with = "cgroup")]
    scope: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn absolute_folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text)).filter(|path| path.is_absolute() && path.is_dir()).ok_or("give a folder's absolute path")
}

pub fn main() -> ExitCode {
    ExitCode::from(run(std::env::args_os().skip(1), "probe", selection::appended))
}

/// Does what `peakrig-probe` does with these arguments, and gives its exit status. With `--json`, each probe's
/// report is one line. `probe_arguments` make the running program probe this host; the doctor puts them into the
/// commands that it prints. `families` gives those that `--probe` can name.
///
/// The caller must have no other threads, since the probe forks.
pub fn run(
    arguments: impl IntoIterator<Item = impl Into<OsString>>,
    probe_arguments: &str,
    families: impl FnOnce() -> Result<Vec<ProgramSource>>,
) -> u8 {
    let subcommand = match Subcommand::try_parse_from(arguments.into_iter().map(Into::into)) {
        Ok(subcommand) => subcommand,
        Err(error) => return error.print().map_or(4, |()| error.exit_code() as u8),
    };
    // A copy that was sent over SSH has been removed already.
    let program = std::env::current_exe().ok().filter(|path| path.exists());
    let again = program.map(|path| format!("{} {probe_arguments}", shell_words::quote(&path.to_string_lossy())));
    match subcommand {
        Subcommand::Probe(flags) => match flags.selection.tasks(families) {
            Ok(tasks) => flags.run(&tasks, again),
            Err(error) => complain(&error, 2),
        },
        Subcommand::Doctor { place, pid } => status(|| place.doctor(pid, again)),
        Subcommand::Surface(place) => status(|| place.surface()),
        Subcommand::Explore { throwaway, scratch } => status(|| {
            families::explore::serve(&families::Options { throwaway, scratch, ..Default::default() }).map(|()| 0)
        }),
    }
}

/// The exit status of `work`. A signal takes effect only once `work` has cleared up.
fn status(work: impl FnOnce() -> Result<u8>) -> u8 {
    // Before anything is started, since it also makes children waitable.
    let result = interrupt::watch().and_then(|()| work());
    interrupt::deliver();
    result.unwrap_or_else(|error| complain(&error, if error.is::<BadArgument>() { 2 } else { 4 }))
}

fn complain(error: &anyhow::Error, status: u8) -> u8 {
    eprintln!("error: {error:#}");
    status
}

fn print(text: String) -> Result<()> {
    interrupt::check()?;
    Ok(std::io::stdout().write_all((text + "\n").as_bytes())?)
}

impl ProbeArguments {
    fn run(&self, tasks: &[ProbeTask], again: Option<String>) -> u8 {
        let mut statuses = Vec::new();
        for task in tasks {
            statuses.push(status(|| match task {
                ProbeTask::Parity => {
                    let report = self.place.trial(self.reclaim, again.clone())?;
                    self.place.show(&report, text::report).map(|()| report.exit_code(self.strict))
                }
                ProbeTask::Surface => self.place.surface(),
                ProbeTask::Family(program) => self.family(program),
            }));
            if statuses.contains(&2) {
                break;
            }
        }
        [2, 4, 1, 3].into_iter().find(|status| statuses.contains(status)).unwrap_or(0)
    }

    fn family(&self, program: &Program) -> Result<u8> {
        let options = families::Options {
            no_scope: self.place.enter_scope("cpu cpuset io memory pids"),
            cgroup: self.place.cgroup.clone(),
            throwaway: self.throwaway,
            scratch: self.scratch.clone(),
            trace: self.trace,
        };
        let mut observation = families::observe(program, &options)?;
        observation.partial = self.selection.is_partial();
        if self.observation {
            return print(serde_json::to_string(&observation)?).map(|()| 0);
        }
        let report = program.judge(observation)?;
        self.place.show(&report, |report| if self.snapshot { report.snapshot() } else { report.text() })?;
        Ok(report.exit_code())
    }
}

impl PlaceFlags {
    /// With `--scope`, starts this program again in a scope, or gives the reason why there is none.
    fn enter_scope(&self, controllers: &str) -> Option<String> {
        self.scope.then(|| format!("systemd-run: {}", scope::restart(controllers)))
    }

    fn trial(&self, reclaim: Reclaim, probe_command: Option<String>) -> Result<Report> {
        match self.enter_scope("memory") {
            Some(message) => Ok(trial::without_scope(&message)),
            None => trial::run(self.cgroup.as_deref(), reclaim, probe_command),
        }
    }

    fn doctor(&self, pid: Option<i32>, probe_command: Option<String>) -> Result<u8> {
        let diagnosis = match pid {
            Some(pid) => {
                let Survey { environment, problems, .. } = survey::other(pid)?;
                doctor::predict(Environment { probe_command, ..environment }, &problems)
            }
            None => doctor::conclude(self.trial(Reclaim::default(), probe_command)?),
        };
        self.show(&diagnosis, text::diagnosis).map(|()| diagnosis.exit_code())
    }

    fn surface(&self) -> Result<u8> {
        let no_scope = self.enter_scope("memory");
        ensure!(no_scope.is_none(), "--scope got no scope: {}", no_scope.unwrap_or_default());
        self.show(&crate::surface::observe(self.cgroup.as_deref())?, Surface::render).map(|()| 0)
    }

    fn show<T: Serialize>(&self, value: &T, for_people: impl FnOnce(&T) -> String) -> Result<()> {
        print(if self.json { serde_json::to_string(value)? } else { for_people(value) })
    }
}
