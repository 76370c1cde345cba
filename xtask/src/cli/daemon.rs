//! `up`, `ssh`, `down`, `guests` and `proxy`.

use std::fs::File;
use std::io::{self, Read, Write};

use anyhow::Result;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};
use serde_json::json;

use super::exec::with_own_streams;
use super::format::Format;
use super::rig::Rig;
use super::session::SessionFlags;
use peakrig_base::cache::Cache;
use peakrig_base::input::bad_input;
use peakrig_base::progress;
use peakrig_base::text::columns;
use peakrig_downloads::keys::Keys;
use peakrig_model::command::Command;
use peakrig_model::spec::GuestSpec;
use peakrig_vm::daemon::{self, Daemon, GuestListing};
use peakrig_vm::ssh::Connection;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  peakrig up box --kernel 6.12 > box.config\n  scp -F box.config my-program box:\n  peakrig ssh box\n  peakrig down box"
)]
pub struct Up {
    #[command(flatten)]
    named: GuestName,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    session: SessionFlags,
}

impl Up {
    /// The daemon is a fork. It leaves the terminal only once the guest is up, so until then its
    /// progress and errors show, and Ctrl-C ends it.
    pub fn run(&self, rig: &Rig) -> Result<u8> {
        let (spec, command) = self.session.resolve(&rig.project)?;
        if !command.argv.is_empty() {
            return Err(bad_input!(
                "up takes a name and a cell's id, and no command; `peakrig ssh NAME -- CMD` runs one"
            ));
        }
        let cell = &spec.cell;
        let (mut ready, announcer) = io::pipe()?;
        // SAFETY: no thread has been started yet.
        let ForkResult::Parent { child } = (unsafe { fork() })? else {
            drop(ready);
            return self.serve(rig, &spec, &command, announcer).map(|()| 0);
        };
        drop(announcer);
        if ready.read_exact(&mut [0]).is_err() {
            return Ok(if let WaitStatus::Exited(_, status @ 1..) = waitpid(child, None)? { status as u8 } else { 4 });
        }
        let name = &self.named.name;
        let config = daemon::ssh_config(&rig.store.cache, name)?;
        progress::note(format!("{name} is up as {cell}; `peakrig down {name}` ends it"));
        self.format
            .print(&json!({ "name": name, "cell": cell.to_string(), "ssh_config": config }), |_| config.clone())?;
        Ok(0)
    }

    fn serve(&self, rig: &Rig, spec: &GuestSpec, command: &Command, mut announcer: io::PipeWriter) -> Result<()> {
        let daemon = Daemon::claim(&rig.store.cache, &self.named.name)?;
        let start = || {
            let mut vm = super::session::start(&rig.store, spec)?.map_err(|no_guest| no_guest.error)?;
            super::exec::print_faults(&rig.store, &vm, spec);
            peakrig_run::probe::command::bring(command, &mut vm, spec).and_then(|job| vm.set_login(job)).map(|()| vm)
        };
        let vm = match start() {
            Ok(vm) => vm,
            Err(error) => return daemon.forget().and(Err(error)),
        };
        daemon.serve(vm, spec, move || {
            setsid()?;
            std::env::set_current_dir("/")?;
            let null = File::options().read(true).write(true).open("/dev/null")?;
            dup2_stdin(&null).and(dup2_stdout(&null)).and(dup2_stderr(&null))?;
            Ok(announcer.write_all(b"!")?)
        })
    }
}

#[derive(clap::Args)]
pub struct GuestName {
    /// The guest's name
    #[arg(value_parser = daemon::name)]
    name: String,
}

impl GuestName {
    pub fn down(&self, cache: &Cache) -> Result<u8> {
        Daemon::open(cache, &self.name)?.down().map(|()| 0)
    }

    pub fn proxy(&self, cache: &Cache) -> Result<u8> {
        let mut from_guest = Daemon::open(cache, &self.name)?.ssh()?;
        let mut to_guest = from_guest.try_clone()?;
        std::thread::spawn(move || {
            relay(&mut io::stdin(), &mut to_guest).and(to_guest.shutdown(std::net::Shutdown::Both))
        });
        // Either side hanging up is the normal end.
        let _ = relay(&mut from_guest, &mut io::stdout());
        Ok(0)
    }
}

/// `io::copy` would splice, which holds a pipe's lock while it waits, and would not flush.
fn relay(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<()> {
    let mut buffer: Vec<u8> = vec![0; 32 << 10];
    while let length @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..length]).and_then(|()| to.flush())?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Ssh {
    #[command(flatten)]
    named: GuestName,
    /// A program and its arguments, or one line for the guest's shell
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    argv: Vec<String>,
}

impl Ssh {
    pub fn run(&self, cache: &Cache) -> Result<u8> {
        let connection = Connection::open(Daemon::open(cache, &self.named.name)?.ssh()?, &Keys::load(cache)?)?;
        let line = match &self.argv[..] {
            [] => "exec sh".to_owned(),
            [line] => line.clone(),
            words => format!("exec {}", shell_words::join(words)),
        };
        with_own_streams(self.argv.is_empty(), |streams| connection.run(&line, streams))
    }
}

pub fn list(cache: &Cache, format: Format) -> Result<u8> {
    let row = |guest: &GuestListing| -> Vec<String> {
        vec![guest.name.clone(), guest.cell.clone().unwrap_or_default(), guest.state.clone()]
    };
    let table = |guests: &Vec<GuestListing>| -> String {
        if guests.is_empty() {
            "No guest is up.".to_owned()
        } else {
            columns(&guests.iter().map(row).collect::<Vec<Vec<String>>>())
        }
    };
    format.print(&daemon::list(cache), table).map(|()| 0)
}
