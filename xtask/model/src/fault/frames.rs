//! Puts files and lines into a trace, in the form that syzbot's reports have.

use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fault, pattern, place};

/// A place in the kernel's code as a trace prints it: `symbol+0x1a4/0x2b0 [module]`. Address randomisation
/// does not change it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeAddress {
    pub symbol: String,
    /// Of the instruction that was running. For a return address, that is the call before it.
    pub offset: u64,
    /// The distance to the next symbol.
    pub size: u64,
    pub module: Option<String>,
}

/// A line of the kernel's source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Frame {
    pub function: String,
    /// From the top of the kernel's tree.
    pub file: String,
    pub line: u32,
    /// Whether the compiler put the function into the next frame's.
    pub inlined: bool,
}

/// Where a fault happened in the source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SourceTrace {
    /// The line to look at first; null if the signature names no function.
    pub at: Option<Frame>,
    /// The stack that the fault happened on, from the inside out.
    pub frames: Vec<Frame>,
}

impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}:{}", self.function, self.file, self.line)
    }
}

/// Each line's address, if it needs decoding, and where in the line that is written.
fn addresses(lines: &[String]) -> impl Iterator<Item = Option<(CodeAddress, Range<usize>)>> {
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u)([\w.]+)\+0x([0-9a-f]+)/0x([0-9a-f]+)(?: \[([\w-]+)(?: [0-9a-f]{40})?\])?"));
    // arm64 repeats its program counter as the first frame.
    let counters = lines.iter().filter(|line| line.starts_with("RIP: ") || line.starts_with("pc : "));
    let counters: Vec<&str> = counters.filter_map(|line| Some(ADDRESS.find(line)?.as_str())).collect();
    lines.iter().map(move |line| {
        // A warning's first line has its file and line already.
        let found = ADDRESS.captures(line).filter(|_| !line.starts_with("WARNING: "))?;
        let number = |group: usize| u64::from_str_radix(&found[group], 16).ok();
        let is_exact = counters.contains(&&found[0]) || line.ends_with("(P)");
        let address = CodeAddress {
            symbol: found[1].to_owned(),
            offset: number(2)?.saturating_sub(u64::from(!is_exact)),
            size: number(3)?,
            module: found.get(4).map(|name| name.as_str().to_owned()),
        };
        Some((address, found.get(0)?.range()))
    })
}

impl Fault {
    fn lines(&self) -> Vec<String> {
        self.trace.lines().map(str::to_owned).collect()
    }

    pub fn code_addresses(&self) -> Vec<CodeAddress> {
        addresses(&self.lines()).flatten().map(|(address, _)| address).collect()
    }

    /// `lookup` gives an address's frames, from the inside out. The signature stays as it is.
    pub fn decode(&mut self, lookup: impl Fn(&CodeAddress) -> Vec<Frame>) {
        let (lines, mut text, mut source) = (self.lines(), String::new(), SourceTrace::default());
        let (stack, mut counter) = (place::stack(&lines), None);
        let is_named = |function| self.place.iter().flat_map(|it| it.split([' ', ':'])).any(|word| word == function);
        for (line, found) in lines.iter().zip(addresses(&lines)) {
            let Some((address, span)) = found else {
                text += &format!("{line}\n");
                continue;
            };
            let (frames, before) = (lookup(&address), &line[..span.start]);
            let is_guess = before.ends_with("? ");
            for frame in frames.iter().filter(|frame| frame.inlined && !is_guess) {
                text += &format!("{before}{frame} [inline]\n");
            }
            let position = frames.last().map(|frame| format!(" {}:{}", frame.file, frame.line)).unwrap_or_default();
            text += &format!("{}{position}{}\n", &line[..span.end], &line[span.end..]);
            if source.at.is_none() && !is_guess && place::function(line).is_some_and(is_named) {
                // What a header inlines, such as an atomic operation, only does as it is told.
                let is_own = |frame: &&Frame| !frame.file.split('/').any(|part| part == "include");
                source.at = frames.iter().find(is_own).or(frames.last()).cloned();
            }
            // The program counter is printed again as a frame, or after the stack.
            if stack.iter().any(|member| std::ptr::eq(*member, line)) && counter.as_ref() != Some(&address) {
                source.frames.extend(frames);
                counter = counter.or(Some(address).filter(|_| !before.trim().is_empty()));
            }
        }
        self.trace = text;
        self.source = (source != SourceTrace::default()).then_some(source);
    }
}
