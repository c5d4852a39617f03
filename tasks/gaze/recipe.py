"""The gaze task's recipe."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor, nn

from gazecast.core.devices import CPU
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.results import Result
from gazecast.core.runs import ENCODER, WEIGHTS, Run
from gazecast.core.settings import updated
from gazecast.core.storage import Address
from gazecast.data.batches import SplitReader
from gazecast.data.formats import is_gaze_file
from gazecast.data.splits import Split
from gazecast.data.store import Store
from gazecast.data.windows import windows_of
from gazecast.evaluation.evaluator import caveats
from gazecast.evaluation.fitting import calibrate, fit_baselines
from gazecast.evaluation.outside_maps import maps_from_folder
from gazecast.evaluation.protocols import protocol_named
from gazecast.evaluation.scoring import Scores
from gazecast.evaluation.summary import tabulate
from gazecast.evaluation.verdicts import add_verdict
from gazecast.inference.anticipator import Anticipator
from gazecast.inference.features import feature_track, fit_encoder
from gazecast.inference.predict import predict_video
from gazecast.inference.replay import replay_gaze
from gazecast.models.backbones import pretrained
from gazecast.models.forecaster import Forecaster, window_for
from gazecast.models.interface import GazeModel
from gazecast.models.loading import build_model, load_encoder, model_settings_of
from gazecast.models.predictor import Predictor
from gazecast.models.settings import NETWORKS, InputKind, ModelSettings
from gazecast.training.caching import Need, fill_caches
from gazecast.training.launch import compute
from gazecast.training.model_recipe import ModelRecipe, fitting_weights
from gazecast.training.objective import Objective
from gazecast.training.recipe import Job
from tasks.gaze.objective import GazeObjective
from tasks.gaze.paper_baselines import paper_baselines
from tasks.gaze.scoring import Lineup, usable_split
from tasks.gaze.settings import OF_THE_GENERATOR, GazeSettings, preset, suited_defaults

_OF_DFG_FAST = ("model.bells", "model.dropout", "model.frame_size", "model.generator")
_OF_THE_SCENE = (
    *OF_THE_GENERATOR,
    "model.fusion",
    "model.width",
    "model.dropout",
    "model.frame_size",
    "model.generator",
)


@dataclass(frozen=True)
class Gaze(ModelRecipe[GazeSettings]):
    protocol: str = "default"
    baselines: bool = False  # add those of the DFG paper to the table
    maps: tuple[Path, ...] = ()  # add other tools' maps
    without_model: bool = False  # score the baselines alone
    fusion_rules: tuple[str, ...] = ()  # validate under each, as a sweep does
    may_skip_weights: bool = False  # under `--init`, those of another shape

    def __post_init__(self) -> None:
        protocol_named(self.protocol)
        if len({folder.resolve().name for folder in self.maps}) < len(self.maps):
            raise GazecastError("two --maps folders have one name, which is their row's; rename one")

    def defaults(self, model: str | None) -> GazeSettings:
        return preset(model)

    def defaults_for(self, store: Store, settings: GazeSettings, named: Set[str]) -> dict[str, Any]:
        return suited_defaults(settings.model.network, _inputs_of(settings.model, store), store.fps, named)

    def inherited(self, earlier: Run) -> dict[str, Any]:
        network = model_settings_of(earlier)[0].network
        schedule = preset(network).train.model_dump(include={"steps", "validation_windows"})
        return super().inherited(earlier) | {"model.inputs": None, "train": schedule}

    def resolve(self, settings: GazeSettings, store: Store) -> GazeSettings:
        model, data = settings.model, settings.data.path
        if not store.has_gaze:
            raise GazecastError(f"{data} has no gaze to learn from; expected NAME.gaze.csv beside NAME.mp4")
        inputs = _inputs_of(model, store)
        if inputs != "gaze" and not store.has_video_with_gaze:
            raise GazecastError(f"{data} has no video with its gaze, so only --inputs gaze can train on it")
        if model.network not in NETWORKS:
            inputs = build_model(updated(model, {"inputs": inputs}), store.fps).kinds[-1]
            if model.inputs not in (None, inputs):
                raise GazecastError(f"{model.network} does not serve --inputs {model.inputs}")
        return updated(settings, {"model.inputs": inputs})

    def unused(self, settings: GazeSettings, store: Store) -> dict[str, str]:
        model = settings.model
        reasons = [
            (model.network != "dfg", ("train.recipe",), "it is for the models dfg and dfg-paper"),
            (model.network != "dfg-fast", _OF_DFG_FAST, "it is a setting of dfg-fast"),
            (model.network in NETWORKS, ("model.options.",), "those are for a model of one's own"),
            (model.network not in NETWORKS, _OF_THE_SCENE, "it is a setting of the DFG networks"),
            (model.inputs == "gaze", (*_OF_THE_SCENE, "train.colour"), "this model sees no frames"),
            (model.inputs in ("frame", "video"), ("model.bells",), "this model sees no past gaze"),
            (not model.encoder, ("model.components",), "there is no --encoder"),
            (not model.generates, OF_THE_GENERATOR, "model.generator is off"),
        ]
        return {key: reason for applies, keys, reason in reversed(reasons) if applies for key in keys}

    def usable(self, settings: GazeSettings, split: Split) -> Split:
        return usable_split(split, settings, settings.model.inputs != "gaze" and split.store.has_video)

    def aspects(self, settings: GazeSettings) -> set[str]:
        aspects = {"gaze"} if settings.model.inputs == "gaze" else {"gaze", "video"}
        return aspects | {"labels"} if settings.data.labelled_only else aspects

    def check(self, job: Job[GazeSettings]) -> None:
        for role in ("train", "val"):
            windows_of(self.usable(job.settings, job.split), role, job.settings.model.horizon)
        if job.settings.train.init:
            self._earlier_encoder(job)
            super().check(job)

    def start(self, job: Job[GazeSettings]) -> dict[str, Any]:
        """The run carries its encoder, with the timm name that rebuilds it."""
        name = job.settings.model.encoder
        if name is None:
            return {"encoder": None}
        if encoder := self._earlier_encoder(job):
            description = self.earlier_model(job.settings).description
            architecture, arguments = description["encoder"], description["encoder_arguments"]
            weights = encoder.state_dict()
        else:
            weights = compute(partial(self._fitted_encoder, job, name), job, workers=1)
            architecture, arguments = pretrained.blueprint_of(name)
        job.run.save_tensors(ENCODER, weights)
        return {"encoder": architecture, "encoder_arguments": arguments}

    def network(self, job: Job[GazeSettings]) -> GazeModel:
        return build_model(job.settings.model, job.store.fps)

    def initial_weights(self, job: Job[GazeSettings], network: nn.Module, earlier: Run) -> Mapping[str, Tensor]:
        weights = {key.removeprefix("network."): tensor for key, tensor in earlier.load_tensors(WEIGHTS).items()}
        return fitting_weights(network, weights, earlier, self.may_skip_weights)

    def reads(self, job: Job[GazeSettings], roles: tuple[str, ...], device: torch.device) -> list[Need]:
        if self.without_model or job.settings.model.inputs == "gaze" or not job.store.has_video:
            return []
        encoder, recordings = load_encoder(job.run, device), self.usable(job.settings, job.split).recordings_in(*roles)
        with torch.random.fork_rng(devices=[]):
            frames = job.store.frames(self.network(job).window.frame_size)
        return [(frames, recordings), (feature_track(encoder, job.store) if encoder else None, recordings)]

    def objective(self, job: Job[GazeSettings], network: nn.Module, group: ProcessGroup) -> GazeObjective:
        settings, split, model = job.settings, self.usable(job.settings, job.split), cast(GazeModel, network)
        encoder = load_encoder(job.run, group.device)
        features = feature_track(encoder, job.store) if encoder else None
        reader = SplitReader(split, group.device, window_for(model, model.kinds), features)
        baselines = fit_baselines(split, settings.model.horizon, settings.evaluation.calibration_windows, group)
        return GazeObjective(settings, model, baselines, reader, group, self.fusion_rules)

    def save(self, job: Job[GazeSettings], objective: Objective, group: ProcessGroup) -> None:
        """With the baselines, and calibrated."""
        assert isinstance(objective, GazeObjective)
        forecaster = Forecaster(objective.network, objective.baselines).to(group.device).eval()
        windows = windows_of(objective.reader.split, "val", forecaster.horizon)
        calibrate(forecaster, objective.reader, windows.scattered(job.settings.evaluation.calibration_windows), group)
        if group.is_leader:
            job.run.save_tensors(WEIGHTS, forecaster.state_dict())

    def scoring_settings(self) -> tuple[str, ...]:
        horizon = ("model.horizon", "model.output_length") if self.without_model else ()
        return (*horizon, "train.steps", "train.seed") if self.baselines else horizon

    def score(self, job: Job[GazeSettings], role: str, group: ProcessGroup) -> Result:
        fill_caches(self.reads(job, (role,), group.device), group)
        evaluation, lineup = job.settings.evaluation, self._lineup(job, group)
        count = evaluation.calibration_windows if role == "val" and evaluation.windows else evaluation.windows
        windows = lineup.evaluator.windows(role, count)
        result = lineup.table(lineup.score(windows, protocol_named(self.protocol), self._others(job, lineup)), role)
        if group.is_leader:
            result.pictures += lineup.pictures(windows)
        return result

    def score_folds(self, folds: Sequence[Job[GazeSettings]], group: ProcessGroup) -> Result:
        if self.baselines or self.maps:
            raise GazecastError("--baselines and --maps score one split; for one fold, --set data.test_subject=NAME")
        parts, fallbacks = [], []
        for number, job in enumerate(folds, 1):
            fill_caches(self.reads(job, ("test",), group.device), group)
            lineup, count = self._lineup(job, group), -(-job.settings.evaluation.windows // len(folds))
            parts.append(lineup.score(lineup.evaluator.windows("test", count), protocol_named(self.protocol)))
            subject = job.settings.data.test_subject
            name = f"Fold {number}" if subject is None else f"Subject {subject}"
            fallbacks += [f"{name}: {note}" for note in lineup.fallback_notes()]
        title = f"Leaving out each of {len(folds)} {'folds' if subject is None else 'subjects'}"
        scores = Scores.joined(parts)
        result = tabulate(scores, title, job.store.fps, lineup.with_past_gaze)
        result.notes += [*fallbacks, *caveats(lineup.evaluator.reader.split)]
        add_verdict(result, scores)
        return result

    def predict(self, run: Run, video: Path, out: Address, **options: Any) -> list[Path]:
        inputs = options.pop("inputs", None)
        if not is_gaze_file(video):
            return predict_video(Anticipator(run, inputs), video, out, **options)
        idle = {"--gaze": "gaze_file" in options, "--maps": "maps" in options, "--inputs": inputs not in (None, "gaze")}
        if given := [name for name in idle if idle[name]]:
            raise GazecastError(f"{given[0]} is for a video, and {video} is a file of gaze")
        return replay_gaze(Anticipator(run, "gaze"), video, out, options.get("lead"))

    def _lineup(self, job: Job[GazeSettings], group: ProcessGroup) -> Lineup:
        with_frames = self.baselines or bool(self.maps)
        if with_frames and not job.store.has_video:
            raise GazecastError("--baselines and --maps need video, and the data has none")
        return (Lineup.of_baselines if self.without_model else Lineup.of_run)(job, group, with_frames)

    def _others(self, job: Job[GazeSettings], lineup: Lineup) -> Predictor | None:
        horizon = lineup.evaluator.horizon
        others = Predictor.of(
            {f"maps/{each.resolve().name}": maps_from_folder(each, job.store, horizon) for each in self.maps}
        )
        if self.baselines:
            others += paper_baselines(lineup, job.settings.train)
        return lineup.evaluator.calibrated(others.once_a_step()) if others.names else None

    def _fitted_encoder(self, job: Job[GazeSettings], name: str, group: ProcessGroup) -> dict[str, Tensor]:
        backbone = pretrained.create_backbone(name)
        encoder = pretrained.PretrainedEncoder(backbone, job.settings.model.components).to(group.device)
        fit_encoder(encoder, job.store, self.usable(job.settings, job.split).stretches("train"))
        return encoder.cpu().state_dict()

    def _earlier_encoder(self, job: Job[GazeSettings]) -> pretrained.PretrainedEncoder | None:
        """A network that is fine-tuned has learnt to read one encoder's features, and no other's."""
        if not job.settings.train.init:
            return None
        earlier, name = self.earlier_model(job.settings), job.settings.model.encoder
        encoder, earlier_name = load_encoder(earlier, CPU), model_settings_of(earlier)[0].encoder
        if encoder is None or name is None:
            return None
        if name != earlier_name or Path(name).is_dir():
            digests = map(pretrained.digest_of_weights, (encoder.backbone, pretrained.create_backbone(name)))
            if len(set(digests)) > 1:
                raise GazecastError(
                    f"{earlier} was trained on another encoder than {name} is, so it cannot go on with it"
                )
        return encoder


def _inputs_of(model: ModelSettings, store: Store) -> InputKind:
    if model.network == "dfg":
        return "frame"
    return model.inputs or ("video+gaze" if store.has_video_with_gaze or model.encoder else "gaze")
