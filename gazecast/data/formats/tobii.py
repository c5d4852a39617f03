"""What Tobii Pro Glasses 2 and 3 share: gzipped files with one JSON object a line."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from gazecast.data.files import parsing, require_unpacks_within_limit

POINT = pa.list_(pa.float64())


def is_unpacked_copy(path: Path) -> bool:
    return Path(f"{path}.gz").exists()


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
