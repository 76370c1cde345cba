//! What the command has to mind in the C library, above all when it is linked statically.

use nix::libc;

pub fn is_static() -> bool {
    // SAFETY: it only reads what the kernel passed at the start. This entry is the dynamic loader's address.
    unsafe { libc::getauxval(libc::AT_BASE) == 0 }
}

/// For a name or a user, static glibc loads the modules that the host's `nsswitch.conf` lists, and those of
/// another glibc crash it. `files` and `dns` are built in since 2.34. Call this before any thread starts.
pub fn keep_to_built_in_lookups() {
    #[cfg(target_env = "gnu")]
    if is_static() {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")] {
            // SAFETY: `<nss.h>` declares it so, and both strings end in a zero and live for ever.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}

/// Left to itself, glibc learns to keep blocks as large as a kernel after they are freed, and does so for each thread.
pub fn give_back_large_blocks() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a number of the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10)
    };
}
