"""Frozen features from a pretrained timm model, reduced to their principal components."""

import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core.errors import GazecastError
from gazecast.core.storage import key_of

INPUT_SIZE = 224
GRID = 16
BATCH_FRAMES = 8


def create_backbone(name: str, weights: bool = True, **arguments: Any) -> nn.Module:
    """For square frames of `INPUT_SIZE`."""
    backbone: Any = load_backbone(name, weights, **arguments)
    if hasattr(backbone, "set_input_size"):  # transformers
        backbone.set_input_size(img_size=(INPUT_SIZE, INPUT_SIZE))
    return backbone  # type: ignore[no-any-return]


def load_backbone(name: str, weights: bool = True, **arguments: Any) -> nn.Module:
    """`name` is a timm model, or a folder with timm's `config.json` and `model.safetensors`."""
    import timm

    source = f"local-dir:{name}" if weights and Path(name).is_dir() else name
    arguments["num_classes"] = 0
    try:
        backbone: Any = timm.create_model(source, pretrained=weights, **arguments)
    except Exception as error:
        raise GazecastError(
            f"cannot load the encoder {name!r}: {first_line(error)}. Give a timm model's name or, without a network, a "
            "folder with its config.json and model.safetensors"
        ) from error
    if not hasattr(backbone, "forward_intermediates"):
        raise GazecastError(f"the encoder {name!r} does not give feature maps; choose another timm model")
    return backbone.eval().requires_grad_(False)  # type: ignore[no-any-return]


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


def pixel_statistics(backbone: Any) -> tuple[Tensor, Tensor]:
    """The mean and deviation `[3, 1, 1]` that it was trained with, in levels of 0-255."""
    mean, std = (255 * torch.tensor(backbone.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
    return mean, std


def blueprint_of(name: str) -> tuple[str, dict[str, Any]]:
    """The timm name and the arguments that rebuild a backbone without its folder."""
    if not Path(name).is_dir():
        return name, {}
    config = json.loads(Path(name, "config.json").read_bytes())
    return config["architecture"], config.get("model_args", {})


def digest_of_weights(module: nn.Module) -> str:
    return key_of(*(tensor.cpu().numpy().tobytes() for tensor in module.state_dict().values()))


class PretrainedEncoder(nn.Module):
    """uint8 frames `[batch, 224, 224, 3]` to features `[batch, components, GRID, GRID]` of about unit variance."""

    pixel_mean: Tensor
    pixel_std: Tensor
    projection: Tensor
    offset: Tensor

    def __init__(self, backbone: nn.Module, components: int) -> None:
        super().__init__()
        self.backbone, self.components = backbone, components
        mean, std = pixel_statistics(backbone)
        self.register_buffer("pixel_mean", mean)
        self.register_buffer("pixel_std", std)
        channels = self.unreduced(torch.zeros(1, INPUT_SIZE, INPUT_SIZE, 3)).shape[1]
        self.register_buffer("projection", torch.zeros(components, channels, 1, 1))
        self.register_buffer("offset", torch.zeros(components))

    def unreduced(self, frames: Tensor) -> Tensor:
        """The last two stages side by side."""
        pixels = (frames.permute(0, 3, 1, 2) - self.pixel_mean) / self.pixel_std
        stages = getattr(self.backbone, "forward_intermediates")(pixels, indices=2, intermediates_only=True)  # noqa: B009
        stages = [functional.layer_norm(stage, stage.shape[1:]) for stage in stages]
        return torch.cat([functional.interpolate(stage, GRID, mode="bilinear") for stage in stages], 1)

    def forward(self, frames: Tensor) -> Tensor:
        return functional.conv2d(self.unreduced(frames), self.projection, self.offset).half()

    @torch.no_grad()
    def fit(self, frames: Tensor) -> None:
        """Find the principal components of a sample of frames."""
        batches = frames.to(self.offset.device).split(BATCH_FRAMES)
        vectors = torch.cat([self.unreduced(batch) for batch in batches]).movedim(1, -1).flatten(0, 2)
        variances, directions = torch.linalg.eigh(vectors.T.cov().cpu().double())
        kept = (directions / variances.clamp_min(1e-6).sqrt()).T.flip(0)[: self.components].float()
        self.projection[: len(kept), :, 0, 0] = kept
        self.offset[: len(kept)] = -(kept @ vectors.mean(0).cpu()[:, None])[:, 0]
