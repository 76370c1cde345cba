//! Answers the rig's requests, and carries its connections to dropbear.

use std::convert::Infallible;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;

use anyhow::{Context, Result, bail};
use nix::time::{ClockId, clock_settime};
use peakrig_wire::axes::USER;
use peakrig_wire::mux::{Incoming, Mux};
use peakrig_wire::{ClockAndEntropy, Event, INIT, InitRequest, MODULE_SHARE, Setup, SharedRoot};

use crate::image::{self, IS_IMAGE, own};
use crate::log::{Log, send};
use crate::ssh::Servers;
use crate::system::{self, Lacks, exists};
use crate::{delegation, devices, enter, folders, modules, network, runner, swap, systemd, view};

pub fn serve() -> Result<Infallible> {
    let port = devices::control_port()?;
    let mux = Mux::new(port.try_clone()?);
    let log = Log::open(mux.clone())?;
    let (mut runner, notifier) = (Command::new(own(INIT)).arg(runner::ARGUMENT).env_clear().spawn()?, mux.clone());
    std::thread::spawn(move || runner.wait().and_then(|_| send(&notifier, &Event::DirectClosed)));
    let mut servers = Servers::default();
    if *IS_IMAGE {
        send(&mux, &Event::Listening)?;
    }
    mux.receive(port, |incoming| match incoming {
        Incoming::Unknown(stream) => servers.connect().and_then(|socket| mux.attach(stream, socket)),
        Incoming::Message(request) => {
            let request = serde_json::from_slice(&request)?;
            let reply = match request {
                InitRequest::Ping => Event::Alive,
                InitRequest::Refresh(changes) => {
                    view::refresh(&changes).unwrap_or_else(|error| eprintln!("peakrig-init: {error:#}"));
                    return Ok(());
                }
                request => match handle(request, &mut servers, &log).map_err(anyhow::Error::downcast) {
                    Ok(reply) => reply,
                    Err(Ok(Lacks { feature, modular })) => Event::Lacks { feature, modular },
                    Err(Err(error)) => Event::Failed(format!("{error:#}")),
                },
            };
            send(&mux, &reply)
        }
    })
    .context("serving the control port")?;
    bail!("the control port closed")
}

fn handle(request: InitRequest, servers: &mut Servers, log: &Log) -> Result<Event> {
    match request {
        InitRequest::Start { clock_and_entropy, host_key, authorized_key } => {
            set_clock_and_entropy(&clock_and_entropy)?;
            servers.host_key = host_key;
            system::write(own("/root/.ssh/authorized_keys"), authorized_key)?;
            system::run(Command::new(own("/usr/bin/ip")).args(["link", "set", "lo", "up"]))
                .context("bringing up the loopback device (CONFIG_NET, CONFIG_INET)")?;
            if *IS_IMAGE {
                image::wait_until_ready()?;
            } else if exists(systemd::PROGRAM) {
                systemd::wait_until_ready()?;
            }
            let mounted = modules::exist() && modules::mount()?;
            if mounted {
                modules::load_on_demand()?;
            }
            let release = nix::sys::utsname::uname()?.release().display().to_string();
            return Ok(Event::Started { drivers: devices::survey(modules::exist() && !mounted)?, release });
        }
        InitRequest::Preload => {
            delegation::prepare();
            servers.stand_by().context("starting dropbear")?;
            ["nvme", "virtio_blk", "virtiofs", "9pnet_virtio", "9p", "overlay"]
                .into_iter()
                .try_for_each(modules::load)?;
        }
        InitRequest::SetUp { clock_and_entropy, setup } => {
            // Not before: a guest must not be saved in the middle of a message.
            log.follow();
            set_clock_and_entropy(&clock_and_entropy)?;
            set_up(&setup)?;
        }
        InitRequest::Job(number, job) => drop(enter::store(number, &job)?),
        InitRequest::LogBlockedTasks => drop(system::write("/proc/sysrq-trigger", "w")),
        InitRequest::ReadLog => {
            log.send_all()?;
            return Ok(enter::take_entry_error().map_or(Event::Done, Event::NotEntered));
        }
        InitRequest::ScanForLeaks => return crate::log::leaks().map(Event::Leaks),
        InitRequest::WatchModules => return crate::module_watch::poll().map(Event::ModuleWanted),
        InitRequest::Barrier | InitRequest::Ping | InitRequest::Refresh(_) => {}
    }
    Ok(Event::Done)
}

fn set_up(setup: &Setup) -> Result<()> {
    if *IS_IMAGE && setup.delegation.uid() == USER {
        image::add_user()?;
    }
    if setup.plugged {
        devices::rescan()?;
    }
    if devices::drivers().modules_by_share {
        devices::mount_share(MODULE_SHARE, modules::folder()?, false)?;
        modules::load_on_demand()?;
    }
    if setup.network {
        network::configure()?;
    }
    if setup.nested {
        devices::kvm()?;
    }
    if setup.nodes > 1 {
        let last = format!("/sys/devices/system/node/node{}", setup.nodes - 1);
        system::require(exists(last), &format!("support for {} memory nodes (CONFIG_NUMA)", setup.nodes))?;
    }
    if setup.vmcoreinfo {
        modules::probe("qemu_fw_cfg");
    }
    devices::name_drives(setup)?;
    swap::turn_on(setup.swap)?;
    folders::mount(setup)?;
    let mut entry = delegation::make(setup)?;
    match &setup.root {
        Some(SharedRoot::Host { lend_workdir, .. }) => entry.lend_workdir = *lend_workdir,
        Some(SharedRoot::Other { env }) => enter::set_environment(env)?,
        None => {}
    }
    swap::restrict(setup)?;
    entry.save()
}

/// `struct rand_pool_info` of random(4), with 32 bytes.
#[repr(C)]
struct Entropy {
    bits: i32,
    length: i32,
    bytes: [u8; 32],
}

nix::ioctl_write_ptr_bad!(add_entropy, nix::request_code_write!(b'R', 3, 8), Entropy);
nix::ioctl_none!(reseed, b'R', 7);

fn set_clock_and_entropy(clock_and_entropy: &ClockAndEntropy) -> Result<()> {
    clock_settime(ClockId::CLOCK_REALTIME, clock_and_entropy.since_epoch.into()).context("setting the clock")?;
    let random = File::open("/dev/urandom")?;
    let entropy = Entropy { bits: 256, length: 32, bytes: clock_and_entropy.entropy };
    // SAFETY: the descriptor is open, and `entropy` has the layout and length that the call reads.
    unsafe { add_entropy(random.as_raw_fd(), &entropy).and_then(|_| reseed(random.as_raw_fd())) }
        .context("adding entropy")?;
    Ok(())
}
