//! `exec` behaves like a local command, and `shell` like a terminal.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

use nix::pty::{Winsize, openpty};

use crate::support::{CHECKOUT, Outcome, PEAKRIG, Place, kernel_folder, release};

const EXEC: &str = "exec --kernel 6.12 --swap none";

#[test]
fn arguments_arrive_unchanged() {
    let long = "y".repeat(100_000);
    let arguments: [&[u8]; 7] =
        [b"", b"a b", b"'\"$(reboot)`*", b"line\nbreak", b"\xff\xfe", b"--kernel", long.as_bytes()];
    let output = Place::new()
        .command(&format!("{EXEC} -- printf '%s\\0'"))
        .args(arguments.map(OsStr::from_bytes))
        .output()
        .unwrap();
    assert!(output.stdout == [arguments.join(&0), vec![0]].concat());
}

#[test]
fn the_streams_are_separate_and_the_status_is_the_commands() {
    let place = Place::new();
    let outcome = place.run(&format!("{EXEC} --console-log console -- sh -c 'echo out; echo err > /dev/stderr; echo \"<3>noted\" > /dev/kmsg; exit 42'")).exits(42);
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.lines().last()), ("out\n", Some("err")));
    assert!(place.read("console").contains("] noted"));
    place.run(&format!("{EXEC} -- sh -c 'kill -TERM $$'")).exits(143);
    place.run(&format!("{EXEC} -- no-such-program")).exits(127);
    place.run(&format!("{EXEC} --timeout 1s -- sleep 100")).exits(124);
    place.run("exec --kernel 6.12 --swap zswap -- true").exits(125).says("kernel-lacks-feature");
}

#[test]
fn fifty_megabytes_come_back_identical() {
    Place::new()
        .shell(&format!(
            "head -c 50000000 /dev/urandom > sent; cat sent | \"$PEAKRIG\" {EXEC} -- cat > back; cmp sent back"
        ))
        .exits(0);
}

#[test]
fn a_reader_or_a_command_that_stops_early_ends_it() {
    let place = Place::new();
    assert_eq!(
        place
            .shell(&format!("\"$PEAKRIG\" {EXEC} -- yes | head -1; yes | \"$PEAKRIG\" {EXEC} -- head -1"))
            .exits(0)
            .stdout,
        "y\ny\n"
    );
    place.leaves_nothing_running();
}

#[test]
fn a_command_needs_no_ssh_and_what_it_leaves_behind_disturbs_nothing() {
    let place = Place::new();
    // The copy out is a second job, which finds the first one's unread input on the port.
    let line = "'echo made > file; yes >&2 & sleep 1000 & head -c 2; sleep 1'";
    let ran =
        place.shell(&format!("yes | \"$PEAKRIG\" {EXEC} --timings t --copy-out file -- sh -c {line} 2> /dev/null"));
    assert_eq!([ran.exits(0).stdout, place.read("file")], ["y\n", "made\n"]);
    let stages = crate::support::column(&serde_json::from_str(&place.read("t")).unwrap(), "stage");
    assert!(stages.contains(&"run".into()) && !stages.contains(&"ssh".into()), "{stages:?}");

    place.run(&format!("{EXEC} -- sh -c 'exec > file 2>&1; cat; sleep 1; exit 9'")).exits(9);
    let killer = "sh -c 'kill -9 $PPID; sleep 1000'";
    place.run(&format!("{EXEC} -- {killer}")).exits(125).says("the process that waits for the command was killed");
}

#[test]
fn a_cache_in_an_overlays_lower_layer_can_be_emptied() {
    let place = place_with_rig().own_cache(&["runc"]);
    let inner = format!("--env=PEAKRIG_CACHE={}", place.path("cache").display());
    let mut command = Place::new().command(&format!("{EXEC} --host-root {}", shell_words::quote(&inner)));
    command.current_dir(place.path("")).args(["--", "sh", "-ec", "./rig clean --all >&2; echo cache/packages/*"]);
    assert_eq!(Outcome::from(command.output().unwrap()).exits(0).stdout, "cache/packages/*\n");
}

#[test]
fn files_environment_and_folder_reach_every_kind_of_cell() {
    for (delegation, uid) in [("user", 1000), ("namespace", 0), ("systemd-service", 1000), ("nspawn", 0)] {
        let place = Place::new();
        place.write("in put/a,b", "copied");
        place.write("shared/file", "shared");
        let script = "cat /in/file a,b; id -u; echo $X > made; echo written > /in/new; touch /scratch/ok";
        let flags = "--disk --share shared:/in:rw --copy-in 'in put:/work/here' --workdir /work/here --env 'X=a=b c' --copy-out made:out/result";
        let outcome =
            place.run(&format!("exec --kernel 7.0 --delegation {delegation} {flags} -- sh -ec '{script}'")).exits(0);
        assert_eq!(outcome.stdout, format!("sharedcopied{uid}\n"), "{delegation}");
        assert_eq!([place.read("out/result"), place.read("shared/new")], ["a=b c\n", "written\n"]);
    }
}

