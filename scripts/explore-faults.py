#!/usr/bin/env python3
"""Shows how many planted faults `explore` finds, each of which takes three or more steps in order.

It takes a kernel that was built with the patches of images/faults/sequences/, and explores it with all the faults on.
Then it switches them on one at a time. A fault is found if a finding's check passes without it and fails with it.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
ROOT: Path = Path(__file__).resolve().parent.parent
FAMILIES: list[str] = sorted(folder.name for folder in (ROOT / "checks").glob("cgroup-*"))
# One guest does for all, since a write switches a fault on. $0 has their names, and the rest is for the probe.
IN_TURN: str = """grep -q ' /scratch ' /proc/mounts && set -- "$@" --scratch=/scratch
for name in $0; do echo $name > /sys/module/peakrig/parameters/fault; peakrig-probe probe --throwaway --json "$@"; done; true"""

# For each fault, the checks that it breaks.
Found = dict[str, list[str]]


def peakrig(*words: str) -> list[Any]:
    """The JSON documents that it prints."""
    ran = subprocess.run([*PEAKRIG, *words], cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False)
    if ran.returncode not in (0, 1, 3) or not ran.stdout:
        sys.exit(f"`peakrig {shlex.join(words[:3])} ...` ended with status {ran.returncode}")
    return [json.loads(text) for text in (ran.stdout.splitlines() if words[0] == "exec" else [ran.stdout])]


def with_outcome(report: Any, outcome: str) -> set[str]:
    return {check["id"] for check in report["checks"] if check["outcome"] == outcome}


def blame(kernel: Path, faults: list[str], guest: list[str], checks: list[str]) -> Found:
    command = ["sh", "-c", IN_TURN, " ".join(["none", *faults]), *checks]
    sound, *broken = peakrig("exec", f"--kernel={kernel}", "--timeout=1h", *guest, "--", *command)
    passed = with_outcome(sound, "pass")
    return {fault: sorted(passed & with_outcome(report, "fail")) for fault, report in zip(faults, broken, strict=True)}


def by_exploring(kernel: Path, faults: list[str], alone: bool, flags: list[str], out: Path) -> Found:
    out.mkdir(parents=True, exist_ok=True)
    broken = {"source": str(kernel), "append": f"peakrig.fault={','.join(faults)}"}
    (out / "matrix.yaml").write_text(json.dumps({"kernels": {"sound": str(kernel), "broken": broken}}))
    kernels = ["broken"] if alone else ["sound", "broken"]
    [exploration] = peakrig(f"--matrix={out / 'matrix.yaml'}", "explore", *kernels, f"--out={out}", "--json", *flags)
    # The unbroken kernel has warnings of its own.
    files = [Path(finding["checks_file"]) for finding in exploration["findings"] if finding["oracle"] != "fault"]
    print(f"{len(files)} findings in {exploration['programs']} programs")
    if not files:
        return {}
    return blame(kernel, faults, [f"--checks={file}" for file in files], [f"--checks={file.name}" for file in files])


def by_checks(kernel: Path, faults: list[str]) -> Found:
    found: Found = {fault: [] for fault in faults}
    for family in FAMILIES:
        [report] = peakrig("probe", f"--kernel={kernel}", f"--probe={family}", f"--append=peakrig.fault={','.join(faults)}", "--json")
        if failed := [f"--check={check}" for check in with_outcome(report, "fail")]:
            for fault, checks in blame(kernel, faults, [f"--probe={family}"], [f"--probe={family}", *failed]).items():
                found[fault] += checks
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kernel", type=Path)
    parser.add_argument("--fault", action="append", help="only this one (repeatable)")
    finder = parser.add_mutually_exclusive_group()
    finder.add_argument("--alone", action="store_true", help="ask the oracles of one kernel")
    finder.add_argument("--checks", action="store_true", help="run the built-in checks in place of `explore`")
    parser.add_argument("--least", type=int, default=16, help="how many must be found")
    parser.add_argument("--time", default="5m")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--out", type=Path, help="keep the findings here")
    arguments = parser.parse_args()
    patches = "".join(patch.read_text() for patch in (ROOT / "images/faults/sequences").glob("*.patch"))
    faults: list[str] = arguments.fault or sorted(re.findall(r"(?m)^Fault: (\S+)", patches))
    kernel, flags = arguments.kernel.resolve(), [f"--time={arguments.time}", f"--seed={arguments.seed}"]
    with tempfile.TemporaryDirectory() as temporary:
        out = (arguments.out or Path(temporary)).resolve()
        found = by_checks(kernel, faults) if arguments.checks else by_exploring(kernel, faults, arguments.alone, flags, out)
    for fault in faults:
        print(f"{fault:8} {', '.join(found.get(fault, [])) or 'not found'}")
    count = sum(map(bool, found.values()))
    print(f"{count} of {len(faults)} found")
    return int(count < min(arguments.least, len(faults)))


if __name__ == "__main__":
    sys.exit(main())
