version: 1

kernels:
  "6.1": debian:6.1
  "6.12": debian:6.12
  "7.3": debian:7.3

profiles:
  default:
    kernel: ["6.1", "6.12", "7.3"]
    swap: none
    probes: [cgroup, bonding, bpftrace]

probes:
  # The kernel's cgroup selftests, but for those that measure time or amounts. test_freezer is left out too: its
  # ptrace case looks at the frozen state without waiting for it.
  cgroup:
    command: ./selftests.sh cgroup test_core test_cpuset test_kill test_pids
    tests: tap
    host_root: true
    cpus: 2
    controllers: all
    timeout: 10m

  # These load the bonding, bridge, dummy, macvlan and veth modules.
  bonding:
    command: ./selftests.sh drivers/net/bonding bond-eth-type-change.sh bond-lladdr-target.sh dev_addr_lists.sh
    tests: tap
    host_root: true
    timeout: 10m

  bpftrace:
    command: ./bpftrace.sh
    tests: tap
    host_root: true
    memory: 1G
    timeout: 10m

expect:
  - {cells: "*", probe: bpftrace, verdict: pass}
