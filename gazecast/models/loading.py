"""Building a gaze model from its settings, and loading one from a run."""

import torch

from gazecast.core import plugins
from gazecast.core.errors import GazecastError
from gazecast.core.runs import CONFIG, ENCODER, Run
from gazecast.core.sections import ReadSettings
from gazecast.core.settings import updated
from gazecast.models.backbones import pretrained
from gazecast.models.baselines import Baselines
from gazecast.models.dfg.fast import FastDFG
from gazecast.models.dfg.published import DFG
from gazecast.models.forecaster import Forecaster
from gazecast.models.interface import GazeModel, GazeSpec
from gazecast.models.layers import channels_last
from gazecast.models.settings import KINDS_WITHIN, ModelSettings

_BUILT_IN = {"dfg": DFG, "dfg-fast": FastDFG}


def build_model(settings: ModelSettings, fps: float) -> GazeModel:
    spec = GazeSpec(settings.output_length, fps, settings.components if settings.encoder else 0)
    if settings.network in _BUILT_IN:
        model = _BUILT_IN[settings.network](spec, settings)
        channels_last(model)
        return model  # type: ignore[no-any-return]
    own = plugins.build(settings.network, GazeModel, spec, settings.options, "model.options")
    allowed = KINDS_WITHIN[settings.inputs or "video+gaze"]
    if not (kinds := tuple(kind for kind in allowed if kind in own.kinds)):
        raise GazecastError(f"{settings.network} serves {own.kinds}, and the inputs are at most {allowed[-1]}")
    own.kinds = kinds
    return own


def model_settings_of(run: Run) -> tuple[ModelSettings, float]:
    """A gaze run's model and rate."""
    task = run.description.task
    if task != "gaze":
        hints = {"sweep": f"; its winner is {run}/best", "ablation": f"; its full model is {run}/full"}
        raise GazecastError(f"{run} was trained for {task}, and is no gaze model{hints.get(task, '')}")
    saved = run.saved_settings()
    model = {key.removeprefix("model."): value for key, value in saved.items() if key.startswith("model.")}
    fps = updated(ReadSettings(), {"fps": saved.get("data.fps")}).fps
    if fps is None:
        raise GazecastError(f"{run}/{CONFIG} is damaged: it lacks data.fps")
    return updated(ModelSettings(), model), fps


def load_forecaster(run: Run, device: torch.device) -> Forecaster:
    settings, fps = model_settings_of(run)
    with torch.random.fork_rng(devices=[]):  # new layers draw their weights
        forecaster = Forecaster(build_model(settings, fps), Baselines(settings.horizon))
    run.load_into(forecaster)
    forecaster.eval().requires_grad_(False)
    forecaster.network.speed_up(device, run.saved_settings().get("train.precision", "auto"))
    return forecaster.to(device)


def load_encoder(run: Run, device: torch.device) -> pretrained.PretrainedEncoder | None:
    settings = model_settings_of(run)[0]
    if not settings.encoder:
        return None
    name, arguments = run.description["encoder"], run.description["encoder_arguments"] or {}
    with torch.random.fork_rng(devices=[]):
        backbone = pretrained.create_backbone(name, weights=False, **arguments)
        encoder = pretrained.PretrainedEncoder(backbone, settings.components)
    try:
        encoder.load_state_dict(run.load_tensors(ENCODER))
    except RuntimeError as error:
        raise GazecastError(f"{run}: {ENCODER} does not fit the encoder {name}") from error
    return encoder.to(device)
