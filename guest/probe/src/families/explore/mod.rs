//! Carries out the programs that `explore` sends, and reads the whole subtree after each step.

mod subtree;

use std::fs::{self, File};
use std::io::{BufRead, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, bail};
use nix::sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::unistd::Pid;
use peakrig_language::explore::{Access, Effect, Greeting, Interface, Request, Response};
use peakrig_language::script::{Step, parse};
use peakrig_language::{CONTROLLERS, Needs, Reading, Why};
use serde::Serialize;

use super::host::Host;
use super::run::CheckRun;
use super::{DEADLINE_SECONDS, Options, settle};
use crate::cgroup;
use subtree::Subtree;

/// A random program can starve its own workers, and must not cost as long a wait as a check may.
const SHORT_DEADLINE_SECONDS: u64 = 3;
/// Once chosen it stays, and the kernel warns of that.
const LASTING_OPTION: &str = "favordynmods";
/// It changes when the kernel warns.
const TAINT: &str = "/proc/sys/kernel/tainted";

/// Answers each line of standard input.
pub fn serve(options: &Options) -> Result<()> {
    let most = getrlimit(Resource::RLIMIT_NOFILE)?.1;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let needs = Needs { spare_workers: true, controllers: CONTROLLERS.to_vec(), ..Needs::default() };
    let host = match Host::claim(&needs, options)? {
        Ok(host) => host,
        Err(obstacle) => return say(&Greeting::Err(obstacle)),
    };
    // Idle CPUs then hold a grace period up for a tick less. Only real root may say so.
    let _ = fs::write("/sys/module/rcutree/parameters/jiffies_till_first_fqs", "0");
    say(&Greeting::Ok(interface(&host)?))?;
    DEADLINE_SECONDS.store(SHORT_DEADLINE_SECONDS, Ordering::Relaxed);
    let (all_cpus, mut one_cpu) = (sched_getaffinity(Pid::from_raw(0))?, CpuSet::new());
    one_cpu.set(sched_getcpu()?)?;
    let at_first = surroundings(&host);
    for line in std::io::stdin().lock().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        // Waking another CPU costs an emulator more than most steps do.
        sched_setaffinity(Pid::from_raw(0), if request.places_tasks() { &all_cpus } else { &one_cpu })?;
        let mut response = respond(&host, &request)?;
        response.dirty |= surroundings(&host) != at_first;
        say(&response)?;
    }
    Ok(())
}

fn say(message: &impl Serialize) -> Result<()> {
    Ok(std::io::stdout().write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
}

fn interface(host: &Host) -> Result<Interface> {
    fs::create_dir(&host.top)?;
    let root = host.variables.get("root").map(Path::new);
    let access = |dir: &Path, name: String| {
        let mode = dir.join(&name).metadata().ok()?.permissions().mode();
        Some((name, Access { read: mode & 0o400 != 0, write: mode & 0o200 != 0 }))
    };
    let files_of = |dir: &Path| cgroup::file_names(dir).into_iter().filter_map(|name| access(dir, name)).collect();
    let files: Vec<Vec<(String, Access)>> = root.into_iter().chain([&*host.top]).map(files_of).collect();
    let controllers = cgroup::words(&host.top.join("cgroup.controllers"));
    fs::remove_dir(&host.top)?;
    let features = cgroup::words(Path::new("/sys/kernel/cgroup/features"));
    Ok(Interface {
        controllers,
        files: files.into_iter().flatten().collect(),
        mount_options: features.into_iter().filter(|name| root.is_some() && name != LASTING_OPTION).collect(),
        variables: host.variables.keys().cloned().collect(),
    })
}

/// What a program could leave changed outside its subtree.
fn surroundings(host: &Host) -> Vec<Option<String>> {
    let of_root = |file: &str| cgroup::text(Path::new(host.variables.get("root")?).join(file));
    let beside = cgroup::text(host.top.with_file_name("cpuset.cpus.effective"));
    vec![cgroup::text(TAINT), of_root("cpuset.cpus.effective"), of_root("cpuset.cpus.isolated"), beside]
}

fn respond(host: &Host, request: &Request) -> Result<Response> {
    let check = parse(&[("the program", &request.text)])?.pop().context("the program has no check")?;
    let (mut run, mut subtree, mut steps) = (CheckRun::new(host), Subtree::new(request), Vec::new());
    if let Some(obstacle) = host.lacks(&check).map_or_else(|| run.enter(&check), |obstacle| Ok(Some(obstacle)))? {
        bail!("the program cannot start: {obstacle}");
    }
    let taint = File::open(TAINT)?;
    let untainted = cgroup::reread(&taint)?;
    for step in &check.steps {
        let result = if can_be_taken(&run, step)? { take(&mut run, step)? } else { None };
        let mut effect = Effect { result, ..Effect::default() };
        let is_stuck = matches!(&effect.result, Some(Reading::Errno(errno)) if errno == "SILENT");
        let is_last = steps.len() + 1 == check.steps.len();
        if (effect.result.is_some() || is_last)
            && (is_stuck || subtree.read_after(step, is_last, &run, &mut effect).is_err())
        {
            break;
        }
        if cgroup::reread(&taint)? != untainted {
            break;
        }
        steps.push(effect);
    }
    drop(subtree);
    let mut dirty = run.clear_up().is_err() || steps.len() < check.steps.len();
    // A partition gives its CPUs back only when it goes offline.
    if request.top == "$root" {
        dirty |= settle::await_removals(&host.top).is_err();
    }
    Ok(Response { steps, dirty })
}

/// A frozen, stopped or dead worker takes no step, and only a dead one can be reaped.
fn can_be_taken(run: &CheckRun<'_>, step: &Step) -> Result<bool> {
    Ok(match (&step.worker, &*step.verb) {
        (Some(worker), _) => run.workers.is_responsive(worker),
        (None, "reap") => run.workers.fate(&step.words[0])?.is_ok_and(|fate| fate != "alive"),
        _ => true,
    })
}

fn take(run: &mut CheckRun<'_>, step: &Step) -> Result<Option<Reading>> {
    Ok(match run.take(step)? {
        Ok(reading) => {
            step.remember(&reading, &mut run.variables);
            Some(reading)
        }
        // It names a worker that could not be made.
        Err(obstacle) if obstacle.code == Why::PreconditionMissed => None,
        Err(obstacle) => Some(Reading::Errno(obstacle.code.to_string())),
    })
}
