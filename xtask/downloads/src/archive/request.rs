//! Asking for a file until its server answers: redirects, proxies, and which refusals pass.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};

use super::client::{self, Header, HttpResponse};
use super::pace::{OutOfPatience, ServerPace, backoff};
use super::{apt, headers, proxy};
use peakrig_base::secret_url::SecretUrl;

const MOST_REDIRECTS: u32 = 10;
/// For a server that has never answered. Most likely there is no way to it.
const TRIES_UNREACHED: u32 = 4;
/// For a refusal that should be over at once.
const TRIES_IN_PASSING: u32 = 6;

#[derive(Debug, thiserror::Error)]
#[error("HTTP {0}")]
pub struct HttpStatus(pub u16);

/// The servers that need manners of their own.
#[derive(Clone, Copy, PartialEq)]
pub enum Server {
    Snapshot,
    /// Under load it answers 403 or 410 for files that it has.
    Mainline,
    /// An archive that apt could use.
    Repository,
    Other,
}

pub struct HttpRequest {
    url: SecretUrl,
    server: Server,
    pub pace: Arc<ServerPace>,
    patience: Duration,
    stall_limit: Duration,
}

/// What to do about a failure.
enum Retry {
    None,
    Tries(u32),
    /// For as long as the patience lasts, and no sooner than the server has asked.
    Wait(Option<Duration>),
}

impl HttpRequest {
    pub fn new(url: &SecretUrl, server: Server, patience: Duration, stall_limit: Duration) -> HttpRequest {
        let site = url.public().origin().ascii_serialization();
        let pace = ServerPace::of(site, matches!(server, Server::Snapshot | Server::Mainline));
        HttpRequest { url: url.clone(), server, pace, patience, stall_limit }
    }

    /// A successful response, with its body still to be read.
    pub fn send(&self, extra: &[Header]) -> Result<HttpResponse> {
        let no_apt = apt::AptSettings::default();
        // apt's proxy is often a cache that serves nothing but package archives.
        let apt = if matches!(self.server, Server::Snapshot | Server::Repository) { &*apt::HOST } else { &no_apt };
        let (mut url, mut redirects, mut failures, start) = (self.url.clone(), 0, 0, Instant::now());
        loop {
            let choice = proxy::choose(&url, apt, |name| std::env::var(name).ok())?;
            self.pace.wait(self.patience)?;
            tracing::debug!("GET {}{}", url.public().origin().ascii_serialization(), url.public().path());
            let sent = client::send(&url, extra, choice.as_ref().map(|choice| &choice.proxy), self.stall_limit);
            let (retry, mut error) = match sent {
                Ok(response) if response.status().is_success() => {
                    self.pace.answered();
                    return Ok(response);
                }
                Ok(response) if matches!(response.status().as_u16(), 301..=303 | 307 | 308) => {
                    redirects += 1;
                    ensure!(redirects <= MOST_REDIRECTS, "there are more than {MOST_REDIRECTS} redirects");
                    url = headers::location(response.headers(), &url)?;
                    continue;
                }
                Ok(response) => (self.retry(&response), anyhow!(HttpStatus(response.status().as_u16()))),
                // The snapshot archive also sheds load by dropping connections.
                Err(error) if self.pace.has_answered() && is_network(&error) => (Retry::Wait(None), error.into()),
                Err(error) => (Retry::Tries(TRIES_UNREACHED), error.into()),
            };
            if let Some(proxy::ProxyChoice { proxy, named_by }) = choice {
                error = error.context(format!("through the proxy {} from {named_by}", client::site(proxy.uri())));
            }
            match retry {
                Retry::Wait(asked) => self.pace.refused(format!("{error:#}"), asked),
                Retry::Tries(tries) if failures + 1 < tries => {
                    failures += 1;
                    if start.elapsed() + backoff(failures) > self.patience {
                        return Err(OutOfPatience(format!("{error:#}")).into());
                    }
                    std::thread::sleep(backoff(failures));
                }
                Retry::Tries(_) | Retry::None => return Err(error),
            }
        }
    }

    fn retry(&self, response: &HttpResponse) -> Retry {
        let (status, asked) = (response.status().as_u16(), headers::retry_after(response.headers()));
        if status == 429 {
            self.pace.slow_down();
        }
        match (status, asked) {
            (408 | 429 | 500 | 502..=504, Some(Duration::ZERO)) => Retry::Tries(TRIES_IN_PASSING),
            (408 | 429 | 500 | 502..=504, _) => Retry::Wait(asked),
            (403 | 410, None | Some(Duration::ZERO)) if self.server == Server::Mainline => {
                Retry::Tries(TRIES_IN_PASSING)
            }
            (403 | 410, _) if self.server == Server::Mainline => Retry::Wait(asked),
            _ => {
                self.pace.answered();
                Retry::None
            }
        }
    }
}

fn is_network(error: &ureq::Error) -> bool {
    matches!(error, ureq::Error::Io(_) | ureq::Error::Timeout(_) | ureq::Error::ConnectionFailed)
}
