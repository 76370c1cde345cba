#!/usr/bin/env python3
"""Runs `peakrig run ARGUMENTS` with no apt configuration and an empty cache, against an overloaded snapshot archive.

The stand-in listens on loopback. It gives 429 above four requests a second, cuts every tenth download short, and
lacks every seventh file at the time that its pin names. The run is made twice: directly, and through squid
($SQUID, or the one on the PATH). The stand-in gets each file once, from PEAKRIG_MIRROR or else apt's mirror.
"""

import collections
import contextlib
import email.utils
import hashlib
import http.server
import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CHECKOUT: Path = Path(__file__).resolve().parent.parent
PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))
RATE: int = 4
# The archive knows a package by its whole version, and a file's name leaves out the epoch.
EPOCH: str = "1:"


@dataclass(frozen=True)
class Pin:
    archive: str
    path: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def mirrors() -> list[str]:
    if given := os.environ.get("PEAKRIG_MIRROR", "").rstrip("/"):
        return [given, os.environ.get("PEAKRIG_SECURITY_MIRROR", f"{given}-security")]
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian"]
    return sorted(set(subprocess.check_output(command, text=True).split()), key=lambda url: "security" in url)


class Files:
    """The pinned files, by pin and by SHA-1."""

    def __init__(self, folder: Path) -> None:
        text = "".join(path.read_text() for path in sorted(CHECKOUT.glob("images/*.yaml")))
        self.pins: list[Pin] = [Pin(*found) for found in re.findall(r"archive: (\S+)\n +path: (\S+)", text)]
        self.folder: Path = folder
        self.mirrors: list[str] = mirrors()
        self.hashes: dict[Pin, str] = {}

    def hash_of(self, pin: Pin) -> str:
        if pin not in self.hashes:
            mirror = self.mirrors[-1 if pin.archive == "debian-security" else 0]
            with urllib.request.urlopen(f"{mirror.rstrip('/')}/{pin.path}") as response:
                contents: bytes = response.read()
            digest = hashlib.sha1(contents).hexdigest()
            (self.folder / digest).write_bytes(contents)
            self.hashes[pin] = digest
        return self.hashes[pin]


class Archive(http.server.ThreadingHTTPServer):
    def __init__(self, files: Files) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.files: Files = files
        self.lock: threading.Lock = threading.Lock()
        self.counts: collections.Counter[str] = collections.Counter()
        self.recent: collections.deque[float] = collections.deque(maxlen=RATE)
        self.closed_until: float = 0
        self.guessed: dict[Pin, int] = {}

    def lacks(self, pin: Pin) -> bool:
        """A download that is resumed asks for its address again, and gets the same answer."""
        with self.lock:
            return self.guessed.setdefault(pin, len(self.guessed) + 1) % 7 == 0

    def count(self, event: str) -> int:
        with self.lock:
            self.counts[event] += 1
            return self.counts[event]

    def admits(self) -> bool:
        with self.lock:
            now = time.monotonic()
            if now < self.closed_until:
                self.counts["too early"] += 1
            elif len(self.recent) < RATE or now - self.recent[0] >= 1:
                self.recent.append(now)
                return True
            self.closed_until = now + 2
            return False


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version: str = "HTTP/1.1"
    server: Archive

    def log_message(self, format: str, *args: object) -> None:
        pass

    def reply(self, status: int, headers: dict[str, str], body: bytes = b"", cut: bool = False) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection |= cut

    def do_GET(self) -> None:
        self.server.count("requests")
        if "Via" in self.headers:
            self.server.count("through the proxy")
        if not self.server.admits():
            as_date = self.server.count("refused") % 2 == 1
            # A date has whole seconds only.
            self.reply(429, {"Retry-After": email.utils.formatdate(time.time() + 4, usegmt=True) if as_date else "2"})
        elif found := re.fullmatch(r"/archive/([a-z-]+)/\d{8}T\d{6}Z/(.+)", self.path):
            self.redirect(Pin(found[1], found[2]))
        elif found := re.fullmatch(r"/mr/binary/([^/]+)/(?:([^/]+)/binfiles\?fileinfo=1)?", self.path):
            self.describe(found[1], found[2])
        elif found := re.fullmatch(r"/file/([0-9a-f]{40})(/[^/]+)?", self.path):
            self.download(found[1], by_hash=found[2] is None)
        else:
            self.reply(404, {})

    def redirect(self, pin: Pin) -> None:
        if pin not in self.server.files.pins or self.server.lacks(pin):
            self.reply(404, {})
        else:
            self.reply(302, {"Location": f"/file/{self.server.files.hash_of(pin)}/{pin.name}"})

    def describe(self, package: str, version: str | None) -> None:
        named = [pin for pin in self.server.files.pins if pin.name.startswith(f"{package}_")]
        pins = {EPOCH + pin.name.split("_")[1]: pin for pin in named}
        answer: dict[str, object]
        if version is None and pins:
            answer = {"result": [{"name": package, "binary_version": known} for known in pins]}
        elif version in pins:
            pin = pins[version]
            digest = self.server.files.hash_of(pin)
            info = {
                "archive_name": pin.archive,
                "first_seen": "20260101T000000Z",
                "name": pin.name,
                "path": "/" + pin.path.rpartition("/")[0],
                "size": (self.server.files.folder / digest).stat().st_size,
            }
            file = {"hash": digest, "architecture": pin.name.removesuffix(".deb").split("_")[2]}
            answer = {"result": [file], "fileinfo": {digest: [info]}}
        else:
            return self.reply(404, {})
        self.reply(200, {"Content-Type": "application/json"}, json.dumps(answer).encode())

    def download(self, digest: str, by_hash: bool) -> None:
        if digest not in self.server.files.hashes.values():
            return self.reply(404, {})
        contents, tag = (self.server.files.folder / digest).read_bytes(), f'"{digest}"'
        if cut := self.server.count("downloads") % 10 == 0:
            self.server.count("cut short")
        if by_hash:
            self.server.count("by hash")
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if asked is None or self.headers.get("If-Range", tag) != tag:
            return self.reply(200, {"ETag": tag}, contents, cut)
        self.server.count("resumed")
        span = f"bytes {asked[1]}-{len(contents) - 1}/{len(contents)}"
        self.reply(206, {"ETag": tag, "Content-Range": span}, contents[int(asked[1]) :], cut)


