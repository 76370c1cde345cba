//! Kernel sources, against servers on loopback that are laid out like the real archives.

use serde_json::json;
use sha1::{Digest, Sha1};

use crate::support::archive::{
    Debian, deb, image_of, keep_in_snapshot, kernel_deb, modules_of, release_file, sha256, stanza,
};
use crate::support::server::{Reply, Server};
use crate::support::{BOOT_SETS, Place, column, kernel_folder, release};

#[track_caller]
fn boots_as(place: &Place, source: &str, kernel: &str) {
    assert_eq!(
        place.run(&format!("exec --cold --swap none --kernel '{source}' -- uname -r")).exits(0).stdout.trim(),
        release(kernel)
    );
}

#[test]
fn debians_layouts_are_put_together_and_pins_follow_them() {
    let mut debian = Debian::start();
    let place = debian.serve(Place::with_matrix("kernels: {old: debian:6.1, split: debian:8.1, gone: debian:5.10}"));
    debian.publish_kernel("6.1.900", "7.0");
    debian.publish("linux-image-8.1-cloud-amd64", "8.1.2-1", deb(&[]), "linux-image-8.1.2-cloud-amd64");
    debian.publish("linux-binary-unsigned-8.1.2-cloud-amd64", "8.1.2-1", deb(&image_of("6.1", "r")), "");
    debian.publish("linux-modules-8.1.2-cloud-amd64", "8.1.2-1", deb(&modules_of("6.1", "r")), "");
    debian.publish("linux-base-8.1.2-cloud-amd64", "8.1.2-1", deb(&[]), "");
    debian.publish("linux-image-8.1.3-cloud-amd64", "8.1.3-1", deb(&[]), "linux-binary-8.1.3-cloud-amd64");
    debian.publish_kernel("8.2~rc1", "7.1");

    let update = place.run("kernels update --json").exits(0).json();
    assert_eq!(column(&update["moved"], "to"), ["6.1.900-cloud-amd64", "8.1.2-cloud-amd64"]);
    assert_eq!(json!([update["new_series"], update["ended"]]), json!([["8.2"], ["debian:5.10"]]));
    assert!(
        update["incomplete"][0]
            .as_str()
            .unwrap()
            .starts_with("8.1.3-cloud-amd64: no suite has linux-binary-8.1.3-cloud-amd64")
    );
    assert_eq!(
        column(&place.run("kernels list --available --json").exits(0).json(), "source"),
        ["debian:6.1.900-1", "debian:8.1.2-1", "debian:8.1.3-1", "debian:8.2~rc1-1"]
    );
    boots_as(&place, "split", "6.1");
    boots_as(&place, "debian:latest", "7.1");
    debian.publish_kernel("8.2", "7.0");
    boots_as(&place, "debian:latest", "7.0");
    place.run("kernels fetch debian:8.7").exits(2).says("unknown Debian kernel `8.7`");
}

#[test]
fn an_index_that_the_keyring_does_not_vouch_for_is_refused() {
    let (mut debian, other) = (Debian::start(), Debian::start());
    debian.publish("linux-image-8.0-cloud-amd64", "8.0-1", deb(&[]), "");
    let with_other_key = other.serve(Place::new()).env("PEAKRIG_MIRROR", format!("{}/debian", debian.server.url));
    with_other_key.run("kernels list --available").exits(4).says("the signature on the index of sid is not good");
    debian.server.put("/debian/dists/sid/main/binary-amd64/Packages", "Package: forged\n");
    debian.serve(Place::new()).run("kernels list --available").exits(4).says("the checksum is");
}

