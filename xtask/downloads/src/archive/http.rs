//! Whole files over HTTP, from servers that may be busy, slow or behind a proxy.

use std::io::{self, Read};

use anyhow::{Context, Result};
use regex::Regex;

use super::Archives;
use super::body::{Ending, ResponseBody};
use super::pace::backoff;
use super::request::{HttpRequest, HttpStatus, Server};
use peakrig_base::input::bad_input;
use peakrig_base::secret_url::SecretUrl;

/// How often a file is read from its start.
const ATTEMPTS: u32 = 4;

pub(super) fn status(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<HttpStatus>().map(|status| status.0)
}

/// Some mirrors answer 403 for what they do not have.
pub fn is_not_found(error: &anyhow::Error) -> bool {
    matches!(status(error), Some(403 | 404 | 410))
}

/// The folders that an HTML index links to.
pub fn links(page: &str) -> Vec<String> {
    let link = Regex::new(r#"href="([^"/?]+)/""#).expect("a valid pattern");
    link.captures_iter(page).map(|found| found[1].to_owned()).collect()
}

impl Archives {
    /// Hands the body to `consume`, which sees no sign of a download that broke off and was resumed.
    /// It is called again, with the body from its start, if it rejects one or if resuming is not possible.
    pub(super) fn get<T>(&self, url: &SecretUrl, consume: impl FnMut(&mut dyn Read) -> Result<T>) -> Result<T> {
        self.transfer(url, consume).with_context(|| url.to_string())
    }

    fn transfer<T>(&self, url: &SecretUrl, mut consume: impl FnMut(&mut dyn Read) -> Result<T>) -> Result<T> {
        anyhow::ensure!(
            url.expose_target().is_some(),
            bad_input!("its query is not stored; give the whole URL, on the command line or in the matrix")
        );
        let request = HttpRequest::new(url, self.server_of(url), self.patience, self.stall_limit);
        let _turn = request.pace.turn();
        // A file in a pool never changes. For the others, a caching proxy has to ask the server.
        let caching = (!url.public().path().contains("/pool/")).then(|| ("Cache-Control", "max-age=0".to_owned()));
        let mut response = request.send(caching.as_slice())?;
        let mut attempt: u32 = 1;
        loop {
            let mut body = ResponseBody::new(&request, response);
            let error = match consume(&mut body) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let is_full =
                error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::StorageFull);
            response = match body.ending {
                Some(Ending::Failed(error)) => return Err(error),
                _ if is_full || attempt == ATTEMPTS => return Err(error),
                Some(Ending::StartOver(Some(whole))) => *whole,
                _ => {
                    std::thread::sleep(backoff(attempt));
                    request.send(&[("Cache-Control", "no-cache".to_owned())])?
                }
            };
            attempt += 1;
        }
    }

    fn server_of(&self, url: &SecretUrl) -> Server {
        let url = url.public().as_str();
        let below = |base: &SecretUrl| url.strip_prefix(base.trimmed())?.strip_prefix('/');
        let top_folder = self.snapshot_archive.as_ref().and_then(below).and_then(|path| path.split('/').next());
        if matches!(top_folder, Some("archive" | "file" | "mr")) {
            Server::Snapshot
        } else if url.contains("/dists/") || url.contains("/pool/") {
            Server::Repository
        } else if below(&self.mainline_archive).is_some() {
            Server::Mainline
        } else {
            Server::Other
        }
    }

    /// A listing or another small text.
    pub fn text(&self, url: &SecretUrl) -> Result<String> {
        self.get(url, |body| Ok(io::read_to_string(body.take(64 << 20))?))
    }
}
