//! The flags and variables that say where the archives are.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, Command, FromArgMatches};

use super::apt;
use peakrig_base::input::bad_input;
use peakrig_base::secret_url::SecretUrl;

const SNAPSHOT: &str = "https://snapshot.debian.org";
const MAINLINE: &str = "https://kernel.ubuntu.com/mainline";
const UBUNTU: &str = "https://archive.ubuntu.com/ubuntu";

/// Under this name clap leaves it to the value's parser to say `None`.
type OptionalUrl = Option<SecretUrl>;

/// Where the archives are, and how they are treated.
#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Archives", about = None, long_about = None)]
pub struct Archives {
    /// A Debian mirror [default: the one in this host's apt configuration]
    #[arg(long, global = true, env = "PEAKRIG_MIRROR", hide_env_values = true, value_name = "URL")]
    #[arg(value_parser = unless_empty, default_value = "", hide_default_value = true)]
    pub mirror: OptionalUrl,
    /// Debian's security archive [default: the mirror's address with "-security" added]
    #[arg(long, global = true, env = "PEAKRIG_SECURITY_MIRROR", hide_env_values = true, value_name = "URL")]
    #[arg(value_parser = unless_empty, default_value = "", hide_default_value = true, hide_short_help = true)]
    pub security_mirror: OptionalUrl,
    /// Debian's snapshot archive, or "none"
    #[arg(long, global = true, env = "PEAKRIG_SNAPSHOT_ARCHIVE", hide_env_values = true, value_name = "URL")]
    #[arg(value_parser = snapshot_archive, default_value = SNAPSHOT, hide_short_help = true)]
    pub snapshot_archive: OptionalUrl,
    /// Ubuntu's mainline builds
    #[arg(long, global = true, env = "PEAKRIG_MAINLINE_ARCHIVE", hide_env_values = true, value_name = "URL")]
    #[arg(value_parser = |text: &str| url_or(text, MAINLINE), default_value = MAINLINE, hide_short_help = true)]
    pub mainline_archive: SecretUrl,
    /// Ubuntu's package archive
    #[arg(long, global = true, env = "PEAKRIG_UBUNTU_ARCHIVE", hide_env_values = true, value_name = "URL")]
    #[arg(value_parser = |text: &str| url_or(text, UBUNTU), default_value = UBUNTU, hide_short_help = true)]
    pub ubuntu_archive: SecretUrl,
    /// The OpenPGP keys that sign the mirror's indexes [default: Debian's]
    #[arg(long, global = true, env = "PEAKRIG_KEYRING", value_name = "FILE", hide_short_help = true)]
    pub keyring: Option<PathBuf>,
    #[command(flatten)]
    pub rpm: super::RpmSettings,
    /// Break off a download that is silent for this long, and ask again
    #[arg(long, global = true, env = "PEAKRIG_STALL_LIMIT", value_name = "TIME", hide_short_help = true)]
    #[arg(value_parser = humantime::parse_duration, default_value = "30s")]
    pub stall_limit: Duration,
    /// Give up on a server that stays busy for this long
    #[arg(long, global = true, env = "PEAKRIG_PATIENCE", value_name = "TIME", hide_short_help = true)]
    #[arg(value_parser = humantime::parse_duration, default_value = "15m")]
    pub patience: Duration,
    /// Use an archive's index even after its Valid-Until
    #[arg(long, global = true, env = "PEAKRIG_ALLOW_EXPIRED", value_parser = switch, hide_short_help = true)]
    pub allow_expired: bool,
    /// URLs that lend their logins to a tarball on the same server. One from a stored run has none of its own.
    #[arg(skip)]
    pub logins: Vec<SecretUrl>,
}

impl Archives {
    /// What the `PEAKRIG_` variables say, for callers that have no command line.
    pub fn from_environment() -> Result<Archives> {
        let matches = Archives::augment_args(Command::new("peakrig")).try_get_matches_from(["peakrig"]);
        matches.and_then(|matches| Archives::from_arg_matches(&matches)).map_err(|error| {
            // clap's own message quotes the value, and names the flag.
            let flag = error.get(clap::error::ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
            let name = flag.trim_start_matches('-').split(' ').next().unwrap_or_default().replace('-', "_");
            let why = std::error::Error::source(&error).map_or(error.kind().to_string(), ToString::to_string);
            bad_input!("PEAKRIG_{}: {why}", name.to_uppercase())
        })
    }
}

fn unless_empty(text: &str) -> Result<OptionalUrl, String> {
    (!text.is_empty()).then(|| SecretUrl::parse(text)).transpose()
}

fn url_or(text: &str, default: &str) -> Result<SecretUrl, String> {
    SecretUrl::parse(if text.is_empty() { default } else { text })
}

fn snapshot_archive(text: &str) -> Result<OptionalUrl, String> {
    (text != "none").then(|| url_or(text, SNAPSHOT)).transpose()
}

fn switch(word: &str) -> Result<bool, String> {
    apt::truth(word).or(word.is_empty().then_some(false)).ok_or_else(|| format!("`{word}` is neither yes nor no"))
}
