"""Running work in this process, or on Ray Train's workers."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import joblib

from gazecast.core.devices import naming_lack_of_memory, pick_device
from gazecast.core.distributed import ProcessGroup
from gazecast.core.ray_cluster import in_cluster, ray_session
from gazecast.core.sections import TrainSettings
from gazecast.training.monitor import displayed
from gazecast.training.work import Outcome, Work

if TYPE_CHECKING:
    from gazecast.training.recipe import Job


def launch(work: Work[Outcome], job: "Job") -> Outcome:
    """Train on every rank, and return the leader's outcome. A single local worker needs no Ray."""
    train = job.settings.train
    if in_cluster() or (train.workers or 1) > 1 or train.callbacks:
        return _on_ray(work, job, train, is_training=True)
    with displayed() as display, naming_lack_of_memory():
        return work(ProcessGroup(pick_device(train.device)), display)


def compute(work: Callable[[ProcessGroup], Outcome], job: "Job", workers: int | None = None) -> Outcome:
    """Work that needs the accelerators and is no training, such as scoring.

    On one machine it stays in this process, unless it is given several `workers`.
    """
    train = job.settings.train
    if in_cluster() or (workers or 1) > 1:
        shared_out = train.model_copy(update={"workers": workers or train.workers})
        return _on_ray(lambda group, _: work(group), job, shared_out, is_training=False)
    with naming_lack_of_memory():
        return work(ProcessGroup(pick_device("cpu" if train.device == "cpu" else "auto")))


def _on_ray(work: Work[Outcome], job: "Job", train: TrainSettings, is_training: bool) -> Outcome:
    with ray_session(cpus=max(joblib.cpu_count(), train.workers or 1)), displayed() as display:
        from gazecast.core.placement import hardware_for
        from gazecast.training.ray_train import RayLaunch

        return RayLaunch(job, train, hardware_for(train.device), is_training).run(work, display)
