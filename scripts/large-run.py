#!/usr/bin/env python3
"""Runs the nightly `parity` cells under ten names for each kernel, and weighs the rig's memory and its outputs.

Every guest is real, and is compared with the snapshot of its kernel. The cache starts empty, since unpacking kernels
takes memory too. The run is then drawn again with `report`.
"""

import argparse
import json
import os
import shutil
from pathlib import Path

import yaml
from bench import PEAKRIG, ROOT, output, timed_run

WORK: Path = ROOT / "target" / "large-run"


def write_project(copies: int) -> int:
    """Gives the number of cells."""
    own = yaml.safe_load((ROOT / "matrix.yaml").read_text())
    ids = [line.split()[0].split("/") for line in output(PEAKRIG, "list", "--profile=nightly", "--probe=parity").splitlines()]
    kernels = {f"{kernel}-{copy}": kernel for copy in range(copies) for kernel, *_ in ids}
    axes = ["kernel", "swap", "delegation", "reclaim"]
    cells = [dict(zip(axes, [f"{kernel}-{copy}", *rest], strict=True)) for copy in range(copies) for kernel, *rest in ids]
    profile = {**cells[0], "probes": "parity", "include": cells[1:]}
    matrix = {
        "kernels": {name: own["kernels"][kernel] for name, kernel in kernels.items()},
        "profiles": {"default": profile},
        "expect": [{**it, "cells": it["cells"].replace("/", "-*/", 1)} for it in own["expect"]],
    }
    (WORK / "snapshots").mkdir(parents=True)
    (WORK / "matrix.yaml").write_text(json.dumps(matrix, indent=1))
    for name, kernel in kernels.items():
        for snapshot in ROOT.glob(f"snapshots/parity@{kernel}@*.snap"):
            shutil.copy(snapshot, WORK / "snapshots" / snapshot.name.replace(f"@{kernel}@", f"@{name}@"))
    return len(cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=10)
    options = parser.parse_args()
    if "PEAKRIG" not in os.environ:
        output("cargo", "build", "--bin", "peakrig")
    shutil.rmtree(WORK, ignore_errors=True)
    os.environ["PEAKRIG_CACHE"] = str(WORK / "cache")
    cells, out = write_project(options.copies), WORK / "out"
    for command in (["run", f"--matrix={WORK / 'matrix.yaml'}", f"--out={out}"], ["report", str(out)]):
        seconds, megabytes = timed_run([PEAKRIG, *command])
        print(f"{command[0]}, {cells} cells: {seconds:.0f} s, at most {megabytes} MB", flush=True)
    for name in ("index.html", "run.json"):
        print(f"{name}: {(out / name).stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
