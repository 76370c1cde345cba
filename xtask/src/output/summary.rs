//! `summary.md`, for a CI job's summary and the body of a pull request.

use peakrig_report::text::list;

use super::{Grid, details, deviations, head, label, plain, totals};
use crate::run::Run;
use crate::run::findings::Finding;

/// GitHub takes 65,536 characters in a pull request's body.
const ROOM_FOR_FINDINGS: usize = 45_000;

/// Text for a line or a table cell.
fn inline(text: &str) -> String {
    plain(text)
        .chars()
        .map(|c| if "\\`*_[]<>&|~#@!$\n".contains(c) { format!("&#{};", c as u32) } else { c.to_string() })
        .collect()
}

/// A code block whose fence is longer than any run of backticks in it.
fn block(text: &str) -> String {
    let fence: String = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}diff\n{}\n{fence}", plain(text))
}

pub fn render(run: &Run) -> String {
    let mut blocks: Vec<String> = vec![format!("# peakrig: {}", totals(run))];
    let (behaviour, others): (Vec<&Finding>, Vec<&Finding>) =
        run.findings.iter().partition(|finding| finding.is_behaviour());
    let mut room: usize = ROOM_FOR_FINDINGS;
    for (heading, findings) in [("Changes of behaviour", behaviour), ("Errors and lost coverage", others)] {
        blocks.extend((!findings.is_empty()).then(|| format!("## {heading}")));
        for finding in findings {
            let body: String =
                format!("{}\n\n{}", inline(&head(&list(&finding.cells), 1)), block(&details(finding, run, 60)));
            blocks.push(format!("### {}", inline(&finding.title())));
            blocks.push(if body.len() <= room { body } else { "See index.html.".to_owned() });
            room = room.saturating_sub(blocks.last().map_or(0, String::len));
        }
    }
    for (heading, items) in [("Missing cells", &run.missing), ("Snapshots that no cell owns", &run.orphans)] {
        blocks.extend((!items.is_empty()).then(|| format!("## {heading}\n\n{}", block(&head(&items.join("\n"), 100)))));
    }
    let mut table: Vec<String> = Grid::of(run)
        .table(run, label)
        .iter()
        .map(|row| format!("| {} |", row.iter().map(|text| inline(text)).collect::<Vec<String>>().join(" | ")))
        .collect();
    table.insert(1, "|---".repeat(table[0].matches('|').count() - 1) + "|");
    blocks.push(format!("## Verdicts\n\n{}", table.join("\n")));
    blocks.extend(deviations(run).map(|note| inline(&note)));
    blocks.join("\n\n") + "\n"
}
