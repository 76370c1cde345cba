//! Guests that a test talks to step by step.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::Value;

use super::{Outcome, Place, tool};

/// A shell in a guest, which lives from one command to the next.
pub struct Shell {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Shell {
    pub fn in_cell(place: &Place, flags: &str) -> Shell {
        Shell::start(place.command(&format!("exec --timeout 5m {flags} -- sh")))
    }

    fn start(mut command: Command) -> Shell {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Shell { output: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn run(&mut self, script: &str) -> Outcome {
        writeln!(self.child.stdin.as_ref().unwrap(), "{{ {script}\n}} </dev/null; printf '\\nstatus=%s\\n' $?")
            .unwrap();
        let mut lines = Vec::new();
        loop {
            let line = (&mut self.output).lines().next().expect("the guest's shell ended").unwrap();
            match line.strip_prefix("status=") {
                Some(code) => {
                    return Outcome { code: code.parse().ok(), stdout: lines.join("\n"), stderr: script.to_owned() };
                }
                None => lines.push(line),
            }
        }
    }

    /// Runs the commands that a report's reasons give, as they stand.
    pub fn apply_fixes(&mut self, report: &Value) {
        let commands: Vec<_> = report["reasons"]
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|reason| reason["commands"].as_array().unwrap())
            .collect();
        assert!(!commands.is_empty());
        for command in commands {
            self.run(command.as_str().unwrap()).exits(0);
        }
    }

    /// Every cgroup with its subtree control.
    pub fn cgroup_tree(&mut self) -> String {
        self.run("find /sys/fs/cgroup -name cgroup.subtree_control | sort | xargs grep -H ''; find /sys/fs/cgroup -type d | sort").exits(0).stdout
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A guest from `up`. In its place, `ssh` and `scp` are OpenSSH's, set to its configuration.
pub struct Kept<'a> {
    place: &'a Place,
    pub name: String,
}

impl<'a> Kept<'a> {
    pub fn up(place: &'a Place, flags: &str) -> Kept<'a> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let kept =
            Kept { place, name: format!("test-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)) };
        place.write("ssh.config", place.run(&format!("up {} {flags}", kept.name)).exits(0).stdout);
        place.script("bin/ssh", &format!("exec {} -F ssh.config \"$@\"", tool("openssh", "usr/bin/ssh")));
        place.script("bin/scp", &format!("exec {} -S bin/ssh \"$@\"", tool("openssh", "usr/bin/scp")));
        kept
    }

    /// Real root, outside the cell.
    pub fn outside(&self) -> Shell {
        let mut command = self.place.program(self.place.path("bin/ssh"));
        command.args(["-l", "root", &self.name, "sh"]);
        Shell::start(command)
    }

    pub fn inside(&self, line: &str) -> Outcome {
        self.place.command("ssh").args([&self.name, line]).output().unwrap().into()
    }
}

impl Drop for Kept<'_> {
    fn drop(&mut self) {
        self.place.run(&format!("down {}", self.name));
    }
}
