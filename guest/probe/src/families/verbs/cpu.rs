//! Verbs for scheduling: where a task runs, under which policy, and for how long.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::mount::{MsFlags, mount};
use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use peakrig_language::cpu_list;

use super::{Executor, Failure, Reply, Verb, Why, amount, choice, done, yes_or_no};

pub const VERBS: &[Verb] = &[
    Verb::new("pin", pin),
    Verb::new("which-cpu", |_, _| Ok(sched_getcpu()?.to_string())),
    Verb::new("domain", domain),
    Verb::new("weight-on", weight_on),
    Verb::new("nice", nice),
    Verb::new("policy", policy),
    Verb::new("clamp", clamp),
    Verb::new("clamped", clamped),
    Verb::new("burn", burn),
    Verb::new("cpu-time", |_, words| Ok(cpu_time(&words[0])?.to_string())),
    Verb::new("enter-kernel", enter_kernel),
    Verb::new("in-kernel", in_kernel),
    Verb::new("page-node", page_node),
    Verb::new("bind-memory", bind_memory),
];

/// What `enter-kernel` has the kernel fill, over and over. No other mapping has this size.
const SINK: usize = 31 << 16;

/// Sets a task's affinity, or with one word the caller's.
fn pin(_: &mut Executor, words: &[String]) -> Reply {
    let (task, list) = if let [task, list] = words { (amount(task)?, list) } else { (0, &words[0]) };
    let mut cpus = CpuSet::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        (amount::<usize>(first)?..=amount(last)?).try_for_each(|cpu| cpus.set(cpu))?;
    }
    sched_setaffinity(Pid::from_raw(task), &cpus)?;
    done()
}

/// The CPUs among which a CPU's load is balanced: the span of its widest scheduling domain.
fn domain(executor: &mut Executor, words: &[String]) -> Reply {
    let text = super::files::read(executor, "/proc/schedstat")?;
    let heading = format!("cpu{} ", words[0]);
    let below = text.lines().skip_while(|line| !line.starts_with(&heading)).skip(1);
    let Some(widest) = below.take_while(|line| line.starts_with("domain")).last() else {
        return Ok("none".to_owned());
    };
    // Newer kernels put the domain's name, in capitals, before its mask.
    let mask = widest.split(' ').skip(1).find(|word| !word.contains(char::is_uppercase)).unwrap_or_default();
    let digits = mask.chars().rev().filter_map(|digit| digit.to_digit(16));
    let bits = digits.flat_map(|digit| (0..4).map(move |bit| digit >> bit & 1 == 1));
    let cpus: Vec<usize> = bits.enumerate().filter_map(|(cpu, is_set)| is_set.then_some(cpu)).collect();
    Ok(cpu_list(&cpus))
}

/// The weight with which a cgroup competes on one CPU, on the scale of cpu.weight.
fn weight_on(executor: &mut Executor, words: &[String]) -> Reply {
    const DEBUGFS: &str = "/sys/kernel/debug";
    executor.may_change(DEBUGFS)?;
    // It may be mounted already. Whether it can be had shows in the read.
    let _ = mount(Some("debugfs"), DEBUGFS, Some("debugfs"), MsFlags::empty(), None::<&str>);
    let text =
        fs::read_to_string("/proc/sched_debug").or_else(|_| fs::read_to_string(format!("{DEBUGFS}/sched/debug")));
    let (text, heading) = (text.unwrap_or_default(), format!("cfs_rq[{}]:{}", words[0], words[1]));
    let mut queue = text.lines().skip_while(|line| *line != heading).take_while(|line| !line.is_empty());
    let weight = queue.find(|line| line.contains(".se->load.weight")).and_then(|line| line.split(' ').next_back());
    let weight = weight.ok_or_else(|| Failure::null(Why::LacksFeature, "the scheduler's debug file"))?;
    Ok(((amount::<u64>(weight)? * 100) >> 20).to_string())
}

fn nice(_: &mut Executor, words: &[String]) -> Reply {
    // SAFETY: the call takes only numbers.
    Errno::result(unsafe { libc::setpriority(libc::PRIO_PROCESS, amount(&words[0])?, amount(&words[1])?) })?;
    done()
}

/// The kernel's `struct sched_attr`. libc's lacks the clamps.
#[derive(Default)]
#[repr(C)]
struct Attributes {
    size: u32,
    policy: i32,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime: u64,
    deadline: u64,
    period: u64,
    clamps: [u32; 2],
}

fn set_attributes(task: &str, attributes: Attributes) -> Reply {
    let attributes = Attributes { size: size_of::<Attributes>() as u32, ..attributes };
    // SAFETY: `attributes` has the layout and the size that it declares, and outlives the call.
    Errno::result(unsafe { libc::syscall(libc::SYS_sched_setattr, amount::<i32>(task)?, &raw const attributes, 0) })?;
    done()
}

