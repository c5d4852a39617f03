"""The recipe of a task that trains one model."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from gazecast.core.allocator import return_freed_memory
from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.results import Result
from gazecast.core.runs import WEIGHTS, Run
from gazecast.training.caching import Need, fill_caches, fill_caches_on_cluster
from gazecast.training.checkpoints import latest_checkpoint
from gazecast.training.history import learning_curves, read_history
from gazecast.training.launch import launch
from gazecast.training.loop import Trainer
from gazecast.training.monitor import Monitor
from gazecast.training.objective import Objective
from gazecast.training.recipe import Interrupted, Job, Recipe, S, main_model_of


@dataclass(frozen=True)
class ModelRecipe(Recipe[S]):
    trains_a_model = True

    @abstractmethod
    def network(self, job: Job[S]) -> nn.Module:
        """With new weights."""

    @abstractmethod
    def objective(self, job: Job[S], network: nn.Module, group: ProcessGroup) -> Objective: ...

    def reads(self, job: Job[S], roles: tuple[str, ...], device: torch.device) -> list[Need]:
        """The tracks that work on these roles reads. Those that are cached are computed first, in this order."""
        return []

    def prepare_scoring(self, job: Job[S], role: str) -> None:
        fill_caches_on_cluster(partial(self.reads, job, (role,)), job)

    def initial_weights(self, job: Job[S], network: nn.Module, earlier: Run) -> Mapping[str, Tensor]:
        """Under `--init`: those of the earlier run that the network takes."""
        return fitting_weights(network, earlier.load_tensors(WEIGHTS), earlier)

    def save(self, job: Job[S], objective: Objective, group: ProcessGroup) -> None:
        """The objective's network holds the weights that validated best."""
        if group.is_leader:
            job.run.save_tensors(WEIGHTS, objective.network.state_dict())

    def refit(self, job: Job[S], objective: Objective, group: ProcessGroup) -> Objective | None:
        """Once the weights that validated best are saved: any objective that also learns from the validation split."""
        return None

    def finish(self, job: Job[S], group: ProcessGroup) -> None:
        """On the workers, once the final weights are saved, unless training was interrupted."""

    def trained_network(self, job: Job[S], group: ProcessGroup) -> nn.Module:
        """As `save` saves it by default, and ready for scoring."""
        network = self.network(job)
        job.run.load_into(network)
        return network.to(group.device).eval().requires_grad_(False)

    def check(self, job: Job[S]) -> None:
        network = self.network(job)
        if job.settings.train.init:
            self.initial_weights(job, network, self.earlier_model(job.settings))

    def earlier_model(self, settings: S) -> Run:
        earlier = main_model_of(Run(str(settings.train.init)))
        if earlier.description.task != self.task:
            raise GazecastError(f"{settings.train.init} was trained for {earlier.description.task}, not for this task")
        return earlier

    def trainer(self, job: Job[S], group: ProcessGroup, monitor: Monitor) -> Trainer:
        """At the point where a started run stands."""
        fill_caches(self.reads(job, ("train", "val"), group.device), group)
        torch.manual_seed(job.settings.train.seed)
        network = self.network(job)
        objective = self.objective(job, network, group)
        return_freed_memory()
        if job.settings.train.init and not latest_checkpoint(job.run):
            network.load_state_dict(self.initial_weights(job, network, self.earlier_model(job.settings)), strict=False)
        return Trainer(objective, job.settings.train, group, monitor, job.run, job.store.is_slow_to_read)

    def train(self, job: Job[S], role: str | None) -> Result | None:
        fill_caches_on_cluster(partial(self.reads, job, ("train", "val", self.reported_role)), job)
        result, interrupted = launch(partial(self._train_on_rank, job, role), job)
        if interrupted:
            raise Interrupted(result)
        return result

    def _train_on_rank(
        self, job: Job[S], role: str | None, group: ProcessGroup, monitor: Monitor
    ) -> tuple[Result | None, bool]:
        trainer = self.trainer(job, group, monitor)
        progress = trainer.train()
        self.save(job, trainer.objective, group)
        if group.is_leader:
            job.run.describe(iterations=progress.iteration, seconds=progress.seconds, score=progress.best_score)
        group.barrier()
        if not progress.interrupted and (objective := self.refit(job, trainer.objective, group)):
            progress.interrupted = self._train_on(job, objective, progress.iteration, group, monitor)
        if not progress.interrupted:
            self.finish(job, group)

        result = None
        if role == "val" or (role and not progress.interrupted):  # the test split waits for the final model
            result = self.score(job, role, group)
            result.curves += learning_curves(read_history(job.run), progress.iteration, trainer.objective.score_name)
            result.facts.update(steps=progress.iteration, best_step=progress.best_iteration)
            result.notes.append(
                f"Trained {progress.iteration:,} steps in {progress.seconds / 60:.1f} min; "
                f"step {progress.best_iteration:,} was best."
            )
            if role == "val" and progress.best_iteration == progress.iteration and result.advice:
                result.advice += " It was still improving, so more training may help: --resume --minutes M."
            if trainer.is_out_of_patience:
                patience = job.settings.train.patience
                result.notes.append(f"It stopped early, after {patience} validations without a gain (train.patience).")
        return result, progress.interrupted or (role is None and monitor.wants_stop())

    def _train_on(
        self, job: Job[S], objective: Objective, iterations: int, group: ProcessGroup, monitor: Monitor
    ) -> bool:
        """For half as long again. It keeps no checkpoint, so a resume does it anew. Returns if it was interrupted."""
        train = job.settings.train
        length = {"steps": max(1, iterations // 2), "minutes": None, "validate_every": 0}
        settings = train.model_copy(update=length | {"seed": train.seed + 1, "init": None})
        interrupted = Trainer(objective, settings, group, monitor, None, job.store.is_slow_to_read).train().interrupted
        if not interrupted:
            self.save(job, objective, group)
        group.barrier()
        return interrupted


def fitting_weights(
    network: nn.Module, weights: Mapping[str, Tensor], earlier: Run, may_skip: bool = False
) -> dict[str, Tensor]:
    """The parts that both networks have. Unless `may_skip`, those must have the same shapes."""
    own = network.state_dict()
    shared = {key: tensor for key, tensor in weights.items() if key in own}
    fitting = {key: tensor for key, tensor in shared.items() if tensor.shape == own[key].shape}
    if not fitting or (len(fitting) < len(shared) and not may_skip):
        raise GazecastError(f"{earlier} has another network, so it cannot be fine-tuned into this one")
    return fitting
