"""Tokens of single frames, from a timm model."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from gazecast.core.errors import GazecastError
from gazecast.models.backbones.pretrained import digest_of_weights, load_backbone, pixel_statistics
from gazecast.models.backbones.tokens import TokenEncoder

_TUNING_GAIN = 0.02  # of the learning rate
_SIZES_KEPT = 2  # a frame's and a crop's


class TimmEncoder(TokenEncoder):
    _backbone: Any

    def __init__(self, name: str, backbone: Any = None) -> None:
        if backbone is None:
            backbone = load_backbone(name)
        self.name, self._backbone = name, backbone
        self._by_size: dict[tuple[int, int], nn.Module] = {}
        self.digest = digest_of_weights(self._backbone)
        last_stage = self._backbone.feature_info[-1]
        self.channels, self.patch = int(last_stage["num_chs"]), int(last_stage["reduction"])

    def features(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        frames = clips[:, 0].permute(0, 3, 1, 2)
        backbone: Any = self._sized(*frames.shape[2:]).to(frames.device)
        mean, std = (each.to(frames.device) for each in pixel_statistics(backbone))
        last, (cells,) = backbone.forward_intermediates((frames - mean) / std, indices=1, norm=True)
        return last[:, 0] if getattr(backbone, "num_prefix_tokens", 0) else cells.amax((2, 3)), cells

    def cut(self, blocks: int) -> tuple[TokenEncoder, nn.Module]:
        from timm.models import VisionTransformer

        if type(self._backbone) is not VisionTransformer:
            return super().cut(blocks)
        if blocks >= len(self._backbone.blocks):
            raise GazecastError(f"{self.name} has {len(self._backbone.blocks)} blocks; tune fewer than that")
        first: Any = copy.deepcopy(self._backbone)
        last = nn.Sequential(*first.blocks[-blocks:], first.norm)
        first.blocks, first.norm = first.blocks[:-blocks], nn.Identity()
        return TimmEncoder(self.name, first), Tuned(last)

    def _sized(self, height: int, width: int) -> nn.Module:
        """A transformer's position embeddings are resampled for each size, always from the original ones."""
        if not hasattr(self._backbone, "set_input_size"):
            return self._backbone  # type: ignore[no-any-return]
        if (height, width) not in self._by_size:
            if len(self._by_size) == _SIZES_KEPT:
                self._by_size.clear()
            self._by_size[height, width] = backbone = copy.deepcopy(self._backbone)
            backbone.set_input_size(img_size=(height, width))
        return self._by_size[height, width]


class Tuned(nn.Module):
    """Pretrained layers plus a learnt change. They learn slowly, and weight decay leads back to where they began."""

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers.requires_grad_(False)
        self.changes = nn.ParameterList(torch.zeros_like(weight) for weight in layers.parameters())

    def forward(self, tokens: Tensor) -> Tensor:
        pairs = zip(self.layers.named_parameters(), self.changes, strict=True)
        weights = {name: weight + _TUNING_GAIN * change for (name, weight), change in pairs}
        tuned = torch.func.functional_call(self.layers, weights, tokens.flatten(0, -3))
        return tuned.view_as(tokens)  # type: ignore[no-any-return]
