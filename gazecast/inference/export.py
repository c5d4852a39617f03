"""A run as one ONNX file."""

import logging
import warnings

import torch
from torch import Tensor, nn

from gazecast.core.batch import Batch
from gazecast.core.density import BOX_PROBABILITY
from gazecast.core.devices import CPU
from gazecast.core.errors import GazecastError
from gazecast.core.outputs import OutputFile
from gazecast.core.runs import Run
from gazecast.models.backbones.pretrained import INPUT_SIZE
from gazecast.models.loading import load_encoder, load_forecaster
from gazecast.models.settings import InputKind, sees_frames, sees_gaze

OUTPUTS = ("log_density", "points", "boxes")

log = logging.getLogger(__name__)


class _Exported(nn.Module):
    def __init__(self, run: Run, kind: InputKind | None) -> None:
        super().__init__()
        self.forecaster = load_forecaster(run, CPU)
        model = self.forecaster.network
        self.kind = kind or model.kinds[-1]
        if self.kind not in model.kinds:
            raise GazecastError(f"{run} cannot take {kind!r} as inputs; it serves {', '.join(model.kinds)}")
        self.encoder = load_encoder(run, CPU) if sees_frames(self.kind) else None
        self.history = model.window.gaze_history(model.spec.fps)
        self.examples: dict[str, Tensor] = {}
        if sees_frames(self.kind):
            width, height = model.window.frame_size
            self.examples["frames"] = torch.zeros(1, len(model.window.frames_s), height, width, 3, dtype=torch.uint8)
        if sees_gaze(self.kind):
            self.examples["past_gaze"] = torch.full((1, self.history, 2), 0.5)
        if self.encoder:
            self.examples["large_frame"] = torch.zeros(1, INPUT_SIZE, INPUT_SIZE, 3, dtype=torch.uint8)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(self.examples, tensors, strict=True))
        past_gaze = given.get("past_gaze", torch.zeros(1, self.history, 2))
        features = self.encoder(given["large_frame"]) if self.encoder else None
        density = self.forecaster.density(Batch(torch.zeros(1), past_gaze, given.get("frames"), features), self.kind)
        points = density.point()
        return density.log_grid(), points, density.box(points, BOX_PROBABILITY)


def export_onnx(run: Run, file: OutputFile, kind: InputKind | None = None) -> dict[str, Tensor]:
    """Write the calibrated model for one input setting, by default its richest. Returns example inputs by name."""
    model = _Exported(run, kind).eval()
    if note := model.forecaster.fallback_note(f"model/{model.kind}"):
        log.warning("%s", note)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            model,
            tuple(model.examples.values()),
            input_names=list(model.examples),
            output_names=list(OUTPUTS),
            verbose=False,
        )
    assert program is not None
    window, fps = model.forecaster.network.window, model.forecaster.network.spec.fps
    lags = window.frame_lags(fps).tolist()
    program.model.metadata_props.update(fps=f"{fps:g}", inputs=model.kind, frame_lags=str(lags))
    with file.writing() as scratch:
        program.save(scratch, external_data=False)
    return model.examples
