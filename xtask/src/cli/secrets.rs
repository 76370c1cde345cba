//! Keeps the logins in URLs on the command line out of names and messages.
//!
//! A kernel's name is the text that was typed, and ends up in ids, reports and file names. So commands get every text
//! argument without its login, and only the download code gets the logins.

use std::ffi::OsString;

use clap::builder::ValueParser;
use clap::{Arg, Command, Parser};

use peakrig_base::secret_url::{SecretUrl, looks_like_url, redact_malformed};

/// Like [`Parser::parse`].
pub fn parse<T: Parser>() -> T {
    let parsed = hide_logins(T::command()).try_get_matches().and_then(|matches| T::from_arg_matches(&matches));
    parsed.unwrap_or_else(|error| {
        let settings = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PEAKRIG_"));
        let inputs = values(std::env::args_os().chain(settings.map(|(_, value)| value)));
        let message = error.to_string();
        let redacted = inputs.fold(message.clone(), |text, input| text.replace(&input, &redact_malformed(&input)));
        if redacted == message {
            error.exit()
        }
        eprint!("{redacted}");
        std::process::exit(error.exit_code())
    })
}

/// The URLs among the rig's own arguments.
pub fn urls() -> impl Iterator<Item = SecretUrl> {
    values(std::env::args_os().take_while(|word| word != "--"))
        .filter_map(|text| SecretUrl::parse(split_scheme(&text).1).ok())
}

/// Sets apart the scheme of a kernel's source that has a URL after it.
fn split_scheme(text: &str) -> (&str, &str) {
    let text = text.trim();
    ["image:", "rpm:"].into_iter().find_map(|scheme| Some((scheme, text.strip_prefix(scheme)?))).unwrap_or(("", text))
}

/// Each word, and of `--flag=value` the value.
fn values(words: impl Iterator<Item = OsString>) -> impl Iterator<Item = String> {
    words.map(|word| {
        let word = word.to_string_lossy();
        word.split_once('=').filter(|_| word.starts_with("--")).map_or(&*word, |(_, value)| value).to_owned()
    })
}

fn hide_logins(command: Command) -> Command {
    // An argument with a parser of its own keeps it. clap tells its parsers apart only by their names.
    let is_plain_text = |arg: &Arg| format!("{:?}", arg.get_value_parser()) == format!("{:?}", ValueParser::string());
    let is_passed_on = |arg: &Arg| arg.is_trailing_var_arg_set() || arg.is_allow_hyphen_values_set();
    let hide =
        |arg: Arg| if is_plain_text(&arg) && !is_passed_on(&arg) { arg.value_parser(without_login) } else { arg };
    command.mut_args(hide).mut_subcommands(hide_logins)
}

fn without_login(text: &str) -> Result<String, String> {
    let (scheme, rest) = split_scheme(text);
    let has_login = looks_like_url(rest) && rest.contains(['@', '?']);
    if has_login { SecretUrl::parse(rest).map(|url| format!("{scheme}{url}")) } else { Ok(text.to_owned()) }
}