#[test]
fn a_share_is_read_only_even_to_root_in_the_guest() {
    let place = Place::new();
    place.write("shared/file", "kept");
    place
        .run(&format!("{EXEC} --share shared:/in -- sh -c 'mount -o remount,rw /in; echo changed > /in/file'"))
        .exits(1)
        .says("Read-only file system");
    assert_eq!(place.read("shared/file"), "kept");
}

/// A place with a copy of the rig, which a kernel without overlayfs shows even if the build is under `/tmp`.
fn place_with_rig() -> Place {
    let place = Place::new();
    std::fs::copy(PEAKRIG, place.path("rig")).unwrap();
    place
}

#[test]
fn the_hosts_programs_run_and_their_changes_are_thrown_away() {
    // 7.0 has no overlayfs.
    for kernel in ["6.12", "7.0"] {
        let place = place_with_rig();
        place.write("here", "seen\n");
        let script = "cat here; ./rig --version; echo x > /tmp/peakrig-thrown-away; peakrig-probe --version";
        let outcome =
            place.run(&format!("exec --kernel {kernel} --swap none --host-root -- sh -ec '{script}'")).exits(0);
        assert_eq!(outcome.stdout, format!("seen\npeakrig {0}\npeakrig-probe {0}\n", env!("CARGO_PKG_VERSION")));
        assert!(!std::path::Path::new("/tmp/peakrig-thrown-away").exists());
    }
}

#[test]
fn the_hosts_programs_run_as_the_cells_user_under_systemd_and_in_its_containers() {
    let place = place_with_rig();
    for (cell, uid, status, verdict) in [
        ("6.12 --delegation systemd-service", 1000, 0, "pass"),
        ("7.0 --delegation systemd-user", 1000, 0, "pass"),
        ("7.0 --delegation nspawn", 0, 3, "blocked"),
        ("6.12 --delegation nspawn-delegated", 0, 0, "pass"),
    ] {
        let command = format!("exec --kernel {cell} --host-root -- sh -c 'id -u >&2; exec ./rig probe --local --json'");
        let outcome = place.run(&command).exits(status);
        assert_eq!(outcome.stderr.lines().last(), Some(uid.to_string().as_str()), "{cell}");
        assert_eq!(outcome.json()["verdict"], verdict, "{cell}");
    }
}

/// 7.0 has no overlayfs, and fuse-overlayfs goes by inode numbers, which the host's file systems share.
#[test]
fn proc_and_sys_stay_mounted_while_the_hosts_files_change() {
    let churn = "while [ ! -e done ]; do echo > file; chmod 600 file; rm file; sleep 0.1; done &";
    let look = "for _ in 1 2 3 4; do ls /proc/cmdline /sys/kernel /dev/null; sleep 0.5; done";
    let exec = format!("\"$PEAKRIG\" exec --kernel 7.0 --delegation systemd-user --host-root -- sh -ec '{look}'");
    Place::new().shell(&format!("{churn} {exec}; status=$?; touch done; wait; exit $status")).exits(0);
}

#[test]
fn guests_have_no_route_out() {
    assert_eq!(Place::new().run(&format!("{EXEC} -- sh -c 'ls /sys/class/net; ip route'")).exits(0).stdout, "lo\n");
}

#[test]
fn a_kernel_can_be_a_path_with_spaces_and_commas() {
    let place = Place::new();
    std::fs::copy(kernel_folder("7.0").join("vmlinuz"), place.path("my, kernel")).unwrap();
    assert_eq!(place.run("exec --kernel './my, kernel' -- uname -r").exits(0).stdout.trim(), release("7.0"));
    place.write("notes", "no kernel");
    place.run("exec --kernel ./notes -- true").exits(2).says("neither a bzImage nor a vmlinux");
}

#[test]
fn the_example_passes_on_6_12_and_fails_on_6_1_through_the_cargo_runner() {
    let (place, example) = (Place::new(), format!("{CHECKOUT}/examples/phase-peaks"));
    let test = |kernel: &str| -> Outcome {
        let mut cargo = place.program(env!("CARGO"));
        cargo.current_dir(&example).args([
            "test",
            "--locked",
            "--tests",
            "--target-dir",
            concat!(env!("CARGO_TARGET_TMPDIR"), "/example"),
        ]);
        cargo
            .env(
                "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER",
                format!("{PEAKRIG} exec --kernel {kernel} --host-root --"),
            )
            .output()
            .unwrap()
            .into()
    };
    test("6.12").exits(0).says("1 passed");
    test("6.1").exits(101).says("Invalid argument");
    place.run(&format!("run --matrix '{example}/matrix.yaml'")).exits(0).says("3 results: 3 match");
}

