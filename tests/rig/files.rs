//! Files that go into a guest, come out of it, or fill it.

use std::os::fd::AsRawFd;
use std::path::Path;

use crate::support::Place;
use crate::support::guest::Kept;

const EXEC: &str = "exec --kernel 6.12 --swap none";

#[test]
fn the_kernels_own_files_come_out_whole_and_also_after_a_timeout() {
    let place = Place::new();
    let flags = "--timeout 2s --copy-out /proc/meminfo --copy-out /sys/fs/cgroup/rig/cell --copy-out log";
    place.run(&format!("{EXEC} {flags} -- sh -c 'echo so far > log; sleep 1000'")).exits(124);
    assert!(place.read("meminfo").starts_with("MemTotal:"));
    assert_eq!([place.read("cell/memory.max"), place.read("log")], ["max\n", "so far\n"]);
}

#[test]
fn a_copy_keeps_its_time_its_mode_and_its_holes() {
    let place = Place::new();
    place
        .shell("echo x > old; chmod 640 old; touch -d @1600000000 old; truncate -s 2G sparse; echo end >> sparse")
        .exits(0);
    let look = "stat -c \"%Y %a\" old; stat -c %s sparse; tail -c 4 sparse; test $(stat -c %b sparse) -lt 1000";
    let outcome = place.run(&format!("{EXEC} --copy-in old --copy-in sparse -- sh -c '{look}'")).exits(0);
    assert_eq!(outcome.stdout, "1600000000 640\n2147483652\nend\n");
}

#[test]
fn a_full_work_folder_is_an_errno() {
    Place::new().run(&format!("{EXEC} -- dd if=/dev/zero of=filler bs=1M")).exits(1).says("No space left on device");
}

#[test]
fn a_shared_file_has_its_attributes_and_the_guest_knows_its_name() {
    let place = Place::new();
    // Perl is what a host is known to have. 188 and 191 are setxattr and getxattr.
    place.write("set.pl", r#"my @a = ("in/file", "user.k", "value"); syscall(188, @a, 5, 0) == 0 or die $!"#);
    place
        .write("get.pl", r#"my @a = ("/in/file", "user.k", " " x 5); syscall(191, @a, 5) == 5 or die $!; print $a[2]"#);
    place.write("in/file", "");
    place.shell("perl set.pl").exits(0);
    let outcome = place
        .run(&format!("{EXEC} --host-root --share in:/in -- sh -c 'perl get.pl; getent hosts $(hostname)'"))
        .exits(0);
    assert_eq!(outcome.stdout.split_whitespace().collect::<Vec<_>>(), ["value127.0.1.1", "peakrig"]);
}

#[test]
fn a_long_tmpdir_works_and_a_missing_one_is_named_and_costs_no_state() {
    let place = Place::new();
    let run =
        |tmpdir: &str| place.shell(&format!("TMPDIR=\"$PWD/{tmpdir}\" \"$PEAKRIG\" {EXEC} --share .:/in -- true"));
    let long = "t".repeat(120);
    place.write(&format!("{long}/.keep"), "");
    run(&long).exits(0);
    assert!(!run("gone").exits(125).says("set TMPDIR").stderr.contains("is made again"));
    assert!(!run(&long).exits(0).stderr.contains("to save it"));
}

#[test]
fn a_guest_that_stays_takes_the_options_of_exec_and_scp_among_the_hosts_files() {
    let place = Place::new();
    place.write("sent", "sent ");
    place.write("sub/first", "first ");
    let guest =
        Kept::up(&place, "--host-root --env X=y --workdir sub --copy-in sub/first:copied 6.12/none/root/proactive");
    place.shell(&format!("scp -q sent {}:", guest.name)).exits(0);
    assert_eq!(guest.inside("cat copied sent; echo $X").exits(0).stdout, "first sent y\n");
    assert_eq!(place.list("sub"), ["first"]);
}

#[test]
fn init_writes_the_file_that_is_named() {
    let place = Place::new();
    place.run("init --matrix other.yaml").exits(0);
    assert_eq!(place.list(""), ["other.yaml"]);
}

/// Whether this process may open files in `dir` by their handles, which takes privileges and a file system that has them.
fn opens_by_handle(dir: &Path) -> bool {
    use nix::libc::{AT_EMPTY_PATH, SYS_name_to_handle_at, SYS_open_by_handle_at, syscall};
    let dir = std::fs::File::open(dir).unwrap();
    let (mut handle, mut mount) = ([128u32; 34], 0i32);
    // SAFETY: `handle` has room for its two fields and the 128 bytes that the first one promises.
    unsafe {
        syscall(SYS_name_to_handle_at, dir.as_raw_fd(), c"".as_ptr(), &raw mut handle, &raw mut mount, AT_EMPTY_PATH)
            == 0
            && syscall(SYS_open_by_handle_at, dir.as_raw_fd(), handle.as_ptr(), nix::libc::O_CLOEXEC) >= 0
    }
}

#[test]
fn a_share_with_more_files_than_the_rig_may_open_is_whole_or_has_a_warning() {
    let place = Place::new();
    (0..2000).for_each(|number| place.write(&format!("many/{number}"), "x"));
    let seen =
        place.shell(&format!("ulimit -n 1024; \"$PEAKRIG\" {EXEC} --share many:/in -- find /in -type f -size 1c"));
    let is_whole = opens_by_handle(&place.path("many"));
    assert_eq!(seen.stdout.lines().count() == 2000, is_whole);
    assert_eq!(seen.stderr.contains("many than `ulimit -Hn` allows"), !is_whole, "{}", seen.stderr);
}
