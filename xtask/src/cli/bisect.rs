//! `bisect`.

use anyhow::{Result, ensure};

use super::cell::SetUp;
use super::format::Format;
use super::guest::{CommandFlags, DeviceFlags, GuestFlags};
use super::probe::ChecksFlags;
use super::rig::Rig;
use peakrig_base::input::bad_input;
use peakrig_model::cell::{Cell, KernelSettings};
use peakrig_model::fault::known;
use peakrig_model::matrix::select::Pattern;
use peakrig_model::spec::GuestSpec;
use peakrig_report::terminal::coloured;
use peakrig_run::bisect::{self, BisectOptions, BisectTest, Follow};
use peakrig_run::project::Project;

const AFTER_HELP: &str = "\
Examples:
  peakrig bisect --old 5.10 --new 7.3 --all
  peakrig bisect --old 6.12 --new 7.3 -- grep -q sock_throttled /sys/fs/cgroup/rig/memory.events
  peakrig bisect --repo ../linux --old v6.11 --new v6.12 --check reset-literal
  peakrig bisect --repo ../linux --old v7.2 --new v7.3 --fault 'warning in mm/a.c *' --probe mine

Exit status: 0 found; 2 bad usage, or the ends behave the same; 3 skips leave a range, an end
cannot be tested, or the behaviour is flaky; 4 the rig failed.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Bisect {
    /// The older kernel, or with --repo the older revision
    #[arg(long)]
    old: String,
    /// The newer one
    #[arg(long)]
    new: String,
    /// The behaviour is this probe's snapshot [default: parity, or the family that has the check]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["argv", "checks"])]
    probe: Option<String>,
    #[command(flatten)]
    checks: ChecksFlags,
    /// The behaviour is the outcome of this check, or of this test of the probe's suite: a name or a glob
    #[arg(long, value_name = "ID", conflicts_with = "argv")]
    check: Option<String>,
    /// Follow only this kernel fault, a signature or a glob, even if it shows only in some runs
    #[arg(long, value_name = "SIGNATURE", value_parser = known::glob, conflicts_with = "repeat")]
    fault: Option<String>,
    /// How sure the answer for --fault is to be
    #[arg(long, value_name = "PERCENT", requires = "fault", default_value_t = Follow::CONFIDENCE, value_parser = percent)]
    confidence: f64,
    /// An end lacks the --fault if so many runs in a row do
    #[arg(long, value_name = "N", requires = "fault", default_value_t = Follow::MAX_RUNS, value_parser = clap::value_parser!(u32).range(1..))]
    max_runs: u32,
    /// Find every transition, not only the first
    #[arg(long)]
    all: bool,
    /// Test each kernel N times, and stop if the results differ
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Also try Ubuntu's mainline builds, which fill the gaps between Debian's series
    #[arg(long)]
    mainline: bool,
    /// Do not resume an interrupted bisection
    #[arg(long)]
    restart: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    set_up: SetUp,
    #[command(flatten)]
    command: CommandFlags,
    #[command(flatten)]
    devices: DeviceFlags,
    #[command(flatten)]
    guest: GuestFlags,
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok().filter(|number| (50.0..=99.999).contains(number));
    number.ok_or("write a percentage from 50 to 99.999")
}

impl Bisect {
    fn test(&self, project: &Project) -> Result<BisectTest> {
        let command = self.command.command();
        let (project, own) = self.checks.add_to(project)?;
        if !command.argv.is_empty() {
            ensure!(own.is_none(), bad_input!("give either --checks or a command"));
            return Ok(BisectTest::Command(command));
        }
        let named = own.or(self.probe.clone());
        let check = self.check.as_deref().map(Pattern::new);
        let probes = project.matrix.probes_with(named.as_slice(), check.as_ref())?;
        let probe = match &probes[..] {
            [only] => only.clone(),
            [parity, ..] if named.is_none() && parity.runs_unasked() => parity.clone(),
            several => {
                let names = peakrig_peaks::text::list(several.iter().map(|probe| probe.name()));
                return Err(bad_input!("`bisect` takes one probe, and these fit: {names}; name one with --probe"));
            }
        };
        project.check(&probe)?;
        Ok(match check {
            Some(check) => BisectTest::Check(probe, check),
            None => BisectTest::Probe(probe),
        })
    }

    /// Every candidate gets the ends' `append`, and the `known_faults` of the matrix's kernels from one end to the other.
    fn settings(&self, project: &Project) -> Result<KernelSettings> {
        let [old, mut new] = [&self.old, &self.new].map(|name| project.matrix.settings(name));
        let are_named = [&self.old, &self.new].iter().all(|name| project.matrix.kernels.contains_key(*name));
        ensure!(
            old.append == new.append || !are_named,
            bad_input!("the matrix gives {} and {} different `append`; `diff` compares those", self.old, self.new)
        );
        if new.append.is_empty() {
            new.append = old.append;
        }
        let version = |name: &str| project.version(&project.source(name).ok()?);
        let range = version(&self.old).zip(version(&self.new)).map(|(old, new)| old..=new);
        let is_between =
            |name: &&String| range.as_ref().zip(version(name)).is_some_and(|(range, it)| range.contains(&it));
        let between = project.matrix.kernels.keys().filter(is_between).map(|name| project.matrix.settings(name));
        new.known_faults.extend(between.flat_map(|settings| settings.known_faults).chain(old.known_faults));
        Ok(new)
    }

    pub fn run(self, rig: &Rig) -> Result<u8> {
        let Rig { project, store } = rig;
        let options = BisectOptions {
            spec: GuestSpec {
                cell: Cell { settings: self.settings(project)?, ..self.set_up.on(project, None)? },
                options: self.guest.with(&self.devices),
            },
            test: self.test(project)?,
            follow: self.fault.clone().map(|fault| Follow {
                fault,
                confidence: self.confidence,
                max_runs: self.max_runs,
            }),
            repeat: self.repeat,
            all: self.all,
            restart: self.restart,
        };
        let found = match &store.builds.repo {
            Some(dir) => bisect::commits::run(store, &options, dir, &self.old, &self.new)?,
            None => bisect::releases::run(
                store,
                &options,
                &project.source(&self.old)?,
                &project.source(&self.new)?,
                self.mainline,
            )?,
        };
        self.format.print(&found, |found| coloured(&found.render(true)))?;
        Ok(found.exit_code())
    }
}
