"""Deciding a split. It follows from the data alone, and so is the same for every model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from gazecast.core.errors import GazecastError, counted, listed
from gazecast.core.sections import DataSettings
from gazecast.core.storage import key_of
from gazecast.data.align import covered_steps, steps_in
from gazecast.data.fingerprints import Copies, find_copies
from gazecast.data.recording import SPLITS
from gazecast.data.shard import Shard
from gazecast.data.splits import CODES, CONTEXT, EXCLUDED, TEST, TRAIN, VAL, Split
from gazecast.data.store import Store
from gazecast.data.tables import spelt_twice

HELD_OUT_SHARE = {TEST: 0.2, VAL: 0.15}
TOLERATED_OVERLAP_S = 0.5  # of gaze that recurs by chance
_GAP_S = 2.0  # left between the stretches of a lone recording
_CANNOT_KEEP_APART = (
    "the subjects cannot be kept apart, as they share most of their videos or gaze; "
    "without a split by subject, those are kept apart instead"
)

Groups = dict[str, list[int]]  # recordings that are held out together, by the name of the first


@dataclass(frozen=True)
class Precedent:
    """What earlier runs, which a new one builds on, have done with this data."""

    seen: np.ndarray | None = None  # positions that they were trained or validated on
    roles: Mapping[int, int] = field(default_factory=dict)  # of the recordings that they held out whole


def decide_split(store: Store, data: DataSettings, precedent: Precedent | None = None) -> Split:
    """Follow the data's own split, and hold out whatever it does not give."""
    follows_lists = data.split == "given" and data.test_subject is None and data.folds is None
    if data.split == "subject":
        subjects_of(store)
    if twice := spelt_twice(shard.subject for shard in store.shards):
        raise GazecastError(f"the data has the subjects {twice[0]!r} and {twice[1]!r}; spell each name one way")
    role_at = given_roles(store, data.test_subject, follows_lists)
    if follows_lists:
        is_context = (not any(_contents(shard)[:2]) and not shard.split for shard in store.shards)
        role_at[store.by_position(is_context, bool)] = CONTEXT
    if data.cross_validates:
        return Split.from_roles(store, role_at, ("cross-validated",), follows_lists=False)

    plan = _Plan(store, data, role_at, find_copies(store), precedent or Precedent())
    if data.test_subject is not None:
        plan.remarks.append(f"test is subject {data.test_subject}")
        if not plan.can_afford(plan.role_at):
            raise GazecastError(_CANNOT_KEEP_APART)
    elif data.fold:
        plan.hold_out_fold()
    if data.validation == "train":
        role_at[role_at == VAL] = TRAIN
    for role in (TEST, VAL) if data.validation == "held-out" else (TEST,):
        if not (plan.role_at == role).any() and (plan.role_at == TRAIN).any():
            plan.hold_out(role)

    role_at = without_shared_steps(plan.role_at, plan.copies)
    if dropped := int(((role_at == EXCLUDED) & (plan.role_at >= TRAIN)).sum()):
        names = [store.shards[index].name for index in store.recordings_with(role_at != plan.role_at)]
        plan.remarks.append(
            f"{dropped / store.fps:.0f} s of {listed(names)} left out, as another split has the same pictures or gaze"
        )
    remarks = (*(plan.remarks or ["as given"]), *_people_on_both_sides(store, role_at))
    split = Split.from_roles(store, role_at, remarks, follows_lists, has_validation=data.validation == "held-out")
    return split if data.training_half is None else split.half(data.training_half)


def subjects_of(store: Store) -> list[str]:
    subjects = sorted({shard.subject for shard in store.shards if any(_contents(shard)[:2])})
    if "" in subjects or len(subjects) < 2:
        raise GazecastError(
            "a split by subject needs two or more subjects, and one for each recording; list them in recordings.csv"
        )
    return subjects


def given_roles(store: Store, test_subject: str | None, follows_lists: bool) -> np.ndarray:
    """Whatever is not given is for training, and holes are not read."""
    if follows_lists:
        role_at = np.concatenate([_listed_roles(shard, store.fps) for shard in store.shards])
    else:
        if test_subject is not None and test_subject not in subjects_of(store):
            raise GazecastError(f"no subject {test_subject!r}; the data has {listed(subjects_of(store), 40)}")
        role_at = store.by_position(
            (TEST if shard.subject == test_subject else TRAIN for shard in store.shards), np.int8
        )
    holes = np.concatenate([covered_steps(shard.holes, shard.steps, store.fps) for shard in store.shards])
    role_at[holes] = EXCLUDED
    return role_at


