#!/usr/bin/env python3
"""The longer proofs for arm64, on an x86-64 host.

arm64.py pages          the peak checks with pages of 4, 16 and 64 KiB, and a faulty kernel with 64 KiB; it builds two kernels
arm64.py host TARBALL   the rig from `dist --arch arm64` starts guests of its own inside an arm64 guest
"""

import http.server
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import urllib.request
from pathlib import Path

ROOT: Path = Path(__file__).resolve().parent.parent
PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
FAULT: str = "images/faults/global-reset.patch"


def output(*words: str | Path) -> str:
    return subprocess.run([*PEAKRIG, *words], cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False).stdout


def check(what: str, found: object, expected: object) -> bool:
    print(f"{'ok    ' if found == expected else 'FAILED'} {what}: {found}", flush=True)
    return found == expected


def pages() -> bool:
    def probe(kernel: str) -> list[object]:
        report = json.loads(output("probe", "--json", "--kernel", kernel))
        return [report["verdict"], report["deviations"], report["environment"]["page_size"] >> 10]

    def build(*flags: str) -> str:
        command = [*PEAKRIG, "kernels", "build", "debian:7.3-arm64", "--config=64k-pages", *flags]
        return subprocess.check_output(command, cwd=ROOT, text=True).strip()

    kernels = {f"debian:{series}-arm64{ending}": size for series in ("6.12", "7.3") for ending, size in (("", 4), ("-16k", 16))}
    kernels[build()] = 64
    sound = [check(kernel, probe(kernel), ["pass", ["peer-reset"], size]) for kernel, size in kernels.items()]
    return all([*sound, check(FAULT, probe(build("--patch", FAULT))[::2], ["fail", 64])])


class Mirror(http.server.BaseHTTPRequestHandler):
    """Hands the pinned packages on from PEAKRIG_MIRROR or apt's mirror, so that the guest talks only to loopback."""

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian"]
        mirror = os.environ.get("PEAKRIG_MIRROR") or min(subprocess.check_output(command, text=True).split(), key=len)
        if not re.fullmatch(r"/pool/[\w/.+~%-]+\.deb", self.path):
            return self.send_error(404)
        with urllib.request.urlopen(mirror.rstrip("/") + self.path) as response:
            self.send_response(200)
            self.end_headers()
            shutil.copyfileobj(response, self.wfile)


def host(tarball: str) -> bool:
    kernels = [Path(row["image"]).parent for row in json.loads(output("kernels", "fetch", "--json", "7.3-arm64", "6.1"))]
    with tempfile.TemporaryDirectory() as folder, http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        with tarfile.open(tarball) as archive:
            archive.extractall(folder, filter="data")
        shares = [f"{next(Path(folder).iterdir())}:/rig", f"{kernels[0]}:/arm64", f"{kernels[1]}:/x86-64"]
        outer = ["exec", "--kernel=7.3-arm64", "--swap=none", "--nested", "--host-loopback", "--memory=6G"]
        outer += [f"--share={share}" for share in shares]
        outer += [f"--env=PEAKRIG_MIRROR=http://10.0.2.2:{mirror.server_port}", "--env=PEAKRIG_SNAPSHOT_ARCHIVE=none"]
        inner = "/rig/bin/peakrig exec --swap none --boot-timeout 60m --kernel"
        script = f"{inner} /arm64 --accel kvm -- uname -m; {inner} /x86-64 --cold -- uname -m"
        return check("a restored guest under KVM, and an emulated one", output(*outer, "--", "sh", "-c", script).split(), ["aarch64", "x86_64"])


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["pages"]:
            sys.exit(not pages())
        case ["host", path]:
            sys.exit(not host(path))
    sys.exit(__doc__)
