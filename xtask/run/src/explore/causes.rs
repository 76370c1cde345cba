//! What has been found so far, so that it neither comes up again nor hides anything else.

use std::collections::BTreeMap;

use super::anomaly::{Anomaly, blurred};
use super::generate::Steering;
use super::sequence::Sequence;

/// After this many programs that shrank to one finding, its symptom alone tells its cause.
const MOST_VARIANTS: usize = 4;
/// For how many programs a symptom that did not come again is passed over. It doubles each time.
const PAUSE: usize = 16;
const MOST_STEERING: f32 = 0.9;

/// A shrunk program, and what it showed.
struct Variant {
    symptom: String,
    area: String,
    essentials: Vec<String>,
    trigger: String,
}

#[derive(Default)]
pub struct Causes {
    /// The first of each cause's variants is the finding.
    causes: Vec<Vec<Variant>>,
    /// For each symptom that was not confirmed: how often, and until how many programs have run.
    doubted: BTreeMap<String, (u32, usize)>,
    /// For each trigger: how often it was taken, and how often it cut a comparison short.
    triggers: BTreeMap<String, (u32, u32)>,
    programs: usize,
}

/// What a program's anomalies come to.
pub struct Sifted<'a> {
    /// The first that nothing explains.
    pub new: Option<&'a Anomaly>,
    /// The triggers of the known ones before it that made later ones meaningless.
    spoilers: Vec<String>,
}

impl Variant {
    fn of(sequence: &Sequence, anomaly: &Anomaly) -> Variant {
        let steps = sequence.first(anomaly.after);
        Variant {
            symptom: anomaly.symptom(sequence),
            area: anomaly.area(sequence),
            // A fault's signature names its place in the kernel, which says more than the steps do.
            essentials: steps.essentials().iter().filter(|_| !anomaly.is_fault()).map(|shape| blurred(shape)).collect(),
            trigger: anomaly.after.checked_sub(1).map(|last| steps.trigger(last)).unwrap_or_default(),
        }
    }

    fn explains(&self, other: &Variant) -> bool {
        self.symptom == other.symptom && self.essentials.iter().all(|shape| other.essentials.contains(shape))
    }
}

impl Causes {
    fn known(&self, seen: &Variant) -> Option<&Variant> {
        self.causes.iter().find_map(|variants| {
            let alike = || variants.iter().filter(|known| known.symptom == seen.symptom);
            alike().find(|known| known.explains(seen)).or(alike().nth(MOST_VARIANTS - 1))
        })
    }

    /// An anomaly with the symptom `wanted` counts as new, whatever is known.
    pub fn sift<'a>(&self, sequence: &Sequence, anomalies: &'a [Anomaly], wanted: Option<&str>) -> Sifted<'a> {
        let (mut spoiled, mut spoilers) = (Vec::<String>::new(), Vec::new());
        for anomaly in anomalies {
            let area = anomaly.area(sequence);
            if spoiled.iter().any(|reach| area.starts_with(reach)) && !anomaly.is_fault() {
                continue;
            }
            let seen = Variant::of(sequence, anomaly);
            let known = self.known(&seen);
            let is_doubted = self.doubted.get(&seen.symptom).is_some_and(|(_, until)| self.programs < *until);
            if wanted.map_or(known.is_none() && !is_doubted, |wanted| wanted == seen.symptom) {
                return Sifted { new: Some(anomaly), spoilers };
            }
            let reach = anomaly.reach(sequence);
            spoilers.extend(known.filter(|_| reach != area || anomaly.is_fault()).map(|known| known.trigger.clone()));
            spoiled.push(reach);
        }
        Sifted { new: None, spoilers }
    }

    /// Counts a program that has run.
    pub fn note(&mut self, sequence: &Sequence, anomalies: &[Anomaly]) {
        self.programs += 1;
        for index in 0..sequence.actions.len() {
            self.triggers.entry(sequence.trigger(index)).or_default().0 += 1;
        }
        for trigger in self.sift(sequence, anomalies, None).spoilers {
            self.triggers.entry(trigger).or_default().1 += 1;
        }
    }

    pub fn steering(&self) -> Steering {
        let spoiling = self.triggers.iter().filter(|(_, (_, spoilt))| *spoilt > 0);
        let odds = |taken: u32, spoilt: u32| (spoilt as f32 / taken.max(1) as f32).min(MOST_STEERING);
        spoiling.map(|(trigger, (taken, spoilt))| (trigger.clone(), odds(*taken, *spoilt))).collect()
    }

    pub fn doubt(&mut self, symptom: &str) {
        let (times, until) = self.doubted.entry(symptom.to_owned()).or_default();
        *until = self.programs + (PAUSE << (*times).min(16));
        *times += 1;
    }

    /// The cause that a shrunk program has in common with an earlier one: it has the same symptom and begins the
    /// same way, or takes the same steps, or needs a known anomaly to come first.
    fn cause_of(&self, sequence: &Sequence, anomalies: &[Anomaly], anomaly: &Anomaly) -> Option<usize> {
        let new = Variant::of(sequence, anomaly);
        let is_earlier =
            |other: &&Anomaly| other.after <= anomaly.after && other.reach(sequence) != other.area(sequence);
        let earlier: Vec<Variant> = anomalies.iter().filter(is_earlier).map(|it| Variant::of(sequence, it)).collect();
        self.causes.iter().position(|variants| {
            variants.iter().any(|known| {
                let is_alike = known.essentials.first() == new.essentials.first() || new.explains(known);
                let is_same_text = known.area == new.area && anomaly.found.starts_with('"');
                let has_same_steps = known.essentials == new.essentials && (new.essentials.len() > 1 || is_same_text);
                (known.symptom == new.symptom && is_alike)
                    || has_same_steps
                    || known.explains(&new)
                    || earlier.iter().any(|other| known.explains(other))
            })
        })
    }

    /// Adds a shrunk program to the cause that it shares, and says whether there was one.
    pub fn merge(&mut self, sequence: &Sequence, anomalies: &[Anomaly], anomaly: &Anomaly) -> bool {
        let cause = self.cause_of(sequence, anomalies, anomaly);
        cause.map(|cause| self.causes[cause].push(Variant::of(sequence, anomaly))).is_some()
    }

    pub fn add(&mut self, sequence: &Sequence, anomaly: &Anomaly) {
        self.causes.push(vec![Variant::of(sequence, anomaly)]);
    }
}
