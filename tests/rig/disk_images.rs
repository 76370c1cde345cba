//! Whole disk images. `scripts/debian-image.sh` tries one with GRUB and cloud-init.

use std::fs;

use crate::support::{Place, RIG, tool};

const MODULES: [&str; 5] = ["fat", "vfat", "nls_cp437", "nls_ascii", "virtio_blk"];

/// Makes `small.qcow2`: systemd-boot, a kernel, and the root of a guest with systemd, which `init` starts.
fn make_image(place: &Place, init: &str) {
    let (store, kernel) = (&RIG.store, RIG.store.kernel(&RIG.project.source("6.12").unwrap()).unwrap());
    let copy = |from: &std::path::Path, to: &str| {
        fs::create_dir_all(place.path(to).parent().unwrap()).unwrap();
        fs::copy(from, place.path(to)).unwrap();
    };
    let loader = store.tools("systemd-boot").unwrap().path("usr/lib/systemd/boot/efi/systemd-bootx64.efi");
    copy(&loader, "esp/EFI/BOOT/BOOTX64.EFI");
    // The rig's own copy of the kernel is unpacked, and no EFI program any more.
    let package = &store.pins.kernels.kernels["debian:6.12"].release.packages[0];
    copy(&store.archives.fetch(&store.cache, package).unwrap().path, "kernel.deb");
    place.copy_busybox();
    let unpack = "./busybox ar p kernel.deb data.tar.xz | ./busybox unxz | ./busybox tar -xO";
    place.shell(&format!("{unpack} ./boot/vmlinuz-{} > esp/linux", kernel.release)).exits(0);
    let pack = "cd /; { echo proc sys dev run tmp root var var/run | xargs -n1; find bin sbin lib lib64 etc usr -xdev; } | cpio -o -H newc";
    place
        .shell(&format!(
            "\"$PEAKRIG\" exec --kernel 6.12 --swap none --delegation systemd-root -- sh -c '{pack}' > esp/root"
        ))
        .exits(0);
    let generator = "usr/lib/systemd/system-generators/systemd-debug-generator";
    copy(&store.tools("systemd").unwrap().path(generator), &format!("more/{generator}"));
    let modules = store.unpacked_modules(&kernel).unwrap();
    let names = MODULES.map(|name| format!("-name '{name}.ko*'")).join(" -o ");
    let found = place.shell(&format!("find '{}' {names}", modules.dir.display())).exits(0).stdout;
    found.lines().for_each(|path| copy(path.as_ref(), &format!("more/{}", path.rsplit('/').next().unwrap())));
    place.write("more/etc/systemd/system/multi-user.target", "[Unit]\nWants=dbus.service\n");
    let load = format!("rm -r /usr/lib/modules; for name in {}; do insmod /$name.ko*; done", MODULES.join(" "));
    place.script("more/start", &format!("{load}\n{init}"));
    let options = "console=ttyS0 quiet no_timer_check rdinit=/start systemd.unit=multi-user.target its.own";
    place.write(
        "esp/loader/entries/small.conf",
        format!("linux /linux\ninitrd /root\ninitrd /more\noptions {options}\n"),
    );
    let qemu_img = tool("qemu-img", "usr/bin/qemu-img");
    let pack = "(cd more; find . | ../busybox cpio -o -H newc -R 0:0) > esp/more";
    place.shell(&format!("{pack}; {qemu_img} convert -O qcow2 fat:esp small.qcow2")).exits(0);
}

const IMAGE: &str = "--kernel image:small.qcow2";

#[test]
fn an_image_boots_by_itself_is_saved_and_never_changes() {
    // A trial of KVM, which can come due at any run, boots a guest too.
    let place = Place::new().env("PEAKRIG_ACCEL", "tcg");
    make_image(&place, "exec /usr/lib/systemd/systemd");
    let before = fs::read(place.path("small.qcow2")).unwrap();
    let script = "grep -o its.own /proc/cmdline; cat /proc/1/comm /proc/self/cgroup; \
                  head -c4 /dev/vda | tr -d \"\\0\"; printf mark | dd of=/dev/vda conv=fsync";
    for boots in [true, false] {
        let ran = place.run(&format!("exec {IMAGE} -- sh -ec '{script}'")).exits(0);
        assert_eq!((ran.stdout.as_str(), ran.stderr.contains("to save it")), ("its.own\nsystemd\n0::/\n", boots));
    }
    for delegation in ["user", "systemd-user"] {
        let report = place.run(&format!("probe {IMAGE} --delegation {delegation} --json")).exits(0).json();
        assert_eq!(report["verdict"], "pass");
        assert_eq!(report["environment"]["kernel"], crate::support::release("6.12"));
    }
    place
        .run(&format!("exec {IMAGE} -- sh -c 'echo c > /proc/sysrq-trigger'"))
        .exits(123)
        .says("sysrq triggered crash");
    place.run(&format!("exec {IMAGE} --delegation v1 -- true")).exits(125).says("`v1` needs another boot");
    place.run(&format!("exec {IMAGE} --append quiet -- true")).exits(2).says("has its own command line");
    place.run(&format!("exec {IMAGE} --firmware bios -- true")).exits(2).says("no boot code for the BIOS");
    assert!(fs::read(place.path("small.qcow2")).unwrap() == before);
}

#[test]
fn an_image_with_no_way_in_says_what_it_needs() {
    let place = Place::new();
    make_image(&place, "printf 'small login: '; exec sleep 3600");
    place
        .run(&format!("exec {IMAGE} -- true"))
        .exits(125)
        .says("has no way in")
        .says("cloud-init with its NoCloud source");
}
