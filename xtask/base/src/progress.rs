//! Progress on standard error: bars on a terminal, plain lines elsewhere.

use std::fmt::Display;
use std::io::Write;
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

pub fn note(line: impl Display) {
    let line = super::text::plain(&super::secret_url::redact(&line.to_string()));
    // Progress that nobody reads any more is no reason to stop.
    let _ = BARS.suspend(|| writeln!(std::io::stderr(), "{line}"));
}

fn bar(length: u64, template: &str, label: String) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("a valid template");
    BARS.add(ProgressBar::new(length).with_style(style).with_message(label).with_finish(ProgressFinish::AndClear))
}

pub fn bytes(label: &str, length: Option<u64>) -> ProgressBar {
    bar(length.unwrap_or(0), "{bar:24} {bytes:>10} of {total_bytes:<10} {wide_msg}", label.to_owned())
}

pub fn spinner() -> ProgressBar {
    bar(0, "{elapsed}  {wide_msg}", String::new())
}

pub fn items(count: usize) -> ProgressBar {
    bar(count as u64, "{bar:24} {pos} of {len}, {elapsed}  {wide_msg}", String::new())
}
