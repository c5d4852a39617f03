"""Joining the surrounding Ray cluster, or starting a private one that keeps to this machine."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from gazecast.errors import GazecastError
from gazecast.storage import cache_home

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
    """Whether this process is a Ray job, or was pointed at a cluster."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ or os.environ.get("RAY_ADDRESS", "local") != "local"


@contextmanager
def ray_session(cpus: int | None = None) -> Iterator[Any]:
    """Yield the `ray` module, connected. Import Ray only inside: it reads its network settings on import."""
    if in_cluster() or ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
        os.environ.setdefault("RAY_COLOR_PREFIX", "0")  # job logs are plain text
        import ray

        ray.init(ignore_reinit_error=True, logging_level=logging.ERROR, log_to_driver=False)
        yield ray
        return
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, _private_settings()):
        import ray

        # Ray asks cloud metadata services where it runs, unless this file is in its home folder.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with patch.dict(os.environ, HOME=home):
            ray.init("local", num_cpus=cpus, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
        try:
            yield ray
        finally:
            ray.shutdown()


def require_resources(ray: Any, resource: str, amount: int) -> None:
    """Refuse a request that the cluster can never meet, and say so when it has to grow or free up first."""
    present, free = (int(counts.get(resource, 0)) for counts in (ray.cluster_resources(), ray.available_resources()))
    if amount <= present:
        if amount > free:
            log.info("Waiting for %d %ss; %d of the cluster's %d are free", amount, resource, free, present)
        return
    limit = max(present, _autoscaling_limit(ray, resource))
    if amount > limit:
        raise GazecastError(f"{amount} workers need {amount} {resource}s, and the cluster can give {limit:g}")
    log.info("Waiting for the autoscaler to add %d %ss to the cluster's %d", amount - present, resource, present)


def _autoscaling_limit(ray: Any, resource: str) -> float:
    """How much of a resource the autoscaler may provide: 0 without one. Ray has no public call for this."""
    limit = ray._private.state.state.get_max_resources_from_cluster_config() or {}
    return float(limit.get(resource, 0))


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
    return {name: os.environ.get(name, value) for name, value in defaults.items()} | _LOOPBACK_ONLY
