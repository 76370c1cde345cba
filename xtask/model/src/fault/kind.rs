//! The kinds of fault. Their names are part of a signature, which users store.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Warning,
    /// `BUG()`, or a line that starts with `BUG:` and has no kind of its own.
    Bug,
    Oops,
    Panic,
    HungTask,
    SoftLockup,
    HardLockup,
    RcuStall,
    WorkqueueLockup,
    /// A CPU does not answer another's call.
    CsdLockup,
    /// Locks are taken in orders that can deadlock.
    LockInversion,
    /// Any other report of lockdep or of the spinlock checks.
    LockMisuse,
    RcuMisuse,
    AtomicSleep,
    BadPage,
    /// An address space ended with pages or page tables still counted.
    BadRss,
    Kasan,
    Kmsan,
    Kcsan,
    Kfence,
    Ubsan,
    SlabCorruption,
    ListCorruption,
    StackCorruption,
    Refcount,
    MemoryLeak,
    NetdevLeak,
    BadMsr,
    BadIrq,
    MachineCheck,
}

impl Kind {
    /// Whether a watchdog reports it, only because something took too long.
    pub fn is_stall(self) -> bool {
        use Kind::{CsdLockup, HardLockup, HungTask, NetdevLeak, RcuStall, SoftLockup, WorkqueueLockup};
        matches!(self, HungTask | SoftLockup | HardLockup | RcuStall | WorkqueueLockup | CsdLockup | NetdevLeak)
    }

    /// Whether lockdep reports it, which stops at its first report.
    pub fn is_lockdeps(self) -> bool {
        matches!(self, Kind::LockInversion | Kind::LockMisuse | Kind::RcuMisuse)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
