"""How well each class is recognised, and what it is taken for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gazecast.core.results import Column, Picture, Result, Table
from gazecast.evaluation.activity import Tally
from gazecast.report.figures import matrix_image

_MOST_DRAWN, _MOST_CONFUSIONS = 20, 15
_SEGMENTS = Column("segments", "segments", "d")
_SHARE = Column("share", "share of the coded class", ".0%", better="lower")


def add_classes(result: Result, totals: Mapping[str, list[Tally]], classes: list[str], suffix: str) -> None:
    """For one tier, from each arm's tally for each seed. Classes come in the order of how often they are scored."""
    if not totals:
        return
    counts = next(iter(totals.values()))[0].segments.sum(1)
    kept = [
        number for number in np.argsort(-counts, kind="stable") if classes[number] != "background" or counts[number]
    ]
    names, counts = [classes[number] for number in kept], counts[kept]
    rows: list[dict[str, Any]] = [
        {"name": name, "segments": int(count)} for name, count in zip(names, counts, strict=True)
    ]
    columns, confusions = [_SEGMENTS], []
    for arm, by_seed in totals.items():
        segments = np.mean([total.segments for total in by_seed], 0)[np.ix_(kept, kept)]
        shares = segments / np.maximum(counts, 1)[:, None]
        for row, share in zip(rows, shares.diagonal().tolist(), strict=True):
            row[arm] = share if row["segments"] else None
        columns.append(Column(arm, arm, ".2f", better="higher"))
        caption = "Each row shows what the segments of one coded class were taken for."
        if len(names) > _MOST_DRAWN:
            caption += f" These are the {_MOST_DRAWN} commonest of {len(names)} classes."
            confusions.append(_commonest_confusions(segments, shares, names, arm + suffix))
        drawn = matrix_image(shares[:_MOST_DRAWN, :_MOST_DRAWN], names[:_MOST_DRAWN], "coded", "predicted", ".2f")
        result.pictures.append(Picture(f"Confusions: {arm}{suffix}", drawn, caption))
    title = f"Accuracy by class{suffix.replace('/', ' of ', 1)}, over segments"
    result.more_tables += [Table(title, columns, rows, in_terminal=False), *confusions]


def _commonest_confusions(segments: np.ndarray, shares: np.ndarray, names: list[str], row: str) -> Table:
    errors = segments - np.diag(segments.diagonal())
    pairs = sorted(map(tuple, np.argwhere(errors)), key=lambda pair: -errors[pair])[:_MOST_CONFUSIONS]
    rows = [
        {
            "name": f"{names[coded]} taken for {names[given]}",
            "segments": float(errors[coded, given]),
            "share": float(shares[coded, given]),
        }
        for coded, given in pairs
    ]
    return Table(
        f"The commonest confusions: {row}", [_SEGMENTS._replace(format=".3g"), _SHARE], rows, in_terminal=False
    )
