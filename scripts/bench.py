#!/usr/bin/env python3
"""Times peakrig, virtme-ng and vmtest in turn, on the same kernel, QEMU, accelerator, CPU and memory.

The peers are installed into target/bench from their registries. They use the host's root, and need
these Debian packages there: udev, kmod, busybox-static, qemu-guest-agent and ipxe-qemu. The small
kernel needs what `peakrig kernels build` needs.
"""

import argparse
import fnmatch
import json
import os
import re
import shlex
import statistics
import subprocess
import time
from dataclasses import dataclass, field
from pathlib import Path

ROOT: Path = Path(__file__).resolve().parent.parent
WORK: Path = ROOT / "target" / "bench"
PEAKRIG: str = os.environ.get("PEAKRIG", str(ROOT / "target" / "debug" / "peakrig"))
CACHE: Path = Path(
    os.environ.get("PEAKRIG_CACHE", Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "peakrig")
)
TIMINGS: Path = WORK / "timings.json"

# vmtest uses KVM whenever /dev/kvm exists.
WITHOUT_KVM: str = (
    'mkdir -p dev && mount --rbind /dev dev && mount -t tmpfs none /dev && '
    'for node in dev/*; do [ "$node" = dev/kvm ] || ln -s "$PWD/$node" /dev; done && exec "$@"'
)


@dataclass
class Case:
    name: str
    command: list[str]
    answer: str
    is_peer: bool = False
    folder: Path = WORK
    seconds: list[float] = field(default_factory=list)
    stages: dict[str, list[float]] = field(default_factory=dict)

    def run(self) -> None:
        """A run is counted only if it prints a line that matches `answer`, in which `*` stands for any text."""
        TIMINGS.unlink(missing_ok=True)
        start: float = time.monotonic()
        done: subprocess.CompletedProcess[str] = subprocess.run(
            self.command, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
        )
        elapsed: float = time.monotonic() - start
        if not fnmatch.filter(map(str.strip, done.stdout.splitlines()), self.answer):
            print(f"{self.name} gave no answer:\n{(done.stdout + done.stderr)[-800:]}")
            return
        self.seconds.append(elapsed)
        for timing in json.loads(TIMINGS.read_text()) if TIMINGS.exists() else []:
            self.stages.setdefault(timing["stage"], []).append(timing["seconds"])


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def install_peers(with_vmtest: bool) -> None:
    if not (WORK / "venv/bin/vng").exists():
        output("python3", "-m", "venv", WORK / "venv")
        output(WORK / "venv/bin/pip", "install", "virtme-ng")
    (WORK / "bin").mkdir(exist_ok=True)
    if with_vmtest and not (WORK / "bin/vmtest").exists():
        output("cargo", "install", "--root", WORK, "vmtest")
    tree: Path = max(CACHE.glob("packages/*/usr/bin/qemu-system-x86_64"), key=lambda path: path.stat().st_ctime).parents[1]
    libraries: Path = tree / "lib/x86_64-linux-gnu"
    words: list[str | Path] = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, tree / "bin/qemu-system-x86_64"]
    words += ["-L", tree / "share/qemu", "-L", tree / "share/seabios", "-L", "/usr/lib/ipxe/qemu"]
    wrapper: Path = WORK / "bin/qemu-system-x86_64"
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, words))} "$@"\n')
    wrapper.chmod(0o755)
    os.environ["PATH"] = f"{WORK}/bin:{WORK}/venv/bin:{os.environ['PATH']}"


def download(pool_path: str, sha256: str, to: Path) -> None:
    """Gets a pinned package from apt's mirrors. The rig's cache keeps it only unpacked."""
    for mirror in sorted(set(output("apt-get", "indextargets", "--format=$(REPO_URI)").split())):
        command = ["/usr/lib/apt/apt-helper", "download-file", mirror + pool_path, str(to), f"SHA256:{sha256}"]
        if subprocess.run(command, capture_output=True, check=False).returncode == 0:
            return
    raise SystemExit(f"none of apt's mirrors has {pool_path}")


