#!/usr/bin/env python3
"""Provokes real faults in a debug kernel, and checks that each is seen, told apart and never blessed.

real-faults.py          builds the kernel first; needs gcc, make, flex, bison, bc, patch and libelf
real-faults.py KERNEL   takes a kernel that this script built before
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))

# LKDTM has no lock inversion. This one takes two locks in both orders, in one task, so it cannot hang.
INVERSION: str = """\
--- a/drivers/misc/lkdtm/bugs.c
+++ b/drivers/misc/lkdtm/bugs.c
@@ -369,2 +369,15 @@
\x20
+static void lkdtm_LOCK_INVERSION(void)
+{
+\tstatic DEFINE_MUTEX(first);
+\tstatic DEFINE_MUTEX(second);
+
+\tmutex_lock(&first);
+\tmutex_lock(&second);
+\tmutex_unlock(&first);
+\tmutex_lock(&first);
+\tmutex_unlock(&first);
+\tmutex_unlock(&second);
+}
+
 static void lkdtm_SPINLOCKUP(void)
@@ -862,2 +875,3 @@
 \tCRASHTYPE(SMP_CALL_LOCKUP),
+\tCRASHTYPE(LOCK_INVERSION),
 \tCRASHTYPE(SPINLOCKUP),
"""

DIRECT: str = "/sys/kernel/debug/provoke-crash/DIRECT"


def provoke(crash: str) -> str:
    return f"mount -t debugfs none /sys/kernel/debug; echo {crash} >{DIRECT}"


def until_reported(sysctls: str, crash: str, words: str) -> str:
    """For a write that never returns. The probe ends when a detector has spoken, or else at its timeout."""
    # The task has the second CPU to itself, and lets go of the probe's streams.
    stuck = f"taskset 2 sh -c '{provoke(crash)}' </dev/null >/dev/null 2>&1 &"
    return f"sysctl -w {sysctls}; taskset -p 1 $$; {stuck} until dmesg | grep -q '{words}'; do sleep 1; done"


# Each probe is named for the kind of fault that it must give.
PROBES: dict[str, str] = {
    "warning": provoke("WARNING"),
    "hung-task": until_reported("kernel.hung_task_timeout_secs=2", "HUNG_TASK", "lkdtm_HUNG_TASK"),
    "soft-lockup": until_reported("kernel.watchdog_thresh=2 kernel.watchdog=1", "SOFTLOCKUP", "lkdtm_do_action"),
    "lock-inversion": provoke("LOCK_INVERSION"),
    "oops": provoke("EXCEPTION"),
    "panic": provoke("PANIC"),
}


def build(folder: Path) -> str:
    patch = folder / "inversion.patch"
    patch.write_text(INVERSION)
    flags = ["--config=images/config/debug.config", "--config=images/config/lkdtm.config", f"--patch={patch}"]
    kernel = subprocess.check_output([*PEAKRIG, "kernels", "build", "debian:7.3", *flags], text=True).strip()
    print(f"the kernel is {kernel}", flush=True)
    return kernel


def signatures(matrix: Path, flags: list[str]) -> dict[str, str]:
    """For each probe its fault's signature, or else its status."""
    command = [*PEAKRIG, "run", f"--matrix={matrix}", "--bless", "--json", "--cpus=2", "--jobs=1", *flags]
    run = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if not run.stdout:
        sys.exit(f"{shlex.join(command)} exited {run.returncode} with no report")
    return {
        cell["probe"]: cell["message"].splitlines()[0] if cell["status"] == "kernel-fault" else f"({cell['status']})"
        for cell in json.loads(run.stdout)["cells"]
    }


def complaints(folder: Path, kernel: str) -> list[str]:
    matrix = folder / "matrix.yaml"
    contents = {
        "version": 1,
        "kernels": {"debug": kernel},
        "profiles": {"default": {"kernel": "debug", "swap": "none", "probes": list(PROBES)}},
        "probes": {kind: {"command": command, "timeout": "2m"} for kind, command in PROBES.items()},
    }
    matrix.write_text(json.dumps(contents))
    plain = signatures(matrix, [])
    quiet = signatures(matrix, ["--append=quiet"])
    wrong = [f"a snapshot was written: {path.name}" for path in folder.rglob("*.snap*")]
    for kind in PROBES:
        signature = plain.get(kind, "(not run)")
        print(f"{kind:<16}{signature}")
        # The kinds differ, so signatures that pass this differ too.
        if not signature.startswith(f"{kind} in "):
            wrong.append(f"{kind}: expected a kernel fault of this kind, with a place, and got {signature}")
        if quiet.get(kind) != signature:
            wrong.append(f"{kind}: with `quiet` it is {quiet.get(kind)}")
    return wrong


def main(arguments: list[str]) -> int:
    if len(arguments) > 1 or not all(Path(argument).exists() for argument in arguments):
        print(__doc__, file=sys.stderr)
        return 2
    given = [str(Path(argument).resolve()) for argument in arguments]
    os.chdir(Path(__file__).parent.parent)
    with tempfile.TemporaryDirectory() as name:
        wrong = complaints(Path(name), given[0] if given else build(Path(name)))
    print("\n".join(wrong) or "each fault has a signature of its own, with `quiet` too, and none was blessed")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
