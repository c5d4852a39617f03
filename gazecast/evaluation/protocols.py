"""Named ways of scoring. Published figures come from ways that disagree, so each table names its own."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from gazecast.core import maps
from gazecast.core.errors import GazecastError
from gazecast.core.maps import CELLS, SIZE
from gazecast.core.results import Column
from gazecast.evaluation import gaze_columns, metrics
from gazecast.evaluation.metrics import Truth
from gazecast.evaluation.points import with_means_during_saccades

Means = dict[str, np.ndarray]


@dataclass(frozen=True)
class Protocol:
    name: str
    columns: tuple[Column, ...]  # the first is the headline
    score_samples: Callable[[Tensor, Truth], dict[str, Tensor]]
    derive: Callable[[Means], Means] = dict  # from means over samples to the table's scores
    fixations_only: bool = False
    scores_points: bool = False  # besides the grid, which is all that `score_samples` gets


def _default(densities: Tensor, truth: Truth) -> dict[str, Tensor]:
    gaze, ranking = truth.gaze, metrics.Ranking(densities, truth.gaze)
    area, inside = metrics.region(densities, gaze, 0.9)
    return {
        "info_gain_bits": metrics.information_gain_bits(densities, truth.log_prior, gaze),
        "auc": ranking.auc(),
        "sauc": ranking.shuffled_auc(truth.gaze_counts, truth.crowd),
        "nss": metrics.nss(densities, gaze),
        "aupr": ranking.average_precision(),
        "region_area": area,
        "region_coverage": inside,
    }


def _dfg(densities: Tensor, truth: Truth) -> dict[str, Tensor]:
    """The DFG authors' scripts, with the expectation of their random AUC, on the 64x64 grid."""
    gaze, cells = truth.gaze, torch.arange(SIZE, device=truth.gaze.device)
    zero_padded_blur = (-0.5 * ((cells[:, None] - cells) / 5).square()).clamp_min(-30).exp()
    smooth = maps.min_max(zero_padded_blur @ maps.min_max(densities.log()) @ zero_padded_blur)
    camera = torch.tensor([60, 2 * math.degrees(math.atan(0.75 * math.tan(math.radians(30))))], device=gaze.device)
    far_edge_of_peak = maps.peak(densities).expand_as(gaze) + 0.5 / SIZE
    return {
        "auc": metrics.Ranking((10 * smooth).floor(), gaze).auc(),
        "aae_deg": metrics.angle_deg(far_edge_of_peak, gaze, camera),
        "nss": metrics.nss(smooth, gaze),
        "info_gain_bits": metrics.information_gain_bits(densities, truth.log_prior, gaze),
    }


# GLC's own thresholds suit very peaked maps; the rest of the range is there for broad ones.
_GLC_GRID = 11
_THRESHOLDS = (*np.linspace(0, 0.02, _GLC_GRID).tolist(), *np.linspace(0.04, 0.98, 48).tolist())


def _glc(densities: Tensor, truth: Truth) -> dict[str, Tensor]:
    """Precision and recall against a 19x19 Gaussian's cells above 0.001, at each threshold."""
    gaze, device = truth.gaze, truth.gaze.device
    offsets = torch.arange(SIZE, device=device) - maps.cell_of(gaze)[..., None]
    bells = functional.normalize((-0.5 * (offsets / 3.2).square()).exp() * (offsets.abs() <= 9), p=1, dim=-1)
    positive = (bells[..., 1, :, None] * bells[..., 0, None, :] > 0.001).flatten(-2).float()
    scaled = maps.min_max(densities).flatten(-2)
    passed = torch.bucketize(scaled, torch.tensor(_THRESHOLDS, device=device)).expand(*gaze.shape[:-1], CELLS)

    def above_each_threshold(weights: Tensor) -> Tensor:
        counts = positive.new_zeros(*gaze.shape[:-1], len(_THRESHOLDS) + 1).scatter_add_(-1, passed, weights)
        return counts.flip(-1).cumsum(-1).flip(-1)[..., 1:]

    hits, predicted = above_each_threshold(positive), above_each_threshold(torch.ones_like(positive))
    curves = {"precision": hits / (predicted + 1e-6), "recall": hits / (positive.sum(-1, keepdim=True) + 1e-6)}
    scores = {
        f"{name}@{index}": curve[..., index] for name, curve in curves.items() for index in range(len(_THRESHOLDS))
    }
    return scores | {"info_gain_bits": metrics.information_gain_bits(densities, truth.log_prior, gaze)}


def _best_f1(means: Means) -> Means:
    precision, recall = (
        np.stack([means[f"{name}@{index}"] for index in range(len(_THRESHOLDS))]) for name in ("precision", "recall")
    )
    f1 = 2 * precision * recall / (precision + recall + 1e-12)
    best = f1[:_GLC_GRID].argmax(0)[None]
    at_best = {"f1": f1, "precision": precision, "recall": recall}
    scores = {name: np.take_along_axis(values, best, 0)[0] for name, values in at_best.items()}
    return scores | {"f1_any_threshold": f1.max(0), "info_gain_bits": means["info_gain_bits"]}


PROTOCOLS = {
    "default": Protocol("default", gaze_columns.DEFAULT, _default, with_means_during_saccades, scores_points=True),
    "dfg": Protocol("dfg", gaze_columns.DFG, _dfg),
    "glc": Protocol("glc", gaze_columns.GLC, _glc, _best_f1, fixations_only=True),
}


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise GazecastError(f"unknown protocol {name!r}; choose from {', '.join(PROTOCOLS)}")
    return PROTOCOLS[name]
