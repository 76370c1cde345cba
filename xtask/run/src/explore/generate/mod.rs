//! Makes random programs, and mutates those that reached new states.
//!
//! A program has a theme: a few controllers, files and kinds of step. What it leaves out lets the rest meet often.
//! Within its theme it prefers the steps that meet rare [situations].

mod moves;
mod situations;

use std::collections::BTreeMap;

use fastrand::Rng;
use peakrig_language::explore::Interface;

use super::files::{self, DRIVEN, ReadingKind, USUAL};
use super::model::{Life, Model, ModelTask};
use super::sequence::{Action, OWN_CGROUP, ROOT_CGROUP, Sequence, is_within, join};
use moves::{MOVES, Move};
use situations::Footprint;
pub use situations::Tally;

const MOST_ACTIONS: usize = 96;
const MOST_CGROUPS: usize = 6;
const MOST_LIVING: usize = 5;
const WORKERS: &str = "pqrstuvwxyz";
/// The names of the cgroups at each depth.
const LEVELS: [[&str; 2]; 3] = [["a", "b"], ["c", "d"], ["e", "f"]];
/// How often a step is taken though the kernel should refuse it or it changes nothing, and how often a value is not a usual one.
const REFUSED: f32 = 0.1;
const UNUSUAL: f32 = 0.1;
const TWICE: f32 = 0.04;
/// How many programs are mutants, once there is something to mutate.
const MUTANTS: f32 = 0.15;
/// How many moves are tried for each that is taken.
const TRIALS: usize = 3;

/// How to keep clear of the differences that are known.
#[derive(Default)]
pub struct Steering {
    /// How often to leave out the actions with each [trigger](Sequence::trigger).
    pub odds: BTreeMap<String, f32>,
    /// How many actions are taken for each that cuts a comparison short, if any does.
    pub actions_to_a_spoiler: Option<usize>,
}

struct Generator<'a> {
    rng: &'a mut Rng,
    interface: &'a Interface,
    steering: &'a Steering,
    tally: &'a mut Tally,
    model: Model,
    /// One for each action.
    trail: Vec<Footprint>,
    /// The situations that the tally has yet to count.
    met: Vec<usize>,
    files: Vec<String>,
    /// The cgroup of the last step. The next is likely to be near it.
    focus: String,
}

/// What a move would come to.
struct Trial {
    model: Model,
    focus: String,
    trail: Vec<Footprint>,
    met: Vec<usize>,
}

/// The next program: a fresh one, or a mutant of one in `corpus`.
pub fn program(
    rng: &mut Rng,
    interface: &Interface,
    steering: &Steering,
    tally: &mut Tally,
    corpus: &[Sequence],
) -> Sequence {
    let most = steering.most_actions();
    let length = rng.usize(most / 2..=most);
    let parent = rng.choice(corpus).filter(|_| rng.f32() < MUTANTS);
    let theme = parent.map_or_else(|| theme(rng, interface), |parent| parent.first(0));
    let mut generator = Generator::new(rng, interface, steering, tally, &theme);
    match parent {
        Some(parent) => generator.mutate(&parent.first(length * 2 / 3)),
        None => generator.plant(),
    }
    generator.grow_to(length)
}

/// A program with controllers, a place, and no actions yet.
fn theme(rng: &mut Rng, interface: &Interface) -> Sequence {
    // A controller with more to set is chosen more often.
    let mut controllers: Vec<String> = Vec::new();
    for _ in 0..[0, 1, 1, 1, 1, 1, 1, 1, 2, 2][rng.usize(..10)] {
        let weight = |name: &String| match &**name {
            "cpuset" | "memory" | "pids" => 12,
            "cpu" | "io" | "hugetlb" => 7,
            _ => 1,
        };
        let tickets: Vec<&String> = interface.controllers.iter().flat_map(|name| vec![name; weight(name)]).collect();
        controllers.extend(rng.choice(tickets).filter(|name| !controllers.contains(name)).cloned());
    }
    // The io controller brings the memory controller along, and one controller can disturb any other.
    let (partner, chance) = if controllers.iter().any(|name| name == "io") { ("memory", 0.6) } else { ("pids", 0.3) };
    if rng.f32() < chance && !controllers.is_empty() && !controllers.iter().any(|name| name == partner) {
        controllers.extend(interface.controllers.iter().find(|name| *name == partner).cloned());
    }
    let may_partition = controllers.iter().any(|name| name == "cpuset") && has(interface, "root");
    let top = if may_partition && rng.f32() < 0.6 { ROOT_CGROUP } else { OWN_CGROUP };
    Sequence { top, controllers, actions: Vec::new() }
}

