//! A repository's `repomd.xml`, and the primary list that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use anyhow::{Context, Result, anyhow, bail, ensure};
use memchr::memmem;
use quick_xml::events::Event;
use serde::{Deserialize, Serialize};

use super::PARTS;
use crate::archive::Archives;
use crate::store::Store;
use peakrig_base::cache::{self, EntryKind};
use peakrig_base::secret_url::SecretUrl;
use peakrig_base::{files, packed};
use peakrig_model::release::{Digest, Origin, Package};

/// Of one package's entry. A kernel's, with all the symbols that it provides, has about 2 MiB.
const LARGEST_ENTRY: usize = 16 << 20;
/// Of the packages and names that are kept from one list.
const MOST_KEPT: usize = 20_000;

/// What a list has about one kernel's name.
#[derive(Default, Serialize, Deserialize)]
pub struct PackageListing {
    pub packages: Vec<ListedRpm>,
    /// The names of all kernels in it, as far as names tell.
    pub kernels: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct ListedRpm {
    pub name: String,
    pub arch: String,
    pub epoch: u32,
    /// `VERSION-RELEASE`.
    pub version: String,
    /// What it says that `uname -r` prints.
    pub uname: Option<String>,
    /// Those of its requirements that start with the kernel's name.
    pub requires: Vec<String>,
    pub package: Package,
}

/// An XML element, without its children.
#[derive(Default)]
struct Element {
    attributes: BTreeMap<String, String>,
    text: String,
}

/// The elements of a piece of XML, by their parent's local name and their own, as in `data/location`.
struct Elements(BTreeMap<String, Vec<Element>>);

impl Elements {
    /// Of the many `entry` elements, only those whose XML has `word` are kept.
    fn parse(xml: &[u8], word: &str) -> Result<Elements> {
        let (mut reader, mut open, mut all) = (quick_xml::Reader::from_reader(xml), Vec::new(), BTreeMap::new());
        loop {
            let event = reader.read_event()?;
            match &event {
                Event::Empty(tag)
                    if tag.local_name().as_ref() == b"entry" && memmem::find(tag, word.as_bytes()).is_none() =>
                {
                    continue;
                }
                Event::Start(tag) | Event::Empty(tag) => {
                    let mut element = Element::default();
                    for attribute in tag.attributes() {
                        let attribute = attribute?;
                        let value = quick_xml::escape::unescape(str::from_utf8(&attribute.value)?)?.into_owned();
                        element.attributes.insert(String::from_utf8_lossy(attribute.key.as_ref()).into_owned(), value);
                    }
                    open.push((String::from_utf8_lossy(tag.local_name().as_ref()).into_owned(), element));
                }
                Event::Text(text) => {
                    open.last_mut().into_iter().for_each(|(_, it)| it.text += String::from_utf8_lossy(text).trim())
                }
                Event::Eof => return Ok(Elements(all)),
                _ => {}
            }
            if matches!(event, Event::End(_) | Event::Empty(_))
                && let Some((name, element)) = open.pop()
            {
                let parent = open.last().map_or("", |(parent, _)| parent);
                all.entry(format!("{parent}/{name}")).or_insert_with(Vec::new).push(element);
            }
        }
    }

    fn all(&self, path: &str) -> impl Iterator<Item = &Element> {
        self.0.get(path).into_iter().flatten()
    }

    fn one(&self, path: &str) -> Result<&Element> {
        self.all(path).next().with_context(|| format!("an entry has no {path}"))
    }

    /// The file that a `package` or a `data` element describes.
    fn file(&self, parent: &str, folder: &Folder) -> Result<Package> {
        let (checksum, location) = (self.one(&format!("{parent}/checksum"))?, self.one(&format!("{parent}/location"))?);
        let size = self.one(&format!("{parent}/size")).ok().map(|size| size.get("package").unwrap_or(&size.text));
        let digest = match checksum.get("type").unwrap_or_default() {
            "sha256" => Digest::Sha256(checksum.text.to_ascii_lowercase()),
            "sha512" => Digest::Sha512(checksum.text.to_ascii_lowercase()),
            "sha" | "sha1" => Digest::Sha1(checksum.text.to_ascii_lowercase()),
            other => bail!("checksums of the type `{other}` are not supported"),
        };
        let path = folder.path_of(location.get("xml:base"), location.get("href").context("a location has no href")?)?;
        Ok(Package { archive: Origin::Rpm, path, digest, size: size.and_then(|size| size.parse().ok()), seen: None })
    }
}

impl Element {
    fn get(&self, attribute: &str) -> Option<&str> {
        self.attributes.get(attribute).map(String::as_str)
    }

