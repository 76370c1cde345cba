#!/usr/bin/env python3
"""Measures how much of the kernel's cgroup code the built-in checks reach, or `explore` does.

Each test in an `if` can go two ways. This gives the share of those ways that is taken, by file and in
all, from a kernel with gcov's counters. The boot counts too. Left out are cgroup v1's own files, and
every `if` that belongs to a planted fault. The build needs gcc, make, flex, bison, bc, patch and libelf,
and the count needs that gcc's gcov, and the build's objects and source where they were.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
ROOT: Path = Path(__file__).resolve().parent.parent
FAMILIES: list[str] = sorted(folder.name for folder in (ROOT / "checks").glob("cgroup-*"))
SOURCE: str = "debian:7.3"
COUNTED: re.Pattern[str] = re.compile(
    r"(kernel/cgroup/(?!.*-v1|legacy_)|kernel/sched/psi|mm/(memcontrol|page_counter|hugetlb_cgroup)|block/blk-)[\w-]*\.c$"
)
PROGRAMS_IN_A_GUEST: int = 100
# Runs the probe with the given words, and copies the counters, which debugfs shows with a size of 0.
IN_GUEST: str = """
grep -q ' /scratch ' /proc/mounts && set -- "$@" --scratch=/scratch
peakrig-probe probe --throwaway "$@" >/dev/null
case $? in 0|1|3) ;; *) exit 1;; esac
mkdir /tmp/debug /tmp/counters && mount -t debugfs none /tmp/debug && cd /tmp/debug/gcov || exit
for file in $(find . -name '*.gcda'); do
    mkdir -p "/tmp/counters/${file%/*}" && cat "$file" >"/tmp/counters/$file" || exit
done
"""

# For each source file and line, whether each of gcov's branches there was taken.
Branches = dict[Path, dict[int, dict[int, bool]]]


class If(NamedTuple):
    line: int
    function: str
    condition: str
    ways: list[bool]


def peakrig(*words: str, statuses: tuple[int, ...] = (0,)) -> str:
    command = [*PEAKRIG, *words]
    ran = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False)
    if ran.returncode not in statuses:
        sys.exit(f"`peakrig {shlex.join(words[:3])} ...` ended with status {ran.returncode}")
    return ran.stdout.strip()


def measure(kernel: str, flags: list[str], probe_flags: list[str], branches: Branches) -> None:
    """Runs some checks in their guest, and adds what they took."""
    with tempfile.TemporaryDirectory() as folder:
        counters = Path(folder, "counters")
        guest = [f"--kernel={kernel}", *flags, f"--copy-out=/tmp/counters:{counters}"]
        peakrig("exec", *guest, "--", "sh", "-c", IN_GUEST, "sh", *probe_flags)
        for data in list(counters.rglob("*.gcda")):
            # The kernel names each file after its object on the machine that built it.
            data.with_suffix(".gcno").symlink_to(Path("/", data.relative_to(counters)).with_suffix(".gcno"))
            command = ["gcov", "--branch-probabilities", "--json-format", "--stdout", str(data)]
            ran = subprocess.run(command, capture_output=True, text=True, check=False)
            if ran.returncode != 0 or "mismatch" in ran.stderr:
                sys.exit(f"the objects of this kernel are gone, or were built again:\n{ran.stderr}")
            report = json.loads(ran.stdout)
            for file in report["files"]:
                lines = branches.setdefault(Path(report["current_working_directory"], file["file"]).resolve(), {})
                for line in file["lines"]:
                    taken = lines.setdefault(line["line_number"], defaultdict(bool))
                    for index, branch in enumerate(line["branches"]):
                        taken[index] |= branch["count"] > 0


def ifs_of(source: Path, branches: dict[int, dict[int, bool]]) -> Iterator[If]:
    """Those that were compiled. The kernel's style puts each at the start of a line, and indents its body by tabs."""
    lines = source.read_text(errors="replace").split("\n")
    function, planted = "", None
    for number, line in enumerate(lines, 1):
        if head := re.match(r"(?:\w.*?[ *])?(\w+)\(", line):
            function = head[1]
        if planted is not None and (not line or line.startswith(planted + "\t")):
            continue
        planted = None
        if not (start := re.match(r"(\t+)(?:\} )?(?:else )?if (\(.*)", line)):
            continue
        condition, last = start[2], number
        while condition.count("(") > condition.count(")") and last < len(lines):
            condition, last = f"{condition} {lines[last].strip()}", last + 1
        if condition.startswith("(peakrig_fault("):
            planted = start[1]
        ways = [taken for at in range(number, last + 1) for taken in branches.get(at, {}).values()]
        if ways and "peakrig" not in condition:
            yield If(number, function, condition.removesuffix(" {"), ways)


def show(branches: Branches, missed: bool) -> None:
    named = {found[0]: source for source in branches if (found := COUNTED.search(str(source)))}
    files = {name: list(ifs_of(source, branches[source])) for name, source in sorted(named.items())}
    for name, ifs in files.items() if missed else ():
        for it in ifs:
            if not all(it.ways):
                print(f"{name}:{it.line}: {it.function}: {sum(it.ways)} of {len(it.ways)}: if {it.condition}")
    files["all"] = [it for ifs in files.values() for it in ifs]
    for name, ifs in files.items():
        if ways := [way for it in ifs for way in it.ways]:
            print(f"{name:28} {sum(ways):5} of {len(ways):5} {sum(ways) / len(ways):5.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--kernel", type=Path, help="a kernel that was built with images/gcov.patch, in place of a build"
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--family", action="append", choices=FAMILIES, help="only this family (repeatable)")
    what.add_argument("--explore", metavar="TIME", help="measure the programs that `explore` keeps in this time")
    parser.add_argument("--seed", type=int, default=1, help="for --explore (default: 1)")
    parser.add_argument("--missed", action="store_true", help="also list each `if` with a way that was not taken")
    arguments = parser.parse_args()
    configs = [f"--config=images/config/{name}.config" for name in ("cgroups", "gcov")]
    build = ["kernels", "build", SOURCE, *configs, "--patch=images/gcov.patch"]
    kernel = str(arguments.kernel.resolve()) if arguments.kernel else peakrig(*build)
    branches: Branches = {}
    if arguments.explore:
        with tempfile.TemporaryDirectory() as folder:
            flags = [f"--time={arguments.explore}", f"--seed={arguments.seed}", "--jobs=1"]
            peakrig(
                "explore", kernel, *flags, f"--out={folder}/found", f"--keep-programs={folder}/kept", statuses=(0, 1)
            )
            programs = sorted(Path(folder, "kept").glob("*.checks"))
            for first in range(0, len(programs), PROGRAMS_IN_A_GUEST):
                some = programs[first : first + PROGRAMS_IN_A_GUEST]
                measure(kernel, [f"--checks={it}" for it in some], [f"--checks={it.name}" for it in some], branches)
    else:
        for family in arguments.family or FAMILIES:
            measure(kernel, [f"--probe={family}"], [f"--probe={family}"], branches)
    if not branches:
        sys.exit("nothing was counted: no check ran, or the kernel lacks images/gcov.patch")
    show(branches, arguments.missed)


if __name__ == "__main__":
    main()
