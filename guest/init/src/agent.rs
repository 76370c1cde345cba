//! Answers the rig's requests, and carries its connections to dropbear.

use std::convert::Infallible;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::Command;

use anyhow::{Context, Result, bail};
use nix::poll::{PollFd, PollFlags, poll};
use nix::time::{ClockId, clock_settime};
use peakrig_wire::mux::{Event, Mux};
use peakrig_wire::{Freshness, Reply, Request, Setup};

use crate::ssh::Servers;
use crate::system::{self, Lacks, exists, wait_for};
use crate::{delegation, devices, enter, folders, swap, systemd};

pub fn serve() -> Result<Infallible> {
    let port: File = devices::control_port()?;
    // Until the host's end is known to be open, a read gives end of file.
    wait_for("the rig", || {
        let mut watched: [PollFd<'_>; 1] = [PollFd::new(std::os::fd::AsFd::as_fd(&port), PollFlags::POLLIN)];
        poll(&mut watched, 1000u16).ok().filter(|_| watched[0].revents() == Some(PollFlags::POLLIN))
    })?;
    let mux: Mux = Mux::new(port.try_clone()?);
    let mut servers: Servers = Servers::default();
    mux.receive(port, |event| match event {
        Event::Unknown(stream) => servers.connect().and_then(|socket| mux.attach(stream, socket)),
        Event::Message(request) => {
            let reply: Reply = match obey(serde_json::from_slice(&request)?, &mut servers) {
                Ok(()) => Reply::Done,
                Err(error) => error
                    .downcast_ref::<Lacks>()
                    .map_or_else(|| Reply::Failed(format!("{error:#}")), |lacks| Reply::Lacks(lacks.to_string())),
            };
            mux.send_message(&serde_json::to_vec(&reply)?)
        }
    })
    .context("serving the control port")?;
    bail!("the control port closed")
}

fn obey(request: Request, servers: &mut Servers) -> Result<()> {
    match request {
        Request::Start { freshness, host_key, authorized_key } => {
            refresh(&freshness)?;
            servers.host_key = host_key;
            system::write("/root/.ssh/authorized_keys", authorized_key)?;
            system::run(Command::new("/usr/bin/ip").args(["link", "set", "lo", "up"]))
                .context("bringing up the loopback device (CONFIG_NET)")?;
            if exists(systemd::PROGRAM) { systemd::wait_until_ready() } else { Ok(()) }
        }
        Request::Preload => {
            servers.stand_by().context("starting dropbear")?;
            ["nvme", "virtiofs", "overlay"].into_iter().try_for_each(devices::load_module)
        }
        Request::SetUp(freshness, setup) => refresh(&freshness).and_then(|()| set_up(&setup)),
        Request::Job(number, job) => enter::store(number, &job).map(drop),
        Request::Mark(text) => system::write("/dev/kmsg", format!("<0>{text}\n")),
    }
}

fn set_up(setup: &Setup) -> Result<()> {
    devices::rescan(setup)?;
    swap::turn_on(setup.swap)?;
    folders::mount(setup)?;
    let entry: enter::Entry = delegation::make(setup)?;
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

fn refresh(freshness: &Freshness) -> Result<()> {
    clock_settime(ClockId::CLOCK_REALTIME, freshness.since_epoch.into()).context("setting the clock")?;
    let random: File = File::open("/dev/urandom")?;
    let entropy: Entropy = Entropy { bits: 256, length: 32, bytes: freshness.entropy };
    // SAFETY: the descriptor is open, and `entropy` has the layout and length that the call reads.
    unsafe { add_entropy(random.as_raw_fd(), &entropy).and_then(|_| reseed(random.as_raw_fd())) }
        .context("adding entropy")?;
    Ok(())
}
