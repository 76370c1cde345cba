#!/usr/bin/env python3
"""Shows that a kernel which is configured and packed as RHEL's is can be pinned, probed and bisected.

It builds Linux 6.12 with scripts/el.config, and makes three releases of it; the third has no pids controller. rpmbuild
splits each as RHEL's kernel.spec does, rpmsign signs the packages, and createrepo_c lists them on loopback, where they
stand in for Alma's. It also damages packages, and measures the memory that a primary list of 500 MB takes.
Beside what a kernel's build needs, it needs rpm, createrepo-c, gpg, zstd and GNU time.
"""

import argparse
import functools
import gzip
import hashlib
import http.server
import json
import lzma
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
ROOT: Path = Path(__file__).resolve().parent.parent
FAMILIES: list[str] = sorted(folder.name for folder in (ROOT / "checks").glob("cgroup-*"))
# Each build's number and its payload's compression.
BUILDS: list[tuple[int, str]] = [(101, "w1.xzdio"), (102, "w3.gzdio"), (103, "w3.zstdio")]
LIST_BYTES: int = 500_000_000
MOST_MEMORY: int = 100_000_000

SPEC: str = """
%define uname %{version}-%{release}.x86_64
%define __os_install_post %{nil}
%define _build_id_links none
Name: kernel
Version: %{kernel_version}
Release: %{build_number}.el10
Summary: The Linux kernel
License: GPL-2.0-only
AutoReqProv: no
Requires: kernel-core-uname-r = %{uname}, kernel-modules-core-uname-r = %{uname}, kernel-modules-uname-r = %{uname}
%description
%files

%package core
Summary: The image
AutoReqProv: no
Provides: kernel-uname-r = %{uname}, kernel-core-uname-r = %{uname}
Requires: kernel-modules-core-uname-r = %{uname}
%description core
%files core
/lib/modules/%{uname}/vmlinuz
/lib/modules/%{uname}/config
/lib/modules/%{uname}/modules.builtin*
%ghost /boot/vmlinuz-%{uname}

%package modules-core
Summary: The modules that a virtual machine needs
AutoReqProv: no
Provides: kernel-modules-core-uname-r = %{uname}
Requires: kernel-uname-r = %{uname}
%description modules-core
%files modules-core
/lib/modules/%{uname}/kernel
/lib/modules/%{uname}/modules.order
%exclude /lib/modules/%{uname}/kernel/drivers/block/zram
%ghost /lib/modules/%{uname}/modules.dep

%package modules
Summary: More modules
AutoReqProv: no
Provides: kernel-modules-uname-r = %{uname}
Requires: kernel-uname-r = %{uname}
%description modules
%files modules
/lib/modules/%{uname}/kernel/drivers/block/zram

%install
cp -a %{tree}/. %{buildroot}
"""


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        sys.exit(f"{what}: found {found!r}, expected {expected!r}")
    print(f"{what}: {found}", flush=True)


def tool(*command: str | Path) -> str:
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    if ran.returncode != 0:
        sys.exit(f"{shlex.join(map(str, command))} failed:\n{ran.stderr}")
    return ran.stdout


