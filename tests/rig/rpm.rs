//! The distributions' kernels: RPM files and repositories, Ubuntu's series, and disk images as sources.

mod repository;

use serde_json::json;

use crate::support::archive::{deb, modules_of, release_file, sha256, stanza};
use crate::support::server::{Reply, Server};
use crate::support::{BOOT_SETS, Place, RIG, column, kernel_folder, release};
use repository::{Files, Repository, Signer, package, unbootable};

const SITES: &str =
    "alma alma-vault amazon centos centos-koji fedora fedora-archive fedora-koji fedora-updates-archive";

/// Every distribution's servers are folders of `server`, and `signer` is trusted.
fn mirrored(place: Place, server: &Server, signer: &Signer) -> Place {
    let mirrors = Vec::from_iter(SITES.split(' ').map(|site| format!("{site}={}/{site}", server.url)));
    place
        .own_cache(&[BOOT_SETS, &["signatures", "rpm-keys"]].concat())
        .env("PEAKRIG_RPM_MIRROR", mirrors.join(","))
        .env("PEAKRIG_RPM_KEYRING", signer.0.path("public"))
}

#[track_caller]
fn fetched(place: &Place, source: &str) -> String {
    column(&place.run(&format!("kernels fetch --json '{source}'")).exits(0).json(), "release").concat()
}

#[test]
fn a_repositorys_releases_boot_with_their_modules_and_are_bisected() {
    let (server, place) = (Server::start(), Place::new().own_cache(BOOT_SETS));
    let name = release("6.12-generic");
    let of_folder = |file: &str| {
        (format!("/lib/modules/{name}/{file}"), std::fs::read(kernel_folder("6.12-generic").join(file)).unwrap())
    };
    let (core, mut modules) = (vec![of_folder("vmlinuz"), of_folder("config")], modules_of("6.12-generic", &name));
    let mut repository = Repository::new(&server, "/os");
    repository.publish_kernel("6.12.0-9.el10", [&core, &modules], None);
    modules.retain(|(path, _)| !path.contains("zram"));
    repository.publish_kernel("6.12.0-10.el10", [&core, &modules], None);
    repository.publish_kernel("6.12.0-10.1.el10_0", [&core, &modules], None);
    let source = format!("rpm:{}/os#kernel", server.url);
    let line = format!("bisect --json --cold --swap none --old {source}-6.12.0-9.el10 --new {source} -- modprobe zram");
    let step = &place.run(&line).exits(0).json()["transitions"][0];
    assert_eq!(
        json!([step["last_old"], step["first_new"], step["repo_command"]]),
        json!(["6.12.0-9.el10.x86_64", "6.12.0-10.el10.x86_64", null])
    );
    place.run(&format!("bisect --old {source} --new {source}-6.12.0-9")).exits(2).says("which is older");
    place.run(&format!("bisect --old 6.1 --new {source}")).exits(2).says("are not releases of one distribution");
}

