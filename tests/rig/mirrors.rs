//! The host's apt configuration, proxies, and indexes that have expired.

use crate::downloads::{FETCH, IN_POOL, PACKAGE, forget, pinning};
use crate::support::archive::{Debian, deb, with_apt};
use crate::support::server::{Reply, Server};
use crate::support::{Place, column};

#[test]
fn a_vendors_repository_is_not_taken_for_the_mirror() {
    let (vendor, mirror) = (Server::start(), Server::start());
    vendor.put("/debian/dists/stable/InRelease", "Origin: Vendor\n");
    mirror.put("/debian/dists/stretch/Release", "Origin: Debian\n");
    mirror.put(IN_POOL, PACKAGE.to_vec());
    let sources = format!("deb {}/debian stable main\ndeb {}/debian stretch main\n", vendor.url, mirror.url);
    with_apt(pinning(&PACKAGE), &sources, "").run(FETCH).exits(0);
    assert_eq!(vendor.requests(), ["/debian/dists/stable/InRelease"]);
}

#[test]
fn a_proxy_gets_plain_requests_unless_the_host_is_exempt() {
    let (mirror, proxy) = (Server::start(), Server::start());
    let address = format!("{}{IN_POOL}", mirror.url);
    mirror.put(IN_POOL, PACKAGE.to_vec());
    proxy.put(&address, PACKAGE.to_vec());
    let mut place = pinning(&PACKAGE);
    place.script("detect", &format!("echo {}", proxy.url));
    let (url, setting) = (&proxy.url, format!("Acquire::http {{ Proxy \"{}\"; }};", proxy.url));
    let detect = format!("Acquire::http::Proxy-Auto-Detect \"{}\";", place.path("detect").display());
    for (variables, settings, is_used) in [
        (format!("http_proxy={url}"), "", true),
        (format!("ALL_PROXY={url}"), "", true),
        (format!("https_proxy={url} HTTP_PROXY={url}"), "", false),
        (format!("http_proxy={url} NO_PROXY=example.test,127.0.0.0/8"), "", false),
        (format!("http_proxy={url}"), "Acquire::http::Proxy::127.0.0.1 \"DIRECT\";", false),
        (String::new(), &setting, true),
        (String::new(), &detect, true),
    ] {
        place = with_apt(place, "", settings).env("PEAKRIG_MIRROR", format!("{}/debian", mirror.url));
        forget(&place);
        place.shell(&format!("{variables} \"$PEAKRIG\" {FETCH}")).exits(0);
        let counts = (proxy.requests().len(), mirror.requests().len());
        assert_eq!(counts, if is_used { (1, 0) } else { (0, 1) }, "{variables} {settings}");
    }
}

#[test]
fn a_proxys_password_goes_to_it_alone_and_its_refusal_is_named() {
    let (mirror, proxy) = (Server::start(), Server::start());
    let address = format!("http://mirror.example.test{IN_POOL}");
    let place = with_apt(pinning(&PACKAGE), "", "")
        .env("PEAKRIG_MIRROR", "http://mirror.example.test/debian")
        .env("http_proxy", proxy.url.replace("//", "//me:se%40cret@"))
        .env("no_proxy", "127.0.0.1");
    proxy.script(&address, vec![Reply::Status(407)]);
    let refused = place.run(FETCH).exits(4).says(&format!("through the proxy {} from http_proxy: HTTP 407", proxy.url));
    assert!(!refused.stderr.contains("cret"));
    assert_eq!(proxy.log()[0].header("proxy-authorization"), Some("Basic bWU6c2VAY3JldA=="));

    proxy.script(&address, vec![Reply::With(302, format!("Location: {}{IN_POOL}", mirror.url))]);
    mirror.put(IN_POOL, PACKAGE.to_vec());
    place.run(FETCH).exits(0);
    assert_eq!((proxy.log().len(), mirror.log()[0].header("proxy-authorization")), (1, None));

    forget(&place);
    let place = place.env("https_proxy", &proxy.url).env("PEAKRIG_PATIENCE", "0s");
    place.run(&format!("{FETCH} --mirror https://mirror.example.test/debian")).exits(4).says("from https_proxy");
    assert_eq!(proxy.requests(), ["mirror.example.test:443"]);
    place.env("http_proxy", "gopher://p").run(FETCH).exits(2).says("http_proxy is not the address of");
}

#[test]
fn an_expired_suite_is_named_and_left_out_unless_that_is_turned_off() {
    let mut debian = Debian::start();
    debian.publish("linux-image-8.0-cloud-amd64", "8.0-1", deb(&[]), "");
    debian.sign("trixie", "Valid-Until: Fri, 01 Jan 2100 00:00:00 UTC\n");
    debian.publish("linux-image-8.1-cloud-amd64", "8.1-1", deb(&[]), "");
    debian.sign("sid", "Valid-Until: Wed, 01 Jan 2020 00:00:00 UTC\n");
    let (mut place, off) = (debian.serve(Place::new()), "Acquire::Check-Valid-Until \"false\";");
    for (options, settings, flag, is_heeded) in [
        ("", "", "", true),
        ("", "", "--allow-expired", false),
        ("", off, "", false),
        ("[check-valid-until=no]", "", "", false),
        ("[check-valid-until=yes]", off, "", true),
    ] {
        place = with_apt(place, &format!("deb {options} {}/debian sid main", debian.server.url), settings);
        let outcome = place.run(&format!("kernels list --available --json {flag}")).exits(0);
        let all = ["debian:8.0-1", "debian:8.1-1"];
        assert_eq!(
            column(&outcome.json(), "source"),
            all[..if is_heeded { 1 } else { 2 }],
            "{options} {settings} {flag}"
        );
        assert_eq!(outcome.stderr.contains("the index of sid has expired"), is_heeded);
    }
}
