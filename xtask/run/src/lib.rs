//! Runs, comparisons, merges, triage and bisection. Nothing here knows of QEMU.

pub mod atlas;
pub mod bisect;
mod compare;
pub mod definition;
pub mod diff;
mod explained;
pub mod explore;
pub mod folder;
mod journal;
pub mod merge;
pub mod probe;
pub mod project;
pub mod run;
pub mod snapshots;
pub mod triage;
pub mod twin;
