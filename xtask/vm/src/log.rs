//! The kernel's log, from the records that the init sends, and the faults in it.

use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use peakrig_model::fault::{self, Fault, Kind, MOST_FAULTS};

/// How much of the log's end is kept, at least. Faults are looked for in all of it.
const KEPT: usize = 1 << 20;
/// No report's first lines, which name its place, are further apart than this many.
const LONGEST_REPORT: usize = 300;
/// What else turns lockdep off besides its own reports: kernel/panic.c and include/linux/debug_locks.h.
const LOCKDEP_ENDS: [&str; 3] = ["Disabling lock debugging", "DEBUG_LOCKS_WARN_ON", "DEBUG_RWSEMS_WARN_ON"];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KmsgLog {
    /// As dmesg prints it.
    text: String,
    next_sequence: u64,
    /// Messages that have not been searched for the last time, and their size.
    recent: (Vec<String>, usize),
    earlier_faults: Vec<Fault>,
    /// Records that the kernel overwrote before they were read.
    lost: u64,
    pub taint: u64,
    /// Whether the kernel has lockdep, and whether it has said that lock debugging is off.
    lockdep: (bool, bool),
    has_kasan: bool,
    /// Whether kmemleak has started, and has not been turned off since.
    pub has_kmemleak: bool,
    /// The faults, if nothing was added since they were looked for.
    #[serde(skip)]
    found: OnceLock<Vec<Fault>>,
}

impl KmsgLog {
    /// Takes in lines of the form `PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;MESSAGE`, as
    /// Documentation/ABI/testing/dev-kmsg has it. Lines that start with a space only describe a device.
    pub fn add(&mut self, records: &str) {
        for (header, message) in records.lines().filter_map(|line| line.split_once(';')) {
            let numbers: Vec<u64> = header.split(',').map_while(|field| field.parse().ok()).collect();
            let [_, sequence, microseconds, ..] = numbers[..] else { continue };
            self.lost += sequence.saturating_sub(self.next_sequence);
            self.lockdep.0 |= message.starts_with("Lock dependency validator:");
            self.lockdep.1 |= LOCKDEP_ENDS.iter().any(|start| message.starts_with(start));
            self.has_kasan |= message.contains("KernelAddressSanitizer initialized");
            if let Some(state) = message.strip_prefix("kmemleak: Kernel memory leak detector ") {
                self.has_kmemleak = state.starts_with("initialized");
            }
            self.next_sequence = sequence.saturating_add(1);
            for line in message.replace("\\x09", "\t").split("\\x0a") {
                self.push(&format!("[{:5}.{:06}] ", microseconds / 1_000_000, microseconds % 1_000_000), line);
            }
        }
        self.trim();
    }

    /// Takes in a report that the kernel gives in a file, and not in its log.
    pub fn add_report(&mut self, report: &str) {
        report.lines().for_each(|line| self.push("", line));
        self.trim();
    }

    fn push(&mut self, time: &str, line: &str) {
        self.text.extend([time, line, "\n"]);
        self.recent.0.push(line.to_owned());
        self.recent.1 += line.len() + size_of::<String>();
        self.found.take();
    }

