//! One job's guests: runs a program on each kernel, and asks the oracles.

use anyhow::Result;
use peakrig_language::explore::Interface;
use peakrig_model::fault::Kind;

use super::anomaly::{Anomaly, FaultOrigin, Oracle};
use super::guest::{Execution, ExploredGuest, Pace};
use super::sequence::Sequence;
use super::state::{Effects, Subject};
use super::{compare, history, invariants};

/// What came of one program.
#[derive(Default)]
pub struct Tested {
    /// For each kernel.
    pub effects: Vec<Effects>,
    pub anomalies: Vec<Anomaly>,
}

pub struct Tester<'a> {
    pub guests: Vec<ExploredGuest<'a>>,
    pub interface: &'a Interface,
}

/// The faults that a kernel has logged, as anomalies of a program after this many actions.
pub fn faults_in(execution: &Execution, kernel: usize, after: usize) -> impl Iterator<Item = Anomaly> {
    execution.faults.iter().map(move |fault| Anomaly {
        origin: Some(FaultOrigin { kernel, taints: fault.kind == Kind::Warning, suspects: execution.suspects.clone() }),
        ..Anomaly::new(Oracle::Fault, after, Subject::KernelLog, "$before".to_owned(), fault.signature())
    })
}

impl Tester<'_> {
    fn run(&mut self, kernel: usize, sequence: &Sequence, pace: Pace, tested: &mut Tested) -> Result<Effects> {
        let execution = self.guests[kernel].run(sequence, self.interface, pace)?;
        // The start has an effect, and the action that ended the program has none.
        let after = Some(execution.effects.len()).filter(|taken| (1..sequence.actions.len()).contains(taken));
        tested.anomalies.extend(faults_in(&execution, kernel, after.unwrap_or(sequence.actions.len())));
        Ok(execution.effects)
    }

    /// Runs a program on one kernel, and looks only for faults.
    pub fn faults_of(&mut self, kernel: usize, sequence: &Sequence, pace: Pace) -> Result<Tested> {
        let mut tested = Tested::default();
        let effects = self.run(kernel, sequence, pace, &mut tested)?;
        Ok(Tested { effects: vec![effects], ..tested })
    }

    /// Asks the oracles that suit the number of kernels, or `only` one of them.
    pub fn test(&mut self, sequence: &Sequence, pace: Pace, only: Option<Oracle>) -> Result<Tested> {
        let mut tested = Tested::default();
        let runs = (0..self.guests.len()).map(|kernel| self.run(kernel, sequence, pace, &mut tested));
        let effects = runs.collect::<Result<Vec<Effects>>>()?;
        let asks = |oracle: Oracle| only.is_none_or(|only| only == oracle);
        match &effects[..] {
            [old, new] => tested.anomalies.extend(compare::differences(sequence, old, new)),
            [one, ..] => {
                tested.anomalies.extend(invariants::breaches(sequence, one));
                if let Some(direct) =
                    history::direct(sequence, one).filter(|it| asks(Oracle::History) && it != sequence)
                {
                    let mut built = self.guests[0].run(&direct, self.interface, pace)?;
                    built.suspects.push(direct.clone());
                    tested.anomalies.extend(faults_in(&built, 0, sequence.actions.len()));
                    tested.anomalies.extend(history::differences(sequence, one, &direct, &built.effects));
                }
            }
            [] => {}
        }
        // Nothing is sure in a kernel that has logged a fault, so faults come first.
        tested.anomalies.sort_by_key(|anomaly| !anomaly.is_fault());
        Ok(Tested { effects, ..tested })
    }
}
