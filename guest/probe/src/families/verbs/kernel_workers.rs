//! Verbs that have the kernel work for a process in a task of its own.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, FromRawFd};

use nix::errno::Errno;
use nix::libc::{self, O_RDONLY, O_RDWR};
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::gettid;

use super::{Executor, Failure, Reply, Verb, Why, amount, files};
use crate::cgroup;
use crate::families::Patience;

pub const VERBS: &[Verb] = &[Verb::new("kernel-worker", kernel_worker), Verb::new("loop", attach_loop)];

const VHOST_SET_OWNER: u32 = 0xaf01;
const KVM_CREATE_VM: u32 = 0xae01;
const KVM_CREATE_VCPU: u32 = 0xae41;
const KVM_CREATE_IRQCHIP: u32 = 0xae60;
const KVM_CREATE_PIT2: u32 = 0x4040_ae77;
const KVM_RUN: u32 = 0xae80;
const LOOP_CTL_GET_FREE: u32 = 0x4c82;
const LOOP_CONFIGURE: u32 = 0x4c0a;
const LO_FLAGS_AUTOCLEAR: u32 = 4;
const LO_FLAGS_DIRECT_IO: u32 = 16;
const IORING_SETUP_SQPOLL: u32 = 2;
const IORING_SETUP_SQ_AFF: u32 = 4;
const IORING_ENTER_GETEVENTS_AND_SQ_WAKEUP: u32 = 3;
const IORING_OFF_SQES: i64 = 0x1000_0000;
const IORING_OP_READ: u8 = 22;
const IOSQE_ASYNC: u8 = 16;
/// What a ring's worker reads of a file.
const READ_BYTES: usize = 4 << 20;
/// A polling thread goes on for this many milliseconds after a request, which is longer than any check.
const POLLING_TIME: u32 = 600_000;

/// Opens the node of a driver that the kernel may lack.
pub fn driver(executor: &Executor, path: &str) -> Result<File, Failure> {
    match files::open(executor, path, O_RDWR) {
        Err(Failure::Errno(libc::ENOENT | libc::ENODEV | libc::ENXIO)) => {}
        Err(Failure::Null(obstacle)) if obstacle.code == Why::AbsentFile => {}
        opened => return opened,
    }
    Err(Failure::null(Why::LacksFeature, path))
}

/// `argument` must be as long as what `request` reads and writes. An empty one is passed as 0.
pub fn ioctl(file: &File, request: u32, argument: &mut [u32]) -> nix::Result<i32> {
    let pointer = if argument.is_empty() { std::ptr::null_mut() } else { argument.as_mut_ptr() };
    // SAFETY: each request of this crate touches no memory but `argument`.
    Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), request as _, pointer) })
}

/// Takes over a descriptor that a call has just made.
fn own(descriptor: i32) -> File {
    // SAFETY: nothing else owns it.
    unsafe { File::from_raw_fd(descriptor) }
}

/// Runs `action` on the page that a descriptor shares with the kernel at this offset.
fn with_page<T>(file: &File, offset: i64, action: impl FnOnce(&mut [u32; 1024]) -> T) -> nix::Result<T> {
    const LENGTH: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
    // SAFETY: the mapping is new and aligned, and the reference to it ends before it does.
    unsafe {
        let page =
            mmap(None, LENGTH, ProtFlags::PROT_READ | ProtFlags::PROT_WRITE, MapFlags::MAP_SHARED, file, offset)?;
        let result = action(page.cast().as_mut());
        munmap(page, LENGTH.get()).map(|()| result)
    }
}

/// Starts one, keeps what it lives by, and gives its id.
fn kernel_worker(executor: &mut Executor, words: &[String]) -> Reply {
    let owner = gettid();
    let (held, name) = match (&*words[1], &words[2..]) {
        ("vhost", _) => {
            let device = driver(executor, "/dev/vhost-net")?;
            ioctl(&device, VHOST_SET_OWNER, &mut [])?;
            (device, format!("vhost-{owner}"))
        }
        ("kvm", _) => (running_machine(executor)?, "kvm-nx-lpage-re".to_owned()),
        ("kvm-pit", _) => {
            let machine = machine(executor)?;
            ioctl(&machine, KVM_CREATE_IRQCHIP, &mut [])?;
            ioctl(&machine, KVM_CREATE_PIT2, &mut [0; 16])?;
            (machine, format!("kvm-pit/{owner}"))
        }
        (kind, rest) => {
            let (flags, name) = if kind == "sqpoll" { (IORING_SETUP_SQPOLL, "sqp") } else { (0, "wrk") };
            let ring = match rest {
                [] => ring(flags, 0, None),
                [path] => ring(flags, 0, Some(files::open(executor, path, O_RDONLY)?)),
                [_on, cpu, ..] => ring(flags | IORING_SETUP_SQ_AFF, amount(cpu)?, None),
            };
            (ring?, format!("iou-{name}-{owner}"))
        }
    };
    executor.keep(&words[0], held);
    // It is a thread of its owner, or else a kernel thread, and may name itself only once it runs.
    let mut found = None;
    Patience::outlast(|| {
        let tasks = ["/proc/self/task", "/proc"].into_iter().flat_map(fs::read_dir).flatten().flatten();
        let mut named = tasks.filter(|task| cgroup::text(task.path().join("comm")).as_ref() == Some(&name));
        found = named.next().map(|task| task.file_name().to_string_lossy().into_owned());
        found.is_some()
    });
    found.ok_or_else(|| Failure::null(Why::LacksFeature, format!("a worker for {}", words[1])))
}

