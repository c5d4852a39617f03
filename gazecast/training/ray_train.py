"""The one module that knows Ray Train. Workers keep their checkpoints in the run, so a restart is a resume."""

import logging
import tempfile
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from threading import Thread
from typing import Any

import joblib

from gazecast.core.allocator import keep_freed_memory
from gazecast.core.errors import GazecastError, counted
from gazecast.core.ray_cluster import in_cluster, ray_session, require_resources
from gazecast.core.sections import TrainSettings
from gazecast.core.storage import Folder
from gazecast.training.monitor import Monitor, Status, displayed
from gazecast.training.work import Outcome, Work, run_here

_MAX_FAILURES = 5
_POLL_S = 0.3

log = logging.getLogger(__name__)


def run_on_ray(work: Work[Outcome], settings: TrainSettings, folder: Folder, monitor: Monitor | None = None) -> Outcome:
    private, cores = not in_cluster(), joblib.cpu_count()
    if private:
        log.info("Starting Ray on this machine")
    with ray_session(cpus=max(cores, settings.workers or 1)) as ray, tempfile.TemporaryDirectory() as scratch:
        resources = ray.cluster_resources()
        gpus = int(resources.get("GPU", 0)) if settings.device in ("auto", "cuda") else 0
        use_gpu, workers = gpus > 0 or settings.device == "cuda", settings.workers or gpus or 1
        if settings.batch_size < 2 * workers:
            raise GazecastError(
                f"train.batch_size is {settings.batch_size} over all workers; {workers} need {2 * workers}"
            )
        require_resources(ray, "GPU" if use_gpu else "CPU", workers)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if workers == 1 and len(nodes) == 1 and monitor is None:
            return run_here(work, settings)

        log.info("Training on %s, with %s", counted(workers, "Ray Train worker"), "NCCL" if use_gpu else "gloo")
        smallest = min((node["CPU"] for node in nodes if node.get("CPU")), default=1)
        threads = 1 if use_gpu or monitor else max(1, int(min(resources.get("CPU", 1) // workers, smallest)))
        mailbox = ray.remote(num_cpus=0)(_Mailbox).options(scheduling_strategy=_this_node(ray)).remote()
        on_worker = partial(_on_worker, work, "cuda" if use_gpu else "cpu", threads, mailbox)
        trainer = _trainer(on_worker, workers, use_gpu, threads, Folder(scratch) if private else folder, private)
        if monitor:
            return _follow(ray, trainer.fit, mailbox, monitor)  # type: ignore[no-any-return]
        with displayed() as display:
            return _follow(ray, trainer.fit, mailbox, display)  # type: ignore[no-any-return]


def _this_node(ray: Any) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)


def _trainer(work: Callable[[], None], workers: int, use_gpu: bool, threads: int, folder: Folder, private: bool) -> Any:
    from ray.train import FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchConfig, TorchTrainer

    backend = "nccl" if use_gpu else "gloo"
    file_system, path = folder.locate("ray")
    return TorchTrainer(
        lambda: work(),
        scaling_config=ScalingConfig(num_workers=workers, use_gpu=use_gpu, resources_per_worker={"CPU": threads}),
        torch_config=_meeting_in_a_file(backend, folder.address) if private else TorchConfig(backend),
        run_config=RunConfig(
            name=uuid.uuid4().hex[:12],
            storage_path=path,
            storage_filesystem=file_system,
            failure_config=FailureConfig(max_failures=_MAX_FAILURES),
        ),
    )


def _meeting_in_a_file(backend: str, folder: str) -> Any:
    """Ranks on one machine find each other through a file, as torch's TCP store would listen on every interface."""
    from ray.train.backend import Backend
    from ray.train.torch import TorchConfig

    def join(address: str) -> None:
        from ray.train import get_context
        from torch import distributed

        context = get_context()
        distributed.init_process_group(
            backend, address, rank=context.get_world_rank(), world_size=context.get_world_size()
        )

    class FileBackend(Backend):
        share_cuda_visible_devices = True

        def on_start(self, worker_group: Any, backend_config: Any) -> None:
            worker_group.execute(join, f"file://{folder}/{uuid.uuid4().hex}")

    class FileConfig(TorchConfig):
        backend_cls = property(lambda _: FileBackend)

    return FileConfig(backend)


def _follow(ray: Any, fit: Callable[[], Any], mailbox: Any, monitor: Monitor) -> Any:
    """Relay the leader's messages to `monitor` until Ray Train is done."""
    fitted: Future = Future()

    def fit_in_background() -> None:
        try:
            fitted.set_result(fit())
        except Exception as error:
            fitted.set_exception(error)

    Thread(target=fit_in_background, daemon=True).start()
    outcome, started = None, False
    while True:
        done = fitted.done()
        for kind, *content in ray.get(mailbox.collect.remote(monitor.wants_stop())):
            match kind:
                case "error":
                    raise content[0]
                case "outcome":
                    outcome = content[0]
                case "start":
                    if started:
                        log.warning("A worker was lost; going on from the latest checkpoint")
                    started = True
                case _:
                    getattr(monitor, kind)(*content)
        if done:
            if error := fitted.exception():
                raise GazecastError(f"Ray Train gave up: {error}") from error
            return outcome
        time.sleep(_POLL_S)


class _Mailbox:
    """An actor between the leading worker and the driver."""

    def __init__(self) -> None:
        self._messages: list[tuple] = []
        self._stop = False

    def post(self, *message: object) -> bool:
        self._messages.append(message)
        return self._stop

    def collect(self, stop: bool) -> list[tuple]:
        messages, self._messages, self._stop = self._messages, [], stop
        return messages


class _Relay(Monitor):
    def __init__(self, mailbox: Any) -> None:
        self._mailbox, self._stop = mailbox, False

    def post(self, *message: object) -> None:
        import ray

        self._stop = ray.get(self._mailbox.post.remote(*message))

    def begin(self) -> None:
        self.post("begin")

    def update(self, status: Status) -> None:
        self.post("update", status)

    def listen(self) -> None:
        self.post("listen")

    def wants_stop(self) -> bool:
        return self._stop


def _on_worker(work: Work, device: str, threads: int, mailbox: Any) -> None:
    import torch

    from gazecast.core.devices import pick_device
    from gazecast.core.distributed import ProcessGroup

    keep_freed_memory()
    torch.set_num_threads(threads)
    group, relay = ProcessGroup.joined(pick_device(device)), _Relay(mailbox)
    if group.is_leader:
        relay.post("start")
    try:
        outcome = work(group, relay if group.is_leader else Monitor())
    except GazecastError as error:  # no restart would mend it
        relay.post("error", error)
    else:
        if group.is_leader:
            relay.post("outcome", outcome)
