import subprocess
import sys

import pytest

import gazecast
from gazecast.core import mistakes

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from gazecast.cli import main; main()"


@pytest.mark.parametrize(
    ("line", "answer"),
    [
        ("--version", f"gazecast {gazecast.__version__}"),
        ("train --set train.step=3", "did you mean train.steps"),
        ("train --model dgf", "unknown model"),
        ("train --task gase", "unknown task"),
        ("train --init absent", "is not a run"),
        ("activity --gaze tru", "choose from none"),
        ("activity --data absent", "no such folder"),
        ("sweep --space absent", "no such file"),
        ("sweep --set activity.hiden=3", "did you mean activity.hidden"),
        ("cues --data absent", "no such folder"),
        ("evaluate --protocol gcl", "glc"),
        ("export absent --out a.onnx", "is not a run"),
    ],
)
def test_a_mistake_is_answered_before_torch_is_imported(line, answer, tmp_path):
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, *line.split()], cwd=tmp_path, capture_output=True)
    assert answer in (done.stdout + done.stderr).decode()
    assert not list(tmp_path.iterdir())


def test_settings_that_only_a_preset_makes_fit_pass():
    mistakes.refuse_mistakes("gaze", {"model.horizon": 40})
