# yaml-language-server: $schema=docs/schemas/matrix.json
version: 1

kernels:
  "5.10": debian:5.10
  "6.1": debian:6.1
  "6.12": debian:6.12
  "6.12-generic": debian:6.12-generic
  "6.16": debian:6.16
  "6.18": debian:6.18
  "6.19": debian:6.19
  "7.0": debian:7.0
  "7.1": debian:7.1
  "7.2": debian:7.2
  "7.3": debian:7.3
  "7.3-arm64": debian:7.3-arm64
  "7.3-arm64-16k": debian:7.3-arm64-16k
  latest: debian:latest
  # These float, so only the profile `distributions` asks their archives.
  alma-9: alma:9#latest
  alma-10: alma:10#latest
  centos-9: centos:9#latest
  centos-10: centos:10#latest
  amazon-6.1: amazon:2023#latest
  amazon-6.12: amazon:2023#kernel6.12-latest
  fedora-44: fedora:44#latest
  ubuntu-22.04: ubuntu:22.04-latest
  ubuntu-24.04: ubuntu:24.04-latest
  ubuntu-24.04-hwe: ubuntu:24.04-hwe-latest

profiles:
  # A quick tour: a kernel without the reset, the first with it, and the newest.
  default:
    kernel: ["6.1", "6.12", "7.3"]
    swap: [none, partition]
    delegation: [root, user, withheld]
    exclude:
      - {swap: none, delegation: user}
      - {kernel: "6.1", delegation: [user, withheld]}
    include:
      - {kernel: "7.3", swap: [file, zram, zswap, capped]}
      - {kernel: "7.3", reclaim: natural}
      - {kernel: ["6.1", "7.3"], probes: [cgroup-kill, cgroup-pids]}

  # Every pinned kernel with every swap set-up, every delegation set-up, natural reclaim, and
  # the cgroup families.
  nightly:
    kernel: &pinned ["5.10", "6.1", "6.12", "6.12-generic", "6.16", "6.18", "6.19", "7.0", "7.1", "7.2", "7.3"]
    swap: &every-swap [none, partition, file, zram, zswap, capped, unaccounted]
    include:
      - kernel: *pinned
        delegation: &every-delegation [user, namespace, withheld, read-only, disabled, v1, systemd-service, systemd-user, nspawn, nspawn-delegated]
      - kernel: &resettable ["6.12", "6.12-generic", "6.16", "6.18", "6.19", "7.0", "7.1", "7.2", "7.3"]
        swap: &back-ends [partition, file, zram, zswap]
        reclaim: natural
      - {kernel: "7.0", swap: none, delegation: [withheld, nspawn]}
      - {kernel: *pinned, probes: cgroup-*}
      - kernel: *pinned
        delegation: [user, namespace]
        probes: [cgroup-core, cgroup-kill, cgroup-pids, cgroup-pressure]

  # The same on arm64, with pages of 4 and of 16 KiB.
  nightly-arm64:
    kernel: &arm64 ["7.3-arm64", "7.3-arm64-16k"]
    swap: *every-swap
    include:
      - {kernel: *arm64, delegation: *every-delegation}
      - {kernel: *arm64, swap: *back-ends, reclaim: natural}
      - {kernel: *arm64, probes: cgroup-*}
      - kernel: *arm64
        delegation: [user, namespace]
        probes: [cgroup-core, cgroup-kill, cgroup-pids, cgroup-pressure]

  # Whatever Debian has newest. It asks the mirror at every run.
  latest:
    kernel: latest
    reclaim: [proactive, natural]
    include: {kernel: latest, probes: cgroup-*}

  # What fleets run, as the distributions' own archives have it now.
  distributions:
    kernel: &distributions
      [alma-9, alma-10, centos-9, centos-10, amazon-6.1, amazon-6.12, fedora-44, ubuntu-22.04, ubuntu-24.04, ubuntu-24.04-hwe]
    include: {kernel: *distributions, probes: cgroup-*}

  # The cells that measure swap, for scripts/soak.py.
  back-ends:
    kernel: *resettable
    swap: *back-ends
    reclaim: [proactive, natural]
    exclude:
      - {kernel: ["6.12", "6.16", "6.18", "6.19"], swap: zswap}
      - {kernel: ["6.19", "7.0", "7.1"], swap: zram}
    probes: parity

expect:
  - {cells: "{5.10,6.1}/*/root/*", verdict: unsupported}
  - cells: "{6.12*,6.16,6.18,6.19,7.*,latest}/{partition,file}/{root,user,namespace,systemd-*,nspawn-delegated}/*"
    verdict: pass
  - {cells: "{6.12*,6.16,6.18,7.2,7.3*}/zram/root/*", verdict: pass}
  - {cells: "{6.12-generic,7.*}/zswap/root/*", verdict: pass}
  - {cells: "{6.12*,6.16,6.18,6.19,7.*}/none/*", verdict: blocked}
  - {cells: "{6.12*,6.16,6.18,6.19,7.*}/capped/root/*", verdict: inconclusive}
  - {cells: "*/partition/{withheld,read-only,disabled,nspawn}/*", verdict: blocked}
