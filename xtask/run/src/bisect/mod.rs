//! Finds where behaviour changed, among releases or among commits.

pub(crate) mod attempt;
pub mod commits;
mod driver;
mod flaky;
mod follow;
pub mod releases;
mod search;
mod trial;

pub use follow::Follow;
pub use trial::{BisectOptions, BisectTest};
