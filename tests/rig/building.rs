//! Builds, with a `make` that stands in for kbuild and hands out a pinned kernel.

use crate::support::{Place, kernel_folder};

/// Its Kconfig takes the last line for each option, and drops those named in the source's file `unknown`.
const MAKE: &str = r#"objects=${2#O=}; mkdir -p "$objects/arch/x86/boot"; echo "$4" >> "$PEAKRIG_TEST_PLACE/targets"
config=$objects/.config
case $4 in
tinyconfig|defconfig) echo "CONFIG_FROM=\"$4\"" > "$config" ;;
olddefconfig) sed 's/^# \(CONFIG_.*\) is not set/\1=n/' "$config" | grep ^CONFIG_ | grep -vwFf unknown | tac | sort -sut= -k1,1 > "$config.new"
    mv "$config.new" "$config" ;;
bzImage) [ ! -e refusal ] || { cat refusal; exit 2; }
    cp "$K/vmlinuz" "$objects/arch/x86/boot/bzImage"; echo dwarf > "$objects/vmlinux" ;;
modules) mkdir -p "$objects/fs"; echo fs/own.o > "$objects/modules.order"; echo module > "$objects/fs/own.ko" ;;
esac"#;

fn place() -> Place {
    let place = Place::new().own_cache(&[]).env("K", kernel_folder("7.0"));
    place.script("bin/make", MAKE);
    place.write("tree/Kbuild", "");
    place.write("tree/unknown", "CONFIG_KASAN\nCONFIG_TYPO\nCONFIG_UBSAN_SHIFT\n");
    place
}

/// The values of some options in the exported config.
fn values<const N: usize>(place: &Place, names: [&str; N]) -> [String; N] {
    let config = place.read("out/config");
    let value = |name: &str| config.lines().find_map(|line| line.strip_prefix(&format!("CONFIG_{name}=")));
    names.map(|name| value(name).unwrap_or("absent").to_owned())
}

#[test]
fn an_option_that_the_kernel_is_built_for_has_to_take() {
    let place = place();
    let build = |flags: &str| place.run(&format!("kernels build tree --out out {flags}"));
    place.write("own.config", "\u{feff}CONFIG_KASAN=y\r\n");
    for flags in ["--config kasan", "--config own.config", "--base-config own.config"] {
        build(flags).exits(2).says("CONFIG_KASAN is n, not y");
    }
    build("--config CONFIG_TYPO=m").exits(2).says("CONFIG_TYPO is n, not m");
    assert!(!place.read("targets").contains("bzImage"));
    let command = r#"--build-command 'ln -s "$K/vmlinuz" "$PEAKRIG_KERNEL_OUT"'"#;
    build(&format!("--config kasan {command}")).exits(2).says("CONFIG_KASAN is n, not y");

    build("--config ubsan --config kasan --config KASAN=n --config NR_CPUS=64 --config 'CONFIG_CMDLINE=a=\"b c\"'")
        .exits(0)
        .says("is off: UBSAN_SHIFT\n");
    assert_eq!(values(&place, ["UBSAN", "NR_CPUS", "CMDLINE"]), ["y", "64", r#""a=\"b c\"""#]);
}

#[test]
fn symbols_are_kept_where_there_is_debug_information() {
    let place = place();
    place.run("kernels build tree --out out --config debug --config MODULES=y").exits(0);
    assert_eq!([place.read("out/debug/vmlinux"), place.read("out/debug/fs/own.ko")], ["dwarf\n", "module\n"]);
    place.run("kernels build tree --out out --config debug").exits(0);
    assert!(place.path("out/debug/vmlinux").exists() && !place.path("out/debug/fs/own.ko").exists());
    place.run("kernels build tree --out out").exits(0);
    assert!(!place.path("out/debug/vmlinux").exists());
}

#[test]
fn a_base_config_gains_only_what_a_guest_needs() {
    let place = place();
    let build = |base: &str| place.run(&format!("kernels build tree --out out --base-config '{base}'"));
    let own = "CONFIG_NR_CPUS=512\nCONFIG_VIRTIO_PCI=m\n# CONFIG_VIRTIO_CONSOLE is not set\n\
               CONFIG_SYSTEM_TRUSTED_KEYS=\"debian/certs.pem\"\nCONFIG_MODULE_SIG_KEY=\"Kbuild\"\n";
    place.write("built/.config", own);
    place.shell("gzip < built/.config > config.gz").exits(0);
    for base in ["built/.config", "built", "config.gz"] {
        build(base).exits(0).says("VIRTIO_CONSOLE");
        let names = ["NR_CPUS", "VIRTIO_PCI", "VIRTIO_CONSOLE", "MEMCG", "SYSTEM_TRUSTED_KEYS", "MODULE_SIG_KEY"];
        assert_eq!(values(&place, names), ["512", "m", "y", "absent", "absent", "\"Kbuild\""]);
    }
    build("defconfig").exits(0);
    assert_eq!(values(&place, ["FROM", "VIRTIO_PCI"]), ["\"defconfig\"", "y"]);
    place.shell(r#"mkdir k; cp "$K/vmlinuz" k; echo CONFIG_HZ=300 > k/config"#).exits(0);
    place.write("matrix.yaml", "kernels: {shipped: ./k}");
    build("shipped").exits(0);
    assert_eq!(values(&place, ["HZ"]), ["300"]);

    build("tree/Kbuild").exits(2).says("it holds no kernel config");
    build("missing").exits(2).says("there is no such file or kernel");
    place.write("arm.config", "CONFIG_ARM64=y\n");
    build("arm.config").exits(2).says("add --arch arm64");
}

#[test]
fn a_commit_is_compiled_once_unless_the_host_was_at_fault() {
    let place = place();
    let commit = "git add -A; git -c user.name=a -c user.email=a@a.test commit -qm step";
    let refusals = ["a.c:1:2: error: expected ;", "a.c:1:2: fatal error: gelf.h: No such file or directory"];
    let steps = refusals.map(|refusal| format!("echo '{refusal}' > refusal; {commit}")).join("; ");
    place.shell(&format!("cd tree; git init -q; {commit}; {steps}")).exits(0);
    let compilations = |revision: &str, flags: &str, says: &str| {
        place.write("targets", "");
        for _ in 0..2 {
            place.run(&format!("kernels build git:{revision} --repo tree --json {flags}")).says(says);
        }
        place.read("targets").matches("bzImage").count()
    };
    assert_eq!(compilations("HEAD~2", "", "\"release\""), 1);
    assert_eq!(compilations("HEAD~2", "--config HZ=100", "\"release\""), 1);
    assert_eq!(compilations("HEAD~1", "", refusals[0]), 1);
    assert_eq!(compilations("HEAD", "", refusals[1]), 2);
}
