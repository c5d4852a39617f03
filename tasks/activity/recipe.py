"""The recipe of one classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import torch
from torch import Tensor, nn

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError, listed
from gazecast.core.results import Result
from gazecast.core.runs import WEIGHTS, Run
from gazecast.core.settings import updated
from gazecast.core.storage import Address, key_of
from gazecast.data.batches import SplitReader
from gazecast.data.labels import Tier, tiers_of
from gazecast.data.next_actions import is_next, next_tier
from gazecast.data.recording import SPLITS
from gazecast.data.saved_split import SavedSplit
from gazecast.data.splits import Split
from gazecast.data.store import Store
from gazecast.evaluation.activity import Recognition
from gazecast.evaluation.evaluator import Evaluator
from gazecast.evaluation.fitting import fit_baselines
from gazecast.evaluation.scoring import Scores
from gazecast.models.activity.classifier import Network, build_classifier
from gazecast.models.activity.interface import ActivityModel
from gazecast.models.activity.temporal import TemporalClassifier
from gazecast.models.predictor import Predictor
from gazecast.training.model_recipe import ModelRecipe, fitting_weights
from gazecast.training.objective import Objective, fill_cache
from gazecast.training.recipe import Job
from tasks.activity.anticipated import (
    AnticipatedGaze,
    CrossFitted,
    check_gaze_run,
    copy_gaze_run,
    half_runs,
    own_gaze_run,
)
from tasks.activity.backbone import encoder_named, encoder_of
from tasks.activity.choices import has_labelled_video, resolved, unused_settings
from tasks.activity.clips import ClipSource, span_of
from tasks.activity.compute import gflop_per_s
from tasks.activity.gaze_maps import median_gaze
from tasks.activity.objective import ClipObjective, gaze_head_of
from tasks.activity.outcome import Outcome
from tasks.activity.recognition import choose_switch_costs, load_classifier, recognise
from tasks.activity.sequence_objective import SequenceObjective
from tasks.activity.sequences import SequenceSource
from tasks.activity.settings import FOR_PRETRAINED, ArmSettings, names_pretrained_backbone
from tasks.activity.tables import activity_result
from tasks.activity.timeline import label_video

PROBABILITIES = "probabilities.safetensors"


@dataclass(frozen=True)
class Classifier(ModelRecipe[ArmSettings]):
    reported_role = "test"
    demo_minutes = 1

    on_pretrained: bool = False  # whether the defaults are those for such a backbone

    @classmethod
    def requested(cls, changes: Mapping[str, Any]) -> Self:
        return cls(names_pretrained_backbone(changes))

    def defaults(self, model: str | None) -> ArmSettings:
        return updated(ArmSettings(), {"activity.model": model, **(FOR_PRETRAINED if self.on_pretrained else {})})

    def inherited(self, earlier: Run) -> dict[str, Any]:
        """Also its maps, which the weights have learnt to read."""
        gaze_run = own_gaze_run(earlier)
        own: dict[str, Any] = {
            "activity.gaze_run": gaze_run if gaze_run.exists() else None,
            "activity.background": True,
        }
        if self.settings_of(earlier).activity.is_pretrained:
            own |= {key: FOR_PRETRAINED[key] for key in ("train.steps", "train.validate_every")}
        return super().inherited(earlier) | own | {"activity.cross_fit": False, "activity.half_runs": None}

    def resolve(self, settings: ArmSettings, store: Store) -> ArmSettings:
        return resolved(settings, store)

    def unused(self, settings: ArmSettings, store: Store) -> dict[str, str]:
        return unused_settings(settings, store)

    def usable(self, settings: ArmSettings, split: Split) -> Split:
        if settings.activity.heads == "activity":
            split = split.only(lambda shard: shard.has_labels, "labels")
        return split.only(lambda shard: shard.has_video, "video") if has_labelled_video(split.store) else split

    def aspects(self, settings: ArmSettings) -> set[str]:
        uses_gaze = settings.activity.gaze not in ("none", "center") or settings.activity.heads != "activity"
        return {"video", "labels", "gaze"} if uses_gaze else {"video", "labels"}

    def builds_on(self, settings: ArmSettings) -> list[Run]:
        activity, runs = settings.activity, super().builds_on(settings)
        if activity.gaze in ("anticipated", "all") and activity.gaze_run:
            runs.append(Run(activity.gaze_run))
        if activity.gaze in ("anticipated", "all") and activity.cross_fit and activity.half_runs:
            runs += half_runs(activity.half_runs)
        return runs

    def tiers(self, job: Job[ArmSettings]) -> list[Tier]:
        """A run keeps the classes that it began with."""
        learnt = None
        if job.run.exists():
            learnt = {tier: classes for tier, classes in job.run.description["classes"].items() if not is_next(tier)}
        return tiers_of(self.usable(job.settings, job.split), job.settings.activity.background, learnt)

    def heads(self, job: Job[ArmSettings]) -> list[Tier]:
        """What the network learns: the tiers, then any next action of each."""
        tiers, ahead_s = self.tiers(job), job.settings.activity.ahead_s
        if ahead_s is None:
            return tiers
        return tiers + [next_tier(tier, self.usable(job.settings, job.split), ahead_s) for tier in tiers]

    def check(self, job: Job[ArmSettings]) -> None:
        activity, split = job.settings.activity, self.usable(job.settings, job.split)
        for tier in self.tiers(job):
            _require_segments(tier, split, SPLITS)
            if tier.trained < 2:
                raise GazecastError(f"the training split has the one class {tier.classes[0]!r}; a classifier needs two")
        if not all(len(head.segments["train"].classes) for head in self.heads(job)):
            raise GazecastError(f"no training segment has video {activity.ahead_s:g} s before it; lower --ahead")
        if activity.gaze == "true":
            _require_gaze(split, ("train", "test"))
        if activity.gaze == "fixed":
            _require_gaze(split, ("train",))
        if activity.is_pretrained and job.settings.train.init:
            encoder_of(self.earlier_model(job.settings), activity.backbone)
        if activity.gaze == "anticipated":
            span = span_of(self.network(job), job.store.fps)
            for run in self._gaze_runs(job.settings):
                if run.exists() or not str(run).startswith(str(job.run).rpartition("/")[0]):  # else it is yet to train
                    check_gaze_run(run, job.store.fps, span)
        super().check(job)

    def start(self, job: Job[ArmSettings]) -> dict[str, Any]:
        if job.settings.activity.gaze == "anticipated":
            copy_gaze_run(self._gaze_runs(job.settings)[0], job.run)
        classes = {tier.name: tier.classes[: tier.trained] for tier in self.heads(job)}
        facts: dict[str, Any] = {
            "classes": classes,
            "has_video": has_labelled_video(job.store),
            "backbone": self._backbone(job),
        }
        if job.settings.activity.gaze == "fixed":
            facts["fixed_gaze"] = median_gaze(self.usable(job.settings, job.split))
        return facts

    def network(self, job: Job[ArmSettings]) -> Network:
        return self._network(job, sum(tier.trained for tier in self.heads(job)))

    def initial_weights(self, job: Job[ArmSettings], network: nn.Module, earlier: Run) -> Mapping[str, Tensor]:
        """What was learnt of a class goes to the class of that name, wherever it now stands."""
        tiers, learnt = self.heads(job), earlier.description["classes"]
        is_one_tier = len(tiers) == len(learnt) == 1
        old = [("" if is_one_tier else tier, name) for tier, names in learnt.items() for name in names]
        new = [("" if is_one_tier else tier.name, name) for tier in tiers for name in tier.classes[: tier.trained]]
        weights, own = earlier.load_tensors(WEIGHTS), network.state_dict()
        # The weights that belong to classes are those whose length follows their number.
        with torch.random.fork_rng(devices=[]):
            wider = self._network(job, len(new) + 1)
        for key, tensor in wider.state_dict().items():
            if tensor.shape[:1] != own[key].shape[:1] and key in weights and weights[key].shape[1:] == tensor.shape[1:]:
                moved = own[key].clone()
                for number, name in enumerate(new):
                    if name in old:
                        moved[number] = weights[key][old.index(name)]
                weights[key] = moved
        is_other_arm = self.settings_of(earlier).activity.gaze != job.settings.activity.gaze
        return fitting_weights(network, weights, earlier, may_skip=is_other_arm)

    def objective(self, job: Job[ArmSettings], network: nn.Module, group: ProcessGroup) -> Objective:
        activity, model, anticipated = job.settings.activity, cast(Network, network), None
        split, tiers = self.usable(job.settings, job.split), self.heads(job)
        if any(
            len(tier.segments["train"].classes) and tier.segments["train"].classes.max() >= tier.trained
            for tier in tiers
        ):
            raise GazecastError(f"the labels have changed since {job.run} began; start a new run with --init {job.run}")
        if activity.gaze == "anticipated":
            runs = [own_gaze_run(job.run), *self._gaze_runs(job.settings)[1:]]
            span = span_of(model, job.store.fps)
            anticipated, *halves = (AnticipatedGaze(run, split, span, group.device).track() for run in runs)
            for track in (anticipated, *halves):
                fill_cache(track, split, group, ("train",) if track in halves else ("train", "val"))
            if halves:
                anticipated = CrossFitted(anticipated, halves, split)
        if isinstance(model, TemporalClassifier):
            sequences = SequenceSource(job.run, job.settings, split, anticipated, group)
            sequences.compute_features("train", "val")
            return SequenceObjective(job.settings, model, sequences, tiers)
        place = job.run.description["fixed_gaze"]
        source = ClipSource(split, model.window, activity.gaze, anticipated, group.device, place)
        return ClipObjective(job.settings, model, source, tiers, group)

    def finish(self, job: Job[ArmSettings], group: ProcessGroup) -> None:
        """Keep the test split's probabilities, so that the table needs no accelerator."""
        if job.settings.activity.heads == "gaze":
            return
        split = self.usable(job.settings, job.split)
        if job.settings.activity.is_pretrained:
            costs_s = choose_switch_costs(job.run, job.settings, split, self.tiers(job), group)
            if group.is_leader:
                job.run.describe(switch_costs_s=costs_s)
            group.barrier()
        recognitions = recognise(job.run, job.settings, split, "test", group)
        if group.is_leader:
            arrays = {"key": np.frombuffer(self._key(job).encode(), np.uint8), "positions": recognitions[0].positions}
            for number, recognition in enumerate(recognitions):
                arrays |= {f"steps/{number}": recognition.probabilities, f"timeline/{number}": recognition.timeline}
            job.run.save_tensors(PROBABILITIES, {key: torch.tensor(array) for key, array in arrays.items()})
            job.run.describe(gflop_per_s=gflop_per_s(job.run, job.settings, split))
            if job.run.folder.exists("scores.json"):  # of format 1, and now out of date
                job.run.outputs.delete("scores.json")
            if job.settings.activity.gaze == "anticipated":
                span = span_of(load_classifier(job.run, job.settings, group.device), job.store.fps)
                maps = AnticipatedGaze(own_gaze_run(job.run), split, span, group.device)
                job.run.describe(map_gain_bits={role: maps.gain_bits(role) for role in ("train", "val")})
        group.barrier()

    def outcome(self, job: Job[ArmSettings], role: str, group: ProcessGroup) -> Outcome:
        activity, split, tiers = job.settings.activity, self.usable(job.settings, job.split), self.tiers(job)
        if job.run.description["has_video"] and not has_labelled_video(job.store):
            raise GazecastError(f"{job.run} needs video, and the labelled recordings have none")
        for tier in tiers:
            _require_segments(tier, split, (role,))
        if activity.gaze == "true":
            _require_gaze(split, (role,))
        recognitions = [] if activity.heads == "gaze" else self._recognitions(job, split, role, group)
        gaze_scores = None if activity.heads == "activity" else self._gaze_scores(job, split, role, group)
        return Outcome(job.run, job.settings, split, tiers, recognitions, gaze_scores)

    def score(self, job: Job[ArmSettings], role: str, group: ProcessGroup) -> Result:
        return activity_result({str(job.settings.activity.gaze): [[self.outcome(job, role, group)]]}, role)

    def score_folds(self, folds: Sequence[Job[ArmSettings]], group: ProcessGroup) -> Result:
        outcomes = [self.outcome(job, "test", group) for job in folds]
        return activity_result({str(folds[0].settings.activity.gaze): [outcomes]}, "test")

    def predict(self, run: Run, video: Path, out: Address, **options: Any) -> list[Path]:
        if others := sorted(options.keys() - {"gaze_file", "overlay"}):
            raise GazecastError(f"{run} labels activities, so {others[0]} would have no effect")
        return label_video(run, self.settings_of(run), video, out, **options)

    def _network(self, job: Job[ArmSettings], classes: int) -> Network:
        channels = (self._backbone(job) or {}).get("channels")
        return build_classifier(job.settings.activity, classes, job.store.fps, has_labelled_video(job.store), channels)

    def _backbone(self, job: Job[ArmSettings]) -> dict[str, Any] | None:
        """What a run keeps of a pretrained one."""
        if job.run.exists():
            return job.run.description["backbone"]  # type: ignore[no-any-return]
        if not job.settings.activity.is_pretrained:
            return None
        encoder = encoder_named(job.settings.activity.backbone)
        return {"digest": encoder.digest, "channels": encoder.channels}

    def _gaze_runs(self, settings: ArmSettings) -> list[Run]:
        """The one that gives the maps, then any that give them for halves of the training split."""
        activity = settings.activity
        if not activity.gaze_run or (activity.cross_fit and not activity.half_runs):
            raise GazecastError("one classifier trains no gaze model; use the task activity")
        return [Run(activity.gaze_run), *(half_runs(activity.half_runs) if activity.cross_fit else ())]

    def _key(self, job: Job[ArmSettings]) -> str:
        """Of all that the test split's probabilities depend on."""
        split = SavedSplit.of(self.usable(job.settings, job.split))
        return key_of(job.run.folder.digest(WEIGHTS), job.settings.activity.model_dump(), split.model_dump())

    def _recognitions(self, job: Job[ArmSettings], split: Split, role: str, group: ProcessGroup) -> list[Recognition]:
        if role == "test" and job.run.folder.exists(PROBABILITIES):
            saved = {key: tensor.numpy() for key, tensor in job.run.load_tensors(PROBABILITIES).items()}
            if saved["key"].tobytes().decode() == self._key(job):
                numbers = range(len(job.run.description["classes"]))
                return [Recognition(saved["positions"], saved[f"steps/{n}"], saved[f"timeline/{n}"]) for n in numbers]
        return recognise(job.run, job.settings, split, role, group)

    def _gaze_scores(self, job: Job[ArmSettings], split: Split, role: str, group: ProcessGroup) -> Scores:
        settings, network = job.settings, cast(ActivityModel, load_classifier(job.run, job.settings, group.device))
        baselines = fit_baselines(split, settings.activity.horizon, settings.evaluation.calibration_windows, group)
        evaluator = Evaluator(SplitReader(split, group.device), baselines, settings.evaluation, group)
        source = ClipSource(split, network.window, "none", None, group.device)
        head = evaluator.calibrated(gaze_head_of(network, source, baselines.log_prior, baselines.horizon))
        return evaluator.score(head + Predictor.of({"prior": baselines.prior}), evaluator.windows(role))


def _require_segments(tier: Tier, split: Split, roles: Sequence[str]) -> None:
    for role in roles:
        if not len(tier.segments[role].classes):
            coded = [shard for shard in split.store.shards if shard.has_labels]
            is_one_person = len({shard.subject for shard in coded}) == 1 and coded[0].subject
            advice = (
                f" Only {coded[0].subject} is coded: code others, or --set data.split=recording."
                if is_one_person
                else ""
            )
            of_tier = f" of the tier {tier.name}" if tier.name else ""
            raise GazecastError(f"the {role} split has no labelled segment{of_tier}. {split.description}{advice}")


def _require_gaze(split: Split, roles: Sequence[str]) -> None:
    for role in roles:
        if not any(shard.has_gaze for shard in split.shards_in(role)):
            names = listed([shard.name for shard in split.shards_in(role)])
            raise GazecastError(
                f"this arm needs the tracker's gaze, and the {role} split has none that is valid: {names}"
            )
