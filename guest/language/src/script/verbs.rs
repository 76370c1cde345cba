//! The verbs, and the words that each takes. The probe carries them out.

use std::collections::BTreeSet;

use super::words::variables_in;
use super::{Step, Variables, evaluate, fill};
use crate::unknown;

/// One form of a verb. A verb with several forms has a row for each.
pub struct VerbForm {
    pub name: &'static str,
    /// Capitals stand for any word, unless [`check_word`] knows them. `a|b` is one of these words, `[X]` may
    /// be left out, and `X...` may be repeated.
    pub usage: &'static str,
    by: By,
}

/// Who can carry a verb out.
#[derive(Clone, Copy, PartialEq)]
enum By {
    Anyone,
    Worker,
    Probe,
}

const fn anyone(name: &'static str, usage: &'static str) -> VerbForm {
    VerbForm { name, usage, by: By::Anyone }
}

const fn worker(name: &'static str, usage: &'static str) -> VerbForm {
    VerbForm { name, usage, by: By::Worker }
}

const fn probe(name: &'static str, usage: &'static str) -> VerbForm {
    VerbForm { name, usage, by: By::Probe }
}

pub const VERBS: &[VerbForm] = &[
    // Files.
    anyone("mkdir", "PATH..."),
    anyone("rmdir", "PATH..."),
    anyone("rename", "OLD NEW"),
    anyone("link", "OLD NEW"),
    anyone("symlink", "TARGET PATH"),
    anyone("unlink", "PATH"),
    anyone("create", "PATH"),
    anyone("write", "FILE TEXT"),
    anyone("write-padded", "FILE TEXT LENGTH"),
    anyone("read", "FILE [KEY] [SUBKEY]"),
    anyone("set", "FILE TEXT [KEY] [SUBKEY]"),
    anyone("keys", "FILE [KEY]"),
    anyone("count", "FILE"),
    anyone("exists", "PATH"),
    anyone("list", "PATH"),
    anyone("stat", "PATH mode|uid|gid|inode|links"),
    anyone("chown", "PATH UID"),
    anyone("chmod", "PATH MODE"),
    anyone("delegate", "PATH UID"),
    anyone("open", "NAME PATH [r|w|rw|nonblock] [r|w|rw|nonblock]"),
    anyone("close", "NAME"),
    anyone("poll", "&NAME"),
    anyone("watch", "NAME PATH"),
    anyone("noticed", "&NAME"),
    probe("restore", "PATH"),
    anyone("value", "TEXT"),
    anyone("clock", ""),
    anyone("device-number", "MAJOR:MINOR major|minor"),
    // Tasks.
    anyone("spawn", "NAME [new-cgroup-namespace]"),
    anyone("spawn", "NAME in PATH [new-cgroup-namespace]"),
    worker("vfork", "NAME [new-cgroup-namespace]"),
    worker("vfork", "NAME in PATH"),
    worker("thread", "NAME"),
    worker("ping", ""),
    worker("spin", ""),
    worker("rest", ""),
    worker("exit", "[STATUS]"),
    worker("exit-thread", ""),
    worker("become", "UID"),
    worker("act-as", "UID"),
    worker("drop-capabilities", ""),
    worker("exec", ""),
    worker("block-signals", ""),
    worker("unshare", "cgroup|mount|user|pid..."),
    worker("setns", "TASK cgroup|mount|user|pid"),
    anyone("signal", "PID SIGNAL"),
    anyone("state", "PID"),
    anyone("namespace", "TASK"),
    anyone("cgroup", "TASK"),
    anyone("trace", "seize|attach|interrupt|cont|detach PID"),
    probe("fate", "WORKER"),
    probe("reap", "WORKER"),
    probe("finish", "WORKER"),
    probe("finished", "WORKER"),
    probe("has-run", "WORKER"),
    probe("responsive", "WORKER"),
    probe("settle", ""),
    anyone("make-lock", ""),
    worker("hold-lock", ""),
    worker("await-lock", ""),
    // Mounts and devices.
    anyone("options", ""),
    anyone("option", "[OPTION...]"),
    worker("mount", "TYPE PATH [OPTIONS]"),
    worker("umount", "PATH"),
    anyone("magic", "PATH"),
    anyone("handle", "PATH"),
    anyone("xattr", "PATH NAME [VALUE]"),
    anyone("deny-devices", "PATH nothing|read|write|mknod [override|multi]"),
    anyone("mknod-null", "PATH"),
    // Memory.
    anyone("map", "NAME PAGES [private|lazy|shared|hugetlb|PATH]"),
    anyone("alloc", "NAME PAGES [private|lazy|shared|hugetlb|PATH]"),
    anyone("touch", "NAME [zeros|noise]"),
    anyone("peek", "NAME"),
    anyone("advise", "NAME pageout|populate|lock"),
    anyone("resident", "NAME"),
    worker("churn", "PAGES"),
    anyone("squeeze", "CGROUP BYTES [PID...]"),
    anyone("cache", "PATH PAGES"),
    anyone("dirty", "PATH PAGES"),
    anyone("uncache", "PATH"),
    worker("hoard", "NAME COUNT pipe-pages|tcp-pages|udp-pages|unix-pages|page-tables|huge-pages|files|timers|filters"),
    // CPUs.
    anyone("pin", "CPUS"),
    anyone("pin", "PID CPUS"),
    anyone("which-cpu", ""),
    anyone("domain", "CPU"),
    anyone("weight-on", "CPU PATH"),
    anyone("nice", "PID N"),
    anyone("policy", "PID other|batch|idle|fifo|deadline"),
    anyone("clamp", "PID MIN MAX"),
    anyone("clamped", "TASK"),
    anyone("burn", "MICROSECONDS"),
    anyone("cpu-time", "TASK"),
    anyone("enter-kernel", ""),
    anyone("in-kernel", "TASK"),
    anyone("page-node", ""),
    anyone("bind-memory", "NODE"),
    anyone("tally", "NAME FILE [KEY] [SUBKEY]"),
    anyone("ratio", "TALLY TALLY LEAST"),
    anyone("last-tick", ""),
    // Disks and pressure.
    anyone("disk-file", "PATH BYTES"),
    anyone("direct", "read|write PATH BYTES [COUNT]"),
    anyone("buffered", "read|write|map PATH BYTES"),
    anyone("write-out", "PATH"),
    anyone("keep-reading", "PATH"),
    anyone("keep-appending", "PATH"),
    anyone("trim", "FOLDER LEAST"),
    anyone("counted", "FILE DEVICE KEY"),
    anyone("issued-as", "PATH none|rt|be|idle N"),
    anyone("stall", "FILE some|full [FIELD]"),
    worker("thrash", "PATH"),
    // Drivers.
    worker("kernel-worker", "NAME vhost|io-wq|sqpoll|kvm|kvm-pit"),
    worker("kernel-worker", "NAME io-wq|sqpoll PATH"),
    worker("kernel-worker", "NAME sqpoll on CPU"),
    anyone("loop", "NAME PATH [direct]"),
    anyone("rdma-device", "NAME"),
    worker("rdma-context", "NAME DEVICE COUNT"),
];

