#!/usr/bin/env python3
"""Builds Debian's 7.3 with a config fragment, and runs on it the program that the fragment is for.

fragments.py containers [KERNEL]   runc starts a container with namespaces, limits, a seccomp filter and a device filter
fragments.py bpf [KERNEL]          bpftrace attaches to a tracepoint, a kprobe, a function by its BTF, and a uprobe

runc or bpftrace has to be on PATH, and the bpf build needs pahole. With KERNEL, nothing is built.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT: Path = Path(__file__).resolve().parent.parent
PEAKRIG: list[str] = shlex.split(os.environ.get("PEAKRIG", "cargo --quiet xtask"))

IN_CONTAINER: str = """echo pid $$; echo host $(uname -n); echo net $(ls /sys/class/net)
cd /sys/fs/cgroup; for file in memory.max pids.max cpu.max cpuset.cpus; do echo $file $(cat $file); done
mkdir /dev/shm/a 2> /dev/null || echo seccomp refuses
mknod /dev/console1 c 4 64 && { true < /dev/console1; } 2> /dev/null || echo the device filter refuses $(ls /dev/console1)"""

BPF_PROGRAM: str = """tracepoint:sched:sched_process_exec /pid == cpid/ { printf("tracepoint %s\\n", str(args->filename)); }
kprobe:do_exit /pid == cpid/ { printf("kprobe %d\\n", arg0); }
kfunc:do_exit /pid == cpid/ { printf("fentry %d %s\\n", args->code, curtask->comm); }
uprobe:libc:exit /pid == cpid/ { printf("uprobe %d\\n", arg0); }"""


def check(kernel: str, command: list[str], expected: list[str]) -> bool:
    flags = [f"--kernel={kernel}", "--swap=none", "--host-root", "--controllers=all", "--memory=1G", "--timeout=15m"]
    ended = subprocess.run([*PEAKRIG, "exec", *flags, "--", *command], cwd=ROOT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False)
    print(ended.stdout, end="")
    is_right = ended.returncode == 0 and sorted(filter(None, ended.stdout.splitlines())) == sorted(expected)
    print("ok" if is_right else f"FAILED with status {ended.returncode}; expected {expected}")
    return is_right


def containers(kernel: str) -> bool:
    with tempfile.TemporaryDirectory() as bundle:
        subprocess.run(["runc", "spec", "--bundle", bundle], check=True)
        file = Path(bundle, "config.json")
        config = json.loads(file.read_text())
        Path(bundle, "rootfs").mkdir()
        folders = [folder for folder in ("/usr", "/bin", "/lib", "/lib64") if Path(folder).exists()]
        config["mounts"] += [{"destination": folder, "source": folder, "options": ["bind", "ro"]} for folder in folders]
        config["process"] |= {"terminal": False, "args": ["sh", "-c", IN_CONTAINER]}
        for name in ("bounding", "effective", "permitted"):
            config["process"]["capabilities"][name].append("CAP_MKNOD")
        # `runc spec` leaves this one out on a host with cgroup v1.
        if {"type": "cgroup"} not in config["linux"]["namespaces"]:
            config["linux"]["namespaces"].append({"type": "cgroup"})
        config["linux"]["cgroupsPath"] = "/container"
        config["linux"]["resources"] |= {"memory": {"limit": 64 << 20}, "pids": {"limit": 20}, "cpu": {"quota": 90000, "period": 100000, "cpus": "0"}}
        config["linux"]["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir", "mkdirat"], "action": "SCMP_ACT_ERRNO"}]}
        file.write_text(json.dumps(config))
        expected = ["pid 1", "host runc", "net lo", f"memory.max {64 << 20}", "pids.max 20", "cpu.max 90000 100000", "cpuset.cpus 0"]
        return check(kernel, ["runc", "run", "--bundle", bundle, "proof"], [*expected, "seccomp refuses", "the device filter refuses /dev/console1"])


def bpf(kernel: str) -> bool:
    expected = ["tracepoint /usr/bin/true", "kprobe 0", "fentry 0 true", "uprobe 0"]
    return check(kernel, ["bpftrace", "-q", "-c", "/usr/bin/true", "-e", BPF_PROGRAM], expected)


def build(fragment: str) -> str:
    return subprocess.check_output([*PEAKRIG, "kernels", "build", "debian:7.3", "--config", fragment], cwd=ROOT, text=True).strip()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["containers" | "bpf" as fragment, *kernels] if len(kernels) < 2:
            proof = containers if fragment == "containers" else bpf
            sys.exit(not proof(kernels[0] if kernels else build(fragment)))
    sys.exit(__doc__)
