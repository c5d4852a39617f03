"""The one training loop, for any objective, in one process or on each rank of a group."""

import copy
import math
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from gazecast.core.distributed import ProcessGroup
from gazecast.core.errors import GazecastError
from gazecast.core.runs import Run
from gazecast.core.sections import TrainSettings
from gazecast.training.checkpoints import CHECKPOINTS, Progress, load_checkpoint, save_checkpoint
from gazecast.training.dropout import WholeBatchDropout
from gazecast.training.history import HistoryFiles
from gazecast.training.loading import batches_from, part_of
from gazecast.training.monitor import Monitor, Status
from gazecast.training.objective import Objective
from gazecast.training.step import Optimiser

_ITERATIONS_BETWEEN_READS = 10  # reading losses makes the host wait for the device
_FIRST_VALIDATION = 20
_RECORDS_WITHOUT_A_RUN = 1000


class Diverged(GazecastError):
    """A loss is no longer finite."""


class Trainer:
    """Goes on from the run's latest checkpoint, if it has one. Without a run, it keeps nothing."""

    def __init__(
        self,
        objective: Objective,
        settings: TrainSettings,
        group: ProcessGroup,
        monitor: Monitor | None = None,
        run: Run | None = None,
        gathers_ahead: bool = False,
    ) -> None:
        self.objective, self.settings, self.group, self.run = objective.to(group.device), settings, group, run
        self.monitor, self._gathers_ahead = monitor or Monitor(), gathers_ahead
        self.optimiser = Optimiser(objective, settings, group)
        self.averaged = copy.deepcopy(objective.network).eval().requires_grad_(False)
        self.best: dict[str, Tensor] = {}
        self.progress = Progress()
        if run:
            self._restore(run)
            self._history_files = HistoryFiles(run, self.progress.iteration)
        self._averaged_pair = _floating(self.averaged), _floating(objective.network)
        has_dropout = any(isinstance(layer, nn.Dropout | nn.Dropout2d) for layer in objective.modules())
        self._may_be_random = has_dropout or not objective.is_static
        self._unread: list[dict[str, Tensor]] = []

    def train(self, pause_at: float = 1) -> Progress:
        """Train to the end or to a share of it, and leave the weights that validated best in the network."""
        progress, settings = self.progress, self.settings
        self._started = time.monotonic() - progress.seconds
        self._rate_factor = self.objective.enter_stage(progress.stage)
        if self._starts_from_weights_worth_keeping():
            self._validate()
            progress.stale_validations = 0
        self.monitor.begin(self.objective.score_name)
        batches = batches_from(self.objective, settings, self.group, progress.iteration, self._gathers_ahead)
        with closing(batches):
            for share, batch in zip(self._shares_done(pause_at), batches, strict=False):
                self._iterate(share, batch)
        self._wrap_up()
        self.objective.network.load_state_dict(self.best)
        return progress

    @property
    def is_out_of_patience(self) -> bool:
        in_last_stage = self.progress.stage == self.objective.stage_count - 1
        return in_last_stage and 0 < self.settings.patience <= self.progress.stale_validations

    def _iterate(self, share: float, batch: Any) -> None:
        progress, settings = self.progress, self.settings
        if (stage := max(progress.stage, self.objective.stage_at(share))) != progress.stage:
            progress.stage, progress.best_score, progress.stale_validations = stage, None, 0
            self._rate_factor = self.objective.enter_stage(stage)
            self.optimiser.restart()
        progress.iteration += 1
        warmth = min(1, progress.iteration / max(1, settings.warmup_steps))
        with self._seeded_dropout():
            self._unread.append(self.optimiser(batch, settings.learning_rate * self._rate_factor * warmth))
        self._average()
        if progress.iteration % _ITERATIONS_BETWEEN_READS == 0:
            self._read_losses()
        if self._validation_is_due():
            self._validate()
            if progress.iteration % settings.validate_every == 0:  # earlier ones are quicker to redo than to save
                self._checkpoint()

    def _restore(self, run: Run) -> None:
        if checkpoint := load_checkpoint(run):
            self.progress, parts = checkpoint
            try:
                self.objective.load_state_dict(parts["task"])
            except RuntimeError as error:
                raise GazecastError(
                    f"the model has changed since {run} began, and its checkpoint does not fit"
                ) from error
            self.averaged.load_state_dict(parts["averaged"])
            self.optimiser.load_state(parts.get("optimiser", {}))
            self.best = parts.get("best", {})
            if self.progress.iteration == run.description.patience_from:
                self.progress.stale_validations = 0
        if self.group.broadcast(self.progress.iteration) != [self.progress.iteration]:
            raise GazecastError(f"the workers see different checkpoints in {run}; it must be on a shared disk")

    def _starts_from_weights_worth_keeping(self) -> bool:
        """Those of an earlier run, or those that a run of format 1 ended with and did not remember validating."""
        progress = self.progress
        if not progress.history:
            return self.settings.init is not None
        return "validation" not in progress.history[-1] and not progress.interrupted

    def _wrap_up(self) -> None:
        """An interrupted run forgets its last validation, so that it can go on as if nothing had happened."""
        self._read_losses()
        history = self.progress.history
        is_validated = bool(history) and "validation" in history[-1]
        if self.progress.interrupted:
            self._checkpoint(is_final=True)
        if not is_validated:
            self._validate()
        if not self.progress.interrupted:
            self._checkpoint(is_final=True)

    def _seeded_dropout(self) -> AbstractContextManager:
        """Random layers too depend on the iteration alone."""
        if not self._may_be_random:
            return nullcontext()
        iteration = self.progress.iteration
        torch.manual_seed(int(np.random.SeedSequence([self.settings.seed, iteration, 0]).generate_state(1)[0]))
        if self.group.size == 1:
            return nullcontext()
        return WholeBatchDropout(self.settings.batch_size, part_of(self.group, iteration - 1))

    def _shares_done(self, pause_at: float) -> Iterator[float]:
        """Before each iteration, how far training has come, until it is over."""
        progress = self.progress
        while True:
            progress.seconds = time.monotonic() - self._started
            share, wants_stop = self.group.broadcast(self._share_done(), self.monitor.wants_stop())
            is_over = progress.iteration > 0 and (share >= pause_at or self.is_out_of_patience)
            progress.interrupted = bool(wants_stop) and not is_over
            if is_over or wants_stop:
                return
            yield share

    def _share_done(self) -> float:
        of_steps = self.progress.iteration / self.settings.steps
        of_minutes = self.progress.seconds / 60 / (self.settings.minutes or math.inf)
        return max(of_steps, of_minutes)

    @torch.no_grad()
    def _average(self) -> None:
        """Early on, the average spans about the last fifth of the iterations."""
        iteration = self.progress.iteration
        decay = min(self.settings.weight_averaging, iteration / (iteration + 5))
        get_ema_multi_avg_fn(decay)(*self._averaged_pair, None)

    def _validation_is_due(self) -> bool:
        """At each multiple of `validate_every`, and before the first of those at 20, 40, 80 and so on."""
        iteration, every = self.progress.iteration, self.settings.validate_every
        if every == 0:
            return False
        if iteration % every == 0:
            return True
        multiple, remainder = divmod(iteration, _FIRST_VALIDATION)
        is_doubling = remainder == 0 and multiple.bit_count() == 1
        return is_doubling and iteration < 0.8 * every

    def _read_losses(self) -> None:
        if not self._unread:
            return
        progress = self.progress
        values = torch.stack([loss for losses in self._unread for loss in losses.values()])
        self.group.all_mean([values])
        numbers = iter(values.tolist())
        earlier_s = progress.history[-1]["seconds"] if progress.history else 0
        seconds = time.monotonic() - self._started
        for iteration, names in enumerate(self._unread, progress.iteration - len(self._unread) + 1):
            losses = {name: next(numbers) for name in names}
            if broken := [name for name, loss in losses.items() if not math.isfinite(loss)]:
                raise Diverged(
                    f"training diverged at step {iteration}: the {broken[0]} loss is {losses[broken[0]]}; "
                    f"try a train.learning_rate below {self.settings.learning_rate:g}"
                )
            progress.history.append({"step": iteration, "seconds": round(seconds, 3), "loss": losses})
        clips_per_s = len(self._unread) * self.settings.batch_size / max(seconds - earlier_s, 1e-9)
        share = min(1, self._share_done())
        self.monitor.update(Status(progress.iteration, share, seconds, clips_per_s, losses, progress.best_score))
        self._unread.clear()
        if not self.run:
            del progress.history[:-_RECORDS_WITHOUT_A_RUN]

    def _settle(self) -> None:
        """Read pending losses, and give every rank the same batch-norm statistics."""
        self._read_losses()
        modules = (*self.objective.modules(), *self.averaged.modules())
        norms = [module for module in modules if hasattr(module, "running_var")]
        self.group.all_mean([buffer for norm in norms for buffer in norm.buffers() if buffer.is_floating_point()])

    def _validate(self) -> None:
        self._settle()
        progress = self.progress
        with torch.no_grad():
            scores = self.objective.validate(self.averaged)
        (score,) = self.group.broadcast(scores["score"])
        if not math.isfinite(score):
            raise Diverged(f"training diverged at step {progress.iteration}: the validation score is {score}")
        if progress.history:
            progress.history[-1]["validation"] = scores
        self.monitor.validated(scores)
        progress.stale_validations += 1
        if progress.best_score is None or score > progress.best_score:
            progress.best_iteration, progress.best_score, progress.stale_validations = progress.iteration, score, 0
            self.best = {key: tensor.clone() for key, tensor in self.averaged.state_dict().items()}

    def _checkpoint(self, is_final: bool = False) -> None:
        self._settle()
        if not self.run:
            return
        history = self.progress.history
        if self.group.is_leader:
            weights = {"task": self.objective.state_dict(), "averaged": self.averaged.state_dict(), "best": self.best}
            self._history_files.add(history)
            save_checkpoint(self.run, self.progress, {**weights, "optimiser": self.optimiser.state()})
            self._history_files.publish(history, is_final)
        del history[:-1]
        self.monitor.saved(self.run.folder.child(CHECKPOINTS), self.progress.best_score)


def _floating(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