class Lab:
    def __init__(self, work: Path, kernel: Path) -> None:
        self.work, self.kernel = work, kernel
        self.repository = work / "www/10/BaseOS/x86_64/os"
        self.version = (kernel / "release").read_text().split("-")[0]
        (work / "www").mkdir()
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=work / "www"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{server.server_port}"
        (work / "gnupg").mkdir(mode=0o700)
        os.environ["GNUPGHOME"] = str(work / "gnupg")
        tool("gpg", "--batch", "--passphrase=", "--quick-generate-key", "stand-in", "rsa3072", "sign")
        (work / "key").write_text(tool("gpg", "--armor", "--export"))
        os.environ["PEAKRIG_RPM_KEYRING"] = str(work / "key")
        os.environ["PEAKRIG_RPM_MIRROR"] = f"alma={self.url},alma-vault={self.url}/vault"
        (work / "matrix.yaml").write_text("kernels: {el: 'alma:10'}\n")
        os.environ["PEAKRIG_MATRIX"] = str(work / "matrix.yaml")

    def release(self, number: int) -> str:
        return f"{self.version}-{number}.el10.x86_64"

    def publish(self, number: int, payload: str) -> None:
        def stamped(path: Path) -> bytes:
            contents = path.read_bytes().replace(b"-101.el10", b"-%d.el10" % number)
            is_last = number == BUILDS[-1][0]
            return contents.replace(b"cgroup_disable=none", b"cgroup_disable=pids") if is_last else contents

        tree = self.work / f"tree-{number}"
        folder = tree / "lib/modules" / self.release(number)
        folder.mkdir(parents=True)
        tool("tar", "-C", folder, "-xf", self.kernel / "modules.tar")
        tool("zstd", "-qdr", "--rm", folder)
        for index in folder.glob("modules.*"):
            if index.name not in ("modules.order", "modules.builtin", "modules.builtin.modinfo"):
                index.unlink()
        for module in list(folder.rglob("*.ko")):
            module.with_suffix(".ko.xz").write_bytes(lzma.compress(stamped(module), check=lzma.CHECK_CRC32, preset=1))
            module.unlink()
        # Only an unpacked kernel can be stamped, and the first release needs no stamp.
        (folder / "vmlinuz").write_bytes(stamped(self.kernel / ("bzImage" if number == 101 else "vmlinuz")))
        (folder / "config").write_bytes(stamped(self.kernel / "config"))
        (self.work / "kernel.spec").write_text(SPEC)
        macros = {
            "_topdir": self.work / "rpmbuild",
            "_rpmdir": self.repository / "Packages",
            "_rpmfilename": "%%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm",
            "_binary_payload": payload,
            "_gpg_name": "stand-in",
            "__gpg": shutil.which("gpg"),
            "kernel_version": self.version,
            "build_number": number,
            "tree": tree,
        }
        flags = [f"--define={name} {value}" for name, value in macros.items()]
        tool("rpmbuild", "-bb", *flags, self.work / "kernel.spec")
        tool("rpmsign", "--addsign", *flags, *self.repository.glob(f"Packages/*-{number}.*"))
        tool("createrepo_c", f"--general-compress-type={'xz' if number == 101 else 'gz'}", self.repository)

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        command = [*PEAKRIG, *arguments]
        return subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)

    def json(self, *arguments: str) -> Any:
        ran = self.run(*arguments, "--json")
        try:
            return json.loads(ran.stdout)
        except json.JSONDecodeError:
            sys.exit(f"{shlex.join(arguments)} gave no JSON:\n{ran.stderr}")