#[test]
fn the_snapshot_archive_supplies_a_release_that_no_suite_lists() {
    let mut debian = Debian::start();
    debian.publish("linux-image-8.0-cloud-amd64", "8.0-1", deb(&[]), "");
    let (name, package) = ("linux-image-6.9.7-cloud-amd64-unsigned", kernel_deb("7.0", "r"));
    let hash = hex::encode(Sha1::digest(&package));
    let file = json!({"archive_name": "debian", "path": "/pool/main/l/linux", "name": "k.deb", "size": package.len(), "first_seen": "20240627T205142Z"});
    for (path, answer) in [
        ("package/linux/".to_owned(), json!({"result": [{"version": "6.10-1~exp1"}, {"version": "6.9.7-1"}]})),
        (
            "package/linux/6.9.7-1/binpackages".to_owned(),
            json!({"result": [{"name": name, "version": "6.9.7-1"}, {"name": "linux-doc", "version": "6.9.7-1"}]}),
        ),
        (
            format!("binary/{name}/6.9.7-1/binfiles?fileinfo=1"),
            json!({"result": [{"hash": hash, "architecture": "amd64"}], "fileinfo": {&hash: [file]}}),
        ),
    ] {
        debian.server.put(&format!("/mr/{path}"), answer.to_string());
    }
    debian.server.put("/archive/debian/20240627T205142Z/pool/main/l/linux/k.deb", package);
    boots_as(&debian.serve(Place::new()).env("PEAKRIG_SNAPSHOT_ARCHIVE", &debian.server.url), "debian:6.9", "7.0");
}

#[test]
fn modules_that_the_pool_lacks_are_pinned_from_the_snapshot_archive() {
    let mut debian = Debian::start();
    let place = debian.serve(Place::with_matrix("kernels: {k: debian:8.0}"));
    let place = place.env("PEAKRIG_SNAPSHOT_ARCHIVE", &debian.server.url);
    let missing = || place.run("kernels list --json").exits(0).json()[0]["missing"].clone();
    debian.publish("linux-binary-8.0-cloud-amd64", "8.0-1~bpo13+1", deb(&image_of("6.1", "r")), "");
    place.run("kernels update").exits(0);
    assert_eq!(missing(), json!(["linux-modules-8.0-cloud-amd64", "linux-base-8.0-cloud-amd64"]));

    let modules = deb(&modules_of("6.1", "r"));
    keep_in_snapshot(&debian.server, "linux-modules-8.0-cloud-amd64", "8.0-1~bpo13+1", modules);
    place.run("kernels update").exits(0).says("the snapshot archive supplies linux-modules-8.0-cloud-amd64");
    assert_eq!(missing(), json!(["linux-base-8.0-cloud-amd64"]));
    // 6.1 answers only with its modules.
    boots_as(&place, "k", "6.1");
}

#[test]
fn mainline_builds_are_found_by_their_checksums() {
    let server = Server::start();
    let place = Place::new().own_cache(BOOT_SETS).env("PEAKRIG_MAINLINE_ARCHIVE", &server.url);
    let build = |folder: &str, builds: &[(&str, &str)]| {
        let mut sums = "# Checksums, check with the command below:\n#\n# Checksums-Sha1:\n".to_owned();
        for (time, kernel) in builds {
            for (part, package) in
                [("image-unsigned", deb(&image_of(kernel, "r"))), ("modules", deb(&modules_of(kernel, "r")))]
            {
                let name = format!("linux-{part}-8.0.0-080000-generic_8.0.0-080000.{time}_amd64.deb");
                sums += &format!("{}  {name}\n{}  {name}\n", "a".repeat(40), sha256(&package));
                server.put(&format!("/{folder}/{name}"), package);
            }
        }
        server.put(&format!("/{folder}/CHECKSUMS"), sums);
    };
    server.put(
        "/",
        ["?C=N", "daily/", "v5.4/", "v8.10/", "v8.11-rc1/", "v8.9/", "v8.9-rc7/"]
            .map(|link| format!("<a href=\"{link}\">{link}</a>\n"))
            .concat(),
    );
    build("v5.4", &[("201911242031", "7.0")]);
    build("v8.9/amd64", &[("202701010000", "7.0"), ("202701020000", "6.1")]);
    build("v8.10/amd64", &[]);
    build("v8.11-rc1/amd64", &[("202702010000", "7.1")]);
    boots_as(&place, "mainline:latest", "6.1");
    assert_eq!(
        column(&place.run("kernels fetch --json mainline:latest-rc mainline:5.4").exits(0).json(), "release"),
        [release("7.1"), release("7.0")]
    );
    place.run("kernels fetch mainline:v8.10").exits(2).says("no packages for mainline:v8.10");

    // The real server refuses in passing. A refusal that lasts must not make an older tag the latest.
    let sums = "/v8.10/amd64/CHECKSUMS";
    server.script(sums, vec![Reply::Status(403), Reply::Status(410), Reply::Body(Default::default())]);
    server.requests();
    place.run("kernels fetch mainline:latest").exits(0);
    assert_eq!(server.requests().iter().filter(|path| *path == sums).count(), 3);
    server.script(sums, vec![Reply::Status(410)]);
    place.run("kernels fetch mainline:latest --patience 1s").exits(4).says("HTTP 410");
}