    fn trim(&mut self) {
        if self.text.len() > 2 * KEPT {
            self.text.drain(..self.text.floor_char_boundary(self.text.len() - KEPT));
        }
        if self.recent.1 > KEPT {
            let kept = self.recent.0.split_off(self.recent.0.len().saturating_sub(LONGEST_REPORT));
            self.recent.0.extend_from_slice(&kept);
            self.earlier_faults = self.logged_faults();
            self.recent = (kept, 0);
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it runs a checker that makes it several times slower.
    pub fn is_slow(&self) -> bool {
        self.lockdep.0 || self.has_kasan || self.has_kmemleak
    }

    pub fn lost(&self) -> u64 {
        self.lost
    }

    fn logged_faults(&self) -> Vec<Fault> {
        merge(self.earlier_faults.clone(), fault::find(&self.recent.0))
    }

    /// lockdep reports once, and nothing turns it on again.
    pub fn is_lockdep_off(&self, faults: &[Fault]) -> bool {
        let has_reported = faults.iter().any(|fault| matches!(fault.kind, Kind::LockInversion | Kind::LockMisuse));
        self.lockdep.0 && (self.lockdep.1 || has_reported)
    }

    /// One of each. `last_words` are those on the console of a guest that has died.
    pub fn faults(&self, last_words: Vec<Fault>) -> Vec<Fault> {
        let faults = merge(self.found.get_or_init(|| self.logged_faults()).clone(), last_words);
        if faults.is_empty() { fault::of_taint(self.taint).into_iter().collect() } else { faults }
    }
}

/// Joins two readings that may overlap. The first may end in the middle of a report that the second has whole.
fn merge(mut first: Vec<Fault>, second: Vec<Fault>) -> Vec<Fault> {
    first.pop_if(|cut| cut.place.is_none() && second.iter().any(|whole| whole.kind == cut.kind));
    let weight = |fault: &Fault| (fault.is_fatal(), fault.trace.len());
    for fault in second {
        // The console has only those lines of a report that its level lets through.
        let is_whole =
            |known: &Fault| known.kind == fault.kind && known.trace.lines().next() == fault.trace.lines().next();
        if fault.place.is_none() && !fault.is_fatal() && first.iter().any(is_whole) {
            continue;
        }
        match first.iter().position(|known| known.identity() == fault.identity()) {
            Some(index) if weight(&first[index]) < weight(&fault) => first[index] = fault,
            None if first.len() < MOST_FAULTS || fault.is_fatal() => first.push(fault),
            _ => {}
        }
    }
    first
}

#[cfg(test)]
mod tests {
    use super::*;

    fn warning(sequence: u64, file: &str) -> String {
        format!("4,{sequence},1500000,-;WARNING: CPU: 0 PID: 1 at {file}:10 f+0x1/0x2\n")
    }

    fn booted() -> KmsgLog {
        let mut log = KmsgLog::default();
        (0..6).for_each(|sequence| log.add(&format!("6,{sequence},0,-;booting\n")));
        log
    }

    fn places(log: &KmsgLog) -> Vec<String> {
        log.faults(Vec::new()).iter().map(|fault| fault.place.clone().unwrap_or_default()).collect()
    }

    #[test]
    fn records_become_lines() {
        let mut log = booted();
        log.add("6,6,2000001,-,caller=T1;one; two\\x0a\\x09three\n SUBSYSTEM=a;b\n");
        assert!(log.text().ends_with("booting\n[    2.000001] one; two\n[    2.000001] \tthree\n"));
        assert_eq!((places(&log).len(), log.lost()), (0, 0));
    }

    #[test]
    fn the_boot_counts_from_its_first_line() {
        let mut log = KmsgLog::default();
        log.add(&warning(2, "init/main.c"));
        assert_eq!((places(&log), log.lost()), (vec!["init/main.c f".to_owned()], 2));
    }

    #[test]
    fn a_known_fault_that_repeats_hides_no_other() {
        let mut log = booted();
        (6..300).for_each(|sequence| log.add(&warning(sequence, "mm/a.c")));
        log.add(&warning(300, "fs/b.c"));
        assert_eq!(places(&log), ["mm/a.c f", "fs/b.c f"]);
    }

    #[test]
    fn lockdep_is_off_after_a_report_or_a_taint_if_the_kernel_has_it() {
        let is_off = |messages: &[&str]| {
            let mut log = KmsgLog::default();
            messages.iter().for_each(|message| log.add(&format!("4,0,0,-;{message}\n")));
            log.is_lockdep_off(&log.faults(Vec::new()))
        };
        let has = "Lock dependency validator: Copyright (c) 2006";
        let taint = "Disabling lock debugging due to kernel taint";
        assert!(is_off(&[has, taint]) && is_off(&[has, "WARNING: possible recursive locking detected"]));
        assert!(!is_off(&[has]) && !is_off(&[taint]));
    }

    #[test]
    fn a_fault_outlasts_a_flood_and_the_log_stays_bounded() {
        let mut log = booted();
        log.add(&warning(6, "mm/a.c"));
        (7..8000).for_each(|sequence| log.add(&format!("6,{sequence},0,-;{}\n", "x".repeat(900))));
        log.add(&(warning(8000, "fs/b.c") + &warning(8001, "mm/a.c")));
        assert_eq!(places(&log), ["mm/a.c f", "fs/b.c f"]);
        assert!(log.text().len() <= 2 * KEPT && log.recent.1 <= KEPT);
    }

    #[test]
    fn overwritten_records_are_counted_and_a_new_taint_is_a_fault() {
        let mut log = booted();
        log.add("6,9,0,-;later\n");
        assert_eq!((log.lost(), log.faults(Vec::new()).len()), (3, 0));
        log.taint = 1 << 5;
        assert_eq!(log.faults(Vec::new()).len(), 1);
    }
}
