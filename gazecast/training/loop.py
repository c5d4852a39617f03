"""The one training loop, for any task, in one process or on each rank of a team."""

import copy
import math
import tempfile
import time
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from gazecast.config import TrainConfig
from gazecast.errors import GazecastError
from gazecast.runs import Run
from gazecast.team import Team, own_batches
from gazecast.training.checkpoints import Progress, load_checkpoint, save_checkpoint
from gazecast.training.logs import HistoryFiles
from gazecast.training.monitor import Monitor, Status
from gazecast.training.step import Stepper
from gazecast.training.task import Task

_STEPS_BETWEEN_READS = 10  # reading losses makes the host wait for the device
_FIRST_VALIDATION = 20


class Diverged(GazecastError):
    """A loss is no longer finite."""


class Trainer:
    """Goes on from the run's latest checkpoint, if it has one. Each batch follows from the seed and the step alone."""

    def __init__(self, task: Task, config: TrainConfig, run: Run, team: Team, monitor: Monitor) -> None:
        self.task, self.config, self.run, self.team, self.monitor = task.to(team.device), config, run, team, monitor
        self.stepper = Stepper(task, config, team)
        self.averaged = copy.deepcopy(task.network).eval().requires_grad_(False)
        self.best: dict[str, Tensor] = {}
        self.progress = Progress()
        if checkpoint := load_checkpoint(run):
            self.progress, parts = checkpoint
            task.load_state_dict(parts["task"])
            self.averaged.load_state_dict(parts["averaged"])
            self.stepper.load_state(parts.get("optimiser", {}))
            self.best = parts.get("best", {})
        self._averaged_pair = _floating(self.averaged), _floating(task.network)
        self._history_files = HistoryFiles(run.folder)
        self._unread: list[dict[str, Tensor]] = []

    def train(self) -> Progress:
        """Train to the end, and leave the weights that validated best in the task's network."""
        progress, config = self.progress, self.config
        self._started = time.monotonic() - progress.seconds
        rate_factor = self.task.enter_stage(progress.stage)
        if config.init and progress.best_score is None:
            self._validate()
        part = slice(self.team.rank, None, self.team.size)
        if self.task.data_is_remote:
            (part,) = own_batches(config.batch_size, config.batch_size)
        for share in self._shares_done():
            if (stage := max(progress.stage, self.task.stage_at(share))) != progress.stage:
                progress.stage, progress.best_score, progress.stale_validations = stage, None, 0
                rate_factor = self.task.enter_stage(stage)
                self.stepper.restart()
            batch = self.task.sample(np.random.default_rng([config.seed, progress.step]), config.batch_size, part)
            progress.step += 1
            warmth = min(1, progress.step / max(1, config.warmup_steps))
            self._unread.append(self.stepper(batch, config.learning_rate * rate_factor * warmth))
            self._average()
            if progress.step % _STEPS_BETWEEN_READS == 0:
                self._read_losses()
            if self._validation_is_due():
                self._validate()
                if progress.step % config.validate_every == 0:  # earlier steps are quicker to redo than to save
                    self._checkpoint()

        self._read_losses()
        if not progress.history or "validation" not in progress.history[-1]:
            self._checkpoint()  # before this last, unscheduled validation, which a resumed run must not remember
            self._validate()
        if self.team.leads:
            self._history_files.write(progress.history)
        self.task.network.load_state_dict(self.best)
        return progress

    def _shares_done(self) -> Iterator[float]:
        """Before each step, how far training has come, until it is over."""
        progress, config = self.progress, self.config
        while True:
            progress.seconds = time.monotonic() - self._started
            share, interrupted = self.team.agree(self._share_done(), self.monitor.wants_stop())
            progress.interrupted = bool(interrupted)
            in_last_stage = progress.stage == self.task.stage_count - 1
            if (
                interrupted
                or (share >= 1 and progress.step)
                or (in_last_stage and 0 < config.patience <= progress.stale_validations)
            ):
                return
            yield share

    def _share_done(self) -> float:
        return max(
            self.progress.step / self.config.steps, self.progress.seconds / 60 / (self.config.minutes or math.inf)
        )

    @torch.no_grad()
    def _average(self) -> None:
        """Early on, the average spans about the last fifth of the steps."""
        decay = min(self.config.weight_averaging, self.progress.step / (self.progress.step + 5))
        get_ema_multi_avg_fn(decay)(*self._averaged_pair, None)

    def _validation_is_due(self) -> bool:
        """Every `validate_every` steps, and before the first of those at steps that double."""
        step, every = self.progress.step, self.config.validate_every
        doublings, remainder = divmod(step, _FIRST_VALIDATION)
        early = step < 0.8 * every and not remainder and doublings.bit_count() == 1
        return step > 0 and every > 0 and (early or step % every == 0)

    def _read_losses(self) -> None:
        if not self._unread:
            return
        progress = self.progress
        values = torch.stack([loss for losses in self._unread for loss in losses.values()])
        self.team.average([values])
        numbers = iter(values.tolist())
        earlier_s, seconds = (
            progress.history[-1]["seconds"] if progress.history else 0,
            time.monotonic() - self._started,
        )
        for step, names in enumerate(self._unread, progress.step - len(self._unread) + 1):
            losses = {name: next(numbers) for name in names}
            if broken := [name for name, loss in losses.items() if not math.isfinite(loss)]:
                raise Diverged(
                    f"training diverged at step {step}: the {broken[0]} loss is {losses[broken[0]]}; "
                    f"try a train.learning_rate below {self.config.learning_rate:g}"
                )
            progress.history.append({"step": step, "seconds": round(seconds, 3), "loss": losses})
        clips_per_s = len(self._unread) * self.config.batch_size / max(seconds - earlier_s, 1e-9)
        best = "" if progress.best_score is None else f", best {self.task.score_name} {progress.best_score:.2f}"
        self.monitor.update(Status(progress.step, min(1, self._share_done()), seconds, clips_per_s, losses, best))
        self._unread.clear()

    def _settle(self) -> None:
        """Read pending losses, and give every rank the same batch-norm statistics."""
        self._read_losses()
        norms = [
            module for module in (*self.task.modules(), *self.averaged.modules()) if hasattr(module, "running_var")
        ]
        self.team.average([buffer for norm in norms for buffer in norm.buffers() if buffer.is_floating_point()])

    def _validate(self) -> None:
        self._settle()
        progress = self.progress
        with torch.no_grad():
            scores = self.task.validate(self.averaged)
        (score,) = self.team.agree(scores["score"])
        if not math.isfinite(score):
            raise Diverged(f"training diverged at step {progress.step}: the validation score is {score}")
        if progress.history:
            progress.history[-1]["validation"] = scores
        progress.stale_validations += 1
        if progress.best_score is None or score > progress.best_score:
            progress.best_step, progress.best_score, progress.stale_validations = progress.step, score, 0
            self.best = {key: tensor.clone() for key, tensor in self.averaged.state_dict().items()}

    def _checkpoint(self) -> None:
        self._settle()
        if self.team.leads:
            weights = {"task": self.task.state_dict(), "averaged": self.averaged.state_dict(), "best": self.best}
            save_checkpoint(self.run, self.progress, {**weights, "optimiser": self.stepper.state()})
            self._history_files.write(self.progress.history)


def fit_quietly(task: Task, config: TrainConfig, device: torch.device) -> None:
    """Train a small helper network, showing and keeping nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        Trainer(task, config, Run(scratch), Team(device), Monitor()).train()


def _floating(module: nn.Module) -> list[Tensor]:
    return [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
