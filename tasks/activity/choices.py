"""A classifier's settings, held against the data: what is left to it, and what would have no effect."""

from collections.abc import Set
from pathlib import Path
from typing import Any

import numpy as np

from gazecast.core.errors import GazecastError
from gazecast.core.runs import Run
from gazecast.core.settings import updated
from gazecast.data.demo import DEMO_NOTE
from gazecast.data.labels import require_one_spelling, tiers_of
from gazecast.data.splits import Split
from gazecast.data.store import Store
from tasks.activity.settings import ArmSettings

_OF_BUILT_IN_NETWORKS = ("activity.backbone", "activity.entry", "activity.width", "activity.heads", "activity.horizon")
_OF_ANTICIPATION = ("activity.gaze_run", "activity.cross_fit", "activity.half_runs")
_OF_FRAMES = ("activity.clip_", "train.flip", "train.colour", "train.shift", "train.zoom")
_OF_CLIP_NETWORKS = (*_OF_FRAMES, "activity.entry", "activity.width")
_OF_PRETRAINED = (
    *("activity.frame", "activity.crop_share", "activity.tuned_blocks", "activity.context_s", "activity.hidden"),
    *("activity.centred", "activity.refit", "activity.causal", "activity.ahead_s"),
)

DEFAULT_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
_LEAST_STEPS, _STEPS_A_MINUTE = 300, 6  # of coded recordings, which makes about 20 passes
_LEAST_CENTRED_S = 30  # the mean of a shorter recording holds much of what happens in it


def has_labelled_video(store: Store) -> bool:
    return any(shard.has_video and shard.has_labels for shard in store.shards)


def suited_defaults(store: Store, settings: ArmSettings, named: Set[str]) -> dict[str, Any]:
    """Those of a pretrained backbone, if one is named or suits."""
    if not _takes_pretrained(store, settings, named):
        return {}
    coded_s = [shard.steps / store.fps for shard in store.shards if shard.has_labels]
    steps = max(_LEAST_STEPS, round(_STEPS_A_MINUTE * sum(coded_s) / 60))
    return {
        "activity.backbone": DEFAULT_BACKBONE,
        "activity.centred": settings.activity.is_causal or bool(np.median(coded_s) >= _LEAST_CENTRED_S),
        "train.steps": steps,
        "train.batch_size": 16,  # sequences, each with many labelled steps
        "train.optimiser": "adam",
        "train.learning_rate": 4e-3,
        "train.weight_decay": _LEAST_STEPS / steps,
        "train.validate_every": steps // 3,
    }


def _takes_pretrained(store: Store, settings: ArmSettings, named: Set[str]) -> bool:
    if settings.activity.model or not has_labelled_video(store):
        return False
    if "activity.backbone" in named:
        return settings.activity.is_pretrained
    if any(key.startswith(_OF_PRETRAINED) for key in named):
        return True
    return DEMO_NOTE not in store.notes and not any(key.startswith(_OF_CLIP_NETWORKS) for key in named)


def resolved(settings: ArmSettings, store: Store) -> ArmSettings:
    activity, has_video = settings.activity, has_labelled_video(store) or not store.has_gaze
    tiers_of(Split(store, [[] for _ in store.shards]), background=False)  # refuses data without labels
    require_one_spelling(store.shards)
    gaze = activity.gaze
    if gaze is None and not has_video:
        gaze = "true"
    elif gaze is None:
        can_anticipate = (store.has_gaze or activity.gaze_run) and activity.heads == "activity"
        gaze = "anticipated" if can_anticipate else "none"
    if not has_video and (gaze not in ("true", "all") or activity.heads != "activity"):
        raise GazecastError("the data has no video; --gaze true classifies from the gaze track alone")
    if gaze == "anticipated" and not (store.has_gaze or activity.gaze_run):
        raise GazecastError("the data has no gaze to learn anticipation from; give --gaze-run RUN, or --gaze none")
    addresses = {key: Run(path) for key in ("gaze_run", "half_runs") if (path := getattr(activity, key))}
    backbone = activity.backbone
    if activity.is_pretrained and Path(backbone).is_dir():
        backbone = str(Path(backbone).resolve())
    return updated(settings, {"activity": {"gaze": gaze, "backbone": backbone, **addresses}})


def unused_settings(settings: ArmSettings, store: Store) -> dict[str, str]:
    activity, unused = settings.activity, {}
    if activity.heads == "activity":
        unused["activity.horizon"] = "it is the gaze head's, which only --joint trains"
    if activity.gaze not in ("anticipated", "all"):
        unused |= dict.fromkeys(_OF_ANTICIPATION, "it is for the arm anticipated")
        if activity.heads == "activity":
            unused["evaluation."] = "it is for gaze models, and none is trained"
    if activity.gaze == "none":
        unused |= dict.fromkeys(("activity.entry", "activity.crop_share"), "no gaze enters the arm none")
    if activity.heads != "activity":
        unused["activity.refit"] = "a gaze head is calibrated on the validation split"
    if activity.is_causal:
        unused["activity.centred"] = "a causal model does not know its recording's mean"
    if activity.backbone != "c3d":
        unused["activity.width"] = "it is the C3D's"
    if activity.is_pretrained:
        unused |= dict.fromkeys((*_OF_FRAMES, "activity.entry"), "a pretrained backbone's features are frozen")
    else:
        unused |= dict.fromkeys(_OF_PRETRAINED, "it is for a pretrained --backbone")
    if not has_labelled_video(store):
        unused |= dict.fromkeys((*_OF_BUILT_IN_NETWORKS, *_OF_ANTICIPATION, *_OF_FRAMES), "the data has no video")
    if activity.model:
        return unused | dict.fromkeys(_OF_BUILT_IN_NETWORKS, "it is a setting of the built-in networks")
    return unused | {"activity.options.": "those are for a model of one's own"}