def _listed_roles(shard: Shard, fps: float) -> np.ndarray:
    if not shard.split_spans:
        return np.full(shard.steps, CODES[shard.split or "train"], np.int8)
    # Between the listed clips of a session lies context. A cropped clip has only lost steps to other clips.
    roles = np.full(shard.steps, CONTEXT if len({span[:2] for span in shard.segments}) > 1 else EXCLUDED, np.int8)
    for span in sorted(shard.split_spans, key=lambda span: CODES[span.label]):
        roles[steps_in(span, fps)] = CODES[span.label]
    return roles


def without_shared_steps(role_at: np.ndarray, copies: list[Copies]) -> np.ndarray:
    """What several recordings share stays in test, else in validation."""
    highest = role_at.copy()
    while True:  # a copy of a copy is one too
        before = highest.copy()
        for ranges in copies:
            shared = np.max([highest[positions] for positions in ranges], axis=0)
            for positions in ranges:
                highest[positions] = shared
        if np.array_equal(before, highest):
            return np.where((highest > TRAIN) & (role_at < highest), EXCLUDED, role_at).astype(np.int8)


def choose(sizes: Mapping[str, int], wanted: float) -> list[str]:
    """In an order fixed by their names, the groups that bring the total nearer to `wanted`."""
    chosen, total = [], 0
    for name in sorted(sizes, key=key_of):
        if total + sizes[name] / 2 <= wanted:
            chosen.append(name)
            total += sizes[name]
    return chosen or [min(sizes, key=lambda name: sizes[name])]


def choose_of_each_class(
    classes: Mapping[str, Counter[str]], share: float, kept: list[str], free: Iterable[str]
) -> list[str]:
    """To the `kept` groups, add `free` ones until each class has given its share of clips, but never all of them."""
    total: Counter[str] = Counter()
    for counts in classes.values():
        total.update(counts)
    chosen, taken = dict.fromkeys(kept), sum((classes[name] for name in kept), Counter[str]())
    groups_with = defaultdict(list)
    for name in sorted(free, key=key_of):
        for label in classes[name]:
            groups_with[label].append(name)
    for label in sorted(total, key=lambda label: (total[label], label)):
        for name in groups_with[label]:
            is_wanted = not taken[label] or taken[label] + classes[name][label] / 2 <= share * total[label]
            leaves_some = all(taken[other] + count < total[other] for other, count in classes[name].items())
            if is_wanted and leaves_some and name not in chosen:
                chosen[name] = None
                taken.update(classes[name])
    return list(chosen)


