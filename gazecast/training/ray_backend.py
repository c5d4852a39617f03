"""How Ray Train's workers find each other."""

import os
import sys
import uuid
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil
import ray
import torch
from ray.train import get_context
from ray.train.torch import TorchConfig
from torch import distributed

from gazecast.core.distributed import TIMEOUT_S


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, config: "Meeting") -> None:
        use_gpu = worker_group.get_resources_per_worker().get("GPU", 0) > 0
        has_nccl = worker_group.execute(_set_up_node)
        backend = "nccl" if use_gpu and all(has_nccl) else "gloo"
        if config.folder:
            worker_group.execute(_join, backend, Path(config.folder, uuid.uuid4().hex).as_uri())
        else:
            super().on_start(worker_group, replace(config, backend=backend))

    def on_shutdown(self, worker_group: Any, config: "Meeting") -> None:
        """The processes are ended anyway. Closing their group first would wait for a rank that has failed."""


@dataclass
class Meeting(TorchConfig):
    timeout_s: int = TIMEOUT_S
    folder: str | None = None  # on one machine they meet in a file, as torch's TCP store listens on every interface

    @property
    def backend_cls(self) -> type:
        return _Backend


def _set_up_node() -> bool:
    """Left alone, gloo listens at the host's name, which may resolve to 127.0.1.1. Returns whether NCCL can run."""
    own = ray.util.get_node_ip_address()
    for interface, addresses in psutil.net_if_addrs().items():
        if sys.platform != "win32" and any(each.address == own for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    return torch.cuda.is_available() and distributed.is_nccl_available()


def _join(backend: str, address: str) -> None:
    context = get_context()
    size, rank = context.get_world_size(), context.get_world_rank()
    distributed.init_process_group(backend, address, timedelta(seconds=TIMEOUT_S), size, rank)
