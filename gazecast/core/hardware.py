"""What the driver has settled on for its workers, and what a worker makes of that on its node."""

import logging
import socket
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gazecast.core.errors import GazecastError
from gazecast.core.storage import Folder

if TYPE_CHECKING:
    import torch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    """The driver decides it, as its workers cannot tell a cluster from a private Ray."""

    use_gpu: bool = False
    insists_on_gpu: bool = False
    is_private: bool = False

    @property
    def resource(self) -> str:
        return "GPU" if self.use_gpu else "CPU"

    def bundle(self, cpus: int = 1) -> dict[str, float]:
        """What a worker holds."""
        return {"CPU": cpus, "GPU": 1} if self.use_gpu else {"CPU": cpus}

    def device(self) -> "torch.device":
        """On a worker."""
        import torch

        from gazecast.core.devices import CPU, pick_device

        if not self.use_gpu:
            return CPU
        if torch.cuda.is_available():
            return pick_device("cuda")
        lack = f"{socket.gethostname()} has a GPU that torch {torch.__version__} cannot use"
        if self.insists_on_gpu:
            raise GazecastError(f"{lack}; check its NVIDIA driver, which CUDA 13 needs to be 580 or later")
        log.warning("%s, so it works on a CPU.", lack)
        return CPU


def require_visible(folder: Folder, name: str) -> None:
    """On a worker: that it sees a file that the driver does."""
    if not folder.exists(name):
        raise GazecastError(
            f"the node {socket.gethostname()} does not see {folder}. On a cluster, recordings must be on a shared "
            "disk. The store that `gazecast prepare` makes, and --out, may also be at an address such as s3://"
        )
