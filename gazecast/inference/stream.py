"""A trained run of any task, live."""

from typing import Any

import torch

from gazecast.core.runs import Run
from gazecast.core.storage import Address
from gazecast.inference.activity_stream import ActivityStream
from gazecast.inference.gaze_stream import GazeStream
from gazecast.models.settings import InputKind


class Stream(GazeStream):
    """A trained run with a short memory. Push `fps` times a second or, to a gaze run, with timestamps.

    A gaze run gives a `Forecast`, and an activity run an `Activity`.
    """

    def __new__(
        cls, run: Address, inputs: InputKind | None = None, device: str | torch.device = "auto", compile: bool = True
    ) -> Any:
        if Run(run).description.task in ("activity", "classifier"):
            return ActivityStream(run, inputs, device)
        return super().__new__(cls)
