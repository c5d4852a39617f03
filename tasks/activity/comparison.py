"""The activity task: arms that are trained alike, with the gaze models that they need."""

import logging
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.results import Result
from gazecast.core.runs import WEIGHTS, Run
from gazecast.core.settings import updated
from gazecast.data.splits import Split
from gazecast.data.store import Store
from gazecast.models.activity.loading import main_arm, own_gaze_run
from gazecast.training.lifecycle import variant_of
from gazecast.training.recipe import Job, Variant
from gazecast.training.variants import VariantsRecipe
from tasks.activity.choices import has_labelled_video
from tasks.activity.outcome import Outcome
from tasks.activity.recipe import Classifier
from tasks.activity.settings import ArmSettings, ComparisonSettings
from tasks.activity.tables import activity_result
from tasks.gaze.recipe import Gaze
from tasks.gaze.settings import GazeSettings

_SLOWEST_FIRST = ("anticipated", "true", "fixed", "center", "none")
_HEADS_OF_JOINT_ARMS = {"joint": "both", "none": "activity", "gaze-apart": "gaze"}
_SHARED_WITH_GAZE_MODELS = {
    "steps",
    "minutes",
    "workers",
    "loader_workers",
    "device",
    "seed",
    "cuda_graphs",
    "callbacks",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison(VariantsRecipe[ComparisonSettings]):
    demo_minutes = 1

    def defaults(self, model: str | None) -> ComparisonSettings:
        return updated(ComparisonSettings(), Classifier().defaults(model).model_dump())

    def defaults_for(self, store: Store, settings: ComparisonSettings, named: Set[str]) -> dict[str, Any]:
        # What a gaze head needs also holds for the arm that it is compared with.
        alike = {"activity.causal": True, "activity.refit": False} if settings.activity.joint else {}
        suited = Classifier().defaults_for(store, updated(settings.of_arm(), alike), named)
        return suited | alike if suited else {}

    def inherited(self, earlier: Run) -> dict[str, Any]:
        is_comparison = earlier.description.task == self.task
        arm = self.main_model(earlier) if is_comparison else earlier
        if arm.description.task != Classifier().task:
            raise GazecastError(f"{earlier} was trained for {arm.description.task}, not for activity")
        inherited = Classifier().inherited(arm) | {"activity.heads": "activity"}
        if is_comparison:
            activity = self.settings_of(earlier).activity
            inherited |= {"activity.gaze": activity.gaze, "activity.joint": activity.joint}
            if own_gaze_run(earlier.child("anticipated")).exists():
                inherited["activity.gaze_run"] = own_gaze_run(earlier.child("anticipated"))
        return inherited

    def resolve(self, settings: ComparisonSettings, store: Store) -> ComparisonSettings:
        activity = settings.activity
        if activity.joint and not (has_labelled_video(store) and store.has_gaze and activity.model is None):
            raise GazecastError("--joint needs data with video and gaze, and a built-in network")
        if activity.gaze is None and activity.joint:
            settings = updated(settings, {"activity.gaze": "none"})
        if activity.gaze in (None, "all") and not store.has_gaze and not activity.gaze_run:
            log.warning(
                "The data has no gaze, so %s.",
                "the arms that need it are left out" if activity.gaze else "--gaze is none",
            )
        return updated(settings, Classifier().resolve(settings.of_arm(), store).model_dump(include={"activity"}))

    def unused(self, settings: ComparisonSettings, store: Store) -> dict[str, str]:
        unused = Classifier().unused(settings.of_arm(), store)
        if settings.activity.joint:
            unused = {key: reason for key, reason in unused.items() if key not in ("activity.horizon", "evaluation.")}
            unused["activity.heads"] = "--joint varies it"
        return unused

    def usable(self, settings: ComparisonSettings, split: Split) -> Split:
        return Classifier().usable(settings.of_arm(), split)

    def aspects(self, settings: ComparisonSettings) -> set[str]:
        aspects = Classifier().aspects(settings.of_arm())
        return aspects | {"gaze"} if settings.activity.joint else aspects

    def builds_on(self, settings: ComparisonSettings) -> list[Run]:
        return Classifier().builds_on(settings.of_arm())

    def start(self, job: Job[ComparisonSettings]) -> dict[str, Any]:
        gaze_run = job.settings.activity.gaze_run
        return {"arms": self.arms(job), "gaze_weights": Run(gaze_run).folder.digest(WEIGHTS) if gaze_run else None}

    def arms(self, job: Job[ComparisonSettings]) -> list[str]:
        """The slowest first, since under a time limit it sets the number of iterations for all."""
        if job.run.exists():
            return list(job.run.description["arms"])
        activity, store = job.settings.activity, job.store
        arms = [str(activity.gaze)]
        if activity.gaze == "all" and not has_labelled_video(store):
            arms = ["true"]
        elif activity.gaze == "all":
            possible = {
                "anticipated": store.has_gaze or activity.gaze_run,
                "true": store.has_gaze,
                "fixed": store.has_gaze,
            }
            arms = [arm for arm in _SLOWEST_FIRST if possible.get(arm, True)]
        return list(dict.fromkeys([*_HEADS_OF_JOINT_ARMS, *arms])) if activity.joint else arms

    def variants(self, job: Job[ComparisonSettings]) -> list[Variant]:
        arms, settings = self.arms(job), job.settings.of_arm()
        variants: list[Variant] = []
        if "anticipated" in arms:
            variants, settings = gaze_models_for(job, settings)
        first = None
        for seed in range(job.settings.activity.seeds):
            for arm in arms:
                changes: dict[str, Any] = {"activity.gaze": arm, "train.seed": settings.train.seed + seed}
                if job.settings.activity.joint and arm in _HEADS_OF_JOINT_ARMS:
                    changes |= {"activity.gaze": "none", "activity.heads": _HEADS_OF_JOINT_ARMS[arm]}
                name = f"{arm}-seed{seed + 1}" if seed else arm
                variants.append(variant_of(job, name, Classifier(), updated(settings, changes), matches=first))
                first = first or variants[-1].job.run
        return variants

    def train(self, job: Job[ComparisonSettings], role: str | None) -> Result | None:
        gaze_run, digest = job.settings.activity.gaze_run, job.run.description["gaze_weights"]
        arms = [variant.job for variant in self.variants(job) if not variant.is_helper]
        needs_maps = any(arm.settings.activity.gaze == "anticipated" and not arm.run.exists() for arm in arms)
        if needs_maps and digest and Run(str(gaze_run)).folder.digest(WEIGHTS) != digest:
            raise GazecastError(f"{gaze_run} has changed since {job.run} began, so its arms would get different maps")
        return super().train(job, role)

    def main_model(self, run: Run) -> Run:
        return main_arm(run)

    def score(self, job: Job[ComparisonSettings], role: str, group: ProcessGroup) -> Result:
        return self._result([job], role, group)

    def score_folds(self, folds: Sequence[Job[ComparisonSettings]], group: ProcessGroup) -> Result:
        return self._result(folds, "test", group)

    def _result(self, folds: Sequence[Job[ComparisonSettings]], role: str, group: ProcessGroup) -> Result:
        arms, seeds = self.arms(folds[0]), folds[0].settings.activity.seeds
        outcomes: dict[str, list[list[Outcome]]] = {arm: [[] for _ in range(seeds)] for arm in arms}
        for fold in folds:
            classifiers = [variant.job for variant in self.variants(fold) if not variant.is_helper]
            for number, classifier in enumerate(classifiers):
                seed, arm = divmod(number, len(arms))
                outcomes[arms[arm]][seed].append(Classifier().outcome(classifier, role, group))
        return activity_result(outcomes, role)


def gaze_models_for(job: Job, settings: ArmSettings) -> tuple[list[Variant], ArmSettings]:
    """The gaze models that are not given, to be trained on the same split, and the settings that name them."""
    activity, horizon = settings.activity, max(32, settings.activity.clip_lags[0] + 1)
    gaze = updated(
        GazeSettings(),
        {
            "data": settings.data.model_dump(),
            "train": settings.train.model_dump(include=_SHARED_WITH_GAZE_MODELS),
            "model": {"inputs": "video", "horizon": horizon, "output_length": horizon},
            "evaluation.calibration_windows": min(256, settings.evaluation.calibration_windows),
        },
    )
    helpers = []
    if not activity.gaze_run:
        helpers.append(variant_of(job, "gaze-run", Gaze(), gaze, is_helper=True))
        settings = updated(settings, {"activity.gaze_run": helpers[0].job.run})
    if activity.cross_fit and not activity.half_runs:
        for half in (0, 1):
            own, parent = updated(gaze, {"data.training_half": half}), replace(job, split=job.split.half(half))
            helpers.append(variant_of(parent, f"cross-fit/half-{half}", Gaze(), own, is_helper=True))
        settings = updated(settings, {"activity.half_runs": job.run.child("cross-fit")})
    return helpers, settings