    /// The `VERSION-RELEASE` of a `version` or an `entry`.
    fn version(&self) -> String {
        Vec::from_iter([self.get("ver"), self.get("rel")].into_iter().flatten()).join("-")
    }
}

/// The folder that holds `repodata`.
#[derive(Serialize)]
struct Folder {
    /// With a slash at its end, and no login.
    url: String,
    /// The name and the address of the distribution's server that it is on.
    site: Option<(String, String)>,
}

impl Folder {
    /// A link may lead out of the folder, as Amazon's do. It only says where to ask: files are stored by their digests.
    fn path_of(&self, base: Option<&str>, href: &str) -> Result<String> {
        let base = base.map_or(self.url.clone(), |base| format!("{}/", base.trim_end_matches('/')));
        let url = SecretUrl::parse(&self.url).map_err(|why| anyhow!(why))?.follow(&base)?.follow(href)?.to_string();
        SecretUrl::parse(&url).map_err(|why| anyhow!(why))?;
        let on_site = self.site.as_ref().and_then(|(name, root)| Some(format!("{name}/{}", url.strip_prefix(root)?)));
        Ok(on_site.unwrap_or(url))
    }
}

/// What the repository at `path` has of the kernel `name`. Only a repository that is not there gives "not found".
pub fn read(store: &Store, archives: &Archives, path: &str, name: &str) -> Result<PackageListing> {
    let mut url = archives.rpm_address(path).with_context(|| format!("{path} is no address"))?;
    if path.ends_with("/mirror.list") {
        let list = archives.text(&url)?;
        let first = list.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        url = url.follow(first.with_context(|| format!("{url} names no mirror"))?)?;
    }
    let site = path.split('/').next().filter(|site| !site.ends_with(':'));
    let site = site.and_then(|site| Some((site.to_owned(), archives.rpm_address(&format!("{site}/"))?.to_string())));
    let folder = Folder { url: url.below("").to_string(), site };
    let repomd = url.below("repodata/repomd.xml");
    let primary = primary(&archives.text(&repomd)?, &folder).with_context(|| format!("reading {repomd}"))?;
    let entry = store.cache.get(EntryKind::Indexes, &cache::key(&(&primary.digest, &folder, name)), |dir| {
        let download = archives.fetch(&store.cache, &primary)?;
        let listing = packed::open(&download.path).and_then(|list| scan(list, &folder, name));
        files::write_json(&dir.join("listing.json"), &listing.with_context(|| format!("reading {}", primary.path))?)
    })?;
    store.cache.forget(EntryKind::Downloads, primary.digest.hex());
    files::read_json(&entry.dir.join("listing.json"))
}

fn primary(repomd: &str, folder: &Folder) -> Result<Package> {
    let mut found = None;
    for_each_entry(repomd.as_bytes(), "data", "repomd", |xml| {
        let entry = Elements::parse(xml, "")?;
        if entry.one("/data")?.get("type") == Some("primary") {
            found = Some(entry.file("data", folder)?);
        }
        Ok(())
    })?;
    found.context("it names no primary list")
}

fn scan(list: impl Read, folder: &Folder, kernel: &str) -> Result<PackageListing> {
    let (mut listing, names) = (PackageListing::default(), PARTS.map(|part| format!("{kernel}{part}")));
    let finder = memmem::Finder::new("<name>");
    for_each_entry(list, "package", "metadata", |xml| {
        let after = finder.find(xml).map(|at| &xml[at + finder.needle().len()..]).context("a package has no name")?;
        let name = String::from_utf8_lossy(&after[..memchr::memchr(b'<', after).unwrap_or(0).min(256)]);
        if name.starts_with("kernel") && !name.contains("-modules") && !name.contains("-livepatch") {
            listing.kernels.insert(name.trim_end_matches("-core").to_owned());
        }
        if names.iter().any(|wanted| *wanted == name) {
            let entry = Elements::parse(xml, kernel.get(..6).unwrap_or(kernel))?;
            listing.packages.push(describe(&entry, folder, kernel).with_context(|| name.into_owned())?);
        }
        ensure!(
            listing.packages.len() + listing.kernels.len() <= MOST_KEPT,
            "it has more than {MOST_KEPT} kernels' packages"
        );
        Ok(())
    })?;
    Ok(listing)
}

fn describe(entry: &Elements, folder: &Folder, kernel: &str) -> Result<ListedRpm> {
    let version = entry.one("package/version")?;
    let required = entry.all("requires/entry").filter_map(|required| required.get("name"));
    Ok(ListedRpm {
        name: entry.one("package/name")?.text.clone(),
        arch: entry.one("package/arch")?.text.clone(),
        epoch: version.get("epoch").unwrap_or("0").parse().context("its epoch is no number")?,
        version: version.version(),
        uname: entry.all("provides/entry").find(|it| it.get("name") == Some("kernel-uname-r")).map(Element::version),
        requires: required.filter(|name| name.starts_with(kernel)).map(str::to_owned).collect(),
        package: entry.file("package", folder)?,
    })
}

/// Hands over the XML of each `tag` element in a `root` one, and holds only one at a time. Finding them by their tags
/// is many times faster than parsing it all, and sound for generated lists, in whose text every `<` is escaped.
fn for_each_entry(
    mut input: impl Read,
    tag: &str,
    root: &str,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let tags = [format!("<{tag} "), format!("</{tag}>")];
    let [opening, closing] = tags.each_ref().map(memmem::Finder::new);
    let mut held = Vec::new();
    while input.by_ref().take(1 << 20).read_to_end(&mut held)? > 0 {
        let mut done = 0;
        while let Some(length) = closing.find(&held[done..]) {
            let xml = &held[done..done + length + tags[1].len()];
            visit(&xml[opening.find(xml).with_context(|| format!("a {tag} ends that never began"))?..])?;
            done += xml.len();
        }
        held.drain(..done);
        ensure!(held.len() <= LARGEST_ENTRY, "it has an entry of more than {} MiB", LARGEST_ENTRY >> 20);
    }
    let rest = String::from_utf8_lossy(&held);
    let is_closed =
        rest.contains(&format!("</{root}>")) || rest.contains(&format!("<{root} ")) && rest.trim_end().ends_with("/>");
    ensure!(is_closed && opening.find(&held).is_none(), "it is cut off, or no {root} document");
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn folder() -> Folder {
        let site = Some(("amazon".to_owned(), "https://cdn.test/".to_owned()));
        Folder { url: "https://cdn.test/al2023/core/guids/ab/x86_64/".to_owned(), site }
    }

    fn entry(name: &str, location: &str) -> String {
        format!(
            "<package type=\"rpm\">\r\n <name>{name}</name><arch>x86_64</arch><version epoch='1' ver='6.1.2' rel='3.el9'/>\
             <checksum type=\"sha256\" pkgid=\"YES\">AB</checksum><summary>&lt;/package&gt;</summary><size package=\"7\"/>\
             <location {location}/><format><rpm:provides><rpm:entry name=\"kernel(printk)\" ver=\"0x1\"/>\
             <rpm:entry name=\"kernel-uname-r\" ver=\"6.1.2\" rel=\"3.el9.x86_64+rt\"/></rpm:provides><rpm:requires>\
             <rpm:entry name=\"dracut\"/><rpm:entry name=\"kernel-rt-modules-uname-r\"/></rpm:requires></format></package>\n"
        )
    }

    fn list(entries: &str) -> String {
        format!("\u{feff}<?xml version=\"1.0\"?>\n<metadata packages=\"1\">\n{entries}</metadata>\n")
    }

    #[test]
    fn a_link_is_resolved_as_dnf_does_it() {
        for (location, expected) in [
            ("href='Packages/a&amp;b.rpm'", Ok("amazon/al2023/core/guids/ab/x86_64/Packages/a&b.rpm")),
            ("href='../../../../blobstore/0/k.rpm'", Ok("amazon/al2023/blobstore/0/k.rpm")),
            ("xml:base='https://other.test/r' href='k.rpm'", Ok("https://other.test/r/k.rpm")),
            ("href='file:///etc/k.rpm'", Err("kernel-rt-core: `file:///etc/k.rpm` is not an http or https address")),
        ] {
            let listing = scan(list(&entry("kernel-rt-core", location)).as_bytes(), &folder(), "kernel-rt");
            let found = listing.map(|mut it| it.packages.remove(0).package.path).map_err(|error| format!("{error:#}"));
            assert_eq!(found.as_deref().map_err(String::as_str), expected);
        }
    }

    #[test]
    fn an_entry_without_an_end_is_refused_before_it_fills_the_memory() {
        let error = scan(b"<metadata ><package >".chain(std::io::repeat(b'x')), &folder(), "kernel").err().unwrap();
        assert_eq!(error.to_string(), "it has an entry of more than 16 MiB");
        assert!(scan(&b"<metadata packages=\"0\"/>"[..], &folder(), "kernel").unwrap().packages.is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_kernel_is_found_wherever_a_read_ends_and_a_cut_list_is_refused(short in 0..700usize, cut in 2..700usize) {
            let others = entry("kernel-rt-devel", "href='d'") + &" ".repeat((1 << 20) - 600 - short);
            let text = list(&(others + &entry("kernel-rt-core", "href='k'")));
            let listing = scan(text.as_bytes(), &folder(), "kernel-rt").unwrap();
            let [found] = &listing.packages[..] else { panic!("one package is the kernel's") };
            prop_assert_eq!((found.epoch, &*found.version, found.package.size), (1, "6.1.2-3.el9", Some(7)));
            prop_assert_eq!(found.uname.as_deref(), Some("6.1.2-3.el9.x86_64+rt"));
            prop_assert_eq!(&found.requires, &["kernel-rt-modules-uname-r"]);
            prop_assert!(scan(&text.as_bytes()[..text.len() - cut], &folder(), "kernel-rt").is_err());
        }
    }
}
