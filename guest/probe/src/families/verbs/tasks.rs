//! Verbs that make, end, stop and look at processes and threads.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering;

use nix::errno::Errno;
use nix::libc;
use nix::sched::CloneFlags;
use nix::sys::signal::{SigHandler, SigSet, Signal, kill};
use nix::sys::{prctl, ptrace};
use nix::unistd::{Gid, Pid, Uid, getegid, geteuid, getpid, getppid, setgroups, setresgid, setresuid};

use super::{Executor, Failure, Reply, Verb, Why, amount, choice, done};
use crate::cgroup;
use crate::families::{Patience, channel};
use crate::orphans::die_with;

pub const VERBS: &[Verb] = &[
    Verb::new("spawn", |executor, words| spawn(executor, words, 0)),
    Verb::new("vfork", |executor, words| spawn(worker(executor)?, words, libc::CLONE_VFORK)),
    Verb::new("thread", thread),
    Verb::new("ping", |executor, _| worker(executor).and_then(|_| done())),
    Verb::new("spin", |executor, _| {
        worker(executor).map(|executor| executor.run_when_idle(|| ())).and_then(|()| done())
    }),
    Verb::new("rest", |executor, _| worker(executor).map(Executor::rest).and_then(|()| done())),
    Verb::new("exit", |executor, words| exit(executor, libc::SYS_exit_group, words)),
    Verb::new("exit-thread", |executor, words| exit(executor, libc::SYS_exit, words)),
    Verb::new("become", become_user),
    Verb::new("act-as", act_as),
    Verb::new("drop-capabilities", drop_capabilities),
    Verb::new("exec", exec),
    Verb::new("block-signals", |executor, _| block_signals(executor)),
    Verb::new("unshare", unshare),
    Verb::new("setns", setns),
    Verb::new("signal", signal),
    Verb::new("state", |_, words| Ok(task_state(amount(&words[0])?))),
    Verb::new("namespace", |_, words| Ok(fs::metadata(format!("/proc/{}/ns/cgroup", words[0]))?.ino().to_string())),
    Verb::new("cgroup", |_, words| cgroup_of(&words[0])),
    Verb::new("trace", trace),
];

const CLONE_INTO_CGROUP: u64 = 1 << 33;

/// Keeps the probe from doing to itself what only a worker should.
pub fn worker(executor: &mut Executor) -> Result<&mut Executor, Failure> {
    if executor.own.is_some() { Ok(executor) } else { Err(Failure::mistake("only a worker can do this")) }
}

/// Forks with `CLONE_` flags, perhaps into a cgroup. The child gets `None`, and dies with its parent.
pub fn clone_process(flags: i32, into: Option<&File>) -> Result<Option<Pid>, Failure> {
    // With `CLONE_PARENT` the child takes its maker's exit signal, and `clone3` refuses another.
    let (exit_signal, parent) =
        if flags & libc::CLONE_PARENT == 0 { (libc::SIGCHLD, getpid()) } else { (0, getppid()) };
    // `struct clone_args`, of which only flags, exit_signal and cgroup are set.
    let mut arguments = [0_u64; 11];
    // SAFETY: no memory is shared, so this is a fork. The maker's other threads wait for calls and hold no lock.
    let id = Errno::result(unsafe {
        match into {
            None => libc::syscall(
                libc::SYS_clone,
                libc::c_long::from(flags | exit_signal),
                0_usize,
                0_usize,
                0_usize,
                0_usize,
            ),
            Some(cgroup) => {
                arguments[0] = flags as u64 | CLONE_INTO_CGROUP;
                arguments[4] = exit_signal as u64;
                arguments[10] = cgroup.as_raw_fd() as u64;
                libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments))
            }
        }
    });
    match id {
        Err(Errno::ENOSYS | Errno::E2BIG) => Err(Failure::null(Why::AbsentSyscall, "clone3 with CLONE_INTO_CGROUP")),
        Err(errno) => Err(errno.into()),
        Ok(0) => {
            let _ = die_with(parent);
            Ok(None)
        }
        Ok(id) => Ok(Some(Pid::from_raw(id as i32))),
    }
}

