"""Sequences of frozen features with the gaze of an arm, and a temporal classifier's probabilities over them."""

from functools import lru_cache, partial

import numpy as np
import torch

from gazecast.core.devices import to_device
from gazecast.core.distributed import ProcessGroup
from gazecast.core.runs import Run
from gazecast.data.batches import DeviceTrack
from gazecast.data.splits import Split
from gazecast.data.tracks import Track
from gazecast.inference.features import flow_track, token_track
from gazecast.models.activity.temporal import MIN_FPS_FOR_FLOW, Scene, Sequences, TemporalClassifier
from gazecast.training.objective import fill_cache
from tasks.activity.backbone import encoder_of
from tasks.activity.gaze_maps import CENTRE, constant_maps, tracked_maps
from tasks.activity.settings import ArmSettings

_SIGMA = 0.1
_SCENE_FRAMES, _SCENES_KEPT = 256, 4096
_CHUNK_TOKENS = 256  # frames with appearance that are scored in one pass


class SequenceSource:
    def __init__(
        self, run: Run, settings: ArmSettings, split: Split, anticipated: Track | None, group: ProcessGroup
    ) -> None:
        activity, store, backbone = settings.activity, split.store, run.description["backbone"]
        self.split, self.group, self.stride = split, group, activity.appearance_stride(store.fps)
        self._arm, self._place = activity.gaze, run.description["fixed_gaze"] or CENTRE
        load = partial(encoder_of, run, activity.backbone)
        self._tracks = [token_track(store, load, backbone, activity.frame_size, self.stride, group.device)]
        self._tokens, self._flow = DeviceTrack(self._tracks[0], store, group.device), None
        if store.fps >= MIN_FPS_FOR_FLOW:
            self._tracks.append(flow_track(store))
            self._flow = DeviceTrack(self._tracks[1], store, group.device)
        self._anticipated = DeviceTrack(anticipated, store, group.device) if anticipated else None
        self._is_causal, self._scene_of = activity.causal, lru_cache(_SCENES_KEPT)(self._mean_features)

    def compute_features(self, *roles: str) -> None:
        for track in self._tracks:
            fill_cache(track, self.split, self.group, roles)

    def at(self, positions: np.ndarray, firsts: np.ndarray, ends: np.ndarray) -> Sequences:
        """`positions` is `[batch, steps]`. Each sequence reads nothing before its first position or from its end on."""
        store, device = self.split.store, self.group.device
        scenes = zip(*map(self._scene_of, firsts.tolist(), ends.tolist()), strict=True)
        scene = Scene(*(to_device(np.stack(means), device) for means in scenes))
        firsts, ends = firsts[:, None], ends[:, None]
        present, positions = (positions >= firsts) & (positions < ends), positions.clip(firsts, ends - 1)
        at_tokens = positions[:, :: self.stride]
        encoded = at_tokens - (at_tokens - store.starts[store.recording_at[at_tokens]]) % self.stride
        has_tokens = to_device(present[:, :: self.stride] & (encoded >= firsts), device)

        gaze_maps = None
        if self._anticipated:
            gaze_maps = self._anticipated(positions)[:, :, 0].float()
        elif self._arm == "true":
            gaze_maps = tracked_maps(store, positions, _SIGMA, device)
        elif self._arm != "none":
            gaze_maps = constant_maps(self._place, positions, device)
        flow = None
        if self._flow:  # that of a first step comes from the frame before it
            flow = self._flow(positions) * to_device(positions > firsts, device)[..., None, None, None]
        return Sequences(self._tokens(at_tokens), has_tokens, flow, gaze_maps, to_device(present, device), scene)

    def _mean_features(self, first: int, end: int) -> list[np.ndarray]:
        if self._is_causal:
            return [np.zeros(track.shape, np.float32) for track in self._tracks]
        first = min(first + self.stride, end - 1)  # earlier steps may show a frame from before the range
        positions = np.unique(np.linspace(first, end - 1, _SCENE_FRAMES).astype(np.int64))
        return [track.take(positions).mean(0, np.float32) for track in self._tracks]


@torch.no_grad()
def sequence_probabilities(
    network: TemporalClassifier, source: SequenceSource, role: str, wanted: np.ndarray, sizes: list[int]
) -> list[np.ndarray]:
    """`[positions, classes]` for each tier, at ascending `wanted` positions. The ranks share the work."""
    store, group, stride = source.split.store, source.group, source.stride
    length, margin = _CHUNK_TOKENS * stride, -(-network.reach // stride) * stride
    chunks = []
    for readable in source.split.readable_ranges(role):
        aligned = readable.start - (readable.start - store.starts[store.recording_at[readable.start]]) % stride
        for start in range(aligned, readable.stop, length):
            own = slice(*wanted.searchsorted([max(start, readable.start), min(start + length, readable.stop)]))
            if own.stop > own.start:
                chunks.append((start, readable, own))

    gathered = torch.zeros(len(wanted), sum(sizes), device=group.device)
    for start, readable, own in chunks[group.rank :: group.size]:
        steps = -(-(wanted[own][-1] + 1 - start) // stride) * stride
        positions = np.arange(start - margin, start + steps + margin)
        logits = network(source.at(positions[None], np.array([readable.start]), np.array([readable.stop])))[0]
        by_tier = logits[to_device(wanted[own] - positions[0], group.device)].split(sizes, 1)
        gathered[own] = torch.cat([each.softmax(1) for each in by_tier], 1)
    group.all_sum([gathered])
    return [each.numpy() for each in gathered.cpu().split(sizes, 1)]
