"""Heat maps and gaze, drawn on RGB frames."""

import cv2
import numpy as np


def with_heat(frame: np.ndarray, density: np.ndarray) -> np.ndarray:
    """An RGB frame with a map over it, scaled to the map's own range."""
    size = frame.shape[1::-1]
    strength = np.sqrt((density - density.min()) / density.max()).astype(np.float32)
    colours = cv2.applyColorMap((80 + 175 * strength).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    opacity = cv2.resize(0.75 * strength, size)
    return cv2.blendLinear(frame, cv2.resize(colours, size), 1 - opacity, opacity)


def draw_gaze(frame: np.ndarray, places: np.ndarray) -> None:
    """A ring at each valid place."""
    size = frame.shape[1::-1]
    for place in places[~np.isnan(places[:, 0])]:
        for colour, thickness in (((0, 0, 0), 4), ((80, 255, 140), 2)):
            cv2.circle(
                frame, (place * size).astype(int).tolist(), max(3, max(size) // 60), colour, thickness, cv2.LINE_AA
            )
