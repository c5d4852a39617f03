"""The paper's Table 5, as variants of the gaze task."""

from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.results import Result
from gazecast.core.runs import Run
from gazecast.core.settings import updated
from gazecast.data.splits import Split
from gazecast.data.store import Store
from gazecast.models.loading import load_forecaster
from gazecast.models.predictor import Predictor
from gazecast.models.settings import NETWORKS, InputKind
from gazecast.training.lifecycle import variant_of
from gazecast.training.recipe import Job, Variant
from gazecast.training.variants import VariantsRecipe
from tasks.ablation.analyses import add_analyses
from tasks.gaze.recipe import Gaze
from tasks.gaze.scoring import Lineup
from tasks.gaze.settings import GazeSettings

CHANGES: dict[str, dict[str, object]] = {
    "one-stream": {"model.two_streams": False},
    "saliency-on-real": {"model.saliency_on": "real"},
    "no-discriminator": {"model.discriminator": False},
}
_ROW_MEANINGS = {
    "one-stream": "The generator makes no background of its own.",
    "saliency-on-real": "Saliency is learnt from real future frames, not from generated ones.",
    "no-discriminator": "The generator learns without an adversary.",
}
_VARIED = [key for changes in CHANGES.values() for key in changes]
_DEFAULTS = {"train.patience": 0, "evaluation.windows": 512, "evaluation.calibration_windows": 192}


@dataclass(frozen=True)
class Ablation(VariantsRecipe[GazeSettings]):
    demo_minutes = 1

    def defaults(self, model: str | None) -> GazeSettings:
        return updated(Gaze().defaults(model), _DEFAULTS)

    def defaults_for(self, store: Store, settings: GazeSettings, named: Set[str]) -> dict[str, Any]:
        return Gaze().defaults_for(store, settings, {*named, *_VARIED})

    def inherited(self, earlier: Run) -> dict[str, Any]:
        inherited = Gaze().inherited(self.main_model(earlier) if earlier.description.task == self.task else earlier)
        return {key: value for key, value in inherited.items() if key != "model.generator"}

    def resolve(self, settings: GazeSettings, store: Store) -> GazeSettings:
        model = settings.model
        if model.network not in NETWORKS or model.inputs == "gaze":
            raise GazecastError("the ablation is of DFG's pathways that see video, and this model has none")
        inputs = model.inputs or ("frame" if model.network == "dfg" else "video")
        if not model.generates:
            raise GazecastError("the ablation is of DFG's generator, so model.generator cannot be off")
        return Gaze().resolve(updated(settings, {"model.inputs": inputs}), store)

    def unused(self, settings: GazeSettings, store: Store) -> dict[str, str]:
        return Gaze().unused(settings, store) | dict.fromkeys(_VARIED, "the ablation varies it")

    def usable(self, settings: GazeSettings, split: Split) -> Split:
        return Gaze().usable(settings, split)

    def aspects(self, settings: GazeSettings) -> set[str]:
        return Gaze().aspects(settings)

    def variants(self, job: Job[GazeSettings]) -> list[Variant]:
        """The full model sets the number of iterations for all."""
        full, changed = variant_of(job, "full", Gaze(), job.settings), Gaze(may_skip_weights=True)
        return [full] + [
            variant_of(job, name, changed, updated(job.settings, changes), matches=full.job.run)
            for name, changes in CHANGES.items()
        ]

    def main_model(self, run: Run) -> Run:
        return run.child("full")

    def score(self, job: Job[GazeSettings], role: str, group: ProcessGroup) -> Result:
        full = self.variants(job)[0].job
        kind: InputKind = "frame" if full.settings.model.inputs == "frame" else "video"
        lineup, others = Lineup.of_run(full, group), Predictor.of({})
        for name in CHANGES:
            names = {f"model/{kind}": name, f"dfg-g/{kind}": f"{name}/dfg-g"}
            others += load_forecaster(job.run.child(name), group.device).predictor(names).renamed(names)
        windows, iterations = lineup.evaluator.windows(role), full.run.description.iterations
        result = lineup.table(lineup.score(windows, others=others), role)
        result.notes.append(
            f"Each model trained {iterations:,} steps. The variants see {kind}; dfg-g and dfg-p are pathways."
        )
        full_bits = result.row(f"model/{kind}")["info_gain_bits"]
        effects = (f"{name} {result.row(name)['info_gain_bits'] - full_bits:+z.2f}" for name in CHANGES)
        result.summary.append(f"Beside the full model, the variants gain, in bits: {', '.join(effects)}.")
        result.advice = "repeat it with another --set train.seed, which shows how much of that is chance."
        result.row_meanings |= _ROW_MEANINGS
        result.facts["steps"] = iterations
        result.pictures += lineup.pictures(windows)
        add_analyses(result, lineup, windows, kind, full)
        return result
