//! A password in a URL reaches its server, and nothing else.

use std::process::Stdio;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::archive::{Debian, deb, image_of, sha256, tarball, with_apt};
use crate::support::server::{Reply, Server};
use crate::support::{Outcome, Place, eventually};

/// As a URL spells it. The server gets `hunter@2`.
const LOGIN: &str = "me:hunter%402";
const ENCODED: &str = "bWU6aHVudGVyQDI=";

fn with_login(url: &str) -> String {
    url.replacen("//", &format!("//{LOGIN}@"), 1)
}

#[track_caller]
fn run(place: &Place, line: &str) -> Outcome {
    let outcome = place.shell(&format!("export RUST_LOG=trace; {line}"));
    let shown = format!("{}{}", outcome.stdout, outcome.stderr);
    assert!(!shown.contains("hunter") && !shown.contains(ENCODED), "{line}\n{shown}");
    outcome
}

/// `inputs` are the files in which the test itself has written the password.
#[track_caller]
fn only_these_hold_it(place: &Place, inputs: &[&str]) {
    // The cache's copies of Debian's packages are large, and come from no URL of this test.
    let search = format!(
        "grep -rlaF -e hunter%40 -e hunter@ -e {ENCODED} --exclude-dir=packages . | sort; find . -name '*hunter*'"
    );
    assert_eq!(place.shell(&search).exits(0).stdout.lines().collect::<Vec<_>>(), inputs);
}

#[track_caller]
fn got_the_login(server: &Server, header: &str, encoded: &str) {
    let log = server.log();
    assert!(!log.is_empty(), "the server was not asked");
    for request in log {
        assert_eq!(request.header(header), Some(&*format!("Basic {encoded}")), "{request:?}");
    }
}

fn write_pins(place: &Place, kernels: Value) {
    let pins = json!({"version": 1, "suites": ["sid"], "kernels": kernels});
    place.write("images/kernels.yaml", format!("# Written by `peakrig kernels update`.\n{pins}"));
}

fn project() -> Place {
    let place = with_apt(Place::with_matrix("kernels: {k: debian:9.9, s: debian:9.8}").own_cache(&[]), "", "");
    let pin = |series: &str, archive: &str| {
        let package = json!({"archive": archive, "path": "pool/k_1_amd64.deb", "sha256": sha256(b""), "seen": "20260101T000000Z"});
        json!({"release": "r", "version": series, "source": format!("debian:{series}-1"), "packages": [package]})
    };
    let kernels = json!({"debian:9.9": pin("9.9", "debian"), "debian:9.8": pin("9.8", "debian-security")});
    write_pins(&place, kernels);
    place.env("PEAKRIG_PATIENCE", "0s")
}

