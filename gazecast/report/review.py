"""The page on which a study's drafts are reviewed. It needs only the videos beside it."""

from typing import Any, NamedTuple

import numpy as np

from gazecast.data.drafts import Draft
from gazecast.data.labels import BACKGROUND
from gazecast.data.recording import Span
from gazecast.report.figures import class_colours
from gazecast.report.files import rendered

_GAZE_UNITS = 1000  # across the frame
_MOST_OBSERVERS = 6


class Reviewed(NamedTuple):
    draft: Draft
    coding: list[Span]  # a person's, with its background
    row: dict[str, Any]  # of the study's table
    video: str | None  # an address, from the page's
    gaze: np.ndarray | None  # [steps, observers, 2], if the video does not show it


class Review(NamedTuple):
    title: str
    notes: list[str]
    code_next: list[str]
    recordings: list[Reviewed]


def review_page(review: Review) -> str:
    labels = {label for each in review.recordings for own in each.draft.classes.values() for label in own}
    labels |= {span.label for each in review.recordings for span in each.coding}
    names = sorted(labels | {BACKGROUND})
    study = {
        "colours": list(zip(names, (255 * class_colours(names)).round().tolist(), strict=True)),
        "codeNext": review.code_next,
        "recordings": list(map(_for_script, review.recordings)),
    }
    return rendered("review.html", review=review, study=study)


def _for_script(reviewed: Reviewed) -> dict[str, Any]:
    draft, coding, row, video, gaze = reviewed
    places = None if gaze is None else np.nan_to_num(gaze[:, :_MOST_OBSERVERS] * _GAZE_UNITS, nan=-1).astype(int)
    return row | {
        "video": video,
        "fps": draft.fps,
        "tiers": list(dict.fromkeys([*draft.coded_tiers, *(span.tier for span in coding)])),
        "bouts": [bout for bout in sorted(draft.bouts + draft.gaps) if bout.tier in draft.coded_tiers],
        "coding": [(round(span.start_s, 3), round(span.end_s, 3), span.label, span.tier) for span in coding],
        "gaze": None if places is None else places.reshape(len(places), -1).tolist(),
    }
