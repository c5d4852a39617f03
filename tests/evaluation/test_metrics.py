import math

import numpy as np
import pytest
import torch

from gazecast.core import maps
from gazecast.core.density import Bells, Density, Sharpened
from gazecast.evaluation import metrics, points
from gazecast.evaluation.fitting import CalibrationFit
from gazecast.evaluation.metrics import Truth
from gazecast.evaluation.protocols import PROTOCOLS
from gazecast.evaluation.scoring import GazeScores, Scores
from gazecast.evaluation.summary import tabulate
from gazecast.models.calibration import Calibration
from tests.tiny import ALONE

UNIFORM = torch.full((64, 64), maps.LOG_UNIFORM)


def cell(column, row):
    return (torch.tensor([column, row]) + 0.5) / 64


def truth_of(gaze):
    batch = len(gaze)
    camera = torch.full((batch, 1, 2), 60.0), torch.ones(batch, 1)
    return Truth(gaze, gaze[:, :, None], *camera, torch.zeros(batch, 1), torch.ones(64, 64), UNIFORM)


@pytest.fixture
def quarter():
    """A density whose top-left quarter is five times as high as the rest: 2.5 and 0.5 times uniform."""
    density = torch.full((64, 64), 0.5 / 4096)
    density[:32, :32] *= 5
    return density


def test_ranking_metrics_by_hand(quarter):
    inside, outside = cell(3, 3), cell(40, 3)
    assert metrics.Ranking(quarter, inside).auc() == pytest.approx(0.75 + 0.25 / 2)
    assert metrics.Ranking(quarter, outside).auc() == pytest.approx(0.75 / 2)
    assert metrics.Ranking(quarter, inside).average_precision() == pytest.approx(1 / 1024)
    counts = torch.zeros(64, 64)
    counts[3, 3], counts[10, 10], counts[50, 50] = 1, 1, 3
    assert metrics.Ranking(quarter, inside).shuffled_auc(counts, inside[None]) == pytest.approx((3 + 0.5) / 4)


def test_density_metrics_by_hand(quarter):
    gaze = cell(16, 16)
    assert metrics.nss(quarter, gaze) == pytest.approx(math.sqrt(3), rel=1e-4)
    assert metrics.nss(UNIFORM.exp(), gaze) == 0
    assert metrics.information_gain_bits(quarter, UNIFORM, gaze) == pytest.approx(math.log2(2.5), rel=1e-4)
    assert [float(value) for value in metrics.region(quarter, gaze, 0.6)] == [0.25, 1]
    assert metrics.region(quarter, cell(40, 3), 0.6)[1] == 0


def test_errors_by_hand():
    centre, edge = torch.tensor([0.5, 0.5]), torch.tensor([1.0, 0.5])
    assert metrics.angle_deg(centre, edge, torch.tensor([60.0, 40.0])) == pytest.approx(30, rel=1e-5)
    assert metrics.percent_of_diagonal(centre, edge, torch.tensor(4 / 3)) == pytest.approx(40, rel=1e-5)


def test_the_spatial_median_stays_with_the_larger_of_two_modes():
    density = torch.zeros(64, 64)
    density[10, 21], density[50, 50] = 0.7, 0.3
    assert (maps.spatial_median(density) - cell(21, 10)).abs().max() < 0.5 / 64


def pysaliency_case():
    random = np.random.default_rng(7)
    values = torch.from_numpy(random.random((3, 64, 64)).round(2) ** 3).float()
    return values, torch.from_numpy(random.integers(64, size=(3, 2, 2)))


def test_values_agree_with_pysaliency():
    """The expected values are what pysaliency 0.2.22 gives for three images with two fixations each."""
    values, cells = pysaliency_case()
    gaze, values = (cells + 0.5) / 64, values[:, None]
    counts = maps.flat_cell_of(gaze).flatten().bincount(minlength=4096).view(64, 64).float()
    crowd = gaze[:, None].expand(-1, 2, -1, -1)
    expected = [
        [0.154419, 0.699219, 0.601562, 0.574463, 0.088745, 0.963257],
        [0.25, 1.0, 0.375, 0.25, 0.0, 1.0],
        [-0.865359, 0.329004, -0.088234, -0.199806, -0.891196, 2.194104],
    ]
    ours = (
        metrics.Ranking(values, gaze).auc(),
        metrics.Ranking(values, gaze).shuffled_auc(counts, crowd),
        metrics.nss(values, gaze),
    )
    np.testing.assert_allclose(torch.stack(ours).flatten(1), expected, atol=1e-5)


def test_lost_gaze_is_left_out_and_step_0_is_kept_apart(quarter):
    gaze = torch.stack([cell(3, 3), cell(3, 3), cell(40, 3)]).repeat(2, 1, 1)
    gaze[1, 2] = torch.nan
    metric = GazeScores(PROTOCOLS["default"], blocks=2, steps=3, group=ALONE)
    metric.update(metric.of_samples(quarter.log().expand(2, 3, -1, -1), truth_of(gaze)), torch.tensor([0, 1]))
    scores = Scores(metric.protocol, metric.keys, {"row": metric.compute()[0].numpy()}, "recordings", 2)
    row = tabulate(scores, "", fps=12).row("row")
    assert (row["samples"], row["step_0"]["auc"], row["auc"]) == (3, 0.875, (0.875 + 0.375) / 2)


