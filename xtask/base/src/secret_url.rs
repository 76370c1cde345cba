//! URLs that may hold a login: a password, a token in place of the user's name, or one in the query.

use std::cmp::Ordering;
use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

/// Nothing says which part of a query is a token and which names the file. So a short digest stands for all of it.
const HIDDEN: &str = "hidden-query=";

/// An HTTP or HTTPS URL. It is printed and compared without its login and with a digest for its query.
#[derive(Clone)]
pub struct SecretUrl {
    public: Url,
    /// `USER:PASSWORD`, decoded.
    login: Option<Vec<u8>>,
    /// What the digest in `public` stands for. A URL that was read back from a stored result lacks it.
    query: Option<String>,
}

impl SecretUrl {
    pub fn parse(text: &str) -> Result<SecretUrl, String> {
        let why = match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => return Ok(SecretUrl::split(url)),
            Err(error) if text.contains("://") => format!(" ({error}; in a password, write / ? # as %2F %3F %23)"),
            _ => String::new(),
        };
        Err(format!("`{}` is not an http or https address{why}", redact_malformed(text)))
    }

    fn split(mut public: Url) -> SecretUrl {
        let pair = format!("{}:{}", public.username(), public.password().unwrap_or_default());
        // These fail only for a URL without a host, which has no login either.
        let _ = (public.set_password(None), public.set_username(""));
        let query = public.query().filter(|_| !hides_query(&public)).map(str::to_owned);
        if let Some(query) = &query {
            public.set_query(Some(&format!("{HIDDEN}{:.10}", crate::cache::digest(query.as_bytes()))));
        }
        SecretUrl { public, login: (pair != ":").then(|| percent_decode_str(&pair).collect()), query }
    }

    /// The URL without its login.
    pub fn public(&self) -> &Url {
        &self.public
    }

    /// For a request to this URL, and for nothing else. `None` if its query is not known.
    pub fn expose_target(&self) -> Option<Url> {
        let mut target = self.public.clone();
        if hides_query(&target) {
            target.set_query(Some(self.query.as_ref()?));
        }
        Some(target)
    }

    /// For the `Authorization` header of a request to this URL, and for nothing else.
    pub fn expose_login(&self) -> Option<&[u8]> {
        self.login.as_deref()
    }

    /// The URL without its login and without a slash at its end.
    pub fn trimmed(&self) -> &str {
        self.public.as_str().trim_end_matches('/')
    }

    /// A path in the folder that this URL names. Unless it has a query of its own, it keeps the folder's.
    pub fn below(&self, path: &str) -> SecretUrl {
        let folder = self.public[..url::Position::AfterPath].trim_end_matches('/');
        let mut public = Url::parse(&format!("{folder}/{path}")).expect("any text is a valid path");
        if public.query().is_none() {
            public.set_query(self.public.query());
        }
        SecretUrl { public, ..self.clone() }
    }

    /// The URL with `suffix` added to the last part of its path.
    pub fn with_suffix(mut self, suffix: &str) -> SecretUrl {
        self.public.set_path(&format!("{}{suffix}", self.public.path().trim_end_matches('/')));
        self
    }

    /// Where a redirect leads. The login goes along only to the same scheme, host and port.
    pub fn follow(&self, location: &str) -> Result<SecretUrl, url::ParseError> {
        Ok(SecretUrl::split(self.public.join(location)?).with_login_from(std::slice::from_ref(self)))
    }

    /// If it has no login, it takes that of the most similar URL on its own server; of equals, the last.
    /// A hidden query comes from a URL on that server that has the same.
    pub fn with_login_from(self, others: &[SecretUrl]) -> SecretUrl {
        let path = self.public.path();
        let shared =
            |other: &&SecretUrl| path.bytes().zip(other.public.path().bytes()).take_while(|(a, b)| a == b).count();
        let fitting =
            others.iter().filter(|other| other.login.is_some() && other.public.origin() == self.public.origin());
        let lent = fitting.max_by_key(shared).and_then(|other| other.login.clone());
        let same = |other: &&SecretUrl| {
            other.public.origin() == self.public.origin() && other.public.query() == self.public.query()
        };
        let query = others.iter().filter(same).find_map(|other| other.query.clone());
        SecretUrl { login: self.login.or(lent), query: self.query.or(query), public: self.public }
    }
}

fn hides_query(url: &Url) -> bool {
    url.query().and_then(|query| query.strip_prefix(HIDDEN)).is_some_and(|digest| digest.len() == 10)
}

impl fmt::Display for SecretUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.public.as_str())
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Ord for SecretUrl {
    fn cmp(&self, other: &SecretUrl) -> Ordering {
        self.public.cmp(&other.public)
    }
}