def generic_kernel() -> tuple[str, Path]:
    """Unpacks the pinned package as virtme-ng wants it. Gives the release and the image."""
    fetched: dict[str, str] = json.loads(output(PEAKRIG, "kernels", "fetch", "--json", "6.12-generic"))[0]
    release: str = fetched["release"]
    tree: Path = WORK / release
    if not tree.exists():
        pin: str = (ROOT / "images/kernels.yaml").read_text().split("debian:6.12-generic:")[1]
        download(re.findall(r"path: (\S+)", pin)[0], re.findall(r"sha256: '?(\w+)", pin)[0], WORK / "kernel.deb")
        output("dpkg-deb", "-x", WORK / "kernel.deb", tree)
        (tree / "lib").symlink_to("usr/lib")
        output("/sbin/depmod", "-b", tree, release)
    return release, tree / f"boot/vmlinuz-{release}"


def cases(kernel: str, image: Path, release: str, has_9p: bool, beside: str | None) -> list[Case]:
    guest: list[str] = ["--kernel", kernel, "--accel=tcg", "--cpus=1", "--memory=512M"]

    def uname(name: str, *flags: str) -> Case:
        return Case(name, [PEAKRIG, "exec", *guest, "--swap=none", f"--timings={TIMINGS}", *flags, "--", "uname", "-r"], release)

    vng: str = shlex.join(["vng", "--run", str(image), "--disable-kvm", "--force-9p", "--cpus=1", "--memory=512M", "--", "uname -r"])
    found: list[Case] = [
        uname("peakrig exec"),
        uname("peakrig exec --cold", "--cold"),
        uname("peakrig exec --host-root", "--host-root"),
        uname("peakrig exec --host-root --cold", "--host-root", "--cold"),
        Case("peakrig probe (twelve checks)", [PEAKRIG, "probe", *guest], "verdict: pass (deviation: peer-reset)"),
    ]
    if beside:
        # Outside the checkout it uses the matrix that it was built with. An older build may not read today's.
        found += [Case(f"{it.name}, the other build", [beside, *it.command[1:]], it.answer, folder=Path("/")) for it in found]
    if not has_9p:
        families = [PEAKRIG, "run", "--profile=nightly", "--accel=tcg", "--probe=cgroup-*", f"{kernel}/*/root"]
        found.append(Case("peakrig run (all cgroup families)", families, "14 results: 14 match"))
        for name, machine in [("7.3", "x86_64"), ("7.3-arm64", "aarch64")]:
            command = [PEAKRIG, "exec", "--kernel", name, *guest[2:], "--swap=none", f"--timings={TIMINGS}", "--", "uname", "-m"]
            found.append(Case(f"peakrig exec, Debian's {name}", command, machine))
        bisect = [PEAKRIG, "bisect", "--old=6.1", "--new=7.3", "--accel=tcg", "--check=reset-literal", "--restart"]
        found.append(Case("peakrig bisect, 6.1 to 7.3", bisect, "first new: 6.12.*"))
    found.append(Case("virtme-ng", ["script", "-qec", vng, "/dev/null"], release, is_peer=True))
    if has_9p:
        target: str = f'[[target]]\nname = "uname"\nkernel = {json.dumps(str(image))}\ncommand = "uname -r"\n'
        (WORK / "vmtest.toml").write_text(target + '[target.vm]\nnum_cpus = 1\nmemory = "512M"\n')
        found.append(Case("vmtest", ["unshare", "-rm", "sh", "-c", WITHOUT_KVM, "sh", "vmtest"], release, is_peer=True))
    return found


