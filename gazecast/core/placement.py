"""Choosing between a cluster's GPUs and CPUs, and waiting for them. Import this only inside a Ray session."""

import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import ray
from ray.util.placement_group import PlacementGroup, placement_group, remove_placement_group

from gazecast.core.environment import number_from
from gazecast.core.errors import GazecastError, counted
from gazecast.core.hardware import Hardware
from gazecast.core.ray_cluster import in_cluster

_WAIT_MINUTES = 15
_SAY_EVERY_S = 60
_ANSWER_S = 12  # an autoscaler looks at the demand every 5 s
_AT_HAND_S = 1  # what is free is placed within this time
_STARTING_NODE = re.compile(r"^Pending:\n(?! \(no pending nodes\))", re.MULTILINE)

log = logging.getLogger(__name__)


def present(hardware: Hardware) -> int:
    return int(ray.cluster_resources().get(hardware.resource, 0))


def wait_for(hardware: Hardware, workers: int) -> None:
    """Until that many fit. Their demand is what an autoscaler answers."""
    if hardware.is_private and workers > present(hardware):
        raise GazecastError(
            f"{workers} workers need {counted(workers, hardware.resource)}, and this machine has {present(hardware)}"
        )
    patience = Patience(hardware, workers)
    with _asking_for([hardware.bundle()] * workers) as group:
        while not group.wait(_AT_HAND_S):
            patience.wait_on()


def cpus_each(hardware: Hardware, workers: int) -> int:
    """The most that each of so many workers can have now. None can span two nodes."""
    if hardware.use_gpu:
        return 1
    by_node = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    cpus = max(by_node)
    while cpus > 1:
        if sum(own // cpus for own in by_node) < workers:
            cpus -= 1
        elif _is_at_hand([hardware.bundle(cpus)] * workers):
            break
        else:  # another job holds some
            cpus -= max(1, cpus // 4)
    return max(1, cpus)


class Patience:
    """A wait for resources, which says what it is for, and ends."""

    def __init__(self, hardware: Hardware, workers: int) -> None:
        self._hardware, self._wanted = hardware, counted(workers, hardware.resource)
        self._minutes = number_from("GAZECAST_WAIT_MINUTES", _WAIT_MINUTES)
        self._start_over()

    def _start_over(self) -> None:
        self._started, self._said_at = time.monotonic(), -float("inf")

    def wait_on_if_lost(self) -> None:
        """For work that queues by itself, and goes on for as long as the cluster has any of the resource."""
        if present(self._hardware):
            self._start_over()
        else:
            self.wait_on()

    def wait_on(self) -> None:
        waited_s, resource = time.monotonic() - self._started, self._hardware.resource
        free = int(ray.available_resources().get(resource, 0))
        state = f"the cluster has {present(self._hardware)}, with {free} free"
        if waited_s > 60 * self._minutes:
            on_cpus = ", --set train.device=cpu" if self._hardware.use_gpu else ""
            raise GazecastError(
                f"waited {self._minutes:g} min for {self._wanted}, and {state}. "
                f"Ask for fewer --workers{on_cpus}, or raise GAZECAST_WAIT_MINUTES"
            )
        if waited_s > _AT_HAND_S and waited_s - self._said_at > _SAY_EVERY_S:
            self._said_at = waited_s
            log.info("Waiting for %s, for at most %g min; %s", self._wanted, self._minutes, state)


def hardware_for(device: str) -> Hardware:
    """Under `auto`, GPUs if the cluster has any or starts one when asked."""
    if device == "auto" and in_cluster():
        device = os.environ.get("GAZECAST_DEVICE") or "auto"
    if device not in ("auto", "cpu", "cuda"):
        raise GazecastError(f"Ray's workers cannot use the device {device!r}; choose from auto, cpu, cuda")
    use_gpu = device == "cuda"
    if device == "auto":
        use_gpu = ray.cluster_resources().get("GPU", 0) > 0
        use_gpu = use_gpu or (in_cluster() and _grows_gpus(ray.get_runtime_context().get_job_id()))
    return Hardware(use_gpu, insists_on_gpu=device == "cuda", is_private=not in_cluster())


@cache
def _grows_gpus(_job: str) -> bool:
    """No call says what an autoscaler may start, so ask for a GPU and see whether a node is on its way."""
    log.info("The cluster has no GPU now; asking for one")
    address, deadline = ray.get_runtime_context().gcs_address, time.monotonic() + _ANSWER_S
    status = [sys.executable, "-m", "ray.scripts.scripts", "status", "--address", address]
    with _asking_for([Hardware(use_gpu=True).bundle()]) as group:
        while time.monotonic() < deadline:
            if group.wait(_ANSWER_S / 4):
                return True
            if _STARTING_NODE.search(subprocess.run(status, capture_output=True, text=True, check=False).stdout):
                return True
    log.warning("None is coming, so this job runs on CPUs. With --set train.device=cuda it would wait for one.")
    return False


def _is_at_hand(bundles: list[dict[str, float]]) -> bool:
    with _asking_for(bundles) as group:
        return bool(group.wait(_AT_HAND_S))


@contextmanager
def _asking_for(bundles: list[dict[str, float]]) -> Iterator[PlacementGroup]:
    group = placement_group(bundles)
    try:
        yield group
    finally:
        remove_placement_group(group)
