"""A recipe says how a task starts, what it trains and how that is scored. The lifecycle does all the rest."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

from gazecast.core import plugins
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.results import Result
from gazecast.core.runs import Run
from gazecast.core.sections import RunSettings
from gazecast.core.settings import flatten, updated
from gazecast.core.storage import Address
from gazecast.core.tasks import TASKS, task_named
from gazecast.data.splits import Split
from gazecast.data.store import Store

# What a run that is fine-tuned does not pass on.
_NOT_INHERITED = (
    *("data.", "evaluation.", "train.steps", "train.minutes", "train.patience", "train.valid"),
    *("train.workers", "train.loader_workers", "train.device", "train.callbacks", "train.seed", "train.init"),
)

S = TypeVar("S", bound=RunSettings)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, once all that was learnt has been saved."""

    def __init__(self, result: Result | None = None, run: Run | None = None) -> None:
        super().__init__()
        self.result, self.run = result, run


@dataclass(frozen=True)
class Job(Generic[S]):
    settings: S
    split: Split
    run: Run
    is_own_data: bool = True  # false where a trained run is scored on other data, or on another split

    @property
    def store(self) -> Store:
        return self.split.store


@dataclass(frozen=True)
class Variant:
    """A run inside another."""

    recipe: "Recipe"
    job: Job
    is_helper: bool = False  # the others build on it, so it is not trained further once they have begun
    matches: Run | None = None  # it trains as many iterations as this earlier variant has


@dataclass(frozen=True)
class Recipe(ABC, Generic[S]):
    reported_role: ClassVar[str] = "val"  # of the table that training ends with
    demo_minutes: ClassVar[float] = 1.5  # for each model, on the demo scene
    trains_a_model: ClassVar[bool] = False  # itself, and not in variants
    may_change: ClassVar[tuple[str, ...]] = ()  # its own settings that a resume may change

    @classmethod
    def requested(cls, changes: Mapping[str, Any]) -> Self:
        """For a new run."""
        return cls()

    @classmethod
    def restored(cls, run: Run) -> Self:
        return cls()

    @property
    def task(self) -> str:
        path = plugins.path_of(type(self))
        return next((name for name, own in TASKS.items() if own.recipe == path), path)

    # Settings

    @abstractmethod
    def defaults(self, model: str | None) -> S:
        """All the settings that the task has. `model` is what `--model` chose."""

    def defaults_for(self, store: Store, settings: S, named: Set[str]) -> dict[str, Any]:
        """Other defaults that suit this data, given the settings that have been `named`."""
        return {}

    def settings_of(self, run: Run) -> S:
        return updated(self.defaults(None), run.saved_settings())

    def inherited(self, earlier: Run) -> dict[str, Any]:
        """Under `--init`: that run's model, rate and way of training, at a quarter of its learning rate."""
        saved, own = earlier.saved_settings(), flatten(self.defaults(None))
        kept = {
            key: value
            for key, value in saved.items()
            if (key in own or ".options." in key) and not key.startswith(_NOT_INHERITED)
        }
        return kept | {"data.fps": saved["data.fps"], "train.learning_rate": float(saved["train.learning_rate"]) / 4}

    def resolve(self, settings: S, store: Store) -> S:
        """With what was left to the data filled in."""
        return settings

    def unused(self, settings: S, store: Store) -> dict[str, str]:
        """The settings, or their beginnings, that would have no effect here, each with the reason."""
        return {}

    # Data

    def usable(self, settings: S, split: Split) -> Split:
        """The part of a split that the task can use."""
        return split

    def aspects(self, settings: S) -> set[str]:
        """What of a recording the task depends on."""
        return {"video", "gaze", "labels"}

    def builds_on(self, settings: S) -> list[Run]:
        """Earlier runs, which must not have seen the test split either."""
        return [Run(settings.train.init)] if settings.train.init else []

    # A run's life

    def check(self, job: Job[S]) -> None:
        """Refuse what cannot be trained, before anything is written."""

    def check_limits(self, job: Job[S], limits: Mapping[str, Any]) -> None:
        """Refuse new steps or minutes that a resume could not follow."""

    def start(self, job: Job[S]) -> dict[str, Any]:
        """Write what the run needs before it trains. Returns further keys for `run.json`."""
        return {}

    def variants(self, job: Job[S]) -> list[Variant]:
        return []

    @abstractmethod
    def train(self, job: Job[S], role: str | None) -> Result | None:
        """Train a started run to its end, and score `role` if one is given."""

    # A trained run

    @abstractmethod
    def score(self, job: Job[S], role: str, group: ProcessGroup) -> Result:
        """From the files of the run, beside what a user could do with no model."""

    def prepare_scoring(self, job: Job[S], role: str) -> None:
        """On the driver, before the workers score."""

    def scoring_settings(self) -> tuple[str, ...]:
        """Besides those of the data and the evaluation, the settings that `evaluate` takes."""
        return ()

    def score_folds(self, folds: Sequence[Job[S]], group: ProcessGroup) -> Result:
        """The test splits of several runs, pooled."""
        raise NotImplementedError

    def main_model(self, run: Run) -> Run:
        """The one model that the run stands for."""
        return run

    def predict(self, run: Run, video: Path, out: Address, **options: Any) -> list[Path]:
        raise GazecastError(f"{run} was trained for {self.task}, which predicts nothing on a video")


def recipe_class(task: str) -> type[Recipe]:
    return plugins.factory_at(task_named(task).recipe, Recipe)  # type: ignore[return-value, type-abstract]


def recipe_of(run: Run) -> Recipe:
    return recipe_class(run.description.task).restored(run)


def main_model_of(run: Run) -> Run:
    run.require_one_fold()
    return recipe_of(run).main_model(run)
