"""Training steps and anticipations, beside the plain network."""

import gc
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import torch

from benchmarks.plain import PlainPass, PlainStep, Way
from benchmarks.timing import Row, remark, row, seconds_per_call
from gazecast import Forecast, Stream, prepare
from gazecast.core.csv_files import write_csv
from gazecast.core.cuda_graphs import Graphed
from gazecast.core.devices import pick_device
from gazecast.core.distributed import ProcessGroup
from gazecast.core.outputs import OutputFile
from gazecast.core.runs import WEIGHTS, Run
from gazecast.data.store import Store
from gazecast.inference.export import export_onnx
from gazecast.inference.onnx_graphs import onnx_session
from gazecast.models.forecaster import Forecaster
from gazecast.models.loading import load_forecaster
from gazecast.models.settings import InputKind
from gazecast.training import lifecycle
from gazecast.training.requests import new_job
from gazecast.training.step import Optimiser
from tasks.gaze.recipe import Gaze


class Preset:
    """An untrained preset on real data, as a run: speed does not depend on what the weights are."""

    def __init__(self, name: str, store: Store, folder: str) -> None:
        self.run, self.group, recipe = Run(folder), ProcessGroup(pick_device()), Gaze()
        _, job = new_job(recipe, name, {"data.path": store, "evaluation.calibration_windows": 8}, self.run)
        lifecycle.start(recipe, job)
        self.settings, self.objective = job.settings, recipe.objective(job, recipe.network(job), self.group)
        self.run.save_tensors(WEIGHTS, Forecaster(self.objective.network, self.objective.baselines).state_dict())

    def training_seconds(self) -> tuple[float, float]:
        """A whole step, gathering its batch included, and the share of that by which gathering slows it."""
        train, seeds, objective = self.settings.train, count(), self.objective.to(self.group.device)
        optimiser = Optimiser(objective, train, self.group)

        def gather() -> object:
            return objective.sample(np.random.default_rng(next(seeds)), train.batch_size, slice(None))

        whole = seconds_per_call(lambda: optimiser(gather(), 1e-5), warm_up=5)
        if self.group.device.type == "cpu":
            return whole, seconds_per_call(gather, seconds=0.5) / whole
        batch = gather()
        return whole, max(0, 1 - seconds_per_call(lambda: optimiser(batch, 1e-5)) / whole)

    @torch.no_grad()
    def graphed_pass_seconds(self, batch: int) -> float:
        graphed = Graphed(partial(load_forecaster(self.run, self.group.device), kind="frame"))
        inputs = self.objective.reader.batch(self.objective.windows.scattered(batch))
        return seconds_per_call(lambda: graphed(inputs), warm_up=5, seconds=1)

    def onnx_seconds(self) -> float:
        path = Path(str(self.run), "model.onnx")
        inputs = {name: example.numpy() for name, example in export_onnx(self.run, OutputFile(path, "export")).items()}
        session = onnx_session(path.read_bytes())
        return seconds_per_call(lambda: session.run(None, inputs), warm_up=5, seconds=2)

    def push_seconds(self, kind: InputKind | None = None) -> float:
        stream, frame = (
            Stream(str(self.run), kind),
            np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8),
        )
        return seconds_per_call(lambda: stream.push(frame, (0.4, 0.6)), warm_up=5, seconds=2)


@contextmanager
def untrained(name: str, store: Store) -> Iterator[Preset]:
    with tempfile.TemporaryDirectory() as folder:
        yield Preset(name, store, folder)


def _ways() -> Iterator[Way]:
    """What a user may try in ten minutes."""
    on_gpu = torch.cuda.is_available()
    mixed = (False, True) if on_gpu or torch.ops.mkldnn._is_mkldnn_bf16_supported() else (False,)
    for is_tuned in (False, True) if on_gpu else (False,):
        for autocast in mixed:
            with torch.backends.cudnn.flags(enabled=True, benchmark=is_tuned):
                yield Way(autocast, is_tuned, is_compiled=False)
    with torch.backends.cudnn.flags(enabled=True, benchmark=on_gpu):
        yield Way(mixed[-1], on_gpu, is_compiled=True)


def _beside_plain_training(name: str, ours_s: float, width: int, batch: int) -> Iterator[Row]:
    for way in _ways():
        yield row(name, ours_s, str(way), seconds_per_call(PlainStep(width, batch, pick_device(), way), 3, seconds=2))
        gc.collect()
        torch.cuda.empty_cache()


def _beside_plain_inference(name: str, ours_s: float, width: int, batch: int) -> Iterator[Row]:
    for way in _ways():
        yield row(name, ours_s, str(way), seconds_per_call(PlainPass(width, batch, pick_device(), way), 3, seconds=1))


def models(store: Store) -> Iterator[Row]:
    on_gpu = torch.cuda.is_available()
    name = "dfg-paper" if on_gpu else "dfg"
    with untrained("dfg-fast", store) as fast:
        step, waiting = fast.training_seconds()
        yield remark("dfg-fast training step, batch 32", f"{1000 * step:.1f} ms, {waiting:.1%} waiting for data")
        times = {"from a frame, Stream.push": fast.push_seconds("frame"), "from video and gaze": fast.push_seconds()}
        times["exported, with all points and boxes"] = fast.onnx_seconds()
        yield from (remark(work, f"{1000 * seconds:.2f} ms") for work, seconds in times.items())
    yield from from_a_fast_tracker()
    with untrained(name, store) as published:
        width, batch = published.settings.model.width, published.settings.train.batch_size
        passes = {size: published.graphed_pass_seconds(size) for size in (batch, 1) if on_gpu}
        step, waiting = published.training_seconds()
    yield remark(f"{name} training step", f"{waiting:.1%} of it waits for data")
    yield from _beside_plain_training(f"{name} training step, batch {batch}", step, width, batch)
    for size, seconds in passes.items():
        yield from _beside_plain_inference(f"{name} inference, batch {size}", seconds, width, size)


def from_a_fast_tracker() -> Iterator[Row]:
    """Simulated gaze at 250 Hz."""
    with tempfile.TemporaryDirectory() as folder:
        for seed, name in enumerate("abc"):
            places = 0.5 + 0.002 * np.random.default_rng(seed).standard_normal((2500, 2)).cumsum(0)
            rows = np.c_[np.arange(len(places)) / 250, places].tolist()
            write_csv(Path(folder, "data", f"{name}.gaze.csv"), ("time_s", "x_norm", "y_norm"), rows)
        with untrained("dfg-fast", prepare(Path(folder, "data"), Path(folder, "store"), fps=250)) as quick:
            stream, samples = Stream(quick.run, device="cpu"), count()

            def push() -> Forecast:
                return stream.push(None, (0.4, 0.6), time_s=next(samples) / 250)

            times = {
                "from 250 Hz gaze alone, Stream.push": seconds_per_call(push, warm_up=5, seconds=1),
                "with its point 40 ms ahead": seconds_per_call(lambda: push().at(0.04), seconds=1),
                "in ONNX Runtime, with all points, boxes and maps": quick.onnx_seconds(),
            }
    yield from (remark(name, f"{1000 * seconds:.2f} ms") for name, seconds in times.items())
