//! The swap set-ups.

use std::ffi::CString;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::fcntl::{FallocateFlags, fallocate};
use nix::unistd::{SysconfVar, sysconf};
use peakrig_wire::axes::{Delegation, Swap};
use peakrig_wire::{SWAP_DISK, Setup, for_pages};

use crate::delegation::{CGROUP, V1_MEMORY};
use crate::devices::disk;
use crate::image::{IS_IMAGE, own};
use crate::system::{self, exists, require, require_loaded};
use crate::{folders, modules, systemd};

/// The size of a swap file or of zram. The rig's disk is larger.
fn size() -> Result<u64> {
    Ok(for_pages(192 << 20, sysconf(SysconfVar::PAGE_SIZE)?.context("there is no page size")? as u64))
}

const ZSWAP: &str = "/sys/module/zswap/parameters/enabled";

pub fn turn_on(swap: Swap) -> Result<()> {
    // An image may have swap of its own.
    if *IS_IMAGE && system::read("/proc/swaps").is_ok_and(|areas| areas.lines().count() > 1) {
        system::run(Command::new(own("/usr/bin/swapoff")).arg("-a"))?;
    }
    if swap == Swap::None {
        return Ok(());
    }
    require(exists("/proc/swaps"), "swap (CONFIG_SWAP)")?;
    set_zswap(swap == Swap::Zswap)?;
    let area = match swap {
        Swap::File => with_header(file()?)?,
        Swap::Zram => with_header(zram()?)?,
        // The rig has written its header.
        _ => disk(SWAP_DISK)?,
    };
    let path = CString::new(area.as_str())?;
    // SAFETY: `path` is a C string that outlives the call.
    Errno::result(unsafe { nix::libc::swapon(path.as_ptr(), 0) }).with_context(|| format!("swapon {area}"))?;
    ensure!(system::read("/proc/swaps")?.contains(&area), "{area} is not in /proc/swaps");
    Ok(())
}

fn with_header(area: String) -> Result<String> {
    system::run(Command::new(own("/usr/bin/mkswap")).arg(&area)).map(|()| area)
}

/// Some kernels start with zswap on, and it would then take the pages of every back end.
fn set_zswap(on: bool) -> Result<()> {
    if !exists(ZSWAP) {
        return require(!on, "zswap (CONFIG_ZSWAP)");
    }
    if on {
        ["lzo", "zsmalloc", "zbud"].into_iter().try_for_each(modules::load)?;
    }
    let wanted = if on { "Y\n" } else { "N\n" };
    if system::read(ZSWAP)? != wanted {
        // A refusal shows in the value that is read back.
        let _ = system::write(ZSWAP, wanted);
    }
    ensure!(on || system::read(ZSWAP)? == wanted, "zswap cannot be turned off");
    require_loaded(system::read(ZSWAP)? == wanted, "a compressor or an allocator for zswap")
}

fn file() -> Result<String> {
    folders::mount_ext4(SWAP_DISK, "/swap")?;
    let path = "/swap/file";
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    fallocate(file, FallocateFlags::empty(), 0, size()? as i64).context("allocating the swap file")?;
    Ok(path.to_owned())
}

fn zram() -> Result<String> {
    ["lzo", "lzo_rle", "zram"].into_iter().try_for_each(modules::load)?;
    require_loaded(exists("/sys/class/zram-control"), "zram (CONFIG_ZRAM)")?;
    if *IS_IMAGE {
        system::write("/sys/block/zram0/reset", "1")?;
    }
    system::write("/sys/block/zram0/disksize", size()?.to_string())?;
    Ok("/dev/zram0".to_owned())
}

/// The part of `capped` and `unaccounted` that needs the cell's cgroups.
pub fn restrict(setup: &Setup) -> Result<()> {
    let ancestor = match setup.delegation {
        Delegation::SystemdUser => "user.slice",
        delegation if delegation.is_in_unit() => "system.slice",
        _ => "rig",
    };
    let limit = format!("{CGROUP}/{ancestor}/memory.swap.max");
    match setup.swap {
        Swap::Capped => {
            require(exists(&limit), "memory.swap.max in this set-up")?;
            match setup.delegation.is_in_unit() {
                true => systemd::set_property(ancestor, "MemorySwapMax=0")?,
                false => system::write(&limit, "0")?,
            }
            ensure!(system::read(&limit)? == "0\n", "{limit} did not take the value 0");
            Ok(())
        }
        Swap::Unaccounted => require(
            !exists(&limit) && !exists(format!("{V1_MEMORY}/memory.memsw.limit_in_bytes")),
            "a way to turn swap accounting off: it ignores swapaccount=0",
        ),
        _ => Ok(()),
    }
}
