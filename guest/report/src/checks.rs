//! The twelve checks. Each runs once on `memory.peak` and once on `memory.swap.peak`.
//!
//! The checks of one file share a cgroup and a workload, which `initial-peak` starts. Descriptors
//! are closed at the end of each check.

use crate::protocol::Fd::{A, B, C, D, E, F};
use crate::protocol::Group::{Parent, Spare, Work};
use crate::protocol::Height::{High, Low};
use crate::protocol::Payload::{FullPage, PageAndAByte, Text};
use crate::protocol::Relation::{Error, OldPeak, Spike, Unchanged, Usage};
use crate::protocol::Side::{Other, Own};
use crate::protocol::{CheckId, Op, Payload, Protocol};

impl CheckId {
    /// In the order of a report.
    pub const ALL: [CheckId; 12] = {
        use CheckId::*;
        [
            InitialPeak,
            ResetLiteral,
            ResetArbitrary,
            FdLocal,
            Recreation,
            Regrowth,
            PeerReset,
            Payloads,
            SharedDescription,
            Independence,
            Ancestors,
            Lifecycle,
        ]
    };

    /// In the order of a run: the checks that remove the workload's cgroup come last.
    pub fn in_running_order() -> [CheckId; 12] {
        let mut order = CheckId::ALL;
        order.sort_by_key(|id| matches!(id, CheckId::Recreation | CheckId::Ancestors));
        order
    }

    pub fn is_core(self) -> bool {
        self <= CheckId::Recreation
    }

    /// The checks that must pass for this one to mean anything. Only core checks stand here, so a
    /// deviation never leaves another check unmeasured.
    pub fn builds_on(self) -> &'static [CheckId] {
        use CheckId::*;
        match self {
            InitialPeak => &[],
            ResetLiteral | ResetArbitrary | Recreation => &[InitialPeak],
            FdLocal | Regrowth => &[ResetLiteral],
            Payloads => &[ResetArbitrary, FdLocal],
            PeerReset | SharedDescription | Independence | Ancestors | Lifecycle => &[FdLocal],
        }
    }

    pub fn writes(self) -> bool {
        self.protocol().into_iter().any(Op::writes)
    }

    pub fn protocol(self) -> Vec<Op> {
        let write: fn(&mut Protocol) = match self {
            CheckId::InitialPeak => initial_peak,
            CheckId::ResetLiteral => reset_literal,
            CheckId::ResetArbitrary => reset_arbitrary,
            CheckId::FdLocal => fd_local,
            CheckId::Recreation => recreation,
            CheckId::Regrowth => regrowth,
            CheckId::PeerReset => peer_reset,
            CheckId::Payloads => payloads,
            CheckId::SharedDescription => shared_description,
            CheckId::Independence => independence,
            CheckId::Ancestors => ancestors,
            CheckId::Lifecycle => lifecycle,
        };
        let mut protocol = Protocol::default();
        write(&mut protocol);
        protocol.ops
    }
}

fn initial_peak(p: &mut Protocol) {
    p.step(Op::Create(Work));
    p.step(Op::Hold);
    p.open_read_only(A);
    p.spike(High);
    p.open_read_only(B);
    p.expect(A, OldPeak);
    p.expect(B, OldPeak);
}

fn reset_with(p: &mut Protocol, payload: Payload) {
    p.open(&[A, B]);
    p.expect(A, OldPeak);
    p.write(A, payload);
    p.expect(A, Usage);
    p.record(B);
}

fn reset_literal(p: &mut Protocol) {
    reset_with(p, Text("reset"));
}

fn reset_arbitrary(p: &mut Protocol) {
    p.spike(High);
    reset_with(p, Text("xyzzy"));
}

fn fd_local(p: &mut Protocol) {
    p.open(&[A, B]);
    p.spike(High);
    p.reset(A);
    p.expect(B, OldPeak);
    p.open(&[C]);
    p.expect(C, OldPeak);
}

fn recreation(p: &mut Protocol) {
    p.step(Op::Remove(Work));
    p.step(Op::Create(Work));
    p.open_read_only(A);
    p.expect(A, Usage);
    p.step(Op::Hold);
    p.spike(Low);
    p.open_read_only(B);
    p.expect(A, Spike);
    p.expect(B, Spike);
}

fn regrowth(p: &mut Protocol) {
    p.open(&[A]);
    p.reset(A);
    p.step(Op::Rise(Own, Low));
    p.expect(A, Spike);
    p.step(Op::Fall);
    p.expect(A, Spike);
    p.reset(A);
    p.expect(A, Usage);
}

fn peer_reset(p: &mut Protocol) {
    p.open(&[A, B]);
    p.reset(A);
    p.spike(Low);
    p.record(A);
    p.reset(B);
    p.expect(B, Usage);
    p.expect(A, Unchanged);
}

fn payloads(p: &mut Protocol) {
    p.open(&[A, B, C, D, E, F]);
    p.write(A, Text(""));
    p.expect(A, OldPeak);
    for (fd, payload) in [(B, Text("\n")), (C, Text("0")), (D, Text("\0")), (E, FullPage)] {
        p.write(fd, payload);
        p.expect(fd, Usage);
    }
    p.step(Op::Write(F, PageAndAByte, None));
    p.record(F);
}

fn shared_description(p: &mut Protocol) {
    p.open(&[A, C]);
    p.step(Op::Dup { from: A, to: B });
    p.reset(B);
    p.expect(A, Usage);
    p.expect(C, OldPeak);
    p.step(Op::ResetInFork(C));
    p.expect(C, Usage);
    p.open(&[D]);
    p.expect(D, OldPeak);
}

/// B watches the other file's whole life, and C watches it since a reset.
fn independence(p: &mut Protocol) {
    p.open(&[A]);
    p.open_in(Work, Other, &[B, C]);
    p.step(Op::Write(C, Text("reset"), None));
    p.step(Op::Rise(Other, Low));
    p.step(Op::Fall);
    p.record(B);
    p.record(C);
    p.reset(A);
    p.expect(B, Unchanged);
    p.expect(C, Unchanged);
}

/// A, B and C are on the parent; D, E and F are on the child. A and D are never written.
fn ancestors(p: &mut Protocol) {
    p.open_in(Parent, Own, &[A, B, C]);
    p.open_in(Work, Own, &[D, E, F]);
    p.expect(A, OldPeak);
    // Up: a reset on the child.
    p.reset(B);
    p.spike(Low);
    p.record(B);
    p.reset(E);
    p.expect(B, Unchanged);
    p.expect(A, OldPeak);
    // Down: a reset on the parent.
    p.reset(F);
    p.spike(Low);
    p.record(D);
    p.record(F);
    p.reset(C);
    p.expect(D, Unchanged);
    p.expect(F, Unchanged);
    p.step(Op::Remove(Work));
    p.expect(A, OldPeak);
}

fn lifecycle(p: &mut Protocol) {
    p.open(&[A, B, C, D]);
    p.reset(A);
    p.reset(B);
    p.reset(C);
    p.step(Op::Close(B));
    p.spike(Low);
    p.expect(A, Spike);
    p.step(Op::Close(A));
    p.expect(C, Spike);
    p.step(Op::Close(C));
    p.expect(D, OldPeak);

    p.open_read_only(E);
    p.step(Op::Write(E, Text("reset"), Some(Error)));
    p.expect(E, OldPeak);

    p.step(Op::Create(Spare));
    p.open_in(Spare, Own, &[F]);
    p.reset(F);
    p.step(Op::Remove(Spare));
    p.expect(F, Error);
    p.step(Op::Write(F, Text("reset"), Some(Error)));
}
