"""Folding batch norm into the convolution before it, for inference."""

from itertools import pairwise

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from gazecast.models.layers import channels_last


def fold_batch_norm(network: nn.Module) -> None:
    """Change a network in evaluation mode in place. It can no longer be trained or saved."""
    for layers in [module for module in network.modules() if isinstance(module, nn.Sequential)]:
        for index, (convolution, norm) in enumerate(pairwise(list(layers))):
            if isinstance(norm, nn.BatchNorm2d) and isinstance(convolution, nn.Conv2d | nn.ConvTranspose3d):
                transposed = isinstance(convolution, nn.ConvTranspose3d)
                layers[index], layers[index + 1] = fuse_conv_bn_eval(convolution, norm, transposed), nn.Identity()  # type: ignore[type-var]
    channels_last(network)