impl PartialOrd for SecretUrl {
    fn partial_cmp(&self, other: &SecretUrl) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for SecretUrl {
    fn eq(&self, other: &SecretUrl) -> bool {
        self.public == other.public
    }
}

impl Eq for SecretUrl {}

/// Whether the text is meant as a URL, however malformed.
pub fn looks_like_url(text: &str) -> bool {
    let is_scheme = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
        || text.starts_with("http:")
        || text.starts_with("https:")
}

/// Input that was refused, made fit to quote. Nothing says where its login starts, so all before its last `@` goes,
/// and so does a URL's query.
pub fn redact_malformed(text: &str) -> String {
    if let Some((start, query)) = text.split_once('?').filter(|(start, _)| start.contains(":/")) {
        // With an `@` after it, the `?` may be in a password or the `@` in a token.
        let shown = if query.contains('@') { start.split_inclusive('/').next().unwrap_or_default() } else { start };
        return format!("{}?***", redact_malformed(shown));
    }
    let at = text.split("@sha256:").next().and_then(|rest| rest.rfind('@'));
    let Some((before, after)) = at.map(|at| text.split_at(at)).filter(|(before, _)| before.contains(':')) else {
        return text.to_owned();
    };
    format!("{}***{after}", before.find("://").map_or("", |end| &before[..end + 3]))
}

/// Hides the login of each URL in a message, such as one from another program.
pub fn redact(message: &str) -> String {
    let hide = |(index, rest): (usize, &str)| -> String {
        let authority = rest.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
        authority.rfind('@').filter(|_| index > 0).map_or(rest.to_owned(), |at| format!("***{}", &rest[at..]))
    };
    message.split("://").enumerate().map(hide).collect::<Vec<_>>().join("://")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn url(text: &str) -> SecretUrl {
        SecretUrl::parse(text).unwrap()
    }

    #[test]
    fn a_login_stays_with_its_own_server() {
        let start = url("https://me:se%40cret@a.test/b/c");
        for (location, expected, has_login) in [
            ("../d", "https://a.test/d", true),
            ("https://a.test:443/e", "https://a.test/e", true),
            ("https://a.test:444/e", "https://a.test:444/e", false),
            ("http://a.test/e", "http://a.test/e", false),
            ("//b.test/e", "https://b.test/e", false),
        ] {
            let next = start.follow(location).unwrap();
            assert_eq!((&*next.to_string(), next.expose_login()), (expected, has_login.then_some(&b"me:se@cret"[..])));
        }
        let known = [url("http://x@a.test/one/k"), url("http://y@a.test/two/k"), url("http://z@b.test/one/l")];
        assert_eq!(url("http://a.test/one/l").with_login_from(&known).expose_login(), Some(&b"x:"[..]));
    }

    #[test]
    fn a_query_reaches_only_its_own_server_and_still_tells_files_apart() {
        let target = |url: SecretUrl| url.expose_target().map(String::from);
        let known = [url("https://a.test/k?id=1&sig=SECRET"), url("https://a.test/k?id=2&sig=SECRET")];
        assert!(known[0] != known[1] && !format!("{known:?}").contains("SECRET"));
        let stored = known[1].to_string();
        assert_eq!((url(&stored), target(url(&stored))), (known[1].clone(), None));
        assert_eq!(target(url(&stored).with_login_from(&known)).unwrap(), "https://a.test/k?id=2&sig=SECRET");
        assert_eq!(target(url(&stored.replace("a.test", "b.test")).with_login_from(&known)), None);
        assert_eq!(target(known[0].below("l")).unwrap(), "https://a.test/k/l?id=1&sig=SECRET");
        assert_eq!(target(known[0].follow("//b.test/l?r").unwrap()).unwrap(), "https://b.test/l?r");
        assert_eq!(redact_malformed("htps://a.test/k?sig=SECRET"), "htps://a.test/k?***");
    }

    #[test]
    fn only_logins_are_redacted() {
        let plain = "parity@6.12 from https://a.test/@scope/k and oci:a.test/k@sha256:00, me@a.test";
        assert_eq!(redact(plain), plain);
        assert_eq!(redact("by socks5://me:p@ss@p:1, http://token@q/x"), "by socks5://***@p:1, http://***@q/x");
        assert_eq!(redact_malformed("oci:a.test/K@sha256:00"), "oci:a.test/K@sha256:00");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_password_is_shown_whether_or_not_the_url_is_well_formed(
            start in "(https?://|htps://|http:/|)",
            middle in "[a-z:@/?# %]{0,4}",
            end in "(a\\.test|a\\.test:8/k|a\\.test:x|)",
        ) {
            // After an `@`, these would end a well-formed host, and what follows would be a path.
            prop_assume!(!middle.split_once('@').is_some_and(|(_, rest)| rest.contains(['/', '?', '#'])));
            let shown = match SecretUrl::parse(&format!("{start}me:SECRET{middle}SECRET@{end}")) {
                Ok(url) => format!("{url} {url:?} {}", url.below("x")),
                Err(message) => message,
            };
            prop_assert!(!shown.to_uppercase().contains("SECRET"), "{shown}");
        }
    }
}
