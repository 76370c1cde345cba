//! One request and its response, directly or through a proxy.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use ureq::config::Config;
use ureq::http::Uri;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport};
use ureq::{Agent, Error, Proxy, ProxyProtocol};

use peakrig_base::pool::lock;
use peakrig_base::secret_url::SecretUrl;

pub type HttpResponse = ureq::http::Response<ureq::Body>;
pub type Header = (&'static str, String);

/// Follows no redirect, since the next address may need another proxy.
pub fn send(
    url: &SecretUrl,
    headers: &[Header],
    proxy: Option<&Proxy>,
    stall_limit: Duration,
) -> Result<HttpResponse, Error> {
    type Agents = HashMap<(Option<Proxy>, Duration), Agent>;
    static AGENTS: LazyLock<Mutex<Agents>> = LazyLock::new(Mutex::default);
    let new_agent = || -> Agent {
        let connector = Forwarding { usual: DefaultConnector::new(), direct: config(None, stall_limit) };
        Agent::with_parts(config(proxy, stall_limit), connector, DefaultResolver::default())
    };
    let uri: Option<Uri> = url.expose_target().and_then(|target| target.as_str().parse().ok());
    let uri = uri.ok_or_else(|| Error::BadUri(url.to_string()))?;
    let mut request = lock(&AGENTS).entry((proxy.cloned(), stall_limit)).or_insert_with(new_agent).get(&uri);
    for (name, value) in headers {
        request = request.header(*name, value);
    }
    let basic = |login: &[u8]| format!("Basic {}", openssl::base64::encode_block(login));
    if let Some(login) = url.expose_login() {
        request = request.header("Authorization", basic(login));
    }
    if let Some(proxy) = proxy.filter(|proxy| forwards(proxy, &uri))
        && let Some(user) = proxy.username()
    {
        let pair = format!("{user}:{}", proxy.password().unwrap_or_default());
        request = request.header("Proxy-Authorization", basic(pair.as_bytes()));
    }
    request.call()
}

fn config(proxy: Option<&Proxy>, stall_limit: Duration) -> Config {
    let host_has_roots = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| std::env::var_os(name).is_some())
        || ["/etc/ssl", "/etc/pki"].iter().any(|dir| Path::new(dir).exists());
    let roots = if host_has_roots { RootCerts::PlatformVerifier } else { RootCerts::WebPki };
    Agent::config_builder()
        .tls_config(TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(roots).build())
        .proxy(proxy.cloned())
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("peakrig/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(stall_limit))
        .timeout_connect(Some(stall_limit))
        .timeout_per_read(Some(stall_limit))
        .build()
}

/// Whether the proxy gets the request itself, and not a tunnel.
fn forwards(proxy: &Proxy, uri: &Uri) -> bool {
    matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https) && uri.scheme_str() == Some("http")
}

/// ureq asks a proxy for a tunnel even to port 80, which squid and apt's caches refuse.
#[derive(Debug)]
struct Forwarding {
    usual: DefaultConnector,
    /// For reaching the proxy itself.
    direct: Config,
}

impl Connector for Forwarding {
    type Out = Box<dyn Transport>;

    fn connect(&self, details: &ConnectionDetails, chained: Option<()>) -> Result<Option<Self::Out>, Error> {
        let Some(proxy) = details.config.proxy().filter(|proxy| forwards(proxy, details.uri)) else {
            return self.usual.connect(details, chained);
        };
        let to_proxy = ConnectionDetails {
            uri: proxy.uri(),
            addrs: details.resolver.resolve(proxy.uri(), &self.direct, details.timeout)?,
            config: &self.direct,
            current_time: details.current_time.clone(),
            run_connector: details.run_connector.clone(),
            register_shutdown: details.register_shutdown.clone(),
            ..*details
        };
        let origin = site(details.uri);
        Ok(self.usual.connect(&to_proxy, chained)?.map(|inner| Box::new(Forwarded { inner, origin }) as Self::Out))
    }
}

/// The scheme, host and port of an address, without its password.
pub fn site(uri: &Uri) -> String {
    let host = uri.authority().and_then(|authority| authority.as_str().rsplit('@').next());
    format!("{}://{}", uri.scheme_str().unwrap_or_default(), host.unwrap_or_default())
}

/// A connection to a proxy, which needs the whole address in each request's first line (RFC 9112, 3.2.2).
#[derive(Debug)]
struct Forwarded {
    inner: Box<dyn Transport>,
    origin: String,
}

impl Transport for Forwarded {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let output = self.inner.buffers().output();
        // No request here has a body, so nothing else starts like this.
        let Some(rest) = output[..amount].strip_prefix(b"GET /") else {
            return self.inner.transmit_output(amount, timeout);
        };
        let whole = [b"GET ", self.origin.as_bytes(), b"/", rest].concat();
        output.get_mut(..whole.len()).ok_or(Error::BadUri("too long".to_owned()))?.copy_from_slice(&whole);
        self.inner.transmit_output(whole.len(), timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }
}
