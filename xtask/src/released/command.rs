use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;

use super::vm::{Extras, Guest};
use crate::machine::ssh::Streams;
use crate::model::cell::Cell;
use crate::model::command as current;
use crate::model::spec::GuestSpec;
use crate::probe::outcome::UNDER_TEST;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "The command")]
pub struct Command {
    /// Set a variable, or with no value pass on the host's (repeatable)
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<OsString>,
    /// Start here [default: /work, or with --host-root the present folder]
    #[arg(long, value_name = "DIR")]
    pub workdir: Option<OsString>,
    /// Copy a file or folder in first (repeatable)
    #[arg(long, value_name = "HOST[:GUEST]")]
    pub copy_in: Vec<String>,
    /// The program and its arguments, which no shell sees
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    pub argv: Vec<OsString>,
}

impl Command {
    pub(super) fn current(&self) -> current::Command {
        let Command { env, workdir, copy_in, argv } = self.clone();
        current::Command { env, workdir, copy_in, argv, files: Vec::new() }
    }

    pub fn extras(&self, extras: &Extras) -> Result<Extras> {
        Ok(Extras { keep_visible: self.current().equip(&extras.current())?.keep_visible, ..extras.clone() })
    }

    pub fn workdir(&self, extras: &Extras) -> Result<Option<OsString>> {
        self.current().workdir(&extras.current())
    }

    pub fn run(
        &self,
        guest: &mut Guest,
        cell: &Cell,
        extras: &Extras,
        limit: Option<Duration>,
        streams: Streams<'_>,
    ) -> Result<u8> {
        guest.with(|vm| {
            let status = self.current().run(vm, &GuestSpec::new(cell, &extras.current()), limit, streams)?;
            status.ok_or_else(|| vm.overdue(UNDER_TEST, limit.unwrap_or_default()).into())
        })
    }

    pub fn flags(&self) -> String {
        self.current().flags()
    }
}
