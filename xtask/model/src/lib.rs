//! Plain data, and pure functions of it.
//!
//! The one look outside is at a path that a user typed, where what is there decides what the text means.

pub mod answer;
pub mod arch;
pub mod atlas;
pub mod bisection;
pub mod catalog;
pub mod cell;
pub mod change;
pub mod command;
pub mod definition;
pub mod error;
pub mod explained;
pub mod family;
pub mod fault;
pub mod finding;
mod glob;
pub mod layout;
pub mod matrix;
pub mod outcome;
pub mod probe;
pub mod release;
pub mod remote;
pub mod run;
pub mod snapshot;
pub mod source;
pub mod spec;
pub mod suite;
pub mod transfer;
pub mod upgrade;
pub mod variant;
