//! Faults that the user has named as known, and what they leave unchecked.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Fault;

/// What a result that counts has to be listed with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Excused {
    /// The signatures of the kernel's faults that `known_faults` or `--known-fault` names.
    pub known_faults: Vec<String>,
    /// The kernel's own checkers that turned themselves off, such as `lockdep`.
    pub checkers_off: Vec<String>,
}

impl Excused {
    pub fn is_empty(&self) -> bool {
        self.lines().next().is_none()
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let faults = self.known_faults.iter().map(|signature| format!("known fault: {signature}"));
        faults.chain(
            self.checkers_off.iter().map(|name| format!("{name} turned itself off, and checked nothing after that")),
        )
    }
}

/// Checks a glob over signatures.
pub fn glob(text: &str) -> Result<String, String> {
    crate::glob::compile(text).map(|_| text.to_owned()).map_err(|error| error.to_string())
}

pub fn matches(glob: &str, fault: &Fault) -> bool {
    let names = [fault.signature(), fault.identity()];
    crate::glob::compile(glob).is_ok_and(|glob| names.iter().any(|name| glob.is_match(name)))
}

/// Splits `faults` into those that count, and those that `globs` excuse. What a guest died of always counts.
///
/// A plain signature names one fault. Where several bare warnings share it, nothing says which is meant, and all count.
pub fn split(faults: Vec<Fault>, globs: &[String], has_died: bool) -> (Vec<Fault>, Vec<Fault>) {
    let is_plain = |glob: &String, fault: &Fault| *glob == escape(&fault.signature());
    let is_named = |fault: &Fault| globs.iter().any(|glob| !is_plain(glob, fault) && matches(glob, fault));
    let unnamed: Vec<Fault> = faults.iter().filter(|fault| !is_named(fault)).cloned().collect();
    faults.into_iter().partition(|fault| {
        let is_meant = globs.iter().any(|glob| is_plain(glob, fault)) && !has_namesake(fault, &unnamed);
        has_died && fault.is_fatal() || !(is_meant || is_named(fault))
    })
}

fn has_namesake(fault: &Fault, others: &[Fault]) -> bool {
    others.iter().any(|other| other.signature() == fault.signature() && other.bare_line != fault.bare_line)
}

/// The line and the flags that would make `faults` known; `None` if the kernel died of one.
pub(super) fn advice(faults: &[Fault]) -> Option<String> {
    let name = |fault: &Fault| if has_namesake(fault, faults) { fault.identity() } else { fault.signature() };
    let globs: Vec<String> = faults.iter().map(|fault| escape(&name(fault))).collect();
    let flags = shell_words::join(globs.iter().flat_map(|glob| ["--known-fault", glob]));
    let list = serde_json::json!(globs);
    (!faults.iter().any(Fault::is_fatal)).then(|| {
        format!(
            "To go on in spite of it, pass {flags}, or add this to the kernel in matrix.yaml:\n  known_faults: {list}"
        )
    })
}

/// The glob that matches only this signature.
pub fn escape(signature: &str) -> String {
    globset::escape(&signature.replace('\\', "\\\\"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::super::Kind;
    use super::*;

    fn warning(place: &str, trace: &str) -> Fault {
        Fault::new(Kind::Warning, Some(place.to_owned()), trace.to_owned())
    }

    #[test]
    fn what_a_guest_died_of_is_never_excused() {
        let faults =
            vec![warning("mm/a.c f", ""), warning("mm/b.c g", "Kernel panic - not syncing: panic_on_warn set")];
        let counted = |glob: &str, has_died| split(faults.clone(), &[glob.to_owned()], has_died).0;
        assert_eq!(counted("warning in mm/*", false), []);
        assert_eq!(counted("*", true), faults[1..]);
        assert_eq!(counted("warning in fs/*", false), faults);
        assert_eq!(advice(&faults), None);
    }

    #[test]
    fn a_known_bare_warning_does_not_excuse_another_in_its_function() {
        let site = |line| format!("WARNING: CPU: 0 PID: 1 at mm/a.c:{line} f+0x{line}/0x80");
        let faults = super::super::find([site(10), site(20)]);
        let counted = |faults: &[Fault], globs: &[&str]| -> Vec<String> {
            let globs: Vec<String> = globs.iter().map(|glob| format!("warning in {glob}")).collect();
            split(faults.to_vec(), &globs, false).0.iter().map(Fault::identity).collect()
        };
        let [first, second] = ["warning in mm/a.c:10 f", "warning in mm/a.c:20 f"];
        assert_eq!(counted(&faults[..1], &["mm/a.c f"]), [""; 0]);
        assert_eq!(counted(&faults, &["mm/a.c f"]), [first, second]);
        assert!(advice(&faults).unwrap().ends_with(&format!("known_faults: [{first:?},{second:?}]")));
        assert_eq!(counted(&faults[1..], &["mm/a.c:10 f"]), [second]);
        assert_eq!(counted(&faults, &["mm/a.c:10 f", "mm/a.c f"]), [""; 0]);
        assert_eq!(counted(&faults, &["mm/a.c *"]), [""; 0]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_advised_glob_names_its_fault_and_no_other(place in "[ -~]{1,30}", other in "[ -~]{1,30}") {
            prop_assume!(place != other);
            let faults = vec![warning(&place, ""), warning(&other, "")];
            let glob = escape(&faults[0].signature());
            prop_assert_eq!(&split(faults.clone(), &[glob], false).0, &faults[1..]);
        }
    }
}
