//! The threads that carry out tasks, each with guests of its own.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope};

use peakrig_base::pool::lock;

use super::tester::Tester;

/// How many tasks are open at once in a repeatable run, however many jobs there are.
const REPEATABLE_WINDOW: usize = 32;

pub type ExploreTask<'a, R> = Box<dyn FnOnce(&mut Tester<'_>) -> R + Send + 'a>;

pub struct Jobs<'a, R> {
    tasks: Sender<(usize, ExploreTask<'a, R>)>,
    results: Receiver<(usize, thread::Result<R>)>,
    /// The results that have come, by their task's number.
    waiting: BTreeMap<usize, R>,
    added: usize,
    taken: usize,
    window: usize,
    /// Whether results are given in the order of their tasks. Then timing changes nothing, and a long task holds the
    /// others up.
    is_repeatable: bool,
}

impl<'a, R: Send + 'a> Jobs<'a, R> {
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        testers: &'scope [Mutex<Tester<'_>>],
        is_repeatable: bool,
    ) -> Self
    where
        'a: 'scope,
    {
        let ((tasks, queue), (done, results)) = (channel::<(usize, ExploreTask<'a, R>)>(), channel());
        let queue = Arc::new(Mutex::new(queue));
        for tester in testers {
            let (queue, done) = (Arc::clone(&queue), done.clone());
            let next = move || lock(&queue).recv().ok();
            let carry_out = |task: ExploreTask<'a, R>| catch_unwind(AssertUnwindSafe(|| task(&mut lock(tester))));
            scope.spawn(move || {
                std::iter::from_fn(next).all(|(number, task)| done.send((number, carry_out(task))).is_ok())
            });
        }
        let window = if is_repeatable { REPEATABLE_WINDOW } else { testers.len() + 1 };
        Jobs { tasks, results, waiting: BTreeMap::new(), added: 0, taken: 0, window, is_repeatable }
    }

    pub fn has_room(&self) -> bool {
        self.added - self.taken < self.window
    }

    pub fn add(&mut self, task: ExploreTask<'a, R>) {
        self.tasks.send((self.added, task)).expect("the jobs wait for tasks");
        self.added += 1;
    }

    /// Waits for one, unless no task is open.
    pub fn next_result(&mut self) -> Option<R> {
        while self.taken < self.added {
            if let Some(first) = self.waiting.first_entry().filter(|it| !self.is_repeatable || *it.key() == self.taken)
            {
                self.taken += 1;
                return Some(first.remove());
            }
            let (number, result) = self.results.recv().expect("the jobs answer each task");
            self.waiting.insert(number, result.unwrap_or_else(|panic| resume_unwind(panic)));
        }
        None
    }
}
