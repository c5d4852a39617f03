"""A gaze run, loaded to anticipate from frames and gaze that are in no store."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gazecast.core.batch import Batch
from gazecast.core.cuda_graphs import Graphed
from gazecast.core.density import Density
from gazecast.core.devices import pick_device, to_device
from gazecast.core.errors import GazecastError
from gazecast.core.runs import Run
from gazecast.core.storage import Address
from gazecast.data.batches import Gatherer
from gazecast.data.windows import Windows
from gazecast.models.backbones.pretrained import INPUT_SIZE
from gazecast.models.forecaster import window_for
from gazecast.models.loading import load_encoder, load_forecaster
from gazecast.models.settings import InputKind, sees_frames, sees_gaze


class Anticipator:
    """`inputs` fixes what the model may see."""

    def __init__(self, run: Address, inputs: InputKind | None = None, device: str | torch.device = "auto") -> None:
        self.run, self.device = Run(run), pick_device(device)
        self.forecaster = load_forecaster(self.run, self.device)
        model = self.forecaster.network
        self.fps, self.horizon = model.spec.fps, self.forecaster.horizon
        if inputs is not None and inputs not in model.kinds:
            raise GazecastError(f"{self.run} cannot take {inputs!r} as inputs; it serves {', '.join(model.kinds)}")
        self.kinds = (inputs,) if inputs else model.kinds
        self.window = window_for(model, self.kinds)
        self.encoder = load_encoder(self.run, self.device) if self.window.frames_s else None
        self._graphs: dict[InputKind, Graphed] = {}
        self.reset()

    @property
    def frame_sizes(self) -> list[tuple[int, int]]:
        """What frames are scaled to: no size for gaze alone, and a second one for a pretrained encoder."""
        if not self.window.frames_s:
            return []
        return [self.window.frame_size, (INPUT_SIZE, INPUT_SIZE)] if self.encoder else [self.window.frame_size]

    def kind_for(self, has_gaze: bool, has_frames: bool = True) -> InputKind:
        """The richest input setting that has what it needs, or else the richest."""
        fed = [kind for kind in self.kinds if has_frames or not sees_frames(kind)] or self.kinds
        return ([kind for kind in fed if has_gaze or not sees_gaze(kind)] or fed)[-1]

    def reset(self) -> None:
        """Forget the steps that `advance` has had."""
        width, height = self.window.frame_size
        self._gaze, self._frames = np.empty((0, 2), np.float32), np.empty((0, height, width, 3), np.uint8)
        self._steps_done = 0

    @torch.inference_mode()
    def advance(self, frames: Sequence[np.ndarray], gaze: np.ndarray, kind: InputKind) -> Density:
        """The next steps: frames `[steps, height, width, 3]` for each of `frame_sizes`, and gaze `[steps, 2]`."""
        window, device, encoder = self.window, self.device, self.encoder
        positions = self._steps_done + np.arange(len(gaze))
        self._steps_done += len(gaze)
        self._gaze = np.concatenate([self._gaze[-window.gaze_history(self.fps) :], gaze], dtype=np.float32)
        if frames:
            self._frames = np.concatenate([self._frames[-1 - window.frame_lags(self.fps).max() :], frames[0]])
        gatherer = Gatherer(  # each memory ends at the latest step
            window,
            self.fps,
            device,
            gaze_at=lambda wanted, _: self._gaze[wanted - self._steps_done],
            frames_at=(lambda wanted: to_device(self._frames[wanted - self._steps_done], device)) if frames else None,
            features_at=(lambda _: encoder(to_device(frames[1], device))) if encoder and frames else None,
        )
        return self.density(gatherer.gather(Windows.at(positions), room=positions), kind)

    def density(self, batch: Batch, kind: InputKind) -> Density:
        """`[batch, horizon]`, on the CPU."""
        if self.device.type == "cpu":
            return self.forecaster.density(batch, kind)
        return self._pass(kind, len(batch.past_gaze))(batch).each(Tensor.cpu)

    def _pass(self, kind: InputKind, windows: int) -> Callable[[Batch], Density]:
        """On a GPU, single windows replay a graph, as their kernels take longer to launch than to run."""
        eager = partial(self.forecaster.density, kind=kind)
        if self.device.type != "cuda" or windows > 1 or not self.forecaster.network.is_static:
            return eager
        if kind not in self._graphs:
            self._graphs[kind] = Graphed(eager)
        return self._graphs[kind]
