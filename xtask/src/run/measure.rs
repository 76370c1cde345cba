//! Measures one task, and keeps the result until the run has ended so that it can be resumed.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::input::BadInput;
use crate::kernel::Kernel;
use crate::matrix::Task;
use crate::probes::{self, Answer, Attempt};
use crate::vm::{Extras, Options, Timing};
use crate::{Rig, builtin, cache, files, progress};

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Answer(Answer),
    KernelFault(String),
    Error(String),
}

#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub outcome: Outcome,
    pub retried: Option<String>,
    pub console: String,
    pub timings: Vec<Timing>,
}

/// A failure of the rig is tried once more. An answer, a fault or a probe that hung never is.
pub fn measure(rig: &Rig, task: &Task, options: &Options) -> Measured {
    let attempt = || -> Attempt { probes::attempt(rig, task, options, &Extras::default()) };
    let first: Attempt = attempt();
    let is_rig_failure = |error: &&anyhow::Error| -> bool {
        !probes::is_kernel_fault(error)
            && !error.is::<BadInput>()
            && probes::trouble_under_test(error) != Some(crate::vm::Trouble::Timeout)
    };
    let retried: Option<String> = first.answer.as_ref().err().filter(is_rig_failure).map(|error| format!("{error:#}"));
    let Attempt { answer, console, timings } = if retried.is_some() { attempt() } else { first };
    let outcome: Outcome = match answer {
        Ok(answer) => Outcome::Answer(answer),
        Err(error) if probes::is_kernel_fault(&error) => Outcome::KernelFault(format!("{error:#}")),
        Err(error) => Outcome::Error(format!("{error:#}")),
    };
    Measured { outcome, retried, console, timings }
}

/// The finished tasks of a run that has not ended.
pub struct Journal {
    dir: PathBuf,
}

impl Journal {
    pub fn open(rig: &Rig, tasks: &[Task], options: &Options, resume: bool) -> Journal {
        let plan: Vec<String> = tasks.iter().map(Task::to_string).collect();
        let key: String = cache::key(&(&rig.project.file, plan, options.flags(), cache::digest(builtin::PROBE)));
        let journal: Journal = Journal { dir: rig.cache.path("journals").join(key) };
        if !resume {
            journal.close();
        }
        journal
    }

    fn file(&self, task: &Task, kernel: &Kernel) -> PathBuf {
        self.dir.join(cache::key(&(task.to_string(), format!("{:?}", task.probe), kernel.key())))
    }

    pub fn recall(&self, task: &Task, kernel: &Kernel) -> Option<Measured> {
        files::read_json(&self.file(task, kernel)).ok()
    }

    pub fn keep(&self, task: &Task, kernel: &Kernel, measured: &Measured) {
        if !matches!(measured.outcome, Outcome::Error(_))
            && let Err(error) = files::write_json(&self.file(task, kernel), measured)
        {
            progress::note(format!("--resume would run {task} again: {error:#}"));
        }
    }

    pub fn close(&self) {
        let _ = fs::remove_dir_all(&self.dir);
    }
}
