//! `explore`.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Outcome, Place, column, eventually};

/// Its first programs clone a process into a cgroup that was killed before.
const SEARCH: &str = "explore 6.12 6.16 --seed 1 --json";

#[test]
fn a_difference_of_two_kernels_becomes_a_short_check_and_a_c_file_and_is_not_found_twice() {
    let place = Place::new();
    place.write("found/state-after-kill-spawn.c", "the user's own");
    let found = place.run(&format!("{SEARCH} --programs 32")).exits(1).json();
    assert_eq!(found["programs"], 32);
    let name = "state-after-kill-spawn-2";
    let finding = found["findings"].as_array().unwrap().iter().find(|finding| finding["name"] == name);
    let finding = finding.unwrap_or_else(|| panic!("{found:#}"));
    let summary = "Write 1 to a/cgroup.kill, then clone the process p into a: the state of p is \"S\" on 6.12, and \"Z\" on 6.16.";
    assert_eq!([&finding["oracle"], &finding["summary"]], ["two-kernels", summary]);
    assert_eq!(finding["steps"], 5);
    assert_eq!(place.read("found/state-after-kill-spawn.c"), "the user's own");

    place.shell(&format!("cc -Wall -Werror -static -o repro found/{name}.c")).exits(0);
    for (kernel, status) in [("6.12", 0), ("6.16", 1)] {
        place.run(&format!("probe --kernel {kernel} --checks found/{name}.checks")).exits(status);
        place.run(&format!("exec --kernel {kernel} --copy-in repro -- ./repro")).exits(status);
    }
    let again = place.run(&format!("{SEARCH} --programs 16 --known found --out again")).exits(0).json();
    assert_eq!(column(&again["findings"], "name"), [""; 0]);
}

#[test]
fn an_interrupted_exploration_keeps_its_findings_and_gives_its_summary() {
    let place = Place::new();
    let mut command = place.command(&format!("{SEARCH} --time 1h"));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("there is a finding", || place.list("found").iter().any(|name| name.ends_with(".c")));
    kill(Pid::from_raw(child.id() as i32), Signal::SIGINT).unwrap();
    let found = Outcome::from(child.wait_with_output().unwrap()).exits(1).json();
    for file in column(&found["findings"], "checks_file") {
        place.run(&format!("explain {file}")).exits(0);
    }
    place.leaves_nothing_running();
}

#[test]
fn bad_input_and_a_cell_without_cgroups_get_their_own_status() {
    let place = Place::new();
    place.write("file", "");
    place.write("broken/one.checks", "section S\n# A promise.\ncheck one\n  wirte a 1\n");
    place.run("explore 6.12 --out file").exits(2).says("file cannot be written");
    place.run("explore 6.12 --known missing").exits(2).says("--known missing");
    place.run("explore 6.12 --known broken").exits(2).says("broken/one.checks:4: unknown verb `wirte`");
    place.run("explore 6.1 6.12 7.3").exits(2);
    place.run("explore 6.12 --swap zswap").exits(3).says("the kernel cannot host the cell");
    place.run("explore 6.12 --delegation read-only").exits(3).says("cgroup-unusable");
}
