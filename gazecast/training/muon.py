"""Muon (Jordan et al., 2024): momentum whose update is orthogonalised, for hidden weight matrices."""

from collections.abc import Iterable

import torch
from torch import Tensor

from gazecast.core.distributed import ProcessGroup

_MOMENTUM = 0.95
_QUINTIC = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """Unlike torch's, it takes convolution kernels, and works in float32, which CPUs multiply quickly."""

    def __init__(
        self, parameters: Iterable[Tensor], learning_rate: Tensor, weight_decay: float, ranks: ProcessGroup
    ) -> None:
        super().__init__(parameters, {"lr": learning_rate, "weight_decay": weight_decay})
        self._ranks = ranks

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        parameters = sorted((each for each in group["params"] if each.grad is not None), key=Tensor.numel)
        directions = self._shared_out([self._with_momentum(parameter).flatten(1) for parameter in parameters])
        for parameter, direction in zip(parameters, directions, strict=True):
            size = 0.2 * max(direction.shape) ** 0.5  # as large as Adam's updates, so that one rate serves both
            update = torch.add(size * direction.view(parameter.shape), parameter, alpha=group["weight_decay"])
            parameter.addcmul_(update, group["lr"], value=-1)

    def _with_momentum(self, parameter: Tensor) -> Tensor:
        assert parameter.grad is not None
        if "momentum" not in self.state[parameter]:
            self.state[parameter]["momentum"] = torch.zeros_like(parameter)
        return parameter.grad.lerp(self.state[parameter]["momentum"].lerp_(parameter.grad, 1 - _MOMENTUM), _MOMENTUM)

    def _shared_out(self, matrices: list[Tensor]) -> list[Tensor]:
        """Orthogonalised, each by one rank for all."""
        directions = [
            _orthogonalised(matrix) if index % self._ranks.size == self._ranks.rank else torch.zeros_like(matrix)
            for index, matrix in enumerate(matrices)
        ]
        self._ranks.all_sum(directions)
        return directions


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Newton-Schulz steps that bring all singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T.contiguous()
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
