"""Tokens of single frames, from a timm model."""

import copy
from functools import cached_property, lru_cache
from threading import Lock
from typing import Any

import torch
from torch import Tensor, nn

from gazecast.core.errors import GazecastError
from gazecast.models.backbones.integers import has_quick_integers, use_integers
from gazecast.models.backbones.pretrained import digest_of_weights, load_backbone, pixel_statistics
from gazecast.models.backbones.tokens import TokenEncoder

_TUNING_GAIN = 0.02  # of the learning rate
_SIZES_KEPT = 4  # of frames and crops
_LEAST_LIKENESS = 0.97  # of features in integers to exact ones, as a cosine


class TimmEncoder(TokenEncoder):
    _backbone: Any

    def __init__(self, name: str, backbone: Any = None) -> None:
        if backbone is None:
            backbone = load_backbone(name)
        self.name, self._backbone = name, backbone
        self._sized, self._sizing = lru_cache(_SIZES_KEPT)(self._for_size), Lock()
        self.digest = digest_of_weights(self._backbone)
        last_stage = self._backbone.feature_info[-1]
        self.channels, self.patch = int(last_stage["num_chs"]), int(last_stage["reduction"])

    def features(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        return self._features(clips, in_integers=False)

    def rounded_features(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        if has_quick_integers(clips.device) and self._bears_integers:
            return self._features(clips, in_integers=True)
        return super().rounded_features(clips)

    @cached_property
    def _bears_integers(self) -> bool:
        """Some transformers have values too uneven for 8 bits, which a smooth pattern shows."""
        if not self._is_plain_transformer:
            return False
        colours = 255 * torch.rand(1, 3, 6, 6, generator=torch.Generator().manual_seed(0))
        pattern = nn.functional.interpolate(colours, 6 * self.patch, mode="bilinear").permute(0, 2, 3, 1)[None]
        exact, rounded = (self._features(pattern, in_integers)[1] for in_integers in (False, True))
        return bool(torch.cosine_similarity(exact, rounded).mean() > _LEAST_LIKENESS)

    @property
    def _is_plain_transformer(self) -> bool:
        from timm.models import VisionTransformer

        return type(self._backbone) is VisionTransformer

    def _features(self, clips: Tensor, in_integers: bool) -> tuple[Tensor, Tensor]:
        frames = clips[:, 0].permute(0, 3, 1, 2)
        with self._sizing:
            backbone = self._sized(*frames.shape[2:], frames.device, in_integers)
        mean, std = (each.to(frames.device) for each in pixel_statistics(backbone))
        last, (cells,) = backbone.forward_intermediates((frames - mean) / std, indices=1, norm=True)
        return last[:, 0] if getattr(backbone, "num_prefix_tokens", 0) else cells.amax((2, 3)), cells

    def cut(self, blocks: int) -> tuple[TokenEncoder, nn.Module]:
        if not self._is_plain_transformer:
            return super().cut(blocks)
        if blocks >= len(self._backbone.blocks):
            raise GazecastError(f"{self.name} has {len(self._backbone.blocks)} blocks; tune fewer than that")
        first: Any = copy.deepcopy(self._backbone)
        last = nn.Sequential(*first.blocks[-blocks:], first.norm)
        first.blocks, first.norm = first.blocks[:-blocks], nn.Identity()
        return TimmEncoder(self.name, first), Tuned(last)

    def _for_size(self, height: int, width: int, device: torch.device, in_integers: bool) -> Any:
        """A transformer's position embeddings are resampled for each size, always from the original ones."""
        backbone = copy.deepcopy(self._backbone)
        if hasattr(backbone, "set_input_size"):
            backbone.set_input_size(img_size=(height, width))
        if in_integers:
            use_integers(backbone)
        return backbone.to(device)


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
