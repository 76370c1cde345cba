#!/usr/bin/env bash
# bare-root.sh TARBALL [ARGUMENT...] runs `peakrig run` from a tarball of `dist`: as an unprivileged user, with
# an empty cache, in a root that has only busybox and no C library. It needs root, and a static busybox.
# Files come from PEAKRIG_MIRROR, or else from Debian's snapshot archive.
set -euo pipefail

tarball=$1
shift
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
mkdir "$root"/{bin,dev,etc,home,opt,proc}
mkdir -m 1777 "$root/tmp"
chown 4321:4321 "$root/home"
tar -xf "$tarball" -C "$root/opt" --strip-components 1
cp "$(command -v busybox)" "$root/bin/busybox"
chroot "$root" /bin/busybox --install -s /bin || { echo "bare-root: busybox is not static" >&2; exit 2; }
# What a container is given, so that names resolve. There is no passwd file, and no certificate.
cp /etc/hosts /etc/resolv.conf "$root/etc"

for device in /dev/null /dev/urandom /dev/kvm; do
    if [ -e "$device" ]; then touch "$root$device"; fi
done
variables=(HOME=/home PATH=/opt/bin:/bin)
for name in PEAKRIG_MIRROR PEAKRIG_SECURITY_MIRROR PEAKRIG_SNAPSHOT_ARCHIVE {http,https,no}_proxy; do
    if [ -n "${!name:-}" ]; then variables+=("$name=${!name}"); fi
done

# The mounts end with their namespace.
# shellcheck disable=SC2016
unshare --mount sh -ec '
    mount -t proc proc "$0/proc"
    for device in "$0"/dev/*; do mount --bind "${device#"$0"}" "$device"; done
    exec chroot --userspec=4321:4321 --groups=4321 "$0" /bin/env -i "$@"' \
    "$root" "${variables[@]}" peakrig run "$@"
