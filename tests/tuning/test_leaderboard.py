from gazecast.core.runs import Run
from gazecast.report.files import html
from tasks.gaze.settings import GazeSettings
from tuning.leaderboard import Leaderboard
from tuning.space import parse_space, read_space_file


def test_a_trial_that_runs_out_of_time_before_its_first_score_is_listed_last(tmp_path, caplog):
    caplog.set_level("INFO", "tuning")
    space = parse_space(read_space_file("default") | {"space": {"train.l1_weight": [1, 2]}}, GazeSettings())
    board = Leaderboard(Run(tmp_path), space)
    board.add({"name": "trial-001", "config": {"train.l1_weight": 1}, "score": None, "status": "running"})
    scored = {"score": 0.5, "rung_scores": [0.5], "steps": 3, "by_fusion": {}, "status": "running"}
    board.add({"name": "trial-002", "config": {"train.l1_weight": 2}, **scored})
    board.end_running()
    assert "trial-001 out of time (λ 1): no score" in caplog.text
    assert [row["name"] for row in board.result().table.rows] == ["trial-002", "trial-001"]
    assert "did not train to the end" in board.verdict()[0] and "out of time" in html(board.result())
