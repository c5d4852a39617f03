"""The sections of settings that all tasks have. A task adds its own to them."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gazecast.core.errors import GazecastError
from gazecast.core.settings import Settings, within

UNLIMITED = 10**9


class ReadSettings(Settings):
    """How recordings are read."""

    path: str | None = None  # None is the simulated demo scene
    fps: float | None = within(0.1, 2000, None)  # None is a store's own rate, or 12
    skip_bad: bool = False
    options: dict[str, str] = Field(default_factory=dict)  # for the format's reader

    @property
    def name(self) -> str:
        if self.path is None:
            return "the simulated demo scene"
        return Path(self.path).name or Path.cwd().name  # a job's own folder may be gone by its end


class DataSettings(ReadSettings):
    """How they are read and split."""

    split: Literal["given", "subject", "recording"] = "given"
    validation: Literal["held-out", "train"] = "held-out"
    test_subject: str | None = None  # test on this subject alone
    folds: Annotated[int, Field(ge=2, le=1000)] | Literal["subject"] | None = None  # cross-validate
    fold: int | None = within(1, 1000, None)  # only this one of the folds
    training_half: int | None = within(0, 1, None)  # train on alternate stretches only, for cross-fitting

    @model_validator(mode="after")
    def _one_test_split(self) -> Self:
        if self.folds and self.test_subject is not None:
            raise GazecastError("data.test_subject is one fold of a cross-validation; give it or data.folds, not both")
        if self.fold and not (isinstance(self.folds, int) and self.fold <= self.folds):
            raise GazecastError(f"data.fold={self.fold} needs data.folds of at least that many")
        if self.split == "recording" and (self.test_subject is not None or self.folds == "subject"):
            raise GazecastError("data.split=recording cannot be combined with testing on single subjects")
        return self

    @property
    def cross_validates(self) -> bool:
        return self.folds is not None and self.fold is None


class TrainSettings(Settings):
    steps: int = within(1, UNLIMITED, 6000)  # iterations of the optimiser
    minutes: float | None = within(1e-3, 1e6, None)  # for each model
    batch_size: int = within(2, 65536, 32)  # over all workers
    workers: int | None = within(1, 4096, None)  # None is one, or one a GPU inside a Ray job
    loader_workers: int = within(0, 64, 0)  # processes that gather batches ahead, for each worker
    seed: int = within(0, 2**32, 0)
    optimiser: Literal["muon", "adam"] = "muon"  # Muon takes the hidden matrices, and Adam the rest
    learning_rate: float = within(1e-9, 1e9, 8e-3)
    beta1: float = within(0, 0.999, 0.9)
    weight_decay: float = within(0, 10, 0.1)
    warmup_steps: int = within(0, UNLIMITED, 30)
    weight_averaging: float = within(0, 0.99999, 0.998)  # decay of the running average; 0 is none
    validate_every: int = within(0, UNLIMITED, 250)  # more often at first; 0 is only at the end
    validation_windows: int = within(2, UNLIMITED, 384)
    patience: int = within(0, UNLIMITED, 8)  # validations without a gain before stopping; 0 never stops
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    compile: bool = False
    cuda_graphs: bool = True  # replay each iteration as one graph, on a single GPU
    callbacks: str | None = None  # Ray's, as MODULE:CLASS, with commas between several
    init: str | None = None  # a run to fine-tune


class AugmentedTrainSettings(TrainSettings):
    flip: bool = True
    colour: float = within(0, 1, 0.2)
    shift: float = within(0, 0.5, 0.08)  # largest shift, as a share of the frame
    zoom: float = within(0, 1, 0.1)  # largest log change of scale, on each axis


class EvaluationSettings(Settings):
    windows: int = within(0, UNLIMITED, 4096)  # about how many evenly spaced windows are scored; 0 is all
    calibration_windows: int = within(2, UNLIMITED, 768)


class PrepareSettings(Settings):
    """Of the commands that only read recordings."""

    data: ReadSettings = ReadSettings()


class RunSettings(Settings):
    """Of anything that is trained."""

    data: DataSettings = DataSettings()
    train: TrainSettings = TrainSettings()
