//! Getting pinned files from servers that misbehave.

use std::sync::Arc;

use crate::support::Place;
use crate::support::archive::{deb, kernel_deb, sha256};
use crate::support::server::{Reply, Server};

const IN_POOL: &str = "/debian/pool/k.deb";
const FETCH: &str = "kernels fetch k";

fn pinned(server: &Server, package: &[u8]) -> Place {
    let place = Place::with_matrix("kernels: {k: debian:9.9}").own_cache(&["qemu", "guest"]);
    let file = format!("{{archive: debian, path: pool/k.deb, sha256: '{}', seen: 20260101T000000Z}}", sha256(package));
    place.write("images/kernels.yaml", format!("version: 1\nsuites: [sid]\nkernels:\n  debian:9.9: {{release: r, version: 9.9-1, source: 'debian:9.9-1', packages: [{file}]}}\n"));
    place.env("PEAKRIG_MIRROR", format!("{}/debian/", server.url)).env("PEAKRIG_STALL_LIMIT", "1s")
}

fn is_clean(place: &Place) -> bool {
    place.list("cache/partial").is_empty() && place.list("cache/kernels").is_empty()
}

#[test]
fn a_lasting_fault_is_a_clear_error_and_a_passing_one_is_outlasted() {
    let (server, package) = (Server::start(), Arc::new(kernel_deb("7.0", "r")));
    let place = pinned(&server, &package);
    let faults = [
        (Reply::Status(404), "HTTP 404"),
        (Reply::Status(429), "HTTP 429"),
        (Reply::Status(503), "HTTP 503"),
        (Reply::Truncated(package.clone()), "the download broke off"),
        (Reply::Stalled(package.clone()), "timeout"),
        (Reply::Body(Arc::new(b"corrupt".to_vec())), "the checksum is"),
    ];
    for (reply, message) in &faults {
        server.script(IN_POOL, vec![reply.clone()]);
        place.run(FETCH).exits(4).says("cannot fetch k.deb").says(message);
        assert!(is_clean(&place) && place.list("cache/downloads").is_empty(), "{message}");
    }
    server.script(
        IN_POOL,
        vec![Reply::Status(429), Reply::Status(503), Reply::Truncated(package.clone()), Reply::Body(package)],
    );
    place.run(FETCH).exits(0);

    server.requests();
    place.run("exec --kernel k --cold -- true").exits(0);
    assert!(server.requests().is_empty());
}

#[test]
fn a_file_that_has_left_the_pool_comes_from_the_snapshot_archive() {
    let (server, package) = (Server::start(), kernel_deb("7.0", "r"));
    let kept = "/snapshot/archive/debian/20260101T000000Z/pool/k.deb";
    let place = pinned(&server, &package).env("PEAKRIG_SNAPSHOT_ARCHIVE", format!("{}/snapshot", server.url));
    server.put(kept, package);
    place.run(FETCH).exits(0);
    assert_eq!(server.requests(), [IN_POOL, kept]);
}

#[test]
fn no_path_in_a_package_leaves_its_folder() {
    let (server, outside) = (Server::start(), tempfile::tempdir().unwrap());
    let target = outside.path().display();
    let file = |path: &str, contents: &str| (path.to_owned(), contents.as_bytes().to_vec());
    for files in [
        vec![file(&format!("./{}{target}/vmlinuz", "../".repeat(12)), "x")],
        vec![file(&format!("{target}/vmlinuz"), "x")],
        vec![file("./config", &format!("-> {target}")), file("./config/vmlinuz", "x")],
    ] {
        let package = deb(&files);
        let place = pinned(&server, &package);
        server.put(IN_POOL, package);
        place.run(FETCH).exits(4).says(if files.len() == 1 { "leaves its folder" } else { "outside of destination" });
        assert!(is_clean(&place) && outside.path().read_dir().unwrap().next().is_none());
    }
}
