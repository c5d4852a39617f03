"""Tiny, untrained backbones, and quick runs on them."""

import numpy as np
import timm
import torch
from timm.models import save_for_hf

import gazecast
from gazecast.data.splits import TEST, Split
from gazecast.models.activity.loading import main_arm
from tasks.activity.recognition import Recogniser
from tests import tiny
from tests.data.generated import write, write_images

QUICK = {"activity.frame_size": 64, "activity.context_s": 0.5, "activity.hidden": 16, "train.device": "cpu"}


def save_backbone(folder, seed=0):
    torch.manual_seed(seed)
    save_for_hf(timm.create_model("test_vit"), folder, safe_serialization=True)
    return folder


def train(data, out, backbone, steps, settings=(), **arguments):
    settings = QUICK | {"activity.backbone": backbone, "train.steps": steps} | dict(settings)
    return gazecast.train(data, "activity", out=out, settings=settings, **arguments)


def probabilities_on(run, data):
    """With every step of the data as a test step."""
    store = gazecast.prepare(data, settings={"data.fps": 12})
    split = Split.from_roles(store, np.full(store.steps, TEST))
    return Recogniser(main_arm(run), split, tiny.ALONE).recognise("test")[0]


def write_recording(folder, name, frames, labels, gaze=None, fps=12):
    """As a folder of lossless frames. `labels` and `gaze` have one entry a frame."""
    write_images(folder / name, frames)
    spans = (f"{step / fps},{(step + 1) / fps},{label}" for step, label in enumerate(labels))
    write(folder / f"{name}.labels.csv", "start_s,end_s,label", *spans)
    if gaze is not None:
        places = (f"{step / fps},{x},{y}" for step, (x, y) in enumerate(gaze))
        write(folder / f"{name}.gaze.csv", "time_s,x_norm,y_norm", *places)
    names = sorted(path.name for path in folder.iterdir() if path.is_dir())
    write(folder / "recordings.csv", "name,fps", *(f"{each},{fps}" for each in names))