fn policy(_: &mut Executor, words: &[String]) -> Reply {
    const POLICIES: &[(&str, i32)] = &[
        ("other", libc::SCHED_OTHER),
        ("batch", libc::SCHED_BATCH),
        ("idle", libc::SCHED_IDLE),
        ("fifo", libc::SCHED_FIFO),
        ("deadline", libc::SCHED_DEADLINE),
    ];
    let plain = Attributes { policy: choice(&words[1], POLICIES)?, ..Attributes::default() };
    let attributes = match plain.policy {
        libc::SCHED_FIFO => Attributes { priority: 1, ..plain },
        libc::SCHED_DEADLINE => Attributes { runtime: 1_000_000, deadline: 10_000_000, period: 10_000_000, ..plain },
        _ => plain,
    };
    set_attributes(&words[0], attributes)
}

fn clamp(_: &mut Executor, words: &[String]) -> Reply {
    let flags = (libc::SCHED_FLAG_KEEP_ALL | libc::SCHED_FLAG_UTIL_CLAMP) as u64;
    let clamps = [amount(&words[1])?, amount(&words[2])?];
    set_attributes(&words[0], Attributes { flags, clamps, ..Attributes::default() })
}

fn clamped(executor: &mut Executor, words: &[String]) -> Reply {
    let text = super::files::read(executor, &format!("/proc/{}/sched", words[0]))?;
    let lines = text.lines().filter(|line| line.starts_with("effective uclamp."));
    match lines.filter_map(|line| line.split_whitespace().last()).collect::<Vec<_>>()[..] {
        [least, most] => Ok(format!("{least} {most}")),
        _ => Err(Failure::null(Why::LacksFeature, "effective clamps in /proc/PID/sched")),
    }
}

/// Uses this many microseconds of CPU time, and gives all that the thread has used so far.
fn burn(_: &mut Executor, words: &[String]) -> Reply {
    let used = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(|time| Duration::from(time).as_micros());
    let goal = used()? + amount::<u128>(&words[0])?;
    loop {
        match used()? {
            now if now >= goal => return Ok(now.to_string()),
            // The clock is a system call, and most of the time should be user time.
            _ => (0..20_000).for_each(|round| _ = std::hint::black_box(round)),
        }
    }
}

/// A task's CPU time in microseconds, as the scheduler last booked it.
pub fn cpu_time(task: &str) -> Result<u64, Failure> {
    let text = fs::read_to_string(format!("/proc/{task}/schedstat")).unwrap_or_default();
    let nanoseconds = text.split(' ').next().and_then(|word| word.parse::<u64>().ok());
    nanoseconds.map(|time| time / 1000).ok_or_else(|| Failure::null(Why::LacksFeature, "/proc/PID/schedstat"))
}

fn map(length: usize, flags: MapFlags) -> Result<NonNull<libc::c_void>, Errno> {
    let length = NonZeroUsize::new(length).ok_or(Errno::EINVAL)?;
    // SAFETY: the kernel chooses the address, so nothing is replaced.
    unsafe { mmap_anonymous(None, length, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, flags) }
}

/// Computes in the kernel until it is killed, in system calls that each take seconds.
fn enter_kernel(_: &mut Executor, _: &[String]) -> Reply {
    let random = File::open("/dev/urandom")?;
    let pieces = [libc::iovec { iov_base: map(SINK, MapFlags::MAP_SHARED)?.as_ptr(), iov_len: SINK }; 1000];
    loop {
        // SAFETY: every piece is the mapping above, which is never unmapped and which nothing else uses.
        Errno::result(unsafe { libc::readv(random.as_raw_fd(), pieces.as_ptr(), pieces.len() as i32) })?;
    }
}

/// Whether `enter-kernel` has got there. Only the kernel touches its mapping.
fn in_kernel(executor: &mut Executor, words: &[String]) -> Reply {
    let maps = super::files::read(executor, &format!("/proc/{}/smaps", words[0]))?;
    let is_sink = |line: &&str| line.starts_with("Size:") && line.ends_with(&format!(" {} kB", SINK >> 10));
    let resident = maps.lines().skip_while(|line| !is_sink(line)).find(|line| line.starts_with("Rss:"));
    yes_or_no(resident.is_some_and(|line| !line.ends_with(" 0 kB")))
}

/// The node that holds one page of the caller's, which the first call allocates.
fn page_node(executor: &mut Executor, _: &[String]) -> Reply {
    const NODE_OF_ADDRESS: usize = 0b11;
    if executor.kept::<NonNull<u8>>("page-node").is_err() {
        let page = map(1, MapFlags::MAP_PRIVATE)?.cast::<u8>();
        // SAFETY: the page has just been mapped for writing.
        unsafe { page.write_volatile(1) };
        executor.keep("page-node", page);
    }
    let page = executor.kept::<NonNull<u8>>("page-node")?.as_ptr();
    let mut node = 0_i32;
    // SAFETY: the kernel writes one int to `node`, and is given no mask to fill.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_get_mempolicy, &raw mut node, 0_usize, 0_usize, page, NODE_OF_ADDRESS)
    })?;
    Ok(node.to_string())
}

fn bind_memory(_: &mut Executor, words: &[String]) -> Reply {
    let mask = 1_u64.checked_shl(amount(&words[0])?).ok_or_else(|| Failure::mistake("a node is below 64"))?;
    // SAFETY: the kernel reads one bit less than it is told, which is all of `mask`.
    Errno::result(unsafe { libc::syscall(libc::SYS_set_mempolicy, libc::MPOL_BIND, &raw const mask, 65_usize) })?;
    done()
}
