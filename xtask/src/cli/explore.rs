//! `explore`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use super::cell::SetUp;
use super::format::Format;
use super::guest::GuestFlags;
use super::rig::Rig;
use peakrig_base::{pool, progress, random};
use peakrig_model::spec::GuestSpec;
use peakrig_run::explore::{self, Exploration, ExploreOptions, Limits, Untestable};

const AFTER_HELP: &str = "\
Examples:
  peakrig explore 6.12 7.3 --time 10m --out found     where do two kernels differ?
  peakrig explore 7.3 --time 10m --out found          where does one contradict itself?
  peakrig explore 7.2 7.3 --known found --out more    only what is new

Exit status: 0 nothing new; 1 findings; 2 bad usage or input; 3 a kernel cannot be tested; 4 the rig failed.";

const DEFAULT_TIME: Duration = Duration::from_secs(600);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Explore {
    /// One kernel, or an old and a new one: names from the matrix, or sources
    #[arg(value_name = "KERNEL", required = true, num_args = 1..=2)]
    kernels: Vec<String>,
    /// Start no program after this long [default: 10m, or no limit with --programs]
    #[arg(long)]
    time: Option<humantime::Duration>,
    /// Stop after this many programs
    #[arg(long, value_name = "N")]
    programs: Option<NonZeroUsize>,
    /// The programs follow from this number [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Write each finding here, as NAME.checks and NAME.c
    #[arg(long, value_name = "DIR", default_value = "found")]
    out: PathBuf,
    /// Leave out the findings that are in this folder (repeatable)
    #[arg(long, value_name = "DIR")]
    known: Vec<PathBuf>,
    /// Write each program that reached a new state here
    #[arg(long, value_name = "DIR")]
    keep_programs: Option<PathBuf>,
    /// How many programs run at once [default: twice the cores, since each often waits for its kernel]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    set_up: SetUp,
    #[command(flatten)]
    guest: GuestFlags,
}

impl Explore {
    pub fn run(&self, Rig { project, store }: &Rig) -> Result<u8> {
        let spec = |text: &String| Ok(GuestSpec::new(&self.set_up.named(project, text)?, &self.guest.options()));
        let specs = self.kernels.iter().map(spec).collect::<Result<Vec<GuestSpec>>>()?;
        let time = self.time.map(Into::into).or(self.programs.is_none().then_some(DEFAULT_TIME));
        let options = ExploreOptions {
            limits: Limits {
                deadline: time.and_then(|time| Instant::now().checked_add(time)),
                programs: self.programs.map(usize::from),
                interrupted: &INTERRUPTED,
            },
            seed: self.seed.map_or_else(|| random::bytes().map(|bytes| u32::from_le_bytes(bytes).into()), Ok)?,
            jobs: self.jobs.map_or(2 * pool::cores(), usize::from),
            out: self.out.clone(),
            known: self.known.clone(),
            keep_programs: self.keep_programs.clone(),
        };
        stop_at_a_signal()?;
        match explore::explore(store, &specs, &options) {
            Ok(exploration) => {
                exploration.error.iter().for_each(|error| progress::note(format!("error: {error}")));
                self.format.print(&exploration, render).map(|()| exploration.exit_code())
            }
            Err(error) if error.is::<Untestable>() => {
                progress::note(format!("error: {error}"));
                Ok(3)
            }
            Err(error) => Err(error),
        }
    }
}

/// The first Ctrl-C ends the exploration with its summary, and a second one at once.
fn stop_at_a_signal() -> nix::Result<()> {
    extern "C" fn note(_: i32) {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }
    let action =
        SigAction::new(SigHandler::Handler(note), SaFlags::SA_RESTART | SaFlags::SA_RESETHAND, SigSet::empty());
    // SAFETY: the handler only stores to an atomic.
    [Signal::SIGINT, Signal::SIGTERM].into_iter().try_for_each(|signal| unsafe { sigaction(signal, &action) }.map(drop))
}

fn render(exploration: &Exploration) -> String {
    let findings = exploration.findings.iter().map(|finding| {
        let file = finding.checks_file.display();
        format!("{} ({}, {} steps)\n  {}\n  {file}\n", finding.name, finding.oracle, finding.steps, finding.summary)
    });
    let total = format!("{}, with --seed {}.", exploration.progress(), exploration.seed);
    findings.chain([total]).collect::<Vec<String>>().join("\n")
}
