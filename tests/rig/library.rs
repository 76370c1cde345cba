//! The Rust library, as someone's own tests use it.

use std::time::Duration;

use peakrig::{Delegation, ErrorKind, GuestBuilder, Swap, Verdict};

use crate::support::Place;

fn plain() -> GuestBuilder {
    GuestBuilder::new("debian:6.12").swap(Swap::None)
}

#[test]
fn commands_files_and_probes() {
    let place = Place::new();
    place.write("in/file", "copied ");
    let builder = GuestBuilder::new("6.12").delegation(Delegation::User).share_writable(place.path("in"), "/in");
    let mut guest = builder.start().unwrap();
    guest.copy_in(place.path("in"), "here").unwrap();
    let script = "cat file - > ../made; echo $X $(id -u) | tee /in/new; printf '\\377' >&2; exit 3";
    let output = guest
        .command("sh")
        .args(["-c", script])
        .env("X", "a=b")
        .current_dir("/work/here")
        .stdin("piped")
        .output()
        .unwrap();
    assert_eq!((output.status, output.text(), output.stderr), (3, "a=b 1000\n".to_owned(), vec![0xff]));
    guest.copy_out("made", place.path("out")).unwrap();
    assert_eq!([place.read("out"), place.read("in/new")], ["copied piped", "a=b 1000\n"]);

    let report = guest.probe("parity").unwrap();
    assert!(report.verdict == Verdict::Pass && report.snapshot.contains("deviations: [peer-reset]"));
    assert_eq!(guest.probe("partiy").unwrap_err().kind(), ErrorKind::BadInput);
}

#[test]
fn each_trouble_has_its_kind_and_the_guest_goes_on_where_it_can() {
    assert_eq!(plain().swap(Swap::Zswap).start().unwrap_err().kind(), ErrorKind::NotHosted);
    assert_eq!(plain().cpus(0).start().unwrap_err().kind(), ErrorKind::BadInput);
    let mut guest = plain().start().unwrap();
    let slow = guest.command("sleep").arg("1000").timeout(Duration::from_millis(500));
    assert_eq!(slow.output().unwrap_err().kind(), ErrorKind::TimedOut);
    let mut shell = |line: &str| {
        guest.command("sh").args(["-c", line]).output().map(|output| output.status).map_err(|error| error.kind())
    };
    assert_eq!(shell("echo 'WARNING: CPU: 0 PID: 1 at mm/a.c:1 f+0x1/0x2' > /dev/kmsg"), Err(ErrorKind::KernelFault));
    assert_eq!(shell("true"), Ok(0));
    assert_eq!(shell("echo c > /proc/sysrq-trigger"), Err(ErrorKind::KernelFault));
    assert_eq!(shell("true"), Err(ErrorKind::Rig));
    let log = guest.kernel_log().unwrap();
    let kinds: Vec<_> = log.faults.iter().map(|fault| fault.signature.split(' ').next().unwrap()).collect();
    assert!(kinds == ["warning", "panic"] && log.text.contains("Linux version"), "{log:?}");
}

/// The test starts itself again, so that there is a process to look into and to kill.
#[test]
fn a_guest_lives_as_long_as_its_value_and_dies_with_the_process() {
    if std::env::var_os("PEAKRIG_TEST_PLACE").is_some() {
        let dropped = plain().start().unwrap();
        let mut guest = std::thread::spawn(|| plain().share(".", "/in").start().unwrap()).join().unwrap();
        drop(dropped);
        assert!(guest.command("true").output().unwrap().success());
        std::fs::write("ready", "").unwrap();
        loop {
            std::thread::park();
        }
    }
    let place = Place::new();
    let mut child = place
        .program(std::env::current_exe().unwrap())
        .arg("a_guest_lives_as_long_as_its_value")
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    crate::support::eventually("the guest is up", || {
        place.path("ready").exists() || child.try_wait().unwrap().is_some()
    });
    let running = (place.processes("qemu-system").len(), place.processes("virtiofsd").len());
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(running, (1, 1));
    place.leaves_nothing_running();
}
