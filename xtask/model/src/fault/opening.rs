//! The lines with which the kernel opens a report, or a part of one.

use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};

use super::Kind::{self, *};
use LineRole::*;

/// What a line is to its report. A `WARN()`, a `BUG()` or an oops is told in up to four parts, and
/// the greatest of them gives the report its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LineRole {
    /// A panic, which may be the end of another report.
    Halt,
    /// `cut here`.
    Cut,
    /// The line that counts oopses: `[#1]`.
    Death,
    /// The file and line of a `WARN()` or a `BUG()`.
    Site,
    /// What was found wrong, where a `WARN()`, a `BUG()` or an oops may go on to tell the rest.
    Cause,
    /// The first line of a report that has no other parts.
    Head,
    /// A whole report in one line.
    Whole,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Opening {
    Fault(Kind, LineRole),
    /// A dump that is no fault. Its stack must not be taken for that of the report before it.
    Routine,
}

const PANIC: &str = "Kernel panic - not syncing";
const BUG: &str = "[kK]ernel BUG at ";
/// On x86-64 the trap's name, after `Oops: ` since 6.10. On arm64 `Internal error: `.
const DIE: &str = r"(Oops|Internal error): [0-9a-f]{4}|[A-Za-z][ -~]*: [0-9a-f]+ \[#[0-9]+\]";
const DOUBLE_FAULT: &str = "(traps: )?PANIC: ";
pub(super) const FATAL: [&str; 4] = [PANIC, BUG, DIE, DOUBLE_FAULT];

