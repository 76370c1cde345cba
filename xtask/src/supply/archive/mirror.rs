//! Finds the Debian mirror in the host's apt configuration, without running apt.

use std::fs;
use std::path::PathBuf;

use deb822_fast::Deb822;

const CODE_NAMES: [&str; 9] =
    ["buster", "bullseye", "bookworm", "trixie", "forky", "duke", "sid", "testing", "unstable"];

/// An address and a suite.
type Source = (String, String);

pub fn from_apt(security: bool) -> Option<String> {
    let mut paths: Vec<PathBuf> =
        fs::read_dir("/etc/apt/sources.list.d").into_iter().flatten().flatten().map(|found| found.path()).collect();
    paths.sort();
    paths.insert(0, "/etc/apt/sources.list".into());
    let sources: Vec<Source> = paths
        .iter()
        .filter_map(|path| match path.extension()?.to_str()? {
            "list" => Some(one_line_style(&fs::read_to_string(path).ok()?)),
            "sources" => Some(deb822_style(&fs::read_to_string(path).ok()?)),
            _ => None,
        })
        .flatten()
        .collect();
    choose(&sources, security).or_else(|| Some(choose(&sources, false)? + "-security"))
}

/// Vendors use Debian's code names too, so the path of the address has to fit as well.
fn choose(sources: &[Source], security: bool) -> Option<String> {
    let suits = |(_, suite): &&Source| -> bool {
        CODE_NAMES
            .iter()
            .chain(&["stable", "oldstable"])
            .any(|name| *suite == format!("{name}{}", if security { "-security" } else { "" }))
    };
    let addresses = sources.iter().filter(suits).filter_map(|(address, _)| follow(address));
    addresses
        .map(|address| address.trim_end_matches('/').to_owned())
        .find(|address| address.ends_with(if security { "security" } else { "/debian" }))
}

/// Debian's cloud images name a file that lists mirrors.
fn follow(address: &str) -> Option<String> {
    match address.strip_prefix("mirror+file:") {
        Some(list) => {
            fs::read_to_string(list).ok()?.split_whitespace().find(|word| word.starts_with("http")).map(str::to_owned)
        }
        None => address.starts_with("http").then(|| address.to_owned()),
    }
}

fn one_line_style(text: &str) -> Vec<Source> {
    let source = |line: &str| -> Option<Source> {
        let rest = line.split('#').next()?.trim().strip_prefix("deb")?.strip_prefix([' ', '\t'])?.trim_start();
        let rest = if rest.starts_with('[') { rest.split_once(']')?.1 } else { rest };
        let [address, suite, ref components @ ..] = rest.split_whitespace().collect::<Vec<&str>>()[..] else {
            return None;
        };
        components.contains(&"main").then(|| (address.to_owned(), suite.to_owned()))
    };
    text.lines().filter_map(source).collect()
}

fn deb822_style(text: &str) -> Vec<Source> {
    let mut sources: Vec<Source> = Vec::new();
    for paragraph in text.parse::<Deb822>().into_iter().flatten() {
        let words =
            |field: &str| -> Vec<&str> { paragraph.get(field).unwrap_or_default().split_whitespace().collect() };
        if words("Enabled") != ["no"] && words("Types").contains(&"deb") && words("Components").contains(&"main") {
            for address in words("URIs") {
                sources.extend(words("Suites").into_iter().map(|suite| (address.to_owned(), suite.to_owned())));
            }
        }
    }
    sources
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debian_is_told_from_vendors_and_ubuntu() {
        let list = "deb [arch=amd64] https://vendor.test/linux/debian bookworm stable\n# deb http://old.test/debian sid main\ndeb http://ubuntu.test/ubuntu noble main\n";
        assert_eq!(choose(&one_line_style(list), false), None);
        let list = format!("{list}deb [signed-by=/k] http://near.test/debian/ trixie main # ours\n");
        assert_eq!(choose(&one_line_style(&list), false).unwrap(), "http://near.test/debian");
    }

    #[test]
    fn the_security_archive_is_found_in_deb822_style() {
        let text = "Types: deb\n# a comment\nURIs: http://a.test/debian\nSuites: trixie trixie-updates\nComponents: main\n\nTypes: deb\nURIs: http://b.test/debian-security\nSuites: trixie-security\nComponents: main\n";
        assert_eq!(choose(&deb822_style(text), false).unwrap(), "http://a.test/debian");
        assert_eq!(choose(&deb822_style(text), true).unwrap(), "http://b.test/debian-security");
    }
}
