"""What DFG networks have in common: a generated clip, two pathways and their fusion."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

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

    def forward(self, view: View, kind: InputKind, steps: Tensor) -> Tensor:
        return self.fuse(self.anticipate(view, [kind], steps).pathways[kind], kind, steps, self.settings.fusion)

    def outputs(self, view: View, wanted: Mapping[str, Output], steps: Tensor) -> Iterator[tuple[str, Tensor]]:
        """`frame` takes a pass of its own, and the other input settings share one."""
        kinds = [kind for kind in self.kinds if any(output.kind == kind for output in wanted.values())]
        for together in ([kind for kind in kinds if kind == "frame"], [kind for kind in kinds if kind != "frame"]):
            pathways = self.anticipate(view, together, steps).pathways if together else {}
            for name, (kind, rule) in wanted.items():
                if kind in pathways:
                    yield name, self.fuse(pathways[kind], kind, steps, cast(FusionRule, rule or self.settings.fusion))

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
        generated, pathways = self.anticipate(view, [kind], steps)
        dfg_g, dfg_p = pathways[kind]
        if generated is None or dfg_g is None:
            return {}
        clips = {"foreground": generated.foreground, "mask": 2 * generated.mask.expand_as(generated.video) - 1}
        clips |= {"background": generated.background, "generated": generated.video}
        return {name: as_images(clip)[0, steps] for name, clip in clips.items()} | {
            "DFG-G": dfg_g[0],
            "DFG-P": dfg_p[0],
        }

    def speed_up(self, device: torch.device, precision: str) -> None:
        fold_batch_norm(self)
