//! Programs: what they need, and their packed form.

use peakrig_language::edits::steps_that_cannot_fail;
use peakrig_language::script::Variables;
use peakrig_language::{Needs, ProgramSource, SourceFile, pack};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::{check, observation, seeded};

fn source(text: &str) -> ProgramSource {
    ProgramSource { name: "p".to_owned(), files: vec![SourceFile { name: "t".to_owned(), text: text.to_owned() }] }
}

#[test]
fn the_guest_follows_from_the_checks() {
    let plain =
        || Needs { cpus: 1, numa: 1, memory: 0, disk: false, swap: false, spare_workers: false, controllers: vec![] };
    for (line, needs) in [
        ("", plain()),
        ("pin $cpu2", Needs { cpus: 3, ..plain() }),
        ("pin $cpus\nguest cpus=5", Needs { cpus: 5, ..plain() }),
        ("guest numa=2", Needs { cpus: 2, numa: 2, ..plain() }),
        ("guest numa=2 cpus=3\nguest numa=1", Needs { cpus: 3, numa: 2, ..plain() }),
        ("create $scratch/f", Needs { disk: true, ..plain() }),
        ("needs swap memory=1G", Needs { swap: true, memory: 1 << 30, ..plain() }),
        ("controllers pids cpu", Needs { controllers: vec!["cpu", "pids"], ..plain() }),
        ("write a/cpuset.cpus.partition root", Needs { disk: true, spare_workers: true, ..plain() }),
    ] {
        let text = format!("section S\n# Promise.\ncheck c\nread a => 1\n{line}");
        assert_eq!(source(&text).parse().unwrap().needs, needs, "{line}");
    }
    assert_eq!(source("# Nothing.").parse().unwrap_err().to_string(), "t: there is no `check`");
}

#[test]
fn a_step_that_cannot_fail_is_found() {
    let check = check("read a => >= 0\nread b => >= 1\nread c => like *").unwrap();
    let trace = &observation(&check, &["5", "5", "text"]).traces[0];
    assert_eq!(steps_that_cannot_fail(&check, trace, &Variables::new()), ["read a", "read c"]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_pack_comes_back_whole_and_replaces_the_one_before(
        front in vec(any::<u8>(), 0..40),
        texts in vec(".{0,8}", 0..4),
        damage: (prop::sample::Index, u8),
    ) {
        let programs: Vec<_> = texts.iter().map(|text| source(text)).collect();
        let mut packed = pack::append(&front, &programs);
        prop_assert!(packed.starts_with(&front));
        prop_assert_eq!(pack::unpack(&front), None);
        prop_assert_eq!(&pack::append(&pack::append(&front, &[source("old")]), &programs), &packed);
        prop_assert_eq!(pack::unpack(&packed), Some(programs));
        // Damage gives something or nothing, and never a panic.
        *damage.0.get_mut(&mut packed) = damage.1;
        pack::unpack(&packed);
    }
}
