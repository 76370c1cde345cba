#!/usr/bin/env python3
"""Shows how many planted faults `explore` finds, each of which takes three or more steps in order.

It takes a kernel that was built with the patches of images/faults/sequences/, and switches one fault on at a time.
A fault counts as found if a finding's check passes without it and fails with it. Each search ends at that finding.
"""

import argparse
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
PATCHES: Path = Path(__file__).resolve().parent.parent / "images/faults/sequences"


def search(kernel: Path, fault: str, alone: bool, flags: list[str], out: Path) -> str | None:
    """The name of the first finding that the fault causes."""
    broken = {"source": str(kernel), "append": f"peakrig.fault={fault}"}
    out.mkdir(parents=True)
    (out / "matrix.yaml").write_text(json.dumps({"kernels": {"sound": str(kernel), "broken": broken}}))
    rig = [*PEAKRIG, f"--matrix={out / 'matrix.yaml'}"]
    command = [*rig, "explore", *([] if alone else ["sound"]), "broken", f"--out={out}", *flags]

    def status(name: str, checks: Path) -> int:
        return subprocess.run([*rig, "probe", f"--kernel={name}", f"--checks={checks}"], capture_output=True, check=False).returncode

    seen: set[Path] = set()
    with open(out / "log", "w") as log, subprocess.Popen(command, stdout=log, stderr=log, process_group=0) as explore:
        while True:
            ended = explore.poll()
            for file in sorted(set(out.glob("*.c")) - seen):
                seen.add(file)
                checks = file.with_suffix(".checks")
                if status("sound", checks) == 0 and status("broken", checks) == 1:
                    if explore.poll() is None:
                        os.killpg(explore.pid, signal.SIGINT)
                    return file.stem
            if ended not in (None, 0, 1):
                sys.exit(f"{shlex.join(command)} failed:\n{(out / 'log').read_text()}")
            if ended is not None:
                return None
            time.sleep(0.5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernel", type=Path)
    parser.add_argument("--fault", action="append", help="only this one (repeatable)")
    parser.add_argument("--alone", action="store_true", help="ask the oracles of one kernel")
    parser.add_argument("--least", type=int, default=16, help="how many must be found")
    parser.add_argument("--time", default="5m", help="for each fault")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--out", type=Path, help="keep the findings here")
    arguments = parser.parse_args()
    patches = sorted(PATCHES.glob("*.patch"))
    faults: list[str] = arguments.fault or [name for patch in patches for name in re.findall(r"(?m)^Fault: (\S+)", patch.read_text())]
    flags = [f"--time={arguments.time}", f"--seed={arguments.seed}"]
    found = 0
    with tempfile.TemporaryDirectory() as temporary:
        for fault in faults:
            began, out = time.monotonic(), (arguments.out or Path(temporary)).resolve() / fault
            name = search(arguments.kernel.resolve(), fault, arguments.alone, flags, out)
            print(f"{fault:24} {time.monotonic() - began:4.0f} s  {name or 'not found'}", flush=True)
            found += name is not None
    print(f"{found} of {len(faults)} found")
    return int(found < min(arguments.least, len(faults)))


if __name__ == "__main__":
    sys.exit(main())
