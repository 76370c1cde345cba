#!/usr/bin/env python3
"""Puts each limit of a host at its tightest, one at a time, and runs the doctor and the probe there.

sweep.py [--kernel NAME] [GLOB ...]     a glob picks hosts by name, such as 'memory.*' or 'vm.swappiness*'

On every host both commands must end within a minute and give the same causes, a cause must name the
limit, no check may fail that passes on the plain host, and the cgroup must be left empty. The guest
lists its cgroup files, resource limits and vm sysctls, and one that this file does not know is an error.
"""

import argparse
import fnmatch
import json
import os
import queue
import shlex
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
LIMIT: float = 60
PARENT: str = "/sys/fs/cgroup/sweep"
CELL: str = f"{PARENT}/cell"
CONTROLLERS: str = "$(sed 's/[a-z_]\\+/+&/g' /sys/fs/cgroup/cgroup.controllers)"
SWAP_DEVICE: str = "$(cat /sys/block/nvme0n1/dev)"


@dataclass(frozen=True)
class Floor:
    """`margin` above the least value under which the program starts at all, which is searched for up to `most`."""

    most: int
    margin: int = 0


@dataclass(frozen=True)
class Outside:
    """A value under which no program could start, so the probe stays outside and is given the cgroup."""

    value: str


Value = str | Floor | Outside

# The tightest value comes first, and is tried on the cgroup and on its parent. Any others lie on both sides of
# what the probe needs, and are tried on the parent.
CGROUP_FILES: dict[str, list[Value]] = {
    "cgroup.freeze": [Outside("1")],
    "cgroup.max.depth": ["0", "3", "4"],
    "cgroup.max.descendants": ["0", "6", "7"],
    "cpu.idle": ["1"],
    "cpu.max": [Outside("1000 1000000"), "1000 100000", "50000 100000"],
    "cpu.uclamp.max": ["0"],
    "cpu.weight": ["1"],
    "cpuset.cpus": [Outside("1")],
    "cpuset.mems": ["0"],
    "hugetlb.2MB.max": ["0"],
    "io.max": [f"{SWAP_DEVICE} rbps=2 wbps=2 riops=2 wiops=2"],
    "io.weight": ["1"],
    "memory.high": [Outside("0"), "10M", "20M"],
    "memory.max": [Outside("0"), "10M", "20M"],
    "memory.min": ["max"],
    "memory.oom.group": ["1"],
    "memory.swap.high": ["0", "9M"],
    "memory.swap.max": ["0", "9M"],
    "memory.zswap.max": ["0", "4096"],
    "memory.zswap.writeback": ["0"],
    "pids.max": [Outside("0"), "1", "2", "3"],
}
RESOURCE_LIMITS: dict[str, tuple[str, list[Value]]] = {
    "d": ("RLIMIT_DATA", [Floor(20_000, 64), "8192", "17408"]),
    "e": ("RLIMIT_NICE", ["0"]),
    "f": ("RLIMIT_FSIZE", ["0"]),
    "i": ("RLIMIT_SIGPENDING", ["0"]),
    "l": ("RLIMIT_MEMLOCK", ["0"]),
    "m": ("RLIMIT_RSS", ["0"]),
    "n": ("RLIMIT_NOFILE", [Floor(64), "4", "12", "18", "19"]),
    "q": ("RLIMIT_MSGQUEUE", ["0"]),
    "s": ("RLIMIT_STACK", [Floor(256, 12), "256"]),
    "t": ("RLIMIT_CPU", ["1", "10"]),
    "u": ("RLIMIT_NPROC", ["0", "2", "3"]),
    "v": ("RLIMIT_AS", [Floor(20_000, 64), "12288", "20480"]),
    "x": ("RLIMIT_LOCKS", ["0"]),
}
SYSCTLS: dict[str, list[Value]] = {
    "fs.file-max": [Floor(1000, 2)],
    "kernel.pid_max": ["301"],
    "kernel.threads-max": ["20"],
    "vm.admin_reserve_kbytes": ["$(awk '/Commit/ { left = $2 - left } END { print -left - 8192 }' /proc/meminfo)"],
    "vm.compaction_proactiveness": ["100"],
    "vm.dirty_background_ratio": ["0"],
    "vm.dirty_ratio": ["0"],
    "vm.laptop_mode": ["5"],
    "vm.legacy_va_layout": ["1"],
    "vm.max_map_count": [Floor(256), Floor(256, 6), Floor(256, 12)],
    "vm.min_free_kbytes": ["$(awk '/MemFree/ { print $2 - 32768 }' /proc/meminfo)", "131072"],
    "vm.overcommit_memory": ["2"],
    "vm.overcommit_ratio": ["0"],
    "vm.page-cluster": ["0", "31"],
    "vm.panic_on_oom": ["2"],
    "vm.percpu_pagelist_high_fraction": ["8"],
    "vm.stat_interval": ["3600"],
    "vm.swappiness": ["0", "200"],
    "vm.user_reserve_kbytes": ["100000000"],
    "vm.vfs_cache_pressure": ["0"],
    "vm.watermark_boost_factor": ["0"],
    "vm.watermark_scale_factor": ["3000"],
    "vm.zone_reclaim_mode": ["7"],
}
# These count only under strict overcommit, which is then the limit to name.
STRICT: set[str] = {"vm.admin_reserve_kbytes", "vm.overcommit_ratio", "vm.user_reserve_kbytes"}
NOT_SWEPT: dict[str, str] = {
    "an action or a report": "cgroup.procs cgroup.threads cgroup.subtree_control cgroup.type *.pressure *.peak "
    "vm.stat_refresh vm.numa_stat vm.oom_dump_tasks",
    "another spelling or a weaker form of one above": "cpu.weight.nice memory.low cpuset.cpus.* vm.dirty_*bytes "
    "vm.overcommit_kbytes vm.vfs_cache_pressure_denom vm.lowmem_reserve_ratio vm.min_*_ratio",
    "it only ever grants more": "cpu.max.burst cpu.uclamp.min",
    "about what the probe does not use": "hugetlb.* misc.max rdma.max dmem.* ulimit-c ulimit-r vm.*huge* vm.dirty*secs "
    "vm.dirtytime_* vm.*memory_failure* vm.enable_soft_offline vm.memfd_noexec vm.unprivileged_userfaultfd "
    "vm.compact_unevictable_allowed vm.defrag_mode vm.extfrag_threshold vm.movable_gigantic_pages vm.mmap_* "
    "vm.numa_zonelist_order vm.oom_kill_allocating_task vm.page_lock_unfairness",
}


