"""Running a pretrained encoder over a store, straight from the decoder and only once."""

import logging
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch

from gazecast.data.store import Store
from gazecast.data.tracks import Track
from gazecast.models.backbones.pretrained import (
    BATCH_FRAMES,
    COMPONENTS,
    GRID,
    INPUT_SIZE,
    PretrainedEncoder,
    digest_of_weights,
)

_FIT_FRAMES = 128
_SIZE = (INPUT_SIZE, INPUT_SIZE)

log = logging.getLogger(__name__)


def fit_encoder(encoder: PretrainedEncoder, store: Store, positions: np.ndarray) -> None:
    """On frames that are spread evenly over `positions`."""
    sample = positions[np.linspace(0, len(positions) - 1, _FIT_FRAMES).astype(np.int64)]
    frames: list[np.ndarray] = []
    for index in np.unique(store.recording_at[sample]):
        steps = sample[store.recording_at[sample] == index] - store.starts[index]
        frames += store.shards[index].read_frames(store.folder, _SIZE, steps)
    encoder.fit(torch.from_numpy(np.stack(frames)))


def feature_track(encoder: PretrainedEncoder, store: Store) -> Track:
    def encode(index: int) -> Iterator[np.ndarray]:
        log.info("Encoding %s, of %d recordings", store.shards[index].name, len(store.shards))
        frames = store.shards[index].read_frames(store.folder, _SIZE)
        while batch := list(islice(frames, BATCH_FRAMES)):
            with torch.no_grad():
                features = encoder(torch.from_numpy(np.stack(batch)).to(encoder.offset.device))
            yield from features.cpu().numpy()

    key = f"features-{digest_of_weights(encoder)}"
    return store.cache(lambda _: key, (COMPONENTS, GRID, GRID), np.float16, encode)
