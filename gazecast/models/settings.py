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
QUICK_FPS = 60  # from here on, a forecast is too short for a map of where gaze wanders to add to the bells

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
    horizon: int = within(1, 256, 32)  # L; 1 is the current frame alone
    output_length: int = within(1, 256, 32)  # K
    inputs: InputKind | None = None  # the most that the model may see; None is all that the data has
    encoder: str | None = None  # a timm name or a folder
    components: int = within(1, 512, 64)  # that the encoder's features are reduced to
    fusion: FusionRule = "learned"
    bells: int = within(0, 16, 5)  # that sharpen dfg-fast's maps from past gaze; 0 keeps to the grid
    frame_size: int = within(64, 256, 64)  # of dfg-fast; above 64, it also reads a crop at the gaze
    dropout: float = within(0, 0.35, 0.12)  # of dfg-fast
    generator: bool = False  # whether dfg-fast generates a clip, as dfg always does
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
        if self.horizon == 1 and self.inputs and sees_gaze(self.inputs):
            raise GazecastError("with model.horizon=1, past gaze would hold the answer; give --inputs frame or video")
        if self.frame_size % 64:
            raise GazecastError(f"model.frame_size cannot be {self.frame_size}; choose from 64, 128, 192, 256")
        if self.network == "dfg" and (self.encoder or self.inputs not in (None, "frame")):
            raise GazecastError("the published DFG sees one frame only; other inputs and encoders need dfg-fast")
        if self.encoder and self.inputs == "gaze":
            raise GazecastError("an encoder reads frames, which --inputs gaze leaves out")
        return self

    @property
    def generates(self) -> bool:
        return self.network == "dfg" or (self.network == "dfg-fast" and self.generator and self.inputs != "gaze")


class GazeTrainSettings(AugmentedTrainSettings):
    l1_weight: float = within(0, 1e9, 10.0)  # λ
    recipe: Literal["joint", "shielded", "three-stage"] = "joint"
