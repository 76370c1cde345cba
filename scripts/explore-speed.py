#!/usr/bin/env python3
"""Times the steps of `explore`, with the subtree's reading, beside a plain C loop that makes the same system calls.

Both take one program again and again, in turns, in one guest. The probe's start is timed apart and taken off.
It needs a C compiler and a static C library.
"""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
HERE: Path = Path(__file__).resolve().parent
CONTROLLERS: list[str] = ["cpuset", "pids"]
NAMES: dict[str, str] = {
    "cgroup": "controllers events freeze max.depth max.descendants pressure procs stat subtree_control threads type",
    "cpuset": "cpus cpus.effective cpus.exclusive cpus.partition mems mems.effective",
    "pids": "current events events.local max peak",
}
FILES: list[str] = [f"{controller}.{name}" for controller, names in NAMES.items() for name in names.split()]
# About the mix of a generated program.
STEPS: list[list[str]] = [
    step.split()
    for step in """
    mkdir a; mkdir b; mkdir a/c; mkdir a/d; write a/cgroup.subtree_control +pids; spawn p a/c; spawn q b
    write a/cgroup.subtree_control +cpuset; write a/pids.max 3; write a/c/cpuset.cpus 1; write b/cgroup.procs $p
    write a/cgroup.freeze 1; write a/d/cgroup.procs $q; write a/cgroup.freeze 0; spawn r a/c; write a/cpuset.cpus 0-1
    write a/c/pids.max 1; write a/d/cgroup.procs $r; write b/cpuset.cpus 1-2; write a/c/cgroup.procs $p; signal $q KILL
    reap q; write a/pids.max max; write a/d/cpuset.cpus 0; write a/cgroup.subtree_control -pids; write b/pids.max 2
    write b/cgroup.procs $r; rmdir a/d; signal $p KILL; reap p; signal $r KILL; reap r; rmdir a/c; rmdir a; rmdir b
    """.strip().replace("\n", ";").split(";")
]
TURNS: str = """set -e
now() { cut -d' ' -f1 /proc/uptime; }
probe() { began=$(now); peakrig-probe explore --throwaway < "$1" > answers; echo "$began $(now)"; }
echo '+cpu +cpuset +io +memory +pids +hugetlb +rdma +misc' > /sys/fs/cgroup/cgroup.subtree_control
for round in $(seq 0 "$1"); do
    echo $(probe /dev/null) $(probe requests) $(grep -c '"dirty":false' answers) $(cd /sys/fs/cgroup; /work/loop "$2")
done
"""


def request() -> str:
    steps = [" ".join([*step[:2], "in", step[2]] if step[0] == "spawn" else step) for step in STEPS]
    head = ["section S", "# The benchmark.", "check it", f"controllers {' '.join(CONTROLLERS)}", "value start => ?"]
    text = "\n".join([*head, *(f"maybe {step}" for step in steps)])
    return json.dumps({"text": text, "top": ".", "controllers": CONTROLLERS, "read": FILES, "present": [], "careful": False})


def header() -> str:
    rows = ", ".join("{" + ", ".join(json.dumps(word) for word in [*step, ""][:3]) + "}" for step in STEPS)
    return (
        f"static const char *STEPS[][3] = {{{rows}}};\n"
        f"static const char *FILES[] = {{{', '.join(map(json.dumps, FILES))}}};\n"
        f"#define CONTROLLERS {json.dumps(' '.join('+' + name for name in CONTROLLERS))}\n"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kernel", default="7.3")
    parser.add_argument("--rounds", type=int, default=5, help="after one that warms the emulator up")
    parser.add_argument("--programs", type=int, default=20, help="in each round")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "program.h").write_text(header())
        (folder / "requests").write_text((request() + "\n") * arguments.programs)
        source = HERE / "explore-speed.c"
        subprocess.run(["cc", "-O2", "-Wall", "-static", "-I", folder, "-o", folder / "loop", source], check=True)
        guest = [f"--kernel={arguments.kernel}", "--cpus=3", "--timeout=20m"]
        copies = [f"--copy-in={folder / file}" for file in ("loop", "requests")]
        turns = ["sh", "-c", TURNS, "sh", str(arguments.rounds), str(arguments.programs)]
        ran = subprocess.run([*PEAKRIG, "exec", *guest, *copies, "--", *turns], stdout=subprocess.PIPE, text=True, check=True)
    rounds = [[float(word) for word in line.split()] for line in ran.stdout.splitlines()[1:]]
    if any(answered != arguments.programs for *_, answered, _ in rounds):
        sys.exit("the probe did not take every program to its end")
    steps = len(STEPS) * arguments.programs
    ours = statistics.median(steps / (end - began - (ready - start)) for start, ready, began, end, *_ in rounds)
    plain = statistics.median(steps / seconds for *_, seconds in rounds)
    print(f"explore: {ours:.0f} steps a second; plain C: {plain:.0f}; ratio: {ours / plain:.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
