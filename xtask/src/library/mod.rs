//! The library for people's own Rust tests.

#![warn(missing_docs)]

pub mod builder;
pub mod error;
pub mod guest;
