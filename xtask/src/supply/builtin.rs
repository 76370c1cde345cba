//! What the binary carries inside it.

use std::path::Path;

use include_dir::{Dir, include_dir};

pub static INIT: &[u8] = include_bytes!(concat!(env!("GUEST_PROGRAMS"), "/peakrig-init"));
pub static PROBE: &[u8] = include_bytes!(concat!(env!("GUEST_PROGRAMS"), "/peakrig-probe"));
/// The same two for the other architecture. They are empty unless `dist` has built this binary.
pub static FOREIGN: [&[u8]; 2] = [
    include_bytes!(concat!(env!("FOREIGN_PROGRAMS"), "/peakrig-init")),
    include_bytes!(concat!(env!("FOREIGN_PROGRAMS"), "/peakrig-probe")),
];
pub static MATRIX: &str = include_str!("../../../matrix.yaml");
pub static IMAGES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../images");
pub static SNAPSHOTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../snapshots");

pub fn text(dir: &Dir<'static>, name: &str) -> Option<&'static str> {
    dir.get_file(name)?.contents_utf8()
}

/// Every file below `dir`, with its path from there.
pub fn files(dir: &'static Dir<'static>) -> impl Iterator<Item = (&'static Path, &'static [u8])> {
    let (mut pending, mut found) = (vec![dir], Vec::new());
    while let Some(next) = pending.pop() {
        found.extend(next.files());
        pending.extend(next.dirs());
    }
    found.into_iter().filter_map(|file| Some((file.path().strip_prefix(dir.path()).ok()?, file.contents())))
}
