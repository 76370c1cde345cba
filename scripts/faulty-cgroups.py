#!/usr/bin/env python3
"""Shows that the cgroup families notice a broken kernel.

It builds one kernel with every fault of images/faults/cgroup/. With no fault switched on, that kernel
must fail no check but those that the pinned kernel of the same source fails. With one switched on, it
must fail the check that the fault names. The build needs gcc, make, flex, bison, bc, patch and libelf.

The kernel also has the faults of images/faults/sequences/, which need several steps in order and are
there for `explore` to find. Each must fail its own check in that folder, and no other one there.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
ROOT: Path = Path(__file__).resolve().parent.parent
PATCHES: list[Path] = sorted((ROOT / "images/faults/cgroup").glob("*.patch"))
SEQUENCES: Path = ROOT / "images/faults/sequences"
FAMILIES: list[str] = sorted(folder.name for folder in (ROOT / "checks").glob("cgroup-*"))
SOURCE: str = "debian:7.3"
LEAST_FAULTS: int = 5


class Fault(NamedTuple):
    name: str
    family: str
    check: str


class Report(NamedTuple):
    verdict: str
    # Each check's outcome, or "null".
    outcomes: dict[str, str]


def declared_faults() -> list[Fault]:
    faults: list[Fault] = []
    for patch in PATCHES:
        text = patch.read_text()
        switches = set(re.findall(r'peakrig_fault\("([a-z0-9._-]+)"\)', text))
        for line in re.findall(r"^Fault:.*", text, re.MULTILINE):
            match line.split():
                case [_, name, family, check] if family in FAMILIES:
                    if any(fault.name == name for fault in faults):
                        sys.exit(f"{patch.name}: the fault {name} is declared twice")
                    faults.append(Fault(name, family, check))
                case _:
                    sys.exit(f"{patch.name}: `{line}` is not `Fault: NAME FAMILY CHECK` with a known family")
        if undeclared := switches - {fault.name for fault in faults}:
            sys.exit(f"{patch.name}: no `Fault:` line for {', '.join(sorted(undeclared))}")
    return faults


def build() -> str:
    patches = [*PATCHES, *sorted(SEQUENCES.glob("*.patch"))]
    flags = ["--config=images/config/cgroups.config", *(f"--patch={patch}" for patch in patches)]
    command = [*PEAKRIG, "kernels", "build", SOURCE, *flags]
    built = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if built.returncode != 0:
        sys.exit("the faulty kernel could not be built")
    return built.stdout.strip()


def probe(kernel: str, family: str, *flags: str) -> Report | None:
    """None if the rig gave no report, as after a kernel's warning. The rig has then said why."""
    command = [*PEAKRIG, "probe", f"--kernel={kernel}", f"--probe={family}", "--json", *flags]
    ran = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    try:
        report = json.loads(ran.stdout)
        return Report(report["verdict"], {check["id"]: check["outcome"] or "null" for check in report["checks"]})
    except (json.JSONDecodeError, KeyError):
        print(f"{shlex.join(command)} gave no report:\n{ran.stderr}", file=sys.stderr)
        return None


def mistakes_in(family: str, kernel: str, faults: list[Fault]) -> list[str]:
    pinned, clean = probe(SOURCE, family), probe(kernel, family)
    if pinned is None or clean is None:
        return ["no report without a fault"]
    mistakes = [
        f"{check} fails with no fault, and is {pinned.outcomes[check]} on {SOURCE}"
        for check, outcome in clean.outcomes.items()
        if outcome == "fail" and pinned.outcomes[check] != "fail"
    ]
    if clean.verdict not in ("pass", "fail"):
        mistakes.append(f"the verdict with no fault is {clean.verdict}")
    if len(faults) < LEAST_FAULTS:
        mistakes.append(f"it has {len(faults)} faults, and needs {LEAST_FAULTS}")
    for fault in faults:
        if (without := clean.outcomes.get(fault.check, "unknown")) != "pass":
            mistakes.append(f"{fault.name} names {fault.check}, which is {without} with no fault")
            continue
        faulty = probe(kernel, family, "--cold", f"--append=peakrig.fault={fault.name}", f"--check={fault.check}")
        outcome = faulty.outcomes[fault.check] if faulty else "no report"
        print(f"{family:16} {fault.name:34} {fault.check}: {outcome}", flush=True)
        if outcome != "fail":
            mistakes.append(f"{fault.name} does not fail {fault.check}: {outcome}")
    return mistakes


def mistakes_in_sequences(kernel: str) -> list[str]:
    """All in one guest, since a write switches a fault on."""
    text = "".join(patch.read_text() for patch in SEQUENCES.glob("*.patch"))
    names = ["none", *sorted(re.findall(r"^Fault: (\S+)$", text, re.MULTILINE))]
    files = sorted(SEQUENCES.glob("*.checks"))
    own = shlex.join(f"--checks={file.name}" for file in files)
    script = f"""for name; do
        echo $name >/sys/module/peakrig/parameters/fault
        peakrig-probe probe {own} --throwaway --scratch=/scratch --json
    done; true"""
    guest = [f"--kernel={kernel}", *(f"--checks={file}" for file in files)]
    command = [*PEAKRIG, "exec", *guest, "--", "sh", "-c", script, "sh", *names]
    ran = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False)
    if ran.returncode != 0 or len(ran.stdout.splitlines()) != len(names):
        return ["not every run gave a report, or the kernel warned"]
    mistakes: list[str] = []
    for name, line in zip(names, ran.stdout.splitlines(), strict=True):
        others = {it["id"]: it["outcome"] for it in json.loads(line)["checks"] if it["outcome"] != "pass"}
        print(f"{'sequences':16} {name:34} {others or 'all pass'}", flush=True)
        if others != ({} if name == "none" else {name: "fail"}):
            mistakes.append(f"with the fault {name}, these do not pass: {others}")
    return mistakes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kernel", type=Path, help="a kernel that was built with these patches, in place of a build")
    parser.add_argument(
        "--family", action="append", choices=[*FAMILIES, "sequences"], help="only this family (repeatable)"
    )
    arguments = parser.parse_args()
    families: list[str] = arguments.family or [*FAMILIES, "sequences"]
    faults = [fault for fault in declared_faults() if fault.family in families]
    kernel = str(arguments.kernel.resolve()) if arguments.kernel else build()
    mistakes = [
        f"{family}: {mistake}"
        for family in families
        for mistake in (
            mistakes_in_sequences(kernel)
            if family == "sequences"
            else mistakes_in(family, kernel, [fault for fault in faults if fault.family == family])
        )
    ]
    print(*mistakes, f"{len(mistakes)} mistakes", sep="\n")
    return 1 if mistakes else 0


if __name__ == "__main__":
    sys.exit(main())