/// The most words that a verb with `...` takes.
const MOST_WORDS: usize = 64;
/// What else a line can begin with. They are offered in place of an unknown verb too.
const KEYWORDS: &str =
    "check section controllers needs guest table for define use end require given maybe undo until start";
const SIGNALS: &str = "HUP|INT|QUIT|ILL|TRAP|ABRT|BUS|FPE|KILL|USR1|SEGV|USR2|PIPE|ALRM|TERM|STKFLT|CHLD|CONT|STOP|\
                       TSTP|TTIN|TTOU|URG|XCPU|XFSZ|VTALRM|PROF|WINCH|IO|PWR|SYS";

/// Finds an unknown verb or a wrong word. `variables` has a stand-in for each that is set by then.
pub(super) fn validate(step: &Step, variables: &Variables, workers: &BTreeSet<String>) -> Result<(), String> {
    let verb = step.verb.as_str();
    let forms = || VERBS.iter().filter(|form| form.name == verb);
    let Some(first) = forms().next() else {
        return Err(if KEYWORDS.split(' ').any(|keyword| keyword == verb) {
            format!("`{verb}` is out of place; a step is [require|given|maybe|undo] [until] [start] [WORKER:] VERB...")
        } else {
            unknown("verb", verb, VERBS.iter().map(|form| form.name).chain(KEYWORDS.split(' ')))
        });
    };
    match (first.by, &step.worker) {
        (By::Worker, None) => return Err(format!("only a worker can `{verb}`: write `spawn p`, then `p: {verb}`")),
        (By::Probe, Some(name)) => return Err(format!("only the probe can `{verb}`: leave out `{name}:`")),
        _ => {}
    }
    let usage = || {
        let lines: Vec<String> = forms().map(|form| format!("{verb} {}", form.usage).trim_end().to_owned()).collect();
        format!("write `{}`", lines.join("` or `"))
    };
    let form = forms().find(|form| form.takes(step.words.len()));
    let form = form.ok_or_else(|| format!("`{verb}` has too few or too many words; {}", usage()))?;
    let slots = form.usage.split(' ').map(|slot| slot.trim_matches(['[', ']', '.']));
    let slots = slots.clone().chain(slots.rev().take(1).cycle());
    step.words.iter().zip(slots).try_for_each(|(word, slot)| {
        check_word(word, slot, variables, workers).map_err(|mistake| format!("{mistake} ({})", usage()))
    })
}

