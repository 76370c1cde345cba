//! Globs over names.

use globset::{Error, Glob, GlobSet};

/// A set of one, since a set compiles no regular expression for a name or a prefix, and gives an error where a
/// single matcher panics on a glob that is too large.
pub(crate) fn compile(glob: &str) -> Result<GlobSet, Error> {
    GlobSet::new([Glob::new(glob)?])
}
