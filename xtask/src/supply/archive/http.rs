//! HTTP requests that outlast a busy server.

use std::io::Read;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use regex::Regex;
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

use super::Archives;

const ATTEMPTS: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("HTTP {code}")]
struct Status {
    code: u16,
    retry_after: Option<Duration>,
}

/// Some mirrors answer 403 for what they do not have.
pub fn is_not_found(error: &anyhow::Error) -> bool {
    error.downcast_ref::<Status>().is_some_and(|status| matches!(status.code, 403 | 404 | 410))
}

/// The folders that an HTML index links to.
pub fn links(page: &str) -> Vec<String> {
    let link = Regex::new(r#"href="([^"/?]+)/""#).expect("a valid pattern");
    link.captures_iter(page).map(|found| found[1].to_owned()).collect()
}

impl Archives {
    fn agent(&self) -> &Agent {
        static AGENT: OnceLock<Agent> = OnceLock::new();
        AGENT.get_or_init(|| {
            let tls =
                TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier).build();
            let limit = Some(self.stall_limit);
            Agent::config_builder()
                .tls_config(tls)
                .http_status_as_error(false)
                .user_agent(concat!("peakrig/", env!("CARGO_PKG_VERSION")))
                .timeout_resolve(limit)
                .timeout_connect(limit)
                .timeout_per_read(limit)
                .build()
                .into()
        })
    }

    /// Hands the body to `consume`. A busy server, or a body that `consume` rejects, is tried again.
    pub(super) fn get<T>(&self, url: &str, mut consume: impl FnMut(&mut dyn Read) -> Result<T>) -> Result<T> {
        let mut attempt: u32 = 0;
        loop {
            attempt += 1;
            let error = match self.request(url).and_then(|mut body| consume(&mut body)) {
                Ok(value) => return Ok(value),
                Err(error) => error,
            };
            let status: Option<&Status> = error.downcast_ref();
            let lasting: bool = status.is_some_and(|status| status.code < 500 && status.code != 429)
                || error
                    .downcast_ref::<std::io::Error>()
                    .is_some_and(|error| error.kind() == std::io::ErrorKind::StorageFull);
            if lasting || attempt == ATTEMPTS {
                return Err(error).with_context(|| url.to_owned());
            }
            let pause = status.and_then(|status| status.retry_after).unwrap_or(Duration::from_millis(125 << attempt));
            std::thread::sleep(pause.min(LONGEST_PAUSE));
        }
    }

    fn request(&self, url: &str) -> Result<impl Read + use<>> {
        let response = self.agent().get(url).call()?;
        if !response.status().is_success() {
            let seconds: Option<u64> =
                response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
            return Err(
                Status { code: response.status().as_u16(), retry_after: seconds.map(Duration::from_secs) }.into()
            );
        }
        Ok(response.into_body().into_reader())
    }

    /// A listing or another small text.
    pub fn text(&self, url: &str) -> Result<String> {
        self.get(url, |body| Ok(std::io::read_to_string(body.take(64 << 20))?))
    }
}
