import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.cluster.nodes import PROJECT


def installed_with(lines):
    """The names of the distributions that pip would install for these requirements."""
    found, wanted = set(), [(Requirement(line), "") for line in lines]
    while wanted:
        requirement, extra = wanted.pop()
        if requirement.marker is None or requirement.marker.evaluate({"extra": extra}):
            for own in {(canonicalize_name(requirement.name), each) for each in ("", *requirement.extras)} - found:
                found.add(own)
                wanted += [(Requirement(line), own[1]) for line in distribution(own[0]).requires or ()]
    return {name for name, _ in found}


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """An environment with `ray[default]`, the list of `runtime-env.yaml` and nothing else, as links into this one."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    packages = folder / Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
    listed = [line for line in (PROJECT / "cluster/requirements.txt").read_text().splitlines() if line[0] != "#"]
    for own in map(distribution, installed_with(["ray[default]", *listed])):
        for name in {file.parts[0] for file in own.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(own.locate_file(name))
    return folder / "bin/python"
