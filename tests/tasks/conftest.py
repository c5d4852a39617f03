import pytest

from tests.data.generated import write
from tests.tasks.squares import write_moving_square


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    folder = tmp_path_factory.mktemp("squares")
    for seed, name in enumerate("abcde"):
        write_moving_square(folder, name, seed)
    write(folder / "recordings.csv", "name,split", "d,val", "e,test")
    return folder
