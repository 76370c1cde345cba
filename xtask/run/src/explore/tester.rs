//! One job's guests: runs a program on each kernel, and asks the oracles.

use anyhow::Result;
use peakrig_language::explore::Interface;

use super::anomaly::{Anomaly, Oracle};
use super::guest::{Execution, ExploredGuest, Pace};
use super::sequence::Sequence;
use super::state::{Effects, Subject};
use super::{compare, history, invariants};
use peakrig_downloads::store::Store;
use peakrig_model::spec::GuestSpec;

/// What came of one program.
#[derive(Default)]
pub struct Tested {
    /// For each kernel.
    pub effects: Vec<Effects>,
    pub anomalies: Vec<Anomaly>,
    /// For each fault among the anomalies: its kernel's index, and the other programs that may have caused it.
    pub faults: Vec<(usize, Vec<Sequence>)>,
}

pub struct Tester<'a> {
    pub guests: Vec<ExploredGuest<'a>>,
    interface: &'a Interface,
}

impl Tested {
    /// Faults come first, since nothing is sure in a kernel that has logged one.
    pub fn add_faults(&mut self, kernel: usize, after: usize, execution: &Execution) {
        for fault in &execution.faults {
            let anomaly =
                Anomaly::new(Oracle::Fault, after, Subject::KernelLog, "$before".to_owned(), fault.signature());
            self.anomalies.insert(self.faults.len(), anomaly);
            self.faults.push((kernel, execution.suspects.clone()));
        }
    }
}

impl<'a> Tester<'a> {
    pub fn new(store: &'a Store, specs: &'a [GuestSpec], interface: &'a Interface) -> Self {
        Tester { guests: specs.iter().map(|spec| ExploredGuest::new(store, spec)).collect(), interface }
    }

    fn run(&mut self, kernel: usize, sequence: &Sequence, pace: Pace, tested: &mut Tested) -> Result<Effects> {
        let execution = self.guests[kernel].run(sequence, self.interface, pace)?;
        tested.add_faults(kernel, sequence.actions.len(), &execution);
        Ok(execution.effects)
    }

    /// Runs a program on one kernel, and looks only for faults.
    pub fn faults_of(&mut self, kernel: usize, sequence: &Sequence) -> Result<Tested> {
        let mut tested = Tested::default();
        let effects = self.run(kernel, sequence, Pace::Logged, &mut tested)?;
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
                    let mut of_direct = Tested::default();
                    let built = self.run(0, &direct, pace, &mut of_direct)?;
                    for (anomaly, (kernel, mut suspects)) in of_direct.anomalies.into_iter().zip(of_direct.faults) {
                        suspects.push(direct.clone());
                        tested
                            .anomalies
                            .insert(tested.faults.len(), Anomaly { after: sequence.actions.len(), ..anomaly });
                        tested.faults.push((kernel, suspects));
                    }
                    tested.anomalies.extend(history::differences(sequence, one, &direct, &built));
                }
            }
            [] => {}
        }
        Ok(Tested { effects, ..tested })
    }
}
