import pytest

from tests import tiny


@pytest.fixture(scope="session")
def run(trained, tmp_path_factory):
    return tiny.without_fallback(trained, tmp_path_factory.mktemp("stream") / "run")
