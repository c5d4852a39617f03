import pytest

from gazecast.core.errors import GazecastError
from tasks.activity.settings import ArmSettings
from tasks.gaze.settings import GazeSettings
from tuning.space import Range, parse_space, read_space_file


def space_from(text, tmp_path, settings=None):
    (tmp_path / "space.yaml").write_text(text)
    return parse_space(read_space_file(str(tmp_path / "space.yaml")), settings or GazeSettings())


def test_fusion_costs_no_trials():
    space = parse_space(read_space_file("grid"), GazeSettings())
    assert (len(space.grid()), len(space.fusion_rules)) == (12, 7)
    assert space.default_point(GazeSettings()) in space.grid()


def test_activity_fields_can_be_searched(tmp_path):
    text = "task: activity\nspace:\n  activity.width: {range: [8, 32]}\n  train.learning_rate: {log: [1e-4, 1e-2]}"
    dimensions = space_from(text, tmp_path, ArmSettings()).dimensions
    assert dimensions == {
        "activity.width": Range(8, 32, False, True),
        "train.learning_rate": Range(1e-4, 1e-2, True, False),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("space: {train.l1_wieght: [1]}", "did you mean train.l1_weight"),
        ("space: {model.output_length: [16, 32]}", "at least model.horizon"),
        ("space: {train.l1_weight: {log: [0, 1]}}", "above 0"),
        ("space: {train.l1_weight: {uniform: [0, 1]}}", "give a list"),
        ("space: {model.fusion: {range: [sum, max]}}", "rising numbers"),
        ("space: {model.horizon: [8, 16]}", "cannot be searched"),
        ("search: grid\nspace: {train.colour: {range: [0, 1]}}", "needs a list"),
        ("spaces: {}", "unknown section"),
        ("space: [", "not valid YAML"),
    ],
)
def test_a_mistyped_space_is_refused(text, message, tmp_path):
    with pytest.raises(GazecastError, match=message):
        space_from(text, tmp_path)
