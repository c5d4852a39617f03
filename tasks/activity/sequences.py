"""Sequences of frozen features with the gaze of an arm, and what a temporal classifier makes of them."""

import copy
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from gazecast.core.devices import CPU, to_device
from gazecast.core.distributed import ProcessGroup
from gazecast.core.runs import Run
from gazecast.data.batches import DeviceTrack
from gazecast.data.splits import Split
from gazecast.data.tracks import Track
from gazecast.inference.features import TokenTracks, motion_track
from gazecast.models.activity.gaze_maps import SIGMA_ON_TOKENS, constant_maps, crop_places, drawn_gaze
from gazecast.models.activity.loading import encoder_of, is_exact
from gazecast.models.activity.settings import ClassifierSettings
from gazecast.models.activity.temporal import MIN_FPS_FOR_MOTION, Scene, Sequences, TemporalClassifier
from gazecast.models.flops import gflop_of

_SCENE_FRAMES, _SCENES_KEPT = 256, 1024
_CHUNK_TOKENS = 256  # frames with appearance that are scored in one pass


class SequenceSource:
    def __init__(
        self, run: Run, settings: ClassifierSettings, split: Split, anticipated: Track | None, group: ProcessGroup
    ) -> None:
        store, device, description = split.store, group.device, run.description
        self.split, self.group, self.stride = split, group, settings.appearance_stride(store.fps)
        self._settings, self._place = settings, description["fixed_gaze"]
        self._clip_span = round(description["backbone"]["clip_s"] * store.fps)
        self._anticipated = anticipated
        self._load_encoder = partial(encoder_of, run, settings.backbone)
        tracks = TokenTracks(store, self._load_encoder, description["backbone"], self.stride, device, is_exact(run))
        self._token_tracks = [tracks.of_frames(settings.frame_side, settings.tuned_blocks)]
        if settings.crop_side:
            self._token_tracks.append(tracks.of_crops(settings.crop_side, lambda at: crop_places(self._maps_at(at))))
        self._motion_track = motion_track(store) if store.fps >= MIN_FPS_FOR_MOTION else None
        self._tokens = [DeviceTrack(track, store, device) for track in self._token_tracks]
        self._motion = DeviceTrack(self._motion_track, store, device) if self._motion_track else None
        self._scene_of = lru_cache(_SCENES_KEPT)(self._mean_features)

    def on(self, split: Split) -> "SequenceSource":
        """The same features, for another split of the store."""
        other = copy.copy(self)
        other.split = split
        return other

    @property
    def tracks(self) -> list[Track | None]:
        return [*self._token_tracks, self._motion_track]

    def at(self, positions: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> Sequences:
        """`positions` is `[batch, steps]`. Each sequence reads nothing before its first position or from its end on."""
        store, device, scene = self.split.store, self.group.device, Scene()
        if self._settings.is_centred:
            scenes = zip(*map(self._scene_of, firsts.tolist(), ends.tolist()), strict=True)
            scene = Scene(*(to_device(np.stack(means), device) for means in scenes))
        firsts, ends = firsts[:, None], ends[:, None]
        present, positions = (positions >= firsts) & (positions < ends), positions.clip(firsts, ends - 1)
        at_tokens = positions[:, :: self.stride]
        starts = store.starts[store.recording_at[at_tokens]]
        earliest_seen = np.maximum(starts, self._encoded_at(at_tokens) - self._clip_span)
        has_tokens = to_device(present[:, :: self.stride] & (earliest_seen >= firsts), device)
        tokens = torch.cat([track(at_tokens) for track in self._tokens], 2)
        motion = None
        if self._motion:
            motion = self._motion(positions)
            motion[to_device(positions == firsts, device)] = 0  # as it comes from the frame before
        gaze_maps = None if self._settings.gaze == "none" else to_device(self._maps_at(positions).numpy(), device)
        return Sequences(tokens, has_tokens, motion, gaze_maps, to_device(present, device), scene)

    @torch.no_grad()
    def probabilities(
        self, network: TemporalClassifier, role: str, wanted: np.ndarray, sizes: list[int]
    ) -> list[np.ndarray]:
        """`[positions, classes]` for each tier, at ascending `wanted` positions. The ranks share the work."""
        group, stride = self.group, self.stride
        length, margin = _CHUNK_TOKENS * stride, self._margin(network)
        chunks = []
        for readable in self.split.readable_ranges(role):
            for start in range(int(self._encoded_at(np.array(readable.start))), readable.stop, length):
                own = slice(*wanted.searchsorted([max(start, readable.start), min(start + length, readable.stop)]))
                if own.stop > own.start:
                    chunks.append((start, readable, own))

        scored = []
        for start, readable, own in chunks[group.rank :: group.size]:
            steps = -(-(wanted[own][-1] + 1 - start) // stride) * stride
            positions = np.arange(start - margin, start + steps + margin)
            logits = network(self.at(positions[None], np.array([readable.start]), np.array([readable.stop])))[0]
            by_tier = logits[to_device(wanted[own] - positions[0], group.device)].split(sizes, 1)
            scored.append((own, torch.cat([each.float().softmax(1) for each in by_tier], 1).cpu().numpy()))
        return np.split(group.gathered(len(wanted), sum(sizes), scored), np.cumsum(sizes)[:-1], 1)

    def gaze_maps(self, network: TemporalClassifier, positions: np.ndarray, steps: Tensor) -> Tensor:
        """What its gaze head adds to the log prior."""
        margin, encoded = self._margin(network), self._encoded_at(positions)
        firsts = positions - self.split.context_before(positions)
        sequences = self.at(encoded[:, None] + np.arange(-margin, self.stride), firsts, positions + 1)
        log_maps = network.with_gaze(sequences, margin + torch.arange(self.stride, device=steps.device), steps)[1]
        return log_maps[to_device(np.arange(len(positions)) * self.stride + positions - encoded, steps.device)]

    def gflop_a_step(self, network: TemporalClassifier, position: np.ndarray) -> float:
        settings, store, device = self._settings, self.split.store, self.group.device
        sequences = self.at(position[:, None] + np.arange(self.stride), position, position + 1)
        aspect = store.shards[store.recording_at[position[0]]].aspect
        gflop = gflop_of(lambda: network(sequences))
        gflop += self._load_encoder(settings.tuned_blocks).gflop(aspect, settings.frame_side, device)
        if settings.crop_side:
            gflop += self._load_encoder().gflop(1, settings.crop_side, device)
        return gflop / self.stride

    def _maps_at(self, positions: np.ndarray) -> Tensor:
        """On the CPU, so that every process rounds a crop's place alike."""
        if self._anticipated:
            return torch.from_numpy(self._anticipated.take(positions)[..., 0, :, :]).float()
        if self._settings.gaze == "true":
            return drawn_gaze(torch.from_numpy(self.split.store.crowd_at(positions)), SIGMA_ON_TOKENS)
        return constant_maps(self._place, positions.shape, CPU)

    def _encoded_at(self, positions: np.ndarray) -> np.ndarray:
        """The latest steps that have tokens of their own."""
        store = self.split.store
        return np.asarray(positions - (positions - store.starts[store.recording_at[positions]]) % self.stride)

    def _margin(self, network: TemporalClassifier) -> int:
        return -(-network.reach // self.stride) * self.stride

    def _mean_features(self, first: int, end: int) -> list[np.ndarray]:
        first = min(first + self.stride + self._clip_span, end - 1)  # earlier steps may show frames from before it
        positions = np.unique(np.linspace(first, end - 1, _SCENE_FRAMES).astype(np.int64))
        means = [np.concatenate([track.take(positions).mean(0, np.float32) for track in self._token_tracks])]
        if self._motion_track:
            means.append(self._motion_track.take(positions).mean(0, np.float32))
        return means
