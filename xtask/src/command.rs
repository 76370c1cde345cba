//! A user's command in a cell, with its environment and its files.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use peakrig_wire::Job;

use crate::matrix::Cell;
use crate::probes::UNDER_TEST;
use crate::ssh::Streams;
use crate::ssh::copy::Transfer;
use crate::vm::{Extras, Guest};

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
    fn transfers(&self) -> impl Iterator<Item = Transfer> {
        self.copy_in.iter().map(|text| Transfer::inward(text, Path::new("")))
    }

    /// Checks the command, and adds to `extras` what the guest needs for it.
    pub fn extras(&self, extras: &Extras) -> Result<Extras> {
        self.transfers().try_for_each(|transfer| transfer.check_source())?;
        // `go test` builds its programs in /tmp.
        let program_dir: Option<PathBuf> =
            self.argv.first().and_then(|program| Some(Path::new(program).canonicalize().ok()?.parent()?.to_owned()));
        let keep_visible: Vec<OsString> =
            std::env::current_dir().into_iter().chain(program_dir).map(OsString::from).collect();
        Ok(Extras { keep_visible, ..extras.clone() })
    }

    pub fn workdir(&self, extras: &Extras) -> Result<Option<OsString>> {
        Ok(match &self.workdir {
            dir if extras.host_root => {
                Some(std::env::current_dir()?.join(dir.as_deref().unwrap_or(".".as_ref())).into())
            }
            dir => dir.clone(),
        })
    }

    /// Copies the files in, runs the command and gives its exit status.
    pub fn run(
        &self,
        guest: &mut Guest,
        cell: &Cell,
        extras: &Extras,
        limit: Option<Duration>,
        streams: Streams<'_>,
    ) -> Result<u8> {
        let workdir: Option<OsString> = self.workdir(extras)?;
        self.transfers().try_for_each(|transfer| transfer.copy_in(guest, cell.delegation, workdir.as_deref()))?;
        let mut env: Vec<(OsString, OsString)> = Vec::new();
        if extras.host_root {
            // The host's programs expect the host's environment, as cargo's tests expect CARGO_MANIFEST_DIR.
            env.extend(std::env::vars_os());
            env.iter_mut().filter(|(name, _)| name == "PATH").for_each(|(_, path)| {
                path.push(format!(":{}", Path::new(peakrig_wire::PROBE).with_file_name("").display()))
            });
        }
        env.extend(self.env.iter().filter_map(|setting| {
            match setting.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes).collect::<Vec<&OsStr>>()[..]
            {
                [name, value] => Some((name.to_owned(), value.to_owned())),
                _ => Some((setting.clone(), std::env::var_os(setting)?)),
            }
        }));
        guest.run(UNDER_TEST, &Job { argv: self.argv.clone(), env, workdir, as_root: false }, limit, streams)
    }

    /// The flags and arguments that give the same again.
    pub fn flags(&self) -> String {
        let settings = self.env.iter().map(|setting| format!("--env={}", setting.display()));
        let options = settings
            .chain(self.workdir.iter().map(|dir| format!("--workdir={}", dir.display())))
            .chain(self.copy_in.iter().map(|text| format!("--copy-in={text}")));
        shell_words::join(
            options.chain(["--".to_owned()]).chain(self.argv.iter().map(|word| word.display().to_string())),
        )
    }
}
