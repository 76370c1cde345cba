//! A check in plain sentences, and as a C program. Both are made from the check, so neither can go stale.

mod c;
mod explanation;
mod forms;
mod sentence;
mod word;

pub use c::{NoCForm, reproducer};
pub use explanation::{ExplainedStep, Explanation, StepStatus};
pub use sentence::{action, capitalised};
