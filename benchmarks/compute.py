"""Accuracy against compute, for each arm of the activity task: `python -m benchmarks.compute DATA OUT`."""

import base64
import logging
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

import gazecast
from gazecast.core.allocator import keep_freed_memory
from gazecast.core.results import Curve
from gazecast.core.runs import Run
from gazecast.report.figures import curve_address, line_colours


def main(
    data: Path,
    out: Path,
    fps: float | None = None,
    folds: int | None = None,
    sizes: Annotated[str, typer.Option(help="Values of activity.frame_size.")] = "98,140,196",
) -> None:
    """Train all arms at each size, or go on with that, and draw one curve for each tier."""
    keep_freed_memory()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    lines: dict[str, dict[str, tuple[list, list]]] = defaultdict(lambda: defaultdict(lambda: ([], [])))
    for size in sizes.split(","):
        run = Run(out / size)
        settings = {"data.fps": fps, "data.folds": folds, "activity.gaze": "all", "activity.frame_size": size}
        for row in gazecast.train(data, "activity", out=run, resume=run.exists(), settings=settings).result.rows:
            if row.get("gflop_per_s"):
                arm, _, tier = row["name"].partition("/")
                print(f"{size} {row['name']}: {row['gflop_per_s']:.1f} GFLOP/s, top-1 {row['top1']:.3f}")
                lines[tier][arm][0].append(row["gflop_per_s"])
                lines[tier][arm][1].append(100 * row["top1"])
    for number, (tier, own) in enumerate(lines.items(), 1):
        curve = Curve("", "GFLOP for a second of video", f"{tier} top-1, %".lstrip(), own)
        (out / f"tier-{number}.svg").write_bytes(
            base64.b64decode(curve_address(curve, line_colours((), [curve])).partition(",")[2])
        )


if __name__ == "__main__":
    typer.run(main)
