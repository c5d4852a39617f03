"""The recurrent model against the amount and kind of training data, and task recognition from its maps."""

import logging

import numpy as np
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from torch import Tensor

from gazecast.core import maps
from gazecast.core.results import Column, Curve, Picture, Result, Table
from gazecast.evaluation import metrics
from gazecast.report.figures import matrix_image
from tasks.cues.learners import RecurrentCue
from tasks.cues.sample import RUN, Sample, on_grid
from tasks.cues.study import CueEvaluator

_POINTS = 4
_MAX_TASKS = 8

log = logging.getLogger(__name__)


def add_generalisation(result: Result, recurrent: RecurrentCue, log_maps: Tensor, evaluator: CueEvaluator) -> None:
    log.info("Retraining the recurrent model on parts of the data")
    sample, training = evaluator.sample, evaluator.sample.indices("train")
    sizes = np.unique(np.geomspace(max(1, len(training) // 16), len(training), _POINTS).astype(int))
    by_size = {size: training[np.linspace(0, len(training) - 1, size).astype(int)] for size in sizes.tolist()}
    _add_learning_curve(result, "frames", by_size, recurrent, evaluator)

    subject = sample.attribute("subject")[training]
    subjects = np.unique(subject)
    if len(subjects) > 1:
        counts = np.unique(np.linspace(1, len(subjects), _POINTS).astype(int)).tolist()
        _add_learning_curve(
            result,
            "subjects",
            {count: training[np.isin(subject, subjects[:count])] for count in counts},
            recurrent,
            evaluator,
        )
    else:
        result.notes.append("Skipped scores against subjects: training needs two or more, named in recordings.csv.")

    task = sample.attribute("task")
    tasks = sorted((set(task[training]) & set(task[sample.indices("test")])) - {""})
    if len(tasks) > 1:
        if len(tasks) > _MAX_TASKS:
            result.notes.append(f"Transfer and task recognition take the first {_MAX_TASKS} tasks.")
        _add_transfer(result, list(map(str, tasks[:_MAX_TASKS])), recurrent, evaluator)
        result.curves.append(task_recognition(log_maps, sample, np.isin(task, tasks[:_MAX_TASKS])))
    else:
        result.notes.append(
            "Skipped transfer and task recognition: recordings.csv names no two tasks in both training and test."
        )


def _add_learning_curve(
    result: Result, unit: str, subsets: dict[int, np.ndarray], recurrent: RecurrentCue, evaluator: CueEvaluator
) -> None:
    table = evaluator.table({str(size): recurrent.trained_on(own) for size, own in subsets.items()}).table
    result.more_tables.append(
        Table(
            f"The recurrent model, by the number of training {unit}", table.columns[:4], table.rows, in_terminal=False
        )
    )
    prior, *rows = table.rows
    lines = {
        "recurrent": (list(subsets), [row["nss"] for row in rows]),
        "prior": (list(subsets), [prior["nss"]] * len(rows)),
    }
    result.curves.append(Curve(f"NSS against training {unit}", unit, "NSS", lines))


def _add_transfer(result: Result, tasks: list[str], recurrent: RecurrentCue, evaluator: CueEvaluator) -> None:
    task, training = evaluator.sample.attribute("task"), evaluator.sample.indices("train")
    trained = {f"trained on {name}": recurrent.trained_on(training[task[training] == name]) for name in tasks}
    tested = [evaluator.table(trained, np.flatnonzero(task == name)).table.rows for name in tasks]
    for key, heading in (("nss", "NSS"), ("auc", "AUC")):
        values = np.array([[row[key] for row in rows] for rows in tested]).T
        columns = [Column(f"on {name}", f"on {name}", ".3f") for name in tasks]
        rows = [
            {"name": name, **{column.key: value for column, value in zip(columns, line, strict=True)}}
            for name, line in zip(["prior", *trained], values.tolist(), strict=True)
        ]
        result.more_tables.append(Table(f"Transfer between tasks: {heading}", columns, rows, in_terminal=False))
        result.pictures.append(
            Picture(
                f"Transfer between tasks: {heading}", matrix_image(values[1:], tasks, "trained on", "tested on", ".2f")
            )
        )


def task_recognition(log_maps: Tensor, sample: Sample, used: np.ndarray) -> Curve:
    """A linear SVM on a window's mean map, on its NSS values, and on both."""
    densities, task = log_maps.exp(), sample.attribute("task")
    nss = metrics.nss(densities[:, None], sample.gaze).masked_fill(~maps.is_valid(sample.gaze), torch.nan)
    nss, grids = nss.nanmean(1).nan_to_num(), on_grid(densities)
    lines: dict[str, tuple[list, list]] = {name: ([], []) for name in ("maps", "NSS", "both", "majority")}
    for length in (1, RUN // 4, RUN // 2, RUN):
        training, test = (
            own[used[own] & (sample.depth[own] >= length - 1)] for own in map(sample.indices, ("train", "test"))
        )
        if len(set(task[training])) < 2 or not len(test):
            continue
        window = np.maximum(np.arange(len(task))[:, None] - np.arange(length), 0)
        features = {"maps": grids[window].mean(1).numpy(), "NSS": nss[window].numpy()}
        features["both"] = np.hstack(list(features.values()))
        accuracies = {
            name: make_pipeline(StandardScaler(), LinearSVC(C=0.01, dual=False))
            .fit(values[training], task[training])
            .score(values[test], task[test])
            for name, values in features.items()
        }
        names, counts = np.unique(task[training], return_counts=True)
        for name, accuracy in (accuracies | {"majority": np.mean(task[test] == names[counts.argmax()])}).items():
            lines[name][0].append(length)
            lines[name][1].append(float(accuracy))
    return Curve("Task recognition against window length", "steps", "accuracy", lines)
