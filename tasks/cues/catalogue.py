"""Every cue's log maps on the sampled frames."""

import logging
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gazecast.core import maps
from gazecast.core.console import with_progress
from gazecast.core.devices import pick_device
from gazecast.core.errors import GazecastError
from gazecast.data.align import gaze_at_steps
from gazecast.data.formats.plain import read_gaze
from gazecast.data.video.reader import probe
from gazecast.models.backbones import pretrained
from gazecast.models.saliency.contrast import gbvs, itti_koch
from gazecast.models.saliency.geometry import flow_magnitude, vanishing_point
from gazecast.models.saliency.scaling import as_log_map, resized
from gazecast.models.saliency.spectral import spectral_residual
from tasks.cues.learners import RecurrentCue, segment_hands
from tasks.cues.regression import regress_gaze
from tasks.cues.sample import Sample, bells_on_grid, from_grid, on_grid
from tasks.cues.settings import StudySettings

BOTTOM_UP = ("itti-koch", "gbvs", "spectral-residual", "optical-flow")
_STILL = {
    "itti-koch": itti_koch,
    "gbvs": gbvs,
    "spectral-residual": spectral_residual,
    "vanishing-point": vanishing_point,
}
_BATCH = 16
_POOLED = 3  # deep features keep a 3x3 layout

log = logging.getLogger(__name__)


@dataclass
class Cues:
    log_maps: dict[str, Tensor] = field(default_factory=dict)  # each [steps, 64, 64]
    skipped: dict[str, str] = field(default_factory=dict)  # with the reason
    recurrent: RecurrentCue | None = None

    def add(self, name: str, saliency: Tensor) -> None:
        self.log_maps[name] = torch.from_numpy(as_log_map(saliency.numpy()))

    def skip(self, reason: str, *names: str) -> None:
        self.skipped |= dict.fromkeys(names, reason)


def compute_cues(sample: Sample, settings: StudySettings) -> Cues:
    cues, encoder = Cues(), None
    try:
        if settings.encoder is None:
            raise GazecastError("no encoder was chosen")
        backbone = pretrained.create_backbone(settings.encoder)
        encoder = pretrained.PretrainedEncoder(backbone, components=32).to(pick_device())
    except GazecastError as error:
        if settings.encoder not in (None, StudySettings().encoder):
            raise
        cues.skip(str(error), "deep-regression", "recurrent")

    saliency, features = _read_frames(sample, encoder)
    log.info("Fitting the cues that learn")
    for name in BOTTOM_UP:
        cues.add(name, saliency[name])
    cues.add(
        "all-bottom-up",
        regress_gaze(torch.cat([on_grid(maps.min_max(saliency[name])) for name in BOTTOM_UP], 1), sample),
    )
    if features is not None:
        cues.add("deep-regression", regress_gaze(features, sample))
        cues.recurrent = RecurrentCue(features, sample, settings.recurrent_steps, settings.seed)
        cues.log_maps["recurrent"] = cues.recurrent.trained_on(sample.indices("train"))
    cues.add("vanishing-point", saliency["vanishing-point"])
    _add_hands(cues, sample, settings)
    _add_clicks(cues, sample)
    return cues


@torch.no_grad()
def _read_frames(
    sample: Sample, encoder: pretrained.PretrainedEncoder | None
) -> tuple[dict[str, Tensor], Tensor | None]:
    found: dict[str, list[np.ndarray]] = {name: [] for name in (*_STILL, "optical-flow")}
    features, count = [], len(sample.positions)
    frames = with_progress(sample.decoded(pretrained.INPUT_SIZE), count, f"Computing cues on {count:,} frames")
    while batch := list(islice(frames, _BATCH)):
        for name, model in _STILL.items():
            found[name] += map(model, batch)
        if encoder:
            deep = encoder.unreduced(torch.from_numpy(np.stack(batch)).to(encoder.offset.device))
            features.append(functional.adaptive_avg_pool2d(deep.cpu(), _POOLED).flatten(1))
    small = sample.split.store.frames()
    before = sample.positions - np.minimum(1, sample.split.steps_before(sample.positions))
    found["optical-flow"] = list(map(flow_magnitude, small.take(before), small.take(sample.positions)))
    saliency = {name: torch.from_numpy(np.stack(values)) for name, values in found.items()}
    return saliency, torch.cat(features) if encoder else None


def _add_hands(cues: Cues, sample: Sample, settings: StudySettings) -> None:
    """Supplied masks where there are any, a segmenter for the rest, and the manipulation map learnt from them."""
    supplied = np.array(["hands" in files for files in sample.attribute("side_files")])
    training, validation = (indices[supplied[indices]] for indices in map(sample.indices, ("train", "val")))
    if not len(training):
        cues.skip(
            "no training recording has hand masks, NAME.hands.mp4", "hands", "hands/segmenter", "manipulation/learnt"
        )
        return
    masks = torch.from_numpy(np.stack([resized(mask[..., 0]) for mask in sample.decoded(maps.SIZE, "hands")])) / 255
    frames = torch.from_numpy(sample.split.store.frames().take(sample.positions))
    segmented = segment_hands(
        frames, masks, training, validation if len(validation) else training, settings.segmenter_steps, settings.seed
    )
    hands = torch.where(torch.from_numpy(supplied)[:, None, None], masks, segmented)
    cues.add("hands", maps.blurred(hands, 2))
    cues.add("hands/segmenter", maps.blurred(segmented, 2))
    cues.add("manipulation/learnt", regress_gaze(on_grid(hands), sample))


def _add_clicks(cues: Cues, sample: Sample) -> None:
    store = sample.split.store
    drawn = torch.zeros(len(sample.positions), maps.SIZE, maps.SIZE)
    for index in np.unique(sample.recordings):
        shard, indices = store.shards[index], sample.recordings == index
        if "points" in shard.side_files and shard.video:
            clicks = read_gaze(Path(shard.side_files["points"]), probe(Path(shard.video)))
            aligned = gaze_at_steps(clicks, shard.steps, store.fps)
            places = np.full((shard.steps, len(clicks.observers), 2), np.nan, np.float32)
            places[aligned.step, aligned.observer] = aligned.xy
            drawn[indices] = from_grid(
                bells_on_grid(torch.from_numpy(places[sample.positions[indices] - store.starts[index]]), 1)
            )
    if drawn.any():
        cues.add("manipulation/clicks", drawn)
    else:
        cues.skip("no recording has clicked points, NAME.points.csv", "manipulation/clicks")