#[test]
fn pins_follow_a_repository_in_rpms_order_and_keep_no_login() {
    let server = Server::start();
    let source = format!("rpm:{}/os#kernel", server.url);
    let place = Place::with_matrix(&format!("kernels: {{el: '{}'}}", source.replace("//", "//me:SECRET@")));
    let place = place.own_cache(BOOT_SETS);
    let mut repository = Repository::new(&server, "/os");
    let mut update = |versions: &[&str]| {
        versions.iter().for_each(|version| drop(repository.publish_unbootable(version, None)));
        column(&place.run("kernels update --json").exits(0).json()["moved"], "to")
    };
    assert_eq!(update(&["6.12.0-10.el10", "6.12.0-9.el10", "6.12.0~rc7-99.el10"]), ["6.12.0-10.el10.x86_64"]);
    assert_eq!(update(&[]), [""; 0]);
    // By Debian's rules a letter comes after a digit.
    assert_eq!(update(&["6.12.0-10.1.el10_0"]), ["6.12.0-10.1.el10_0.x86_64"]);
    assert_eq!(update(&["1:6.11.0-1.el10"]), ["6.11.0-1.el10.x86_64"]);
    assert_eq!(update(&["6.13.0-1.el10"]), [""; 0]);
    assert!(server.log().iter().all(|request| request.header("authorization") == Some("Basic bWU6U0VDUkVU")));
    assert!(!place.read("images/kernels.yaml").contains("SECRET"));

    repository.publish_unbootable("1:6.11.0-2.el10", None);
    assert_eq!(fetched(&place, "el"), "6.11.0-1.el10.x86_64");
    assert_eq!(server.requests(), [""; 0]);
    assert_eq!(fetched(&place, &format!("{source}-latest")), "6.11.0-2.el10.x86_64");
    assert_eq!(fetched(&place, &format!("{source}-6.12")), "6.12.0-10.1.el10_0.x86_64");

    repository.publish("kernel", "1:6.11.0-3.el10", Vec::new());
    repository.publish("kernel-core", "1:6.11.0-3.el10", Vec::new());
    let typed = source.replace("//", "//me:SECRET@");
    let listed = place.run(&format!("kernels list --json --available {typed}-6.11")).exits(0).json();
    assert_eq!(column(&listed, "source"), [1, 2, 3].map(|number| format!("{source}-6.11.0-{number}.el10.x86_64")));
    assert_eq!(listed[2]["missing"], json!(["kernel-modules-core"]));
    let moved = place.run("kernels update").exits(0).says("to 6.11.0-2.el10.x86_64");
    moved.says("incomplete: 6.11.0-3.el10.x86_64: no suite has kernel-modules-core");
    place
        .run(&format!("kernels fetch {source}-rt"))
        .exits(2)
        .says("unknown kernel package `kernel-rt`; did you mean `kernel`?");
    place.run(&format!("kernels fetch {source}-7.0")).exits(2).says("the archive has no packages for");
    place.run(&format!("kernels fetch rpm:{}/none", server.url)).exits(2).says("names no RPM repository");
}

#[test]
fn a_distributions_pin_outlives_its_listing() {
    let (server, signer) = (Server::start(), Signer::new());
    let matrix = "kernels: {a: 'alma:9', c: 'centos:9', f: 'fedora:43', z: 'amazon:2023'}";
    let place = mirrored(Place::with_matrix(matrix), &server, &signer);
    Repository::new(&server, "/fedora/releases/43/Everything/x86_64/os")
        .publish_unbootable("6.17.1-300.fc43", Some(&signer));
    server.put("/amazon/al2023/core/mirrors/latest/x86_64/mirror.list", format!("{}/amazon/guid/\n", server.url));
    // The keys' ids are those of the real Koji's folders.
    let moves = [
        ("a", "5.14.0-570.1.1.el9_6", "/alma/9/BaseOS/x86_64/os", "/alma-vault/9.6/BaseOS/x86_64/os/Packages"),
        (
            "c",
            "5.14.0-725.el9",
            "/centos/9-stream/BaseOS/x86_64/os",
            "/centos-koji/kernel/5.14.0/725.el9/data/signed/8483c65d/x86_64",
        ),
        (
            "f",
            "6.17.4-300.fc43",
            "/fedora/updates/43/Everything/x86_64",
            "/fedora-koji/kernel/6.17.4/300.fc43/data/signed/31645531/x86_64",
        ),
        ("z", "6.1.188-1.amzn2023", "/amazon/guid", "/amazon/guid/Packages"),
    ];
    let files = moves
        .map(|(_, version, folder, _)| Repository::new(&server, folder).publish_unbootable(version, Some(&signer)));
    let update = place.run("kernels update --json").exits(0).json();
    assert_eq!(column(&update["moved"], "to"), moves.map(|(_, version, ..)| format!("{version}.x86_64")));
    assert!(!place.read("images/kernels.yaml").contains(&server.url), "a pin holds for any mirror");

    std::fs::remove_dir_all(place.path("cache/kernels")).unwrap();
    for ((name, version, folder, kept), files) in moves.into_iter().zip(files) {
        Repository::new(&server, folder);
        for (path, bytes) in files {
            server.script(&path, vec![Reply::Status(404)]);
            server.put(&format!("{kept}/{}", path.rsplit('/').next().unwrap()), bytes);
        }
        assert_eq!(fetched(&place, name), format!("{version}.x86_64"));
    }
    assert_eq!(
        place.run("kernels update --json").exits(0).json()["ended"],
        json!(["alma:9", "centos:9", "amazon:2023"])
    );
    Repository::new(&server, "/alma-vault/9.4/BaseOS/x86_64/os")
        .publish_unbootable("5.14.0-427.1.1.el9_4", Some(&signer));
    assert_eq!(fetched(&place, "alma:9.4"), "5.14.0-427.1.1.el9_4.x86_64");
}

