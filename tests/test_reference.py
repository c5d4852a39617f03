"""Training gives the loss curves and scores in reference.json. A change that moves them has changed the method."""

import json
import shutil
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
REFERENCE = json.loads((TESTS / "reference.json").read_text())
COMMON = "train.steps=12 train.batch_size=4 train.validate_every=4 train.validation_windows=16 train.device=cpu"
GAZE = "model.horizon=4 model.output_length=4 evaluation.windows=32 evaluation.calibration_windows=32"
JOINT = "train.recipe=joint train.flip=true train.colour=0.2 train.shift=0.08 train.zoom=0.1"
CASES = {
    "dfg-joint": ("train --model dfg", f"{GAZE} {JOINT} model.width=2 model.fusion=sum", "."),
    "dfg-fast-generating": ("train", f"{GAZE} model.width=4 model.generator=true model.bells=0 model.dropout=0", "."),
    "dfg": ("train --model dfg", f"{GAZE} model.width=2", "."),
    "dfg-fast": ("train", f"{GAZE} model.width=4", "."),
    "activity": (
        "activity --gaze anticipated --gaze-run video",
        "activity.backbone=c3d activity.width=4 activity.clip_frames=4",
        "anticipated",
    ),
}


def near(values):
    """Processors differ in the order of their sums."""
    return pytest.approx(values, rel=0.01, abs=0.01)


@pytest.mark.parametrize("name", CASES)
def test_training_gives_the_reference_curves_and_scores(name, command, tmp_path):
    shutil.unpack_archive(TESTS / "released/0.2.0.tar.xz", tmp_path)
    (line, settings, model), expected = CASES[name], REFERENCE[name]
    assignments = [f"--set={setting}" for setting in f"{COMMON} {settings}".split()]
    command("gazecast", *line.split(), "--data", "data", "--out", "run", "--json", "rows.json", *assignments)

    history = [json.loads(line) for line in (tmp_path / "run" / model / "history.jsonl").read_text().splitlines()]
    for loss, curve in expected["losses"].items():
        assert [record["loss"][loss] for record in history] == near(curve), loss
    validations = [record["validation"]["score"] for record in history if "validation" in record]
    assert validations == near(expected["validations"])
    rows = {row["name"]: row for row in json.loads((tmp_path / "rows.json").read_text())["rows"]}
    for row, scores in expected["scores"].items():
        assert {key: rows[row][key] for key in scores} == near(scores), row
