"""Anticipating gaze step by step, as frames and gaze samples arrive."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
import torch

from gazecast.config import InputKind
from gazecast.data.batches import FRAME_LAGS, GAZE_HISTORY, Inputs, to_device
from gazecast.errors import GazecastError
from gazecast.graphs import Graphed
from gazecast.models import maps, pretrained
from gazecast.runs import Run
from gazecast.team import pick_device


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
        if not 0 < probability < 1:
            raise GazecastError(f"a region's probability lies between 0 and 1, not at {probability}")
        threshold = maps.region_threshold(torch.from_numpy(self.density), probability).numpy()
        return np.asarray(self.density >= threshold[:, None, None])


class Stream:
    """A trained run with a short memory. Push once a step, that is, `fps` times a second.

    `inputs` fixes what the model may see. By default it uses video, and gaze too once some has been pushed.
    """

    def __init__(self, run: str | Path, inputs: InputKind | None = None, device: str = "auto") -> None:
        self.run, self._device = Run(run), pick_device(device)
        self._forecaster = self.run.load_forecaster(self._device)
        self._encoder = self.run.load_encoder(self._device)
        self.fps: float = self.run.config.data.fps or 0
        self.horizon = self.run.config.model.horizon
        self.kinds = self._forecaster.network.kinds
        if inputs is not None and inputs not in self.kinds:
            raise GazecastError(f"{self.run} cannot take {inputs!r} as inputs; it serves {', '.join(self.kinds)}")
        self._fixed_kind = inputs
        self._graphs: dict[InputKind, Graphed] = {}
        self.reset()

    @property
    def frame_sizes(self) -> tuple[int, ...]:
        """The square sizes that frames are scaled to: none for gaze alone, two with a pretrained encoder."""
        if "gaze" in (self._fixed_kind, self.kinds[0]):
            return ()
        return (maps.SIZE, pretrained.INPUT_SIZE) if self._encoder else (maps.SIZE,)

    def reset(self) -> None:
        """Forget the past, as at a cut."""
        self._gaze = np.full((GAZE_HISTORY, 2), np.nan, np.float32)
        self._frames: np.ndarray | None = None
        self._has_gaze = False

    def push(self, frame: np.ndarray | None, gaze: Sequence[float] | np.ndarray | None = None) -> Forecast:
        """Take the next step's RGB uint8 frame, of any size, and its gaze (x, y in 0-1; None or NaN if lost)."""
        place = np.full(2, np.nan) if gaze is None else np.asarray(gaze, np.float32)
        if place.shape != (2,) or (abs(place) > 3).any():
            raise GazecastError(f"gaze is x and y in 0-1 from the top left of the frame, not {gaze}")
        if (place < 0).any() or (place > 1).any() or not place.any() or np.isnan(place).any():
            place = np.full(2, np.nan)
        scaled = []
        if self.frame_sizes:
            if (
                not isinstance(frame, np.ndarray)
                or frame.dtype != np.uint8
                or frame.shape[2:] != (3,)
                or not frame.size
            ):
                raise GazecastError("a frame is an RGB uint8 array [height, width, 3]")
            scaled = [cv2.resize(frame, (size, size), interpolation=cv2.INTER_AREA)[None] for size in self.frame_sizes]
        self._has_gaze |= not np.isnan(place[0])
        return Forecast(self.advance(scaled, place[None], self.kind_for(self._has_gaze))[0])

    def kind_for(self, has_gaze: bool) -> InputKind:
        usable = [kind for kind in self.kinds if has_gaze or "gaze" not in kind] or self.kinds
        return self._fixed_kind or usable[-1]

    @torch.inference_mode()
    def advance(self, frames: Sequence[np.ndarray], gaze: np.ndarray, kind: InputKind) -> np.ndarray:
        """Push several steps: frames `[steps, size, size, 3]` for each of `frame_sizes`, and gaze `[steps, 2]`."""
        steps = np.arange(len(gaze))[:, None]
        all_gaze = np.concatenate([self._gaze, gaze], dtype=np.float32)
        self._gaze = all_gaze[-GAZE_HISTORY:]
        lagged, features = None, None
        if frames:
            earlier = frames[0][:1].repeat(FRAME_LAGS[-1], 0) if self._frames is None else self._frames
            all_frames = np.concatenate([earlier, frames[0]])
            self._frames = all_frames[-FRAME_LAGS[-1] :]
            lagged = to_device(all_frames[steps + FRAME_LAGS[-1] - FRAME_LAGS], self._device)
            features = self._encoder(to_device(frames[1], self._device)) if self._encoder else None
        past_gaze = to_device(all_gaze[steps + GAZE_HISTORY - np.arange(GAZE_HISTORY)], self._device)
        inputs = Inputs(past_gaze.new_zeros(len(gaze), dtype=torch.long), past_gaze, lagged, features)
        return np.asarray(self._pass(kind, len(gaze))(inputs).cpu().numpy())

    def _pass(self, kind: InputKind, steps: int) -> Callable[[Inputs], torch.Tensor]:
        """On a GPU, single steps replay a graph, as their kernels take longer to launch than to run."""
        eager = partial(self._forecaster, kind=kind)
        if self._device.type != "cuda" or steps > 1:
            return eager
        if kind not in self._graphs:
            self._graphs[kind] = Graphed(eager)
        return self._graphs[kind]
