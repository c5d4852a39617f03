"""A video with gaze, heat maps and captions over it."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gazecast.data.video.reader import decode, probe
from gazecast.data.video.writer import video_writer
from gazecast.report.drawing import draw_caption, draw_gaze, with_heat

_SIDES_PX = (480, 1280)  # the longer side is scaled into this range


class Annotation(NamedTuple):
    gaze: np.ndarray  # [observers, 2]
    caption: str
    density: np.ndarray | None = None


def write_overlay(video: Path, indices: np.ndarray, fps: float, annotations: Iterable[Annotation], path: Path) -> None:
    """Write those frames of a video, each under its annotation."""
    info = probe(video)
    longer = max(info.width, info.height)
    scale = np.clip(longer, *_SIDES_PX) / longer
    width, height = (max(2, round(side * scale / 2) * 2) for side in (info.width, info.height))
    with video_writer(path, fps) as write:
        for decoded, (gaze, caption, density) in zip(decode(video, indices, (width, height)), annotations, strict=True):
            frame = decoded.copy() if density is None else with_heat(decoded, density)
            draw_gaze(frame, gaze)
            draw_caption(frame, caption)
            write(frame)
