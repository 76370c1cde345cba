#!/bin/sh
# Builds a kernel with each patch in images/faults/, and compares what the probe says of it with the
# patch's "Expect:" line. Needs gcc, make, flex, bison, bc, patch and libelf.
set -eu
cd "$(dirname "$0")/.."
peakrig=${PEAKRIG:-cargo --quiet xtask}
wrong=0
for patch in images/faults/*.patch; do
    expected=$(sed -n 's/^Expect: //p' "$patch")
    kernel=$($peakrig kernels build "${SOURCE:-debian:7.3}" --patch "$patch")
    found=$($peakrig probe --cold --kernel "$kernel" | sed -n 's/^verdict: //p')
    printf '%-26s %s\n' "$(basename "$patch" .patch)" "$found"
    if [ "$found" != "$expected" ]; then
        echo "  expected: $expected"
        wrong=1
    fi
done
exit $wrong
