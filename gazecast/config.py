"""Every setting of a run. `--set key=value` reaches each field by its dotted name."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import yaml

from gazecast.errors import GazecastError

InputKind = Literal["frame", "video", "gaze", "video+gaze"]
FusionRule = Literal["sum", "log-sum", "product", "max", "learned", "dfg-g", "dfg-p"]
Settings = TypeVar("Settings")


def within(low: float, high: float, default: Any) -> Any:
    """A dataclass field whose value must lie in a closed range."""
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class DataConfig:
    path: str | None = None  # None is the simulated demo scene
    fps: float | None = within(0.1, 240, None)  # None is a store's own rate, or 12
    split: Literal["given", "subject"] = "given"
    test_subject: str | None = None  # test on this subject alone, as one fold of a cross-validation
    training_half: int | None = within(0, 1, None)  # train on alternate stretches only, for cross-fitting
    labelled_only: bool = False
    skip_bad: bool = False
    options: dict[str, str] = field(default_factory=dict)  # for the format's reader


@dataclass(frozen=True)
class ModelConfig:
    network: Literal["dfg", "dfg-fast"] = "dfg-fast"
    width: int = within(2, 256, 24)  # channels of the first layer; the others follow from it
    horizon: int = within(2, 256, 32)  # L
    output_length: int = within(2, 256, 32)  # K
    inputs: InputKind | None = None  # the most that the model may see; None is all that the data has
    encoder: str | None = None  # a timm name or a folder
    fusion: FusionRule = "learned"
    two_streams: bool = True
    discriminator: bool = True
    saliency_on: Literal["generated", "real"] = "generated"  # which frames the saliency network trains on

    def __post_init__(self) -> None:
        if self.output_length < self.horizon:
            raise GazecastError(
                f"model.output_length ({self.output_length}) must be at least model.horizon ({self.horizon})"
            )
        if self.network == "dfg" and (self.encoder or self.inputs not in (None, "frame")):
            raise GazecastError("the published DFG sees one frame only; other inputs and encoders need dfg-fast")
        if self.encoder and self.inputs == "gaze":
            raise GazecastError("an encoder reads frames, which --inputs gaze leaves out")


@dataclass(frozen=True)
class TrainConfig:
    steps: int = within(1, 1e9, 6000)
    minutes: float | None = within(1e-3, 1e6, None)
    batch_size: int = within(2, 65536, 32)  # over all workers
    workers: int | None = within(1, 4096, None)  # None is one, or one a GPU inside a Ray job
    seed: int = within(0, 2**32, 0)
    optimiser: Literal["muon", "adam"] = "muon"  # Muon takes the hidden matrices, and Adam the rest
    learning_rate: float = within(1e-9, 1e9, 8e-3)
    beta1: float = within(0, 0.999, 0.9)
    weight_decay: float = within(0, 10, 0.1)
    warmup_steps: int = within(0, 1e9, 30)
    weight_averaging: float = within(0, 0.99999, 0.998)  # decay of the running average; 0 is none
    l1_weight: float = within(0, 1e9, 10.0)  # λ
    recipe: Literal["joint", "three-stage"] = "joint"
    flip: bool = True
    colour: float = within(0, 1, 0.2)
    shift: float = within(0, 0.5, 0.08)  # largest shift, as a share of the frame
    zoom: float = within(0, 1, 0.1)  # largest log change of scale, on each axis
    validate_every: int = within(0, 1e9, 250)  # early steps are validated more often; 0 is only at the end
    validation_windows: int = within(2, 1e9, 384)
    patience: int = within(0, 1e9, 8)  # validations without a gain before stopping; 0 never stops
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    compile: bool = False
    cuda_graphs: bool = True  # replay the step as one graph, on a single GPU
    init: str | None = None  # a run to fine-tune


@dataclass(frozen=True)
class EvaluationConfig:
    windows: int = within(0, 1e9, 4096)  # about how many evenly spaced windows are scored; 0 is all
    calibration_windows: int = within(2, 1e9, 768)


@dataclass(frozen=True)
class Config:
    data: DataConfig = field(default_factory=DataConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    evaluation: EvaluationConfig = field(default_factory=EvaluationConfig)


def parse_settings(assignments: Iterable[str]) -> dict[str, str]:
    """`key=value` texts as a mapping."""
    settings = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise GazecastError(f"--set takes key=value, not {assignment!r}")
        settings[key.strip()] = value.strip()
    return settings


def read_settings(content: bytes, name: object) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(content)
    except yaml.YAMLError as error:
        raise GazecastError(f"{name} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict):
        raise GazecastError(f"{name} must map names to values")
    return settings


def flatten(config: Any, prefix: str = "") -> dict[str, Any]:
    """A config, or nested mappings, by dotted names."""
    flat: dict[str, Any] = {}
    for key, value in (config if isinstance(config, Mapping) else asdict(config)).items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def updated(config: Settings, settings: Mapping[str, Any]) -> Settings:
    """A copy of any config dataclass with dotted or nested `settings`, each checked and converted."""
    return _updated(config, flatten(settings), "", list(flatten(config)))


def _updated(config: Any, settings: dict[str, Any], prefix: str, known: list[str]) -> Any:
    hints, changes = get_type_hints(type(config)), {}
    for spec in fields(config):
        current, dotted = getattr(config, spec.name), f"{spec.name}."
        if is_dataclass(current) or isinstance(current, dict):
            inner = {key.removeprefix(dotted): settings.pop(key) for key in list(settings) if key.startswith(dotted)}
            if isinstance(current, dict):
                changes[spec.name] = current | {key: str(value) for key, value in inner.items()}
            else:
                changes[spec.name] = _updated(current, inner, prefix + dotted, known)
        elif spec.name in settings:
            limits = spec.metadata.get("range", (-math.inf, math.inf))
            changes[spec.name] = _converted(settings.pop(spec.name), hints[spec.name], prefix + spec.name, *limits)
    if settings:
        unknown = prefix + next(iter(settings))
        close = [key for key in known if key.endswith(f".{unknown}")] or difflib.get_close_matches(unknown, known, 1)
        raise GazecastError(f"unknown setting {unknown}" + (f"; did you mean {close[0]}?" if close else ""))
    return replace(config, **changes)


def _converted(value: Any, hint: Any, name: str, low: float, high: float) -> Any:
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    kind, text = options[0], str(value)
    if NoneType in options and text.lower() in ("none", "null"):
        return None
    if kind is str:
        return text
    if kind is bool or get_origin(kind) is Literal:
        choices = {str(choice).lower(): choice for choice in get_args(kind) or (True, False)}
        if text.lower() not in choices:
            raise GazecastError(f"{name} cannot be {text!r}; choose from {', '.join(choices)}")
        return choices[text.lower()]
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not low <= number <= high or (kind is int and not number.is_integer()):
        wanted = "a whole number" if kind is int else "a number"
        raise GazecastError(f"{name} must be {wanted} from {low:g} to {high:g}, not {text!r}")
    return kind(number)
