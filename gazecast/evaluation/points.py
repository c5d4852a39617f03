"""Scores of what users take from a continuous density: its point, the box around that, and its value at the gaze."""

import math

import numpy as np
import torch
from torch import Tensor

from gazecast.core.density import BOX_PROBABILITY, Density
from gazecast.evaluation import metrics
from gazecast.evaluation.metrics import Truth
from gazecast.models.baselines import gaze_velocity

UNITS = {"aae_deg": "deg", "error_pct_diagonal": "pct_diagonal"}  # of the errors, by their keys
BINS = 512
_EDGES = np.geomspace(1e-3, 180, BINS)  # the first bin has all that is smaller
_SACCADE_DEG_A_S = 50
_USUAL_FOV_DEG = 60.0  # stands in for an unknown one, to tell saccades


def in_saccade(past_gaze: Tensor, fov_deg: Tensor, fps: float) -> Tensor:
    """`[batch, 1]`: whether gaze is moving quickly at step 0."""
    speed = fps * (gaze_velocity(past_gaze, fps)[:, None] * fov_deg.nan_to_num(_USUAL_FOV_DEG)).norm(dim=-1)
    return (speed > _SACCADE_DEG_A_S).float()


def scores_of_places(places: Tensor, truth: Truth) -> dict[str, Tensor]:
    places = places.expand_as(truth.gaze)
    errors = {
        "aae_deg": metrics.angle_deg(places, truth.gaze, truth.fov_deg),
        "error_pct_diagonal": metrics.percent_of_diagonal(places, truth.gaze, truth.aspect),
    }
    during = {f"saccade_error_{unit}": errors[key] * truth.in_saccade for key, unit in UNITS.items()}
    return errors | during | {"saccade_share": truth.in_saccade}


def scores_of_density(density: Density, truth: Truth) -> dict[str, Tensor]:
    point, gaze = density.point(), truth.gaze
    low, high = density.box(point, BOX_PROBABILITY).split(2, -1)
    gain = density.log_prob(gaze) - Density(truth.log_prior.exp()).log_prob(gaze)
    return scores_of_places(point, truth) | {
        "continuous_gain_bits": gain / math.log(2),
        "box_area": (high - low).prod(-1),
        "box_coverage": ((low <= gaze) & (gaze <= high)).all(-1).float(),
    }


def with_means_during_saccades(means: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """From means over all samples, in which the others count as 0."""
    keys = [key for key in means if key.startswith("saccade_error")]
    with np.errstate(invalid="ignore"):
        return means | {key: means[key] / means["saccade_share"] for key in keys}


def bin_of(errors: Tensor) -> Tensor:
    return torch.bucketize(errors.nan_to_num(), torch.from_numpy(_EDGES[:-1]).float().to(errors.device))


def percentile(counts: np.ndarray, percent: float) -> float:
    """Of errors that were counted by `bin_of`. It is good to about 1%."""
    if not counts.any():
        return math.nan
    below, rank = counts.cumsum(), counts.sum() * percent / 100
    own = int(below.searchsorted(rank))
    return float(np.interp(rank, [below[own] - counts[own], below[own]], _EDGES[own - 1 : own + 1])) if own else 0.0
