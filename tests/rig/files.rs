//! Files that go into a guest, come out of it, or fill it.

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
