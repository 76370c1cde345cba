//! The seam between the rig and the probes that `peakrig-probe` carries out.
//!
//! A family's steps run in the guest, which only observes. Its judge runs here, and is pure.

mod checks;
mod files;
mod peaks;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::panic::RefUnwindSafe;
use std::sync::{Arc, LazyLock};

use peakrig_language::Program;
use peakrig_peaks::environment::Environment;
use serde::de::DeserializeOwned;

use super::answer::Answer;
use super::cell::Cell;
use super::spec::GuestSpec;
use super::transfer::Transfer;
pub use checks::{ChecksFamily, ChecksOrigin};
pub use peaks::{Parity, Surface};

/// The built-in families.
pub fn all() -> impl Iterator<Item = Arc<dyn Family>> {
    static ALL: LazyLock<Vec<Arc<dyn Family>>> = LazyLock::new(|| {
        let sources = peakrig_builtin::families().iter();
        let of_checks = sources.map(|source| ChecksFamily::shared(&source.name, ChecksOrigin::BuiltIn(source)));
        [Arc::new(Parity) as Arc<dyn Family>, Arc::new(Surface)].into_iter().chain(of_checks).collect()
    });
    ALL.iter().cloned()
}

/// The axes that a probe's answer depends on. It runs once for each combination of their values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Kernel,
    Delegation,
    DelegationAndSwap,
    Cell,
}

/// What a family can say of one of its checks without running it.
#[derive(Default)]
pub struct Outline {
    pub id: String,
    pub promise: Option<String>,
    /// The interface files that its steps name, the unrecorded ones too.
    pub files: BTreeSet<String>,
}

pub trait Family: Debug + Send + Sync + RefUnwindSafe {
    fn name(&self) -> &str;

    fn scope(&self) -> Scope;

    /// Whether it runs in every project where no probes are named. The name of one that does is reserved.
    fn runs_unasked(&self) -> bool {
        self.origin().is_none()
    }

    /// Where its `.checks` files come from, if it is made of such.
    fn origin(&self) -> Option<&ChecksOrigin> {
        None
    }

    /// What those files parse to, unless they have a [mistake](Self::mistake).
    fn program(&self) -> Option<&Program> {
        None
    }

    /// Why it cannot run, starting with the file and the line.
    fn mistake(&self) -> Option<&str> {
        None
    }

    /// The user's files that [`Self::arguments_for_people`] name.
    fn files(&self) -> &[Transfer] {
        &[]
    }

    fn checks(&self) -> Vec<Outline> {
        Vec::new()
    }

    /// Adds what it needs to what the user asked for.
    fn equip(&self, _: &mut GuestSpec) {}

    /// What makes `peakrig-probe` print an observation. It need not run more than the glob `checks` matches.
    fn invocation(&self, spec: &GuestSpec, checks: Option<&str>) -> Invocation;

    /// The arguments that make it print a report for people.
    fn arguments_for_people(&self, spec: &GuestSpec) -> Vec<String> {
        self.invocation(spec, None).arguments.into_iter().filter(|word| word != "--json").collect()
    }

    fn judge(&self, observed: &Observed<'_>) -> anyhow::Result<Answer>;
}

/// How `peakrig-probe` is started.
pub struct Invocation {
    pub arguments: Vec<String>,
    /// For its standard input.
    pub input: Option<Vec<u8>>,
}

/// What a family's run left for its judge.
pub struct Observed<'a> {
    pub cell: &'a Cell,
    pub json: &'a str,
    /// Adds what only the host knows.
    pub describe: &'a dyn Fn(Environment) -> Environment,
}

impl Observed<'_> {
    fn read<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        Ok(serde_json::from_str(self.json)?)
    }
}
