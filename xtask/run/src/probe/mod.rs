//! What is copied in and run, and what its output means. Nothing here knows how a guest is made.

pub mod ask;
pub mod command;
pub mod outcome;
pub mod remote;
pub mod symbols;
mod test_outputs;