def hold_out_late_stretch(store: Store, role_at: np.ndarray, recording: int, role: int) -> None:
    roles = role_at[store.positions_of(recording)]
    steps = np.flatnonzero(roles == TRAIN)
    cut = len(steps) - round(HELD_OUT_SHARE[role] * len(steps))
    roles[steps[cut - min(round(_GAP_S * store.fps), len(steps) // 20) : cut]] = CONTEXT
    roles[steps[cut:]] = role


def _contents(shard: Shard) -> tuple[bool, bool, bool]:
    return shard.has_labels, shard.has_gaze, shard.has_video


@dataclass
class _Plan:
    """A split in the making."""

    store: Store
    data: DataSettings
    role_at: np.ndarray
    copies: list[Copies]
    precedent: Precedent
    remarks: list[str] = field(default_factory=list)

    def hold_out(self, role: int) -> None:
        """Move part of training to `role`. Recordings with labels, gaze and video each give their share."""
        said: dict[str, list[str]] = defaultdict(list)
        handled: set[int] = set()
        for stratum in self._strata():
            self._hold_out_from(stratum, handled, role, said)
            handled.update(stratum)
        if not said:
            self._hold_out_from(sorted(handled), set(), role, said)
        parts = [
            f"a late stretch of {listed(names)}"
            if unit == "stretch"
            else f"{unit if len(names) == 1 else unit + 's'} {listed(sorted(names))}"
            for unit, names in said.items()
        ]
        if parts:
            self.remarks.append(f"{SPLITS[role]} is {' and '.join(parts)}")

    def hold_out_fold(self) -> None:
        """Deal whole subjects, else whole recordings, into equally long folds, and test on one."""
        count, sizes, strata = int(self.data.folds or 0), self._training_sizes(), self._strata(by_class=True)
        rank = {index: number for number, stratum in enumerate(strata) for index in stratum}
        for unit, groups, linked in self._groupings(sorted(rank)):
            if len(groups) < count:
                if unit == "subject" and not linked and len(groups) > 1:
                    raise GazecastError(
                        f"{count} folds need as many subjects, and the data has {len(groups)}; "
                        "ask for fewer, or --set data.split=recording"
                    )
                continue
            weight = {name: (min(rank[index] for index in own), -sizes[own].sum()) for name, own in groups.items()}
            loads, folds = np.zeros((count, len(strata))), [[] for _ in range(count)]  # type: ignore[var-annotated]
            for name in sorted(groups, key=lambda name: weight[name]):
                stratum, size = weight[name][0], -weight[name][1]
                lightest = np.lexsort((loads.sum(1), loads[:, stratum]))[0]
                loads[lightest, stratum] += size
                folds[lightest] += groups[name]
            if linked or all(self.can_afford(self._moved(fold, TEST)) for fold in folds):
                recordings = folds[int(self.data.fold or 0) - 1]
                self.role_at[:] = self._moved(recordings, TEST)
                names = sorted({self._name(index, unit) for index in recordings})
                self.remarks.append(f"test is {unit if len(names) == 1 else unit + 's'} {listed(names)}")
                return
            if unit == "subject" and self.data.split == "subject":
                raise GazecastError(_CANNOT_KEEP_APART)
        raise GazecastError(f"{count} folds need as many recordings that share no pictures, and the data has fewer")

    def can_afford(self, role_at: np.ndarray) -> bool:
        """Whether half of training is left once it has given up what held-out recordings share with it."""
        return bool(2 * (without_shared_steps(role_at, self.copies) == TRAIN).sum() > (role_at == TRAIN).sum())

    def _hold_out_from(self, stratum: list[int], handled: set[int], role: int, said: dict[str, list[str]]) -> None:
        """By whole subjects, else whole recordings, else a stretch."""
        sizes, shards = self._training_sizes(), self.store.shards
        pool = {index for index in stratum if sizes[index]}
        if not pool:
            return
        held_out = {_contents(shards[index]) for index in self.store.recordings_with(self.role_at == role)}
        wanted = _contents(shards[stratum[0]])
        is_covered = any(all(np.greater_equal(contents, wanted)) for contents in held_out)
        everyone = {shard.subject for shard in shards if any(_contents(shard)[:2])} - {""}
        by_people = self.data.split != "recording" and len(everyone) > 1
        is_one_person = len({self._name(index, "subject") for index in pool}) == 1

        for unit, groups, linked in self._groupings(np.flatnonzero(sizes).tolist()):
            if unit == "recording" and by_people:
                if is_covered or (role == TEST and is_one_person):
                    return
                if role == TEST and self.data.split == "subject":
                    raise GazecastError(_CANNOT_KEEP_APART)
            groups = {name: own for name, own in groups.items() if pool & set(own) and not handled & set(own)}
            chosen = self._choose(groups, sizes, role) if len(groups) > 1 else []
            recordings = [index for name in chosen for index in groups[name]]
            if recordings and (linked or self.can_afford(self._moved(recordings, role))):
                self.role_at[:] = self._moved(recordings, role)
                said[unit] += dict.fromkeys(self._name(index, unit) for index in recordings)
                return
        if not is_covered:
            for index in sorted(pool):
                hold_out_late_stretch(self.store, self.role_at, index, role)
                said["stretch"].append(shards[index].name)

    def _choose(self, groups: Groups, sizes: np.ndarray, role: int) -> list[str]:
        """What an earlier run held out stays so, and what it has seen is never tested on."""
        size_of = {name: int(sizes[own].sum()) for name, own in groups.items()}
        wanted, precedent = HELD_OUT_SHARE[role] * sum(size_of.values()), self.precedent
        seen = set()
        if precedent.seen is not None:
            seconds = self.store.count_in_each(precedent.seen) / self.store.fps
            seen = {name for name, own in groups.items() if seconds[own].sum() > TOLERATED_OVERLAP_S}
        kept = [name for name, own in groups.items() if any(precedent.roles.get(index) == role for index in own)]
        kept = [name for name in kept if role == VAL or name not in seen][: len(groups) - 1]
        free = {name: size for name, size in size_of.items() if name not in seen and name not in kept}
        if any(shard.folder_class for shard in self.store.shards):
            classes = {name: Counter(self.store.shards[i].folder_class for i in own) for name, own in groups.items()}
            return choose_of_each_class(classes, HELD_OUT_SHARE[role], kept, free or (size_of if role == VAL else {}))
        missing = wanted - sum(size_of[name] for name in kept)
        if kept and (missing < wanted / 2 or len(free) < 2):
            return kept
        if role == VAL and not free:
            free = size_of
        return kept + choose(free, missing) if free else []

    def _groupings(self, recordings: list[int]) -> Iterator[tuple[str, Groups, bool]]:
        """From the best to the worst. In a linked grouping, no two groups share pictures or gaze."""
        named = self.data.split != "recording" and any(self.store.shards[index].subject for index in recordings)
        for unit in ("subject", "recording") if named else ("recording",):
            yield unit, self._groups(recordings, unit, self.copies), True
            yield unit, self._groups(recordings, unit, []), False

    def _groups(self, recordings: list[int], unit: str, copies: list[Copies]) -> Groups:
        from scipy.cluster.hierarchy import DisjointSet

        together = DisjointSet(range(len(self.store.shards)))
        first_of: dict[tuple[bool, str], int] = {}
        for index in recordings:
            key = (unit == "subject" and bool(self.store.shards[index].subject), self._name(index, unit))
            together.merge(first_of.setdefault(key, index), index)
        for ranges in copies:
            first, *others = (int(self.store.recording_at[positions.start]) for positions in ranges)
            for other in others:
                together.merge(first, other)
        by_root = defaultdict(list)
        for index in recordings:
            by_root[together[index]].append(index)
        groups: Groups = {}
        for own in by_root.values():
            name = self._name(own[0], unit)
            groups[f"{name}/{own[0]}" if name in groups else name] = own
        return groups

    def _name(self, recording: int, unit: str) -> str:
        """A recording that names no subject counts as a person of its own."""
        shard = self.store.shards[recording]
        return shard.subject if unit == "subject" and shard.subject else shard.name

    def _strata(self, by_class: bool = False) -> list[list[int]]:
        """The training recordings by what they hold, the richest first."""
        strata = defaultdict(list)
        for index in np.flatnonzero(self._training_sizes()).tolist():
            shard = self.store.shards[index]
            if any((contents := _contents(shard))[:2]):
                strata[sum(contents), contents, shard.folder_class if by_class else ""].append(index)
        return [strata[key] for key in sorted(strata, reverse=True)]

    def _training_sizes(self) -> np.ndarray:
        return self.store.count_in_each(self.role_at == TRAIN)

    def _moved(self, recordings: list[int], role: int) -> np.ndarray:
        is_chosen = self.store.by_position(np.isin(range(len(self.store.shards)), recordings), bool)
        return np.where(is_chosen & (self.role_at == TRAIN), np.int8(role), self.role_at)


def _people_on_both_sides(store: Store, role_at: np.ndarray) -> Iterator[str]:
    trained, tested = (
        [store.shards[index] for index in store.recordings_with(mask)]
        for mask in ((role_at == TRAIN) | (role_at == VAL), role_at == TEST)
    )
    people = [
        {name for shard in shards for name in (shard.subject, *shard.observers) if name} for shards in (trained, tested)
    ]
    if both := sorted(people[0] & people[1]):
        yield f"videos are kept apart, but not people: both sides have {listed(both, 3)}"
    unnamed = sum(not shard.subject for shard in trained + tested)
    if 0 < unnamed < len(trained + tested):
        yield f"{counted(unnamed, 'recording')} without a subject counted as other people"
