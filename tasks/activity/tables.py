"""What classifiers gave, as a table beside the commonest class."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from gazecast.core.errors import counted
from gazecast.core.results import Column, Curve, Picture, Result, Table
from gazecast.core.runs import Run
from gazecast.data.labels import NOT_CODED, tier_names
from gazecast.data.shard import Shard
from gazecast.evaluation import next_actions
from gazecast.evaluation.activity import COLUMNS, Tally, majority_tallies, tallies
from gazecast.evaluation.evaluator import ROLE_TITLES
from gazecast.evaluation.gaze_columns import AUC, GAIN, NSS
from gazecast.evaluation.scoring import Scores
from gazecast.evaluation.summary import tabulate
from gazecast.report.figures import timeline_image
from gazecast.training.history import read_history
from tasks.activity.agreement import add_agreement
from tasks.activity.ahead import add_next_actions
from tasks.activity.class_tables import add_classes
from tasks.activity.differences import difference_rows, unit_of
from tasks.activity.outcome import Outcome, Outcomes, by_tier
from tasks.activity.verdicts import ROW_MEANINGS, add_verdict

_ORDER = ("none", "center", "fixed", "anticipated", "true", "joint", "gaze-apart")
_GAZE_COLUMNS = [GAIN._replace(heading="gaze: bits over prior"), AUC._replace(in_terminal=False), NSS]
_COMPUTE = Column(
    "gflop_per_s", "GFLOP/s", ".1f", meaning="The arithmetic for a second of video.", better="lower", in_terminal=False
)
_DIFFERENCES = [column._replace(format="+.3f", interval=True) for column in COLUMNS if column.key != "top5"]
_DRAWN_S = 120  # of a timeline


def activity_result(outcomes: Outcomes, role: str) -> Result:
    outcomes = {arm: outcomes[arm] for arm in sorted(outcomes, key=_ORDER.index)}
    folds = next(iter(outcomes.values()))[0]
    tiers, has_gaze_head = by_tier(outcomes), any(seeds[0][0].gaze_scores for seeds in outcomes.values())
    columns = [column._replace(interval=True) for column in (COLUMNS + _GAZE_COLUMNS if has_gaze_head else COLUMNS)]
    if folds[0].settings.activity.ahead_s:
        columns += next_actions.COLUMNS
    result = Result(Table(_title(folds, role), [*columns, _COMPUTE], []), facts={"split": role})
    result.row_meanings |= ROW_MEANINGS
    differences = []
    for name, own in tiers.items():
        differences += _add_tier(result, own, role, f"/{name}" if name and len(tiers) > 1 else "")
    for arm, seeds in outcomes.items():
        if not seeds[0][0].recognitions:
            result.table.rows.append(_row(arm, [_gaze_scores(seed, "head") for seed in seeds], seeds))
    if with_head := [seeds[0] for seeds in outcomes.values() if seeds[0][0].gaze_scores]:
        result.table.rows.append({"name": "prior", **_gaze_scores(with_head[0], "prior")})

    if differences:
        unit = unit_of([shard for fold in folds for shard in fold.split.shards_in(role) if shard.has_labels])
        spread = f"95% intervals resample {unit}s" if unit else "too few recordings for intervals"
        result.more_tables.append(Table(f"Differences between arms; {spread}", _DIFFERENCES, differences))
    result.notes[:0] = _notes(outcomes, role)
    if "anticipated" in outcomes and (gains := outcomes["anticipated"][0][0].run.description["map_gain_bits"]):
        result.facts["map_gain_bits"] = gains
        if None not in gains.values():
            result.notes.append(
                f"Anticipated maps gain {gains['train']:.2f} bits on training frames, {gains['val']:.2f} on validation."
            )
    lines = {arm: _validations(seeds[0][0].run) for arm, seeds in outcomes.items()}
    result.curves.append(
        Curve("Validation during training", "training step", "accuracy, or bits for gaze alone", lines)
    )
    return result


def _add_tier(result: Result, outcomes: Outcomes, role: str, suffix: str) -> list[dict[str, Any]]:
    """Its rows, pictures and table of classes. Returns the differences between its arms."""
    folds = next(iter(outcomes.values()))[0]
    classes = list(dict.fromkeys(name for fold in folds for name in fold.tiers[0].classes))
    majority = _total(majority_tallies(fold.tiers[0], fold.split, role, classes) for fold in folds)
    result.table.rows.append({"name": f"majority{suffix}", **majority.scores()})
    by_arm = {
        arm: [[pair for fold in seed for pair in _tallies(fold, role, classes)] for seed in seeds]
        for arm, seeds in outcomes.items()
        if seeds[0][0].recognitions
    }
    totals = {arm: [_total([seed]) for seed in seeds] for arm, seeds in by_arm.items()}
    result.pictures += _timeline_picture({arm: outcomes[arm][0][0] for arm in by_arm}, role, suffix)
    for arm, by_seed in totals.items():
        pairs = zip(by_seed, outcomes[arm], strict=True)
        scores = [total.scores() | _gaze_scores(seed, "head") for total, seed in pairs]
        result.table.rows.append(_row(arm + suffix, scores, outcomes[arm]))
    if folds[0].settings.activity.ahead_s:
        add_next_actions(result, outcomes, role, suffix)
    add_classes(result, totals, classes, suffix)
    for arm in _arms_that_label(outcomes):
        add_agreement(result, outcomes[arm][0], totals[arm][0], classes, arm + suffix, role)
    differences = difference_rows(by_arm, suffix)
    add_verdict(result, _arms_that_label(outcomes), suffix, differences)
    return differences


def _arms_that_label(outcomes: Outcomes) -> list[str]:
    """The first to be trained that needs no tracker, and the one that does."""
    arms = [arm for arm in ("joint", "anticipated", "fixed", "center", "none") if arm in outcomes][:1]
    return [arm for arm in (*arms, "true") if arm in outcomes and outcomes[arm][0][0].recognitions]


def _tallies(outcome: Outcome, role: str, classes: list[str]) -> Iterator[tuple[Shard, Tally]]:
    for recording, tally in tallies(outcome.recognitions[0], outcome.tiers[0], outcome.split, role, classes):
        yield outcome.split.store.shards[recording], tally


def _timeline_picture(by_arm: Mapping[str, Outcome], role: str, suffix: str) -> Iterator[Picture]:
    """The start of the first scored stretch: the coding, and under it each arm's timeline."""
    if not by_arm:
        return
    first = next(iter(by_arm.values()))
    tier, store = first.tiers[0], first.split.store
    stretch = next(steps for steps in first.split.stretches(role) if (tier.class_at[steps] != NOT_CODED).any())
    positions = np.array(stretch[: round(_DRAWN_S * store.fps)])
    timelines = {"coded": tier.class_at[positions]}
    for arm, outcome in by_arm.items():
        recognition = outcome.recognitions[0]
        timelines[arm] = recognition.timeline[recognition.positions.searchsorted(positions)]
    names = np.array([*tier.classes, "not coded"])
    recording = store.recording_at[positions[0]]
    start_s = (positions[0] - store.starts[recording]) / store.fps
    image = timeline_image({name: names[each] for name, each in timelines.items()}, start_s, store.fps)
    yield Picture(f"Timelines{suffix.replace('/', ' of ', 1)}: {store.shards[recording].name}", image)


