"""The driver's side of Ray Train. Workers keep their checkpoints in the run, so a restart is a resume.

Import this only inside a Ray session.
"""

import logging
import pickle
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError, UserCallback
from ray.train.torch import TorchTrainer
from ray.util.queue import Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from gazecast.core import plugins
from gazecast.core.background import in_background
from gazecast.core.environment import environment
from gazecast.core.errors import GazecastError, counted
from gazecast.core.hardware import Hardware
from gazecast.core.placement import cpus_each, present, wait_for
from gazecast.core.runs import DESCRIPTION
from gazecast.core.sections import TrainSettings
from gazecast.core.storage import Folder
from gazecast.data.store import MANIFEST
from gazecast.training.checkpoints import latest_checkpoint
from gazecast.training.monitor import Monitor, Status
from gazecast.training.ray_backend import Meeting
from gazecast.training.ray_worker import PeerLost, Worker
from gazecast.training.recipe import Job
from gazecast.training.work import Outcome, Work

_MOST_RESTARTS = 5  # in a row, without a new checkpoint
_LEAST_BATCH = 4  # of a worker by default, for the sake of batch norm
_POLL_S = 0.3
_RAYS_FILES = (".validate_storage_marker", "checkpoint_manager_snapshot.json")
_OUT_OF_MEMORY = re.compile(r"OutOfMemoryError|running low on memory")  # Ray's own killer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RayLaunch:
    job: Job
    settings: TrainSettings
    hardware: Hardware
    is_training: bool
    shares_cpus: bool = False  # with other trials, so that a worker gets one

    def run(self, work: Work[Outcome], monitor: Monitor) -> Outcome:
        """Ray Train ends all ranks when one fails. They are started again only if the cause was a lost worker."""
        restarts, checkpoint = 0, None
        while True:
            try:
                return self._attempt(work, monitor)  # type: ignore[no-any-return]
            except TrainingFailedError as failure:
                _raise_if_final(failure)
                if monitor.wants_stop():
                    raise KeyboardInterrupt from None
                earlier, checkpoint = checkpoint, latest_checkpoint(self.job.run)
                restarts = restarts + 1 if checkpoint == earlier else 1
                if restarts > _MOST_RESTARTS:
                    raise GazecastError(f"workers were lost {restarts} times in a row. At last: {failure}") from failure
                log.warning("A worker was lost; %s", "going on from the last checkpoint" if checkpoint else "once more")

    def _attempt(self, work: Work, monitor: Monitor) -> Any:
        callbacks = plugins.instances(self.settings.callbacks, UserCallback) if self.is_training else []
        workers = self._worker_count()
        wait_for(self.hardware, workers)
        cpus = 1 if self.shares_cpus else cpus_each(self.hardware, workers)
        each = "a GPU" if self.hardware.use_gpu else counted(cpus, "CPU")
        log.info(
            "%s on %s, with %s each", "Training" if self.is_training else "Working", counted(workers, "worker"), each
        )

        shared = [(self.job.store.folder, MANIFEST), (self.job.run.folder, DESCRIPTION)]
        shared = [(folder, name) for folder, name in shared if folder.exists(name)]
        settings = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": str(_POLL_S)}
        if self.is_training and not self.hardware.is_private:
            settings["RAY_TRAIN_ENABLE_STATE_TRACKING"] = "1"  # for the dashboard
        with _queue() as messages, _queue() as stop, tempfile.TemporaryDirectory() as scratch, environment(settings):
            worker = Worker(work, self.hardware, cpus, shared, messages, stop)
            storage = self.job.run.folder if self.is_training else Folder(scratch).child("gazecast")
            with self._run_config(storage, [_Relay(messages), *callbacks]) as run_config:
                trainer = TorchTrainer(
                    lambda: worker(),  # type: ignore[arg-type]
                    scaling_config=ScalingConfig(
                        num_workers=workers, use_gpu=self.hardware.use_gpu, resources_per_worker={"CPU": cpus}
                    ),
                    torch_config=Meeting(folder=scratch if self.hardware.is_private else None),
                    run_config=run_config,
                )
                return _follow(trainer, messages, stop, monitor)

    def _worker_count(self) -> int:
        """By default one for each GPU that there is now, as far as the batch goes."""
        batch_size, workers = self.settings.batch_size, self.settings.workers
        if workers is None:
            workers = max(1, present(self.hardware)) if self.hardware.use_gpu else 1
            if self.is_training and workers > (most := max(1, batch_size // _LEAST_BATCH)):
                log.warning("A train.batch_size of %d is enough for %d of the %d GPUs.", batch_size, most, workers)
                return most
        return workers

    @contextmanager
    def _run_config(self, storage: Folder, callbacks: list[Any]) -> Iterator[RunConfig]:
        """Ray takes the run's folder for its own, so that it can be told of checkpoints without a copy."""
        file_system, path = storage.locate("")
        parent, _, name = path.rpartition("/")
        once = FailureConfig(0, controller_failure_limit=0, max_preemption_failures=0)  # type: ignore[call-arg]
        for file in _RAYS_FILES:  # or Ray would resume by them
            storage.delete(file)
        try:
            yield RunConfig(name, parent, file_system, failure_config=once, callbacks=callbacks)
        finally:
            for file in _RAYS_FILES:
                storage.delete(file)


class _Relay(UserCallback):
    """Ray calls it in its controller, which is another process than the driver."""

    def __init__(self, messages: Queue) -> None:
        self._messages = messages

    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
        if "progress" in metrics[0]:
            self._messages.put(Status.from_metrics(metrics[0]))


@contextmanager
def _queue() -> Iterator[Queue]:
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    queue = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
    try:
        yield queue
    finally:
        queue.shutdown(force=True)


def _follow(trainer: TorchTrainer, messages: Queue, stop: Queue, monitor: Monitor) -> Any:
    """Show what the workers report and log, and pass on a request to stop, until they are done."""
    fitted, is_stopping = in_background(trainer.fit), False
    while True:
        is_done = bool(wait([fitted], _POLL_S).done)
        for message in messages.get_nowait_batch(messages.size()):
            if isinstance(message, Status):
                monitor.update(message)
            elif isinstance(message, logging.LogRecord):
                logging.getLogger(message.name).log(message.levelno, "%s", message.getMessage())
            else:
                monitor.begin(message)
        if is_done:
            return pickle.loads(fitted.result().return_value)  # type: ignore[attr-defined]
        if monitor.wants_stop() and not is_stopping:
            is_stopping = True
            stop.put(True)


def _raise_if_final(failure: TrainingFailedError) -> None:
    causes = [*getattr(failure, "worker_failures", {}).values(), getattr(failure, "controller_failure", None)]
    for cause in causes:
        if isinstance(cause, GazecastError):
            raise cause from None
    if _OUT_OF_MEMORY.search(str(failure)):
        raise GazecastError(
            "a node ran out of memory, and Ray ended a worker; use fewer --workers on it, or a lower train.batch_size"
        ) from failure
    for cause in filter(None, causes):
        if not (isinstance(cause, PeerLost) or type(cause).__module__.startswith("ray.")):  # Ray's tell of losses
            raise GazecastError(str(failure)) from failure
