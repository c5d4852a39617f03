"""Real Ray clusters on loopback. Each node has its own view of the home, cache and temporary folders."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import Request, urlopen

import psutil
import pytest
import yaml

HERE = Path(__file__).parent
PROJECT = HERE.parents[1]
_APART = ["unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def free_port(port=0):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", port))
        return probe.getsockname()[1]


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return value


class Cluster:
    def __init__(self, folder, python, variables):
        self.folder, self.python, self.nodes = folder, python, []
        self.port, self.dashboard_port = free_port(), free_port()
        self.local = folder / "local"  # each node mounts its own folder here
        self.local.mkdir()
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        self.environment = inherited | {
            "PATH": f"{python.parent}{os.pathsep}{os.defpath}",
            "PYTHONUNBUFFERED": "1",
            "GAZECAST_WAIT_MINUTES": "2",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_health_check_period_ms": "500",
            **variables,
        }
        self.environment.pop("GLOO_SOCKET_IFNAME", None)

    def add_head(self, *options, port=None):
        """It has no CPU for tasks."""
        self.port = port or self.port
        settings = {"port": self.port, "dashboard-port": self.dashboard_port, "num-cpus": 0}
        settings |= {"dashboard-agent-listen-port": free_port(), "node-ip-address": "127.0.0.1"}
        settings |= {"object-store-memory": 10**8, "temp-dir": self.local / "ray"}
        start = ["-m", "ray.scripts.scripts", "start", "--head", "--block"]
        self._start(*start, *(f"--{key}={value}" for key, value in settings.items()), *options)

    def add_node(self, cpus):
        self._start(HERE / "extra_node.py", str(self.port), str(cpus))

    def _start(self, *arguments):
        home = self.folder / f"node{len(self.nodes)}"
        home.mkdir()
        (home / "ray_bootstrap_config.yaml").write_text("{}")  # keeps Ray from asking a cloud where it runs
        own = {"HOME": str(self.local), "TMPDIR": str(self.local), "GAZECAST_CACHE": str(self.local / "cache")}
        script = 'mount --bind "$0" "$HOME" && cd "$HOME" && "$@"'
        line = [*_APART, "sh", "-c", script, home, self.python, *arguments]
        with (home / "log").open("w") as log:
            self.nodes.append(node := subprocess.Popen(line, env=self.environment | own, stdout=log, stderr=log))
        wait_until(lambda: "Ray runtime started" in (home / "log").read_text() or node.poll() is not None)
        assert node.poll() is None, (home / "log").read_text()

    def train_runs(self):
        """As the dashboard has them."""
        token = {"Authorization": f"Bearer {self.environment['RAY_AUTH_TOKEN']}"}
        with urlopen(Request(f"http://127.0.0.1:{self.dashboard_port}/api/train/v2/runs/v1", headers=token)) as answer:
            return json.load(answer)["train_runs"]

    def train_workers_of(self, index):
        processes = psutil.Process(self.nodes[index].pid).children(recursive=True)
        return [process for process in processes if process.name().startswith("ray::RayTrainWo")]

    def kill_node(self, index):
        """All its processes end with the first of their namespace."""
        self.nodes[index].kill()
        self.nodes[index].wait()

    def submit(self, *arguments, **variables):
        """With `runtime-env.yaml`, whose packages the nodes have already."""
        runtime = yaml.safe_load((PROJECT / "cluster/runtime-env.yaml").read_text())
        del runtime["pip"]
        runtime["env_vars"] |= {name: str(value) for name, value in variables.items()}
        submit = ["-m", "ray.scripts.scripts", "job", "submit", f"--address=http://127.0.0.1:{self.dashboard_port}"]
        line = [sys.executable, *submit, "--runtime-env-json", json.dumps(runtime), "--", "python", "-m"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([*line, *map(str, arguments)], cwd=PROJECT, env=self.environment, text=True, **pipes)

    def run(self, *arguments, fails=False, **variables):
        with self.submit(*arguments, **variables) as job:
            return output_of(job, fails)


def output_of(job, fails=False):
    try:
        output = job.communicate(timeout=600)[0]
    finally:
        job.kill()
    print(output)
    assert bool(job.returncode) == fails and "Traceback" not in output
    return output.partition("Status message:")[0]  # which repeats the last lines


@contextmanager
def empty_cluster(python, **variables):
    if sys.platform != "linux" or subprocess.run([*_APART, "true"], check=False).returncode:
        pytest.skip("nodes are kept apart by Linux namespaces")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # pytest's are too long for Ray's sockets
        cluster = Cluster(Path(folder), python, variables)
        try:
            yield cluster
        finally:
            for index in range(len(cluster.nodes)):
                cluster.kill_node(index)
