use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// What a check may give, and its state. The first four were measured.
const RESULTS: [(Option<&str>, CellState); 7] = [
    (Some("pass\nc: read a => 1"), CellState::Holds),
    (Some("pass\nc: read a => 2"), CellState::Holds),
    (Some("fail\nc: read a => 3"), CellState::Fails),
    (Some("observed\nc: read a => 1"), CellState::Observed),
    (Some("null (absent-file: a.b)"), CellState::Absent),
    (Some("null (needs-swap: no swap)"), CellState::NotMeasured),
    (None, CellState::NoSnapshot),
];

/// Each set-up has an index into [`RESULTS`] for each kernel.
fn atlas_of(set_ups: &[Vec<usize>]) -> Atlas {
    let set_up = |(results, delegation): (&Vec<usize>, Delegation)| SetUpSnapshots {
        axes: (Swap::None, delegation, Reclaim::default()),
        snapshots: results.iter().map(|index| Some(format!("verdict: pass\nc: {}", RESULTS[*index].0?))).collect(),
    };
    let probe = ProbeSnapshots {
        name: "p".to_owned(),
        flags: "--probe p".to_owned(),
        scope: Scope::Delegation,
        program: None,
        outlines: Vec::new(),
        set_ups: set_ups.iter().zip([Delegation::Root, Delegation::User, Delegation::Namespace]).map(set_up).collect(),
    };
    let kernel =
        |index: usize| AtlasKernel { name: index.to_string(), release: None, is_plain: true, unset: Vec::new() };
    let kernels = (0..set_ups[0].len()).map(kernel).collect();
    AtlasInput { kernels, probes: vec![probe], diff: "diff".to_owned(), probe: "probe".to_owned() }.atlas(&[])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn kernels_share_a_column_exactly_if_they_behave_alike(results in vec(0..RESULTS.len(), 1..6)) {
        let atlas = atlas_of(std::slice::from_ref(&results));
        let measured = Vec::from_iter(results.iter().filter(|index| **index < 4));
        let is_notable = measured.iter().any(|index| **index == 2 || *index != measured[0]);
        let row = atlas.rows.iter().find(|row| row.name == "c");
        prop_assert_eq!(row.is_some(), is_notable);
        prop_assert_eq!(atlas.rows.iter().any(|row| row.name == "a.b"), results.contains(&4) && !measured.is_empty());
        let Some(row) = row else { return Ok(()) };
        for (a, result) in results.iter().enumerate() {
            prop_assert_eq!(row.cells[a].state, RESULTS[*result].1);
            for b in (0..a).filter(|_| *result < 4) {
                prop_assert_eq!(row.columns[a] == row.columns[b], *result == results[b]);
            }
        }
    }

    #[test]
    fn no_set_up_hides_a_failure_or_a_difference(set_ups in vec(vec(0..RESULTS.len(), 3), 1..4)) {
        let atlas = atlas_of(&set_ups);
        let rows = Vec::from_iter(atlas.rows.iter().filter(|row| row.name == "c"));
        for results in &set_ups {
            for a in (0..3).filter(|a| results[*a] < 4) {
                prop_assert!(results[a] != 2 || rows.iter().any(|row| row.cells[a].state == CellState::Fails));
                for b in (0..a).filter(|b| results[*b] < 4 && results[*b] != results[a]) {
                    prop_assert!(rows.iter().any(|row| row.columns[a] != row.columns[b]));
                }
            }
        }
        let ids = Vec::from_iter(atlas.rows.iter().chain(&atlas.other_rows).map(|row| &row.id));
        prop_assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len());
    }
}
