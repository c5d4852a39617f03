import time
from dataclasses import replace

import pytest

from gazecast.config import updated
from gazecast.runs import Run
from tuning.targets import GazeTarget
from tuning.trials import Plan, run_trial
from tuning.winner import finish_winner


@pytest.fixture
def searched(tiny, store, tmp_path):
    """A sweep's plan, and the record of its one trial, of six steps."""
    target, sweep = GazeTarget(store.folder), Run(tmp_path / "sweep")
    plan = Plan(target, target.prepare(tiny(), sweep, []), str(sweep), (4,), time.time() + 600)
    (record,) = run_trial(plan, "trial-001", {"train.l1_weight": 3.0})
    return replace(plan, config=updated(plan.config, {"train.steps": 12})), record


def steps_of(run):
    return len(run.folder.read("history.jsonl").splitlines())


def test_the_winner_trains_on_from_its_trial_and_a_resumed_sweep_adds_nothing(searched):
    plan, record = searched
    first = finish_winner(plan, record, time.time() + 300)
    winner = Run(first.facts["run"])
    assert (record["steps"], steps_of(winner), winner.config.train.l1_weight) == (6, 12, 3)
    again = finish_winner(plan, record, time.time() + 600)
    assert steps_of(winner) == 12 and again.facts == first.facts


def test_without_time_left_the_winner_is_its_trial(searched):
    plan, record = searched
    assert steps_of(Run(finish_winner(plan, record, time.time() - 1).facts["run"])) == 6
