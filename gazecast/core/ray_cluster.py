"""Joining the surrounding Ray cluster, or starting a private one that keeps to this machine."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gazecast.core.errors import GazecastError
from gazecast.core.storage import cache_home

_LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes Ray bind to 127.0.0.1, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
}
_TOKEN = secrets.token_hex(32)

log = logging.getLogger(__name__)


def in_cluster() -> bool:
    """Whether this process is a Ray job, or was pointed at a cluster. A dashboard's address only takes jobs."""
    address = os.environ.get("RAY_ADDRESS") or "local"
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ or not (
        address == "local" or address.startswith(("http://", "https://"))
    )


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(earlier)


@contextmanager
def ray_session(cpus: int | None = None) -> Iterator[Any]:
    """Yield the `ray` module, connected. Import Ray only inside: it reads its network settings on import."""
    if in_cluster() or ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
        import ray

        ray.init(ignore_reinit_error=True, logging_level=logging.ERROR, log_to_driver=False)
        yield ray
        return
    with tempfile.TemporaryDirectory() as home, environment(_private_settings()):
        import ray

        # Ray asks cloud metadata services where it runs, unless this file is in its home folder.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with environment({"HOME": home}):
            ray.init("local", num_cpus=cpus, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
        try:
            yield ray
        finally:
            ray.shutdown()


def require_resources(ray: Any, resource: str, amount: int) -> None:
    """Refuse a request for more than the cluster has, and say so when it has to free some first."""
    present = int(ray.cluster_resources().get(resource, 0))
    free = int(ray.available_resources().get(resource, 0))
    if amount > present:
        raise GazecastError(f"{amount} workers need {amount} {resource}s, and the cluster can give {present}")
    if amount > free:
        log.info("Waiting for %d %ss; %d of the cluster's %d are free", amount, resource, free, present)


def map_on_cluster(function: Callable[..., Any], calls: Sequence[tuple]) -> Iterator[Any]:
    """Run each call as a Ray task and yield the results as they finish."""
    with ray_session() as ray:
        task = ray.remote(function)
        pending = [task.remote(*call) for call in calls]
        while pending:
            (finished,), pending = ray.wait(pending)
            yield ray.get(finished)


def _private_settings() -> dict[str, str]:
    """The loopback settings, and the user's own folders, which workers would not find from their private home."""
    home = Path.home()
    defaults = {
        "GAZECAST_CACHE": str(cache_home()),
        "XDG_CACHE_HOME": str(home / ".cache"),
        "PYTHONUSERBASE": str(home / ".local"),
        "AWS_CONFIG_FILE": str(home / ".aws/config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(home / ".aws/credentials"),
        "RAY_AUTH_TOKEN": _TOKEN,
    }
    importable = {"PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)}  # users' models
    return {name: os.environ.get(name, value) for name, value in defaults.items()} | importable | _LOOPBACK_ONLY