@dataclass(frozen=True)
class Host:
    """Shell commands that make one host. `$value` is the limit's value."""

    limit: str = ""
    value: Value = ""
    where: str = ""
    as_root: str = ":"
    as_user: str = ":"
    undo: str = ":"
    cpus: int = 1

    def name(self) -> str:
        match self.value:
            case Floor(margin=margin):
                return f"{self.limit}=floor+{margin}"
            case Outside(value):
                return f"{self.limit}={value} on {self.where}, from outside"
            case value:
                return f"{self.limit}={value}" + (f" on {self.where}" if self.where else "")


class Guest:
    """A root shell in a guest, which runs one script after another."""

    def __init__(self, kernel: str, cpus: int = 1) -> None:
        self.cpus = cpus
        command = [*PEAKRIG, "exec", f"--kernel={kernel}", f"--cpus={cpus}", "--", "sh"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.lines: queue.Queue[str | None] = queue.Queue()
        threading.Thread(target=self.listen, daemon=True).start()
        self.run(f"echo {CONTROLLERS} > /sys/fs/cgroup/cgroup.subtree_control", limit=10 * LIMIT)

    def listen(self) -> None:
        for line in self.process.stdout or []:
            self.lines.put(line)
        self.lines.put(None)

    def run(self, script: str, limit: float = LIMIT) -> tuple[int, str]:
        print(f"{{ {script}\n}} </dev/null 2>&1; printf '\\nstatus=%s\\n' $?", file=self.process.stdin, flush=True)
        deadline, output = time.monotonic() + limit, ""
        while (line := self.lines.get(timeout=max(0, deadline - time.monotonic()))) is not None:
            if line.startswith("status="):
                return int(line.removeprefix("status=")), output.strip()
            output += line
        raise EOFError

    def ask(self, host: Host, value: str, arguments: str) -> tuple[int, str]:
        """Runs `peakrig-probe` as a user who owns a new cgroup. Nothing forks between the limit and the program."""
        outside = isinstance(host.value, Outside)
        self.run(
            f"mkdir -p {CELL}; echo {CONTROLLERS} > {PARENT}/cgroup.subtree_control;"
            f'chown -R user {CELL}; value="{value}"'
        )
        program = f"{host.as_user} && exec /run/peakrig/bin/peakrig-probe {arguments}"
        if outside:
            start = f"{host.as_root} && {program} --cgroup {CELL}"
        else:
            user = f"su -m user -s /bin/sh -c {shlex.quote(program)}"
            start = f"echo $$ > {CELL}/cgroup.procs && {host.as_root} && exec {user}"
        status, output = self.run(f"value=$value sh -c {shlex.quote(start)}")
        _, left = self.run(f"{host.undo}; find {CELL} -mindepth 1 -type d; cat {CELL}/cgroup.subtree_control")
        self.run(f"find {PARENT} -depth -type d -exec rmdir {{}} +")
        return status, output + (f"\nleft behind: {left}" if left and arguments != "--version" else "")

    def end(self) -> None:
        self.process.terminate()
        self.process.wait()


def hosts() -> Iterator[Host]:
    zswap = "/sys/module/zswap/parameters/enabled"
    for name, values in CGROUP_FILES.items():
        for value, where, folder in [
            (values[0], "its cgroup", CELL),
            *((each, "the parent", PARENT) for each in values),
        ]:
            write = f'echo "$value" > {folder}/{name}'
            host = Host(name, value, where, as_root=f"chown user {folder}/{name}", as_user=write)
            if "zswap" in name:
                host = replace(host, as_root=f"echo Y > {zswap} && {host.as_root}", undo=f"echo N > {zswap}")
            yield replace(host, cpus=2) if name == "cpuset.cpus" else host
    for flag, (name, values) in RESOURCE_LIMITS.items():
        yield from (Host(name, value, as_user=f"ulimit -{flag} $value") for value in values)
    for name, values in SYSCTLS.items():
        settings = {name: "$value"} | ({"vm.overcommit_memory": "2"} if name in STRICT else {})
        files = {f"/proc/sys/{key.replace('.', '/')}": value for key, value in settings.items()}
        saved = {file: f"/run/{Path(file).name}" for file in files}
        save = [f"cat {file} > {copy}" for file, copy in saved.items()]
        change = [f"echo {value} > {file}" for file, value in files.items()]
        undo = "; ".join(f"read -r old < {copy}; echo $old > {file}" for file, copy in saved.items())
        yield from (Host(name, value, as_root=" && ".join(save + change), undo=undo) for value in values)


def unknown_settings(guest: Guest) -> list[str]:
    _, listing = guest.run(
        f"mkdir {PARENT}; find {PARENT} -type f -perm -600 | sed 's|.*/||'; rmdir {PARENT};"
        "find /proc/sys/vm -type f -perm -600 | sed 's|.*/|vm.|'; ulimit -a | sed 's/.*(\\(-.\\)).*/ulimit\\1/'"
    )
    known = [*CGROUP_FILES, *SYSCTLS, *(f"ulimit-{flag}" for flag in RESOURCE_LIMITS)]
    known += " ".join(NOT_SWEPT.values()).split()
    return [name for name in listing.split() if not any(fnmatch.fnmatchcase(name, glob) for glob in known)]


def resolve(guest: Guest, host: Host) -> str:
    if not isinstance(host.value, Floor):
        return host.value.value if isinstance(host.value, Outside) else host.value
    fails, starts = -1, host.value.most
    while starts - fails > 1:
        middle = (fails + starts) // 2
        fails, starts = (fails, middle) if guest.ask(host, str(middle), "--version")[0] == 0 else (middle, starts)
    return str(starts + host.value.margin)


def failing(report: dict[str, Any]) -> set[tuple[str, str]]:
    return {(check["id"], file) for check in report["checks"] for file in ("memory", "swap") if check[file] == "fail"}


def examine(guest: Guest, host: Host, plain: set[tuple[str, str]]) -> tuple[str, list[str]]:
    """What the probe said of a host, and whatever is wrong with that."""
    value = resolve(guest, host)
    answers: list[dict[str, Any]] = []
    for command in ("doctor", "probe"):
        status, output = guest.ask(host, value, f"{command} --json")
        try:
            answers.append(json.loads(output) | {"status": status})
        except json.JSONDecodeError:
            return value, [f"{command} exited {status} with: {output[-300:]}"]
    doctor, probe = answers
    codes = [[reason["code"] for reason in answer["reasons"]] for answer in answers]
    wrong = [f"{check} fails on {file}" for check, file in sorted(failing(probe) - plain)]
    if codes[0] != codes[1] or doctor["status"] != probe["status"]:
        wrong.append(f"the doctor says {codes[0]} and the probe {codes[1]}")
    for answer in answers:
        details = " ".join(reason["detail"] for reason in answer["reasons"])
        if details and ("vm.overcommit_memory" if host.limit in STRICT else host.limit) not in details:
            wrong.append(f"the limit is not named in: {details}")
    found = f" (at {value})" if isinstance(host.value, Floor) else ""
    return (", ".join(codes[1]) or probe["verdict"]) + found, wrong


def main() -> bool:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--kernel", default="7.3")
    parser.add_argument("globs", nargs="*", default=["*"])
    arguments = parser.parse_args()
    chosen = [host for host in hosts() if any(fnmatch.fnmatchcase(host.name(), glob) for glob in arguments.globs)]
    if not chosen:
        parser.error("no host has such a name")
    guest = Guest(arguments.kernel)
    try:
        unknown = unknown_settings(guest)
        plain = json.loads(guest.ask(Host(), "", "probe --json")[1])
        if plain["verdict"] != "pass":
            sys.exit(f"the plain host gives {plain['verdict']}, so there is nothing to compare with")
        bad = 0
        for host in sorted(chosen, key=lambda host: host.cpus):
            if guest.cpus != host.cpus:
                guest.end()
                guest = Guest(arguments.kernel, host.cpus)
            start = time.monotonic()
            try:
                said, wrong = examine(guest, host, failing(plain))
            except (queue.Empty, EOFError):
                said, wrong = "", ["no answer within a minute"]
                guest.end()
                guest = Guest(arguments.kernel, host.cpus)
            bad += bool(wrong)
            print(f"{host.name():<64} {time.monotonic() - start:3.0f} s  {said}", *wrong, sep="\n  WRONG: ", flush=True)
    finally:
        guest.end()
    print(f"{len(chosen)} hosts, {bad} wrong. Settings that this file does not know: {', '.join(unknown) or 'none'}.")
    return not bad and not unknown


if __name__ == "__main__":
    os.chdir(Path(__file__).parent.parent)
    sys.exit(0 if main() else 1)
