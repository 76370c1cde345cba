//! From files of checks to [`Check`]s.

use std::collections::BTreeSet;

use super::expand::expand;
use super::words::{split, variables_in};
use super::{Check, Expectation, HOST_VARIABLES, Need, Role, Step, Variables, evaluate, fill, verbs};
use crate::{CONTROLLERS, Error, unknown};

/// In all the files together, as is the next. One row of a table can make many steps.
const MOST_STEPS: usize = 100_000;
/// Of the steps, and of what each check takes over from the top of its file.
const MOST_BYTES: usize = 16 << 20;

/// Parses files, each given as its name and its text.
pub fn parse(files: &[(&str, &str)]) -> Result<Vec<Check>, Error> {
    parse_with_guest(files).map(|(checks, _)| checks)
}

/// The most that the `guest` lines ask for, or 0.
#[derive(Clone, Copy, Default)]
pub struct GuestLines {
    pub cpus: u8,
    pub numa: u8,
}

impl GuestLines {
    fn add(&mut self, words: &[&str]) -> Result<(), String> {
        let usage = "write `guest cpus=N`, with N from 1 to 128, or `guest numa=N`, with N from 1 to 16";
        for word in words.iter().chain(words.is_empty().then_some(&"")) {
            let (least, count, most) = match word.split_once('=') {
                Some(("cpus", count)) => (&mut self.cpus, count, 128),
                Some(("numa", count)) => (&mut self.numa, count, 16),
                _ => return Err(usage.to_owned()),
            };
            *least = count.parse::<u8>().ok().filter(|count| (1..=most).contains(count)).ok_or(usage)?.max(*least);
        }
        Ok(())
    }
}

pub fn parse_with_guest(files: &[(&str, &str)]) -> Result<(Vec<Check>, GuestLines), Error> {
    let (mut checks, mut totals) = (Vec::new(), Totals::default());
    for (name, text) in files {
        let at = |(line, mistake): (usize, String)| Error(format!("{name}:{line}: {mistake}"));
        let mut file = FileParser { totals, ..FileParser::default() };
        let mut starts = Vec::new();
        for (number, line) in expand(text).map_err(at)? {
            file.add(&line).map_err(|mistake| at((number, mistake)))?;
            starts.resize(file.checks.len(), number);
        }
        for (check, start) in file.checks.iter().zip(starts) {
            if !check.steps.iter().any(|step| matches!(step.role, Role::Judged | Role::Observed)) {
                let advice = "end a step with `=> EXPECTATION` or `=> ?`";
                return Err(at((start, format!("{} neither judges nor observes anything; {advice}", check.id))));
            }
        }
        checks.extend(file.checks);
        totals = file.totals;
    }
    Ok((checks, totals.guest))
}

/// What one file hands on to the next.
#[derive(Default)]
struct Totals {
    ids: BTreeSet<String>,
    guest: GuestLines,
    steps: usize,
    bytes: usize,
}

impl Totals {
    fn add(&mut self, steps: usize, bytes: usize) -> Result<(), String> {
        self.steps += steps;
        self.bytes += bytes;
        if self.steps > MOST_STEPS || self.bytes > MOST_BYTES {
            return Err(format!("a family may have at most {MOST_STEPS} steps, of {} MiB in all", MOST_BYTES >> 20));
        }
        Ok(())
    }
}

#[derive(Default)]
struct FileParser {
    checks: Vec<Check>,
    totals: Totals,
    /// What each new check starts from.
    template: Check,
    comment: Vec<String>,
    /// The words after `table`, while its rows last.
    table: Vec<String>,
    /// A stand-in value for each variable that is set so far.
    known: Variables,
    workers: BTreeSet<String>,
}

