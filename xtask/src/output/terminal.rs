//! A run on the terminal: the grid, then what needs a look.

use console::{Alignment, Style, measure_text_width, pad_str};

use super::{Grid, details, deviations, label, plain, totals};
use crate::run::{Record, Run};

/// One finished task, for the progress lines.
pub fn line(record: &Record) -> String {
    let headline: String = record.headline.as_ref().map(|line| format!(", {line}")).unwrap_or_default();
    format!(
        "{}: {}{headline}{}",
        record.task(),
        record.status,
        if record.retried.is_some() { " (retried)" } else { "" }
    )
}

/// Rows with their columns lined up.
pub fn columns(rows: &[Vec<String>]) -> String {
    let width = |column: usize| -> usize {
        rows.iter().filter_map(|row| row.get(column)).map(|text| measure_text_width(text)).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| -> String {
        row.iter()
            .zip(&widths)
            .map(|(text, width)| pad_str(text, width + 2, Alignment::Left, None))
            .collect::<String>()
            .trim_end()
            .to_owned()
    };
    rows.iter().map(line).collect::<Vec<String>>().join("\n")
}

/// Colours the lines of a diff, where standard output takes colour.
pub fn coloured(text: &str) -> String {
    let paint = |line: &str| -> String {
        match line.chars().next() {
            Some('+') => Style::new().green().apply_to(line).to_string(),
            Some('-') if !line.starts_with("--- ") => Style::new().red().apply_to(line).to_string(),
            _ => line.to_owned(),
        }
    };
    plain(text).lines().map(paint).collect::<Vec<String>>().join("\n")
}

pub fn render(run: &Run) -> String {
    let show = |record: &Record| -> String {
        if record.is_green() { Style::new() } else { Style::new().red().bold() }
            .apply_to(plain(&label(record)))
            .to_string()
    };
    let mut blocks: Vec<String> = vec![columns(&Grid::of(run).table(run, show))];
    blocks.extend(deviations(run));
    for finding in &run.findings {
        let members: Vec<&Record> = run
            .cells
            .iter()
            .filter(|record| record.probe == finding.probe && !record.is_green() && finding.cells.contains(&record.id))
            .collect();
        if let [_, others @ ..] = &members[..] {
            let mut lines: Vec<String> = vec![Style::new().bold().apply_to(plain(&finding.title())).to_string()];
            lines.extend(members.iter().map(|record| format!("  {}", plain(&record.id))));
            lines.push(coloured(&details(finding, run, 30)));
            lines.extend(others.iter().map(|record| format!("           {}", plain(&record.reproduce))));
            blocks.push(lines.join("\n"));
        }
    }
    let retried: Vec<String> = run
        .cells
        .iter()
        .filter_map(|record| Some(format!("{}: {}", record.task(), record.retried.as_ref()?.lines().next()?)))
        .collect();
    for (heading, items) in [
        ("Retried after a failure of the rig", &retried),
        ("Missing cells", &run.missing),
        ("Snapshots that no cell owns", &run.orphans),
    ] {
        if !items.is_empty() {
            blocks.push(plain(&format!("{heading}:\n  {}", items.join("\n  "))));
        }
    }
    let pending: bool = run.cells.iter().any(|record| record.can_be_blessed() && !record.blessed);
    blocks.push(
        totals(run)
            + if pending {
                "\nAccept drifted and new snapshots with `run --bless` or `cargo insta review`."
            } else {
                ""
            },
    );
    blocks.join("\n\n")
}
