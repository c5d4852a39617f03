"""A worker's side of Ray Train."""

import logging
import re
import socket
import time
import traceback
from dataclasses import dataclass
from logging.handlers import QueueHandler
from typing import Any

import ray.train
import torch
from ray import cloudpickle
from ray.train import Checkpoint, CheckpointUploadMode
from ray.util.queue import Queue
from torch.distributed import DistError

from gazecast.core.allocator import keep_freed_memory
from gazecast.core.background import in_background
from gazecast.core.devices import naming_lack_of_memory
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.hardware import Hardware, require_visible
from gazecast.core.ray_cluster import on_own_hardware
from gazecast.core.storage import Folder
from gazecast.training.monitor import Monitor, Status
from gazecast.training.work import Work

_REPORT_EVERY_S = 2  # a report makes all ranks wait for each other, and for Ray to take the one before


class PeerLost(Exception):
    """Another rank has stopped answering."""


@dataclass(frozen=True)
class Worker:
    work: Work
    hardware: Hardware
    cpus: int
    shared: list[tuple[Folder, str]]  # files that every node must see
    messages: Queue  # to the driver
    stop: Queue  # from it

    def __call__(self) -> bytes:
        """The outcome is packed, as Ray Train would refuse one with tensors."""
        rank = ray.train.get_context().get_world_rank()
        try:
            with naming_lack_of_memory(), on_own_hardware():
                return cloudpickle.dumps(self._work(rank))  # type: ignore[no-any-return]
        except GazecastError:
            raise
        except Exception as error:
            if isinstance(error, DistError) or (isinstance(error, RuntimeError) and "gloo/transport" in str(error)):
                raise PeerLost(str(error)) from None
            cause = str(error) if isinstance(error, OSError) else f"{error!r}\n{traceback.format_exc()}"
            raise GazecastError(f"worker {rank}, on {socket.gethostname()}, failed: {cause}") from None

    def _work(self, rank: int) -> Any:
        keep_freed_memory()
        torch.set_num_threads(self.cpus)
        for package in ("gazecast", "tasks"):
            logger = logging.getLogger(package)
            logger.handlers = [QueueHandler(self.messages)]
            logger.setLevel(logging.WARNING if rank else logging.INFO)
        for folder, name in self.shared:
            require_visible(folder, name)
        group = ProcessGroup.joined(self.hardware.device())
        outcome = self.work(group, _Reporter(group, self.messages, self.stop))
        return outcome if group.is_leader else None


class _Reporter(Monitor):
    """On every rank. The steps of a refit count on from those before it."""

    def __init__(self, group: ProcessGroup, messages: Queue, stop: Queue) -> None:
        self._group, self._messages = group, messages
        self._stop = in_background(stop.get) if group.is_leader else None
        self._reported_at, self._step, self._steps_before = -float("inf"), 0, 0

    def begin(self, score_name: str) -> None:
        self._steps_before = self._step
        if self._group.is_leader:
            self._messages.put(score_name)

    def update(self, status: Status) -> None:
        self._step = self._steps_before + status.iteration
        if self._group.broadcast(time.monotonic() - self._reported_at > _REPORT_EVERY_S)[0]:
            _report(status._replace(iteration=self._step).as_metrics())
            self._reported_at = time.monotonic()

    def validated(self, scores: dict[str, float]) -> None:
        _report({"step": self._step} | {f"validation/{name}": score for name, score in scores.items()})

    def saved(self, checkpoints: Folder, best_score: float | None) -> None:
        file_system, path = checkpoints.locate("")
        checkpoint = Checkpoint(path, file_system) if self._group.is_leader else None
        metrics = {"step": self._step} | ({} if best_score is None else {"best_score": best_score})
        ray.train.report(metrics, checkpoint, checkpoint_upload_mode=CheckpointUploadMode.NO_UPLOAD)

    def wants_stop(self) -> bool:
        """Also once the driver has gone."""
        return self._stop is not None and self._stop.done()


def _report(metrics: dict[str, float]) -> None:
    """MLflow refuses a name such as `video+gaze`."""
    ray.train.report({re.sub(r"[^\w./ -]", "-", name): value for name, value in metrics.items()})
