"""A run as one ONNX file."""

import logging

import torch
from torch import Tensor

from gazecast.core.density import BOX_PROBABILITY
from gazecast.core.devices import CPU
from gazecast.core.outputs import OutputFile
from gazecast.core.runs import Run
from gazecast.inference.anticipator import Anticipator
from gazecast.inference.onnx_graphs import onnx_program
from gazecast.models.backbones.pretrained import INPUT_SIZE
from gazecast.models.settings import InputKind, sees_gaze

OUTPUTS = ["log_density", "points", "boxes"]

log = logging.getLogger(__name__)


def export_onnx(run: Run, file: OutputFile, kind: InputKind | None = None) -> dict[str, Tensor]:
    """Write the calibrated model for one input setting, by default its richest. Returns example inputs by name."""
    model = Anticipator(run, kind, CPU)
    chosen, forecaster, encoder = model.kinds[-1], model.forecaster, model.encoder
    if note := forecaster.fallback_note(f"model/{chosen}"):
        log.warning("%s", note)
    blank, examples = model.blank_window(chosen), {}
    if blank.frames is not None:
        examples["frames"] = blank.frames
    if sees_gaze(chosen):
        examples["past_gaze"] = blank.past_gaze
    if encoder:
        examples["large_frame"] = torch.zeros(1, INPUT_SIZE, INPUT_SIZE, 3, dtype=torch.uint8)

    def forecast(given: dict[str, Tensor]) -> tuple[Tensor, ...]:
        if encoder:
            given["features"] = encoder(given.pop("large_frame"))
        density = forecaster.density(blank._replace(**given), chosen)
        points = density.point()
        return density.grid().log(), points, density.box(points, BOX_PROBABILITY)

    log.info("Exporting %s", run)
    program = onnx_program(forecast, [forecaster, encoder] if encoder else [forecaster], examples, OUTPUTS)
    lags = forecaster.network.window.frame_lags(model.fps).tolist()
    program.model.metadata_props.update(fps=f"{model.fps:g}", inputs=chosen, frame_lags=str(lags))
    with file.writing() as scratch:
        program.save(scratch, external_data=False)
    return examples
