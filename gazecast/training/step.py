"""One iteration of the optimiser, as quick as the device allows."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gazecast.core.batch import Loss
from gazecast.core.cuda_graphs import Graphed
from gazecast.core.devices import autocast
from gazecast.core.distributed import ProcessGroup
from gazecast.core.sections import TrainSettings
from gazecast.training.muon import Muon
from gazecast.training.objective import Objective


class Optimiser:
    """Called with a batch, it updates the objective's weights and returns the losses."""

    def __init__(self, objective: Objective, settings: TrainSettings, group: ProcessGroup) -> None:
        self._settings, self._group, self._is_static = settings, group, objective.is_static
        on_gpu = group.device.type == "cuda"
        parameters = [parameter for parameter in objective.parameters() if parameter.requires_grad]
        hidden = _hidden_matrices(objective.network) if settings.optimiser == "muon" else []
        rest = [parameter for parameter in parameters if not any(parameter is matrix for matrix in hidden)]
        by_decay: list[dict[str, Any]] = [
            {"params": [parameter for parameter in rest if parameter.ndim > 1]},
            {"params": [parameter for parameter in rest if parameter.ndim <= 1], "weight_decay": 0},
        ]
        self._rate = torch.tensor(settings.learning_rate, device=group.device)
        adam = torch.optim.AdamW(
            by_decay,
            self._rate,
            (settings.beta1, 0.999),
            weight_decay=settings.weight_decay,
            fused=True,
            capturable=on_gpu,
        )
        self._optimisers = [adam, Muon(hidden, self._rate, settings.weight_decay, group)] if hidden else [adam]
        self._owners = {
            name: (parameter, self._optimisers[-1] if any(parameter is matrix for matrix in hidden) else adam)
            for name, parameter in objective.named_parameters()
        }
        self._losses: Callable[[Any], dict[str, Loss]] = objective
        if group.size > 1:
            may_skip = objective.stage_count > 1 or not objective.is_static
            self._losses = DistributedDataParallel(
                objective, broadcast_buffers=False, find_unused_parameters=may_skip, gradient_as_bucket_view=True
            )
        if settings.compile:
            self._losses = torch.compile(self._losses, dynamic=False)
        self.restart()

    def restart(self) -> None:
        """Call when the objective's losses change."""
        on_one_gpu = self._group.device.type == "cuda" and self._group.size == 1
        is_graphed = on_one_gpu and self._settings.cuda_graphs and self._is_static
        self._update = Graphed(self._eager_update) if is_graphed else self._eager_update

    def __call__(self, batch: Any, learning_rate: float) -> dict[str, Tensor]:
        self._rate.fill_(learning_rate)
        names, values = self._update(batch)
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

    def _eager_update(self, batch: Any) -> tuple[tuple[str, ...], Tensor]:
        for optimiser in self._optimisers:
            optimiser.zero_grad()
        with autocast(self._group.device, self._settings.precision):
            losses = self._losses(batch)
        values = torch.stack([loss.mean.float() for loss in losses.values()])
        if self._group.size > 1:  # DDP takes the plain mean over ranks, whose numbers of terms differ
            terms = torch.stack([loss.terms.float() for loss in losses.values()])
            mean_terms = terms.clone()
            self._group.all_mean([mean_terms])
            values = values * terms / mean_terms.clamp_min(1e-6)
        values.sum().backward()
        for optimiser in self._optimisers:
            optimiser.step()
        return tuple(losses), values.detach()


def _hidden_matrices(network: nn.Module) -> list[Tensor]:
    """The weights of linear and convolutional layers, except read-outs and depthwise kernels."""
    layers = (layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d | nn.Conv3d))
    weights = {layer.weight: None for layer in layers if not getattr(layer, "is_read_out", False)}
    return [weight for weight in weights if min(weight.shape[:2]) > 2 and weight.requires_grad]
