#!/bin/sh
# Bisects real builds. Makes a git repository of the kernel source tree in $1, with 16 commits on top:
#   7   adds a warning to every write of pids.max, which 13 takes out again
#   8   does not compile, and 9 mends that
#   11  adds a warning to one write in four
#   12  changes peak_write
# It traces the check that 12 breaks once, and the warning of 11 ten times, with the same builds.
# A folder in $2 keeps the repository for the next time. Needs what a kernel build needs.
set -eu
source=$(realpath "${1:?usage: $0 KERNEL-SOURCE-TREE [FOLDER]}")
if [ $# -gt 1 ]; then
    work=$(realpath -m "$2")
else
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
fi
cd "$(dirname "$0")/.."
peakrig=${PEAKRIG:-cargo --quiet xtask}
fault=$PWD/images/faults/only-the-word-reset.patch
repo=$work/linux

make_history() (
    mkdir -p "$repo"
    cp -a "$source/." "$repo"
    cd "$repo"
    make -s mrproper
    git init -q
    git config user.name peakrig
    git config user.email peakrig@example.org
    git config gc.auto 0
    git -c core.looseCompression=0 add -Af
    git commit -qm base
    pids=kernel/cgroup/pids.c
    plant() { sed -i "/^\tatomic64_set(&pids->limit, limit);/i \\\t$1" $pids; }
    for number in $(seq 16); do
        case $number in
        7) plant 'WARN(1, "another warning\\n");' ;;
        8) echo 'this does not compile' >> mm/page_counter.c ;;
        9) git checkout -q HEAD~ -- mm/page_counter.c ;;
        11) plant 'WARN(!get_random_u32_below(4), "one write in four\\n");' ;;
        12) patch -sp1 < "$fault" ;;
        13) sed -i '/another warning/d' $pids ;;
        *) echo "/* $number */" >> mm/vmpressure.c ;;
        esac
        git commit -qam "commit $number"
    done
)
[ -d "$repo/.git" ] || make_history

for option in NET_9P NETWORK_FILESYSTEMS EXT4_FS FUSE_FS OVERLAY_FS; do
    echo "# CONFIG_$option is not set"
done > "$work/least.config"
bisect() { $peakrig bisect --repo "$repo" --config "$work/least.config" --old HEAD~16 --new HEAD "$@"; }
says() { echo "$answer" | grep -qF -- "$1" || { echo "the answer lacks: $1"; exit 1; }; }

answer=$(bisect --check reset-arbitrary)
echo "$answer"
says "first new: $(git -C "$repo" rev-parse HEAD~4) commit 12"

for try in $(seq 10); do
    answer=$(bisect --fault '*: one write in four' --swap none --controllers pids -- \
        sh -c 'echo 40 > /sys/fs/cgroup/rig/pids.max')
    if [ "$try" = 1 ]; then echo "$answer"; else echo "$answer" | grep -m1 -A2 '^The fault showed'; fi
    says "Fixes: $(git -C "$repo" rev-parse HEAD~5 | cut -c-12) (\"commit 11\")"
    says "Skipped $(git -C "$repo" rev-parse HEAD~8): the source does not compile"
    says 'Passed over: warning in kernel/cgroup/pids.c pids_max_write: another warning'
done
echo "ten tries of ten found commit 11"