class Quiet(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def pins(lab: Lab) -> None:
    for number, payload in BUILDS:
        lab.publish(number, payload)
        if number < BUILDS[-1][0]:
            moved = lab.json("kernels", "update")["moved"]
            expect("the pin moves to", [move["to"] for move in moved], [lab.release(number)])
    listed = lab.json("kernels", "list", "--available", "alma:10")
    expect("listed", [row["release"] for row in listed], [lab.release(number) for number, _ in BUILDS])
    expect("the pinned one boots as", lab.run("exec", "--kernel=el", "uname", "-r").stdout.strip(), lab.release(102))
    alone = lab.run("exec", f"--kernel={lab.repository}/Packages/kernel-core-{lab.release(101)}.rpm", "true").stderr
    expect("kernel-core alone lacks", re.findall(r"lacks (CONFIG_\w+)", alone)[:1] or alone, ["CONFIG_VIRTIO_CONSOLE"])


def families(lab: Lab) -> None:
    for swap in ("partition", "file", "zram"):
        expect(f"parity with swap {swap}", lab.json("probe", "--kernel=el", f"--swap={swap}")["verdict"], "pass")
    for family in FAMILIES:
        flags = ["probe", "--kernel=el", f"--probe={family}"]
        if family == "cgroup-pressure":
            report = lab.json(*flags)
            expect("measured without psi=1", [check["id"] for check in report["checks"] if check["outcome"]], [])
            print("because:", json.dumps(report["checks"][0]))
            flags.append("--append=psi=1")
        report = lab.json(*flags)
        outcomes = [check["outcome"] for check in report["checks"]]
        failed = [check["id"] for check in report["checks"] if check["outcome"] == "fail"]
        print(f"{family}: {outcomes.count('pass')} of {len(outcomes)} pass, and these fail: {failed}")
        expect(f"{family} is measured", report["verdict"] in ("pass", "fail"), True)


def bisection(lab: Lab) -> None:
    ends = [f"--old=alma:10#kernel-{lab.version}-101.el10", "--new=alma:10#latest"]
    steps = lab.json("bisect", *ends, "--probe=surface")["transitions"]
    found = [(step["last_old"], step["first_new"]) for step in steps]
    expect("the change is between", found, [(lab.release(102), lab.release(103))])


def damage(lab: Lab) -> None:
    # A new signature gives a package that is in no cache.
    core = lab.repository / f"Packages/kernel-core-{lab.release(103)}.rpm"
    tool("rpmsign", "--delsign", core)
    whole, source = core.read_bytes(), f"rpm:{lab.url}/10/BaseOS/x86_64/os#kernel"
    altered = whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:]
    for what, listed, served, message in [
        ("unsigned", whole, whole, "it is not signed"),
        ("cut off before it was listed", whole[:-99], whole[:-99], "it is cut off or altered"),
        ("altered before it was listed", altered, altered, "it is cut off or altered"),
        ("altered on the server", whole + b"1", altered + b"1", "the checksum is"),
        ("listed and missing", whole + b"2", None, f"cannot fetch {core.name}"),
    ]:
        core.write_bytes(listed)
        tool("createrepo_c", lab.repository)
        core.unlink()
        if served:
            core.write_bytes(served)
        ran = lab.run("kernels", "fetch", source)
        expect(f"a package that is {what}", (ran.returncode, message if message in ran.stderr else ran.stderr), (4, message))
    expect("the pinned one still boots", lab.run("exec", "--kernel=el", "true").returncode, 0)


def large_list(lab: Lab) -> None:
    [primary] = lab.repository.glob("repodata/*primary.xml.gz")
    head, first, rest = gzip.decompress(primary.read_bytes()).partition(b"<package ")
    filler = (first + rest[: rest.rindex(b"</metadata>")]).replace(b"<name>kernel", b"<name>other")
    folder = lab.work / "www/large/repodata"
    folder.mkdir(parents=True)
    with gzip.open(folder / "primary.xml.gz", "wb", compresslevel=1) as file:
        file.write(head)
        file.writelines(filler for _ in range(LIST_BYTES // len(filler) + 1))
        file.write(first + rest)
    digest = hashlib.sha256((folder / "primary.xml.gz").read_bytes()).hexdigest()
    entry = f'<checksum type="sha256">{digest}</checksum><location href="repodata/primary.xml.gz"/>'
    (folder / "repomd.xml").write_text(f'<repomd ><data type="primary">{entry}</data></repomd>')
    # A child of this script would start with the script's own peak.
    usage = lab.work / "usage"
    command = ["time", "-o", str(usage), "-f", "%M %U", *PEAKRIG, "kernels", "list", "--json"]
    rows = json.loads(subprocess.check_output([*command, f"--available=rpm:{lab.url}/large"], cwd=ROOT))
    expect("releases at the end of a list of 500 MB", len(rows), len(BUILDS))
    kibibytes, seconds = usage.read_text().split()
    expect(f"its {int(kibibytes) >> 10} MiB (in {seconds} s of CPU) are few enough", int(kibibytes) << 10 < MOST_MEMORY, True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kernel", type=Path, help="a kernel that was built with these configs, in place of a build")
    parser.add_argument("--no-families", action="store_true", help="leave out the longest part")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        kernel: Path = arguments.kernel or Path(work, "kernel")
        if not arguments.kernel:
            flags = ["--config=cgroups", "--config=scripts/el.config", f"--out={kernel}"]
            subprocess.run([*PEAKRIG, "kernels", "build", "debian:6.12", *flags], cwd=ROOT, check=True)
        lab = Lab(Path(work), kernel.resolve())
        try:
            for part in (pins, bisection, large_list, damage, *([] if arguments.no_families else [families])):
                part(lab)
        finally:
            tool("gpgconf", "--kill", "gpg-agent")


if __name__ == "__main__":
    main()
