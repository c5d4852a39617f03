"""A gaze run, loaded to anticipate from frames and gaze that are in no store."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from gazecast.core.batch import Batch
from gazecast.core.cuda_graphs import Graphed
from gazecast.core.density import Bells, Density
from gazecast.core.devices import pick_device, tensors_in, to_device
from gazecast.core.errors import GazecastError
from gazecast.core.runs import WEIGHTS, Run
from gazecast.core.storage import Address, key_of
from gazecast.data.batches import Gatherer
from gazecast.data.windows import Windows
from gazecast.inference.onnx_graphs import compiled
from gazecast.models.backbones.pretrained import GRID, INPUT_SIZE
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
        self._graphs: dict[InputKind, Callable[[Batch], Density]] = {}  # for single windows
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
    def advance(self, frames: Sequence[np.ndarray], gaze: np.ndarray) -> Batch:
        """The windows of the next steps: frames `[steps, ...]` for each of `frame_sizes`, and gaze `[steps, 2]`."""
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
        return gatherer.gather(Windows.at(positions), room=positions)

    def blank_window(self, kind: InputKind) -> Batch:
        """One of the shape that an input setting takes."""
        (width, height), past_gaze = self.window.frame_size, torch.full((1, self.window.gaze_history(self.fps), 2), 0.5)
        frames = torch.zeros(1, len(self.window.frames_s), height, width, 3, dtype=torch.uint8)
        features = torch.zeros(1, self.encoder.components, GRID, GRID).half() if self.encoder else None
        return Batch(torch.zeros(1), past_gaze, *((frames, features) if sees_frames(kind) else (None, None)))

    def compile(self) -> None:
        """On a CPU, run single windows of the richest input setting in ONNX Runtime, if that suits the model."""
        if self.device.type != "cpu" or not self.forecaster.network.is_small:
            return
        kind = self.kinds[-1]
        blank = self.blank_window(kind)
        examples = {name: part for name, part in blank._asdict().items() if part is not None and name != "position"}

        def parts(given: dict[str, Tensor]) -> tuple[Tensor, ...]:
            return tuple(tensors_in(self.forecaster.density(blank._replace(**given), kind)))

        key = key_of(self.run.folder.digest(WEIGHTS), self.run.saved_settings(), kind)
        run = compiled(parts, [self.forecaster], examples, key)

        def density(batch: Batch) -> Density:
            of_map, *bells = run(batch._asdict())
            return Density(of_map, Bells(*bells) if bells else None)

        self._graphs[kind] = density

    @torch.inference_mode()
    def density(self, batch: Batch, kind: InputKind) -> Density:
        """`[batch, horizon]`, on the CPU."""
        eager, is_single = partial(self.forecaster.density, kind=kind), len(batch.past_gaze) == 1
        # On a GPU, the kernels of a single window take longer to launch than to run.
        if is_single and kind not in self._graphs and self.device.type == "cuda" and self.forecaster.network.is_static:
            self._graphs[kind] = Graphed(eager)
        return (self._graphs.get(kind, eager) if is_single else eager)(batch).each(Tensor.cpu)
