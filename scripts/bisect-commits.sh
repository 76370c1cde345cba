#!/bin/sh
# Bisects real builds. Makes a git repository of the kernel source tree in $1, with 16 commits on
# top: the 11th changes peak_write, and the 8th does not compile. Needs what a kernel build needs.
set -eu
source=$(realpath "${1:?usage: $0 KERNEL-SOURCE-TREE}")
cd "$(dirname "$0")/.."
peakrig=${PEAKRIG:-cargo --quiet xtask}
fault=$PWD/images/faults/only-the-word-reset.patch
repo=$(mktemp -d)
trap 'rm -rf "$repo"' EXIT

cp -a "$source/." "$repo"
(
    cd "$repo"
    make -s mrproper
    git init -q
    git config user.name peakrig
    git config user.email peakrig@example.org
    git config gc.auto 0
    git add -Af
    git commit -qm base
    for number in $(seq 16); do
        case $number in
        8) echo 'this does not compile' >> mm/page_counter.c ;;
        9) git checkout -q HEAD~ -- mm/page_counter.c ;;
        11) patch -sp1 < "$fault" ;;
        *) echo "/* $number */" >> mm/vmpressure.c ;;
        esac
        git commit -qam "commit $number"
    done
)
answer=$($peakrig bisect --repo "$repo" --old HEAD~16 --new HEAD --check reset-arbitrary)
echo "$answer"
echo "$answer" | grep -q "^first new: $(git -C "$repo" rev-parse HEAD~5) commit 11$"
