"""Running a pretrained encoder, or optical flow, over a store, straight from the decoder and only once."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, islice, pairwise
from typing import Any

import numpy as np
import torch

from gazecast.core.devices import CPU, map_in_threads
from gazecast.core.storage import key_of
from gazecast.data.caches import CachedTrack, Derivation, Encode
from gazecast.data.ranges import Ranges
from gazecast.data.shard import Size
from gazecast.data.store import Store
from gazecast.models.activity.gaze_maps import cropped, size_to_crop
from gazecast.models.backbones.motion import MOTION_SIZE, motion_between, motion_frame_size
from gazecast.models.backbones.pretrained import (
    GRID,
    INPUT_SIZE,
    PretrainedEncoder,
    digest_of_weights,
)
from gazecast.models.backbones.tokens import CROP_TOKENS, TOKENS, TokenEncoder, summarised

_FIT_FRAMES, _FIT_RECORDINGS = 128, 32
_GPU_BATCH_FRAMES, _CPU_BATCH_FRAMES = 128, 4
_CLIP_FRAMES = 16  # about what a video network reads at once
_SIZE = (INPUT_SIZE, INPUT_SIZE)


def in_batches(encode: Callable[[np.ndarray], np.ndarray], size: int, device: torch.device) -> Encode:
    def encode_all(inputs: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        remaining = iter(inputs)
        batches = ((np.stack(batch),) for batch in iter(lambda: list(islice(remaining, size)), []))
        return chain.from_iterable(map_in_threads(encode, batches, device))

    return encode_all


def fit_encoder(encoder: PretrainedEncoder, store: Store, steps: Ranges) -> None:
    """On frames that are spread evenly over the steps. Each video that they come from is decoded, so these are few."""
    recordings = np.unique(store.recording_at[steps.firsts])
    few = recordings[np.linspace(0, len(recordings) - 1, min(len(recordings), _FIT_RECORDINGS)).astype(np.int64)]
    steps &= Ranges(store.starts[few], store.starts[few] + store.lengths[few])
    sample = steps[np.linspace(0, len(steps) - 1, _FIT_FRAMES).astype(np.int64)]
    frames: list[np.ndarray] = []
    for index in np.unique(store.recording_at[sample]):
        own = sample[store.recording_at[sample] == index] - store.starts[index]
        frames += store.read_frames(index, _SIZE, own)
    encoder.fit(torch.from_numpy(np.stack(frames)))


def feature_track(encoder: PretrainedEncoder, store: Store) -> CachedTrack:
    """A gaze model's features, at every step."""

    def read(index: int, done: int) -> Iterator[np.ndarray]:
        return store.read_frames(index, _SIZE, np.arange(done, store.lengths[index]))

    def encode(frames: np.ndarray) -> np.ndarray:
        return encoder(torch.from_numpy(frames).to(encoder.offset.device)).cpu().numpy()  # type: ignore[no-any-return]

    key, shape = f"features-{digest_of_weights(encoder)}", (encoder.components, GRID, GRID)
    batched = in_batches(encode, _batch_size(encoder.offset.device), encoder.offset.device)
    return CachedTrack(store, Derivation("image features", lambda _: key, shape, np.float16, read, batched))


@dataclass(frozen=True)
class TokenTracks:
    """A classifier's tokens at every `stride` steps. Once they are cached, no encoder is loaded."""

    store: Store
    load_encoder: Callable[[int], TokenEncoder]  # without so many of its last blocks
    described: Mapping[str, Any]  # the encoder's digest, channels and clip's length
    stride: int
    device: torch.device
    is_exact: bool  # else the encoder may round, as suits the device

    def of_frames(self, side: int, without_blocks: int) -> CachedTrack:
        encoder = cache(partial(self.load_encoder, without_blocks))

        def read(index: int, done: int) -> Iterator[np.ndarray]:
            size = encoder().frame_size(self.store.shards[index].aspect, side)
            return self._clips(encoder(), index, done, size)

        def encode(clips: np.ndarray) -> np.ndarray:
            return encoder()(clips, self.device, self.is_exact)

        key = f"tokens-{self._digest}-{side}-{self.stride}-{without_blocks}"
        return self._track("image features", lambda _: key, TOKENS, read, encode)

    def of_crops(self, side: int, places_at: Callable[[np.ndarray], np.ndarray]) -> CachedTrack:
        """`places_at` says where to crop at some positions."""
        encoder = cache(partial(self.load_encoder, 0))

        def places(index: int) -> np.ndarray:
            return places_at(self.store.starts[index] + self._steps(index))

        def read(index: int, done: int) -> Iterator[np.ndarray]:
            aspect, pixels = self.store.shards[index].aspect, encoder().frame_size(1, side)[0]
            clips = self._clips(encoder(), index, done, size_to_crop(aspect, pixels))
            return (cropped(clip, place, pixels) for clip, place in zip(clips, places(index)[done:], strict=True))

        def encode(crops: np.ndarray) -> np.ndarray:
            return summarised(encoder()(crops, self.device, self.is_exact))

        def key(index: int) -> str:
            return f"crops-{key_of(self._digest, side, self.stride, places(index).tobytes())}"

        return self._track("image features at the gaze", key, CROP_TOKENS, read, encode)

    @property
    def _digest(self) -> str:
        return str(self.described["digest"] + ("-fp32" if self.is_exact else ""))

    def _track(self, name: str, key: Callable, tokens: int, read: Callable, encode: Callable) -> CachedTrack:
        shape, frames = (tokens, self.described["channels"]), _CLIP_FRAMES if self.described["clip_s"] else 1
        batched = in_batches(encode, _batch_size(self.device, frames), self.device)
        derivation = Derivation(name, key, shape, np.float16, read, batched, self.stride, frames)
        return CachedTrack(self.store, derivation)

    def _steps(self, index: int) -> np.ndarray:
        return np.arange(0, self.store.lengths[index], self.stride)

    def _clips(self, encoder: TokenEncoder, index: int, done: int, size: Size) -> Iterator[np.ndarray]:
        """Each frame is decoded once. A clip at the start repeats the first."""
        clips = (self._steps(index)[done:, None] - encoder.window.frame_lags(self.store.fps)).clip(0)
        wanted, kept, due = np.unique(clips), {}, 0
        for step, frame in zip(wanted.tolist(), self.store.read_frames(index, size, wanted), strict=True):
            kept[step] = frame
            if step == clips[due, -1]:
                yield np.stack([kept[each] for each in clips[due]])
                kept = {each: kept[each] for each in kept if each >= clips[due, 0]}
                due += 1


def motion_track(store: Store) -> CachedTrack:
    def measure(index: int, done: int) -> Iterator[np.ndarray]:
        first = max(0, done - 1)  # for the frame before
        size, steps = motion_frame_size(store.shards[index].aspect), np.arange(first, store.lengths[index])
        pairs = islice(pairwise(chain([None], store.read_frames(index, size, steps))), done - first, None)
        return map_in_threads(partial(motion_between, fps=store.fps), pairs, CPU)

    return CachedTrack(store, Derivation("motion features", lambda _: "motion", (MOTION_SIZE,), np.float16, measure))


def _batch_size(device: torch.device, frames_an_input: int = 1) -> int:
    return max(1, (_GPU_BATCH_FRAMES if device.type == "cuda" else _CPU_BATCH_FRAMES) // frames_an_input)
