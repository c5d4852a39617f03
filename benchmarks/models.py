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

from benchmarks.plain import PlainDFG, PlainStep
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
from gazecast.models.forecaster import Forecaster
from gazecast.models.loading import load_forecaster
from gazecast.models.settings import InputKind
from gazecast.training import lifecycle
from gazecast.training.requests import new_job
from gazecast.training.step import Optimiser
from tasks.gaze.recipe import Gaze

_PAPER_GFLOP_A_CLIP = 820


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
        import onnxruntime

        path = Path(str(self.run), "model.onnx")
        inputs = {name: example.numpy() for name, example in export_onnx(self.run, OutputFile(path, "export")).items()}
        session = onnxruntime.InferenceSession(path)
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


def _plain_training(width: int, batch: int, autocast: bool, warm_up: int = 2) -> float:
    seconds = seconds_per_call(PlainStep(width, batch, pick_device(), autocast), warm_up, seconds=2)
    gc.collect()
    torch.cuda.empty_cache()
    return seconds


@torch.no_grad()
def _plain_inference(batch: int, autocast: bool) -> float:
    device = pick_device()
    network, frames = PlainDFG(128).to(device).eval(), torch.rand(batch, 3, 64, 64, device=device)
    with torch.autocast(device.type, torch.bfloat16, autocast):
        return seconds_per_call(lambda: network(frames), warm_up=1, seconds=1)


def on_cpu(store: Store) -> Iterator[Row]:
    with untrained("dfg", store) as narrow:
        (ours, waiting), model, batch = (
            narrow.training_seconds(),
            narrow.settings.model,
            narrow.settings.train.batch_size,
        )
    yield row(
        f"dfg training step, batch {batch}",
        ours,
        "plain",
        _plain_training(model.width, batch, autocast=False, warm_up=1),
    )
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        yield row("", ours, "plain with autocast", _plain_training(model.width, batch, autocast=True, warm_up=1))
    else:
        yield remark("", "plain with autocast: not measured, as this CPU has no bfloat16")
    with untrained("dfg-fast", store) as fast:
        step, fast_waiting = fast.training_seconds()
        yield row(
            "dfg-fast training, a clip",
            step / fast.settings.train.batch_size,
            "plain dfg-paper",
            _plain_training(128, 2, False, warm_up=0) / 2,
        )
        plain = "plain dfg-paper", _plain_inference(1, autocast=False)
        yield row("dfg-fast anticipation from a frame, Stream.push", fast.push_seconds("frame"), *plain)
        yield row("from video and gaze, Stream.push", fast.push_seconds(), *plain)
        yield row("from video and gaze, in ONNX Runtime", fast.onnx_seconds(), *plain)
    yield remark("waiting for data", f"{waiting:.1%} of a dfg step, {fast_waiting:.1%} of a dfg-fast step")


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


def on_gpu(store: Store) -> Iterator[Row]:
    baselines = {"plain": False, "plain with autocast": True}
    plain_steps = {name: _plain_training(128, 32, autocast) for name, autocast in baselines.items()}
    plain_passes = {
        (name, batch): _plain_inference(batch, autocast) for name, autocast in baselines.items() for batch in (32, 1)
    }
    with untrained("dfg-fast", store) as fast:
        step, waiting = fast.training_seconds()
        yield row("dfg-fast training step, batch 32", step, "plain dfg-paper", plain_steps["plain"])
        yield remark("", f"{waiting:.1%} of it waits for data")
        yield row(
            "dfg-fast anticipation, Stream.push", fast.push_seconds(), "plain dfg-paper", plain_passes["plain", 1]
        )
    with untrained("dfg-paper", store) as paper:
        for batch in (32, 1):
            ours = paper.graphed_pass_seconds(batch)
            for name in baselines:
                yield row(f"dfg-paper inference, batch {batch}", ours, name, plain_passes[name, batch])
        yield row("dfg-paper anticipation, Stream.push", paper.push_seconds(), "plain", plain_passes["plain", 1])
        yield from _paper_training(paper, plain_steps)


def _paper_training(paper: Preset, plain_steps: dict[str, float]) -> Iterator[Row]:
    matrix = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    peak_tflops = 2 * 8192**3 / seconds_per_call(lambda: matrix @ matrix, seconds=0.1) / 1e12
    step, waiting = paper.training_seconds()
    for name, seconds in plain_steps.items():
        yield row("dfg-paper training step, batch 32", step, name, seconds)
    tflops = 32 * _PAPER_GFLOP_A_CLIP / step / 1000
    yield remark("", f"{tflops:.0f} TFLOP/s, {tflops / peak_tflops:.0%} of a bf16 matrix product's {peak_tflops:.0f}")
    yield remark("", f"{waiting:.1%} of it waits for data")


def models(store: Store) -> Iterator[Row]:
    if torch.cuda.is_available():
        yield from on_gpu(store)
    else:
        yield from on_cpu(store)
        yield remark("dfg-paper on a GPU", "not measured: there is none")
    yield from from_a_fast_tracker()
