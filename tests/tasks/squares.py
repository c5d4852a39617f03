"""Videos in which only motion tells the classes apart."""

import numpy as np

from gazecast.data.formats.plain import read_labels
from gazecast.data.video.writer import video_writer
from tests.data.generated import write


def write_moving_square(folder, name, seed):
    """Nine bouts of 2 s, in which a square moves across, moves down or, without a label, rests."""
    random, place, lines = np.random.default_rng(seed), np.array([20, 20]), ["start_s,end_s,label"]
    moves = {"": (0, 0), "across": (0, 3), "down": (3, 0)}
    labels = [label for _ in range(3) for label in (*random.permutation(["across", "down"]), "")]
    scene = random.integers(60, size=(8, 8, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    with video_writer(folder / f"{name}.mp4", 12) as add:
        for number, label in enumerate(labels):
            lines += [f"{2 * number},{2 * number + 2},{label}"] if label else []
            for _ in range(24):
                place, square = place + moves[label], np.zeros((64, 64, 1), bool)
                square[:16, :16] = True
                add(np.where(np.roll(square, place, (0, 1)), 255, scene))
    write(folder / f"{name}.labels.csv", *lines)


def labels_by_step(path, steps, fps=12):
    labels = np.full(steps, "background", object)
    for span in read_labels(path):
        labels[int(np.ceil(span.start_s * fps - 0.01)) : int(np.ceil(span.end_s * fps - 0.01))] = span.label
    return labels
