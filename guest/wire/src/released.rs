//! The messages of version 0.1.0, for programs that name them. Neither side sends them.

use serde::{Deserialize, Serialize};

use crate::{Freshness, Job, Setup};

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    Start { freshness: Freshness, host_key: Vec<u8>, authorized_key: String },
    Preload,
    SetUp(Freshness, Setup),
    Job(u32, Job),
    Mark(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Lacks(String),
    Failed(String),
}
