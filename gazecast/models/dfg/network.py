"""What DFG networks have in common: a generated clip, two pathways and their fusion."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from gazecast.core.density import Bells, Sharpened
from gazecast.models.folding import fold_batch_norm
from gazecast.models.interface import GazeModel, GazeSpec, Output, View
from gazecast.models.layers import as_images
from gazecast.models.settings import FusionRule, InputKind, ModelSettings, sees_gaze


class Generated(NamedTuple):
    """Clips `[batch, 3, steps, size, size]` in -1 to 1; the mask has one channel, in 0-1."""

    video: Tensor
    foreground: Tensor
    mask: Tensor
    background: Tensor


class Pathways(NamedTuple):
    """Log maps `[batch, steps, 64, 64]`. Without frames there is no DFG-G."""

    dfg_g: Tensor | None
    dfg_p: Tensor


class Anticipation(NamedTuple):
    generated: Generated | None
    pathways: dict[InputKind, Pathways]
    bells: Mapping[InputKind, Bells] = MappingProxyType({})  # their rest is the fused map, or without one the prior


class DFGNetwork(GazeModel, ABC):
    """The variants of its outputs are the fusion rules."""

    is_static = True
    generated_size: int

    def __init__(self, spec: GazeSpec, settings: ModelSettings) -> None:
        super().__init__(spec)
        self.settings = settings

    @abstractmethod
    def anticipate(
        self, view: View, kinds: Sequence[InputKind], steps: Tensor, real: Tensor | None = None
    ) -> Anticipation:
        """Pathways at `steps`. Given a `real` clip, saliency reads that in place of the generated one."""

    @abstractmethod
    def fuse(self, pathways: Pathways, kind: InputKind, steps: Tensor, rule: FusionRule) -> Tensor: ...

    @abstractmethod
    def make_discriminator(self) -> nn.Module:
        """A module from clips to the log odds `[batch]` that they are real."""

    @abstractmethod
    def saliency_read_out(self) -> nn.Module:
        """The layer that takes DFG-G's last hidden features, which are 32x32."""

    @abstractmethod
    def first_saliency_filters(self) -> dict[str, Tensor]:
        """Colour kernels `[filters, 3, height, width]`, by the time that they look at."""

    def outputs(self, view: View, wanted: Mapping[str, Output], steps: Tensor) -> Iterator[tuple[str, Any]]:
        """`frame` takes a pass of its own, and the other input settings share one."""
        kinds = [kind for kind in self.kinds if any(output.kind == kind for output in wanted.values())]
        for together in ([kind for kind in kinds if kind == "frame"], [kind for kind in kinds if kind != "frame"]):
            if not together:
                continue
            _, pathways, bells = self.anticipate(view, together, steps)
            for name, (kind, variant) in wanted.items():
                if kind in together:
                    rule = cast(FusionRule, variant or self.settings.fusion)
                    fused = self.fuse(pathways[kind], kind, steps, rule) if kind in pathways else None
                    yield name, Sharpened(bells[kind], fused) if kind in bells else fused

    def parts(self) -> dict[str, Output]:
        """Each pathway alone, for the richest input setting without gaze."""
        without_gaze = [kind for kind in self.kinds if not sees_gaze(kind)]
        return {f"{rule}/{kind}": Output(kind, rule) for kind in without_gaze[-1:] for rule in ("dfg-g", "dfg-p")}

    def generated_clip(self, view: View, kind: InputKind) -> Tensor:
        generated = self.anticipate(view, [kind], view.log_prior.new_zeros(1, dtype=torch.long)).generated
        assert generated is not None
        return generated.video

    def illustration(self, view: View, kind: InputKind, steps: Tensor) -> dict[str, Tensor]:
        """The strip of the paper's Figure 5."""
        generated, pathways, _ = self.anticipate(view, [kind], steps)
        dfg_g, dfg_p = pathways.get(kind, (None, None))
        if dfg_g is None or dfg_p is None:
            return {}
        clips = {}
        if generated:
            clips = {"foreground": generated.foreground, "mask": 2 * generated.mask.expand_as(generated.video) - 1}
            clips |= {"background": generated.background, "generated": generated.video}
        return {name: as_images(clip)[0, steps] for name, clip in clips.items()} | {
            "DFG-G": dfg_g[0],
            "DFG-P": dfg_p[0],
        }

    def speed_up(self, device: torch.device, precision: str) -> None:
        fold_batch_norm(self)
