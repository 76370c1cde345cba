//! Memory nodes, drives, QEMU's own arguments and dumps.

use std::fs;

use crate::support::Place;

const EXEC: &str = "exec --kernel 6.12 --swap none";

#[test]
fn nodes_share_out_the_cpus_and_qemu_gets_its_arguments() {
    let script = "cd /sys/devices/system/node; cat has_memory node*/cpulist /sys/class/dmi/id/product_serial";
    let flags = "--numa 2 --cpus 3 --qemu-arg -smbios --qemu-arg 'type=1,serial=a b'";
    assert_eq!(Place::new().run(&format!("{EXEC} {flags} -- sh -c '{script}'")).exits(0).stdout, "0-1\n0-1\n2\na b\n");
}

#[test]
fn a_drive_changes_only_with_rw() {
    let place = Place::new();
    for name in ["kept", "changed"] {
        place.write(name, format!("old{}", "\0".repeat((1 << 20) - 3)));
    }
    let script =
        "for d in /dev/drive0 /dev/drive1; do head -c3 $d; printf new | dd of=$d conv=fsync; head -c3 $d; done";
    let ran = place.run(&format!("{EXEC} --delegation user --drive kept --drive changed:rw -- sh -ec '{script}'"));
    assert_eq!(ran.exits(0).stdout, "oldnewoldnew");
    assert_eq!([&place.read("kept")[..3], &place.read("changed")[..3]], ["old", "new"]);
}

#[test]
fn a_machine_that_cannot_be_made_is_refused() {
    let place = Place::new();
    place.write("odd", "three");
    place.write("disk", [0; 512]);
    for (flags, cause) in [
        ("--numa 17", "1 to 16 memory nodes"),
        ("--numa 4 --memory 64M", "each of 4 memory nodes needs at least 32M"),
        ("--drive missing", "missing: No such file"),
        ("--drive .", "neither a file nor a block device"),
        ("--drive odd", "it has 5 bytes"),
        ("--drive disk --drive disk:rw", "given twice"),
        ("--dump .", "is not a file"),
    ] {
        place.run(&format!("{EXEC} {flags} -- true")).exits(2).says(cause);
    }
}

#[test]
fn memory_is_dumped_at_a_panic_or_a_hang_and_at_no_other_end() {
    let place = Place::new();
    let run = |rest: &str| place.run(&format!("{EXEC} --memory 160M --dump out/core {rest}"));
    run("-- true").exits(0);
    run("-- poweroff -f").exits(125).says("the guest reset or powered off");
    assert!(place.list("out").is_empty());
    for (rest, status) in [("-- sh -c 'echo c > /proc/sysrq-trigger'", 123), ("--timeout 1s -- sleep 600", 124)] {
        run(rest).exits(status).says("the guest's memory is in");
        assert_eq!(place.list("out"), ["core"]);
        let core = fs::read(place.path("out/core")).unwrap();
        assert!(core.starts_with(b"\x7fELF") && core.len() > 160 << 20);
        assert!(String::from_utf8_lossy(&core[..16 << 10]).contains("VMCOREINFO\0\0OSRELEASE=6.12"));
        fs::remove_file(place.path("out/core")).unwrap();
    }
}

#[test]
fn root_under_systemd_runs_its_own_units_and_reads_their_journal() {
    let place = Place::new();
    place.write(
        "units.sh",
        "cat /proc/self/cgroup
        systemd-run -q --wait -u mine -p MemoryMax=32M cat /sys/fs/cgroup/system.slice/mine.service/memory.max
        journalctl --sync
        journalctl -o cat -t cat",
    );
    let ran = place.run(&format!("{EXEC} --delegation systemd-root --copy-in units.sh -- sh -e units.sh"));
    assert_eq!(ran.exits(0).stdout, "0::/\n33554432\n");
}

#[test]
fn a_console_log_goes_into_a_pipe_and_does_not_replace_it() {
    let script = format!(
        "mkfifo log; cat log & \"$PEAKRIG\" {EXEC} --console-log log -- sh -c 'echo hello > /dev/console'; wait; test -p log"
    );
    Place::new().shell(&script).exits(0).says("hello");
}