impl VerbForm {
    fn takes(&self, count: usize) -> bool {
        let slots = || self.usage.split_terminator(' ');
        let most = if self.usage.contains("...") { MOST_WORDS } else { slots().count() };
        (slots().filter(|slot| !slot.starts_with('[')).count()..=most).contains(&count)
    }
}

fn check_word(word: &str, slot: &str, variables: &Variables, workers: &BTreeSet<String>) -> Result<(), String> {
    let text = fill(word, variables)?;
    let number = || match evaluate(&text, variables) {
        Ok(_) => Ok(()),
        Err(_) if variables.contains_key(word) => Err(format!("`{word}` is no number; did you mean `${word}`?")),
        Err(_) => Err(format!("`{word}` is no number, such as 3, 4M or 2*$page")),
    };
    let one_of = |what: &str, choices: &str| match choices.split('|').any(|choice| choice == text) {
        true => Ok(()),
        false => Err(unknown(what, &text, choices.split('|').filter(|choice| *choice != "PATH"))),
    };
    match slot {
        "BYTES" | "COUNT" | "CPU" | "LEAST" | "LENGTH" | "MAX" | "MICROSECONDS" | "MIN" | "N" | "NODE" | "PAGES"
        | "PID" | "STATUS" | "UID" => number(),
        // The rest cannot be told from a stand-in.
        _ if variables_in(word).next().is_some() && slot != "WORKER" => Ok(()),
        "WORKER" if workers.contains(&text) => Ok(()),
        "WORKER" => Err(unknown("worker", word, workers.iter().map(String::as_str))),
        "TASK" if text.starts_with('&') || text.ends_with("self") => Ok(()),
        "TASK" => number(),
        "MODE" => u32::from_str_radix(&text, 8).map(drop).map_err(|_| format!("`{word}` is no octal mode")),
        "OPTION" if !text.starts_with(['+', '-']) => Err(format!("`{word}` needs + or - before it")),
        "SIGNAL" => one_of("signal", SIGNALS),
        _ if slot.ends_with("|PATH") && text.contains('/') => Ok(()),
        _ if slot.starts_with(char::is_lowercase) => one_of("word", slot),
        _ => Ok(()),
    }
}
