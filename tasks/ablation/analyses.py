"""The paper's analyses: head motion, discriminator confidence, gaze statistics and filters."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from gazecast.data.windows import Windows
from gazecast.evaluation.evaluate import Bench
from gazecast.evaluation.scoring import batches_of, score_rows
from gazecast.evaluation.summary import summarise
from gazecast.models.dfg import DFG
from gazecast.models.forecaster import Forecaster, build_network
from gazecast.models.network import Network, View, as_images
from gazecast.models.pretrained import COMPONENTS
from gazecast.report.figures import grid_image
from gazecast.results import Column, Curve, Picture, Result, Table
from gazecast.saliency.geometry import camera_motion

_GROUPS = 4
_WINDOWS = 256
_STILL_PERCENT_A_SECOND = 0.1
_FILTERS = 8


@torch.no_grad()
def add_analyses(result: Result, bench: Bench, windows: Windows, row: str, last_weights: dict[str, Tensor]) -> None:
    """`last_weights` are the final generator and discriminator, which were trained against each other."""
    windows, forecaster = windows.scattered(_WINDOWS), cast(Forecaster, bench.forecaster)
    horizon, splits = bench.config.model.horizon, bench.batcher.splits
    positions, _ = bench.batcher.ahead(windows, horizon)
    frames, stride = splits.store.frames(), max(1, horizon // 4)
    firsts = np.arange(0, horizon - stride, stride)
    camera = np.array(
        [list(map(camera_motion, frames.take(steps[firsts]), frames.take(steps[firsts + 1]))) for steps in positions]
    )
    camera *= 100 * splits.store.fps
    measures, speeds = {}, np.linalg.norm(camera, axis=-1).mean(1)
    if speeds.max() > _STILL_PERCENT_A_SECOND:
        measures["camera motion, % of the frame a second"] = speeds
    else:
        result.notes.append("Skipped scores against camera motion: the camera stands still.")
    if bench.config.model.discriminator:
        measures["the discriminator's confidence, log odds that the clip is real"] = _confidences(
            bench, windows, row, last_weights
        )
    result.curves += [_score_against(name, values, bench, windows, row) for name, values in measures.items()]

    gaze = 100 * splits.store.fps * bench.batcher.targets(windows, horizon).gaze.diff(dim=1).cpu().numpy()
    columns = [Column(key, key, ".1f") for key in ("median", "mean", "95th percentile")]
    rows = [
        {"name": f"{name}, {direction}", **_statistics(abs(velocity[..., axis]))}
        for name, velocity in (("gaze", gaze), ("camera", camera))
        for axis, direction in enumerate(("horizontal", "vertical"))
    ]
    result.more_tables.append(Table("Speed, in % of the frame a second", columns, rows))
    result.pictures += [_first_filters(forecaster.network), _strongest_patches(bench, windows, row)]


def _statistics(values: np.ndarray) -> dict[str, float]:
    median, high = np.nanpercentile(values, (50, 95)).tolist()
    return {"median": median, "mean": float(np.nanmean(values)), "95th percentile": high}


def _confidences(bench: Bench, windows: Windows, row: str, weights: dict[str, Tensor]) -> np.ndarray:
    forecaster = cast(Forecaster, bench.forecaster)
    network = build_network(forecaster.config, COMPONENTS if forecaster.config.encoder else 0)
    pair = nn.ModuleDict({"network": network, "discriminator": network.make_discriminator()})
    pair.load_state_dict(weights)
    pair.to(bench.batcher.device).eval()
    beliefs = []
    for _, inputs, _ in batches_of(bench.batcher, windows, forecaster.config.horizon):
        view = View.of(inputs, bench.baselines.log_prior)
        video = network(view, [forecaster.recipes[row][0]], inputs.position.new_zeros(1)).generated.video
        beliefs.append(pair["discriminator"](video))
    return torch.cat(beliefs).cpu().numpy()


def _score_against(name: str, values: np.ndarray, bench: Bench, windows: Windows, row: str) -> Curve:
    """Scores in equally large groups of windows, from the lowest `values` to the highest."""
    count = min(_GROUPS, len(values))
    groups, rows = values.argsort().argsort() * count // len(values), bench.rows()
    chosen, horizon = {key: rows[key] for key in ("prior", row)}, bench.config.model.horizon
    scores = score_rows(chosen, bench.batcher, windows, bench.baselines.log_prior, horizon, blocks=groups)
    tables = [
        summarise(replace(scores, sums={key: sums[[group]] for key, sums in scores.sums.items()}), "", 1)
        for group in range(count)
    ]
    means = [float(values[groups == group].mean()) for group in range(count)]
    return Curve(
        f"AUC against {name.split(',')[0]}",
        name,
        "AUC",
        {key: (means, [table.row(key)["auc"] for table in tables]) for key in chosen},
    )


def _first_filters(network: Network) -> Picture:
    """Colour kernels as slices in time. In `dfg-fast` they are one pixel wide and span the whole clip."""
    weight = next(network.get_submodule("saliency").parameters())[:_FILTERS].float().cpu()
    if not isinstance(network, DFG):
        weight = weight.reshape(len(weight), -1, 3).transpose(1, 2)[:, :, None, None]
    images = as_images(weight / weight.abs().amax((1, 2, 3, 4), keepdim=True)).numpy()
    names = ("before", "now", "after") if isinstance(network, DFG) else ("time, left to right",)
    return Picture(
        "The saliency network's first filters",
        grid_image({name: list(images[:, time]) for time, name in enumerate(names)}, []),
    )


def _strongest_patches(bench: Bench, windows: Windows, row: str) -> Picture:
    """For filters of the last hidden layer, the part of the current frame where each answers most strongly."""
    forecaster, peaks = cast(Forecaster, bench.forecaster), []
    last = forecaster.network.get_submodule("saliency.8" if isinstance(forecaster.network, DFG) else "saliency_maps")

    def note_peaks(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        hidden = inputs[0][:, :_FILTERS].float()
        responses = hidden.reshape(*hidden.shape[:2], -1, 32 * 32).amax(2)
        peaks.append(torch.stack(responses.max(-1), -1).cpu())

    windows = windows.scattered(64)
    with last.register_forward_pre_hook(note_peaks):
        for _, inputs, _ in batches_of(bench.batcher, windows, forecaster.config.horizon):
            forecaster(inputs, forecaster.recipes[row][0], 1)
    strength, cell = torch.cat(peaks).unbind(-1)
    frames = np.pad(bench.batcher.splits.store.frames().take(windows.position), ((0, 0), (8, 8), (8, 8), (0, 0)))

    def patch(window: int, channel: int) -> np.ndarray:
        top, left = (2 * index + 1 for index in divmod(int(cell[window, channel]), 32))
        return np.asarray(frames[window, top : top + 16, left : left + 16])

    ranked = strength.argsort(0, descending=True)[:3].tolist()
    rows = {
        f"rank {rank}": [patch(window, channel) for channel, window in enumerate(best)]
        for rank, best in enumerate(ranked, 1)
    }
    return Picture(
        "What its last hidden filters answer to",
        grid_image(rows, []),
        "One filter a column; 16x16 patches of the current frame.",
    )
