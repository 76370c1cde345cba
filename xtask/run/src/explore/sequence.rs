//! The programs that are explored: steps of the checks' language, with no expectations yet.

use std::collections::BTreeSet;
use std::fmt;

use peakrig_language::Check;
use peakrig_language::script::{HOST_VARIABLES, Role, split, variables_in};

use super::files::{self, USUAL};

pub const OWN_CGROUP: &str = ".";
pub const ROOT_CGROUP: &str = "$root";
/// What a step that maps huge pages needs first.
const HUGE_PAGE_POOL: [&str; 2] = ["restore /proc/sys/vm/nr_hugepages", "write /proc/sys/vm/nr_hugepages 4"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Action {
    pub worker: Option<String>,
    pub verb: String,
    /// As they are written.
    pub words: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sequence {
    /// The subtree hangs below the root cgroup, as cpuset partitions must, or else below the check's own.
    pub top: &'static str,
    /// Those that `top` hands down at first.
    pub controllers: Vec<String>,
    pub actions: Vec<Action>,
}

pub fn join(cgroup: &str, name: &str) -> String {
    if cgroup == OWN_CGROUP { name.to_owned() } else { format!("{cgroup}/{name}") }
}

/// The folder and the last name of a path.
pub fn split_path(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or((OWN_CGROUP, path))
}

/// Whether `path` is `cgroup`, or below it.
pub fn is_within(path: &str, cgroup: &str) -> bool {
    cgroup == OWN_CGROUP || path.strip_prefix(cgroup).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Action {
    pub fn new(line: &str) -> Action {
        let mut words = split(line).expect("a step's quotes are closed").into_iter().map(str::to_owned).peekable();
        let worker = words.next_if(|word| word.ends_with(':')).map(|word| word.trim_end_matches(':').to_owned());
        Action { worker, verb: words.next().expect("a step has a verb"), words: words.collect() }
    }

    pub fn word(&self, index: usize) -> &str {
        self.words.get(index).map_or("", String::as_str)
    }

    pub fn newborn(&self) -> Option<&str> {
        matches!(&*self.verb, "spawn" | "thread").then(|| self.word(0))
    }

    /// The workers that must exist.
    pub fn workers(&self) -> impl Iterator<Item = &str> {
        let variables = self.words.iter().flat_map(|word| variables_in(word));
        let reaped = (self.verb == "reap").then(|| self.word(0));
        variables.filter(|name| !HOST_VARIABLES.contains(name)).chain(self.worker.as_deref()).chain(reaped)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.worker.iter().try_for_each(|worker| write!(formatter, "{worker}: "))?;
        formatter.write_str(&self.verb)?;
        self.words.iter().try_for_each(|word| write!(formatter, " {word}"))
    }
}

/// A write, with a kept descriptor followed to its file.
#[derive(Clone, Copy)]
pub struct FileWrite<'a> {
    pub cgroup: &'a str,
    pub file: &'a str,
    pub value: &'a str,
}

/// The controllers that a write to `cgroup.subtree_control` turns on, for `+`, or off, for `-`.
pub fn switched(value: &str, sign: char) -> impl Iterator<Item = &str> {
    value.trim_matches('"').split(' ').filter_map(move |word| word.strip_prefix(sign))
}

impl Sequence {
    /// The actions of a check, such as a finding's.
    pub fn of(check: &Check) -> Sequence {
        let is_action = |text: &&String| *text != "settle" && !HUGE_PAGE_POOL.contains(&text.as_str());
        let steps = check.steps.iter().filter(|step| !matches!(step.role, Role::Require | Role::Undo));
        let actions: Vec<Action> = steps.map(|step| &step.text).filter(is_action).map(|it| Action::new(it)).collect();
        let top = if check.host_variables.contains("root") { ROOT_CGROUP } else { OWN_CGROUP };
        Sequence { top, controllers: check.controllers.clone(), actions }.tidied()
    }

    pub fn with(&self, actions: impl IntoIterator<Item = Action>) -> Sequence {
        Sequence { top: self.top, controllers: self.controllers.clone(), actions: actions.into_iter().collect() }
    }

    pub fn first(&self, count: usize) -> Sequence {
        self.with(self.actions.iter().take(count).cloned())
    }

    /// Without the actions that name a worker or a descriptor that no earlier one makes, or make a worker again.
    pub fn tidied(mut self) -> Sequence {
        let (mut workers, mut descriptors) = (BTreeSet::new(), BTreeSet::new());
        self.actions.retain(|action| {
            let mut kept = action.words.iter().filter_map(|word| word.strip_prefix('&'));
            let is_sound = action.workers().all(|name| workers.contains(name))
                && kept.all(|name| descriptors.contains(name))
                && action.newborn().is_none_or(|name| workers.insert(name.to_owned()));
            descriptors.extend((is_sound && action.verb == "open").then(|| action.word(0).to_owned()));
            is_sound
        });
        self
    }

    /// Whether an action names a cgroup that no earlier one makes.
    pub fn names_an_unmade_cgroup(&self) -> bool {
        let mut made = BTreeSet::from([self.top]);
        self.actions.iter().any(|action| {
            let cgroup = match &*action.verb {
                "mkdir" | "write" => split_path(action.word(0)).0,
                "rmdir" | "delegate" => action.word(0),
                "spawn" if action.word(1) == "in" => action.word(2),
                _ => self.top,
            };
            let is_unmade = !made.contains(cgroup) && cgroup != OWN_CGROUP && !cgroup.starts_with('&');
            made.extend((action.verb == "mkdir").then(|| action.word(0)));
            is_unmade
        })
    }

    /// The path that a word of the action at `index` stands for.
    pub fn path<'a>(&'a self, index: usize, word: &'a str) -> &'a str {
        let opens = |action: &&Action| action.verb == "open" && word.strip_prefix('&') == Some(action.word(0));
        self.actions[..index].iter().rfind(opens).map_or(word, |open| open.word(1))
    }

    pub fn write(&self, index: usize) -> Option<FileWrite<'_>> {
        let action = self.actions.get(index).filter(|action| action.verb == "write")?;
        let (cgroup, file) = split_path(self.path(index, action.word(0)));
        Some(FileWrite { cgroup, file, value: action.word(1) })
    }

    /// What an action does, in a word or two and whatever its cgroup, task or exact value.
    pub fn shape(&self, index: usize) -> String {
        let action = &self.actions[index];
        let Some(FileWrite { file, value, .. }) = self.write(index) else {
            return match &*action.verb {
                "spawn" if action.worker.is_some() => "fork".to_owned(),
                "signal" => format!("sig{}", action.word(1).to_lowercase()),
                "option" => action.word(0)[1..].to_owned(),
                verb => verb.to_owned(),
            };
        };
        match (file, files::facts(file).row_of(value)) {
            ("cgroup.subtree_control", USUAL) if value.contains('-') => "disable",
            ("cgroup.subtree_control", USUAL) => "enable",
            ("cgroup.procs", USUAL) => "move",
            ("cgroup.threads", USUAL) => "move-thread",
            ("cgroup.freeze", USUAL) if value == "0" => "thaw",
            ("cgroup.freeze" | "cgroup.kill", USUAL) => &file["cgroup.".len()..],
            ("cgroup.type", USUAL) => "threaded",
            (_, USUAL) => file,
            (_, row) => return format!("{row}-{}", files::controller_of(file)),
        }
        .to_owned()
    }

    /// What an action has the kernel do, which is the same for several shapes.
    pub fn occasion(&self, index: usize) -> String {
        let shape = self.shape(index);
        match &*shape {
            "spawn" | "fork" | "thread" => "birth",
            "move" | "move-thread" | "enable" | "disable" => "migration",
            "exit" | "exit-thread" | "sigkill" => "death",
            "alloc" | "map" => "charge",
            _ => &shape,
        }
        .to_owned()
    }

    /// The shapes of the actions that do more than build a tree with tasks in it, each once.
    pub fn essentials(&self) -> Vec<String> {
        let shapes = (0..self.actions.len()).map(|index| self.shape(index));
        let shapes = shapes.filter(|shape| !matches!(&**shape, "mkdir" | "enable" | "spawn"));
        shapes.collect::<indexmap::IndexSet<String>>().into_iter().collect()
    }

    /// An action's shape and value, by which the generator steers around it.
    pub fn trigger(&self, index: usize) -> String {
        let value = self.write(index).map(|write| write.value).filter(|value| !value.starts_with('$'));
        format!("{} {}", self.shape(index), value.unwrap_or_default())
    }

    pub fn has_no_threads(&self) -> bool {
        self.actions.iter().all(|action| action.verb != "thread")
    }

    /// The steps that come before the actions.
    pub fn preparation(&self) -> &'static [&'static str] {
        if self.actions.iter().any(|action| action.word(2) == "hugetlb") { &HUGE_PAGE_POOL } else { &[] }
    }

    /// A check that takes the steps, whatever comes of them. Its first step does nothing, and so shows the start.
    pub fn check(&self, id: &str) -> String {
        let mut lines = vec![format!("# A program of `peakrig explore`.\ncheck {id}")];
        lines.extend((!self.controllers.is_empty()).then(|| format!("controllers {}", self.controllers.join(" "))));
        lines.push("value start => ?".to_owned());
        lines.extend(self.preparation().iter().map(|step| format!("maybe {step}")));
        lines.extend(self.actions.iter().map(|action| format!("maybe {action}")));
        format!("section Interface Files\n\n{}\n", lines.join("\n  "))
    }
}
