"""A gaze run's anticipated maps, computed once and cached beside the store."""

import numpy as np
import torch
from torch import Tensor

from gazecast.core import maps
from gazecast.core.batch import Batch
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.runs import CONFIG, DESCRIPTION, ENCODER, WEIGHTS, Run
from gazecast.core.storage import key_of
from gazecast.data.batches import SplitReader
from gazecast.data.caches import CachedTrack, Derivation
from gazecast.data.splits import Split
from gazecast.data.tracks import Track
from gazecast.data.windows import Windows, windows_of
from gazecast.evaluation.metrics import information_gain_bits
from gazecast.evaluation.scoring import batches_of
from gazecast.inference.features import feature_track, in_batches
from gazecast.models.activity.gaze_maps import coarse
from gazecast.models.activity.interface import MAP_SIZE
from gazecast.models.activity.loading import own_gaze_run
from gazecast.models.backbones.pretrained import INPUT_SIZE
from gazecast.models.flops import gflop_of
from gazecast.models.loading import load_encoder, load_forecaster, model_settings_of
from gazecast.training.leaks import TRAINED_ON

_GAIN_WINDOWS = 192


def copy_gaze_run(source: Run, run: Run) -> None:
    copy = own_gaze_run(run)
    for name in filter(source.folder.exists, (CONFIG, WEIGHTS, ENCODER, TRAINED_ON, DESCRIPTION)):
        copy.outputs.write(name, source.folder.read(name))


def half_runs(folder: str | None) -> list[Run]:
    return [Run(str(folder)).child(f"half-{half}") for half in (0, 1)]


def check_gaze_run(run: Run, fps: float, span: int) -> None:
    model, own_fps = model_settings_of(run)
    if model.inputs == "gaze":
        raise GazecastError(f"{run} was trained on gaze alone; anticipated maps need a run that sees video")
    if model.horizon <= _own_steps(span, fps, own_fps)[-1]:
        raise GazecastError(
            f"a clip spans {span / fps:.2f} s, and {run} anticipates only {model.horizon / own_fps:.2f} s"
        )
    run.load_tensors(WEIGHTS)


class CrossFitted(Track):
    """On each half of the training split, the maps of a model that was trained on the other half."""

    def __init__(self, elsewhere: Track, by_half_trained_on: list[Track], split: Split) -> None:
        self.shape, self.dtype = elsewhere.shape, elsewhere.dtype
        self._sources = {-1: elsewhere, 0: by_half_trained_on[1], 1: by_half_trained_on[0]}
        self._half_at = split.training_halves()

    def take(self, positions: np.ndarray) -> np.ndarray:
        taken, halves = np.empty((*positions.shape, *self.shape), self.dtype), self._half_at[positions]
        for half in np.unique(halves).tolist():
            taken[halves == half] = self._sources[half].take(positions[halves == half])
        return taken


class AnticipatedGaze:
    """From video alone, never from the tracker. A run of another rate gets the frames nearest to those it asks for."""

    def __init__(self, run: Run, split: Split, span: int, device: torch.device) -> None:
        self._run, self._span, self._forecaster = run, span, load_forecaster(run, device)
        self._kind = self._forecaster.kind_without_tracker(run)
        self._steps = _own_steps(span, split.store.fps, self._forecaster.network.spec.fps)
        self._encoder = load_encoder(run, device)
        features, window = None, self._forecaster.network.window
        if self._encoder:
            features = feature_track(self._encoder, split.store)
        self._reader = SplitReader(split, device, window, features)
        self.inputs = [split.store.frames(window.frame_size), features]

    def track(self) -> CachedTrack:
        """At each position, the maps for the `span` steps from it on."""
        split, store = self._reader.split, self._reader.store
        size, longest_lag = 256 if self._reader.device.type == "cuda" else 16, max(self._lags())
        model = key_of(self._run.folder.digest(WEIGHTS), model_settings_of(self._run)[0].model_dump(), self._span)

        def positions_of(index: int) -> np.ndarray:
            return np.asarray(store.starts[index] + np.arange(store.lengths[index]))

        def key(index: int) -> str:
            room = np.minimum(split.context_before(positions_of(index)), longest_lag)
            return f"anticipated-{key_of(model, room.tobytes())}"

        def read(index: int, done: int) -> np.ndarray:
            return positions_of(index)[done:]

        def anticipate(positions: np.ndarray) -> np.ndarray:
            batch = self._reader.gatherer.gather(Windows.at(positions), split.context_before(positions))
            return coarse(self._maps(batch)).cpu().numpy()

        shape, batched = (self._span, MAP_SIZE, MAP_SIZE), in_batches(anticipate, size, self._reader.device)
        return CachedTrack(store, Derivation("anticipated maps", key, shape, np.float16, read, batched))

    @torch.no_grad()
    def gain_bits(self, role: str) -> float | None:
        """How good the maps are in a role, if it has gaze to tell."""
        if not any(shard.has_gaze for shard in self._reader.split.shards_in(role)):
            return None
        windows = windows_of(self._reader.split, role, self._span).scattered(_GAIN_WINDOWS)
        log_prior, gains = self._forecaster.baselines.log_prior, []
        for _, batch, targets in batches_of(self._reader, windows, self._span, ProcessGroup(self._reader.device)):
            gain = information_gain_bits(self._maps(batch), log_prior, targets.gaze)
            gains.append(gain[maps.is_valid(targets.gaze)])
        return float(torch.cat(gains).mean())

    def gflop_a_step(self, position: np.ndarray) -> float:
        batch, encoder = self._reader.batch(Windows.at(position)), self._encoder
        gflop = gflop_of(lambda: self._maps(batch))
        if encoder:
            gflop += gflop_of(lambda: encoder(torch.zeros(1, INPUT_SIZE, INPUT_SIZE, 3, device=self._reader.device)))
        return gflop

    def _maps(self, batch: Batch) -> Tensor:
        return self._forecaster.density(batch, self._kind, self._steps[-1] + 1).grid()[:, self._steps]

    def _lags(self) -> np.ndarray:
        return self._forecaster.network.window.frame_lags(self._reader.store.fps)


def _own_steps(span: int, fps: float, own_fps: float) -> list[int]:
    """A gaze model's steps that are nearest to the data's."""
    return [round(step * own_fps / fps) for step in range(span)]
