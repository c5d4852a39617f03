"""The settings of a gaze model and of its losses."""

from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from gazecast.core.errors import GazecastError
from gazecast.core.plugins import is_import_path
from gazecast.core.sections import AugmentedTrainSettings
from gazecast.core.settings import Settings, within

InputKind = Literal["frame", "video", "gaze", "video+gaze"]
FusionRule = Literal["sum", "log-sum", "product", "max", "learned", "dfg-g", "dfg-p"]
NETWORKS = ("dfg", "dfg-fast")

# The input settings that need no more than each one.
KINDS_WITHIN: dict[InputKind, tuple[InputKind, ...]] = {
    "frame": ("frame",),
    "video": ("frame", "video"),
    "gaze": ("gaze",),
    "video+gaze": ("frame", "video", "gaze", "video+gaze"),
}


def sees_gaze(kind: InputKind) -> bool:
    return kind in ("gaze", "video+gaze")


def sees_frames(kind: InputKind) -> bool:
    return kind != "gaze"


class ModelSettings(Settings):
    network: str = "dfg-fast"  # or dfg, or the import path of one's own
    width: int = within(2, 256, 24)  # channels of the first layer; the others follow from it
    horizon: int = within(2, 256, 32)  # L
    output_length: int = within(2, 256, 32)  # K
    inputs: InputKind | None = None  # the most that the model may see; None is all that the data has
    encoder: str | None = None  # a timm name or a folder
    fusion: FusionRule = "learned"
    two_streams: bool = True
    discriminator: bool = True
    saliency_on: Literal["generated", "real"] = "generated"  # which frames the saliency network trains on
    options: dict[str, JsonValue] = Field(default_factory=dict)  # for one's own network

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.network not in NETWORKS and not is_import_path(self.network):
            raise GazecastError(f"model.network cannot be {self.network!r}; choose dfg, dfg-fast or MODULE:FACTORY")
        if self.output_length < self.horizon:
            raise GazecastError(
                f"model.output_length ({self.output_length}) must be at least model.horizon ({self.horizon})"
            )
        if self.network == "dfg" and (self.encoder or self.inputs not in (None, "frame")):
            raise GazecastError("the published DFG sees one frame only; other inputs and encoders need dfg-fast")
        if self.encoder and self.inputs == "gaze":
            raise GazecastError("an encoder reads frames, which --inputs gaze leaves out")
        return self


class GazeTrainSettings(AugmentedTrainSettings):
    l1_weight: float = within(0, 1e9, 10.0)  # λ
    recipe: Literal["joint", "three-stage"] = "joint"
