//! The rig's end of the control port.

use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use peakrig_wire::mux::{Incoming, Mux};
use peakrig_wire::{ClockAndEntropy, Event, InitRequest};

use super::log::KmsgLog;
use super::watch::Watch;
use peakrig_base::pool::lock;
use peakrig_base::random;

pub struct Port {
    pub sender: Sender,
    replies: Receiver<Event>,
    last_number: u32,
    pub log: Arc<Mutex<KmsgLog>>,
}

/// Sends requests from any thread.
#[derive(Clone)]
pub struct Sender(Mux);

impl Sender {
    pub fn send(&self, request: &InitRequest) -> Result<()> {
        self.0.send_message(&serde_json::to_vec(request)?).context("writing to the control port")
    }
}

impl Port {
    /// A restored guest may still be closing a stream from before it was saved, so the numbers of
    /// new streams and jobs start after `used_numbers`. `direct` is shut down when nothing serves it any more.
    pub fn open(socket: UnixStream, direct: UnixStream, used_numbers: u32, watch: Arc<Watch>) -> Result<Port> {
        let (mux, (sender, replies)) = (Mux::new(socket.try_clone()?), sync_channel(1));
        let port = Port { sender: Sender(mux.clone()), replies, last_number: used_numbers, log: Arc::default() };
        let (log, pinger) = (port.log.clone(), port.sender.clone());
        watch.set_ping(move || drop(pinger.send(&InitRequest::Ping)));
        std::thread::spawn(move || {
            mux.receive(socket, |incoming| {
                let Incoming::Message(event) = incoming else { return Ok(()) };
                match serde_json::from_slice(&event)? {
                    Event::Log(records) => lock(&log).add(&records),
                    Event::Taint(flags) => lock(&log).taint = flags,
                    Event::Alive => watch.set_alive(),
                    Event::DirectClosed => drop(direct.shutdown(std::net::Shutdown::Both)),
                    reply => sender.send(reply).map_err(std::io::Error::other)?,
                }
                Ok(())
            })
        });
        Ok(port)
    }

    /// Gives the reply, unless that is a failure.
    pub fn ask(&self, request: &InitRequest) -> Result<Event> {
        self.sender.send(request)?;
        match self.replies.recv().context("the control port closed")? {
            Event::Failed(cause) => bail!("the guest's init failed: {cause}"),
            reply => Ok(reply),
        }
    }

    /// Whether the init of a disk image says that it listens, within `patience`.
    pub fn is_listening(&self, patience: Duration) -> bool {
        matches!(self.replies.recv_timeout(patience), Ok(Event::Listening))
    }

    /// For a request that the kernel has no excuse to refuse.
    pub fn demand(&self, request: &InitRequest) -> Result<Event> {
        match self.ask(request)? {
            Event::Lacks { feature, .. } => bail!("this kernel lacks {feature}"),
            reply => Ok(reply),
        }
    }

    pub fn tell(&self, request: &InitRequest) -> Result<()> {
        self.demand(request).map(drop)
    }

    pub fn next_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    /// Connects a socket to the guest's SSH server.
    pub fn attach(&mut self, socket: UnixStream) -> Result<()> {
        let stream = self.next_number();
        self.sender.0.attach(stream, socket).context("the control port closed")
    }
}

pub fn clock_and_entropy() -> Result<ClockAndEntropy> {
    Ok(ClockAndEntropy { since_epoch: std::time::UNIX_EPOCH.elapsed()?, entropy: random::bytes()? })
}
