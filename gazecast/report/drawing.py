"""Heat maps and gaze, drawn on RGB frames."""

import cv2
import numpy as np

_OBSERVER_COLOURS = ((80, 255, 140), (255, 60, 60), (70, 160, 255), (255, 210, 40), (230, 90, 240), (40, 225, 225))
_BLACK = (0, 0, 0)


def with_heat(frame: np.ndarray, density: np.ndarray) -> np.ndarray:
    """An RGB frame with a map over it, scaled to the map's own range."""
    size = frame.shape[1::-1]
    strength = np.sqrt((density - density.min()) / density.max()).astype(np.float32)
    colours = cv2.applyColorMap((80 + 175 * strength).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    opacity = cv2.resize(0.75 * strength, size)
    return cv2.blendLinear(frame, cv2.resize(colours, size), 1 - opacity, opacity)


def draw_gaze(frame: np.ndarray, places: np.ndarray) -> None:
    """A ring at each observer's place, where that is valid."""
    size = frame.shape[1::-1]
    for observer in np.flatnonzero(~np.isnan(places[:, 0])):
        centre = (places[observer] * size).astype(int).tolist()
        for colour, thickness in ((_BLACK, 4), (_OBSERVER_COLOURS[observer % len(_OBSERVER_COLOURS)], 2)):
            cv2.circle(frame, centre, max(3, max(size) // 55), colour, thickness, cv2.LINE_AA)
