"""`python -m gazecast.data.demo FOLDER`: a small simulated study for the tutorial, whose last subject is not coded."""

from pathlib import Path
from typing import Annotated

import typer

from gazecast.data.demo.files import write_demo

_SUBJECTS = 4


def write_study(folder: Annotated[Path, typer.Argument(file_okay=False)]) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise typer.BadParameter(f"{folder} holds files already")
    write_demo(folder, _SUBJECTS)
    for path in folder.glob(f"sim{_SUBJECTS:02}-*.labels.csv"):
        path.unlink()


if __name__ == "__main__":
    typer.run(write_study)
