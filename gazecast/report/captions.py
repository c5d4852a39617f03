"""The caption that every overlay has: the time, and any text, at a size that follows the frame's."""

from functools import lru_cache
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

_OWN_FONT = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
_SHADE = 0.25  # of the picture's light, which is left behind the text
_MOST_LINES = 3
_CLOCK_SIZES = 6  # the width that is left for the time, in font sizes


def draw_caption(frame: np.ndarray, time: str, text: str) -> None:
    """The text at the top left and the time at the top right, clear of a player's controls."""
    size = max(14, round(max(frame.shape[:2]) / 36))
    clock = _rendered.__wrapped__(time, size, frame.shape[1])  # no two frames have the same, so it is not kept
    _draw(frame[:, -clock.shape[1] :], clock)
    if text:
        _draw(frame, _rendered(text, size, frame.shape[1] - _CLOCK_SIZES * size))


def _draw(frame: np.ndarray, ink: np.ndarray) -> None:
    ink = ink[: frame.shape[0], : frame.shape[1], None]
    corner = frame[: ink.shape[0], : ink.shape[1]]
    corner[:] = corner * _SHADE * (1 - ink) + 255 * ink


@lru_cache(64)
def _rendered(text: str, size: int, width: int) -> np.ndarray:
    """How much of each pixel the letters cover, in lines that fit the width."""
    font, margin, lines = _font(_file_for(text), size), size // 3, [""]
    for word in text.split():
        if lines[-1] and font.getlength(f"{lines[-1]} {word}") > width - 2 * margin:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"{lines[_MOST_LINES - 1]} …"]
    pitch = sum(font.getmetrics())
    image = Image.new("L", (round(max(map(font.getlength, lines))) + 2 * margin, pitch * len(lines) + margin))
    for number, line in enumerate(lines):
        ImageDraw.Draw(image).text((margin, margin // 2 + number * pitch), line, 255, font)
    return np.asarray(image, np.float32) / 255


@lru_cache(16)
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)


def _file_for(text: str) -> str:
    """DejaVu Sans, else an installed font that has all the letters, as Chinese needs."""
    if text.isascii():
        return _OWN_FONT
    letters = {ord(letter) for letter in text if not letter.isspace()}
    installed = (font.fname for font in font_manager.fontManager.ttflist if "LastResort" not in font.fname)
    files = (file for file in (_OWN_FONT, *installed) if Path(file).is_file())
    return next((file for file in files if letters <= font_manager.get_font(file).get_charmap().keys()), _OWN_FONT)
