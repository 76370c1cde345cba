//! The table that gives each form of each verb a sentence and a C expression.
//!
//! A record of `verbs/*.verbs` is a pattern, then a sentence and a C expression, each on a line that begins with a
//! tab. The C line is left out where there is none. The first pattern that fits a step counts.
//!
//! | In a pattern | Fits |
//! |---|---|
//! | `TEXT`, `BYTES` | A word without, and with or without, a NUL |
//! | `PATH`, `&FD` | A word that does not, and does, begin with `&` |
//! | `N`, `TASK`, `SIGNAL` | A number, the id of a task, a signal's name |
//! | `NEW`, `WORKER` | The name of a worker that the step makes, or that exists |
//! | `FD`, `MAP`, `HELD`, `COUNTER`, `KEPT` | The name of something of that kind that a task keeps, or of any kind |
//! | `a\|b`, `a=X\|b=Y` | One of these words. In C it is a string, or the constant after `=` |
//! | `prefix*` | A word that begins so |
//! | Any of these with `...` | All the remaining words |
//!
//! `{1}` stands for the first word. In a sentence, `{s}` is an `s` if there are several remaining words.

use std::sync::LazyLock;

use peakrig_language::script::Step;

use crate::word;

const TABLES: &[&str] = &[
    include_str!("../verbs/files.verbs"),
    include_str!("../verbs/tasks.verbs"),
    include_str!("../verbs/mounts.verbs"),
    include_str!("../verbs/memory.verbs"),
    include_str!("../verbs/cpu.verbs"),
    include_str!("../verbs/disk.verbs"),
    include_str!("../verbs/drivers.verbs"),
];

pub struct Form {
    pub verb: &'static str,
    /// Without the `...` of the last.
    pub slots: Vec<&'static str>,
    repeats: bool,
    pub sentence: &'static str,
    pub c: Option<&'static str>,
}

pub static FORMS: LazyLock<Vec<Form>> = LazyLock::new(|| {
    let mut lines = TABLES.iter().flat_map(|table| table.lines()).filter(|line| !line.is_empty()).peekable();
    let mut forms = Vec::new();
    while let Some(pattern) = lines.next() {
        let mut indented = || lines.next_if(|line| line.starts_with('\t')).map(str::trim);
        let mut words = pattern.trim_end_matches("...").split(' ');
        forms.push(Form {
            verb: words.next().unwrap_or_default(),
            slots: words.collect(),
            repeats: pattern.ends_with("..."),
            sentence: indented().expect("a sentence follows each pattern"),
            c: indented(),
        });
    }
    forms
});

/// The alternative of a slot such as `a=X|b=Y` that a word picks, and what follows its `=`.
pub fn choice(slot: &'static str, word: &str) -> Option<(&'static str, Option<&'static str>)> {
    let alternatives = slot.split('|').map(|one| one.split_once('=').map_or((one, None), |(name, c)| (name, Some(c))));
    alternatives.into_iter().find(|(name, _)| *name == word)
}

fn fits(slot: &'static str, word: &str) -> bool {
    match slot {
        "TEXT" => !word::has_nul(word),
        "PATH" => !word.starts_with('&'),
        "&FD" => word.starts_with('&'),
        _ if slot.bytes().all(|byte| byte.is_ascii_uppercase()) => true,
        _ => match slot.strip_suffix('*') {
            Some(prefix) if !prefix.is_empty() => word.starts_with(prefix),
            _ => choice(slot, word.trim_matches('"')).is_some(),
        },
    }
}

impl Form {
    pub fn of(step: &Step) -> Option<&'static Form> {
        FORMS.iter().find(|form| form.verb == step.verb && form.fits(&step.words))
    }

    fn fits(&self, words: &[String]) -> bool {
        let counts = if self.repeats { words.len() + 1 >= self.slots.len() } else { words.len() == self.slots.len() };
        let each = |(index, slot): (usize, &&'static str)| self.words(index, words).iter().all(|word| fits(slot, word));
        counts && self.slots.iter().enumerate().all(each)
    }

    /// The words that fill a slot.
    pub fn words<'a>(&self, slot: usize, words: &'a [String]) -> &'a [String] {
        if self.repeats && slot + 1 == self.slots.len() { &words[slot..] } else { &words[slot..=slot] }
    }
}

/// Replaces `{1}` by `texts[0]`, and so on. What is put in is not looked at again.
pub fn fill_in(template: &str, texts: &[String]) -> String {
    let mut parts = template.split('{');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (number, rest) = part.split_once('}').expect("a template closes its braces");
        filled += &texts[number.parse::<usize>().expect("a template's braces hold a number") - 1];
        filled += rest;
    }
    filled
}
