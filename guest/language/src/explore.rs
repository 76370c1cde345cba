//! What `explore` and the probe say to each other, as lines of JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Obstacle, Reading};

/// What is read of each task, in the words of a [`Change`].
pub const STATE: &str = "state";
pub const CGROUP: &str = "cgroup";
pub const AFFINITY: &str = "affinity";
pub const RESPONSIVE: &str = "responsive";

/// The probe's first line: what a program can use here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Interface {
    pub controllers: Vec<String>,
    /// The files of a cgroup that has all the controllers, and those that only the root has.
    pub files: BTreeMap<String, Access>,
    pub mount_options: Vec<String>,
    /// The host's variables that have a value.
    pub variables: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub read: bool,
    pub write: bool,
}

/// A program to carry out, with the subtree read after each step.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// A `.checks` file with one check.
    pub text: String,
    /// The cgroup at the top of the subtree, as the steps spell it.
    pub top: String,
    /// The program's controllers. No list of them shows another.
    pub controllers: Vec<String>,
    /// The files to read in each cgroup.
    pub read: Vec<String>,
    /// The files of which only the presence counts.
    pub present: Vec<String>,
    /// Whether to `settle` after every step, and not only after those that leave work to the kernel.
    pub careful: bool,
}

impl Request {
    /// Whether it matters on which CPUs the tasks may run.
    pub fn places_tasks(&self) -> bool {
        self.controllers.iter().any(|name| name == "cpuset")
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Response {
    /// Fewer than the program has, if the kernel warned at the next one or did not come to rest.
    pub steps: Vec<Effect>,
    /// Whether the guest is no longer as it was before the program.
    pub dirty: bool,
}

/// What one step did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Effect {
    /// Null if the step was left out, since its worker could not have taken it.
    pub result: Option<Reading>,
    pub changes: Vec<Change>,
    /// The cgroups and files of events that changed without a notification.
    pub unannounced: Vec<(String, String)>,
}

/// A cgroup and a file, or `$NAME` of a task and what is read of it. Then the new reading, unless it is gone.
pub type Change = (String, String, Option<Reading>);

pub type Greeting = Result<Interface, Obstacle>;
