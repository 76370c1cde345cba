//! Kernels from a git repository. The user's repository is only ever read.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Cmd, Shell, cmd};

use super::build::{CompileError, Recipe};
use crate::store::{Kernel, Store};
use peakrig_base::cache::{self, EntryKind};
use peakrig_base::input::bad_input;
use peakrig_base::{files, progress};

pub struct Repository {
    /// The common `.git` folder.
    git_dir: PathBuf,
    dir: PathBuf,
}

fn git(dir: &Path, arguments: &[&str]) -> Result<String> {
    let shell = Shell::new()?;
    // Under `git bisect run` or a hook, these would point every command at the user's checkout.
    let variables = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];
    let command = variables.into_iter().fold(cmd!(shell, "git -C {dir} {arguments...}"), Cmd::env_remove);
    let output = command.ignore_status().output()?;
    anyhow::ensure!(
        output.status.success(),
        "git {}: {}",
        arguments.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

impl Repository {
    pub fn open(dir: &Path) -> Result<Repository> {
        let git_dir = git(dir, &["rev-parse", "--path-format=absolute", "--git-common-dir"])
            .map_err(|error| bad_input!("--repo {}: {error}", dir.display()))?;
        Ok(Repository { git_dir: git_dir.into(), dir: dir.to_owned() })
    }

    pub fn commit(&self, revision: &str) -> Result<String> {
        git(&self.dir, &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")])
            .map_err(|_| bad_input!("{} has no commit `{revision}`", self.dir.display()))
    }

    pub fn subject(&self, commit: &str) -> Result<String> {
        self.log(commit, "%s")
    }

    /// One commit in a format of `git log`.
    pub fn log(&self, commit: &str, format: &str) -> Result<String> {
        git(&self.dir, &["log", "-1", "--no-show-signature", &format!("--format={format}"), commit])
    }

    pub fn is_ancestor(&self, old: &str, new: &str) -> bool {
        git(&self.dir, &["merge-base", "--is-ancestor", old, new]).is_ok()
    }

    /// Each commit that `new` has and `old` lacks, followed by its parents. `new` comes last.
    pub fn graph(&self, old: &str, new: &str) -> Result<Vec<Vec<String>>> {
        let listing = git(&self.dir, &["rev-list", "--parents", "--topo-order", "--reverse", new, "--not", old])?;
        Ok(listing.lines().map(|line| line.split(' ').map(str::to_owned).collect()).collect())
    }

    /// The cache keeps the kernel of a commit, or else the errors that this compiler found in it.
    pub fn kernel(&self, store: &Store, revision: &str) -> Result<Kernel> {
        let (commit, recipe) = (self.commit(revision)?, Recipe::of(store, None)?);
        let shell = Shell::new()?;
        let compilers = ["gcc", "clang"].map(|name| cmd!(shell, "{name} --version").ignore_stderr().read().ok());
        let failed = cache::key(&(&commit, &recipe, compilers));
        if let Some(entry) = store.cache.find(EntryKind::Kernels, &failed) {
            return Err(CompileError(files::read_text(&entry.dir.join("errors"))?).into());
        }
        self.build(store, &commit, &recipe).inspect_err(|error| {
            if let Some(CompileError(errors)) = error.downcast_ref() {
                let _ = store.cache.get(EntryKind::Kernels, &failed, |dir| files::replace(&dir.join("errors"), errors));
            }
        })
    }

    /// Builds in a clone that borrows the repository's objects.
    fn build(&self, store: &Store, commit: &str, recipe: &Recipe) -> Result<Kernel> {
        Kernel::open(store.cache.get(EntryKind::Kernels, &cache::key(&(commit, recipe)), |into| {
            let work = store.cache.tree(&cache::key(&self.git_dir))?;
            let source = work.dir.join("source");
            git(&work.dir, &["init", "--quiet", "source"])?;
            files::replace(
                &source.join(".git/objects/info/alternates"),
                self.git_dir.join("objects").as_os_str().as_encoded_bytes(),
            )?;
            // A killed checkout leaves this behind, and the tree's own lock shows that none is running.
            let _ = std::fs::remove_file(source.join(".git/index.lock"));
            progress::note(format!("building {} {}", &commit[..12], self.subject(commit)?));
            git(&source, &["checkout", "--quiet", "--force", "--detach", commit])?;
            recipe.build(store, &source, &work.dir, into)
        })?)
    }
}
