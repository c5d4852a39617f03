"""Small files for the tests. Frame `i` of a video is grey at `shade(i)`, so a frame shows which one it is."""

import gzip
import json
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from gazecast.core.sections import DataSettings
from gazecast.core.storage import Folder
from gazecast.data.formats import find_sources
from gazecast.data.holding_out import decide_split
from gazecast.data.prepare import open_store, prepare


def shade(index):
    return 20 + 8 * (index % 28)


def index_of(frame):
    return round((float(np.mean(frame)) - 20) / 8)


def grey_frames(count, size=(64, 48)):
    return [np.full((size[1], size[0], 3), shade(index), np.uint8) for index in range(count)]


def noise_frames(count):
    return np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8)


def write_video(
    path, frames=10, fps=10, times_ms=None, codec="libx264", rotation=0, pixel_aspect=1, edit=None, **options
):
    """`frames` is a count or the pictures; `edit` may change the list of packets before it is written."""
    frames = grey_frames(frames) if isinstance(frames, int) else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", "mpegts" if path.suffix == ".MTS" else None, options=options) as container:
        stream = container.add_stream(codec, rate=fps)
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt, encoder.thread_count = "yuvj420p" if codec == "mjpeg" else "yuv420p", 1
        if times_ms:
            encoder.time_base = Fraction(1, 1000)
        if pixel_aspect != 1:
            encoder.sample_aspect_ratio = pixel_aspect
        if rotation:
            stream.set_display_rotation(rotation)
        packets = []
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = times_ms[index] if times_ms else index
            packets += stream.encode(frame)
        packets += stream.encode()
        container.mux(edit(packets) if edit else packets)
    return path


def write_images(folder, frames, first=1, prefix=""):
    folder.mkdir(parents=True, exist_ok=True)
    for number, frame in enumerate(frames, first):
        Image.fromarray(frame).save(folder / f"{prefix}{number:04d}.png")
    return folder


def write(path, *lines):
    """Lines of text, or of JSON for anything else, compressed if the name says so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    content = "".join(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def write_plain(folder, name="a", frames=10):
    write_video(folder / f"{name}.mp4", frames)
    return write(folder / f"{name}.gaze.csv", "frame,x,y", *(f"{index},{2 + index},24" for index in range(frames)))


def read_all(path, **options):
    return {source.name: source.read() for source in find_sources(path, options)}


def read_one(path, **options):
    (recording,) = read_all(path, **options).values()
    return recording


def prepared(folder, **settings):
    return prepare(folder, Folder(folder / "store"), DataSettings(**{"fps": 10, **settings}))


def assert_gaze(recording, time_s, xy):
    np.testing.assert_allclose(recording.gaze.time_s, time_s, atol=1e-6)
    np.testing.assert_allclose(recording.gaze.xy, xy, atol=1e-6)


def wander(steps, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 0.9, (steps, 2))


def split_of(folder, **settings):
    data = DataSettings(path=folder, **settings)
    return decide_split(open_store(data), data)
