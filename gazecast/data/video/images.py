"""Folders of numbered images, which stand in for a video."""

import re
from pathlib import Path

import numpy as np

from gazecast.core.errors import GazecastError

NUMBERED_IMAGE = re.compile(r"(?!\.).*?(\d+)\.(?:png|jpe?g|bmp)", re.IGNORECASE)


def numbered_images(folder: Path) -> dict[int, Path]:
    """A folder's images by the number that ends their name, in order."""
    images: dict[int, Path] = {}
    for path in folder.iterdir():
        if (match := NUMBERED_IMAGE.fullmatch(path.name)) and images.setdefault(int(match[1]), path) != path:
            raise GazecastError(f"{folder}: {path.name} and {images[int(match[1])].name} have the same number")
    if not images:
        raise GazecastError(f"{folder}: holds no numbered images, such as 0001.png")
    return dict(sorted(images.items()))


def frame_files(folder: Path) -> list[Path]:
    """The frames in order. Their numbers may start anywhere, but none may be missing."""
    images = numbered_images(folder)
    for expected, number in enumerate(images, min(images)):
        if number != expected:
            raise GazecastError(f"{folder}: frame {expected} is missing")
    return list(images.values())


def read_image(path: Path, size: tuple[int, int] | None = None) -> np.ndarray:
    """An upright RGB image, scaled to `size` (width, height)."""
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise GazecastError(f"{path}: not an image that can be decoded; it may be empty or cut short") from error
    return np.array(image.resize(size, Image.Resampling.BILINEAR) if size else image)
