#!/usr/bin/env python3
"""Looks for flaky cells, and for anything that a guest's start leaves behind.

soak.py verdicts   at least 300 runs of the `back-ends` profile; half with twice the guests as cores
soak.py starts     1,000 starts in a row
"""

import collections
import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
CORES: int = len(os.sched_getaffinity(0))


def verdicts(wanted: int = 300) -> bool:
    sound: bool = True
    for jobs in (CORES, 2 * CORES):
        counts: collections.Counter[str] = collections.Counter()
        rounds: int = 0
        while counts.total() < wanted / 2:
            cpus: int = 1 + rounds % 2
            rounds += 1
            flags: list[str] = ["--profile=back-ends", f"--jobs={jobs}", f"--cpus={cpus}", "--json"]
            output: bytes = subprocess.run([*PEAKRIG, "run", *flags], capture_output=True, check=False).stdout
            for cell in json.loads(output)["cells"]:
                status: str = "retried" if cell["retried"] else cell["status"]
                counts[status] += 1
                if status != "match":
                    sound = False
                    print(cell["reproduce"], cell["retried"] or cell["message"] or cell["diff"], sep="\n", flush=True)
        print(f"{jobs} guests at a time on {CORES} cores: {dict(counts)}", flush=True)
    return sound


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
    if sys.argv[1:] not in (["verdicts"], ["starts"]):
        sys.exit(__doc__)
    sys.exit(0 if (verdicts() if sys.argv[1] == "verdicts" else starts()) else 1)
