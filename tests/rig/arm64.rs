//! Guests of the other architecture.

use std::fs;

use serde_json::json;

use crate::support::registry::gzip;
use crate::support::{Place, kernel_folder};

const EXEC: &str = "exec --kernel 7.3-arm64 --swap none";

#[test]
fn both_page_sizes_pass_with_the_one_deviation_and_say_their_size() {
    for (kernel, page_size) in [("7.3-arm64", 4096), ("7.3-arm64-16k", 16384)] {
        let report = Place::new().run(&format!("probe --kernel {kernel} --json")).exits(0).json();
        let found = [&report["verdict"], &report["deviations"], &report["environment"]["page_size"]];
        assert_eq!(json!(found), json!(["pass", ["peer-reset"], page_size]));
        assert_eq!(report["environment"]["architecture"], "aarch64");
    }
}

#[test]
fn a_files_architecture_is_read_from_it_however_it_is_wrapped() {
    let (place, image) = (Place::new(), fs::read(kernel_folder("7.3-arm64").join("vmlinuz")).unwrap());
    let packed = gzip(&image);
    let header = [&b"MZ\0\0zimg"[..], &64u32.to_le_bytes(), &(packed.len() as u32).to_le_bytes(), &[0; 48]].concat();
    place.write("Image.gz", &packed);
    place.write("vmlinuz.efi", [&header[..], &packed, b"a signature"].concat());
    for name in ["Image.gz", "vmlinuz.efi"] {
        let fetched = place.run(&format!("kernels fetch --json ./{name}")).exits(0).json();
        assert!(fs::read(fetched[0]["image"].as_str().unwrap()).unwrap() == image, "{name}");
        place.run(&format!("exec --kernel ./{name} --host-root -- true")).exits(2).says("this kernel is for arm64");
    }
    place.write("cut.gz", &packed[..packed.len() / 2]);
    place.run("kernels fetch ./cut.gz").exits(2).says("the compressed kernel is damaged");
}

#[test]
fn what_needs_the_hosts_architecture_is_refused_before_anything_is_fetched() {
    let place = Place::new().own_cache(&[]);
    place.run(&format!("{EXEC} --host-root -- true")).exits(2).says("with --root");
    place.run(&format!("{EXEC} --accel kvm -- true")).exits(2).says("--accel kvm cannot work");
    place.run("bisect --old 6.12 --new 7.3-arm64").exits(2).says("`diff` compares those");
    place.run("bisect --old 7.3-arm64 --new 7.3-arm64-16k").exits(2).says("pages of 16 KiB");
    place.run("kernels build debian:7.3 --config 64k-pages").exits(2).says("add --arch arm64");
    assert_eq!(
        [place.list("cache/downloads"), place.list("cache/kernels"), place.list("cache/packages")].concat(),
        [""; 0]
    );
}

#[test]
fn the_default_kernel_and_a_bare_fetch_stay_native() {
    let place = Place::with_matrix("kernels: {old: debian:6.12, arm: debian:7.3-arm64}");
    assert_eq!(place.run("exec --swap none -- uname -m").exits(0).stdout, "x86_64\n");
    assert_eq!(crate::support::column(&place.run("kernels fetch --json").exits(0).json(), "name"), ["old"]);
}

#[test]
fn a_cross_compiled_program_runs_as_under_cargo_and_can_be_a_root() {
    let place = Place::new().env("CARGO_MANIFEST_DIR", "the package").env("UNRELATED", "private");
    place.write("package/fixture", "a fixture\n");
    place.write("root/bin/.keep", "");
    place.run(&format!("{EXEC} --copy-out /usr/bin/busybox:root/bin/sh -- true")).exits(0);
    let line = "'cat fixture; echo $CARGO_MANIFEST_DIR $UNRELATED; exit 7'";
    let ran = place.shell(&format!("cd package; \"$PEAKRIG\" {EXEC} -- ../root/bin/sh -c {line}")).exits(7);
    assert_eq!(ran.stdout, "a fixture\nthe package\n");

    let in_root = "--root root --share package:/out:rw -- /bin/sh -c 'echo /bin/* $(uname -m) > /out/seen'";
    place.run(&format!("{EXEC} {in_root}")).exits(0);
    assert_eq!(place.read("package/seen"), "/bin/sh aarch64\n");
}

#[test]
fn diff_finds_parity_the_same_on_both_architectures() {
    Place::new().run("diff 7.3 7.3-arm64 --probe parity").exits(0);
}
