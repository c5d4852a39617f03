"""What a model does on single windows: its best and worst cases, and what it shows of its inside."""

import cv2
import numpy as np
import torch
from torch import Tensor

from gazecast.core import maps
from gazecast.core.results import Picture
from gazecast.data.batches import DeviceTrack
from gazecast.data.windows import Windows
from gazecast.evaluation.evaluator import Evaluator
from gazecast.evaluation.metrics import information_gain_bits
from gazecast.models.forecaster import Forecaster
from gazecast.models.interface import View
from gazecast.models.settings import InputKind, sees_frames
from gazecast.report.drawing import draw_gaze, with_heat
from gazecast.report.figures import grid_image

_CANDIDATES = 32
_CASES = 3
_COLUMNS = 8
_TILE = 128
_NO_FRAME = np.full((1, 1, 3), 40, np.uint8)


@torch.no_grad()
def example_pictures(evaluator: Evaluator, forecaster: Forecaster, kind: InputKind, windows: Windows) -> list[Picture]:
    reader, horizon = evaluator.reader, evaluator.horizon
    whole = reader.split.steps_after(windows.position) >= horizon - 1
    windows = (windows[whole] if whole.any() else windows).scattered(_CANDIDATES)
    frames_at = DeviceTrack(reader.store.frames(), reader.store, reader.device) if sees_frames(kind) else None
    targets = reader.targets(windows, horizon, frames_at)
    batches = [reader.batch(windows[index : index + 1]) for index in range(len(windows))]
    densities = torch.cat([forecaster.density(batch, kind).grid() for batch in batches])
    gains = information_gain_bits(densities, evaluator.baselines.log_prior, targets.gaze)
    gains = gains.masked_fill(~maps.is_valid(targets.gaze), torch.nan)[:, 1:].nanmean(1)
    ranked = gains.argsort(descending=True).tolist()
    steps = np.unique(np.linspace(0, horizon - 1, _COLUMNS).round().astype(int)).tolist()
    headings = [f"+{step / reader.store.fps:.2f} s" for step in steps]

    def tiles(window: int, heat: Tensor | None) -> list[np.ndarray]:
        drawn = []
        for column, step in enumerate(steps):
            frame = _NO_FRAME if targets.frames is None else targets.frames[window, step].cpu().numpy()
            tile = cv2.resize(frame, (_TILE, _TILE))
            if heat is not None:
                tile = with_heat(tile, heat[column].cpu().numpy())
            draw_gaze(tile, targets.gaze[window, step, None].cpu().numpy())
            drawn.append(tile)
        return drawn

    cases = {f"best {rank}": window for rank, window in enumerate(ranked[:_CASES], 1)}
    cases |= {f"worst {rank}": window for rank, window in enumerate(ranked[: -_CASES - 1 : -1], 1)}
    strips = {
        f"{name}: {gains[window]:+.1f} bits": tiles(window, densities[window, steps]) for name, window in cases.items()
    }
    caption = f"model/{kind} on {len(windows)} evenly spaced windows. The ring is the true gaze."
    pictures = [Picture("Best and worst cases", grid_image(strips, headings, _TILE), caption)]

    median = ranked[len(ranked) // 2]
    view = View.of(batches[median], forecaster.baselines.log_prior)
    if inside := forecaster.network.illustration(view, kind, torch.tensor(steps, device=reader.device)):
        strips = {"truth": tiles(median, None)}
        for name, shown in inside.items():
            is_video = shown.dtype == torch.uint8
            strips[name] = list(shown.cpu().numpy()) if is_video else tiles(median, maps.probabilities(shown))
        strips["forecast"] = tiles(median, densities[median, steps])
        image = grid_image(strips, headings, _TILE)
        pictures.insert(0, Picture("Inside the model", image, "The window with the median score."))
    return pictures
