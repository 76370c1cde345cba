//! Shared memory through which the probe and a worker talk.
//!
//! Unlike a socket it takes no descriptor, and a message charges no kernel memory to the worker's cgroup.

use std::cell::UnsafeCell;
use std::num::NonZeroUsize;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering};
use std::time::Duration;

use nix::libc;
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::sys::time::TimeSpec;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How many workers a check can have.
pub const COUNT: usize = 64;
const CAPACITY: usize = 64 * 1024 - 12;

/// The probe owns the message in `Idle` and `Answered`, and the worker in the other two.
#[derive(Clone, Copy, PartialEq)]
pub enum ChannelState {
    Idle,
    Sent,
    Taken,
    Answered,
}

#[repr(C)]
pub struct Channel {
    state: AtomicU32,
    /// The worker's id, once it runs.
    pub id: AtomicI32,
    length: AtomicU32,
    message: UnsafeCell<[u8; CAPACITY]>,
}

// SAFETY: `state` gives `message` to one side at a time.
unsafe impl Sync for Channel {}

/// The channels, which are mapped before the first fork and stay for good.
pub fn all() -> &'static [Channel; COUNT] {
    static ALL: OnceLock<&[Channel; COUNT]> = OnceLock::new();
    ALL.get_or_init(|| {
        const SIZE: NonZeroUsize = NonZeroUsize::new(size_of::<[Channel; COUNT]>()).unwrap();
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the mapping is new, aligned to a page and never removed, and zeroes are a valid `Channel`.
        unsafe { mmap_anonymous(None, SIZE, access, MapFlags::MAP_SHARED).expect("mapping 4 MiB").cast().as_ref() }
    })
}

impl Channel {
    /// Readies the channel for a worker that does not exist yet.
    pub fn reset(&self) {
        self.id.store(0, Ordering::SeqCst);
        self.set(ChannelState::Idle);
    }

    pub fn state(&self) -> ChannelState {
        [ChannelState::Idle, ChannelState::Sent, ChannelState::Taken, ChannelState::Answered]
            [self.state.load(Ordering::Acquire) as usize]
    }

    pub fn set(&self, state: ChannelState) {
        self.state.store(state as u32, Ordering::Release);
    }

    pub fn wake(&self) {
        // SAFETY: the address is that of a live, aligned `u32`.
        unsafe { libc::syscall(libc::SYS_futex, self.state.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
    }

    /// Whether somebody sleeps in [`Self::wait`]. A requeue to the same address counts them, and wakes none.
    pub fn has_sleeper(&self) -> bool {
        let word = self.state.as_ptr();
        // SAFETY: the address is that of a live, aligned `u32`.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_REQUEUE, 0, 1, word) == 1 }
    }

    /// Sleeps while the state is `seen`. It may return early.
    pub fn wait(&self, seen: ChannelState, limit: Option<Duration>) {
        let limit = limit.map(TimeSpec::from_duration);
        let limit =
            limit.as_ref().map_or(std::ptr::null(), |limit| std::ptr::from_ref::<libc::timespec>(limit.as_ref()));
        // SAFETY: the address is that of a live, aligned `u32`, and the limit is null or outlives the call.
        unsafe { libc::syscall(libc::SYS_futex, self.state.as_ptr(), libc::FUTEX_WAIT, seen as u32, limit) };
    }

    /// Fails if the message is too long. Only for the side that owns the message.
    pub fn put(&self, message: &impl Serialize) -> serde_json::Result<()> {
        // SAFETY: the other side leaves the message alone until the state changes.
        let mut room = unsafe { &mut *self.message.get() }.as_mut_slice();
        serde_json::to_writer(&mut room, message)?;
        self.length.store((CAPACITY - room.len()) as u32, Ordering::Relaxed);
        Ok(())
    }

    /// Only for the side that owns the message.
    pub fn get<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        // SAFETY: the other side leaves the message alone until the state changes.
        let message = unsafe { &*self.message.get() };
        serde_json::from_slice(&message[..self.length.load(Ordering::Relaxed) as usize])
    }
}
