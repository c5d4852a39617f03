"""What Tobii Pro Glasses 2 and 3 share: gzipped files with one JSON object a line."""

import gzip
import re
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gazecast.data.files import parsing, require_unpacks_within_limit
from gazecast.data.formats.tree import Tree, only
from gazecast.data.video.reader import VIDEO_SUFFIXES

POINT = pa.list_(pa.float64())


def gaze_files(tree: Tree, usual_name: str, clue: bytes) -> list[Path]:
    """The files under the usual name, and renamed ones whose start shows the `clue`, without unpacked copies."""
    usual = {path for path, _ in tree.matching(usual_name)}
    others = [path for path, _ in tree.matching(r".+\.(gz|jsonl?)|[^.]*gaze[^.]*") if path not in usual]
    found = usual | {path for path in others if re.search(clue, _start_of(path))}
    return sorted(path for path in found if not Path(f"{path}.gz").exists())


def bare_name(path: Path) -> str:
    return re.sub(r"(\.jsonl?)?(\.gz)?$", "", path.name, flags=re.IGNORECASE)


def scene_video(tree: Tree, path: Path, usual_stem: str, gaze: list[Path]) -> Path | None:
    """Under the usual or the gaze file's name, else the lone video beside a lone gaze file, else in another folder."""
    if video := tree.video_at(path.with_name(usual_stem)) or tree.video_at(path.with_name(bare_name(path))):
        return video
    beside = [file for file in tree.beside(path) if file.suffix.lower() in VIDEO_SUFFIXES and "eye" not in file.stem]
    if len(beside) == 1 and sum(other.parent == path.parent for other in gaze) == 1:
        return beside[0]
    is_unique = sum(other.name == path.name for other in gaze) == 1
    folders = {other.parent for other in gaze}
    elsewhere = [video for video in tree.videos_named(usual_stem) if video.parent not in folders]
    return only(elsewhere) if is_unique and usual_stem not in ("scenevideo", "fullstream") else None


def _start_of(path: Path) -> bytes:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
        return bytes(file.read(4096))
    return b""


def read_lines(path: Path, schema: pa.Schema) -> pa.Table:
    options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    with parsing(path, "Tobii gaze, one JSON object a line"):
        if path.suffix.lower() == ".gz":
            with pa.input_stream(str(path), "gzip") as stream:
                require_unpacks_within_limit(path, iter(lambda: stream.read(1 << 22), b""))
        with pa.input_stream(str(path)) as stream:
            return pyarrow.json.open_json(stream, parse_options=options).read_all()


def points(pairs: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """x and y, NaN where a line has none."""
    return pc.list_element(pairs, 0).to_numpy(), pc.list_element(pairs, 1).to_numpy()
