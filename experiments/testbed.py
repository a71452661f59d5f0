"""A Ray cluster of several hosts on one machine, with no route to anywhere else.

A host is a set of namespaces: its own network, processes, name and scratch space. They are made
inside a user namespace, so nothing needs root, and all of it ends with the `isolated` command.
"""

import contextlib
import itertools
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

HEAD = "10.77.0.1"
PRIVATE = "/mnt"
"""Each host has a folder of its own here."""

_INSIDE = "HOP_TESTBED"
_NAMESPACES = ["--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
_RAY = str(Path(sys.executable).with_name("ray"))
_SMALL_NODE = ["--object-store-memory=500000000", "--disable-usage-stats"]


def isolated(command: Sequence[str | Path]) -> list[str | Path]:
    return ["unshare", "--map-root-user", *_NAMESPACES, "env", f"{_INSIDE}=1", *command]


def is_inside() -> bool:
    return _INSIDE in os.environ


def why_not() -> str | None:
    """What keeps a testbed from being made here."""
    if not (shutil.which("unshare") and shutil.which("ip", path=_path())):
        return "it needs unshare and ip (util-linux and iproute2)"
    if subprocess.run(isolated(["true"]), capture_output=True).returncode:
        return "this user may not make namespaces"
    return None


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.05)


class Host:
    def __init__(self, number: int, folder: Path, own_processes: bool) -> None:
        self.name, self.address = f"node-{number}", f"10.77.0.{number}"
        (private := folder / self.name).mkdir()
        self.private, self._link = private, f"link{number}"
        script = f'hostname {self.name} && mount --bind "$0" {PRIVATE} && echo && exec cat'
        namespaces = [each for each in _NAMESPACES if own_processes or each != "--pid"]
        self._keeper = subprocess.Popen(
            ["unshare", *namespaces, "sh", "-c", script, private],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self._keeper.stdout.readline()
        pid = self._keeper.pid
        self._init = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()
        _run(f"ip link add {self._link} type veth peer name eth0 netns {self._init}")
        _run(f"ip link set {self._link} master switch up")
        for setting in (
            "link set lo up",
            "link set eth0 up",
            f"addr add {self.address}/24 dev eth0",
        ):
            self.run(f"ip {setting}".split())

    def run(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        entered = ["nsenter", "-t", self._init, "--net", "--mount", "--uts", "--pid", *command]
        _run(entered, env)

    def join_ray(self, cpus: int = 1, env: Mapping[str, str] | None = None) -> None:
        options = f"--address={HEAD}:6379 --node-ip-address={self.address} --num-cpus={cpus}"
        self.run([_RAY, "start", *options.split(), *_SMALL_NODE], env)

    def connect(self, is_up: bool) -> None:
        """Cut off, it still has its link, and its packets go nowhere."""
        _run(f"ip link set {self._link} {'master switch' if is_up else 'nomaster'}")

    def limit(self, megabits: int) -> None:
        """Of what it sends."""
        bucket = f"tbf rate {megabits}mbit burst 256kb latency 20ms"
        self.run(f"tc qdisc replace dev eth0 root {bucket}".split())

    def kill(self) -> None:
        self._keeper.kill()
        self._keeper.communicate()


class Testbed:
    """This process is on the head, which has no CPU for workers."""

    __test__ = False

    def __init__(self, folder: Path, own_processes: bool = True) -> None:
        """A host can be killed only if it has its `own_processes`, which hides their ids."""
        self._own_processes = own_processes
        assert is_inside(), "Ray would contact outside addresses"
        self._folder, self._numbers = folder, itertools.count(2)
        self.hosts: list[Host] = []
        (home := folder / "home").mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(
            PATH=_path(),
            XDG_CACHE_HOME=os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            HOME=str(home),
            AWS_EC2_METADATA_DISABLED="true",
            RAY_ADDRESS=f"{HEAD}:6379",
            RAY_AUTH_MODE="token",
            RAY_AUTH_TOKEN=secrets.token_hex(16),
            RAY_TMPDIR=PRIVATE,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",
        )
        (private := folder / "head").mkdir()
        _run(["mount", "--bind", str(private), PRIVATE])
        _run("ip link set lo up")
        _run("ip link add switch address 02:00:00:00:00:01 up type bridge")
        _run(f"ip addr add {HEAD}/24 dev switch")
        os.environ["TMPDIR"] = tempfile.tempdir = PRIVATE

    def start_ray(self, nodes: int = 2, cpus: int = 1) -> None:
        options = f"--head --node-ip-address={HEAD} --num-cpus=0 --include-dashboard=false"
        _run([_RAY, "start", *options.split(), *_SMALL_NODE])
        for _ in range(nodes):
            self.add_host().join_ray(cpus)

    def start_s3(self) -> None:
        """SeaweedFS on the head. Hosts that start after this have its address and its key."""
        secret = secrets.token_hex(16)
        os.environ.update(
            AWS_ACCESS_KEY_ID="testbed",
            AWS_SECRET_ACCESS_KEY=secret,
            AWS_ENDPOINT_URL=f"http://{HEAD}:8333",
        )
        Path(store := f"{PRIVATE}/s3").mkdir()
        options = "-s3 -volume.max=100 -master.volumeSizeLimitMB=1000 -master.telemetry=false"
        # It leaves sockets of fixed names in /tmp, so it gets a /tmp of its own.
        script = (
            f"mount -t tmpfs tmpfs /tmp && exec ./weed server -dir={store} -ip={HEAD} {options}"
        )
        subprocess.Popen(
            ["unshare", "--mount", "sh", "-c", script],
            cwd=os.path.dirname(shutil.which("weed")),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )

    def add_host(self) -> Host:
        self.hosts.append(Host(next(self._numbers), self._folder, self._own_processes))
        return self.hosts[-1]


@contextlib.contextmanager
def ray_cluster(nodes: int = 2) -> Iterator[Testbed]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (testbed := Testbed(Path(folder), own_processes=False)).start_ray(nodes)
        yield testbed


def _path() -> str:
    return f"{os.environ['PATH']}:/usr/sbin:/sbin"


def _run(command: str | Sequence[str], env: Mapping[str, str] | None = None) -> None:
    """Into a file, as a daemon that it starts would hold a pipe open."""
    words = command.split() if isinstance(command, str) else command
    with tempfile.TemporaryFile() as log:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        if subprocess.run(words, env=os.environ | dict(env or {}), **pipes).returncode:
            log.seek(0)
            raise RuntimeError(f"{' '.join(words)} failed:\n{log.read().decode()}")
