//! What the binary carries inside it.

use include_dir::{Dir, include_dir};

pub static INIT: &[u8] = include_bytes!(concat!(env!("GUEST_PROGRAMS"), "/peakrig-init"));
pub static PROBE: &[u8] = include_bytes!(concat!(env!("GUEST_PROGRAMS"), "/peakrig-probe"));
pub static MATRIX: &str = include_str!("../../../matrix.yaml");
pub static IMAGES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../images");
pub static SNAPSHOTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../snapshots");

pub fn text(dir: &Dir<'static>, name: &str) -> Option<&'static str> {
    dir.get_file(name)?.contents_utf8()
}
