"""Running a pretrained encoder, or optical flow, over a store, straight from the decoder and only once."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gazecast.core.devices import autocast
from gazecast.data.shard import Size
from gazecast.data.store import Store
from gazecast.data.tracks import Track
from gazecast.models.backbones import tokens
from gazecast.models.backbones.flow import FLOW_CHANNELS, FLOW_GRID, flow_fields, flow_frame_size
from gazecast.models.backbones.pretrained import (
    BATCH_FRAMES,
    COMPONENTS,
    GRID,
    INPUT_SIZE,
    PretrainedEncoder,
    digest_of_weights,
)
from gazecast.report.terminal import with_progress

_FIT_FRAMES = 128
_SIZE = (INPUT_SIZE, INPUT_SIZE)


def fit_encoder(encoder: PretrainedEncoder, store: Store, positions: np.ndarray) -> None:
    """On frames that are spread evenly over `positions`."""
    sample = positions[np.linspace(0, len(positions) - 1, _FIT_FRAMES).astype(np.int64)]
    frames: list[np.ndarray] = []
    for index in np.unique(store.recording_at[sample]):
        steps = sample[store.recording_at[sample] == index] - store.starts[index]
        frames += store.shards[index].read_frames(store.folder, _SIZE, steps)
    encoder.fit(torch.from_numpy(np.stack(frames)))


def feature_track(encoder: PretrainedEncoder, store: Store) -> Track:
    """A gaze model's features, at every step."""

    def encode(index: int) -> Iterator[np.ndarray]:
        return _encoded(_frames(store, index, "Encoding", _SIZE), encoder, encoder.offset.device)

    key = f"features-{digest_of_weights(encoder)}"
    return store.cache(lambda _: key, (COMPONENTS, GRID, GRID), np.float16, encode)


def token_track(
    store: Store,
    load_encoder: Callable[[], tokens.TokenEncoder],
    described: Mapping[str, Any],
    side: int,
    stride: int,
    device: torch.device,
) -> Track:
    """A classifier's tokens. `described` has the encoder's digest and channels, so that cached ones need no encoder."""

    def encode(index: int) -> Iterator[np.ndarray]:
        encoder = load_encoder()
        frames = _frames(store, index, "Encoding", encoder.frame_size(store.shards[index].aspect, side), stride)
        return _encoded(frames, autocast(device)(encoder), device)

    key, shape = f"tokens-{described['digest']}-{side}-{stride}", (1 + math.prod(tokens.GRID), described["channels"])
    return store.cache(lambda _: key, shape, np.float16, encode, stride)


def flow_track(store: Store) -> Track:
    def estimate(index: int) -> Iterator[np.ndarray]:
        size = flow_frame_size(store.shards[index].aspect)
        return flow_fields(_frames(store, index, "Measuring motion in", size), store.fps)

    return store.cache(lambda _: "flow", (FLOW_GRID, FLOW_GRID, FLOW_CHANNELS), np.float16, estimate)


def _frames(store: Store, index: int, doing: str, size: Size, stride: int = 1) -> Iterator[np.ndarray]:
    shard = store.shards[index]
    steps, description = np.arange(0, shard.steps, stride), f"{doing} {shard.name} ({index + 1}/{len(store.shards)})"
    return with_progress(shard.read_frames(store.folder, size, steps), len(steps), description)


def _encoded(
    frames: Iterator[np.ndarray], encoder: Callable[[Tensor], Tensor], device: torch.device
) -> Iterator[np.ndarray]:
    while batch := list(islice(frames, BATCH_FRAMES)):
        with torch.no_grad():
            features = encoder(torch.from_numpy(np.stack(batch)).to(device))
        yield from features.cpu().numpy()
