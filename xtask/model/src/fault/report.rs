//! Gathers a log's lines into reports: which openings belong together, and where a report ends.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use regex::Regex;

use super::opening::{self, LineRole, Opening};
use super::{Fault, Kind, pattern, place};

pub const MOST_FAULTS: usize = 64;
pub(super) const LONGEST_TRACE: usize = 16 << 10;
/// The kernel's own limit on a record.
const LONGEST_LINE: usize = 1024;
/// Few reports mark their end, and other CPUs write in between. So a report ends after this many
/// lines in a row that do not look like part of one. Most of its free text comes before its stack.
const PROSE_BEFORE_STACK: usize = 24;
const PROSE_AFTER_STACK: usize = 4;

/// Frames, registers, and the headings and dumps that go with them.
static BODY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(\s|(R[A-Z0-9]{2}|[CD]R\d|[CFG]S|PKRU|Code|CPU|Tainted|Hardware name|Workqueue|pstate|rcu|task):",
        r"|(pc|lr|sp|x\d+) ?: |Call [tT]race:|Modules linked in:|-> #\d|Kernel Offset:|(hard|soft)irqs last ",
        r"|(Redzone|Object|Padding|FIX) |(Allocated|Freed) (by|in) |The buggy address |Memory state around ",
        r"|Showing all locks held|\d+ locks? held by |INFO: task .* blocked on ",
        r"|stack backtrace:|\S+ \(.*\)\{|kmemleak:  )",
    ))
});
/// Panics that only end the report before them.
static SEQUEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"Fatal exception|panic_on_\w+ set|\.fault=panic|hung_task: |softlockup: |Hard LOCKUP|RCU Stall",
        r"|scheduling while atomic|kernel stack overflow|Machine halted|Fatal (local )?machine check",
        r"|Asynchronous SError|bad mode|Unhandled exception|workqueue: .*stall",
    ))
});

struct FaultReport {
    kind: Kind,
    /// Each part, with the index of its line.
    parts: Vec<(LineRole, usize)>,
    lines: Vec<String>,
    size: usize,
    /// The last lines, which are the report's only if more of it follows.
    prose: Vec<String>,
    has_stack: bool,
    is_open: bool,
}

#[derive(Default)]
pub(super) struct Reports(Vec<FaultReport>);

