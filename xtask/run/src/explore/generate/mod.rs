//! Makes random programs, and mutates those that reached new states.
//!
//! A program has a theme: a few controllers, files and kinds of step. What it leaves out lets the rest meet often.

mod moves;

use std::collections::BTreeMap;

use fastrand::Rng;
use peakrig_language::explore::Interface;

use super::files::{self, USUAL};
use super::model::{Life, Model, ModelTask};
use super::sequence::{Action, OWN_CGROUP, ROOT_CGROUP, Sequence, is_within, join};
use moves::{MOVES, Move};

const MOST_ACTIONS: usize = 48;
const MOST_CGROUPS: usize = 7;
const MOST_LIVING: usize = 5;
const WORKERS: &str = "pqrstuvwxyz";
/// The names of the cgroups at each depth.
const LEVELS: [[&str; 2]; 3] = [["a", "b"], ["c", "d"], ["e", "f"]];
/// How often a step is taken though the kernel should refuse it or it changes nothing, and how often a value is not a usual one.
const REFUSED: f32 = 0.1;
const UNUSUAL: f32 = 0.2;
const TWICE: f32 = 0.06;
/// Files that have steps of their own, and take other values only to be refused.
const DRIVEN: [&str; 6] =
    ["cgroup.procs", "cgroup.threads", "cgroup.subtree_control", "cgroup.freeze", "cgroup.kill", "cgroup.type"];

/// How often to leave out the actions with each [trigger](Sequence::trigger).
pub type Steering = BTreeMap<String, f32>;

struct Generator<'a> {
    rng: &'a mut Rng,
    interface: &'a Interface,
    steering: &'a Steering,
    model: Model,
    files: Vec<String>,
    /// The cgroup of the last step. The next is likely to be near it.
    focus: String,
}

pub fn fresh(rng: &mut Rng, interface: &Interface, steering: &Steering) -> Sequence {
    // A controller with more to set is chosen more often.
    let mut controllers: Vec<String> = Vec::new();
    for _ in 0..[0, 0, 1, 1, 1, 1, 1, 1, 2, 2][rng.usize(..10)] {
        let weight = |name: &String| match &**name {
            "cpuset" | "memory" | "pids" => 12,
            "cpu" | "io" | "hugetlb" => 7,
            _ => 1,
        };
        let tickets: Vec<&String> = interface.controllers.iter().flat_map(|name| vec![name; weight(name)]).collect();
        controllers.extend(rng.choice(tickets).filter(|name| !controllers.contains(name)).cloned());
    }
    // The io controller brings the memory controller along, and one controller can disturb any other.
    let partner = if controllers.iter().any(|name| name == "io") { "memory" } else { "pids" };
    if rng.f32() < 0.3 && !controllers.is_empty() && !controllers.iter().any(|name| name == partner) {
        controllers.extend(interface.controllers.iter().find(|name| *name == partner).cloned());
    }
    let may_partition = controllers.iter().any(|name| name == "cpuset") && has(interface, "root");
    let top = if may_partition && rng.f32() < 0.6 { ROOT_CGROUP } else { OWN_CGROUP };
    let mut generator = Generator::new(rng, interface, steering, &Sequence { top, controllers, actions: Vec::new() });
    generator.plant();
    let length = generator.rng.usize(24..=MOST_ACTIONS);
    generator.grow_to(length)
}

/// Changes a few of a program's actions, and goes on from where it then ends.
pub fn mutant(rng: &mut Rng, interface: &Interface, steering: &Steering, parent: &Sequence) -> Sequence {
    let mut actions = parent.actions.clone();
    for _ in 0..rng.usize(..3) {
        let Some((from, to)) = rng.choice(0..actions.len()).zip(rng.choice(0..actions.len())) else { break };
        match rng.u8(..3) {
            0 => drop(actions.remove(from)),
            1 => actions.insert(to, actions[from].clone()),
            _ => actions.swap(from, to),
        }
    }
    let mut generator = Generator::new(rng, interface, steering, parent);
    for action in parent.with(actions).tidied().actions.into_iter().take(MOST_ACTIONS - 12) {
        let steers = |sequence: &Sequence, index: usize| steering.get(&sequence.trigger(index)).copied();
        let luck = generator.rng.f32();
        generator.model.push_if(action, |_, sequence, index| steers(sequence, index).is_none_or(|odds| luck >= odds));
    }
    generator.model.sequence = generator.model.sequence.clone().tidied();
    let written = (0..parent.actions.len()).filter_map(|index| Some(parent.write(index)?.file.to_owned()));
    generator.files.extend(written.filter(|file| !DRIVEN.contains(&file.as_str())).rev().take(2));
    let length = generator.model.sequence.actions.len() + generator.rng.usize(8..20);
    generator.grow_to(length.min(MOST_ACTIONS))
}

fn has(interface: &Interface, variable: &str) -> bool {
    interface.variables.iter().any(|name| name == variable)
}

fn writable<'a>(interface: &'a Interface, controller: &str) -> impl Iterator<Item = &'a String> {
    let is_wanted = move |file: &&String| files::controller_of(file) == controller && !files::facts(file).is_left_alone;
    interface.files.iter().filter(|(_, access)| access.write).map(|(file, _)| file).filter(is_wanted)
}

