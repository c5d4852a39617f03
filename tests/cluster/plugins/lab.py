"""What a user's own code may be to a job."""

import json
import os
import time
from pathlib import Path

import torch
from ray.train import UserCallback
from torch import distributed, nn

from gazecast import GazeModel


class Tracker(UserCallback):
    def after_report(self, run_context, metrics, checkpoint):
        with Path(os.environ["TRACKED"]).open("a") as file:
            names = checkpoint and [path.name for path in Path(checkpoint.to_directory()).glob("step-*")]
            print(json.dumps(metrics[0] | {"checkpoint": names}), file=file)


class TooLargeForOneRank(GazeModel):
    kinds = ("gaze",)

    def __init__(self, spec):
        super().__init__(spec)
        self.maps, self.passes = nn.Parameter(torch.zeros(spec.steps, 64, 64)), 0

    def forward(self, view, kind, steps):
        self.passes += 1
        if self.passes == 3 and distributed.get_rank() == 1:
            Path(os.environ["FAILED_AT"]).write_text(str(time.time()))
            torch.empty(1 << 50)
        return view.log_prior + self.maps[steps]