#[test]
fn a_bad_package_or_list_is_refused_and_leaves_the_cache_whole() {
    let (server, signer, stranger) = (Server::start(), Signer::new(), Signer::new());
    let place = mirrored(Place::new(), &server, &signer);
    let (version, image) = ("5.14.0-1.el9", unbootable("5.14.0-1.el9.x86_64"));
    let good = package("kernel-core", version, &image, Some(&signer));
    let (cut, mut altered) = (good[..good.len() - 9].to_vec(), good.clone());
    altered[good.len() - 9] ^= 1;
    let escaping: Files = [image.clone(), vec![("/lib/UP/UP/UP/UP/UP/escaped.ko".to_owned(), vec![1])]].concat();
    let escaping = package("kernel-core", version, &escaping, Some(&signer));
    let publish = |bytes: &[u8]| {
        Repository::new(&server, "/alma/9/BaseOS/x86_64/os").publish("kernel-core", version, bytes.to_vec())
    };
    let refuses = |source: &str, code: i32, why: &str| {
        place.run(&format!("kernels fetch {source}")).exits(code).says(why);
        assert_eq!([place.list("cache/kernels"), place.list("cache/partial")].concat(), [""; 0]);
        assert!(!place.path("escaped.ko").exists());
    };
    for (bytes, why) in [
        (&cut, "it is cut off or altered"),
        (&altered, "it is cut off or altered"),
        (&good[..200].to_vec(), "it is cut off in its header"),
        (&b"<html>".to_vec(), "this is not an RPM package"),
        (&escaping, "the path /lib/../../../../../escaped.ko leaves its folder"),
    ] {
        place.write("core.rpm", bytes);
        refuses("core.rpm", 2, why);
        publish(bytes);
        refuses("alma:9", 4, why);
    }
    for (bytes, why) in [
        (
            package("kernel-core", "5.14.0-0.el9", &image, Some(&signer)),
            "it is listed as 5.14.0-1.el9, and is 5.14.0-0.el9",
        ),
        (package("kernel-core", version, &image, None), "it is not signed"),
        (package("kernel-core", version, &image, Some(&stranger)), "not by a key in RPM-GPG-KEY-AlmaLinux-9, public"),
    ] {
        publish(&bytes);
        refuses("alma:9", 4, why);
    }
    let path = publish(&good);
    server.put(&path, altered);
    refuses("alma:9", 4, "the checksum is");
    server.script(&path, vec![Reply::Status(404)]);
    refuses("alma:9", 4, "cannot fetch kernel-core-5.14.0-1.el9.x86_64.rpm");

    publish(&good);
    assert_eq!(fetched(&place, "alma:9"), "5.14.0-1.el9.x86_64");
    let place = place.env("PEAKRIG_RPM_KEYRING", stranger.0.path("public"));
    place.run("kernels fetch alma:9").exits(4).says("its signature is not good");
}

#[test]
fn rpm_files_and_a_folder_of_them_are_one_kernel() {
    let place = Place::with_matrix("kernels: {el: [rpms/core.rpm, rpms/more.rpm]}").own_cache(BOOT_SETS);
    let mut core = unbootable("6.12.0-1.x86_64");
    core.push(("/boot/vmlinuz-6.12.0-1.x86_64".to_owned(), core[0].1.clone()));
    place.write("rpms/core.rpm", package("kernel-core", "6.12.0-1", &core, None));
    let more = vec![("/lib/modules/6.12.0-1.x86_64/vmlinuz-virt.efi".to_owned(), vec![1])];
    place.write("rpms/more.rpm", package("kernel-uki-virt", "6.12.0-1", &more, None));
    for source in ["el", "rpms/core.rpm,rpms/more.rpm", "./rpms"] {
        assert_eq!(fetched(&place, source), "6.12.0-1.x86_64");
    }
    assert_eq!(place.list("cache/kernels").len(), 1);
}

