"""The losses of DFG."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.models import maps


def gaze_loss(log_maps: Tensor, crowd: Tensor, sigma_cells: tuple[float, float]) -> Tensor:
    """Cross-entropy against a bell around each valid place in `crowd`, `[batch, steps, observers, 2]`.

    It differs from the KL divergence by a constant.
    """
    with torch.autocast(log_maps.device.type, enabled=False):
        valid, places = maps.is_valid(crowd), crowd.nan_to_num()
        across, down = (maps.bell(places[..., axis], sigma_cells[axis] / maps.SIZE) for axis in (0, 1))
        log_likelihoods = ((down @ maps.normalised(log_maps)) * across).sum(-1)
        return -(log_likelihoods * valid).sum() / valid.sum().clamp_min(1)


def pixel_loss(generated: Tensor, real: Tensor, counted: Tensor) -> Tensor:
    """Mean absolute error over the frames that are `counted`, `[batch, steps]`."""
    return ((generated - real).abs().mean((1, 3, 4)) * counted).sum() / counted.sum().clamp_min(1)


def adversarial_losses(discriminator: nn.Module, generated: Tensor, real: Tensor, present: Tensor) -> dict[str, Tensor]:
    """Both players' losses, built so that one backward pass gives each only its own gradient."""
    padding = ~present[:, None, :, None, None]
    generated, real = (torch.lerp(clip, clip[:, :, :1], padding.to(clip.dtype)) for clip in (generated, real))
    frozen = {name: parameter.detach() for name, parameter in discriminator.named_parameters()}
    telling = functional.softplus(-discriminator(real)) + functional.softplus(discriminator(generated.detach()))
    fooling = functional.softplus(-torch.func.functional_call(discriminator, frozen, generated))
    return {"discriminator": telling.mean(), "adversarial": fooling.mean()}
