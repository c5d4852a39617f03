"""A store of any length without recordings: random gaze, labels and thumbnails, and black frames in sparse files."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from gazecast.core.storage import Folder, key_of
from gazecast.data.recording import Span
from gazecast.data.shard import SMALL, THUMBNAIL, Shard
from gazecast.data.store import MANIFEST, STORE_FORMAT, Manifest, Store
from gazecast.data.tracks import write_track

FPS, _RECORDING_S, _SEGMENT_S, _CLASSES, _SUBJECTS = 12, 360, 10, 20, 500
_STEPS = FPS * _RECORDING_S
_PAGE = 4096


def synthetic_store(folder: Path, hours: float) -> Store:
    for part in ("gaze", "frames"):
        (folder / part).mkdir(parents=True)
    black = _Template(folder / "black", SMALL)
    thumbnails, shards = _Template(folder / "thumbnails", THUMBNAIL), []
    for number in range(round(hours * 3600 / _RECORDING_S)):
        random = np.random.default_rng(number)
        shards.append(shard := _shard(number, random))
        black.write(folder / shard.frames_file(SMALL))
        thumbnails.write(folder / shard.frames_file(THUMBNAIL), random.bytes(_STEPS * 8 * 8 * 3))
        step = np.flatnonzero(np.repeat(random.random(_STEPS // 3) > 0.1, 3)).astype(np.int32)  # with blinks
        x, y = (0.5 + 0.4 * np.sin(random.normal(0, 0.05, (2, len(step))).cumsum(1))).astype(np.float32)
        none = np.zeros(len(step), np.uint8)
        table = pa.table({"step": step, "observer": none, "x": x, "y": y, "event": none})
        with pa.ipc.new_file(folder / shard.gaze_file, table.schema) as writer:
            writer.write_table(table)
    Folder(folder).write(MANIFEST, Manifest(format=STORE_FORMAT, fps=FPS, recordings=shards).model_dump_json())
    return Store.open(folder)


def _shard(number: int, random: np.random.Generator) -> Shard:
    key, starts_s = key_of(number), range(0, _RECORDING_S, _SEGMENT_S)
    segments = [Span(start_s, start_s + 0.8 * _SEGMENT_S, f"class {random.integers(_CLASSES)}") for start_s in starts_s]
    subject, facts = f"s{number % _SUBJECTS}", {"steps_with_gaze": _STEPS}
    shard = Shard(key, f"r{number}", _STEPS, [""], None, key, 1, None, subject, "", "", [], segments, [], False, {}, [])
    return replace(shard, facts=facts, video_digest=key, aligned_digest=key)


class _Template:
    """A track of zeros, of which only the pages with Arrow's metadata are written again."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        shape = (size[1], size[0], 3)
        write_track(path, np.full((_STEPS, *shape), 0x7E, np.uint8), shape, np.uint8)
        self._first_value = path.read_bytes().index(b"\x7e" * 64)
        write_track(path, np.zeros((_STEPS, *shape), np.uint8), shape, np.uint8)
        content = path.read_bytes()
        pages = {start: content[start : start + _PAGE] for start in range(0, len(content), _PAGE)}
        self._pages = {start: page for start, page in pages.items() if page.strip(b"\0")}
        path.unlink()

    def write(self, path: Path, first_values: bytes = b"") -> None:
        with path.open("wb") as file:
            for start, content in (*self._pages.items(), (self._first_value, first_values)):
                file.seek(start)
                file.write(content)
