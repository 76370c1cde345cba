//! The flags that `exec`, `shell` and `up` share: a guest, and what commands find in it.

use anyhow::Result;

use super::cell::CellFlags;
use super::guest::{CommandFlags, DeviceFlags, GuestFlags};
use super::probe::ChecksFlags;
use peakrig_base::input::bad_input;
use peakrig_base::progress;
use peakrig_downloads::store::Store;
use peakrig_model::command::Command;
use peakrig_model::probe::Probe;
use peakrig_model::spec::GuestSpec;
use peakrig_run::probe::{outcome, symbols};
use peakrig_run::project::Project;
use peakrig_vm::start::NoGuest;
use peakrig_vm::vm::Vm;

#[derive(clap::Args)]
pub struct SessionFlags {
    /// The very guest that this probe runs in, with its files, environment and folder
    #[arg(long, value_name = "NAME", conflicts_with = "checks")]
    probe: Option<String>,
    #[command(flatten)]
    checks: ChecksFlags,
    #[command(flatten)]
    choice: CellFlags,
    #[command(flatten)]
    command: CommandFlags,
    #[command(flatten)]
    devices: DeviceFlags,
    #[command(flatten)]
    guest: GuestFlags,
}

/// Starts the guest, and has `--gdb` load the kernel's symbols.
pub fn start(store: &Store, spec: &GuestSpec) -> Result<Result<Vm, Box<NoGuest>>> {
    let mut spec = spec.clone();
    if spec.options.gdb && !spec.cell.source.is_disk_image() {
        spec.options.symbols = symbols::find(store, &spec.cell.source)?.map(|files| files.vmlinux);
        if spec.options.symbols.is_none() {
            progress::note(symbols::advice(&spec.cell.source));
        }
    }
    Ok(outcome::start(store, &spec))
}

impl SessionFlags {
    /// The command has no program if none was given. A first word that is a cell's id is no part of it.
    pub fn resolve(&self, project: &Project) -> Result<(GuestSpec, Command)> {
        let mut command = self.command.command();
        let first = command.argv.first().and_then(|word| word.to_str()).map(str::to_owned);
        let id = first.filter(|word| !matches!(project.cell(word), Ok(None)));
        if id.is_some() {
            let rest = command.argv.get(1).and_then(|word| word.to_str()).unwrap_or_default();
            if rest.starts_with('-') && rest != "--" {
                return Err(bad_input!("{rest} must come before the cell's id"));
            }
            command.argv.drain(..1 + usize::from(rest == "--"));
        }
        let mut spec =
            GuestSpec { cell: self.choice.cell(project, id.as_deref())?, options: self.guest.with(&self.devices) };
        let (project, of_checks) = self.checks.add_to(project)?;
        if let Some(name) = of_checks.as_ref().or(self.probe.as_ref()) {
            let probe = project.matrix.probe(name)?;
            project.check(probe)?;
            spec = probe.guest(&spec);
            command.files = probe.files().to_vec();
            let line = match probe {
                Probe::Family(family) => {
                    format!("peakrig-probe {}", shell_words::join(family.arguments_for_people(&spec)))
                }
                Probe::User(probe) => {
                    command.env.splice(..0, probe.command.env.iter().cloned());
                    command.workdir = command.workdir.or(probe.command.workdir.clone());
                    probe.command.line()
                }
            };
            progress::note(format!("{name} runs: {}", line.trim_end()));
        }
        spec.options.returns_test_outputs = spec.options.host_root;
        peakrig_run::probe::command::bring_foreign_program(&mut command, &mut spec.options)?;
        spec.options = peakrig_run::probe::command::equip(&command, &spec.options)?;
        Ok((spec, command))
    }
}
