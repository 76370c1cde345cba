//! The delegation set-ups.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::mount::MsFlags;
use nix::sched::{CloneFlags, unshare};
use peakrig_wire::axes::{Delegation, MAPPED_IDS, MAPPED_ROOT, Swap};
use peakrig_wire::{INIT, Setup};

use crate::HOLD;
use crate::enter::Entry;
use crate::system::{self, exists, require};
use crate::systemd;

pub const CGROUP: &str = "/sys/fs/cgroup";
pub const V1_MEMORY: &str = "/run/cgroup-v1/memory";
const PARENT: &str = "/sys/fs/cgroup/rig";
const CELL: &str = "/sys/fs/cgroup/rig/cell";

/// Makes the cell's cgroups and namespaces, and says how a command gets in.
pub fn make(setup: &Setup) -> Result<Entry> {
    let delegation: Delegation = setup.delegation;
    let mut entry: Entry =
        Entry { delegation, host_root: setup.host_root.is_some(), cgroup: None, namespaces_of: None };
    if delegation == Delegation::V1 {
        require(
            system::mount("cgroup", V1_MEMORY, "cgroup", MsFlags::empty(), "memory").is_ok(),
            "the v1 memory controller (CONFIG_MEMCG_V1)",
        )?;
    }
    if !delegation.needs_systemd() {
        system::mount("cgroup2", CGROUP, "cgroup2", MsFlags::empty(), "nsdelegate,memory_recursiveprot")
            // Kernels before 5.7 do not know the second option.
            .or_else(|_| system::mount("cgroup2", CGROUP, "cgroup2", MsFlags::empty(), "nsdelegate"))?;
    }
    if matches!(delegation, Delegation::Disabled | Delegation::V1) {
        ensure!(!has_memory(CGROUP)?, "cgroup2 still has the memory controller");
        return Ok(entry);
    }
    require(has_memory(CGROUP)?, "the memory controller (CONFIG_MEMCG)")?;
    if delegation.uid() == MAPPED_ROOT {
        require(exists("/proc/self/ns/user"), "user namespaces (CONFIG_USER_NS)")?;
    }

    let cell: String = if delegation.is_container() {
        let (leader, sandbox): (u32, String) = systemd::start_container(setup)?;
        entry.namespaces_of = Some(leader);
        sandbox
    } else if systemd::launches(delegation) {
        return systemd::prepare_launches(setup).map(|()| entry);
    } else {
        system::make_dir(CELL)?;
        enable_memory(CGROUP)?;
        if delegation != Delegation::Withheld {
            enable_memory(PARENT)?;
        }
        if delegation.uid() == MAPPED_ROOT {
            entry.namespaces_of = Some(hold_user_namespace()?);
        }
        CELL.to_owned()
    };
    let withheld: bool = matches!(delegation, Delegation::Withheld | Delegation::Nspawn);
    ensure!(has_memory(&cell)? != withheld, "{cell} has the wrong controllers for {delegation}");
    for name in ["", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"] {
        system::chown(format!("{cell}/{name}"), delegation.uid())?;
    }
    // Real root works in the real root cgroup, the one place where a shell beside it is no obstacle.
    entry.cgroup = (delegation.uid() != 0 || setup.swap == Swap::Capped).then_some(cell);
    Ok(entry)
}

fn has_memory(dir: &str) -> Result<bool> {
    Ok(system::read(format!("{dir}/cgroup.controllers"))?.split_whitespace().any(|name| name == "memory"))
}

pub fn enable_memory(dir: &str) -> Result<()> {
    system::write(format!("{dir}/cgroup.subtree_control"), "+memory")
}

/// Starts a process whose user namespace the cell's commands can join.
fn hold_user_namespace() -> Result<u32> {
    let mut command: Command = Command::new(INIT);
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.arg(HOLD).pre_exec(|| Ok(unshare(CloneFlags::CLONE_NEWUSER)?)) };
    let pid: u32 = command.spawn().context("making a user namespace")?.id();
    for map in ["uid_map", "gid_map"] {
        system::write(format!("/proc/{pid}/{map}"), format!("0 {MAPPED_ROOT} {MAPPED_IDS}"))?;
    }
    Ok(pid)
}
