//! What the headers of a response say.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use ureq::http::HeaderMap;

use peakrig_base::secret_url::SecretUrl;

/// As good as never, and safe to add to a clock.
const YEAR: Duration = Duration::from_secs(365 * 86_400);

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}

/// A date in one of HTTP's three forms (RFC 9110, 5.6.7), or in that of a `Release` file.
pub fn date(text: &str) -> Option<Timestamp> {
    let text = text.split_whitespace().collect::<Vec<&str>>().join(" ").replace("UTC", "GMT");
    jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true).parse_timestamp(&text).ok().or_else(|| {
        let forms = ["%A, %d-%b-%y %H:%M:%S GMT", "%a %b %d %H:%M:%S %Y"];
        Offset::UTC.to_timestamp(forms.iter().find_map(|form| DateTime::strptime(form, &text).ok())?).ok()
    })
}

/// A date counts from the server's own clock, since the host's may be off.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = text(headers, "retry-after").filter(|value| !value.is_empty())?;
    let pause = if value.bytes().all(|byte| byte.is_ascii_digit()) {
        value.parse().map_or(YEAR, Duration::from_secs)
    } else {
        let now = text(headers, "date").and_then(date).unwrap_or_else(Timestamp::now);
        // A date that has come is as good as none.
        Duration::try_from(date(value)?.duration_since(now)).ok().filter(|pause| !pause.is_zero())?
    };
    Some(pause.min(YEAR))
}

/// What `If-Range` takes to tell this version of a file from a later one.
pub fn validator(headers: &HeaderMap) -> Option<String> {
    text(headers, "etag").filter(|tag| !tag.starts_with("W/")).or(text(headers, "last-modified")).map(str::to_owned)
}

/// Where a partial body starts, and the length of the whole file if that is known.
pub fn content_range(headers: &HeaderMap) -> Option<(u64, Option<u64>)> {
    let (range, length) = text(headers, "content-range")?.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, length.parse().ok()))
}

/// Where a redirect from `from` leads.
pub fn location(headers: &HeaderMap, from: &SecretUrl) -> Result<SecretUrl> {
    let target = text(headers, "location").context("a redirect names no address")?;
    let to = from.follow(target).context("a redirect names a malformed address")?;
    let (old, new) = (from.public().scheme(), to.public().scheme());
    // Some listings are trusted only because they came over HTTPS.
    ensure!(["https", old].contains(&new), "a redirect leads from {old} to {new}");
    Ok(to)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn headers(pairs: &[(&str, &str)]) -> HeaderMap {
        pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn a_redirect_is_resolved_and_never_leaves_https() {
        let follow = |target: &str| {
            let to = location(&headers(&[("location", target)]), &SecretUrl::parse("https://a.test/b/c/d?q").unwrap());
            to.ok()?.expose_target().map(String::from)
        };
        for (target, expected) in [
            ("https://e.test/f", "https://e.test/f"),
            ("//e.test/f", "https://e.test/f"),
            ("/f?to=http://g", "https://a.test/f?to=http://g"),
            ("?r", "https://a.test/b/c/d?r"),
            ("./f", "https://a.test/b/c/f"),
            ("../../../f", "https://a.test/f"),
        ] {
            assert_eq!(follow(target).as_deref(), Some(expected));
        }
        assert_eq!([follow("http://a.test/f"), follow("ftp://a.test/f")], [None, None]);
    }

    #[test]
    fn an_odd_retry_after_is_none_or_bounded() {
        let read = |value: &str| retry_after(&headers(&[("retry-after", value)]));
        assert_eq!([read(""), read("-1"), read("soon"), read("Sun, 06 Nov 1994 08:49:37 GMT")], [None; 4]);
        assert_eq!([read("0"), read(&"9".repeat(30))], [Some(Duration::ZERO), Some(YEAR)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn each_form_of_a_date_gives_the_same_pause(now in 0..3_000_000_000i64, pause in 1..100_000i64) {
            let write = |second: i64, form: &str| Timestamp::from_second(second).unwrap().strftime(form).to_string();
            let usual = "%a, %d %b %Y %H:%M:%S GMT";
            for form in [usual, "%a, %e %b %Y %H:%M:%S UTC", "%A, %d-%b-%y %H:%M:%S GMT", "%a %b %e %H:%M:%S %Y"] {
                let sent = headers(&[("date", &write(now, usual)), ("retry-after", &write(now + pause, form))]);
                prop_assert_eq!(retry_after(&sent), Some(Duration::from_secs(pause as u64)));
            }
        }
    }
}
