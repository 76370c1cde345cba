//! What a bisection found.

use std::collections::BTreeSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::fault::SHOWN_LINES;
use peakrig_base::text::{count, head, plain};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Bisection {
    pub transitions: Vec<Transition>,
    /// How many releases or commits there were, the ends included.
    pub candidates: usize,
    pub boots: u32,
    pub skipped: Vec<Skipped>,
    /// The kernel whose repeated runs disagreed, which stopped the search.
    pub flaky: Option<Skipped>,
    /// The fault that was followed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<FaultRate>,
    /// The signatures of the other faults that showed meanwhile.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub passed_over: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct FaultRate {
    pub signature: String,
    /// How many of the `runs` showed it, at the end that has it.
    pub hits: u32,
    pub runs: u32,
    /// No kernel counted as good after fewer runs.
    pub runs_for_good: u32,
    /// From 0 to 1: the chance that no kernel with the fault counted as good, if all have the rate of that end.
    pub confidence: f64,
}

/// What a report to the commit's author needs besides the trace.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Mail {
    /// The whole `Fixes:` line.
    pub fixes: String,
    pub author: String,
    /// The kernel's config, as a file in the cache.
    pub config: Option<PathBuf>,
    pub reproducer: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Transition {
    pub last_old: String,
    pub first_new: String,
    /// Skipped candidates between the two. If there are any, the answer is a range.
    pub untested: Vec<String>,
    pub diff: String,
    /// The last lines that a user's command or probe printed on the last old kernel.
    pub old_output: Option<String>,
    /// The same on the first new kernel.
    pub new_output: Option<String>,
    /// Series between the two that no source offered.
    pub missing_series: Vec<String>,
    /// The subject of the first new commit.
    pub subject: Option<String>,
    /// The command that takes a step between releases down to the commit.
    pub repo_command: Option<String>,
    /// Of a fault that came with the first new kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trace: Option<String>,
    /// Whether the last old kernel has a fault, and the first new one has none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ends_fault: bool,
    /// For one commit that is known for certain, unless it ends a fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mail: Option<Mail>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Skipped {
    pub kernel: String,
    pub reason: String,
}

/// A command's output on one kernel, indented so that it is not taken for a diff.
pub fn printed(kernel: &str, output: Option<&String>) -> Option<String> {
    let lines: String = head(output?, 40).lines().map(|line| format!("\n    {line}")).collect();
    Some(format!("Output on {kernel}:{}", if lines.is_empty() { " none" } else { &lines }))
}

impl Bisection {
    pub fn exit_code(&self) -> u8 {
        let exact =
            !self.transitions.is_empty() && self.transitions.iter().all(|transition| transition.untested.is_empty());
        if exact { 0 } else { 3 }
    }

    pub fn render(&self, with_diffs: bool) -> String {
        let mut lines: Vec<String> = Vec::new();
        for transition in &self.transitions {
            lines.push(format!("last old:  {}", transition.last_old));
            lines.push(
                format!("first new: {} {}", transition.first_new, transition.subject.as_deref().unwrap_or_default())
                    .trim_end()
                    .to_owned(),
            );
            if !transition.untested.is_empty() {
                lines.push(format!(
                    "The answer is a range: the change may also be in what could not be tested: {}",
                    head(&transition.untested.join(", "), 1)
                ));
            }
            match &transition.missing_series[..] {
                [] => {}
                [only] => lines.push(format!("No source offered a kernel of {only}.")),
                [first, .., last] => lines.push(format!("No source offered a kernel from {first} to {last}.")),
            }
            lines.extend(with_diffs.then(|| head(&transition.diff, 40)));
            lines.extend(printed(&transition.last_old, transition.old_output.as_ref()).filter(|_| with_diffs));
            lines.extend(printed(&transition.first_new, transition.new_output.as_ref()).filter(|_| with_diffs));
            lines.extend(transition.repo_command.iter().map(|command| format!("Down to the commit: {command}")));
            lines.push(String::new());
        }
        lines.extend(self.flaky.iter().map(|flaky| {
            format!(
                "The behaviour is flaky on {}, so the search stopped. Two runs differ:\n{}",
                flaky.kernel,
                head(&flaky.reason, 40)
            )
        }));
        if self.transitions.is_empty() && self.flaky.is_none() {
            lines.push("An end could not be tested, so the search did not start.".to_owned());
        }
        lines.extend(self.skipped.iter().map(|skipped| {
            format!(
                "Skipped {}: {}",
                skipped.kernel,
                head(&skipped.reason, if self.transitions.is_empty() { 30 } else { 1 })
            )
        }));
        lines.extend(self.passed_over.iter().map(|signature| format!("Passed over: {}", head(signature, 1))));
        lines.extend(self.fault.iter().filter(|_| !self.transitions.is_empty()).map(FaultRate::sentence));
        lines.push(format!("{} for {}.", count(self.boots as usize, "boot"), count(self.candidates, "candidate")));
        lines.extend(self.transitions.iter().filter_map(|transition| self.mail(transition)));
        lines.join("\n")
    }

    fn mail(&self, transition: &Transition) -> Option<String> {
        let Mail { fixes, author, config, reproducer } = transition.mail.as_ref()?;
        let (what, evidence) = match transition.signature.as_deref().zip(transition.trace.as_deref()) {
            Some((signature, trace)) => (signature, head(trace, SHOWN_LINES)),
            None => ("change of behaviour", head(&transition.diff, 40)),
        };
        let attach = config.iter().map(|path| format!("Attach: {}\n", path.display()));
        let paragraphs = [
            Some(format!(
                "\n--- for a mail ---\nTo: {author}\n{}Subject: [REGRESSION] {what}",
                String::from_iter(attach)
            )),
            Some(format!("I bisected the following to commit {}.\nA fix should carry:", transition.first_new)),
            Some(fixes.clone()),
            Some(evidence),
            self.fault.as_ref().map(FaultRate::sentence),
            Some(format!("To reproduce it{}:", if config.is_some() { ", with the attached config" } else { "" })),
            Some(format!("  {reproducer}")),
        ];
        Some(plain(&Vec::from_iter(paragraphs.into_iter().flatten()).join("\n\n")))
    }
}

impl FaultRate {
    fn sentence(&self) -> String {
        format!(
            "The fault showed in {} of {} runs. A kernel counted as good after {} without it,\n\
             so the answer is right with a confidence of {:.1}%.",
            self.hits,
            self.runs,
            count(self.runs_for_good as usize, "run"),
            (self.confidence * 1000.0).floor() / 10.0
        )
    }
}
