//! What the kernel has, but booted with switched off.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use peakrig_language::{CONTROLLERS, SwitchedOff};

use crate::cgroup::text;

pub fn switched_off() -> Vec<SwitchedOff> {
    let mut found = disabled(&text("/proc/cmdline").unwrap_or_default(), &text("/proc/cgroups").unwrap_or_default());
    // Off by default or by psi=0, it leaves no file to read, or files that refuse. Only its code shows that it is there.
    if fs::read("/proc/pressure/cpu").is_err_and(|error| error.kind() != std::io::ErrorKind::PermissionDenied)
        && fs::exists("/proc/sys/kernel").is_ok_and(|whole| whole)
        && has_symbol(" psi_task_change")
    {
        found.insert(0, SwitchedOff { feature: "psi".to_owned(), remedy: "boot with psi=1".to_owned() });
    }
    found
}

fn has_symbol(ending: &str) -> bool {
    let lines = File::open("/proc/kallsyms").map(|file| BufReader::new(file).lines());
    lines.is_ok_and(|lines| lines.map_while(Result::ok).any(|line| line.ends_with(ending)))
}

/// `/proc/cgroups` decides where it has a row. Newer kernels list only the controllers that they have for cgroup v1.
fn disabled(cmdline: &str, cgroups: &str) -> Vec<SwitchedOff> {
    let names = |argument: &str, name: &str| {
        let words = cmdline.split_whitespace().take_while(|word| *word != "--");
        words.filter_map(|word| word.strip_prefix(argument)).flat_map(|list| list.split(',')).any(|it| it == name)
    };
    let entry = |feature: &&str| {
        let on_v1 = if *feature == "io" { "blkio" } else { feature };
        let asked = names("cgroup_disable=", feature) || names("cgroup_disable=", on_v1);
        let row = cgroups.lines().find(|row| row.split('\t').next() == Some(on_v1));
        let is_off = row.map_or(asked && !names("cgroup_enable=", feature), |row| row.ends_with("\t0"));
        let remedy = if asked { "boot without cgroup_disable" } else { "boot with cgroup_enable" };
        is_off.then(|| SwitchedOff { feature: (*feature).to_owned(), remedy: format!("{remedy}={feature}") })
    };
    CONTROLLERS.iter().chain(&["pressure"]).filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_kernels_own_list_decides_before_its_command_line() {
        for (cmdline, cgroups, wanted) in [
            ("quiet", "cpu\t0\t1\t1\nblkio\t0\t1\t1", ""),
            (
                "cgroup_disable=memory,pressure",
                "",
                "memory (boot without cgroup_disable=memory), pressure (boot without cgroup_disable=pressure)",
            ),
            ("cgroup_disable=blkio", "blkio\t0\t1\t0", "io (boot without cgroup_disable=io)"),
            ("", "memory\t0\t1\t0", "memory (boot with cgroup_enable=memory)"),
            ("cgroup_disable=cpu", "cpuset\t0\t1\t0\ncpu\t0\t1\t1", "cpuset (boot with cgroup_enable=cpuset)"),
            ("cgroup_disable=memory cgroup_enable=memory", "", ""),
            ("-- cgroup_disable=pids", "", ""),
        ] {
            assert_eq!(peakrig_language::list(super::disabled(cmdline, cgroups)), wanted, "{cmdline}");
        }
    }
}
