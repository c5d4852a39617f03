import cv2
import numpy as np
import pytest

import gazecast
from gazecast import GazecastError
from gazecast.data.video import reader
from gazecast.models.activity.loading import main_arm
from tests import tiny
from tests.tasks.pretrained import probabilities_on, train, write_recording


@pytest.fixture
def frames(scene, monkeypatch):
    """Files are scaled as a stream scales its frames, so that only the logic can differ."""
    read = reader.read_image

    def read_and_scale(path, size=None):
        return cv2.resize(read(path), size, interpolation=cv2.INTER_AREA) if size else read(path)

    monkeypatch.setattr(reader, "read_image", read_and_scale)
    return np.stack(list(reader.decode(scene / "sim01-dim.mp4", np.arange(50))))


@pytest.mark.parametrize("case", ["none", "fixed", "true", "anticipated", "tuned", "clips"])
def test_a_stream_gives_what_is_scored(case, frames, scene, backbone, video_model, trained, tmp_path):
    settings = {
        "anticipated": {"activity.gaze_run": trained},
        "tuned": {"activity.gaze": "true", "activity.tuned_blocks": 1},
        "clips": {"activity.gaze": "true", "activity.backbone": video_model, "activity.frames_per_s": 1},
    }.get(case, {"activity.gaze": case})
    settings |= {"activity.causal": True, "activity.frame_size": 96, "train.batch_size": 4}
    run = train(scene, tmp_path / "run", backbone, 12, settings)
    gaze = np.random.default_rng(0).uniform(0.1, 0.9, (len(frames), 2))
    write_recording(tmp_path / "new", "a", frames, "a" * len(frames), gaze)
    scored, stream = probabilities_on(run, tmp_path / "new"), gazecast.Stream(run, device="cpu")
    gaze = gazecast.prepare(tmp_path / "new").crowd_at(np.arange(len(frames)))[:, 0]
    stream.push(frames[30])
    stream.reset()
    pushed = [stream.push(frame, place) for frame, place in zip(frames, gaze, strict=True)]
    probabilities = [list(each.probabilities[""].values()) for each in pushed]
    np.testing.assert_allclose(probabilities, scored.probabilities, atol=2e-4)
    classes = main_arm(run).description["classes"][""]
    assert [each.label for each in pushed] == [classes[number] for number in scored.timeline]
    with pytest.raises(GazecastError, match="reset"):
        stream.push(frames[0, 1:])


def test_a_model_that_looks_ahead_cannot_be_live(squares, backbone, tmp_path):
    for run in (train(squares, tmp_path / "a", backbone, 1), tiny.train_activity(squares, tmp_path / "b")):
        with pytest.raises(GazecastError, match="--causal"):
            gazecast.Stream(run)
