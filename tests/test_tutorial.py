import json
import re
import runpy
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from gazecast import cli
from gazecast.data.demo import files
from tests import tiny

QUICKER = {
    "activity": tiny.flags(tiny.TRAIN | {"activity.width": 4}),
    "inspect": ["--fps=1"],
    "label": ["--no-overlay"],
}


def correct(path):
    """As a coder would: the first bout is of a new class."""
    path.write_text(re.sub(r"(<ANNOTATION_VALUE>)[^<]*", r"\1wave", path.read_text(), count=1))


def test_the_commands_of_the_tutorial(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cli, "_set_up_process", lambda: None)  # they share the test's process
    monkeypatch.setattr(files, "write_demo", partial(files.write_demo, seconds=3))
    for line in "".join(re.findall(r"```bash\n(.*?)```", page, re.DOTALL)).splitlines():
        program, *words = shlex.split(line)
        if program == "cp":
            correct(Path(words[0]))
            shutil.copy(*words)
            continue
        module, words = (words[1], words[2:]) if program == "python" else (program, words)
        monkeypatch.setattr(sys, "argv", [module, *words, *QUICKER.get(words[0], ())])
        with pytest.raises(SystemExit) as ended:
            runpy.run_module(module, run_name="__main__")
        assert not ended.value.code, line

    assert all(Path(name).exists() for name in re.findall(r"`((?:first|second|coded)/\S+)`", page))
    assert "wave" in Path("recoded/time-budget.csv").read_text()
    (curve,) = (
        table for table in json.loads(Path("second/report.json").read_text())["tables"] if "minutes" in table["title"]
    )
    assert [row["name"] for row in curve["rows"]] == ["majority", "first", "this run"]