impl FileParser {
    fn add(&mut self, line: &str) -> Result<(), String> {
        let prose = |text: &str| text.trim().replace('\t', " ");
        if let Some(comment) = line.strip_prefix('#') {
            self.comment.push(prose(comment));
            return Ok(());
        }
        let comment = std::mem::take(&mut self.comment).join(" ");
        if let Some(("section", title)) = line.split_once([' ', '\t']) {
            self.template.section = prose(title);
            return Ok(());
        }
        let words = split(line)?;
        if !matches!(words[..], [] | ["|", ..]) {
            self.table.clear();
        }
        let current = self.checks.last_mut().unwrap_or(&mut self.template);
        match words[..] {
            [] => {}
            ["check", id] => self.begin(id, comment)?,
            ["check", ..] => return Err("write `check ID`, where the id is lower-case words with hyphens".to_owned()),
            ["section"] => return Err("write `section TITLE`".to_owned()),
            ["controllers", ref names @ ..] => {
                if let Some(name) = names.iter().find(|name| !CONTROLLERS.contains(name)) {
                    return Err(unknown("controller", name, CONTROLLERS.iter().copied()));
                }
                current.controllers.extend(names.iter().map(|name| (*name).to_owned()));
            }
            ["needs", ref needs @ ..] => {
                current.needs.extend(needs.iter().map(|word| need(word)).collect::<Result<Vec<_>, _>>()?);
            }
            ["guest", ref rest @ ..] => self.totals.guest.add(rest)?,
            ["table", ref rest @ ..] => self.table = rest.iter().map(|word| (*word).to_owned()).collect(),
            ["|", ref row @ ..] => self.add_row(row)?,
            _ => self.add_step(&words)?,
        }
        Ok(())
    }

    fn begin(&mut self, id: &str, promise: String) -> Result<(), String> {
        let fits = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-._".contains(&byte);
        if !id.bytes().all(fits) || matches!(id, "verdict" | "reasons") {
            return Err(format!("{id} cannot be an id: use lower-case words with hyphens"));
        }
        if promise.is_empty() || self.template.section.is_empty() {
            return Err(format!("{id} needs a `section`, and a comment just above it that says what is promised"));
        }
        if !self.totals.ids.insert(id.to_owned()) {
            return Err(format!("there are two checks {id}; give this one another id"));
        }
        let Check { section, controllers, needs, .. } = &self.template;
        self.totals.add(0, section.len() + size_of_val(&controllers[..]) + size_of_val(&needs[..]))?;
        self.known.clear();
        self.workers.clear();
        self.checks.push(Check { id: id.to_owned(), promise, ..self.template.clone() });
        Ok(())
    }

    fn add_row(&mut self, row: &[&str]) -> Result<(), String> {
        let table = self.table.clone();
        let table: Vec<&str> = table.iter().map(String::as_str).collect();
        let (file, keys, reset) = match table[..] {
            [file, ref keys @ .., "from", reset] => (file, keys, Some(reset)),
            [file, ref keys @ ..] => (file, keys, None),
            [] => return Err("this row follows no `table FILE`".to_owned()),
        };
        let arrow = row.iter().position(|word| *word == "=>").ok_or("a row needs `=>`")?;
        for value in &row[..arrow] {
            if let Some(reset) = reset {
                self.add_step(&["write", file, reset])?;
            }
            self.add_step(&[&["set", file, value], keys, &row[arrow..]].concat())?;
        }
        Ok(())
    }

    fn add_step(&mut self, words: &[&str]) -> Result<(), String> {
        self.totals.add(1, words.iter().map(|word| word.len() + 1).sum())?;
        let step = step(words)?;
        let Some(check) = self.checks.last_mut() else {
            verbs::validate(&step, &self.known, &self.workers)?;
            return Err("a step must follow a `check ID`".to_owned());
        };
        if let Some(name) = step.worker.as_ref().filter(|name| !self.workers.contains(*name)) {
            return Err(unknown("worker", name, self.workers.iter().map(String::as_str)));
        }
        // Distinct stand-ins keep a difference of two variables from being a divisor of zero.
        let stand_in = |known: &Variables| (known.len() + 2).pow(3).to_string();
        for name in words.iter().flat_map(|word| variables_in(word)) {
            if HOST_VARIABLES.contains(&name) && check.host_variables.insert(name.to_owned()) {
                self.known.insert(name.to_owned(), stand_in(&self.known));
            }
            if !self.known.contains_key(name) {
                let known = self.known.keys().map(String::as_str).chain(HOST_VARIABLES.iter().copied());
                return Err(format!("{} (`as NAME` on an earlier step sets one)", unknown("variable", name, known)));
            }
        }
        step.words.iter().try_for_each(|word| fill(word, &self.known).map(drop))?;
        verbs::validate(&step, &self.known, &self.workers)?;
        step.expectation.iter().chain(&step.unless).try_for_each(|expected| expected.rehearse(&self.known))?;
        for name in step.name.as_deref().into_iter().chain(step.newborn()) {
            if HOST_VARIABLES.contains(&name) {
                return Err(format!("${name} is the host's, so choose another name"));
            }
            self.known.insert(name.to_owned(), stand_in(&self.known));
        }
        if let Some(name) = step.newborn() {
            if step.start {
                return Err("a worker cannot be made with `start`".to_owned());
            }
            self.workers.insert(name.to_owned());
        }
        check.steps.push(step);
        Ok(())
    }
}

