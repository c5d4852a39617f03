"""Labelling one recording with a trained classifier."""

from dataclasses import replace

import numpy as np
import torch

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.runs import Run
from gazecast.data.drafts import Draft, DraftBout
from gazecast.data.holding_out import given_roles
from gazecast.data.labels import BACKGROUND
from gazecast.data.splits import EXCLUDED, TEST, Split
from gazecast.data.store import Store
from gazecast.evaluation.confidence import rated_bouts
from gazecast.models.activity.loading import classifier_settings_of
from tasks.activity.recognition import Recogniser
from tasks.activity.trust import calibrations_of, unfamiliar_steps


def draft_of(run: Run, store: Store, recording: int, device: torch.device) -> Draft:
    """It writes nothing but the store's caches."""
    shard, (settings, fps) = store.shards[recording], classifier_settings_of(run)
    if run.description["has_video"] and not shard.has_video:
        raise GazecastError(f"{run} labels video, and this recording has none")
    if settings.gaze == "true" and not shard.has_gaze:
        raise GazecastError(
            f"{run} was trained with the tracker's gaze, and this recording has none that is valid; "
            "give a video's with --gaze FILE, or use another arm"
        )
    split = whole_recording(store, recording)
    recogniser = Recogniser(run, split, ProcessGroup(device))
    recognitions = recogniser.recognise("test")
    positions, duration_s = recognitions[0].positions, shard.duration_s(fps)
    is_unfamiliar = unfamiliar_steps(run, recogniser.source, positions)

    draft = Draft(shard.name, shard.video, duration_s, fps, {}, [], [], None)
    heads = zip(run.description["classes"].items(), recognitions, calibrations_of(run), strict=True)
    for (tier, classes), recognition, calibration in heads:
        draft.classes[tier] = [name for name in classes if name != BACKGROUND or not settings.background]
        for bout in rated_bouts(recognition, split.store, calibration, is_unfamiliar):
            start_s, end_s = positions[bout.first] / fps, min((positions[bout.end - 1] + 1) / fps, duration_s)
            times, label = (round(float(start_s), 4), round(float(end_s), 4)), classes[bout.label]
            listed = draft.bouts if label in draft.classes[tier] else draft.gaps
            listed.append(DraftBout(*times, label, tier, round(bout.confidence, 3), bout.is_unfamiliar))
    share = None if is_unfamiliar is None else float(is_unfamiliar.mean())
    return replace(draft, bouts=sorted(draft.bouts), unfamiliar_share=share)


def whole_recording(store: Store, recording: int) -> Split:
    """All of it but its holes, as the test split of a store that has no other."""
    own = store.subset([store.shards[recording]])
    role_at = np.where(given_roles(own, None, follows_lists=False) == EXCLUDED, EXCLUDED, TEST)
    return Split.from_roles(own, role_at, follows_lists=False)