fn spawn(executor: &mut Executor, words: &[String], flags: i32) -> Reply {
    let (words, flags) = match words {
        [words @ .., last] if last == "new-cgroup-namespace" => (words, flags | libc::CLONE_NEWCGROUP),
        _ => (words, flags),
    };
    let into = match words {
        [_] => None,
        [_, word, kept] if word == "in" && kept.starts_with('&') => Some(executor.kept::<File>(kept)?.try_clone()?),
        [_, word, path] if word == "in" => Some(executor.may_change(path).and_then(|()| Ok(File::open(path)?))?),
        _ => return Err(Failure::mistake("expected NAME, or NAME in PATH")),
    };
    let by_the_probe = executor.own.is_none();
    let child = clone_process(flags | if by_the_probe { 0 } else { libc::CLONE_PARENT }, into.as_ref())?;
    drop(into);
    if let Some(child) = child {
        return Ok(child.to_string());
    }
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT].iter().filter(|_| by_the_probe) {
        // SAFETY: the default action is no handler.
        let _ = unsafe { nix::sys::signal::signal(*signal, SigHandler::SigDfl) };
    }
    executor.serve(executor.newborn)
}

fn thread(executor: &mut Executor, _: &[String]) -> Reply {
    let (bounds, channel) = (worker(executor)?.bounds.clone(), executor.newborn);
    std::thread::Builder::new().stack_size(256 << 10).spawn(move || Executor::new(bounds).serve(channel))?;
    let id = || channel::all()[channel].id.load(Ordering::SeqCst);
    std::thread::yield_now();
    if Patience::outlast(|| id() != 0) { Ok(id().to_string()) } else { Err(Failure::Silent) }
}

fn exit(executor: &mut Executor, call: libc::c_long, words: &[String]) -> Reply {
    worker(executor)?;
    let status: i32 = words.first().map_or(Ok(0), |word| amount(word))?;
    // SAFETY: both calls end the caller at once, and no other thread uses its stack.
    unsafe { libc::syscall(call, status) };
    Err(Errno::last().into())
}

fn become_user(executor: &mut Executor, words: &[String]) -> Reply {
    worker(executor)?;
    let id = amount(&words[0])?;
    let (uid, gid, parent) = (Uid::from_raw(id), Gid::from_raw(id), getppid());
    // A user namespace may forbid this, and no check gives a group any rights.
    let _ = setgroups(&[]);
    setresgid(gid, gid, gid)?;
    setresuid(uid, uid, uid)?;
    // The change of user cleared both.
    prctl::set_dumpable(true)?;
    die_with(parent)?;
    done()
}

/// Changes only the effective user, so that root can come back.
fn act_as(executor: &mut Executor, words: &[String]) -> Reply {
    worker(executor)?;
    let parent = getppid();
    nix::unistd::seteuid(Uid::from_raw(amount(&words[0])?))?;
    die_with(parent)?;
    done()
}

/// Leaves even root bound by the modes of its own files.
fn drop_capabilities(executor: &mut Executor, _: &[String]) -> Reply {
    const VERSION_3: u32 = 0x2008_0522;
    worker(executor)?;
    let (mut header, sets) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: both arrays have the sizes that this version asks for.
    Errno::result(unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) })?;
    done()
}

fn block_signals(executor: &mut Executor) -> Reply {
    worker(executor)?;
    SigSet::all().thread_block()?;
    done()
}

/// Replaces the program. Being traced, the new one stops before its first instruction.
fn exec(executor: &mut Executor, _: &[String]) -> Reply {
    worker(executor)?;
    ptrace::traceme()?;
    match nix::unistd::execv(c"/proc/self/exe", &[c"peakrig-probe", c"--version"])? {}
}

/// The namespaces that a worker has made for itself.
#[derive(Clone, Copy, Default)]
pub struct Unshared {
    pub cgroups: bool,
    pub mounts: bool,
}

