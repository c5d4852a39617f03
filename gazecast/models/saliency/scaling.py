"""Resizing, and the step from a saliency map to a log map."""

import cv2
import numpy as np

MAP_SIZE = 64


def resized(image: np.ndarray, size: int = MAP_SIZE) -> np.ndarray:
    shrinking = min(image.shape[:2]) >= size
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def smoothed(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def grey(frame: np.ndarray, size: int) -> np.ndarray:
    return resized(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), size)


def as_log_map(saliency: np.ndarray) -> np.ndarray:
    """The log of maps `[..., 64, 64]`, each scaled to 0-1 and lifted a little. A flat map stays flat."""
    lifted = saliency - saliency.min((-2, -1), keepdims=True)
    return np.log(lifted / np.maximum(lifted.max((-2, -1), keepdims=True), 1e-12) + 0.02).astype(np.float32)