impl Reports {
    /// Breaks when there is no room for another report.
    pub fn read(&mut self, message: &str) -> ControlFlow<()> {
        let message = message[..message.floor_char_boundary(LONGEST_LINE)].trim_end();
        match (opening::of(message), self.0.last_mut()) {
            (Some(Opening::Fault(kind, part)), Some(last)) if last.goes_on_with(kind, part, message) => {
                last.add_part(kind, part, message);
            }
            (Some(Opening::Fault(kind, part)), _) => {
                if self.0.len() == MOST_FAULTS {
                    // A fault that is known and keeps coming must not hide another.
                    let mut seen = BTreeSet::new();
                    self.0.retain(|report| seen.insert(report.fault().identity()));
                }
                if self.0.len() == MOST_FAULTS {
                    return ControlFlow::Break(());
                }
                self.0.push(FaultReport::new(kind, part, message));
            }
            (Some(Opening::Routine), Some(last)) => last.close(),
            (None, Some(last)) if last.is_open => last.add_line(message),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    pub fn into_faults(self) -> Vec<Fault> {
        let mut faults: Vec<Fault> = self.0.iter().map(FaultReport::fault).collect();
        // kmemleak's count of new leaks adds nothing to the leaks themselves.
        if faults.iter().any(|fault| fault.kind == Kind::MemoryLeak && fault.place.is_some()) {
            faults.retain(|fault| fault.kind != Kind::MemoryLeak || !fault.trace.contains(" new suspected memory "));
        }
        faults
    }
}

impl FaultReport {
    fn new(kind: Kind, part: LineRole, message: &str) -> FaultReport {
        let (parts, lines, prose) = Default::default();
        let mut report = FaultReport { kind, parts, lines, size: 0, prose, has_stack: false, is_open: true };
        report.add_part(kind, part, message);
        report
    }

    fn line_of(&self, wanted: LineRole) -> Option<usize> {
        self.parts.iter().find(|(part, _)| *part == wanted).map(|(_, index)| *index)
    }

    fn goes_on_with(&self, kind: Kind, part: LineRole, message: &str) -> bool {
        let has = |part| self.line_of(part).is_some();
        if has(part) || has(LineRole::Halt) {
            return false;
        }
        let is_unfinished = self.is_open && !self.has_stack && !has(LineRole::Head) && !has(LineRole::Death);
        match part {
            LineRole::Halt => SEQUEL.is_match(message) || has(LineRole::Death) && message.contains("Attempted to kill"),
            LineRole::Cut => is_unfinished && !has(LineRole::Site),
            // It is the message of a `WARN()`, which old kernels print after the site.
            LineRole::Cause if has(LineRole::Site) && !matches!(kind, Kind::ListCorruption | Kind::Refcount) => false,
            LineRole::Cause => is_unfinished && self.prose.is_empty() && self.lines.len() == self.parts.len(),
            LineRole::Site | LineRole::Death => is_unfinished,
            LineRole::Head | LineRole::Whole => false,
        }
    }

    fn add_part(&mut self, kind: Kind, part: LineRole, message: &str) {
        if self.parts.iter().all(|(earlier, _)| *earlier < part) {
            self.kind = kind;
        }
        self.keep_prose();
        self.parts.push((part, self.lines.len()));
        self.keep(message.to_owned());
        self.is_open = part != LineRole::Whole;
    }

    fn add_line(&mut self, message: &str) {
        self.has_stack |= place::starts_stack(message);
        let is_ruled = matches!(self.kind, Kind::Kasan | Kind::Kmsan | Kind::Kcsan | Kind::Kfence | Kind::Ubsan);
        let is_last = message.starts_with("---[ end ") || is_ruled && message.starts_with("========");
        if is_last || BODY.is_match(message) {
            self.keep_prose();
            self.keep(message.to_owned());
            self.is_open = !is_last;
        } else if self.prose.len() < if self.has_stack && !is_ruled { PROSE_AFTER_STACK } else { PROSE_BEFORE_STACK } {
            self.prose.push(message.to_owned());
        } else {
            self.close();
        }
    }

    fn close(&mut self) {
        self.prose.clear();
        self.is_open = false;
    }

    fn keep_prose(&mut self) {
        for line in std::mem::take(&mut self.prose) {
            self.keep(line);
        }
    }

    fn keep(&mut self, line: String) {
        self.size = self.size.saturating_add(line.len() + 1);
        if self.size <= LONGEST_TRACE {
            self.lines.push(line);
        }
    }

    fn fault(&self) -> Fault {
        let site = self.line_of(LineRole::Site).and_then(|index| self.lines.get(index));
        let is_only_cut = self.parts.iter().all(|(part, _)| *part == LineRole::Cut);
        let place = if is_only_cut { None } else { place::of(self.kind, site.map(String::as_str), &self.lines) };
        // A `WARN()` prints its message between `cut here` and its site.
        let between =
            self.line_of(LineRole::Cut).zip(self.line_of(LineRole::Site)).filter(|(cut, site)| cut + 1 < *site);
        let message = between.and_then(|(cut, _)| self.lines.get(cut + 1));
        let site = site.filter(|_| self.kind == Kind::Warning);
        let detail = site.and_then(|site| place::detail(site, message));
        let bare_line = site.filter(|_| detail.is_none()).and_then(|site| place::line_number(site));
        let place = place.map(|place| detail.iter().fold(place, |place, detail| format!("{place}: {detail}")));
        Fault { bare_line, ..Fault::new(self.kind, place, self.lines.join("\n") + "\n") }
    }
}
