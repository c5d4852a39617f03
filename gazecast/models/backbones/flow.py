"""Optical flow from step to step, as the camera's motion and that of things in front of it."""

import math
from collections.abc import Iterable, Iterator

import cv2
import numpy as np

FLOW_GRID = 16
FLOW_CHANNELS = 5
_SIDE = 128
_SLOW_PX_PER_S = 4  # faster motion counts by its logarithm


def flow_frame_size(aspect: float) -> tuple[int, int]:
    return max(32, round(_SIDE * math.sqrt(aspect))), max(32, round(_SIDE / math.sqrt(aspect)))


def flow_fields(frames: Iterable[np.ndarray], fps: float) -> Iterator[np.ndarray]:
    """Since the frame before, `[FLOW_GRID, FLOW_GRID, 5]`: things' x, y and speed, then the camera's x and y."""
    estimator, before = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST), None
    for frame in frames:
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        flow = estimator.calc(grey if before is None else before, grey, None)  # type: ignore[call-overload]
        flow = cv2.resize(flow, (2 * FLOW_GRID, 2 * FLOW_GRID), interpolation=cv2.INTER_AREA) * fps / _SLOW_PX_PER_S
        camera = np.median(flow, axis=(0, 1))
        own = flow - camera
        field = np.dstack([own, np.linalg.norm(own, axis=2), np.broadcast_to(camera, own.shape)])
        yield (np.sign(field) * np.log1p(abs(field))).reshape(FLOW_GRID, 2, FLOW_GRID, 2, -1).mean((1, 3))
        before = grey
