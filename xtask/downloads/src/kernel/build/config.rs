//! The config that a build is asked for, and whether Kconfig gave it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use regex::Regex;
use serde::Serialize;

use crate::store::Store;
use peakrig_base::input::{BadInput, bad_input};
use peakrig_base::{files, packed, progress};
use peakrig_model::arch::Arch;
use peakrig_model::source::Source;
use peakrig_peaks::text::list;

/// Whoever turns one of these on builds the kernel for its sake, and would take a quiet run without it for a clean one.
const ESSENTIAL: &str = "KASAN KCSAN KMSAN KFENCE UBSAN DEBUG_KMEMLEAK PROVE_LOCKING LKDTM KCOV GCOV_KERNEL \
                         DEBUG_INFO DEBUG_INFO_BTF BPF_SYSCALL ARM64_16K_PAGES ARM64_64K_PAGES";
/// A distribution's config names files that only its packaging has.
const KEY_FILES: [&str; 4] = ["MODULE_SIG_KEY", "SYSTEM_TRUSTED_KEYS", "SYSTEM_REVOCATION_KEYS", "EFI_SBAT_FILE"];

#[derive(Serialize)]
pub enum Base {
    /// What this target of make writes.
    Target(String),
    Text(String),
}

#[derive(Serialize)]
pub struct KernelConfig {
    pub base: Base,
    /// Turned on where the user's own base has them off.
    guest_needs: String,
    fragment: String,
    /// The options of the command line.
    named: BTreeSet<String>,
}

impl KernelConfig {
    /// `pages` is the fragment that the source's own name asks for.
    pub fn of(store: &Store, arch: Arch, pages: Option<&str>) -> Result<KernelConfig> {
        let built_in = |first: &str| -> Result<String> {
            let names = [Some(first), (arch == Arch::Arm64).then_some("arm64")];
            names.into_iter().flatten().map(|name| named_fragment(store, Path::new(name))).collect()
        };
        let (base, guest_needs, mut fragment) = match &store.builds.base_config {
            Some(given) => (base(store, given)?, built_in("guest")?, String::new()),
            None => (Base::Target("tinyconfig".to_owned()), String::new(), built_in("small")?),
        };
        let mut named = BTreeSet::new();
        for given in pages.map(Path::new).into_iter().chain(store.builds.config.iter().map(AsRef::as_ref)) {
            fragment += &match single_option(&given.to_string_lossy()) {
                _ if given.is_file() => read(given)?,
                Some((name, value)) => {
                    named.insert(name.clone());
                    format!("CONFIG_{name}={value}\n")
                }
                None => named_fragment(store, given)?,
            };
        }
        let whole = if let Base::Text(text) = &base { format!("{text}{fragment}") } else { fragment.clone() };
        let has = |start: &str| options(&whole).iter().any(|(name, value)| name.starts_with(start) && *value != "n");
        ensure!(arch == Arch::Arm64 || !has("ARM64"), bad_input!("the config has options of arm64; add --arch arm64"));
        ensure!(arch != Arch::Arm64 || !has("X86_64"), bad_input!("the config is for x86-64, and the build for arm64"));
        Ok(KernelConfig { base, guest_needs, fragment, named })
    }

    /// What `make olddefconfig` is to start from. Of two lines for one option, it takes the later.
    pub fn over(&self, base: &str, source: &Path) -> String {
        let found = options(base);
        let is_off = |name: &str| found.get(name).is_none_or(|value| *value == "n");
        let needs = options(&self.guest_needs).into_iter().filter(|(name, value)| *value == "y" && is_off(name));
        let needs: Vec<&str> = needs.map(|(name, _)| name).collect();
        if !needs.is_empty() {
            progress::note(format!("turning on what a guest needs: {}", needs.join(", ")));
        }
        let names_no_file = |line: &str| {
            option(line)
                .is_some_and(|(name, file)| KEY_FILES.contains(&name) && !source.join(file.trim_matches('"')).exists())
        };
        let kept = base.lines().filter(|line| !names_no_file(line)).map(|line| format!("{line}\n"));
        kept.chain(needs.iter().map(|name| format!("CONFIG_{name}=y\n"))).collect::<String>() + &self.fragment
    }

