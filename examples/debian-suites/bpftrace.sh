#!/bin/sh
# Attaches bpftrace to a tracepoint, and says in TAP whether it saw a program start.
debian=$(dirname "$(realpath "$0")")/debian
export PATH="$PATH:$debian/usr/bin" LD_LIBRARY_PATH="$debian/usr/lib/x86_64-linux-gnu"
echo 1..1
bpftrace -c /usr/bin/true -e 'tracepoint:sched:sched_process_exec { printf("ran %s\n", str(args->filename)); }' |
    grep -qx 'ran /usr/bin/true' || printf 'not '
echo ok 1 tracepoint:sched:sched_process_exec
