"""`python -m benchmarks.scale [--hours H]`: memory and waiting on a large synthetic store, and on a slow remote one."""

import logging
import multiprocessing
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import psutil
import typer

from benchmarks.synthetic import synthetic_store
from benchmarks.timing import Row
from gazecast import api
from gazecast.core.allocator import keep_freed_memory
from gazecast.core.console import console
from gazecast.core.devices import CPU
from gazecast.core.distributed import ProcessGroup
from gazecast.core.environment import environment
from gazecast.core.local_cache import copies
from gazecast.core.results import Column, Result, Table, cell_text
from gazecast.core.runs import Run
from gazecast.data.fingerprints import find_copies
from gazecast.data.store import Store
from gazecast.report.terminal import show
from gazecast.training import lifecycle
from gazecast.training.checkpoints import CHECKPOINTS, latest_checkpoint
from gazecast.training.loop import Trainer
from gazecast.training.monitor import Monitor
from gazecast.training.recipe import Job, recipe_class
from gazecast.training.requests import new_job
from tasks.gaze.recipe import Gaze

_TASKS: dict[str, dict[str, Any]] = {"gaze": {}, "classifier": {"activity.backbone": "c3d", "activity.gaze": "true"}}
_LATENCY_S = 0.03  # of a request to S3
_STEPS, _CACHE_MB = 40, 20
_COLUMNS = [Column("seconds", "seconds", ".3g"), Column("mb", "MB", ",.1f"), Column("of", "MB of")]
_ALONE = ProcessGroup(CPU)


def main(hours: float = typer.Option(1000, help="An hour has ten recordings, and takes 10 MB of disk.")) -> None:
    with tempfile.TemporaryDirectory() as scratch, environment({"GAZECAST_CACHE": f"{scratch}/cache"}):
        folder = Path(scratch)
        rows = []
        for row in chain(_large_store(folder, hours), _checkpoints(folder), _remote_store(folder)):
            console.print(row["name"], *(cell_text(row, column, False) for column in _COLUMNS), style="dim")
            rows.append(row)
    show(Result(Table(f"Scale, with {hours:,g} synthetic hours", _COLUMNS, rows)))


def _large_store(folder: Path, hours: float) -> Iterator[Row]:
    """A worker's index and gaze are what it has resident, beyond what it has with a store of one hour."""
    store, small = synthetic_store(folder / "store", hours), synthetic_store(folder / "small", 1)
    yield _in_new_process(_index, store)
    for task in _TASKS:
        driver, worker = _until_first_step(task, store, folder / task)
        worker["mb"] -= _until_first_step(task, small, folder / f"small-{task}")[1]["mb"]
        yield from (driver, worker)


def _until_first_step(task: str, store: Store, out: Path) -> tuple[Row, Row]:
    driver, job = _in_new_process(_start, task, store.folder.address, out)
    (out / "job").write_bytes(pickle.dumps(job))
    return driver, _in_new_process(_work, task, out / "job")


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _so_far(name: str) -> Row:
    """Of this process, its start and its imports included."""
    peak_mb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return {"name": name, "seconds": time.time() - psutil.Process().create_time(), "mb": peak_mb, "of": "peak memory"}


def _index(store: Store) -> Row:
    find_copies(store)
    return _so_far("indexing, which prepare ends with")


def _start(task: str, data: str, out: Path, settings: dict[str, Any] | None = None) -> tuple[Row, Job]:
    recipe, job = new_job(recipe_class(task)(), None, {"data.path": data, **_TASKS[task], **(settings or {})}, Run(out))
    lifecycle.check(recipe, job)
    lifecycle.start(recipe, job)
    return _so_far(f"{task}: the driver, until the workers start"), job


class _FirstStep(Monitor):
    """The loop asks before each iteration whether to stop."""

    asked = 0

    def wants_stop(self) -> bool:
        self.asked += 1
        if self.asked > 1:
            raise InterruptedError
        return False


def _work(task: str, pickled_job: Path) -> Row:
    recipe: Any = recipe_class(task)()
    keep_freed_memory()  # as a worker does
    job = pickle.loads(pickled_job.read_bytes())
    trainer = recipe.trainer(job, _ALONE, _FirstStep())
    for steps in chain(job.split.stretches("train"), job.split.stretches("val")):
        job.store.crowd_in(steps).sum()  # long training comes to read all this gaze
    held_mb = psutil.Process().memory_info().rss / 1e6
    with suppress(InterruptedError):
        trainer.train()
    return _so_far(f"{task}: a worker, until its first step") | {"mb": held_mb, "of": "index and gaze"}


def _checkpoints(folder: Path) -> Iterator[Row]:
    store = Store.open(folder / "small")
    for steps in (20, 2000):
        limits = {"train.steps": steps, "train.patience": 0, "train.batch_size": 2, "train.validation_windows": 8}
        quick = {"model.inputs": "gaze", "evaluation.windows": 8, "evaluation.calibration_windows": 8}
        run = api.train(store, out=folder / f"run-{steps}", settings=limits | quick)
        size = Path(run, CHECKPOINTS, str(latest_checkpoint(run))).stat().st_size
        yield {"name": f"a gaze-only model's checkpoint after {steps:,} steps", "mb": size / 1e6, "of": "disk"}


def _remote_store(folder: Path) -> Iterator[Row]:
    """The demo scene, with a cache that is too small for it, so that fetching never ends."""
    with _slow_s3(), environment({"GAZECAST_CACHE_GB": str(_CACHE_MB / 1e3)}):
        local, remote = api.prepare(), api.prepare(None, "s3://lab/store")
        ways = {"from disk": (local, False), "from S3": (remote, True), "from S3, fetching in turn": (remote, False)}
        for number, (name, (store, gathers_ahead)) in enumerate(ways.items()):
            settings = {"train.steps": _STEPS, "train.validate_every": 0, "train.validation_windows": 8}
            job = _start("gaze", store.folder.address, folder / str(number), settings | {"train.batch_size": 8})[1]
            objective = Gaze().objective(job, Gaze().network(job), _ALONE)
            history = Trainer(objective, job.settings.train, _ALONE, gathers_ahead=gathers_ahead).train().history
            seconds = (history[-1]["seconds"] - history[0]["seconds"]) / (_STEPS - 10)
            yield {"name": f"a step of 8 clips {name}", "seconds": seconds}
        kept = sum(file.stat().st_size for file in copies.folder.rglob("*") if file.is_file())
        yield {"name": f"local copies, with a limit of {_CACHE_MB} MB", "mb": kept / 1e6, "of": "disk"}


@contextmanager
def _slow_s3() -> Iterator[None]:
    import boto3
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    moto = DomainDispatcherApplication(create_backend_app)

    def slowly(*request: Any) -> Any:
        time.sleep(_LATENCY_S)
        return moto(*request)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, slowly, threaded=True)
    serving = multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True)
    serving.start()
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "none") | {"AWS_EC2_METADATA_DISABLED": "true"}
    place = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}", "AWS_DEFAULT_REGION": "us-east-1"}
    with environment(keys | place):
        boto3.client("s3").create_bucket(Bucket="lab")
        yield
    serving.terminate()


if __name__ == "__main__":
    typer.run(main)
