import pytest
import torch

from tests.data.generated import write
from tests.tasks.pretrained import save_backbone
from tests.tasks.squares import write_moving_square


@pytest.fixture(scope="session")
def squares(tmp_path_factory):
    folder = tmp_path_factory.mktemp("squares")
    for seed, name in enumerate("abcde"):
        write_moving_square(folder, name, seed)
    write(folder / "recordings.csv", "name,split", "d,val", "e,test")
    return folder


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return save_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def video_model(tmp_path_factory):
    from transformers import VJEPA2Config, VJEPA2Model

    torch.manual_seed(0)
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "initializer_range": 0.2}
    predictor = {f"pred_{key}": sizes[key] for key in ("hidden_size", "num_hidden_layers", "num_attention_heads")}
    folder = tmp_path_factory.mktemp("video-model")
    VJEPA2Model(VJEPA2Config(crop_size=64, **sizes, **predictor)).save_pretrained(folder)
    return folder