def test_the_glc_protocol_rewards_its_own_target():
    gaze = cell(30, 30).view(1, 1, 2)
    across, down = maps.bell(gaze, 3.2 / 64).unbind(-2)
    bell = down[..., None] * across[..., None, :]
    protocol = PROTOCOLS["glc"]
    exact = protocol.score_samples(torch.where(bell > 0.001, 1.0, 1e-13), truth_of(gaze))
    assert protocol.derive({key: value.numpy() for key, value in exact.items()})["f1"] == pytest.approx(1, abs=1e-4)
    everywhere = torch.ones(1, 1, 64, 64)
    everywhere[..., 0, 0] = 1e-13
    assert protocol.score_samples(everywhere, truth_of(gaze))["precision@0"] == pytest.approx(177 / 4095)


def test_the_dfg_protocol_takes_the_far_edge_of_the_peak():
    peaked = torch.ones(1, 1, 64, 64)
    peaked[..., 31, 31] = 3
    scores = PROTOCOLS["dfg"].score_samples(peaked, truth_of(torch.tensor([[[1.0, 0.5]]])))
    assert scores["aae_deg"] == pytest.approx(30, rel=1e-4)
    assert scores["auc"] < 0.5


@pytest.mark.parametrize("informative", [True, False])
def test_calibration_finds_the_temperature_and_tells_a_gain_from_none(informative):
    torch.manual_seed(1)
    centres = 0.3 + 0.4 * torch.rand(400, 2, 2)
    across, down = maps.bell(centres, 0.1).log().unbind(-2)
    too_sharp = 3 * (down[..., None] + across[..., None, :])
    gaze = (centres + 0.1 * torch.randn(400, 2, 2)).clamp(0, 1) if informative else torch.rand(400, 2, 2)
    metric = CalibrationFit(2, ALONE)
    metric.update(metric.digest(too_sharp, None, UNIFORM, gaze, torch.arange(2), torch.arange(400) // 40))
    fit = metric.fit()
    assert fit.beats_baseline == informative
    if informative:
        assert fit.temperature.tolist() == pytest.approx([3, 3], rel=0.15)
        assert fit.gain_bits == pytest.approx(-math.log2(2 * math.pi * math.e * 0.1**2), abs=0.15)


@pytest.mark.parametrize("has_map", [True, False])
def test_calibration_promises_the_gain_that_bells_then_get(has_map, quarter):
    """The bells are sure of the centre, and a third of the gaze is elsewhere."""
    torch.manual_seed(0)
    gaze = torch.where(torch.rand(600, 2, 1) < 1 / 3, torch.rand(600, 2, 2), 0.5 + 0.01 * torch.randn(600, 2, 2))
    each = torch.ones(600, 2, 2, 1)
    bells = Bells(0.99 * each[:, :, 0], 0.5 * each, 0.006 * each, 0.01 * each[:, :, 0, 0])
    output = Sharpened(bells, quarter.log().expand(600, 2, -1, -1) if has_map else None)
    metric, calibration = CalibrationFit(2, ALONE), Calibration(2)
    metric.update(metric.digest(output, None, UNIFORM, gaze, torch.arange(2), torch.arange(600) // 60))
    (fit := metric.fit()).apply(calibration)
    grid = calibration.with_bells(*output, UNIFORM.exp()).grid()
    assert fit.floor.tolist() == pytest.approx([1 / 3] * 2, abs=0.05)
    assert metrics.information_gain_bits(grid, UNIFORM, gaze)[:, 1].mean() == pytest.approx(fit.gain_bits, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_counted_percentiles_are_numpys(seed):
    errors = np.random.default_rng(seed).lognormal(seed - 2, 1.5, 5000).clip(max=179)
    counts = points.bin_of(torch.from_numpy(errors).float()).bincount(minlength=points.BINS).numpy()
    found = [points.percentile(counts, percent) for percent in (50, 95)]
    assert found == pytest.approx(np.percentile(errors, (50, 95)), rel=0.015)


def test_a_sharper_density_on_the_gaze_is_worse_on_no_score():
    gaze, scores = torch.tensor([[[0.303, 0.611]]]), []
    for spread in (0.02, 0.001):
        bells = Bells(
            torch.tensor([[[0.99]]]), gaze[..., None], torch.full((1, 1, 2, 1), spread), torch.tensor([[0.01]])
        )
        metric = GazeScores(PROTOCOLS["default"], blocks=1, steps=1, group=ALONE)
        scores.append(metric.of_samples(Density(UNIFORM.exp()[None, None], bells), truth_of(gaze)).flatten())
    for key, wide, sharp in zip(metric.keys, *scores, strict=False):
        is_less_better = any(word in key for word in ("error", "aae", "area"))
        assert sharp <= wide if is_less_better else sharp >= wide, key
