"""Anticipating gaze over a whole video, in constant memory."""

import logging
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gazecast.core.errors import GazecastError
from gazecast.core.maps import SIZE
from gazecast.core.outputs import Outputs
from gazecast.core.storage import Address
from gazecast.inference.gaze_stream import Forecast, GazeStream
from gazecast.inference.video_steps import VideoSteps
from gazecast.models.settings import sees_gaze

_PLACES = ("x", "y", "peak_x", "peak_y")
_DEFAULT_LEAD_S = 0.5
_SCHEMA = pa.schema(dict.fromkeys(("time_s", "step", "target_time_s", *_PLACES), pa.float64()))

log = logging.getLogger(__name__)


def prediction_outputs(out: Address, command: str, names: list[str], *inputs: Path | None) -> Outputs:
    """The guard on a folder of predictions. Call `drop_other_predictions` once they are written."""
    outputs = Outputs(out, command, inputs)
    outputs.check(*names, *_other_predictions(outputs, names))
    return outputs


def drop_other_predictions(outputs: Outputs, names: list[str]) -> list[Path]:
    """What an earlier prediction left would pass for part of this one. Returns this one's files."""
    for name in _other_predictions(outputs, names):
        outputs.delete(name)
    return [Path(outputs.folder, name) for name in names]


def _other_predictions(outputs: Outputs, names: list[str]) -> list[str]:
    return [name for name in outputs.signed() if name not in names]


def predict_video(
    stream: GazeStream,
    video: Path,
    out: Address,
    gaze_file: Path | None = None,
    overlay: bool = True,
    lead: float | None = None,
    maps: bool = False,
) -> list[Path]:
    """Write `gaze.csv`, and `overlay.mp4` and `maps.npy` if asked. `lead` is in seconds. Returns the files."""
    wanted = {"gaze.csv": True, "maps.npy": maps, "overlay.mp4": overlay}
    names = [name for name in wanted if wanted[name]]
    outputs = prediction_outputs(out, "predict", names, video, gaze_file)
    steps = VideoSteps(video, stream.fps, gaze_file)
    has_own_gaze = gaze_file is not None and steps.gaze.shape[1] == 1
    kind = stream.kind_for(has_own_gaze)
    if sees_gaze(kind) and not has_own_gaze:
        raise GazecastError(f"anticipating from {kind} needs --gaze FILE, with the gaze of one observer")
    ahead = min(round(_DEFAULT_LEAD_S * stream.fps), stream.horizon - 1)
    if lead is not None and overlay:
        ahead = round(lead * stream.fps)
    if not 0 <= ahead < stream.horizon:
        raise GazecastError(f"{stream.run} sees at most {(stream.horizon - 1) / stream.fps:.2f} s ahead; lower --lead")
    log.info("Anticipating %d steps of %s from %s", steps.count, video.name, kind)
    if note := stream.forecaster.fallback_note(f"model/{kind}"):
        log.warning("%s These predictions are that baseline's, whatever the video shows.", note)

    with ExitStack() as stack:
        table_file = stack.enter_context(stack.enter_context(outputs.writing("gaze.csv")).open("wb"))
        table_file.write(f"{','.join(_SCHEMA.names)}\n".encode())
        if maps:
            shape = (steps.count, stream.horizon, SIZE, SIZE)
            log.info("maps.npy takes %.2f GB", np.prod(shape) * 2 / 1e9)
            maps_file = stack.enter_context(stack.enter_context(outputs.writing("maps.npy")).open("wb"))
            np.lib.format.write_array_header_1_0(maps_file, {"descr": "<f2", "fortran_order": False, "shape": shape})

        def maps_ahead() -> Iterator[np.ndarray]:
            done = 0
            for frames, gaze in steps.batches(stream.frame_sizes):
                forecasts = Forecast(stream.advance(frames, gaze, kind))
                pyarrow.csv.write_csv(
                    _rows(forecasts, done, steps), table_file, pyarrow.csv.WriteOptions(include_header=False)
                )
                if maps:
                    maps_file.write(forecasts.log_density.astype("<f2").tobytes())
                done += len(gaze)
                yield from forecasts.density[:, ahead].copy()

        if overlay:
            with outputs.writing("overlay.mp4") as path:
                steps.write_overlay(_delayed(maps_ahead(), ahead, steps.fps), path)
        else:
            deque(maps_ahead(), maxlen=0)
    return drop_other_predictions(outputs, names)


def _rows(forecasts: Forecast, first_step: int, steps: VideoSteps) -> pa.Table:
    now, ahead = (axis.ravel() for axis in np.indices(forecasts.log_density.shape[:2]))
    time_s, target_time_s = (((first_step + step) / steps.fps).round(4) for step in (now, now + ahead))
    places = np.concatenate([forecasts.points, forecasts.peaks], -1).reshape(-1, 4)
    pixels = (places * np.tile([steps.info.width, steps.info.height], 2)).round(2)
    return pa.table([time_s, ahead.astype(float), target_time_s, *pixels.T.copy()], schema=_SCHEMA)


def _delayed(maps_ahead: Iterator[np.ndarray], lead: int, fps: float) -> Iterator[tuple[str, np.ndarray | None]]:
    """Each map at the step that it was made for."""
    waiting: deque[np.ndarray | None] = deque([None] * lead)
    for density in maps_ahead:
        waiting.append(density)
        yield f"anticipated {lead / fps:.2f} s earlier", waiting.popleft()
