"""Anticipating gaze over a whole video, in constant memory."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch

from gazecast.core.batch import Batch
from gazecast.core.console import with_progress
from gazecast.core.devices import map_in_threads
from gazecast.core.errors import GazecastError
from gazecast.core.maps import SIZE, peak
from gazecast.core.outputs import Outputs
from gazecast.core.storage import Address
from gazecast.inference.anticipator import Anticipator
from gazecast.inference.video_steps import VideoSteps
from gazecast.models.settings import InputKind, sees_gaze

_PLACES = ("x", "y", "peak_x", "peak_y")
_DEFAULT_LEAD_S = 0.5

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
    model: Anticipator,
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
    steps = VideoSteps(video, model.fps, gaze_file)
    has_own_gaze = gaze_file is not None and steps.gaze.shape[1] == 1
    kind = model.kind_for(has_own_gaze)
    if sees_gaze(kind) and not has_own_gaze:
        raise GazecastError(f"anticipating from {kind} needs --gaze FILE, with the gaze of one observer")
    ahead = min(round(_DEFAULT_LEAD_S * model.fps), model.horizon - 1)
    if lead is not None and overlay:
        ahead = round(lead * model.fps)
    elif lead is not None:
        log.warning("--lead has no effect without the overlay; gaze.csv has every step ahead.")
    if not 0 <= ahead < model.horizon:
        raise GazecastError(f"{model.run} sees at most {(model.horizon - 1) / model.fps:.2f} s ahead; lower --lead")
    log.info("Anticipating %d steps of %s from %s", steps.count, video.name, kind)
    warn_of_fallback(model, kind)

    with ExitStack() as stack:
        write = stack.enter_context(writing_places(outputs, _PLACES, np.arange(model.horizon), model.fps))
        if maps:
            shape = (steps.count, model.horizon, SIZE, SIZE)
            log.info("maps.npy takes %.2f GB", np.prod(shape) * 2 / 1e9)
            maps_file = stack.enter_context(stack.enter_context(outputs.writing("maps.npy")).open("wb"))
            np.lib.format.write_array_header_1_0(maps_file, {"descr": "<f2", "fortran_order": False, "shape": shape})

        def anticipate(batch: Batch) -> tuple[np.ndarray, torch.Tensor]:
            density = model.density(batch, kind)
            grid = density.grid()
            return torch.cat([density.point(), peak(grid)], -1).numpy(), grid

        def maps_ahead() -> Iterator[np.ndarray]:
            done, batches = 0, ((model.advance(*each),) for each in steps.batches(model.frame_sizes))
            for places, grid in map_in_threads(anticipate, batches, model.device):
                write(done, (places * np.tile([steps.info.width, steps.info.height], 2)).round(2))
                if maps:
                    maps_file.write(grid.log().half().numpy().astype("<f2", copy=False).tobytes())
                done += len(places)
                yield from grid[:, ahead].numpy()

        if overlay:
            with outputs.writing("overlay.mp4") as path:
                steps.write_overlay(_delayed(maps_ahead(), ahead, steps.fps), path)
        else:
            deque(with_progress(maps_ahead(), steps.count, f"Anticipating {video.name}"), maxlen=0)
    return drop_other_predictions(outputs, names)


def warn_of_fallback(model: Anticipator, kind: InputKind) -> None:
    if note := model.forecaster.fallback_note(f"model/{kind}"):
        log.warning("%s These predictions are that baseline's.", note)


@contextmanager
def writing_places(
    outputs: Outputs, names: Sequence[str], ahead: np.ndarray, fps: float
) -> Iterator[Callable[[int, np.ndarray], None]]:
    """`gaze.csv`, through a function that takes a first step and values `[steps, len(ahead), len(names)]`."""
    header = ["time_s", "step", "target_time_s", *names]

    def write(first_step: int, values: np.ndarray) -> None:
        now, step = (axis.ravel() for axis in np.meshgrid(first_step + np.arange(len(values)), ahead, indexing="ij"))
        times = [(now / fps).round(4), step.round(4), ((now + step) / fps).round(4)]
        table = pa.table([*times, *values.reshape(len(now), -1).T.copy()], header)
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))

    with outputs.writing("gaze.csv") as path, path.open("wb") as file:
        file.write(f"{','.join(header)}\n".encode())
        yield write


def _delayed(maps_ahead: Iterator[np.ndarray], lead: int, fps: float) -> Iterator[tuple[str, np.ndarray | None]]:
    """Each map at the step that it was made for."""
    waiting: deque[np.ndarray | None] = deque([None] * lead)
    for density in maps_ahead:
        waiting.append(density)
        yield f"anticipated {lead / fps:.2f} s earlier", waiting.popleft()
