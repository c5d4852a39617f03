"""Functions of tensors as ONNX graphs, and running those in ONNX Runtime."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from gazecast import __version__
from gazecast.core.environment import environment
from gazecast.core.local_cache import cache_home
from gazecast.core.storage import Folder, key_of

Function = Callable[[dict[str, Tensor]], tuple[Tensor, ...]]
_MOST_THREADS = 2  # for layers so small

log = logging.getLogger(__name__)


class _Traced(nn.Module):
    def __init__(self, function: Function, modules: Sequence[nn.Module], names: Sequence[str]) -> None:
        super().__init__()
        self.function, self.used, self.names = function, nn.ModuleList(modules), names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return self.function(dict(zip(self.names, tensors, strict=True)))


def onnx_program(
    function: Function, modules: Sequence[nn.Module], examples: Mapping[str, Tensor], outputs: list[str] | None = None
) -> Any:
    """`modules` hold the weights that the function uses."""
    names = list(examples)
    with _quietened("torch.onnx", "onnxscript", "onnx_ir"), warnings.catch_warnings(action="ignore"):
        traced, inputs = _Traced(function, modules, names).eval(), tuple(examples.values())
        return torch.onnx.export(traced, inputs, input_names=names, output_names=outputs, verbose=False)


@contextmanager
def _quietened(*names: str) -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    for logger in levels:
        logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def onnx_session(model: bytes) -> Any:
    with environment({"ORT_DISABLE_TELEMETRY": "1"}):  # by default it reports to Microsoft; it reads this as it starts
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(_MOST_THREADS, torch.get_num_threads())
        options.add_session_config_entry("session.force_spinning_stop", "1")  # frees the cores between calls
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def compiled(function: Function, modules: Sequence[nn.Module], examples: Mapping[str, Tensor], key: str) -> Function:
    """For inputs of the examples' shapes. Its graph is cached under `key`, which stands for all that it computes."""
    folder, name = Folder(cache_home() / "compiled"), f"{key_of(key, __version__, torch.__version__)}.onnx"
    if folder.exists(name):
        model = folder.read(name)
    else:
        log.info("Compiling the model, once")
        model = onnx_program(function, modules, examples).model_proto.SerializeToString()
        with suppress(OSError):  # a stream works without a cache too
            folder.write(name, model)
    session = onnx_session(model)

    def run(inputs: dict[str, Tensor]) -> tuple[Tensor, ...]:
        return tuple(map(torch.from_numpy, session.run(None, {name: inputs[name].numpy() for name in examples})))

    return run
