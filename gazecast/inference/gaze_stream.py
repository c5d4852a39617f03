"""Anticipating gaze live, as frames and gaze samples arrive."""

import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from gazecast.core.batch import Batch
from gazecast.core.devices import to_device
from gazecast.core.errors import GazecastError
from gazecast.core.storage import Address
from gazecast.inference.anticipator import Anticipator
from gazecast.inference.forecast import Forecast
from gazecast.inference.memories import FrameMemory, GazeMemory
from gazecast.inference.pushed import checked_frame, checked_place, scaled
from gazecast.models.settings import InputKind, sees_frames

_SLOWEST_INTERVAL_S, _SLOWEST_INTERVAL_STEPS = 0.45, 4  # past both, a tracker's times cannot be seconds
_PUSHES_TO_TELL_THE_UNIT = 32


class GazeStream:
    """`inputs` fixes what the model may see. By default it uses video and gaze, each once some has been pushed.

    `compile` makes pushes on a CPU quicker, and the first stream of a run some seconds slower to start.
    """

    def __init__(
        self, run: Address, inputs: InputKind | None = None, device: str | torch.device = "auto", compile: bool = True
    ) -> None:
        self._model = Anticipator(run, inputs, device)
        if compile:
            self._model.compile()
        self.fps, self.horizon = self._model.fps, self._model.horizon
        self._position = torch.zeros(1, dtype=torch.long, device=self._model.device)
        self.reset()

    def reset(self) -> None:
        """Forget the past, as at a cut."""
        window = self._model.window
        self._gaze, self._frames = GazeMemory(window.gaze_history(self.fps)), FrameMemory(window.frame_lags(self.fps))
        self._features: Tensor | None = None
        self._first_time_s: float | None = None
        self._pushed, self._now = 0, 0.0

    @torch.inference_mode()
    def push(
        self, frame: np.ndarray | None, gaze: Sequence[float] | np.ndarray | None = None, time_s: float | None = None
    ) -> Forecast:
        """Take an RGB uint8 frame of any size, and gaze (x, y in 0-1; None or NaN if lost).

        Without `time_s`, each push is the next step. With it, either may be None, and each may have any rate.
        """
        model, place, time = self._model, checked_place(gaze), self._time_in_steps(time_s)
        has_place = not math.isnan(place[0])
        has_frame = bool(model.frame_sizes) and (frame is not None or time_s is None)
        frames = [scaled(checked_frame(frame), size) for size in model.frame_sizes] if has_frame else []
        kind = model.kind_for(has_place or not self._gaze.is_empty, has_frame or not self._frames.is_empty)
        if sees_frames(kind) and not has_frame and self._frames.is_empty:
            raise GazecastError(f"anticipating from {kind} needs a frame; push one first")
        if (has_place and time < self._gaze.latest_time) or (has_frame and time < self._frames.latest_time):
            raise GazecastError(f"time_s={time_s} is earlier than that of the push before; at a cut, call reset()")
        interval = 0 if time_s is None else self._checked_interval()

        if not self._pushed:
            self._first_time_s = time_s
        self._pushed, self._now = self._pushed + 1, max(self._now, time)
        if has_place:
            self._gaze.add(time, place)
        if has_frame:
            self._frames.add(time, frames[0])
            self._features = model.encoder(to_device(frames[1][None], model.device)) if model.encoder else None
        past_gaze = to_device(self._gaze.past(self._now, interval)[None], model.device)
        past_frames = to_device(self._frames.past(self._now)[None], model.device) if sees_frames(kind) else None
        density = model.density(Batch(self._position, past_gaze, past_frames, self._features), kind)
        return Forecast(density, (self._first_time_s or 0) + self._now / self.fps, self.fps, self.horizon)

    def _time_in_steps(self, time_s: float | None) -> float:
        """Since the first push."""
        if self._pushed and (time_s is None) != (self._first_time_s is None):
            raise GazecastError("give time_s with every push or with none; to change, call reset()")
        if time_s is None:
            return self._pushed
        if not (isinstance(time_s, Real) and math.isfinite(time_s)):
            raise GazecastError(f"time_s is a number of seconds, not {time_s!r}")
        return 0 if self._first_time_s is None else (float(time_s) - float(self._first_time_s)) * self.fps

    def _checked_interval(self) -> float:
        interval = self._gaze.usual_interval()
        is_slow = interval > max(_SLOWEST_INTERVAL_STEPS, _SLOWEST_INTERVAL_S * self.fps)
        if is_slow and self._pushed == _PUSHES_TO_TELL_THE_UNIT:
            raise GazecastError(
                f"gaze comes every {interval / self.fps:.3g} s, so time_s is probably not in seconds; "
                "convert it, and call reset()"
            )
        return interval
