from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from gazecast.evaluation.activity import Recognition
from gazecast.evaluation.confidence import (
    CheckedBout,
    RatedBout,
    errors_in_doubtful_fifth,
    fitted_calibration,
    rated_bouts,
)


def checked(confidence=0.5, steps=1, wrong=0, evidence=(0, 0, 1)):
    return CheckedBout(RatedBout(0, steps, 0, evidence, confidence, False), False, steps, wrong)


def test_bouts_end_at_holes_and_recordings_and_unfamiliar_ones_have_no_confidence():
    store = SimpleNamespace(fps=1, recording_at=np.array([0, 0, 0, 0, 0, 1, 1]))
    first = np.array([0.9, 0.7, 0.6, 0.6, 0.6, 0.2])
    recognition = Recognition(np.array([0, 1, 3, 4, 5, 6]), np.c_[first, 1 - first], np.array([0, 0, 0, 0, 0, 1]))
    bouts = rated_bouts(recognition, store, None, np.array([0, 0, 1, 1, 0, 0], bool))
    assert [bout[:3] for bout in bouts] == [(0, 2, 0), (2, 4, 0), (4, 5, 0), (5, 6, 1)]
    assert [bout.confidence for bout in bouts] == pytest.approx([0.8, 0, 0.6, 0.8])
    assert rated_bouts(recognition, store, (1, 1, 0))[0].confidence == pytest.approx(8 / 9)


def test_calibration_finds_the_true_chances_and_a_few_lucky_bouts_do_not_make_it_certain():
    random, true = np.random.default_rng(0), np.array([0.6, -0.2, -1])
    evidence = np.c_[random.normal(size=(4000, 2)), np.ones(4000)]
    is_wrong = random.random(4000) > expit(evidence @ true)
    bouts = [checked(wrong=int(wrong), evidence=tuple(own)) for own, wrong in zip(evidence, is_wrong, strict=True)]
    assert fitted_calibration(bouts) == pytest.approx(true, abs=0.1)
    assert 0.5 < expit(fitted_calibration([checked()] * 3)[2]) < 0.8


def test_the_doubtful_fifth_is_of_time_and_shares_out_ties():
    bouts = [checked(0.9, 70, 2), checked(0.1, 10, 10), checked(0.5, 10, 8), checked(0.5, 10, 0)]
    assert errors_in_doubtful_fifth(bouts) == pytest.approx((10 + 4) / 20)
    assert errors_in_doubtful_fifth([checked(0.5, 10, 10), checked(0.5, 40, 0)]) == pytest.approx(0.2)
