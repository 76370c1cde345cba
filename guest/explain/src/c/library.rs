//! The helpers in `c/*.c`, and the choice of those that a program needs.
//!
//! An item of a file begins at a line that is not indented and follows an empty one. It is taken if a name that it
//! defines is used, so a helper's local variables must not have the name of another helper. Lines between
//! `#ifdef NAME` and `#else` or `#endif` are kept if the program uses the helper `NAME`. These do not nest.

use std::collections::BTreeSet;
use std::sync::LazyLock;

/// An item may use those before it.
const FILES: &[&str] = &[
    include_str!("../../c/steps.c"),
    include_str!("../../c/files.c"),
    include_str!("../../c/host.c"),
    include_str!("../../c/tasks.c"),
    include_str!("../../c/mounts.c"),
    include_str!("../../c/memory.c"),
    include_str!("../../c/disk.c"),
    include_str!("../../c/cpu.c"),
    include_str!("../../c/drivers.c"),
];

/// Each line has, in a comment, the names that call for its header.
const HEADERS: &str = include_str!("../../c/headers.c");

struct Item {
    text: &'static str,
    defines: Vec<&'static str>,
}

static ITEMS: LazyLock<Vec<Item>> = LazyLock::new(|| {
    let mut items = Vec::new();
    for file in FILES {
        let breaks = file.match_indices("\n\n").map(|(at, _)| at + 2).filter(|at| !file[*at..].starts_with('\t'));
        let mut start = 0;
        for end in breaks.chain([file.len()]) {
            let text = file[start..end].trim_end();
            items.push(Item { text, defines: text.lines().flat_map(defined).collect() });
            start = end;
        }
    }
    items
});

/// The names that a line defines at the top level.
fn defined(line: &str) -> Vec<&str> {
    let last = |text| identifiers(text).pop();
    if line.starts_with("enum {") {
        identifiers(line)[1..].to_vec()
    } else if line.starts_with("#define ") || line.starts_with("struct ") {
        vec![identifiers(line)[1]]
    } else if let Some(declaration) = line.strip_prefix("static ") {
        let declaration = declaration.split_once("))) ").map_or(declaration, |(_attribute, rest)| rest);
        match declaration.split_once('(') {
            Some((head, rest)) if rest.starts_with('*') && head.ends_with(' ') => vec![identifiers(rest)[0]],
            Some((head, _)) if !head.contains('[') => last(head).into_iter().collect(),
            _ => declaration.split(',').filter_map(|one| last(one.split(['[', '=']).next()?)).collect(),
        }
    } else {
        Vec::new()
    }
}

/// The identifiers outside comments and literals, but for the names of members.
pub fn identifiers(code: &str) -> Vec<&str> {
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(first) = code[at..].chars().next() {
        let rest = &code[at..];
        at += match first {
            '/' if rest.starts_with("/*") => rest.find("*/").map_or(rest.len(), |end| end + 2),
            '"' | '\'' => {
                let mut escaped = true;
                let closes = |letter: char| {
                    let closes = letter == first && !escaped;
                    escaped = letter == '\\' && !escaped;
                    closes
                };
                rest.find(closes).map_or(rest.len(), |end| end + 1)
            }
            _ if is_word(first) => {
                let word = &rest[..rest.find(|letter| !is_word(letter)).unwrap_or(rest.len())];
                if !first.is_ascii_digit() && !code[..at].ends_with('.') && !code[..at].ends_with("->") {
                    found.push(word);
                }
                word.len()
            }
            _ => first.len_utf8(),
        };
    }
    found
}

pub fn names() -> impl Iterator<Item = &'static str> {
    ITEMS.iter().flat_map(|item| item.defines.iter().copied())
}

impl Item {
    fn is_among(&self, names: &BTreeSet<&str>) -> bool {
        self.defines.iter().any(|name| names.contains(name))
    }

    /// The runs of lines that a program with these names gets.
    fn pieces(&self, names: &BTreeSet<&str>) -> Vec<&'static str> {
        let (mut pieces, mut keeps, mut start, mut at) = (Vec::new(), true, 0, 0);
        for line in self.text.split_inclusive('\n').chain(["#endif"]) {
            let next = match line.trim_end() {
                "#else" => Some(!keeps),
                "#endif" => Some(true),
                other => other.strip_prefix("#ifdef ").map(|name| names.contains(name)),
            };
            if let Some(next) = next {
                pieces.extend(self.text.get(start..at).filter(|_| keeps));
                (keeps, start) = (next, at + line.len());
            }
            at += line.len();
        }
        pieces
    }
}

/// Every name that this code uses, itself or through helpers.
pub fn names_used_by(code: &str) -> BTreeSet<&str> {
    let closure = |conditions: &BTreeSet<&str>| {
        let mut names: BTreeSet<&str> = identifiers(code).into_iter().collect();
        for item in ITEMS.iter().rev() {
            if item.is_among(&names) {
                names.extend(item.pieces(conditions).into_iter().flat_map(identifiers));
            }
        }
        names
    };
    closure(&closure(&BTreeSet::new()))
}

pub fn helpers(names: &BTreeSet<&str>) -> Vec<String> {
    ITEMS.iter().filter(|item| item.is_among(names)).map(|item| item.pieces(names).concat()).collect()
}

pub fn includes(names: &BTreeSet<&str>) -> Vec<&'static str> {
    let lines = HEADERS.lines().filter_map(|line| line.split_once(" /* "));
    lines.filter(|(_, causes)| causes.split(' ').any(|name| names.contains(name))).map(|(include, _)| include).collect()
}

#[cfg(test)]
mod tests {
    use super::{ITEMS, identifiers};

    #[test]
    fn each_helper_has_a_name_of_its_own_and_uses_only_earlier_ones() {
        for (index, item) in ITEMS.iter().enumerate() {
            assert!(!item.defines.is_empty(), "{}", item.text);
            let code: Vec<&str> = item.text.lines().filter(|line| !line.starts_with("#ifdef")).collect();
            let code = code.join("\n");
            let uses = identifiers(&code);
            for name in ITEMS[index + 1..].iter().flat_map(|later| &later.defines) {
                assert!(!uses.contains(name), "{name} comes after\n{}", item.text);
            }
        }
    }
}
