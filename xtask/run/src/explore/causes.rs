//! What has been found so far, so that it neither comes up again nor hides anything else.

use std::collections::BTreeMap;

use super::anomaly::{Anomaly, Oracle, blurred};
use super::generate::Steering;
use super::sequence::Sequence;
use super::state::Subject;

/// After this many programs that shrank to one finding, its symptom and occasion alone tell its cause.
const MOST_VARIANTS: usize = 2;
/// For how many programs a symptom that did not come again is passed over. It doubles each time.
const PAUSE: usize = 16;
const MOST_STEERING: f32 = 0.9;

/// A shrunk program, and what it showed.
#[derive(Clone)]
struct Variant {
    symptom: String,
    area: String,
    /// What was found in place of the expected, if it is the errno of a step.
    errno: Option<String>,
    is_text: bool,
    essentials: Vec<String>,
    /// The [kind of step](Sequence::occasion) at which it showed.
    occasion: String,
    trigger: String,
}

#[derive(Clone, Default)]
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
        let last = anomaly.after.checked_sub(1);
        // These show when they are looked for, whichever step comes last.
        let is_prompt = !anomaly.is_fault() && !anomaly.is_default && anomaly.oracle != Oracle::History;
        Variant {
            symptom: anomaly.symptom(sequence),
            area: anomaly.area(sequence),
            errno: Some(anomaly.found.clone()).filter(|it| anomaly.subject == Subject::Result && it.starts_with('E')),
            is_text: anomaly.found.starts_with('"'),
            // A fault's signature names its place in the kernel, which says more than the steps do.
            essentials: steps.essentials().iter().filter(|_| !anomaly.is_fault()).map(|shape| blurred(shape)).collect(),
            occasion: last.filter(|_| is_prompt).map(|last| steps.occasion(last)).unwrap_or_default(),
            trigger: last.map(|last| steps.trigger(last)).unwrap_or_default(),
        }
    }

    fn looks_like(&self, other: &Variant) -> bool {
        self.symptom == other.symptom && self.occasion == other.occasion
    }

    fn explains(&self, other: &Variant) -> bool {
        self.looks_like(other) && self.is_part_of(other)
    }

    fn is_part_of(&self, other: &Variant) -> bool {
        self.essentials.iter().all(|shape| other.essentials.contains(shape))
    }

    /// Whether two shrunk programs are taken to have one cause.
    fn is_kin(&self, other: &Variant) -> bool {
        let share_a_step = self.essentials.iter().any(|shape| other.essentials.contains(shape));
        let (fewer, more) = if self.essentials.len() < other.essentials.len() { (self, other) } else { (other, self) };
        let (is_same_area, has_several_steps) = (self.area == other.area, fewer.essentials.len() > 1);
        // The fate of a task or a step has more possible causes than a file's text has.
        (self.looks_like(other) && (!self.area.starts_with("task.") || share_a_step || fewer.essentials.is_empty()))
            || (self.errno.is_some() && self.errno == other.errno && share_a_step)
            || (is_same_area && has_several_steps && fewer.is_part_of(more))
            || (self.essentials == other.essentials
                && (has_several_steps || (is_same_area && self.is_text && other.is_text)))
    }
}

impl Causes {
    fn known(&self, seen: &Variant) -> Option<&Variant> {
        self.causes.iter().find_map(|variants| {
            let alike = || variants.iter().filter(|known| known.looks_like(seen));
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

    /// How many programs have been shrunk to this symptom.
    pub fn times_seen(&self, symptom: &str) -> usize {
        self.causes.iter().flatten().filter(|variant| variant.symptom == symptom).count()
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
        let (taken, spoilt) = self.triggers.values().fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        Steering {
            odds: spoiling.map(|(trigger, (taken, spoilt))| (trigger.clone(), odds(*taken, *spoilt))).collect(),
            actions_to_a_spoiler: taken.checked_div(spoilt).map(|actions: u32| actions as usize),
        }
    }

    pub fn doubt(&mut self, symptom: &str) {
        let (times, until) = self.doubted.entry(symptom.to_owned()).or_default();
        *until = self.programs + (PAUSE << (*times).min(16));
        *times += 1;
    }

    /// The cause of an earlier program that is kin to this shrunk one, or whose anomaly this one needs to come first.
    pub fn cause_of(&self, sequence: &Sequence, anomalies: &[Anomaly], anomaly: &Anomaly) -> Option<usize> {
        let new = Variant::of(sequence, anomaly);
        let is_earlier =
            |other: &&Anomaly| other.after <= anomaly.after && other.reach(sequence) != other.area(sequence);
        let earlier: Vec<Variant> = anomalies.iter().filter(is_earlier).map(|it| Variant::of(sequence, it)).collect();
        let is_its_cause = |known: &Variant| known.is_kin(&new) || earlier.iter().any(|other| known.explains(other));
        self.causes.iter().position(|variants| variants.iter().any(is_its_cause))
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
