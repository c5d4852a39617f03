"""Maps that another tool wrote to a folder, as predictions."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from gazecast.core.batch import Batch
from gazecast.core.errors import GazecastError
from gazecast.data.store import Store
from gazecast.models.saliency.scaling import as_log_map, resized

_SUFFIXES = (".png", ".jpg", ".jpeg", ".npy")


def maps_from_folder(folder: Path, store: Store, horizon: int) -> Callable[[Batch], Tensor]:
    """`folder/RECORDING/FRAME.png` is held for all steps; a `.npy` file may instead hold a map for each step."""

    @cache
    def files_of(index: int) -> tuple[dict[int, Path], np.ndarray]:
        shard = store.shards[index]
        files = [path for path in (folder / shard.name).glob("[!.]*") if path.suffix.lower() in _SUFFIXES]
        numbered = {int(digits[-1]): path for path in files if (digits := re.findall(r"\d+", path.stem))}
        if 0 not in numbered:
            raise GazecastError(f"{folder / shard.name}: expected maps numbered by video frame, from 0.png or 0.npy on")
        return numbered, shard.read_frame_indices(store.folder)

    def read(position: int) -> np.ndarray:
        index = int(store.recording_at[position])
        files, shown = files_of(index)
        frame = int(shown[position - store.starts[index]])
        if frame not in files:
            raise GazecastError(f"{folder / store.shards[index].name}: there is no map for frame {frame}")
        path = files[frame]
        try:
            values = (
                np.load(path)
                if path.suffix.lower() == ".npy"
                else cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH)
            )
            stack = np.asarray(values, np.float32)
        except (ValueError, EOFError, cv2.error) as error:
            raise GazecastError(f"{path}: not a readable map") from error
        if stack.ndim not in (2, 3) or (stack.ndim == 3 and len(stack) != horizon) or not np.isfinite(stack).all():
            raise GazecastError(f"{path}: expected finite values, [height, width] or [{horizon}, height, width]")
        scaled = np.stack([resized(one) for one in stack.reshape(-1, *stack.shape[-2:])])
        return np.broadcast_to(as_log_map(scaled), (horizon, *scaled.shape[1:]))

    def predict(batch: Batch) -> Tensor:
        log_maps = np.stack([read(position) for position in batch.position.tolist()])
        return torch.from_numpy(log_maps).to(batch.position.device)

    return predict