#[test]
fn an_arm64_kernel_is_taken_out_of_its_efi_wrapper() {
    let image = [&[0; 24][..], &[6], &[0; 31], b"ARM\x64\0\0\0\0Linux version 6.12.0-1.el10.aarch64+64k "].concat();
    let packed = zstd::encode_all(&image[..], 1).unwrap();
    let place = [16, packed.len() as u32].map(u32::to_le_bytes).concat();
    let files =
        vec![("/lib/modules/r/vmlinuz".to_owned(), [&b"MZ\0\0zimg"[..], &place, &packed, b"signature"].concat())];
    let place = Place::new();
    place.write("core.rpm", package("kernel-64k-core", "6.12.0-1.el10", &files, None));
    let kernel = RIG.store.kernel(&RIG.project.source(place.path("core.rpm").to_str().unwrap()).unwrap()).unwrap();
    assert_eq!((std::fs::read(kernel.image()).unwrap(), kernel.platform.page_size), (image, 64 << 10));
}

#[test]
fn a_series_of_ubuntu_means_what_its_metapackages_install() {
    let server = Server::start();
    let suite = |name: &str, kernels: &[(&str, &str)]| {
        let mut index = String::new();
        for (flavour, release) in kernels {
            let (version, path) = (release.rsplit_once('-').unwrap().0, format!("pool/{release}.deb"));
            let image = deb(&[("./boot/vmlinuz-r".to_owned(), unbootable(release).remove(0).1)]);
            let depends = format!("linux-firmware, linux-image-{release}");
            index += &stanza(&format!("linux-image-{flavour}"), version, "pool/meta.deb", &[], &depends);
            index += &stanza(&format!("linux-image-{release}"), version, &path, &image, "");
            index += &stanza(&format!("linux-modules-{release}"), version, &path, &image, "");
            server.put(&format!("/{path}"), image);
        }
        server.put(&format!("/dists/{name}/Release"), format!("Version: 24.04\n{}", release_file(&index)));
        server.put(&format!("/dists/{name}/main/binary-amd64/Packages"), index);
    };
    server.put("/dists/", r#"<a href="noble/">n</a> <a href="noble-updates/">n</a>"#);
    suite("noble", &[("generic", "6.8.0-31-generic"), ("aws", "6.8.0-1008-aws")]);
    suite("noble-updates", &[("generic", "6.8.0-99-generic"), ("generic-hwe-24.04", "6.14.0-9-generic")]);
    let place = Place::with_matrix("kernels: {lts: 'ubuntu:24.04', old: 'ubuntu:24.04-aws'}");
    let place = place.own_cache(BOOT_SETS).env("PEAKRIG_UBUNTU_ARCHIVE", &server.url);
    let listed = place.run("kernels list --json --available ubuntu").exits(0).json();
    assert_eq!(column(&listed, "source"), ["ubuntu:24.04", "ubuntu:24.04-aws", "ubuntu:24.04-hwe"]);
    assert_eq!(column(&listed, "release"), ["6.8.0-99-generic", "6.8.0-1008-aws", "6.14.0-9-generic"]);
    assert_eq!(fetched(&place, "lts"), "6.8.0-99-generic");
    place.run("kernels update").exits(0).says("moved: ubuntu:24.04 from no pin to 6.8.0-99-generic");

    suite("noble-security", &[("generic", "6.8.0-100-generic")]);
    assert_eq!(
        [fetched(&place, "lts"), fetched(&place, "ubuntu:24.04-latest")],
        ["6.8.0-99-generic", "6.8.0-100-generic"]
    );
    assert_eq!(column(&place.run("kernels update --json").exits(0).json()["moved"], "to"), ["6.8.0-100-generic"]);
    place.run("kernels fetch ubuntu:24.04-hew").exits(2).says("did you mean `24.04-hwe`?");
    place.run("kernels fetch ubuntu:23.10").exits(2).says("Ubuntu's archive has no 23.10");
}

#[test]
fn like_picks_the_hosts_own_distribution() {
    let server = Server::start();
    let matrix =
        "kernels: {old: 'debian:5.10', ten: 'alma:10', stream: 'centos:9', nine: 'alma:9', lts: 'ubuntu:24.04'}";
    let mirrors = Vec::from_iter(SITES.split(' ').map(|site| format!("{site}={}", server.url)));
    let place = Place::with_matrix(matrix).env("PEAKRIG_RPM_MIRROR", mirrors.join(","));
    let place = place.env("PEAKRIG_UBUNTU_ARCHIVE", &server.url);
    let report = std::fs::read(format!("{}/tests/data/0.1.0/diagnosis.json", crate::support::CHECKOUT)).unwrap();
    let mut report: serde_json::Value = serde_json::from_slice(&report).unwrap();
    for (release, nearest) in [
        ("5.14.0-570.1.1.el9_6.x86_64", "nine; its own is --kernel 'alma:9#kernel-5.14.0-570.1.1.el9_6.x86_64'"),
        ("5.14.0-725.el9.x86_64", "stream; its own is --kernel 'centos:9#kernel-5.14.0-725.el9.x86_64'"),
        ("6.8.0-50-generic", "lts; its own is --kernel 'ubuntu:6.8.0-50-generic'"),
    ] {
        report["environment"]["kernel"] = release.into();
        place.write("host.json", report.to_string());
        // The archives are empty, so nothing boots.
        place.run("probe --like host.json").says(&format!("the nearest in the matrix is {nearest}"));
    }
}

#[test]
fn a_disk_image_is_pinned_by_its_digest() {
    let server = Server::start();
    let disk = |first: u8| [&[first; 510][..], &[0x55, 0xaa]].concat();
    server.put("/disk.raw", disk(1));
    let source = format!("image:{}/disk.raw", server.url);
    let place = Place::with_matrix(&format!("kernels: {{cloud: '{}'}}", source.replace("//", "//me:SECRET@")));
    let place = place.own_cache(BOOT_SETS);
    place.run("kernels update").exits(0);
    let pins = place.read("images/kernels.yaml");
    assert!(
        pins.contains(&format!("source: {source}#sha256={}", sha256(&disk(1)))) && !pins.contains("SECRET"),
        "{pins}"
    );
    assert_eq!(place.run("kernels list --json").exits(0).json()[0]["cached"], true);

    server.put("/disk.raw", disk(2));
    let file =
        |name: &str| column(&place.run(&format!("kernels fetch --json {name}")).exits(0).json(), "image").concat();
    assert_eq!(std::fs::read(file("cloud")).unwrap(), disk(1));
    place.run("kernels update").exits(0).says("moved");
    assert_eq!(std::fs::read(file("cloud")).unwrap(), disk(2));
    place.write("thin.qcow2", b"QFI\xfb\0\0\0\x03\0\0\0\0\0\0\x02\x10");
    place.run("kernels fetch image:thin.qcow2").exits(2).says("it names a backing file");
    place.run("kernels fetch image:none.qcow2").exits(2).says("none.qcow2 does not exist");
}

#[test]
fn distributions_are_columns_of_the_atlas_in_the_matrixs_order() {
    let kernels = "{z: 'fedora:43#latest', new: 'debian:7.3', y: 'ubuntu:24.04', x: 'alma:9', w: 'image:disk.raw'}";
    let place = Place::with_matrix(&format!(
        "kernels: {kernels}\nprofiles: {{default: {{kernel: [w, x, y, z], probes: surface}}}}"
    ));
    for (name, like) in [("w", "7.3"), ("x", "6.1"), ("y", "6.12"), ("z", "7.3")] {
        let snapshot = format!("{}/snapshots/surface@{like}.snap", crate::support::CHECKOUT);
        place.write(&format!("snapshots/surface@{name}.snap"), std::fs::read(snapshot).unwrap());
    }
    let atlas = place.run("atlas --json --probe surface").exits(0).json();
    assert!(
        atlas["kernels"].as_array().unwrap().ends_with(&["z", "y", "x", "w"].map(Into::into)),
        "{}",
        atlas["kernels"]
    );
    place.run("diff x y --snapshots --out upgrade").exits(1);
    assert!(place.read("upgrade/changes.md").contains("\n# What changes from x to y\n"));
}
