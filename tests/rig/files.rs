//! Files that go into a guest, come out of it, or fill it.

use crate::support::guest::{Kept, Shell};
use crate::support::{Place, eventually};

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
    // A trial of KVM, which can come due at any run, boots a guest too.
    let place = Place::new().env("PEAKRIG_ACCEL", "tcg");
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
    assert!(place.path("other.yaml").exists() && !place.path("matrix.yaml").exists());
}

#[test]
fn a_share_with_more_files_than_the_rig_may_open_is_whole_or_an_error() {
    let place = Place::new();
    (0..1500).for_each(|number| place.write(&format!("many/{number}"), "x"));
    place.write(
        "matrix.yaml",
        "kernels: {k: 'debian:6.12'}\nprofiles: {default: {kernel: k, swap: none, probes: count}}\n\
        probes: {count: {command: 'find /in -type f -size 1c | wc -l', share: ['many:/in']}}\n",
    );
    // Podman gives root neither of these capabilities.
    let is_root = nix::unistd::geteuid().is_root();
    let limited = |line: &str| {
        let without_handles =
            if is_root { "setpriv --bounding-set -dac_read_search,-mknod --inh-caps -all" } else { "" };
        place.shell(&format!("ulimit -n 1400; {without_handles} \"$PEAKRIG\" {line}"))
    };
    let seen = limited(&format!("{EXEC} --share many:/in -- sh -c 'echo /in/* | wc -w; cat /in/* > /dev/null; true'"));
    assert_eq!(seen.exits(125).says("raise `ulimit -Hn`").stdout, "1500\n");
    limited("run --bless").exits(4).says("raise `ulimit -Hn`");
    assert!(place.list("snapshots").is_empty());
}

/// 7.0 has no overlayfs.
#[test]
fn the_hosts_root_shows_what_the_host_changes_later() {
    for kernel in ["6.12", "7.0"] {
        let place = Place::new();
        let look = "ls d; cat d/renamed d/rewritten d/new d/gone d/folder/file 2> /dev/null";
        let change = |text: &str| {
            let script = format!(
                "echo {text} > d/next; mv d/next d/renamed; echo {text} > d/rewritten; rm -rf d/folder; mkdir d/folder; echo {text} > d/folder/file"
            );
            place.shell(&script).exits(0);
        };
        place.write("d/gone", "gone\n");
        change("1");
        let mut shell = Shell::in_cell(&place, &format!("--kernel {kernel} --swap none --host-root"));
        assert_eq!(shell.run(look).stdout, "folder\ngone\nrenamed\nrewritten\n1\n1\ngone\n1\n");
        change("2");
        place.shell("rm d/gone; echo new > d/new").exits(0);
        eventually("the guest sees the changes", || {
            shell.run(look).stdout == "folder\nnew\nrenamed\nrewritten\n2\n2\nnew\n2\n"
        });
        // Each of these alone, since no name is then replaced.
        place.shell("echo 3 > d/rewritten").exits(0);
        eventually("the guest sees the new bytes", || shell.run("cat d/rewritten").stdout == "3\n");
        shell.run("ls > /dev/null; cat late").exits(1);
        place.write("late", "late");
        eventually("the guest sees the new file", || shell.run("cat late").stdout == "late");
    }
}

#[test]
fn a_share_is_at_the_path_that_was_typed() {
    let place = Place::new();
    place.shell("mkdir inner outer deep; echo seen > deep/file; ln -s \"$PWD/outer\" link").exits(0);
    let nested = "--share deep:/m/x/../sub/d --share inner:/m/sub:rw --share outer:/m:rw --share \"$PWD/link\"";
    let work = "echo x > /m/sub/f; cat /m/sub/d/file; ls \"$0\"";
    let seen = place.shell(&format!("\"$PEAKRIG\" {EXEC} {nested} -- sh -ec '{work}' \"$PWD/link\"")).exits(0);
    assert_eq!(
        (seen.stdout.as_str(), place.read("inner/f"), place.list("outer/sub")),
        ("seen\nsub\n", "x\n".into(), vec![])
    );

    let covered = "--host-root --share deep:/dev/shm/d --share \"deep:$PWD/link/sub\"";
    let seen = place.shell(&format!("\"$PEAKRIG\" {EXEC} {covered} -- cat /dev/shm/d/file link/sub/file"));
    assert_eq!(seen.exits(0).stdout, "seen\nseen\n");
    place.run(&format!("{EXEC} --share inner:/m/none --share outer:/m -- true")).exits(2).says("needs the folder");
}

/// The script writes where a program from `go test -c -cover` does, and has the arguments that `go test` gives.
#[test]
fn profiles_and_coverage_data_come_back_to_the_test_runner() {
    let place = Place::new();
    let writes = r#"for word; do case $word in
          -test.*profile=*) echo "${word%%=*}" > "${word#*=}"; echo > "$(dirname "${word#*=}")/stray";;
          -test.gocoverdir=*) test "${word#*=}" = "$GOCOVERDIR" && cp "$GOCOVERDIR/metafiles.txt" "$GOCOVERDIR/covcounters.1";;
          -test.fuzz=*) mkdir -p testdata/fuzz/F; echo input > testdata/fuzz/F/1;;
        esac; done; exit 1"#;
    place.script("pkg.test", writes);
    place.write("build/cover/metafiles.txt", "meta");
    place.write("out/cpu.out", "old");
    let flags = r#""-test.gocoverdir=$PWD/build/cover" "-test.coverprofile=$PWD/build/c.out" -test.outputdir=out -test.cpuprofile=cpu.out -test.fuzz=F"#;
    place
        .shell(&format!("GOCOVERDIR=\"$PWD/build/cover\" \"$PEAKRIG\" {EXEC} --host-root -- ./pkg.test {flags}"))
        .exits(1);
    let back =
        ["build/c.out", "out/cpu.out", "build/cover/covcounters.1", "testdata/fuzz/F/1"].map(|name| place.read(name));
    assert_eq!(back, ["-test.coverprofile\n", "-test.cpuprofile\n", "meta", "input\n"]);
    assert_eq!(place.list("out"), ["cpu.out"]);

    place.write("rust/main.rs", "fn main() {}");
    place.shell("cd rust; rustc -C instrument-coverage main.rs").exits(0);
    let run = format!("\"$PEAKRIG\" {EXEC} --host-root -- rust/main");
    place
        .shell(&format!("unset LLVM_PROFILE_FILE; {run}; export LLVM_PROFILE_FILE=raw/%p.profraw; {run}; {run}"))
        .exits(0);
    let profiles = |dir: &str| {
        place
            .list(dir)
            .iter()
            .filter(|name| name.ends_with(".profraw") && place.path(dir).join(name).metadata().unwrap().len() > 0)
            .count()
    };
    assert_eq!([profiles(""), profiles("raw")], [1, 2]);
}
