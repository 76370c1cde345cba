//! A run, shown to people and to CI systems. Whatever a guest or a user wrote stays text.

mod junit;
mod page;
mod summary;
pub mod terminal;

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::files;
use crate::run::{Record, Run, Status};

/// Writes everything in a run's folder but the cells' own files.
pub fn write_all(run: &Run, out: &Path) -> Result<()> {
    files::write_json(&out.join("run.json"), run)?;
    files::replace_with(&out.join("junit.xml"), |file| junit::write(run, file))?;
    files::replace(&out.join("summary.md"), summary::render(run))?;
    files::replace_with(&out.join("index.html"), |file| page::write(run, out, file))
}

/// Prints a result. A reader that has had enough is no error.
pub fn print(text: &str) -> Result<()> {
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        other => Ok(other?),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&serde_json::to_string_pretty(value)?)
}

/// How the user starts this program.
pub fn program() -> &'static str {
    if std::env::var("CARGO_PKG_NAME").is_ok_and(|name| name == "peakrig") { "cargo xtask" } else { "peakrig" }
}

/// Spells out the characters that would steer a terminal or reorder a line, or that XML forbids.
pub fn plain(text: &str) -> String {
    let steers = |c: char| -> bool {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.chars().fold(String::with_capacity(text.len()), |mut plain, c| {
        if steers(c) {
            plain.extend(c.escape_default())
        } else {
            plain.push(c)
        }
        plain
    })
}

fn excerpt<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    plain(&lines.map(|line| &line[..line.floor_char_boundary(400)]).collect::<Vec<&str>>().join("\n"))
}

pub fn head(text: &str, lines: usize) -> String {
    let more: usize = text.lines().count().saturating_sub(lines);
    excerpt(text.lines().take(lines)) + &if more > 0 { format!("\n({more} more lines)") } else { String::new() }
}

pub fn tail(text: &str, lines: usize) -> String {
    excerpt(text.lines().skip(text.lines().count().saturating_sub(lines)))
}

/// A unified diff without file names; empty if the texts are equal.
pub fn diff(old: &str, new: &str) -> String {
    let (old, new): (String, String) = (format!("{old}\n"), format!("{new}\n"));
    similar::TextDiff::configure()
        .timeout(std::time::Duration::from_secs(2))
        .diff_lines(&old, &new)
        .unified_diff()
        .context_radius(2)
        .to_string()
        .trim_end()
        .to_owned()
}

/// Kernels against set-ups.
struct Grid<'a> {
    kernels: IndexSet<&'a str>,
    /// For each row's label, an index into the run's cells by kernel.
    rows: IndexMap<String, IndexMap<&'a str, usize>>,
}

impl<'a> Grid<'a> {
    fn of(run: &'a Run) -> Grid<'a> {
        let mut grid: Grid<'a> = Grid { kernels: IndexSet::new(), rows: IndexMap::new() };
        for (index, record) in run.cells.iter().enumerate() {
            let (kernel, set_up): (&str, &str) = record.kernel_and_set_up();
            let label: String = match record.probe.as_str() {
                "parity" => set_up.to_owned(),
                "surface" => record.probe.clone(),
                probe => format!("{probe}: {set_up}"),
            };
            grid.kernels.insert(kernel);
            grid.rows.entry(label).or_default().insert(kernel, index);
        }
        grid
    }

    /// The header row and then the others, each cell as `show` has it.
    fn table(&self, run: &Run, show: impl Fn(&Record) -> String) -> Vec<Vec<String>> {
        let header: Vec<String> = [""].iter().chain(&self.kernels).map(|name| (*name).to_owned()).collect();
        let rows = self.rows.iter().map(|(label, row)| {
            [label.clone()]
                .into_iter()
                .chain(
                    self.kernels
                        .iter()
                        .map(|kernel| row.get(kernel).map(|index| show(&run.cells[*index])).unwrap_or_default()),
                )
                .collect()
        });
        [header].into_iter().chain(rows).collect()
    }
}

/// A record in a word or two. Anything but a match is spelled out in capitals.
fn label(record: &Record) -> String {
    let verdict: Option<&str> =
        record.headline.as_deref().and_then(|line| line.split([':', '(']).next()).map(str::trim);
    let verdict: Option<String> = verdict.map(|word| {
        if record.headline.as_ref().is_some_and(|line| line.contains("(deviation")) {
            format!("{word}*")
        } else {
            word.to_owned()
        }
    });
    let status: String = if record.blessed { "BLESSED".to_owned() } else { record.status.to_string().to_uppercase() };
    match verdict {
        verdict if record.status == Status::Match => verdict.unwrap_or_else(|| "match".to_owned()),
        Some(verdict) => format!("{status} {verdict}"),
        None => status,
    }
}

/// The footnote for the star in [`label`].
fn deviations(run: &Run) -> Option<String> {
    let names: IndexSet<&str> = run
        .cells
        .iter()
        .filter_map(|record| record.headline.as_ref()?.split_once("(deviation: ")?.1.strip_suffix(')'))
        .flat_map(|list| list.split(", "))
        .collect();
    (!names.is_empty()).then(|| format!("* with a deviation: {}", peakrig_report::text::list(names)))
}

/// Such as `12 results: 1 drift, 11 match`.
fn totals(run: &Run) -> String {
    let mut counts: std::collections::BTreeMap<Status, usize> = Default::default();
    run.cells.iter().for_each(|record| *counts.entry(record.status).or_default() += 1);
    let others: [(usize, &str); 3] = [
        (run.missing.len(), "missing"),
        (run.cells.iter().filter(|record| record.blessed).count(), "blessed"),
        (run.cells.iter().filter(|record| record.retried.is_some()).count(), "retried"),
    ];
    let parts = counts
        .iter()
        .map(|(status, count)| format!("{count} {status}"))
        .chain(others.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")));
    format!("{} results: {}", run.cells.len(), peakrig_report::text::list(parts))
}

/// What a finding has to say, but for its title and its cells.
fn details(finding: &crate::run::findings::Finding, run: &Run, diff_lines: usize) -> String {
    let Some(record) = finding.example(run) else { return String::new() };
    let comparison: Option<String> = record.compared_with.as_ref().map(|older| match record.diff.as_deref() {
        Some("") => format!("It behaves like {older}."),
        _ => format!("Compared with {older}:"),
    });
    let parts: [Option<String>; 6] = [
        record.message.as_deref().map(|message| head(message, 110)),
        comparison,
        record.diff.as_deref().filter(|diff| !diff.is_empty()).map(|diff| head(diff, diff_lines)),
        finding.bisection.as_ref().map(|bisection| bisection.render(false)),
        finding.not_bisected.as_ref().map(|why| format!("Not bisected: {}", head(why, 5))),
        Some(format!("Reproduce: {}", record.reproduce)),
    ];
    plain(&parts.into_iter().flatten().collect::<Vec<String>>().join("\n"))
}
