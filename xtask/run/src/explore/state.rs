//! A subtree's readings, and the things in it that an oracle can point at.

use std::collections::BTreeMap;

use peakrig_language::Reading;
use peakrig_language::explore::{AFFINITY, CGROUP, Effect, RESPONSIVE, STATE};

use super::files::{self, ReadingKind};
use super::sequence::{OWN_CGROUP, is_within, join, split_path};

/// The start, and then one for each action that was taken.
pub type Effects = Vec<Effect>;

/// For each cgroup its files, and for each `$TASK` what is read of it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State(pub BTreeMap<String, BTreeMap<String, Reading>>);

/// What an oracle found to be wrong.
#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// The result of the last action.
    Result,
    /// A file of a cgroup or a key in it, or something that is read of a task.
    Item {
        owner: String,
        item: String,
        key: Option<String>,
    },
    Presence {
        cgroup: String,
        file: String,
    },
    Notification {
        cgroup: String,
        file: String,
    },
    KernelLog,
}

pub fn is_task(owner: &str) -> bool {
    owner.starts_with('$') && !owner.starts_with("$root")
}

/// The keys and values of a file with one on each line.
pub fn fields(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| line.split_once(' ')).filter(|(key, _)| !files::is_unsettled(key))
}

pub fn text_of(reading: &Reading) -> Option<&str> {
    if let Reading::Value(text) = reading { Some(text) } else { None }
}

/// Text as one word of the language. Its `$` are those of variables.
pub fn word(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_digit() || first == '$') || text == "max";
    if is_plain && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte)) {
        return text.to_owned();
    }
    let escape = |letter: char| match letter {
        '\n' => "\\n".to_owned(),
        '"' | '\\' => format!("\\{letter}"),
        _ if letter.is_ascii_control() => format!("\\x{:02x}", letter as u8),
        _ => letter.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// The expectation that only this reading of `item` meets.
pub fn exactly(item: &str, reading: &Reading) -> String {
    match reading {
        Reading::Errno(errno) => errno.clone(),
        Reading::Value(names) if matches!(item, "cgroup.procs" | "cgroup.threads") && names.contains(' ') => {
            format!("words {names}")
        }
        Reading::Value(text) => word(text),
    }
}

impl Subject {
    pub fn item(owner: &str, item: &str, key: Option<&str>) -> Subject {
        Subject::Item { owner: owner.to_owned(), item: item.to_owned(), key: key.map(str::to_owned) }
    }

    /// The step that reads it, unless the last action does.
    pub fn step(&self) -> Option<String> {
        Some(match self {
            Subject::Result => return None,
            Subject::Item { owner, item, key } => match (&**item, key) {
                (STATE | CGROUP, _) => format!("{item} {owner}"),
                (RESPONSIVE, _) => format!("responsive {}", &owner[1..]),
                (AFFINITY, _) => format!("read /proc/{owner}/status Cpus_allowed_list"),
                (_, Some(key)) => format!("read {} {key}", join(owner, item)),
                (_, None) => format!("read {}", join(owner, item)),
            },
            Subject::Presence { cgroup, file } => format!("exists {}", join(cgroup, file)),
            Subject::Notification { .. } => "poll &events".to_owned(),
            Subject::KernelLog => "read /proc/sys/kernel/tainted".to_owned(),
        })
    }

    /// As the subject of a sentence.
    pub fn in_words(&self) -> String {
        match self {
            Subject::Result => "the last step's result".to_owned(),
            Subject::Item { owner, item, .. } if item == RESPONSIVE => format!("whether {} can run", &owner[1..]),
            Subject::Item { owner, item, .. } if is_task(owner) => format!("the {item} of {}", &owner[1..]),
            Subject::Item { owner, item, key: Some(key) } => format!("{key} in {}", join(owner, item)),
            Subject::Item { owner, item, key: None } => join(owner, item),
            Subject::Presence { cgroup, file } => format!("whether {} exists", join(cgroup, file)),
            Subject::Notification { cgroup, file } => format!("the poll of {}", join(cgroup, file)),
            Subject::KernelLog => "the kernel's log".to_owned(),
        }
    }
}

impl State {
    pub fn after(effects: &[Effect]) -> State {
        let mut state = State::default();
        effects.iter().for_each(|effect| state.apply(effect));
        state
    }

    pub fn apply(&mut self, effect: &Effect) {
        for (owner, item, reading) in &effect.changes {
            let items = self.0.entry(owner.clone()).or_default();
            match reading {
                Some(reading) => drop(items.insert(item.clone(), reading.clone())),
                None => drop(items.remove(item)),
            }
        }
        self.0.retain(|_, items| !items.is_empty());
    }

    pub fn reading(&self, owner: &str, item: &str) -> Option<&Reading> {
        self.0.get(owner)?.get(item)
    }

    pub fn text(&self, owner: &str, item: &str) -> Option<&str> {
        text_of(self.reading(owner, item)?)
    }

    /// A file, or one of its keys.
    pub fn field(&self, owner: &str, item: &str, key: Option<&str>) -> Option<&str> {
        let text = self.text(owner, item)?;
        key.map_or(Some(text), |key| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')))
    }

    pub fn number(&self, owner: &str, item: &str, key: Option<&str>) -> Option<u64> {
        self.field(owner, item, key)?.parse().ok()
    }

    pub fn words(&self, owner: &str, item: &str) -> Vec<&str> {
        self.text(owner, item).unwrap_or_default().split_whitespace().collect()
    }

    /// Parents come before their children.
    pub fn cgroups(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|owner| !is_task(owner))
    }

    pub fn parent<'a>(&self, cgroup: &'a str) -> Option<&'a str> {
        Some(split_path(cgroup).0).filter(|parent| *parent != cgroup && self.0.contains_key(*parent))
    }

    pub fn children(&self, cgroup: &str) -> impl Iterator<Item = &str> {
        self.cgroups().filter(move |child| self.parent(child) == Some(cgroup))
    }

    pub fn tasks(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str).filter(|owner| is_task(owner))
    }

    pub fn is_alive(&self, task: &str) -> bool {
        self.text(task, STATE).is_some_and(|state| !matches!(state, "Z" | "gone"))
    }

    /// A task's cgroup, as the steps spell it.
    pub fn home(&self, task: &str) -> Option<&str> {
        let shown = self.text(task, CGROUP)?;
        match shown.strip_prefix("$path") {
            Some(below) => Some(below.strip_prefix('/').unwrap_or(OWN_CGROUP)),
            None => self.cgroups().find(|cgroup| cgroup.strip_prefix("$root") == Some(shown)),
        }
    }

    pub fn living_within(&self, cgroup: &str) -> impl Iterator<Item = &str> {
        self.tasks().filter(move |task| self.is_alive(task) && self.home(task).is_some_and(|it| is_within(it, cgroup)))
    }

    /// Whether reclaim has had a say in the amounts of memory.
    pub fn has_reclaimed(&self) -> bool {
        let has_hit =
            |cgroup: &str, key: &str| self.number(cgroup, "memory.events", Some(key)).is_some_and(|it| it > 0);
        // A write to `memory.high` reclaims without an event.
        let has_swapped = |cgroup: &str| self.number(cgroup, "memory.swap.current", None).is_some_and(|it| it > 0);
        self.cgroups().any(|cgroup| has_hit(cgroup, "max") || has_hit(cgroup, "high") || has_swapped(cgroup))
    }
}

/// How an item is compared.
pub fn kind_of(owner: &str, item: &str) -> ReadingKind {
    if is_task(owner) { ReadingKind::Exact } else { files::facts(item).kind }
}
