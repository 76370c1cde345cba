#!/usr/bin/env python3
"""Looks for flaky cells, and for anything that a guest's start leaves behind.

soak.py verdicts   at least 300 runs of the `back-ends` profile; half with twice the guests as cores
soak.py families   the cgroup families on three kernels, 20 times each; half with the cores oversubscribed
soak.py arm64      at least 50 of the arm64 cells that measure swap; half with twice the guests as cores
soak.py starts     1,000 starts in a row
"""

import collections
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
CORES: int = len(os.sched_getaffinity(0))


def tally(flags: list[str], counts: collections.Counter[str]) -> bool:
    """Runs once, counts the statuses, and says whether every cell matched at its first attempt."""
    output: bytes = subprocess.run([*PEAKRIG, "run", "--json", *flags], capture_output=True, check=False).stdout
    cells = json.loads(output)["cells"]
    for cell in cells:
        status: str = "retried" if cell["retried"] else cell["status"]
        counts[status] += 1
        if status != "match":
            print(cell["reproduce"], cell["retried"] or cell["message"] or cell["diff"], sep="\n", flush=True)
    return all(cell["status"] == "match" and not cell["retried"] for cell in cells)


def families(rounds: int = 20) -> bool:
    sound: bool = True
    counts: dict[int, collections.Counter[str]] = {jobs: collections.Counter() for jobs in (CORES, 2 * CORES)}
    for number in range(rounds):
        jobs = (2 * CORES, CORES)[number % 2]
        flags = ["--profile=nightly", "--probe=cgroup-*", f"--jobs={jobs}", "{6.1,6.12,7.3}/*/root"]
        sound &= tally(flags, counts[jobs])
        print(f"round {number + 1}, {jobs} guests at a time on {CORES} cores: {dict(counts[jobs])} so far", flush=True)
    return sound


def verdicts(wanted: int = 300, cells: tuple[str, ...] = ("--profile=back-ends",)) -> bool:
    sound: bool = True
    for jobs in (CORES, 2 * CORES):
        counts: collections.Counter[str] = collections.Counter()
        rounds: int = 0
        while counts.total() < wanted / 2:
            cpus: int = 1 + rounds % 2
            rounds += 1
            flags: list[str] = [*cells, f"--jobs={jobs}", f"--cpus={cpus}"]
            sound &= tally(flags, counts)
        print(f"{jobs} guests at a time on {CORES} cores: {dict(counts)}", flush=True)
    return sound


def arm64() -> bool:
    return verdicts(50, ("--profile=nightly-arm64", "--probe=parity", "*/{partition,file,zram,zswap}/root/*"))


def leftovers(temporary: Path) -> set[str]:
    """Files in TMPDIR and in the cache, and processes that inherited this TMPDIR. Sockets are files."""
    home: Path = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    cache: Path = Path(os.environ.get("PEAKRIG_CACHE", home / "peakrig"))
    found: set[str] = {str(path) for folder in (temporary, cache) for path in folder.rglob("*")}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if f"TMPDIR={temporary}".encode() in (process / "environ").read_bytes():
                found.add(f"process {process.name}")
        except OSError:
            continue
    return found


def starts(count: int = 1000) -> bool:
    with tempfile.TemporaryDirectory() as name:
        # Every tenth guest has a share, whose socket is the only one that ever has a name.
        def start(number: int) -> None:
            share: list[str] = ["--share=images:/images"] if number % 10 == 0 else []
            command: list[str] = [*PEAKRIG, "exec", "--swap=none", *share, "--", "true"]
            subprocess.run(command, env={**os.environ, "TMPDIR": name}, stdin=subprocess.DEVNULL, check=True)

        start(0)
        start(1)
        before: set[str] = leftovers(Path(name))
        for number in range(count):
            start(number)
        left: set[str] = leftovers(Path(name)) - before
    print(f"{count} starts left behind: {sorted(left) or 'nothing'}")
    return not left


if __name__ == "__main__":
    os.chdir(Path(__file__).parent.parent)
    soaks: dict[str, Callable[[], bool]] = {"verdicts": verdicts, "families": families, "arm64": arm64, "starts": starts}
    if len(sys.argv) != 2 or sys.argv[1] not in soaks:
        sys.exit(__doc__)
    sys.exit(0 if soaks[sys.argv[1]]() else 1)
