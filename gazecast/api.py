"""The verbs of gazecast. The command line only parses and calls them. Each imports what it needs when it runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gazecast.core import format_1, plugins
from gazecast.core.errors import GazecastError
from gazecast.core.mistakes import refuse_mistakes, require_data
from gazecast.core.outputs import Outputs, output_folder
from gazecast.core.runs import Run
from gazecast.core.sections import DataSettings, PrepareSettings, RunSettings
from gazecast.core.settings import Settings, flatten, read_yaml, updated
from gazecast.core.storage import Address, Folder

if TYPE_CHECKING:
    from gazecast.data.dataset import Clips
    from gazecast.data.store import Store
    from gazecast.report.files import Report

Changes = Mapping[str, Any]  # settings by their dotted names, or nested
_MAX_SIZE = 4096
# The paper's baselines are many and slow, so by default they get fewer windows.
_FEWER_WINDOWS = {"evaluation.windows": 512, "evaluation.calibration_windows": 128}


class TrainedRun(Run):
    """A run, with the table that its training ended with."""

    result: "Report"


def prepare(
    data: Address | None = None,
    out: Address | None = None,
    *,
    fps: float | None = None,
    size: int | None = None,
    settings: Changes | None = None,
) -> "Store":
    """Decode and align recordings into a store: at `out`, else in the cache. Without `data`, the simulated demo scene.

    With `size`, the store also keeps frames with that many pixels on their shorter side.
    """
    from gazecast.data import prepare as preparing

    reading = updated(PrepareSettings(), _changes(settings, {"data.path": data, "data.fps": fps})).data
    if size is not None and not (out and isinstance(size, int) and 64 <= size <= _MAX_SIZE):
        raise GazecastError(f"size is from 64 to {_MAX_SIZE} pixels, and needs a store at `out` to keep the frames in")
    preparing.refuse_reading_a_store(reading)
    if out is None:
        return preparing.open_store(reading)
    if preparing.is_store(reading.path):
        raise GazecastError(f"{reading.path} is a store already; copy it, or prepare its recordings")
    return preparing.prepare(preparing.folder_of(reading), output_folder(out, "store"), reading, size)


def train(
    data: Address | None = None,
    task: str | type | None = None,
    *,
    model: str | Callable[..., Any] | None = None,
    minutes: float | None = None,
    out: Address | None = None,
    resume: bool = False,
    init: Address | None = None,
    config: Address | None = None,
    settings: Changes | None = None,
) -> TrainedRun:
    """Train a task: `gaze`, `activity`, `ablation`, `sweep`, or a recipe's import path.

    By default it is the task of the run that is resumed or fine-tuned, or of a `model` of one's own, and else `gaze`.
    Ctrl-C saves what was learnt, and then raises KeyboardInterrupt.
    """
    if resume and out is None:
        raise GazecastError("--resume needs --out, the folder to go on with")
    task_name, model_name = plugins.path_of(task), plugins.path_of(model)
    saved = _read_config(config) if config else {}
    if minutes is not None:
        saved.pop("train.steps", None)
    changes = saved | _changes(settings, {"data.path": data, "train.minutes": minutes, "train.init": init})
    is_preset = model_name and not plugins.is_import_path(model_name)
    prefix = model_name if is_preset else (task_name or "gaze").rpartition(":")[2]
    run = TrainedRun(output_folder(out, prefix))
    if resume and task_name not in (None, _family(own := run.description.task), own):
        raise GazecastError(f"{run} was trained for {own}, not for {task_name}")
    is_inferred = changes.get("train.init") or (model_name and not is_preset)
    known_task = run.description.task if resume else task_name or (None if is_inferred else "gaze")
    refuse_mistakes(known_task, changes, model_name if is_preset else None)

    from gazecast.report.files import Report
    from gazecast.training import requests, resuming
    from gazecast.training.recipe import Interrupted, recipe_class

    try:
        with _host_left_alone():
            if resume:
                result = resuming.resume(run, model_name, changes)
            else:
                recipe = recipe_class(task_name or _task_of(model_name, changes)).requested(changes)
                result = requests.train_new(recipe, model_name, changes, run)
    except KeyboardInterrupt as interruption:
        if not run.exists():
            raise
        raise Interrupted(getattr(interruption, "result", None), run) from None
    run.result = Report(**vars(result))
    return run


def evaluate(
    run: Address | None = None,
    data: Address | None = None,
    *,
    protocol: str | None = None,
    baselines: bool = False,
    maps: Sequence[Address] = (),
    out: Address | None = None,
    settings: Changes | None = None,
) -> "Report":
    """Score the test split of a run of any task. Without a run, the baselines of gaze. With `out`, write a report."""
    trained = None if run is None else Run(run)
    task = trained.description.task if trained else "gaze"
    changes = (_FEWER_WINDOWS if baselines else {}) | _changes(settings, {"data.path": data})
    refuse_mistakes(task, changes)

    from gazecast.report.files import Report, publish, report_files
    from gazecast.training.assessing import assess, assess_baselines
    from gazecast.training.recipe import recipe_class, recipe_of

    outputs = None if out is None else Outputs(output_folder(out, "evaluation"), "evaluate")
    if outputs:
        outputs.check(*report_files(outputs, "evaluation"))
    recipe: Any = recipe_of(trained) if trained else recipe_class(task)()
    options = {
        "protocol": protocol,
        "baselines": baselines,
        "maps": tuple(map(Path, maps)),
        "without_model": not trained,
    }
    options = {name: value for name, value in options.items() if value}
    if others := sorted(options.keys() - {field.name for field in fields(recipe)}):
        raise GazecastError(f"{trained} was trained for {task}, and --{others[0]} is for a gaze model")
    with _host_left_alone():
        recipe = replace(recipe, **options)
        result = assess(recipe, trained, changes) if trained else assess_baselines(recipe, changes)
    if outputs:
        result.facts["report"] = publish(result, outputs, "evaluation")
    return Report(**vars(result))


def predict(
    run: Address,
    video: Address,
    out: Address,
    *,
    gaze: Address | None = None,
    overlay: bool = True,
    inputs: str | None = None,
    lead: float | None = None,
    maps: bool = False,
) -> list[Path]:
    """Anticipate gaze on a video or a file of gaze or, with an activity run, label a video. Returns the files."""
    Run(run).description  # noqa: B018  # refuses what is no run, before the slow imports
    if not Path(video).exists():
        raise GazecastError(f"{video}: no such video or file of gaze")
    if gaze:
        require_data(gaze)

    from gazecast.training.recipe import main_model_of, recipe_of

    model = main_model_of(Run(run))
    options = {"gaze_file": gaze and Path(gaze), "inputs": inputs, "lead": lead, "maps": maps or None}
    given = {name: value for name, value in options.items() if value is not None}
    with _host_left_alone():
        return recipe_of(model).predict(model, Path(video), output_folder(out, "predicted"), overlay=overlay, **given)


def label(
    run: Address,
    data: Address,
    out: Address,
    *,
    format: str = "csv",
    gaze: Address | None = None,
    overlay: bool = True,
    workers: int | None = None,
    settings: Changes | None = None,
) -> "Report":
    """Label a video, or each recording of a folder or store, and write a page for review.

    The report has a row for each recording. Its `facts` has the `files`, and why any recordings `failed`.
    """
    if (task := Run(run).description.task) in ("gaze", "ablation"):
        raise GazecastError(f"{run} was trained for {task}, not for activity")
    workers = updated(RunSettings(), {"train.workers": workers}).train.workers
    if Path(out).is_file():
        raise GazecastError(f"{out} is a file; --out takes a folder")
    for address in filter(None, (data, gaze)):
        require_data(address)

    from gazecast.report.files import Report
    from gazecast.training.recipe import main_model_of, recipe_of

    model = main_model_of(Run(run))
    if model.description.task != "classifier":
        raise GazecastError(f"{run} was trained for {model.description.task}, not for activity")
    with_tracker = Run(run).child("true") if "true" in (Run(run).description["arms"] or ()) else None
    options = {"format": format, "gaze_file": gaze and Path(gaze), "overlay": overlay, "with_tracker": with_tracker}
    recipe: Any = recipe_of(model)
    with _host_left_alone():
        folder = output_folder(out, "labelled")
        result = recipe.label(model, data, folder, workers=workers, changes=flatten(settings or {}), **options)
    return Report(**vars(result))


class _SplitSettings(Settings):
    data: DataSettings = DataSettings()


def dataset(
    data: Address | None = None,
    split: str = "train",
    *,
    steps: int = 16,
    stride: int | None = None,
    size: int = 64,
    run: Address | None = None,
    settings: Changes | None = None,
) -> "Clips":
    """A torch Dataset of aligned frames, gaze and labels, split as for any model here, or as `run` was.

    Clips have `steps` steps, begin every `stride` steps, and keep their aspect at `size` pixels on the shorter side.
    """
    from gazecast.data.dataset import Clips
    from gazecast.data.holding_out import decide_split
    from gazecast.data.prepare import open_store, refuse_reading_a_store
    from gazecast.training.leaks import own_split
    from gazecast.training.recipe import recipe_of

    if split not in ("train", "val", "test"):
        raise GazecastError(f"split cannot be {split!r}; choose from train, val, test")
    stride = steps if stride is None else stride
    if not all(isinstance(number, int) and number > 0 for number in (steps, stride, size)) or size > _MAX_SIZE:
        raise GazecastError(f"steps, stride and size are whole numbers from 1, and size is at most {_MAX_SIZE}")
    changes = _changes(settings, {"data.path": data})
    if run is None:
        reading = updated(_SplitSettings(), changes).data
        if reading.cross_validates:
            raise GazecastError("a dataset is of one fold; say which with data.fold or data.test_subject")
        refuse_reading_a_store(reading)
        return Clips(decide_split(open_store(reading), reading), split, steps, stride, size)
    if settings:
        raise GazecastError("a run has its own split and settings; give `run` or `settings`, not both")
    reunion = own_split(Run(run), open_store(updated(recipe_of(Run(run)).settings_of(Run(run)), changes).data))
    if reunion is None:
        raise GazecastError(f"{data} has none of the recordings of {run}")
    return Clips(reunion.split, split, steps, stride, size)


def _changes(settings: Changes | None, arguments: Changes) -> dict[str, Any]:
    return {key: value for key, value in arguments.items() if value is not None} | flatten(settings or {})


def _read_config(path: Address) -> dict[str, Any]:
    file = Folder(path)
    parent, _, name = file.address.rpartition("/")
    if not file.exists():
        raise GazecastError(f"{path}: no such file")
    saved = flatten(read_yaml(Folder(parent or "/").read(name), path))
    return format_1.without_idle_settings(saved) if format_1.wrote(saved) else saved


def _task_of(model: str | None, changes: Changes) -> str:
    from gazecast.models.activity.interface import ActivityModel
    from gazecast.training.recipe import main_model_of

    if (init := changes.get("train.init")) and Run(init).exists():
        earlier = Run(init) if Run(init).description["folds"] else main_model_of(Run(init))
        return _family(earlier.description.task)
    product = plugins.product_of(model) if model and plugins.is_import_path(model) else None
    return "activity" if product and issubclass(product, ActivityModel) else "gaze"


def _family(task: str) -> str:
    """One classifier belongs to the activity task."""
    return "activity" if task == "classifier" else task


@contextmanager
def _host_left_alone() -> Iterator[None]:
    """Training seeds torch's generators, which belong to the caller."""
    import torch

    in_use = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with torch.random.fork_rng(devices=list(in_use)), torch.enable_grad():
        yield
