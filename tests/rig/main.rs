//! Tests that drive the real command line, and boot real guests.

mod bisect;
mod doctor;
mod downloads;
mod exec;
mod faults;
mod harmless;
mod hosts;
mod kept;
mod matrix;
mod nightly;
mod outputs;
mod probe;
mod sources;
mod states;
mod support;
