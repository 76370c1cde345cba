//! What a finding has to say, for the terminal, the summary and JUnit. The page picks by the same rules.

use std::collections::HashSet;

use peakrig_base::text::{count, head, plain, tail};
use peakrig_model::answer::Answer;
use peakrig_model::explained::ExplainedCheck;
use peakrig_model::fault::SHOWN_LINES;
use peakrig_model::run::{Finding, FindingKind, Record, Run, Status};
use peakrig_model::suite::{TestCase, TestResult};

/// Further checks and tests of one finding get a line each.
pub const IN_FULL: usize = 5;

/// The checks that a cell needs a look for. A failure that its snapshot has is none of them.
pub fn checks(record: &Record) -> impl Iterator<Item = &ExplainedCheck> {
    record.checks.iter().filter(|check| check.changed || !matches!(record.status, Status::Drift | Status::Match))
}

/// Tells whether a cell's snapshot has a test's failure.
pub fn known_failures(record: &Record) -> impl Fn(&TestCase) -> bool {
    let added: HashSet<&str> =
        record.diff.iter().flat_map(|diff| diff.lines()).filter_map(|line| line.strip_prefix('+')).collect();
    move |test| record.is_green() || (record.status == Status::Drift && !added.contains(&*test.line()))
}

/// The failing tests that a cell needs a look for.
pub fn tests<'a>(record: &Record, answer: Option<&'a Answer>) -> Vec<&'a TestCase> {
    let is_known = known_failures(record);
    answer.and_then(Answer::suite).iter().flat_map(|suite| suite.failures()).filter(|test| !is_known(test)).collect()
}

/// What a user's probe had given when the kernel faulted.
pub fn kept_output(record: &Record, answer: Option<&Answer>, lines: usize) -> Option<String> {
    let answer = answer.filter(|_| record.status == Status::KernelFault)?;
    let (output, tests) = (answer.output()?, answer.suite().map(|suite| &suite.tests));
    let finished = tests.map(|tests| {
        let failed = tests.iter().filter(|test| test.result == TestResult::Fail).count();
        format!("{} had finished, of which {failed} failed.", count(tests.len(), "test"))
    });
    let streams = [("stdout", &output.stdout), ("stderr", &output.stderr)].into_iter().filter(|it| !it.1.is_empty());
    let streams = streams.map(|(name, text)| {
        let cut = if text.lines().count() > lines { format!(", its last {lines} lines") } else { String::new() };
        format!("--- {name}{cut} ---\n{}", tail(text, lines))
    });
    let end = output.exit_status.map_or("did not end".to_owned(), |status| format!("exited with {status}"));
    Some(Vec::from_iter([format!("The command {end}.")].into_iter().chain(finished).chain(streams)).join("\n"))
}

/// What a new cell gave, unless a diff from an older kernel says more.
pub fn output_of_new<'a>(finding: &Finding, record: &'a Record) -> Option<&'a str> {
    record
        .snapshot
        .as_deref()
        .filter(|_| finding.kind == FindingKind::New && (record.is_users() || record.diff.is_none()))
}

/// Such as `cgroup-pids/limit-binds fails`.
pub fn title(record: &Record, check: &ExplainedCheck) -> String {
    format!("{}/{} {}", record.probe, check.id, if check.fails { "fails" } else { "has changed" })
}

/// The lines between a check's title and its steps, each with its label.
pub fn facts(check: &ExplainedCheck) -> impl Iterator<Item = (&str, &str)> {
    let before = check.before.as_deref().unwrap_or_default();
    let all = [("Promise", &*check.promise), ("Before", before), ("Now", &check.summary), ("Steps", &check.setting)];
    all.into_iter().filter(|(_, text)| !text.is_empty())
}

/// The promise and the steps of each check that the cell needs a look for.
pub fn explained(record: &Record) -> Vec<String> {
    let text = |(index, check): (usize, &ExplainedCheck)| {
        if index >= IN_FULL {
            return head(&format!("{}. {}", title(record, check), check.summary), 1);
        }
        let mut lines = vec![title(record, check) + "."];
        lines.extend(facts(check).map(|(label, text)| format!("  {label}: {text}")));
        lines.extend((1..).zip(check.steps_to_failure()).map(|(number, step)| format!("{number:>5}. {}", step.text)));
        lines.extend(check.commands.iter().map(|line| format!("  $ {line}")));
        plain(&(lines.join("\n") + "\n"))
    };
    checks(record).enumerate().map(text).collect()
}

/// Each failing test with its message, and the output that was kept from a kernel fault.
pub fn of_answer(record: &Record, answer: Option<&Answer>, lines: usize) -> Vec<String> {
    let tests = tests(record, answer);
    let text = |(index, test): (usize, &&TestCase)| {
        if index >= IN_FULL || test.message.lines().count() < 2 {
            return test.summary();
        }
        format!(
            "{} failed:\n    {}",
            head(&test.name.replace('\n', " "), 1),
            head(&test.message, lines).replace('\n', "\n    ")
        )
    };
    let more = (tests.len() > lines).then(|| format!("{} more fail: see junit.xml.", tests.len() - lines));
    tests.iter().enumerate().take(lines).map(text).chain(more).chain(kept_output(record, answer, lines)).collect()
}

/// All of a finding but its title, its cells and its checks.
pub fn text(finding: &Finding, run: &Run, lines: usize) -> String {
    let Some((_, record)) = finding.records(run).next() else { return String::new() };
    let comparison = record.compared_with.as_ref().map(|older| match record.diff.as_deref() {
        Some("") => format!("It behaves like {older}."),
        _ => format!("Compared with {older}:"),
    });
    let of_answer = match record.answer() {
        Ok(answer) => of_answer(record, answer.as_ref(), lines),
        Err(error) => vec![format!("{error:#}")],
    };
    let parts = [
        finding
            .signature(run)
            .filter(|_| record.signatures.len() > 1)
            .map(|signature| format!("This finding is: {signature}")),
        record.message.as_deref().map(|message| head(message, (SHOWN_LINES + 40) * record.signatures.len().max(1))),
        (!of_answer.is_empty()).then(|| of_answer.join("\n")),
        comparison,
        record.diff.as_deref().filter(|diff| !diff.is_empty()).map(|diff| head(diff, lines)),
        output_of_new(finding, record).map(|output| format!("It gave:\n{}", head(output, lines))),
        finding.bisection.as_ref().map(|bisection| bisection.render(false)),
        finding.not_bisected.as_ref().map(|why| format!("Not bisected: {}", head(why, 5))),
        record.dump.as_ref().map(|dump| format!("The guest's memory, for drgn and crash: {dump}")),
        Some(format!("Reproduce: {}", record.reproduce)),
    ];
    plain(&parts.into_iter().flatten().collect::<Vec<String>>().join("\n"))
}
