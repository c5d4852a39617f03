"""Saliency from contrast in intensity, colour and orientation."""

from functools import cache

import cv2
import numpy as np

from gazecast.models.saliency.scaling import resized, smoothed

_INPUT = 128
_GRAPH = 16
_GABORS = [cv2.getGaborKernel((7, 7), 1.8, angle, 4.5, 1, 0, cv2.CV_32F) for angle in np.arange(4) * np.pi / 4]


def itti_koch(frame: np.ndarray) -> np.ndarray:
    """Itti, Koch and Niebur (1998): centre-surround differences, weighted towards maps with one clear peak."""
    conspicuities = []
    for family in _feature_pyramids(frame, range(6)):
        contrasts = [
            _promoted(resized(abs(levels[centre] - resized(levels[centre + gap], len(levels[centre]))), 32))
            for levels in family
            for centre in (1, 2)
            for gap in (2, 3)
        ]
        conspicuities.append(_promoted(np.sum(contrasts, axis=0)))
    return smoothed(resized(np.sum(conspicuities, axis=0)), 2)


def gbvs(frame: np.ndarray) -> np.ndarray:
    """Harel, Koch and Perona (2006): where a walk between unlike places settles, concentrated by a second walk."""
    wide, narrow = _nearness(0.15), _nearness(0.06)
    total = np.zeros(_GRAPH**2, np.float32)
    for family in _feature_pyramids(frame, range(1, 3)):
        for level in (level for levels in family for level in levels):
            values = resized(level, _GRAPH).ravel()
            if np.ptp(values) > 1e-3:
                # Both walks are reversible, so their equilibria have a closed form.
                activation = (abs(values[:, None] - values) * wide).sum(1)
                concentrated = activation * (narrow @ activation)
                total += concentrated / concentrated.sum() / len(family)
    return smoothed(resized(total.reshape(_GRAPH, _GRAPH)), 1.5)


def _feature_pyramids(frame: np.ndarray, levels: range) -> list[list[list[np.ndarray]]]:
    """Intensity, colour and orientation; each a list of features, and each of those a list of levels."""
    image = resized(frame, _INPUT).astype(np.float32) / 255
    red, green, blue = cv2.split(image)
    brightest = np.maximum(np.maximum(np.maximum(red, green), blue), 0.1)

    def pyramid(feature: np.ndarray) -> list[np.ndarray]:
        scales = [feature]
        while len(scales) < levels.stop:
            scales.append(cv2.pyrDown(scales[-1]))
        return scales[levels.start :]

    intensity = pyramid((red + green + blue) / 3)
    colours = [pyramid((red - green) / brightest), pyramid((blue - np.minimum(red, green)) / brightest)]
    orientations = [[abs(cv2.filter2D(level, -1, gabor - gabor.mean())) for level in intensity] for gabor in _GABORS]
    return [[intensity], colours, orientations]


def _promoted(feature: np.ndarray) -> np.ndarray:
    """Scale to 0-1, times the squared gap between the highest peak and the mean of the others."""
    if feature.max() < 1e-3:
        return np.zeros_like(feature)
    feature = feature / feature.max()
    peaks = feature[(feature == cv2.dilate(feature, np.ones((5, 5), np.uint8))) & (feature > 0.1)]
    return np.asarray(feature * (1 - (peaks.sum() - 1) / max(len(peaks) - 1, 1)) ** 2, np.float32)


@cache
def _nearness(sigma: float) -> np.ndarray:
    axis = np.arange(_GRAPH, dtype=np.float32) / _GRAPH
    along = np.exp(np.maximum(-((axis[:, None] - axis) ** 2) / (2 * sigma**2), -20))
    return np.kron(along, along)
