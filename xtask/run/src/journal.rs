//! What an interrupted run or bisection had found. It is kept until its results have been written.
//!
//! A result is filed under everything that could change it, so a stale one is never found.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use peakrig_base::{cache, files, progress};
use peakrig_downloads::store::{Kernel, Store};
use peakrig_model::command::Command;
use peakrig_model::spec::GuestSpec;

pub struct Journal {
    dir: PathBuf,
}

/// All that a result depends on, but the kernel.
pub struct Inputs(String);

impl Inputs {
    /// `test` says what is run, which is `command` unless it is built in.
    ///
    /// `None` if the guest sees another root, a drive or the network, or can write to the host: there is no
    /// telling whether those are as they were.
    pub fn of(store: &Store, spec: &GuestSpec, test: &str, command: Option<&Command>) -> Option<Inputs> {
        let options = &spec.options;
        let has_other_files = options.root.is_some() || !options.drives.is_empty() || !options.qemu_args.is_empty();
        if options.host_root || has_other_files || options.network || options.writes_to_host() {
            return None;
        }
        // The rig's own program holds the init, the probe and the judges.
        let programs = [std::env::current_exe().ok()?]
            .into_iter()
            .chain(options.qemu.as_deref().and_then(|qemu| which::which(qemu).ok()));
        let in_place: Vec<_> = programs.chain(options.shares.iter().map(|share| share.host.clone())).collect();
        let stamps = in_place.iter().map(|path| digest_tree(path, stamp)).collect::<Option<Vec<_>>>()?;
        // The job has the values of the variables that are passed on.
        let job = command.map(|command| crate::probe::command::job(command, options)).transpose().ok()?;
        let files = command.map(Command::transfers).unwrap_or_default();
        let copied = files.iter().map(|file| digest_tree(&file.host, contents)).collect::<Option<Vec<_>>>()?;
        let guest = (spec.clone().with_settings_as_options().flags(), &store.pins.packages);
        Some(Inputs(cache::key(&(guest, test, job, stamps, copied))))
    }
}

/// Changes with every write, and costs no reading.
fn stamp(path: &Path) -> Result<String> {
    let found = path.metadata()?;
    Ok(format!("{} {}.{}", found.ino(), found.ctime(), found.ctime_nsec()))
}

fn contents(path: &Path) -> Result<String> {
    Ok(cache::digest_of(File::open(path)?)?.to_string())
}

/// Covers the names, modes and links in a tree, and each file as `describe` has it.
fn digest_tree(root: &Path, describe: fn(&Path) -> Result<String>) -> Option<String> {
    let one = |found: walkdir::Result<walkdir::DirEntry>| -> Result<String> {
        let path = found?.into_path();
        let metadata = if path == root { path.metadata() } else { path.symlink_metadata() }?;
        let file = metadata.is_file().then(|| describe(&path)).transpose()?;
        Ok(cache::key(&(
            path.as_os_str(),
            metadata.mode(),
            fs::read_link(&path).ok().map(PathBuf::into_os_string),
            file,
        )))
    };
    let lines = WalkDir::new(root).sort_by_file_name().into_iter().map(one).collect::<Result<Vec<_>>>().ok()?;
    Some(cache::key(&lines))
}

impl Journal {
    /// The journal of the command that `asked` describes. Without `resume` it starts empty.
    pub fn open(store: &Store, asked: &impl Serialize, resume: bool) -> Journal {
        let journal = Journal { dir: store.cache.path("journals").join(cache::key(asked)) };
        if !resume {
            journal.close();
        }
        journal
    }

    fn file(&self, inputs: &Inputs, kernel: &Kernel) -> PathBuf {
        self.dir.join(format!("{}-{}", inputs.0, kernel.key()))
    }

    /// How many results there are for these inputs, and how many for others.
    pub fn count(&self, inputs: Option<&Inputs>) -> (usize, usize) {
        let names = fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|found| found.file_name());
        let (ours, others): (Vec<_>, Vec<_>) =
            names.partition(|name| inputs.is_some_and(|inputs| name.to_string_lossy().starts_with(&inputs.0)));
        (ours.len(), others.len())
    }

    pub fn recall<T: DeserializeOwned>(&self, inputs: Option<&Inputs>, kernel: &Kernel) -> Option<T> {
        files::read_json(&self.file(inputs?, kernel)).ok()
    }

    pub fn keep(&self, inputs: Option<&Inputs>, kernel: &Kernel, result: &impl Serialize) {
        if let Some(Err(error)) = inputs.map(|inputs| files::write_json(&self.file(inputs, kernel), result)) {
            progress::note(format!("this result would not outlast an interruption: {error:#}"));
        }
    }

    /// Where the artifacts that belong to a result are kept.
    pub fn artifacts(&self, inputs: &Inputs, kernel: &Kernel) -> PathBuf {
        self.file(inputs, kernel).with_added_extension("artifacts")
    }

    pub fn close(&self) {
        let _ = fs::remove_dir_all(&self.dir);
    }
}
