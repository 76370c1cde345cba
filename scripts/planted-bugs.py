#!/usr/bin/env python3
"""Sets off the bugs of images/faults/bugs.patch, and checks that each is traced to its planted line.

planted-bugs.py          builds the kernel first; needs gcc, make, flex, bison, bc, patch and libelf
planted-bugs.py KERNEL   takes a kernel that this script built before

It also has drgn open the dump of the planted panic, so `drgn` (pip install drgn) must be on the PATH.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
CONFIG: list[str] = ["cgroups", "debug", "kasan", "ubsan", "kmemleak"]
OPTIONS: list[str] = ["MODULES", "RELOCATABLE", "RANDOMIZE_BASE"]
PATCHES: list[str] = ["images/faults/cgroup/0-switch.patch", "images/faults/bugs.patch"]

WRITE: str = "printf planter > /proc/self/comm; echo 40 > /sys/fs/cgroup/rig/pids.max"
# kmemleak on 7.3 does not see the first few objects that leak.
WRITE_OFTEN: str = "for n in $(seq 32); do echo 40 > /sys/fs/cgroup/rig/pids.max; done"
PIDS: str = "kernel/cgroup/pids.c"
MODULE: str = "kernel/cgroup/peakrig_module.c"
# What sets each bug off, its signature, and the frames that its stack must have in a row.
BUGS: dict[str, tuple[str, str, list[str]]] = {
    "use-after-free": (
        WRITE,
        "kasan in pids_max_write",
        [f"pids_request_limit {PIDS}:322", f"pids_max_write {PIDS}:350"],
    ),
    "panic": (WRITE, "panic in pids_max_write", [f"pids_max_write {PIDS}:353"]),
    "leak": (
        WRITE_OFTEN,
        "memory-leak in pids_request_new",
        [f"pids_request_new {PIDS}:314", f"pids_max_write {PIDS}:356"],
    ),
    "shift": (WRITE, f"ubsan in {PIDS} pids_max_write", [f"pids_max_write {PIDS}:358"]),
    "module-warning": (
        "modprobe peakrig_module",
        f"warning in {MODULE} peakrig_module_start",
        [f"peakrig_module_check {MODULE}:7", f"peakrig_module_start {MODULE}:12", f"peakrig_module_init {MODULE}:18"],
    ),
}


def build(folder: Path) -> Path:
    flags = [f"--config={name}" for name in CONFIG] + [f"--config=CONFIG_{name}=y" for name in OPTIONS]
    flags += [f"--patch={patch}" for patch in PATCHES]
    subprocess.run([*PEAKRIG, "kernels", "build", "debian:7.3", *flags, f"--out={folder}"], check=True)
    return folder


def run(folder: Path, kernel: Path) -> dict[str, Any]:
    """Each bug's cell, and that of a probe which switches none on."""
    probes = {
        name: {"command": f"echo {name} > /sys/module/peakrig/parameters/fault; {command}"}
        for name, (command, _, _) in BUGS.items()
    }
    probes["none"] = {"command": f"{WRITE}; modprobe peakrig_module"}
    matrix = {
        "kernels": {"bugs": str(kernel)},
        "profiles": {"default": {"swap": "none", "probes": list(probes)}},
        "probes": probes,
    }
    (folder / "matrix.yaml").write_text(json.dumps(matrix))
    flags = [f"--matrix={folder}/matrix.yaml", f"--out={folder}/out", "--controllers=pids", "--dump", "--json"]
    done = subprocess.run([*PEAKRIG, "run", *flags], stdout=subprocess.PIPE, check=False)
    if not done.stdout:
        sys.exit(f"the run exited {done.returncode} with no report")
    return {cell["probe"]: cell for cell in json.loads(done.stdout)["cells"]}


def position(frame: dict[str, Any]) -> str:
    return f"{frame['function']} {frame['file']}:{frame['line']}"


def complaints(folder: Path, kernel: Path) -> list[str]:
    cells = run(folder, kernel)
    wrong = [] if cells["none"]["status"] == "new" else [f"with no bug on: {cells['none']['message']}"]
    for name, (_, signature, frames) in BUGS.items():
        cell = cells[name]
        if cell["signatures"] != [signature] or signature not in cell.get("traces", {}):
            wrong.append(f"{name}: expected the lines of `{signature}`, and got\n{cell['message']}")
            continue
        trace = cell["traces"][signature]
        stack = ", ".join(map(position, trace["frames"]))
        print(f"{name:<16}{signature}, at {position(trace['at'])}")
        if position(trace["at"]) != frames[0] or ", ".join(frames) not in stack:
            wrong.append(f"{name}: expected {frames}, and got {stack}")
    dumps = {name: cell["dump"] for name, cell in cells.items() if "dump" in cell}
    if list(dumps) != ["panic"]:
        return [*wrong, f"only the panic should leave a dump, and these did: {list(dumps)}"]
    code = "print(prog.crashed_thread().object.comm.string_().decode())"
    drgn = ["drgn", "-q", "-c", str(folder / "out" / dumps["panic"]), "-s", str(kernel / "debug/vmlinux"), "-e", code]
    task = subprocess.check_output(drgn, text=True).strip()
    print(f"drgn says that the task `{task}` panicked")
    return wrong if task == "planter" else [*wrong, "that should be `planter`"]


def main(arguments: list[str]) -> int:
    if len(arguments) > 1 or not all(Path(argument).exists() for argument in arguments):
        print(__doc__, file=sys.stderr)
        return 2
    given = [Path(argument).resolve() for argument in arguments]
    os.chdir(Path(__file__).parent.parent)
    with tempfile.TemporaryDirectory() as name:
        wrong = complaints(Path(name), given[0] if given else build(Path(name) / "kernel"))
    print("\n".join(wrong) or "each bug is traced to its line")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
