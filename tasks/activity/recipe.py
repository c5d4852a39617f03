"""The recipe of one classifier."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.results import Result
from gazecast.core.runs import BEFORE_REFIT, LESSONS, WEIGHTS, Run
from gazecast.core.settings import updated
from gazecast.core.storage import Address, key_of
from gazecast.data.batches import SplitReader
from gazecast.data.labels import Tier, tiers_of
from gazecast.data.next_actions import is_next, next_tier
from gazecast.data.saved_split import SavedSplit
from gazecast.data.splits import Split
from gazecast.data.store import Store
from gazecast.data.tracks import Track
from gazecast.evaluation.activity import Recognition
from gazecast.evaluation.confidence import checked_bouts, fitted_calibration
from gazecast.evaluation.evaluator import Evaluator
from gazecast.evaluation.fitting import fit_baselines
from gazecast.evaluation.scoring import Scores
from gazecast.models.activity.classifier import Network, build_classifier
from gazecast.models.activity.loading import encoder_of, own_gaze_run
from gazecast.models.backbones.loading import encoder_named
from gazecast.training.caching import Need
from gazecast.training.model_recipe import ModelRecipe, fitting_weights
from gazecast.training.objective import Objective
from gazecast.training.recipe import Job
from tasks.activity.anticipated import AnticipatedGaze, CrossFitted, check_gaze_run, copy_gaze_run, half_runs
from tasks.activity.choices import has_labelled_video, resolved, suited_defaults, unused_settings
from tasks.activity.clips import span_of
from tasks.activity.examples import median_gaze
from tasks.activity.lessons import Lessons
from tasks.activity.minutes_coded import coded_minutes, earlier_stages
from tasks.activity.objectives import ClipObjective, SequenceObjective, Source, gaze_head_of
from tasks.activity.outcome import Outcome
from tasks.activity.probabilities import save_probabilities, saved_recognitions
from tasks.activity.recognition import Recogniser, source_for
from tasks.activity.requirements import learnable_tiers, require_gaze, require_segments
from tasks.activity.sequences import SequenceSource
from tasks.activity.settings import ArmSettings
from tasks.activity.tables import activity_result
from tasks.activity.trust import save_familiarity


@dataclass(frozen=True)
class Classifier(ModelRecipe[ArmSettings]):
    reported_role = "test"
    demo_minutes = 1

    def defaults(self, model: str | None) -> ArmSettings:
        return updated(ArmSettings(), {"activity.model": model})

    def defaults_for(self, store: Store, settings: ArmSettings, named: Set[str]) -> dict[str, Any]:
        return suited_defaults(store, settings, named)

    def inherited(self, earlier: Run) -> dict[str, Any]:
        """Also its maps, which the weights have learnt to read."""
        gaze_run = own_gaze_run(earlier)
        own: dict[str, Any] = {
            "activity.gaze_run": gaze_run if gaze_run.exists() else None,
            "activity.background": True,
        }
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
        split, background = self.usable(job.settings, job.split), job.settings.activity.background
        if not job.run.exists():
            tiers = learnable_tiers(tiers_of(split, background), split)
            if not job.settings.activity.refits:
                return tiers
            in_refit = {tier.name: tier for tier in tiers_of(split.with_validation_as_training(), background)}
            return tiers_of(split, background, {tier.name: in_refit[tier.name].learnt for tier in tiers})
        learnt = {tier: classes for tier, classes in job.run.description["classes"].items() if not is_next(tier)}
        return tiers_of(split, background, learnt)

    def heads(self, job: Job[ArmSettings]) -> list[Tier]:
        """What the network learns: the tiers, then any next action of each."""
        tiers, ahead_s = self.tiers(job), job.settings.activity.ahead_s
        if ahead_s is None:
            return tiers
        return tiers + [next_tier(tier, self.usable(job.settings, job.split), ahead_s) for tier in tiers]

    def check(self, job: Job[ArmSettings]) -> None:
        activity, split = job.settings.activity, self.usable(job.settings, job.split)
        if not all(len(head.segments["train"].classes) for head in self.heads(job)):
            raise GazecastError(f"no training segment has video {activity.ahead_s:g} s before it; lower --ahead")
        if activity.gaze == "true":
            require_gaze(split, ("train", "test"))
        if activity.gaze == "fixed":
            require_gaze(split, ("train",))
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
        job.run.outputs.write(LESSONS, self._lessons(job).model_dump_json())
        facts: dict[str, Any] = {
            "classes": {tier.name: tier.learnt for tier in self.heads(job)},
            "has_video": has_labelled_video(job.store),
            "backbone": self._backbone(job),
        }
        if job.settings.activity.gaze == "fixed":
            facts["fixed_gaze"] = median_gaze(self.usable(job.settings, job.split))
        return facts

    def network(self, job: Job[ArmSettings]) -> Network:
        return self._network(job, sum(tier.trained for tier in self.heads(job)))

    def initial_weights(self, job: Job[ArmSettings], network: nn.Module, earlier: Run) -> Mapping[str, Tensor]:
        file = BEFORE_REFIT if self._lessons(job).is_refit_set_aside else WEIGHTS
        return self._carried_over(job, network, earlier, file)

    def _carried_over(self, job: Job[ArmSettings], network: nn.Module, earlier: Run, file: str) -> dict[str, Tensor]:
        """What was learnt of a class goes to the class of that name, wherever it now stands."""
        tiers, learnt = self.heads(job), earlier.description["classes"]
        is_one_tier = len(tiers) == len(learnt) == 1
        old = [("" if is_one_tier else tier, name) for tier, names in learnt.items() for name in names]
        new = [("" if is_one_tier else tier.name, name) for tier in tiers for name in tier.learnt]
        weights, own = earlier.load_tensors(file), network.state_dict()
        # The weights that belong to classes are those whose length follows their number.
        with torch.random.fork_rng(devices=[]):
            wider = self._network(job, len(new) + 1)
        for key, tensor in wider.state_dict().items():
            if tensor.shape[:1] != own[key].shape[:1] and key in weights and weights[key].shape[1:] == tensor.shape[1:]:
                moved = own[key].clone()
                for number, name in enumerate(new):
                    if name in old:
                        moved[number] = weights[key][old.index(name)].to(moved.device)
                weights[key] = moved
        is_other_arm = self.settings_of(earlier).activity.gaze != job.settings.activity.gaze
        return fitting_weights(network, weights, earlier, may_skip=is_other_arm)

    def objective(self, job: Job[ArmSettings], network: nn.Module, group: ProcessGroup) -> Objective:
        model, tiers = cast(Network, network), self.heads(job)
        if any(
            len(tier.segments["train"].classes) and tier.segments["train"].classes.max() >= tier.trained
            for tier in tiers
        ):
            raise GazecastError(f"the labels have changed since {job.run} began; start a new run with --init {job.run}")
        source = self._source(job, model, ("train",), group)[0]
        if isinstance(source, SequenceSource):
            return SequenceObjective(job.settings, model, source, tiers)
        return ClipObjective(job.settings, model, source, tiers)

    def reads(self, job: Job[ArmSettings], roles: tuple[str, ...], device: torch.device) -> list[Need]:
        with torch.random.fork_rng(devices=[]):
            network = self._network(job, sum(map(len, job.run.description["classes"].values())))
        return self._source(job, network, roles, ProcessGroup(device))[1]

    def refit(self, job: Job[ArmSettings], objective: Objective, group: ProcessGroup) -> Objective | None:
        """First the validation split chooses the decoding and calibrates. A gaze head still needs it afterwards."""
        activity, split = job.settings.activity, self.usable(job.settings, job.split)
        if activity.heads == "gaze":
            return None
        recogniser = Recogniser(job.run, split, group)
        if isinstance(objective, SequenceObjective):
            _describe(job.run, group, switch_costs_s=recogniser.best_switch_costs_s(self.tiers(job)))
        refits = activity.refits and split.has_validation
        self._calibrate(job, recogniser, refits, group)
        if not refits or not isinstance(objective, SequenceObjective):
            return None
        if group.is_leader:
            job.run.outputs.write(BEFORE_REFIT, job.run.folder.read(WEIGHTS))
        # If the earlier run has gone since, this refit learns the same steps anew.
        if self._lessons(job).is_refit_set_aside and Run(str(job.settings.train.init)).exists():
            self._add_earlier_refit(job, objective.network)
        whole = replace(job, split=job.split.with_validation_as_training())
        source = objective.source.on(self.usable(job.settings, whole.split))
        return SequenceObjective(job.settings, objective.network, source, self.heads(whole))

    def finish(self, job: Job[ArmSettings], group: ProcessGroup) -> None:
        if job.settings.activity.heads == "gaze":
            return
        recogniser = Recogniser(job.run, self.usable(job.settings, job.split), group)
        recognitions = recogniser.recognise("test")
        stages = earlier_stages(job.run, self.usable(job.settings, job.split), group)
        group.barrier()
        if group.is_leader:
            job.run.describe(earlier_stages={"key": self._key(job), "rows": stages})
            save_probabilities(job.run, self._key(job), recognitions, self.tiers(job), job.store)
            job.run.describe(gflop_per_s=recogniser.gflop_per_s())
            if job.run.folder.exists("scores.json"):  # of format 1, and now out of date
                job.run.outputs.delete("scores.json")
            if maps := recogniser.anticipated:
                job.run.describe(map_gain_bits={role: maps.gain_bits(role) for role in ("train", "val")})
        group.barrier()

    def outcome(self, job: Job[ArmSettings], role: str, group: ProcessGroup) -> Outcome:
        activity, split, tiers = job.settings.activity, self.usable(job.settings, job.split), self.tiers(job)
        if job.run.description["has_video"] and not has_labelled_video(job.store):
            raise GazecastError(f"{job.run} needs video, and the labelled recordings have none")
        for tier in tiers:
            require_segments(tier, split, (role,))
        if activity.gaze == "true":
            require_gaze(split, (role,))
        recognitions = [] if activity.heads == "gaze" else self._recognitions(job, split, role, group)
        gaze_scores = None if activity.heads == "activity" else self._gaze_scores(job, split, role, group)
        saved = job.run.description["earlier_stages"]
        stages = saved["rows"] if saved and saved["key"] == self._key(job) else []
        return Outcome(job.run, job.settings, split, tiers, recognitions, gaze_scores, job.is_own_data, stages)

    def score(self, job: Job[ArmSettings], role: str, group: ProcessGroup) -> Result:
        return activity_result({str(job.settings.activity.gaze): [[self.outcome(job, role, group)]]}, role)

    def score_folds(self, folds: Sequence[Job[ArmSettings]], group: ProcessGroup) -> Result:
        outcomes = [self.outcome(job, "test", group) for job in folds]
        return activity_result({str(folds[0].settings.activity.gaze): [outcomes]}, "test")

    def predict(self, run: Run, video: Path, out: Address, **options: Any) -> list[Path]:
        if others := sorted(options.keys() - {"gaze_file", "overlay"}):
            raise GazecastError(f"{run} labels activities, so {others[0]} would have no effect")
        from tasks.activity.labelling import label_video

        return label_video(run, self.settings_of(run), video, out, **options)

    def label(self, run: Run, data: Address, out: Address, **options: Any) -> Result:
        from tasks.activity.labelling import label

        return label(run, self.settings_of(run), data, out, **options)

    def _calibrate(self, job: Job[ArmSettings], recogniser: Recogniser, refits: bool, group: ProcessGroup) -> None:
        """Save what says how far to trust its labels: the calibration, the looks that it knows, and its minutes."""
        split, tiers, calibrations = recogniser.source.split, self.tiers(job), []
        if self._lessons(job).is_validation_new(split):
            pairs = zip(recogniser.recognise("val"), tiers, strict=False)
            calibrations = [fitted_calibration(checked_bouts(*pair, split, "val", None)) for pair in pairs]
        if group.is_leader and job.run.description["has_video"]:
            save_familiarity(job.run, recogniser.source)
        minutes = {"train": coded_minutes(tiers, split, "train")}
        minutes["all"] = minutes["train"] + (coded_minutes(tiers, split, "val") if refits else 0)
        _describe(job.run, group, calibrations=calibrations, coded_minutes=minutes)

    def _lessons(self, job: Job[ArmSettings]) -> Lessons:
        if job.run.exists():
            return Lessons.of_run(job.run)
        earlier = self.earlier_model(job.settings) if job.settings.train.init else None
        return Lessons.of_new_run(self.usable(job.settings, job.split), job.settings.activity.refits, earlier)

    @torch.no_grad()
    def _add_earlier_refit(self, job: Job[ArmSettings], network: nn.Module) -> None:
        """What it changed in the weights, which this run has started without."""
        earlier = self.earlier_model(job.settings)
        before, after = (self._carried_over(job, network, earlier, file) for file in (BEFORE_REFIT, WEIGHTS))
        for name, parameter in network.named_parameters():
            if name in after:
                parameter.add_((after[name] - before[name]).to(parameter.device))

    def _source(
        self, job: Job[ArmSettings], network: Network, roles: tuple[str, ...], group: ProcessGroup
    ) -> tuple[Source, list[Need]]:
        """With the tracks that it reads in these roles."""
        activity, split = job.settings.activity, self.usable(job.settings, job.split)
        recordings, needs = split.recordings_in(*roles), []
        anticipated: Track | None = None
        if activity.gaze == "anticipated":
            runs = [own_gaze_run(job.run), *(self._gaze_runs(job.settings)[1:] if "train" in roles else ())]
            models = [AnticipatedGaze(run, split, span_of(network, job.store.fps), group.device) for run in runs]
            anticipated, *halves = tracks = [model.track() for model in models]
            for model, track in zip(models, tracks, strict=True):
                own = split.recordings_in("train") if track in halves else recordings
                needs += [(each, own) for each in (*model.inputs, track)]
            if halves:
                anticipated = CrossFitted(tracks[0], list(halves), split)
        source = source_for(network, job.run, activity, split, anticipated, group)
        return source, [*needs, *((track, recordings) for track in source.tracks)]

    def _network(self, job: Job[ArmSettings], classes: int) -> Network:
        channels = (self._backbone(job) or {}).get("channels")
        return build_classifier(job.settings.activity, classes, job.store.fps, has_labelled_video(job.store), channels)

    def _backbone(self, job: Job[ArmSettings]) -> dict[str, Any] | None:
        """What a run keeps of a pretrained one."""
        if job.run.exists():
            return job.run.description["backbone"]  # type: ignore[no-any-return]
        if not job.settings.activity.is_pretrained:
            return None
        try:
            encoder = encoder_named(job.settings.activity.backbone)
        except GazecastError as error:
            raise GazecastError(f"{error}. --backbone c3d needs no download") from error
        return {"digest": encoder.digest, "channels": encoder.channels, "clip_s": abs(encoder.window.frames_s[0])}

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
        saved = saved_recognitions(job.run, self._key(job)) if role == "test" else None
        return saved or Recogniser(job.run, split, group).recognise(role)

    def _gaze_scores(self, job: Job[ArmSettings], split: Split, role: str, group: ProcessGroup) -> Scores:
        settings, recogniser = job.settings, Recogniser(job.run, split, group)
        recogniser.prepare("val", role)
        baselines = fit_baselines(split, settings.activity.horizon, settings.evaluation.calibration_windows, group)
        evaluator = Evaluator(SplitReader(split, group.device), baselines, settings.evaluation, group)
        head = gaze_head_of(recogniser.network, recogniser.source, baselines.log_prior, baselines.horizon)
        predictor = evaluator.calibrated(head) + baselines.predictor().renamed({"prior": "prior"})
        return evaluator.score(predictor, evaluator.windows(role))


def _describe(run: Run, group: ProcessGroup, **facts: Any) -> None:
    """So that every rank reads the same before and after."""
    group.barrier()
    if group.is_leader:
        run.describe(**facts)
    group.barrier()