impl Unshared {
    pub const KEY: &str = "own namespaces";
}

const NAMESPACES: &[(&str, (CloneFlags, &str))] = &[
    ("cgroup", (CloneFlags::from_bits_retain(libc::CLONE_NEWCGROUP), "cgroup")),
    ("mount", (CloneFlags::CLONE_NEWNS, "mnt")),
    ("user", (CloneFlags::CLONE_NEWUSER, "user")),
    ("pid", (CloneFlags::CLONE_NEWPID, "pid")),
];

fn unshare(executor: &mut Executor, words: &[String]) -> Reply {
    worker(executor)?;
    let flags = words.iter().map(|word| Ok(choice(word, NAMESPACES)?.0)).collect::<Result<CloneFlags, Failure>>()?;
    let (uid, gid) = (geteuid(), getegid());
    nix::sched::unshare(flags)?;
    if flags.contains(CloneFlags::CLONE_NEWUSER) {
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("0 {uid} 1"))?;
        fs::write("/proc/self/gid_map", format!("0 {gid} 1"))?;
    }
    if flags.contains(CloneFlags::CLONE_NEWNS) {
        let private = nix::mount::MsFlags::MS_REC | nix::mount::MsFlags::MS_PRIVATE;
        nix::mount::mount(None::<&str>, "/", None::<&str>, private, None::<&str>)?;
    }
    let mut own = executor.kept::<Unshared>(Unshared::KEY).map_or(Unshared::default(), |own| *own);
    own.cgroups |= flags.contains(NAMESPACES[0].1.0);
    own.mounts |= flags.contains(CloneFlags::CLONE_NEWNS);
    executor.keep(Unshared::KEY, own);
    done()
}

fn setns(executor: &mut Executor, words: &[String]) -> Reply {
    worker(executor)?;
    executor.forget(Unshared::KEY);
    let (flag, name) = choice(&words[1], NAMESPACES)?;
    match &words[0] {
        kept if kept.starts_with('&') => nix::sched::setns(executor.kept::<File>(kept)?, flag)?,
        id => nix::sched::setns(File::open(format!("/proc/{id}/ns/{name}"))?, flag)?,
    }
    done()
}

/// One task's id: never a group, or everyone.
fn task(word: &str) -> Result<Pid, Failure> {
    let id = word.parse().ok().filter(|id| *id > 0);
    id.map(Pid::from_raw).ok_or_else(|| Failure::mistake(format!("{word} is not the id of a task")))
}

fn signal(_: &mut Executor, words: &[String]) -> Reply {
    let signal = format!("SIG{}", words[1]).parse::<Signal>();
    kill(task(&words[0])?, signal.map_err(|_| Failure::mistake(format!("there is no signal {}", words[1])))?)?;
    done()
}

pub fn task_state(id: i32) -> String {
    state_in(cgroup::text(format!("/proc/{id}/task/{id}/stat")))
}

pub fn state_in(stat: Option<String>) -> String {
    stat.as_ref().and_then(|stat| stat.rsplit_once(") ")?.1.get(..1)).unwrap_or("gone").to_owned()
}

pub fn cgroup_of(id: &str) -> Reply {
    let text = fs::read_to_string(format!("/proc/{id}/cgroup"))?;
    Ok(text.lines().find_map(|line| line.strip_prefix("0::")).ok_or(Errno::ENODATA)?.to_owned())
}

fn trace(_: &mut Executor, words: &[String]) -> Reply {
    type PtraceCall = fn(Pid) -> nix::Result<()>;
    const CALLS: &[(&str, PtraceCall)] = &[
        ("seize", |id| ptrace::seize(id, ptrace::Options::empty())),
        ("attach", ptrace::attach),
        ("interrupt", ptrace::interrupt),
        ("cont", |id| ptrace::cont(id, None)),
        ("detach", |id| ptrace::detach(id, None)),
    ];
    choice(&words[0], CALLS)?(task(&words[1])?)?;
    done()
}
