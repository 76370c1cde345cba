#!/bin/sh
# Runs the cgroup families in a guest, then edits each judged reading, and checks that its check fails.
#
#   edited-observations.sh [KERNEL [GLOB]]
set -eu
cd "$(dirname "$0")/.."
observations=$(mktemp)
trap 'rm -f "$observations"' EXIT

${PEAKRIG:-cargo --quiet xtask} exec --kernel "${1:-7.3}" --cpus 4 --disk --timeout 15m -- \
    peakrig-probe probe --probe "${2:-cgroup-*}" --throwaway --scratch /scratch --observation >"$observations"
cargo run --quiet -p peakrig-report --example edited-observations <"$observations"
