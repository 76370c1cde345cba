use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use peakrig_wire::axes::{Delegation, Swap};
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::RngSeed;
use strum::VariantNames;

use super::select::{Selection, Shard};
use super::*;
use crate::probe::Task;

const KERNELS: &str = "kernels: {6.1: debian:6.1, 6.10: debian:6.10, 7.0: debian:7.0, 6.12: debian:6.12}\n";
const NAMES: &[&str] = &["6.1", "6.10", "7.0", "6.12"];

fn tasks(text: &str) -> Vec<Task> {
    let selection = Selection { probes: vec!["parity".to_owned()], ..Selection::default() };
    Matrix::parse(text, Path::new("/")).unwrap().select(&selection).unwrap_or_default()
}

fn ids(text: &str) -> Vec<String> {
    tasks(text).iter().map(|task| task.cell.to_string()).collect()
}

fn error(text: &str) -> String {
    Matrix::parse(text, Path::new("/")).err().unwrap().to_string()
}

#[test]
fn axes_left_out_take_their_defaults() {
    assert_eq!(ids(KERNELS), ["7.0/partition/root/proactive"]);
    assert_eq!(ids(&format!("{KERNELS}profiles:\n  default:\n")), ["7.0/partition/root/proactive"]);
}

#[test]
fn numbers_keep_their_spelling_and_a_scalar_is_a_list() {
    let text = format!(
        "{KERNELS}profiles:\n  base: &base {{kernel: 6.10, swap: file}}\n  default: {{<<: *base, swap: none, include: {{kernel: 7.0}}}}\n"
    );
    assert_eq!(ids(&text), ["6.10/none/root/proactive", "7.0/partition/root/proactive"]);
}

#[test]
fn a_mistake_names_its_line_and_the_nearest_name() {
    for (line, start) in [
        ("swp: none", "4: unknown key `swp`; did you mean `swap`?"),
        ("swap: [none, zrma]", "4: unknown value `zrma`; did you mean `zram`?"),
        ("kernel: 6.21", "4: unknown kernel `6.21`; did you mean `6.12`?"),
        ("exclude: [{kernel: 7.1}]", "4: unknown kernel `7.1`; did you mean `6.1`?"),
        ("probes: surfce", "4: unknown probe `surfce`; did you mean `surface`?"),
        ("{swap: none, swap: file}", "4: the key `swap` appears twice"),
    ] {
        let message = error(&format!("{KERNELS}profiles:\n  default:\n    {line}\n"));
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn limits_are_enforced() {
    assert_eq!(
        error(&format!("kernels: {}", "[".repeat(40) + &"]".repeat(40))),
        "1: nested deeper than the limit of 32 levels"
    );
    let bomb: String = (1..30).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    assert!(
        error(&format!("a0: &a0 x\n{bomb}"))
            .ends_with("more than the limit of 100000 values, counting what aliases expand to")
    );
    let names: Vec<String> = (0..200).map(|n| format!("k{n}")).collect();
    let kernels: String = names.iter().map(|name| format!("  {name}: debian:6.1\n")).collect();
    let text = format!(
        "kernels:\n{kernels}profiles:\n  default: {{kernel: {names:?}, swap: {:?}, delegation: {:?}}}",
        Swap::VARIANTS,
        Delegation::VARIANTS
    );
    assert!(error(&text).starts_with("203: the profile `default` has 16800 cells"));
}

fn some_of(values: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    subsequence(values, 1..=values.len())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_profile_is_the_product_less_exclude_plus_include(
        kernels in some_of(NAMES), swaps in some_of(Swap::VARIANTS), out_kernels in some_of(NAMES), out_swaps in some_of(Swap::VARIANTS), more in some_of(NAMES),
    ) {
        let text = format!("{KERNELS}profiles:\n  default: {{kernel: [{}], swap: {swaps:?}, exclude: {{kernel: {out_kernels:?}, swap: {out_swaps:?}}}, include: {{kernel: {more:?}}}}}", kernels.join(","));
        let mut expected = BTreeSet::new();
        for kernel in NAMES {
            for swap in Swap::VARIANTS {
                let main = kernels.contains(kernel) && swaps.contains(swap) && !(out_kernels.contains(kernel) && out_swaps.contains(swap));
                if main || (more.contains(kernel) && *swap == "partition") {
                    expected.insert(format!("{kernel}/{swap}/root/proactive"));
                }
            }
        }
        let mut found = ids(&text);
        found.sort();
        prop_assert_eq!(found, Vec::from_iter(expected));
    }

    #[test]
    fn shards_partition_the_tasks_evenly_by_kernel(kernels in some_of(NAMES), swaps in some_of(Swap::VARIANTS), more in some_of(NAMES), count in 1..7usize) {
        let all = tasks(&format!("{KERNELS}profiles:\n  default: {{kernel: {kernels:?}, swap: {swaps:?}, include: {{kernel: {more:?}, delegation: user}}}}"));
        let shards: Vec<Vec<Task>> = (1..=count).map(|index| Shard { index, count }.part(&all, |task| &task.cell)).collect();
        let mut homes = BTreeMap::new();
        for (index, shard) in shards.iter().enumerate() {
            for task in shard {
                prop_assert_eq!(*homes.entry(&task.cell.kernel).or_insert(index), index);
            }
        }
        let sorted = |tasks: Vec<&Task>| { let mut names: Vec<_> = tasks.iter().map(|task| task.to_string()).collect(); names.sort(); names };
        prop_assert_eq!(sorted(shards.iter().flatten().collect()), sorted(all.iter().collect()));
        let sizes = shards.iter().map(Vec::len);
        prop_assert!(sizes.clone().max().unwrap() - sizes.min().unwrap() <= swaps.len() + 1);
    }

    #[test]
    fn no_text_makes_the_reader_panic(text in "(kernels|profiles|default|swap|[-:,\\[\\]{}&*<a1 \n\"]|<<: ){0,40}") {
        if let Err(error) = Matrix::parse(&text, Path::new("/")) {
            prop_assert!(error.to_string().starts_with(|c: char| c.is_ascii_digit()));
        }
    }
}
