//! Entropy from the host's kernel.

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc;

/// In a static binary the `getrandom` crate cannot find this call, and wants /dev/random instead.
pub fn bytes<const N: usize>() -> Result<[u8; N]> {
    const { assert!(N <= 256, "the kernel may give less than was asked for") };
    let mut bytes = [0; N];
    // SAFETY: the buffer has N bytes.
    Errno::result(unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), N, 0) }).context("getting entropy")?;
    Ok(bytes)
}
