"""Running a pretrained encoder, or a motion meter, over a store, straight from the decoder and only once."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import torch

from gazecast.core.storage import key_of
from gazecast.data.shard import Size
from gazecast.data.store import Store
from gazecast.data.tracks import Track
from gazecast.models.activity.gaze_maps import cropped, size_to_crop
from gazecast.models.backbones.motion import MOTION_SIZE, MotionMeter, motion_frame_size
from gazecast.models.backbones.pretrained import (
    BATCH_FRAMES,
    COMPONENTS,
    GRID,
    INPUT_SIZE,
    PretrainedEncoder,
    digest_of_weights,
)
from gazecast.models.backbones.tokens import CROP_TOKENS, TOKENS, TokenEncoder, summarised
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

    def encode(index: int, done: int) -> Iterator[np.ndarray]:
        for batch in _batches(_frames(store, index, "Encoding", _SIZE, np.arange(done, store.lengths[index]))):
            with torch.no_grad():
                features = encoder(torch.from_numpy(batch).to(encoder.offset.device))
            yield from features.cpu().numpy()

    key = f"features-{digest_of_weights(encoder)}"
    return store.cache(lambda _: key, (COMPONENTS, GRID, GRID), np.float16, encode)


@dataclass(frozen=True)
class TokenTracks:
    """A classifier's tokens at every `stride` steps. Once they are cached, no encoder is loaded."""

    store: Store
    load_encoder: Callable[[int], TokenEncoder]  # without so many of its last blocks
    described: Mapping[str, Any]  # the encoder's digest and channels
    stride: int
    device: torch.device

    def of_frames(self, side: int, without_blocks: int) -> Track:
        load = cache(self.load_encoder)

        def encode(index: int, done: int) -> Iterator[np.ndarray]:
            encoder = load(without_blocks)
            size = encoder.frame_size(self.store.shards[index].aspect, side)
            for batch in _batches(self._clips(encoder, index, done, "Encoding", size)):
                yield from encoder(batch, self.device)

        key = f"tokens-{self.described['digest']}-{side}-{self.stride}-{without_blocks}"
        return self.store.cache(lambda _: key, (TOKENS, self.described["channels"]), np.float16, encode, self.stride)

    def of_crops(self, side: int, places_at: Callable[[np.ndarray], np.ndarray]) -> Track:
        """`places_at` says where to crop at some positions."""

        def places(index: int) -> np.ndarray:
            return places_at(self.store.starts[index] + self._steps(index))

        def encode(index: int, done: int) -> Iterator[np.ndarray]:
            encoder, aspect = self.load_encoder(0), self.store.shards[index].aspect
            pixels = encoder.frame_size(1, side)[0]
            clips = self._clips(encoder, index, done, "Encoding crops of", size_to_crop(aspect, pixels))
            crops = (cropped(clip, place, pixels) for clip, place in zip(clips, places(index)[done:], strict=True))
            for batch in _batches(crops):
                yield from summarised(encoder(batch, self.device))

        def key(index: int) -> str:
            return f"crops-{key_of(self.described['digest'], side, self.stride, places(index).tobytes())}"

        return self.store.cache(key, (CROP_TOKENS, self.described["channels"]), np.float16, encode, self.stride)

    def _steps(self, index: int) -> np.ndarray:
        return np.arange(0, self.store.lengths[index], self.stride)

    def _clips(self, encoder: TokenEncoder, index: int, done: int, doing: str, size: Size) -> Iterator[np.ndarray]:
        """Each frame is decoded once. A clip at the start repeats the first."""
        clips = (self._steps(index)[done:, None] - encoder.window.frame_lags(self.store.fps)).clip(0)
        wanted, kept, due = np.unique(clips), {}, 0
        for step, frame in zip(wanted.tolist(), _frames(self.store, index, doing, size, wanted), strict=True):
            kept[step] = frame
            if step == clips[due, -1]:
                yield np.stack([kept[each] for each in clips[due]])
                kept = {each: kept[each] for each in kept if each >= clips[due, 0]}
                due += 1


def motion_track(store: Store) -> Track:
    def measure(index: int, done: int) -> Iterator[np.ndarray]:
        first = max(0, done - 1)  # for the frame before
        size, steps = motion_frame_size(store.shards[index].aspect), np.arange(first, store.lengths[index])
        frames = _frames(store, index, "Measuring motion in", size, steps)
        return islice(map(MotionMeter(store.fps), frames), done - first, None)

    return store.cache(lambda _: "motion", (MOTION_SIZE,), np.float16, measure)


def _frames(store: Store, index: int, doing: str, size: Size, steps: np.ndarray) -> Iterator[np.ndarray]:
    shard = store.shards[index]
    description = f"{doing} {shard.name} ({index + 1}/{len(store.shards)})"
    return with_progress(shard.read_frames(store.folder, size, steps), len(steps), description)


def _batches(arrays: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    while batch := list(islice(arrays, BATCH_FRAMES)):
        yield np.stack(batch)