#[test]
fn a_kernel_that_ubuntu_ships_is_found_in_its_suite() {
    let server = Server::start();
    let mut index = String::new();
    for (part, package) in [("image-unsigned", deb(&image_of("6.1", "r"))), ("modules", deb(&modules_of("6.1", "r")))] {
        index += &stanza(
            &format!("linux-{part}-7.0.0-39-generic"),
            "7.0.0-39.39",
            &format!("pool/{part}.deb"),
            &package,
            "",
        );
        server.put(&format!("/pool/{part}.deb"), package);
    }
    server.put("/dists/", r#"<a href="/ubuntu/">up</a> <a href="noble/">n</a> <a href="noble-updates/">n</a> <a href="resolute-updates/">r</a>"#);
    server.put("/dists/resolute-updates/Release", release_file(&index));
    server.put("/dists/resolute-updates/main/binary-amd64/Packages", index);
    boots_as(
        &Place::new().own_cache(BOOT_SETS).env("PEAKRIG_UBUNTU_ARCHIVE", &server.url),
        "ubuntu:7.0.0-39-generic",
        "6.1",
    );
}

/// 6.1 has its virtio drivers as modules, so it answers only if they were found.
#[test]
fn several_debs_and_a_build_tree_bring_their_modules() {
    let place = Place::new().own_cache(BOOT_SETS);
    place.write("image.deb", deb(&image_of("6.1", "r")));
    place.write("modules.deb", deb(&modules_of("6.1", "r")));
    boots_as(&place, "image.deb,modules.deb", "6.1");
    place
        .run("exec --cold --kernel image.deb -- true")
        .exits(125)
        .says("This kernel lacks CONFIG_VIRTIO_PCI, or its module");

    let script = "mkdir -p tree/arch/x86/boot; cp \"$K/vmlinuz\" tree/arch/x86/boot/bzImage; cp -r \"$K/modules\" tree; cd tree; ls modules/*.ko | sed s/ko$/o/ > modules.order";
    let place = place.env("K", kernel_folder("6.1"));
    place.shell(script).exits(0);
    boots_as(&place, "./tree", "6.1");
}

#[test]
fn a_source_tree_is_patched_and_built_in_a_copy() {
    let place = Place::new().own_cache(BOOT_SETS).env("OLD", kernel_folder("7.0")).env("NEW", kernel_folder("6.1"));
    place.write("tree/Kbuild", "$OLD\n");
    place.write("change.patch", "--- a/Kbuild\n+++ b/Kbuild\n@@ -1 +1 @@\n-$OLD\n+$NEW\n");
    let build = r#"kernels build tree --json --build-command 'touch made; eval ln -s "\"$(cat Kbuild)\"" "\"$PEAKRIG_KERNEL_OUT\""'"#;
    place.run(&format!("{build} --patch change.patch --out built")).exits(0);
    boots_as(&place, "./built", "6.1");
    assert_eq!(place.run(build).exits(0).json()["release"], release("7.0"));
    place.run(&format!("{build} --patch change.patch --patch change.patch")).exits(2).says("a patch does not apply");
    assert_eq!((place.list("tree"), place.read("tree/Kbuild")), (vec!["Kbuild".to_owned()], "$OLD\n".to_owned()));
}
