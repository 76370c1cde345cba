//! `atlas.html`. Its script builds the page from text nodes, out of one deflated JSON value.
//!
//! The upgrade report of every two kernels is made here, by the code behind `diff --out`. Most of a report recurs in
//! others, so each part is stored once.

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::{KINDS, LETTERS, Narrowing, STATES, groups, subtitle, title};
use crate::upgrade::UpgradeReport;
use peakrig_base::pool;
use peakrig_base::text::plain;
use peakrig_model::atlas::names::Alias;
use peakrig_model::atlas::{Atlas, AtlasInput, Row};

/// They stand for the old release, the new one, and both names in a command. No text has them once it is [`plain`].
const PLACEHOLDERS: [&str; 3] = ["\u{1}", "\u{2}", "\u{3}"];

/// The page has all rows of `atlas`, and starts with the query in its search field.
pub fn page(evidence: &AtlasInput, atlas: &Atlas, aliases: &[Alias], narrowing: &Narrowing) -> Result<String> {
    let (parts, reports) = reports(evidence)?;
    let rows = Vec::from_iter(atlas.rows.iter().chain(&atlas.other_rows).map(row));
    let kernels = evidence
        .kernels
        .iter()
        .map(|it| json!({ "name": it.name, "label": plain(it.label()), "is_plain": it.is_plain }));
    let names = aliases.iter().flat_map(|alias| alias.names().map(|name| (name, &alias.terms)));
    let data = json!({
        "kernels": Vec::from_iter(kernels), "rows": rows, "names": Vec::from_iter(names), "narrowing": narrowing,
        "kinds": KINDS, "states": STATES, "letters": LETTERS, "reports": reports,
    });
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(format!("[{data},{}]", parts.into_json()).as_bytes())?;
    let (data, script) = (BASE64_STANDARD.encode(encoder.finish()?), include_str!("atlas.js"));
    let page = include_str!("atlas.html").replacen("/* atlas.css */", include_str!("atlas.css"), 1);
    Ok(format!("{page}<script type=\"text/plain\" id=\"data\">{data}</script>\n<script>\n{script}</script>\n"))
}

fn row(row: &Row) -> Value {
    let all_plain = |texts: &mut dyn Iterator<Item = &String>| Vec::from_iter(texts.map(|text| plain(text)));
    json!({
        "id": row.id, "kind": row.kind, "title": title(row), "subtitle": subtitle(row),
        "groups": groups(row), "steps": row.steps, "covers": all_plain(&mut row.covers.iter()),
        "files": all_plain(&mut row.files.iter()), "set_ups": row.set_ups, "command": plain(&row.command),
        "words": row.words(), "names": row.names,
    })
}

/// The number of the report for each old kernel and each new one.
fn reports(evidence: &AtlasInput) -> Result<(Parts, Vec<Vec<Option<usize>>>)> {
    let count = evidence.kernels.len();
    let report = |kernels: [usize; 2]| {
        let (upgrade, untested) = evidence.upgrade(kernels);
        let (sides, untested) = (kernels.map(|index| evidence.kernels[index].label()), untested.into_iter().collect());
        serde_json::to_value(UpgradeReport { sides, upgrade: &upgrade, untested: &untested }.document())
    };
    let (mut parts, mut reports) = (Parts::default(), vec![vec![None; count]; count]);
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    for (old, numbers) in reports.iter_mut().enumerate() {
        let others = Vec::from_iter((0..count).filter(|new| *new != old));
        for (new, document) in others.iter().zip(pool::map(&others, threads, |new| report([old, *new]))) {
            let [from, to] = [&evidence.kernels[old], &evidence.kernels[*new]];
            let particulars = [plain(from.label()), plain(to.label()), format!(" {} {} ", from.name, to.name)];
            numbers[*new] = Some(parts.add(&document?, None, &particulars));
        }
    }
    Ok((parts, reports))
}

/// Distinct values as JSON. An array or object has the numbers of its members in their places.
#[derive(Default)]
struct Parts(IndexSet<String>);

impl Parts {
    /// An object with the numbers as keys. Sorting puts like parts within the reach of the compression.
    fn into_json(self) -> String {
        let mut parts = Vec::from_iter(self.0.into_iter().zip(0..));
        parts.sort();
        format!("{{{}}}", Vec::from_iter(parts.iter().map(|(part, number)| format!("\"{number}\":{part}"))).join(","))
    }

    fn add(&mut self, value: &Value, key: Option<&str>, particulars: &[String; 3]) -> usize {
        let part = match value {
            Value::Array(members) => members.iter().map(|member| self.add(member, None, particulars)).collect(),
            Value::Object(members) => {
                members.iter().map(|(key, it)| (key, self.add(it, Some(key), particulars))).collect()
            }
            Value::String(text) if key == Some("sentence") => {
                text.replace(&particulars[0], PLACEHOLDERS[0]).replace(&particulars[1], PLACEHOLDERS[1]).into()
            }
            Value::String(text) if key == Some("command") => text.replace(&particulars[2], PLACEHOLDERS[2]).into(),
            other => other.clone(),
        };
        self.0.insert_full(Value::to_string(&part)).0
    }
}
