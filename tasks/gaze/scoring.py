"""A gaze run, or the baselines alone, set up on a split."""

from dataclasses import dataclass, replace
from functools import partial

from gazecast.core.batch import WindowSpec
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.results import Picture, Result
from gazecast.data.batches import SplitReader
from gazecast.data.splits import Split
from gazecast.data.windows import Windows
from gazecast.evaluation.evaluator import Evaluator
from gazecast.evaluation.fitting import fit_baselines
from gazecast.evaluation.pictures import example_pictures
from gazecast.evaluation.protocols import PROTOCOLS, Protocol
from gazecast.evaluation.scoring import Scores
from gazecast.evaluation.verdicts import add_verdict
from gazecast.inference.features import feature_track
from gazecast.models.forecaster import Forecaster, window_for
from gazecast.models.interface import FRAME_LAGS
from gazecast.models.loading import load_encoder, load_forecaster
from gazecast.models.predictor import Predictor
from gazecast.models.settings import InputKind, sees_frames, sees_gaze
from gazecast.training.recipe import Job
from tasks.gaze.settings import GazeSettings


def usable_split(split: Split, settings: GazeSettings, needs_video: bool) -> Split:
    split = replace(split.only(lambda shard: bool(shard.observers), "gaze"), labelled_only=settings.data.labelled_only)
    return split.only(lambda shard: shard.has_video, "video") if needs_video else split


@dataclass(frozen=True)
class Lineup:
    """What one table compares: the baselines and, given a run, those of its outputs that the data can feed."""

    evaluator: Evaluator
    forecaster: Forecaster | None = None
    names: tuple[str, ...] = ()

    @classmethod
    def of_baselines(cls, job: Job[GazeSettings], group: ProcessGroup, with_frames: bool = False) -> "Lineup":
        settings, split = job.settings, usable_split(job.split, job.settings, with_frames)
        baselines = fit_baselines(split, settings.model.horizon, settings.evaluation.calibration_windows, group)
        window = WindowSpec(tuple(-lag / job.store.fps for lag in FRAME_LAGS) if with_frames else ())
        return cls(Evaluator(SplitReader(split, group.device, window), baselines, settings.evaluation, group))

    @classmethod
    def of_run(cls, job: Job[GazeSettings], group: ProcessGroup, with_frames: bool = False) -> "Lineup":
        """On other data than the run's own, the baselines are fitted anew where that data has a training split."""
        settings, store, forecaster = job.settings, job.store, load_forecaster(job.run, group.device)
        has_video = store.has_video_with_gaze
        outputs = {name: each for name, each in forecaster.outputs.items() if has_video or not sees_frames(each.kind)}
        if not outputs:
            raise GazecastError(f"{job.run} needs video with the gaze, and the data has none")
        kinds = [output.kind for output in outputs.values()]
        window = forecaster.network.window if with_frames else window_for(forecaster.network, kinds)
        split = usable_split(job.split, settings, bool(window.frames_s))
        encoder = load_encoder(job.run, group.device) if window.frames_s else None
        reader = SplitReader(split, group.device, window, feature_track(encoder, store) if encoder else None)

        baselines = forecaster.baselines
        counts_other_gaze = str(settings.data.labelled_only).lower() != job.run.saved_settings()["data.labelled_only"]
        if (counts_other_gaze or not job.is_own_data) and split.mask("train").any() and split.mask("val").any():
            baselines = fit_baselines(split, forecaster.horizon, settings.evaluation.calibration_windows, group)
        return cls(Evaluator(reader, baselines, settings.evaluation, group), forecaster, tuple(outputs))

    @property
    def kinds(self) -> dict[str, InputKind]:
        return {name: self.forecaster.outputs[name].kind for name in self.names} if self.forecaster else {}

    @property
    def with_past_gaze(self) -> set[str]:
        return {"last-gaze", "hold", "velocity", *(name for name, kind in self.kinds.items() if sees_gaze(kind))}

    def predictor(self) -> Predictor:
        baselines = self.evaluator.baselines
        if self.forecaster is None:
            return baselines.predictor()
        if baselines is self.forecaster.baselines:
            return self.forecaster.predictor(self.names, with_baselines=True)
        return baselines.predictor() + self.forecaster.predictor(self.names)

    def score(
        self, windows: Windows, protocol: Protocol = PROTOCOLS["default"], others: Predictor | None = None
    ) -> Scores:
        predictor = self.predictor() + others if others else self.predictor()
        if protocol.scores_points:
            baselines, fps = self.evaluator.baselines, self.evaluator.reader.store.fps
            predictor += Predictor.of({"hold": baselines.hold, "velocity": partial(baselines.velocity, fps=fps)})
        return self.evaluator.score(predictor, windows, protocol)

    def table(self, scores: Scores, role: str) -> Result:
        result = self.evaluator.table(scores, role, self.with_past_gaze)
        result.notes += self.fallback_notes()
        add_verdict(result, scores)
        return result

    def fallback_notes(self) -> list[str]:
        return [note for name in self.names if self.forecaster and (note := self.forecaster.fallback_note(name))]

    def pictures(self, windows: Windows) -> list[Picture]:
        if self.forecaster is None:
            return []
        kinds = list(self.kinds.values())
        kind = next((kind for kind in ("video", "frame") if kind in kinds), kinds[0])
        return example_pictures(self.evaluator, self.forecaster, kind, windows)  # type: ignore[arg-type]
