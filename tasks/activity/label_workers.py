"""Labelling on Ray Data's actors, a recording at a time. Import this only inside a Ray session."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import torch

from gazecast.core.console import with_progress
from gazecast.core.devices import naming_lack_of_memory
from gazecast.core.errors import GazecastError, counted
from gazecast.core.hardware import Hardware, require_visible
from gazecast.core.placement import cpus_each, hardware_for, present, wait_for
from gazecast.core.ray_data import dataset_of, on_cpus, on_gpus, rows_of
from gazecast.core.storage import Folder

Label = Callable[[int, torch.device], object]  # a recording, writing its files


def label_on_workers(
    label: Label, recordings: list[int], shared: list[tuple[Folder, str]], workers: int | None
) -> dict[int, str]:
    """Returns why any recordings failed. Every node must see the `shared` files."""
    hardware = hardware_for("auto")
    workers = min(workers or max(1, present(hardware)), len(recordings))
    wait_for(hardware, workers)
    cpus = cpus_each(hardware, workers)
    pool = on_gpus(workers) if hardware.use_gpu else on_cpus(workers, cpus)
    table = pa.table({"recording": recordings})
    rows = rows_of(
        dataset_of(table).map(_Labeller, fn_constructor_args=[label, shared, hardware, cpus], **pool), hardware
    )
    failures = {}
    for row in with_progress(rows, len(recordings), f"Labelling on {counted(workers, hardware.resource + ' worker')}"):
        if row["is_fatal"]:
            raise GazecastError(row["error"])
        if row["error"]:
            failures[row["recording"]] = row["error"]
    return failures


class _Labeller:
    def __init__(self, label: Label, shared: list[tuple[Folder, str]], hardware: Hardware, cpus: int) -> None:
        self._label, self._shared, self._hardware = label, shared, hardware
        torch.set_num_threads(cpus)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        is_ready = False
        try:
            for folder, name in self._shared:
                require_visible(folder, name)
            device, is_ready = self._hardware.device(), True
            with naming_lack_of_memory():
                self._label(row["recording"], device)
        except (GazecastError, OSError) as error:
            return row | {"error": str(error), "is_fatal": not is_ready or isinstance(error, OSError)}
        return row | {"error": "", "is_fatal": False}
