"""Feeding training and preparing, beside decoding the video directly."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.timing import Row, row, seconds_per_call
from gazecast.core.batch import WindowSpec
from gazecast.core.csv_files import write_csv
from gazecast.core.devices import CPU
from gazecast.core.sections import DataSettings
from gazecast.data.batches import SplitReader
from gazecast.data.holding_out import decide_split
from gazecast.data.store import Store
from gazecast.data.video.writer import video_writer
from gazecast.data.windows import windows_of

FPS, _SECONDS, _COPIES = 24, 20, 12
BARE_DECODING = """
import decord, sys
for path in sys.argv[2:]:
    reader = decord.VideoReader(path, width=64, height=64, num_threads=int(sys.argv[1]))
    for _ in range(len(reader)):
        reader.next().asnumpy()
"""


def write_footage(path: Path, seconds: float) -> None:
    """A simulated pan over a texture: 1280x960 H.264 at 24 fps, as in GTEA Gaze+."""
    texture = cv2.resize(np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8), (1920, 1440))
    with video_writer(path, FPS) as write:
        for frame in range(round(seconds * FPS)):
            left, top = round(320 + 300 * np.sin(frame / 31)), round(240 + 220 * np.sin(frame / 47))
            write(texture[top : top + 960, left : left + 1280])


def write_repeated(clip: Path, times: int, path: Path) -> None:
    """Without encoding it again."""
    path.parent.mkdir(exist_ok=True)
    with av.open(str(clip)) as source, av.open(str(path), "w") as target:
        stream = source.streams.video[0]
        copy, length = target.add_stream_from_template(stream), stream.duration or 0
        for number in range(times):
            source.seek(0)
            for packet in source.demux(stream):
                if packet.pts is not None and packet.dts is not None:
                    packet.pts, packet.dts = packet.pts + number * length, packet.dts + number * length
                    packet.stream = copy
                    target.mux(packet)


def video(_: Store) -> Iterator[Row]:
    for seconds in (_SECONDS, 3 * _SECONDS):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch, "data")
            _write_recordings(folder, seconds)
            yield from _preparing(f"{_COPIES} videos of {seconds} s", folder, Path(scratch, "store"))
            if seconds == _SECONDS:
                yield from _feeding(folder / "0.mp4", Store.open(f"{scratch}/store"))


def _write_recordings(folder: Path, seconds: int) -> None:
    write_footage(folder / "0.mp4", seconds)
    footage, gaze = (folder / "0.mp4").read_bytes(), [(frame, 600, 500) for frame in range(seconds * FPS)]
    for copy in range(_COPIES):  # a trailing empty box makes each copy another video to the store
        (folder / f"{copy}.mp4").write_bytes(footage + (8 + copy).to_bytes(4) + b"free" + bytes(copy))
        write_csv(folder / f"{copy}.gaze.csv", ("frame", "x", "y"), gaze)


def _preparing(name: str, folder: Path, store: Path) -> Iterator[Row]:
    def on_cores(count: int, *arguments: object) -> float:
        cores, started = ",".join(map(str, sorted(os.sched_getaffinity(0))[:count])), time.perf_counter()
        subprocess.run(["taskset", "-c", cores, sys.executable, *map(str, arguments)], check=True, capture_output=True)
        return time.perf_counter() - started

    bare = on_cores(1, "-c", BARE_DECODING, 1, *folder.glob("*.mp4"))
    for cores in (1, 2):
        shutil.rmtree(store, ignore_errors=True)
        ours = on_cores(cores, "-m", "gazecast", "prepare", folder, "--out", store)
        yield row(f"prepare {name} on {cores} core(s)", ours, "bare decord on one core", bare)


def _feeding(path: Path, store: Store) -> Iterator[Row]:
    import decord
    from pytorchvideo.data.encoded_video import EncodedVideo

    random, split = np.random.default_rng(0), decide_split(store, DataSettings())
    clips, windows = SplitReader(split, CPU, WindowSpec(frames_s=(0,))), windows_of(split, "train", 32)
    batch_s = seconds_per_call(lambda: clips.targets(windows[random.integers(len(windows), size=32)], 32, clips.frames))
    ours = batch_s / 32
    reader = decord.VideoReader(str(path), width=64, height=64, num_threads=1)
    seeking = seconds_per_call(
        lambda: reader.get_batch(random.integers(len(reader) - 64) + np.arange(0, 64, 2)), warm_up=1
    )
    yield row("a 32-frame clip for training", ours, "decord with seeks", seeking)
    encoded = EncodedVideo.from_path(str(path), decode_audio=False, decoder="decord")

    def encoded_clip() -> None:
        start = random.uniform(0, _SECONDS - 3)
        encoded.get_clip(start, start + 64 / FPS)

    yield row("", ours, "pytorchvideo's EncodedVideo", seconds_per_call(encoded_clip, warm_up=0))
