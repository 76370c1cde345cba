//! Many byte streams over one port. Stream 0 carries messages; each other one is a connection.
//!
//! A frame is the stream's number and a length, both as little-endian `u32`, and that many bytes.
//! The first frame of a stream opens it, and an empty one ends it. There is no flow control here,
//! because SSH has its own: a connection never has more in flight than its windows.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const CHUNK: usize = 32 << 10;
/// Keeps a broken peer from using up this side's memory.
const LARGEST_FRAME: usize = 16 << 20;
const QUEUED_FRAMES: usize = 1024;

/// What [`Mux::receive`] cannot deal with alone.
pub enum Event {
    Message(Vec<u8>),
    /// The peer uses a stream that is not open here. It is dropped unless the handler attaches it.
    Unknown(u32),
}

#[derive(Clone)]
pub struct Mux {
    port: Arc<Mutex<dyn Write + Send>>,
    /// `None` once the port has closed.
    streams: Arc<Mutex<Option<Streams>>>,
}

type Streams = BTreeMap<u32, SyncSender<Vec<u8>>>;

fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mux {
    pub fn new(port: impl Write + Send + 'static) -> Mux {
        Mux { port: Arc::new(Mutex::new(port)), streams: Arc::new(Mutex::new(Some(Streams::new()))) }
    }

    pub fn send_message(&self, message: &[u8]) -> io::Result<()> {
        self.send(0, message)
    }

    fn send(&self, stream: u32, bytes: &[u8]) -> io::Result<()> {
        lock(&self.port).write_all(&[&stream.to_le_bytes(), &(bytes.len() as u32).to_le_bytes(), bytes].concat())
    }

    /// Joins a socket to a stream, in both directions, until either side ends it.
    pub fn attach(&self, stream: u32, mut socket: UnixStream) -> io::Result<()> {
        let (queue, queued): (SyncSender<Vec<u8>>, Receiver<Vec<u8>>) = sync_channel(QUEUED_FRAMES);
        lock(&self.streams).as_mut().ok_or(io::ErrorKind::BrokenPipe)?.insert(stream, queue);
        let mut sink: UnixStream = socket.try_clone()?;
        std::thread::spawn(move || {
            let _ = queued.iter().try_for_each(|bytes| sink.write_all(&bytes));
            sink.shutdown(Shutdown::Both)
        });
        let mux: Mux = self.clone();
        std::thread::spawn(move || {
            let mut buffer: Vec<u8> = vec![0; CHUNK];
            while let Ok(length @ 1..) = socket.read(&mut buffer) {
                mux.send(stream, &buffer[..length])?;
            }
            mux.send(stream, &[])
        });
        Ok(())
    }

    /// Hands out what arrives on the port, until it closes. Then every connection ends.
    pub fn receive(&self, port: impl Read, handler: impl FnMut(Event) -> io::Result<()>) -> io::Result<()> {
        let result: io::Result<()> = self.dispatch(BufReader::with_capacity(2 * CHUNK, port), handler);
        *lock(&self.streams) = None;
        result
    }

    fn dispatch(&self, mut port: impl Read, mut handler: impl FnMut(Event) -> io::Result<()>) -> io::Result<()> {
        let queue_of =
            |stream: u32| -> Option<SyncSender<Vec<u8>>> { lock(&self.streams).as_ref()?.get(&stream).cloned() };
        loop {
            let mut header: [[u8; 4]; 2] = Default::default();
            port.read_exact(header.as_flattened_mut())?;
            let [stream, length]: [u32; 2] = header.map(u32::from_le_bytes);
            if length as usize > LARGEST_FRAME {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let mut bytes: Vec<u8> = vec![0; length as usize];
            port.read_exact(&mut bytes)?;
            if stream == 0 {
                handler(Event::Message(bytes))?;
            } else if length == 0 {
                lock(&self.streams).as_mut().map(|streams| streams.remove(&stream));
            } else {
                if queue_of(stream).is_none() {
                    handler(Event::Unknown(stream))?;
                }
                // A socket that has closed takes nothing more, and its peer learns that soon.
                queue_of(stream).map(|queue| queue.send(bytes));
            }
        }
    }
}
