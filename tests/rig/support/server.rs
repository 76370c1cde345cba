//! An HTTP server on loopback that can misbehave.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

#[derive(Clone)]
pub enum Reply {
    Body(Arc<Vec<u8>>),
    Status(u16),
    /// Half the body, and then the connection closes.
    Truncated(Arc<Vec<u8>>),
    /// Half the body, and then silence.
    Stalled(Arc<Vec<u8>>),
}

#[derive(Default)]
struct State {
    /// A path's replies in turn; the last one repeats.
    routes: BTreeMap<String, Vec<Reply>>,
    requests: Vec<String>,
}

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = server.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || answer(stream, &state));
            }
        });
        server
    }

    pub fn put(&self, path: &str, body: impl Into<Vec<u8>>) {
        self.script(path, vec![Reply::Body(Arc::new(body.into()))]);
    }

    pub fn script(&self, path: &str, replies: Vec<Reply>) {
        self.state.lock().unwrap().routes.insert(path.to_owned(), replies);
    }

    /// The paths asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let head: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned();
    let reply = {
        let mut state = state.lock().unwrap();
        state.requests.push(path.clone());
        state.routes.get_mut(&path).map_or(Reply::Status(404), |replies| {
            if replies.len() > 1 { replies.remove(0) } else { replies[0].clone() }
        })
    };
    let (status, body, sent): (u16, &[u8], usize) = match &reply {
        Reply::Status(status) => (*status, &[], 0),
        Reply::Body(body) => (200, body, body.len()),
        Reply::Truncated(body) | Reply::Stalled(body) => (200, body, body.len() / 2),
    };
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nContent-Length: {}\r\nRetry-After: 0\r\nConnection: close\r\n\r\n",
        body.len()
    )?;
    stream.write_all(&body[..sent])?;
    if matches!(reply, Reply::Stalled(_)) {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}
