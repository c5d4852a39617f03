"""Anticipating gaze step by step, as frames and gaze samples arrive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real

import numpy as np
import torch

from gazecast.core import maps
from gazecast.core.batch import Batch
from gazecast.core.cuda_graphs import Graphed
from gazecast.core.devices import pick_device, to_device
from gazecast.core.errors import GazecastError
from gazecast.core.runs import Run
from gazecast.core.storage import Address
from gazecast.data.batches import Gatherer
from gazecast.data.windows import Windows
from gazecast.inference.pushed import checked_frame, checked_place, scaled
from gazecast.models.backbones.pretrained import INPUT_SIZE
from gazecast.models.forecaster import window_for
from gazecast.models.loading import load_encoder, load_forecaster
from gazecast.models.settings import InputKind, sees_gaze


@dataclass(frozen=True)
class Forecast:
    """Where gaze will be at steps 0 to L-1. Places are x, y in 0-1 from the top left of each step's own frame."""

    log_density: np.ndarray  # [steps, 64, 64]

    @cached_property
    def density(self) -> np.ndarray:
        return np.asarray(np.exp(self.log_density))

    @cached_property
    def points(self) -> np.ndarray:
        """`[steps, 2]`: the spatial medians, which have the least expected distance to the gaze."""
        return maps.spatial_median(torch.from_numpy(self.density)).numpy()

    @cached_property
    def peaks(self) -> np.ndarray:
        return maps.peak(torch.from_numpy(self.log_density)).numpy()

    def region(self, probability: float = 0.9) -> np.ndarray:
        """`[steps, 64, 64]`, true in the smallest region that holds the gaze with that probability."""
        if not (isinstance(probability, Real) and 0 < probability < 1):
            raise GazecastError(f"a region's probability lies between 0 and 1, not at {probability}")
        threshold = maps.region_threshold(torch.from_numpy(self.density), probability).numpy()
        return np.asarray(self.density >= threshold[:, None, None])


class GazeStream:
    """`inputs` fixes what the model may see. By default it uses video, and gaze too once some has been pushed."""

    def __init__(self, run: Address, inputs: InputKind | None = None, device: str | torch.device = "auto") -> None:
        self.run, self._device = Run(run), pick_device(device)
        self.forecaster = load_forecaster(self.run, self._device)
        model = self.forecaster.network
        self.fps, self.horizon, self.kinds = model.spec.fps, self.forecaster.horizon, model.kinds
        if inputs is not None and inputs not in self.kinds:
            raise GazecastError(f"{self.run} cannot take {inputs!r} as inputs; it serves {', '.join(self.kinds)}")
        self._fixed_kind = inputs
        self._window = window_for(model, [inputs] if inputs else self.kinds)
        self._encoder = load_encoder(self.run, self._device) if self._window.frames_s else None
        self._graphs: dict[InputKind, Graphed] = {}
        self.reset()

    @property
    def frame_sizes(self) -> list[tuple[int, int]]:
        """What frames are scaled to: no size for gaze alone, and a second one for a pretrained encoder."""
        if not self._window.frames_s:
            return []
        return [self._window.frame_size, (INPUT_SIZE, INPUT_SIZE)] if self._encoder else [self._window.frame_size]

    def reset(self) -> None:
        """Forget the past, as at a cut."""
        width, height = self._window.frame_size
        self._gaze, self._frames = np.empty((0, 2), np.float32), np.empty((0, height, width, 3), np.uint8)
        self._pushed, self._has_gaze = 0, False

    def push(self, frame: np.ndarray | None, gaze: Sequence[float] | np.ndarray | None = None) -> Forecast:
        """Take the next step's RGB uint8 frame, of any size, and its gaze (x, y in 0-1; None or NaN if lost)."""
        place = checked_place(gaze)
        frames = [scaled(checked_frame(frame), size) for size in self.frame_sizes]
        self._has_gaze |= not np.isnan(place[0])
        return Forecast(self.advance([each[None] for each in frames], place[None], self.kind_for(self._has_gaze))[0])

    def kind_for(self, has_gaze: bool) -> InputKind:
        usable = [kind for kind in self.kinds if has_gaze or not sees_gaze(kind)] or self.kinds
        return self._fixed_kind or usable[-1]

    @torch.inference_mode()
    def advance(self, frames: Sequence[np.ndarray], gaze: np.ndarray, kind: InputKind) -> np.ndarray:
        """Push several steps: frames `[steps, height, width, 3]` for each of `frame_sizes`, and gaze `[steps, 2]`."""
        window, device = self._window, self._device
        positions = self._pushed + np.arange(len(gaze))
        self._pushed += len(gaze)
        self._gaze = np.concatenate([self._gaze[-window.gaze_history(self.fps) :], gaze], dtype=np.float32)
        if frames:
            self._frames = np.concatenate([self._frames[-1 - window.frame_lags(self.fps).max() :], frames[0]])
        encoder = self._encoder
        gatherer = Gatherer(  # each memory ends at the latest step
            window,
            self.fps,
            device,
            gaze_at=lambda wanted, _: self._gaze[wanted - self._pushed],
            frames_at=lambda wanted: to_device(self._frames[wanted - self._pushed], device),
            features_at=(lambda _: encoder(to_device(frames[1], device))) if encoder else None,
        )
        batch = gatherer.gather(Windows.at(positions), room=positions)
        return np.asarray(self._pass(kind, len(gaze))(batch).cpu().numpy())

    def _pass(self, kind: InputKind, steps: int) -> Callable[[Batch], torch.Tensor]:
        """On a GPU, single steps replay a graph, as their kernels take longer to launch than to run."""
        eager = partial(self.forecaster, kind=kind)
        if self._device.type != "cuda" or steps > 1 or not self.forecaster.network.is_static:
            return eager
        if kind not in self._graphs:
            self._graphs[kind] = Graphed(eager)
        return self._graphs[kind]
