"""Cues from motion and perspective."""

import cv2
import numpy as np

from gazecast.models.saliency.scaling import MAP_SIZE, grey, resized, smoothed

_FLOW_INPUT = 96
_LINE_INPUT = 128
_MAX_LINES = 60


def optical_flow(before: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """Farnebäck's dense flow `[64, 64, 2]`, as shares of the frame."""
    first, second = grey(before, _FLOW_INPUT), grey(frame, _FLOW_INPUT)
    flow = cv2.calcOpticalFlowFarneback(first, second, np.zeros((*first.shape, 2), np.float32), 0.5, 3, 9, 2, 5, 1.1, 0)
    return resized(flow) / _FLOW_INPUT


def flow_magnitude(before: np.ndarray, frame: np.ndarray) -> np.ndarray:
    return smoothed(np.linalg.norm(optical_flow(before, frame), axis=-1), 1.5)


def camera_motion(before: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """How far the whole image moved, x and y as shares of the frame: the median flow."""
    return np.asarray(np.median(optical_flow(before, frame).reshape(-1, 2), axis=0))


def vanishing_point(frame: np.ndarray) -> np.ndarray:
    """A bell where most pairs of slanted lines meet; flat if none do."""
    found = cv2.createLineSegmentDetector().detect(grey(frame, _LINE_INPUT))[0]
    ends = np.empty((0, 2, 2)) if found is None else found.reshape(-1, 2, 2) / _LINE_INPUT
    along = ends[:, 1] - ends[:, 0]
    lengths = np.linalg.norm(along, axis=1)
    slanted = np.flatnonzero((abs(along).min(1) > 0.15 * lengths) & (lengths > 0.06))
    kept = slanted[np.argsort(-lengths[slanted])[:_MAX_LINES]]
    points = np.concatenate([ends[kept], np.ones((len(kept), 2, 1))], axis=-1)
    lines = np.cross(points[:, 0], points[:, 1])
    first, second = np.triu_indices(len(kept), 1)
    x, y, crossing = np.cross(lines[first], lines[second]).T  # `crossing` grows with both lengths and their angle
    meet = abs(crossing) > 1e-6
    votes = np.histogram2d(
        y[meet] / crossing[meet], x[meet] / crossing[meet], MAP_SIZE, [[0, 1]] * 2, weights=abs(crossing[meet])
    )[0]
    votes = smoothed(votes.astype(np.float32), 1.5)
    return smoothed((votes == votes.max()).astype(np.float32), 3.2)
