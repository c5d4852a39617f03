"""A pretrained encoder's features from a video, beside a loop of timm and a DataLoader."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import timm
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from benchmarks.timing import Row, row, seconds_once
from benchmarks.video import FPS, write_footage
from gazecast import prepare
from gazecast.core.devices import has_bfloat16, pick_device
from gazecast.data.store import Store
from gazecast.inference.features import TokenTracks
from gazecast.models.backbones.loading import encoder_named
from tasks.activity.choices import DEFAULT_BACKBONE

_SECONDS, _SIDE, _FRAMES_PER_S = 60, 196, 4


class Frames(IterableDataset):
    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self.path, self.size = path, size

    def __iter__(self) -> Iterator[Tensor]:
        with av.open(str(self.path)) as file:
            for number, frame in enumerate(file.decode(video=0)):
                if number % (FPS // _FRAMES_PER_S) == 0:
                    pixels = frame.to_ndarray(width=self.size[0], height=self.size[1], format="rgb24")
                    yield torch.from_numpy(pixels).permute(2, 0, 1) / 255


@torch.inference_mode()
def _loop(model: Any, frames: Frames, device: torch.device) -> None:
    with torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
        for batch in DataLoader(frames, 16, num_workers=1):
            model(batch.to(device)).cpu()


def encoding(_: Store) -> Iterator[Row]:
    """Neither side is timed while it loads or compiles its model."""
    device, encoder = pick_device(), encoder_named(DEFAULT_BACKBONE)
    width, height = size = encoder.frame_size(4 / 3, _SIDE)
    model = (
        timm.create_model(DEFAULT_BACKBONE, pretrained=True, num_classes=0, global_pool="", img_size=(height, width))
        .eval()
        .to(device)
    )
    with tempfile.TemporaryDirectory() as scratch:
        write_footage(video := Path(scratch, "data", "a.mp4"), _SECONDS)
        write_footage(short := Path(scratch, "short.mp4"), 16 / _FRAMES_PER_S)
        store, described = (
            prepare(video.parent, Path(scratch, "store")),
            {"digest": "", "channels": encoder.channels, "clip_s": 0},
        )
        tracks = TokenTracks(store, lambda _: encoder, described, round(store.fps / _FRAMES_PER_S), device, False)
        encoder(np.zeros((1, 1, height, width, 3), np.uint8), device)
        ours = seconds_once(partial(tracks.of_frames(_SIDE, 0).make, 0))
        for name, each in (("timm and a DataLoader", model), ("the same, compiled", torch.compile(model))):
            _loop(each, Frames(short, size), device)
            baseline = seconds_once(partial(_loop, each, Frames(video, size), device))
            yield row(f"DINOv2-S features of {_SECONDS} s of 1280x960 video", ours, name, baseline)
