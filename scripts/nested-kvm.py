#!/usr/bin/env python3
"""Tries the rig under real KVM on a host that may have none: inside one of its own guests, whose CPU is emulated.

With --here it tries this host's own KVM. It needs gdb. Nested, it shows that the path works, and nothing of its speed.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT: Path = Path(__file__).resolve().parent.parent
PEAKRIG: str = str(Path(os.environ.get("PEAKRIG", ROOT / "target" / "debug" / "peakrig")).resolve())
CACHE: Path = Path(
    os.environ.get("PEAKRIG_CACHE", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "peakrig")
)
UNDER_KVM: list[str] = ["--accel=kvm", "--boot-timeout=20m"]
EXEC: list[str] = [PEAKRIG, "exec", "--kernel=6.12", "--swap=none", *UNDER_KVM]
CLOCKS: str = "cat /sys/devices/system/clocksource/*/available_clocksource"


def output(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=True).stdout


def guest(script: str, *flags: str) -> str:
    return output(*EXEC, *flags, "--", "sh", "-ec", script)


def starts_by(stage: str, *flags: str) -> tuple[bool, str]:
    with tempfile.NamedTemporaryFile() as timings:
        clocks = guest(CLOCKS, f"--timings={timings.name}", *flags).split()
        first = json.loads(Path(timings.name).read_text())[0]["stage"]
    return "kvm-clock" in clocks and first == stage, f"it begins with `{first}`, and has {', '.join(clocks)}"


def cold() -> tuple[bool, str]:
    return starts_by("boot", "--cold")


def restored() -> tuple[bool, str]:
    return starts_by("restore")


def clock() -> tuple[bool, str]:
    """A guest that is restored later has the time of day, and its clock runs no faster than the host's."""
    guest("true")
    time.sleep(5)
    before = int(time.time())
    first, second = map(int, guest("date +%s; sleep 3; date +%s").split())
    after = int(time.time())
    return before <= first <= second - 3 and second <= after, f"{first} and {second}, between {before} and {after}"


def cpus() -> tuple[bool, str]:
    # Field 39 is the CPU that the process last ran on.
    used = guest("for mask in 1 2; do taskset $mask cut -d' ' -f39 /proc/self/stat; done", "--cpus=2").split()
    return used == ["0", "1"], f"programs ran on {', '.join(used)}"


def shares() -> tuple[bool, str]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_text("both ways")
        guest("cp /shared/in /shared/out", f"--share={folder}:/shared:rw")
        text = Path(folder, "out").read_text()
    return text == "both ways", f"the copy says {text!r}"


def debugger() -> tuple[bool, str]:
    command = [*EXEC, "--gdb", "--", "sh", "-c", CLOCKS]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as rig:
        attach = next(line for line in rig.stderr or [] if "target remote" in line)
        # The last word is the kernel, whose symbols are not needed.
        said = output(*shlex.split(attach)[:-1], "-batch", "-ex", "stepi", "-ex", "print/x $cs", "-ex", "detach")
        clocks, _ = rig.communicate()
    segment = re.findall(r"\$1 = (\w+)", said)
    return segment == ["0xf000"] and "kvm-clock" in clocks, f"a step ends in the segment {segment}, then the rig exits {rig.returncode}"


def default_profile() -> tuple[bool, str]:
    command = [PEAKRIG, "run", "--json", "--timeout=20m", *UNDER_KVM]
    cells = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=False).stdout)["cells"]
    sound = 0
    for cell in cells:
        stages = [timing["stage"] for timing in cell["timings"]]
        if cell["status"] == "match" and not cell["retried"] and "restore" in stages:
            sound += 1
        else:
            print(cell["reproduce"], stages, cell["retried"] or cell["message"] or cell["diff"], sep="\n")
    return 0 < sound == len(cells), f"{sound} of {len(cells)} results match, from restored guests"


TRIALS: dict[str, Callable[[], tuple[bool, str]]] = {
    trial.__name__: trial for trial in (cold, restored, clock, cpus, shares, debugger, default_profile)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--here", action="store_true", help="use this host's /dev/kvm")
    parser.add_argument("--only", action="append", choices=TRIALS, help="only this trial (repeatable)")
    options = parser.parse_args()
    if options.here:
        failures = 0
        for name in options.only or TRIALS:
            start = time.monotonic()
            is_sound, seen = TRIALS[name]()
            failures += not is_sound
            print(f"{name}: {'ok' if is_sound else 'FAILED'} after {time.monotonic() - start:.0f} s: {seen}", flush=True)
        return 1 if failures else 0
    if "PEAKRIG" not in os.environ:
        output("cargo", "build", "--bin", "peakrig")
    # The outer guest has no network, and finds the downloads in the host's cache.
    output(PEAKRIG, "kernels", "fetch", "6.1", "6.12", "7.3")
    outer = [PEAKRIG, "exec", "--kernel=7.3", "--swap=none", "--accel=tcg", "--nested", "--host-root", "--memory=6G"]
    variables = [f"--env=PEAKRIG={PEAKRIG}", f"--env=PEAKRIG_CACHE={CACHE}"]
    return subprocess.run([*outer, *variables, "--", sys.executable, __file__, "--here", *sys.argv[1:]], cwd=ROOT, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
