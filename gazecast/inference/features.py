"""Running a pretrained encoder, or a motion meter, over a store, straight from the decoder and only once."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any

import numpy as np
import torch

from gazecast.core.storage import key_of
from gazecast.data.caches import CachedTrack, Derivation
from gazecast.data.ranges import Ranges
from gazecast.data.shard import Size
from gazecast.data.store import Store
from gazecast.models.activity.gaze_maps import cropped, size_to_crop
from gazecast.models.backbones.motion import MOTION_SIZE, MotionMeter, motion_frame_size
from gazecast.models.backbones.pretrained import (
    BATCH_FRAMES,
    GRID,
    INPUT_SIZE,
    PretrainedEncoder,
    digest_of_weights,
)
from gazecast.models.backbones.tokens import CROP_TOKENS, TOKENS, TokenEncoder, summarised
from gazecast.report.terminal import with_progress

_FIT_FRAMES, _FIT_RECORDINGS = 128, 32
_GPU_BATCH_FRAMES = 64
_CLIP_FRAMES = 16  # about what a video network reads at once
_SIZE = (INPUT_SIZE, INPUT_SIZE)


def fit_encoder(encoder: PretrainedEncoder, store: Store, steps: Ranges) -> None:
    """On frames that are spread evenly over the steps. Each video that they come from is decoded, so these are few."""
    recordings = np.unique(store.recording_at[steps.firsts])
    few = recordings[np.linspace(0, len(recordings) - 1, min(len(recordings), _FIT_RECORDINGS)).astype(np.int64)]
    steps &= Ranges(store.starts[few], store.starts[few] + store.lengths[few])
    sample = steps[np.linspace(0, len(steps) - 1, _FIT_FRAMES).astype(np.int64)]
    frames: list[np.ndarray] = []
    for index in np.unique(store.recording_at[sample]):
        own = sample[store.recording_at[sample] == index] - store.starts[index]
        frames += store.shards[index].read_frames(store.folder, _SIZE, own)
    encoder.fit(torch.from_numpy(np.stack(frames)))


def feature_track(encoder: PretrainedEncoder, store: Store) -> CachedTrack:
    """A gaze model's features, at every step."""

    def read(index: int, done: int) -> Iterator[np.ndarray]:
        return _frames(store, index, "Encoding", _SIZE, np.arange(done, store.lengths[index]))

    @torch.no_grad()
    def encode(frames: np.ndarray) -> np.ndarray:
        return encoder(torch.from_numpy(frames).to(encoder.offset.device)).cpu().numpy()  # type: ignore[no-any-return]

    key, shape = f"features-{digest_of_weights(encoder)}", (encoder.components, GRID, GRID)
    batch_size = _batch_size(encoder.offset.device)
    return CachedTrack(store, Derivation("features", lambda _: key, shape, np.float16, read, encode, batch_size))


@dataclass(frozen=True)
class TokenTracks:
    """A classifier's tokens at every `stride` steps. Once they are cached, no encoder is loaded."""

    store: Store
    load_encoder: Callable[[int], TokenEncoder]  # without so many of its last blocks
    described: Mapping[str, Any]  # the encoder's digest, channels and clip's length
    stride: int
    device: torch.device

    def of_frames(self, side: int, without_blocks: int) -> CachedTrack:
        encoder = cache(partial(self.load_encoder, without_blocks))

        def read(index: int, done: int) -> Iterator[np.ndarray]:
            size = encoder().frame_size(self.store.shards[index].aspect, side)
            return self._clips(encoder(), index, done, "Encoding", size)

        def encode(clips: np.ndarray) -> np.ndarray:
            return encoder()(clips, self.device)

        key = f"tokens-{self.described['digest']}-{side}-{self.stride}-{without_blocks}"
        return self._track("tokens", lambda _: key, TOKENS, read, encode)

    def of_crops(self, side: int, places_at: Callable[[np.ndarray], np.ndarray]) -> CachedTrack:
        """`places_at` says where to crop at some positions."""
        encoder = cache(partial(self.load_encoder, 0))

        def places(index: int) -> np.ndarray:
            return places_at(self.store.starts[index] + self._steps(index))

        def read(index: int, done: int) -> Iterator[np.ndarray]:
            aspect, pixels = self.store.shards[index].aspect, encoder().frame_size(1, side)[0]
            clips = self._clips(encoder(), index, done, "Encoding crops of", size_to_crop(aspect, pixels))
            return (cropped(clip, place, pixels) for clip, place in zip(clips, places(index)[done:], strict=True))

        def encode(crops: np.ndarray) -> np.ndarray:
            return summarised(encoder()(crops, self.device))

        def key(index: int) -> str:
            return f"crops-{key_of(self.described['digest'], side, self.stride, places(index).tobytes())}"

        return self._track("crops' tokens", key, CROP_TOKENS, read, encode)

    def _track(self, name: str, key: Callable, tokens: int, read: Callable, encode: Callable) -> CachedTrack:
        shape, frames = (tokens, self.described["channels"]), _CLIP_FRAMES if self.described["clip_s"] else 1
        batch_size = BATCH_FRAMES if frames > 1 else _batch_size(self.device)
        derivation = Derivation(name, key, shape, np.float16, read, encode, batch_size, self.stride, frames)
        return CachedTrack(self.store, derivation)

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


def motion_track(store: Store) -> CachedTrack:
    def measure(index: int, done: int) -> Iterator[np.ndarray]:
        first = max(0, done - 1)  # for the frame before
        size, steps = motion_frame_size(store.shards[index].aspect), np.arange(first, store.lengths[index])
        frames = _frames(store, index, "Measuring motion in", size, steps)
        return islice(map(MotionMeter(store.fps), frames), done - first, None)

    return CachedTrack(store, Derivation("motion features", lambda _: "motion", (MOTION_SIZE,), np.float16, measure))


def _frames(store: Store, index: int, doing: str, size: Size, steps: np.ndarray) -> Iterator[np.ndarray]:
    shard = store.shards[index]
    description = f"{doing} {shard.name} ({index + 1}/{len(store.shards)})"
    return with_progress(shard.read_frames(store.folder, size, steps), len(steps), description)


def _batch_size(device: torch.device) -> int:
    return _GPU_BATCH_FRAMES if device.type == "cuda" else BATCH_FRAMES
