import numpy as np
import pytest
import timm
import torch

from gazecast import GazecastError
from gazecast.core.devices import CPU
from gazecast.models.backbones.image_tokens import TimmEncoder
from gazecast.models.backbones.integers import IntegerLinear, has_quick_integers
from tasks.activity.choices import DEFAULT_BACKBONE

pytestmark = pytest.mark.skipif(not has_quick_integers(CPU), reason="this CPU keeps to floats")
CLIPS = np.random.default_rng(0).integers(256, size=(2, 1, 64, 96, 3), dtype=np.uint8)


@pytest.mark.parametrize("at_the_limits", [False, True])
def test_integers_are_close_to_floats_whatever_else_the_batch_holds(at_the_limits):
    torch.manual_seed(0)
    linear, tokens = torch.nn.Linear(96, 40).requires_grad_(False), torch.randn(3, 5, 96)
    if at_the_limits:  # where sums of products could overflow
        linear.weight.fill_(1)
        tokens = torch.ones_like(tokens)
    tokens[1] *= 1000
    found, exact = IntegerLinear(linear)(tokens), linear(tokens)
    assert ((found - exact).norm(dim=-1) / exact.norm(dim=-1)).max() < 0.02
    torch.testing.assert_close(IntegerLinear(linear)(tokens[:1]), found[:1])


@pytest.mark.parametrize("is_uneven", [False, True])
def test_a_backbone_that_integers_would_spoil_keeps_to_floats(is_uneven):
    torch.manual_seed(0)
    backbone = timm.create_model("test_vit", num_classes=0).eval().requires_grad_(False)
    for block in backbone.blocks if is_uneven else ():
        block.ls2 = torch.nn.Identity()
        block.norm2.bias[0], block.mlp.fc1.weight[:, 0] = 1e4, 0
        block.mlp.fc2.weight *= 100
    encoder = TimmEncoder("test_vit", backbone)
    rounded, exact = (encoder(CLIPS, CPU, is_exact).astype(np.float32) for is_exact in (False, True))
    assert np.array_equal(rounded, exact) == is_uneven
    assert np.linalg.norm(rounded - exact) < 0.05 * np.linalg.norm(exact)


def test_the_default_backbone_takes_integers():
    try:
        encoder = TimmEncoder(DEFAULT_BACKBONE)
    except GazecastError:
        pytest.skip("the backbone cannot be downloaded")
    clips = np.zeros((1, 1, 56, 56, 3), np.uint8)
    assert not np.array_equal(encoder(clips, CPU), encoder(clips, CPU, is_exact=True))
