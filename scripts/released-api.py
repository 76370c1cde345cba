#!/usr/bin/env python3
"""Checks that a program written against a released commit still compiles.

Compares rustdoc's lists of public items, the hidden ones too, and type-checks the release's own tests/
and examples/ against the last commit. Both are checked out under target/released.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ROOT: Path = Path(__file__).resolve().parent.parent
WORK: Path = ROOT / "target" / "released"
CRATES: list[str] = ["peakrig", "peakrig-probe", "peakrig-report", "peakrig-wire"]


def check_out(commit: str, tree: Path, *paths: str) -> None:
    tree.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "archive", commit, *paths], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-xmC", tree], input=archive, check=True)


def cargo(tree: Path, *arguments: str) -> None:
    # rustdoc's JSON is unstable, and this is the one way to have it from a stable toolchain.
    flags = "-Zunstable-options --output-format=json --document-hidden-items"
    variables = {"CARGO_TARGET_DIR": str(WORK / "target"), "RUSTC_BOOTSTRAP": ",".join(CRATES).replace("-", "_")}
    subprocess.run(["cargo", "-q", *arguments], cwd=tree, env={**os.environ, **variables, "RUSTDOCFLAGS": flags}, check=True)


def shape(value: Any) -> Any:
    """A type, with each path cut down to its last name, so that moving a type changes nothing."""
    if isinstance(value, list):
        return [shape(item) for item in value]
    if isinstance(value, dict):
        return {key: item.split("::")[-1] if key == "path" else shape(item) for key, item in value.items() if key != "id"}
    return value


def walk(index: Json, number: int, path: str) -> Iterator[tuple[str, str]]:
    """Each public thing at or below an item, with what a program may rely on."""
    if (item := index.get(str(number))) is None:
        return
    ((kind, inner),) = item["inner"].items()
    below: list[int] = []
    if kind == "module":
        for child in (index[str(child)] for child in inner["items"]):
            use = child["inner"].get("use")
            yield from walk(index, use["id"] if use else child["id"], f"{path}::{(use or child)['name']}")
    elif kind == "struct" and "plain" in inner["kind"]:
        below = inner["kind"]["plain"]["fields"]
    elif kind == "struct" and "tuple" in inner["kind"]:
        below = [field for field in inner["kind"]["tuple"] if field is not None]
    elif kind == "enum":
        below = inner["variants"]
    elif kind == "trait":
        below = inner["items"]
    elif kind == "variant" and isinstance(inner["kind"], dict):
        below = inner["kind"].get("tuple") or inner["kind"]["struct"]["fields"]
    # Where every field or variant is public, one more would break a literal or a match.
    closed = kind in ("enum", "variant") or (kind == "struct" and '"has_stripped_fields": false' in json.dumps(inner))
    if kind == "function":
        detail = shape([[given for _, given in inner["sig"]["inputs"]], inner["sig"]["output"]])
    else:
        detail = shape(inner) if kind == "struct_field" else len(below) if closed else None
    yield f"{kind} {path}", json.dumps(detail)
    for block in (index[str(block)]["inner"]["impl"] for block in (inner["impls"] if kind in ("struct", "enum") else [])):
        if block["trait"] is None:
            below = below + block["items"]
        elif not block["blanket_impl"] and not block["is_negative"]:
            yield f"impl {block['trait']['path'].split('::')[-1]} for {path}", ""
    for member in below:
        yield from walk(index, member, f"{path}::{index[str(member)]['name']}")


def public_items(tree: Path) -> dict[str, str]:
    cargo(tree, "doc", "--no-deps", "--lib", *(f"--package={crate}" for crate in CRATES))
    items: dict[str, str] = {}
    for name in (crate.replace("-", "_") for crate in CRATES):
        docs = json.loads((WORK / "target" / "doc" / f"{name}.json").read_text())
        items.update(walk(docs["index"], docs["root"], name))
    return items


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", nargs="?", default="bf6d018")
    release: str = parser.parse_args().release
    tree = WORK / "tree"
    lists: list[dict[str, str]] = []
    for commit in (release, "HEAD"):
        shutil.rmtree(tree, ignore_errors=True)
        check_out(commit, tree)
        lists.append(public_items(tree))
    old, new = lists
    gone = sorted(old.keys() - new.keys())
    changed = sorted(name for name in old.keys() & new.keys() if old[name] != new[name])
    # `Rig` dereferences to `Supply`, so a caller that passes a rig is not affected.
    narrowed = [name for name in changed if old[name].replace('"Rig"', '"Supply"') == new[name]]
    changed = [name for name in changed if name not in narrowed]
    for name in gone:
        print(f"gone: {name}")
    for name in changed:
        print(f"changed: {name}\n  from {old[name]}\n  to   {new[name]}")
    print(f"Of {len(old)} released items, {len(gone)} are gone, {len(changed)} changed, and {len(narrowed)} take less than a Rig.")
    print(f"{len(new.keys() - old.keys())} are new.", flush=True)

    shutil.rmtree(tree / "tests")
    check_out(release, tree, "tests")
    cargo(tree, "check", "--package=peakrig-tests", "--test=rig", "--test=cells")
    shutil.rmtree(tree / "examples")
    check_out(release, tree, "examples")
    cargo(tree / "examples" / "phase-peaks", "check", "--all-targets")
    print("The release's tests and examples compile.")
    return 1 if gone or changed else 0


if __name__ == "__main__":
    sys.exit(main())
