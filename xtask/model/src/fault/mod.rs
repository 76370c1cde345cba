//! Finds the reports that a kernel makes about itself in its log, and names each by kind and place.

pub mod frames;
mod kind;
pub mod known;
mod opening;
mod place;
mod report;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use peakrig_base::text::head;
use regex::Regex;
use serde::{Deserialize, Serialize};

use frames::SourceTrace;
pub use kind::Kind;
pub use report::MOST_FAULTS;
use report::Reports;

/// One report of the kernel's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: Kind,
    /// A file, a function or the locks involved, and a warning's message, with nothing that differs from run to run.
    pub place: Option<String>,
    /// The report's own lines, cut short if there are very many.
    pub trace: String,
    /// The line number of a warning that has neither a message nor a condition to tell it from its neighbours.
    #[serde(default)]
    pub bare_line: Option<u32>,
    /// What [`Self::decode`] found.
    #[serde(default)]
    pub source: Option<SourceTrace>,
    /// Why it was not decoded, and how to change that.
    #[serde(default)]
    pub no_symbols: Option<String>,
}

/// How much of a trace is shown. A KASAN report has three stacks.
pub const SHOWN_LINES: usize = 160;

impl Fault {
    pub fn new(kind: Kind, place: Option<String>, trace: String) -> Fault {
        Fault { kind, place, trace, bare_line: None, source: None, no_symbols: None }
    }

    /// What tells it from every other fault of one kernel: the signature, which for a bare warning gets the line
    /// number, as in `warning in mm/a.c:10 foo`.
    pub fn identity(&self) -> String {
        let (Some(line), Some(place)) = (self.bare_line, &self.place) else { return self.signature() };
        let (file, function) = place.split_at(place.find(' ').unwrap_or(place.len()));
        format!("{} in {file}:{line}{function}", self.kind)
    }

    /// Every text of it that comes from the guest.
    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let frames = self.source.iter_mut().flat_map(|source| source.at.iter_mut().chain(&mut source.frames));
        let names = frames.flat_map(|frame| [&mut frame.function, &mut frame.file]);
        self.place.iter_mut().chain([&mut self.trace]).chain(names)
    }

    /// One line that is equal for the same fault on another night, such as `warning in mm/a.c foo`.
    pub fn signature(&self) -> String {
        match &self.place {
            Some(place) => format!("{} in {place}", self.kind),
            None => self.kind.to_string(),
        }
    }

    /// Whether the report is that of a dying kernel.
    pub fn is_fatal(&self) -> bool {
        self.trace.lines().any(is_fatal)
    }
}

/// Each fault's signature and trace, and how to make known those that can be.
pub fn describe(faults: &[Fault]) -> String {
    let one = |fault: &Fault| {
        let at = fault.source.iter().flat_map(|source| &source.at).map(|frame| format!("\nat {frame}"));
        let trace = head(&fault.trace, SHOWN_LINES);
        format!("{}{}\n--- the kernel's trace ---\n{trace}", fault.signature(), String::from_iter(at))
    };
    let no_symbols = faults.iter().find_map(|fault| fault.no_symbols.clone());
    faults.iter().map(one).chain(no_symbols).chain(known::advice(faults)).collect::<Vec<_>>().join("\n\n")
}

/// The first faults among `messages`, in order. Repeats give way when there are too many.
/// A message is one line, with no time stamp or level.
pub fn find(messages: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Fault> {
    let mut reports = Reports::default();
    for message in messages {
        if reports.read(message.as_ref()).is_break() {
            break;
        }
    }
    reports.into_faults()
}

/// A console line without its line ending and whichever it has of level, time stamp and caller's id.
pub fn console_message(line: &str) -> &str {
    // A time stamp may also follow a program's unfinished line.
    static PREFIX: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^(.*?\[ *[0-9]+\.[0-9]{6}\]|<[0-9]{1,3}>)?(\[ *[TC][0-9]+\])?"));
    let line = line.trim_matches(['\r', '\n']);
    let (prefix, message) = line.split_at(PREFIX.find(line).map_or(0, |prefix| prefix.end()));
    message.strip_prefix(' ').filter(|_| prefix.ends_with(']')).unwrap_or(message)
}

/// Whether the kernel is dying: a panic, an oops or a `BUG()`.
pub fn is_fatal(message: &str) -> bool {
    static FATAL: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^({})", opening::FATAL.join("|"))));
    FATAL.is_match(message)
}

/// The gravest fault that `/proc/sys/kernel/tainted` admits. A flag is set only
/// once and has no place, so this serves where the log shows nothing.
pub fn of_taint(flags: u64) -> Option<Fault> {
    // Documentation/admin-guide/tainted-kernels.rst. The other flags tell of modules, firmware or the user.
    const FLAGS: [(u32, char, Kind); 5] = [
        (7, 'D', Kind::Oops),
        (4, 'M', Kind::MachineCheck),
        (5, 'B', Kind::BadPage),
        (14, 'L', Kind::SoftLockup),
        (9, 'W', Kind::Warning),
    ];
    let (_, letter, kind) = FLAGS.into_iter().find(|(bit, ..)| flags & (1 << bit) != 0)?;
    let trace = format!("the kernel set its taint flag {letter}: the flags are {flags}\n");
    Some(Fault::new(kind, None, trace))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are constants")
}
