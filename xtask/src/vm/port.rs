//! The rig's end of the control port.

use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use anyhow::{Context, Result, bail};
use peakrig_wire::mux::{Event, Mux};
use peakrig_wire::{Freshness, Reply, Request};

/// The init's word that the kernel cannot host the set-up.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lacks(pub String);

pub struct Port {
    mux: Mux,
    replies: Receiver<Vec<u8>>,
    last_number: u32,
}

impl Port {
    /// A restored guest may still be closing a stream from before it was saved, so the numbers of
    /// new streams and jobs start after `used_numbers`.
    pub fn open(socket: UnixStream, used_numbers: u32) -> Result<Port> {
        let mux: Mux = Mux::new(socket.try_clone()?);
        let (sender, replies): (SyncSender<Vec<u8>>, Receiver<Vec<u8>>) = sync_channel(1);
        let receiver: Mux = mux.clone();
        std::thread::spawn(move || {
            receiver.receive(socket, |event| match event {
                Event::Message(reply) => sender.send(reply).map_err(std::io::Error::other),
                Event::Unknown(_) => Ok(()),
            })
        });
        Ok(Port { mux, replies, last_number: used_numbers })
    }

    pub fn ask(&self, request: &Request) -> Result<()> {
        self.mux.send_message(&serde_json::to_vec(request)?).context("writing to the control port")?;
        match serde_json::from_slice(&self.replies.recv().context("the control port closed")?)? {
            Reply::Done => Ok(()),
            Reply::Lacks(feature) => Err(Lacks(feature).into()),
            Reply::Failed(cause) => bail!("the guest's init failed: {cause}"),
        }
    }

    pub fn next_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    /// Connects a socket to the guest's SSH server.
    pub fn attach(&mut self, socket: UnixStream) -> Result<()> {
        let stream: u32 = self.next_number();
        self.mux.attach(stream, socket).context("the control port closed")
    }
}

pub fn freshness() -> Result<Freshness> {
    let mut entropy: [u8; 32] = [0; 32];
    getrandom::fill(&mut entropy)?;
    Ok(Freshness { since_epoch: std::time::UNIX_EPOCH.elapsed()?, entropy })
}
