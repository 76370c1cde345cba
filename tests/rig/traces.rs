//! Traces with file and line, and dumps as artifacts.
//!
//! A small program stands in for the vmlinux of a pinned kernel, and the guest writes a trace of it to the
//! kernel's log. scripts/planted-bugs.py does the same with a real kernel.

use std::fs;

use serde_json::json;

use crate::support::archive::deb;
use crate::support::{Place, kernel_folder, release};

/// It prints the frame of its call of `report`, as a kernel would.
const HANDLER: &str = r#"#include <stdio.h>
void handler(void);
__attribute__((noipa)) void report(void) { printf("handler+%#tx/0x1000", (char *)__builtin_return_address(0) - (char *)handler); }
static inline __attribute__((always_inline)) void inner(void) {
    report();
}
__attribute__((noipa)) void handler(void) {
    inner();
    puts("");
}
static __attribute__((used)) void twin(void) {}
"#;
/// Its `twin` is 0x100 bytes from the next symbol, and the other one is nearer.
const MAIN: &str = "void handler(void);
void start_kernel(void) {}
static __attribute__((used, aligned(256))) void twin(void) {}
__attribute__((aligned(256))) void after_twin(void) {}
int main(void) { handler(); }
";
/// Both functions are at the address 0 of their sections.
const MODULE: &str = r#"int in_text(int a) { return a + 1; }
__attribute__((section(".init.text"))) int in_init(int a) { return a + 2; }
"#;

const RUN: &str = "probe --swap none --kernel k --probe mine";

/// Has the kernel in `k/`, and its symbols in `build/`.
fn project() -> Place {
    let place = Place::with_matrix(
        "kernels: {k: k/vmlinuz}\nprofiles: {default: {swap: none, probes: mine}}\n\
         probes: {mine: {command: sh log.sh, files: [log.sh]}}\n",
    );
    let image = fs::read(kernel_folder("7.0").join("vmlinuz")).unwrap();
    let note = regex::bytes::Regex::new(r"(?s-u)\x14\x00\x00\x00\x03\x00\x00\x00GNU\x00(.{20})").unwrap();
    let id = hex::encode(&note.captures(&image).unwrap()[1]);
    place.write("k/vmlinuz", image);
    // A folder above the tree has the name of one in it.
    for (name, text) in [("mm/handler.c", HANDLER), ("init/main.c", MAIN), ("drivers/my-mod.c", MODULE)] {
        place.write(&format!("kernel/linux/{name}"), text);
    }
    let script = format!(
        "mkdir build; cd build; top=../kernel/linux; cc='gcc -g -O2 -fno-toplevel-reorder'
         $cc -Wl,--build-id=0x{id} -o vmlinux $top/mm/handler.c $top/init/main.c
         $cc -Wl,--build-id -o another $top/mm/handler.c $top/init/main.c
         $cc -gz -c -o my-mod.ko $top/drivers/my-mod.c
         ./vmlinux"
    );
    let frame = place.shell(&script).exits(0).stdout;
    let lines = [
        &format!("BUG: KASAN: slab-use-after-free in {}", frame.trim()),
        "Call Trace:",
        &format!(" {}", frame.trim()),
        " in_text+0x1/0x10 [my_mod]",
        " in_init+0x1/0x10 [my_mod]",
        " twin+0x1/0x100",
        " twin+0x1/0x999",
        " elsewhere+0x1/0x10 [not_there]",
    ];
    place.write("log.sh", lines.map(|line| format!("echo '{line}' > /dev/kmsg\n")).concat());
    place
}

#[test]
fn a_trace_gets_the_files_and_lines_of_its_own_build() {
    let place = project();
    let lacks = "This kernel has no symbols here. For files and lines, build it with CONFIG_DEBUG_INFO";
    place.shell("cp build/another k/vmlinux").exits(0);
    let stale = place.run(RUN).exits(1).says(lacks);
    assert!(!stale.stderr.contains("handler.c"), "{}", stale.stderr);

    place.shell("cp build/vmlinux build/my-mod.ko k").exits(0);
    place.run(RUN).exits(1).says("kasan in handler\nat inner mm/handler.c:5\n").says(
        " in_text+0x1/0x10 [my_mod] drivers/my-mod.c:1\n in_init+0x1/0x10 [my_mod] drivers/my-mod.c:2\n \
         twin+0x1/0x100 init/main.c:3\n twin+0x1/0x999\n elsewhere+0x1/0x10 [not_there]\n",
    );

    let debug = |from: &str, to: &str| (format!("./usr/lib/debug/{to}"), fs::read(place.path(from)).unwrap());
    let release = release("7.0");
    let files = [
        debug("build/vmlinux", &format!("boot/vmlinux-{release}")),
        debug("build/my-mod.ko", &format!("lib/modules/{release}/kernel/drivers/my-mod.ko")),
    ];
    place.shell("rm k/vmlinux k/my-mod.ko").exits(0);
    place.write(&format!("k/linux-image-{release}-dbg_1_amd64.deb"), deb(&files));
    let record = &place.run("run --json --out out").exits(1).json()["cells"][0];
    let frame =
        |function, file, line, inlined| json!({"function": function, "file": file, "line": line, "inlined": inlined});
    let frames = [
        frame("inner", "mm/handler.c", 5, true),
        frame("handler", "mm/handler.c", 8, false),
        frame("in_text", "drivers/my-mod.c", 1, false),
        frame("in_init", "drivers/my-mod.c", 2, false),
        frame("twin", "init/main.c", 3, false),
    ];
    assert_eq!(record["traces"], json!({"kasan in handler": {"at": frames[0], "frames": frames}}));
    assert!(place.read("out/summary.md").contains("Call Trace:\n inner mm/handler.c:5 [inline]\n handler+0x"));
}

#[test]
fn a_dump_is_an_artifact_of_the_cell_that_panicked() {
    let crash = "command: 'echo c > /proc/sysrq-trigger'";
    let place = Place::with_matrix(&format!(
        "kernels: {{k: debian:7.0}}\nprofiles: {{default: {{swap: none, probes: [dies, lives, secret]}}}}\nprobes:\n  \
         dies: {{{crash}}}\n  lives: {{command: 'true'}}\n  secret: {{{crash}, redactions: [{{pattern: hunter2}}]}}\n"
    ));
    place.run("run --dump").exits(2).says("--out");
    let run = place.run("run --dump --memory 160M --json --out out").exits(1).says("cannot be redacted").json();
    let dump = "cells/dies@k@none@root@proactive/artifacts/vmcore";
    assert_eq!(
        Vec::from_iter(run["cells"].as_array().unwrap().iter().map(|cell| &cell["dump"])),
        [&json!(dump), &json!(null), &json!(null)]
    );
    assert_eq!(place.shell("cd out; find . -name vmcore").exits(0).stdout, format!("./{dump}\n"));
    assert!(place.path("out").join(dump).metadata().unwrap().len() > 160 << 20);
    assert!(place.read("out/summary.md").contains(dump));
}
