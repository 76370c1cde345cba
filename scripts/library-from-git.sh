#!/bin/sh
# Runs the example's library tests as another project would: in a folder of its own, with the last
# commit of this repository as a git dependency.
set -eu
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -r examples/phase-peaks/Cargo.* examples/phase-peaks/src examples/phase-peaks/tests "$work"
sed -i "s|path = \"../../xtask\"|git = \"file://$PWD\", rev = \"$(git rev-parse HEAD)\"|" "$work/Cargo.toml"
grep -q '^peakrig = { git = ' "$work/Cargo.toml"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$PWD/target/from-git}"
cd "$work"
cargo test --features guests --test guests "$@"
