"""The settings of an activity classifier."""

import math
from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from gazecast.core.errors import GazecastError
from gazecast.core.plugins import is_import_path
from gazecast.core.settings import Settings, within

Arm = Literal["none", "center", "fixed", "anticipated", "true"]
CLIP_BACKBONES = ("c3d", "x3d", "resnet")


class ClassifierSettings(Settings):
    gaze: Arm | Literal["all"] | None = None  # None is anticipated, where the data allows
    gaze_run: str | None = None
    cross_fit: bool = False  # train on maps from gaze models that have not seen those frames
    half_runs: str | None = None  # the folder that holds those two models; by default they are trained
    model: str | None = None  # the import path of one's own
    options: dict[str, JsonValue] = Field(default_factory=dict)  # for it
    backbone: str = "c3d"  # one of CLIP_BACKBONES, or a pretrained model or its folder
    entry: Literal["channel", "pooling", "crop", "channel+pooling"] = "channel+pooling"  # how gaze enters
    width: int = within(4, 256, 16)  # of the C3D
    clip_frames: int = within(4, 64, 8)
    clip_stride: int = within(1, 32, 1)  # steps between a clip's frames
    frame_size: int = within(28, 1024, 196)  # a pretrained backbone sees about its square in pixels
    crop_share: float = within(0, 0.95, 0.33)  # of those pixels, which go to a crop at the gaze
    tuned_blocks: int = within(0, 64, 0)  # how many of its last are fine-tuned
    frames_per_s: float = within(0.01, 240, 4.0)  # that it encodes
    context_s: float = within(0, 600, 4.0)  # about how far the temporal model sees to each side
    hidden: int = within(4, 1024, 64)  # its channels
    centred: bool = True  # it reads how features depart from their recording's mean
    refit: bool = True  # once validation has chosen, it learns from that split too
    causal: bool = False  # it sees only the past
    ahead_s: float | None = within(0.01, 3600, None)  # it also names the next action, this long before that starts
    balance: float = within(0, 1, 0.25)  # 0 draws steps evenly, 1 draws classes evenly
    background: bool = True  # the gaps between segments are a class
    heads: Literal["activity", "gaze", "both"] = "activity"
    horizon: int = within(2, 256, 32)  # of the gaze head

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.heads != "activity" and self.gaze not in ("none", None):
            raise GazecastError("a network with a gaze head anticipates gaze itself; use it with --gaze none")
        if self.model and not is_import_path(self.model):
            raise GazecastError(f"activity.model cannot be {self.model!r}; give MODULE:FACTORY")
        return self

    @property
    def is_pretrained(self) -> bool:
        return self.backbone not in CLIP_BACKBONES and self.model is None

    @property
    def is_causal(self) -> bool:
        """What anticipates must not see the answer."""
        return self.causal or self.ahead_s is not None or self.heads != "activity"

    @property
    def is_centred(self) -> bool:
        return self.centred and not self.is_causal

    @property
    def refits(self) -> bool:
        return self.refit and self.is_pretrained and self.heads == "activity"

    @property
    def crop_side(self) -> int:
        """0 without a crop."""
        return 0 if self.gaze == "none" else round(self.frame_size * math.sqrt(self.crop_share))

    @property
    def frame_side(self) -> int:
        """Of a square with the pixels that the crop leaves to the whole frame."""
        return round(math.sqrt(self.frame_size**2 - self.crop_side**2))

    def appearance_stride(self, fps: float) -> int:
        return max(1, round(fps / self.frames_per_s))

    @property
    def clip_lags(self) -> list[int]:
        """How many steps back each frame of a clip lies, the oldest first."""
        return [self.clip_stride * back for back in reversed(range(self.clip_frames))]
