//! Bisection over the commits of a git repository.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::driver::{self, Candidate};
use super::search::{self, Boundary};
use super::trial::{BisectOptions, BisectTest};
use crate::project::program;
use peakrig_base::input::bad_input;
use peakrig_downloads::kernel::git::Repository;
use peakrig_downloads::store::{Builds, Store};
use peakrig_model::bisection::{Bisection, Mail, Transition};
use peakrig_model::source::Source;

pub fn run(store: &Store, options: &BisectOptions, dir: &Path, old: &str, new: &str) -> Result<Bisection> {
    let repository = Repository::open(dir)?;
    let [old_commit, new_commit] =
        [repository.commit(old.trim_start_matches("git:"))?, repository.commit(new.trim_start_matches("git:"))?];
    if old_commit == new_commit || !repository.is_ancestor(&old_commit, &new_commit) {
        return Err(bad_input!("{old} is not an ancestor of {new}; `git merge-base` gives a commit that is"));
    }
    let mut graph = vec![vec![old_commit.clone()]];
    graph.extend(repository.graph(&old_commit, &new_commit)?);
    let numbers: BTreeMap<&String, usize> = graph.iter().enumerate().map(|(number, row)| (&row[0], number)).collect();
    let parents: Vec<Vec<usize>> = graph
        .iter()
        .map(|row| row[1..].iter().map(|parent| numbers.get(parent).copied().unwrap_or(0)).collect())
        .collect();
    let candidates: Vec<Candidate> =
        graph.iter().map(|row| Candidate { name: row[0].clone(), source: Source::Git(row[0].clone()) }).collect();
    let describe = |_: &Boundary, transition: &mut Transition| {
        transition.subject = repository.subject(&transition.first_new).ok();
        if transition.untested.is_empty() && !transition.ends_fault {
            transition.mail = mail(store, options, &repository, &transition.first_new).ok();
        }
    };
    driver::search(
        store,
        options,
        &candidates,
        &|known| search::commits(&parents, parents.len() - 1, known, options.all),
        &describe,
    )
}

fn mail(store: &Store, options: &BisectOptions, repository: &Repository, commit: &str) -> Result<Mail> {
    let source = Source::Git(commit.to_owned());
    let kernel = store.kernel(&source)?;
    let command = if matches!(options.test, BisectTest::Command(_)) { "exec" } else { "probe" };
    let (build, guest) = (build_flags(&store.builds), options.guest().with_settings_as_options().flags());
    Ok(Mail {
        // The form is that of Documentation/process/submitting-patches.rst.
        fixes: format!("Fixes: {} (\"{}\")", &commit[..12], repository.subject(commit)?),
        author: repository.log(commit, "%an <%ae>")?,
        config: kernel.config().map(|_| kernel.folder().join("config")),
        reproducer: format!("{} {command} {build} --kernel {source} {guest} {}", program(), options.test.flags()),
    })
}

fn build_flags(builds: &Builds) -> String {
    let Builds { repo, config, base_config, build_command, arch, fetch_symbols: _ } = builds;
    let words = (repo.iter().map(|dir| format!("--repo={}", dir.display())))
        .chain(base_config.iter().map(|base| format!("--base-config={base}")))
        .chain(config.iter().map(|fragment| format!("--config={}", fragment.display())))
        .chain(build_command.iter().map(|command| format!("--build-command={command}")))
        .chain(arch.iter().map(|arch| format!("--arch={arch}")));
    shell_words::join(words)
}
