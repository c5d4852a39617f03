import numpy as np
import pytest
import torch

from gazecast.core import maps
from gazecast.core.sections import AugmentedTrainSettings
from gazecast.models.augment import NOISE_SIZE, Augmentation
from gazecast.models.losses import gaze_loss
from tests import tiny

GENERATOR = {"encoder", "foreground", "background"}
FAST_SCENE = {"encoder", "generator", "saliency", "saliency_maps"}


@pytest.fixture
def objective_of(scene, tmp_path):
    return lambda model, settings=(): tiny.new_trainer(scene, tmp_path, model, settings).objective


def reached_by_each_loss(objective):
    for parameter in objective.parameters():
        parameter.data += 0.02 * torch.randn_like(parameter)  # layers that start at zero pass no gradient on
    names = [name.split(".")[1] for name, _ in objective.named_parameters()]
    reached = {}
    for name, loss in objective(objective.sample(np.random.default_rng(0), 4, slice(None))).items():
        gradients = torch.autograd.grad(loss.mean, list(objective.parameters()), retain_graph=True, allow_unused=True)
        reached[name] = {
            part for part, gradient in zip(names, gradients, strict=True) if gradient is not None and gradient.any()
        }
    return reached


def test_each_joint_loss_reaches_the_weights_it_should(objective_of):
    assert reached_by_each_loss(objective_of("dfg", {"train.recipe": "joint"})) == {
        "l1": GENERATOR,
        "adversarial": GENERATOR,
        "discriminator": {"discriminator"},
        "dfg-g": GENERATOR | {"saliency"},
        "dfg-p": {"encoder", "prior"},
        "fusion": {"fusion"},
    }


def test_by_default_only_dfg_p_trains_the_encoder(objective_of):
    reached = reached_by_each_loss(objective_of("dfg"))
    assert [name for name, parts in reached.items() if "encoder" in parts] == ["dfg-p"]
    assert reached["dfg-g"] == {"foreground", "background", "saliency"}


def test_the_three_stages_train_one_part_each(objective_of):
    objective, trained = objective_of("dfg", {"train.recipe": "three-stage"}), []
    for progress in (0.1, 0.6, 0.99):
        objective.enter_stage(objective.stage_at(progress))
        trained.append(set().union(*reached_by_each_loss(objective).values()))
    assert trained == [GENERATOR | {"discriminator"}, {"saliency"}, {"prior", "fusion"}]


def test_saliency_on_real_frames_teaches_the_generator_nothing(objective_of):
    reached = reached_by_each_loss(objective_of("dfg", {"model.saliency_on": "real", "model.discriminator": False}))
    assert reached["dfg-g"] == {"saliency"} and "adversarial" not in reached


def test_each_fast_loss_reaches_the_weights_it_should(objective_of):
    assert reached_by_each_loss(objective_of("dfg-fast", {"model.generator": True, "model.frame_size": 128})) == {
        "scene": FAST_SCENE | {"prior_maps", "fusion"},
        "gaze": {"mixture"},
        "gaze bells": {"trail", "bells"},
        "video+gaze": FAST_SCENE | {"mixture", "crop", "gaze_saliency", "gaze_saliency_maps", "gaze_fusion"},
        "video+gaze bells": FAST_SCENE - {"saliency_maps"}
        | {"mixture", "crop", "trail", "scene_to_trail", "bells_in_scene"},
        "l1": {"encoder", "generator"},
        "adversarial": {"encoder", "generator"},
        "discriminator": {"discriminator"},
    }


def test_dfg_fits_a_handful_of_clips(scene, tmp_path):
    still = {
        "train.recipe": "joint",
        "model.horizon": 4,
        "model.output_length": 4,
    }
    trainer = tiny.new_trainer(scene, tmp_path, "dfg", still)
    batch = trainer.objective.sample(np.random.default_rng(0), 3, slice(None))
    first, *_, last = (trainer.optimiser(batch, 4e-3) for _ in range(120))
    assert last["l1"] < 0.5 * first["l1"]
    assert last["dfg-p"] < first["dfg-p"] - 1.4  # the targets' own entropy is 2.0 below that of a uniform map
    assert last["dfg-g"] < first["dfg-g"] - 0.8


def test_lost_gaze_adds_nothing_to_the_loss():
    log_maps, crowd = torch.randn(1, 2, 64, 64, requires_grad=True), torch.tensor([[[[0.3, 0.6]], [[torch.nan] * 2]]])
    loss = gaze_loss(log_maps, crowd).mean
    loss.backward()
    assert loss.item() == pytest.approx(gaze_loss(log_maps[:, :1], crowd[:, :1]).mean.item())
    assert log_maps.grad[0, 0].any() and not log_maps.grad[0, 1].any()


def test_augmentation_moves_gaze_with_the_pixels():
    torch.manual_seed(0)
    frames, place = torch.zeros(32, 3, 64, 64), torch.tensor([24.5, 36.5]) / 64
    frames[:, :, 36, 24] = 1
    augmentation = Augmentation(torch.rand(32, NOISE_SIZE), AugmentedTrainSettings())
    moved = augmentation.targets(place.expand(32, 2))
    assert (maps.peak(augmentation.frames(frames)[:, 0]) - moved).abs().max() < 0.6 / 64
    assert len(moved.unique(dim=0)) > 16
