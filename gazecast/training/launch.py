"""Running work in this process, or on Ray Train's workers."""

from gazecast.core.ray_cluster import in_cluster
from gazecast.core.sections import TrainSettings
from gazecast.core.storage import Folder
from gazecast.training.ray_train import run_on_ray
from gazecast.training.work import Outcome, Work, run_here


def launch(work: Work[Outcome], settings: TrainSettings, folder: Folder) -> Outcome:
    """Run `work` on every rank and return the leader's outcome. A single local worker needs no Ray."""
    if in_cluster() or (settings.workers or 1) > 1:
        return run_on_ray(work, settings, folder)
    return run_here(work, settings)
