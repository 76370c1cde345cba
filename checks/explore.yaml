# What `peakrig explore` writes to the cgroup files, and how it reads them. Files are globs, and the first entry that
# fits counts. A file that the kernel at hand lacks is passed over.

# A value is one word of the checks' language. Most writes take a `usual` one, of which the last undoes the others.
# Findings that differ only in the file of an entry, or in the value of another row, are taken to have one cause.
writes:
  - files: [memory.max, memory.high, memory.low, memory.min]
    values: &sizes
      usual: [64M, 10M, 7M, max]
      zero: ["0"]
      unaligned: ["4097", "1"]
      overflowing: [16E, "18446744073709551616", "18446744073709555712"]
      huge: ["9223372036854775807", "18446744073709551615"]
      malformed: [1x, "-1", G, '"\n"']
  - files: [memory.swap.max, memory.zswap.max]
    values: {<<: *sizes, usual: ["0", 2M, 64M, max]}
  # Swap above this limit slows every process down.
  - files: [memory.swap.high]
    values: {<<: *sizes, usual: [64M, 128M, max]}
  - files: [memory.reclaim]
    values: {usual: [4M, "0", '"4M swappiness=0"', '"4M swappiness=200"'], malformed: [max, '"1M swappiness=201"']}
  - files: [memory.peak, memory.swap.peak]
    values: {usual: [reset]}
  - files: [memory.zswap.writeback, cgroup.pressure]
    values: {usual: ["0", "1"], malformed: ["2", "-1", "yes"]}
  - files: [memory.oom.group, cpu.idle, cgroup.freeze]
    values: {usual: ["1", "0"], malformed: ["2", "-1", "yes"]}
  - files: [cgroup.kill]
    values: {usual: ["1"], malformed: ["0", "2"]}
  - files: [cgroup.type]
    values: {usual: [threaded], malformed: [domain, '"domain threaded"']}
  - files: [cgroup.subtree_control]
    values: {malformed: [+none, '"+pids +none"', '"-pids cpu"', '"+pids -pids"']}
  - files: [cgroup.procs, cgroup.threads]
    values: {malformed: ["-1", "4194304", none]}
  - files: [pids.max, cgroup.max.descendants, cgroup.max.depth]
    values:
      usual: ["1", "2", "3", "0", max]
      overflowing: ["4294967297", "18446744073709551617"]
      malformed: ["-1", 1x]
  - files: [cpu.weight]
    values: {usual: ["50", "1", "10000", "100"], out-of-range: ["0", "10001"], malformed: [max, "-1"]}
  - files: [cpu.weight.nice]
    values: {usual: ["5", "-20", "19", "0"], out-of-range: ["20", "-21"]}
  - files: [cpu.max]
    values:
      usual: ['"90000 100000"', '"200000 100000"', '"max 50000"', "150000", max]
      out-of-range: ["999", '"90000 999"', '"max 1000001"']
      overflowing: ["18446744073714552", "18446744073709551616"]
      malformed: [none, '"90000 x"']
  - files: [cpu.max.burst]
    values: {usual: ["50000", "120000", "0"], overflowing: ["18446744073709552"], malformed: [max, "-1"]}
  - files: [cpu.uclamp.min, cpu.uclamp.max]
    values: {usual: ["20", "80.5", "0", max], out-of-range: ["101", "-1"], malformed: ["-0.5", 1x]}
  - files: [cpuset.cpus, cpuset.cpus.exclusive]
    values: {usual: ["1", "2", 1-2, 0-1, 0-2, "0", '"\n"'], out-of-range: ["1-4096", "64"], malformed: [2-1, none]}
  - files: [cpuset.cpus.partition]
    values: {usual: [root, isolated, member], malformed: [none]}
  - files: [cpuset.mems]
    values: {usual: ["0", '"\n"'], out-of-range: ["1", 0-1], malformed: [none]}
  - files: [io.max]
    values:
      usual: ['"$dev rbps=1048576"', '"$dev wiops=100"', '"$dev rbps=max"', '"$dev rbps=max wiops=max"']
      out-of-range: ['"$dev wbps=4096 riops=0"', '"0:0 rbps=2"']
      malformed: ['"$dev wbps=4096 none=1"', '"$dev rbps"']
  - files: [io.weight, io.bfq.weight]
    values:
      usual: ["50", '"default 200"', '"$dev 300"', '"$dev default"']
      out-of-range: ["0", '"$dev 10001"']
      malformed: [max]
  - files: [io.latency]
    values: {usual: ['"$dev target=10000"', '"$dev target=20000"', '"$dev target=max"'], malformed: ['"$dev none=1"']}
  - files: [io.prio.class]
    values: {usual: [idle, restrict-to-be, none-to-rt, no-change], malformed: [none]}
  - files: [hugetlb.*.max]
    values: {usual: [2M, 4M, "0", max], unaligned: [3M], overflowing: [16E], malformed: [1x]}
  - files: [misc.max]
    values: {usual: ['"sev 1"', '"sev max"'], malformed: ['"none 1"', sev]}
  - files: [rdma.max, dmem.*]
    values: {malformed: ['"none hca_handle=1"', '"none 4096"', none]}
  - files: ["*.pressure"]
    values: {usual: ['"some 150000 2000000"'], out-of-range: ['"some 0 2000000"', '"full 3000000 2000000"']}
  # Any file that a newer kernel has gained.
  - files: ["*"]
    values: {usual: ["1", "0", max], malformed: ["-1", none]}

# What a controller's other files act on. Most programs with that controller write it.
main: [pids.max, memory.max, cpu.max, io.max, cpuset.cpus, hugetlb.2MB.*]

# No task is put below one of these while it has an unusual value, since it might never get to run.
starving: [memory.max, memory.high, memory.swap.high, cpu.max]

# These set the whole machine up.
left_alone: [io.cost.*]

# `exact` is the text. `keyed` is each line that both kernels have. `occurrences` is the same, but only whether a count
# is 0. An `amount` may differ by less than a program allocates at once. Of a `presence`, only that counts.
readings:
  - {files: [cgroup.pressure], kind: exact}
  - files: ["*.pressure", cpu.stat*, cgroup.stat.local, io.stat, memory.stat, "*.numa_stat", memory.zswap.current]
    kind: presence
  - {files: [memory.current, memory.peak, memory.swap.current, memory.swap.peak], kind: amount}
  - {files: [memory.*events*, hugetlb.*.events*], kind: occurrences}
  - {files: ["*.events*", cgroup.stat], kind: keyed}
  - {files: ["*"], kind: exact}

# Keys that count what the kernel frees when it likes.
unsettled_keys: [nr_dying_*]

# These tell of the past, so the same configuration may have any value in them.
cumulative: ["*.peak", "{memory,pids,hugetlb,misc,rdma,dmem}.*events*", "{memory,hugetlb}.*current"]
