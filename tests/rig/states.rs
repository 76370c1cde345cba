//! Saved guests and the cache.

use std::fs;
use std::os::unix::fs::FileExt;

use crate::support::{BOOT_SETS, Place, kernel_folder};

fn place() -> Place {
    let place = Place::new().own_cache(BOOT_SETS);
    std::os::unix::fs::symlink(kernel_folder("7.0"), place.path("kernel")).unwrap();
    place
}

const EXEC: &str = "exec --kernel ./kernel --swap none";

#[test]
fn restored_guests_have_the_time_and_share_nothing() {
    let place = Place::new();
    let look = || {
        let before = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let text = place.run("exec --kernel 6.12 --swap none -- sh -c 'date +%s; cat /proc/sys/kernel/random/uuid; ls /work; touch /work/mark'").exits(0).stdout;
        let [time, random] = text.lines().collect::<Vec<_>>()[..] else { panic!("{text}") };
        assert!((before..=std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 1).contains(&time.parse().unwrap()));
        random.to_owned()
    };
    assert_ne!(look(), look());
}

#[test]
fn a_state_is_made_once_for_each_shape_and_made_again_when_damaged() {
    let place = place();
    let boots = |flags: &str| place.run(&format!("{EXEC} {flags} -- true")).exits(0).stderr.contains("to save it");
    assert!(!boots("--cold") && place.list("cache/states").is_empty());

    // Two rigs at once boot one guest between them.
    let both = place.shell(&format!("\"$PEAKRIG\" {EXEC} -- true & \"$PEAKRIG\" {EXEC} -- true; wait $!")).exits(0);
    assert_eq!(both.stderr.matches("to save it").count(), 1);
    assert!(!boots(""));

    let state = place.path("cache/states").join(&place.list("cache/states")[0]);
    fs::File::options().write(true).open(state.join("memory")).unwrap().write_all_at(&[0xff; 4096], 32 << 20).unwrap();
    assert!(boots(""));
    fs::write(place.path("cache/kernels").join(&place.list("cache/kernels")[0]).join("vmlinuz"), "damaged").unwrap();
    place.run(&format!("{EXEC} -- true")).exits(0).says("is damaged, and is made again");

    assert!(boots("--memory 300M") && boots("--append hold"));
    assert_eq!(place.list("cache/states").len(), 3);
    assert!(place.list("cache/partial").is_empty());

    place.run("clean --all").exits(0);
    assert!(place.list("cache/states").is_empty() && place.list("cache/packages").is_empty());
}

#[test]
fn the_limit_removes_what_was_used_longest_ago_and_spares_what_is_in_use() {
    let place = place().env("PEAKRIG_CACHE_LIMIT", "1M");
    place.write("cache/states/old/memory", vec![1; 2 << 20]);
    place.write("cache/partial/left-by-a-killed-rig/file", "half");
    // The tools are in use only once the kernel is ready, so they come from the mirror again.
    place.run(&format!("{EXEC} -- true")).exits(0);
    assert_eq!(place.list("cache/states").len(), 1);
    assert!(!place.path("cache/states/old").exists() && place.list("cache/partial").is_empty());
}

#[test]
fn cold_and_restored_guests_give_the_same_snapshots() {
    Place::new().run("run --cold 7.3/partition/root 6.1/none").exits(0).says(" match");
}
