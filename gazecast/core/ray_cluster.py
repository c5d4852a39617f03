"""Joining the surrounding Ray cluster, or starting a private one that keeps to this machine."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from gazecast.core.environment import environment

_LOOPBACK_ONLY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # makes Ray bind to 127.0.0.1, on Linux too
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_AUTH_MODE": "token",
    "NCCL_SOCKET_IFNAME": "lo",
}
_TOKEN = secrets.token_hex(32)
_HOME = "USERPROFILE" if sys.platform == "win32" else "HOME"
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}

log = logging.getLogger(__name__)


def in_cluster() -> bool:
    """Whether this process is a Ray job, or was pointed at a cluster. A dashboard's address only takes jobs."""
    address = os.environ.get("RAY_ADDRESS") or "local"
    is_pointed = address != "local" and not address.startswith(("http://", "https://"))
    return is_pointed or bool(os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR"))


def on_own_hardware() -> AbstractContextManager[None]:
    """For a process that Ray has placed already. It does its work itself, where a job's driver would hand it on."""
    return environment({"RAY_ADDRESS": "", "RAY_JOB_CONFIG_JSON_ENV_VAR": ""})


@contextmanager
def ray_session(cpus: int | None = None) -> Iterator[Any]:
    """Yield the `ray` module, connected. Import Ray only inside: it reads its network settings on import."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield sys.modules["ray"]
    elif in_cluster():
        import ray

        ray.init(**_QUIET)
        yield ray
    else:
        with _private_ray(cpus) as ray:
            yield ray


@contextmanager
def _private_ray(cpus: int | None) -> Iterator[Any]:
    """Ray asks cloud metadata services where it runs, unless its home folder has a certain file.

    So its own processes get such a home, and its workers the user's, with the credentials and models in it.
    """
    settings = _LOOPBACK_ONLY | {
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN", _TOKEN),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path),  # users' models
    }
    for_workers = {"env_vars": {_HOME: str(Path.home())}}
    log.info("Starting Ray on this machine")
    with tempfile.TemporaryDirectory() as home, environment(settings):
        import ray

        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        with environment({_HOME: home}):
            ray.init("local", num_cpus=cpus, include_dashboard=False, runtime_env=for_workers, **_QUIET)
        try:
            yield ray
        finally:
            ray.shutdown()