fn has(interface: &Interface, variable: &str) -> bool {
    interface.variables.iter().any(|name| name == variable)
}

fn writable<'a>(interface: &'a Interface, controller: &str) -> impl Iterator<Item = &'a String> {
    let is_wanted = move |file: &&String| files::controller_of(file) == controller && !files::facts(file).is_left_alone;
    interface.files.iter().filter(|(_, access)| access.write).map(|(file, _)| file).filter(is_wanted)
}

/// Whether a file keeps what is written to it, and has no steps of its own.
fn is_setting(file: &str) -> bool {
    !DRIVEN.contains(&file) && files::facts(file).kind == ReadingKind::Exact
}

impl Steering {
    /// Long programs reach deeper states, but their ends are wasted after a difference that spoils the comparison.
    fn most_actions(&self) -> usize {
        self.actions_to_a_spoiler.map_or(MOST_ACTIONS, |actions| actions.clamp(MOST_ACTIONS / 2, MOST_ACTIONS))
    }
}

impl<'a> Generator<'a> {
    fn new(
        rng: &'a mut Rng,
        interface: &'a Interface,
        steering: &'a Steering,
        tally: &'a mut Tally,
        like: &Sequence,
    ) -> Self {
        let mut files: Vec<String> = Vec::new();
        let core = (like.controllers.is_empty() || rng.f32() < 0.25).then_some("cgroup");
        for controller in like.controllers.iter().map(String::as_str).chain(core) {
            let all: Vec<&String> = writable(interface, controller).filter(|file| is_setting(file)).collect();
            let main = all.iter().filter(|file| files::facts(file).is_main);
            files.extend(main.filter(|_| rng.f32() < 0.7).map(|file| (*file).clone()).collect::<Vec<_>>());
            files.extend(
                (0..rng.usize(1..=2 + all.len() / 2)).filter_map(|_| rng.choice(&all)).map(|file| (*file).clone()),
            );
        }
        if like.top == ROOT_CGROUP {
            files.extend(["cpuset.cpus", "cpuset.cpus.partition"].map(str::to_owned));
        }
        Generator {
            rng,
            interface,
            steering,
            tally,
            trail: Vec::new(),
            met: Vec::new(),
            model: Model::new(like),
            files,
            focus: like.top.to_owned(),
        }
    }

    /// Most of what is worth seeing takes a tree with controllers and a task in it.
    fn plant(&mut self) {
        for _ in 0..self.rng.usize(2..=4) {
            self.make_cgroup();
        }
        let parents: Vec<String> = self.model.cgroups.keys().skip(1).cloned().collect();
        let all: Vec<String> = self.model.sequence.controllers.iter().map(|name| format!("+{name}")).collect();
        for parent in parents.iter().filter(|_| !all.is_empty()) {
            if self.model.children(parent).count() > 0 && self.rng.f32() < 0.8 {
                self.add(format!("write {} {}", join(parent, "cgroup.subtree_control"), quoted(&all)));
            }
        }
        for _ in 0..self.rng.usize(1..4) {
            self.spawn();
        }
        for _ in 0..self.rng.usize(..3) {
            self.configure();
        }
    }

    /// Takes a program's actions, with a few changes.
    fn mutate(&mut self, parent: &Sequence) {
        let mut actions = parent.actions.clone();
        for _ in 0..self.rng.usize(..3) {
            let Some((from, to)) = self.rng.choice(0..actions.len()).zip(self.rng.choice(0..actions.len())) else {
                break;
            };
            match self.rng.u8(..3) {
                0 => drop(actions.remove(from)),
                1 => actions.insert(to, actions[from].clone()),
                _ => actions.swap(from, to),
            }
        }
        for action in parent.with(actions).tidied().actions {
            self.push_if(action, |_| true);
        }
        let written = (0..parent.actions.len()).filter_map(|index| Some(parent.write(index)?.file.to_owned()));
        self.files.extend(written.filter(|file| is_setting(file)).rev().take(2));
    }

