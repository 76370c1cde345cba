#!/bin/sh
# Unpacks the suites into ./debian, from the packages of this host's own Debian release. It installs nothing.
set -eu
cd "$(dirname "$0")"
source=${SOURCE_PACKAGE:-linux-source-6.12}
rm -rf debian
mkdir -p debian/packages debian/linux
cd debian/packages

# The programs, with whatever they need that this host lacks.
missing=$(apt-get install --simulate --no-install-recommends bpftrace iproute2 jq | awk '$1 == "Inst" { print $2 }')
# shellcheck disable=SC2086
apt-get download "$source" $missing
for package in *.deb; do
    dpkg-deb --extract "$package" ..
done

cd ../linux
tar -xf "../usr/src/$source.tar.xz" --strip-components=1 --wildcards --no-wildcards-match-slash \
    '*/tools/testing/selftests' '*/tools/include' '*/scripts'
for collection in cgroup drivers/net/bonding; do
    make -s -k -C "tools/testing/selftests/$collection" ARCH=x86 ||
        echo "Some tests of $collection do not compile. The kernel's runner will count them as failed." >&2
done
rm -r ../packages ../usr/src
