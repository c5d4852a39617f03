"""The paper's analyses: head motion, discriminator confidence, gaze statistics and filters."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from gazecast.core.results import Column, Curve, Picture, Result, Table
from gazecast.data.windows import Windows
from gazecast.evaluation.scoring import batches_of, score
from gazecast.evaluation.summary import tabulate
from gazecast.models.dfg.network import DFGNetwork
from gazecast.models.forecaster import Forecaster
from gazecast.models.interface import View
from gazecast.models.layers import as_images
from gazecast.models.loading import build_model
from gazecast.models.saliency.geometry import camera_motion
from gazecast.models.settings import InputKind
from gazecast.report.figures import grid_image
from gazecast.training.checkpoints import load_checkpoint
from gazecast.training.recipe import Job
from tasks.gaze.scoring import Lineup
from tasks.gaze.settings import GazeSettings

_GROUPS = 4
_WINDOWS = 256
_STILL_PERCENT_A_SECOND = 0.1
_FILTERS = 8


@torch.no_grad()
def add_analyses(result: Result, lineup: Lineup, windows: Windows, kind: InputKind, job: Job[GazeSettings]) -> None:
    windows, reader, horizon = windows.scattered(_WINDOWS), lineup.evaluator.reader, lineup.evaluator.horizon
    positions, _ = reader.ahead(windows, horizon)
    frames, stride, to_percent_a_second = reader.store.frames(), max(1, horizon // 4), 100 * reader.store.fps
    firsts = np.arange(0, horizon - stride, stride)
    camera = to_percent_a_second * np.array(
        [list(map(camera_motion, frames.take(steps[firsts]), frames.take(steps[firsts + 1]))) for steps in positions]
    )
    measures, speeds = {}, np.linalg.norm(camera, axis=-1).mean(1)
    if speeds.max() > _STILL_PERCENT_A_SECOND:
        measures["camera motion, % of the frame a second"] = speeds
    else:
        result.notes.append("Skipped scores against camera motion: the camera stands still.")
    if not job.settings.model.discriminator or (checkpoint := load_checkpoint(job.run)) is None:
        result.notes.append("Skipped scores against the discriminator's confidence: no checkpoint holds one.")
    else:
        confidences = _confidences(lineup, windows, kind, job.settings, checkpoint[1]["task"])
        measures["the discriminator's confidence, log odds that the clip is real"] = confidences
    result.curves += [_score_against(name, values, lineup, windows, kind) for name, values in measures.items()]

    gaze = to_percent_a_second * reader.targets(windows, horizon).gaze.diff(dim=1).cpu().numpy()
    columns = [Column(key, key, ".1f") for key in ("median", "mean", "95th percentile")]
    rows = [
        {"name": f"{name}, {direction}", **_statistics(abs(velocity[..., axis]))}
        for name, velocity in (("gaze", gaze), ("camera", camera))
        for axis, direction in enumerate(("horizontal", "vertical"))
    ]
    result.more_tables.append(Table("Speed, in % of the frame a second", columns, rows, in_terminal=False))
    result.pictures += [_first_filters(_network_of(lineup)), _strongest_patches(lineup, windows, kind)]


def _statistics(values: np.ndarray) -> dict[str, float]:
    median, high = np.nanpercentile(values, (50, 95)).tolist()
    return {"median": median, "mean": float(np.nanmean(values)), "95th percentile": high}


def _network_of(lineup: Lineup) -> DFGNetwork:
    return cast(DFGNetwork, cast(Forecaster, lineup.forecaster).network)


def _confidences(
    lineup: Lineup, windows: Windows, kind: InputKind, settings: GazeSettings, last_weights: dict[str, Tensor]
) -> np.ndarray:
    """Of the final generator and discriminator, which were trained against each other."""
    evaluator = lineup.evaluator
    network = cast(DFGNetwork, build_model(settings.model, evaluator.reader.store.fps))
    loss = network.make_loss(settings.train)
    pair = nn.ModuleDict({"network": network, "loss": loss})
    pair.load_state_dict(last_weights)
    pair.to(evaluator.group.device).eval()
    beliefs = [
        loss.get_submodule("discriminator")(network.generated_clip(View.of(batch, evaluator.baselines.log_prior), kind))
        for _, batch, _ in batches_of(evaluator.reader, windows, evaluator.horizon, evaluator.group)
    ]
    return torch.cat(beliefs).cpu().numpy()


def _score_against(name: str, values: np.ndarray, lineup: Lineup, windows: Windows, kind: InputKind) -> Curve:
    """Scores in equally large bins of windows, from the lowest `values` to the highest."""
    evaluator, count = lineup.evaluator, min(_GROUPS, len(values))
    bins = values.argsort().argsort() * count // len(values)
    predictor = lineup.predictor().renamed({key: key for key in ("prior", f"model/{kind}")})
    log_prior = evaluator.baselines.log_prior
    scores = score(predictor, evaluator.reader, windows, log_prior, evaluator.horizon, evaluator.group, blocks=bins)
    tables = [
        tabulate(replace(scores, sums={key: sums[[number]] for key, sums in scores.sums.items()}), "", 1)
        for number in range(count)
    ]
    means = [float(values[bins == number].mean()) for number in range(count)]
    lines = {key: (means, [table.row(key)["auc"] for table in tables]) for key in predictor.names}
    return Curve(f"AUC against {name.split(',')[0]}", name, "AUC", lines)


def _first_filters(network: DFGNetwork) -> Picture:
    slices = network.first_saliency_filters()
    weight = torch.stack(list(slices.values()), 2)[:_FILTERS].float().cpu()
    images = as_images(weight / weight.abs().amax((1, 2, 3, 4), keepdim=True)).numpy()
    strips = {name: list(images[:, time]) for time, name in enumerate(slices)}
    return Picture("The saliency network's first filters", grid_image(strips, []))


def _strongest_patches(lineup: Lineup, windows: Windows, kind: InputKind) -> Picture:
    """For filters of the last hidden layer, the part of the current frame where each answers most strongly."""
    evaluator, forecaster, peaks = lineup.evaluator, cast(Forecaster, lineup.forecaster), []

    def note_peaks(module: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        hidden = inputs[0][:, :_FILTERS].float()
        responses = hidden.reshape(*hidden.shape[:2], -1, 32 * 32).amax(2)
        peaks.append(torch.stack(responses.max(-1), -1).cpu())

    windows = windows.scattered(64)
    with _network_of(lineup).saliency_read_out().register_forward_pre_hook(note_peaks):
        for _, batch, _ in batches_of(evaluator.reader, windows, evaluator.horizon, evaluator.group):
            forecaster(batch, kind, 1)
    strength, cell = torch.cat(peaks).unbind(-1)
    frames = np.pad(evaluator.reader.store.frames().take(windows.position), ((0, 0), (8, 8), (8, 8), (0, 0)))

    def patch(window: int, channel: int) -> np.ndarray:
        top, left = (2 * index + 1 for index in divmod(int(cell[window, channel]), 32))
        return np.asarray(frames[window, top : top + 16, left : left + 16])

    ranked = strength.argsort(0, descending=True)[:3].tolist()
    strips = {
        f"rank {rank}": [patch(window, channel) for channel, window in enumerate(best)]
        for rank, best in enumerate(ranked, 1)
    }
    return Picture(
        "What its last hidden filters answer to",
        grid_image(strips, []),
        "One filter a column; 16x16 patches of the current frame.",
    )
