import time
from dataclasses import replace

import pytest

from gazecast.core.settings import updated
from gazecast.training import lifecycle
from tests import tiny
from tuning.trials import RUNGS, Plan, run_trial
from tuning.winner import start_winner, winner_of


def plan_for(scene, folder, model=None, settings=(), rungs=RUNGS[-1:]):
    return Plan(*tiny.started(scene, folder, model, settings), rungs, time.time() + 600)


def trained_winner(plan, record, seconds_left):
    """The sweep allows it 12 steps."""
    plan = replace(plan, job=replace(plan.job, settings=updated(plan.job.settings, {"train.steps": 12})))
    start_winner(plan, record, time.time() + seconds_left)
    winner = winner_of(plan.job.run)[1]
    lifecycle.run(plan.recipe, tiny.job_of(winner), None)
    return winner


@pytest.mark.parametrize(("seconds_left", "steps"), [(300, 12), (-1, 6)])
def test_the_winner_trains_on_from_its_trial_while_there_is_time(seconds_left, steps, scene, tmp_path):
    plan = plan_for(scene, tmp_path)
    (record,) = run_trial(plan, "trial-001", {"train.l1_weight": 3.0}, Hardware())
    winner = trained_winner(plan, record, seconds_left)
    assert (record["steps"], len(tiny.history(winner)), tiny.settings_of(winner).train.l1_weight) == (6, steps, 3)
    assert tiny.history(winner)[:6] == tiny.history(tmp_path / "trials/trial-001")


def test_a_worse_trial_never_replaces_the_winner(scene, tmp_path):
    plan = plan_for(scene, tmp_path)
    (record,) = run_trial(plan, "trial-001", {"train.l1_weight": 3.0}, Hardware())
    winner = trained_winner(plan, record, 300)
    start_winner(plan, record | {"name": "trial-002", "score": winner.description["score"] - 0.1}, None)
    assert winner_of(plan.job.run)[0] == "trial-001"


def test_a_trial_pauses_at_each_rung(scene, tmp_path):
    plan = plan_for(scene, tmp_path, settings={"train.steps": 8}, rungs=RUNGS)
    assert [record["steps"] for record in run_trial(plan, "trial-001", {}, Hardware())] == [2, 4, 8]


def test_a_trial_gives_each_of_three_stages_its_share(scene, tmp_path):
    settings = {"train.steps": 21, "train.recipe": "three-stage", "model.width": 2}
    (record,) = run_trial(plan_for(scene, tmp_path, "dfg", settings, RUNGS), "trial-001", {}, Hardware())
    losses = [record["loss"] for record in tiny.history(tmp_path / "trials/trial-001")]
    assert [sum(name in each for each in losses) for name in ("l1", "dfg-g", "dfg-p")] == [10, 10, 1]
    assert record["status"] == "finished"