impl<'a> Generator<'a> {
    fn new(rng: &'a mut Rng, interface: &'a Interface, steering: &'a Steering, like: &Sequence) -> Self {
        let mut files: Vec<String> = Vec::new();
        let core = (like.controllers.is_empty() || rng.f32() < 0.15).then_some("cgroup");
        for controller in like.controllers.iter().map(String::as_str).chain(core) {
            let all: Vec<&String> = writable(interface, controller).collect();
            let main = all.iter().filter(|file| files::facts(file).is_main);
            files.extend(main.filter(|_| rng.f32() < 0.7).map(|file| (*file).clone()).collect::<Vec<_>>());
            files.extend((0..rng.usize(1..=3)).filter_map(|_| rng.choice(&all)).map(|file| (*file).clone()));
        }
        if like.top == ROOT_CGROUP {
            files.extend(["cpuset.cpus", "cpuset.cpus.partition"].map(str::to_owned));
        }
        Generator { rng, interface, steering, model: Model::new(like), files, focus: like.top.to_owned() }
    }

    /// Most of what is worth seeing takes a tree with controllers and a task in it.
    fn plant(&mut self) {
        for _ in 0..self.rng.usize(2..=5) {
            self.make_cgroup();
        }
        let parents: Vec<String> = self.model.cgroups.keys().skip(1).cloned().collect();
        let all: Vec<String> = self.model.sequence.controllers.iter().map(|name| format!("+{name}")).collect();
        for parent in parents.iter().filter(|_| !all.is_empty()) {
            if self.model.children(parent).count() > 0 && self.rng.f32() < 0.8 {
                self.add(format!("write {} {}", join(parent, "cgroup.subtree_control"), quoted(&all)));
            }
        }
        for _ in 0..self.rng.usize(..4) {
            self.spawn();
        }
    }

    fn grow_to(mut self, length: usize) -> Sequence {
        let theme = MOVES.iter().filter(|(_, _, chance)| self.rng.f32() < *chance);
        let tickets: Vec<Move> = theme.flat_map(|(step, weight, _)| vec![*step; *weight as usize]).collect();
        for _ in 0..length * 20 {
            if self.model.sequence.actions.len() < length {
                tickets[self.rng.usize(..tickets.len())](&mut self);
            }
        }
        if self.rng.f32() < 0.3 {
            self.model
                .children(self.model.sequence.top)
                .cloned()
                .collect::<Vec<_>>()
                .iter()
                .for_each(|it| self.raze(it));
        }
        self.model.sequence.tidied()
    }

    /// Now and then a step is taken twice, which should be the same as once.
    fn add(&mut self, line: String) -> Option<()> {
        self.add_once(&line)?;
        if line.starts_with("write") && self.rng.f32() < TWICE {
            self.model.push_if(Action::new(&line), |_, _, _| true);
        }
        Some(())
    }

    fn add_once(&mut self, line: &str) -> Option<()> {
        let (action, refusal, luck) = (Action::new(line), self.rng.f32(), self.rng.f32());
        (refusal < REFUSED || !self.model.is_idle(&action)).then_some(())?;
        let wanted = |is_accepted: bool, sequence: &Sequence, index: usize| {
            (is_accepted || refusal < REFUSED)
                && self.steering.get(&sequence.trigger(index)).is_none_or(|odds| luck >= *odds)
        };
        self.model.push_if(action, wanted).then_some(())
    }

    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())]
    }

    fn cgroup(&mut self) -> Option<String> {
        let (top, focus) = (self.model.sequence.top, &self.focus);
        let weight = |path: &String| match path {
            _ if path == top => usize::from(top == OWN_CGROUP),
            _ if is_within(path, focus) || is_within(focus, path) => 6,
            _ => 3,
        };
        let tickets: Vec<&String> = self.model.cgroups.keys().flat_map(|path| vec![path; weight(path)]).collect();
        self.focus = self.rng.choice(tickets)?.clone();
        Some(self.focus.clone())
    }

    fn task(&mut self, fits: impl Fn(&Model, &ModelTask) -> bool) -> Option<String> {
        let tasks: Vec<&ModelTask> = self.model.tasks.iter().filter(|task| fits(&self.model, task)).collect();
        let task = self.rng.choice(tasks)?;
        self.focus.clone_from(&task.cgroup);
        Some(task.name.clone())
    }

    fn actor(&mut self) -> Option<String> {
        self.task(Model::takes_steps)
    }

    fn any_task(&mut self) -> Option<String> {
        self.task(|_, task| task.life != Life::Gone)
    }

    fn new_worker(&self) -> Option<char> {
        let is_free =
            |name: &char| self.model.sequence.actions.iter().all(|it| it.newborn() != Some(&name.to_string()));
        WORKERS.chars().find(is_free).filter(|_| self.model.living_within(OWN_CGROUP).count() < MOST_LIVING)
    }

    fn value(&mut self, file: &str) -> Option<&'static str> {
        let rows = files::facts(file).values;
        let usual = rows.get(USUAL).filter(|_| !DRIVEN.contains(&file) && self.rng.f32() >= UNUSUAL);
        let unusual: Vec<&Vec<String>> = rows.iter().filter(|(name, _)| *name != USUAL).map(|(_, row)| row).collect();
        let row = usual.or(self.rng.choice(unusual))?;
        let value = self.rng.choice(row)?;
        (!value.contains("$dev") || has(self.interface, "dev")).then_some(value)
    }

    fn new_path(&mut self) -> Option<String> {
        let top = self.model.sequence.top;
        let parent = self.cgroup().filter(|_| self.rng.f32() < 0.7).unwrap_or(top.to_owned());
        let depth = self.model.cgroups.keys().filter(|above| is_within(&parent, above)).count() - 1;
        let names = LEVELS.get(depth).filter(|_| self.model.cgroups.len() < MOST_CGROUPS)?;
        let path = names.iter().map(|name| join(&parent, name)).find(|path| !self.model.cgroups.contains_key(path))?;
        self.focus.clone_from(&path);
        Some(path)
    }
}

fn quoted(words: &[String]) -> String {
    if let [word] = words { word.clone() } else { format!("\"{}\"", words.join(" ")) }
}