#[test]
fn each_setting_sends_its_password_to_a_server_that_fails_and_shows_it_nowhere() {
    let (server, mut place) = (Server::start(), project());
    let url = with_login(&server.url);
    for (setting, command) in [
        ("mirror", "kernels fetch k"),
        ("mirror", "kernels fetch s"),
        ("mirror", "kernels update"),
        ("security-mirror", "kernels fetch s"),
        ("snapshot-archive", "kernels fetch k"),
        ("snapshot-archive", "run --kernel k --out out"),
        ("mainline-archive", "kernels list --available mainline"),
        ("ubuntu-archive", "kernels fetch ubuntu:9.0.0-1-generic"),
    ] {
        let variable = format!("PEAKRIG_{}={url}/x", setting.to_uppercase().replace('-', "_"));
        for line in
            [format!("{variable} \"$PEAKRIG\" {command}"), format!("\"$PEAKRIG\" {command} --{setting} {url}/x")]
        {
            run(&place, &line).exits(4);
            got_the_login(&server, "authorization", ENCODED);
        }
        run(&place, &format!("{variable} \"$PEAKRIG\" --help")).exits(0).says("PEAKRIG_MIRROR");
    }

    // A server that is busy, and a token in place of the user's name.
    server.script("/k.tar", vec![Reply::Status(503)]);
    run(&place, &format!("\"$PEAKRIG\" kernels fetch {url}/k.tar")).exits(4).says(&format!("{}/k.tar", server.url));
    got_the_login(&server, "authorization", ENCODED);
    run(&place, &format!("\"$PEAKRIG\" run --out out --kernel={}/k.tar", url.replace("me:", ""))).exits(4);
    got_the_login(&server, "authorization", "aHVudGVyQDI6");

    let proxied = "\"$PEAKRIG\" kernels fetch k --mirror http://mirror.example.test";
    run(&place, &format!("http_proxy={url} {proxied}")).exits(4);
    got_the_login(&server, "proxy-authorization", ENCODED);
    place = with_apt(place, "", &format!("Acquire::http::Proxy \"{url}\";"));
    run(&place, proxied).exits(4);
    got_the_login(&server, "proxy-authorization", ENCODED);
    place = with_apt(place, &format!("deb {url}/debian sid main"), "");
    run(&place, "\"$PEAKRIG\" run --kernel k --out out").exits(4).says("HTTP 404");
    got_the_login(&server, "authorization", ENCODED);
    only_these_hold_it(&place, &["./apt/sources.list"]);
}

#[test]
fn a_token_in_a_query_reaches_its_server_and_is_shown_nowhere() {
    let (server, place) = (Server::start(), project());
    let (first, second) = ("/k.tar?id=1&token=hunter%402", "/blob?signature=hunter%402");
    server.script(first, vec![Reply::With(302, format!("Location: {second}"))]);
    let line = format!("\"$PEAKRIG\" run --out out --kernel '{}{first}'", server.url);
    let outcome = run(&place, &line).exits(4).says("HTTP 404");
    assert_eq!(server.requests()[..2], [first, second]);

    let shown = regex::Regex::new(r"http://\S+/k\.tar\?hidden-query=\w{10}").unwrap();
    let output = outcome.stdout + &outcome.stderr;
    let stored = shown.find(&output).unwrap().as_str();
    run(&place, &format!("\"$PEAKRIG\" kernels fetch '{stored}'")).exits(2).says("its query is not stored");
    place.write("matrix.yaml", format!("kernels: {{k: '{}{first}'}}", server.url));
    run(&place, &format!("\"$PEAKRIG\" kernels fetch '{stored}'")).exits(4);
    assert_eq!(server.requests(), [first, second]);
    only_these_hold_it(&place, &["./matrix.yaml"]);
}

#[test]
fn a_redirect_takes_the_password_to_no_other_server() {
    let (server, other, place) = (Server::start(), Server::start(), project());
    server.script("/a", vec![Reply::With(302, format!("Location: {}/b", server.url))]);
    server.script("/b", vec![Reply::With(302, format!("Location: {}/c", other.url))]);
    run(&place, &format!("\"$PEAKRIG\" kernels fetch {}/a", with_login(&server.url))).exits(4);
    got_the_login(&server, "authorization", ENCODED);
    assert_eq!(other.log()[0].header("authorization"), None);
}

#[test]
fn input_that_is_refused_is_quoted_without_its_password() {
    let place = project();
    for bad in [
        "http://me:hunter/2@127.0.0.1:1/k",
        "htp://me:hunter@127.0.0.1:1/k",
        "me:hunter@127.0.0.1:1/k",
        "http://me:hunter@127.0.0.1:port/k",
        "oci:me:hunter@127.0.0.1:1/k",
    ] {
        for arguments in ["kernels fetch", "list --mirror", "probe --root", "list --kernel", "clean --limit", "clean"] {
            run(&place, &format!("\"$PEAKRIG\" {arguments} '{bad}'")).exits(2);
        }
        run(&place, &format!("PEAKRIG_MIRROR='{bad}' \"$PEAKRIG\" list"))
            .exits(2)
            .says("is not an http or https address");
        let matrix = Place::with_matrix(&json!({"kernels": {"k": bad}}).to_string());
        run(&matrix, "\"$PEAKRIG\" list").exits(2).says("matrix.yaml:1");
    }
    run(&place, "\"$PEAKRIG\" list --kernel 'http://me:hunter@127.0.0.1:1/k#sha256=0'").exits(2);
    let proxied = "http_proxy=http://hunter/2@127.0.0.1:1 \"$PEAKRIG\" kernels fetch k --mirror http://127.0.0.1:1";
    run(&place, proxied).exits(2).says("http_proxy is not the address of");
}