/// Each pattern is matched at the start of a message, and the first row that matches counts.
const FAULTS: &[(Kind, LineRole, &str)] = &[
    // kernel/panic.c and lib/bug.c. The place came to stand before the CPU in 6.19.
    (Warning, Cut, r"-+\[ cut here \]"),
    (Warning, Site, r"WARNING: (CPU: \d+ PID: \d+ )?at \S*(:\d|\+0x|\.[chS]\b|0x[0-9a-f]{8})"),
    (Warning, Site, r"WARNING: (CPU: \d+ PID: \d+|(\[.*\] ?)?\S+:\d+ at |.*, CPU#\d+: )"),
    (Bug, Site, BUG),
    (Panic, Halt, PANIC),
    // arch/*/mm/fault.c, arch/*/kernel/traps.c and kernel/cfi.c
    (Oops, Death, DIE),
    (Oops, Cause, DOUBLE_FAULT),
    (Oops, Cause, r"BUG: (unable to handle |kernel NULL pointer |(\S+ )?stack guard page )"),
    (Oops, Cause, r"general protection fault[:,]|\S+: Corrupted page table at |CFI failure at "),
    (Oops, Cause, r"Unable to handle kernel |Unhandled fault( at|:) |Bad mode in .* handler detected"),
    (Oops, Cause, r"Unhandled \S+ \S+ exception on CPU|Insufficient stack space to handle exception"),
    (MachineCheck, Head, r"SError Interrupt on CPU|mce: \[Hardware Error\]: CPU \d+: Machine Check"),
    (MachineCheck, Whole, r"mce: \[Hardware Error\]: Machine check events logged"),
    // kernel/hung_task.c, kernel/watchdog.c, kernel/rcu/, kernel/workqueue.c and kernel/smp.c
    (HungTask, Head, r"INFO: task .* (blocked( in I/O wait)?|can't die) for more than \d+ seconds"),
    (SoftLockup, Head, r"((NMI )?watchdog: )?BUG: soft lockup"),
    (HardLockup, Head, r"((NMI )?watchdog: )?(CPU\d+: )?Watchdog detected hard LOCKUP"),
    (RcuStall, Head, r"(rcu: )?INFO: rcu\w* (self-)?detected (expedited )?stall"),
    (WorkqueueLockup, Head, r"BUG: workqueue lockup"),
    (CsdLockup, Head, r"(smp: )?csd: (Detected|Continued) non-responsive CSD lock"),
    // kernel/locking/. Before 4.12 lockdep wrote `[ INFO: … ]` and `[ BUG: … ]`.
    (LockInversion, Head, r"(\[ )?(WARNING|INFO): possible (circular locking|irq lock inversion) dependency"),
    (LockInversion, Head, r"(\[ )?(WARNING|INFO): \S+-safe -> \S+-unsafe lock order"),
    (LockMisuse, Head, r"(\[ )?(WARNING|INFO): (possible recursive locking|inconsistent lock state)"),
    (LockMisuse, Head, r"(\[ )?(WARNING|BUG): (bad (unlock balance|contention)|held lock freed|Nested lock was not)"),
    (LockMisuse, Head, r"(\[ )?(WARNING|BUG): (lock held when returning to user space|.* still has locks held)"),
    (LockMisuse, Head, r"(\[ )?(WARNING|BUG): (Invalid wait context|chain_key collision)"),
    (LockMisuse, Head, r"INFO: trying to register non-static key|BUG: (spinlock|rwlock) .* on CPU#"),
    (LockMisuse, Head, r"BUG: (MAX_\w+ too low|looking up invalid subclass|workqueue leaked )"),
    (LockMisuse, Cause, r"BUG: key \S+ (has not been registered|not in \.data)"),
    (RcuMisuse, Head, r"(\[ )?(WARNING|INFO|ERR): suspicious RCU usage"),
    // kernel/sched/core.c
    (AtomicSleep, Head, r"BUG: (sleeping function called from|scheduling (while atomic|in a non-blocking))"),
    // mm/
    (BadPage, Whole, r"BUG: Bad page \w+: \d+ messages suppressed"),
    (BadPage, Head, r"BUG: Bad page |pagealloc: (memory corruption|single bit error)"),
    (BadPage, Whole, r"\S+:\d+: bad p(gd|4d|ud|md) |\w*swap\w*: (Bad|Unused) swap (file|offset) entry"),
    (BadRss, Whole, r"BUG: (Bad rss-counter state|non-zero \w+ on freeing mm)"),
    (Kasan, Head, r"BUG: KASAN: "),
    (Kmsan, Head, r"BUG: KMSAN: "),
    (Kcsan, Head, r"BUG: KCSAN: "),
    (Kfence, Head, r"BUG: KFENCE: "),
    (SlabCorruption, Cause, r"BUG \S+ \((Not tainted|Tainted: ).*\): |BUG: mempool element poison"),
    (SlabCorruption, Head, r"Slab corruption \(|slab error in \w+\(\): "),
    (MemoryLeak, Whole, r"kmemleak: \d+ new suspected memory leaks"),
    (MemoryLeak, Head, r"(kmemleak: )?unreferenced object( \(percpu\))? 0x"),
    (Bug, Head, r"kmemleak: (Cannot insert 0x|Found object by alias|Trying to color unknown object)"),
    (Bug, Cause, r"usercopy: [kK]ernel memory \w+ attempt detected"),
    // lib/
    (Ubsan, Cause, r"UBSAN: .* in \S+:\d+"),
    (ListCorruption, Cause, r"list_(add|del|add_rcu) (corruption|double add)"),
    (Refcount, Cause, r"refcount_t(: .*(use-after-free|leaking memory|saturation)| .* at \S+\+0x)"),
    // net/core/dev.c, kernel/irq/spurious.c and arch/x86/
    (NetdevLeak, Whole, r"unregister_netdevice: waiting for \S+ to become free"),
    (BadIrq, Head, r"irq \d+: nobody cared|irq event \d+: bogus return value"),
    (BadMsr, Head, r"unchecked MSR access error: "),
    (StackCorruption, Whole, r"WARNING: (kernel stack (regs|frame pointer) at |stack recursion on stack type)"),
    // By the kernel's custom this prefix is for its own defects. `WARNING: ` is also used for advice.
    (Bug, Cause, r"BUG: "),
];

const ROUTINE: &str = r".* invoked oom-killer: |.*: (page allocation (failure|stall)|vmalloc error)|sysrq: ";

pub(super) fn of(message: &str) -> Option<Opening> {
    static ROWS: LazyLock<RegexSet> = LazyLock::new(|| {
        let patterns = FAULTS.iter().map(|(.., pattern)| *pattern).chain([ROUTINE]);
        RegexSetBuilder::new(patterns.map(|pattern| format!("^(?:{pattern})")))
            .unicode(false)
            .build()
            .expect("the patterns are constants")
    });
    let row = ROWS.matches(message.as_bytes()).into_iter().next()?;
    Some(FAULTS.get(row).map_or(Opening::Routine, |&(kind, part, _)| Opening::Fault(kind, part)))
}
