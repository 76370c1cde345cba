#!/usr/bin/env bash
# make-debian-image.sh OUT.qcow2 makes a cloud image of this host's Debian release, with GRUB for BIOS and UEFI,
# systemd, cloud-init and a 6.12 kernel. It needs mmdebstrap, fakechroot, fakeroot, fdisk and qemu-utils, and no root:
# GRUB is installed in a guest. PEAKRIG names the binary.
set -euo pipefail
PATH=$PATH:/usr/sbin

out=$(realpath "$1")
disk=$out.raw
# shellcheck disable=SC1091
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
kernel=linux-image-cloud-amd64
if [ "$suite" = bookworm ]; then kernel=linux-image-6.12-cloud-amd64; fi

make_disk() {
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    mmdebstrap --mode=fakechroot --variant=minbase \
        --include="$kernel,initramfs-tools,zstd,grub2-common,grub-pc-bin,grub-efi-amd64-bin,dosfstools,e2fsprogs" \
        --include=systemd-sysv,udev,dbus,dbus-user-session,libpam-systemd,cloud-init,openssh-server,ifupdown,sudo \
        "$suite" "$work/root.tar"
    truncate -s 3G "$work/disk"
    sfdisk --quiet "$work/disk" <<'END'
label: gpt
start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649
start=2MiB, size=62MiB, type=uefi
start=64MiB, size=2944MiB, type=linux
END
    mkdir "$work/root"
    # shellcheck disable=SC2016
    fakeroot sh -ec 'tar -xf "$0/root.tar" -C "$0/root" --numeric-owner
        mke2fs -q -t ext4 -L root -d "$0/root" -E offset=$((64 << 20)) "$0/disk" 2944M' "$work"
    mv "$work/disk" "$disk"
}

if [ ! -e "$disk" ]; then make_disk; fi
"${PEAKRIG:-peakrig}" exec --kernel 6.12 --drive "$disk:rw" -- sh -es <<'END'
mount "$(readlink -f /dev/drive0)p3" /mnt
for dir in dev proc sys; do mount --bind /$dir /mnt/$dir; done
chroot /mnt /bin/sh -ec '
    disk=$(readlink -f /dev/drive0)
    mkfs.vfat -n ESP "${disk}p2"
    mkdir -p /boot/efi
    mount -t vfat "${disk}p2" /boot/efi
    echo "LABEL=root / ext4 defaults 0 1" > /etc/fstab
    # For emulation on a busy host.
    printf "[Manager]\nDefaultTimeoutStartSec=15min\nDefaultDeviceTimeoutSec=15min\n" > /etc/systemd/system.conf
    printf "GRUB_TIMEOUT=0\nGRUB_TERMINAL=\"console serial\"\nGRUB_CMDLINE_LINUX=\"root=LABEL=root console=ttyS0 no_timer_check\"\n" > /etc/default/grub
    grub-install --target=i386-pc "$disk"
    grub-install --target=x86_64-efi --removable --no-nvram
    grub-mkconfig -o /boot/grub/grub.cfg
    umount /boot/efi'
umount /mnt/dev /mnt/proc /mnt/sys /mnt
END
qemu-img convert -f raw -O qcow2 "$disk" "$out"
rm "$disk"