struct Terminal {
    master: File,
    seen: String,
}

impl Terminal {
    #[track_caller]
    fn after(&mut self, keys: &str, expected: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
        while !self.seen.contains(expected) {
            let mut buffer = [0; 4096];
            let length = self.master.read(&mut buffer).unwrap_or_else(|_| panic!("no {expected:?} in {:?}", self.seen));
            self.seen += &String::from_utf8_lossy(&buffer[..length]);
        }
        self.seen = self.seen.split_once(expected).unwrap().1.to_owned();
    }
}

nix::ioctl_write_ptr_bad!(resize, nix::libc::TIOCSWINSZ, Winsize);

#[test]
fn the_shell_has_a_real_terminal() {
    let size = |ws_row, ws_col| Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
    let (place, pty) = (Place::new(), openpty(&size(30, 100), None).unwrap());
    let side = || pty.slave.try_clone().unwrap();
    let mut shell = place
        .command("shell --kernel 6.12 --delegation user --timeout 2m")
        .stdin(side())
        .stdout(side())
        .stderr(side())
        .spawn()
        .unwrap();
    drop(pty.slave);
    let mut terminal = Terminal { master: pty.master.into(), seen: String::new() };
    terminal.after("", "$ ");
    terminal.after("echo $(stty size) $(id -u) $(cat /proc/self/cgroup)\n", "30 100 1000 0::/rig/cell");
    // SAFETY: the descriptor is open, and the argument is the type that the call reads.
    unsafe { resize(terminal.master.as_raw_fd(), &size(40, 120)) }.unwrap();
    terminal.after("while stty size | grep -q 30; do :; done; stty size\n", "40 120");
    terminal.after("sh -c 'echo $((6 * 7)); exec sleep 1000'\n", "42");
    terminal.after("\x1a", "Stopped");
    terminal.after("kill -KILL %1; wait; sh -c 'echo $((6 * 8)); exec sleep 1000'\n", "48");
    terminal.after("\x03", "$ ");
    terminal.after("echo status $?; exit 7\n", "status 130");
    assert_eq!(shell.wait().unwrap().code(), Some(7));
}

#[test]
fn a_signal_that_ends_the_shell_restores_the_terminal() {
    use nix::sys::termios::tcgetattr;
    use std::os::unix::process::ExitStatusExt;
    let (place, pty) = (Place::new(), openpty(None, None).unwrap());
    let (side, before) = (|| pty.slave.try_clone().unwrap(), tcgetattr(&pty.slave).unwrap());
    let mut command = place.command("shell --kernel 6.12 --swap none --timeout 2m");
    let mut shell = command.stdin(side()).stdout(side()).stderr(side()).spawn().unwrap();
    let mut terminal = Terminal { master: pty.master.into(), seen: String::new() };
    terminal.after("", "# ");
    assert_ne!(tcgetattr(&pty.slave).unwrap(), before);
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(shell.id() as i32), nix::sys::signal::SIGTERM).unwrap();
    assert_eq!((shell.wait().unwrap().signal(), tcgetattr(&pty.slave).unwrap()), (Some(15), before));
}

#[test]
fn gdb_waits_on_a_private_socket() {
    use std::io::BufRead;
    use std::os::unix::fs::MetadataExt;
    let place = Place::new();
    let mut rig = place
        .command(&format!("{EXEC} --accel tcg --gdb -- sh -c 'exit 9'"))
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let line = std::io::BufReader::new(rig.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .find(|line| line.contains("target remote"))
        .unwrap();
    let socket =
        std::path::PathBuf::from(shell_words::split(&line).unwrap()[2].strip_prefix("target remote ").unwrap());
    assert_eq!(socket.parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
    // GDB's remote protocol: ask why the guest stands, and let it go on.
    let (mut debugger, mut reply) = (std::os::unix::net::UnixStream::connect(&socket).unwrap(), [0; 3]);
    debugger.write_all(b"$?#3f").unwrap();
    debugger.read_exact(&mut reply).unwrap();
    assert_eq!(&reply, b"+$T");
    debugger.write_all(b"+$c#63").unwrap();
    assert_eq!(rig.wait().unwrap().code(), Some(9));
    assert!(!socket.exists());
}
