#!/usr/bin/env bash
# Gives the runner's user access to KVM. A runner that is not GitHub's own is left as its owner set it up.
set -euo pipefail

if [ "${RUNNER_ENVIRONMENT:-}" != github-hosted ] || [ ! -e /dev/kvm ] || [ -w /dev/kvm ]; then
    exit 0
fi
# A new group would count only from the next login, and udev undoes a plain chmod.
echo 'KERNEL=="kvm", GROUP="kvm", MODE="0666", OPTIONS+="static_node=kvm"' |
    sudo -n tee /etc/udev/rules.d/99-peakrig-kvm.rules > /dev/null &&
    sudo -n udevadm control --reload-rules &&
    sudo -n udevadm trigger --settle --name-match=kvm ||
    echo "::warning::/dev/kvm stays closed to this user, so guests run under software emulation"
