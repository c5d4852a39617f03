"""The study's two small networks. Each fits in seconds on arrays in memory."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gazecast.core import maps
from gazecast.core.batch import Loss
from gazecast.core.devices import CPU
from gazecast.core.distributed import ProcessGroup
from gazecast.core.sections import TrainSettings
from gazecast.models.layers import as_channels
from gazecast.models.saliency.two_scale import TwoScaleNetwork
from gazecast.training.loop import Trainer
from gazecast.training.objective import Objective
from tasks.cues.sample import GRID, Sample, from_grid

_UNROLLED = 6
_COMPONENTS = 64


class Supervised(Objective):
    is_static = True

    def __init__(
        self,
        network: nn.Module,
        inputs: Tensor,
        targets: Tensor,
        loss: Callable,
        training: np.ndarray,
        validation: np.ndarray,
    ) -> None:
        super().__init__()
        self.network, self._inputs, self._targets, self._loss = network, inputs, targets, loss
        self._training, self._validation = training, validation

    def sample(self, random: np.random.Generator, size: int, part: slice) -> tuple[Tensor, Tensor]:
        indices = random.choice(self._training, size)[part]
        return self._inputs[indices], self._targets[indices]

    def forward(self, batch: tuple[Tensor, Tensor]) -> dict[str, Loss]:
        return {"loss": Loss.of(self._loss(self.network(batch[0]), batch[1]))}

    def validate(self, network: nn.Module) -> dict[str, float]:
        return {"score": -float(self._loss(network(self._inputs[self._validation]), self._targets[self._validation]))}

    def outputs(self, train: TrainSettings) -> Tensor:
        """Train, then run the best weights on every step."""
        Trainer(self, train, ProcessGroup(CPU)).train()
        with torch.no_grad():
            return torch.cat([self.network.eval()(part) for part in self._inputs.split(256)])


class Recurrent(nn.Module):
    """Three stacked GRUs of 20 units over 6 steps, and a 400-way softmax that starts at the average fixation map."""

    def __init__(self, features: int, average: Tensor) -> None:
        super().__init__()
        self.layers, self.read = nn.GRU(features, 20, 3, batch_first=True), nn.Linear(20, GRID**2)
        nn.init.zeros_(self.read.weight)
        self.read.bias.data = (average + 0.02 / GRID**2).log()

    def forward(self, sequences: Tensor) -> Tensor:
        return self.read(self.layers(sequences)[0][:, -1])


class RecurrentCue:
    def __init__(self, features: Tensor, sample: Sample, steps: int, seed: int) -> None:
        centred = features - features[sample.indices("train")].mean(0)
        directions = torch.linalg.svd(centred[sample.indices("train")], full_matrices=False).Vh[:_COMPONENTS]
        reduced = centred @ directions.T
        back = np.minimum(np.arange(_UNROLLED)[::-1], sample.depth[:, None])
        self._sequences = (reduced / reduced.std().clamp_min(1e-9))[np.arange(len(back))[:, None] - back]
        self._targets, self._validation = sample.grid_gaze(1), sample.indices("val")
        self._train_settings = TrainSettings(
            steps=steps, batch_size=64, learning_rate=5e-3, validate_every=50, patience=4, seed=seed
        )

    def trained_on(self, indices: np.ndarray) -> Tensor:
        """Log maps for every step."""
        torch.manual_seed(self._train_settings.seed)
        network = Recurrent(self._sequences.shape[-1], self._targets[indices].mean(0))
        objective = Supervised(
            network, self._sequences, self._targets, functional.cross_entropy, indices, self._validation
        )
        return maps.normalised(from_grid(objective.outputs(self._train_settings)))


def segment_hands(
    frames: Tensor, masks: Tensor, training: np.ndarray, validation: np.ndarray, steps: int, seed: int
) -> Tensor:
    """Hand probabilities for all uint8 `frames` `[steps, 64, 64, 3]`, learnt from the `masks` of the training steps."""
    torch.manual_seed(seed)
    loss = functional.binary_cross_entropy_with_logits
    objective = Supervised(TwoScaleNetwork(), as_channels(frames[:, None]), masks[:, None], loss, training, validation)
    return objective.outputs(TrainSettings(steps=steps, learning_rate=1e-2, validate_every=100, seed=seed))[
        :, 0
    ].sigmoid()
