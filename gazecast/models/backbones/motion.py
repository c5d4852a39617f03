"""Motion from step to step: optical flow for large things and the camera, and patches of pixels for small things."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from torch import Tensor

FLOW_GRID, FLOW_CHANNELS = 16, 5
PATCHES, PATCH_SIDE = 8, 8
PATCH_VALUES = 6 * PATCH_SIDE**2
_SIZES = (FLOW_GRID**2 * FLOW_CHANNELS, PATCHES * PATCH_VALUES, PATCHES * 2, PATCHES)
MOTION_SIZE = sum(_SIZES)

_SIDE = 128
_SLOW_PX_PER_S = 4  # faster motion counts by its logarithm
_LEAST_CHANGE = 2  # in levels of 0-255, summed over the colours


class Motion(NamedTuple):
    """Since the step before."""

    flow: Tensor  # [..., FLOW_GRID, FLOW_GRID, 5]: things' x, y and speed, then the camera's x and y
    patches: Tensor  # [..., PATCHES, PATCH_VALUES]: both frames' pixels where they differ most
    places: Tensor  # [..., PATCHES, 2]: of those, in 0-1
    has_patch: Tensor  # [..., PATCHES]: 0 where too little has changed to fill them all

    @classmethod
    def unpacked(cls, rows: Tensor) -> "Motion":
        flow, patches, places, has_patch = (part.float() for part in rows.split(_SIZES, -1))
        return cls(
            flow.unflatten(-1, (FLOW_GRID, FLOW_GRID, -1)),
            patches.unflatten(-1, (PATCHES, -1)),
            places.unflatten(-1, (PATCHES, 2)),
            has_patch,
        )


def motion_frame_size(aspect: float) -> tuple[int, int]:
    return max(32, round(_SIDE * math.sqrt(aspect))), max(32, round(_SIDE / math.sqrt(aspect)))


def motion_between(before: np.ndarray | None, frame: np.ndarray, fps: float) -> np.ndarray:
    """A `Motion`, packed into one row. The first step has no frame before it."""
    if before is None:
        return np.zeros(MOTION_SIZE, np.float16)
    parts = _flow(before, frame, fps), *_changed_patches(before, frame)
    return np.concatenate([part.ravel() for part in parts], dtype=np.float16)


def _flow(before: np.ndarray, frame: np.ndarray, fps: float) -> np.ndarray:
    first, second = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (before, frame))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(first, second, None)  # type: ignore[call-overload]
    flow = cv2.resize(flow, (2 * FLOW_GRID,) * 2, interpolation=cv2.INTER_AREA) * fps / _SLOW_PX_PER_S
    camera = np.median(flow, axis=(0, 1))
    own = flow - camera
    field = np.dstack([own, np.hypot(own[..., 0], own[..., 1]), np.broadcast_to(camera, own.shape)])
    return np.asarray(cv2.resize(np.sign(field) * np.log1p(abs(field)), (FLOW_GRID,) * 2))  # means of 2x2


def _changed_patches(before: np.ndarray, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each is centred on a peak of change, so a thing looks alike wherever it is."""
    change = cv2.transform(cv2.absdiff(frame, before).astype(np.float32), np.ones((1, 3)))
    change = cv2.GaussianBlur(change, (0, 0), PATCH_SIDE / 4)
    is_peak = (change >= cv2.dilate(change, np.ones((PATCH_SIDE - 1,) * 2, np.uint8))) & (change > _LEAST_CHANGE)
    peaks = np.argwhere(is_peak)[np.argsort(-change[is_peak], kind="stable")[:PATCHES]]
    around = np.arange(PATCH_SIDE) - PATCH_SIDE // 2
    rows, columns = ((peaks[:, axis, None] + around).clip(0, change.shape[axis] - 1) for axis in (0, 1))
    pixels = np.concatenate([each[rows[:, :, None], columns[:, None]] for each in (frame, before)], -1)

    patches, places = np.zeros((PATCHES, PATCH_VALUES)), np.zeros((PATCHES, 2))
    patches[: len(peaks)] = pixels.reshape(-1, PATCH_VALUES) / 64 - 1
    places[: len(peaks)] = ((peaks + 0.5) / change.shape)[:, ::-1]
    return patches, places, np.arange(PATCHES) < len(peaks)
