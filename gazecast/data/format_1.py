"""The split of a run of format 1, which did not save it. This is the rule that releases up to 0.2 followed."""

from collections import defaultdict

import numpy as np

from gazecast.core.errors import listed
from gazecast.core.sections import DataSettings
from gazecast.data.holding_out import HELD_OUT_SHARE, choose, given_roles, hold_out_late_stretch
from gazecast.data.recording import SPLITS
from gazecast.data.splits import EXCLUDED, TEST, TRAIN, VAL, Split
from gazecast.data.store import Store


def split_of_format_1(store: Store, data: DataSettings, needs_video: bool) -> Split:
    store = store.subset([shard for shard in store.shards if shard.observers] or store.shards)
    follows_lists = data.split == "given" and data.test_subject is None
    role_at = given_roles(store, data.test_subject, follows_lists)
    if needs_video:
        role_at[store.by_position((not shard.has_video for shard in store.shards), bool)] = EXCLUDED
    remarks = [] if data.test_subject is None else [f"test is subject {data.test_subject}"]
    for role in () if data.cross_validates else (TEST, VAL):
        if not (role_at == role).any() and (role_at == TRAIN).any():
            remarks.append(f"{SPLITS[role]} is {_hold_out(store, role_at, role)}")
    _keep_videos_apart(store, role_at)
    split = Split.from_roles(store, role_at, tuple(remarks), follows_lists, reads_context=False)
    return split if data.training_half is None else split.half(data.training_half)


def _hold_out(store: Store, role_at: np.ndarray, role: int) -> str:
    training = role_at == TRAIN
    sizes = store.count_in_each(training)
    for unit in ("subject", "recording"):
        groups = _groups(store, np.flatnonzero(sizes).tolist(), unit)
        if len(groups) > 1:
            size_of = {name: int(sizes[members].sum()) for name, members in groups.items()}
            chosen = choose(size_of, HELD_OUT_SHARE[role] * sizes.sum())
            recordings = [index for name in chosen for index in groups[name]]
            role_at[training & np.isin(store.recording_at.dense(), recordings)] = role
            return f"{unit if len(chosen) == 1 else unit + 's'} {listed(sorted(chosen))}"
    for index in np.flatnonzero(sizes).tolist():
        hold_out_late_stretch(store, role_at, index, role)
    return f"a late stretch of {store.shards[index].name}"


def _groups(store: Store, recordings: list[int], unit: str) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = defaultdict(list)
    group_of_video: dict[str, str] = {}
    for index in recordings:
        shard = store.shards[index]
        own = shard.subject if unit == "subject" else shard.name
        group = group_of_video.setdefault(shard.video_key or shard.key, own)
        if unit == "subject" and (not own or group != own):
            return {}
        groups[group].append(index)
    return groups


def _keep_videos_apart(store: Store, role_at: np.ndarray) -> None:
    copies = defaultdict(list)
    for index, shard in enumerate(store.shards):
        copies[shard.video_key or shard.key].append(role_at[store.positions_of(index)])
    for views in copies.values():
        kept = np.max(views, axis=0)
        for view in views:
            view[view != kept] = EXCLUDED
