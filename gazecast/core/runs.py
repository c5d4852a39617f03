"""The run folder: all that is needed to use, resume or judge what was trained."""

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from gazecast import __version__
from gazecast.core import format_1
from gazecast.core.errors import GazecastError
from gazecast.core.locks import LOCK
from gazecast.core.outputs import RECEIPTS, Outputs
from gazecast.core.settings import Settings, describe_invalid, flatten, read_yaml, to_yaml
from gazecast.core.storage import Address, Folder

if TYPE_CHECKING:
    from torch import Tensor, nn

RUN_FORMAT = 2
CONFIG, DESCRIPTION, WEIGHTS, ENCODER = "config.yaml", "run.json", "weights.safetensors", "encoder.safetensors"
BEFORE_REFIT, FAMILIAR, LESSONS = "before-refit.safetensors", "familiar.safetensors", "lessons.json"
_OWN_FILE = re.compile(
    r"config\.yaml|history\.jsonl|report(-\d+)?\.(html|json|csv|tex)"
    r"|(run|split|scores|trials|budget|winner|lessons)\.json"
    r"|(weights|encoder|trained-on|probabilities|before-refit|familiar)\.safetensors"
)


class Description(BaseModel):
    """`run.json`. A task may add keys of its own."""

    model_config = ConfigDict(extra="allow")

    format: int = RUN_FORMAT
    gazecast: str = __version__
    task: str
    state: Literal["started", "interrupted", "finished"] = "started"
    iterations: int = 0
    seconds: float = 0
    patience_from: int = 0  # the iteration at which more training was last asked for

    def __getitem__(self, key: str) -> Any:
        return (self.model_extra or {}).get(key)


class Run:
    def __init__(self, address: Address) -> None:
        self.folder = Folder(address)
        self.outputs = Outputs(self.folder, "train")

    def __str__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"Run({self.folder.address!r})"

    def __fspath__(self) -> str:
        return str(self.folder)

    def child(self, name: str) -> "Run":
        return Run(self.folder.child(name))

    def exists(self) -> bool:
        return self.folder.exists(DESCRIPTION)

    def is_empty(self) -> bool:
        """Whether the folder holds nothing, or only what a start that failed has left."""
        if self.exists():
            return False
        others = set(self.folder.names()) - {LOCK, RECEIPTS, *self.outputs.signed()}
        return all(name.startswith(".partial-") for name in others)

    def is_finished(self) -> bool:
        return self.exists() and self.description.state == "finished"

    @property
    def description(self) -> Description:
        if not self.exists():
            raise GazecastError(f"{self} is not a run: it has no {DESCRIPTION}")
        saved = self.folder.read_versioned(DESCRIPTION, "run", RUN_FORMAT)
        try:
            description = Description.model_validate(saved)
        except ValidationError as error:
            raise GazecastError(f"{self}/{DESCRIPTION} is damaged: {describe_invalid(error, saved)}") from error
        if description.format == 1:
            return Description.model_validate(format_1.upgraded_description(saved, self.folder))
        return description

    def describe(self, **changes: Any) -> None:
        """Add to `run.json`, whose presence makes the folder a run."""
        saved = self.description.model_dump() if self.exists() else {}
        description = Description.model_validate(saved | changes | {"format": RUN_FORMAT, "gazecast": __version__})
        self.write_json(DESCRIPTION, description.model_dump())

    def saved_settings(self) -> dict[str, Any]:
        """By dotted names, as text."""
        description = self.description
        if not self.folder.exists(CONFIG):
            raise GazecastError(f"{self}/{CONFIG} is missing")
        saved = flatten(read_yaml(self.folder.read(CONFIG), f"{self}/{CONFIG}"))
        if format_1.wrote(saved):
            return format_1.upgraded_settings(saved, description.model_dump())
        return saved

    def save_settings(self, settings: Settings) -> None:
        self.outputs.write(CONFIG, to_yaml(settings))

    def require_unedited(self) -> None:
        """Before training on, which will replace the run's files. A copy without its receipts is taken as it is."""
        own = [name for name in self.folder.names() if _OWN_FILE.fullmatch(name)]
        if DESCRIPTION not in self.outputs.signed():
            for name in sorted(own, key=lambda name: name == DESCRIPTION):
                self.outputs.adopt(name)
        self.outputs.check(*own)

    def write_json(self, name: str, value: object) -> None:
        self.outputs.write(name, json.dumps(value, indent=1))

    def save_tensors(self, name: str, tensors: Mapping[str, "Tensor"]) -> None:
        try:
            self.outputs.write(name, serialised(tensors))
        except OSError as error:
            raise GazecastError(f"cannot write {self}/{name}: {error.strerror or error}") from error

    def load_tensors(self, name: str) -> dict[str, "Tensor"]:
        import safetensors.torch

        if name == WEIGHTS:
            self.require_weights()
        try:
            return safetensors.torch.load(self.folder.read(name))
        except (FileNotFoundError, safetensors.SafetensorError) as error:
            raise GazecastError(f"{self}/{name} is missing or damaged: {error}") from error

    def require_weights(self) -> None:
        """Where it is known why there are none."""
        if self.folder.exists(WEIGHTS):
            return
        self.require_one_fold()
        if not self.is_finished():
            raise GazecastError(f"{self} has no weights, as its training did not finish; go on with --resume")

    def require_one_fold(self) -> None:
        if self.description["folds"]:
            raise GazecastError(f"{self} is a cross-validation; use one of its folds, such as {self}/fold-1")

    def load_into(self, network: "nn.Module") -> None:
        try:
            network.load_state_dict(self.load_tensors(WEIGHTS))
        except RuntimeError as error:
            raise GazecastError(f"{self}: the weights do not fit the model in {CONFIG}") from error


def serialised(tensors: Mapping[str, "Tensor"]) -> bytes:
    import safetensors.torch
    import torch

    layout = torch.contiguous_format
    return safetensors.torch.save(
        {key: each.detach().cpu().clone(memory_format=layout) for key, each in tensors.items()}
    )
