"""The loop on a toy problem, whose validation scores a test dictates."""

import copy

import pytest
import torch
from torch import nn

from gazecast.core.batch import Loss
from gazecast.core.sections import TrainSettings
from gazecast.training.loop import Trainer
from gazecast.training.muon import Muon
from gazecast.training.objective import Objective
from tests.tiny import ALONE


class Toy(Objective):
    def __init__(self, scores=()):
        super().__init__()
        torch.manual_seed(0)
        self.network = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
        self.scores, self.validated, self.raw = list(scores), [], []

    def sample(self, random, size, part):
        return torch.from_numpy(random.normal(size=(size, 4))[part]).float()

    def forward(self, batch):
        return {"error": Loss.of((self.network(batch)[:, 0] - batch.sum(1)).square())}

    def validate(self, network):
        self.validated.append(copy.deepcopy(network.state_dict()))
        self.raw.append(copy.deepcopy(self.network.state_dict()))
        return {"score": self.scores.pop(0) if self.scores else 0}


def train(objective, **settings):
    return Trainer(objective, TrainSettings(**{"validate_every": 1, "patience": 0} | settings), ALONE).train()


def test_the_weights_that_validated_best_are_kept():
    toy = Toy([1, 3, 2, 3])
    assert train(toy, steps=4).best_iteration == 2
    torch.testing.assert_close(toy.network.state_dict(), toy.validated[1], atol=0, rtol=0)
    assert not torch.equal(toy.validated[1]["0.weight"], toy.validated[3]["0.weight"])


def test_patience_counts_validations_since_the_last_gain():
    assert train(Toy([1, 0, 2, 0, 0, 0, 9]), steps=100, patience=3).iteration == 6


@pytest.mark.parametrize("decay", [0, 0.5])
def test_what_is_validated_is_the_running_average(decay):
    toy = Toy()
    average = toy.network[0].weight.detach().clone()
    train(toy, steps=12, weight_averaging=decay, warmup_steps=0)
    for iteration, (raw, validated) in enumerate(zip(toy.raw, toy.validated, strict=True), 1):
        average = torch.lerp(raw["0.weight"], average, min(decay, iteration / (iteration + 5)))
        torch.testing.assert_close(validated["0.weight"], average)


def test_compiling_changes_no_loss():
    compilations = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    eager, compiled = (train(Toy(), steps=5, compile=compile).history for compile in (False, True))
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] > compilations
    assert [record["loss"] for record in compiled] == [pytest.approx(record["loss"], rel=1e-4) for record in eager]


def test_muon_steps_along_the_orthogonalised_gradient():
    torch.manual_seed(0)
    kernel = nn.Parameter(torch.zeros(6, 4, 2, 2))
    kernel.grad = torch.randn_like(kernel) * torch.logspace(0, 1, 6)[:, None, None, None]
    Muon([kernel], torch.tensor(0.5), 0, ALONE).step()
    left, _, right = torch.linalg.svd(kernel.grad.flatten(1), full_matrices=False)
    in_those_bases = left.T @ -kernel.detach().flatten(1) @ right.T / (0.5 * 0.2 * 16**0.5)
    torch.testing.assert_close(in_those_bases, torch.eye(6), atol=0.33, rtol=0)
    torch.testing.assert_close(in_those_bases, in_those_bases.diag().diag(), atol=1e-4, rtol=0)
