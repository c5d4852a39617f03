"""The simulated demo scene, written as real files in the plain layout."""

import logging
from pathlib import Path

import numpy as np
from filelock import FileLock

from gazecast.core.csv_files import write_csv
from gazecast.core.local_cache import cache_home
from gazecast.data.demo import DEMO_NOTE, scene
from gazecast.data.video.writer import video_writer

_FPS = 15
_SHEET = "recordings.csv"

log = logging.getLogger(__name__)


def demo_folder() -> Path:
    folder = cache_home() / "simulated-tabletop-1"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / _SHEET).exists():
            log.info("Writing the simulated demo scene to %s", folder)
            write_demo(folder)
    return folder


def write_demo(folder: Path, subjects: int = 10, seconds: float = 40, seed: int = 0) -> None:
    """Two recordings a subject, one for each task. The sheet goes last, and marks the folder as whole."""
    sheet = []
    for subject in range(1, subjects + 1):
        for take, task in enumerate(("bright", "dim")):
            name, random = f"sim{subject:02}-{task}", np.random.default_rng([seed, subject, 1 + take])
            simulation = scene.Wearer(np.random.default_rng([seed, subject, 0]), random).act_for(seconds)
            table = (scene.tabletop(random) * (1, 0.6)[take]).astype(np.uint8)
            _write_video(folder, name, table, simulation)
            _write_tables(folder, name, simulation, random)
            sheet.append((name, f"sim{subject:02}", task, 60, 46.8, DEMO_NOTE))
    write_csv(folder / _SHEET, ("name", "subject", "task", "fov_x_deg", "fov_y_deg", "note"), sheet)


def _write_video(folder: Path, name: str, table: np.ndarray, simulation: scene.Simulation) -> None:
    with video_writer(folder / f"{name}.mp4", _FPS) as video, video_writer(folder / f"{name}.hands.mp4", _FPS) as hands:
        for tick in range(0, len(simulation.gaze), scene.RATE_HZ // _FPS):
            frame, mask = scene.draw(table, simulation, tick)
            video(frame)
            hands(mask)


def _write_tables(folder: Path, name: str, simulation: scene.Simulation, random: np.random.Generator) -> None:
    head = np.array(simulation.head)
    times = (np.arange(len(head)) / scene.RATE_HZ).round(4)
    gaze, hand = (scene.in_view(np.array(places), head).round(1) for places in (simulation.gaze, simulation.hand))
    for blink in np.flatnonzero(random.random(len(times)) < 0.25 / scene.RATE_HZ):
        gaze[blink : blink + random.integers(8, 16)] = np.nan
    write_csv(folder / f"{name}.gaze.csv", ("time_s", "x", "y"), np.c_[times, gaze].tolist())
    write_csv(folder / f"{name}.points.csv", ("time_s", "x", "y"), np.c_[times, hand][simulation.handling].tolist())
    labels = [(round(span.start_s, 3), round(span.end_s, 3), span.label) for span in simulation.actions]
    write_csv(folder / f"{name}.labels.csv", ("start_s", "end_s", "label"), labels)
