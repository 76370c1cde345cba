#!/bin/bash
# Runs tests of one collection through the kernel's own runner, which prints KTAP.
#
#   selftests.sh COLLECTION TEST...
debian=$(dirname "$(realpath "$0")")/debian
export PATH=$PATH:/usr/sbin:$debian/usr/bin:$debian/bin:$debian/sbin LD_LIBRARY_PATH=$debian/usr/lib/x86_64-linux-gnu
export BASE_DIR=$debian/linux/tools/testing/selftests
cd "$BASE_DIR/$1" || exit
shift
# shellcheck source=/dev/null
. "$BASE_DIR/kselftest/runner.sh"
export kselftest_override_timeout=300
run_many "$@"
