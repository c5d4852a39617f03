"""What our Ray Data pipelines share. Import this only inside a Ray session."""

import logging
from collections.abc import Iterator
from concurrent.futures import wait
from typing import Any

import pyarrow as pa
import ray.data
from ray.data import ActorPoolStrategy, DataContext, Dataset

from gazecast.core.background import in_background
from gazecast.core.hardware import Hardware
from gazecast.core.placement import Patience, present

_MOST_BLOCKS = 2000


def dataset_of(table: pa.Table) -> Dataset:
    """In small blocks, as a row is a whole recording's work. Progress is ours to show."""
    context = DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    return ray.data.from_arrow(table, override_num_blocks=min(len(table), _MOST_BLOCKS))


def on_cpus(most: int, cpus: int = 1) -> dict[str, Any]:
    """For a stage with as many actors as fit, up to `most`."""
    count = max(1, min(most, present(Hardware()) // cpus))
    pool = ActorPoolStrategy(min_size=1, initial_size=count, max_size=count, max_tasks_in_flight_per_actor=1)
    return {"compute": pool, "num_cpus": cpus}


def on_gpus(count: int) -> dict[str, Any]:
    """They hold no CPU, so that the stage that feeds them cannot starve."""
    pool = ActorPoolStrategy(min_size=1, initial_size=count, max_size=count)
    return {"compute": pool, "num_gpus": 1, "num_cpus": 0}


def rows_of(pipeline: Dataset, hardware: Hardware) -> Iterator[dict[str, Any]]:
    """Ray Data would wait for ever once all the nodes that it needs are lost."""
    rows, patience = iter(pipeline.iter_rows()), Patience(hardware, 1)
    while True:
        coming = in_background(lambda: next(rows, None))
        while not wait([coming], 1).done:
            patience.wait_on_if_lost()
        if (row := coming.result()) is None:
            return
        yield row
