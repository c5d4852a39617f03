"""One optimisation step, as quick as the device allows."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gazecast.config import TrainConfig
from gazecast.graphs import Graphed, autocast
from gazecast.models.network import ReadOut
from gazecast.team import Team
from gazecast.training.muon import Muon
from gazecast.training.task import Task


class Stepper:
    def __init__(self, task: Task, config: TrainConfig, team: Team) -> None:
        self._config, self._team = config, team
        on_gpu = team.device.type == "cuda"
        parameters = [parameter for parameter in task.parameters() if parameter.requires_grad]
        hidden = _hidden_matrices(task.network) if config.optimiser == "muon" else []
        rest = [parameter for parameter in parameters if not any(parameter is matrix for matrix in hidden)]
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in rest if parameter.ndim > 1]},
            {"params": [parameter for parameter in rest if parameter.ndim <= 1], "weight_decay": 0},
        ]
        self._rate = torch.tensor(config.learning_rate, device=team.device)
        adam = torch.optim.AdamW(
            groups, self._rate, (config.beta1, 0.999), weight_decay=config.weight_decay, fused=True, capturable=on_gpu
        )
        self._optimisers = [adam, Muon(hidden, self._rate, config.weight_decay, team)] if hidden else [adam]
        self._owners = {
            name: (parameter, self._optimisers[-1] if any(parameter is matrix for matrix in hidden) else adam)
            for name, parameter in task.named_parameters()
        }
        self._losses: Callable[[Any], dict[str, Tensor]] = task
        if team.size > 1:
            self._losses = DistributedDataParallel(
                task, broadcast_buffers=False, find_unused_parameters=task.stage_count > 1, gradient_as_bucket_view=True
            )
        if config.compile:
            self._losses = torch.compile(self._losses, dynamic=False)
        self.restart()

    def restart(self) -> None:
        """Call when the task's losses change."""
        graphable = self._config.cuda_graphs and self._team.device.type == "cuda" and self._team.size == 1
        self._step = Graphed(self._eager_step) if graphable else self._eager_step

    def __call__(self, batch: Any, learning_rate: float) -> dict[str, Tensor]:
        self._rate.fill_(learning_rate)
        names, values = self._step(batch)
        return dict(zip(names, values.clone(), strict=True))

    def state(self) -> dict[str, Tensor]:
        return {
            f"{name}:{key}": value
            for name, (parameter, optimiser) in self._owners.items()
            for key, value in optimiser.state.get(parameter, {}).items()
        }

    def load_state(self, flat: dict[str, Tensor]) -> None:
        for label, value in flat.items():
            name, key = label.split(":")
            parameter, optimiser = self._owners[name]
            # The fused optimiser needs its moments laid out like their parameter.
            laid_out = value.to(parameter.device) if key == "step" else torch.empty_like(parameter).copy_(value)
            optimiser.state[parameter][key] = laid_out

    def _eager_step(self, batch: Any) -> tuple[tuple[str, ...], Tensor]:
        for optimiser in self._optimisers:
            optimiser.zero_grad()
        with autocast(self._team.device, self._config.precision):
            losses = self._losses(batch)
        values = torch.stack([loss.float() for loss in losses.values()])
        values.sum().backward()
        for optimiser in self._optimisers:
            optimiser.step()
        return tuple(losses), values.detach()


def _hidden_matrices(network: nn.Module) -> list[Tensor]:
    """The weights of linear and convolutional layers, except read-outs and depthwise kernels."""
    layers = (layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d))
    return [layer.weight for layer in layers if min(layer.weight.shape[:2]) > 2 and not isinstance(layer, ReadOut)]
