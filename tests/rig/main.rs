//! Tests that drive the real command line, and boot real guests.

mod bisect;
mod doctor;
mod downloads;
mod exec;
mod families;
mod families_harmless;
mod faults;
mod files;
mod github;
mod harmless;
mod hosts;
mod kept;
mod layers;
mod library;
mod matrix;
mod mirrors;
mod nightly;
mod outputs;
mod probe;
mod results;
mod sources;
mod states;
mod stored;
mod suites;
mod support;
