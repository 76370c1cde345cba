//! An HTTP server on loopback that can misbehave. It also stands in for a proxy, by paths that are whole addresses.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// The server's clock, which is far from the client's.
const DATE: &str = "Sun, 06 Nov 1994 08:49:37 GMT";

#[derive(Clone)]
pub enum Reply {
    /// The part that is asked for, if `If-Range` fits.
    Body(Arc<Vec<u8>>),
    /// All of it, whatever is asked for.
    Whole(Arc<Vec<u8>>),
    /// Half of what `Body` sends, and then the connection closes.
    Truncated(Arc<Vec<u8>>),
    /// Half of what `Body` sends, and then silence.
    Stalled(Arc<Vec<u8>>),
    Status(u16),
    /// A status, and a header's line.
    With(u16, String),
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: String,
    pub arrived: Instant,
    /// By name in lower case.
    headers: BTreeMap<String, String>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

#[derive(Default)]
struct State {
    /// A path's replies in turn; the last one repeats.
    routes: BTreeMap<String, Vec<Reply>>,
    requests: Vec<Request>,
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

    /// The requests since the last call.
    pub fn log(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    /// The paths asked for since the last call.
    pub fn requests(&self) -> Vec<String> {
        self.log().into_iter().map(|request| request.path).collect()
    }
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let head: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let headers = head.iter().skip(1).filter_map(|line| line.split_once(": "));
    let request = Request {
        path: head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default().to_owned(),
        arrived: Instant::now(),
        headers: headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect(),
    };
    let reply = {
        let mut state = state.lock().unwrap();
        state.requests.push(request.clone());
        // As squid does, it refuses a tunnel to a port that is not for TLS.
        let unknown = if head.first().is_some_and(|line| line.starts_with("CONNECT ")) { 403 } else { 404 };
        // A route without a query takes any.
        let route =
            Some(&*request.path).filter(|path| state.routes.contains_key(*path)).or(request.path.split('?').next());
        state.routes.get_mut(route.unwrap_or_default()).map_or(Reply::Status(unknown), |replies| {
            if replies.len() > 1 { replies.remove(0) } else { replies[0].clone() }
        })
    };
    let (status, header, body): (u16, String, &[u8]) = match &reply {
        Reply::Status(status) => (*status, String::new(), &[]),
        Reply::With(status, line) => (*status, format!("{line}\r\n"), &[]),
        Reply::Whole(body) => (200, String::new(), body),
        Reply::Body(body) | Reply::Truncated(body) | Reply::Stalled(body) => part(&request, body),
    };
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 {status} X\r\nDate: {DATE}\r\nContent-Length: {length}\r\n{header}Connection: close\r\n\r\n"
    )?;
    let is_cut = matches!(reply, Reply::Truncated(_) | Reply::Stalled(_));
    stream.write_all(&body[..if is_cut { length / 2 } else { length }])?;
    if matches!(reply, Reply::Stalled(_)) {
        stream.read_to_end(&mut Vec::new())?;
    }
    Ok(())
}

fn part<'a>(request: &Request, body: &'a [u8]) -> (u16, String, &'a [u8]) {
    let tag = format!("\"{:x}\"", body.iter().take(4096).map(|byte| usize::from(*byte)).sum::<usize>());
    let range = request.header("range").filter(|_| request.header("if-range").is_none_or(|known| known == tag));
    match range.and_then(|range| range.strip_prefix("bytes=")?.strip_suffix('-')?.parse::<usize>().ok()) {
        None => (200, format!("ETag: {tag}\r\n"), body),
        Some(start) if start >= body.len() => (416, String::new(), &[]),
        Some(start) => {
            (206, format!("Content-Range: bytes {start}-{}/{}\r\n", body.len() - 1, body.len()), &body[start..])
        }
    }
}