fn machine(executor: &Executor) -> Result<File, Failure> {
    Ok(own(ioctl(&driver(executor, "/dev/kvm")?, KVM_CREATE_VM, &mut [])?))
}

/// A virtual CPU that has been asked to run, since newer kernels start the worker only then. It keeps its machine.
fn running_machine(executor: &Executor) -> Result<File, Failure> {
    let cpu = own(ioctl(&machine(executor)?, KVM_CREATE_VCPU, &mut [])?);
    // `immediate_exit` of `struct kvm_run`.
    with_page(&cpu, 0, |run| run[0] = u32::from_ne_bytes([0, 1, 0, 0]))?;
    match ioctl(&cpu, KVM_RUN, &mut []) {
        Ok(_) | Err(Errno::EINTR) => Ok(cpu),
        Err(errno) => Err(errno.into()),
    }
}

/// An io_uring whose worker has carried out one request: a read of `file`, or else one that does nothing.
fn ring(flags: u32, cpu: u32, file: Option<File>) -> Result<File, Failure> {
    // `struct io_uring_params`, and the places in it of `sq_off.tail` and `cq_off.cqes`.
    let mut parameters = [0_u32; 30];
    let (tail, completions) = (11, 25);
    parameters[2..5].copy_from_slice(&[flags, cpu, POLLING_TIME]);
    // SAFETY: the kernel writes no more than the structure.
    let ring = match Errno::result(unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, parameters.as_mut_ptr()) }) {
        Err(Errno::ENOSYS | Errno::EPERM) => return Err(Failure::null(Why::LacksFeature, "io_uring")),
        made => own(made? as i32),
    };
    // Never freed, so that it outlives the request whatever happens below.
    let buffer = if file.is_some() { vec![0_u8; READ_BYTES].leak() } else { &mut [] };
    with_page(&ring, IORING_OFF_SQES, |request| {
        let operation = if file.is_some() { IORING_OP_READ } else { 0 };
        request[0] = u32::from_ne_bytes([operation, if flags == 0 { IOSQE_ASYNC } else { 0 }, 0, 0]);
        if let Some(file) = &file {
            let address = buffer.as_mut_ptr() as u64;
            request[1..7].copy_from_slice(&[
                file.as_raw_fd() as u32,
                0,
                0,
                address as u32,
                (address >> 32) as u32,
                READ_BYTES as u32,
            ]);
        }
    })?;
    with_page(&ring, 0, |rings| rings[parameters[tail] as usize / 4] = 1)?;
    let wait = IORING_ENTER_GETEVENTS_AND_SQ_WAKEUP;
    // SAFETY: the request names only `buffer`.
    Errno::result(unsafe { libc::syscall(libc::SYS_io_uring_enter, ring.as_raw_fd(), 1, 1, wait, 0_usize, 0_usize) })?;
    match with_page(&ring, 0, |rings| rings[parameters[completions] as usize / 4 + 2] as i32)? {
        result @ ..0 => Err(Failure::Errno(-result)),
        _ => Ok(ring),
    }
}

/// Puts a loop device over a file for as long as it is kept, and gives the device's path.
fn attach_loop(executor: &mut Executor, words: &[String]) -> Reply {
    let backing = files::open(executor, &words[1], O_RDWR)?;
    let path = format!("/dev/loop{}", ioctl(&driver(executor, "/dev/loop-control")?, LOOP_CTL_GET_FREE, &mut [])?);
    let device = files::open(executor, &path, O_RDWR)?;
    // `struct loop_config`, with `fd` and `info.lo_flags`.
    let mut config = [0; 76];
    config[0] = backing.as_raw_fd() as u32;
    config[15] = LO_FLAGS_AUTOCLEAR | if words.len() > 2 { LO_FLAGS_DIRECT_IO } else { 0 };
    ioctl(&device, LOOP_CONFIGURE, &mut config)?;
    executor.keep(&words[0], device);
    Ok(path)
}
