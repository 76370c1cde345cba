#!/usr/bin/env bash
# debian-image.sh [IMAGE] proves whole images on a Debian cloud image, which make-debian-image.sh makes if the file is
# not there: under BIOS and UEFI it passes in the `root` and `user` set-ups, cloud-init has used the seed alone, a
# second `exec` is ten times as fast as the first, and the file has not changed. PEAKRIG names the binary.
set -euo pipefail

peakrig=${PEAKRIG:-peakrig}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
image=${1:-$work/debian.qcow2}
if [ ! -e "$image" ]; then "$(dirname "$0")/make-debian-image.sh" "$image"; fi
digest=$(sha256sum < "$image")

milliseconds() {
    local start
    start=$(date +%s%3N)
    "$@" >&2 || return
    echo $(($(date +%s%3N) - start))
}

for firmware in bios uefi; do
    # The name gives this run a saved state of its own, so the first `exec` boots.
    flags=(--kernel "image:$image" --firmware "$firmware" --qemu-arg=-name "--qemu-arg=${work##*/}")
    first=$(milliseconds "$peakrig" exec "${flags[@]}" -- true)
    second=$(milliseconds "$peakrig" exec "${flags[@]}" -- true)
    echo "$firmware: the first exec took $first ms, and the second $second ms"
    [ "$first" -ge $((10 * second)) ]
    [ "$("$peakrig" exec "${flags[@]}" -- sh -c '[ -d /sys/firmware/efi ] && echo uefi || echo bios')" = "$firmware" ]
    "$peakrig" exec "${flags[@]}" -- grep -F 'datasource_list: [ NoCloud, None ]' /run/cloud-init/cloud.cfg
    for delegation in root user; do
        "$peakrig" probe "${flags[@]}" --delegation "$delegation" --json > "$work/report.json"
        python3 -c 'import json, sys; sys.exit(json.load(sys.stdin)["verdict"] != "pass")' < "$work/report.json"
        echo "$firmware, $delegation: pass"
    done
done
[ "$(sha256sum < "$image")" = "$digest" ]
echo "the image has not changed"