def _total(by_fold: Iterable[Iterable[tuple[Any, Tally]]]) -> Tally:
    return reduce(operator.add, (tally for fold in by_fold for _, tally in fold))  # type: ignore[no-any-return]


def _gaze_scores(folds: Sequence[Outcome], name: str) -> dict[str, float]:
    parts = [fold.gaze_scores for fold in folds if fold.gaze_scores]
    if not parts:
        return {}
    row = tabulate(Scores.joined(parts), "", 1).row(name)
    return {column.key: row[column.key] for column in _GAZE_COLUMNS}


def _title(folds: Sequence[Outcome], role: str) -> str:
    segments = [fold.tiers[0].segments[role] for fold in folds]
    count, steps = sum(len(each.classes) for each in segments), sum(len(each.steps()[0]) for each in segments)
    where = f"{len(folds)} folds" if len(folds) > 1 else f"the {ROLE_TITLES[role].lower()}"
    return f"Activity on {where}: {count:,} segments, {steps:,} steps"


def _row(name: str, by_seed: list[dict[str, float]], seeds: Sequence[Sequence[Outcome]]) -> dict[str, Any]:
    values = {key: [scores[key] for scores in by_seed] for key in by_seed[0]}
    row: dict[str, Any] = {"name": name, **{key: float(np.mean(each)) for key, each in values.items()}}
    if len(by_seed) > 1:
        row |= {"intervals": {key: [min(each), max(each)] for key, each in values.items()}, "seeds": values}
    best = [max(_validations(fold.run)[1], default=np.nan) for seed in seeds for fold in seed]
    return row | {"validation": float(np.mean(best)), _COMPUTE.key: seeds[0][0].run.description[_COMPUTE.key]}


def _validations(run: Run) -> tuple[list, list]:
    records = [record for record in read_history(run) if "validation" in record]
    return [record["step"] for record in records], [record["validation"]["score"] for record in records]


def _notes(outcomes: Outcomes, role: str) -> list[str]:
    seeds = next(iter(outcomes.values()))
    first, folds = seeds[0][0], seeds[0]
    activity, with_maps = (
        first.settings.activity,
        [arm for arm in outcomes if arm in ("center", "fixed", "anticipated", "true")],
    )
    if activity.model:
        model = activity.model
    elif activity.is_pretrained:
        state = f"{counted(activity.tuned_blocks, 'block')} tuned" if activity.tuned_blocks else "frozen"
        model = f"{activity.backbone}, {state}, {'causal' if activity.is_causal else 'with context on both sides'}"
    elif not first.run.description["has_video"]:
        model = "An MLP on the gaze track"
    else:
        model = (
            f"{activity.backbone}, with gaze by {activity.entry} in {', '.join(with_maps)}"
            if with_maps
            else activity.backbone
        )
    spread = f"; means of {len(seeds)} seeds, with their range" if len(seeds) > 1 else ""
    iterations = [fold.run.description.iterations for fold in folds]
    length = " to ".join(f"{count:,}" for count in sorted({min(iterations), max(iterations)}))
    refit = ", then half as many with the validation split" if activity.refits and first.split.has_validation else ""
    notes = [f"{model}; {length} training steps an arm{refit}{spread}."]
    for name in tier_names(first.split.store.shards):
        lacking = sum(all(tier.name != name for tier in fold.tiers) for fold in folds)
        if lacking:
            where = f" of {counted(lacking, 'fold')}" if len(folds) > 1 else ""
            notes.append(f"The tier {name or '(unnamed)'} is left out{where}: a split has too few of its labels.")
    if any(tier.background is not None for tier in first.tiers):
        notes.append("The timeline scores count the gaps between segments as background, and leave out uncoded time.")
    if "true" in outcomes:
        without = {shard.name for fold in folds for shard in fold.split.shards_in(role) if not shard.has_gaze}
        if without:
            notes.append(f"The arm true had no gaze on {counted(len(without), 'scored recording')}.")
    notes += dict.fromkeys(note for fold in folds for tier in fold.tiers for note in tier.notes)
    return [*notes, *([first.split.description] if len(folds) == 1 else []), *first.split.notes]
