import pytest
import torch

from gazecast.core import maps
from gazecast.core.density import Bells, Density

FINE = 1024
PLACES = torch.cartesian_prod(*[(torch.arange(FINE) + 0.5) / FINE] * 2).flip(1)


@pytest.fixture(params=range(4))
def density(request):
    """Three bells, from a fifth of a cell wide to wider than the frame, over a rough map."""
    random = torch.Generator().manual_seed(request.param)
    shares = torch.randn(4, generator=random).softmax(0)
    spread = torch.tensor([0.003, 0.03, 0.5]) * (1 + torch.rand(2, 3, generator=random))
    bells = Bells(shares[:3], torch.rand(2, 3, generator=random), spread, shares[3])
    return Density(maps.probabilities(torch.randn(64, 64, generator=random)), bells if request.param else None)


def masses(density):
    return density.log_prob(PLACES).exp() / FINE**2


def test_the_grid_is_the_integral_of_the_density(density):
    summed = masses(density).view(64, 16, 64, 16).sum((1, 3))
    assert summed.sum() == pytest.approx(1, abs=1e-3)
    torch.testing.assert_close(density.grid().log(), summed.log(), atol=0.01, rtol=0)
    torch.testing.assert_close(density.grid(256).view(64, 4, 64, 4).sum((1, 3)).log(), density.grid().log())


def test_no_place_nearby_has_a_clearly_smaller_expected_distance_than_the_point(density):
    mass, point = masses(density), density.point()
    moves = torch.tensor([[0, 0], [0.03, 0], [-0.03, 0], [0, 0.03], [0, -0.03]])
    own, *others = ((PLACES - point - move).norm(dim=-1) @ mass for move in moves)
    assert own < 1.01 * min(others)


@pytest.mark.parametrize("probability", [0.3, 0.9])
def test_a_box_holds_its_probability(density, probability):
    low, high = density.box(density.point(), probability).split(2)
    assert masses(density)[((low <= PLACES) & (high >= PLACES)).all(1)].sum() == pytest.approx(probability, abs=0.03)


def test_a_point_lies_between_the_cells_and_moves_between_the_steps():
    centre = torch.tensor([[0.3012, 0.4047], [0.5012, 0.4047]]).view(1, 2, 2, 1)
    bells = Bells(torch.full((1, 2, 1), 0.95), centre, torch.full_like(centre, 5e-4), torch.full((1, 2), 0.05))
    density = Density(torch.full((1, 1, 64, 64), 1 / maps.CELLS), bells)
    assert density.at_step(0.25).point()[0].tolist() == pytest.approx([0.3512, 0.4047], abs=1e-4)
