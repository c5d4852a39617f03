"""Saliency from a frame's spectrum."""

import cv2
import numpy as np

from gazecast.models.saliency.scaling import MAP_SIZE, grey, resized, smoothed


def spectral_residual(frame: np.ndarray) -> np.ndarray:
    """Hou and Zhang (2007): what is left of the log spectrum once its local mean is taken away."""
    spectrum = np.fft.fft2(grey(frame, MAP_SIZE))
    log_amplitude = np.log1p(abs(spectrum))
    residual = log_amplitude - cv2.blur(log_amplitude, (3, 3))
    return smoothed(abs(np.fft.ifft2(np.exp(residual + 1j * np.angle(spectrum)))).astype(np.float32) ** 2, 2.5)


def image_signature(frame: np.ndarray) -> np.ndarray:
    """Hou, Harel and Koch (2012): the image rebuilt from the signs of its DCT, in each Lab channel."""
    channels = cv2.split(cv2.cvtColor(resized(frame), cv2.COLOR_RGB2LAB).astype(np.float32))
    return smoothed(np.sum([cv2.idct(np.sign(cv2.dct(channel).round(3))) ** 2 for channel in channels], axis=0), 2.5)