    fn grow_to(mut self, length: usize) -> Sequence {
        let theme = MOVES.iter().filter(|(_, _, chance)| self.rng.f32() < *chance);
        let tickets: Vec<Move> = theme.flat_map(|(step, weight, _)| vec![*step; *weight as usize]).collect();
        for _ in 0..length * 4 {
            if self.model.sequence.actions.len() < length {
                if !self.model.tasks.iter().any(ModelTask::is_alive) && self.rng.f32() < 0.3 {
                    self.spawn();
                }
                self.take_the_rarest(&tickets);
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

    /// Tries a few moves, and takes the one whose steps meet the rarest situations.
    fn take_the_rarest(&mut self, tickets: &[Move]) {
        self.tally.count(&std::mem::take(&mut self.met));
        let (model, focus, known) = (self.model.clone(), self.focus.clone(), self.trail.len());
        let trial = |_| {
            self.focus.clone_from(&focus);
            tickets[self.rng.usize(..tickets.len())](self);
            (self.trail.len() > known).then(|| Trial {
                model: std::mem::replace(&mut self.model, model.clone()),
                focus: self.focus.clone(),
                trail: self.trail.split_off(known),
                met: std::mem::take(&mut self.met),
            })
        };
        let trials: Vec<Trial> = (0..TRIALS * 4).filter_map(trial).take(TRIALS).collect();
        let worth = |trial: &Trial| self.tally.rarity(&trial.met, trial.trail.len());
        if let Some(best) = trials.into_iter().max_by(|one, other| worth(one).total_cmp(&worth(other))) {
            (self.model, self.focus, self.met) = (best.model, best.focus, best.met);
            self.trail.extend(best.trail);
        }
    }

    /// Now and then a step is taken twice, which should be the same as once.
    fn add(&mut self, line: String) -> Option<()> {
        self.add_once(&line)?;
        if line.starts_with("write") && self.rng.f32() < TWICE {
            self.push_if(Action::new(&line), |_| true);
        }
        Some(())
    }

    fn add_once(&mut self, line: &str) -> Option<()> {
        let (action, may_be_refused) = (Action::new(line), self.rng.f32() < REFUSED);
        (may_be_refused || !self.model.is_idle(&action)).then_some(())?;
        self.push_if(action, |is_accepted| is_accepted || may_be_refused)
    }

    /// `wanted` is told whether the kernel should accept the action.
    fn push_if(&mut self, action: Action, wanted: impl FnOnce(bool) -> bool) -> Option<()> {
        let luck = self.rng.f32();
        let is_taken = |is_accepted: bool, model: &Model, index: usize| {
            let is_avoided = self.steering.odds.get(&model.sequence.trigger(index)).is_some_and(|odds| luck < *odds);
            let footprint = (wanted(is_accepted) && !is_avoided).then(|| Footprint::new(model, is_accepted));
            self.met.extend(footprint.iter().flat_map(|it| it.situations(model, &self.trail)));
            footprint.map(|footprint| self.trail.push(footprint)).is_some()
        };
        self.model.push_if(action, is_taken).then_some(())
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
        match files::facts(file).values.get(USUAL).filter(|_| !DRIVEN.contains(&file) && self.rng.f32() >= UNUSUAL) {
            Some(usual) => self.value_in(usual),
            None => self.unusual_value(file),
        }
    }

    fn unusual_value(&mut self, file: &str) -> Option<&'static str> {
        let rows = files::facts(file).values.iter().filter(|(name, _)| *name != USUAL);
        let (_, row) = self.rng.choice(rows.collect::<Vec<_>>())?;
        self.value_in(row)
    }

    fn value_in(&mut self, row: &'static [String]) -> Option<&'static str> {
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
