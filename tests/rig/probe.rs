//! What `probe` says of the pinned kernels.

use serde_json::json;

use crate::support::{Place, codes, column, release};

#[test]
fn every_resettable_kernel_passes_with_the_one_deviation() {
    for kernel in ["6.12", "6.16", "6.18", "6.19", "7.0", "7.1", "7.2", "7.3"] {
        let report = Place::new().run(&format!("probe --json --kernel {kernel}")).exits(0).json();
        assert_eq!((&report["verdict"], &report["deviations"]), (&json!("pass"), &json!(["peer-reset"])), "{kernel}");
        assert_eq!(report["environment"]["kernel"], release(kernel));
    }
}

#[test]
fn cells_without_an_answer_give_exactly_their_codes() {
    for (cell, verdict, expected) in [
        ("5.10", "unsupported", &["no-peak-file", "no-swap-peak-file"][..]),
        ("5.10 --swap unaccounted", "unsupported", &["no-swap-accounting", "no-peak-file"]),
        ("6.1", "unsupported", &["no-swap-peak-file", "peak-read-only"]),
        ("6.1 --swap none", "unsupported", &["no-swap", "no-swap-peak-file", "peak-read-only"]),
        ("6.1 --delegation withheld", "blocked", &["controller-withheld"]),
        ("6.1 --delegation v1", "blocked", &["memcg-on-v1"]),
        ("6.1 --swap unaccounted", "unsupported", &["kernel-lacks-feature"]),
        ("6.12 --swap none", "blocked", &["no-swap"]),
        ("6.12 --delegation disabled", "blocked", &["memcg-disabled"]),
        ("6.12 --delegation v1", "unsupported", &["kernel-lacks-feature"]),
        ("6.12 --swap zswap", "unsupported", &["kernel-lacks-feature"]),
        ("6.12 --swap capped", "inconclusive", &["swap-capped"]),
        ("6.12 --swap capped --delegation namespace", "inconclusive", &["no-swap-out"]),
        ("6.12 --swap capped --delegation namespace --reclaim natural", "inconclusive", &["no-swap-out"]),
        ("7.0 --swap zram", "unsupported", &["kernel-lacks-feature"]),
    ] {
        let report = Place::new().run(&format!("probe --json --kernel {cell}")).exits(3).json();
        assert_eq!(codes(&report), expected, "{cell}");
        assert_eq!(report["verdict"], verdict, "{cell}");
    }
}

#[test]
fn a_sandbox_without_memory_or_swap_measures_nothing() {
    for delegation in ["withheld", "nspawn"] {
        let report = Place::new()
            .run(&format!("probe --json --kernel 7.0 --swap none --delegation {delegation}"))
            .exits(3)
            .json();
        assert_eq!(codes(&report), ["controller-withheld", "no-swap"]);
        assert_eq!(report["verdict"], "blocked");
        assert_eq!(
            report["live_measurements"].as_object().unwrap().values().filter(|value| value.is_null()).count(),
            7
        );
        let environment = &report["environment"];
        assert_eq!([&environment["controllers"], &environment["subtree_control"]], [&json!([]); 2]);
        assert_eq!((&environment["uid"], &environment["uid_map"]), (&json!(0), &json!([[0, 131072, 65536]])));
        assert_eq!(environment["mounts"][0]["super_options"], json!(["rw", "nsdelegate", "memory_recursiveprot"]));
        assert_eq!(environment["cgroup"]["refusal"], json!({"attempt": "enable-memory", "errno": "ENOENT"}));
    }
}

#[test]
fn a_read_only_peak_shows_the_errno_for_both_strings() {
    let report = Place::new().run("probe --json --kernel 6.1").exits(3).json();
    let writes: Vec<_> = report["steps"].as_array().unwrap().iter().filter(|step| step["action"] == "write").collect();
    assert_eq!(column(&json!(writes), "bytes"), ["reset", "xyzzy"]);
    assert_eq!(column(&json!(writes), "errno"), ["EINVAL", "EINVAL"]);
    assert_eq!(column(&report["checks"], "memory")[..5], ["pass", "null", "null", "null", "pass"]);
}

#[test]
fn each_back_end_takes_the_pages_in_both_modes_with_several_cpus() {
    for swap in ["partition", "file", "zram", "zswap"] {
        for reclaim in ["proactive", "natural"] {
            let report = Place::new()
                .run(&format!("probe --json --kernel 7.3 --cpus 2 --swap {swap} --reclaim {reclaim}"))
                .exits(0)
                .json();
            let found = json!([
                report["swap_backend"],
                report["environment"]["reclaim"],
                report["environment"]["cpus"],
                report["deviations"]
            ]);
            assert_eq!(found, json!([swap, reclaim, 2, ["peer-reset"]]));
        }
    }
}

#[test]
fn strict_turns_a_deviation_into_a_failure() {
    Place::new().run("probe --kernel 6.12 --strict").exits(1).says("verdict: pass (deviation: peer-reset)");
}

#[test]
fn a_report_gives_its_twin_and_its_fixed_twin() {
    let place = Place::new();
    place.write("host.json", place.run("doctor --json --kernel 7.0 --swap none --delegation withheld").exits(3).stdout);
    let twin = place.run("probe --json --like host.json").exits(3).says("7.0/none/withheld/proactive");
    assert_eq!(codes(&twin.json()), ["controller-withheld", "no-swap"]);
    place.run("probe --like host.json --fixed").exits(0).says("7.0/partition/namespace/proactive");

    place.write("old.json", place.read("host.json").replace(&release("7.0"), "6.2.0-39-generic"));
    place
        .run("doctor --like old.json")
        .exits(3)
        .says("not matched: the kernel: the host runs 6.2.0-39-generic, and the nearest in the matrix is 6.1");
    place.run("doctor --like old.json --fixed").exits(0).says("6.12/partition/namespace/proactive");
}

/// Under KVM a guest allocates far faster than its disk writes.
#[test]
fn natural_reclaim_waits_for_a_slow_disk() {
    let line = "probe --kernel 7.3 --reclaim natural --disk-speed 4M";
    Place::new().run(line).exits(0).says("verdict: pass (deviation: peer-reset)");
}
