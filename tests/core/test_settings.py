import pytest
from hypothesis import given
from hypothesis import strategies as st

import gazecast
from gazecast import GazecastError
from gazecast.core.settings import flatten, parse_assignments, read_yaml, to_yaml, updated
from tasks.gaze.settings import PRESETS, GazeSettings
from tests import tiny

DEFAULTS = GazeSettings()


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.l1_wieght=1", "did you mean train.l1_weight"),
        ("seed=1", "did you mean train.seed"),
        ("train.steps=1.5", "train.steps cannot be '1.5'.*integer"),
        ("train.learning_rate=nan", "train.learning_rate cannot be 'nan'"),
        ("model.fusion=mean", "choose from sum"),
        ("model.output_length=16", "at least model.horizon"),
        ("train.flip", "key=value"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(GazecastError, match=message):
        updated(DEFAULTS, parse_assignments([assignment]))


@pytest.mark.parametrize("make", PRESETS.values())
def test_settings_survive_being_written_as_text(make):
    assert updated(DEFAULTS, {key: str(value) for key, value in flatten(make()).items()}) == make()
    assert updated(DEFAULTS, read_yaml(to_yaml(make()).encode(), "config.yaml")) == make()


@given(st.sampled_from(list(flatten(DEFAULTS))), st.text(max_size=8) | st.floats().map(str) | st.integers().map(str))
def test_any_text_sets_that_field_alone_or_is_refused(key, text):
    try:
        changed = flatten(updated(DEFAULTS, {key: text}))
    except GazecastError as error:
        assert str(error)
    else:
        assert {name for name, value in flatten(DEFAULTS).items() if changed[name] != value} <= {key}


@pytest.mark.parametrize("subject", ["010", "1e3", "no", "1.10", "2024-01-05", "0x1F", "12:30", "1_000"])
def test_an_identifier_in_yaml_stays_text(subject):
    settings = updated(DEFAULTS, read_yaml(f"data:\n  test_subject: {subject}".encode(), "config.yaml"))
    assert settings.data.test_subject == subject
    assert updated(DEFAULTS, read_yaml(to_yaml(settings).encode(), "config.yaml")) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {seed: 1, seed: 2}", "seed is given twice"),
        ("- train.seed", "must map names to values"),
        ("a: &a [1]\nb: [" + "*a, " * 40 + "]", "limit of 32 aliases"),
    ],
)
def test_ambiguous_yaml_is_refused(text, message):
    with pytest.raises(GazecastError, match=message):
        read_yaml(text.encode(), "config.yaml")


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("activity", {"train.l1_weight": 3}, "unknown setting train.l1_weight"),
        ("activity", {"train.init": "does/not/exist"}, "is not a run"),
        ("activity", {"activity.gaze": "none", "activity.entry": "crop"}, "activity.entry would have no effect"),
        ("activity", {"activity.gaze": "true", "activity.cross_fit": True}, "activity.cross_fit would have no effect"),
        ("gaze", {"activity.gaze": "true"}, "unknown setting activity.gaze"),
        ("gaze", {"train.recipe": "three-stage"}, "train.recipe would have no effect"),
        ("gaze", {"model.inputs": "gaze", "train.l1_weight": 3}, "train.l1_weight would have no effect"),
        ("ablation", {"model.discriminator": False}, "the ablation varies it"),
    ],
)
def test_a_setting_that_would_be_ignored_is_an_error(task, settings, message, scene, tmp_path):
    with pytest.raises(GazecastError, match=message):
        gazecast.train(scene, task, out=tmp_path / "run", settings=tiny.TRAIN | settings)
    assert not (tmp_path / "run").exists()


def test_evaluate_refuses_a_setting_of_training(trained):
    with pytest.raises(GazecastError, match=r"model\.fusion would have no effect"):
        gazecast.evaluate(trained, settings={"model.fusion": "sum"})
