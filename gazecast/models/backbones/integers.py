"""A frozen network's linear layers in 8-bit integers, which an x86 CPU multiplies about twice as fast."""

import torch
from torch import Tensor, nn

_LARGEST_WEIGHT = 63  # of 7 bits: without VNNI, oneDNN adds two products in 16 bits
_LARGEST_INPUT, _ZERO = 127, 128


def has_quick_integers(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def use_integers(network: nn.Module) -> None:
    """Change a network in place. It can no longer be trained, copied or saved."""
    for name, layer in list(network.named_modules()):
        if type(layer) is nn.Linear:
            network.set_submodule(name, IntegerLinear(layer))


class IntegerLinear(nn.Module):
    """Each token has a scale of its own, so its result does not depend on the rest of its batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach()
        self._scales = weight.abs().amax(1).clamp_min(1e-12) / _LARGEST_WEIGHT
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().to(torch.int8), None)
        self._bias = torch.zeros(len(weight)) if linear.bias is None else linear.bias.detach()

    def forward(self, tokens: Tensor) -> Tensor:
        rows = tokens.reshape(-1, tokens.shape[-1])
        scale = rows.amax(1, keepdim=True).maximum(-rows.amin(1, keepdim=True)).clamp_min(1e-12) / _LARGEST_INPUT
        levels = (rows / scale).add_(_ZERO + 0.5).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, _ZERO, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, products, scale, out=products).view(*tokens.shape[:-1], -1)