@contextlib.contextmanager
def squid(folder: Path) -> Iterator[str]:
    """Gives the address of a squid that, as Debian sets it up, allows tunnels only to port 443."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port: int = unused.getsockname()[1]
    settings = [
        f"http_port 127.0.0.1:{port}",
        "acl SSL_ports port 443",
        "http_access deny CONNECT !SSL_ports",
        "http_access allow localhost",
        "http_access deny all",
        "visible_hostname localhost",
        "pid_filename none",
        "access_log none",
        "cache_log /dev/null",
        "pinger_enable off",
        "shutdown_lifetime 0 seconds",
    ]
    (folder / "squid.conf").write_text("\n".join(settings) + "\n")
    with subprocess.Popen([os.environ.get("SQUID", "squid"), "-N", "-f", folder / "squid.conf"]) as process:
        try:
            while True:
                if process.poll() is not None:
                    sys.exit("squid did not start")
                with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def run(files: Files, folder: Path, proxy: str) -> bool:
    folder.mkdir()
    (folder / "no-apt").write_text(f'Dir::Etc "{folder}/absent";\n')
    environment = {name: value for name, value in os.environ.items() if not re.search("(?i)_proxy$|_MIRROR$", name)}
    with Archive(files) as archive:
        threading.Thread(target=archive.serve_forever, daemon=True).start()
        environment |= {
            "APT_CONFIG": str(folder / "no-apt"),
            "PEAKRIG_CACHE": str(folder / "cache"),
            "PEAKRIG_SNAPSHOT_ARCHIVE": f"http://127.0.0.1:{archive.server_port}",
            "http_proxy": proxy,
        }
        status = subprocess.run([*PEAKRIG, "run", *sys.argv[1:]], env=environment, cwd=CHECKOUT, check=False).returncode
        archive.shutdown()
    counts = archive.counts
    checks = {
        "the run is green": status == 0,
        "the rate was limited": counts["refused"] > 0,
        "no request came before its Retry-After": counts["too early"] == 0,
        "each download that was cut short was resumed": 0 < counts["cut short"] == counts["resumed"],
        "files were found by their hash": counts["by hash"] > 0,
        "the proxy was used as told": counts["through the proxy"] == (counts["requests"] if proxy else 0),
    }
    print(f"{'through squid' if proxy else 'directly'}: {dict(counts)}")
    for name, holds in checks.items():
        print(f"  {'ok    ' if holds else 'FAILED'} {name}", flush=True)
    return all(checks.values())


def main() -> bool:
    with tempfile.TemporaryDirectory() as name, squid(Path(name)) as proxy:
        files = Files(Path(name))
        return run(files, Path(name, "direct"), "") & run(files, Path(name, "proxied"), proxy)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
