"""What users push to a stream."""

from collections.abc import Sequence

import cv2
import numpy as np

from gazecast.core.errors import GazecastError


def scaled(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA)


def checked_frame(frame: object) -> np.ndarray:
    if not (isinstance(frame, np.ndarray) and frame.dtype == np.uint8 and frame.shape[2:] == (3,) and frame.size):
        raise GazecastError("a frame is an RGB uint8 array [height, width, 3]")
    return frame


def checked_place(gaze: Sequence[float] | np.ndarray | None) -> np.ndarray:
    """NaN where gaze is lost or off the frame."""
    lost, advice = np.full(2, np.nan), "gaze is x and y in 0-1 from the top left of the frame, not {!r}"
    try:
        place = lost if gaze is None else np.asarray(gaze, np.float32)
    except (TypeError, ValueError, OverflowError) as error:
        raise GazecastError(advice.format(gaze)) from error
    if place.shape != (2,) or (abs(place) > 3).any():
        raise GazecastError(advice.format(gaze))
    return place if place.any() and ((place >= 0) & (place <= 1)).all() else lost
