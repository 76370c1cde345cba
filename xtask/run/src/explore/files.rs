//! What suits which cgroup file: `checks/explore.yaml`.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, Mutex};

use globset::{Glob, GlobSet};
use indexmap::IndexMap;
use peakrig_base::pool::lock;
use serde::Deserialize;

/// The row of the values that a file is meant for.
pub const USUAL: &str = "usual";
/// Files that have steps of their own, and take other values only to be refused.
pub const DRIVEN: [&str; 6] =
    ["cgroup.procs", "cgroup.threads", "cgroup.subtree_control", "cgroup.freeze", "cgroup.kill", "cgroup.type"];
/// The controllers that a threaded cgroup can have.
pub const THREADED: [&str; 4] = ["cpu", "cpuset", "pids", "perf_event"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    writes: Vec<WritesEntry>,
    main: Vec<String>,
    starving: Vec<String>,
    left_alone: Vec<String>,
    readings: Vec<ReadingsEntry>,
    unsettled_keys: Vec<String>,
    cumulative: Vec<String>,
}

#[derive(Deserialize)]
struct WritesEntry {
    files: Vec<String>,
    values: IndexMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct ReadingsEntry {
    files: Vec<String>,
    kind: ReadingKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReadingKind {
    Exact,
    Keyed,
    Occurrences,
    Amount,
    Presence,
}

/// All that the table says of one file.
pub struct FileFacts {
    /// The files of its entry.
    pub peers: &'static [String],
    pub values: &'static IndexMap<String, Vec<String>>,
    pub kind: ReadingKind,
    pub is_main: bool,
    pub starves: bool,
    pub is_left_alone: bool,
    pub is_cumulative: bool,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table: serde_yaml::Value =
        serde_yaml::from_str(include_str!("../../../../checks/explore.yaml")).expect("a test reads it");
    table.apply_merge().and_then(|()| serde_yaml::from_value(table)).expect("a test reads it")
});

fn glob_set(globs: &[String]) -> GlobSet {
    GlobSet::new(globs.iter().map(|glob| Glob::new(glob).expect("a test reads it"))).expect("a test reads it")
}

pub fn facts(file: &str) -> &'static FileFacts {
    static KNOWN: LazyLock<Mutex<HashMap<String, &FileFacts>>> = LazyLock::new(Mutex::default);
    static SETS: Mutex<BTreeMap<&[String], GlobSet>> = Mutex::new(BTreeMap::new());
    if let Some(facts) = lock(&KNOWN).get(file) {
        return facts;
    }
    let fits = |globs: &'static [String]| lock(&SETS).entry(globs).or_insert_with(|| glob_set(globs)).is_match(file);
    let writes = TABLE.writes.iter().find(|entry| fits(&entry.files)).expect("the last entry fits all");
    let facts = FileFacts {
        peers: &writes.files,
        values: &writes.values,
        kind: TABLE.readings.iter().find(|entry| fits(&entry.files)).expect("the last entry fits all").kind,
        is_main: fits(&TABLE.main),
        starves: fits(&TABLE.starving),
        is_left_alone: fits(&TABLE.left_alone),
        is_cumulative: fits(&TABLE.cumulative),
    };
    // A kernel has about a hundred files, and each step asks about them.
    lock(&KNOWN).entry(file.to_owned()).or_insert_with(|| Box::leak(Box::new(facts)))
}

pub fn is_unsettled(key: &str) -> bool {
    static KEYS: LazyLock<GlobSet> = LazyLock::new(|| glob_set(&TABLE.unsettled_keys));
    KEYS.is_match(key)
}

/// `cgroup` for the core's files, which include those that a cgroup has without their controller.
pub fn controller_of(file: &str) -> &str {
    let is_core = file.ends_with(".pressure") || file.starts_with("cpu.stat");
    file.split('.').next().filter(|_| !is_core).unwrap_or("cgroup")
}

impl FileFacts {
    /// The row that has a value. One that the table lacks, such as a task's id, is usual.
    pub fn row_of(&self, value: &str) -> &'static str {
        self.values.iter().find(|(_, row)| row.iter().any(|known| known == value)).map_or(USUAL, |(name, _)| name)
    }
}
