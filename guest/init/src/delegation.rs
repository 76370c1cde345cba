//! The delegation set-ups.

use std::fs::File;
use std::io::Read;
use std::os::fd::{FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use nix::errno::Errno;
use nix::libc;
use nix::mount::MsFlags;
use nix::sched::{CloneFlags, unshare};
use peakrig_wire::axes::{Delegation, MAPPED_IDS, MAPPED_ROOT, Swap};
use peakrig_wire::{INIT, Setup};

use crate::HOLD;
use crate::enter::CellEntry;
use crate::image::{IS_IMAGE, own};
use crate::system::{self, exists, require};
use crate::systemd;

pub const CGROUP: &str = "/sys/fs/cgroup";
pub const V1_MEMORY: &str = "/run/cgroup-v1/memory";
const PARENT: &str = "/sys/fs/cgroup/rig";
const CELL: &str = "/sys/fs/cgroup/rig/cell";

/// Whether [`prepare`] has done its work.
static PREPARED: AtomicBool = AtomicBool::new(false);

/// Makes what the set-ups without systemd have in common, before the guest is saved. Whatever keeps it from
/// that, [`make`] meets again and reports.
pub fn prepare() {
    let made = || {
        mount()?;
        system::make_dir(CELL)?;
        [CGROUP, PARENT].into_iter().try_for_each(|dir| enable(dir, &["memory"]))?;
        has_memory(CELL)
    };
    PREPARED.store(!exists(systemd::PROGRAM) && !*IS_IMAGE && made().is_ok_and(|has| has), Ordering::Relaxed);
}

fn mount() -> Result<()> {
    if exists(format!("{CGROUP}/cgroup.controllers")) {
        return Ok(());
    }
    system::mount("cgroup2", CGROUP, "cgroup2", MsFlags::empty(), "nsdelegate,memory_recursiveprot")
        // Kernels before 5.7 do not know the second option.
        .or_else(|_| system::mount("cgroup2", CGROUP, "cgroup2", MsFlags::empty(), "nsdelegate"))
}

/// Makes the cell's cgroups and namespaces, and says how a command gets in.
pub fn make(setup: &Setup) -> Result<CellEntry> {
    let (delegation, controllers) = (setup.delegation, &setup.controllers);
    let mut entry = CellEntry { delegation, host_root: setup.root.is_some(), ..CellEntry::default() };
    let is_plain = controllers.needed.is_empty() && controllers.wanted.is_empty() && setup.swap != Swap::Capped;
    if PREPARED.load(Ordering::Relaxed) && delegation == Delegation::Root && is_plain {
        return Ok(entry);
    }
    if delegation == Delegation::V1 {
        system::mount("cgroup", V1_MEMORY, "cgroup", MsFlags::empty(), "memory").or_else(|error| {
            let complaint = v1_complaint().unwrap_or_default();
            require(!complaint.contains("Unknown subsys name"), "the v1 memory controller (CONFIG_MEMCG_V1)")?;
            Err(if complaint.is_empty() { error } else { error.context(format!("the kernel says `{complaint}`")) })
        })?;
    }
    if *IS_IMAGE && !exists(format!("{CGROUP}/cgroup.controllers")) {
        // Real root can find out for itself what the image has in its place.
        return require(delegation.uid() == 0, "cgroup2 at /sys/fs/cgroup, as its image boots").map(|()| entry);
    }
    if !delegation.needs_systemd() {
        mount()?;
    }
    // systemd has put the agent into a unit.
    entry.cgroup = ((*IS_IMAGE || delegation.needs_systemd()) && delegation.uid() == 0).then(|| CGROUP.to_owned());
    if matches!(delegation, Delegation::Disabled | Delegation::V1) {
        ensure!(!has_memory(CGROUP)?, "cgroup2 still has the memory controller");
        return Ok(entry);
    }
    if !has_memory(CGROUP)? {
        let turns_it_off = |word: &str| word.starts_with("cgroup_disable=") && word.contains("memory");
        require(system::read("/proc/cmdline")?.split(' ').any(turns_it_off), "the memory controller (CONFIG_MEMCG)")?;
        // Real root needs nothing handed down, and can find out for itself what is wrong.
        ensure!(delegation.uid() == 0, "`{delegation}` hands down memory, which the kernel command line turns off");
        return Ok(entry);
    }
    let available = system::read(format!("{CGROUP}/cgroup.controllers"))?;
    for name in &controllers.needed {
        require(available.split_whitespace().any(|found| found == name), &format!("the {name} controller"))?;
    }
    let asked = || controllers.needed.iter().chain(&controllers.wanted);
    let is_wanted = |name: &&str| *name == "memory" || asked().any(|asked| asked == name || asked == "all");
    let controllers: Vec<&str> = available.split_whitespace().filter(is_wanted).collect();
    entry.delegate = format!(
        "Delegate={}",
        controllers.iter().filter(|name| systemd::MANAGED.contains(name)).copied().collect::<Vec<_>>().join(" ")
    );
    if delegation.uid() == MAPPED_ROOT {
        require(exists("/proc/self/ns/user"), "user namespaces (CONFIG_USER_NS)")?;
    }

    let cell = if delegation.is_container() {
        let (leader, sandbox) = systemd::start_container(setup, &entry.delegate, &controllers)?;
        entry.namespaces_of = Some(leader);
        sandbox
    } else if systemd::launches(delegation) {
        return systemd::prepare_launches(setup).map(|()| entry);
    } else {
        system::make_dir(CELL)?;
        enable(CGROUP, &controllers)?;
        match delegation {
            Delegation::Withheld => system::write(format!("{PARENT}/cgroup.subtree_control"), "-memory")?,
            _ => enable(PARENT, &controllers)?,
        }
        if delegation.uid() == MAPPED_ROOT {
            entry.namespaces_of = Some(hold_user_namespace()?);
        }
        CELL.to_owned()
    };
    let withheld = matches!(delegation, Delegation::Withheld | Delegation::Nspawn);
    ensure!(has_memory(&cell)? != withheld, "{cell} has the wrong controllers for {delegation}");
    for name in ["", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"] {
        system::chown(format!("{cell}/{name}"), delegation.uid())?;
    }
    // Real root works in the real root cgroup, the one place where a shell beside it is no obstacle.
    entry.cgroup = (delegation.uid() != 0 || setup.swap == Swap::Capped).then_some(cell).or(entry.cgroup);
    Ok(entry)
}

fn has_memory(dir: &str) -> Result<bool> {
    Ok(system::read(format!("{dir}/cgroup.controllers"))?.split_whitespace().any(|name| name == "memory"))
}

/// Enables those of `controllers` that have reached `dir`.
pub fn enable(dir: &str, controllers: &[&str]) -> Result<()> {
    let present = system::read(format!("{dir}/cgroup.controllers"))?;
    let words = present.split_whitespace().filter(|name| controllers.contains(name)).map(|name| format!("+{name} "));
    system::write(format!("{dir}/cgroup.subtree_control"), words.collect::<String>())
}

/// Why the kernel refuses a v1 hierarchy with memory, in its own words. The errno is EINVAL whether
/// it has no such controller or was told not to use it.
fn v1_complaint() -> Option<String> {
    const SET_FLAG: u32 = 0;
    // SAFETY: both calls take C strings that outlive them, and the new descriptor has no other owner.
    let mut context = unsafe {
        let fd = Errno::result(libc::syscall(libc::SYS_fsopen, c"cgroup".as_ptr(), 0)).ok()?;
        libc::syscall(libc::SYS_fsconfig, fd, SET_FLAG, c"memory".as_ptr(), 0usize, 0);
        File::from_raw_fd(fd as RawFd)
    };
    let mut message = [0; 256];
    let length = context.read(&mut message).ok()?;
    Some(String::from_utf8_lossy(&message[..length]).trim_start_matches("e ").trim().to_owned())
}

/// Starts a process whose user namespace the cell's commands can join.
fn hold_user_namespace() -> Result<u32> {
    let mut command = Command::new(own(INIT));
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.arg(HOLD).pre_exec(|| Ok(unshare(CloneFlags::CLONE_NEWUSER)?)) };
    let pid = command.spawn().context("making a user namespace")?.id();
    for map in ["uid_map", "gid_map"] {
        system::write(format!("/proc/{pid}/{map}"), format!("0 {MAPPED_ROOT} {MAPPED_IDS}"))?;
    }
    Ok(pid)
}
