"""Curves and pictures as addresses that a page embeds."""

import base64
import io
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle

import cv2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from gazecast.core.results import Curve

_BASELINES = {  # they are dashed, and have these colours in every report
    "center": "#b5b5b5",
    "prior": "#000000",
    "last-gaze": "#6b6b6b",
    "hold": "#8c6d4f",
    "velocity": "#cdb48f",
    "majority": "#000000",
    "label-before": "#6b6b6b",
    "perfectly calibrated": "#6b6b6b",
}
_TAB20 = matplotlib.color_sequences["tab20"]
_PALETTE = [*_TAB20[:14:2], *_TAB20[16::2], *_TAB20[1:14:2], *_TAB20[17::2]]  # without its greys
_OTHER = "other classes"
_GREYS = {"background": (0.88, 0.88, 0.88), "not coded": (1.0, 1.0, 1.0), _OTHER: (0.55, 0.55, 0.55)}
_STYLE = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


@contextmanager
def _axes(width: float, height: float, fits_margins: bool = True) -> Iterator[tuple[Figure, Axes]]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):  # type: ignore[arg-type]
        figure = Figure((width, height), dpi=110, layout="constrained" if fits_margins else None)
        yield figure, figure.subplots()


def line_colours(rows: Iterable[str], curves: Iterable[Curve]) -> dict[str, str]:
    """One for each name that a curve draws, in the order of a table's rows."""
    drawn = dict.fromkeys(name for curve in curves for name in curve.lines)
    names, palette = dict.fromkeys([*(name for name in rows if name in drawn), *drawn]), cycle(_PALETTE)
    return {name: _BASELINES.get(name) or to_hex(next(palette)) for name in names}


def curve_address(curve: Curve, colours: Mapping[str, str]) -> str:
    """Its margins, in inches, are fixed: fitting them takes longer than drawing."""
    legend = 0.7 + 0.075 * max(map(len, curve.lines)) if len(curve.lines) > 1 else 0.2
    width, height = max(6.2, 4 + legend), max(3.3, 0.4 + 0.2 * len(curve.lines))
    with _axes(width, height, fits_margins=False) as (figure, axes):
        figure.subplots_adjust(0.75 / width, 0.5 / height, 1 - legend / width, 1 - 0.2 / height)
        for index, (name, (x, y)) in enumerate(curve.lines.items()):
            if curve.points_only:
                line = ""
            elif name in _BASELINES:
                line = "--"
            else:
                line = "-" if index < len(_PALETTE) else ":"
            marker = "o" if curve.points_only or len(x) < 16 else ""
            axes.plot(x, y, line + marker, markersize=4, linewidth=1.4, label=name, color=colours[name])
        axes.set(xlabel=curve.x_label, ylabel=curve.y_label)
        if curve.log_x:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("")
        axes.grid(alpha=0.25)
        if len(curve.lines) > 1:
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        figure.savefig(svg := io.BytesIO(), format="svg")
    return _address("image/svg+xml", svg.getvalue())


def picture_address(image: np.ndarray) -> str:
    return _address("image/png", cv2.imencode(".png", image[..., ::-1])[1].tobytes())


def matrix_image(values: np.ndarray, names: list[str], row_label: str, column_label: str, format: str) -> np.ndarray:
    """A square table as colours, with its numbers where there is room."""
    side = min(10, 2.5 + 0.45 * len(names))
    with _axes(side + 0.8, side) as (figure, axes):
        figure.colorbar(axes.imshow(values, cmap="Blues"), shrink=0.7)
        size = 9 if len(names) <= 30 else 5
        axes.set_xticks(range(len(names)), names, rotation=60, ha="right", rotation_mode="anchor", fontsize=size)
        axes.set_yticks(range(len(names)), names, fontsize=size)
        axes.set(xlabel=column_label, ylabel=row_label)
        middle = (np.nanmax(values) + np.nanmin(values)) / 2
        for (row, column), value in np.ndenumerate(values) if len(names) <= 20 else ():
            colour, text = "white" if value > middle else "black", f"{value:{format}}" if value else ""
            axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=7)
        return _pixels_of(figure)


def grid_image(strips: dict[str, list[np.ndarray]], headings: list[str], cell: int = 96) -> np.ndarray:
    """Named strips of RGB tiles under a line of headings."""
    margin, top, pitch = 14 + 8 * max(map(len, strips)), 22 if headings else 0, cell + 3
    image = np.full((top + pitch * len(strips), margin + pitch * max(map(len, strips.values())), 3), 255, np.uint8)

    def write(text: str, x: int, y: int) -> None:
        cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (30, 30, 30), 1, cv2.LINE_AA)

    for column, heading in enumerate(headings):
        write(heading, margin + column * pitch, 15)
    for row, (name, tiles) in enumerate(strips.items()):
        y = top + row * pitch
        write(name, 2, y + cell // 2)
        for column, tile in enumerate(tiles):
            x = margin + column * pitch
            image[y : y + cell, x : x + cell] = cv2.resize(tile, (cell, cell), interpolation=cv2.INTER_NEAREST)
    return image


def _address(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def class_colours(names: Iterable[str]) -> np.ndarray:
    """RGB in 0-1. Past 18 classes, colours repeat."""
    palette = cycle(_PALETTE)
    return np.array([_GREYS.get(name) or next(palette) for name in names])


def timeline_image(timelines: Mapping[str, np.ndarray], start_s: float, fps: float) -> np.ndarray:
    """A strip for each timeline, which names a class at each step. Those too brief to get a colour share one."""
    named = np.array(list(timelines.values()))
    longest = [name for name, _ in Counter(named.ravel().tolist()).most_common() if name not in _GREYS]
    named = np.where(np.isin(named, longest[len(_PALETTE) :]), _OTHER, named)
    names, numbers = np.unique(named, return_inverse=True)
    across = min(6, max(1, 100 // (6 + max(map(len, names)))))  # names in a line of the legend
    colours = class_colours(names)
    with _axes(9, 1.2 + 0.3 * len(timelines) + 0.2 * -(-len(names) // across)) as (figure, axes):
        for row, own in enumerate(numbers):
            extent = (start_s, start_s + len(own) / fps, row + 0.4, row - 0.4)
            axes.imshow(colours[own][None], extent=extent, aspect="auto", interpolation="nearest")
        axes.set(xlabel="seconds", ylim=(len(timelines) - 0.5, -0.5))
        axes.set_yticks(range(len(timelines)), list(timelines))
        patches = [Patch(facecolor=colour, edgecolor="grey") for colour in colours]
        figure.legend(patches, names.tolist(), loc="outside lower center", ncols=across, frameon=False)
        return _pixels_of(figure)


def _pixels_of(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
