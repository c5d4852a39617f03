"""Computing what a job's work reads from caches, before that work and its clock start."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch

from gazecast.core.distributed import ProcessGroup
from gazecast.core.ray_cluster import in_cluster, ray_session
from gazecast.data.caches import CachedTrack
from gazecast.data.tracks import Track

if TYPE_CHECKING:
    from gazecast.training.recipe import Job

Need = tuple[Track | None, list[int]]  # a track, and the recordings of it that will be read


def cached_only(needs: list[Need]) -> list[tuple[CachedTrack, list[int]]]:
    return [(track, recordings) for track, recordings in needs if isinstance(track, CachedTrack)]


def fill_caches(needs: list[Need], group: ProcessGroup) -> None:
    """In their order, each recording on one rank."""
    for track, recordings in cached_only(needs):
        missing = track.missing(recordings)
        group.barrier()  # so that all ranks deal out the same list
        for recording in missing[group.rank :: group.size]:
            track.make(recording)
        group.barrier()


def fill_caches_on_cluster(needs_on: Callable[[torch.device], list[Need]], job: "Job") -> None:
    """Outside a cluster it is left to the ranks."""
    if in_cluster():
        with ray_session():
            from gazecast.core.placement import hardware_for
            from gazecast.training.extraction import extract

            train = job.settings.train
            extract(lambda device: cached_only(needs_on(device)), job.store, hardware_for(train.device), train.workers)