    /// Fails if `config` is not the kernel that was asked for. Otherwise gives the lesser options that did not take.
    pub fn check(&self, config: &str) -> Result<Vec<&str>> {
        let (asked, got) = (options(&self.fragment), options(config));
        let mut all = if let Base::Text(text) = &self.base { options(text) } else { BTreeMap::new() };
        all.extend(&asked);
        let (mut refused, mut lost) = (Vec::new(), Vec::new());
        for (name, wanted) in all {
            let found = got.get(name).copied().unwrap_or("n");
            let is_lost = wanted != "n" && found == "n";
            if self.named.contains(name) && found != wanted || is_lost && ESSENTIAL.split(' ').any(|it| it == name) {
                refused.push(format!("CONFIG_{name} is {found}, not {wanted}"));
            } else if is_lost && asked.contains_key(name) {
                lost.push(name);
            }
        }
        ensure!(
            refused.is_empty(),
            bad_input!(
                "the config did not take: {}. This source does not know the option, another option decides it, or the \
                 compiler or a tool such as pahole is too old for it; its entry in Kconfig says what it depends on",
                refused.join("; ")
            )
        );
        Ok(lost)
    }
}

pub fn is_on(config: &str, name: &str) -> bool {
    options(config).get(name) == Some(&"y")
}

fn option(line: &str) -> Option<(&str, &str)> {
    match line.trim_end().strip_prefix("# CONFIG_") {
        Some(rest) => Some((rest.strip_suffix(" is not set")?, "n")),
        None => line.trim_end().strip_prefix("CONFIG_")?.split_once('='),
    }
}

fn options(text: &str) -> BTreeMap<&str, &str> {
    text.lines().filter_map(option).collect()
}

/// `CONFIG_NAME=VALUE` or `NAME=VALUE`. A string gets back the quotes that the shell took.
fn single_option(word: &str) -> Option<(String, String)> {
    let form = Regex::new(r#"^(?:CONFIG_)?(\w+)=(?:([ymn]|-?\d+|0x[[:xdigit:]]+|".*")|(.*))$"#);
    let found = form.expect("a valid pattern").captures(word)?;
    let quoted = || format!("\"{}\"", found[3].replace('\\', "\\\\").replace('"', "\\\""));
    Some((found[1].to_owned(), found.get(2).map_or_else(quoted, |value| value.as_str().to_owned())))
}

fn base(store: &Store, given: &str) -> Result<Base> {
    let in_tree = Path::new(given).join(".config");
    let file = if in_tree.is_file() { &in_tree } else { Path::new(given) };
    let unusable = |why: &str| bad_input!("--base-config {}: {why}", peakrig_base::secret_url::redact_malformed(given));
    let text = if file.is_file() && file.extension().is_some_and(|ending| ending == "gz") {
        io::read_to_string(packed::open(file)?.take(16 << 20)).ok()
    } else if let Ok(text) = read(file) {
        Some(text)
    } else if Regex::new(r"^\w*defconfig$")?.is_match(given) {
        return Ok(Base::Target(given.to_owned()));
    } else {
        match Source::parse(given, &std::env::current_dir()?).map_err(BadInput)? {
            Source::Git(_) => return Err(unusable("a commit has no config until it is built")),
            source if source.missing_path().is_some() => return Err(unusable("there is no such file or kernel")),
            source => store.kernel(&source)?.config(),
        }
    };
    text.filter(|text| !options(text).is_empty()).map(Base::Text).ok_or_else(|| unusable("it holds no kernel config"))
}

fn read(path: &Path) -> Result<String> {
    Ok(files::read_text(path).map_err(|error| bad_input!("{error:#}"))? + "\n")
}

/// `images/config/NAME.config`: the project's own, or else the built-in one.
fn named_fragment(store: &Store, name: &Path) -> Result<String> {
    let file = format!("config/{}.config", name.display());
    if let Some(own) = store.images.as_ref().map(|images| images.join(&file)).filter(|path| path.exists()) {
        return read(&own);
    }
    peakrig_embedded::text(&peakrig_embedded::IMAGES, &file).map(|text| format!("{text}\n")).ok_or_else(|| {
        let built_in = peakrig_embedded::IMAGES.get_dir("config").into_iter().flat_map(|dir| dir.files());
        let names = list(built_in.filter_map(|file| file.path().file_stem()?.to_str()));
        bad_input!(
            "--config {} is no file, no CONFIG_NAME=VALUE, and none of the built-in fragments: {names}",
            name.display()
        )
    })
}
