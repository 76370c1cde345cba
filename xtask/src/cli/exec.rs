//! `exec` and `shell`.

use std::fs::File;
use std::io::{IsTerminal, Write, stderr, stdin, stdout};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::rig::Rig;
use super::session::SessionFlags;
use peakrig_base::cache::Cache;
use peakrig_base::files::owned::{self, OutFile};
use peakrig_base::input::bad_input;
use peakrig_base::{files, progress};
use peakrig_downloads::store::Store;
use peakrig_model::command::Command;
use peakrig_model::fault::describe;
use peakrig_model::spec::GuestSpec;
use peakrig_model::transfer::Transfer;
use peakrig_run::probe::outcome::{self, UNDER_TEST};
use peakrig_run::probe::symbols;
use peakrig_vm::ssh::Streams;
use peakrig_vm::vm::Vm;

const KERNEL_FAULT: u8 = 123;

const AFTER_HELP: &str = "\
Examples:
  peakrig exec --kernel 6.12 -- uname -r
  peakrig exec --kernel 6.12 --host-root -- ./my-test
  peakrig exec --copy-in input.txt --copy-out sorted.txt -- sort -o sorted.txt input.txt
  peakrig shell --delegation nspawn --share .:/src
  peakrig shell --probe my-suite 6.12/partition/root/proactive

Exit status: the command's own; 123 the kernel reported a fault (`shell` only prints one, unless
the kernel died); 124 --timeout ran out; 125 the rig failed or the cell cannot be made;
2 bad usage or input.";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Exec {
    /// Copy a file or folder out afterwards, whatever the exit status (repeatable)
    #[arg(long, value_name = "GUEST[:HOST]")]
    copy_out: Vec<String>,
    /// Where the kernel's console goes [default: console.log in the cache]
    #[arg(long, value_name = "FILE")]
    console_log: Option<PathBuf>,
    /// Write the time of each stage to this file, as JSON
    #[arg(long, value_name = "FILE")]
    timings: Option<PathBuf>,
    #[command(flatten)]
    session: SessionFlags,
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

/// A device, a pipe or a link is written to, since a rename would replace it.
fn write_out(path: &Path, text: &str) -> Result<()> {
    if path.symlink_metadata().ok().is_none_or(|found| found.is_file()) {
        return files::replace(path, text);
    }
    let is_stream = path.starts_with("/dev") || path.starts_with("/proc");
    let file = File::options().write(true).create(true).append(is_stream).truncate(!is_stream).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes())).with_context(|| format!("writing {}", path.display()))
}

/// A cache that the user has placed may be a folder with a `console.log` of the user's own.
fn keep_console(cache: &Cache, console: &str) -> Result<()> {
    const HEADING: &str = "peakrig: the console of the last `exec` or `shell`\n";
    let log = OutFile { name: "console.log", is_ours: |opening| opening.starts_with(HEADING) };
    let path = cache.path(log.name);
    match std::env::var_os("PEAKRIG_CACHE").map(|_| owned::claim(&cache.path(""), &[log])) {
        Some(Err(error)) => progress::note(format!("the console is not kept: {error:#}")),
        _ => files::replace(&path, format!("{HEADING}{console}"))?,
    }
    Ok(())
}

/// Prints the kernel's faults, and says whether any counts.
pub fn print_faults(store: &Store, vm: &Vm, spec: &GuestSpec) -> bool {
    let (mut faults, excused) = vm.judge_log();
    symbols::resolve(store, &spec.cell.source, &mut faults);
    outcome::print_excused(spec, &excused);
    if !faults.is_empty() {
        progress::note(format!("kernel fault: {}", describe(&faults)));
    }
    !faults.is_empty()
}

impl Exec {
    pub fn run(&self, rig: &Rig, shell: bool) -> Result<u8> {
        let (spec, mut command) = self.session.resolve(&rig.project)?;
        if command.argv.is_empty() {
            if !shell {
                return Err(bad_input!("exec needs a command, as in: peakrig exec -- uname -r"));
            }
            command.argv =
                vec![std::env::var_os("SHELL").filter(|_| spec.options.host_root).unwrap_or("/bin/sh".into())];
        }
        let log = |console: &str| match &self.console_log {
            Some(path) => write_out(path, console),
            None => keep_console(&rig.store.cache, console),
        };
        let mut vm = match super::session::start(&rig.store, &spec)? {
            Ok(vm) => vm,
            Err(mut no_guest) => {
                // The error that is already on its way matters more than one from the log.
                let _ = log(&no_guest.logs.console);
                if no_guest.faults.is_empty() {
                    return Err(no_guest.error);
                }
                symbols::resolve(&rig.store, &spec.cell.source, &mut no_guest.faults);
                progress::note(format!("kernel fault: {}", describe(&no_guest.faults)));
                return Ok(KERNEL_FAULT);
            }
        };
        let result = self.in_guest(&mut vm, &spec, &command, shell);
        log(&vm.console())?;
        self.timings
            .iter()
            .try_for_each(|path| write_out(path, &(serde_json::to_string_pretty(&vm.timings)? + "\n")))?;
        if !print_faults(&rig.store, &vm, &spec) || shell && !vm.has_ended() {
            return result;
        }
        result.iter().for_each(|status| progress::note(format!("the command's own exit status was {status}")));
        Ok(KERNEL_FAULT)
    }

    fn in_guest(&self, vm: &mut Vm, spec: &GuestSpec, command: &Command, shell: bool) -> Result<u8> {
        let limit = spec.options.timeout;
        let status =
            with_own_streams(shell, |streams| peakrig_run::probe::command::run(command, vm, spec, limit, streams))?
                .unwrap_or_else(|| {
                    progress::note(format!("error: {}", vm.overdue(UNDER_TEST, limit.unwrap_or_default())));
                    124
                });
        let workdir = peakrig_run::probe::command::workdir(command, &spec.options)?;
        for text in &self.copy_out {
            match vm.copy_out(&Transfer::outward(text), workdir.as_deref()) {
                // A command that failed may well not have made the file, and its status says more.
                Err(error) if status != 0 => progress::note(format!("cannot copy out {text}: {error:#}")),
                copied => copied?,
            }
        }
        vm.sync_shares(&spec.options)?;
        vm.scan_for_leaks()?;
        match vm.read_log() {
            // The init has said why already.
            Err(_) if !vm.has_ended() && status == 125 => {}
            Err(error) if !vm.has_ended() && shell => progress::note(format!("warning: {error:#}")),
            log => log?,
        }
        Ok(status)
    }
}
