use std::fs;
use std::hint::black_box;
use std::path::Path;

use phase_peaks::Meter;

/// A guest's `root` cell has this cgroup ready, with memory enabled.
const CGROUP: &str = "/sys/fs/cgroup/rig/cell";

#[test]
fn a_small_phase_after_a_large_one_has_a_small_peak() {
    fs::write(Path::new(CGROUP).join("cgroup.procs"), "0").expect("this test runs in a peakrig guest");
    let mut meter = Meter::open(Path::new(CGROUP)).unwrap();
    let mut peak_of =
        |mib: usize| meter.measure(|| drop(black_box(vec![1u8; mib << 20]))).expect("resetting memory.peak");
    assert!(peak_of(64) >= 64 << 20);
    assert!(peak_of(4) < 16 << 20);
}
