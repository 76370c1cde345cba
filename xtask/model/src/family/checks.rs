//! The families that are written as `.checks` files: the built-in ones, and a project's own.

use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use peakrig_language::{Check, Program, ProgramSource, pack};
use peakrig_wire::axes::Delegation;

use super::{Family, Invocation, Observed, Outline, Scope, files};
use crate::answer::Answer;
use crate::spec::{GuestOptions, GuestSpec};
use crate::transfer::Transfer;

/// What a guest of the default size can give to a check.
const MEMORY_TO_SPARE: u64 = 128 << 20;
/// What a larger guest gets besides the room that its checks ask for.
const MEMORY_BESIDES: u64 = 512 << 20;

/// Its files are read and parsed when they are first needed, since most commands need none.
pub struct ChecksFamily {
    name: String,
    origin: ChecksOrigin,
    loaded: OnceLock<Result<Loaded, String>>,
}

/// Where a family's files come from.
pub enum ChecksOrigin {
    BuiltIn(&'static ProgramSource),
    /// An entry of `probes`: globs that start at `base`, and what it asks of its guests.
    Matrix {
        base: PathBuf,
        globs: Vec<String>,
        guest: Box<GuestOptions>,
    },
    /// `--checks`.
    Flag(Vec<PathBuf>),
}

struct Loaded {
    program: Program,
    files: Vec<Transfer>,
}

impl ChecksFamily {
    pub fn shared(name: &str, origin: ChecksOrigin) -> Arc<dyn Family> {
        Arc::new(ChecksFamily { name: name.to_owned(), origin, loaded: OnceLock::new() })
    }

    fn loaded(&self) -> Result<&Loaded, &str> {
        let load = || -> Result<Loaded> {
            let paths = match &self.origin {
                ChecksOrigin::BuiltIn(source) => return Ok(Loaded { program: source.parse()?, files: Vec::new() }),
                ChecksOrigin::Matrix { base, globs, .. } => files::find(base, globs)?,
                ChecksOrigin::Flag(paths) => paths.clone(),
            };
            Ok(Loaded { program: files::read(&self.name, &paths)?.parse()?, files: files::transfers(paths) })
        };
        self.loaded.get_or_init(|| load().map_err(|error| format!("{error:#}"))).as_ref().map_err(String::as_str)
    }

    /// The words after those that name the family.
    fn flags_for(&self, spec: &GuestSpec) -> impl Iterator<Item = String> {
        let has_disk = spec.options.disk && self.program().is_some_and(|program| program.needs.disk);
        ["--throwaway"].into_iter().chain(has_disk.then_some("--scratch=/scratch")).map(str::to_owned)
    }
}

impl fmt::Debug for ChecksFamily {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple(&self.name).field(&self.program().map(|program| &program.source.files)).finish()
    }
}

impl Family for ChecksFamily {
    fn name(&self) -> &str {
        &self.name
    }

    fn scope(&self) -> Scope {
        let says_so = |line: &str| line.trim_start().starts_with("needs") && line.contains("swap");
        let needs_swap = match &self.origin {
            // Every run asks this of every built-in family, and parsing one takes a debug build a tenth of a second.
            ChecksOrigin::BuiltIn(source) => source.files.iter().any(|file| file.text.lines().any(says_so)),
            _ => self.program().is_some_and(|program| program.needs.swap),
        };
        if needs_swap { Scope::DelegationAndSwap } else { Scope::Delegation }
    }

    fn origin(&self) -> Option<&ChecksOrigin> {
        Some(&self.origin)
    }

    fn program(&self) -> Option<&Program> {
        self.loaded().ok().map(|loaded| &loaded.program)
    }

    fn mistake(&self) -> Option<&str> {
        self.loaded().err()
    }

    fn files(&self) -> &[Transfer] {
        self.loaded().map_or(&[], |loaded| &loaded.files)
    }

    fn checks(&self) -> Vec<Outline> {
        let is_file = |name: &&str| name.contains('.') && name.starts_with(char::is_alphabetic);
        let outline = |check: &Check| {
            let names = check.steps.iter().flat_map(|step| &step.words).filter_map(|word| word.rsplit('/').next());
            Outline {
                id: check.id.clone(),
                promise: Some(check.promise.clone()),
                files: names.filter(is_file).map(str::to_owned).collect(),
            }
        };
        self.program().iter().flat_map(|program| &program.checks).map(outline).collect()
    }

    fn equip(&self, GuestSpec { cell, options }: &mut GuestSpec) {
        if let ChecksOrigin::Matrix { guest, .. } = &self.origin {
            options.fill_from(guest);
            options.timeout = options.timeout.or(guest.timeout);
        }
        let Some(Program { needs, .. }) = self.program() else { return };
        options.cpus.get_or_insert(needs.cpus);
        options.offered_numa = options.offered_numa.or((needs.numa > 1).then_some(needs.numa));
        if needs.memory > MEMORY_TO_SPARE {
            options.memory.get_or_insert(needs.memory.saturating_add(MEMORY_BESIDES) >> 20 << 20);
        }
        options.disk |= needs.disk;
        // Real root enables what it needs by itself.
        if cell.delegation != Delegation::Root {
            options.offered_controllers.extend(needs.controllers.iter().map(|name| (*name).to_owned()));
        }
    }

    fn invocation(&self, spec: &GuestSpec, checks: Option<&str>) -> Invocation {
        let fixed = ["probe", "--stdin", "--probe", &self.name, "--observation"].map(str::to_owned);
        let chosen = checks.map(|glob| format!("--check={glob}"));
        Invocation {
            arguments: fixed.into_iter().chain(self.flags_for(spec)).chain(chosen).collect(),
            input: Some(pack::append(&[], self.program().map(|program| &program.source))),
        }
    }

    fn arguments_for_people(&self, spec: &GuestSpec) -> Vec<String> {
        let named = match &self.origin {
            ChecksOrigin::BuiltIn(_) => vec!["--probe".to_owned(), self.name.clone()],
            _ => self.files().iter().map(|file| format!("--checks={}", file.guest.display())).collect(),
        };
        ["probe".to_owned()].into_iter().chain(named).chain(self.flags_for(spec)).collect()
    }

    fn judge(&self, observed: &Observed<'_>) -> Result<Answer> {
        let Loaded { program, .. } = self.loaded().map_err(|mistake| anyhow!("{mistake}"))?;
        Ok(Answer::Cgroup(Box::new(program.judge(observed.read()?)?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_in_familys_scope_is_what_its_parsed_checks_need() {
        for family in crate::family::all().filter(|family| family.origin().is_some()) {
            let needs_swap = family.program().unwrap().needs.swap;
            assert_eq!(family.scope() == Scope::DelegationAndSwap, needs_swap, "{}", family.name());
        }
    }
}
