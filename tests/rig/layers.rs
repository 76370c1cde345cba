//! The host side's imports point down, and never in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

use crate::support::CHECKOUT;

/// From the bottom up.
const LAYERS: [&str; 10] =
    ["base", "model", "supply", "machine", "probe", "campaign", "show", "cli", "library", "released"];

/// What a layer may not name, although it lies below it or in another crate.
const UNKNOWN: [(&str, &[&str]); 7] = [
    ("base", &["clap", "peakrig_report", "peakrig_wire"]),
    ("model", &["clap", "std::fs", "std::process", "files::"]),
    ("supply", &["clap", "GuestSpec"]),
    ("machine", &["clap", "model::matrix", "model::probe", "model::family", "supply::archive", "PROBE"]),
    ("probe", &["clap", "qapi"]),
    ("campaign", &["clap", "qapi"]),
    ("show", &["clap", "machine::", "probe::", "supply::"]),
];

/// Each file's module path, and its code without comments, texts and tests.
fn sources() -> Vec<(Vec<String>, String)> {
    let (root, prose) =
        (Path::new(CHECKOUT).join("xtask/src"), Regex::new(r#"(?s)'"'|"(\\.|[^"\\])*"|//[^\n]*"#).unwrap());
    let files = walkdir::WalkDir::new(&root).min_depth(2).into_iter().map(|found| found.unwrap().into_path());
    let is_code = |path: &str| path.ends_with(".rs") && !path.ends_with("tests.rs");
    let read = |path: std::path::PathBuf| {
        let name = path.strip_prefix(&root).unwrap().with_extension("");
        let module = name.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|part| part != "mod").collect();
        let text = std::fs::read_to_string(&path).unwrap();
        (module, prose.replace_all(text.split("#[cfg(test)]\nmod tests {").next().unwrap(), "").into_owned())
    };
    files.filter(|path| is_code(path.to_str().unwrap())).map(read).collect()
}

/// The modules that a file names, each as `layer::module`.
fn imports(module: &[String], code: &str) -> BTreeSet<String> {
    let path = Regex::new(r"\b(crate|super)((?:::\w+)*)(?:::\{([^;]*)\};)?").unwrap();
    let mut found = BTreeSet::new();
    for named in path.captures_iter(code).filter(|named| named[0].contains("::")) {
        let start = if &named[1] == "super" { &module[..module.len() - 1] } else { &[] };
        for item in named.get(3).map_or("", |list| list.as_str()).split(',') {
            let parts = start.iter().map(String::as_str).chain(named[2].split("::")).chain(item.trim().split("::"));
            let parts: Vec<_> = parts.filter(|part| !["", "self"].contains(part)).take(2).collect();
            // A bare layer is no module. Anything else at the top, such as `Rig`, is in no layer and fails.
            found.extend(Some(parts.join("::")).filter(|name| !LAYERS.contains(&name.as_str())));
        }
    }
    found
}

fn graph() -> BTreeMap<String, BTreeSet<String>> {
    let mut graph: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    // The adapters are at the top, and keep the shapes that they were released with.
    for (module, code) in sources().into_iter().filter(|(module, _)| module[0] != "released") {
        graph.entry(module[..module.len().min(2)].join("::")).or_default().extend(imports(&module, &code));
    }
    graph
}

fn height(module: &str) -> usize {
    let layer = module.split("::").next().unwrap();
    LAYERS.iter().position(|name| *name == layer).unwrap_or_else(|| panic!("{module} is in no layer"))
}

#[test]
fn imports_point_down() {
    let graph = graph();
    assert!(
        graph["campaign::run"].is_superset(&["campaign::folder", "base::pool", "probe::ask"].map(String::from).into())
    );
    for (module, imports) in graph {
        for import in imports {
            assert!(height(&import) <= height(&module), "{module} imports {import}");
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut left = graph();
    let is_free = |left: &BTreeMap<String, BTreeSet<String>>, module: &String| {
        left[module].iter().all(|import| import == module || !left.contains_key(import))
    };
    while let Some(free) = left.keys().find(|module| is_free(&left, module)).cloned() {
        left.remove(&free);
    }
    assert!(left.is_empty(), "these are in a circle, or import one: {:?}", left.keys());
}

#[test]
fn each_layer_knows_nothing_of_what_it_need_not() {
    for (module, code) in sources() {
        for word in UNKNOWN.iter().filter(|(layer, _)| *layer == module[0]).flat_map(|(_, words)| *words) {
            assert!(
                !Regex::new(&format!(r"\b{word}\b")).unwrap().is_match(&code),
                "{} names {word}",
                module.join("::")
            );
        }
    }
}
