"""Recipes that train variants of another, and cross-validation as one of them."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.results import Result
from gazecast.core.runs import Run
from gazecast.core.sections import RunSettings
from gazecast.core.settings import updated
from gazecast.data.holding_out import subjects_of
from gazecast.training.leaks import new_split, own_split
from gazecast.training.lifecycle import run_variants, score, variant_of
from gazecast.training.recipe import Job, Recipe, S, Variant


@dataclass(frozen=True)
class VariantsRecipe(Recipe[S]):
    reported_role = "test"

    @abstractmethod
    def variants(self, job: Job[S]) -> list[Variant]:
        """In the order in which they train, each made by `variant_of`."""

    def train(self, job: Job[S], role: str | None) -> Result | None:
        run_variants(self.variants(job))
        return score(self, job, role) if role else None

    def prepare_scoring(self, job: Job[S], role: str) -> None:
        for variant in self.variants(job):
            if not variant.is_helper and variant.job.run.exists():
                variant.recipe.prepare_scoring(variant.job, role)


@dataclass(frozen=True)
class Folds(VariantsRecipe):
    """One ordinary run of a recipe for each fold, with their test splits pooled."""

    of: Recipe

    @property
    def task(self) -> str:
        return self.of.task

    def defaults(self, model: str | None) -> RunSettings:
        return self.of.defaults(model)  # type: ignore[no-any-return]

    def aspects(self, settings: Any) -> set[str]:
        return self.of.aspects(settings)

    def check(self, job: Job) -> None:
        if type(self.of).score_folds is Recipe.score_folds:
            raise GazecastError(f"{self.task} does not cross-validate, so leave out data.folds")

    def start(self, job: Job) -> dict[str, Any]:
        return {"folds": list(self.fold_settings(job))}

    def fold_settings(self, job: Job) -> dict[str, dict[str, Any]]:
        """By the name of the subject, or the number, that each leaves out."""
        folds = job.settings.data.folds
        if folds == "subject":
            subjects = job.run.description["folds"] if job.run.exists() else subjects_of(job.store)
            return {subject: {"data.folds": None, "data.test_subject": subject} for subject in subjects}
        return {str(number): {"data.fold": number} for number in range(1, folds + 1)}

    def variants(self, job: Job) -> list[Variant]:
        variants = []
        for number, changes in enumerate(self.fold_settings(job).values(), 1):
            variant = variant_of(job, f"fold-{number}", self.of, updated(job.settings, changes))
            run: Run = variant.job.run
            reunion = own_split(run, job.store) if run.exists() and job.is_own_data else None
            split = reunion.split if reunion else new_split(self.of, variant.job.settings, job.store)
            variants.append(replace(variant, job=replace(variant.job, split=split)))
        return variants

    def score(self, job: Job, role: str, group: ProcessGroup) -> Result:
        folds = [variant.job for variant in self.variants(job)]
        result = self.of.score_folds(folds, group)
        by_subject = job.settings.data.folds == "subject"
        result.facts["split"] = "leave-one-subject-out" if by_subject else f"{len(folds)} folds"
        if not by_subject:
            result.notes += [f"Fold {number}. {fold.split.description}" for number, fold in enumerate(folds, 1)]
        return result


def cross_validated(recipe: Recipe, settings: RunSettings) -> Recipe:
    """The recipe that these settings call for."""
    return Folds(recipe) if settings.data.cross_validates else recipe
