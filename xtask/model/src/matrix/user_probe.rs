//! An entry of `probes`.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use globset::Glob;

use super::file::{self, List, Text};
use super::yaml::{Error, Located};
use crate::command::Command;
use crate::family::{ChecksFamily, ChecksOrigin};
use crate::probe::{Probe, UserProbe};
use crate::spec::{self, Drive, GuestOptions, Root, Share};
use crate::transfer::Transfer;

/// Gives the probe, and a mistake in it that only running it would meet.
pub fn read(name: &Text, probe: &file::Probe, base: &Path) -> Result<(Probe, Option<Error>), Error> {
    check_kind(name, probe)?;
    let argv: Vec<String> = match &probe.command.0[..] {
        [line] => vec!["sh".to_owned(), "-c".to_owned(), line.1.clone()],
        words => words.iter().map(|word| word.1.clone()).collect(),
    };
    let redaction = |redaction: &file::Redaction| -> Result<(regex::Regex, String), Error> {
        let pattern = regex::RegexBuilder::new(&redaction.pattern.1)
            .multi_line(true)
            .build()
            .map_err(|error| Error::at(redaction.pattern.0, error))?;
        Ok((pattern, redaction.replace.as_ref().map_or("[redacted]".to_owned(), |text| text.1.clone())))
    };
    let time = |text: &str| humantime::parse_duration(text).map_err(|error| format!("{error}; write a time like 30s"));
    let count =
        |text: &str| text.parse().ok().filter(|count| (1..=128).contains(count)).ok_or("a guest has 1 to 128 CPUs");
    let words = |list: &List<Text>| list.0.iter().map(|text| text.1.clone()).collect::<Vec<_>>();
    let host_root = probe.host_root.is_some_and(|switch| switch.0);
    let shares: Result<Vec<_>, _> =
        probe.share.0.iter().map(|text| parsed(text, |text| Share::parse(text, base))).collect();
    if let Some(root) = probe.root.as_ref().filter(|_| host_root) {
        return Err(Error::at(root.0, format!("the probe `{}` has both `root` and `host_root`; keep one", name.1)));
    }
    let root = probe.root.as_ref().map(|text| parsed(text, |text| Root::parse(text, base))).transpose();
    let controllers = probe
        .controllers
        .0
        .iter()
        .flat_map(|Located(line, list)| list.split(',').map(|name| Located(*line, name.trim().to_owned())));
    let guest = GuestOptions {
        cpus: probe.cpus.as_ref().map(|text| parsed(text, count)).transpose()?,
        cpu: probe.cpu.as_ref().map(|text| parsed(text, spec::cpu_level)).transpose()?,
        nested: probe.nested.is_some_and(|switch| switch.0),
        memory: probe.memory.as_ref().map(|text| parsed(text, spec::memory)).transpose()?,
        append: words(&probe.append),
        shares: shares.clone().unwrap_or_default(),
        host_root,
        root: root.clone().unwrap_or_default(),
        network: [probe.network, probe.host_loopback].iter().flatten().any(|switch| switch.0),
        host_loopback: probe.host_loopback.is_some_and(|switch| switch.0),
        keep_visible: vec![base.into()],
        disk: probe.disk.is_some_and(|switch| switch.0),
        controllers: controllers.map(|text| parsed(&text, spec::controller)).collect::<Result<_, _>>()?,
        numa: probe.numa.as_ref().map(|text| parsed(text, spec::numa)).transpose()?,
        drives: probe.drive.0.iter().map(|text| Drive::parse(&text.1, base)).collect(),
        qemu_args: words(&probe.qemu_arg),
        firmware: probe.firmware.as_ref().map(|text| parsed(text, spec::firmware)).transpose()?,
        wants_dump: probe.dump.is_some_and(|switch| switch.0),
        ..GuestOptions::default()
    };
    let workdir = probe.workdir.as_ref().map(|dir| Path::new(&dir.1));
    let command = Command {
        argv: argv.into_iter().map(Into::into).collect(),
        env: probe.env.0.iter().map(|text| text.1.clone().into()).collect(),
        // Among the host's files it starts beside the matrix, wherever the rig was started.
        workdir: if host_root {
            Some(workdir.map_or(base.to_owned(), |dir| base.join(dir)).into())
        } else {
            workdir.map(Into::into)
        },
        files: probe.files.0.iter().map(|text| Transfer::inward(&text.1, base)).collect(),
        copy_in: Vec::new(),
    };
    probe.artifacts.0.iter().chain(&probe.checks.0).try_for_each(|text| parsed(text, Glob::new).map(drop))?;
    let own = UserProbe {
        name: name.1.clone(),
        command,
        redactions: probe.redactions.0.iter().map(redaction).collect::<Result<_, _>>()?,
        timeout: probe.timeout.as_ref().map(|text| parsed(text, time)).transpose()?,
        guest,
        tests: probe.tests,
        artifacts: words(&probe.artifacts),
    };
    let mistake = mistake(probe, &own).or(shares.err()).or(root.err());
    if probe.checks.0.is_empty() {
        return Ok((Probe::User(Arc::new(own)), mistake));
    }
    let guest = Box::new(GuestOptions { timeout: own.timeout, ..own.guest });
    let origin = ChecksOrigin::Matrix { base: base.to_owned(), globs: words(&probe.checks), guest };
    Ok((Probe::Family(ChecksFamily::shared(&name.1, origin)), mistake))
}

/// A probe is a command or checks, and has only the keys of its kind.
fn check_kind(Located(line, name): &Text, probe: &file::Probe) -> Result<(), Error> {
    let of_commands = [
        ("command", !probe.command.0.is_empty()),
        ("files", !probe.files.0.is_empty()),
        ("redactions", !probe.redactions.0.is_empty()),
        ("tests", probe.tests.is_some()),
        ("artifacts", !probe.artifacts.0.is_empty()),
        ("env", !probe.env.0.is_empty()),
        ("workdir", probe.workdir.is_some()),
    ];
    let has = match (probe.checks.0.is_empty(), of_commands.iter().find(|(_, is_given)| *is_given)) {
        (true, _) if probe.command.0.is_empty() => "an empty command; give it `command` or `checks`".to_owned(),
        (false, Some((key, _))) => format!("both `checks` and `{key}`, which is for a probe that runs a command"),
        _ => return Ok(()),
    };
    Err(Error::at(*line, format!("the probe `{name}` has {has}")))
}

fn parsed<T, E: Display>(Located(line, text): &Text, parse: impl Fn(&str) -> Result<T, E>) -> Result<T, Error> {
    parse(text).map_err(|error| Error::at(*line, error))
}

fn mistake(written: &file::Probe, probe: &UserProbe) -> Option<Error> {
    let at = |text: &Text, what: &str| Error::at(text.0, format!("the probe `{}` has {what}", probe.name));
    let program = written.command.0.first().filter(|program| program.1.trim().is_empty());
    let timeout = written.timeout.as_ref().filter(|_| probe.timeout.is_some_and(|limit| limit.is_zero()));
    program
        .map(|text| at(text, "an empty command"))
        .or(timeout.map(|text| at(text, "no time to run; write a time like 30s")))
}