def compare(title: str, group: list[Case], rounds: int) -> float:
    """Prints a table, and gives the faster peer's median."""
    for case in group:
        case.run()
        case.seconds, case.stages = [], {}
    for _ in range(rounds):
        for case in group:
            case.run()
    peer: float = min(statistics.median(case.seconds) for case in group if case.is_peer and case.seconds)
    print(f"\n{title}\n\n| | median | runs | the faster peer takes | by stage |\n|---|---|---|---|---|")
    for case in group:
        if not case.seconds:
            print(f"| {case.name} | no answer | 0 | | |")
            continue
        median: float = statistics.median(case.seconds)
        stages: str = ", ".join(f"{name} {statistics.median(times):.2f}" for name, times in case.stages.items())
        print(f"| {case.name} | {median:.2f} s | {len(case.seconds)} | {peer / median:.1f} × | {stages} |", flush=True)
    return peer


def timed_run(command: list[str]) -> tuple[float, int]:
    """Gives the seconds, and the most MB that the process itself, without its guests, had resident."""
    start: float = time.monotonic()
    most: int = 0
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            found: list[str] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            most = max([most, *(int(kib) * 1024 // 10**6 for kib in found)])
            time.sleep(0.05)
    if process.returncode != 0:
        raise SystemExit(f"{shlex.join(command)} exited with {process.returncode}, and held at most {most} MB")
    return time.monotonic() - start, most


def nightly(peer: float) -> None:
    command: list[str] = [PEAKRIG, "run", "--profile=nightly", "--accel=tcg", "--probe=parity"]
    cells: int = len(output(PEAKRIG, "list", "--profile=nightly", "--probe=parity").splitlines())
    # One cheap cell for each saved state, so that the timed run finds them all.
    output(*command, "*/none/root/*", "*/unaccounted/*", "*/disabled/*", "*/systemd-user/*")
    seconds, megabytes = timed_run([*command, "--probe=surface", f"--out={WORK / 'nightly'}"])
    each: float = seconds / cells
    print(f"\nnightly: {cells} cells in {seconds:.0f} s, {each:.2f} s each; virtme-ng's uname takes {peer / each:.1f} × that")
    print(f"the rig's own process: at most {megabytes} MB", flush=True)


def scaling() -> None:
    """Runs the same two cells under 3 names and under 30."""
    seconds: list[float] = []
    for count in (3, 30):
        names: list[str] = [f"k{number}" for number in range(count)]
        profile: dict[str, object] = {"kernel": names, "swap": ["none", "partition"], "probes": "parity"}
        matrix: Path = WORK / "scaling" / "matrix.yaml"
        matrix.parent.mkdir(exist_ok=True)
        matrix.write_text(json.dumps({"kernels": dict.fromkeys(names, "debian:6.12"), "profiles": {"default": profile}}))
        seconds.append(timed_run([PEAKRIG, "run", "--bless", "--accel=tcg", f"--matrix={matrix}"])[0])
    print(f"6 cells take {seconds[0]:.1f} s, and 60 take {seconds[1]:.1f} s: {seconds[1] / seconds[0]:.1f} × as long")


def main() -> None:
    parser: argparse.ArgumentParser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--nightly", action="store_true", help="also time the nightly profile, and how runs scale")
    parser.add_argument("--generic-only", action="store_true", help="leave out the small kernel, which has to be built")
    parser.add_argument("--beside", metavar="PEAKRIG", type=os.path.abspath, help="also time this other build, such as the last release")
    options: argparse.Namespace = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    if "PEAKRIG" not in os.environ:
        output("cargo", "build", "--bin", "peakrig")
    release, image = generic_kernel()
    install_peers(with_vmtest=not options.generic_only)
    peer: float = compare(f"Debian's {release}", cases("6.12-generic", image, release, False, options.beside), options.rounds)
    if not options.generic_only:
        small: dict[str, str] = json.loads(output(PEAKRIG, "kernels", "build", "--json", "debian:7.3"))
        group = cases(small["path"], Path(small["path"]) / "bzImage", small["release"], True, options.beside)
        compare(f"A small {small['release']}", group, options.rounds)
    if options.nightly:
        nightly(peer)
        scaling()


if __name__ == "__main__":
    main()