fn need(word: &str) -> Result<Need, String> {
    Ok(match (word, word.strip_prefix("memory=")) {
        ("throwaway", _) => Need::Throwaway,
        ("disk", _) => Need::Disk,
        ("swap", _) => Need::Swap,
        ("root", _) => Need::Root,
        ("users", _) => Need::Users,
        (_, Some(bytes)) => {
            Need::Memory(evaluate(bytes, &Variables::new())?.try_into().or(Err("that amount is out of range"))?)
        }
        _ => return Err(unknown("need", word, ["throwaway", "disk", "swap", "root", "users", "memory=BYTES"])),
    })
}

/// The words before and after the first `mark`.
fn around<'a>(words: &'a [&'a str], mark: &str) -> (&'a [&'a str], Option<&'a [&'a str]>) {
    words.iter().position(|word| *word == mark).map_or((words, None), |at| (&words[..at], Some(&words[at + 1..])))
}

fn step(words: &[&str]) -> Result<Step, String> {
    let (mut action, outcome) = around(words, "=>");
    let mut take =
        |among: &[&str]| action.first().is_some_and(|word| among.contains(word)).then(|| action.split_off_first());
    let prefix = take(&["require", "given", "maybe", "undo"]).flatten().copied();
    let until = take(&["until"]).is_some();
    let start = take(&["start"]).is_some();
    let (action, name) = match action {
        [action @ .., "as", name] => (action, Some((*name).to_owned())),
        _ => (action, None),
    };
    let worker = action.first().and_then(|word| word.strip_suffix(':'));
    let [verb, arguments @ ..] = &action[usize::from(worker.is_some())..] else {
        return Err("a step needs a verb".to_owned());
    };
    let (expected, unless) = around(outcome.unwrap_or_default(), "unless");
    let (role, expected) = match (prefix, outcome.is_some(), expected) {
        (None, false, _) => (Role::SetUp, None),
        (Some("maybe"), false, _) => (Role::Maybe, None),
        (Some("undo"), false, _) if worker.is_none() => (Role::Undo, None),
        (None, true, ["?"]) => (Role::Observed, None),
        (None, true, ["?", sides @ ..]) => (Role::Observed, Some(sides)),
        (None, true, _) => (Role::Judged, Some(expected)),
        (Some("require"), true, _) => (Role::Require, Some(expected)),
        (Some("given"), true, _) => (Role::Given, Some(expected)),
        _ => return Err("`require` and `given` need `=>`, `maybe` and `undo` take none, and `undo` no worker".into()),
    };
    if (until && expected.is_none()) || (unless.is_some() && !until) || (start && worker.is_none()) {
        return Err("`until` needs an expectation, `unless` needs `until`, and `start` needs a worker".to_owned());
    }
    Ok(Step {
        text: action.join(" "),
        role,
        until,
        start,
        worker: worker.map(str::to_owned),
        verb: (*verb).to_owned(),
        words: arguments.iter().map(|word| (*word).to_owned()).collect(),
        name,
        expectation: expected.map(Expectation::parse).transpose()?,
        unless: unless.map(Expectation::parse).transpose()?,
    })
}
