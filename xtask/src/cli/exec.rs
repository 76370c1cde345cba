//! `exec` and `shell`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, stderr, stdin, stdout};
use std::os::fd::AsFd;
use std::path::PathBuf;

use anyhow::Result;

use super::cell::Choice;
use crate::command::Command;
use crate::input::bad_input;
use crate::matrix::Cell;
use crate::probes::{is_kernel_fault, trouble_under_test};
use crate::ssh::Streams;
use crate::ssh::copy::Transfer;
use crate::vm::{self, Extras, Failure, Guest, Options, Trouble};
use crate::{Rig, files, progress};

const AFTER_HELP: &str = "\
Examples:
  peakrig exec --kernel 6.12 -- uname -r
  peakrig exec --kernel 6.12 --host-root -- ./my-test
  peakrig exec --copy-in input.txt --copy-out sorted.txt -- sort -o sorted.txt input.txt
  peakrig shell --delegation nspawn --share .:/src

Exit status: the command's own; 123 the kernel died under it; 124 --timeout ran out;
125 the rig failed or the cell cannot be made; 2 bad usage or input.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Exec {
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    command: Command,
    /// Copy a file or folder out afterwards, whatever the exit status (repeatable)
    #[arg(long, value_name = "GUEST[:HOST]")]
    copy_out: Vec<String>,
    #[command(flatten)]
    extras: Extras,
    /// Where the kernel's console goes [default: console.log in the cache]
    #[arg(long, value_name = "FILE")]
    console_log: Option<PathBuf>,
    /// Write the time of each stage to this file, as JSON
    #[arg(long, value_name = "FILE")]
    timings: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

/// Lends the rig's own standard streams to a command.
pub fn with_own_streams<T>(terminal: bool, run: impl FnOnce(Streams<'_>) -> Result<T>) -> Result<T> {
    // Copies of the descriptors, which have none of the standard library's buffering.
    let input: File = stdin().as_fd().try_clone_to_owned()?.into();
    let mut output: File = stdout().as_fd().try_clone_to_owned()?.into();
    run(Streams {
        terminal: terminal && input.is_terminal(),
        input: Some(input),
        output: &mut output,
        errors: &mut stderr(),
    })
}

impl Exec {
    pub fn run(mut self, rig: &Rig, shell: bool) -> Result<u8> {
        if self.command.argv.is_empty() {
            if !shell {
                return Err(bad_input!("exec needs a command, as in: peakrig exec -- uname -r"));
            }
            self.command.argv =
                vec![std::env::var_os("SHELL").filter(|_| self.extras.host_root).unwrap_or("/bin/sh".into())];
        }
        let cell: Cell = self.choice.cell(&rig.project)?;
        let log = |console: &str| -> Result<()> {
            files::replace(&self.console_log.clone().unwrap_or_else(|| rig.cache.path("console.log")), console)
        };
        let mut guest: Guest =
            vm::start(rig, &cell, &self.options, &self.command.extras(&self.extras)?).inspect_err(|error| {
                // The error that is already on its way matters more than one from the log.
                let _ = error.downcast_ref::<Failure>().map(|failure| log(&failure.console));
            })?;
        let result: Result<u8> = self.in_guest(&mut guest, &cell, shell);
        log(&guest.console())?;
        self.timings.iter().try_for_each(|path| files::write_json(path, &guest.timings))?;
        result.or_else(|error| {
            let status: u8 = match trouble_under_test(&error) {
                Some(Trouble::Timeout) => 124,
                _ if is_kernel_fault(&error) => 123,
                _ => return Err(error),
            };
            progress::note(format!("error: {error:#}"));
            Ok(status)
        })
    }

    fn in_guest(&self, guest: &mut Guest, cell: &Cell, shell: bool) -> Result<u8> {
        let status: u8 = with_own_streams(shell, |streams| {
            self.command.run(guest, cell, &self.extras, self.options.timeout.map(Into::into), streams)
        })?;
        if status == crate::ssh::READER_GONE && self.copy_out.is_empty() {
            return Ok(status);
        }
        let workdir: Option<OsString> = self.command.workdir(&self.extras)?;
        for text in &self.copy_out {
            match Transfer::outward(text).copy_out(guest, workdir.as_deref()) {
                // A command that failed may well not have made the file, and its status says more.
                Err(error) if status != 0 => progress::note(format!("cannot copy out {text}: {error:#}")),
                copied => copied?,
            }
        }
        if self.extras.writes_to_host() {
            guest.helper(
                "sync",
                &peakrig_wire::Job { as_root: true, ..peakrig_wire::Job::new(["sync"]) },
                None,
                &mut std::io::sink(),
            )?;
        }
        match guest.check_health() {
            Err(warning) if !guest.has_ended() => progress::note(format!("warning: {warning:#}")),
            health => health?,
        }
        Ok(status)
    }
}
