"""The settings of an activity classifier."""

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
    backbone: str = "c3d"  # one of CLIP_BACKBONES, or a pretrained timm model or its folder
    entry: Literal["channel", "pooling", "crop", "channel+pooling"] = "channel+pooling"  # how gaze enters
    width: int = within(4, 256, 16)  # of the C3D
    clip_frames: int = within(4, 64, 8)
    clip_stride: int = within(1, 32, 1)  # steps between a clip's frames
    frame_size: int = within(28, 1024, 196)  # a pretrained backbone's frames have about its square in pixels
    frames_per_s: float = within(0.01, 240, 4.0)  # that it encodes
    context_s: float = within(0, 600, 4.0)  # about how far the temporal model sees to each side
    hidden: int = within(4, 1024, 64)  # its channels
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
        if self.is_pretrained and self.heads != "activity":
            raise GazecastError(f"a gaze head needs one of the backbones {', '.join(CLIP_BACKBONES)}")
        if self.ahead_s and not self.causal:
            raise GazecastError(
                "naming the next action needs a model that sees only the past; add activity.causal=true"
            )
        return self

    @property
    def is_pretrained(self) -> bool:
        return self.backbone not in CLIP_BACKBONES and self.model is None

    def appearance_stride(self, fps: float) -> int:
        return max(1, round(fps / self.frames_per_s))

    @property
    def clip_lags(self) -> list[int]:
        """How many steps back each frame of a clip lies, the oldest first."""
        return [self.clip_stride * back for back in reversed(range(self.clip_frames))]