#[test]
fn no_result_of_any_command_holds_it() {
    let (server, mut debian) = (Server::start(), Debian::start());
    debian.publish("linux-image-1.0-cloud-amd64", "1.0-1", deb(&[]), "");
    let url = with_login(&server.url);
    let probes =
        json!({"p": {"command": "uname -r"}, "rooted": {"command": "true", "root": format!("{url}/gone.tar")}});
    let profile = json!({"kernel": "k", "swap": "none", "probes": ["p", "rooted"]});
    let matrix = json!({"kernels": {"k": format!("{url}/k.tar")}, "profiles": {"default": profile}, "probes": probes});
    let place = debian.serve(Place::with_matrix(&matrix.to_string()));
    let place = place.env("PEAKRIG_MIRROR", with_login(&format!("{}/debian", debian.server.url)));
    let rig = |line: &str| run(&place, &format!("\"$PEAKRIG\" {line}"));
    let [old, new] = ["7.0", "7.1"].map(|kernel| Arc::new(tarball(&image_of(kernel, "r"))));
    let publish = |path: &str, kernel: &Arc<Vec<u8>>| server.script(path, vec![Reply::Body(kernel.clone())]);

    // The first pin is one with the password in it, as older rigs wrote them.
    let pin = json!({"release": "7.0", "version": "7.0", "source": format!("{url}/k.tar#sha256={}", sha256(&old)), "packages": []});
    write_pins(&place, json!({format!("{url}/k.tar"): pin}));
    publish("/k.tar", &new);
    rig("kernels fetch k").exits(4).says(&format!("should be {}", sha256(&old)));
    publish("/k.tar", &old);
    rig("run --probe p --bless").exits(0);
    publish("/k.tar", &new);
    rig("kernels update").exits(0).says("moved");
    rig("kernels list --json").exits(0);

    rig("run --out shard --json").exits(4).says("HTTP 404");
    rig("merge shard --out all").exits(4);
    let triaged = rig("triage all --bisect --json").json();
    assert!(
        triaged["findings"].as_array().unwrap().iter().any(|finding| finding["bisection"].is_object()),
        "{triaged}"
    );
    rig("report all --out again").says("rooted");

    publish("/old.tar", &old);
    rig(&format!("run --kernel {url}/old.tar --probe p --bless --out named")).exits(0);
    rig(&format!("diff {url}/old.tar {url}/k.tar --probe p --swap none")).exits(1).says("/old.tar");
    rig(&format!("bisect --old {url}/old.tar --new {url}/k.tar --probe p --swap none --json")).exits(0);
    // A line that reproduces a cell has no login, and takes the matrix's.
    rig(&format!("kernels fetch {}/old.tar", server.url)).exits(0);

    let mut guest = place.command("exec --kernel k --swap none -- sh -c 'cat > /dev/null'");
    let mut guest = guest.stdin(Stdio::piped()).spawn().unwrap();
    eventually("QEMU runs", || !place.processes("qemu-system").is_empty());
    assert_eq!(place.processes("hunter"), []);
    drop(guest.stdin.take());
    assert!(guest.wait().unwrap().success());

    got_the_login(&server, "authorization", ENCODED);
    got_the_login(&debian.server, "authorization", ENCODED);
    only_these_hold_it(&place, &["./matrix.yaml"]);
}
